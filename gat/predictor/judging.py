"""Choosing the blend on the validation rows, and predicting the held-out rows with it and with all its rivals."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np

from gat.predictor import objective, scoring
from gat.predictor.inputs.base import Inputs
from gat.predictor.jobs.base import MAX_JUDGED, Prepared
from gat.predictor.jobs.ranked import Ranked
from gat.predictor.objective import Prediction
from gat.predictor.rivals.rival import sampled
from gat.predictor.serving import choosing, conformal, lead
from gat.predictor.serving.served import LINK, NETWORK, Served
from gat.runs.scores import Scores

NO_ATTENTION = "without attention"
COMPETITORS = 200  # of a true target, among which a blend ranks it. A rank beyond them counts as the last


class Verdict(NamedTuple):
    """Each prediction is of all the held-out rows."""

    served: Served  # with its weights, thresholds and errors
    prediction: Prediction
    others: dict[str, Prediction]  # of NETWORK, of any NO_ATTENTION, and of each rival and rule


class Judge:
    """Chooses on the validation rows and scores on the test rows. Together, those are the `held_out` rows."""

    def __init__(self, prepared: Prepared, may_blend: bool) -> None:
        self.prepared, self.may_blend, self.held_out = prepared, may_blend, np.flatnonzero(prepared.parts > 0)
        self.labels, self.is_tested = prepared.true[self.held_out], prepared.parts[self.held_out] == 2
        self._choosing = sampled(np.flatnonzero(prepared.chooses[self.held_out]), MAX_JUDGED)
        self._of_rivals: dict[str, np.ndarray] = {}  # which all variants of the network share

    def verdict(self, served: Served, inputs: Inputs, plain: Sequence[keras.Model]) -> Verdict:
        """`served` has all the rivals and no weights yet. `plain` are any networks without attention."""
        rows = self.prepared.rows[self.held_out]
        self._of_rivals = self._of_rivals or {name: served.of_member(name, inputs, rows) for name in served.rivals}
        members = {NETWORK: served.of_member(NETWORK, inputs, rows)} | self._of_rivals
        weights = dict.fromkeys(members, 0.0) | {NETWORK: 1.0}
        if self.may_blend:
            judged, chosen = (
                {name: each[self._choosing] for name, each in members.items()},
                self.held_out[self._choosing],
            )
            weights = choosing.blend(judged, lambda each: self.prepared.losses(each, chosen))
        estimates = _blended(members, weights)
        served = dataclasses.replace(served, weights=weights, thresholds=self._thresholds(estimates))
        prediction = served.decided(estimates)
        if LINK not in served.targets:
            calibrates = self.prepared.calibrates[self.held_out]
            errors = conformal.errors(prediction.at(calibrates), self.labels[calibrates], served.targets)
            served = dataclasses.replace(served, errors=errors)

        others = members | {name: each[self.held_out] for name, each in self.prepared.rules(inputs).items()}
        others |= _without_attention(served, plain, inputs, rows)
        # A baseline gets thresholds of its own, as our model does.
        decided = {
            name: objective.decided(each, served.targets, self._thresholds(each)) for name, each in others.items()
        }
        return Verdict(served, prediction, decided)

    def scores(self, prediction: Prediction, among: np.ndarray | bool = True) -> Scores:
        """Returns the scores on the test rows, or on those `among` a mask of the held-out rows."""
        return self.prepared.scores(prediction.at(kept := self.is_tested & among), self.held_out[kept])

    def margins(self, prediction: Prediction, baselines: Mapping[str, Prediction]) -> dict[str, float]:
        tested = np.flatnonzero(self.is_tested)
        if scoring.ranks_too_few(self.labels[tested], self.prepared.targets):
            return {}

        def score(own: Prediction, kept: np.ndarray) -> float | None:
            return self.prepared.main_score(own.at(tested[kept]), self.held_out[tested[kept]])

        return lead.margins(score, prediction, baselines, self.prepared.groups[self.held_out[tested]])

    def _thresholds(self, estimates: np.ndarray) -> list[float | None]:
        return choosing.thresholds(estimates[self._choosing], self.labels[self._choosing], self.prepared.targets)


class RankingJudge(Judge):
    """Ranks the true pairs among all targets. The pairs are many, so all the models score each block in one pass."""

    prepared: Ranked

    def verdict(self, served: Served, inputs: Inputs, plain: Sequence[keras.Model]) -> Verdict:
        weights = dict.fromkeys([NETWORK, *served.rivals], 0.0) | {NETWORK: 1.0}
        if self.may_blend:
            weights = self._blend(served, self.prepared.for_validation(inputs))
        served = dataclasses.replace(served, weights=weights, thresholds=[None])

        def logits(inputs: Inputs, rows: np.ndarray) -> dict[str, np.ndarray]:
            found = {name: served.of_member(name, inputs, rows) for name in weights}
            found = {"": _blended(found, weights)} | found | _without_attention(served, plain, inputs, rows)
            return {name: each[:, 0] for name, each in found.items()} | self.prepared.rules_of(inputs, rows)

        rows = self.prepared.rows[self.held_out]
        tested, validated = logits(inputs, rows[self.is_tested]), ~self.is_tested
        values = np.full((len(tested), len(rows), 2), np.nan)
        values[:, self.is_tested, 0] = list(tested.values())
        values[0, validated, 0] = served.estimates(self.prepared.for_validation(inputs), rows[validated])[:, 0]
        values[:, self.is_tested, 1] = self.prepared.test_ranks(inputs, lambda rows: [*logits(inputs, rows).values()])
        predictions = {name: Prediction(own, [own[:, :0]]) for name, own in zip(tested, values, strict=True)}
        return Verdict(served, predictions.pop(""), predictions)

    def _blend(self, served: Served, inputs: Inputs) -> dict[str, float]:
        """Returns the weights that give the validation's true targets the least mean log rank."""
        names, margins = [NETWORK, *served.rivals], []

        def logits(rows: np.ndarray) -> np.ndarray:
            return np.array([served.of_member(name, inputs, rows)[:, 0] for name in names])

        for contest in self.prepared.validation_contests(inputs, logits):
            ahead = np.nan_to_num(contest.others - contest.own[:, :, None], nan=-1.0)
            count = min(COMPETITORS, ahead.shape[2])
            nearest = np.argpartition(-ahead.max(axis=0), count - 1, axis=1)[None, :, :count]
            margins.append(np.take_along_axis(ahead, nearest, axis=2).astype(np.float32))
        members = dict(zip(names, np.concatenate(margins, axis=1), strict=True))
        return choosing.blend(members, lambda ahead: np.log1p((1 + np.sign(ahead)).sum(axis=1) / 2))


def judge_of(prepared: Prepared, may_blend: bool) -> Judge:
    return (RankingJudge if isinstance(prepared, Ranked) else Judge)(prepared, may_blend)


def _blended(members: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    return np.sum([weight * members[name] for name, weight in weights.items() if weight], axis=0)


def _without_attention(
    served: Served, plain: Sequence[keras.Model], inputs: Inputs, rows: np.ndarray
) -> dict[str, np.ndarray]:
    return {NO_ATTENTION: dataclasses.replace(served, networks=plain).of_member(NETWORK, inputs, rows)} if plain else {}
