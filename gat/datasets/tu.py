"""Collections of graphs in the text format of the TU datasets (Morris et al., 2020)."""

import contextlib
import io
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.collection import GraphCollection
from gat.datasets.locations import Source
from gat.errors import InputError
from gat.tables.repeats import first_listings

SOURCE = Source(
    "tu",
    lambda name: [f"{name}.zip", name],
    marker="**/*_[Aa].txt",
    url="https://www.chrsmrrs.com/graphkerneldatasets/",
    advice="Check the name, letter case included.",
)
MAX_BYTES, MAX_ONE_HOT = 2**31, 2**30  # of a file; cells of one-hot features

Reader = Callable[[str, type, int | None], np.ndarray | None]


def load_tu(name: str | Path, folder: str | Path | None = None) -> GraphCollection:
    """Reads a set by its name, such as "NCI1", or from a zip file or a folder.

    A name is looked for in `folder`, or else in `GAT_DATA` and the data folder, and downloaded if need be.
    Edges go both ways, without repeats or loops. `features` and `edge_features` are the one-hot labels of nodes
    and edges, if the set has any. Its real-valued attributes are the "attributes" of `node_data`, `edge_data` and
    `graph_data`. A graph's `graph_labels` is its class, or its attributes in a set without classes.
    """
    path = SOURCE.locate(name, folder)
    try:
        with _opened(path) as read:
            return _assemble(read)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a TU dataset: {error}. Replace it or correct it.") from None


def is_at_hand(name: str, folder: Path | None) -> bool:
    """Returns whether there is a set of this name that needs no download."""
    if folder and folder.is_file():
        return folder.suffix.lower() == ".zip"
    found = SOURCE.find(name, folder) or (None if folder else Path(name))
    return found is not None and SOURCE.is_dataset(found) and (found.is_dir() or found.suffix == ".zip")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Reader]:
    with contextlib.nullcontext() if path.is_dir() else zipfile.ZipFile(path) as archive:
        members = archive.namelist() if archive else [str(file) for file in path.rglob("*.txt")]
        members = [member for member in members if not PurePosixPath(member).name.startswith(".")]

        def read(part: str, dtype: type, rows: int | None) -> np.ndarray | None:
            found = [member for member in members if member.lower().endswith(f"_{part}.txt".lower())]
            if len(found) > 1 or (not found and rows is None):
                raise ValueError(f"it has {len(found)} files named like NAME_{part}.txt")
            if not found:
                return None
            name = PurePosixPath(found[0]).name
            if (archive.getinfo(found[0]).file_size if archive else Path(found[0]).stat().st_size) > MAX_BYTES:
                raise ValueError(f"{name} is over {MAX_BYTES >> 30} GiB")
            content = archive.read(found[0]) if archive else Path(found[0]).read_bytes()
            try:
                with warnings.catch_warnings(action="ignore"):  # of a file with no rows
                    text = io.StringIO(content.decode("utf-8-sig").replace(",", " "), newline=None)
                    table: np.ndarray = np.loadtxt(text, dtype, ndmin=2)
            except ValueError as error:
                raise ValueError(f"in {name}, {str(error).partition(';')[0].rstrip('.')}") from None
            if rows is not None and len(table) != rows:
                raise ValueError(f"{name} has {len(table)} rows, where the other files call for {rows}")
            return table

        yield read


def _assemble(read: Reader) -> GraphCollection:
    owners, pairs = (np.asarray(read(part, int, None)) - 1 for part in ("graph_indicator", "A"))
    if not len(owners) or owners.shape[1] != 1 or owners.min() < 0 or owners.max() >= len(owners):
        raise ValueError("its graph indicator must give each node one graph, numbered from 1")
    owners, pairs = owners[:, 0], pairs if len(pairs) else np.zeros((0, 2), int)
    if pairs.shape[1] != 2 or ((pairs < 0) | (pairs >= len(owners))).any():
        raise ValueError(f"each edge must be two nodes from 1 to {len(owners)}")
    if (crossing := owners[pairs[:, 0]] != owners[pairs[:, 1]]).any():
        raise ValueError(f"edge {crossing.argmax() + 1} joins two graphs")

    order, count = np.argsort(owners, kind="stable"), int(owners.max()) + 1
    listed = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    edges, rows = first_listings(np.argsort(order)[pairs[listed]], directed=False)
    node_starts = np.searchsorted(owners[order], np.arange(count + 1))
    edge_starts = np.searchsorted(edges[:, 1], node_starts)

    def parts(kind: str, size: int, chosen: np.ndarray, starts: np.ndarray) -> Iterator[tuple[np.ndarray | None, dict]]:
        labels, attributes = read(f"{kind}_labels", int, size), read(f"{kind}_attributes", np.float32, size)
        features = None if labels is None else _one_hot(labels[chosen])
        for part in map(slice, starts[:-1], starts[1:]):
            others = {} if attributes is None else {"attributes": attributes[chosen[part]]}
            yield None if features is None else features[part], others

    of_nodes, of_edges = (
        parts("node", len(owners), order, node_starts),
        parts("edge", len(pairs), listed[rows], edge_starts),
    )
    attributes = read("graph_attributes", np.float32, count)
    labels, classes = attributes, []
    if (given := read("graph_labels", int, count)) is not None:
        values, numbers = np.unique(given, return_inverse=True)
        labels = numbers.reshape(count if given.shape[1] == 1 else given.shape).astype(np.int32)
        classes = values.tolist()

    graphs = []
    for number, ((x, node_data), (edge_features, edge_data)) in enumerate(zip(of_nodes, of_edges, strict=True)):
        first, last = node_starts[number : number + 2]
        graphs.append(
            GraphData(
                Graph.from_edges(edges[edge_starts[number] : edge_starts[number + 1]] - first, last - first),
                x,
                edge_features=edge_features,
                node_data=node_data,
                edge_data=edge_data,
                # Not `graph_features`: they are often a second target, which a model must not read.
                graph_data={} if attributes is None else {"attributes": attributes[number]},
                graph_labels=None if labels is None else labels[number],
            )
        )
    return GraphCollection(graphs, classes)


def _one_hot(labels: np.ndarray) -> np.ndarray:
    """Encodes each column one-hot, over the values that occur in it."""
    values = [np.unique(column) for column in labels.T]
    if len(labels) * sum(map(len, values)) > MAX_ONE_HOT:
        raise ValueError(f"its labels take so many values that one-hot features would pass {MAX_ONE_HOT:,} cells")
    return np.hstack([column[:, None] == each for column, each in zip(labels.T, values, strict=True)], dtype=np.float32)
