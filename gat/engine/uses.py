"""From what a user passes to `fit`, `evaluate` or `predict`, to a batcher with the right labels and mask."""

import random
from collections.abc import Mapping
from typing import Any

from gat.batching import GraphBatches, WholeGraph
from gat.batching.batcher import Batcher
from gat.batching.targets import LABEL_FIELDS, Targets
from gat.data.conversion import is_list_of_graphs
from gat.data.graph_data import GraphData
from gat.engine import entry, kinds
from gat.engine.interface import Model
from gat.errors import InputError
from gat.system.built_in import is_built_in

GRAPHS_PER_BATCH = 32  # Keras's own default


def is_graphs(x: Any) -> bool:
    """Whether the engine has to read this. All else, such as a user's own dataset, is left to Keras."""
    return isinstance(x, Batcher | GraphData | Mapping | tuple | list)


def batcher_of(model: Model, x: Any, y: Any = None, sample_weight: Any = None, batch_size: int | None = None) -> Any:
    """Returns a batcher that has the model's fields. One graph stays whole, and a list of graphs is batched."""
    fields = model.input_fields
    if isinstance(x, Batcher):
        if y is not None or sample_weight is not None:
            raise InputError(f"Give the labels and weights to the {type(x).__name__}, and not beside it.")
        batcher = x.with_fields(fields)
    elif is_list_of_graphs(x):
        if y is not None:
            raise InputError("Give each `GraphData` its own `labels`, `edge_labels` or `graph_labels`, and no `y`.")
        size = GRAPHS_PER_BATCH if batch_size is None else batch_size
        batcher = GraphBatches(x, size, sample_weights=sample_weight, fields=fields)
    elif isinstance(x, GraphData):
        batcher = WholeGraph(x, y, sample_weight, fields=fields, hops=model.exact_hops)
    else:
        batcher = WholeGraph(entry.named(model, x), y, sample_weight)
    if not model.built:
        entry.note_schema(model, batcher.schema)
    return batcher


def for_training(
    model: Model, x: Any, y: Any, sample_weight: Any, mask: str | None, batch_size: int | None, shuffle: bool
) -> Batcher:
    batcher = batcher_of(model, x, y, sample_weight, batch_size)
    entry.note_schema(model, batcher.schema)
    if is_list_of_graphs(x) and shuffle:
        batcher.seed = random.randrange(2**31)  # which `keras.utils.set_random_seed` fixes
    return under_mask(model, batcher, mask, "train", shuffle if batcher.shuffle is None else batcher.shuffle)


def under_mask(model: Model, batcher: Batcher, mask: str | None, usual: str, shuffle: bool = False) -> Batcher:
    """Returns the view under the mask that the caller named, or else the `usual` one, if the data has masks."""
    targets = _targets(model, batcher)
    mask = targets.mask_named(mask or batcher.named_mask or (usual if targets.has_mask() else None))
    view = batcher.view(targets, mask, bool(shuffle))
    has_gaps = mask or any(column.missing() is not None for column in targets.columns.values())
    if targets.columns and has_gaps and not _counts_any(view.weights):
        where = f" in the mask {mask!r}" if mask else ""
        raise InputError(
            f"No label counts: each one{where} is missing, or has a `sample_weight` of 0. "
            "Name another mask with `mask=`, or give it labels."
        )
    return view


def own_validation(train: Batcher) -> Batcher | None:
    """Returns the same data under its "validation" mask, if that has a label. The training's weights do not apply."""
    targets = Targets({key: column._replace(weights=None) for key, column in train.targets.columns.items()})
    if train.mask == "validation" or not targets.has_mask("validation"):
        return None
    return train.view(targets, "validation") if _counts_any(targets.weights("validation")) else None


def _counts_any(weights: Mapping[Any, Any]) -> bool:
    return any(each.any() for each in weights.values())


def _targets(model: Model, batcher: Batcher) -> Targets:
    """Returns the labels at the level of the model's outputs."""
    if model.output_level is None and len(batcher.label_levels) > 1:
        present = "` and `".join(LABEL_FIELDS[level] for level in batcher.label_levels)
        raise InputError(
            f'The data has `{present}`. Say which the model learns: set `output_level` to "node", "edge" or "graph".'
        )
    targets = batcher.labels(model.output_level)
    if targets.stray_masks:
        raise InputError(
            f"The data is split by its `{targets.stray_masks}`, which do not apply to these labels. The nodes' labels "
            "need `masks`, and the edges' need `edge_masks`. To use every label, give it neither."
        )
    for column in targets.columns.values():
        if model.output_level not in (None, column.level) and is_built_in(model):
            raise InputError(
                f"The model gives a row for each {model.output_level}, but the labels have one for each "
                f'{column.level}. Make one such as `GAT(..., head="{column.level}")`, or give the data '
                f"`{LABEL_FIELDS.get(model.output_level or '', 'edge_labels')}`."
            )
    return _without_missing_labels(model, targets)


def _without_missing_labels(model: Model, targets: Targets) -> Targets:
    """Hides the labels that Keras's losses cannot take. A user's own loss may deal with such labels itself."""
    columns, changed = dict(targets.columns), False
    for key, column in columns.items():
        if (loss := model.engine.objective.loss_of(key)) is not None and not kinds.is_users(loss):
            by_column, of_classes = kinds.function_of(loss) in kinds.BY_COLUMN, kinds.takes_classes(loss)
            columns[key] = column._replace(skips_nan=True, skips_negatives=of_classes, skips_whole_rows=not by_column)
            changed |= columns[key].missing() is not None
    return Targets(columns) if changed else targets
