"""The graph network inside CIGA and its baselines, which can read any `Part` of a batch."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.layers.convolutions import NeighbourSum
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.normalization import WeightedNorm
from gat.layers.perceptron import Perceptron
from gat.ops import dropout
from gat.ops.subgraphs import Part


class _Step(keras.layers.Layer):
    """Dense layers around a `NeighbourSum` of rectified messages, with each edge's features e inside, as in OGB."""

    def __init__(self, units: int, edge_width: int | None, implementation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.units = units
        self.edge_map = Perceptron(edge_width, units, dtype=self.dtype_policy) if edge_width else None
        self.sum = NeighbourSum("relu", implementation=implementation, dtype="float32")
        self.sum.build(((None, units), (None, 2)), (None, units) if edge_width else None)
        self.make_weights()
        self.built = True

    def make_weights(self) -> None:
        raise NotImplementedError

    def gather(self, z: Tensor, part: Part, scales: Tensor | None = None) -> Tensor:
        return part.gather(self.sum, z, scales, None if self.edge_map is None else self.edge_map(part.edge_features))


class GCNStep(_Step):
    """y_i = Σ_j w_ij relu(z_j + e_ij) / √(d_i d_j) + relu(z_i + u) / d_i, for z = W·x + b and d = out-degree + 1."""

    def make_weights(self) -> None:
        self.map = Perceptron(self.units, self.units, dtype=self.dtype_policy)
        start = keras.initializers.RandomNormal(stddev=1.0)
        self.root = self.add_weight((self.units,), start, autocast=False, name="root")

    def call(self, x: Tensor, part: Part, **_: Any) -> Tensor:
        z, scales = self.map(x), ops.rsqrt(part.out_degrees() + 1)[:, None]
        return scales * (self.gather(z, part, scales) + scales * ops.relu(z + self.root))


class GINStep(_Step):
    """y_i = MLP((1 + ε) x_i + Σ_j w_ij relu(x_j + e_ij)), with batch normalisation inside."""

    def make_weights(self) -> None:
        self.epsilon = self.add_weight((), "zeros", autocast=False, name="epsilon")
        self.widen = Perceptron(self.units, 2 * self.units, dtype=self.dtype_policy)
        self.norm = _norm(2 * self.units)
        self.narrow = Perceptron(2 * self.units, self.units, dtype=self.dtype_policy)

    def call(self, x: Tensor, part: Part, training: bool | None = None, track: bool = True) -> Tensor:
        hidden = self.widen((1 + self.epsilon) * x + self.gather(x, part))
        return self.narrow(ops.relu(self.norm(hidden, part.nodes, training=training, track=track)))


class GATStep(keras.layers.Layer):
    """GATv2 with a skip connection, whose softmax is over the part's edges alone."""

    def __init__(self, units: int, edge_width: int | None, implementation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        heads = 1 if units % 4 else 4
        options = {"attention": "gatv2", "residual": True, "implementation": implementation, "dtype": self.dtype_policy}
        self.attention = MultiHeadGraphAttention(units // heads, heads, **options)
        self.attention.build(((None, units), (None, 2)), edge_features_shape=(None, edge_width) if edge_width else None)
        self.built = True

    def call(self, x: Tensor, part: Part, **_: Any) -> Tensor:
        # All other edges are sent to a spare node.
        edges = ops.stack([part.senders, ops.where(part.edges > 0, part.receivers, part.num_nodes)], axis=1)
        inputs = ops.pad(x, [[0, 1], [0, 0]]), edges
        return ops.cast(
            self.attention(inputs, edge_features=part.edge_features, edge_weights=part.weights, edge_gates=part.gates)[
                :-1
            ],
            x.dtype,
        )


BACKBONES: dict[str, Any] = {"gcn": GCNStep, "gin": GINStep, "gat": GATStep}


class Encoder(keras.layers.Layer):
    """A linear embedding, then layers of convolution, batch normalisation, ReLU (but in the last) and dropout."""

    def __init__(
        self,
        features: int,
        edge_width: int | None,
        *,
        backbone: str,
        units: int,
        num_layers: int,
        dropout_rate: float,
        implementation: str,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.embedding = Perceptron(features, units, dtype=self.dtype_policy)
        step = BACKBONES[backbone]
        self.steps = [step(units, edge_width, implementation, dtype=self.dtype_policy) for _ in range(num_layers)]
        self.norms = [_norm(units) for _ in range(num_layers)]
        self.dropout_rate, self.seed_generator = dropout_rate, keras.random.SeedGenerator() if dropout_rate else None
        self.built = True

    def call(self, x: Tensor, part: Part, training: bool | None = None, track: bool = True) -> Tensor:
        """Returns (N, units) states in float32. The rows of nodes outside the part mean nothing."""
        masks = dropout.draw(self.seed_generator, (self.dropout_rate,) * len(self.steps), training)
        x, mode = self.embedding(x), {"training": training, "track": track}
        for step, norm, mask in zip(self.steps, self.norms, masks, strict=True):
            x = norm(step(x, part=part, **mode), part.nodes, **mode)
            x = dropout.on_features(x if step is self.steps[-1] else ops.relu(x), mask)
        return x


def _norm(units: int) -> WeightedNorm:
    norm = WeightedNorm()
    norm.build((None, units))
    return norm
