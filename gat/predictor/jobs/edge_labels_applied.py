"""`gat predict` and `gat explain` for a model of edge labels. The known labels are inputs, each for the other edges."""

from typing import Any, NamedTuple

import numpy as np

from gat.batching import EdgeLabelBatches
from gat.errors import InputError
from gat.predictor import applying, objective, pair_explaining, pair_inputs, stored
from gat.predictor import explain as explaining
from gat.predictor.job import MODEL, Columns
from gat.predictor.labelled_edges import LabelledEdges
from gat.runs.report import printable, say
from gat.tables.encoded import Encoded, Plan
from gat.tables.linked import Linked
from gat.tables.meaning import Interpreter
from gat.tables.targets import Target
from gat.tables.texts import listed, quoted

FOLDS = 8


class Applied(NamedTuple):
    model: Any
    batches: EdgeLabelBatches
    edges: LabelledEdges  # the first table's rows come first, but for those with an unknown end
    linked: Linked
    targets: list[Target]


def predict(flags: Any, saved: dict[str, Any]) -> applying.Output:
    model, batches, _, linked, targets = _apply(flags, saved, sampled=True)
    known = linked.edges[0].known
    outputs = spread(model.predict(batches.of_rows(np.arange(known.sum()))), known, np.nan)
    columns = row_names(linked) | objective.as_columns(objective.decode(outputs, targets), targets, flags.probabilities)
    return applying.Output(columns, lambda: (pair_inputs.node_names(linked), model.embed(batches)[: len(linked.ids)]))


def explain(flags: Any, saved: dict[str, Any]) -> None:
    model, batches, edges, linked, targets = _apply(flags, saved, sampled=False)
    pair, own = pair_explaining.find_pair(linked, flags.pair), linked.edges[0].pairs[linked.edges[0].known]
    ways = [pair] if linked.layout.directed else [pair, pair[::-1]]
    if not len(rows := np.concatenate([np.flatnonzero((own == way).all(axis=1)) for way in ways])):
        raise InputError(
            f"The table has no edge from {quoted(edges.names[pair[0]])} to {quoted(edges.names[pair[1]])}. Add a row "
            "for it, with an empty label."
        )
    ((inputs, _),), pair = batches.of_rows(rows[:1]).to_predict(), own[rows[0]].tolist()
    prediction = objective.decode(model.predict_on_batch(inputs), targets)
    explaining.say_prediction(" → ".join(edges.names[node] for node in pair), prediction, 0, targets)
    if len(rows) > 1:
        say(f"That is the first of {len(rows):,} rows that join them.")
    seen, ends = np.where(batches.hidden_from(rows[0])[:, None], np.nan, edges.labels), edges.data.graph.edges
    for side, verb in enumerate(("gives", "gets")):
        labels = seen[ends[:, side] == pair[side], 0]
        say(printable(f"{edges.names[pair[side]]} {verb} {_summary(labels[np.isfinite(labels)], targets[0])}."))
    pair_explaining.show(flags, model, inputs, pair, edges.names, edges.data)


def edges_of(encoded: Encoded, labels: np.ndarray, time: str | None) -> LabelledEdges:
    """Every table's rows whose ends are known. `labels` are those of the first table."""
    rows, times = np.flatnonzero((encoded.pairs >= 0).all(axis=1)), pair_inputs.times_of(encoded.linked, time)
    labels = np.pad(labels, [(0, len(encoded.pairs) - len(labels)), (0, 0)], constant_values=np.nan)[rows]
    data = pair_inputs.graph_of(encoded, rows)
    return LabelledEdges(data, labels, None if times is None else times[rows], encoded.linked.names)


def row_names(linked: Linked) -> Columns:
    """The ends of the first table's rows, as it has them."""
    table, names = linked.edges[0], pair_inputs.pair_names(linked, linked.edges[0].pairs)
    if table.known.all():
        return names
    ends = [name if name and table.rows.table.has(name) else n for n, name in enumerate(linked.layout.end_columns[0])]
    return {
        key: table.rows.table.column(end, "the ends").cells.to_pylist() for key, end in zip(names, ends, strict=True)
    }


def spread(values: np.ndarray, where: np.ndarray, blank: Any) -> np.ndarray:
    """With the values where a mask is True."""
    rows = np.full((len(where), *values.shape[1:]), blank, values.dtype)
    rows[where] = values
    return rows


def _apply(flags: Any, saved: dict[str, Any], sampled: bool) -> Applied:
    with stored.reading_manifest(flags.folder):
        plan, targets = Plan.from_dict(saved["plan"]), [Target(**each) for each in saved["targets"]]
        shown, time, fanout = saved["shown"], saved["time"], saved["fanout"]
    encoded = applying.encode_again(flags, plan)
    table = encoded.linked.edges[0]
    if not table.known.any():
        raise InputError(f"{table.rows.table.path} has no edges under its header.")
    edges = edges_of(encoded, np.column_stack([_labels(table.rows, each) for each in targets]), time)
    if np.isnan(edges.labels).all():
        edges = edges.with_saved(flags.folder, [bool(each) for each in plan.node_features])
        applying.note(["The table has no labels, so it is read beside the training's edges, whose labels are known."])
    masks, options = {"train": np.isfinite(edges.labels).any(axis=1)}, {"fanout": fanout if sampled else None}
    batches = edges.batches(targets, shown, masks, directed=plan.layout.directed, num_folds=FOLDS, **options)
    model = stored.load_model(flags.folder / MODEL, pair_inputs.feature_width(edges.data))
    return Applied(model, batches, edges, encoded.linked, targets)


def _labels(rows: Interpreter, target: Target) -> np.ndarray:
    """Each row's class number or amount, as in training, and NaN for none."""
    if not rows.table.has(target.column):
        return np.full(len(rows.table), np.nan)
    column = rows.table.column(target.column, "the labels")
    if not target.classes:
        return rows.numbers(column)[0][column.codes]
    numbers, values = {name: number for number, name in enumerate(target.classes)}, rows.values(column)
    as_numbers = [np.format_float_positional(each, trim="-") for each in np.fmin(values.point, values.comma)]
    texts = column.values.to_pylist()
    found = np.array([numbers.get(a, numbers.get(b, np.nan)) for a, b in zip(texts, as_numbers, strict=True)], float)
    if new := [texts[each] for each in np.flatnonzero(np.isnan(found) & ~values.absent)]:
        applying.note(
            [f"The model has not seen the classes {listed(new)} of {quoted(target.column)}: they count as empty."]
        )
    return np.where(values.blank, np.nan, found)[column.codes]


def _summary(labels: np.ndarray, target: Target) -> str:
    if not len(labels):
        return f"no other known {target.column}"
    if not target.classes:
        return f"a mean {target.column} of {objective.as_text(labels.mean(), target)} on {len(labels):,} other edges"
    sizes = np.bincount(labels.astype(int))
    commonest = [each for each in np.argsort(-sizes, kind="stable")[:3] if sizes[each]]
    counts = ", ".join(f"{quoted(target.classes[each])} on {sizes[each]:,}" for each in commonest)
    return f"{target.column} {counts} of {len(labels):,} other edges"
