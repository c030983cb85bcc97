"""A loaded graph, for a model of node labels."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from gat import plots
from gat.encodings import structure
from gat.models.tabular import TableNetwork
from gat.predictor import columns, explanation
from gat.predictor.explanation import Attended, Attention, Explanation, Reasons, Seen
from gat.predictor.inputs.node_rows import NodeInputs
from gat.predictor.inputs.nodes import NodeGraph, Structure
from gat.predictor.loaded.base import Asked
from gat.predictor.loaded.one_graph import LoadedGraph
from gat.predictor.serving import reasons
from gat.predictor.serving.served import Served
from gat.predictor.stored import LOCAL_MODEL, MODEL
from gat.runs import report
from gat.runs.scores import from_names
from gat.tables.encoded import Encoded
from gat.tables.targets import Target

SAME_GRAPH = 0.5  # the share of the training graph's edges that another must have
DRAWN_HOPS = 2


class LoadedNodes(LoadedGraph):
    def _hold(self, encoded: Encoded, new: Encoded) -> None:
        with self._stored.reading_record():
            record = self._stored.record
            targets, labelled_type = [Target(**each) for each in record["targets"]], int(record["labelled_type"])
            scaling, test = record["structure"] and Structure(**record["structure"]), record["test"]
        graph, name = NodeGraph(encoded), MODEL
        if scaling and scaling.edge_sample:
            if structure.overlap(scaling.edge_sample, graph.data.graph.edges, encoded.linked.names) >= SAME_GRAPH:
                name = LOCAL_MODEL
            else:
                self.notes.append(
                    "This graph has under half of the training graph's edges, so positions in that graph do not apply. "
                    f"Without them the model's test scores were {report.listing(from_names(test[MODEL]))}, and with "
                    f"them {report.listing(from_names(test[LOCAL_MODEL]))}."
                )
        inputs = NodeInputs(graph, scaling, placed=name == LOCAL_MODEL)
        self.notes += scaling.notes(graph.counts) if scaling else []
        served = Served.restored(self._stored, name, targets, inputs.data.features.shape[1])
        if isinstance(served.networks[0], TableNetwork):  # as in folders of format 1
            inputs.data = dataclasses.replace(inputs.data, edge_features=None).with_self_loops()
        self._encoded, self._served, self._inputs, self._type = encoded, served, inputs, labelled_type

    def _predict(self, ids: Any = None, **options: Any) -> pa.Table:
        linked = self._encoded.linked
        nodes = np.arange(linked.num_nodes)[linked.span(self._type)] if ids is None else self._find(ids, self._type)
        return self._table(nodes, **options)

    def _table(self, nodes: np.ndarray, **options: Any) -> pa.Table:
        ids = pa.table({"id": columns.ids_of(self._encoded.linked, nodes)})
        return columns.beside(ids, self._served.table(self._inputs, nodes, **options))

    def _embed(self) -> pa.Table:
        if isinstance(network := self._served.networks[0], TableNetwork):
            vectors = plots.trace(network, self._inputs.data).embeddings[-1]
        else:
            vectors = self._inputs.on_whole_graph(network.without_head())
        return columns.beside(columns.of_nodes(self._encoded.linked), columns.of_vectors(vectors))

    def _explain(self, subject: Any, asked: Asked) -> Explanation:
        linked, served, node = self._encoded.linked, self._served, self._find_one(subject, self._type)
        attended = self._attended(node, asked)
        if linked.node_types[node] != self._type:
            return Explanation.of(self._table(np.zeros(0, int)), [], None, attended)
        prediction = served.predict(self._inputs, np.array([node]))
        opening = explanation.predicted(linked.names[node], prediction, served.targets)
        found = Reasons(
            reasons.shares(served, self._inputs, node, asked.target),
            opening[asked.target],
            explanation.unit_of(prediction, served.targets, asked.target),
            linked.names,
            functools.partial(columns.ids_of, linked),
            asked.top,
            types_of=functools.partial(columns.types_of, linked) if linked.nodes[1:] else None,
        )
        return Explanation.of(self._table(np.array([node]), prediction=prediction), opening, found, attended)

    def _attended(self, node: int, asked: Asked) -> Attended:
        linked, served, inputs = self._encoded.linked, self._served, self._inputs
        network, target = served.networks[0], served.targets[asked.target]
        sample = inputs.surroundings(network, np.array([node]), DRAWN_HOPS)
        near, names = inputs.part(sample), [linked.names[each] for each in sample.nodes.tolist()]
        attention = Attention.of(near, plots.trace(network, near), asked.layer, names)
        types = linked.node_types[sample.nodes]

        def predicted(nodes: np.ndarray) -> np.ndarray:
            return served.predict(inputs, nodes).values[:, asked.target]

        senders = np.unique(attention.by_edge()[0][attention.into(0), 0])
        of_senders = dict(zip(senders.tolist(), predicted(sample.nodes[senders]), strict=True))

        def predicted_for(sender: int) -> str:
            return columns.as_text(of_senders[sender], target) if types[sender] == self._type else ""

        def colours(nodes: np.ndarray) -> tuple[np.ndarray, str]:
            values, own, title = predicted(nodes), linked.node_types[nodes], f"predicted {target.column}"
            kinds = np.array([f"({each.name})" for each in linked.nodes])[own]
            if target.classes:
                return np.where(own == self._type, np.array(target.classes)[values.astype(int)], kinds), title
            return (kinds, "type") if linked.nodes[1:] else (values, title)

        def draw() -> Any:
            labels, title = colours(sample.nodes)
            return plots.neighbourhood(
                near.graph, attention.layers, names[0], names=names, labels=labels, label_name=title
            )

        return Attended(
            attention.table(attention.into(0), lambda nodes: columns.ids_of(linked, sample.nodes[nodes])),
            attention.describe(0, asked.top, f"predicted {target.column}", predicted_for),
            draw,
            functools.cache(
                lambda: Seen(inputs.data, plots.trace(network, inputs.data), *colours(np.arange(linked.num_nodes)))
            ),
        )
