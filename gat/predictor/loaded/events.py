"""A loaded graph, for a model of events. A prediction sees the events in its tables that are earlier than it."""

import functools
from typing import Any, cast

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.pairs.all_targets import pairs_at_once, with_each_target
from gat.pairs.candidates import MAX_ALL_TARGETS, top_of_each
from gat.pairs.next_targets import SHORT_LIST
from gat.pairs.paths import slices_by_work
from gat.predictor import columns
from gat.predictor.explanation import Explanation
from gat.predictor.inputs.event_rows import EventInputs, event_batches
from gat.predictor.loaded.base import Asked
from gat.predictor.loaded.one_graph import as_pairs
from gat.predictor.loaded.pairs import LoadedPairs
from gat.predictor.serving.served import LINK
from gat.runs.progress import Progress
from gat.tables.encoded import Encoded
from gat.tables.linking import read_pairs
from gat.tables.meaning import Interpreter
from gat.tables.texts import quoted
from gat.tables.timeline import Dated
from gat.tables.times import Clock, read_time


class LoadedEvents(LoadedPairs):
    _inputs: EventInputs
    _keeps_repeats = True

    def _hold(self, encoded: Encoded, new: Encoded) -> None:
        if not encoded.known[: encoded.table_sizes[0]].any():
            raise InputError("The edge table has no event, and the next ones are predicted from those.")
        served = self._restored(encoded, [LINK])
        self._inputs = EventInputs(encoded, functools.partial(event_batches, **self._replay(served)))
        self._served, self._encoded, self._targets = served, encoded, self._inputs.batches.to_rank
        if (first := encoded.row_times[: encoded.table_sizes[0]].min()) > self._clock.first:
            self.notes.append(
                f"These events start at {self._clock.text(first)}, and the training's at "
                f"{self._clock.text(self._clock.first)}. Earlier ones count only if the table has them too."
            )

    def _predict(self, ids: Any = None, pairs: Any = None, top: int | None = None, at: Any = None) -> pa.Table:  # type: ignore[override]
        if (pairs is None) == (top is None) or (top is None and ids is not None):
            raise InputError("Give either --pairs, to score those, or --top, for each source's likeliest next targets.")
        return self._scored(pairs, at) if top is None else self._likeliest(top, ids, self._moment(at))

    def _explain(self, subject: Any, asked: Asked) -> Explanation:
        row = [*self._find_pair(subject, may_loop=True), self._moment(asked.at)]
        if not self._targets.are_possible(np.array([row]))[0]:
            source, target = (self._encoded.linked.names[node] for node in row[:2])
            raise InputError(f"At that time {target} is no possible target of {source}, so the pair has no score.")
        return self._explain_score(self._inputs, row, " → ", "", asked)

    @property
    def _dated(self) -> Dated:
        return cast(Any, self._encoded.plan.timeline).edges[0]

    @property
    def _clock(self) -> Clock:
        return cast(Clock, self._dated.clock)

    def _moment(self, at: Any) -> int:
        log = self._inputs.batches.log
        if at is None:
            return log.now
        time = read_time(at, "--at", self._clock, self._tables.reading)
        if time <= (first := self._encoded.row_times[: self._encoded.table_sizes[0]].min()):
            raise InputError(
                f"No event is earlier than --at: the first is at {self._clock.text(first)}. Give a later time."
            )
        return int(log.moments_at(np.array(time)))

    def _logits(self, asked: np.ndarray) -> np.ndarray:
        return self._served.estimates(self._inputs, asked)[:, 0]

    def _scored(self, given: Any, at: Any) -> pa.Table:
        """A pair with a time of its own is scored as of that time."""
        ends, pairs, table = read_pairs(as_pairs(given), self._encoded.linked, self._tables.reading)
        self.notes += table.notes
        moments = np.full(len(pairs), self._moment(at))
        if table.has(self._dated.column):
            if at is not None:
                raise InputError(
                    f"The pairs have times of their own in {quoted(self._dated.column)}. Drop those, or --at."
                )
            times = self._dated.read(Interpreter.of(table, self._tables.reading), len(pairs))
            moments = self._inputs.batches.log.moments_at(times)
        asked, known = np.column_stack([pairs, moments]), np.flatnonzero((pairs >= 0).all(axis=1))
        possible, logits = known[self._targets.are_possible(asked[known])], np.full(len(pairs), np.nan)
        if count := len(known) - len(possible):
            self.notes.append(
                f"{count:,} pairs get no score: the target was in no earlier event, or is the source itself."
            )
        logits[possible] = self._logits(asked[possible])
        return columns.beside(columns.of_ends(ends), columns.of_scores(logits))

    def _likeliest(self, top: int, ids: Any, moment: int) -> pa.Table:
        """By default the sources are all the nodes of their type that are known by then."""
        linked, targets = self._encoded.linked, self._targets
        kind = linked.layout.end_types[0][0]
        asked = None if ids is None else self._find(ids, kind)
        is_source = (linked.node_types == kind) & (targets.appears < moment)
        sources = np.flatnonzero(is_source) if asked is None else np.unique(asked)
        existing = targets.targets[targets.appears[targets.targets] < moment]
        self._check_size(top, len(sources), len(existing))
        listed = 3 * max(SHORT_LIST, top + 1)
        are_all = len(sources) * len(existing) <= MAX_ALL_TARGETS or len(existing) <= listed
        width = len(existing) if are_all else listed
        if not are_all:
            self.notes.append(
                "There are too many pairs to score all. For each source, its own latest targets are scored, and those "
                "that were reached most or most lately. With --ids for fewer sources, all targets are."
            )
        found = [(np.zeros((0, 2), np.int64), np.zeros(0))]
        with Progress("finding targets", len(sources)) as progress:
            for block in slices_by_work(np.full(len(sources), width), pairs_at_once(width)):
                if are_all:
                    rows = with_each_target(
                        np.column_stack([own := sources[block], np.full(len(own), moment)]), existing
                    )
                    rows = rows[targets.are_possible(rows)]
                else:
                    rows = targets.short_list(sources[block], moment, top)
                if len(rows):
                    kept = top_of_each(rows[:, 0], logits := self._logits(rows), top)
                    found.append((rows[kept, :2], logits[kept]))
                progress.advance(block.stop - block.start)
        pairs, logits = map(np.concatenate, zip(*found, strict=True))
        return self._lists(pairs, logits, asked)
