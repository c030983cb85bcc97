"""What the jobs on pairs of nodes share: reading, encoding, the size of an epoch, and the network."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gat.batching.pairs import SAMPLED_PAIRS
from gat.errors import InputError
from gat.models import PairGAT
from gat.pairs.negatives import LinkIndex, codes_of
from gat.pairs.similarity import SimilarityBasis
from gat.predictor.inputs.pair_rows import VIEW, PairInputs
from gat.predictor.jobs.base import most_rows
from gat.predictor.settings import Settings, flat
from gat.tables import encoder, giveaways
from gat.tables.choosing import Choice
from gat.tables.encoded import Encoded, Plan, Training
from gat.tables.features import Feature
from gat.tables.labels import Labels
from gat.tables.linked import Linked
from gat.tables.linking import link
from gat.tables.splits import Splitter
from gat.tables.table import Column
from gat.tables.timeline import Timeline, times_of

MAX_DRAWS = 8
MAX_LEARNED = 500_000  # pairs that the rival learns from
FANOUT = 15, 10, 5
PAIRS_IN_A_GIB = 1 << 18  # of a step


def read_tables(settings: Settings) -> Linked:
    if settings.devices.distributed:
        raise InputError("Links, events and edge labels are learned on one device. Drop --distribute and --processes.")
    edges = flat(settings.edges)
    linked = link(edges, flat(settings.nodes), settings.reading, settings.directed, settings.bipartite)
    if not linked.edges[0].known.any():
        raise InputError(f"{edges[0]} has no edges under its header.")
    return linked


class PairTables:
    """Tables whose rows to split are those of the first edge table. `labels` are its columns to predict."""

    def __init__(self, linked: Linked, settings: Settings, labels: Sequence[Column] = ()) -> None:
        self.linked, self.settings, first = linked, settings, linked.edges[0]
        may_date = [each for each in first.columns if each not in labels]
        needs_times = settings.events or settings.last is not None
        self.splitter = Splitter.read(first.rows, settings.splitting, may_date, settings.folds, needs_times)
        others = settings.splitting.other_times
        self.timeline, dated, self.notes = Timeline.choose(
            linked, self.splitter, others, labels, dates_nodes=settings.events
        )
        reserved = [*labels, *dated, *self.splitter.reserved]
        self.choice = Choice.of(
            linked.tables, settings.chosen_features, flat(settings.ignore), reserved, settings.from_format_2
        )

    def encode(
        self, is_fitted_on: np.ndarray, labels: Labels | None = None, compares_features: bool = True
    ) -> tuple[Encoded, SimilarityBasis | None, list[str]]:
        """Learns an encoding from these rows of the first table. Returns the encoded tables, the basis in which
        nodes' features are compared, and notes on the features.
        """
        linked, training = self.linked, self._training(is_fitted_on)
        plan, notes = Plan.choose(linked, self.choice, training, self.timeline)
        if labels:
            of_edges, more = self._screened(plan.edge_features, is_fitted_on, labels)
            plan, notes = dataclasses.replace(plan, edge_features=of_edges), notes + more
        encoded = plan.encode(linked).with_form_of(training)
        basis = (
            SimilarityBasis.fit(encoded.x[np.concatenate(training.nodes)])
            if encoded.x.shape[1] and compares_features
            else None
        )
        return encoded, basis, [*self.notes, *plan.describe(linked), *notes, *encoded.notes]

    def _screened(
        self, features: list[list[Feature]], is_fitted_on: np.ndarray, labels: Labels
    ) -> tuple[list[list[Feature]], list[str]]:
        """Leaves out the columns that restate a label, on its own row or on a further table's row for the same pair."""
        first, count = self.linked.edges[0], self.linked.num_nodes
        groups = codes_of(first.pairs, count) if self.splitter.groups is None else self.splitter.groups
        values, own = labels.to_screen(is_fitted_on, groups), np.flatnonzero(first.known)
        giveaways.check_relation(first, own, values[own], labels.targets)
        kept, notes = [], list[str]()
        for table, used in zip(self.linked.edges, features, strict=True):
            x = encoder.encode(table.rows, used)
            ways = [own] if table is first else []
            if table is not first and used:
                index = LinkIndex(table.pairs, count, np.flatnonzero(table.known), directed=True)
                ways = [index.rows_of(first.pairs[own]), index.rows_of(first.pairs[own, ::-1])]
            sound = used
            for rows in ways:
                arguments = x[rows[rows >= 0]], used, values[own[rows >= 0]], labels.targets
                found, more = giveaways.screened(*arguments, self.choice.is_named)
                sound, notes = [each for each in sound if each in found], notes + more
            kept.append(sound)
        return kept, list(dict.fromkeys(notes))

    def _training(self, is_fitted_on: np.ndarray) -> Training:
        """Returns those rows, the further tables' that are no later, and the nodes that all these join."""
        linked, training = self.linked, Training.on_all(self.linked)
        if self.settings.from_format_2:
            return training
        training.edges[0] = is_fitted_on
        if self.timeline and self.splitter.times is not None:
            last = self.splitter.times[is_fitted_on].max()
            for number, (table, dated) in enumerate(zip(linked.edges[1:], self.timeline.edges[1:], strict=True), 1):
                training.edges[number] = times_of([table], [dated], [len(table.pairs)]) <= last
        is_joined = np.zeros(linked.num_nodes, bool)
        for table, mask in zip(linked.edges, training.edges, strict=True):
            is_joined[table.pairs[mask & table.known]] = True
        return Training([is_joined[linked.span(kind)] for kind in range(len(linked.nodes))], training.edges)


@dataclasses.dataclass(frozen=True)
class Load:
    """How much an epoch holds."""

    encoded: Encoded
    pairs: int  # in training
    folds: int
    edge_width: int  # that the job adds to the edge features
    steps: int  # that a run on a small graph takes

    def resolved(self, given: Settings, **defaults: Any) -> Settings:
        fanout = given.batching.fanout
        settings = given.filled(layers=fanout and len(fanout)).filled(layers=1, heads=2, units=16, attention="gatv2")
        if not fanout and settings.outgrows_memory(self._nodes, self._edges, self._width):
            layers = settings.shape.layers or 1
            settings = settings.filled(fanout=(*FANOUT, *[1] * layers)[:layers])
        size = _batch_size(settings)
        epochs = max(self.steps // (self.folds * math.ceil(self.pairs / self.folds / size)), 3)
        return settings.filled(optimizer="adam", learning_rate=0.01, epochs=epochs, patience=epochs, **defaults)

    def options(self, settings: Settings) -> dict[str, Any]:
        """Returns the batches' arguments. They keep as many epochs' draws as a quarter of --memory holds."""
        of_a_draw = 4 * (self.folds * (self._edges * (7 + self._width) + 32 * self._nodes) + 100 * self.pairs)
        draws = 0 if settings.batching.fanout else int(settings.batching.memory * 2**28 // of_a_draw)
        sampling = {"fanout": settings.batching.fanout, "batch_size": _batch_size(settings)}
        return sampling | {"num_draws": min(draws, MAX_DRAWS) if draws > 1 else None}

    @property
    def _nodes(self) -> int:
        return self.encoded.linked.num_nodes

    @property
    def _edges(self) -> int:
        return 2 * int(self.encoded.known.sum())

    @property
    def _width(self) -> int:
        return self.edge_width + (0 if self.encoded.row_features is None else self.encoded.row_features.shape[1])


def _batch_size(settings: Settings) -> int:
    """Each step encodes the whole graph, so it takes a whole fold if --memory allows. An epoch then grows linearly."""
    whole = max(int(settings.batching.memory * PAIRS_IN_A_GIB), SAMPLED_PAIRS)
    return settings.batching.batch_size or (SAMPLED_PAIRS if settings.batching.fanout else whole)


def new_model(width: int, settings: Settings) -> PairGAT:
    return PairGAT(width, **settings.backbone())


def most_of_a_fold(inputs: PairInputs, folds: int) -> int:
    """Returns how many of each fold's pairs the rival learns from."""
    return min(most_rows(inputs, VIEW), MAX_LEARNED) // folds
