"""Tables as a graph with features, labels and masks."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from gat.data.graph_data import GraphData
from gat.errors import InputError, check_choice, check_count
from gat.tables.choosing import Choice
from gat.tables.column_arrays import as_arrays
from gat.tables.encoded import Encoded, Plan, Training
from gat.tables.labels import Labels
from gat.tables.linked import Linked
from gat.tables.linking import link
from gat.tables.node_labels import LabelledNodes
from gat.tables.reading import Reading
from gat.tables.shifts import Shifts
from gat.tables.sources import as_sources
from gat.tables.splits import SHARES, Splitter, Splitting, as_masks
from gat.tables.targets import Target, read_again

Names = Sequence[str | int] | str | int

LEAST_TO_SPLIT = 20  # labelled nodes. Fewer get masks only where the arguments ask for them


def load_tables(
    edges: Any,
    nodes: Any = None,
    *,
    label: Names = (),
    features: Names | None = None,
    ignore: Names = (),
    label_kind: Literal["auto", "classes", "numbers"] = "auto",
    directed: bool = False,
    bipartite: bool | None = None,
    split: str | None = None,
    time: str | None = None,
    other_times: Names = (),
    group: str | None = None,
    seed: int = 0,
    like: GraphData | Mapping[str, Any] | None = None,
    trust: Names = (),
    **reading: Any,
) -> GraphData:
    """Reads, joins, splits and encodes tables as `gat.Predictor` does, for a model of your own.

    Args:
        edges, nodes: Each is a path, or a pandas, Polars or Arrow table, or a list or a dictionary of several.
        label, features, ignore, label_kind, directed, bipartite, time, other_times, group, seed: As for `gat train`.
            An edge table's columns are encoded only where `features` names them.
        split: As for `gat train`, or "none" for no masks.
        like: An earlier result, or its `graph_data["encoding"]`, which is plain JSON. The tables then get the same
            features, scales and class numbers, and the arguments above are taken from it, but for those of the split.
        trust: With `like`, the columns to use although they are unlike the earlier tables'.
        **reading: The flags of `gat train` that say how to read a table, such as `id_column` or `drop_unknown`.

    Returns:
        A graph whose nodes follow the node tables, and whose `node_names` are the ids. `features` are None if no
        column gives any, and their scales and categories come from the training nodes. `labels` are class numbers
        with −1 for none, or else floats with NaN; (N,) for one label, (N, labels) for several. There are `masks` if a
        split is asked for, or else if 20 or more nodes have a label and there is no `like`. `node_data` and
        `edge_data` hold the columns as floats or text. `graph_data` has the `feature_names`, each label's `classes`,
        the `encoding`, and `notes` on what was read and left out.
    """
    check_choice("label_kind", label_kind, ("auto", "classes", "numbers"))
    check_count("seed", seed, least=0)
    splitting = Splitting(
        split=None if split == "none" else split, time=time, other_times=_texts(other_times), group=group
    )
    splitting.check()
    sources = as_sources(edges, "edges"), [] if nodes is None else as_sources(nodes, "nodes")

    if like is None:
        how = _reading(Reading(), reading)
        linked = link(*sources, how, directed, bipartite, _texts(label))
        found = _first(linked, _texts(label), label_kind, splitting, features, _texts(ignore), split != "none", seed)
    else:
        plan, targets, labelled_type, usual = _opened(like)
        how, layout = _reading(usual, reading), plan.layout
        linked = link(*sources, how, layout.directed, False, plan.node_header, layout)
        found = _later(linked, plan, targets, labelled_type, splitting, _texts(trust), split != "none", seed)
    return _as_data(found, how)


@dataclasses.dataclass(frozen=True)
class _Found:
    encoded: Encoded
    notes: list[str]
    labels: Labels | None = None
    labelled_type: int = 0
    parts: np.ndarray | None = None
    is_later: bool = False  # the encoding is that of earlier tables


def _first(
    linked: Linked,
    label: Sequence[str],
    label_kind: str,
    splitting: Splitting,
    features: Names | None,
    ignore: Sequence[str],
    may_split: bool,
    seed: int,
) -> _Found:
    if not any(each.rows for each in linked.nodes):
        if label or splitting != Splitting():
            raise InputError("Labels and splits are columns of the node table. Give that too.")
        choice = Choice.of(linked.tables, _texts(features or ()), ignore, ())
        plan, notes = Plan.choose(linked, choice, Training.on_all(linked))
        return _Found(plan.encode(linked), [*plan.describe(linked), *notes])
    chosen = None if features is None else _texts(features)
    tables = LabelledNodes(linked, label, label_kind, splitting, chosen, ignore)
    if chosen is None:
        unused = {*tables.choice.unused, *(column for each in linked.edges for column in each.columns)}
        tables.choice = tables.choice._replace(unused=unused)
    is_asked = splitting != Splitting() or tables.splitter.column is not None
    if not may_split or not (is_asked or tables.labels.labelled.sum() >= LEAST_TO_SPLIT):
        encoded, notes = tables.encode(Training.on_all(linked))
        return _Found(encoded, [*tables.labels.notes, *notes], tables.labels, tables.type)
    parts, lines = _deal(tables.splitter, tables.labels, seed)
    encoded, notes = tables.encode(tables.training(parts == 0))
    return _Found(encoded, [*tables.labels.notes, *notes, *lines], tables.labels, tables.type, parts)


def _later(
    linked: Linked,
    plan: Plan,
    targets: list[Target],
    labelled_type: int,
    splitting: Splitting,
    trust: Sequence[str],
    may_split: bool,
    seed: int,
) -> _Found:
    shifts, rows = Shifts(trust), linked.nodes[labelled_type].rows
    encoded = plan.encode(linked, shifts)
    if rows is None:
        return _Found(encoded, [*encoded.notes, *shifts.notes], is_later=True)
    values = np.array([read_again(rows, each, shifts) for each in targets]).reshape(len(targets), len(rows.table)).T
    labels, splitter = Labels(targets, values, [], []), Splitter.read(rows, splitting)
    parts, lines = None, list[str]()
    if may_split and splitter.parts is not None:  # a later table may well hold only test rows
        parts = np.where(labels.labelled, splitter.parts, -1) if targets else splitter.parts
    elif may_split and splitting != Splitting():
        parts, lines = _deal(splitter, labels, seed)
    return _Found(encoded, [*encoded.notes, *shifts.notes, *lines], labels, labelled_type, parts, is_later=True)


def _deal(splitter: Splitter, labels: Labels, seed: int) -> tuple[np.ndarray, list[str]]:
    labelled = labels.labelled if labels.targets else np.ones(len(labels.values), bool)
    [parts] = splitter.deal(labelled, labels.classes, seed, SHARES)
    counts = ", ".join(f"{mask.sum():,} {name}" for name, mask in as_masks(parts).items())
    return parts, [f"Split {splitter.how}: {counts}.", *splitter.describe(parts)]


def _as_data(found: _Found, reading: Reading) -> GraphData:
    encoded, linked, plan = found.encoded, found.encoded.linked, found.encoded.plan
    targets, span = found.labels.targets if found.labels else [], linked.span(found.labelled_type)
    margins, labels = (span.start, linked.num_nodes - span.stop), None
    if found.labels and targets:
        labels = np.pad(found.labels.values, [margins, (0, 0)], constant_values=np.nan)
        if all(target.classes for target in targets):
            labels = np.nan_to_num(labels, nan=-1).astype(np.int32)
    masks = {} if found.parts is None else as_masks(np.pad(found.parts, margins, constant_values=-1))

    marks = {each.column: each.decimal for own in (*plan.node_features, *plan.edge_features) for each in own}
    marks = (marks | {each.column: each.decimal for each in targets}) if found.is_later else {}
    node_data = as_arrays([(each.rows, each.columns, len(each.ids)) for each in linked.nodes], marks)
    edge_data = as_arrays([(each.rows, each.columns, len(each.pairs)) for each in linked.edges], marks)
    if edge_data or not encoded.has_bare_edges:
        rows, edges = encoded.messages()
        data, summary = encoded.graph_of(rows, edges), encoded.summary
        edge_data = {name: values[rows] for name, values in edge_data.items()}
    else:  # counting the graph's own edges spares the summary a sort
        data = encoded.graph()
        count = data.graph.num_edges if plan.layout.directed else np.count_nonzero(np.less_equal(*data.graph.edges.T))
        summary = linked.summary(True, int(count))
    read = [each.rows for each in linked.nodes if each.rows] + [each.rows for each in linked.edges]
    guesses = [note for each in read for note in each.notes()]
    encoding = {"plan": dataclasses.asdict(plan), "targets": [dataclasses.asdict(each) for each in targets]}
    return dataclasses.replace(
        data,
        features=encoded.x if encoded.x.shape[1] else None,
        labels=labels[:, 0] if labels is not None and labels.shape[1] == 1 else labels,
        masks={name: mask for name, mask in masks.items() if mask.any()},
        node_names=linked.names,
        node_data=node_data,
        edge_data=edge_data,
        graph_data={
            "feature_names": [name for own in plan.node_features for feature in own for name in feature.names],
            "classes": {target.column: target.classes for target in targets if target.classes},
            "encoding": encoding | {"labelled_type": found.labelled_type, "reading": dataclasses.asdict(reading)},
            "notes": list(dict.fromkeys([*summary, *found.notes, *guesses])),
        },
    )


def _opened(like: Any) -> tuple[Plan, list[Target], int, Reading]:
    try:
        saved = like.graph_data["encoding"] if isinstance(like, GraphData) else like
        targets, reading = [Target(**each) for each in saved["targets"]], _reading(Reading(), saved["reading"])
        return Plan.from_dict(saved["plan"]), targets, saved["labelled_type"], reading
    except (LookupError, TypeError):
        raise InputError('`like` must be what `load_tables` returned, or its `graph_data["encoding"]`.') from None


def _reading(usual: Reading, given: Mapping[str, Any]) -> Reading:
    for name in given.keys() - vars(usual).keys():
        raise InputError(f"`load_tables` has no argument `{name}`. Those for reading are {', '.join(vars(usual))}.")
    check_choice("decimal", given.get("decimal") or ".", (".", ","))
    changes: Any = {
        name: each if isinstance(each, bool) else str(each) for name, each in given.items() if each is not None
    }
    return dataclasses.replace(usual, **changes | {"missing": _texts(given.get("missing", usual.missing))})


def _texts(names: Names) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str | int | float) else names))
