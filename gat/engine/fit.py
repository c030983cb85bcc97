"""`GraphModel.fit`: its arguments as datasets, and the choice of a loop to run them."""

from collections.abc import Callable
from typing import Any

import keras

from gat.batching.epochs import Batches, GraphDataset
from gat.batching.inputs import as_data
from gat.data.graph_data import GraphData
from gat.engine import datasets, loop, model_checks, safeguards
from gat.engine.feed import Feed
from gat.errors import InputError
from gat.system import keras_hooks


def fit(model: Any, keras_fit: Callable[..., Any], options: dict[str, Any], mask: str | None, distribute: bool) -> Any:
    """`options` are the arguments of `keras_fit`, by name."""
    train, validation, size = None, options["validation_data"], options["batch_size"]
    if datasets.is_graphs(options["x"]):
        if options["validation_split"]:
            raise InputError("`validation_split` does not apply to a graph. Use masks, or `validation_data`.")
        data = [options.pop(name) for name in ("x", "y", "sample_weight")]
        dataset = datasets.dataset_of(model, *data, mask=mask, batch_size=size, shuffle=options["shuffle"])
        dataset = datasets.for_use(model, dataset, "train", required=True)
        train = checked_feed(model, dataset, options.pop("class_weight"))
        validation = datasets.own_validation(dataset) if validation is None else validation
        if not model.compiled:
            raise InputError("Call `compile` before `fit`.")
        if dataset._is_padded():
            model_checks.warn_if_padding_counts(model, train)
    if datasets.is_graphs(validation):
        data = list(validation) if _has_labels_beside(validation) else [validation]
        dataset = datasets.dataset_of(model, *data, batch_size=options["validation_batch_size"] or size)
        validation = checked_feed(model, datasets.for_use(model, dataset, "validation", required=True))
    options["validation_data"] = validation
    if train is None and (mask or distribute):
        raise InputError("`mask` and `distribute` need a `GraphData`, a list of them, or batches from `gat.batching`.")
    if train is None:
        return keras_fit(**options)

    def explain(epoch: int, logs: Any) -> None:
        if epoch == options["initial_epoch"]:
            model_checks.explain_nan(
                model, logs, *(each.inputs() for each in (train, validation) if isinstance(each, Feed))
            )

    # The batches shuffle themselves, by the epoch's number, so that a resumed run sees the same order.
    ours = keras.callbacks.LambdaCallback(lambda epoch, _: train.set_epoch(epoch), explain)
    if isinstance(options["callbacks"], keras.callbacks.CallbackList):
        options["callbacks"].append(ours)
    else:
        options["callbacks"] = [ours, *keras.tree.flatten(options["callbacks"] or [])]

    whole_epochs = options["steps_per_epoch"] is None and options["validation_steps"] is None
    if whole_epochs and isinstance(validation, Feed | None) and (distribute or loop.can_run(model)):
        keras_hooks.build_for_training(model, train[0])
        every = options["validation_freq"]
        loop.Fit(model, _steps(model, train, validation, distribute), train, validation).run(
            range(options["initial_epoch"], options["epochs"]),
            lambda epoch: epoch + 1 in every if isinstance(every, list) else (epoch + 1) % every == 0,
            options["callbacks"],
            options["verbose"],
        )
        return getattr(model, "history", None)
    if distribute:
        raise InputError("`distribute` takes whole epochs of `GraphBatches` or `SampledBatches`.")
    return keras_fit(train, **options | {"shuffle": False, "batch_size": None})


def checked_feed(model: Any, dataset: GraphDataset, class_weight: Any = None) -> Feed:
    batches, ranks = Feed(model, dataset, class_weight), tuple(each.ndim for each in dataset._weights.values())
    if ranks and (dataset._hides_rows() or max(ranks) > 1):
        safeguards.check_objective(model, lambda: batches[0], by_label=max(ranks) > 1)
    model._objective.weight_ranks.add(ranks)
    if len(model._objective.weight_ranks) > 1 and keras.backend.backend() == "tensorflow":
        model.train_function = model.test_function = None  # or it would trace them for weights of unknown rank
    return batches


def one_batch(model: Any, x: Any, y: Any, sample_weight: Any, mask: str, class_weight: Any = None) -> tuple[Any, ...]:
    """For a single step."""
    if isinstance(as_data(x), GraphData) or class_weight:
        dataset = datasets.dataset_of(model, x, y, sample_weight)
        return checked_feed(model, datasets.for_use(model, dataset, mask, required=mask == "train"), class_weight)[0]
    batch = model._prepared(x), y, sample_weight
    if sample_weight is not None and y is not None and datasets.has_zeros(sample_weight):
        safeguards.check_objective(model, lambda: batch)
    return batch


def _has_labels_beside(data: Any) -> bool:
    """As in `(inputs, labels)` and `(inputs, labels, weights)`."""
    return isinstance(data, tuple | list) and not hasattr(data, "to_data") and not datasets.is_many_graphs(data)


def _steps(model: Any, train: Feed, validation: Feed | None, distribute: bool) -> loop.Steps:
    """They are kept until the next `compile`, so that a second `fit` compiles nothing."""
    kind = loop.Steps
    if distribute:
        if keras.backend.backend() != "jax":
            raise InputError("Training on several devices needs the JAX backend.")
        if not all(isinstance(each.dataset, Batches) for each in (train, validation) if each):
            raise InputError("One graph is one batch, on one device. To share it out, use `SampledBatches`.")
        from gat.engine.parallel import ParallelSteps

        kind = ParallelSteps
    if kind not in model._objective.steps:
        model._objective.steps[kind] = kind(model)
    return model._objective.steps[kind]
