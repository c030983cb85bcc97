"""The JSON files that DrugOOD's curator writes (Ji et al., 2022)."""

import dataclasses
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from gat.datasets.collection import GraphCollection
from gat.datasets.locations import Source
from gat.datasets.molecules import from_smiles
from gat.errors import InputError

SOURCE = Source(
    "drugood",
    lambda name: [f"lbap_core_{name.lower().replace('-', '_')}.json"],
    advice="Make it with DrugOOD's curator, or name a JSON file.",
)
PARTS = {"train": "train", "validation": "ood_val", "test": "ood_test"}
MAX_BYTES, MAX_NAMED = 2**30, 10


class UnparsedSmilesWarning(UserWarning):
    """Some molecules were left out."""


def load_drugood(name: str | Path) -> dict[str, GraphCollection]:
    """Reads "train", and the out-of-distribution "validation" and "test" molecules. It needs the `molecules` extra.

    It takes a file, or a name such as "ec50-assay" for `drugood/lbap_core_ec50_assay.json` in `GAT_DATA` or the data
    folder. Labels are `cls_label`, and each graph's `graph_data` has its "smiles" and "domain". A warning
    names the SMILES that RDKit cannot parse, which are left out.
    """
    path = SOURCE.locate(name)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB. Curate a smaller set.")
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}. Correct it, or run DrugOOD's curator again.") from None

    splits, parts, unparsed = isinstance(content, dict) and content.get("split"), {}, []
    for part, key in PARTS.items():
        if not (isinstance(splits, dict) and isinstance(splits.get(key), list)):
            raise InputError(f'{path} has no list "{key}" under "split". Use a file from DrugOOD\'s curator.')
        graphs = []
        for number, record in enumerate(splits[key], 1):
            smiles, label = _fields(record, f"{path}, {key} record {number},")
            if (data := from_smiles(smiles)) is None:
                unparsed.append(f"{key} record {number}, {smiles[:60]!r}")
                continue
            data.graph_data["domain"] = record.get("domain_id")
            graphs.append(dataclasses.replace(data, graph_labels=np.int32(label)))
        if not graphs:
            raise InputError(f"{path} has no SMILES in {key} that RDKit can parse. Each part needs some molecules.")
        parts[part] = GraphCollection(graphs, [0, 1])

    if unparsed:
        named = "; ".join(unparsed[:MAX_NAMED]) + "; …" * (len(unparsed) > MAX_NAMED)
        warnings.warn(f"Left out {len(unparsed):,} SMILES that RDKit cannot parse: {named}", UnparsedSmilesWarning, 2)
    return parts


def _fields(record: Any, place: str) -> tuple[str, int]:
    if not (isinstance(record, dict) and isinstance(record.get("smiles"), str) and record.get("cls_label") in (0, 1)):
        raise InputError(f'{place} needs "smiles" as text and a "cls_label" of 0 or 1. Correct or delete it.')
    return record["smiles"], int(record["cls_label"])
