"""`gat train`: from two tables to a model, and its score beside that of a model without the graph."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import tyro

from gat.encodings import structure
from gat.errors import InputError
from gat.system.files import atomic, check_not_an_input, write_json, write_text
from gat.tables import targets
from gat.tables.dataset import Columns, interpret
from gat.tables.joining import Joined, Reading, join
from gat.tables.table import listed
from gat.tables.writing import as_csv
from gat.tasks.own_graph import objective
from gat.tasks.own_graph.fitting import Fitted, Fitting, fit
from gat.tasks.own_graph.predictor import (
    LOCAL_MODEL,
    MODEL,
    PREDICTIONS,
    TASK,
    Predictor,
    Structure,
    looped,
    with_structure,
)
from gat.training import figures, folder, processes, report
from gat.training.experiment import check_outputs, describe_setup
from gat.training.options import Runs, check_ranges, plain_values
from gat.training.report import Run, Scores, say

# Both `--label a b` and `--label a --label b`.
Names = Annotated[list[list[str]], tyro.conf.UseAppendAction, tyro.conf.arg(metavar="COLUMN [COLUMN ...]")]

FILES = folder.MANIFEST, MODEL, LOCAL_MODEL, PREDICTIONS
BLIND, GUESS = "without the graph", "commonest class or median"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Files:
    edges: Path
    """The edge table: CSV, TSV or space-separated, perhaps gzipped, or Parquet."""
    nodes: Path
    """The node table, with a row for each node."""
    label: Names = dataclasses.field(default_factory=list)
    """The columns to predict; at least one. Rows where they are empty are the ones to predict."""
    out: Path | None = None
    """The folder for the model. By default a new one under weights/."""
    features: Names = dataclasses.field(default_factory=list)
    """The columns to learn from, or `none`. By default all that hold numbers or categories."""
    ignore: Names = dataclasses.field(default_factory=list)
    """Columns not to learn from."""
    label_kind: Literal["auto", "classes", "numbers"] = "auto"
    """`auto` reads text, and whole numbers with few values, as classes."""
    directed: bool = False
    """Messages go only from an edge's first node to its second."""
    structure: bool = False
    """Add structural features even though there are others."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(Runs, Fitting, Reading, Files):
    runs: int = 1
    """How many times to split and train, with consecutive seeds. The first run's model is saved."""
    plot: Path | None = None
    """Write the learning curves to this image file."""


class Trial(NamedTuple):
    run: Run
    models: dict[str, Fitted]  # by file name; the last is the one for this graph
    test: dict[str, Scores]  # of each of those
    references: dict[str, Scores]
    counts: dict[str, int]


def run(parse: Callable[..., Any]) -> None:
    flags = parse(Flags)
    check_ranges(vars(flags))
    flags.check_sampling(flags.layers)
    with processes.joined(flags, cure="Start them all again."):
        if flags.distributed:
            say(processes.share_out(flags.seeds_per_step))
        if processes.is_first(flags):
            _lead(flags)
        else:
            _trials(*_prepare(flags)[:-1])


def _lead(flags: Flags) -> None:
    check_outputs(flags.json, flags.plot)
    place = flags.out or folder.next_free(TASK)
    check_not_an_input(flags.json, flags.edges, flags.nodes, *(place / name for name in FILES))
    _refuse_if_used(place)
    flags, joined, columns, inputs, scaling = _prepare(flags)
    ids = joined.ids.to_pylist()

    with folder.locked(place):
        _refuse_if_used(place)
        trials = _trials(flags, joined, columns, inputs)
        first = trials[0]
        if scaling and LOCAL_MODEL in first.models:
            scaling = dataclasses.replace(scaling, edge_sample=structure.sample_edges(joined.edges, ids))
        predictor = Predictor(
            flags.reading(),
            joined.reading,
            flags.directed,
            columns.features,
            columns.targets,
            scaling,
            first.test,
            joined.relation_names,
        )
        _save(place, flags, predictor, first, ids, columns)
    _report(flags, trials, columns, joined.summary() + columns.notes)


def _prepare(flags: Flags) -> tuple[Flags, Joined, Columns, dict[str, Any], Structure | None]:
    joined, columns = _read(flags)
    labelled = int(np.isfinite(columns.labels).any(axis=1).sum())
    flags = dataclasses.replace(flags, **flags.defaults_for(columns.x, labelled))
    return flags, joined, columns, *_inputs(flags, joined, columns)


def _read(flags: Flags) -> tuple[Joined, Columns]:
    label, features, ignore = (list(itertools.chain(*names)) for names in (flags.label, flags.features, flags.ignore))
    if not label:
        raise InputError("Name the column to predict with --label.")
    joined = join(flags.edges, flags.nodes, flags.reading(), flags.directed, label)
    if not len(joined.edges):
        raise InputError(f"{flags.edges} has no edges under its header.")
    chosen = None if not flags.features else [] if features == ["none"] else features
    columns = interpret(joined, label, chosen, ignore, flags.label_kind)

    say("\n".join([*joined.summary(), *columns.notes]))
    if joined.edge_columns:
        say(f"Left out of the edge table: {listed([column.name for column in joined.edge_columns])}.")
    return joined, columns


def _inputs(flags: Flags, joined: Joined, columns: Columns) -> tuple[dict[str, Any], Structure | None]:
    """The features of each model to try, by its file name."""
    if columns.x.shape[1] and not flags.structure:
        return {MODEL: columns.x}, None
    say("Structural features: degrees, triangles, and each node's place in this graph.")
    ids = joined.ids.to_pylist()
    shapes = structure.shapes(joined.edges, len(ids), flags.directed).astype(np.float64)
    scaling = Structure(shapes.mean(axis=0).tolist(), np.maximum(shapes.std(axis=0), 0.01).tolist())
    places = {MODEL: None, LOCAL_MODEL: structure.places(joined.edges, ids)}
    return {name: with_structure(columns.x, shapes, scaling, each) for name, each in places.items()}, scaling


def _trials(flags: Flags, joined: Joined, columns: Columns, inputs: dict[str, Any]) -> list[Trial]:
    return [_trial(flags, joined, columns, inputs, seed) for seed in flags.seeds]


def _trial(flags: Flags, joined: Joined, columns: Columns, inputs: dict[str, Any], seed: int) -> Trial:
    labels, size = columns.labels, len(columns.labels)
    masks = targets.split(labels, columns.targets, seed)
    counts = {name: int(mask.sum()) for name, mask in masks.items()}
    if seed == flags.seed:
        parts = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        say(f"Split at random: {parts}; {size - sum(counts.values()):,} without a label.")

    def fitted(title: str, x: Any, edges: Any) -> Fitted:
        names = joined.relation_names if len(edges) else None
        graph = looped(edges, joined.relations if names else None, names, size)
        return fit(
            f"seed {seed}, {title}",
            (x, *graph),
            len(names) + 1 if names else None,
            labels,
            columns.targets,
            masks,
            flags,
            seed,
        )

    def score(values: np.ndarray, how: Callable[..., Any] = objective.scores) -> Any:
        return how(np.broadcast_to(values, labels.shape)[masks["test"]], labels[masks["test"]], columns.targets)

    models = {MODEL: fitted("with the graph", inputs[MODEL], joined.edges)}
    if LOCAL_MODEL in inputs:
        local = fitted("with places", inputs[LOCAL_MODEL], joined.edges)
        models |= {LOCAL_MODEL: local} if local.validation_loss < models[MODEL].validation_loss else {}
    test = {name: score(each.prediction.values) for name, each in models.items()}

    guess = objective.usual_values(labels[masks["train"]], columns.targets)
    blind = fitted(BLIND, columns.x, []).prediction.values if columns.x.shape[1] else guess
    references = {BLIND: score(blind), GUESS: score(guess)}
    if LOCAL_MODEL in models:
        references = {"without places, as on a new graph": test[MODEL]} | references
    best = [*models.values()][-1]
    scores = {"test": score(best.prediction.values), **score(best.prediction.values, objective.scores_apart)}
    result = Run(seed, scores, best.stopping.history, best.stopping.best_epoch)
    say(report.one_line(result))
    return Trial(result, models, test, references, counts)


def _refuse_if_used(place: Path) -> None:
    if place.exists() and not place.is_dir():
        raise InputError(f"{place} is a file. Name a folder with --out.")
    for name in FILES:
        if (place / name).exists():
            raise InputError(f"{place} already holds a {name}, which would be lost. Name a new folder with --out.")


def _save(place: Path, flags: Flags, predictor: Predictor, trial: Trial, ids: list[str], columns: Columns) -> None:
    for name, fitted in trial.models.items():
        with atomic(place / name) as scratch:
            fitted.model.save(scratch)
    saved = f"The model is in {place}"
    if len(rows := np.flatnonzero(np.isnan(columns.labels).any(axis=1))):
        prediction = objective.Prediction(*(each[rows] for each in [*trial.models.values()][-1].prediction))
        table = objective.as_columns([ids[row] for row in rows], prediction, columns.targets)
        write_text(place / PREDICTIONS, as_csv(table))
        saved += f", with {PREDICTIONS} for the {len(rows):,} rows that lack a label"
    folder.write_manifest(place, TASK, _settings(flags), predictor=predictor.as_dict())  # last: it marks a whole run
    say(f"{saved}.")


def _settings(flags: Flags) -> dict[str, Any]:
    names = {name: list(itertools.chain(*getattr(flags, name))) for name in ("label", "features", "ignore")}
    return plain_values(vars(flags)) | names


def _report(flags: Flags, trials: list[Trial], columns: Columns, notes: list[str]) -> None:
    runs, first = [trial.run for trial in trials], trials[0]
    references = {
        name: {score: statistics.fmean(trial.references[name][score] for trial in trials) for score in scores}
        for name, scores in first.references.items()
        if all(trial.references.get(name, {}).keys() == scores.keys() for trial in trials)
    }
    title = ", ".join(target.column for target in columns.targets[:3]) + ", …" * (len(columns.targets) > 3)
    if flags.json:
        record: dict[str, Any] = {
            "task": TASK,
            **describe_setup(first.models[MODEL].model),
            "settings": _settings(flags),
        }
        record |= {
            "runs": [each.as_dict() for each in runs],
            **report.summary(runs),
            "references": {"test": references},
        }
        record |= {"nodes": first.counts, "features": [feature.column for feature in columns.features], "notes": notes}
        write_json(flags.json, record)
    if flags.plot:
        figures.save(figures.learning_curves("Learning curves", runs, "label_loss"), flags.plot)
    report.print_table(title, runs, {"test": references})
    if BLIND in references:
        name, value = next(iter(report.summary(runs)["mean"].items()))
        both = [report.number(name, each) for each in (value, references[BLIND][name])]
        what = f"Test {report.TITLES[name]} on {first.counts['test']:,} nodes"
        say(f"{what}: {both[0]} with the graph, {both[1]} without.")
