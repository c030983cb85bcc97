"""The tab-separated files of an HGB archive. They have no header, and a quote is a letter like any other."""

import codecs
import contextlib
import functools
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.sparse

from gat.errors import InputError

MAX_BYTES = 2**32  # of one file, unpacked
MAX_CLASSES = 100_000
LINKS_AT_ONCE = 1 << 14
_DAMAGE = zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, UnicodeDecodeError
# Any cells that are plainly zero, and then one more. Most features are zeros, and are passed over sixteen at a time.
_ZEROS_AND_CELL = re.compile(rb"((?:%b|%b|0,|0\.0,)*)([^,]*)," % (b"0," * 16, rb"0\.0," * 16))
_LARGEST = float(np.finfo(np.float32).max)
_LINK = np.dtype([("ends", np.int64, (2,)), ("type", np.int64), ("weight", np.float32)])

Line = tuple[int, bytes]  # its number, from 1, and its text


class Files(NamedTuple):
    source: Path
    members: dict[str, tuple[int, Callable[[], Any]]]  # by name: the size, and a way to open it

    def title(self, name: str) -> str:
        return str(self.source / name) if self.source.is_dir() else f"{name} in {self.source}"

    def error(self, name: str, line: int, cause: str) -> InputError:
        return InputError(f"{self.title(name)}, line {line}: {cause}.")

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        if name not in self.members:
            raise InputError(f"{self.source} lacks {name}. It needs node.dat, link.dat, label.dat and label.dat.test.")
        size, opener = self.members[name]
        if size > MAX_BYTES:
            raise InputError(f"{self.title(name)} is larger than the limit of {MAX_BYTES >> 30} GiB.")
        try:
            with opener() as stream:
                yield stream
        except (*_DAMAGE, OSError, RuntimeError) as error:  # a RuntimeError means a password
            raise InputError(f"{self.title(name)} is damaged or cannot be read ({error}). Replace it.") from None

    def lines(self, name: str) -> Iterator[Line]:
        """Yields the lines that are not blank, with their numbers."""
        with self.open(name) as stream:
            buffered = io.BufferedReader(stream, 1 << 20)  # type: ignore[type-var]  # a zip file's own is tiny
            for number, line in enumerate(buffered, 1):
                if text := line.removeprefix(codecs.BOM_UTF8).rstrip():
                    yield number, text


class Nodes(NamedTuple):
    ids: np.ndarray  # in the file's order
    types: np.ndarray  # by id
    names: list[str]  # by id
    features: dict[int, list[Line]]  # for each type, in the file's order


class Labels(NamedTuple):
    file: str
    classes: dict[int, list[int]]  # by id


@contextlib.contextmanager
def opened(source: Path) -> Iterator[Files]:
    """Yields the files that lie beside the one `node.dat` of a zip file, or of a folder or its subfolders."""
    with contextlib.ExitStack() as stack:
        found: dict[PurePosixPath, tuple[int, Callable[[], Any]]]
        try:
            if source.is_dir():
                paths = source.glob("*.dat*" if (source / "node.dat").exists() else "*/*.dat*")
                found = {
                    PurePosixPath(path.relative_to(source)): (path.stat().st_size, functools.partial(path.open, "rb"))
                    for path in paths
                }
            else:
                archive = stack.enter_context(zipfile.ZipFile(source))
                found = {
                    PurePosixPath(each.filename): (each.file_size, functools.partial(archive.open, each))
                    for each in archive.infolist()
                }
        except (*_DAMAGE, OSError) as error:
            raise InputError(f"{source} is damaged, or is no zip file ({error}). Replace it.") from None
        folders = [path.parent for path in found if path.name == "node.dat" and "__MACOSX" not in path.parts]
        if len(folders) > 1:
            raise InputError(f"{source} holds {len(folders)} files named node.dat. Name the folder of one graph.")
        yield Files(source, {path.name: member for path, member in found.items() if path.parent in folders})


def read_nodes(files: Files) -> Nodes:
    rows: dict[int, tuple[int, int, str]] = {}  # by id: line, type and name
    features: dict[int, list[Line]] = {}
    for line, text in files.lines("node.dat"):
        cells = text.split(b"\t")
        if len(cells) not in (3, 4) or not (_is_number(cells[0]) and _is_number(cells[2])):
            raise files.error("node.dat", line, "expected an id, a name, a type's number and any features, with tabs")
        node, kind = int(cells[0]), int(cells[2])
        if node in rows:
            raise files.error("node.dat", line, f"the id {node} is also on line {rows[node][0]}")
        rows[node] = line, kind, cells[1].decode(errors="replace")
        features.setdefault(kind, []).append((line, cells[3] if cells[3:] else b""))
    if not rows:
        raise InputError(f"{files.title('node.dat')} is empty. Replace it.")
    if (last := max(rows)) >= len(rows):
        raise files.error("node.dat", rows[last][0], f"the id is {last}, but ids must run from 0 to {len(rows) - 1}")
    _, types, names = zip(*(rows[node] for node in range(len(rows))), strict=True)
    return Nodes(np.array(list(rows)), np.array(types), list(names), features)


def read_features(files: Files, nodes: Nodes, kept: set[int]) -> list[Any]:
    """Returns a matrix for each type, in the order of their numbers. Only the `kept` types have columns."""
    return [
        _block(files, lines)
        if kind in kept and any(text for _, text in lines)
        else scipy.sparse.csr_array((len(lines), 0), dtype=np.float32)
        for kind, lines in sorted(nodes.features.items())
    ]


def _block(files: Files, lines: list[Line]) -> scipy.sparse.csr_array:
    first, width = next((line, text.count(b",") + 1) for line, text in lines if text)
    columns, values = [], []
    for line, text in lines:
        zeros, cells = zip(*_ZEROS_AND_CELL.findall(text + b",end,"), strict=True)
        *places, count = itertools.accumulate((each.count(b",") + 1 for each in zeros), initial=-1)
        if (count := count if text else 0) != width:
            raise files.error("node.dat", line, f"{count:,} features, but line {first}, of that type, has {width:,}")
        try:
            numbers = np.array(list(map(float, cells[:-1])))
        except ValueError:
            numbers = np.array([np.nan])
        if not (np.abs(numbers) <= _LARGEST).all():
            raise files.error("node.dat", line, "the features must be finite numbers, with commas between them")
        columns.append(np.array(places[1:], np.int32))
        values.append(numbers.astype(np.float32))
    starts = np.cumsum([0, *map(len, values)])
    return scipy.sparse.csr_array((np.concatenate(values), np.concatenate(columns), starts), (len(lines), width))


def read_links(files: Files, num_nodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the (sender, receiver) pairs, their types and their weights."""
    parts, lines = [np.zeros(0, _LINK)], files.lines("link.dat")
    while run := list(itertools.islice(lines, LINKS_AT_ONCE)):
        part = _links(files, run)
        if (unknown := (part["ends"] < 0) | (part["ends"] >= num_nodes)).any():
            line = run[unknown.any(axis=1).argmax()][0]
            raise files.error("link.dat", line, _no_node(part["ends"][unknown][0], num_nodes))
        parts.append(part)
    links = np.concatenate(parts)
    if not len(links):
        raise InputError(f"{files.title('link.dat')} is empty. Replace it.")
    return links["ends"], links["type"], links["weight"].copy()


def read_labels(files: Files, name: str, nodes: Nodes) -> Labels:
    classes: dict[int, list[int]] = {}
    for line, text in files.lines(name):
        cells = text.split(b"\t")
        if len(cells) != 4 or not all(map(_is_number, (cells[0], cells[2], *cells[3].split(b",")))):
            raise files.error(name, line, "expected an id, a name, a type's number and class numbers, with tabs")
        node, kind, own = int(cells[0]), int(cells[2]), sorted(set(map(int, cells[3].split(b","))))
        if node >= len(nodes.types):
            raise files.error(name, line, _no_node(node, len(nodes.types)))
        if kind != nodes.types[node]:
            raise files.error(name, line, f"node {node} has the type {kind} here, and {nodes.types[node]} in node.dat")
        if own[-1] >= MAX_CLASSES:
            raise files.error(name, line, f"the class is {own[-1]}, but classes must run from 0 to {MAX_CLASSES - 1:,}")
        if classes.setdefault(node, own) != own:
            raise files.error(name, line, f"node {node} has another label on an earlier line")
    if not classes:
        raise InputError(f"{files.title(name)} is empty. Replace it.")
    return Labels(files.title(name), classes)


def _is_number(cell: bytes) -> bool:
    return cell.strip().isdigit() and len(cell) < 19


def _no_node(node: int, num_nodes: int) -> str:
    return f"there is no node {node}; the ids in node.dat run from 0 to {num_nodes - 1}"


def _links(files: Files, lines: list[Line]) -> np.ndarray:
    """Parses a record from each line. If that fails, it halves the lines until it can name the faulty one."""
    with contextlib.suppress(ValueError):
        rows = np.loadtxt([text for _, text in lines], _LINK, comments=None, delimiter="\t", ndmin=1)
        if len(rows) == len(lines) and np.isfinite(rows["weight"]).all():
            return rows
    if len(lines) == 1:
        raise files.error("link.dat", lines[0][0], "expected two ids, a type's number and a weight, with tabs")
    return np.concatenate([_links(files, half) for half in (lines[: len(lines) // 2], lines[len(lines) // 2 :])])
