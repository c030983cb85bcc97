"""Tables as a graph with features and labels."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError, check_choice
from gat.tables import features as featuring
from gat.tables import targets as labelling
from gat.tables.choosing import named_columns
from gat.tables.joining import Joined, join
from gat.tables.meaning import Interpreter
from gat.tables.reading import Reading
from gat.tables.table import Column
from gat.tables.texts import quoted

Names = Sequence[str | int] | str | int


class Columns(NamedTuple):
    """What the node table gives a model."""

    features: list[featuring.Feature]
    x: Any  # (N, F)
    targets: list[labelling.Target]
    labels: np.ndarray  # (N, targets), NaN where there is none
    notes: list[str]


def interpret(
    joined: Joined, label: Sequence[str], features: Sequence[str] | None, ignore: Sequence[str], label_kind: str
) -> Columns:
    nodes = joined.nodes
    if nodes is None:
        if label or features or ignore:
            raise InputError("Labels and features are columns of the node table. Give that too.")
        return Columns([], np.zeros((len(joined.ids), 0), np.float32), [], np.zeros((len(joined.ids), 0)), [])
    labelled, ignored = named_columns(nodes.table, label, "--label"), named_columns(nodes.table, ignore, "--ignore")
    chosen = named_columns(nodes.table, features or (), "--features")
    others = set(joined.node_columns)
    for column in (*labelled, *chosen):
        if column not in others:
            raise InputError(f"Column {quoted(column.name)} holds the ids. If another does, name it with --id-column.")
        if column in labelled and column in chosen:
            raise InputError(f"Column {quoted(column.name)} is the label, so it cannot be among the --features.")

    targets, labels, notes = labelling.read_all(nodes, labelled, label_kind)
    candidates = joined.node_columns if features is None else chosen
    unused = {*labelled, *ignored}
    used, left_out = featuring.choose(nodes, [c for c in candidates if c not in unused], features is not None)
    notes += featuring.describe(used) + left_out + nodes.notes()
    return Columns(used, featuring.encode(nodes, used)[0], targets, labels, notes)


def load_tables(
    edges: str | Path,
    nodes: str | Path | None = None,
    *,
    label: Names = (),
    features: Names | None = None,
    ignore: Names = (),
    label_kind: Literal["auto", "classes", "numbers"] = "auto",
    directed: bool = False,
    id_column: str | int | None = None,
    sender_column: str | int | None = None,
    receiver_column: str | int | None = None,
    relation: str | int | None = None,
    header: bool = True,
    edge_header: bool = True,
    drop_unknown: bool = False,
    missing: Names = (),
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
) -> GraphData:
    """Reads an edge table and perhaps a node table, as `gat train` does. The arguments are its flags.

    Returns:
        A graph without repeated edges, whose nodes follow the node table and whose `node_names` are the
        ids. `features` are encoded for a model, and None if no column gives any. `labels` are class
        numbers with −1 for none, or else floats with NaN; (N,) for one label, (N, labels) for several.
        `node_data` and `edge_data` hold the columns as floats or text. `graph_data` has the
        `feature_names`, each label's `classes`, and `notes` on what was read and left out.
    """
    check_choice("label_kind", label_kind, ("auto", "classes", "numbers"))
    check_choice("decimal", decimal or ".", (".", ","))
    reading = Reading(header=header, edge_header=edge_header, drop_unknown=drop_unknown, decimal=decimal)
    ends = {
        "id_column": id_column,
        "sender_column": sender_column,
        "receiver_column": receiver_column,
        "relation": relation,
    }
    named: dict[str, Any] = {name: str(column) for name, column in ends.items() if column is not None}
    reading = dataclasses.replace(reading, missing=_texts(missing), encoding=encoding, **named)
    joined = join(
        Path(edges).expanduser(), Path(nodes).expanduser() if nodes else None, reading, directed, _texts(label)
    )
    columns = interpret(
        joined, _texts(label), None if features is None else _texts(features), _texts(ignore), label_kind
    )

    labels = columns.labels
    if all(target.classes for target in columns.targets):
        labels = np.nan_to_num(labels, nan=-1).astype(np.int32)
    links = Interpreter(joined.edge_table, reading.missing, decimal)
    rows = joined.edge_rows() if joined.edge_columns and len(joined.edges) else np.zeros(0, int)
    node_data = _arrays(joined.nodes, joined.node_columns) if joined.nodes else {}
    edge_data = {name: values[rows] for name, values in _arrays(links, joined.edge_columns).items()}
    notes = [*joined.summary(), *columns.notes, *(joined.nodes.notes() if joined.nodes else ()), *links.notes()]
    return GraphData(
        Graph.from_edges(joined.edges, len(joined.ids)),
        columns.x if columns.features else None,
        labels[:, 0] if labels.shape[1] == 1 else labels if labels.size else None,
        relations=joined.relations,
        relation_names=joined.relation_names,
        node_names=joined.ids.to_pylist(),
        node_data=node_data,
        edge_data=edge_data,
        graph_data={
            "feature_names": [name for feature in columns.features for name in feature.names],
            "classes": {target.column: target.classes for target in columns.targets if target.classes},
            "notes": list(dict.fromkeys(notes)),
        },
    )


def _texts(names: Names) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str | int) else names))


def _arrays(interpreter: Interpreter, columns: list[Column]) -> dict[str, np.ndarray]:
    interpreter.examine(columns)
    return {column.name: _array(interpreter, column) for column in columns}


def _array(interpreter: Interpreter, column: Column) -> np.ndarray:
    """Floats where every cell is one beyond doubt, and else the text."""
    try:
        values = interpreter.numbers(column)[0] if interpreter.is_numeric(column) else None
    except InputError:
        values = None
    if values is None or (np.abs(values[np.abs(values) >= 2**53]) < 1e20).any():  # a float would round long ids
        return column.text()
    return values[column.codes]
