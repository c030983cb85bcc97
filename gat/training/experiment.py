"""Training a task's model once for each seed, and reporting the scores."""

import contextlib
import dataclasses
import random
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
from matplotlib.figure import Figure

from gat.batching.epochs import Batches
from gat.errors import InputError
from gat.kernels import bridges
from gat.system import hardware, keras_hooks
from gat.system.files import write_json
from gat.training import checkpoint, figures, folder, processes, report
from gat.training.options import Options
from gat.training.progress import ProgressBar, TensorBoardLog
from gat.training.report import Run, Scores, say
from gat.training.stopping import EarlyStopping


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment:
    """All that a task decides."""

    title: str
    new_model: Callable[[], keras.Model]  # built, not compiled
    compile: Callable[[keras.Model], None]
    train: keras.utils.PyDataset
    validation: keras.utils.PyDataset
    watch: tuple[str, ...]  # the validation scores that stop training and pick the weights
    score: Callable[[keras.Model], dict[str, Scores]]  # by set, "test" among them
    references: dict[str, dict[str, Scores]] = dataclasses.field(default_factory=dict)  # by set, then by label
    figure: Callable[[keras.Model], Figure] | None = None  # in place of the learning curves
    figure_name: str = "predictions.png"  # in a run folder
    train_for: Callable[[int], keras.utils.PyDataset] | None = None  # in place of `train`, where it depends on the seed
    grace: int = 0  # epochs before patience starts to count
    data: str | None = None  # the file read, where it could be one of several


class Trainer:
    """One model serves every seed, so that its steps compile once."""

    def __init__(self, experiment: Experiment, options: Options) -> None:
        self.experiment, self.options, self.model = experiment, options, experiment.new_model()
        experiment.compile(self.model)
        self.model.optimizer.build(self.model.trainable_variables)
        self._fresh_optimizer = _values(self.model.optimizer)

    def run(self, seed: int, place: Path | None = None) -> Run:
        stopping = self._train(seed, place)
        return Run(seed, self.experiment.score(self.model), stopping.history, stopping.best_epoch)

    def trained(self, seed: int) -> keras.Model:
        self._train(seed, None)
        return self.model

    def _train(self, seed: int, place: Path | None) -> EarlyStopping:
        """Trains or resumes one seed, and leaves its best weights in the model."""
        experiment, options, model = self.experiment, self.options, self.model
        # Initializers and dropout draw their seeds from here. Keras's `set_random_seed` would also
        # import TensorFlow, where that is installed, which takes longer than training on Cora.
        random.seed(seed)
        spare = experiment.new_model()
        for variable, value in zip(checkpoint.state_of(model), [*_values(spare), *self._fresh_optimizer], strict=True):
            variable.assign(value)

        stopping = EarlyStopping(experiment.watch, options.patience, experiment.grace)
        progress = ProgressBar(f"seed {seed}", options.epochs, experiment.watch)
        saver = place and checkpoint.Checkpoint(place, stopping, options.checkpoint_seconds, spare)
        if saver and (note := saver.restore(model)):
            say(note)
        if distributed := processes.is_distributed(options):
            self._follow_first(stopping)

        done = len(stopping.history)
        if done < options.epochs and not stopping.out_of_patience:
            train = experiment.train_for(seed) if experiment.train_for else experiment.train
            if isinstance(train, Batches):
                train.seed = seed
            callbacks = [stopping, saver, progress, place and options.tensorboard and TensorBoardLog(place)]
            with progress.bar:
                model.fit(
                    train,
                    validation_data=experiment.validation,
                    initial_epoch=done,
                    epochs=options.epochs,
                    callbacks=[each for each in callbacks if each],
                    verbose=0,
                    distribute=distributed,
                )
        if saver:
            saver.finish(model)
        model.set_weights(stopping.best_weights)
        return stopping

    def _follow_first(self, stopping: EarlyStopping) -> None:
        """Takes on the state of the first process, which alone reads the checkpoint."""
        state = checkpoint.state_of(self.model)
        own = [*_values(self.model), *_values(self.model.optimizer), *stopping.best_weights]
        history, arrays = processes.from_first(stopping.history, own)
        for variable, value in zip(state, arrays, strict=False):
            variable.assign(value)
        for scores in history[len(stopping.history) :]:
            stopping.record(scores)
        stopping.best_weights = arrays[len(state) :]


def conduct(task: str, options: Options, prepare: Callable[[Any], Experiment]) -> None:
    options = options.resolved()
    saves = options.out or options.resume or options.saves_by_default
    with processes.joined(options, cure=f"Start them all again{' with --resume' if saves else ''}."):
        if processes.is_first(options):
            _conduct(task, options, prepare, folder.choose(task, options))
        else:
            _conduct(task, dataclasses.replace(options, json=None, plot=None, tensorboard=False), prepare, None)


def _conduct(task: str, options: Options, prepare: Callable[[Any], Experiment], place: Path | None) -> None:
    check_outputs(options.json, options.plot)
    if options.tensorboard and place is None:
        raise InputError("--tensorboard needs a folder for its log. Name one with --out.")
    keras.config.set_dtype_policy(options.precision)
    experiment = prepare(options)
    if options.evaluate and options.plot and experiment.figure is None:
        raise InputError(
            "--evaluate trains nothing, so there are no curves to --plot. Use --resume, which redraws them."
        )

    trainer = Trainer(experiment, options)
    model = trainer.model
    setup = _announce(experiment, model)
    if processes.is_distributed(options):
        say(processes.share_out(experiment.train.batch_size))

    runs = []
    with folder.writing(place, task, options) if place and not options.evaluate else contextlib.nullcontext():
        for seed in options.seeds:
            seed_folder = place and place / f"seed-{seed}"
            if seed_folder and options.evaluate:
                open_model(seed_folder / checkpoint.MODEL, into=model)
                runs.append(Run(seed, experiment.score(model)))
            else:
                runs.append(trainer.run(seed, seed_folder))
            say(report.one_line(runs[-1]))

    report.print_table(experiment.title, runs, experiment.references)
    if place and not options.evaluate:
        say(f"Models and logs are in {place}")
    if options.json:
        record: dict[str, Any] = {"task": task, **setup, "data": experiment.data, "settings": options.as_dict()}
        record |= {"runs": [run.as_dict() for run in runs], **report.summary(runs), "references": experiment.references}
        write_json(options.json, record)
    plot = options.plot or (
        place / experiment.figure_name if place and experiment.figure and not options.evaluate else None
    )
    if plot:
        figures.save(
            experiment.figure(model) if experiment.figure else figures.learning_curves(experiment.title, runs), plot
        )
        say(f"The figure is in {plot}")


def _values(holder: keras.Model | keras.Optimizer) -> list[Any]:
    # Copies: JAX's training step takes over the buffers that it is given.
    return [keras.ops.convert_to_numpy(variable).copy() for variable in holder.variables]


def open_model(path: Path, into: keras.Model | None = None) -> keras.Model:
    """A run's saved model, whose weights also go `into` another."""
    if not path.is_file():
        raise InputError(f"There is no {path} yet. Train it with --resume.")
    try:
        model = keras.saving.load_model(path)
        if into:
            into.set_weights(model.get_weights())
    except (zipfile.BadZipFile, OSError, KeyError, ValueError):
        raise InputError(f"{path} is damaged, or was trained on other data. --resume writes it again.") from None
    return model


def check_outputs(text: Path | None, *images: Path | None) -> None:
    """Fails now, rather than after the training."""
    for image in filter(None, images):
        figures.check_format(image)
    for path in filter(None, (text, *images)):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        path.parent.mkdir(parents=True, exist_ok=True)


def describe_setup(model: keras.Model) -> dict[str, str]:
    backend, device = keras.backend.backend(), bridges.active().device()
    device = "gpu" if device == "cuda" else device
    layers = [layer for layer in keras_hooks.all_layers(model) if hasattr(layer, "choose_implementation")]
    implementation = " and ".join(sorted({layer.choose_implementation() for layer in layers}))
    return {"backend": backend, "device": device, "implementation": implementation}


def _announce(experiment: Experiment, model: keras.Model) -> dict[str, str]:
    setup = describe_setup(model)
    backend, device, implementation = setup.values()
    name = f" ({gpus[0]})" if device == "gpu" and len(set(gpus := hardware.nvidia_gpus())) == 1 else ""
    size = f"{model.count_params():,} weights"
    say(f"{experiment.title}: {size}, {backend} on the {device.upper()}{name}, {implementation} layers")
    if device == "cpu" and (hint := hardware.unused_gpu_hint(backend)):
        say(hint)
    return setup
