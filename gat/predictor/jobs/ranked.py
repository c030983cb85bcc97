"""What events and recommendations share: each held-out pair is ranked among all the targets of its source."""

import abc
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import pyarrow as pa

from gat.pairs.all_targets import AllTargets, Contest, Scorer
from gat.predictor import columns
from gat.predictor.inputs.base import Inputs
from gat.predictor.jobs.base import MAX_JUDGED, Prepared
from gat.predictor.objective import Prediction
from gat.predictor.rivals.rival import sampled
from gat.predictor.serving.served import NETWORK, Served
from gat.predictor.settings import Settings
from gat.predictor.stored import MODEL
from gat.runs.progress import Progress
from gat.runs.scores import Scores

# So many pairs are scored at most. Beyond that, a random sample is ranked, still among all targets.
TEST_PAIRS, VALIDATION_PAIRS = 30_000_000, 6_000_000


class Ranked(Prepared):
    """The `values` of its predictions have two columns: a row's logit, and its rank or NaN if it was not ranked."""

    @abc.abstractmethod
    def all_targets(self, inputs: Any, chosen: np.ndarray) -> AllTargets:
        """Returns the true rows with these numbers, ready to be ranked."""

    @abc.abstractmethod
    def rules_of(self, inputs: Any, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the scores that the baselines without any fitting give to these rows, by name."""

    def for_validation(self, inputs: Any) -> Inputs:
        """Returns the inputs of the validation rows, given those of the test rows."""
        return inputs

    def validation_contests(self, inputs: Inputs, score: Scorer) -> Iterator[Contest]:
        chosen = sampled(self._true_rows(1), MAX_JUDGED)
        return self._contests(self.all_targets(inputs, chosen).at_most(VALIDATION_PAIRS), score, "choosing")

    def test_ranks(self, inputs: Inputs, score: Scorer) -> np.ndarray:
        """Returns (models, test rows), with NaN for a row that is no true pair or is not in the sample."""
        targets = self.all_targets(inputs, self._true_rows(2)).at_most(TEST_PAIRS)
        with Progress("ranking among all targets", len(targets.true)) as progress:
            found = targets.ranks(score, progress.advance)
        tested = np.flatnonzero(self.parts == 2)
        ranks = np.full((len(found), len(tested)), np.nan)
        ranks[:, np.searchsorted(tested, targets.numbers)] = found
        return ranks

    def network_scores(self, settings: Settings, variant: str = MODEL) -> Callable[[keras.Model], dict[str, Scores]]:
        """Ranking is slow, so a network is scored apart from the served model only if it is one of an ensemble."""

        def score(model: keras.Model) -> dict[str, Scores]:
            if not settings.serving.ensemble or not len(tested := np.flatnonzero(self.parts == 2)):
                return {"test": {}}
            inputs, alone = self.inputs(settings), Served(self.targets, [model], {}, {NETWORK: 1.0})
            ranks = self.test_ranks(inputs, lambda rows: alone.estimates(inputs, rows).T)
            values = np.hstack([alone.estimates(inputs, self.rows[tested]), ranks.T])
            return {"test": self.scores(Prediction(values, [values[:, :0]]), tested)}

        return score

    def held_out_table(self, served: Served, inputs: Inputs, prediction: Prediction) -> pa.Table:
        return columns.beside(columns.of_scores(prediction.values[:, 0]), columns.of_ranks(prediction.values[:, 1]))

    def remarks(self, on_test: Prediction) -> list[str]:
        ranks, lines = on_test.values[self.true[self.parts == 2, 0] == 1, 1], []
        if np.isnan(ranks).any():
            lines.append(
                f"There are too many pairs to score all, so a random {np.count_nonzero(~np.isnan(ranks)):,} of the "
                f"{len(ranks):,} true ones were ranked, each among all targets."
            )
        if count := np.count_nonzero(np.isinf(ranks)):
            lines.append(f"Targets that were not known beforehand count as misses: {count:,}.")
        return lines

    def _true_rows(self, part: int) -> np.ndarray:
        return np.flatnonzero((self.parts == part) & (self.true[:, 0] == 1))

    def _contests(self, targets: AllTargets, score: Scorer, title: str) -> Iterator[Contest]:
        with Progress(title, len(targets.true)) as progress:
            for contest in targets.contests(score):
                yield contest
                progress.advance(len(contest.positions))
