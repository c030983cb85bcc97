"""An experiment from start to end: its model trained once for each seed, and the scores reported."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
from matplotlib.figure import Figure

from gat.errors import InputError
from gat.runs import checkpoint, figures, folder, outputs, processes, report
from gat.runs.options import Devices
from gat.runs.report import Run, say
from gat.runs.trainer import Experiment, Trainer
from gat.system import gpus


def run_experiment(
    task: str, settings: Any, prepare: Callable[[str, Any], Experiment], always_save: bool = False
) -> None:
    """Trains or evaluates each seed of the experiment that `prepare` returns, and reports the scores.

    `settings` has the groups `run`, `training` and `saving`, and may have `devices`.
    With `always_save`, a run that is given no `--out` makes a folder under weights/.
    """
    devices, evaluating = getattr(settings, "devices", Devices()), settings.saving.evaluate
    with outputs.opened(task, settings, devices, settings.training.implementation, always_save) as output:
        keras.config.set_dtype_policy(settings.training.precision)
        experiment = prepare(task, settings)
        if evaluating and output.plot and experiment.figure is None:
            raise InputError(
                "--evaluate trains nothing, so there are no curves to --plot. Use --resume, which redraws them."
            )
        outputs.check_not_the_dataset(experiment.data, output.json, output.plot)  # it may have been found by its name
        if output.out and experiment.figure:
            folder.check_not_taken(output.out, experiment.figure_name)
        trainer = Trainer(experiment, settings.training, settings.saving, devices.distributed)
        model = trainer.model
        _announce(experiment.title, model)
        if devices.distributed:
            say(processes.share_out(experiment.train.batch_size))

        def evaluate(seed: int, out: Path | None) -> Run:
            assert out is not None
            checkpoint.open_model(out, into=model)
            return Run(seed, experiment.of_run(seed).score(model))

        def draw() -> Figure:
            return experiment.figure(model) if experiment.figure else figures.learning_curves(experiment.title, runs)

        with output.holding():
            runs = output.each_seed(evaluate if evaluating else trainer.run)
        report.print_table(experiment.title, runs, experiment.references)
        if output.out and not evaluating:
            say(f"Models and logs are in {output.out}")
            if experiment.figure and not output.plot:
                output = dataclasses.replace(output, plot=output.out / experiment.figure_name)
        details = {"implementation": report.implementation(model), "data": experiment.data}
        output.write(runs, experiment.references, draw, **details)


def _announce(title: str, model: keras.Model) -> None:
    backend, device = keras.backend.backend(), report.device()
    gpu = gpus.default_gpu() if device == "gpu" else None
    name = f" ({gpu.name})" if gpu else ""
    size = f"{model.count_params():,} weights"
    say(f"{title}: {size}, {backend} on the {device.upper()}{name}, {report.implementation(model)} layers")
    if device == "cpu" and (hint := gpus.unused_gpu_hint(backend)):
        say(hint)
