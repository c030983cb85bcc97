"""A network for graphs with few labels: attention spread over many hops, trained for consistency."""

from typing import Any

import keras
from keras import ops

from gat.data.batch import Batch
from gat.data.gated import split_gates
from gat.data.graph import Graph, Tensor
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_amount, check_count, check_rate
from gat.layers import MultiHeadGraphAttention
from gat.layers.inputs import dense
from gat.models.network import Network, Widths
from gat.ops import dropout, pooling, to_nodes
from gat.ops.choice import choose
from gat.ops.edges import degree_ratios
from gat.ops.projection import project
from gat.ops.sums import summing_dtype, weighted_sum
from gat.system.built_in import built_in

SCORING_UNITS = 8  # in each head of the layer that scores the edges


@built_in
@keras.saving.register_keras_serializable(package="gat")
class GraphAttentionNetworkDiffusion(Network):
    """Scores the edges once, then spreads each node's embedding along them for several hops.

    With z = W·x, and A the attention that one layer gives the edges from z, averaged over its heads:

        logits = Dense(ReLU(b + Σ_k hop_decay^k · A^k z / Σ_k hop_decay^k)),    k = 0 … hops

    So it reaches far with no weights for each hop, as in attention diffusion (Wang et al., 2021). In
    training, every node's prediction under dropout, labelled or not, is also drawn towards a sharpened
    copy of its prediction without dropout. GRAND (Feng et al., 2020) does so too, but sharpens a mean
    of several predictions under dropout. Give the graph self-loops. Any `edge_weights` scale A.

    Args:
        output_dim: The number of classes.
        units: The width of z.
        num_heads: Heads that score the edges.
        hops: How far z spreads.
        hop_decay: The weight of each hop relative to the one before; 1 weighs all alike.
        degree_power: Scales the edge j → i by (degree_i / degree_j) to this power, so that hubs say less. At 0.5,
            uniform attention becomes a GCN's symmetric normalisation.
        center: Subtract from z its mean over each graph's nodes, so that what all nodes share does not pile up as it
            spreads. The model then needs whole graphs, and not samples.
        attention: "gat" or "gatv2".
        input_dropout: The rate of dropout on x.
        node_dropout: The rate of dropout on whole rows of z, after scoring.
        hidden_dropout: The rate of dropout before the last layer.
        weight_decay: λ in the penalty λ/2 · Σw², outside the attention layer.
        attention_decay: The same within it. A large one makes the attention uniform.
        consistency: The weight of the squared distance to the sharpened predictions. 0 saves a forward pass.
        temperature: The temperature of the sharpening. A lower one is sharper.
        balance: From 0 to 1, how far the sharpened predictions are evened out among the classes, which keeps
            one class from swallowing the others. It suits classes of like size.
        warm_up_steps: The number of steps over which `consistency` grows from 0.
        implementation: See `MultiHeadGraphAttention`.

    Examples:
        >>> import numpy as np
        >>> GraphAttentionNetworkDiffusion(7, hops=2).predict((np.eye(3), [[0, 1], [1, 2]]), verbose=0).shape
        (3, 7)
    """

    input_fields = ("edge_weights",)

    def __init__(
        self,
        output_dim: int,
        *,
        units: int = 64,
        num_heads: int = 1,
        hops: int = 8,
        hop_decay: float = 1.0,
        degree_power: float = 0.0,
        center: bool = False,
        attention: str = "gat",
        input_dropout: float = 0.5,
        node_dropout: float = 0.5,
        hidden_dropout: float = 0.5,
        weight_decay: float = 2e-3,
        attention_decay: float = 5e-4,
        consistency: float = 1.0,
        temperature: float = 0.5,
        balance: float = 0.0,
        warm_up_steps: int = 100,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        counts = {"output_dim": output_dim, "units": units, "hops": hops, "warm_up_steps": warm_up_steps}
        rates = {"input_dropout": input_dropout, "node_dropout": node_dropout, "hidden_dropout": hidden_dropout}
        amounts = {"hop_decay": hop_decay, "weight_decay": weight_decay, "attention_decay": attention_decay}
        amounts |= {"consistency": consistency, "balance": balance, "degree_power": degree_power}
        for check, group in ((check_count, counts), (check_rate, rates), (check_amount, amounts)):
            for name, value in group.items():
                check(name, value)
        if not temperature > 0:
            raise InputError(f"`temperature` must be more than 0; got {temperature!r}.")
        self.output_dim = output_dim

        self.units, self.hops, self.hop_decay, self.rates = units, hops, hop_decay, tuple(rates.values())
        self.consistency, self.temperature, self.balance = consistency, temperature, balance
        self.degree_power, self.center, self.warm_up_steps = degree_power, center, warm_up_steps
        self.penalty = keras.regularizers.L2(weight_decay / 2)
        self.seed_generator = keras.random.SeedGenerator()
        self.scorer = MultiHeadGraphAttention(
            SCORING_UNITS,
            num_heads,
            attention=attention,
            share_weights=True,
            use_bias=False,
            implementation=implementation,
            kernel_regularizer=keras.regularizers.L2(attention_decay / 2),
            attention_regularizer=keras.regularizers.L2(attention_decay / 2),
            dtype=self.dtype_policy,
        )
        self.readout = keras.layers.Dense(
            output_dim, kernel_regularizer=self.penalty, bias_regularizer=self.penalty, dtype=self.dtype_policy
        )

    @property
    def needs_whole_graphs(self) -> bool:
        return self.center

    def make_weights(self, widths: Widths) -> None:
        features = widths["features"]
        self.kernel = self.add_weight((features, self.units), "glorot_uniform", regularizer=self.penalty, name="kernel")
        self.bias = self.add_weight((self.units,), "zeros", regularizer=self.penalty, name="bias")
        self.steps = self.add_weight((), "zeros", "float32", trainable=False, autocast=False, name="steps")
        self.scorer.build(((None, self.units), (None, 2)))
        self.readout.build((None, self.units))

    def call(self, batch: Batch, training: bool | None = None) -> Tensor:
        logits = self._logits(batch, training)
        if training and self.consistency:
            self.steps.assign(ops.minimum(self.steps + 1, self.warm_up_steps))
            strength = self.consistency * self.steps / self.warm_up_steps
            teacher = ops.stop_gradient(self._logits(batch, training=False))
            self.add_loss(ops.cast(strength, logits.dtype) * self._disagreement(logits, teacher, batch.graph))
        return logits

    def _logits(self, batch: Batch, training: bool | None) -> Tensor:
        x, (graph, gates) = batch.features, split_gates(batch.graph)
        drop_x, drop_nodes, drop_hidden = dropout.draw(self.seed_generator, self.rates, training)
        fused = choose(self.scorer.implementation, dtype=self.compute_dtype, width=self.units) == "fused"
        x = x if isinstance(x, SparseFeatures) else dense(x, self.compute_dtype)
        z = project(x, ops.cast(self.kernel, self.compute_dtype), 1, drop_x, False, fused)  # (N, 1, units)
        if self.center:
            z = z - _graph_means(z[:, 0], graph)[:, None]

        _, alpha = self.scorer((z[:, 0], graph), edge_gates=gates, return_attention_scores=True, training=training)
        alpha = sum(ops.unstack(alpha, self.scorer.num_heads, axis=1)) / self.scorer.num_heads  # (E,)
        if batch.edge_weights is not None:
            alpha = alpha * ops.cast(batch.edge_weights, z.dtype)
        if self.degree_power:
            alpha = alpha * ops.cast(ops.power(degree_ratios(graph, gates), self.degree_power), z.dtype)

        if drop_nodes:
            z = z * drop_nodes(ops.ones_like(z[:, :, :1]))
        spread = z
        for _ in range(self.hops):
            spread = z + self.hop_decay * weighted_sum(spread, alpha, graph, fused)
        spread = spread[:, 0] / sum(self.hop_decay**hop for hop in range(self.hops + 1))

        hidden = ops.relu(spread + ops.cast(self.bias, self.compute_dtype))
        return ops.cast(self.readout(drop_hidden(hidden) if drop_hidden else hidden), self.variable_dtype)

    def _disagreement(self, logits: Tensor, teacher: Tensor, graph: Graph) -> Tensor:
        """Returns the real nodes' mean squared distance from the teacher's sharpened predictions."""
        share = ops.cast(graph.real_nodes[:, None], logits.dtype)
        share = share / ops.maximum(ops.sum(share), 1.0)  # (N, 1)

        class_sizes = ops.sum(share * ops.softmax(teacher), axis=0)
        targets = ops.softmax((teacher - self.balance * ops.log(class_sizes + 1e-9)) / self.temperature)
        return ops.sum(share * ops.square(ops.softmax(logits) - targets))


def _graph_means(z: Tensor, graph: Graph) -> Tensor:
    """Returns, for each node, the mean of z over its graph. A sum of many rows needs float32."""
    means = pooling.pool("mean", ops.cast(z, summing_dtype(z.dtype)), pooling.owners(graph), graph.num_graphs)
    return ops.cast(to_nodes(means, graph), z.dtype)
