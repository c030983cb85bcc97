"""Listening to the attention layers inside any model, during one eager call."""

import contextlib
from collections.abc import Iterator

import keras

from gat.layers.multi_head import AttentionLayer, Heard
from gat.system import keras_hooks


@contextlib.contextmanager
def listening(model: keras.Layer) -> Iterator[list[Heard]]:
    """Yields a list, which gains an entry for each call of one of the model's attention layers."""
    heard: list[Heard] = []
    layers = [layer for layer in keras_hooks.all_layers(model) if isinstance(layer, AttentionLayer)]
    try:
        for layer in layers:
            layer.listener = heard.append
        yield heard
    finally:
        for layer in layers:
            layer.listener = None
