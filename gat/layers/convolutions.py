"""GCN, GIN and GraphSAGE: layers whose weights on the edges come from the graph, and not from attention."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_choice, check_count, check_rate
from gat.layers import inputs as checks
from gat.layers.base import BuiltInLayer, Shape, UnitsLayer
from gat.ops import choice, dropout, reduce_edges
from gat.ops.activation import activate
from gat.ops.edges import as_divisor, gated_degrees, gated_weights, safe_ends
from gat.ops.projection import project
from gat.ops.sums import summing_dtype, weighted_sum

STRIP = 64  # a wide row is summed in strips that fit the registers


def _strip(width: int) -> int:
    return width if width % STRIP else STRIP


def _choose(layer: Any, width: int, graph: Graph | Tensor) -> str:
    return choice.choose(layer.implementation, dtype=layer.compute_dtype, width=_strip(width), graph=graph, row=width)


def _weights(graph: Graph, edge_weights: Tensor | None, edge_gates: Tensor | None, dtype: Any) -> Tensor:
    weights = gated_weights(edge_weights, edge_gates, summing_dtype(dtype))
    return ops.ones((graph.num_edges,), summing_dtype(dtype)) if weights is None else weights


def _sum_in_strips(z: Tensor, weights: Tensor, graph: Graph, fused: bool) -> Tensor:
    count, width = ops.shape(z)[0], z.shape[1]
    strips = ops.reshape(z, (count, width // _strip(width), _strip(width)))
    return ops.reshape(weighted_sum(strips, weights, graph, fused), (count, width))


@keras.saving.register_keras_serializable(package="gat")
class NeighbourSum(BuiltInLayer):
    """The sum inside a convolution, with no weights of its own, for building other convolutions:

        y_i = Σ_j w_ij · activation(x_j + f_ij).

    Call it as `layer((x, graph), edge_weights=w, edge_features=f)`; both are optional, and f is as wide as x.

    Args:
        activation: Applied to each message.
        implementation: See `MultiHeadGraphAttention`.

    Examples:
        >>> keras.ops.convert_to_numpy(NeighbourSum()(([[1.0], [2.0], [4.0]], [[0, 2], [1, 2]]))).tolist()
        [[0.0], [0.0], [3.0]]
    """

    def __init__(self, activation: Any = None, *, implementation: str = "auto", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("implementation", implementation, choice.IMPLEMENTATIONS)
        self.activation, self.implementation = keras.activations.get(activation), implementation

    def build(self, inputs_shape: Any, edge_features_shape: Shape | None = None) -> None:
        self._note_widths(x=inputs_shape[0], edge_features=edge_features_shape)
        if self._widths.get("edge_features", self._widths["x"]) != self._widths["x"]:
            raise InputError("`edge_features` must be as wide as x. Put them through a `Dense` layer first.")

    def choose_implementation(self, graph: Graph | Tensor = None) -> str:
        """Returns "fused" or "portable": the path that a call would take now, on this graph or on a large one."""
        return _choose(self, self._widths["x"] if self.built else STRIP, graph)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        edge_weights: Tensor | None = None,
        edge_features: Tensor | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Tensor:
        x, graph = checks.dense(inputs[0], self.compute_dtype), inputs[1]
        weights = _weights(graph, edge_weights, edge_gates, x.dtype)
        if edge_features is None:
            return _sum_in_strips(self.activation(x), weights, graph, self.choose_implementation(graph) == "fused")

        activation = self.activation

        def message(sender: Tensor, edge: tuple[Tensor, Tensor]) -> Tensor:
            features, weight = edge
            return weight[:, None] * activation(sender + features)

        edges = checks.dense(edge_features, x.dtype), weights
        return reduce_edges(message, graph, senders=x, edges=edges, implementation=self.implementation)

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs[0].shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        own = {"activation": keras.activations.serialize(self.activation)}
        return super().get_config() | own | {"implementation": choice.for_saving(self.implementation)}


class _Convolution(UnitsLayer):
    settings: tuple[str, ...] = ("input_dropout", "seed")

    def __init__(
        self,
        units: int,
        *,
        activation: Any = None,
        use_bias: bool = True,
        input_dropout: float = 0.0,
        implementation: str = "auto",
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        kinds = {"kernel": (kernel_initializer, kernel_regularizer), "bias": (bias_initializer, bias_regularizer)}
        super().__init__(units, activation, use_bias, implementation, kinds, **kwargs)
        check_rate("input_dropout", input_dropout)
        self.input_dropout, self.seed = float(input_dropout), seed
        self.seed_generator = keras.random.SeedGenerator(seed) if input_dropout else None
        self.message_width = self.units

    def build(self, inputs_shape: Any) -> None:
        self._widths = {"x": checks.width(inputs_shape[0])}
        self.kernel = self._weight("kernel", "kernel", (self._widths["x"], self.message_width))
        self.bias = self._weight("bias", "bias", (self.units,), self.use_bias)

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        for name in ("edge_features", "positions", "receiver_features", "return_attention_scores"):
            if given.get(name) is not None:
                raise InputError(f"{type(self).__name__} takes no `{name}`. `MultiHeadGraphAttention` does.")
        if self.built:
            self._check_widths({"x": x}, self._widths)

    def choose_implementation(self, graph: Graph | Tensor = None) -> str:
        """Returns "fused" or "portable": the path that a call would take now, on this graph or on a large one."""
        return _choose(self, self.message_width, graph)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        edge_weights: Tensor | None = None,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Tensor:
        x, graph = inputs
        x = x if isinstance(x, SparseFeatures) else checks.dense(x, self.compute_dtype)
        x = dropout.on_features(x, *dropout.draw(self.seed_generator, (self.input_dropout,), training))
        y = self._convolve(x, graph, _weights(graph, edge_weights, edge_gates, self.compute_dtype), edge_gates)
        return activate(self.activation, y if self.bias is None else y + ops.cast(self.bias, y.dtype))

    def _convolve(self, x: Tensor, graph: Graph, weights: Tensor, gates: Tensor | None) -> Tensor:
        raise NotImplementedError

    def _map(self, x: Tensor, kernel: Tensor) -> Tensor:
        fused = self.choose_implementation() == "fused"
        return project(x, ops.cast(kernel, self.compute_dtype), 1, None, False, fused)[:, 0]

    def _sum(self, z: Tensor, weights: Tensor, graph: Graph) -> Tensor:
        """Returns Σ weights[e] · z[j] over the edges e = j → i."""
        return _sum_in_strips(z, weights, graph, self.choose_implementation(graph) == "fused")

    def _degrees(self, x: Tensor, weights: Tensor, graph: Graph) -> Tensor:
        """Returns the total weight of the edges that enter each node."""
        return self._sum(ops.ones((checks.count_nodes(x), 1), weights.dtype), weights, graph)[:, 0]


@keras.saving.register_keras_serializable(package="gat")
class GCN(_Convolution):
    """The graph convolution of Kipf and Welling (2017). With w the edge weights, and d_i the sum of those entering i,

        y_i = activation(Σ_j w_ij / √(d_i d_j) · W·x_j + bias).

    The layer adds no self-loops, and the paper's has them: use `Graph.from_edges(..., self_loops=True)`. A node
    with d = 0 sends nothing, as in PyG. Call it as `layer((x, graph), edge_weights=w)`; x may be sparse.

    Args:
        units: The width of the output.
        normalize: Divide by the degrees. Without it, the edge weights are used as they are.
        **options: `activation`, `use_bias`, `input_dropout`, `implementation`, `seed`, and the kernel's and the
            bias's initializer and regularizer, as in `MultiHeadGraphAttention`.

    Examples:
        >>> tuple(GCN(4)(([[1.0], [2.0]], [[0, 1], [1, 0]])).shape)
        (2, 4)
    """

    settings = (*_Convolution.settings, "normalize")

    def __init__(self, units: int, *, normalize: bool = True, **options: Any) -> None:
        super().__init__(units, **options)
        self.normalize = normalize

    def _convolve(self, x: Tensor, graph: Graph, weights: Tensor, gates: Tensor | None) -> Tensor:
        if self.normalize:
            degrees = self._degrees(x, weights, graph)
            scales = ops.where(degrees == 0, 0.0, ops.rsqrt(ops.where(degrees == 0, 1.0, degrees)))
            senders, receivers, _ = safe_ends(graph)
            weights = weights * ops.take(scales, senders, axis=0) * ops.take(scales, receivers, axis=0)
        return self._sum(self._map(x, self.kernel), weights, graph)


@keras.saving.register_keras_serializable(package="gat")
class GIN(_Convolution):
    """The graph isomorphism layer of Xu et al. (2019), with a two-layer network. With w the edge weights,

        y_i = activation(W′ · relu(W · ((1 + ε) x_i + Σ_j w_ij x_j) + b) + b′).

    It has a term for the node itself, so give it a graph without self-loops.

    Args:
        units: The width of the output.
        hidden_units: The width of the network's hidden layer. By default `units`.
        epsilon: ε, the extra weight of the node itself.
        train_epsilon: Learn ε, from that start.
        **options: As for `GCN`.

    Examples:
        >>> tuple(GIN(4)(([[1.0], [2.0]], [[0, 1]]), edge_weights=[0.5]).shape)
        (2, 4)
    """

    settings = (*_Convolution.settings, "hidden_units", "epsilon", "train_epsilon")

    def __init__(
        self,
        units: int,
        *,
        hidden_units: int | None = None,
        epsilon: float = 0.0,
        train_epsilon: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(units, **options)
        check_count("hidden_units", units if hidden_units is None else hidden_units)
        self.hidden_units = self.message_width = int(hidden_units or units)
        self.epsilon, self.train_epsilon = float(epsilon), train_epsilon

    def build(self, inputs_shape: Any) -> None:
        super().build(inputs_shape)
        self.hidden_bias = self._weight("hidden_bias", "bias", (self.hidden_units,), self.use_bias)
        self.output_kernel = self._weight("output_kernel", "kernel", (self.hidden_units, self.units))
        start = keras.initializers.Constant(self.epsilon)
        self.learned_epsilon = (
            self.add_weight((), start, autocast=False, name="epsilon") if self.train_epsilon else None
        )

    def _convolve(self, x: Tensor, graph: Graph, weights: Tensor, gates: Tensor | None) -> Tensor:
        z = self._map(x, self.kernel)  # W is linear, so it can act before the sum
        epsilon = ops.cast(self.learned_epsilon, z.dtype) if self.train_epsilon else self.epsilon
        hidden = (1 + epsilon) * z + self._sum(z, weights, graph)
        hidden = hidden if self.hidden_bias is None else hidden + ops.cast(self.hidden_bias, z.dtype)
        return self._map(ops.relu(hidden), self.output_kernel)


@keras.saving.register_keras_serializable(package="gat")
class GraphSAGE(_Convolution):
    """GraphSAGE (Hamilton et al., 2017). With w the edge weights, and n_i the number of edges that enter i,

        y_i = activation(W · Σ_j w_ij x_j / n_i + W′·x_i + bias).

    It has a term for the node itself, so give it a graph without self-loops. It does not sample, and it does
    not scale y to unit length.

    Args:
        units: The width of the output.
        aggregator: "mean", or "sum", which leaves out n_i.
        root_weight: Keep the term in W′.
        **options: As for `GCN`.

    Examples:
        >>> tuple(GraphSAGE(4)(([[1.0], [2.0]], [[0, 1]])).shape)
        (2, 4)
    """

    settings = (*_Convolution.settings, "aggregator", "root_weight")

    def __init__(self, units: int, *, aggregator: str = "mean", root_weight: bool = True, **options: Any) -> None:
        super().__init__(units, **options)
        check_choice("aggregator", aggregator, ("mean", "sum"))
        self.aggregator, self.root_weight = aggregator, root_weight

    def build(self, inputs_shape: Any) -> None:
        super().build(inputs_shape)
        self.root_kernel = self._weight("root_kernel", "kernel", (self._widths["x"], self.units), self.root_weight)

    def _convolve(self, x: Tensor, graph: Graph, weights: Tensor, gates: Tensor | None) -> Tensor:
        if self.aggregator == "mean":
            counts = as_divisor(gated_degrees(graph, gates, weights.dtype))
            weights = weights / ops.take(counts, safe_ends(graph)[1], axis=0)
        y = self._sum(self._map(x, self.kernel), weights, graph)
        return y + self._map(x, self.root_kernel) if self.root_weight else y
