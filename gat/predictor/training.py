"""From tables to a finished folder: a split, any search, and a trained model for each seed and fold."""

import dataclasses
import json
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from gat.errors import InputError
from gat.formats.predictor_folders import FORMER_FILES, former
from gat.predictor import columns, page, stored, trials, tuning
from gat.predictor.jobs.base import Job, Prepared
from gat.predictor.jobs.edge_labels import EdgeLabelJob
from gat.predictor.jobs.events import EventJob
from gat.predictor.jobs.graphs import GraphsJob
from gat.predictor.jobs.molecules import MoleculeJob
from gat.predictor.jobs.nodes import SEEDS_PER_STEP, NodeJob
from gat.predictor.jobs.recommendations import link_job
from gat.predictor.objective import Prediction
from gat.predictor.results import Results, mean_of
from gat.predictor.serving import importance
from gat.predictor.settings import Settings, tables_in
from gat.predictor.stored import (
    FILES,
    HELD_OUT,
    LOCAL_MODEL,
    MODEL,
    NOTES,
    PREDICTIONS,
    PRIVATE,
    REPORT,
    SERVED,
    SPLIT,
    TASK,
    TRAINING_ROWS,
    Stored,
)
from gat.predictor.trials import Kept, Trial
from gat.runs import checkpoint, figures, folder, outputs, processes, report
from gat.runs.report import printable, say
from gat.runs.scores import by_name
from gat.runs.settings import changed, to_json
from gat.system.files import check_not_an_input
from gat.tables.splits import PARTS, as_masks
from gat.tables.writing import apostrophe_notes, csv_text, write_table

JOB_TYPES: dict[str, Callable[[Settings], Job]] = {
    "nodes": NodeJob,
    "events": EventJob,
    "links": link_job,
    "edge_labels": EdgeLabelJob,
    "molecules": MoleculeJob,
    "graphs": GraphsJob,
}


class Finished(NamedTuple):
    """One seed and fold."""

    trial: Trial
    held_out: pa.Table  # its validation and test rows, with their names and parts


class Final(NamedTuple):
    """What is saved."""

    prepared: Prepared
    kept: dict[str, Kept]


def train(given: Settings) -> Stored | None:
    """Returns the finished folder, which is a temporary one unless `out` names it. Of several processes, only the
    first has one.
    """
    opened = outputs.opened(TASK, given.without_frames(), given.devices, given.fitting.implementation, False)
    with opened as output, tempfile.TemporaryDirectory() as scratch:
        is_kept = output.out is not None
        if output.out:
            _check_nothing_is_lost(output.out, given)
            _check_seeds_share_a_split(output.out, given)
        elif given.devices.process_id == 0:
            output = dataclasses.replace(output, out=Path(scratch))
        job = JOB_TYPES[given.job](given)
        first = job.prepare(parts := job.deal(given.run.seed)[0], given.run.seed)
        notes = [*first.notes, *job.splitter.notes, _split_note(job, first), *job.splitter.describe(parts)]
        if given.shape.minutes and given.run.runs > 1:
            notes.append("All runs have this one split, so that none is tested on a row that chose the settings.")
        say("\n".join(map(printable, notes)))

        settings, out = first.resolved(given), output.out
        with output.holding(checksum=_checksum(job, first, given, out)):
            search = tuning.search_shape(first, job.watch, given, out) if out and given.shape.minutes else None
            settings = first.resolved(changed(given, **search["best"])) if search else settings
            if settings.batching.fanout and not given.batching.fanout:
                fanout = " ".join(map(str, settings.batching.fanout))
                say(f"The whole graph would take more than --memory, so it is sampled: --fanout {fanout}")
            if settings.devices.distributed:
                say(processes.share_out(settings.batching.batch_size or SEEDS_PER_STEP))
            finished = list(_each_run(job, first, settings, out))
            runs, results = [each.trial.run for each in finished], _results(job, first, finished, settings)
            say(report.unbroken(*results.cells()))
            final = Final(first, finished[0].trial.kept)
            if settings.serving.refit:
                whole = job.prepare(job.all_for_training(), settings.run.seed)
                places = _places(settings, settings.run.seed, None, out)
                final = Final(whole, trials.refitted(whole, settings, places, final.kept))
            say("\n".join(map(printable, results.verdict())))
            details: dict[str, Any] = {
                "job": given.job,
                "implementation": report.implementation(final.kept[MODEL].served.networks[0]),
            }
            details |= {"features": results.features, "notes": notes, "search": search, job.rows: results.counts}
            details |= {"lead": results.lead, "importance": results.importance}
            outputs.write_all(
                lambda: _save(out, settings, job, first, final, finished, results, notes, is_kept) if out else None,
                lambda: dataclasses.replace(output, settings=settings.without_frames()).write(
                    runs,
                    {"test": results.rivals},
                    lambda: figures.learning_curves("Learning curves", runs, job.watch),
                    **details,
                ),
            )
            return Stored.read(out) if out else None


def _each_run(job: Job, first: Prepared, settings: Settings, out: Path | None) -> Iterator[Finished]:
    """An ensemble is one run, with a network for each seed."""
    for seed in settings.run.seeds[:1] if settings.serving.ensemble else settings.run.seeds:
        splits = job.deal(settings.run.seed if settings.shape.minutes else seed)
        for number, parts in enumerate(splits):
            is_first, fold = (seed, number) == (settings.run.seed, 0), number + 1 if splits[1:] else None
            prepared = first if is_first or settings.shape.minutes else job.prepare(parts, seed)
            trial = trials.trial(prepared, settings, _places(settings, seed, fold, out))
            trial.run.fold = fold
            say(report.one_line(trial.run))

            split = _split_table(prepared)
            held_out = columns.beside(split.take(np.flatnonzero(prepared.parts > 0)), trial.held_out)
            if out and (fold or (settings.run.runs > 1 and not settings.serving.ensemble)):
                write_table(split, _place(out / PRIVATE, seed, fold) / Path(SPLIT).name)
                write_table(held_out, _place(out / PRIVATE, seed, fold) / Path(HELD_OUT).name)
            yield Finished(trial if is_first else dataclasses.replace(trial, kept={}), held_out)


def _places(settings: Settings, seed: int, fold: int | None, out: Path | None) -> trials.Places:
    seeds = settings.run.seeds if settings.serving.ensemble else [seed]
    return {each: out and _place(out, each, fold) for each in seeds}


def _place(out: Path, seed: int, fold: int | None) -> Path:
    return folder.of_seed(out, seed) / f"fold-{fold}" if fold else folder.of_seed(out, seed)


def _split_table(prepared: Prepared) -> pa.Table:
    parts = pa.array(PARTS).take(pa.array(prepared.parts, mask=prepared.parts < 0))
    return columns.beside(prepared.names, pa.table({"split": parts}))


def _split_note(job: Job, prepared: Prepared) -> str:
    counts = [f"{mask.sum():,} {name}" for name, mask in as_masks(prepared.parts).items()]
    others = [f"; {count:,} {reason}" for reason, count in prepared.left_out.items() if count]
    which = ", of which the first has" if job.splitter.folds else ":"
    return f"Split {job.splitter.how}{which} {', '.join(counts)}{''.join(others)}."


def _results(job: Job, first: Prepared, finished: list[Finished], settings: Settings) -> Results:
    done = [each.trial for each in finished]
    return Results(
        runs=[trial.run.as_dict() for trial in done],
        title=job.title,
        rows=job.rows,
        how=job.splitter.how,
        counts={name: int(mask.sum()) for name, mask in as_masks(first.parts).items()},
        baselines=mean_of([trial.baselines for trial in done]),
        variants=mean_of([trial.variants for trial in done]),
        features=first.feature_columns,
        undefined=list(dict.fromkeys(line for trial in done for line in trial.undefined)),
        remarks=list(done[0].remarks),
        coverage=settings.serving.coverage,
        positives={each.column: each.positive for each in first.targets if each.positive},
        networks=len(done[0].kept[MODEL].networks),
        is_refitted=settings.serving.refit,
        **_importance(first, settings, done[0]),
    )


def _importance(prepared: Prepared, settings: Settings, trial: Trial) -> dict[str, Any]:
    """Returns the fields of `Results` that rank the columns."""
    variant, (_, served) = list(trial.kept.items())[-1]
    rows, score, score_of = prepared.measure(next(iter(trial.run.scores["test"])))
    sources = prepared.candidates(inputs := prepared.inputs(settings, variant))

    def measured(prediction: Prediction) -> float | None:
        return (found := score_of(prediction)) and score.sign * found

    falls = importance.by_shuffling(served, inputs, rows, sources[: importance.MAX_SOURCES], measured)
    return {"importance": falls, "importance_score": score.name, "unranked": len(sources) - len(falls)}


def _check_nothing_is_lost(out: Path, settings: Settings) -> None:
    further = range(1, settings.run.runs if settings.serving.ensemble else 1)
    for name in [*FILES, *(stored.further_model(each, number) for each in (MODEL, LOCAL_MODEL) for number in further)]:
        check_not_an_input(out / name, *(each for each in tables_in(settings) if isinstance(each, Path)))
        if (out / name).exists() and not folder.has_seeds(out):
            finished = " Its run is finished, and kept no checkpoints." if (out / folder.MANIFEST).exists() else ""
            raise InputError(
                f"{out} already holds a {name}, which would be lost.{finished} Name a new folder with --out."
            )


def _check_seeds_share_a_split(out: Path, settings: Settings) -> None:
    """In format 2, each seed after a search had its own split, and so has trained on the first one's test rows."""
    if settings.from_format_2 and settings.shape.minutes and folder.of_seed(out, settings.run.seed + 1).exists():
        raise InputError(
            f"The later seeds in {out} were tested on rows that its search had seen. A finished model there still "
            "predicts. For a sound score, start a new run."
        )


def _checksum(job: Job, first: Prepared, settings: Settings, out: Path | None) -> int:
    """Returns a checksum of the data. A run in `out` must have the same, as other rows would have another split."""
    checksum = 0
    arrays: list[Any] = [*first.arrays(), job.splitter.groups]
    for array in (each for each in arrays if each is not None):
        for part in (array.data, array.indices) if scipy.sparse.issparse(array) else [array]:
            checksum = zlib.crc32(part.tobytes(), checksum)
    if not out or folder.read_manifest(out, TASK).get("checksum", checksum) == checksum:
        return checksum
    if settings.from_format_2:
        raise InputError(
            f"The tables have changed since {out} was started, or an earlier release split or read them in a way that "
            "is no longer sound. A finished model there still predicts. To train on, start a new run."
        )
    raise InputError(f"The tables have changed since {out} was started. Restore them, or start a new run.")


def _save(
    out: Path,
    settings: Settings,
    job: Job,
    first: Prepared,
    final: Final,
    finished: list[Finished],
    results: Results,
    notes: list[str],
    is_kept: bool,
) -> None:
    """Writes what prediction reads, the report, the first split, and the predictions for the rows without a label."""
    trial, tables = finished[0].trial, {SPLIT: _split_table(first), HELD_OUT: _held_out(finished, settings.run.seed)}
    variant, (_, served) = list(final.kept.items())[-1]
    if (unlabelled := final.prepared.unlabelled_table(served, final.prepared.inputs(settings, variant))) is not None:
        tables[PREDICTIONS] = unlabelled
    files, of_models = _model_files(final)
    files |= {name: csv_text(table).encode() for name, table in tables.items()} | {NOTES: json.dumps(notes).encode()}
    files[REPORT] = page.page(
        results, trial.run, job.watch, trial.on_test, first.true[first.parts == 2], first.targets
    ).encode()
    record: dict[str, Any] = {"job": settings.job, "reading": dataclasses.asdict(settings.reading), "served": of_models}
    record |= final.prepared.record(list(final.kept)) | {"results": dataclasses.asdict(results)}
    record["test"] = {name: by_name(scores) for name, scores in trial.tested.items()}
    record["types"] = {name: {each.name: str(each.type) for each in table.schema} for name, table in tables.items()}
    stored.write_files(out, files)
    folder.write_manifest(out, TASK, to_json(settings.without_frames()), predictor=record)  # last: the run is finished
    if settings.from_format_2:  # its rows lay beside the models
        for name in (each for each in FILES if each != former(each) and former(each) in FORMER_FILES):
            for path in (out / former(name), *out.glob(f"seed-*/{former(name)}")):
                path.unlink(missing_ok=True)
    if is_kept:
        rows = "The split and the held-out predictions"
        if unlabelled is not None:
            rows = f"The split, and {former(PREDICTIONS)} for the {len(unlabelled):,} rows that lack a label,"
        lines = [] if unlabelled is None else apostrophe_notes(unlabelled)
        say("\n".join([*lines, f"The model is in {out}, with its {REPORT}. {rows} are in {out / PRIVATE}."]))


def _model_files(final: Final) -> tuple[dict[str, bytes], dict[str, Any]]:
    """Returns the files that prediction reads, and the manifest's entry on each variant that is served."""
    files, entries, arrays = {}, {}, dict[str, np.ndarray]()
    for variant, (networks, served) in final.kept.items():
        for number, fitted in enumerate(networks):
            files[stored.further_model(variant, number)] = Path(fitted.out or "", checkpoint.MODEL).read_bytes()
        entries[variant], own = served.stored(variant)
        arrays |= own
    archives = final.prepared.archives() | {SERVED: arrays}
    if served.novelty:
        archives[TRAINING_ROWS] = served.novelty.arrays()
    return files | {name: stored.archived(each) for name, each in archives.items()}, entries


def _held_out(finished: list[Finished], seed: int) -> pa.Table:
    """Returns the first run's held-out rows. With folds, it returns every fold's test rows instead."""
    if finished[0].trial.run.fold is None:
        return finished[0].held_out
    tables = []
    for trial, table in (each for each in finished if each.trial.run.seed == seed):
        tested = table.filter(np.array(table["split"]) == "test")
        tables.append(columns.beside(tested, pa.table({"fold": np.full(len(tested), trial.run.fold)})))
    return pa.concat_tables(tables, promote_options="default")  # a fold may lack a class
