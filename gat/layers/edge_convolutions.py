"""Layers that are a few lines of maths over `gat.ops`. Each is a pattern for a layer of your own."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.errors import InputError, check_choice, check_count, check_positive
from gat.kernels import bridges
from gat.kernels.gpu import sizes
from gat.layers import inputs as checks
from gat.layers.base import BuiltInLayer, Shape, UnitsLayer
from gat.ops import choice, edge_softmax, map_edges, reduce_edges
from gat.ops.activation import activate
from gat.ops.edges import gated_degrees
from gat.ops.products import dense
from gat.ops.sums import summing_dtype

MOST_COLUMNS_IN_A_WALK = 32  # edge features that a kernel multiplies by a matrix itself
LEAST_VARIANCE = 1e-5  # PNA takes a smaller one for zero, where the root's gradient would be huge


def _refuse(layer: keras.Layer, given: dict[str, Any], *names: str) -> None:
    for name in (*names, "positions", "receiver_features"):
        if given.get(name) is not None:
            raise InputError(f"{type(layer).__name__} takes no `{name}`. `MultiHeadGraphAttention` does.")


@keras.saving.register_keras_serializable(package="gat")
class AGNN(BuiltInLayer):
    """Attention by cosine similarity (Thekumparampil et al., 2018). With w the edge weights,

        y_i = Σ_j w_ij · softmax_j(β · cos(x_i, x_j)) · x_j.

    β is its only weight, and y is as wide as x. The layer adds no self-loops, and the paper's has them: use
    `Graph.from_edges(..., self_loops=True)`.

    Args:
        beta: β at the start. Set `trainable=False` to keep it there.
        implementation: See `gat.ops.map_edges`.

    Examples:
        >>> keras.ops.convert_to_numpy(AGNN()(([[1.0], [3.0], [5.0]], [[0, 2], [1, 2]]))).tolist()
        [[0.0], [0.0], [2.0]]
    """

    def __init__(self, beta: float = 1.0, *, implementation: str = "auto", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("implementation", implementation, choice.IMPLEMENTATIONS)
        self.initial_beta, self.implementation = float(beta), implementation

    def build(self, inputs_shape: Any) -> None:
        self._note_widths(x=inputs_shape[0])
        self.output_dim = self._widths["x"]
        self.beta = self.add_weight((), keras.initializers.Constant(self.initial_beta), autocast=False, name="beta")

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        _refuse(self, given, "edge_features")
        super()._check(x, graph, given)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        edge_weights: Tensor | None = None,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Tensor:
        x, graph = checks.dense(inputs[0], summing_dtype(self.compute_dtype)), inputs[1]
        how: dict[str, Any] = {"implementation": self.implementation}

        def score(sender: Tensor, receiver: Tensor, shared: Tensor) -> Tensor:
            return shared * ops.sum(sender * receiver, axis=-1)

        directions = ops.normalize(x, axis=-1, epsilon=1e-12)
        scores = map_edges(score, graph, directions, directions, shared=self.beta, **how)
        alpha = edge_softmax(scores, graph, edge_gates=edge_gates, **how)
        alpha = alpha if edge_weights is None else alpha * ops.cast(edge_weights, alpha.dtype)
        y = reduce_edges(lambda sender, edge: edge[:, None] * sender, graph, senders=x, edges=alpha, **how)
        return ops.cast(y, self.compute_dtype)

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        return keras.KerasTensor(inputs[0].shape, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        own = {"beta": self.initial_beta, "implementation": choice.for_saving(self.implementation)}
        return super().get_config() | own


class _MessageLayer(UnitsLayer):
    """A layer whose messages are a function of linear maps of an edge's two ends and of its features."""

    takes_sparse = False

    def __init__(
        self,
        units: int,
        *,
        activation: Any = None,
        use_bias: bool = True,
        implementation: str = "auto",
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        kinds = {"kernel": (kernel_initializer, kernel_regularizer), "bias": (bias_initializer, bias_regularizer)}
        super().__init__(units, activation, use_bias, implementation, kinds, **kwargs)

    def build(self, inputs_shape: Any, edge_features_shape: Shape | None = None) -> None:
        self._note_widths(x=inputs_shape[0], edge_features=edge_features_shape)
        self.make_weights(self._widths["x"], self._widths.get("edge_features", 0))

    def make_weights(self, features: int, edge_width: int) -> None:
        raise NotImplementedError

    def _kernel(self, name: str, rows: int, columns: int) -> Any:
        """Makes a matrix, unless it would have no rows."""
        return self._weight(name, "kernel", (rows, columns), present=rows > 0)

    def _bias(self, name: str, width: int) -> Any:
        return self._weight(name, "bias", (width,), self.use_bias)

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        _refuse(self, given)
        super()._check(x, graph, given)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Tensor:
        edges = {"features": edge_features, "weights": edge_weights, "gates": edge_gates}
        exact = summing_dtype(self.compute_dtype)
        edges = {name: checks.dense(each, exact) for name, each in edges.items() if each is not None}
        y = self.convolve(checks.dense(inputs[0], self.compute_dtype), inputs[1], edges)
        return activate(self.activation, ops.cast(y, self.compute_dtype))

    def convolve(self, x: Tensor, graph: Graph, edges: dict[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def _linear(self, x: Tensor, kernel: Any, bias: Any = None) -> Tensor:
        fused = choice.choose(self.implementation, dtype=self.compute_dtype, width=1) == "fused"
        return dense(x, kernel, bias, fused)

    def _received(
        self,
        message: Callable[..., Tensor],
        graph: Graph,
        senders: Any,
        receivers: Any,
        edges: dict[str, Tensor],
        edge_kernels: Sequence[Any],
        reduce: str = "sum",
    ) -> Tensor:
        """Reduces `message(sender, receiver, *terms)` times the edge's weight. A term is its features times a kernel.

        A few features are multiplied within the walk, so that their products are never stored.
        """
        kernels = [each for each in edge_kernels if each is not None]
        if kernels and not _fits_in_a_walk(kernels[0].shape, reduce):
            edges, kernels = edges | {"terms": tuple(self._linear(edges["features"], each) for each in kernels)}, []

        num_terms = len(edge_kernels)

        def weighted(sender: Any, receiver: Any, edge: dict[str, Any], shared: Any) -> Tensor:
            if shared:
                terms = [ops.matmul(edge["features"], kernel) for kernel in shared]
            else:
                terms = edge.get("terms", [edge.get("features", 0.0)] * num_terms)
            rows = message(sender, receiver, *terms)
            return edge["weights"][:, None] * rows if "weights" in edge else rows

        if "features" in edges and edges["features"].shape[1] == 0:
            edges = {name: each for name, each in edges.items() if name != "features"}
        how: dict[str, Any] = {"edge_gates": edges.get("gates"), "implementation": self.implementation}
        return reduce_edges(weighted, graph, senders, receivers, edges, tuple(kernels), reduce, **how)


def _fits_in_a_walk(shape: tuple[int, int], reduce: str) -> bool:
    if reduce in ("max", "min") and bridges.active().device() == "cuda":
        return False
    rows, columns = shape
    return rows <= MOST_COLUMNS_IN_A_WALK and sizes.lanes(rows) * sizes.lanes(columns) <= sizes.MAX_GENERATED_ROW


@keras.saving.register_keras_serializable(package="gat")
class ResGatedGraphConv(_MessageLayer):
    """Gated sums (Bresson and Laurent, 2017). With f the edge features and w the edge weights, both optional,

        g_ij = sigmoid(A·x_i + B·x_j + C·f_ij + b)
        y_i = activation(W·x_i + Σ_j w_ij · g_ij ⊙ (V·x_j + D·f_ij + b′) + b″).

    The gates need not sum to 1, so a node can count its neighbours. Give it a graph without self-loops. Call it as
    `layer((x, graph), edge_features=f, edge_weights=w)`.

    Args:
        units: The width of the messages and of the output.
        **options: `activation`, `use_bias`, `implementation`, and the kernels' and the biases' initializer and
            regularizer.

    Examples:
        >>> tuple(ResGatedGraphConv(4)(([[1.0], [2.0]], [[0, 1]]), edge_features=[[0.5]]).shape)
        (2, 4)
    """

    def make_weights(self, features: int, edge_width: int) -> None:
        self.gate_receiver_kernel = self._kernel("gate_receiver_kernel", features, self.units)
        self.gate_sender_kernel = self._kernel("gate_sender_kernel", features, self.units)
        self.gate_edge_kernel = self._kernel("gate_edge_kernel", edge_width, self.units)
        self.gate_bias = self._bias("gate_bias", self.units)
        self.value_kernel = self._kernel("value_kernel", features, self.units)
        self.value_edge_kernel = self._kernel("value_edge_kernel", edge_width, self.units)
        self.value_bias = self._bias("value_bias", self.units)
        self.root_kernel, self.bias = self._kernel("root_kernel", features, self.units), self._bias("bias", self.units)

    def convolve(self, x: Tensor, graph: Graph, edges: dict[str, Tensor]) -> Tensor:
        def message(sender: Any, receiver: Tensor, edge_gate: Tensor, edge_value: Tensor) -> Tensor:
            gate, value = sender
            return ops.sigmoid(receiver + gate + edge_gate) * (value + edge_value)

        senders = self._linear(x, self.gate_sender_kernel), self._linear(x, self.value_kernel, self.value_bias)
        receivers = self._linear(x, self.gate_receiver_kernel, self.gate_bias)
        sums = self._received(
            message, graph, senders, receivers, edges, (self.gate_edge_kernel, self.value_edge_kernel)
        )
        return self._linear(x, self.root_kernel, self.bias) + sums


@keras.saving.register_keras_serializable(package="gat")
class GINE(_MessageLayer):
    """`GIN` with edge features f (Hu et al., 2020). With w the edge weights,

        h_i = (1 + ε) x_i + Σ_j w_ij · relu(x_j + C·f_ij + c)
        y_i = activation(W′ · relu(W·h_i + b) + b′).

    It needs `edge_features`. Give it a graph without self-loops.

    Args:
        units: The width of the output.
        hidden_units, epsilon, train_epsilon: See `GIN`.
        project_edges: Without it there is no C and no c, and f must be as wide as x.
        **options: As for `ResGatedGraphConv`.

    Examples:
        >>> tuple(GINE(4)(([[1.0], [2.0]], [[0, 1]]), edge_features=[[0.5, 1.0]]).shape)
        (2, 4)
    """

    settings = ("hidden_units", "epsilon", "train_epsilon", "project_edges")

    def __init__(
        self,
        units: int,
        *,
        hidden_units: int | None = None,
        epsilon: float = 0.0,
        train_epsilon: bool = False,
        project_edges: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(units, **options)
        check_count("hidden_units", units if hidden_units is None else hidden_units)
        self.hidden_units, self.project_edges = int(hidden_units or units), project_edges
        self.epsilon, self.train_epsilon = float(epsilon), train_epsilon

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        if given.get("edge_features") is None:
            raise InputError("GINE needs `edge_features`: `layer((x, graph), edge_features=...)`. `GIN` needs none.")
        super()._check(x, graph, given)

    def make_weights(self, features: int, edge_width: int) -> None:
        if not self.project_edges and edge_width != features:
            raise InputError(f"With `project_edges=False`, `edge_features` must have {features} columns, as x does.")
        self.edge_kernel = self._kernel("edge_kernel", edge_width if self.project_edges else 0, features)
        self.edge_bias = self._bias("edge_bias", features) if self.project_edges else None
        self.hidden_kernel = self._kernel("hidden_kernel", features, self.hidden_units)
        self.hidden_bias = self._bias("hidden_bias", self.hidden_units)
        self.kernel, self.bias = self._kernel("kernel", self.hidden_units, self.units), self._bias("bias", self.units)
        start = keras.initializers.Constant(self.epsilon)
        self.learned_epsilon = (
            self.add_weight((), start, autocast=False, name="epsilon") if self.train_epsilon else None
        )

    def convolve(self, x: Tensor, graph: Graph, edges: dict[str, Tensor]) -> Tensor:
        senders = x if self.edge_bias is None else x + ops.cast(self.edge_bias, x.dtype)
        sums = self._received(
            lambda sender, _, edge: ops.relu(sender + edge), graph, senders, (), edges, [self.edge_kernel]
        )
        epsilon = ops.cast(self.learned_epsilon, x.dtype) if self.train_epsilon else self.epsilon
        hidden = ops.relu(self._linear((1 + epsilon) * x + sums, self.hidden_kernel, self.hidden_bias))
        return self._linear(hidden, self.kernel, self.bias)


@keras.saving.register_keras_serializable(package="gat")
class CGConv(_MessageLayer):
    """The crystal graph convolution of Xie and Grossman (2018). With z_ij = [x_i, x_j, f_ij] and w the edge weights,

        y_i = activation(x_i + Σ_j w_ij · sigmoid(G·z_ij + b) ⊙ softplus(V·z_ij + b′)).

    The edge features f and the weights are optional. The skip connection has a linear map if x is not `units` wide.

    Args:
        units: The width of the messages and of the output.
        reduce: "sum", or "mean" in its place.
        **options: As for `ResGatedGraphConv`.

    Examples:
        >>> tuple(CGConv(4)(([[1.0], [2.0]], [[0, 1]]), edge_features=[[0.5]]).shape)
        (2, 4)
    """

    settings = ("reduce",)

    def __init__(self, units: int, *, reduce: str = "sum", **options: Any) -> None:
        super().__init__(units, **options)
        check_choice("reduce", reduce, ("sum", "mean"))
        self.reduce = reduce

    def make_weights(self, features: int, edge_width: int) -> None:
        self.gate_kernel = self._kernel("gate_kernel", 2 * features + edge_width, self.units)
        self.value_kernel = self._kernel("value_kernel", 2 * features + edge_width, self.units)
        self.gate_bias, self.value_bias = self._bias("gate_bias", self.units), self._bias("value_bias", self.units)
        self.skip_kernel = self._kernel("skip_kernel", features if features != self.units else 0, self.units)

    def convolve(self, x: Tensor, graph: Graph, edges: dict[str, Tensor]) -> Tensor:
        def message(sender: Any, receiver: Any, edge_gate: Tensor, edge_value: Tensor) -> Tensor:
            return ops.sigmoid(receiver[0] + sender[0] + edge_gate) * ops.softplus(receiver[1] + sender[1] + edge_value)

        gate, value = _split(self.gate_kernel, x.shape[1]), _split(self.value_kernel, x.shape[1])
        receivers = self._linear(x, gate[0], self.gate_bias), self._linear(x, value[0], self.value_bias)
        senders = self._linear(x, gate[1]), self._linear(x, value[1])
        sums = self._received(message, graph, senders, receivers, edges, (gate[2], value[2]), self.reduce)
        return sums + (x if self.skip_kernel is None else self._linear(x, self.skip_kernel))


@keras.saving.register_keras_serializable(package="gat")
class PNA(_MessageLayer):
    """Principal neighbourhood aggregation (Corso et al., 2020), with one tower. With w the edge weights,

        m_ij = w_ij · (M·[x_i, x_j, f_ij] + b)
        a_i = [mean_j m_ij, min_j m_ij, max_j m_ij, std_j m_ij]
        y_i = activation(W·[x_i, a_i, s_i·a_i, a_i / s_i] + b′),    s_i = log(1 + n_i) / δ,

    where n_i edges enter i. The edge features f and the weights are optional. A message is as wide as x, and a variance
    of up to 0.00001 counts as zero, as in PyG.

    Args:
        units: The width of the output.
        mean_log_degree: δ, the mean of log(1 + n_i) over the training nodes. Without it, the terms in s are left out.
        **options: As for `ResGatedGraphConv`.

    Examples:
        >>> tuple(PNA(4, mean_log_degree=1.1)(([[1.0], [2.0]], [[0, 1]])).shape)
        (2, 4)
    """

    settings = ("mean_log_degree",)

    def __init__(self, units: int, *, mean_log_degree: float | None = None, **options: Any) -> None:
        super().__init__(units, **options)
        if mean_log_degree is not None:
            check_positive("mean_log_degree", mean_log_degree)
        self.mean_log_degree = None if mean_log_degree is None else float(mean_log_degree)

    def make_weights(self, features: int, edge_width: int) -> None:
        self.message_kernel = self._kernel("message_kernel", 2 * features + edge_width, features)
        self.message_bias = self._bias("message_bias", features)
        parts = 1 + 4 * (3 if self.mean_log_degree else 1)
        self.kernel, self.bias = self._kernel("kernel", parts * features, self.units), self._bias("bias", self.units)

    def convolve(self, x: Tensor, graph: Graph, edges: dict[str, Tensor]) -> Tensor:
        def message(sender: Tensor, receiver: Tensor, edge: Tensor) -> Tensor:
            return receiver + sender + edge

        of_receiver, of_sender, of_edge = _split(self.message_kernel, x.shape[1])
        senders, receivers = self._linear(x, of_sender), self._linear(x, of_receiver, self.message_bias)
        mean, least, most, spread = (
            self._received(message, graph, senders, receivers, edges, [of_edge], reduce)
            for reduce in ("mean", "min", "max", "std")
        )
        parts = [mean, least, most, ops.where(spread <= LEAST_VARIANCE**0.5, ops.zeros_like(spread), spread)]
        if self.mean_log_degree:
            degrees = ops.maximum(gated_degrees(graph, edges.get("gates"), summing_dtype(x.dtype)), 1.0)[:, None]
            scale = ops.cast(ops.log1p(degrees) / self.mean_log_degree, x.dtype)
            parts = [*parts, *(each * scale for each in parts), *(each / scale for each in parts)]
        return self._linear(ops.concatenate([x, *parts], axis=1), self.kernel, self.bias)


def _split(kernel: Any, features: int) -> tuple[Tensor, Tensor, Tensor | None]:
    """Returns the rows of a kernel on [x_i, x_j, f_ij] that meet each part. The nodes' parts then act once a node."""
    kernel = ops.convert_to_tensor(kernel)
    of_edge = kernel[2 * features :] if kernel.shape[0] > 2 * features else None
    return kernel[:features], kernel[features : 2 * features], of_edge
