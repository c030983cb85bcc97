"""Refusing a loss, a metric or class numbers that would misread a model's outputs."""

from typing import Any

import keras
import numpy as np

from gat.batching.batcher import Batcher
from gat.data.batch import Batch
from gat.engine import kinds, logits
from gat.engine.interface import Model
from gat.engine.output import items_of
from gat.engine.trial import Trial
from gat.errors import InputError
from gat.system import keras_hooks
from gat.system.built_in import is_built_in

WILD_DRAWS, WILD_SCALE = 4, 10.0  # outputs that stay between 0 and 1 under so many draws of such weights are squashed
GROWTH = 100  # makes a last bias large enough to show that nothing squashes it


def check_probabilities(model: Model, batch: Batch) -> None:
    """Refuses logits where probabilities are expected, and probabilities where logits are."""
    objective = model.engine.objective
    if "probabilities" in objective.checks_passed or not kinds.scores_as_compiled(model):
        return
    specs = _output_specs(model, batch)
    metrics = [objective.metrics] if len(items_of(specs)) == 1 else objective.each(objective.metrics, specs)
    names = list(specs) if isinstance(specs, dict) else range(len(items_of(specs)))
    for name, spec, loss, own in zip(
        names, items_of(specs), objective.each(objective.loss, specs), metrics, strict=True
    ):
        number = sorted(names).index(name)  # as Keras flattens the outputs
        if logits.takes_probabilities(loss) and _gives_logits(model, batch, number):
            raise InputError(
                f"The loss {kinds.name_of(loss)} takes probabilities, but the model gives logits. Use a cross-entropy "
                "with `from_logits=True`, or end the model with a softmax or a sigmoid."
            )
        if logits.takes_logits(loss) and _is_squashed(model, batch, number):
            raise InputError(
                f"The loss {kinds.name_of(loss)} takes logits, but the model gives probabilities. Drop its last "
                "softmax or sigmoid, or `from_logits=True`."
            )
        columns = spec.shape[-1] if len(spec.shape) > 1 else 1
        needy = [each for each in keras.tree.flatten(own) if each and logits.expects_probabilities(each.inner, columns)]
        if needy and logits.says_nothing_of_logits(loss) and _gives_logits(model, batch, number):
            raise InputError(
                f"The metric {needy[0].name!r} takes probabilities, but the model's outputs are not between 0 and 1. "
                "Give it `from_logits=True` or a threshold of 0, as in `BinaryAccuracy(threshold=0.0)`."
            )
    objective.checks_passed.add("probabilities")


def check_classes(model: Model, batcher: Batcher, batch: Batch) -> None:
    """Refuses a class number that has no output. JAX would give it a loss of 0."""
    objective = model.engine.objective
    for key, column in batcher.targets.columns.items():
        loss, labels, weights = objective.loss_of(key), column.labels, batcher.weights[key]
        is_sparse = (
            kinds.function_of(loss) is keras.losses.sparse_categorical_crossentropy and loss not in kinds.BY_SHAPE
        )
        if not (is_sparse and labels.size == len(labels) and kinds.scores_as_compiled(model)):
            continue
        specs = _output_specs(model, batch)
        own = objective.each({key: True}, specs).index(True) if isinstance(key, str) else key or 0
        count = items_of(specs)[own].shape[-1]
        counted = labels.reshape(-1)[weights != 0]
        ignored = loss.get_config().get("ignore_class") if isinstance(loss, keras.Loss) else None
        highest = counted[counted != ignored].max(initial=0)
        if highest >= count:
            raise InputError(
                f"The labels have the class {int(highest)}, but the model has {count} outputs. Number the classes from "
                "0, and give the model an output for each."
            )


def _output_specs(model: Any, batch: Batch) -> Any:
    """Returns the model's symbolic outputs, which are worked out once for each `compile`."""
    objective = model.engine.objective
    if objective.output_specs is None:
        if is_built_in(model):  # which spares tracing it
            objective.output_specs = keras.KerasTensor((None, model.output_dim))
        else:
            objective.output_specs = keras_hooks.traced_output(model, batch)
    return objective.output_specs


def _gives_logits(model: Model, batch: Batch, number: int) -> bool:
    """Whether the output leaves 0 to 1, as it stands or once the weights that start at zero have grown either way."""
    if model.gives_logits is not None:
        return model.gives_logits
    trial = Trial(model, batch)
    usual = trial.weights
    for scale in (1, GROWTH, -GROWTH):
        trial.weights = [each * scale if zero else each for each, zero in zip(usual, trial.were_zero, strict=True)]
        if _leaves_zero_to_one(trial.results(batch).outputs[number]):
            return True
    return False


def _is_squashed(model: Model, batch: Batch, number: int) -> bool:
    """Whether the output follows the weights, and yet stays between 0 and 1 whatever they are."""
    if model.gives_logits is not None:
        return not model.gives_logits
    trial, random = Trial(model, batch), np.random.default_rng(0)
    usual = outputs = trial.results(batch).outputs[number]
    for _ in range(WILD_DRAWS):
        if _leaves_zero_to_one(outputs) or np.isnan(outputs).all():
            return False
        trial.weights = [random.normal(0, WILD_SCALE, each.shape).astype(each.dtype) for each in trial.weights]
        outputs = trial.results(batch).outputs[number]
    return not _leaves_zero_to_one(outputs) and not np.array_equal(outputs, usual)


def _leaves_zero_to_one(values: np.ndarray) -> bool:
    return bool((values < -1e-3).any() or (values > 1 + 1e-2).any())
