"""`gat predict` and `gat explain` for a model of molecules or of other whole graphs, once those are read."""

from typing import Any

import numpy as np
import rich.console
import rich.table

from gat import plots
from gat.data.graph_data import GraphData
from gat.plots import whole
from gat.plots.attention import mean_attention
from gat.predictor import applying, objective, stored
from gat.predictor import explain as explaining
from gat.predictor.job import MODEL, Columns, beside
from gat.predictor.whole_graphs import Graphs, outputs
from gat.runs.report import printable, say
from gat.tables.targets import Target


def predict(flags: Any, saved: dict[str, Any], names: Columns, graphs: Graphs) -> applying.Output:
    """At least one row must have a graph. A graph's embedding is the mean of its nodes', which the head reads."""
    model, targets = _open(flags, saved, next(each for each in graphs if each))
    columns = objective.as_columns(objective.decode(outputs(model, graphs), targets), targets, flags.probabilities)
    return applying.Output(beside(names, columns), lambda: (names, outputs(model.without_head(), graphs)))


def explain(flags: Any, saved: dict[str, Any], name: str, data: GraphData) -> None:
    model, targets = _open(flags, saved, data)
    trace = plots.trace(model, data)
    attention = explaining.chosen_attention(flags, trace)
    prediction = objective.decode(outputs(model, [data]), targets)
    explaining.say_prediction(name, prediction, 0, targets)

    edges, weights = mean_attention(data.graph, attention)
    if len(uneven := whole.uneven_edges(edges, weights)):
        _list_edges(edges, weights, uneven[: flags.top], whole.node_names(data))
    elif len(np.unique(edges[:, 1])) == len(edges):
        say("No node has two edges to choose between, so attention has nothing to show.")
    else:
        of_all = " That is the mean of all layers, and --layer shows one." * (
            not flags.layer and trace.attention[1:] != []
        )
        say(f"Attention is nearly uniform at every node: no edge stands out.{of_all}")

    title = f"{name}\n{targets[0].column} is predicted as {objective.as_text(prediction.values[0, 0], targets[0])}"
    if data.graph.num_nodes <= whole.MAX_NODES:
        picture = plots.whole_graph(data, attention, title=title)
    else:
        names, node = whole.node_names(data), edges[uneven[0], 1] if len(uneven) else 0
        say(printable(f"The graph has over {whole.MAX_NODES:,} nodes, so only those around {names[node]} are drawn."))
        picture = plots.neighbourhood(data.graph, attention, names[node], names=names)
    explaining.save_pictures(flags, picture, data, trace)


def _list_edges(edges: np.ndarray, weights: np.ndarray, rows: np.ndarray, names: list[str]) -> None:
    table, degrees = rich.table.Table("edge from", "to", "attention", "an even share"), np.bincount(edges[:, 1])
    for (sender, receiver), weight in zip(edges[rows], weights[rows], strict=True):
        table.add_row(
            printable(names[sender]), printable(names[receiver]), f"{weight:.3f}", f"{1 / degrees[receiver]:.3f}"
        )
    rich.console.Console(markup=False, emoji=False).print(table)


def _open(flags: Any, saved: dict[str, Any], example: GraphData) -> tuple[Any, list[Target]]:
    with stored.reading_manifest(flags.folder):
        targets = [Target(**each) for each in saved["targets"]]
    return stored.load_model(flags.folder / MODEL, example.features.shape[1]), targets
