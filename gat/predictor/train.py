"""`gat train`: from tables to a model, and its score beside those of simple baselines."""

import dataclasses
import shutil
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.predictor import tuning
from gat.predictor.job import MODEL, Job, Split, Trial, at, beside, module_of
from gat.predictor.settings import Settings
from gat.predictor.stored import HELD_OUT, LOCAL_MODEL, PREDICTIONS, SPLIT, TASK
from gat.runs import checkpoint, figures, folder, outputs, report
from gat.runs.command_line import CommandLine
from gat.runs.report import Run, say
from gat.runs.scores import Scores, summarise
from gat.runs.settings import changed, to_json
from gat.system.files import atomic, check_not_an_input, write_text
from gat.tables.splits import PARTS
from gat.tables.writing import apostrophe_notes, as_csv

RESULTS = MODEL, LOCAL_MODEL, PREDICTIONS, SPLIT, HELD_OUT


def run(command: CommandLine) -> None:
    given = command.parse_recipe({"default": Settings()})
    if given.shape.minutes and given.devices.distributed:
        raise InputError(
            "--minutes searches on one device. Search first, then distribute with the flags that it prints."
        )
    with outputs.opened(TASK, given, given.devices, given.fitting.implementation, always_save=True) as output:
        if out := output.out:
            _check_nothing_is_lost(out, given)
        job: Job = module_of(given.job).read(given)
        say("\n".join(job.notes))
        settings, split = job.resolved(given), job.split(given.run.seed)
        counts = {name: int(mask.sum()) for name, mask in split.masks.items()}
        others = len(split.masks["test"]) - sum(counts.values())
        parts = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        say(f"Split {split.how}: {parts}; {others:,} without a label{' or a part' * bool(given.splitting.split)}.")

        with output.holding(checksum=_checksum(job, out)):
            search = _search(job, given, out) if given.shape.minutes else None
            settings = job.resolved(changed(given, **search["best"])) if search else settings
            if settings.batching.fanout and not given.batching.fanout:
                fanout = " ".join(map(str, settings.batching.fanout))
                say(f"The whole graph would take more than --memory, so it is sampled: --fanout {fanout}")
            trials: list[Trial] = []

            def run_seed(seed: int, seed_folder: Path | None) -> Run:
                own = split if seed == split.seed else job.split(seed)
                trials.append(job.trial(settings, own, seed_folder))
                if seed_folder:
                    _write_split(seed_folder, own, trials[-1])
                return trials[-1].run

            runs = output.each_seed(run_seed)
            baselines = _means([each.baselines for each in trials])
            rivals = _means([each.variants or {} for each in trials]) | baselines
            report.print_table(job.title, runs, {"test": rivals})
            say(verdict(runs, baselines, f"{counts['test']:,} {job.rows}"))
            outputs.write_all(
                lambda: _save(out, settings, job, trials[0]) if out else None,
                lambda: dataclasses.replace(output, settings=settings).write(
                    runs,
                    {"test": rivals},
                    lambda: figures.learning_curves("Learning curves", runs, job.watch),
                    job=given.job,
                    implementation=trials[0].models[MODEL].implementation,
                    features=job.feature_columns,
                    notes=job.notes,
                    search=search,
                    **{job.rows: counts},
                ),
            )


def verdict(runs: list[Run], baselines: dict[str, Scores], tested: str) -> str:
    """The main score, against the best of the baselines."""
    score, ours = next(iter(summarise([each.scores["test"] for each in runs])["mean"].items()))
    line, sign = f"Test {score.heading} on {tested}: {score.text(ours)}.", score.sign
    if not (rivals := {name: each[score] for name, each in baselines.items() if score in each}):
        return line
    name = max(rivals, key=lambda each: sign * rivals[each])
    if sign * rivals[name] < sign * ours:
        return f"{line} The best baseline, {name}, scores {score.text(rivals[name])}."
    outcome = "does as well" if rivals[name] == ours else "wins"
    return f"{line} A simple baseline {outcome}: {name} scores {score.text(rivals[name])}."


def _check_nothing_is_lost(out: Path, settings: Settings) -> None:
    check_not_an_input(settings.run.json, *settings.input_files, *(out / name for name in RESULTS))
    for name in RESULTS:
        check_not_an_input(out / name, *settings.input_files)
        if (out / name).exists() and not folder.has_seeds(out):
            finished = " Its run is finished, and kept no checkpoints." if (out / folder.MANIFEST).exists() else ""
            raise InputError(
                f"{out} already holds a {name}, which would be lost.{finished} Name a new folder with --out."
            )


def _checksum(job: Job, out: Path | None) -> int:
    """Of the data as read. A run in `out` must have the same: other rows would have another split."""
    checksum = 0
    for array in (each for each in job.arrays() if each is not None):
        for part in (array.data, array.indices) if scipy.sparse.issparse(array) else [array]:
            checksum = zlib.crc32(part.tobytes(), checksum)
    if out and folder.read_manifest(out, TASK).get("checksum", checksum) != checksum:
        raise InputError(f"The tables have changed since {out} was started. Restore them, or start a new run.")
    return checksum


def _search(job: Job, given: Settings, out: Path | None) -> dict[str, Any]:
    """A resumed run keeps what its search found."""
    assert out is not None
    if "search" not in (manifest := folder.read_manifest(out, TASK)):
        manifest["search"] = tuning.search_shape(job, given, out)
        folder.update_manifest(out, TASK, search=manifest["search"])
    return manifest["search"]


def _means(by_seed: list[dict[str, Scores]]) -> dict[str, Scores]:
    """Of the rivals that every seed has."""
    shared = [name for name in by_seed[0] if all(name in each for each in by_seed)]
    return {name: summarise([each[name] for each in by_seed])["mean"] for name in shared}


def _write_split(place: Path, split: Split, trial: Trial) -> None:
    parts = np.select([split.masks[name] for name in PARTS], PARTS, "")
    table = beside(split.names, {"split": parts.tolist()})
    write_text(place / SPLIT, as_csv(table))
    rows = np.flatnonzero(split.masks["validation"] | split.masks["test"])
    write_text(place / HELD_OUT, as_csv(beside(at(table, rows), trial.held_out(rows))))


def _save(out: Path, settings: Settings, job: Job, first: Trial) -> None:
    """Writes what `gat predict` reads, the first split, and the predictions for the rows without a label."""
    sources = {name: Path(fitted.out or "", checkpoint.MODEL) for name, fitted in first.models.items()}
    sources |= {name: folder.of_seed(out, settings.run.seed) / name for name in (SPLIT, HELD_OUT)}
    for name, source in sources.items():
        with atomic(out / name) as scratch:
            shutil.copyfile(source, scratch)
    job.save(out)
    saved = f"The model and the split are in {out}"
    if table := first.unlabelled:
        write_text(out / PREDICTIONS, as_csv(table))
        for note in apostrophe_notes(table):
            say(note)
        saved += f", with {PREDICTIONS} for the {len(next(iter(table.values()))):,} rows that lack a label"

    predictor = {"job": settings.job, "reading": dataclasses.asdict(settings.reading), **job.predictor(first)}
    folder.write_manifest(out, TASK, to_json(settings), predictor=predictor)  # last: it marks a finished run
    if LOCAL_MODEL not in first.models:  # a shorter run in this folder may have kept one
        (out / LOCAL_MODEL).unlink(missing_ok=True)
    say(f"{saved}.")
