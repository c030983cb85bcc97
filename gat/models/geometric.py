"""Message passing for molecules, with or without geometry and positional encodings."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.data.batch import Batch
from gat.data.gated import split_gates
from gat.data.graph import Tensor
from gat.errors import InputError, check_choice, check_count, check_positive
from gat.layers import EGNN, LSPE, MessagePassing, SumPooling
from gat.layers import inputs as checks
from gat.layers.perceptron import Perceptron
from gat.models.network import Network, Widths
from gat.ops.messages import Links, lengths, radial_basis
from gat.system.built_in import built_in


@built_in
@keras.saving.register_keras_serializable(package="gat")
class GeometricNetwork(Network):
    """The twelve variants of the ToGePi study, and EGNN: an embedding, message passing, and a row for each graph.

    It reads a graph's features, its `coordinates` unless `geometry` is None, and its `positions` unless `encoding` is.
    Any `edge_weights` scale the messages. Two dense layers act on each node, and two more on the sum over each graph.

    Args:
        output_dim: The number of targets.
        units: The width of every layer.
        num_layers: The number of message-passing layers.
        isotropic: Messages do not see the receiver.
        geometry: None; "distances", which messages then see; or "egnn", for `EGNN` layers.
        encoding: None; "input", which sets the positions beside x; or "lspe", which also gives them their own stream.
        positions_in_update: See `LSPE`.
        target_mean, target_scale: The output is mean + scale · the network's, so a saved model gives real units.
        feature_values: A fixed (features, output_dim) matrix, such as a linear fit on the counts of each element.
            Each node adds its features times this to its graph's output, so the network learns only the remainder.
        update_coordinates: With "egnn", whether the layers move the coordinates. On QM9 the published model does not.
        num_radial_bases: Messages also see the distance as this many Gaussian bumps, evenly spaced in its logarithm.
        radial_reach: Where the last bump lies, in the coordinates' units. The first lies near a seventh of that.
        implementation: See `MultiHeadGraphAttention`. The fused kernel needs a CPU, and coordinates that stay fixed.

    Examples:
        >>> model = GeometricNetwork(num_layers=7, geometry=None)
        >>> model.build([(None, 11), (None, 2)])
        >>> model.count_params()
        742913
    """

    output_level, takes_sparse, supports_float64 = "graph", False, False

    def __init__(
        self,
        output_dim: int = 1,
        *,
        units: int = 128,
        num_layers: int = 4,
        isotropic: bool = False,
        geometry: str | None = "distances",
        encoding: str | None = None,
        positions_in_update: bool = False,
        target_mean: float = 0.0,
        target_scale: float = 1.0,
        feature_values: Sequence[Sequence[float]] | None = None,
        update_coordinates: bool = False,
        num_radial_bases: int = 0,
        radial_reach: float = 6.0,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, count in (("output_dim", output_dim), ("units", units), ("num_layers", num_layers)):
            check_count(name, count)
        check_choice("geometry", geometry, (None, "distances", "egnn"))
        check_choice("encoding", encoding, (None, "input", "lspe"))
        if encoding == "lspe" and geometry == "egnn":
            raise InputError(
                'EGNN layers carry no learned encodings. Use `encoding="input"`, or `geometry="distances"`.'
            )
        if positions_in_update and encoding != "lspe":
            raise InputError('`positions_in_update` needs `encoding="lspe"`.')
        check_count("num_radial_bases", num_radial_bases, least=0)
        check_positive("radial_reach", radial_reach)
        if num_radial_bases and geometry is None:
            raise InputError('`num_radial_bases` needs distances. Use `geometry="distances"`.')
        self.num_radial_bases, self.radial_reach = num_radial_bases, radial_reach
        self._feature_values = None if feature_values is None else np.array(feature_values, np.float32)
        self.output_dim, self.units, self.geometry, self.encoding = output_dim, units, geometry, encoding
        self.target_mean, self.target_scale = float(target_mean), float(target_scale)
        self._required = tuple(name for name, used in (("coordinates", geometry), ("positions", encoding)) if used)
        self.input_fields = (*self._required, "edge_weights")

        def new_layer(last: bool) -> MessagePassing:  # the last one's positions and coordinates would reach no output
            start = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")  # as in `Perceptron`
            options = {"isotropic": isotropic, "kernel_initializer": start, "dtype": self.dtype_policy}
            options["implementation"] = implementation
            if encoding == "lspe":
                return LSPE(units, update_positions=not last, positions_in_update=positions_in_update, **options)
            if geometry == "egnn":
                return EGNN(units, update_coordinates=update_coordinates and not last, **options)
            return MessagePassing(units, **options)

        self.steps = [new_layer(number == num_layers - 1) for number in range(num_layers)]

    def make_weights(self, widths: Widths) -> None:
        units, policy = self.units, self.dtype_policy
        self.embedding = Perceptron(widths["features"] + widths.get("positions", 0), units, dtype=policy)
        shapes = {"coordinates_shape": (None, widths["coordinates"])} if self.geometry else {}
        if self.num_radial_bases:
            shapes["edge_features_shape"] = (None, self.num_radial_bases)
        wanted = widths["features"], self.output_dim
        if self._feature_values is not None and self._feature_values.shape != wanted:
            raise InputError(f"`feature_values` must have the shape {wanted}; got {self._feature_values.shape}.")
        if self.encoding == "lspe":
            self.position_embedding = Perceptron(widths["positions"], units, dtype=policy)
            shapes["positions_shape"] = (None, units)
        for step in self.steps:
            step.build(((None, units), (None, 2)), **shapes)
        self.node_readout = Perceptron(units, units, units, activation="silu", dtype=policy)
        self.pooling = SumPooling(dtype="float32")
        self.pooling.build(((None, units), (None, 2)))
        self.graph_readout = Perceptron(units, units, self.output_dim, activation="silu", dtype="float32")

    def call(self, batch: Batch, training: bool | None = None) -> Tensor:
        x, graph = checks.dense(batch.features, "float32"), batch.graph
        given = {name: checks.dense(getattr(batch, name), "float32") for name in self._required}
        positions = given.pop("positions", None)
        h = self.embedding(x if positions is None else ops.concatenate([x, positions], axis=1))
        if self.encoding == "lspe":
            given["positions"] = self.position_embedding(positions)
        if self.num_radial_bases:
            distances = lengths(Links.of(split_gates(graph)[0], None, "float32").offsets(given["coordinates"]))
            given["edge_features"] = radial_basis(distances, self.num_radial_bases, self.radial_reach)

        stream = "positions" if self.encoding == "lspe" else "coordinates" if self.geometry == "egnn" else None
        for step in self.steps:
            h = step((h, graph), **given, edge_weights=batch.edge_weights)
            if stream:
                h, given[stream] = h
        y = self.target_mean + self.target_scale * self.graph_readout(self.pooling((self.node_readout(h), graph)))
        if self._feature_values is None:
            return y
        # Not a matrix product, which a GPU would round to three digits.
        return y + ops.sum(self.pooling((x, graph))[:, :, None] * ops.convert_to_tensor(self._feature_values), axis=1)
