"""From what a user passes to `fit` or `evaluate`, to a dataset under the right mask."""

import copy
import random
import warnings
from collections.abc import Mapping
from typing import Any

import keras

from gat.batching import GraphBatches, WholeGraph
from gat.batching.epochs import Batches, GraphDataset
from gat.batching.inputs import as_data
from gat.batching.targets import LABEL_FIELDS, Targets
from gat.data.batch import Batch
from gat.data.graph import Graph, to_host
from gat.data.graph_data import GraphData
from gat.engine import kinds
from gat.errors import InputError

GRAPHS_PER_BATCH = 32  # Keras's own default


def is_graphs(x: Any) -> bool:
    """Whether Keras would slice it, or not know it. All else, such as a user's own dataset, is left to Keras."""
    return isinstance(x, GraphDataset | GraphData | Mapping | tuple | list)


def dataset_of(
    model: Any,
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    mask: str | None = None,
    batch_size: int | None = None,
    shuffle: bool = False,
    labelled: bool = True,
) -> GraphDataset:
    """One graph stays whole, and a list of graphs is batched. Unless `labelled`, the labels are left out."""
    model._note_data(x := as_data(x))
    if isinstance(x, GraphDataset):
        if y is not None or sample_weight is not None:
            raise InputError(f"Give the labels and weights to the {type(x).__name__}, and not beside it.")
        return x if mask is None else _fixed(x, mask)
    if labelled and y is None and model.output_level is None:
        _check_one_kind_of_label(as_data(x[0]) if is_many_graphs(x) else x)
    options = {"mask": mask, "fields": model.input_fields}
    if is_many_graphs(x):
        x = x if labelled else [_unlabelled(as_data(each)) for each in x]
        size, level = batch_size or GRAPHS_PER_BATCH, model.output_level or "node"
        size = min(size, len(x)) if isinstance(size, int) else size
        seed = random.randrange(2**31) if shuffle else 0  # which `keras.utils.set_random_seed` fixes
        return GraphBatches(x, y, size, shuffle, sample_weights=sample_weight, seed=seed, level=level, **options)
    if isinstance(x, GraphData) and labelled:
        return WholeGraph(x, y, sample_weight, level=model.output_level, hops=model._exact_hops, **options)
    return WholeGraph(model._prepared(x), y, sample_weight, level=model.output_level, mask=mask)


def is_many_graphs(x: Any) -> bool:
    if not isinstance(x, list | tuple) or isinstance(x, Batch | Graph):
        return False
    if x and all(isinstance(as_data(each), GraphData | Batch | Mapping) for each in x):
        return True
    if isinstance(x, list) and all(isinstance(each, tuple) for each in x):
        raise InputError(
            "This looks like a list of graphs. Make each a `GraphData`, or wrap the list in `GraphBatches`."
        )
    return False


def for_use(model: Any, dataset: GraphDataset, mask: str, required: bool = False) -> GraphDataset:
    """With this mask, unless the caller named another. Without such a mask every label counts, if that is allowed."""
    if not dataset._targets.columns:
        return dataset  # for a model whose losses are all its own
    level = next(iter(dataset._targets.columns.values())).level
    if model.output_level not in (None, level) and not kinds.is_users(type(model)):
        raise InputError(
            f"The model gives a row for each {model.output_level}, but the labels have one for each {level}. Make "
            f'one such as `GAT(..., head="{level}")`, or batch the right labels with `level="{model.output_level}"`.'
        )
    dataset = _with_missing_labels(model, dataset)
    if dataset._mask_is_open:
        has_it = dataset._targets.has_mask(mask) or (required and dataset._targets.has_mask())
        dataset = dataset._with_mask(mask if has_it else None)
    has_gaps = dataset._mask or any(each.missing() is not None for each in dataset._targets.columns.values())
    if has_gaps and not any(weights.any() for weights in dataset._weights.values()):
        where = f" in the mask {dataset._mask!r}" * bool(dataset._mask)
        raise InputError(
            f"No label counts: each one{where} is missing, or has a `sample_weight` of 0. "
            "Name another mask with `mask=`, or give it labels."
        )
    return dataset


def own_validation(dataset: GraphDataset) -> GraphDataset | None:
    """The same data under its "validation" mask, if that has a label. The training's weights do not apply to it."""
    targets = Targets({key: each._replace(weights=None) for key, each in dataset._targets.columns.items()})
    if dataset._mask == "validation":
        return None
    if not targets.has_mask("validation"):
        for name in filter(targets.has_mask, {"val", "valid", "dev", "val_mask", "Validation"} - {dataset._mask}):
            warnings.warn(f'`fit` does not validate on the mask {name!r}. Name it "validation".', stacklevel=2)
        return None
    if not any(weights.any() for weights in targets.weights("validation").values()):
        return None
    validation = dataset._with_targets(targets.columns, "validation")
    validation._mask_is_open = False
    return validation._unshuffled() if isinstance(validation, Batches) else validation


def has_zeros(sample_weight: Any) -> bool:
    parts = sample_weight.values() if isinstance(sample_weight, Mapping) else keras.tree.flatten(sample_weight)
    return not all(to_host(each).all() for each in parts if each is not None)


def _with_missing_labels(model: Any, dataset: GraphDataset) -> GraphDataset:
    """With the labels hidden that Keras's losses cannot take. A user's own loss may deal with such labels itself."""
    columns, changed = dict(dataset._targets.columns), False
    for key, column in columns.items():
        if (loss := model._objective.loss_of(key)) is not None and not kinds.is_users(loss):
            by_column, of_classes = kinds.function_of(loss) in kinds.BY_COLUMN, kinds.takes_classes(loss)
            columns[key] = column._replace(skips_nan=True, skips_negatives=of_classes, skips_whole_rows=not by_column)
            changed |= columns[key].missing() is not None
    return dataset._with_targets(columns, dataset._mask) if changed else dataset


def _check_one_kind_of_label(data: Any) -> None:
    present = [name for name in LABEL_FIELDS.values() if getattr(data, name, None) is not None]
    if len(present) > 1 and not any(isinstance(getattr(data, name), Mapping) for name in present):
        raise InputError(
            f"The data has `{'` and `'.join(present)}`. Say which the model learns: set its `output_level` to "
            '"node", "edge" or "graph".'
        )


def _unlabelled(data: Any) -> Any:
    if not isinstance(data, GraphData):
        return data
    data = copy.copy(data)  # `dataclasses.replace` would check every array again
    vars(data).update(dict.fromkeys(LABEL_FIELDS.values()))
    return data


def _fixed(dataset: GraphDataset, mask: str) -> GraphDataset:
    dataset = copy.copy(dataset._with_mask(mask))
    dataset._mask_is_open = False
    return dataset
