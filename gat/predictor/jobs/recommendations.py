"""Links from one type of node to another, where each source gets a list of targets."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gat.batching.recommendations import RecommendationBatches
from gat.errors import InputError
from gat.pairs.all_targets import AllTargets
from gat.pairs.ranking import list_scores
from gat.predictor.inputs.links import recommendation_batches
from gat.predictor.inputs.pair_rows import VIEW
from gat.predictor.inputs.view_rows import TASTES, ViewInputs
from gat.predictor.jobs.links import LinkJob, PreparedLinks
from gat.predictor.jobs.pairs import read_tables
from gat.predictor.jobs.ranked import VALIDATION_PAIRS, Ranked
from gat.predictor.objective import Prediction
from gat.predictor.rivals import linear
from gat.predictor.rivals.rival import Contender, Rows, View
from gat.predictor.settings import Settings
from gat.predictor.stored import MODEL
from gat.runs.scores import NDCG_AT_10, RECALL_AT_10, Scores
from gat.runs.trainer import Experiment
from gat.tables.encoded import Encoded
from gat.tables.linked import Linked

EASE, POPULARITY = "EASE", "popularity"
PENALTIES = 10.0, 100.0, 300.0, 1000.0, 3000.0


def link_job(settings: Settings) -> LinkJob:
    """Returns the job that suits the tables. The checkpoints of format 2 are all of plain links."""
    linked = read_tables(settings)
    source_type, target_type = linked.layout.end_types[0]
    if source_type != target_type and not settings.from_format_2:
        return RecommendationJob(settings, linked)
    if settings.last:
        raise InputError("--last is for links from one type of node to another. If these are, add --bipartite.")
    return LinkJob(settings, linked)


class RecommendationJob(LinkJob):
    def __init__(self, settings: Settings, linked: Linked) -> None:
        super().__init__(settings, linked)
        self.ease: list[tuple[float, int]] = []  # as each split chose it

    def prepare(self, parts: np.ndarray, seed: int) -> "PreparedRecommendations":
        return PreparedRecommendations(self, parts[self.twins], seed)


class PreparedRecommendations(Ranked, PreparedLinks):
    """The validation links are predicted from the training links, and the test links from both."""

    has_plain_twin, negatives_per_link = True, 8

    def __init__(self, job: RecommendationJob, of_links: np.ndarray, seed: int) -> None:
        super().__init__(job, of_links, seed)
        self._by_source, self.job = bool(job.settings.last), job
        self.groups = self.pairs[:, 0]
        self._learned: dict[Any, RecommendationBatches] = {}
        self._validation_inputs: list[ViewInputs] = []

    def inputs(self, settings: Settings, variant: str = MODEL) -> ViewInputs:
        if not self._inputs:
            self._inputs.append(ViewInputs(self.encoded, lambda encoded: self._seeing(encoded, 1, self._ease[0])))
            self._validation_inputs.append(ViewInputs(self.encoded, lambda _: self._to_train(settings, self._seed)))
        return self._inputs[0]

    def for_validation(self, inputs: Any) -> ViewInputs:
        return self._validation_inputs[0]

    def experiment(self, settings: Settings, seed: int, variant: str = MODEL) -> Experiment:
        return self._experiment(self._to_train(settings, seed), settings)

    def contenders(self, inputs: Any, needed: Collection[str] = ()) -> dict[str, Contender]:
        column = inputs.sources(VIEW).index(TASTES) + self._ease[1]
        return super().contenders(inputs) | {EASE: Contender(functools.partial(linear.logit_of, column), VIEW)}

    def to_learn(self, inputs: Any, view: View, seed: int) -> Rows:
        return self._lesson

    def as_rows(self, inputs: Any, view: View, chosen: np.ndarray) -> Rows:
        return super().as_rows(self.for_validation(inputs), view, chosen)

    def all_targets(self, inputs: ViewInputs, chosen: np.ndarray) -> AllTargets:
        return self._among_all(inputs.batches, chosen)

    def rules_of(self, inputs: ViewInputs, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {POPULARITY: inputs.batches.visible_tastes.popularity[rows[:, 1]]}

    def scores(self, prediction: Prediction, chosen: np.ndarray) -> Scores:
        return self._list_scores(prediction.values[:, 1], chosen) | super().scores(prediction, chosen)

    def main_score(self, prediction: Prediction, chosen: np.ndarray) -> float | None:
        return self._list_scores(prediction.values[:, 1], chosen).get(RECALL_AT_10)

    def remarks(self, on_test: Prediction) -> list[str]:
        links = self.pairs[self._true_rows(2)]
        return [
            f"Of those pairs, {len(links):,} are links, of {len(np.unique(links[:, 0])):,} sources. Recall and NDCG "
            "rank them among all targets, and the other scores against the remaining pairs, which are random.",
            *super().remarks(on_test),
        ]

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        return super().record(variants) | {"tastes": {"penalty": self._ease[0], "by_source": self._by_source}}

    def _list_scores(self, ranks: np.ndarray, chosen: np.ndarray) -> Scores:
        if not (is_ranked := ~np.isnan(ranks)).any():
            return {}
        recall, ndcg = list_scores(ranks[is_ranked], self.pairs[chosen[is_ranked], 0])
        return {RECALL_AT_10: recall, NDCG_AT_10: ndcg}

    def _among_all(self, batches: RecommendationBatches, chosen: np.ndarray) -> AllTargets:
        """A source's known targets are not listed again. Nor is a node that is known only from a held-out link."""
        linked, view = self.encoded.linked, batches.visible_view()
        kind = linked.node_types[self.pairs[0, 1]]
        is_known = (view.paths.degrees > 0) | (linked.nodes[kind].rows is not None)
        known = batches.known_links

        def are_possible(pairs: np.ndarray) -> np.ndarray:
            return is_known[pairs[:, 1]] & (known.rows_of(pairs) < 0)

        return AllTargets(self.pairs[chosen], np.flatnonzero(linked.node_types == kind), are_possible, True, chosen)

    @functools.cached_property
    def _lesson(self) -> Rows:
        return super().to_learn(self._validation_inputs[0], VIEW, self._seed)

    @functools.cached_property
    def _ease(self) -> tuple[float, int]:
        """EASE's penalty and the number of its span, with the best NDCG on the validation links.

        A split without any has those of the job's first.
        """
        if len(chosen := self._true_rows(1)):
            batches, found = self._seeing(self.encoded, 0, PENALTIES[0]), {}
            targets, tastes = (
                self._among_all(batches, chosen).at_most(VALIDATION_PAIRS),
                batches.visible_tastes,
            )
            for penalty in PENALTIES:
                scores = functools.partial(tastes.scores, tastes.ease(penalty))
                for span, ranks in enumerate(targets.ranks(lambda pairs, scores=scores: scores(pairs).T)):  # type: ignore[misc]
                    found[penalty, span] = list_scores(ranks, targets.true[:, 0])[1]
            self.job.ease.append(max(found, key=found.__getitem__))
        return self.job.ease[-1 if len(chosen) else 0]

    def _to_train(self, settings: Settings, seed: int) -> RecommendationBatches:
        """The networks with and without attention share these, and so the features of their draws."""
        options = self._options(settings, seed)
        if (key := (seed, options["fanout"], options["batch_size"])) not in self._learned:
            self._learned = {key: self._seeing(self.encoded, 0, self._ease[0], **options)}
        return self._learned[key]

    def _seeing(self, encoded: Encoded, last_part: int, penalty: float, **options: Any) -> RecommendationBatches:
        """Returns batches in which the links of the parts up to this one are known."""
        rows, parts = self._rows_seen(last_part)
        negatives = {name: each for name, each in self._negatives_by_mask().items() if name == "test" or not last_part}
        options |= {"negatives": negatives, "similarity_basis": self.basis}
        return recommendation_batches(encoded, rows, parts, penalty, self._by_source, **options)
