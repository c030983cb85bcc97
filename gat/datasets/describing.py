"""Describing a list of SMILES, on all cores if it is long."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gat.data.graph_data import GraphData
from gat.datasets import chemistry, compounds, smiles
from gat.system import workers

CHUNK = 100  # molecules that go to a worker at a time
# A worker takes as long to start as some 1,000 molecules take to describe.
LEAST_FOR_A_WORKER = 1_500


class Described(NamedTuple):
    """A molecule's graph, what its rivals read, and what a training needs for its split.

    Attributes:
        graph: The heavy atoms and their bonds. Its `graph_data` holds the "smiles".
        environments: The hashes of each atom's surroundings, from `chemistry.environments`.
        measures: Further descriptors, unscaled.
        identity: A text that is equal for all copies of one compound, such as its salts and its stereoisomers.
        scaffold: The SMILES of that compound's rings and linkers.
    """

    graph: GraphData
    environments: np.ndarray
    measures: np.ndarray
    identity: str
    scaffold: str


class _Chunk(NamedTuple):
    """The molecules of a chunk that parse. Their arrays are joined, since many small ones are slow to send."""

    rows: list[int]  # within the chunk
    arrays: list[np.ndarray]  # `smiles.Arrays`, environments and measures: those of all the molecules, end to end
    lengths: np.ndarray  # (molecules, fields): how many rows each molecule has in each of those
    for_training: list[tuple[str, ...]]


def describe_all(
    texts: Sequence[str],
    scales: Mapping[str, float],
    *,
    stereo: bool = True,
    measures: Sequence[str] = (),
    for_training: bool = False,
    progress: Callable[[int], None] | None = None,
) -> list[Described | None]:
    """Returns a description of each SMILES, or None where it does not parse. The number of cores changes no result.

    Args:
        texts: A SMILES for each molecule.
        scales: The descriptors that become `graph_features`, as in `chemistry.DESCRIPTORS`.
        stereo: Tell stereoisomers apart, in the atoms' features and in their environments.
        measures: The names of further descriptors.
        for_training: Find the identity and the scaffold too. Otherwise they are empty.
        progress: Called now and then with the number of texts that were just finished.
    """
    chemistry.rdkit()  # if it is missing, say so before any worker starts
    texts = list(texts)
    chunks = [texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK)]
    describe = functools.partial(
        _describe, scales=dict(scales), stereo=stereo, measures=measures, for_training=for_training
    )
    count = min(workers.available(), len(texts) // LEAST_FOR_A_WORKER)
    described: list[Described | None] = []
    with workers.mapped(describe, chunks, count) as results:
        for own_texts, chunk in zip(chunks, results, strict=True):
            described += _unpacked(own_texts, chunk)
            if progress is not None:
                progress(len(own_texts))
    return described


def _describe(
    texts: list[str], scales: dict[str, float], stereo: bool, measures: Sequence[str], for_training: bool
) -> _Chunk:
    rows, arrays, further = [], [], []
    for row, text in enumerate(texts):
        if (molecule := smiles.parse(text)) is None:
            continue
        rows.append(row)
        of_rivals = chemistry.environments(molecule, stereo=stereo), chemistry.measured(molecule, measures)
        arrays.append((*smiles.as_arrays(molecule, scales, stereo=stereo), *of_rivals))
        further.append(tuple(compounds.identify(molecule)) if for_training else ("", ""))
    lengths = np.array([[len(array) for array in own] for own in arrays])
    return _Chunk(rows, [np.concatenate(field) for field in zip(*arrays, strict=True)], lengths, further)


def _unpacked(texts: list[str], chunk: _Chunk) -> list[Described | None]:
    described: list[Described | None] = [None] * len(texts)
    ends = chunk.lengths.cumsum(axis=0)
    starts = ends - chunk.lengths
    for number, row in enumerate(chunk.rows):
        own = zip(chunk.arrays, starts[number], ends[number], strict=True)
        *arrays, environments, measures = (joined[start:end] for joined, start, end in own)
        graph = smiles.graph_of(smiles.Arrays(*arrays), graph_data={"smiles": texts[row]})
        described[row] = Described(graph, environments, measures, *chunk.for_training[number])
    return described
