"""`GraphModel.fit`: its arguments as feeds, and the choice of a loop to run them."""

from collections.abc import Mapping
from typing import Any

import keras

from gat.batching.batcher import Batcher, ShuffledBatcher
from gat.data.conversion import is_list_of_graphs, is_plain_tuple
from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.engine import entry, independence, loop, nans, output_checks, safeguards, uses
from gat.engine.feed import Feed
from gat.engine.interface import Model
from gat.errors import InputError
from gat.system import keras_hooks


def fit(model: Model, options: dict[str, Any], mask: str | None, distribute: bool) -> Any:
    """Trains the model. `options` are the arguments of `keras.Model.fit`, by name."""
    if not model.compiled:
        raise InputError("Call `compile` before `fit`.")
    train, validation = _feeds(model, options, mask)
    options["validation_data"] = validation
    if train is None and (mask or distribute):
        raise InputError("`mask` and `distribute` need a `GraphData`, a list of them, or batches from `gat.batching`.")
    if train is None:
        return keras.Model.fit(model, **options)

    def explain(epoch: int, logs: Any) -> None:
        if epoch == options["initial_epoch"]:
            feeds = [each for each in (train, validation) if isinstance(each, Feed)]
            nans.explain_nan(model, logs, *(feed.inputs() for feed in feeds))

    # The batches shuffle themselves, by the epoch's number, so that a resumed run sees the same order.
    ours = keras.callbacks.LambdaCallback(lambda epoch, _: train.batcher.set_epoch(epoch), explain)
    if isinstance(options["callbacks"], keras.callbacks.CallbackList):
        options["callbacks"].append(ours)
    else:
        options["callbacks"] = [ours, *keras.tree.flatten(options["callbacks"] or [])]

    whole_epochs = options["steps_per_epoch"] is None and options["validation_steps"] is None
    if whole_epochs and isinstance(validation, Feed | None) and (distribute or loop.can_run(model)):
        keras_hooks.build_for_training(model, train[0])
        every = options["validation_freq"]
        _loop(model, train, validation, distribute).run(
            range(options["initial_epoch"], options["epochs"]),
            lambda epoch: epoch + 1 in every if isinstance(every, list) else (epoch + 1) % every == 0,
            options["callbacks"],
            options["verbose"],
        )
        return getattr(model, "history", None)
    if distribute:
        raise InputError("`distribute` takes whole epochs of `GraphBatches` or `SampledBatches`.")
    return keras.Model.fit(model, train, **options | {"shuffle": False, "batch_size": None})


def checked_feed(model: Model, batcher: Batcher, training: bool, class_weight: Any = None) -> Feed:
    """Returns the model's feed of these batches, or refuses a model, loss or metric that would get them wrong."""
    feed, objective = Feed(model, batcher, class_weight), model.engine.objective
    if not model.built:
        keras_hooks.build_on(model, feed[0][0])
    independence.check(model, feed.inputs(), batcher.levels, training)
    if not batcher.weights:
        return feed
    first = feed[0]
    ranks = tuple(len(weights.shape) for weights in keras.tree.flatten(first[2]))
    output_checks.check_probabilities(model, first[0])
    output_checks.check_classes(model, batcher, first[0])
    if batcher.hides_rows or max(ranks) > 1:
        safeguards.check_objective(model, first, by_label=max(ranks) > 1)
    objective.weight_ranks.add(ranks)
    if len(objective.weight_ranks) > 1 and keras.backend.backend() == "tensorflow":
        model.train_function = model.test_function = None  # or it would trace them for weights of unknown rank
        objective.steps.clear()
    return feed


def one_batch(model: Model, x: Any, y: Any, sample_weight: Any, mask: str, class_weight: Any = None) -> tuple[Any, ...]:
    """Returns the inputs, labels and weights for a single step."""
    if isinstance(x, GraphData) or class_weight:
        batcher = uses.under_mask(model, uses.batcher_of(model, x, y, sample_weight), None, mask)
        if mask == "train":
            entry.note_schema(model, batcher.schema)
        return checked_feed(model, batcher, mask == "train", class_weight)[0]
    batch = entry.prepared(model, x), y, sample_weight
    if y is not None:
        output_checks.check_probabilities(model, batch[0])
    if y is not None and sample_weight is not None and _has_zeros(sample_weight):
        safeguards.check_objective(model, batch)
    return batch


def _feeds(model: Model, options: dict[str, Any], mask: str | None) -> tuple[Feed | None, Any]:
    """Takes the data out of `options`. What the engine does not read stays there, or is returned as it is."""
    train, validation, size = None, options["validation_data"], options["batch_size"]
    if uses.is_graphs(options["x"]):
        if options["validation_split"]:
            raise InputError("`validation_split` does not apply to a graph. Use masks, or `validation_data`.")
        x, y, sample_weight = map(options.pop, ("x", "y", "sample_weight"))
        batcher = uses.for_training(model, x, y, sample_weight, mask, size, options["shuffle"])
        train = checked_feed(model, batcher, True, options.pop("class_weight"))
        if validation is None and (own := uses.own_validation(batcher)) is not None:
            return train, checked_feed(model, own, training=False)
    if uses.is_graphs(validation):
        has_labels_beside = is_plain_tuple(validation) and not is_list_of_graphs(validation)
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(validation if has_labels_beside else (validation,))
        batcher = uses.batcher_of(model, x, y, sample_weight, options["validation_batch_size"] or size)
        validation = checked_feed(model, uses.under_mask(model, batcher, None, "validation"), training=False)
    return train, validation


def _has_zeros(sample_weight: Any) -> bool:
    parts = sample_weight.values() if isinstance(sample_weight, Mapping) else keras.tree.flatten(sample_weight)
    return not all(to_host(each).all() for each in parts if each is not None)


def _loop(model: Model, train: Feed, validation: Feed | None, distribute: bool) -> loop.Loop:
    """Returns the backend's loop. Its steps are kept until the next `compile`, so a second `fit` compiles nothing."""
    kinds: tuple[Any, Any] = loop.Fit, loop.Steps
    if keras.backend.backend() == "tensorflow":
        from gat.engine import tensorflow_loop

        kinds = tensorflow_loop.Fit, tensorflow_loop.Steps
    (loop_kind, kind), steps = kinds, model.engine.objective.steps
    if distribute:
        if keras.backend.backend() != "jax":
            raise InputError("Training on several devices needs the JAX backend.")
        for feed in filter(None, (train, validation)):
            if not isinstance(feed.batcher, ShuffledBatcher):
                raise InputError(
                    f"{type(feed.batcher).__name__} train on one device. Drop `distribute`, or share out the nodes of "
                    "one graph with `SampledBatches`."
                )
        from gat.engine.parallel import ParallelSteps

        kind = ParallelSteps
    if kind not in steps:
        steps[kind] = kind(model)
    return loop_kind(model, steps[kind], train, validation)
