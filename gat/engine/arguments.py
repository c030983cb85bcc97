"""Saving a model's constructor arguments, so that no model need write `get_config`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras

from gat.ops.choice import for_saving
from gat.system.built_in import is_built_in

KERAS_OWN = ("name", "trainable", "dtype")  # which Keras saves itself


class Arguments:
    """The arguments that each class in a model's ancestry was given. Keras tracks nothing in here."""

    def __init__(self) -> None:
        self.by_class: dict[type, dict[str, Any]] = {}


def recording(cls: type, init: Callable[..., None]) -> Callable[..., None]:
    """Wraps `init`, so that it keeps its arguments and their defaults in the model."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        given = dict(list(bound.arguments.items())[1:])
        if (rest := _rest(signature)) is not None:
            given |= given.pop(rest)
        if any(each.kind == each.VAR_POSITIONAL for each in signature.parameters.values()):
            return  # those have no names, so its base's arguments stand for them
        vars(self).setdefault("_arguments", Arguments()).by_class[cls] = given

    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    return wrapper


def are_saved_for(cls: Any) -> bool:
    """Whether this class leaves it to us to save its arguments, by having no `get_config` of its own."""
    return is_built_in(cls.get_config)


def config_of(model: Any, keras_config: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments of the model's nearest class that leaves them to us. A class below that adds its own.

    A constructor of ours that takes `**options` hands those on to its base, whose arguments are then saved too.
    """
    recorded = vars(model).get("_arguments", Arguments()).by_class
    classes = [each for each in type(model).__mro__ if each in recorded and are_saved_for(each)]
    config: dict[str, Any] = {}
    for cls in classes:
        config = recorded[cls] | config
        if _rest(inspect.signature(cls.__init__)) != "options" or not is_built_in(cls):  # type: ignore[misc]
            break
    if config.get("implementation"):
        config["implementation"] = for_saving(config["implementation"])
    config = {name: keras.saving.serialize_keras_object(value) for name, value in config.items()}

    signature = inspect.signature(type(model).__init__)
    takes_all = _rest(signature) is not None or not are_saved_for(type(model))
    return config | {name: keras_config[name] for name in KERAS_OWN if takes_all or name in signature.parameters}


def revived(config: dict[str, Any], custom_objects: Any) -> dict[str, Any]:
    return {
        name: value if name in KERAS_OWN else keras.saving.deserialize_keras_object(value, custom_objects)
        for name, value in config.items()
    }


def _rest(signature: inspect.Signature) -> str | None:
    return next((name for name, each in signature.parameters.items() if each.kind == each.VAR_KEYWORD), None)
