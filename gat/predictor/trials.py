"""One split's training: the networks and their rivals, the choice among them, and the test of what was chosen."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import pyarrow as pa

from gat.predictor import scoring
from gat.predictor.inputs.base import Inputs
from gat.predictor.jobs.base import MAX_JUDGED, Prepared, most_rows
from gat.predictor.judging import NO_ATTENTION, judge_of
from gat.predictor.objective import Prediction
from gat.predictor.rivals.rival import Rival, sampled
from gat.predictor.serving import conformal, novelty
from gat.predictor.serving.novelty import Novelty
from gat.predictor.serving.served import LINK, NETWORK, Served
from gat.predictor.settings import Settings
from gat.predictor.stored import MODEL
from gat.runs.options import Training
from gat.runs.progress import Progress
from gat.runs.report import Run
from gat.runs.scores import Scores, summarise
from gat.runs.settings import changed
from gat.runs.trainer import Experiment, Trainer

# Rows of the table of scores, and entries of a run in the JSON.
ALONE, ONE_NETWORK, ANY_GRAPH = "the network alone", "one network", "without positions, as on a new graph"
WEIGHTS, MARGINS, UNCERTAINTY, STRETCH = "weights", "margins", "uncertainty", "stretch"

Places = Mapping[int, Path | None]  # the folder of each seed that trains a network


class Fitted(NamedTuple):
    run: Run
    model: keras.Model  # with its best weights
    out: Path | None  # the folder of its checkpoint and its best model


class Kept(NamedTuple):
    """One variant's trained networks, and the model that they are a part of."""

    networks: list[Fitted]
    served: Served


@dataclasses.dataclass(frozen=True)
class Trial:
    """The results on one split."""

    kept: dict[str, Kept]  # by the file of the first network. The last is the one whose scores are reported
    run: Run  # the first of its test scores is the main one
    baselines: dict[str, Scores]  # on the test rows: what a sceptic would try
    variants: dict[str, Scores]  # of our other models
    tested: dict[str, Scores]  # of each that is kept
    held_out: pa.Table  # the labels and the predictions of the validation and test rows
    on_test: Prediction
    undefined: Sequence[str]  # a sentence on each main score that the test rows leave undefined
    remarks: Sequence[str]  # any others that a reader of the scores needs


def trial(prepared: Prepared, settings: Settings, places: Places) -> Trial:
    """Trains or resumes a network for each seed, fits the rivals, and tests what the validation rows choose."""
    networks, plain = _networks(prepared, settings, places), _without_attention(prepared, settings, places)
    rivals = _rivals(prepared, inputs := prepared.inputs(settings), min(places))
    unchosen = Served(
        prepared.targets, [], rivals, {}, coverage=settings.serving.coverage, novelty=_novelty(prepared, inputs)
    )
    judge, kept, tested = judge_of(prepared, settings.serving.serve == "best"), {}, {}
    for variant, fitted in networks.items():
        inputs, served = (
            prepared.inputs(settings, variant),
            dataclasses.replace(unchosen, networks=[each.model for each in fitted]),
        )
        served, prediction, baselines = judge.verdict(served, inputs, plain)
        kept[variant], tested[variant] = Kept(fitted, served), judge.scores(prediction)

    on_test, labels = prediction.at(judge.is_tested), prepared.true[prepared.parts == 2]
    scores = {"test": tested[variant], **scoring.scores_apart(on_test, labels, prepared.targets)}
    for name, mask in prepared.stretches().items():
        scores[f"{STRETCH}: {name}"] = judge.scores(prediction, mask[judge.held_out])
    scores[ALONE] = judge.scores(baselines.pop(NETWORK))
    if plain:
        scores[NO_ATTENTION] = judge.scores(baselines.pop(NO_ATTENTION))
    details = {WEIGHTS: served.weights, MARGINS: judge.margins(prediction, baselines)}
    variants = {ANY_GRAPH: tested[MODEL]} if variant != MODEL else {}
    if fitted[1:]:
        variants[ONE_NETWORK] = summarise([each.run.scores["test"] for each in fitted])["mean"]
    return Trial(
        kept=kept,
        run=dataclasses.replace(fitted[0].run, scores=scores, details=details | _uncertainty(served, on_test, labels)),
        baselines={name: judge.scores(each) for name, each in baselines.items()},
        variants=variants,
        tested=tested,
        held_out=prepared.held_out_table(served, inputs, prediction),
        on_test=on_test,
        undefined=scoring.undefined(labels, prepared.targets),
        remarks=prepared.remarks(on_test),
    )


def refitted(prepared: Prepared, settings: Settings, places: Places, chosen: Mapping[str, Kept]) -> dict[str, Kept]:
    """Trains the `chosen` models again on a split that holds nothing out, for as long as suited them before.

    The weights of the blend, the thresholds and the errors stay as they were.
    """
    networks: dict[str, list[Fitted]] = {variant: [] for variant in chosen}
    for variant, earlier in chosen.items():
        for (seed, out), (run, *_) in zip(places.items(), earlier.networks, strict=True):
            experiment = prepared.experiment(settings, seed, variant)
            title = f"{experiment.title} on all labels for {run.best_epoch} epochs"
            experiment = dataclasses.replace(experiment, title=title, average_from=run.best_epoch)
            networks[variant].append(_fit(experiment, settings, seed, out, run.best_epoch))

    inputs, like = prepared.inputs(settings), dict[str, Rival]()
    for _, served in chosen.values():
        like |= {name: rival for name, rival in served.rivals.items() if name in served.members}
    rivals, unusual, kept = _rivals(prepared, inputs, min(places), like), _novelty(prepared, inputs), {}
    for variant, (_, served) in chosen.items():
        # A class that only held-out rows had may have made a third.
        thresholds = [
            each if own.width == 2 else None for each, own in zip(served.thresholds, prepared.targets, strict=True)
        ]
        models, own_rivals = [each.model for each in networks[variant]], {name: rivals[name] for name in like}
        changes: dict[str, Any] = {
            "networks": models,
            "rivals": own_rivals,
            "thresholds": thresholds,
            "novelty": unusual,
        }
        kept[variant] = Kept(networks[variant], dataclasses.replace(served, targets=prepared.targets, **changes))
    return kept


def training(settings: Any, epochs: int | None = None) -> Training:
    return Training(epochs=epochs or settings.fitting.epochs, patience=settings.fitting.patience)


def _networks(prepared: Prepared, settings: Settings, places: Places) -> dict[str, list[Fitted]]:
    """Returns the networks of the first variant, and of any later one that does better on the validation rows."""
    networks, least = {}, np.inf
    for variant in prepared.variants:
        fitted = []
        for seed, out in places.items():
            experiment = prepared.experiment(settings, seed, variant)
            fitted.append(_fit(experiment, settings, seed, out))
        watched = experiment.watch[0]
        loss = -watched.sign * statistics.fmean(
            run.history[run.best_epoch - 1][watched.on_validation] for run, *_ in fitted
        )
        if loss < least:
            networks[variant], least = fitted, loss
    return networks


def _without_attention(prepared: Prepared, settings: Settings, places: Places) -> list[keras.Model]:
    """Returns the same networks with their head alone, for the jobs that show what attention adds."""
    plain, models = changed(settings, layers=0), []
    for seed, out in places.items() if prepared.has_plain_twin else ():
        experiment = prepared.experiment(plain, seed)
        experiment = dataclasses.replace(experiment, title=NO_ATTENTION, score=lambda _: {"test": {}})
        models.append(_fit(experiment, plain, seed, out).model)
    return models


def _fit(experiment: Experiment, settings: Settings, seed: int, out: Path | None, epochs: int | None = None) -> Fitted:
    """Trains or resumes, in a folder within `out` that is named after the experiment's title."""
    out = out and out / experiment.title.replace(" ", "-")
    trainer = Trainer(experiment, training(settings, epochs), settings.saving, settings.devices.distributed)
    return Fitted(trainer.run(seed, out, label=f"seed {seed}, {experiment.title}"), trainer.model, out)


def _rivals(prepared: Prepared, inputs: Inputs, seed: int, like: Mapping[str, Rival] | None = None) -> dict[str, Rival]:
    """Fits all the job's rivals, or those that there is an earlier one to be `like`."""
    contenders, rivals = prepared.contenders(inputs, like or ()), {}
    contenders = contenders if like is None else {name: contenders[name] for name in like}
    with Progress(f"seed {seed}, rivals", len(contenders)) as progress:
        for name, contender in contenders.items():
            judged = sampled(np.flatnonzero(prepared.chooses), min(MAX_JUDGED, most_rows(inputs, contender.view)))
            rows = prepared.to_learn(inputs, contender.view, seed), prepared.as_rows(inputs, contender.view, judged)
            rivals[name] = Rival.fit(contender, *rows, prepared.targets, seed, like[name] if like else None)
            progress.advance(1)
    return rivals


def _novelty(prepared: Prepared, inputs: Inputs) -> Novelty | None:
    if LINK in prepared.targets:
        return None
    return Novelty.of(inputs.profiles(prepared.rows[sampled(np.flatnonzero(prepared.parts == 0), novelty.MAX_ROWS)]))


def _uncertainty(served: Served, prediction: Prediction, labels: np.ndarray) -> dict[str, dict[str, float]]:
    """Returns, for each label, how the intervals or sets and any threshold did on the test rows."""
    found = {}
    errors = conformal.errors(prediction, labels, served.targets)
    for number, target in enumerate(served.targets if served.errors else ()):
        limit, known, own = conformal.limit(served.errors[number], served.coverage), np.isfinite(labels[:, number]), {}
        if limit < np.inf and known.any():
            own["coverage"] = float(
                np.mean(errors[number] <= min(limit, 1) if target.classes else errors[number] <= limit)
            )
            if target.classes:
                own["set_size"] = float(conformal.sets(prediction.at(known), number, limit).sum(axis=1).mean())
            else:
                own["width"] = 2 * limit
        if (threshold := served.thresholds[number]) is not None:
            own |= scoring.at_threshold(prediction.values[known, number], labels[known, number], target, threshold)
        found[f"{UNCERTAINTY}: {target.column}"] = own
    return found
