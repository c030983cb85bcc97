"""Initial weights for layers whose heads share one array."""

from typing import Any

import keras

from gat.data.graph import Tensor


@keras.saving.register_keras_serializable(package="gat")
class GlorotByHead(keras.Initializer):
    """Glorot's uniform range for each head as if it were a layer of its own, which is wider than for all together.

    It fills a (features, `num_heads` · units) kernel. Without `num_heads` it fills (heads, units) attention vectors.
    """

    def __init__(self, num_heads: int | None = None) -> None:
        self.num_heads = num_heads

    def __call__(self, shape: tuple[int, ...], dtype: Any = None) -> Tensor:
        fans = shape[0] + shape[1] // self.num_heads if self.num_heads else shape[1] + 1
        limit = (6 / fans) ** 0.5
        return keras.initializers.RandomUniform(-limit, limit)(shape, dtype)

    def get_config(self) -> dict[str, Any]:
        return {"num_heads": self.num_heads}
