"""The JSON files that DrugOOD's curator writes (Ji et al., 2022)."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.collection import GraphCollection
from gat.datasets.locations import Source
from gat.datasets.smiles import parse
from gat.errors import InputError

SOURCE = Source(
    "drugood",
    lambda name: [f"lbap_core_{name.lower().replace('-', '_')}.json"],
    advice="Make it with DrugOOD's curator, or name a JSON file.",
)
PARTS = {"train": "train", "validation": "ood_val", "test": "ood_test"}
MAX_BYTES = 2**30

Traits = dict[Callable[[Any], Any], Sequence[Any]]  # each is one-hot over its values, with a last column for all others
ATOM: Traits = {
    lambda atom: atom.GetSymbol(): ("C", "N", "O", "S", "F", "Cl", "Br", "I", "P", "B", "Si", "Se", "H"),
    lambda atom: atom.GetDegree(): range(5),
    lambda atom: atom.GetFormalCharge(): (-1, 0, 1),
    lambda atom: atom.GetTotalNumHs(): range(4),
    lambda atom: atom.GetHybridization().name: ("SP", "SP2", "SP3"),
    lambda atom: atom.GetChiralTag().name: ("CHI_UNSPECIFIED",),
    lambda atom: atom.GetIsAromatic(): (True,),
    lambda atom: atom.IsInRing(): (True,),
}
BOND: Traits = {
    lambda bond: bond.GetBondType().name: ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"),
    lambda bond: bond.GetStereo().name: ("STEREONONE", "STEREOZ", "STEREOE"),
    lambda bond: bond.GetIsConjugated(): (True,),
    lambda bond: bond.IsInRing(): (True,),
}


def load_drugood(name: str | Path, *, skip_invalid: bool = False) -> dict[str, GraphCollection]:
    """Reads "train", and the out-of-distribution "validation" and "test" molecules. It needs the `molecules` extra.

    It takes a file, or a name such as "ec50-assay" for `drugood/lbap_core_ec50_assay.json` in `GAT_DATA` or the data
    folder. Labels are `cls_label`, and each graph's `graph_data` has its "smiles" and "domain". A SMILES that
    does not parse is an error, unless `skip_invalid` asks to leave its molecule out.
    """
    path = SOURCE.locate(name)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB. Curate a smaller set.")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}. Correct it, or run DrugOOD's curator again.") from None

    splits, parts = isinstance(content, dict) and content.get("split"), {}
    for part, key in PARTS.items():
        if not (isinstance(splits, dict) and isinstance(splits.get(key), list)):
            raise InputError(f'{path} has no list "{key}" under "split". Use a file from DrugOOD\'s curator.')
        graphs = []
        for number, record in enumerate(splits[key], 1):
            place = f"{path}, {key} record {number},"
            smiles, label = _fields(record, place)
            if (molecule := parse(smiles)) is not None:
                graphs.append(_graph(molecule, label, {"smiles": smiles, "domain": record.get("domain_id")}))
            elif not skip_invalid:
                raise InputError(
                    f"{place} has the SMILES {smiles[:60]!r}, which does not parse. Correct or delete it, or in "
                    "Python pass `skip_invalid=True`."
                )
        if not graphs:
            raise InputError(f"{path} has no SMILES in {key} that RDKit can parse. Each part needs some molecules.")
        parts[part] = GraphCollection(graphs, [0, 1])
    return parts


def _fields(record: Any, place: str) -> tuple[str, int]:
    if not (isinstance(record, dict) and isinstance(record.get("smiles"), str) and record.get("cls_label") in (0, 1)):
        raise InputError(f'{place} needs "smiles" as text and a "cls_label" of 0 or 1. Correct or delete it.')
    return record["smiles"], int(record["cls_label"])


def _graph(molecule: Any, label: int, graph_data: dict[str, Any]) -> GraphData:
    """Returns the heavy atoms, with each bond both ways."""
    bonds = list(molecule.GetBonds())
    pairs = np.array([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds], int).reshape(-1, 2)
    graph = Graph.from_edges(np.concatenate([pairs, pairs[:, ::-1]]), molecule.GetNumAtoms())
    x, edge_features = _one_hot(molecule.GetAtoms(), ATOM), np.tile(_one_hot(bonds, BOND), (2, 1))
    return GraphData(graph, x, edge_features=edge_features, graph_data=graph_data, graph_labels=np.int32(label))


def _one_hot(items: Iterable[Any], traits: Traits) -> np.ndarray:
    items, blocks = list(items), []
    for trait, values in traits.items():
        columns = {value: column for column, value in enumerate(values)}
        blocks.append(np.eye(len(values) + 1, dtype=np.float32)[[columns.get(trait(each), -1) for each in items]])
    return np.hstack(blocks)
