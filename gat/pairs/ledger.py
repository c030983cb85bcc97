"""Events that are listed under keys, such as nodes, with running sums that can be read as of any moment."""

import numpy as np

from gat.kernels.cpu import native

# In each of four sums, an event's weight falls to 1 / e after so many later events. The last sum does not fade.
RATES = 1 / np.array([32, 512, 8192, np.inf], np.float32)
FADED = 30  # a weight of exp(−30) counts as none. Far smaller floats are slow to compute with
PRIOR = 0.5  # a mean of labels is drawn towards 0, as if by so many more labels


class Ledger:
    """Each key has a run of slots: a blank one, and then one for each of its items in the order of time.

    A key's *state* at a moment is its last slot before then. So all moments share these arrays, and reading one is a
    binary search.

    Args:
        keys, moments: Each item's key and moment. The moments are in order.
        roles: (items, R): a 1 in the column of what an item counts as, such as an event that was sent or received.
        labels: (items, 2, 1 + C): for each direction, a 1 if the item tells a label, and then that label's columns.
    """

    def __init__(
        self, keys: np.ndarray, num_keys: int, moments: np.ndarray, roles: np.ndarray, labels: np.ndarray
    ) -> None:
        sizes, order = np.bincount(keys, minlength=num_keys) + 1, np.argsort(keys, kind="stable")
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.items = np.full(self.starts[-1], -1, np.int32)  # of the slots
        self.items[np.arange(len(keys)) + keys[order] + 1] = order
        self.moments, owners = self.by_slot(moments, -1), np.repeat(np.arange(num_keys), sizes)

        slots, own_roles = np.arange(len(owners)), self.by_slot(roles, 0)
        is_mark = (own_roles > 0) | (self.items < 0)[:, None]
        latest = np.maximum.accumulate(np.where(is_mark, slots[:, None], 0), axis=0)
        first = np.minimum(self.starts[owners] + 1, slots)
        self.marks = self.moments[np.column_stack([latest, first])]  # each role's last moment, and the first; or −1
        self._counts, self._labels = self._running(own_roles), self._running(self.by_slot(labels, 0))

    def by_slot(self, of_items: np.ndarray, blank: int) -> np.ndarray:
        """Returns the items' rows in the order of the slots, with this value in the blank ones."""
        return np.concatenate([of_items, np.full((1, *of_items.shape[1:]), blank, of_items.dtype)])[self.items]

    def states(self, keys: np.ndarray, moments: np.ndarray) -> np.ndarray:
        return search_runs(self.starts, self.moments, keys, moments) - 1

    def totals(self, states: np.ndarray) -> np.ndarray:
        """Returns (P, R): how many items of each role there have been."""
        return self._counts[states, -1]

    def mean_labels(self, states: np.ndarray) -> np.ndarray:
        """Returns the mean of all the labels so far, in each direction."""
        return _means(self._labels[states, -1])

    def activity(self, states: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Returns logs of the fading counts, and how lately each role's last item and the first of all came."""
        counts = self._counts.take(states, axis=0).reshape(len(states), len(RATES) * self._counts.shape[2])
        counts *= _faded(moments - self.moments[states], RATES.repeat(self._counts.shape[2]))
        marks = self.marks.take(states, axis=0)
        return np.hstack([np.log1p(counts) / 2, recentness(moments[:, None] - marks) * (marks >= 0)])

    def labels(self, states: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """Returns the fading means of the labels, in each direction."""
        weights = _faded(moments - self.moments[states], RATES)[:, :, None, None]
        return _means(self._labels.take(states, axis=0) * weights)

    def _running(self, values: np.ndarray) -> np.ndarray:
        """Returns (slots, rates, …): the sums of each key's values up to each slot, as of that slot's moment."""
        sums = np.repeat(values[:, None].astype(np.float32), len(RATES), axis=1)
        if sums.size:
            factors = _faded(np.maximum(np.diff(self.moments, prepend=0), 0), RATES) * (self.items >= 0)[:, None]
            native.call("events.accumulate", factors=factors, sums=sums.reshape(len(sums), len(RATES), -1))
        return sums


def search_runs(starts: np.ndarray, values: np.ndarray, keys: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Returns the first position in each key's run of the `values` that is at least its limit, or the run's end.

    Key k's run is in order, and lies from `starts[k]` to `starts[k + 1]`. To search it alone spares the cache.
    """
    if len(keys) != len(limits) or (len(keys) and not 0 <= keys.min() <= keys.max() < len(starts) - 1):
        raise IndexError("A key has no run.")
    arrays = {"values": values, "keys": keys, "limits": limits}
    arrays = {name: np.ascontiguousarray(each, np.int32) for name, each in arrays.items()}
    native.call("events.search_runs", starts=starts, **arrays, found=(found := np.empty(len(keys), np.int64)))
    return found


def recentness(ages: np.ndarray) -> np.ndarray:
    """Returns 3 for an age of one event, and an eighth less for each doubling of it."""
    return 3 - np.log2(ages.astype(np.float32)) / 8


def _faded(ages: np.ndarray, rates: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(ages.astype(np.float32)[:, None] * rates, FADED))


def _means(sums: np.ndarray) -> np.ndarray:
    means = sums[..., 1:] / (sums[..., :1] + PRIOR)
    return means.reshape(len(sums), np.prod(means.shape[1:]))
