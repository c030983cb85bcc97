"""What the jobs with a label for each molecule or each graph share: the network, its training, and the baseline."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gat.batching import GraphBatches
from gat.data.graph_data import GraphData
from gat.models import GAT
from gat.predictor import linear, objective
from gat.predictor.job import MODEL, LabelledJob, Split, Trial, fit
from gat.predictor.settings import Settings
from gat.recipes.blocks import padded_sizes
from gat.runs import processes
from gat.runs.report import say
from gat.runs.trainer import Experiment

Graphs = Sequence[GraphData | None]  # one for each row of a table; None where the row gives none

MAX_BATCH, MIN_BATCH, NODES_IN_A_BATCH = 64, 8, 16_384
STEPS_FOR_NUMBERS, STEPS_FOR_CLASSES = 3_000, 1_500  # a class says less than a number, and is overfitted sooner
MIN_EPOCHS, MAX_EPOCHS = 10, 100


class WholeGraphJob(LabelledJob):
    """Attention and pooling both take means, so a subclass gives each graph its sizes among its `graph_features`."""

    shares = (0.8, 0.1, 0.1)
    graphs: Graphs  # a row without one has no label
    baseline_name: str
    baseline_x: Any  # (rows, F): what the linear model sees

    def arrays(self) -> list[Any]:
        found = [each for each in self.graphs if each]
        parts = [(g.graph.edges, g.features, g.edge_features, g.relations, g.graph_features) for g in found]
        return [self.labels, self.splitter.parts, self.splitter.times, *(array for own in parts for array in own)]

    def resolved(self, settings: Settings) -> Settings:
        """The rate falls to zero at the last epoch, and the last ones are the best, so nothing stops early."""
        count = self.shares[0] * np.isfinite(self.labels).any(axis=1).sum()
        size = min(max(MIN_BATCH, 2 ** int(math.log2(max(count / 8, 1)))), batch_size(self.graphs))
        settings = settings.filled(layers=3, heads=4, units=16, attention="gatv2", dropout=0.1, input_dropout=0.0)
        settings = settings.filled(optimizer="muon", learning_rate=0.01, weight_decay=0.3, batch_size=size)
        steps = STEPS_FOR_CLASSES if all(target.classes for target in self.targets) else STEPS_FOR_NUMBERS
        in_an_epoch = max(1, math.ceil(count / (settings.batching.batch_size or size)))
        settings = settings.filled(epochs=min(max(steps // in_an_epoch, MIN_EPOCHS), MAX_EPOCHS))
        return settings.filled(patience=settings.fitting.epochs)

    def experiment(self, settings: Settings, split: Split) -> Experiment:
        return self._experiment(settings, split)[0]

    def trial(self, settings: Any, split: Split, out: Path | None) -> Trial:
        if settings.devices.distributed and split.seed == settings.run.seed:
            say(processes.share_out(settings.batching.batch_size))
        experiment, predict = self._experiment(settings, split)
        fitted = fit(experiment, settings, split.seed, out)
        baselines = {self.baseline_name: linear.predict(self.baseline_x, self.labels, self.targets, split.masks)}
        return self.concluded(split, {MODEL: fitted}, fitted.run, predict(fitted.model), baselines)

    def _experiment(self, settings: Any, split: Split) -> tuple[Experiment, Any]:
        """And the function from a model to its prediction."""
        goals, width = objective.as_goals(self.labels, self.targets), sum(target.width for target in self.targets)

        def batches(part: str, **options: Any) -> GraphBatches:
            rows = np.flatnonzero(split.masks[part])
            pairs = [(self.graphs[row], goals[row]) for row in rows.tolist()]
            graphs = [dataclasses.replace(data, graph_labels=goal) for data, goal in pairs if data]
            return GraphBatches(graphs, settings.batching.batch_size, **options)

        @functools.cache
        def predict(model: keras.Model) -> objective.Prediction:
            return objective.decode(outputs(model, self.graphs), self.targets)

        train = batches("train", shuffle=True, max_shapes=padded_sizes(2))
        experiment = Experiment(
            title=self.rows,
            new_model=lambda: GAT(width, head="graph", **settings.backbone()),
            compile=self.compile(settings, len(train)),
            train=train,
            validation=batches("validation", max_shapes=1),
            watch=[self.watch],
            score=lambda model: self.scores(predict(model), split),
        )
        return experiment, predict

    def predictor(self, first: Trial) -> dict[str, Any]:
        return {"targets": [dataclasses.asdict(each) for each in self.targets]}

    def unlabel_rows_without_a_graph(self) -> None:
        self.labels[[each is None for each in self.graphs]] = np.nan


def batch_size(graphs: Graphs) -> int:
    """The most graphs in a batch: a power of two, which devices can share."""
    usual = np.mean([each.graph.num_nodes + each.graph.num_edges / 16 for each in graphs if each])
    return min(MAX_BATCH, 2 ** int(math.log2(max(NODES_IN_A_BATCH / usual, 1))))


def outputs(model: Any, graphs: Graphs) -> np.ndarray:
    """A row for each graph, or NaN for None. A model that gives a row for each node gives their mean."""
    rows = [row for row, each in enumerate(graphs) if each]
    size = min(batch_size(graphs), len(rows))
    found = model.predict(GraphBatches([each for each in graphs if each], batch_size=size, max_shapes=1))
    table = np.full((len(graphs), model.output_dim), np.nan, np.float32)
    table[rows] = [each.mean(axis=0) for each in found] if model.output_level == "node" else found
    return table
