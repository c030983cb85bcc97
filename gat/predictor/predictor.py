"""One object that learns from tables, predicts for later ones, and is saved and loaded."""

import copy
import os
from pathlib import Path
from typing import Any, Self

import keras

from gat.errors import InputError
from gat.ops import choice
from gat.predictor import training
from gat.predictor.explanation import Explanation
from gat.predictor.keywords import in_keywords, with_keywords
from gat.predictor.loaded.base import ASKING, SUBJECTS, LoadedTables, check_taken
from gat.predictor.loaded.edge_labels import LoadedEdgeLabels
from gat.predictor.loaded.events import LoadedEvents
from gat.predictor.loaded.links import LoadedLinks
from gat.predictor.loaded.nodes import LoadedNodes
from gat.predictor.loaded.whole_graphs import LoadedGraphs, LoadedMolecules
from gat.predictor.results import Results
from gat.predictor.settings import JOBS, TABLES, TAKEN_BY, Settings, Tables, tables_in
from gat.predictor.stored import HELD_OUT, PREDICTIONS, SPLIT, TASK, Stored
from gat.runs import folder as run_folder
from gat.runs import progress, report
from gat.runs.settings import check, flag, from_json, values
from gat.tables import frames
from gat.tables.sources import Frame

LOADED_TYPES: dict[str, type[LoadedTables]] = {
    "nodes": LoadedNodes,
    "events": LoadedEvents,
    "links": LoadedLinks,
    "edge_labels": LoadedEdgeLabels,
    "molecules": LoadedMolecules,
    "graphs": LoadedGraphs,
}
OF_EARLIER_FORMATS = "from_format_2", "duration_ticks"


class Predictor:
    """Learns labels of nodes, edges, molecules or graphs, or missing links, or the next events, from tables.

    A table is a path, or a pandas, Polars or Arrow table. Several tables of nodes or of edges go in a list, or in a
    dictionary whose keys name them. Results come back in the kind of table that was given, and in Arrow's for paths.

    Args:
        verbose: Print what `gat train` and `gat predict` print.
        progress: Show on standard error how long work is getting on.
        **settings: The flags of `gat train`, such as `label="team"`, `links=True`, `time="joined"` or `epochs=200`.
            With `out`, the folder is written as training goes, and `resume=True` continues it.

    Attributes:
        prediction_notes: Sentences on what the last `predict`, `explain` or `on` read, left out or found odd.

    Examples:
        >>> Predictor(label="team", folds=5)
        Predictor(label='team', folds=5), not yet fitted
    """

    def __init__(self, *, verbose: bool = False, progress: bool = True, **settings: Any) -> None:
        if tables := [name for name in TABLES if name in settings]:
            raise InputError(f"Give the tables to `fit`, as in `Predictor(…).fit({tables[0]}=…)`.")
        with_keywords(Settings(), settings)  # so that a slip is named where it was made
        self.verbose, self.progress, self._keywords = verbose, progress, settings
        self.prediction_notes: list[str] = []
        self._finished: Stored | None = None
        self._given: Frame | None = None  # an empty table of the kind that `fit` was given

    def fit(self, edges: Any = None, nodes: Any = None, *, molecules: Any = None, graphs: Any = None) -> Self:
        """Splits the rows, trains, and scores the test rows beside the baselines. Returns this predictor."""
        tables = {"edges": edges, "nodes": nodes, "molecules": molecules, "graphs": graphs}
        with in_keywords(), report.speaking(self.verbose), progress.shown(self.progress):
            settings = with_keywords(Settings(), self._keywords | tables)
            if settings.saving.resume:
                saved = run_folder.saved_settings(settings.run.out or run_folder.latest(TASK), TASK)
                settings = with_keywords(from_json(Settings(), saved), self._keywords | tables)
            _check_no_gap(settings)
            check(settings)
            if settings.run.backend not in (None, keras.backend.backend()):
                raise InputError("Keras has already loaded its backend. Set KERAS_BACKEND before Python starts.")
            self._finished = training.train(settings)
        self._given = next((each for each in tables_in(settings) if isinstance(each, Frame)), None)
        return self

    def on(
        self, edges: Any = None, nodes: Any = None, *, molecules: Any = None, graphs: Any = None, **reading: Any
    ) -> LoadedTables:
        """Reads tables once, and returns them ready to `predict`, `explain`, `embed` and `add` to.

        They are read and encoded as the training's were. A column that cannot mean what it meant then is refused.

        Args:
            **reading: Any of the flags of `gat predict` that say how to read tables, such as `drop_unknown=True`.
                `trust` names columns to use although they are unlike the training's. For edge labels,
                `history=False` leaves out the training's edges.
        """
        stored, keywords = self._stored, reading | {"edges": edges, "nodes": nodes, "molecules": molecules}
        with in_keywords():
            usual = Tables(reading=stored.reading)
            tables = with_keywords(usual, keywords | {"graphs": graphs})
            given = {name for name, value in values(tables).items() if value != values(usual)[name] and value != [[]]}
            check_taken(stored, given, TAKEN_BY | {"history": {"edge_labels"}})
            _check_no_gap(tables)
            for needed in {"molecules": ["molecules"], "graphs": ["graphs", "edges"]}.get(stored.job, ["edges"]):
                if not tables_in(tables, needed):
                    trained = flag(JOBS[stored.job])
                    raise InputError(f"The model was trained with {trained}. Name the table with {flag(needed)}.")
        loaded, self.prediction_notes = LOADED_TYPES[stored.job](stored, tables, self.progress), []
        self._tell(loaded)
        return loaded

    def predict(self, edges: Any = None, nodes: Any = None, **arguments: Any) -> Any:
        """Returns a table with a prediction for each node, edge, molecule or graph, or with links and their scores.

        It takes the arguments of `on`, and those of `LoadedTables.predict`.
        """
        asked = {name: arguments.pop(name) for name in ASKING if name in arguments}
        loaded = self.on(edges, nodes, **arguments)
        found = loaded.predict(**asked)
        self._tell(loaded)
        return found

    def explain(self, edges: Any = None, nodes: Any = None, **arguments: Any) -> Explanation:
        """Returns why the model makes one prediction.

        It takes the arguments of `on`, and those of `LoadedTables.explain`.
        """
        asked = {name: arguments.pop(name) for name in (*SUBJECTS, "top", "layer", "label", "at") if name in arguments}
        return self.on(edges, nodes, **arguments).explain(**asked)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the folder that `gat train` writes, less its checkpoints. Your own rows go into `private/` there."""
        self._stored.write(Path(folder).expanduser(), overwrite)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, verbose: bool = False, progress: bool = True) -> Self:
        """Opens a folder that `save` or `gat train` wrote. `fit` would train a new model with its settings."""
        predictor = cls(verbose=verbose, progress=progress)
        with in_keywords():
            stored = predictor._finished = Stored.read(Path(folder).expanduser())
            if stored.manifest["settings"].get("implementation") != "portable":  # a saved "fused" means "auto"
                choice.choose_early("auto")
            stored.model()
            with stored.reading_record():
                saved, usual = values(from_json(Settings(), stored.manifest["settings"])), values(Settings())
        names = [name for name in saved if saved[name] != usual[name] and name not in (*TABLES, *OF_EARLIER_FORMATS)]
        predictor._keywords = {name: stored.manifest["settings"][name] for name in names}
        return predictor

    @property
    def job(self) -> str:
        """What is predicted: "nodes", "links", "events", "edge_labels", "molecules" or "graphs"."""
        return self._stored.job

    @property
    def settings(self) -> dict[str, Any]:
        """The value of every flag in training, including those that were chosen to suit the data."""
        return copy.deepcopy(self._stored.manifest["settings"])

    @property
    def scores(self) -> dict[str, float]:
        """The test scores by name, the main one first. They are the mean over any seeds and folds."""
        return self._results.summary["mean"]

    @property
    def deviations(self) -> dict[str, float]:
        """Each test score's standard deviation over the seeds and folds, which is 0 for one run."""
        return self._results.summary["std"]

    @property
    def baselines(self) -> dict[str, dict[str, float]]:
        """The test scores of each rival, such as boosted trees, and of each simple rule, by its name."""
        return self._results.baselines

    @property
    def network_scores(self) -> dict[str, float]:
        """The test scores of the network alone, whatever is served."""
        return self._results.network_scores

    @property
    def scores_without_attention(self) -> dict[str, float]:
        """The test scores of the network's head alone, for events, dated labels of edges, and recommendations."""
        return self._results.without_attention

    @property
    def stretches(self) -> dict[str, dict[str, float]]:
        """The scores on each stretch of the test period, for events and for dated labels of edges."""
        return self._results.stretches

    @property
    def weights(self) -> dict[str, float]:
        """The share of the network and of each rival in the saved model, as the validation rows chose."""
        return self._results.weights

    @property
    def lead(self) -> dict[str, Any] | None:
        """The main `score`'s `lead` over the best `baseline`, its 95% `margin`, and whether it is `within_noise`."""
        return self._results.lead

    @property
    def uncertainty(self) -> dict[str, dict[str, float]]:
        """For each label: the test rows' `coverage`, with the intervals' `width` or the mean `set_size`.

        A label of two classes also has its positive class's `threshold`, `precision` and `recall`.
        """
        return self._results.uncertainty

    @property
    def importance(self) -> dict[str, float]:
        """How much worse the test rows' main score gets when each column is shuffled, the most first."""
        return self._results.importance

    @property
    def runs(self) -> list[dict[str, Any]]:
        """Each seed's and fold's scores, epochs and seconds."""
        return self._results.runs

    @property
    def features(self) -> list[str]:
        """The names of the columns that the model reads."""
        return self._results.features

    @property
    def notes(self) -> list[str]:
        """Sentences on what training read, left out and split."""
        return [*self._stored.notes, *self._results.undefined, *self._results.remarks]

    @property
    def split(self) -> Any:
        """A table with each row's part in the saved model's split, or None if the folder has no `private/`."""
        return self._table(SPLIT)

    @property
    def held_out(self) -> Any:
        """A table of the validation and test rows' labels and predictions. With folds, it has all their test rows."""
        return self._table(HELD_OUT)

    @property
    def unlabelled(self) -> Any:
        """A table of predictions for the training tables' rows that lacked a label, or None if none did."""
        return self._table(PREDICTIONS)

    @property
    def model(self) -> keras.Model:
        """The first network. It takes encoded inputs and may be one part of a blend, so use `predict` for tables."""
        return self._stored.model()

    def ranking(self) -> str:
        """Returns the `importance` of the columns as a table in text."""
        sentence, rows = self._results.ranking()
        return (
            f"{sentence}\n{report.rendered(report.listing_table(['column', 'worse by'], rows))}" if rows else sentence
        )

    def __repr__(self) -> str:
        if self._finished:
            return self._results.as_text()
        return f"Predictor({', '.join(f'{name}={value!r}' for name, value in self._keywords.items())}), not yet fitted"

    def _repr_html_(self) -> str | None:
        return self._results.as_html(self._stored.notes) if self._finished else None

    @property
    def _stored(self) -> Stored:
        if self._finished is None:
            raise InputError("This predictor has no model yet. Call `fit`, or open one with `Predictor.load`.")
        return self._finished

    @property
    def _results(self) -> Results:
        with self._stored.reading_record():
            return Results(**copy.deepcopy(self._stored.record["results"]))

    def _table(self, name: str) -> Any:
        table = self._stored.table(name)
        return None if table is None else frames.like(table, self._given)

    def _tell(self, loaded: LoadedTables) -> None:
        self.prediction_notes = [*self.prediction_notes, *loaded.notes]
        if self.verbose:
            report.note(loaded.notes)


def _check_no_gap(flags: Settings | Tables) -> None:
    if any(each is None for each in tables_in(flags)):
        raise InputError("One of the tables in the list is None. Leave it out.")
