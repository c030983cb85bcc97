"""Layers whose messages come from a small network: plain, with learned positional encodings, and equivariant."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.errors import InputError
from gat.layers import inputs as checks
from gat.layers.base import Shape, UnitsLayer
from gat.ops import choice, message_networks
from gat.ops.activation import activate
from gat.ops.edges import as_divisor
from gat.ops.message_networks import Terms, dense
from gat.ops.messages import Links, lengths

Network = list[Any]  # two dense layers: kernel, bias, kernel, bias


@keras.saving.register_keras_serializable(package="gat")
class MessagePassing(UnitsLayer):
    """Message passing (Gilmer et al., 2017) that is invariant to rotation, reflection and translation.

        m_ij = φ_e(x_j, x_i, d_ij, f_ij)                      two dense layers, each with SiLU
        y_i = activation(x_i + φ_h(x_i, Σ_j w_ij m_ij))       two dense layers, with SiLU between

    for the edges j → i, with d their lengths, f their features and w their weights; each of those is optional. The
    skip connection has a linear map if x is not `units` wide. On a CPU, a fused kernel computes and sums the messages.

    Args:
        units: The width of the messages and of the output.
        isotropic: Messages do not see the receiver.
        **options: `activation`, `use_bias`, `implementation`, and the kernels' and the biases' initializer and
            regularizer.

    Call arguments:

    - `inputs`: `(x, graph)` or `(x, edges)`.
    - `coordinates`: (N, D), which give d. They stay float32 under mixed precision.
    - `edge_features`: (E, F).
    - `edge_weights`, `edge_gates`: (E,). w is their product.

    Examples:
        >>> tuple(MessagePassing(4)(([[1.0], [2.0]], [[0, 1]]), coordinates=[[0, 0, 0], [0, 0, 1.5]]).shape)
        (2, 4)
    """

    takes_sparse = False
    settings: tuple[str, ...] = ("isotropic",)
    _needed: tuple[str, ...] = ()
    _refused: tuple[str, ...] = ("positions", "receiver_features", "return_attention_scores")

    def __init__(
        self,
        units: int,
        *,
        isotropic: bool = False,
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
        self.isotropic = isotropic

    def build(
        self,
        inputs_shape: Any,
        coordinates_shape: Shape | None = None,
        edge_features_shape: Shape | None = None,
    ) -> None:
        self._build_nodes(x=inputs_shape[0], coordinates=coordinates_shape, edge_features=edge_features_shape)

    def _build_nodes(self, update_width: int = 0, **shapes: Any) -> None:
        self._widths = {name: checks.width(shape) for name, shape in shapes.items() if shape is not None}
        features = self._widths["x"]
        # Saved files hold these by position: append new weights, and never reorder.
        ends = features + self._widths.get("positions", 0)
        self.message = self._network("message", self._message_width(ends), self.units)
        self.update = self._network("update", features + update_width + self.units, self.units)
        self.skip_kernel = self._weight("skip_kernel", "kernel", (features, self.units), features != self.units)

    def _message_width(self, ends: int) -> int:
        by_edge = ("coordinates" in self._widths) + self._widths.get("edge_features", 0)
        return ends * (1 if self.isotropic else 2) + by_edge

    def _network(self, name: str, features: int, units: int) -> Network:
        return [
            self._weight(f"{name}_{kind}_{number}", kind, shape, kind == "kernel" or self.use_bias)
            for number, width in ((1, features), (2, units))
            for kind, shape in (("kernel", (width, units)), ("bias", (units,)))
        ]

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        for name in self._refused:
            if given.get(name) is not None:
                hint = " `LSPE` does." if name == "positions" else ""
                raise InputError(f"{type(self).__name__} takes no `{name}`.{hint}")
        for name in self._needed:
            if given.get(name) is None:
                raise InputError(f"{type(self).__name__} needs `{name}`: `layer((x, graph), {name}=...)`.")
        if self.built:
            others = {name: given.get(name) for name in ("coordinates", "positions", "edge_features")}
            self._check_widths({"x": x} | others, self._widths)

    def choose_implementation(self, graph: Graph | Tensor = None) -> str:
        """Returns "fused" or "portable": the path that a call would take now, on this graph or on a large one."""
        width = max(self.units, self._widths.get("positions", 0) if self.built else 0)
        sizes = {"dtype": self.compute_dtype, "width": width, "graph": graph, "row": self.units}
        return choice.choose(self.implementation, **sizes, cpu_only=True)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        coordinates: Tensor | None = None,
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> Tensor:
        x, links = self._begin(inputs, edge_weights, edge_gates)
        distances = None if coordinates is None else lengths(links.offsets(coordinates))
        terms = self._terms(self.message, x, distances, edge_features)
        return self._updated(x, [x, self._received(terms, links, "silu")])

    def _begin(self, inputs: Any, edge_weights: Tensor | None, edge_gates: Tensor | None) -> tuple[Tensor, Links]:
        x = checks.dense(inputs[0], self.compute_dtype)
        return x, Links.of(inputs[1], edge_weights, self.compute_dtype, edge_gates)

    def _terms(self, network: Network, x: Tensor, distances: Tensor | None, edge_features: Tensor | None) -> Terms:
        """Returns a message network's terms. Its first layer is linear in each end, so that acts on the nodes."""
        first, width = ops.convert_to_tensor(network[0]), x.shape[1]
        terms, first = Terms(dense(x, first[:width], network[1]), network[2], network[3]), first[width:]
        if not self.isotropic:
            terms, first = terms._replace(receivers=dense(x, first[:width])), first[width:]
        if distances is not None:
            terms, first = terms._replace(distances=distances, distance_kernel=first[:1]), first[1:]
        if edge_features is not None:
            terms = terms._replace(edge_features=checks.dense(edge_features, self.compute_dtype), edge_kernel=first)
        return terms

    def _received(self, terms: Terms, links: Links, activation: str) -> Tensor:
        return message_networks.summed(terms, links, activation, self.choose_implementation(links.graph) == "fused")

    def _updated(self, x: Tensor, parts: list[Tensor]) -> Tensor:
        skip = x if self.skip_kernel is None else dense(x, self.skip_kernel)
        return activate(self.activation, skip + self._two_layers(self.update, ops.silu, parts))

    def _two_layers(self, network: Network, squash: Callable, parts: list[Tensor]) -> Tensor:
        return dense(squash(dense(ops.concatenate(parts, axis=1), *network[:2])), *network[2:])


@keras.saving.register_keras_serializable(package="gat")
class LSPE(MessagePassing):
    """`MessagePassing` beside a learned stream of positional encodings P (Dwivedi et al., 2022).

        m_ij = φ_e(x_j, P_j, x_i, P_i, d_ij, f_ij)
        P′_i = P_i + φ_p(P_i, Σ_j w_ij φ_pe(P_j, P_i, d_ij, f_ij))      two dense layers each, all with tanh

    Call it with `positions=P` as well. It returns y and P′, which both read the old values.

    Args:
        units: The width of the messages and of y. P keeps its own.
        update_positions: Without it P′ is P. That suits a last layer, whose P′ nothing reads.
        positions_in_update: φ_h also sees P_i.
        **options: As for `MessagePassing`.

    Examples:
        >>> y, positions = LSPE(4)(([[1.0], [2.0]], [[0, 1]]), positions=[[0.0, 1.0], [0.5, 0.5]])
        >>> tuple(y.shape), tuple(positions.shape)
        ((2, 4), (2, 2))
    """

    settings = (*MessagePassing.settings, "update_positions", "positions_in_update")
    _needed, _refused = ("positions",), MessagePassing._refused[1:]

    def __init__(
        self, units: int, *, update_positions: bool = True, positions_in_update: bool = False, **options: Any
    ) -> None:
        super().__init__(units, **options)
        self.update_positions, self.positions_in_update = update_positions, positions_in_update

    def build(  # type: ignore[override]
        self,
        inputs_shape: Any,
        positions_shape: Any = None,
        coordinates_shape: Shape | None = None,
        edge_features_shape: Shape | None = None,
    ) -> None:
        width = checks.width(positions_shape)
        shapes = {"positions": positions_shape, "coordinates": coordinates_shape, "edge_features": edge_features_shape}
        self._build_nodes(width if self.positions_in_update else 0, x=inputs_shape[0], **shapes)
        if self.update_positions:
            self.position_message = self._network("position_message", self._message_width(width), width)
            self.position_update = self._network("position_update", 2 * width, width)

    def call(  # type: ignore[override]
        self,
        inputs: tuple[Tensor, Graph],
        positions: Tensor = None,
        coordinates: Tensor | None = None,
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        x, links = self._begin(inputs, edge_weights, edge_gates)
        positions = checks.dense(positions, self.compute_dtype)
        by_edge = None if coordinates is None else lengths(links.offsets(coordinates)), edge_features
        terms = self._terms(self.message, ops.concatenate([x, positions], axis=1), *by_edge)
        own = [x, positions] if self.positions_in_update else [x]
        y = self._updated(x, [*own, self._received(terms, links, "silu")])
        if not self.update_positions:
            return y, positions
        received = self._received(self._terms(self.position_message, positions, *by_edge), links, "tanh")
        return y, positions + ops.tanh(self._two_layers(self.position_update, ops.tanh, [positions, received]))

    def compute_output_spec(self, inputs: Any, positions: Any = None, **_: Any) -> Any:  # type: ignore[override]
        return super().compute_output_spec(inputs), keras.KerasTensor(positions.shape, self.compute_dtype)


@keras.saving.register_keras_serializable(package="gat")
class EGNN(MessagePassing):
    """The E(n)-equivariant layer of Satorras et al. (2021): `MessagePassing` with gates, that moves the coordinates c.

        m_ij = g_ij · φ_e(x_j, x_i, d_ij², f_ij),    g_ij = sigmoid(Linear(φ_e(…)))
        c′_i = c_i + Σ_j w_ij (c_i − c_j) · φ_c(m_ij) / n_i

    It needs `coordinates`, and returns y and c′, which is float32 under mixed precision. n_i counts the edges that
    enter i: on a complete graph that is the paper's n − 1. φ_c starts at 0, so an untrained stack leaves the
    coordinates where they are, and their moves cannot overflow. The messages are summed, as in the paper, so y grows
    with the degree and with d². On a dense graph, scale the coordinates to about 1, or give `edge_weights` of 1 / n_i.

    Args:
        units: The width of the messages and of y.
        gated: Without it, g is 1.
        update_coordinates: Without it c′ is c, and the fused kernel can run.
        **options: As for `MessagePassing`.

    Examples:
        >>> y, coordinates = EGNN(4)(([[1.0], [2.0]], [[0, 1]]), coordinates=[[0, 0, 0], [0, 0, 1.5]])
        >>> tuple(y.shape), tuple(coordinates.shape)
        ((2, 4), (2, 3))
    """

    settings = (*MessagePassing.settings, "gated", "update_coordinates")
    _needed = ("coordinates",)

    def __init__(self, units: int, *, gated: bool = True, update_coordinates: bool = True, **options: Any) -> None:
        super().__init__(units, **options)
        if update_coordinates and self.implementation == "fused":
            raise InputError(
                'No fused kernel moves coordinates. Use `update_coordinates=False`, or `implementation="auto"`.'
            )
        self.gated, self.update_coordinates = gated, update_coordinates

    def build(
        self, inputs_shape: Any, coordinates_shape: Shape | None = None, edge_features_shape: Shape | None = None
    ) -> None:
        super().build(inputs_shape, coordinates_shape, edge_features_shape)
        units, moves = self.units, self.update_coordinates
        self.gate_kernel = self._weight("gate_kernel", "kernel", (units, 1), self.gated)
        self.gate_bias = self._weight("gate_bias", "bias", (1,), self.gated and self.use_bias)
        self.move_kernel = self._weight("move_kernel", "kernel", (units, units), moves)
        self.move_bias = self._weight("move_bias", "bias", (units,), moves and self.use_bias)
        # Not merely small: a move grows as the cube of a distance, and feeds the next layer's distances.
        self.move_vector = self.add_weight((units, 1), "zeros", autocast=False, name="move_vector") if moves else None

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        coordinates: Tensor = None,
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        training: bool | None = None,
        *,
        edge_gates: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        x, links = self._begin(inputs, edge_weights, edge_gates)
        coordinates = ops.cast(coordinates, links.weights.dtype)
        offsets = links.offsets(coordinates)  # (E, D)
        squares = ops.sum(ops.square(offsets), axis=1, keepdims=True)
        terms = self._terms(self.message, x, squares, edge_features)
        terms = terms._replace(gate_kernel=self.gate_kernel, gate_bias=self.gate_bias)
        if not self.update_coordinates:
            return self._updated(x, [x, self._received(terms, links, "silu")]), coordinates
        messages = message_networks.by_edge(terms, links, "silu")  # (E, U)
        pulls = dense(ops.silu(dense(messages, self.move_kernel, self.move_bias)), self.move_vector)
        moves = links.sum(offsets * ops.cast(pulls, offsets.dtype)) / as_divisor(links.counts())
        return self._updated(x, [x, links.sum(messages)]), coordinates + moves

    def choose_implementation(self, graph: Graph | Tensor = None) -> str:
        return "portable" if self.update_coordinates else super().choose_implementation(graph)

    def compute_output_spec(self, inputs: Any, coordinates: Any = None, **_: Any) -> Any:  # type: ignore[override]
        return super().compute_output_spec(inputs), keras.KerasTensor(coordinates.shape, self.variable_dtype)
