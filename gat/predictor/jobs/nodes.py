"""A label for each node."""

import dataclasses
import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from gat.batching import SampledBatches, WholeGraph
from gat.encodings import structure
from gat.errors import InputError
from gat.models import GAT
from gat.predictor import columns, objective
from gat.predictor.inputs.node_rows import AGGREGATES, COLUMNS, SMOOTHED, NodeInputs
from gat.predictor.inputs.nodes import POSITIONS, NodeGraph, Structure
from gat.predictor.jobs.base import TREES, LabelledJob, PreparedWithLabels, by_strength
from gat.predictor.rivals import linear, rival, trees
from gat.predictor.rivals.rival import Contender, View
from gat.predictor.settings import Settings, flat
from gat.predictor.stored import LOCAL_MODEL, MODEL
from gat.runs.trainer import Experiment
from gat.tables.encoded import Training
from gat.tables.linking import link
from gat.tables.node_labels import LabelledNodes
from gat.tables.splits import SHARES

# The baselines in the table and in the JSON.
BLIND, LINEAR, VOTE = "trees without the graph", "a linear model on smoothed features", "the neighbours' labels"
SEEDS_PER_STEP = 512
MANY_WORDS, RARE, MANY_COLUMNS = 10, 0.05, 256  # in a row; of the rows that have a word; of a table
KEPT_WORDS = 5  # about so many of a row's rare words are left by dropout
MAX_SCREENED = 20_000  # training rows, on which the rivals' columns are chosen


class NodeJob(LabelledJob):
    rows = "nodes"

    def __init__(self, settings: Settings) -> None:
        label, edges = flat(settings.label), flat(settings.edges)
        linked = link(edges, flat(settings.nodes), settings.reading, settings.directed, settings.bipartite, label)
        if not len(linked.edges[0].pairs):
            raise InputError(f"{edges[0]} has no edges under its header.")
        if settings.splitting.time and settings.structure:
            raise InputError("A node's position depends on later edges, so --structure does not go with --time.")
        choices = settings.chosen_features, flat(settings.ignore)
        self.tables = LabelledNodes(
            linked, label, settings.label_kind, settings.splitting, *choices, settings.folds, settings.from_format_2
        )
        self.settings, self.labels, self.splitter = settings, self.tables.labels, self.tables.splitter
        self.names = pa.table({"id": columns.ids_of(linked, np.arange(linked.num_nodes)[self.tables.span])})

    def prepare(self, parts: np.ndarray, seed: int) -> "PreparedNodes":
        return PreparedNodes(self, parts)


class PreparedNodes(PreparedWithLabels):
    def __init__(self, job: NodeJob, parts: np.ndarray) -> None:
        super().__init__(job, parts)
        tables, self.type, self.span = job.tables, job.tables.type, job.tables.span
        training = Training.on_all(tables.linked) if job.settings.from_format_2 else tables.training(parts == 0)
        self.encoded, feature_notes = tables.encode(training)
        self.graph, self.splitter, plan = NodeGraph(self.encoded), job.splitter, self.encoded.plan
        self.feature_columns, self.rows = plan.columns, self.rows + self.span.start
        self.has_features, is_timed = self.encoded.features_of(self.type).shape[1] > 0, tables.timeline is not None

        is_fitted_on = np.concatenate(training.nodes)
        x = self.encoded.x[is_fitted_on]
        self.scaling = Structure.of(self.graph.counts[is_fitted_on], magnify=not self.has_features)
        if job.settings.from_format_2:
            words = MANY_WORDS if scipy.sparse.issparse(x) and x.nnz >= MANY_WORDS * x.shape[0] else 0.0
        else:
            words = max(_words_in_a_row(x), MANY_WORDS * any(each.witness for each in plan.of_nodes))
            self.scaling = self.scaling.with_steps(x, plan.of_nodes)
        self.has_words = words >= MANY_WORDS
        self.input_dropout = round(float(np.clip(1 - KEPT_WORDS / words, 0.7, 0.9)), 2) if self.has_words else 0.0
        # A few words, such as a name, say too little of where a node lies.
        self.is_bare = not self.has_words and all(each.is_text for each in plan.node_features[self.type])
        self.is_bare |= not self.has_features
        self.is_placed = (job.settings.structure or self.is_bare) and not is_timed
        self.variants, self._inputs = (MODEL, LOCAL_MODEL) if self.is_placed else (MODEL,), dict[str, NodeInputs]()

        self.notes = [*self.encoded.summary, *self.labels.notes, *feature_notes]
        if is_timed:
            count = self.graph.data.graph.num_edges
            self.notes.append(f"Messages pass only forward in time, along {count:,} directed edges.")
        kinds = "degrees" if is_timed else "degrees, triangles"
        if self.is_placed:
            kinds += ", and each node's position in this graph"
        self.notes.append(f"Structural features: {kinds}.")

    def arrays(self) -> list[Any]:
        data, splitter = self.graph.data, self.splitter
        of_graph = [data.graph.edges, data.relations, self.labels.values, self.encoded.x, data.edge_features]
        return [*of_graph, splitter.parts, splitter.times]

    def resolved(self, settings: Settings) -> Settings:
        """Many weak features, as in a bag of words, overfit fast. A few strong ones cannot spare any to dropout."""
        data, fanout = self.graph.data, settings.batching.fanout
        given, settings = settings, settings.filled(layers=fanout and len(fanout))
        wide = self.has_words or self.is_bare  # words and positions come in many columns
        settings = settings.filled(layers=3, heads=4 if wide else 2, units=16, attention="gatv2")
        settings = settings.filled(dropout=0.3, input_dropout=self.input_dropout, learning_rate=0.01)
        if any(each.classes for each in self.targets) or settings.from_format_2:
            settings = settings.filled(optimizer="adam", weight_decay=0.5)
        else:  # Muon fits the fine detail of amounts, but overfits classes
            settings = settings.filled(optimizer="muon", weight_decay=1.0)

        width = 0 if data.edge_features is None else data.edge_features.shape[1]
        if not fanout and settings.outgrows_memory(data.graph.num_nodes, data.graph.num_edges, width):
            layers = given.shape.layers or 2
            fanout = (15, 10, 5, *[1] * layers)[:layers]
            settings = dataclasses.replace(settings, shape=dataclasses.replace(settings.shape, layers=layers))
        if not fanout:
            if settings.batching.batch_size or settings.devices.distributed:
                raise InputError("Without --fanout the graph is one batch, on one device. Add it, as in --fanout 10 10")
            return settings.filled(epochs=200, patience=40)
        size = settings.batching.batch_size or SEEDS_PER_STEP
        steps = math.ceil(SHARES[0] * self.labels.labelled.sum() / size)
        return settings.filled(fanout=fanout, epochs=max(400 // steps, 20), patience=max(40 // steps, 3))

    def inputs(self, settings: Settings, variant: str = MODEL) -> NodeInputs:
        if variant not in self._inputs:
            self._inputs[variant] = NodeInputs(self.graph, self.scaling, variant == LOCAL_MODEL)
        self._inputs[variant].by_layer |= bool(settings.batching.fanout)
        return self._inputs[variant]

    def experiment(self, settings: Settings, seed: int, variant: str = MODEL) -> Experiment:
        data = self.inputs(settings, variant).data
        margins = self.span.start, data.graph.num_nodes - self.span.stop  # the nodes of other types
        goals = np.pad(objective.as_goals(self.labels.learnable, self.targets), [margins, (0, 0)])
        masks = {name: np.pad(mask, margins) for name, mask in self.masks.items()}
        data = dataclasses.replace(data, labels=goals, masks=masks)
        fanout, size = settings.batching.fanout, settings.batching.batch_size or SEEDS_PER_STEP
        train = SampledBatches(data, fanout=fanout, batch_size=size, seed=seed) if fanout else WholeGraph(data)
        return Experiment(
            title="with positions" if variant == LOCAL_MODEL else "with the graph",
            new_model=lambda: GAT(sum(each.width for each in self.targets), separate_self=True, **settings.backbone()),
            compile=self.compile(settings, len(train)),
            train=train,
            watch=[NodeJob.watch],
            score=self.network_scores(settings, variant),
        )

    def contenders(self, inputs: NodeInputs, needed: Collection[str] = ()) -> dict[str, Contender]:
        """Trees take the columns that go most with the label. Many weak ones, such as words, suit a linear model."""
        (own, near), width = self._strengths, self.encoded.x.shape[1]
        found = {TREES: Contender(trees.boosted, View(AGGREGATES, rival.strongest(np.maximum(own, near), 48, 100)))}
        if self.has_features or BLIND in needed:
            found[BLIND] = Contender(trees.boosted, View(COLUMNS, rival.strongest(own[:width], 200, 300)))
        if self.has_words or width >= MANY_COLUMNS or LINEAR in needed:
            found[LINEAR] = Contender(linear.regression, View(SMOOTHED, tuple(range(width))))
        return found

    def rules(self, inputs: Any) -> dict[str, np.ndarray]:
        return {VOTE: objective.as_estimates(self._vote(), self.targets)} | super().rules(inputs)

    def candidates(self, inputs: NodeInputs) -> list[str]:
        positions = [POSITIONS] if inputs is self._inputs.get(LOCAL_MODEL) else []
        return [*positions, *by_strength(inputs.all_sources, np.maximum(*self._strengths))]

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        scaling = self.scaling
        if LOCAL_MODEL in variants:
            sample = structure.sample_edges(self.graph.data.graph.edges, self.encoded.linked.names)
            scaling = dataclasses.replace(scaling, edge_sample=sample)
        return super().record(variants) | {
            "plan": dataclasses.asdict(self.encoded.plan),
            "structure": dataclasses.asdict(scaling),
            "labelled_type": self.type,
        }

    @functools.cached_property
    def _strengths(self) -> list[np.ndarray]:
        """How much each column goes with the training labels: a node's own value, and its neighbours' mean."""
        chosen = rival.sampled(np.flatnonzero(self.parts == 0), MAX_SCREENED)
        own, near = self._inputs[MODEL].own_and_neighbours(self.rows[chosen])
        of_own, of_near = (rival.strengths(x, self.true[chosen], self.targets) for x in (own, near))
        return [of_own, of_near % 1 + (of_own >= 1)]  # a mean of categories is no amount

    def _vote(self) -> objective.Prediction:
        """Returns the mean of each node's neighbours' training labels."""
        edges, count = self.graph.data.graph.edges, self.encoded.linked.num_nodes
        edges = edges[edges[:, 0] != edges[:, 1]]
        incoming = scipy.sparse.csr_array((np.ones(len(edges)), edges.T[::-1]), (count, count))

        def gather(values: np.ndarray) -> np.ndarray:
            near = incoming[:, self.span] @ values
            if len(values) < count:  # a node's neighbours may all be of another type, so theirs count too
                near = near + incoming @ near
            return near[self.span]

        return objective.pooled(self.training_labels, self.targets, gather)


def _words_in_a_row(x: Any) -> float:
    """Returns how many features a row has on average that few other rows have."""
    counts = (x != 0).sum(axis=0)
    return float(counts[counts < RARE * x.shape[0]].sum() / x.shape[0])
