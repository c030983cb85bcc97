"""A label for each node."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
import scipy.sparse

from gat.batching import SampledBatches, WholeGraph
from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.encodings import structure
from gat.errors import InputError
from gat.models import GAT
from gat.predictor import node_inputs, objective
from gat.predictor.job import MODEL, LabelledJob, Split, Trial, fit
from gat.predictor.jobs.nodes_applied import explain, predict
from gat.predictor.settings import Settings, flat
from gat.predictor.stored import LOCAL_MODEL
from gat.runs import processes
from gat.runs.report import say
from gat.runs.scores import by_name
from gat.runs.trainer import Experiment
from gat.tables import giveaways, targets
from gat.tables.choosing import Choice, named_among
from gat.tables.encoded import Plan
from gat.tables.linked import Linked
from gat.tables.linking import link
from gat.tables.splits import SHARES, Splitter
from gat.tables.table import Column
from gat.tables.texts import listed, quoted

__all__ = ["explain", "predict", "read"]

# The rivals in the table and in the JSON.
BLIND, VOTE, ANY_GRAPH = "without the graph", "the neighbours' labels", "without places, as on a new graph"
SEEDS_PER_STEP = 512


def read(settings: Settings) -> "NodeJob":
    return NodeJob(settings)


class NodeJob(LabelledJob):
    rows = "nodes"

    def __init__(self, settings: Settings) -> None:
        label, self.time = flat(settings.label), settings.splitting.time
        files = flat(settings.edges), flat(settings.nodes)
        linked = link(*files, settings.reading, settings.directed, settings.bipartite, label)
        if not len(linked.edges[0].pairs):
            raise InputError(f"{files[0][0]} has no edges under its header.")
        if self.time and settings.structure:
            raise InputError("A node's position depends on later edges, so --structure does not go with --time.")
        self.type, columns = _label_columns(linked, label)
        nodes, self.span = linked.nodes[self.type], linked.span(self.type)
        assert nodes.rows is not None
        self.names = {"id": nodes.ids.to_pylist()}
        self.targets, self.labels, label_notes = targets.read_all(nodes.rows, columns, settings.label_kind)
        self.splitter = Splitter.read(nodes.rows, settings.splitting.split, self.time)

        timed = [table.column(self.time, "--time") for table in linked.tables if self.time and table.has(self.time)]
        reserved = [*columns, *timed, *filter(None, [self.splitter.column])]
        choice = Choice.of(linked.tables, settings.chosen_features, flat(settings.ignore), reserved)
        plan, feature_notes = Plan.choose(linked, choice)
        self.encoded, self.feature_columns = plan.encode(linked), plan.columns
        self.data = node_inputs.message_graph(self.encoded, self.type, self.time)
        self.own_x = self.encoded.features_of(self.type)
        self.notes = [*self.encoded.summary, *label_notes, *feature_notes, *self.encoded.notes]
        self.notes += giveaways.warnings(self.own_x, plan.node_features[self.type], self.labels, self.targets)
        if self.time:
            self.notes.append(
                f"Messages pass only forward in time, along {self.data.graph.num_edges:,} directed edges."
            )
        self.features, self.scaling = self._with_structure(settings)

    def _with_structure(self, settings: Settings) -> tuple[dict[str, Any], node_inputs.Structure]:
        """The features of each model to try, by its file name, and how the structural ones were scaled."""
        x, edges = self.encoded.x, self.data.graph.edges
        placed = (settings.structure or not self.own_x.shape[1]) and not self.time
        counts = node_inputs.local_counts(self.data, settings.directed, self.time)
        scaling = node_inputs.Structure.of(counts, magnify=not self.own_x.shape[1])
        positions = {MODEL: None} | (
            {LOCAL_MODEL: structure.positions(edges, self.encoded.linked.names)} if placed else {}
        )
        kinds = "degrees" + ", triangles" * (not self.time) + ", and each node's position in this graph" * placed
        self.notes.append(f"Structural features: {kinds}.")
        return {name: scaling.added_to(x, counts, each) for name, each in positions.items()}, scaling

    def arrays(self) -> list[Any]:
        graph, split = self.data, self.splitter
        return [
            graph.graph.edges,
            graph.relations,
            self.labels,
            self.encoded.x,
            graph.edge_features,
            split.parts,
            split.times,
        ]

    def resolved(self, settings: Settings) -> Settings:
        """Many weak features, as in a bag of words, overfit fast. A few strong ones cannot spare any to dropout."""
        x, graph, fanout = self.encoded.x, self.data.graph, settings.batching.fanout
        words = not isinstance(x, np.ndarray) and x.nnz >= 10 * x.shape[0]
        given, settings = settings, settings.filled(layers=fanout and len(fanout))
        wide = words or not self.own_x.shape[1]  # words and positions come in many columns
        settings = settings.filled(layers=3, heads=4 if wide else 2, units=16, attention="gatv2")
        settings = settings.filled(dropout=0.3, input_dropout=0.7 if words else 0.0)
        settings = settings.filled(optimizer="adam", learning_rate=0.01, weight_decay=0.5)

        width = 0 if self.data.edge_features is None else self.data.edge_features.shape[1]
        if not fanout and settings.outgrows_memory(graph.num_nodes, graph.num_edges, width):
            layers = given.shape.layers or 2
            fanout = (15, 10, 5, *[1] * layers)[:layers]
            settings = dataclasses.replace(settings, shape=dataclasses.replace(settings.shape, layers=layers))
        if not fanout:
            if settings.batching.batch_size or settings.devices.distributed:
                raise InputError("Without --fanout the graph is one batch, on one device. Add it, as in --fanout 10 10")
            return settings.filled(epochs=200, patience=40)
        size = settings.batching.batch_size or SEEDS_PER_STEP
        steps = math.ceil(SHARES[0] * np.isfinite(self.labels).any(axis=1).sum() / size)
        return settings.filled(fanout=fanout, epochs=max(400 // steps, 20), patience=max(40 // steps, 3))

    def experiment(self, settings: Settings, split: Split) -> Experiment:
        return self._experiment("with the graph", settings, split, self.data, self.features[MODEL])[0]

    def trial(self, settings: Settings, split: Split, out: Path | None) -> Trial:
        if settings.devices.distributed and split.seed == settings.run.seed:
            say(processes.share_out(settings.batching.batch_size or SEEDS_PER_STEP))

        def fitted(title: str, data: GraphData, x: Any) -> tuple[Any, objective.Prediction]:
            experiment, predict = self._experiment(title, settings, split, data, x)
            return (found := fit(experiment, settings, split.seed, out)), predict(found.model)

        best, prediction = fitted("with the graph", self.data, self.features[MODEL])
        models, variants, baselines = {MODEL: best}, {}, {}
        if LOCAL_MODEL in self.features:
            local, local_prediction = fitted("with positions", self.data, self.features[LOCAL_MODEL])
            if local.validation < best.validation:
                models[LOCAL_MODEL], variants[ANY_GRAPH] = local, best.run.scores["test"]
                best, prediction = local, local_prediction
        alone = GraphData(Graph.from_edges([], self.data.graph.num_nodes))
        baselines[BLIND] = fitted(BLIND, alone, self.encoded.x)[1] if self.own_x.shape[1] else self.guess(split)
        baselines[VOTE] = self._vote(split)
        return self.concluded(split, models, best.run, prediction, baselines)._replace(variants=variants)

    def _experiment(self, title: str, settings: Any, split: Split, data: GraphData, x: Any) -> tuple[Experiment, Any]:
        """And the function from a model to its prediction."""
        margins = self.span.start, data.graph.num_nodes - self.span.stop  # the nodes of other types
        goals = np.pad(objective.as_goals(self.labels, self.targets), [margins, (0, 0)])
        masks = {name: np.pad(mask, margins) for name, mask in split.masks.items()}
        data = node_inputs.for_network(dataclasses.replace(data, labels=goals, masks=masks), x)
        fanout, size = settings.batching.fanout, settings.batching.batch_size or SEEDS_PER_STEP
        train = (
            SampledBatches(data, fanout=fanout, batch_size=size, shuffle=True, seed=split.seed)
            if fanout
            else WholeGraph(data)
        )

        @functools.cache
        def predict(model: keras.Model) -> objective.Prediction:
            outputs = model.predict_by_layer(data) if fanout else model.predict_on_batch(data)
            return objective.decode(outputs[self.span], self.targets)

        experiment = Experiment(
            title=title,
            new_model=lambda: GAT(sum(each.width for each in self.targets), separate_self=True, **settings.backbone()),
            compile=self.compile(settings, len(train)),
            train=train,
            watch=[self.watch],
            score=lambda model: self.scores(predict(model), split),
        )
        return experiment, predict

    def _vote(self, split: Split) -> objective.Prediction:
        """The mean of a node's neighbours' training labels. Among several types, those two hops away count too."""
        edges, count = self.data.graph.edges, self.data.graph.num_nodes
        edges = edges[edges[:, 0] != edges[:, 1]]
        incoming = scipy.sparse.csr_array((np.ones(len(edges)), edges.T[::-1]), (count, count))

        def gather(values: np.ndarray) -> np.ndarray:
            near = incoming[:, self.span] @ values
            return (near if len(values) == count else near + incoming @ near)[self.span]

        return objective.pooled(np.where(split.masks["train"][:, None], self.labels, np.nan), self.targets, gather)

    def predictor(self, first: Trial) -> dict[str, Any]:
        scaling = self.scaling
        if LOCAL_MODEL in first.models:
            sample = structure.sample_edges(self.data.graph.edges, self.encoded.linked.names)
            scaling = dataclasses.replace(scaling, edge_sample=sample)
        return {
            "plan": dataclasses.asdict(self.encoded.plan),
            "targets": [dataclasses.asdict(each) for each in self.targets],
            "structure": dataclasses.asdict(scaling),
            "test": {name: by_name(fitted.run.scores["test"]) for name, fitted in first.models.items()},
            "labelled_type": self.type,
            "time": self.time,
        }


def _label_columns(linked: Linked, names: list[str]) -> tuple[int, list[Column]]:
    """The type of node that has them, and the columns."""
    tables = [each.rows.table for each in linked.nodes if each.rows]
    if on_edges := [
        name for name in names if linked.edges[0].rows.table.has(name) and not any(t.has(name) for t in tables)
    ]:
        raise InputError(
            f"{quoted(on_edges[0])} is a column of the edge table. To predict it, give --edge-label instead."
        )
    columns = list(dict.fromkeys(named_among(tables, names, "--label")))
    owners = [number for number, table in enumerate(tables) if not set(columns).isdisjoint(table.columns)]
    if owners[1:]:
        holders = listed([str(tables[number].path) for number in owners])
        raise InputError(f"The labels must be in one node table, but {holders} have such columns. Rename the others.")
    for column in set(columns) - set(linked.nodes[owners[0]].columns):
        raise InputError(f"Column {quoted(column.name)} holds the ids. If another does, name it with --id-column.")
    return owners[0], columns
