"""Tables that have been read and encoded once, and that predict any number of times."""

import abc
import contextlib
import dataclasses
import threading
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple, Self

import pyarrow as pa

from gat.errors import InputError, check_count
from gat.predictor.explanation import Explanation
from gat.predictor.keywords import in_keywords, with_keywords
from gat.predictor.serving import conformal
from gat.predictor.serving.served import Served
from gat.predictor.settings import JOBS, WITH_LABELS, Serving, Tables, flat, tables_in
from gat.predictor.stored import Stored
from gat.runs import progress
from gat.runs.settings import check, flag
from gat.tables import frames
from gat.tables.shifts import Shifts
from gat.tables.sources import Frame
from gat.tables.texts import listed

# The jobs that take each of the arguments of `predict` and of `explain`.
ASKING = {
    "ids": {"nodes", "links", "events", "graphs"},
    "pairs": {"links", "events", "edge_labels"},
    "top": {"links", "events"},
    "at": {"events"},
    "probabilities": WITH_LABELS,
    "coverage": WITH_LABELS,
}
SUBJECTS = {"node": {"nodes"}, "pair": {"links", "events", "edge_labels"}, "row": {"molecules"}, "graph": {"graphs"}}


class Asked(NamedTuple):
    """How to explain."""

    top: int
    layer: int | None
    target: int  # the label's number
    at: Any  # the time, for events


class LoadedTables(abc.ABC):
    """Tables that stay in memory, with a trained model. `Predictor.on` returns one, and threads may share it.

    Attributes:
        notes: Sentences on what the last call read, left out or found unlike the training's.
    """

    _served: Served

    def __init__(self, stored: Stored, tables: Tables, shows_progress: bool) -> None:
        self._stored, self._tables, self._shows_progress = stored, tables, shows_progress
        self._given = next((each for each in tables_in(tables) if isinstance(each, Frame)), None)
        self._lock = threading.RLock()
        self.notes: list[str] = []
        with self._working():
            self._read()

    def predict(
        self,
        *,
        ids: Any = None,
        pairs: Any = None,
        top: int | None = None,
        at: Any = None,
        probabilities: bool = False,
        coverage: float | None = None,
    ) -> Any:
        """Returns the columns of `gat predict`, in the kind of table that was given, or in Arrow's for files.

        By default there is a row for each node, edge, molecule or graph. A few nodes or pairs are computed from their
        surroundings alone, and get what the whole graph would give them.

        Args:
            ids: The nodes or the graphs to predict, in the order wanted. With `top`, the sources to list targets for.
            pairs: For links, events or edge labels, a table of the pairs to predict, or a list of (source, target).
            top: List so many of each source's likeliest new links, or of its likeliest next targets.
            at: For events, a date or number: only earlier events are seen. By default all are.
            probabilities: Add a column with each class's probability.
            coverage: The share of the labels that the intervals or sets should hold. By default the training's.
        """
        asked = {
            "ids": ids,
            "pairs": pairs,
            "top": top,
            "at": at,
            "probabilities": probabilities or None,
            "coverage": coverage,
        }
        asked = {name: value for name, value in asked.items() if value is not None}
        with self._working():
            check_taken(self._stored, asked.keys(), ASKING)
            if top is not None:
                check_count("top", top)
            if coverage is not None:
                check(with_keywords(Serving(), {"coverage": coverage}))
            self._note_what_is_lacking(coverage)
            return frames.like(self._predict(**asked), self._given)

    def embed(self) -> Any:
        """Returns a table with the vector that the model has for each node, molecule or graph."""
        with self._working():
            return frames.like(self._embed(), self._given)

    def explain(
        self,
        *,
        node: Any = None,
        pair: Any = None,
        row: int | None = None,
        graph: Any = None,
        top: int = 10,
        layer: int | None = None,
        label: str | None = None,
        at: Any = None,
    ) -> Explanation:
        """Returns why the model makes one prediction. Give whichever of the first four suits the model.

        Args:
            node: A node's id. Where several types of node have it, write "TYPE:ID".
            pair: The ids of the two ends of a link, an event or an edge.
            row: A molecule's number in its table, from 1.
            graph: A graph's id.
            top: How many columns, nodes and edges to list when the explanation is printed.
            layer: The layer whose attention to show, from 1. By default it is the mean of all.
            label: Of several labels, the one to give reasons for. By default the first.
            at: As for `predict`.
        """
        subjects = {"node": node, "pair": pair, "row": row, "graph": graph}
        with self._working():
            check_taken(self._stored, {name for name, each in subjects.items() if each is not None}, SUBJECTS)
            check_taken(self._stored, set() if at is None else {"at"}, ASKING)
            if subjects[name := subject_of(self._stored)] is None:
                raise InputError(f"Say what to explain, with {flag(name)}.")
            check_count("top", top)
            found = self._explain(subjects[name], Asked(top, layer, self._number_of(label), at))
        tables = {
            name: frames.like(getattr(found, name), self._given) for name in ("prediction", "columns", "nodes", "edges")
        }
        return dataclasses.replace(found, **tables)

    def add(self, *, edges: Any = None, nodes: Any = None) -> Self:
        """Adds new edges and nodes to the graph, and returns it. Only the new tables are read.

        Predictions are then those of all the rows together. Where the model takes several tables of nodes or of edges,
        give a list in their order, with None for any that has no new rows, or a dictionary with the training's
        keys. If a table is refused, the graph stays as it was.
        """
        with self._working():
            self._add(with_keywords(Tables(), {"edges": edges, "nodes": nodes}))
        return self

    @abc.abstractmethod
    def _read(self) -> None: ...

    @abc.abstractmethod
    def _predict(self, **asked: Any) -> pa.Table: ...

    @abc.abstractmethod
    def _embed(self) -> pa.Table: ...

    @abc.abstractmethod
    def _explain(self, subject: Any, asked: Asked) -> Explanation: ...

    def _add(self, tables: Tables) -> None:
        raise InputError("Each molecule or whole graph is predicted alone. Give the new ones to `predict`.")

    def _number_of(self, label: str | None) -> int:
        names = [each.column for each in self._served.targets]
        if label is not None and label not in names:
            raise InputError(f"--label must be one of the model's, {listed(names)}; got {label!r}.")
        return names.index(label) if label else 0

    def _note_what_is_lacking(self, coverage: float | None) -> None:
        served = self._served
        needed = conformal.rows_needed(coverage or served.coverage)
        if (count := min(map(len, served.errors), default=needed)) < needed:
            self.notes.append(
                f"Intervals and sets at this coverage need {needed:,} rows to be set aside, and the training had "
                f"{count:,}. So they are left empty."
            )

    def _shifts(self) -> Shifts:
        """Returns a checker of later columns, whose notes are added to ours."""
        return Shifts(flat(self._tables.trust), self.notes)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock, in_keywords(), progress.shown(self._shows_progress):
            self.notes = []
            yield


def subject_of(stored: Stored) -> str:
    """Returns the name of the argument that says what to explain."""
    return next(name for name, jobs in SUBJECTS.items() if stored.job in jobs)


def check_taken(stored: Stored, given: Set[str], taken_by: Mapping[str, Set[str]]) -> None:
    for name in sorted(given & taken_by.keys()):
        if stored.job not in taken_by[name]:
            raise InputError(f"The model was trained with {flag(JOBS[stored.job])}, so it does not take {flag(name)}.")
