"""Dropout from a hash of each element's position: see `gat.kernels.hashing`.

It is several times cheaper than `keras.random.dropout` on a CPU, and one seed gives one mask on
every backend and in every implementation.
"""

import contextlib
import contextvars
import math
from collections.abc import Iterator
from typing import NamedTuple

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.data.sparse import SparseFeatures
from gat.kernels import hashing

_disabled = contextvars.ContextVar("disabled", default=False)


class Dropout(NamedTuple):
    """One draw of a dropout mask, of any size."""

    rate: float
    key: Tensor  # (1,) int32

    def __call__(self, x: Tensor) -> Tensor:
        shape = ops.shape(x)
        counters = ops.reshape(ops.arange(math.prod(shape), dtype="int32"), shape)
        kept = _shift(_hash(counters, self.key[0]), 8) >= hashing.threshold(self.rate)
        return ops.where(kept, x * (1 / (1 - self.rate)), ops.zeros_like(x))


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """Within this, our layers drop nothing, even in training."""
    token = _disabled.set(True)
    try:
        yield
    finally:
        _disabled.reset(token)


def draw(
    generator: keras.random.SeedGenerator, rates: tuple[float, ...], training: bool | None
) -> list[Dropout | None]:
    """Returns an independent mask for each rate, or None where nothing is dropped."""
    if not training or not any(rates) or _disabled.get():
        return [None] * len(rates)
    state = ops.cast(generator.next(), "int32")  # the seed, and a count of draws
    step_key = _hash(state[1:], _hash(state[:1], state[:1]))
    keys = _hash(ops.arange(len(rates), dtype="int32"), step_key)
    return [Dropout(rate, keys[index : index + 1]) if rate else None for index, rate in enumerate(rates)]


def on_features(x: Tensor | SparseFeatures, dropout: Dropout | None) -> Tensor | SparseFeatures:
    if dropout is None:
        return x
    return x._replace(values=dropout(x.values)) if isinstance(x, SparseFeatures) else dropout(x)


def _hash(counters: Tensor, key: Tensor) -> Tensor:
    x = counters * hashing.STEP + key
    x = ops.bitwise_xor(ops.bitwise_xor(x, _shift(x, 16)) * hashing.FIRST, key)
    return ops.bitwise_xor(x, _shift(x, 15)) * hashing.SECOND


def _shift(x: Tensor, bits: int) -> Tensor:
    """Shifts int32 to the right, and fills in zeros."""
    return ops.bitwise_and(ops.right_shift(x, bits), ops.convert_to_tensor((1 << 32 - bits) - 1, "int32"))
