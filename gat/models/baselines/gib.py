"""The graph information bottleneck (Yu et al., 2021): a soft subgraph that tells the class, and little else."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import check_amount
from gat.layers.perceptron import Perceptron
from gat.models.classifier import GraphClassifier, Outputs
from gat.ops import invariance
from gat.ops.subgraphs import Part
from gat.system.built_in import built_in

CONNECTIVITY_WEIGHT, CRITIC_STEPS, CRITIC_RATE = 5.0, 20, 0.05

Critic = list[Tensor]  # of T(g, s) = v · relu(g·G + s·S + b): G, S, b, v


@built_in
@keras.saving.register_keras_serializable(package="gat")
class GIB(GraphClassifier):
    """Adds penalty_weight · `information` + 5 · `connectivity`.

    Before each step the critic climbs its estimate on the batch. Its gradients are written out, since Keras has no
    way to differentiate inside a loss that all backends share.
    """

    def __init__(self, output_dim: int, *, penalty_weight: float = 0.3, **options: Any) -> None:
        super().__init__(output_dim, **options)
        check_amount("penalty_weight", penalty_weight)
        self.penalty_weight = penalty_weight

    def make_layers(self, features: int, edge_width: int | None) -> None:
        self.encoder, self.head = self.new_encoder(features, edge_width), self.new_head()
        self.assigner = Perceptron(self.units, self.units, 2, dtype=self.dtype_policy)
        shapes = [(self.units, self.units)] * 2 + [(self.units,)] * 2
        self.critic = [self.add_weight(shape, "glorot_uniform", trainable=False, autocast=False) for shape in shapes]

    def classify(self, x: Tensor, whole: Part, training: bool) -> Outputs:
        h = self.encoder(x, part=whole, training=training)
        assignment = ops.softmax(self.assigner(h))  # (N, 2): in the subgraph, or out of it
        vectors = whole.pool(self.pooling, h), whole.pool(self.pooling, assignment[:, :1] * h)
        return {"logits": self.head(vectors[1]), "vectors": vectors, "connectivity": connectivity(assignment, whole)}

    def penalty(self, outputs: Outputs, labels: Tensor, weights: Tensor, groups: Tensor | None) -> Tensor:
        graphs, subgraphs = outputs["vectors"]
        fixed = ops.stop_gradient(graphs), ops.stop_gradient(subgraphs)

        def climb(_: Tensor, critic: Critic) -> Critic:
            gradients = critic_gradients(critic, *fixed, weights)
            norm = ops.sqrt(sum(ops.sum(ops.square(each)) for each in gradients))
            return [
                value + CRITIC_RATE / ops.maximum(norm, 1.0) * each
                for value, each in zip(critic, gradients, strict=True)
            ]

        critic = ops.fori_loop(0, CRITIC_STEPS, climb, [ops.convert_to_tensor(each) for each in self.critic])
        for variable, value in zip(self.critic, critic, strict=True):
            variable.assign(value)
        compression = self.penalty_weight * information(critic, graphs, subgraphs, weights)
        return compression + CONNECTIVITY_WEIGHT * invariance.mean(outputs["connectivity"], weights)


def connectivity(assignment: Tensor, whole: Part) -> Tensor:
    """Returns, for each graph, the mean squared gap from 1 of the diagonal of SᵀAS, once its rows sum to 1."""
    sending, receiving = (ops.take(assignment, ends, axis=0) for ends in (whole.senders, whole.receivers))
    totals, inside = (
        whole.pool("sum", ops.segment_sum(each * whole.edges[:, None], whole.senders, whole.num_nodes))
        for each in (sending, sending * receiving)
    )
    return ops.mean(ops.square((totals - inside) / ops.maximum(totals, 1e-6)), axis=1)


def information(critic: Critic, graphs: Tensor, subgraphs: Tensor, weights: Tensor) -> Tensor:
    """Returns Donsker and Varadhan's bound: T's mean over true pairs, less the log of e^T's mean over all pairs."""
    _, scores, joint, independent = _pairs(critic, graphs, subgraphs, weights)
    return ops.sum(joint * scores) - ops.sum(joint) * ops.logsumexp(independent)


def critic_gradients(critic: Critic, graphs: Tensor, subgraphs: Tensor, weights: Tensor) -> Critic:
    """Returns the gradients of `information` for the critic's weights."""
    hidden, _, joint, independent = _pairs(critic, graphs, subgraphs, weights)
    by_score = (joint - ops.sum(joint) * ops.exp(independent - ops.logsumexp(independent)))[:, :, None]
    by_hidden = by_score * ops.sign(hidden) * critic[3]
    by_graph, by_subgraph = ops.sum(by_hidden, axis=1), ops.sum(by_hidden, axis=0)
    kernels = ops.matmul(ops.transpose(graphs), by_graph), ops.matmul(ops.transpose(subgraphs), by_subgraph)
    return [*kernels, ops.sum(by_graph, axis=0), ops.sum(by_score * hidden, axis=(0, 1))]


def _pairs(critic: Critic, graphs: Tensor, subgraphs: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """Returns, for each graph and subgraph, the hidden layer, T, the share as a true pair, and T + log(share)."""
    hidden = ops.relu(ops.matmul(graphs, critic[0])[:, None] + ops.matmul(subgraphs, critic[1])[None] + critic[2])
    scores, shares = ops.sum(hidden * critic[3], axis=2), weights / ops.maximum(ops.sum(weights), 1e-12)
    logs = ops.where(shares > 0, ops.log(ops.maximum(shares, 1e-30)), invariance.FAR_BELOW)
    return hidden, scores, ops.diag(shares), scores + logs[:, None] + logs
