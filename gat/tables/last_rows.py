"""A split that holds out each source's last few links."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gat.errors import InputError
from gat.pairs.ages import later_rows
from gat.tables.splits import PARTS, Splitter
from gat.tables.texts import quoted


@dataclasses.dataclass(frozen=True, kw_only=True)
class LastRows(Splitter):
    """A source's last `count` rows are tested on, and as many before them validate, if it has earlier rows still.

    Its rows of one time have no order, so they stay together.
    """

    sources: np.ndarray
    count: int

    @classmethod
    def of(cls, splitter: Splitter, sources: np.ndarray, count: int) -> "LastRows":
        if splitter.times is None:
            raise InputError("--last holds out each source's latest rows. Name the column of their times with --time.")
        return cls(**vars(splitter), sources=sources, count=count)

    @property
    def how(self) -> str:
        assert self.column
        return f"by each source's last {self.count} in {quoted(self.column.name)}"

    def deal(self, labelled: np.ndarray, classes: np.ndarray, seed: int, shares: Sequence[float]) -> list[np.ndarray]:
        assert self.times is not None
        parts = np.zeros(len(self.sources), int)
        for part in (2, 1):
            rows = np.flatnonzero(parts == 0)
            sources = self.sources[rows]
            is_last = later_rows(sources, self.times[rows]) < self.count
            parts[rows[is_last & np.isin(sources, sources[~is_last])]] = part
            if part not in parts:
                raise InputError(
                    f"Split {self.how}, no links are left for the {PARTS[part]} part. That needs a source with more "
                    f"than {2 * self.count} links, at different times. {'Lower' if self.count > 1 else 'Drop'} --last."
                )
        return [parts]

    def describe(self, parts: np.ndarray) -> list[str]:
        count, tested = len(np.unique(self.sources)), len(np.unique(self.sources[parts == 2]))
        line = f"{tested:,} of the {count:,} sources have links enough to be tested on."
        return [f"{line} A source sees only its own earlier links, but all the other sources' that are not held out."]
