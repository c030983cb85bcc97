"""`gat predict` and `gat explain` for a model of node labels."""

import dataclasses
from typing import Any, NamedTuple

import keras
import numpy as np

from gat import plots
from gat.data.graph_data import GraphData
from gat.encodings import structure
from gat.errors import InputError
from gat.models.tabular import TableNetwork
from gat.predictor import applying, node_inputs, objective, stored
from gat.predictor import explain as explaining
from gat.predictor.job import MODEL, Columns
from gat.predictor.stored import LOCAL_MODEL
from gat.runs import report
from gat.runs.scores import ACCURACY, MAE, MICRO_F1, ROC_AUC
from gat.tables.encoded import Plan
from gat.tables.linked import Linked
from gat.tables.targets import Target

MAX_EDGES_AT_ONCE = 5_000_000
SAME_GRAPH = 0.5  # the share of the training graph's edges that another must have


class Applied(NamedTuple):
    model: keras.Model
    data: GraphData
    linked: Linked
    targets: list[Target]
    labelled_type: int

    def outputs(self, model: keras.Model) -> np.ndarray:
        is_large = self.data.graph.num_edges > MAX_EDGES_AT_ONCE
        return model.predict_by_layer(self.data) if is_large else model.predict_on_batch(self.data)


def predict(flags: Any, saved: dict[str, Any]) -> applying.Output:
    applied = _apply(flags, saved)
    model, data, linked, targets, labelled_type = applied
    span = linked.span(labelled_type)
    prediction = objective.decode(applied.outputs(model)[span], targets)

    def embed() -> tuple[Columns, np.ndarray]:
        types: Columns = {"type": [linked.nodes[each].name for each in linked.node_types]} if linked.nodes[1:] else {}
        is_deep = not isinstance(model, TableNetwork)
        vectors = applied.outputs(model.without_head()) if is_deep else plots.trace(model, data).embeddings[-1]
        return types | {"id": linked.ids}, vectors

    return applying.Output(
        {"id": linked.ids[span], **objective.as_columns(prediction, targets, flags.probabilities)}, embed
    )


def explain(flags: Any, saved: dict[str, Any]) -> None:
    model, data, linked, targets, labelled_type = _apply(flags, saved)
    node, names = explaining.find_node(linked, flags.node, labelled_type), linked.names
    trace = plots.trace(model, data)
    attention = explaining.chosen_attention(flags, trace)
    prediction, is_labelled = (
        objective.decode(model.predict_on_batch(data), targets),
        linked.node_types == labelled_type,
    )
    if is_labelled[node]:
        explaining.say_prediction(names[node], prediction, node, targets)

    target, values = targets[0], prediction.values[:, 0]
    title = f"predicted {target.column}"
    columns = {title: lambda sender: objective.as_text(values[sender], target) if is_labelled[sender] else ""}
    explaining.list_edges(flags, data, attention, node, names, **columns)

    types = np.array([f"({each.name})" for each in linked.nodes])[linked.node_types]
    if target.classes:
        labels = np.where(is_labelled, np.array(target.classes)[values.astype(int)], types)
    else:
        labels, title = (values, title) if is_labelled.all() else (types, "type")
    picture = plots.neighbourhood(data.graph, attention, names[node], names=names, labels=labels, label_name=title)
    explaining.save_pictures(flags, picture, data, trace, labels, title)


def _apply(flags: applying.Flags, saved: dict[str, Any]) -> Applied:
    with stored.reading_manifest(flags.folder):
        plan, targets = Plan.from_dict(saved["plan"]), [Target(**each) for each in saved["targets"]]
        scaling = saved["structure"] and node_inputs.Structure(**saved["structure"])
        labelled_type, time, test = (saved[key] for key in ("labelled_type", "time", "test"))
    if time and not flags.nodes:
        raise InputError(f"The model needs {time!r} from a node table. Name one with --nodes.")
    encoded = applying.encode_again(flags, plan)
    data, x, name = node_inputs.message_graph(encoded, labelled_type, time), encoded.x, MODEL
    if scaling:
        edges, names, positions = data.graph.edges, encoded.linked.names, None
        if scaling.edge_sample and structure.overlap(scaling.edge_sample, edges, names) >= SAME_GRAPH:
            name, positions = LOCAL_MODEL, structure.positions(edges, names)
        counts = node_inputs.local_counts(data, plan.layout.directed, time)
        applying.note(scaling.warnings(counts))
        x = scaling.added_to(x, counts, positions)
    if name == MODEL and LOCAL_MODEL in test:
        applying.note(
            [
                "This graph has under half of the training graph's edges, so positions in that graph do not apply. "
                f"Without them the model's test scores were {_listing(test[MODEL])}, and with them "
                f"{_listing(test[LOCAL_MODEL])}."
            ]
        )
    model = stored.load_model(flags.folder / name, x.shape[1])
    if isinstance(model, TableNetwork):
        data = dataclasses.replace(data, features=x).with_self_loops()
    else:
        data = node_inputs.for_network(data, x)
    return Applied(model, data, encoded.linked, targets, labelled_type)


def _listing(scores: dict[str, float]) -> str:
    return report.listing(
        {each: scores[each.name] for each in (ROC_AUC, MICRO_F1, ACCURACY, MAE) if each.name in scores}
    )
