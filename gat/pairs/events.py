"""A graph of dated events, as it stood at any moment.

A *moment* is the number of entries that are strictly earlier than some time, so it has no unit and no origin. An entry
is an event, or the arrival of an event's label where labels come late. A question is a row of (source, target, moment).
"""

from typing import Any, NamedTuple

import numpy as np

from gat.kernels.cpu import native
from gat.pairs.ledger import Ledger, recentness, search_runs
from gat.pairs.negatives import codes_of
from gat.pairs.paths import ranks_in_groups

SENT, RECEIVED, CONTEXT = range(3)  # the roles of a `Ledger`
WALK_WIDTH, WALK_COLUMNS = 16, 5


class Earlier(NamedTuple):
    """The latest events of some nodes' states. Each array has a row for each of those events."""

    owners: np.ndarray  # positions among the states
    rows: np.ndarray  # among the edges
    partners: np.ndarray  # the other end
    partner_states: np.ndarray  # that end's state just after the event
    features: np.ndarray


class EventLog:
    """Lists each entry under both its ends, and under its pair both ways round. All that it says is from earlier ones.

    Args:
        edges, times: Each event's source and target, and its time.
        context: Marks the events of another kind, which are counted apart. None says that there is no such kind.
        labels: (E, C) floats, with NaN where one is missing. There may be no columns.
        label_delay: How long after its event a label arrives.
        ties: Numbers that put the events of one time in an order.
    """

    def __init__(
        self,
        edges: np.ndarray,
        num_nodes: int,
        times: np.ndarray,
        context: np.ndarray | None,
        labels: np.ndarray,
        label_delay: Any,
        ties: np.ndarray,
    ) -> None:
        self.edges, self.num_nodes, is_known = edges, num_nodes, ~np.isnan(labels).all(axis=1)
        rows = np.arange(len(edges))
        if label_delay:
            rows, times = np.append(rows, rows[is_known]), np.append(times, times[is_known] + label_delay)
        is_arrival = np.arange(len(rows)) >= len(edges)
        order = np.lexsort((ties[rows], is_arrival, times))
        self.times, rows, is_arrival = times[order], rows[order], is_arrival[order]
        self.in_order = rows[~is_arrival]  # the events' rows, from the earliest
        self.moments = self.moments_at(times[: len(edges)])  # of the rows

        # Entry i makes the items 2i, for its source, and 2i + 1, for its target.
        owners, partners, moments = (
            edges[rows].ravel(),
            edges[rows, ::-1].ravel(),
            self.moments_at(self.times).repeat(2),
        )
        roles = _roles(is_arrival, None if context is None else context[rows])
        told = _told(labels[rows], is_known[rows] & (is_arrival == bool(label_delay)))
        codes = codes_of(np.stack([owners, partners], axis=1), num_nodes, directed=True)
        codes, pair_numbers = np.unique(codes, return_inverse=True)
        self._pair_starts = np.searchsorted(codes, np.arange(num_nodes + 1) * num_nodes)  # of each node's pairs
        self._pair_partners = np.append(codes % num_nodes, -1).astype(np.int32)
        self.nodes = Ledger(owners, num_nodes, moments, roles, told)
        self.pairs = Ledger(pair_numbers, len(codes), moments, roles, told)
        self._everyone = Ledger(np.zeros(len(owners), int), 1, moments, roles, told) if labels.shape[1] else None
        self.num_roles, self._after = roles.shape[1], self.nodes.states(owners, moments + 1).astype(np.int32)

        # The rest has a row for each of the nodes' slots, so that a node's latest events are read together.
        by_slot, is_first_meeting = self.nodes.by_slot, np.zeros(len(owners), bool)
        is_first_meeting[self.pairs.items[self.pairs.starts[:-1] + 1]] = True
        self._summaries = self._summarised(by_slot(is_first_meeting, 0))
        self.partners = by_slot(np.where(is_arrival.repeat(2), -1, partners), -1).astype(np.int32)
        partner_states = self._after[np.arange(len(owners)) ^ 1]
        self._entries = by_slot(np.column_stack([rows.repeat(2), partners, partner_states]).astype(np.int32), 0)
        columns = [
            is_first_meeting[:, None],
            roles,
            told.reshape(len(owners), told[0].size),
            self.summaries(partner_states),
        ]
        self._described = by_slot(np.hstack(columns, dtype=np.float32), 0)

    @property
    def now(self) -> int:
        """The moment just after the last event."""
        return int(np.searchsorted(self.times, self.times[self.moments.max()], "right")) if len(self.edges) else 0

    def moments_at(self, times: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.times, times).astype(np.int32)

    def questions(self, rows: np.ndarray) -> np.ndarray:
        """Returns (P, 3): each of these events' ends, and its own moment."""
        return np.column_stack([self.edges[rows], self.moments[rows]])

    def pair_states(self, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the positions of the pairs that have met before their moment, their states, and their blank slots."""
        sources, targets = asked[:, 0], asked[:, 1]
        numbers = search_runs(self._pair_starts, self._pair_partners, sources, targets)
        found = np.flatnonzero((numbers < self._pair_starts[sources + 1]) & (self._pair_partners[numbers] == targets))
        states, blanks = self.pairs.states(numbers[found], asked[found, 2]), self.pairs.starts[numbers[found]]
        has_met = states > blanks
        return found[has_met], states[has_met], blanks[has_met]

    def last_sent(self, asked: np.ndarray) -> np.ndarray:
        """Returns the moment at which each source last reached its target, or −1 if it has not."""
        (found, states, _), moments = self.pair_states(asked), np.full(len(asked), -1)
        moments[found] = self.pairs.marks[states, SENT]
        return moments

    def pair_features(self, asked: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the blocks of features that a head reads, by what they describe."""
        sources, targets, moments = asked.T
        is_new_run = np.append(True, (sources[1:] != sources[:-1]) | (moments[1:] != moments[:-1]))[: len(asked)]
        runs, firsts = np.cumsum(is_new_run) - 1, np.flatnonzero(is_new_run)  # a run shares its source's features
        of_runs, of_targets = self.nodes.states(sources[firsts], moments[firsts]), self.nodes.states(targets, moments)
        found, states, _ = self.pair_states(asked)

        def of_pairs(rows: np.ndarray) -> np.ndarray:
            every = np.zeros((len(asked), rows.shape[1]), np.float32)
            every[found] = rows
            return every

        last = self.pairs.items[states]
        since = [of_runs[runs[found]] - self._after[last], of_targets[found] - self._after[last ^ 1]]
        meetings = np.column_stack([self.pairs.activity(states, moments[found]), 2 / np.log2(2 + np.transpose(since))])
        blocks = {
            "pair": of_pairs(meetings),
            "walks": self._walks(asked),
            "source": self._of_end(of_runs, moments[firsts]).take(runs, axis=0),
            "target": self._of_end(of_targets, moments),
        }
        if self._everyone:
            blocks["pair labels"] = of_pairs(self.pairs.labels(states, moments[found]))
            blocks["source labels"] = self.nodes.labels(of_runs[runs], moments)
            blocks["target labels"] = self.nodes.labels(of_targets, moments)
            blocks["all labels"] = self._everyone.labels(self._everyone.states(0 * sources, moments), moments)
        return blocks

    def summaries(self, states: np.ndarray) -> np.ndarray:
        """Returns what does not fade of nodes' states: logs of their events and partners, then their mean labels."""
        return self._summaries.take(states, axis=0)

    def _summarised(self, is_first_meeting: np.ndarray) -> np.ndarray:
        met, slots, starts = np.cumsum(is_first_meeting), np.arange(len(is_first_meeting)), self.nodes.starts
        partners = (met - np.repeat(met[starts[:-1]], np.diff(starts))).astype(np.float32)
        counts = np.column_stack([self.nodes.totals(slots), partners])
        return np.hstack([np.log1p(counts) / 2, self.nodes.mean_labels(slots)])

    def earlier(self, nodes: np.ndarray, states: np.ndarray, most: int) -> Earlier:
        """Returns at most so many of each state's latest entries, or with −1 all.

        An entry's age is counted back from its state's last entry, so that a state means the same at every moment.
        """
        sizes = states - self.nodes.starts[nodes]
        sizes = sizes if most < 0 else np.minimum(sizes, most)
        owners, turns = np.repeat(np.arange(len(states)), sizes), ranks_in_groups(sizes)
        slots = states[owners] - turns
        ages = self.nodes.moments[states].repeat(sizes) - self.nodes.moments[slots]
        features = np.column_stack([recentness(1 + ages) - 2, self._described.take(slots, axis=0)])
        rows, partners, partner_states = self._entries.take(slots, axis=0).T
        return Earlier(owners, rows, partners, partner_states, features)

    def _of_end(self, states: np.ndarray, moments: np.ndarray) -> np.ndarray:
        return np.column_stack([self.nodes.activity(states, moments), self._summaries[states, self.num_roles]])

    def _walks(self, asked: np.ndarray) -> np.ndarray:
        """Returns logs of the weights of walks from each source to its target, by way of nodes' latest partners."""
        found = np.empty((len(asked), WALK_COLUMNS), np.float32)
        native.call(
            "events.walk",
            starts=self.nodes.starts,
            moments=self.nodes.moments,
            partners=self.partners,
            asked=np.ascontiguousarray(asked, np.int32),
            nodes=np.zeros((3, WALK_WIDTH), np.int32),
            ages=np.zeros((3, WALK_WIDTH), np.float32),
            sums=np.zeros((self.num_nodes, WALK_COLUMNS), np.float32),
            reached=np.zeros((WALK_WIDTH + 1) ** 3, np.int32),
            found=found,
        )
        return np.log1p(50 * found) / 2


def _roles(is_arrival: np.ndarray, is_context: np.ndarray | None) -> np.ndarray:
    """Returns each item's role. The arrival of a label has none, since its event has been counted."""
    numbers = np.tile([SENT, RECEIVED], len(is_arrival))
    if is_context is not None:
        numbers[is_context.repeat(2)] = CONTEXT
    numbers[is_arrival.repeat(2)] = -1
    return (numbers[:, None] == np.arange(2 if is_context is None else 3)).astype(np.float32)


def _told(labels: np.ndarray, tells: np.ndarray) -> np.ndarray:
    """Returns the `labels` of a `Ledger`, given those of the entries and whether each entry tells its own."""
    if not labels.shape[1]:
        return np.zeros((2 * len(labels), 0, 1), np.float32)
    told = np.zeros((2 * len(labels), 2, 1 + labels.shape[1]), np.float32)
    told[::2, SENT] = told[1::2, RECEIVED] = np.column_stack([tells, np.nan_to_num(labels) * tells[:, None]])
    return told
