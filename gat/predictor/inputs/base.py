"""A job's rows, as its networks and its rivals read them."""

import abc
import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import scipy.sparse

from gat.predictor.rivals.rival import View
from gat.tables.encoder import with_columns
from gat.tables.features import Feature


class Shares(NamedTuple):
    """What was added to one prediction: by each column or group of features, and by each node."""

    columns: dict[str, float]
    nodes: np.ndarray

    @classmethod
    def summed(cls, parts: Sequence[Self], factors: Sequence[float]) -> Self:
        columns: dict[str, float] = collections.defaultdict(float)
        for part, factor in zip(parts, factors, strict=True):
            for name, value in part.columns.items():
                columns[name] += factor * value
        return cls(dict(columns), np.array(factors) @ np.array([part.nodes for part in parts]))


class Inputs(abc.ABC):
    """Training and prediction both read rows through this, so they cannot drift apart.

    `rows` are numbers of nodes, edges or graphs. For links they are (P, 2) pairs of nodes.
    """

    @abc.abstractmethod
    def outputs(self, network: keras.Model, rows: np.ndarray) -> np.ndarray:
        """Returns the network's outputs, with NaN for a row that cannot be predicted."""

    @abc.abstractmethod
    def tables(self, view: View, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        """Yields a rival's table, some rows at a time, with their positions among `rows`. Unusable ones are skipped."""

    @abc.abstractmethod
    def profiles(self, rows: np.ndarray) -> Any:
        """Returns the rows as points, whose distances say how alike the rows are."""

    @abc.abstractmethod
    def sources(self, view: View) -> list[str]:
        """Returns, for each column of a rival's table, the user's column or group of features that it is from."""

    @abc.abstractmethod
    def shuffled(self, source: str, rows: np.ndarray, random: np.random.Generator) -> Self:
        """Returns these inputs with one source's values dealt out at random, so that they say nothing of these rows."""

    @abc.abstractmethod
    def traced(self, network: keras.Model, row: Any, weights: np.ndarray) -> tuple[Shares, float]:
        """Returns the shares in a weighted sum of one row's outputs, and that sum on blank inputs."""

    @abc.abstractmethod
    def spread(self, view: View, row: Any, contributions: np.ndarray) -> np.ndarray:
        """Returns each node's part of the contributions that the columns of a rival's table made to one row."""

    def table(self, view: View, rows: np.ndarray) -> Any:
        """Returns all of a rival's table for these usable rows."""
        pieces = list(self.tables(view, rows))
        if not pieces:
            return np.zeros((0, len(self.sources(view))), np.float32)
        positions, parts = zip(*pieces, strict=True)
        stack: Callable[..., Any] = scipy.sparse.vstack if scipy.sparse.issparse(parts[0]) else np.vstack
        return stack(parts)[np.argsort(np.concatenate(positions))]


def averaging(owners: np.ndarray, members: np.ndarray, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    """Returns the (owners, members) matrix whose product with the members' rows is each owner's mean of its own."""
    return scipy.sparse.csr_array((1 / np.bincount(owners)[owners], (owners, members)), shape)


def by_source(sources: Sequence[str], contributions: Any) -> dict[str, float]:
    """Returns the sum for each source, of contributions with a column for each entry of `sources`."""
    totals: dict[str, float] = collections.defaultdict(float)
    by_column = contributions.sum(axis=0) if contributions.ndim > 1 else contributions
    for source, value in zip(sources, by_column.tolist(), strict=True):
        totals[source] += value
    return dict(totals)


def shared_out(parts: Any, contributions: np.ndarray) -> np.ndarray:
    """Returns each node's share of the columns' contributions, given (nodes, columns) `parts` that sum to the columns.

    A column's contribution goes to the nodes that pull it the way that it went, in proportion to their parts.
    """
    parts = scipy.sparse.csr_array(parts)
    pulls = (parts @ scipy.sparse.diags_array(np.sign(parts.sum(axis=0), dtype=np.float64))).maximum(0)
    totals = pulls.sum(axis=0)
    return pulls @ (contributions / np.where(totals > 0, totals, np.inf))


def with_shuffled(x: Any, sources: Sequence[str], source: str, order: np.ndarray) -> Any:
    """Returns the matrix with the columns of one source in another order of rows."""
    is_chosen = np.array([each == source for each in sources], bool)
    if x is None or not is_chosen.any():
        return x
    if not scipy.sparse.issparse(x):
        return np.where(is_chosen, x[order], x)
    found = scipy.sparse.csr_array(x * ~is_chosen + x[order] * is_chosen)
    found.eliminate_zeros()
    return found


def with_absences(x: Any, features: Sequence[Feature]) -> Any:
    """Returns encoded rows with a column for each feature of categories or text, which is large where it is all zeros.

    An unknown category or text would otherwise lie nearer to every known one than those do to one another.
    """
    absences, start = [np.zeros((x.shape[0], 0))], 0
    for feature in features:
        own = slice(start, start := start + len(feature.names))
        if feature.categories is not None or feature.is_text:
            absences.append((abs(x[:, own]).sum(axis=1) == 0)[:, None] * (2 / feature.scale))
    return with_columns(x, np.hstack(absences))
