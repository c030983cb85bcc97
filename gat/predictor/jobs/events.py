"""Which target each source reaches next. The events are the rows of the first edge table, and may repeat a pair."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gat.errors import InputError
from gat.pairs.all_targets import AllTargets
from gat.pairs.next_targets import MOST_CANDIDATES, Drawn
from gat.pairs.ranking import rank_scores
from gat.predictor import columns
from gat.predictor.inputs.event_rows import EventInputs, TableEvents, event_batches
from gat.predictor.inputs.pair_rows import VIEW
from gat.predictor.jobs import pairs, replays
from gat.predictor.jobs.base import TREES, Job, Measure, most_rows
from gat.predictor.jobs.ranked import Ranked
from gat.predictor.objective import Prediction
from gat.predictor.rivals import trees
from gat.predictor.rivals.rival import Contender, Rows, View, sampled
from gat.predictor.serving import importance
from gat.predictor.serving.served import LINK
from gat.predictor.settings import Settings
from gat.predictor.stored import MODEL
from gat.recipes.step_metrics import LOG_RANK, compile_for_links
from gat.runs.scores import HITS_AT_10, MRR, NEW_HITS_AT_10, NEW_MRR, REPEATED_HITS_AT_10, REPEATED_MRR, Score, Scores
from gat.runs.settings import changed
from gat.runs.trainer import Experiment
from gat.tables.splits import MIN_LABELLED

SHARES = 0.7, 0.15, 0.15
STEPS = 1200
MOST_TO_STOP_TREES = 4000  # validation events


class EventJob(Job):
    rows, title, watch = "events", "events", LOG_RANK

    def __init__(self, settings: Settings) -> None:
        linked = pairs.read_tables(changed(settings, directed=True))
        self.settings, self.tables, self.known = settings, pairs.PairTables(linked, settings), linked.edges[0].known
        self.splitter = dataclasses.replace(self.tables.splitter, rows="events")
        if self.splitter.times is None:
            raise InputError("--events are put in order by their times. Name the column of those with --time.")
        if (count := self.known.sum()) < MIN_LABELLED:
            raise InputError(f"There are only {count} events. Training and scoring need {MIN_LABELLED} or more.")

    def deal(self, seed: int) -> list[np.ndarray]:
        return self.splitter.deal(self.known, np.zeros(len(self.known)), seed, SHARES)

    def prepare(self, parts: np.ndarray, seed: int) -> "PreparedEvents":
        return PreparedEvents(self, parts)

    def all_for_training(self) -> np.ndarray:
        return np.where(self.known, 0, -1)


class PreparedEvents(Ranked):
    has_plain_twin = True

    def __init__(self, job: EventJob, parts: np.ndarray) -> None:
        linked, self.splitter, self.parts = job.tables.linked, job.splitter, parts
        self.encoded, _, notes = job.tables.encode(parts == 0, compares_features=False)
        self.batches: TableEvents = event_batches(self.encoded, parts)
        self.rows = np.zeros((len(parts), 3), np.int64)
        self.rows[job.known] = self.batches.log.questions(np.arange(job.known.sum()))
        self.is_repeat = (self.batches.log.last_sent(self.rows) >= 0) & job.known
        self.names, self.groups = columns.of_ends(linked.edges[0].ends), self.rows[:, 0]
        self.targets, self.true, self.calibrates = [LINK], np.ones((len(parts), 1)), np.zeros(len(parts), bool)
        self.feature_columns, self._fanout = self.encoded.plan.columns, job.settings.batching.fanout or replays.FANOUT
        self.left_out = {"with an unknown end": np.count_nonzero(~job.known)}
        self.notes = [*linked.summary(False), *notes]
        self.notes.append(
            f"{self.is_repeat.sum() / job.known.sum():.0%} of the events repeat an earlier pair. Each test event is "
            "ranked from the events strictly before it, among all targets but the others that its source reached at "
            "that same time."
        )
        self._inputs: list[EventInputs] = []

    def arrays(self) -> list[Any]:
        encoded = self.encoded
        return [encoded.pairs, encoded.x, encoded.row_features, encoded.row_relations, encoded.row_times]

    def resolved(self, settings: Settings) -> Settings:
        count = int(np.count_nonzero(self.parts == 0))
        return replays.resolved(settings, count, STEPS, learning_rate=0.01, dropout=0.0, weight_decay=0.0)

    def inputs(self, settings: Settings, variant: str = MODEL) -> EventInputs:
        if not self._inputs:
            self._inputs.append(EventInputs(self.encoded, lambda _: replays.sized(self.batches, settings)))
        return self._inputs[0]

    def experiment(self, settings: Settings, seed: int, variant: str = MODEL) -> Experiment:
        batches = replays.sized(self.batches, settings)
        return Experiment(
            title="with the graph",
            new_model=lambda: pairs.new_model(1, settings),
            compile=lambda model: compile_for_links(model, settings.new_optimizer(len(batches))),
            train=batches,
            watch=[LOG_RANK],
            score=self.network_scores(settings),
        )

    def contenders(self, inputs: Any, needed: Collection[str] = ()) -> dict[str, Contender]:
        return {TREES: Contender(trees.boosted_logit, VIEW)}

    def to_learn(self, inputs: Any, view: View, seed: int) -> Rows:
        most = min(most_rows(inputs, view), pairs.MAX_LEARNED) * 3 // (2 * MOST_CANDIDATES)  # some draws coincide
        return self._with_wrong_targets(inputs, sampled(np.flatnonzero(self.parts == 0), most, seed), seed)

    def as_rows(self, inputs: Any, view: View, chosen: np.ndarray) -> Rows:
        return self._with_wrong_targets(inputs, sampled(chosen, MOST_TO_STOP_TREES), 0)

    def all_targets(self, inputs: EventInputs, chosen: np.ndarray) -> AllTargets:
        targets = self.batches.to_rank
        return AllTargets(self.rows[chosen], targets.targets, targets.are_possible, False, chosen)

    def rules_of(self, inputs: EventInputs, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self.batches.to_rank.rules(rows)

    def candidates(self, inputs: EventInputs) -> list[str]:
        return inputs.all_sources

    def scores(self, prediction: Prediction, chosen: np.ndarray) -> Scores:
        ranks, is_repeat, found = prediction.values[:, 1], self.is_repeat[chosen], Scores()
        for names, among in (
            ((MRR, HITS_AT_10), True),
            ((REPEATED_MRR, REPEATED_HITS_AT_10), is_repeat),
            ((NEW_MRR, NEW_HITS_AT_10), ~is_repeat),
        ):
            if len(own := ranks[among & ~np.isnan(ranks)]):
                found |= dict(zip(names, rank_scores(own).values(), strict=True))
        return found

    def main_score(self, prediction: Prediction, chosen: np.ndarray) -> float | None:
        return self.scores(prediction, chosen).get(MRR)

    def measure(self, main: Score) -> Measure:
        """The MRR is estimated from a draw of wrong targets, each of which stands for several."""
        drawn = self._drawn(sampled(np.flatnonzero(self.parts == 2), importance.MAX_ROWS // 4), 0)
        _, owners = np.unique(drawn.owners, return_inverse=True)

        def mrr(prediction: Prediction) -> float | None:
            logits, own = prediction.values[:, 0], np.full(owners.max(initial=0) + 1, np.nan)
            own[owners[drawn.is_true]] = logits[drawn.is_true]
            ahead = np.bincount(owners, drawn.weights * (logits > own[owners]), len(own))[~np.isnan(own)]
            return float(np.mean(1 / (1 + ahead))) if len(ahead) else None

        return Measure(drawn.asked, MRR, mrr)

    def stretches(self) -> dict[str, np.ndarray]:
        return replays.stretches(self.splitter, self.parts)

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        return {"plan": dataclasses.asdict(self.encoded.plan), "replay": {"fanout": self._fanout}}

    def _drawn(self, chosen: np.ndarray, seed: int) -> Drawn:
        return self.batches.to_rank.drawn(self.rows[chosen], np.random.default_rng(seed))

    def _with_wrong_targets(self, inputs: EventInputs, chosen: np.ndarray, seed: int) -> Rows:
        drawn = self._drawn(chosen, seed)
        return Rows(inputs.table(VIEW, drawn.asked), 1.0 * drawn.is_true[:, None], drawn.weights)
