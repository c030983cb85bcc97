"""`gat train`: from two tables to a model, and its score beside that of a model without the graph."""

import dataclasses
import itertools
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import tyro

from gat.encodings import structure
from gat.errors import InputError
from gat.system.files import atomic, check_not_an_input, write_text
from gat.tables.dataset import Columns, interpret
from gat.tables.joining import Joined, join
from gat.tables.texts import listed
from gat.tables.writing import apostrophe_notes, as_csv
from gat.tasks.own_graph import objective
from gat.tasks.own_graph.fitting import BLIND, Trial, trial
from gat.tasks.own_graph.predictor import LOCAL_MODEL, MODEL, PREDICTIONS, TASK, Predictor, Structure, with_structure
from gat.tasks.own_graph.settings import Settings
from gat.training import checkpoint, figures, folder, outputs, processes, report
from gat.training.command_line import CommandLine
from gat.training.report import Run, say
from gat.training.scores import Scores, by_name, summarise
from gat.training.settings import to_json

RESULTS = MODEL, LOCAL_MODEL, PREDICTIONS


def run(command: CommandLine) -> None:
    given = command.parse_recipe({"default": Settings(edges=tyro.MISSING, nodes=tyro.MISSING)})
    with outputs.opened(TASK, given, given.devices, always_save=True) as output:
        if out := output.out:
            _check_nothing_is_lost(out, given)
        if given.devices.distributed:
            say(processes.share_out(given.sampling.seeds_per_step))
        joined, columns = _read(given)
        settings = given.resolved(columns.x, num_labelled=int(np.isfinite(columns.labels).any(axis=1).sum()))
        features, scaling = _features(settings, joined, columns)
        trials: list[Trial] = []

        def run_seed(seed: int, seed_folder: Path | None) -> Run:
            trials.append(trial(settings, joined, columns, features, seed, seed_folder))
            return trials[-1].best.run

        with output.holding(checksum=_checksum(joined, columns, out)):
            runs = output.each_seed(run_seed)
            first, rivals = trials[0], _mean_rivals(trials)
            _print_scores(runs, rivals, columns, first.counts["test"])
            outputs.write_all(
                lambda: _save(out, settings, joined, columns, scaling, first) if out else None,
                lambda: dataclasses.replace(output, settings=settings).write(
                    runs,
                    {"test": rivals},
                    lambda: figures.learning_curves("Learning curves", runs, objective.LABEL_LOSS),
                    implementation=first.models[MODEL].implementation,
                    nodes=first.counts,
                    features=[feature.column for feature in columns.features],
                    notes=joined.summary() + columns.notes,
                ),
            )


def _check_nothing_is_lost(out: Path, settings: Settings) -> None:
    check_not_an_input(settings.run.json, settings.edges, settings.nodes, *(out / name for name in RESULTS))
    for name in RESULTS:
        if (out / name).exists() and not folder.has_seeds(out):
            finished = " Its run is finished, and kept no checkpoints." if (out / folder.MANIFEST).exists() else ""
            raise InputError(
                f"{out} already holds a {name}, which would be lost.{finished} Name a new folder with --out."
            )


def _read(settings: Settings) -> tuple[Joined, Columns]:
    label, features, ignore = (
        list(itertools.chain(*names)) for names in (settings.label, settings.features, settings.ignore)
    )
    joined = join(settings.edges, settings.nodes, settings.reading, settings.directed, label)
    if not len(joined.edges):
        raise InputError(f"{settings.edges} has no edges under its header.")
    chosen = None if not settings.features else [] if features == ["none"] else features
    columns = interpret(joined, label, chosen, ignore, settings.label_kind)

    say("\n".join([*joined.summary(), *columns.notes]))
    if joined.edge_columns:
        say(f"Left out of the edge table: {listed([column.name for column in joined.edge_columns])}.")
    return joined, columns


def _features(settings: Settings, joined: Joined, columns: Columns) -> tuple[dict[str, Any], Structure | None]:
    """The features of each model to try, by its file name, and how any structural ones were scaled."""
    if columns.x.shape[1] and not settings.structure:
        return {MODEL: columns.x}, None
    say("Structural features: degrees, triangles, and each node's position in this graph.")
    ids = joined.ids.to_pylist()
    counts = structure.local_counts(joined.edges, len(ids), settings.directed).astype(np.float64)
    scaling = Structure(counts.mean(axis=0).tolist(), np.maximum(counts.std(axis=0), 0.01).tolist())
    positions = {MODEL: None, LOCAL_MODEL: structure.positions(joined.edges, ids)}
    return {name: with_structure(columns.x, counts, scaling, each) for name, each in positions.items()}, scaling


def _checksum(joined: Joined, columns: Columns, out: Path | None) -> int:
    """Of the data as read. A run in `out` must have the same: other rows would have another split."""
    x = columns.x
    arrays = [
        joined.edges,
        joined.relations,
        columns.labels,
        *((x.data, x.indices) if scipy.sparse.issparse(x) else [x]),
    ]
    checksum = 0
    for array in (each for each in arrays if each is not None):
        checksum = zlib.crc32(array.tobytes(), checksum)
    if out and folder.read_manifest(out, TASK).get("checksum", checksum) != checksum:
        raise InputError(f"The tables have changed since {out} was started. Restore them, or start a new run.")
    return checksum


def _mean_rivals(trials: list[Trial]) -> dict[str, Scores]:
    """Of the rivals that every seed has, with the same scores."""
    return {
        name: summarise([each.rivals[name] for each in trials])["mean"]
        for name, scores in trials[0].rivals.items()
        if all(each.rivals.get(name, {}).keys() == scores.keys() for each in trials)
    }


def _print_scores(runs: list[Run], rivals: dict[str, Scores], columns: Columns, num_tested: int) -> None:
    title = ", ".join(target.column for target in columns.targets[:3]) + ", …" * (len(columns.targets) > 3)
    report.print_table(title, runs, {"test": rivals})
    if BLIND in rivals:
        score, mean = next(iter(summarise([each.scores["test"] for each in runs])["mean"].items()))
        both = f"{score.text(mean)} with the graph, {score.text(rivals[BLIND][score])} without"
        say(f"Test {score.heading} on {num_tested:,} nodes: {both}.")


def _save(
    out: Path, settings: Settings, joined: Joined, columns: Columns, scaling: Structure | None, first: Trial
) -> None:
    """Writes what `gat predict` reads, and the predictions for the rows without a label."""
    ids, saved = joined.ids.to_pylist(), f"The model is in {out}"
    for name, fitted in first.models.items():
        assert fitted.out is not None
        with atomic(out / name) as scratch:
            shutil.copyfile(fitted.out / checkpoint.MODEL, scratch)
    if len(rows := np.flatnonzero(np.isnan(columns.labels).any(axis=1))):
        prediction = objective.Prediction(*(each[rows] for each in first.best.prediction))
        table = objective.as_columns([ids[row] for row in rows], prediction, columns.targets)
        write_text(out / PREDICTIONS, as_csv(table))
        for note in apostrophe_notes(table):
            say(note)
        saved += f", with {PREDICTIONS} for the {len(rows):,} rows that lack a label"

    if scaling and LOCAL_MODEL in first.models:
        scaling = dataclasses.replace(scaling, edge_sample=structure.sample_edges(joined.edges, ids))
    predictor = Predictor(
        settings.reading,
        joined.reading,
        settings.directed,
        columns.features,
        columns.targets,
        scaling,
        {name: by_name(fitted.run.scores["test"]) for name, fitted in first.models.items()},
        joined.relation_names,
    )
    folder.write_manifest(out, TASK, to_json(settings), predictor=predictor.as_dict())  # last: it marks a finished run
    if LOCAL_MODEL not in first.models:  # a shorter run in this folder may have kept one
        (out / LOCAL_MODEL).unlink(missing_ok=True)
    say(f"{saved}.")
