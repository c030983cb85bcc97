"""`GraphModel.predict`, over any batcher, and the compiled step that it shares among threads."""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from gat.batching.batcher import Batcher
from gat.data.batch import Batch
from gat.engine import entry, independence, uses
from gat.engine.feed import check_whole_inputs, indexed
from gat.engine.interface import Model
from gat.engine.nans import explain_nan
from gat.system import keras_hooks
from gat.system.built_in import is_built_in


def predict(model: Model, x: Any, batch_size: int | None, callbacks: Any = None, verbose: Any = 0) -> Any:
    with model.engine.lock:
        batcher = uses.batcher_of(model, x, batch_size=batch_size)
        is_rounded = not isinstance(x, Batcher) and _should_round(model, batcher)
        batcher = batcher.rounded() if is_rounded else batcher
        batches = _prepared_batches(model, batcher)
        first = list(itertools.islice(batches, independence.BATCHES_TRIED))
        if not is_rounded or batcher.size.graph > 1:  # a lone graph is padded only for a model that has passed
            independence.check(model, (batch for batch, _ in first), batcher.levels, training=False)
    if not first:
        return np.zeros((0, getattr(model, "output_dim", 0)), model.variable_dtype)

    if not isinstance(callbacks, keras.callbacks.CallbackList):
        shows_progress = verbose not in (0, "auto")
        sizes = {"verbose": verbose, "epochs": 1, "steps": None}
        callbacks = keras.callbacks.CallbackList(callbacks, False, shows_progress, model, **sizes)
    callbacks.on_predict_begin()
    results = []
    for index, (batch, place) in enumerate(itertools.chain(first, batches)):
        callbacks.on_predict_batch_begin(index)
        outputs = step(model, batch)
        results.append([(rows, place) for rows in keras.tree.flatten(outputs)])
        callbacks.on_predict_batch_end(index, {"outputs": outputs})
    callbacks.on_predict_end()
    assembled = [batcher.assembled(list(parts)) for parts in zip(*results, strict=True)]
    return keras.tree.pack_sequence_as(outputs, assembled) if keras.tree.is_nested(outputs) else assembled[0]


def step(model: Model, batch: Batch) -> Any:
    """Returns the model's outputs on one prepared batch, as NumPy arrays."""
    with model.engine.lock:
        if keras.backend.backend() == "jax":
            outputs = _jax_step(model, batch)
        else:
            outputs = keras.Model.predict_on_batch(model, batch)
    outputs = keras.tree.map_structure(np.array, outputs)
    explain_nan(model, outputs, [batch])
    return outputs


def _prepared_batches(model: Model, batcher: Batcher) -> Any:
    check_whole_inputs(model, batcher)
    type_names = batcher.schema.type_names
    return ((indexed(entry.prepared(model, inputs, type_names)), place) for inputs, place in batcher.to_predict())


def _should_round(model: Model, batcher: Any) -> bool:
    """Whether to pad these graphs to one of a few shapes, as each new shape costs a compilation and its memory.

    The first size that a model sees is left exact, since many models see no other.
    """
    engine = model.engine
    engine.first_size = engine.first_size or batcher.size
    if batcher.size == engine.first_size or keras.backend.backend() == "torch" or not model.jit_compile:
        return False
    if is_built_in(model) or model.mixes_graphs:
        return not model.mixes_graphs
    if engine.tolerates_padding is None:
        batch, _ = next(_prepared_batches(model, batcher.rounded()))
        engine.tolerates_padding = independence.tolerates_padding(model, batch, batcher.levels)
    return bool(engine.tolerates_padding)


def _jax_step(model: Model, batch: Batch) -> Any:
    """Runs our own compiled step. Keras's gives the weights' memory away, which breaks a thread that reads them."""
    trainable, others = model.trainable_variables, model.non_trainable_variables
    if tuple(map(id, trainable)) not in model.engine.predict_steps:
        keras_hooks.build_on(model, batch)
        trainable, others = model.trainable_variables, model.non_trainable_variables
        model.engine.predict_steps[tuple(map(id, trainable))] = _new_jax_step(model)
    model.state_sync()  # in case Keras's own loop holds the weights
    state = [each.value for each in trainable], [each.value for each in others]
    outputs, changed = model.engine.predict_steps[tuple(map(id, trainable))](state, batch)
    keras_hooks.hold_values([others[number] for number in changed], changed.values())
    return outputs


def _new_jax_step(model: Model) -> Callable[..., Any]:
    import jax

    def run(state: Any, batch: Batch) -> tuple[Any, dict[int, Any]]:
        """Returns the outputs, and the variables that the model has changed, such as a seed's state."""
        outputs, others = model.predict_step(state, (batch,))
        return outputs, {number: value for number, value in enumerate(others) if value is not state[1][number]}

    return jax.jit(run) if model.jit_compile and not model.run_eagerly else run
