"""Seeding and fitting a model. Every command trains through here."""

import dataclasses
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
from matplotlib.figure import Figure

from gat.batching.batcher import Batcher
from gat.engine.collectives import from_first
from gat.runs import report
from gat.runs.checkpoint import Checkpoint, state_of
from gat.runs.options import Saving, Training
from gat.runs.progress import ProgressBar, TensorBoardLog
from gat.runs.report import References, Run, say
from gat.runs.scores import Score, Scores
from gat.runs.stopping import EarlyStopping, WeightAveraging


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment:
    """What a task gives the trainer: its model, its data and its scores."""

    title: str
    new_model: Callable[[], keras.Model]  # returns a model that is neither built nor compiled
    compile: Callable[[keras.Model], None]
    train: keras.utils.PyDataset
    validation: keras.utils.PyDataset | None = None  # by default `train` under its "validation" mask
    watch: Sequence[Score]  # on the validation data, these stop training and pick the weights
    score: Callable[[keras.Model], dict[str, Scores]]  # returns the scores of each set, "test" among them
    references: References = dataclasses.field(default_factory=dict)
    figure: Callable[[keras.Model], Figure] | None = None  # it is drawn instead of the learning curves
    figure_name: str = "predictions.png"  # the figure's file in a run folder
    train_for: Callable[[int], keras.utils.PyDataset] | None = None  # replaces `train` if that depends on the seed
    grace: int = 0  # epochs before patience starts to count
    ties_count: bool = True  # an epoch that equals the best takes its place
    average_from: int | None = None  # keep the mean weights from this epoch on, and do not stop early
    data: str | None = None  # the file read, where it could be one of several
    validate_every: int = 1  # epochs between validations; the first and the last are validated too
    for_seed: Callable[[int], "Experiment"] | None = None  # returns a seed's own experiment, if the splits differ

    def of_run(self, seed: int) -> "Experiment":
        return self.for_seed(seed) if self.for_seed else self


class ReusedModel:
    """One compiled model that serves every seed, so that its steps compile once."""

    def __init__(self, new_model: Callable[[], keras.Model], compile: Callable[[keras.Model], None], data: Any) -> None:
        """The model is built for `data`, which is whatever its `fit` takes."""
        self._new_model, self._data = new_model, data
        self.model = self._built()
        compile(self.model)
        self.model.optimizer.build(self.model.trainable_variables)
        self._fresh_optimizer = _values(self.model.optimizer.variables)

    def restart(self, seed: int) -> keras.Model:
        """Gives the model a seed's initial state. Returns the uncompiled twin that the state was drawn in."""
        # Initializers and dropout draw their seeds from here. Keras's `set_random_seed` would also
        # import TensorFlow, where that is installed, which takes longer than a short run.
        random.seed(seed)
        twin = self._built()
        for variable, value in zip(state_of(self.model), _values(twin.variables) + self._fresh_optimizer, strict=True):
            variable.assign(value)
        return twin

    def _built(self) -> keras.Model:
        model = self._new_model()
        model.build_for(self._data)
        return model


class Trainer(ReusedModel):
    def __init__(
        self, experiment: Experiment, training: Training, saving: Saving | None = None, distributed: bool = False
    ) -> None:
        super().__init__(experiment.new_model, experiment.compile, experiment.train)
        self.experiment, self.training, self.distributed = experiment, training, distributed
        self.saving = saving or Saving()

    def run(
        self, seed: int, out: Path | None = None, label: str = "", callbacks: Sequence[Any] = (), scored: bool = True
    ) -> Run:
        """Trains one seed, or resumes it from the folder `out`, and scores it. The model keeps its best weights."""
        experiment, model, epochs = self.experiment.of_run(seed), self.model, self.training.epochs
        twin = self.restart(seed)
        stopping = EarlyStopping(experiment.watch, self.training.patience, experiment.grace, experiment.ties_count)
        if experiment.average_from:
            stopping = WeightAveraging(experiment.watch, experiment.average_from)
        checkpoint = out and Checkpoint(out, stopping, self.saving.checkpoint_seconds, twin)
        if checkpoint and (note := checkpoint.restore(model)):
            say(note)
        if self.distributed:
            self._follow_first_process(stopping)

        if len(stopping.history) < epochs and not stopping.out_of_patience:
            train = experiment.train_for(seed) if experiment.train_for else experiment.train
            if isinstance(train, Batcher):
                train.seed = seed
            progress = ProgressBar(label or f"seed {seed}", epochs, experiment.watch)
            log, every = out and self.saving.tensorboard and TensorBoardLog(out), experiment.validate_every
            with progress.bar:
                model.fit(
                    train,
                    validation_data=experiment.validation,
                    initial_epoch=len(stopping.history),
                    epochs=epochs,
                    validation_freq=every if every == 1 else [1, *range(every, epochs, every), epochs],
                    callbacks=[each for each in (stopping, checkpoint, progress, log, *callbacks) if each],
                    verbose=0,
                    distribute=self.distributed,
                )
        failure = checkpoint and checkpoint.finish(model)

        model.set_weights(stopping.best_weights)
        run = Run(
            seed,
            experiment.score(model) if scored else {},
            stopping.history,
            stopping.best_epoch,
            experiment.average_from,
        )
        if failure:
            say(report.one_line(run))
            raise failure
        return run

    def _follow_first_process(self, stopping: EarlyStopping) -> None:
        """Takes on the state of the first process, which alone reads the checkpoint."""
        state = state_of(self.model)
        history, arrays = from_first(stopping.history, _values(state) + stopping.best_weights)
        for variable, value in zip(state, arrays, strict=False):
            variable.assign(value)
        for scores in history[len(stopping.history) :]:
            stopping.record(scores)
        stopping.best_weights = arrays[len(state) :]


def _values(variables: list[keras.Variable]) -> list[Any]:
    """Returns copies, because JAX's training step takes over the buffers that it is given."""
    return [keras.ops.convert_to_numpy(variable).copy() for variable in variables]
