"""Listening to the attention layers inside any model, during one eager call."""

import contextlib
from collections.abc import Iterator

import keras

from gat.data.graph import Tensor
from gat.layers.multi_head import AttentionLayer
from gat.system import keras_hooks


@contextlib.contextmanager
def listening(model: keras.Layer) -> Iterator[list[tuple[Tensor, Tensor]]]:
    """Yields a list, which gains the attention and the output of each of the model's layers that is called."""
    heard: list[tuple[Tensor, Tensor]] = []
    layers = [layer for layer in keras_hooks.all_layers(model) if isinstance(layer, AttentionLayer)]
    try:
        for layer in layers:
            layer.listener = heard.append
        yield heard
    finally:
        for layer in layers:
            layer.listener = None
