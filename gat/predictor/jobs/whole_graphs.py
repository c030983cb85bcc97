"""What the jobs with a label for each molecule or each graph share: copies, the network and its training."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from gat.batching import GraphBatches
from gat.models import GAT
from gat.predictor import objective
from gat.predictor.inputs.whole_graphs import GraphInputs, batch_size
from gat.predictor.jobs.base import LabelledJob, PreparedWithLabels, by_strength
from gat.predictor.rivals import rival
from gat.predictor.settings import Settings
from gat.predictor.stored import MODEL
from gat.recipes.blocks import padded_sizes
from gat.runs.trainer import Experiment

MAX_SCREENED = 10_000  # training rows, on which the rivals' columns are chosen
MIN_BATCH, SMALL_TABLE = 8, 2500
STEPS_FOR_NUMBERS, STEPS_FOR_CLASSES = 3_000, 1_500  # a class says less than a number, and is overfitted sooner
MIN_EPOCHS, MAX_EPOCHS = 10, 100
AVERAGED_SHARE = 0.1  # of the epochs


class WholeGraphJob(LabelledJob):
    shares = (0.8, 0.1, 0.1)
    copies: np.ndarray  # for each row, the first of which it is a copy

    def keep_copies_together(self, copies: np.ndarray) -> None:
        """The user's own parts stay as they are, since published splits hold copies too."""
        assert self.is_usable is not None
        _, firsts, numbers = np.unique(copies, return_index=True, return_inverse=True)
        self.copies = np.where(self.is_usable, firsts[numbers], np.arange(len(numbers)))
        if self.num_repeats and not (self.splitter.parts is not None and self.splitter.group_column):
            self.splitter = self.splitter.keeping_together(self.copies)

    @property
    def is_small(self) -> bool:
        """Whether the table is one that a network overfits easily. That does not depend on the split."""
        return bool(self.labelled.sum() <= SMALL_TABLE)

    @property
    def num_repeats(self) -> int:
        return int(self.labelled.sum()) - len(np.unique(self.copies[self.labelled]))

    def notes_on_copies(self, parts: np.ndarray) -> list[str]:
        if not self.num_repeats:
            return []
        note = f"Rows that are copies of an earlier one: {self.num_repeats:,}."
        if self.splitter.times is not None:
            return [f"{note} A copy in a later part than the first is left out."]
        if known := np.isin(self.copies[parts == 2], self.copies[parts == 0]).sum():
            return [f"{note} Your split has copies of {known:,} test rows among the training rows, which flatters."]
        return [f"{note} Copies stay in one part."]


class PreparedGraphs(PreparedWithLabels):
    """Attention and pooling both take means, so a subclass gives each graph its sizes among its `graph_features`."""

    job: WholeGraphJob
    graph_inputs: GraphInputs
    reads_fingerprints = False

    @property
    def labels_to_screen(self) -> np.ndarray:
        groups = self.job.splitter.groups
        return self.labels.to_screen(self.parts == 0, self.job.copies if groups is None else groups)

    @functools.cached_property
    def strengths(self) -> np.ndarray:
        """How much each column of the rivals' table goes with the training labels."""
        chosen = rival.sampled(np.flatnonzero(self.parts == 0), MAX_SCREENED)
        return rival.strengths(self.graph_inputs.all_columns(chosen), self.true[chosen], self.targets)

    def inputs(self, settings: Settings, variant: str = MODEL) -> GraphInputs:
        return self.graph_inputs

    def candidates(self, inputs: GraphInputs) -> list[str]:
        return by_strength(inputs.all_sources, self.strengths)

    def arrays(self) -> list[Any]:
        found, splitter = [each for each in self.graph_inputs.graphs if each], self.job.splitter
        parts = [(g.graph.edges, g.features, g.edge_features, g.relations, g.graph_features) for g in found]
        return [self.labels.values, splitter.parts, splitter.times, *(array for own in parts for array in own)]

    def resolved(self, settings: Settings) -> Settings:
        """The rate falls to zero at the last epoch, and the last ones are the best, so nothing stops early."""
        count = self.job.shares[0] * self.job.labelled.sum()
        size = min(max(MIN_BATCH, 2 ** int(math.log2(max(count / 8, 1)))), batch_size(self.graph_inputs.graphs))
        settings = settings.filled(layers=3, heads=4, units=16, attention="gatv2", dropout=0.1, input_dropout=0.0)
        settings = settings.filled(optimizer="muon", learning_rate=0.01, batch_size=size)
        has_only_classes = all(each.classes for each in self.targets)
        steps = STEPS_FOR_CLASSES if has_only_classes else STEPS_FOR_NUMBERS
        if self.reads_fingerprints:
            steps //= 5 if has_only_classes else 3  # it learns, and overfits, much sooner
        needs_decay = self.job.is_small and not self.reads_fingerprints and not settings.from_format_2
        settings = settings.filled(weight_decay=1.0 if needs_decay else 0.3)
        in_an_epoch = max(1, math.ceil(count / (settings.batching.batch_size or size)))
        settings = settings.filled(epochs=min(max(steps // in_an_epoch, MIN_EPOCHS), MAX_EPOCHS))
        return settings.filled(patience=settings.fitting.epochs)

    def experiment(self, settings: Any, seed: int, variant: str = MODEL) -> Experiment:
        goals, masks = objective.as_goals(self.labels.learnable, self.targets), self.masks

        def batches(part: str, **options: Any) -> GraphBatches:
            pairs = [(self.graph_inputs.graphs[row], goals[row]) for row in np.flatnonzero(masks[part]).tolist()]
            graphs = [dataclasses.replace(data, graph_labels=goal) for data, goal in pairs if data]
            return GraphBatches(graphs, settings.batching.batch_size, **options)

        # For amounts the last epochs are the best, and a few validation rows would pick a lucky earlier one.
        epochs, first_averaged = settings.fitting.epochs, None
        if settings.fitting.patience >= epochs and not (
            settings.from_format_2 or any(each.classes for each in self.targets)
        ):
            first_averaged = epochs - int(AVERAGED_SHARE * epochs)
        train = batches("train", shuffle=True, max_shapes=padded_sizes(2))
        return Experiment(
            title=self.job.rows,
            new_model=lambda: GAT(sum(each.width for each in self.targets), head="graph", **settings.backbone()),
            compile=self.compile(settings, len(train)),
            train=train,
            validation=batches("validation", max_shapes=1) if "validation" in masks else None,
            watch=[self.job.watch],
            average_from=first_averaged,
            score=self.network_scores(settings),
        )
