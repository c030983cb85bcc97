"""Graphs whose neighbours often differ in class, in the format of Platonov et al. (2023)."""

import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.edges import undirected
from gat.datasets.locations import Source
from gat.errors import InputError, check_count

NAMES = (
    *("minesweeper", "tolokers", "roman_empire", "amazon_ratings", "questions"),
    *("squirrel_filtered", "chameleon_filtered"),
)
CHECKSUMS = {
    "minesweeper.npz": "e664c8dacf1e8ac466c2c09ed4b237bd2c5541f47a6eae9c6092cb87f16412b3",
    "tolokers.npz": "dacf3ac94cec53d03cd2adb5255c08b33dee1656c33ca8164a464bd9450a1667",
}
URL = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data/"
SOURCE = Source("heterophilous", lambda name: [f"{name}.npz"], NAMES, url=URL, checksums=CHECKSUMS)
MASKS = {"train": "train_masks", "validation": "val_masks", "test": "test_masks"}
ARRAYS = ("node_features", "node_labels", "edges", *MASKS.values())
MAX_ARRAY_BYTES = 2**32
# What zipfile and NumPy raise on bytes that they cannot read. A damaged header can ask for any amount of memory.
UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError, MemoryError, OverflowError),
)


def load_heterophilous(name: str | Path, split: int = 0) -> GraphData:
    """Reads an `.npz` file of `node_features`, `node_labels`, `edges`, `train_masks`, `val_masks` and `test_masks`.

    The graph has both directions of each edge, once each, without loops, sorted by receiver.

    Args:
        name: A file; or "minesweeper", "tolokers", "roman-empire", "amazon-ratings", "questions", "squirrel-filtered"
            or "chameleon-filtered", which is looked for as `heterophilous/NAME.npz`, and else downloaded.
        split: Which of the file's splits gives the `masks`, counted from 0.

    Returns:
        `masks` are "train", "validation" and "test". `node_data` holds the file's three arrays of masks under their
        own names, with a column for each split.
    """
    check_count("split", split, 0)
    path = SOURCE.locate(name)
    arrays = _read(path)
    try:
        features = _features(arrays["node_features"])
        edges = _edges(arrays["edges"], len(features))
        splits = _splits(arrays, len(features))
        labels = _labels(arrays["node_labels"], np.any(list(splits.values()), axis=(0, 2)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if split >= (count := splits["train_masks"].shape[1]):
        raise InputError(f"`split` must be less than {count}, the number of splits in {path}; got {split}.")
    masks = {part: splits[array][:, split] for part, array in MASKS.items()}
    return GraphData(Graph.from_edges(edges, len(features)), features, labels, masks=masks, node_data=splits)


def _read(path: Path) -> dict[str, np.ndarray]:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name an .npz file.")
    with path.open("rb") as stream:
        try:
            archive = zipfile.ZipFile(stream)
        except UNREADABLE:
            raise InputError(f"{path} is damaged, or is not an .npz file. Get it again.") from None
        if missing := [name for name in ARRAYS if f"{name}.npy" not in archive.namelist()]:
            raise InputError(f"{path} lacks `{'`, `'.join(missing)}`. It needs the arrays {', '.join(ARRAYS)}.")
        return {name: _array(archive, name, path) for name in ARRAYS}


def _array(archive: zipfile.ZipFile, name: str, path: Path) -> np.ndarray:
    if archive.getinfo(f"{name}.npy").file_size > MAX_ARRAY_BYTES:
        raise InputError(f"{path}: `{name}` is larger than the limit of {MAX_ARRAY_BYTES / 2**30:g} GiB.")
    try:
        with archive.open(f"{name}.npy") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
            if not stream.read(1):  # the checksum is compared at the end
                return array
    except UNREADABLE:
        pass
    raise InputError(f"{path}: `{name}` is damaged, or holds Python objects, which are never read. Get it again.")


def _wrong(name: str, wanted: str, array: np.ndarray) -> InputError:
    return InputError(f"`{name}` must be {wanted}; got {array.dtype} of shape {array.shape}.")


def _features(array: np.ndarray) -> np.ndarray:
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise _wrong("node_features", "numbers of shape (nodes, features)", array)
    with np.errstate(over="ignore"):
        features = array.astype(np.float32)
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise InputError(f"`node_features` is NaN or infinite for node {finite.argmin()}. Give it finite values.")
    return features


def _edges(array: np.ndarray, num_nodes: int) -> np.ndarray:
    if array.shape[1:] != (2,) or (array.size and array.dtype.kind not in "iu"):
        raise _wrong("edges", "integers of shape (edges, 2)", array)
    if (outside := ((array < 0) | (array >= num_nodes)).any(axis=1)).any():
        row = outside.argmax()
        raise InputError(f"row {row} of `edges` is {array[row].tolist()}, but the nodes are 0 to {num_nodes - 1}.")
    return undirected(array, num_nodes)


def _splits(arrays: dict[str, np.ndarray], num_nodes: int) -> dict[str, np.ndarray]:
    """Checks the arrays of masks, and returns each with the shape (nodes, splits)."""
    splits: dict[str, np.ndarray] = {}
    for name in MASKS.values():
        masks, count = np.atleast_2d(arrays[name]), len(np.atleast_2d(arrays["train_masks"]))
        is_boolean = masks.dtype.kind in "biuf" and ((masks == 0) | (masks == 1)).all()
        if masks.shape != (count, num_nodes) or not count or not is_boolean:
            raise _wrong(name, f"booleans of shape ({count if splits else 'splits'}, {num_nodes})", arrays[name])
        masks = masks.T.astype(bool)
        if not (filled := masks.any(axis=0)).all():
            raise InputError(f"`{name}` has no node in split {filled.argmin()}. Give it some, or drop that split.")
        for other, taken in splits.items():
            if (shared := masks & taken).any():
                node, split = np.argwhere(shared)[0]
                raise InputError(f"node {node} is in both `{other}` and `{name}` in split {split}. Keep it in one.")
        splits[name] = masks
    return splits


def _labels(array: np.ndarray, in_a_mask: np.ndarray) -> np.ndarray:
    if array.shape != in_a_mask.shape or array.dtype.kind not in "biuf":
        raise _wrong("node_labels", f"class numbers of shape {in_a_mask.shape}", array)
    with np.errstate(invalid="ignore"):
        labels = array.astype(np.int32)
    if (wrong := (labels != array) | (in_a_mask & (labels < 0))).any():
        node = wrong.argmax()
        raise InputError(f"`node_labels` is {array[node]} for node {node}. Classes are whole numbers from 0.")
    return np.maximum(labels, -1)
