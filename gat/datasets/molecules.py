"""A user's molecules as a list of graphs, and splitting that list by scaffold."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.datasets import chemistry
from gat.datasets.describing import describe_all
from gat.datasets.smiles import LIMITS, parse, scaffold, split_groups
from gat.errors import InputError


def load_smiles(
    smiles: Iterable[str],
    labels: Any = None,
    *,
    descriptors: bool = True,
    stereo: bool = True,
    skip_invalid: bool = False,
) -> list[GraphData]:
    """Returns molecules as graphs of their heavy atoms, with each bond both ways. It needs the `molecules` extra.

    A salt is one graph of several parts, and methane is one node. A graph's `graph_data` holds its "smiles", and its
    "row" from 0. A long list is read on all cores.

    Args:
        smiles: A text for each molecule.
        labels: A number or a row for each, by position, which become the `graph_labels`. NaN is a missing label.
        descriptors: Give each molecule 18 `graph_features`, such as its weight, its logP and its number of rings.
        stereo: Give each atom 4 more features, for its CIP label (R, S, r or s), which tell stereoisomers apart.
            Without them it has 49.
        skip_invalid: Leave out each SMILES that does not parse, or is too large, together with its label.
            Otherwise such a text is an error.
    """
    if isinstance(smiles, str):
        raise InputError(f"Give a list of SMILES, as in `load_smiles([{smiles[:40]!r}])`.")
    texts = list(smiles)
    if labels is not None and (labels := to_host(labels)).shape[:1] != (len(texts),):
        raise InputError(f"`labels` must have a row for each of the {len(texts)} SMILES; got the shape {labels.shape}.")
    scales, graphs = chemistry.DESCRIPTORS if descriptors else {}, []
    for row, (text, described) in enumerate(zip(texts, describe_all(texts, scales, stereo=stereo), strict=True)):
        if described is not None:
            label = None if labels is None else labels[row]
            graph_data = {"smiles": text, "row": row}
            graphs.append(dataclasses.replace(described.graph, graph_labels=label, graph_data=graph_data))
        elif not skip_invalid:
            raise InputError(
                f"Row {row}, {str(text)[:60]!r}, does not parse as a SMILES of {LIMITS}. Correct it, "
                "or pass `skip_invalid=True` to leave out such rows with their labels."
            )
    return graphs


def scaffold_split(molecules: Sequence[GraphData], seed: int = 0) -> dict[str, list[GraphData]]:
    """Returns about 80% of the molecules to "train" on, and 10% each for "validation" and the "test".

    Molecules with the same rings and linkers (Bemis and Murcko, 1996) stay together, so the test is on new chemistry.
    Salts, solvents, charges, isotopes and atom maps do not count. Molecules without a ring are one group. A group of
    more than 5% is trained on, and `seed` assigns the others.
    """
    if not all(isinstance(each, GraphData) and "smiles" in each.graph_data for each in molecules):
        raise InputError("Give the molecules as `gat.datasets.load_smiles` returns them.")
    parts = split_groups([scaffold(parse(each.graph_data["smiles"])) for each in molecules], seed)
    return {name: [molecules[row] for row in np.flatnonzero(mask).tolist()] for name, mask in parts.items()}
