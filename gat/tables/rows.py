"""A text file as rows of cells, without its blank lines and comments."""

import collections
import csv
import gzip
import io
import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError

MAX_BYTES = 2**31  # of a file, and of the text in a compressed one
MAX_CELL = 2**24
SEPARATORS = "\t;,|"  # in order of preference; the last resort is any run of white space
SAMPLE_LINES, CHUNK_ROWS = 200, 512  # small chunks are gone before the garbage collector looks at them
TEXT = pa.large_string()


class Rows(NamedTuple):
    cells: pa.Array  # of all rows in turn, with no white space around them
    starts: np.ndarray  # each row's first cell
    widths: np.ndarray
    lines: np.ndarray  # each row's line in the file, from 1
    separator: str
    notes: tuple[str, ...] = ()

    def row(self, index: int) -> list[str]:
        return self.cells.slice(self.starts[index], self.widths[index]).to_pylist()

    def select(self, chosen: np.ndarray | slice) -> "Rows":
        return self._replace(starts=self.starts[chosen], widths=self.widths[chosen], lines=self.lines[chosen])


def read_rows(path: Path) -> Rows:
    text = _read_text(path)
    separator = _separator(text, path)
    cells, widths, lines = _split_plain(text, separator)
    if '"' in text and pc.all(pc.match_substring_regex(cells, '^(?:[^"]*| *"[^"]*" *)$')).as_py():
        cells = pc.ascii_trim(cells, '" ')
    elif '"' in text:
        cells, widths, lines = _split_quoted(text, separator, path)
    starts = np.cumsum(widths) - widths
    rows = Rows(pc.utf8_trim_whitespace(cells), starts, widths, lines, separator)

    filled = np.concatenate([[0], np.cumsum(flags(pc.not_equal(rows.cells, "")), dtype=np.int32)])
    rows = rows.select(filled[starts + widths] > filled[starts])
    return _without_comments(rows, path) if "#" in text and len(rows.starts) else rows


def flags(booleans: pa.Array) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False)


def _read_text(path: Path) -> str:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            pieces = list(itertools.islice(iter(lambda: stream.read(MAX_BYTES >> 7), ""), 129))
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'; the name of a gzip or Parquet file must end "
            "in .gz or .parquet."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is cut short or is not a gzip file. Copy or compress it again.") from None
    if sum(map(len, pieces)) > MAX_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB, the limit for a table. Keep fewer columns.")
    if any("\0" in piece for piece in pieces):
        raise InputError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return unicodedata.normalize("NFC", "".join(pieces))


def _separator(text: str, path: Path) -> str:
    """The one under which most of the first lines have the same number of cells, two or more."""
    lines = (match[0].strip(" ") for match in re.finditer(r"[^\n]+", text))
    sample = list(itertools.islice((line for line in lines if line.strip() and line[0] != "#"), SAMPLE_LINES))

    def agreement(separator: str) -> float:
        source = map(_spaced, sample) if separator == " " else sample
        widths = [len(row) for row in _reader(source, separator, strict=False)]
        return max(collections.Counter(width for width in widths if width > 1).values(), default=0) / len(widths)

    if not sample:
        return ","
    try:
        shares = {separator: agreement(separator) for separator in SEPARATORS + " "}
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    best = max(SEPARATORS, key=shares.__getitem__)
    named_delimited = {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
    if shares[" "] > shares[best] and (shares[" "] == 1 or (shares[best] < 0.5 and not named_delimited)):
        return " "
    if shares[" "] == 1 and not named_delimited and all(_starts_with_two_ids(line, best) for line in sample):
        return " "
    return best if shares[best] >= 0.3 else ","


def _starts_with_two_ids(line: str, separator: str) -> bool:
    """Whether a separator only occurs within the cells of a space-separated line, as in `1 2 0,5` or `a|1 b|2`."""
    word = r"\d+" if separator == "\t" else r"\w+(?:\|\w+)+" if separator == "|" else f'[^\\s"{separator}]+'
    return bool(re.match(rf"{word} +{word}(\s|$)", line))


def _spaced(line: str) -> str:
    """A line of a space-separated list, less its comment and with spaces for tabs."""
    return re.sub(r'("[^"]*")|(?:^|\s)#(?:\s.*|$)|\t', lambda match: match[1] or " ", line).strip()


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split_plain(text: str, separator: str) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Several times faster than `csv`, and right unless some quotes do more than wrap a cell."""
    lines = pc.split_pattern(pa.array([text], TEXT), "\n").flatten()
    if separator == " ":
        lines = pc.replace_substring_regex(lines, r"\s#(\s.*|$)", "") if "#" in text else lines
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        rows = pc.split_pattern(lines, separator)
    return rows.flatten(), pc.list_value_length(rows).to_numpy(), np.arange(1, len(rows) + 1, dtype=np.int32)


def _split_quoted(text: str, separator: str, path: Path) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    text = re.sub(r"\A(\s*#+ .*)+", lambda match: "\n" * match[0].count("\n"), text)  # their quotes open nothing
    lines: Iterable[str] = (line.decode() for line in io.BytesIO(text.encode()))
    reader = _reader(map(_spaced, lines) if separator == " " else lines, separator, strict=False)
    ends = [0]

    def rows() -> Iterator[list[str]]:
        for row in reader:
            ends.append(reader.line_num)
            yield row

    chunks, widths, source = [pa.array([], TEXT)], list[int](), rows()
    try:
        while chunk := list(itertools.islice(source, CHUNK_ROWS)):
            widths += map(len, chunk)
            chunks.append(pa.array(list(itertools.chain.from_iterable(chunk)), TEXT))
        if len(widths) < reader.line_num or text.count('"') % 2:  # some cell may have swallowed the rows after it
            tidy = re.sub(rf'" +(?=[{separator}\n]|$)', '"', text) if separator != " " else text
            lines = io.StringIO(tidy)
            reader, found, ends = (
                _reader(map(_spaced, lines) if separator == " " else lines, separator, True),
                ends,
                [0],
            )
            collections.deque(rows(), 0)
            ends = found
    except csv.Error:
        raise InputError(
            f"{path}, line {ends[-1] + 1}: a quote opens and is not closed. Close it, and double any quote in a cell."
        ) from None
    return pa.concat_arrays(chunks), np.array(widths, np.int32), np.array(ends[:-1], np.int32) + 1


def _without_comments(rows: Rows, path: Path) -> Rows:
    """Ids are any text, so between commas or tabs a line such as `#rust,#python` is a row."""
    first = rows.cells.take(rows.starts)
    marked = flags(pc.starts_with(first, "#"))
    if marked.all() and rows.separator == " ":
        return rows.select(~marked)
    width = np.bincount(rows.widths[~marked] if not marked.all() else rows.widths).argmax()
    row_like = marked & (rows.widths == width)
    full = row_like.copy()
    row_like[row_like] = ~flags(pc.match_substring_regex(first.filter(row_like), r"^#+( |$)"))
    if rows.separator != " ":
        doubtful = rows.lines[full & ~row_like & np.maximum.accumulate(~marked)]
        notes = tuple(
            f"Skipped as comments in {path}: {len(doubtful):,} lines, from line {line}." for line in doubtful[:1]
        )
        return rows.select(~marked | row_like)._replace(notes=notes)

    hashed = flags(pc.starts_with(rows.cells, "#"))
    if row_like.any() and width > 1 and hashed[rows.starts[~marked & (rows.widths > 1)] + 1].any():
        raise InputError(
            f"{path}, line {rows.lines[row_like.argmax()]}: some ids start with #, which also starts a comment "
            "in a space-separated list. Separate the columns with commas or tabs."
        )
    return rows.select(~marked)
