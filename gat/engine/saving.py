"""What a `.keras` file holds of a model besides its arguments and its weights."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from gat.engine.interface import Model
from gat.engine.signature import Signature
from gat.formats import saved_models
from gat.layers.base import freeze_again, frozen_parts
from gat.system import keras_hooks
from gat.system.files import check_format

FORMAT = 2
TYPE_NAMES = "type_names"
SETTINGS = ("mixes_graphs", "output_level", "takes_sparse")  # those that a user may set on a model and not its class


def state_of(model: Model) -> dict[str, Any]:
    settings = {name: vars(model)[name] for name in SETTINGS if name in vars(model)}
    state = {"format": FORMAT, "settings": settings}
    return state | {"from_format_1": True} if model.engine.from_format_1 else state


def restore_state(model: Model, state: dict[str, Any]) -> None:
    check_format("The saved model", state.get("format", 1), FORMAT)
    for name in state.get("settings", {}).keys() & set(SETTINGS):
        setattr(model, name, state["settings"][name])
    model.engine.from_format_1 = state.get("from_format_1", False)


def save_type_names(model: Model, store: Any) -> None:
    """Keeps the types' names beside the weights that belong to them, so that `load_weights` brings them too."""
    if model.engine.type_names:
        store[TYPE_NAMES] = np.frombuffer(json.dumps(model.engine.type_names).encode(), np.uint8)


def load_type_names(model: Model, store: Any) -> dict[str, Any]:
    """Takes any names from the store, and returns its variables."""
    stored = {key: store[key] for key in store.keys()}  # noqa: SIM118, since Keras's store cannot be iterated
    if TYPE_NAMES in stored:
        model.engine.type_names = json.loads(np.asarray(stored.pop(TYPE_NAMES)).tobytes())
    return stored


def build_config(model: Model) -> dict[str, Any]:
    assert model.engine.signature is not None
    return model.engine.signature.get_config() | state_of(model) | frozen_parts(model)


def rebuild(model: Model, config: dict[str, Any], build_like: Callable[[Signature], None]) -> None:
    config = saved_models.upgraded_build_config(config, model.input_fields)
    restore_state(model, config)
    build_like(Signature.from_config(config))
    freeze_again(model, config)
    if model.engine.from_format_1:
        saved_models.restore_former_defaults(keras_hooks.all_layers(model))
