"""Which links are missing. They are those of the first edge table, and further tables only carry messages."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from gat.batching import LinkBatches
from gat.batching.links import distinct_links
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.metrics import link_ranking
from gat.pairs.baselines import link_scores
from gat.pairs.negatives import ALL_LINKED, NonLinks
from gat.predictor import pair_inputs, scoring
from gat.predictor.job import MODEL, Columns, Job, Split, Trial, fit
from gat.predictor.jobs.links_applied import explain, predict, score_texts
from gat.predictor.settings import Settings
from gat.recipes.step_metrics import LOG_RANK, compile_for_links
from gat.runs.scores import HITS_AT_10, MRR, Scores
from gat.runs.trainer import Experiment
from gat.tables.splits import MIN_LABELLED, PARTS, Splitter

__all__ = ["explain", "predict", "read"]

SHARES = 0.85, 0.05, 0.1
FOLDS, NEGATIVES, STEPS = 5, 2, 300


def read(settings: Settings) -> "LinkJob":
    return LinkJob(settings)


class Drawn(NamedTuple):
    """A seed's split, with a row for each link to predict and then for each negative."""

    pairs: np.ndarray
    parts: np.ndarray  # positions in PARTS, or −1
    is_link: np.ndarray
    data: GraphData
    times: np.ndarray | None  # of the data's edges


class LinkJob(Job):
    rows, title, watch = "pairs", "links", LOG_RANK

    def __init__(self, settings: Settings) -> None:
        linked, self.directed, self.time = pair_inputs.read_tables(settings), settings.directed, settings.splitting.time
        splitter = Splitter.read(linked.edges[0].rows, settings.splitting.split, self.time)
        self.encoded, notes = pair_inputs.encode(linked, settings, splitter, [])
        self.notes, self.feature_columns = [*linked.summary(True), *notes], self.encoded.plan.columns
        self.times, pairs, own = pair_inputs.times_of(linked, self.time), self.encoded.pairs, len(linked.edges[0].pairs)

        # A link is split as a whole, however often and whichever way round it is listed.
        known = np.flatnonzero((pairs >= 0).all(axis=1))
        given = np.full(len(pairs), -1)
        given[:own] = 0 if splitter.parts is None else splitter.parts
        times = None if self.times is None else self.times[known]
        rows, twins, parts = distinct_links(pairs[known], len(linked.ids), given[known], self.directed, times)
        self.links, self.others = known[rows[known[rows] < own]], known[known >= own]
        _, firsts, self.twins = np.unique(twins[known[rows] < own], return_index=True, return_inverse=True)
        if len(firsts) < MIN_LABELLED:
            raise InputError(f"There are only {len(firsts)} links. Training and scoring need {MIN_LABELLED} or more.")
        self.splitter = dataclasses.replace(
            splitter,
            rows="links",
            parts=None if splitter.parts is None else parts[known[rows] < own][firsts],
            times=None if self.times is None else self.times[self.links[firsts]],
        )
        self.notes.append(
            f"There are {len(self.links):,} links between two nodes. The held-out ones are scored against pairs "
            "that are not links, which the split counts too."
        )
        self.load = pair_inputs.Load(
            pair_inputs.graph_of(self.encoded, known), len(rows) * (1 + NEGATIVES), FOLDS, 1, STEPS
        )
        self._drawn = functools.lru_cache(1)(self._draw)

    def arrays(self) -> list[Any]:
        encoded = self.encoded
        return [encoded.pairs, encoded.x, encoded.row_features, encoded.row_relations, self.splitter.parts, self.times]

    def resolved(self, settings: Settings) -> Settings:
        return self.load.resolved(settings, dropout=0.1, weight_decay=0.0)

    def split(self, seed: int) -> Split:
        pairs, parts, is_link, *_ = self._drawn(seed)
        names = pair_inputs.pair_names(self.encoded.linked, pairs) | {"link": np.where(is_link, "1", "0").tolist()}
        return Split(seed, self.splitter.how, {name: parts == number for number, name in enumerate(PARTS)}, names)

    def _draw(self, seed: int) -> Drawn:
        masks = self.splitter.masks(np.zeros((self.twins.max() + 1, 1)), [], seed, SHARES)
        parts = np.select([masks[name] for name in PARTS], range(len(PARTS)), -1)[self.twins]
        links, others = self.encoded.pairs[self.links], self.others
        if self.times is not None:
            others = others[self.times[others] < self.times[self.links[parts > 0]].min()]
        rows, of_rows = np.concatenate([self.links, others]), np.pad(parts, (0, len(others)), constant_values=-1)
        edge_masks = {name: of_rows == number for number, name in enumerate(PARTS)}
        data = dataclasses.replace(pair_inputs.graph_of(self.encoded, rows), edge_masks=edge_masks)

        visible, random = self.encoded.pairs[rows[of_rows <= 0]], np.random.default_rng(seed)
        negatives = [self._negatives(links[parts == part], visible, random) for part in (1, 2)]
        parts = np.concatenate([parts, np.repeat([1, 2], [len(each) for each in negatives])])
        times = None if self.times is None else self.times[rows]
        return Drawn(np.concatenate([links, *negatives]), parts, np.arange(len(parts)) < len(links), data, times)

    def _negatives(self, links: np.ndarray, visible: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """A node without a table is known only by its links, so one with none `visible` must have one held out.

        That would give the links away, so the negatives have such ends just as often, unless the graph is too small.
        """
        linked, edges = self.encoded.linked, self.load.data.graph.edges
        is_unseen = np.array([each.rows is None for each in linked.nodes])[linked.node_types]
        is_unseen[visible] = False
        for kinds in (2 * linked.node_types + is_unseen, linked.node_types):
            if len(pairs := NonLinks(edges, len(kinds), kinds).for_scoring(links, random, self.directed)):
                return pairs
        raise InputError(ALL_LINKED)

    def experiment(self, settings: Settings, split: Split) -> Experiment:
        drawn = self._drawn(split.seed)
        negatives = {name: drawn.pairs[split.masks[name] & ~drawn.is_link] for name in PARTS[1:]}
        batches = LinkBatches(
            drawn.data,
            directed=self.directed,
            times=drawn.times,
            negatives=negatives,
            negatives_per_link=NEGATIVES,
            seed=split.seed,
            **self.load.options(settings),
        )

        def score(model: keras.Model) -> dict[str, Scores]:
            logits, test = self._logits(model, batches, split), split.masks["test"]
            return {"test": _scores(logits[test], drawn.is_link[test])}

        return Experiment(
            title="with the graph",
            new_model=lambda: pair_inputs.new_model(1, settings),
            compile=lambda model: compile_for_links(model, settings.new_optimizer(len(batches))),
            train=batches,
            watch=[self.watch],
            score=score,
        )

    def _logits(self, model: keras.Model, batches: Any, split: Split) -> np.ndarray:
        """For all rows, with NaN for those that are not held out."""
        pairs, parts, *_ = self._drawn(split.seed)
        logits = np.full(len(pairs), np.nan)
        logits[parts > 0] = model.predict(batches.of_pairs(pairs[parts > 0]))[:, 0]
        return logits

    def trial(self, settings: Settings, split: Split, out: Path | None) -> Trial:
        self.fanout, experiment = settings.batching.fanout, self.experiment(settings, split)
        fitted, drawn, test = fit(experiment, settings, split.seed, out), self._drawn(split.seed), split.masks["test"]
        logits, batches = self._logits(fitted.model, experiment.train, split), experiment.train
        rivals = link_scores(batches.visible_view().paths, drawn.pairs[test], batches.source.similarity)

        def held_out(rows: np.ndarray) -> Columns:
            return {"score": score_texts(logits[rows])}

        baselines = {name: _scores(each, drawn.is_link[test]) for name, each in rivals.items()}
        return Trial({MODEL: fitted}, fitted.run, baselines, held_out)

    def predictor(self, first: Trial) -> dict[str, Any]:
        return {"plan": dataclasses.asdict(self.encoded.plan), "time": self.time, "fanout": self.fanout}


def _scores(scored: np.ndarray, is_link: np.ndarray) -> Scores:
    ranking = link_ranking(scored[is_link], scored[~is_link])
    return {MRR: ranking["mrr"], HITS_AT_10: ranking["hits_at_10"]} | scoring.ranking_scores(scored, is_link)
