"""`gat qm9 --predict`: a trained model on the user's molecules."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from gat import plots
from gat.batching import GraphBatches
from gat.data.graph_data import GraphData
from gat.datasets import load_xyz, qm9
from gat.datasets.atoms import ELEMENTS
from gat.errors import InputError
from gat.ops import choice
from gat.runs import checkpoint, figures, folder
from gat.runs.outputs import check_files
from gat.system.files import write_json
from gat.system.wording import plural
from gat.tables.writing import csv_text

MOST_HEAVY_ATOMS, BATCH_ATOMS = 9, 4096


def predict(task: str, settings: Any) -> None:
    if settings.saving.resume or settings.saving.evaluate:
        raise InputError("--predict goes with neither --resume nor --evaluate. Drop one.")
    settings.devices.refuse_for_saved_run()
    out, target = folder.reopen(task, settings), settings.budget.target
    json, plot = settings.run.json, settings.saving.plot
    check_files(task, settings, out, json, plot)
    molecules = load_xyz(settings.predict, **settings.graph_options)
    choice.choose_early("auto")
    model = checkpoint.open_model(folder.of_seed(out, settings.run.seed))
    largest = max(each.graph.num_nodes + each.graph.num_edges // 8 for each in molecules)  # 8 edges cost an atom
    size = min(len(molecules), max(1, BATCH_ATOMS // largest))
    values = model.predict(GraphBatches(molecules, batch_size=size, max_shapes=2))[:, 0]

    columns = {
        "molecule": [str(number) for number in range(1, len(molecules) + 1)],
        "title": [each.graph_data["title"] for each in molecules],
        "formula": [formula(each) for each in molecules],
        target: [f"{value:.6g}" for value in values],
    }
    print(f"{target} in {qm9.TARGETS[target][1]}, from {out}.", file=sys.stderr)
    for doubt, applies in DOUBTS.items():
        if numbers := [str(number) for number, each in enumerate(molecules, 1) if applies(each)]:
            named = ", ".join([*numbers[:10], "…"] if len(numbers) > 10 else numbers)
            print(f"Do not trust {plural('molecule', len(numbers))} {named}: {doubt}", file=sys.stderr)
    sys.stdout.write(csv_text(pa.table(columns)))
    if json:
        rows = [{"title": t, "formula": f, target: float(v)} for _, t, f, v in zip(*columns.values(), strict=True)]
        write_json(json, {"task": task, "predictions": rows})
    if plot:
        figures.save(plots.molecule(molecules[0]), plot)


def formula(data: GraphData) -> str:
    counts = dict(zip(ELEMENTS, data.features.sum(axis=0).astype(int), strict=False))
    return "".join(f"{name}{counts[name] if counts[name] > 1 else ''}" for name in "CHFNO" if counts[name])


def _lacks_bonds(data: GraphData) -> bool:
    bonds = np.bincount(data.graph_data["bonds"][:, 1], minlength=data.graph.num_nodes)
    return bool((bonds == 0).any() or (bonds[data.features[:, ELEMENTS.index("C")] > 0] < 2).any())


DOUBTS = {
    f"QM9 has at most {MOST_HEAVY_ATOMS} atoms besides hydrogen.": lambda data: (
        (data.features[:, 0] == 0).sum() > MOST_HEAVY_ATOMS
    ),
    "an atom lacks bonds. Coordinates must be in Å, and hydrogens listed.": _lacks_bonds,
}
