"""What the labels of some edges say of the others."""

import functools

import numpy as np

from gat.pairs.negatives import LinkIndex, codes_of

MAX_COLUMNS = 16  # at most this many columns of the labels become features
PRIOR_EDGES = 3  # a node's mean is drawn towards the overall mean, as if by so many more edges
SWEEPS = 3  # rounds of fitting the senders' and the receivers' biases in turn
FADING_AGES = 0.05, 0.3  # at each of these ages, a label's weight in one recent mean has fallen to 1 / e
RECENT_PRIOR = 0.1  # as `PRIOR_EDGES`, for the recent means


def as_columns(labels: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
    """Returns the labels as (E, C) floats, with NaN where missing or not shown. (E,) integers are classes, from 0."""
    if labels.dtype.kind == "f" or labels.ndim > 1:
        columns = np.where(labels < 0, np.nan, labels) if labels.dtype.kind == "i" else labels
        columns = columns.reshape(len(labels), -1)
    else:
        count = int(labels.max(initial=1)) + 1
        columns = np.where(labels[:, None] < 0, np.nan, labels[:, None] == np.arange(1, min(count, MAX_COLUMNS + 1)))
    return np.where(is_shown[:, None], columns[:, :MAX_COLUMNS], np.nan).astype(np.float32)


class KnownLabels:
    """Makes features from labels. `columns` has a row for each edge, with NaN where a label is missing or hidden."""

    def __init__(self, edges: np.ndarray, columns: np.ndarray, num_nodes: int) -> None:
        self._edges, self._num_nodes, self._known = edges, num_nodes, ~np.isnan(columns)
        counts = np.maximum(self._known.sum(axis=0), 1)
        centred = np.nan_to_num(columns - np.nansum(columns, axis=0, dtype=np.float64) / counts)
        deviations = np.sqrt((centred**2).sum(axis=0) / counts)
        self._values = (centred / np.where(deviations > 1e-6, deviations, 1)).astype(np.float32)

    def edge_features(self) -> np.ndarray:
        """Returns rows for the edges, then their reverses: the label, in that direction's columns, and a known flag."""
        zeros, known = np.zeros_like(self._values), self._known.any(axis=1, keepdims=True)
        return np.block([[self._values, zeros, known], [zeros, self._values, known]])

    def node_features(self) -> np.ndarray:
        """Returns the mean, the bias, the spread and the count of the labels that each node sends, and receives.

        A node's bias is its mean once the biases of the other ends have been subtracted.
        """
        columns = []
        for values, known in zip(self._values.T, self._known.T, strict=True):
            values, ends = values[known], np.ascontiguousarray(self._edges[known].T, np.intp)
            weights = [np.bincount(end, minlength=self._num_nodes) + PRIOR_EDGES for end in ends]
            biases = [np.zeros(self._num_nodes)] * 2
            for side in (1, 0) * SWEEPS:
                rest = values - biases[1 - side][ends[1 - side]]
                biases[side] = np.bincount(ends[side], rest, self._num_nodes) / weights[side]
            for end, weight, bias in zip(ends, weights, biases, strict=True):
                mean = np.bincount(end, values, self._num_nodes) / weight
                squares = np.bincount(end, (values - mean[end]) ** 2, self._num_nodes)
                columns += [mean, bias, np.sqrt((squares + PRIOR_EDGES) / weight) - 1]
        any_known = self._edges[self._known.any(axis=1)]
        columns += [np.log1p(np.bincount(end, minlength=self._num_nodes)) / 2 for end in any_known.T]
        return np.column_stack(columns).astype(np.float32)

    def recent_features(self, ages: np.ndarray) -> np.ndarray:
        """Returns each node's means of the labels that it sends and receives, with older labels weighing less."""
        columns = []
        for weights in (np.exp(-ages / span) for span in FADING_AGES):
            for values, known in zip(self._values.T, self._known.T, strict=True):
                for end in self._edges.T:
                    total = np.bincount(end, weights * known, self._num_nodes) + RECENT_PRIOR
                    columns.append(np.bincount(end, weights * values, self._num_nodes) / total)
        return np.column_stack(columns).astype(np.float32)

    def pair_features(self, pairs: np.ndarray) -> np.ndarray:
        """Returns the mean label of the edges u → v and of the edges v → u, and whether there are any."""
        index, means = self._means_by_pair
        return np.hstack([means[index.rows_of(way)] for way in (pairs, pairs[:, ::-1])])

    @functools.cached_property
    def _means_by_pair(self) -> tuple[LinkIndex, np.ndarray]:
        """Returns an index of the pairs with known labels, and a row for each. A last row of zeros serves the rest."""
        rows = np.flatnonzero(self._known.any(axis=1))
        codes, group = np.unique(codes_of(self._edges[rows], self._num_nodes, directed=True), return_inverse=True)
        sums = np.column_stack([np.bincount(group, each, len(codes)) for each in self._values[rows].T])
        means = np.column_stack([sums / np.bincount(group)[:, None], np.ones(len(codes))])
        pairs = np.stack(np.divmod(codes, self._num_nodes), axis=1)
        index = LinkIndex(pairs, self._num_nodes, np.arange(len(pairs)), directed=True)
        return index, np.vstack([means, np.zeros(means.shape[1])]).astype(np.float32)
