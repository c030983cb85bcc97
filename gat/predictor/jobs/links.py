"""Which links are missing. They are those of the first edge table, and further tables only carry messages."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gat.batching.links import LinkBatches, distinct_links
from gat.errors import InputError
from gat.metrics import link_ranking
from gat.pairs.folds import later_context
from gat.pairs.negatives import ALL_LINKED, NonLinks, codes_of, distinct_pairs
from gat.pairs.ranking import ranks_among
from gat.predictor import columns, scoring
from gat.predictor.inputs.base import Inputs
from gat.predictor.inputs.links import link_batches
from gat.predictor.inputs.pair_rows import VIEW
from gat.predictor.inputs.view_rows import ViewInputs
from gat.predictor.jobs import pairs
from gat.predictor.jobs.base import TREES, Job, Measure, Prepared
from gat.predictor.objective import Prediction
from gat.predictor.rivals import trees
from gat.predictor.rivals.rival import Contender, Rows, View, sampled
from gat.predictor.serving import importance
from gat.predictor.serving.served import LINK, Served
from gat.predictor.settings import Settings
from gat.predictor.stored import MODEL, SIMILARITY
from gat.recipes.step_metrics import LOG_RANK, compile_for_links
from gat.runs.scores import HITS_AT_10, MRR, ROC_AUC, Score, Scores, roc_auc
from gat.runs.trainer import Experiment
from gat.tables.encoded import Encoded
from gat.tables.last_rows import LastRows
from gat.tables.linked import Linked
from gat.tables.splits import MIN_LABELLED

SHARES = 0.85, 0.05, 0.1
FOLDS, STEPS = 5, 300
RESOURCES = "resource allocation"  # the sum over the common neighbours of 1 / degree


class LinkJob(Job):
    """A link is split as a whole, however often and whichever way round it is listed."""

    rows, title, watch = "pairs", "links", LOG_RANK

    def __init__(self, settings: Settings, linked: Linked) -> None:
        self.settings, self.tables, first = settings, pairs.PairTables(linked, settings), linked.edges[0]
        splitter, known = self.tables.splitter, np.flatnonzero(first.known)
        if splitter.groups is not None:
            codes = codes_of(first.pairs, linked.num_nodes)
            splitter = splitter.keeping_together(np.where(first.known, codes, -1 - np.arange(len(codes))))
        given = np.zeros(len(known), int) if splitter.parts is None else splitter.parts[known]
        times = None if splitter.times is None else splitter.times[known]
        rows, twins, parts = distinct_links(first.pairs[known], linked.num_nodes, given, settings.directed, times)
        self.links = known[rows]
        _, firsts, self.twins = np.unique(twins, return_index=True, return_inverse=True)
        if len(firsts) < MIN_LABELLED:
            raise InputError(f"There are only {len(firsts)} links. Training and scoring need {MIN_LABELLED} or more.")
        self.splitter = splitter.at(self.links[firsts], "links")
        if splitter.parts is not None:
            self.splitter = dataclasses.replace(self.splitter, parts=parts[firsts])
        if settings.last:
            self.splitter = LastRows.of(self.splitter, first.pairs[self.links[firsts], 0], settings.last)
        self.notes = _on_repeats(first.pairs[known], linked.num_nodes)

    def deal(self, seed: int) -> list[np.ndarray]:
        count = self.twins.max() + 1
        return self.splitter.deal(np.ones(count, bool), np.zeros(count), seed, SHARES)

    def prepare(self, parts: np.ndarray, seed: int) -> "PreparedLinks":
        return PreparedLinks(self, parts[self.twins], seed)

    def all_for_training(self) -> np.ndarray:
        return np.zeros(self.twins.max() + 1, int)


class PreparedLinks(Prepared):
    """It has a row for each link, and then one for each pair that the held-out links are scored against."""

    negatives_per_link = 2

    def __init__(self, job: LinkJob, of_links: np.ndarray, seed: int) -> None:
        linked, self.splitter = job.tables.linked, job.splitter
        is_fitted_on = np.zeros(len(linked.edges[0].pairs), bool)
        is_fitted_on[job.links[of_links == 0]] = True
        self.encoded, self.basis, notes = job.tables.encode(is_fitted_on)
        self.feature_columns, self.left_out = self.encoded.plan.columns, {"in no part": np.count_nonzero(of_links < 0)}
        self.notes = [*linked.summary(True), *notes, *job.notes]
        self.notes.append(
            f"There are {len(job.links):,} links between two nodes. The held-out ones are scored against pairs "
            "that are not links, which the split counts too."
        )

        known, links = np.flatnonzero(self.encoded.known), self.encoded.pairs[job.links]
        others = known[known >= len(is_fitted_on)]
        self._edge_rows, self._is_context = (
            np.concatenate([job.links, others]),
            np.repeat([False, True], [len(links), len(others)]),
        )
        self._row_parts = np.pad(of_links, (0, len(others)), constant_values=-1)
        self.edge_rows, self.row_parts = self._rows_seen(0)

        negatives = [links[:0]] * 2
        if (of_links > 0).any():
            negatives = self._negatives(links, of_links, np.random.default_rng(seed))
        self.rows = self.pairs = np.concatenate([links, *negatives])
        self.parts = np.concatenate([of_links, np.repeat([1, 2], [len(each) for each in negatives])])
        self.is_link = np.arange(len(self.pairs)) < len(links)
        self.targets, self.true, self.calibrates = [LINK], 1.0 * self.is_link[:, None], np.zeros(len(self.pairs), bool)
        self.groups, self._seed, self._inputs = np.arange(len(self.pairs)), seed, list[ViewInputs]()
        if job.splitter.groups is not None:
            self.groups[: len(links)] = -1 - job.splitter.groups[job.twins]
        self.names = columns.beside(columns.of_pairs(linked, self.pairs), pa.table({"link": self.is_link.astype("i1")}))
        self.load = pairs.Load(self.encoded, len(self.edge_rows) * (1 + self.negatives_per_link), FOLDS, 1, STEPS)

    def _negatives(self, links: np.ndarray, of_links: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """Returns the validation's pairs and the test's, which share none.

        A node without a table is known only by its links, so one with none visible must have one held out. That would
        give the links away, so the negatives have such ends just as often, unless the graph is too small.
        """
        linked, encoded = self.encoded.linked, self.encoded
        is_unseen = np.array([each.rows is None for each in linked.nodes])[linked.node_types]
        is_unseen[encoded.pairs[self.edge_rows[self.row_parts <= 0]]] = False
        # By time, a pair that a further table joins may well never become a link, so it can be a negative.
        avoided = encoded.pairs[encoded.known] if encoded.row_times is None else links
        found: list[np.ndarray] = []
        for part in (1, 2):
            for kinds in (2 * linked.node_types + is_unseen, linked.node_types):
                non_links, own = NonLinks(avoided, len(kinds), kinds), links[of_links == part]
                room: dict[str, Any] = {"avoiding": found[0]} if found else {"most_share": 0.5}
                drawn = non_links.for_scoring(own, random, encoded.plan.layout.directed, **room)
                if len(drawn):
                    break
            else:
                raise InputError(ALL_LINKED)
            found.append(drawn)
        return found

    def arrays(self) -> list[Any]:
        encoded = self.encoded
        of_rows = [encoded.row_features, encoded.row_relations, self.splitter.parts, encoded.row_times]
        return [encoded.pairs, encoded.x, *of_rows]

    def resolved(self, settings: Settings) -> Settings:
        return self.load.resolved(settings, dropout=0.1, weight_decay=0.0)

    def inputs(self, settings: Settings, variant: str = MODEL) -> ViewInputs:
        if not self._inputs:
            self._inputs.append(ViewInputs(self.encoded, lambda encoded: self._batches(encoded, settings, self._seed)))
        return self._inputs[0]

    def experiment(self, settings: Settings, seed: int, variant: str = MODEL) -> Experiment:
        return self._experiment(self._batches(self.encoded, settings, seed), settings)

    def _experiment(self, batches: LinkBatches, settings: Settings) -> Experiment:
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

    def to_learn(self, inputs: ViewInputs, view: View, seed: int) -> Rows:
        table, rows = inputs.to_learn(pairs.most_of_a_fold(inputs, FOLDS), seed)
        return Rows(table, 1.0 * (rows[:, None] >= 0))

    def rules(self, inputs: ViewInputs) -> dict[str, np.ndarray]:
        scores, held_out = np.zeros((len(self.pairs), 1)), self.parts > 0
        scores[held_out, 0] = inputs.batches.visible_view().paths.counts(self.pairs[held_out]).resource_allocation
        return {RESOURCES: scores}

    def candidates(self, inputs: ViewInputs) -> list[str]:
        return inputs.all_sources

    def losses(self, estimates: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Returns the log of each link's rank among the other pairs, which is steadier than the MRR."""
        is_link = self.is_link[chosen]
        return np.log(ranks_among(estimates[is_link, 0], estimates[~is_link, 0]))

    def scores(self, prediction: Prediction, chosen: np.ndarray) -> Scores:
        scored, is_link = prediction.values[:, 0], self.is_link[chosen]
        ranking = link_ranking(scored[is_link], scored[~is_link])
        return {MRR: ranking["mrr"], HITS_AT_10: ranking["hits_at_10"]} | scoring.ranking_scores(scored, is_link)

    def main_score(self, prediction: Prediction, chosen: np.ndarray) -> float | None:
        scored, is_link = prediction.values[:, 0], self.is_link[chosen]
        return link_ranking(scored[is_link], scored[~is_link])["mrr"] if 0 < is_link.sum() < len(chosen) else None

    def measure(self, main: Score) -> Measure:
        """Links go by ROC-AUC, as a sample's MRR is noisy."""
        tested = sampled(np.flatnonzero(self.parts == 2), importance.MAX_ROWS)
        return Measure(self.rows[tested], ROC_AUC, lambda found: roc_auc(self.is_link[tested], found.values[:, 0]))

    def held_out_table(self, served: Served, inputs: Inputs, prediction: Prediction) -> pa.Table:
        return columns.of_scores(prediction.values[:, 0])

    def record(self, variants: Sequence[str]) -> dict[str, Any]:
        plan = dataclasses.asdict(self.encoded.plan)
        return {
            "plan": plan,
            "similarity": bool(self.basis),
            "keeps_tables_apart": True,
            "fixed_folds": True,
            "fanout": None,
            "tastes": None,
        }

    def archives(self) -> dict[str, dict[str, np.ndarray]]:
        return {SIMILARITY: self.basis.arrays()} if self.basis else {}

    def _rows_seen(self, last_part: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of the edge tables to use and their parts, where the parts up to this one count as training.

        By time, whatever is not held out must be earlier than all that is.
        """
        rows, parts = (
            self._edge_rows,
            np.where(self._row_parts > last_part, self._row_parts, self._row_parts.clip(max=0)),
        )
        if self.encoded.row_times is None or not (parts > 0).any():
            return rows, parts
        times = self.encoded.row_times[rows]
        if isinstance(self.splitter, LastRows):
            late = later_context(self.encoded.pairs[rows], times, self._is_context, np.flatnonzero(parts > 0))
        else:
            late = np.flatnonzero((parts < 0) & (times >= times[parts > 0].min()))
        return np.delete(rows, late), np.delete(parts, late)

    def _negatives_by_mask(self) -> dict[str, np.ndarray]:
        return {name: self.pairs[mask & ~self.is_link] for name, mask in self.masks.items() if name != "train"}

    def _options(self, settings: Settings, seed: int) -> dict[str, Any]:
        drawing = {"num_folds": FOLDS, "negatives_per_link": self.negatives_per_link, "seed": seed}
        return drawing | self.load.options(settings)

    def _batches(self, encoded: Encoded, settings: Settings, seed: int) -> LinkBatches:
        given: dict[str, Any] = {"negatives": self._negatives_by_mask(), "similarity_basis": self.basis}
        return link_batches(encoded, self.edge_rows, self.row_parts, **given, **self._options(settings, seed))


def _on_repeats(pairs: np.ndarray, num_nodes: int) -> list[str]:
    if (share := 1 - len(distinct_pairs(pairs, num_nodes)) / len(pairs)) <= 0.5:
        return []
    return [
        f"{share:.0%} of the rows repeat a pair, and --links merges those. To learn from all of them what happens "
        "next, give --events instead."
    ]
