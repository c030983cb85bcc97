"""Which nodes an event may go to next, some wrong ones to learn from, and two simple rules for choosing."""

from typing import NamedTuple

import numpy as np

from gat.pairs.events import RECEIVED, EventLog
from gat.pairs.ledger import search_runs
from gat.pairs.negatives import distinct_pairs

# The wrong targets of a training event: its source's latest partners, and then so many draws of each kind.
LATEST, OWN, LATELY, POPULAR, UNIFORM = 8, 6, 6, 3, 8
MOST_CANDIDATES = 1 + LATEST + OWN + LATELY + POPULAR + UNIFORM
LATELY_WITHIN = 256  # events
SHORT_LIST = 256  # of a source's own entries, and as many of the nodes that were reached most, and most lately


class Drawn(NamedTuple):
    """Some events, each followed by wrong targets for it."""

    asked: np.ndarray  # (P, 3)
    is_true: np.ndarray
    weights: np.ndarray  # how many of the event's wrong targets each one stands for
    owners: np.ndarray  # positions among the events


class NextTargets:
    """A node can be a target once it has been in an event, or once the moments pass the one at which it is `announced`.

    Any other node is known only from a later event, and to rank it would be to know the future. A source can be its own
    target once it has been so before. `rows` are the events whose targets are predicted.
    """

    def __init__(self, log: EventLog, rows: np.ndarray, is_target: np.ndarray, announced: np.ndarray) -> None:
        self._log, self.targets, self._reached = log, np.flatnonzero(is_target), log.edges[rows, 1].astype(np.int64)
        self._moments, self._by_target = log.moments[rows], np.argsort(self._reached, kind="stable").astype(np.int32)
        self._target_starts = np.searchsorted(self._reached[self._by_target], np.arange(log.num_nodes + 1))
        starts, never = log.nodes.starts, len(log.times) + 1
        has_events, firsts = np.diff(starts) > 1, np.minimum(starts[:-1] + 1, starts[-1] - 1)
        first_moments = np.where(has_events, log.nodes.moments[firsts], never)
        self.appears = np.minimum(announced, first_moments)
        self._joins = np.where(is_target, self.appears, never)
        turns = np.where(
            announced < first_moments, 0, log.nodes.items[firsts]
        )  # so that the nodes' numbers do not matter
        self._by_joining = self.targets[np.lexsort((turns[self.targets], self._joins[self.targets]))]
        self._joined = self._joins[self._by_joining]

    def are_possible(self, asked: np.ndarray) -> np.ndarray:
        is_possible, loops = self._joins[asked[:, 1]] < asked[:, 2], np.flatnonzero(asked[:, 0] == asked[:, 1])
        is_possible[loops] &= self._log.last_sent(asked[loops]) >= 0
        return is_possible

    def rules(self, asked: np.ndarray) -> dict[str, np.ndarray]:
        """Recency puts the source's own targets first, and within those and the rest the one that was reached last."""
        log = self._log
        own, states = log.last_sent(asked), log.nodes.states(asked[:, 1], asked[:, 2])
        recency = np.where(own >= 0, len(log.times) + own, log.nodes.marks[states, RECEIVED])
        return {"recency": recency, "popularity": log.nodes.totals(states)[:, RECEIVED]}

    def drawn(self, events: np.ndarray, random: np.random.Generator) -> Drawn:
        """Draws wrong targets for (Q, 3) events, mostly those that are hard to tell from the right one.

        Each weighs 1 over its chance of being drawn, so a loss over these is on average the loss over all targets.
        """
        log, sources, moments = self._log, events[:, 0], events[:, 2]
        states, blanks = log.nodes.states(sources, moments), log.nodes.starts[sources]
        past, existing = (np.searchsorted(each, moments) for each in (self._moments, self._joined))
        lately = np.maximum(past - LATELY_WITHIN, 0)

        def draw(nodes: np.ndarray, low: np.ndarray, high: np.ndarray, count: int) -> np.ndarray:
            places = low[:, None] + (random.random((len(events), count)) * (high - low)[:, None]).astype(np.int64)
            return np.where((high > low)[:, None], nodes.take(places, mode="clip"), -1)

        latest = self._latest_partners(states, blanks, LATEST)
        draws = [draw(log.partners, blanks + 1, states + 1, OWN), draw(self._by_joining, 0 * past, existing, UNIFORM)]
        draws += [draw(self._reached, lately, past, LATELY), draw(self._reached, 0 * past, past, POPULAR)]
        owners, asked = self._possible(events, np.hstack([latest, *draws]))
        is_wrong = log.last_sent(np.add(asked, [0, 0, 1])) != asked[:, 2]  # the source may reach several at one time
        owners, asked = owners[is_wrong], asked[is_wrong]

        met, pair_states, pair_blanks = log.pair_states(asked)
        own_share = np.zeros(len(asked))
        own_share[met] = (pair_states - pair_blanks) / (states - blanks)[owners[met]]
        missed = (1 - own_share) ** OWN * (1 - 1 / existing[owners]) ** UNIFORM
        missed *= (1 - self._share(asked[:, 1], lately[owners], past[owners])) ** LATELY
        missed *= (1 - self._share(asked[:, 1], 0 * owners, past[owners])) ** POPULAR
        missed[(latest[owners] == asked[:, 1:2]).any(axis=1)] = 0

        true = np.flatnonzero(self.are_possible(events))
        order = np.argsort(owners := np.append(true, owners), kind="stable")
        weights = np.append(np.ones(len(true)), 1 / (1 - missed)).astype(np.float32)
        return Drawn(np.concatenate([events[true], asked])[order], order < len(true), weights[order], owners[order])

    def short_list(self, sources: np.ndarray, moment: int, least: int) -> np.ndarray:
        """Returns (P, 3): each source with its latest partners, and with the nodes reached most and most lately."""
        log, count = self._log, max(SHORT_LIST, least + 1)
        existing = self._by_joining[: np.searchsorted(self._joined, moment)]
        states = log.nodes.states(existing, np.full(len(existing), moment))
        orders = (log.nodes.totals(states)[:, RECEIVED], log.nodes.marks[states, RECEIVED])
        common = np.unique([existing[np.argsort(-each, kind="stable")[:count]] for each in orders])
        events = np.column_stack([sources, sources, np.full(len(sources), moment)])
        own = self._latest_partners(log.nodes.states(sources, events[:, 2]), log.nodes.starts[sources], SHORT_LIST)
        return self._possible(events, np.hstack([own, np.tile(common, (len(sources), 1))]))[1]

    def _latest_partners(self, states: np.ndarray, blanks: np.ndarray, count: int) -> np.ndarray:
        """Returns (Q, count): the other ends of each state's last entries, and −1 where it has fewer."""
        return self._log.partners[np.maximum(states[:, None] - np.arange(count), blanks[:, None])]

    def _possible(self, events: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the distinct and possible questions among a row of `targets` for each event, and whose each is."""
        owners, columns = np.nonzero(targets >= 0)
        size = max(len(events), self._log.num_nodes)
        owners, distinct = distinct_pairs(np.stack([owners, targets[owners, columns]], axis=1), size).T
        asked = np.column_stack([events[owners, 0], distinct, events[owners, 2]])
        is_possible = self.are_possible(asked)
        return owners[is_possible], asked[is_possible]

    def _share(self, targets: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Returns the share of the events from number `low` up to `high` that reached each target."""
        before, until = (search_runs(self._target_starts, self._by_target, targets, each) for each in (low, high))
        return (until - before) / np.maximum(high - low, 1)
