"""A featurizer, ASAP pooling (Ranjan et al., 2020) and a classifier."""

import dataclasses
from typing import Any

import keras
from keras import ops

from gat.data.graph import Tensor
from gat.errors import InputError
from gat.layers.perceptron import Perceptron
from gat.models.classifier import GraphClassifier, Outputs, check_ratio
from gat.ops.attention import segment_softmax
from gat.ops.subgraphs import Part, top_fraction
from gat.system.built_in import built_in


@dataclasses.dataclass(frozen=True)
class Clusters:
    """Each node's cluster is itself and its senders. Row k puts `members[k]` into `centres[k]`'s cluster."""

    members: Tensor
    centres: Tensor
    shares: Tensor  # S: they sum to 1 in a cluster, and are 0 for padding

    def collect(self, x: Tensor) -> Tensor:
        """Sums each cluster's members by their shares, which is Sᵀ·x."""
        return ops.segment_sum(self.shares * ops.take(x, self.members, axis=0), self.centres, ops.shape(x)[0])

    def spread(self, x: Tensor) -> Tensor:
        """Hands each cluster's row to its members by their shares, which is S·x."""
        return Clusters(self.centres, self.members, self.shares).collect(x)


@dataclasses.dataclass(frozen=True)
class Coarse(Part):
    """The kept clusters, joined by Sᵀ(A + I)S. That has no fixed number of edges, so it acts as three sums."""

    clusters: Clusters
    links: Clusters  # A + I

    def out_degrees(self) -> Tensor:
        return self.clusters.collect(self.links.spread(self.clusters.spread(self.nodes[:, None])))[:, 0]

    def gather(self, total: Any, z: Tensor, scales: Tensor | None, edge_terms: Tensor) -> Tensor:
        messages = ops.relu(z) * self.nodes[:, None] * (1.0 if scales is None else scales)
        return self.clusters.collect(self.links.collect(self.clusters.spread(messages)))


@built_in
@keras.saving.register_keras_serializable(package="gat")
class ASAP(GraphClassifier):
    """Keeps the fittest `ratio` of each graph's clusters. Only the featurizer sees edge features."""

    def __init__(self, output_dim: int, *, ratio: float = 0.25, **options: Any) -> None:
        super().__init__(output_dim, **options)
        check_ratio(ratio)
        if options.get("backbone") == "gat":
            raise InputError("ASAP's pooled graph has no list of edges to attend over. Use the backbone gcn or gin.")
        self.ratio = ratio

    def make_layers(self, features: int, edge_width: int | None) -> None:
        self.featurizer = self.new_encoder(features, edge_width)
        self.query = Perceptron(self.units, self.units, dtype=self.dtype_policy)
        self.attention = Perceptron(2 * self.units, 1, dtype=self.dtype_policy)
        self.fitness = Perceptron(self.units, 3, dtype=self.dtype_policy)
        self.classifier, self.head = self.new_encoder(self.units, None), self.new_head()

    def classify(self, x: Tensor, whole: Part, training: bool) -> Outputs:
        x, coarse = self.coarsen(self.featurizer(x, part=whole, training=training), whole)
        return {"logits": self.head(coarse.pool(self.pooling, self.classifier(x, part=coarse, training=training)))}

    def coarsen(self, h: Tensor, whole: Part) -> tuple[Tensor, Coarse]:
        if whole.gates is not None:
            raise InputError("ASAP pools clusters in place of edges, so it takes no `edge_gates`. Remove the edges.")
        size, nodes = whole.num_nodes, ops.arange(whole.num_nodes, dtype="int32")
        members, centres = (ops.concatenate([ends, nodes]) for ends in (whole.senders, whole.receivers))
        real = ops.concatenate([whole.edges * ops.cast(whole.senders != whole.receivers, "float32"), whole.nodes])
        links, groups = Clusters(members, centres, real[:, None]), ops.where(real > 0, centres, size)

        # Each cluster attends to its members, with their maximum as the query.
        states = ops.take(h, members, axis=0)
        queries = self.query(ops.where(whole.nodes[:, None] > 0, ops.segment_max(states, groups, size + 1)[:-1], 0.0))
        scores = self.attention(ops.concatenate([ops.take(queries, centres, axis=0), states], axis=1))
        clusters = Clusters(
            members, centres, segment_softmax(ops.leaky_relu(scores, 0.2), groups, size + 1) * real[:, None]
        )
        x = clusters.collect(h)

        # LEConv: a cluster's own score, and its differences from its neighbours'.
        own, centre, neighbour = ops.split(self.fitness(x), 3, axis=1)
        fitness = own + links.collect(ops.ones_like(own)) * centre - links.collect(neighbour)
        kept = top_fraction(fitness[:, 0], whole.owner, whole.num_graphs, self.ratio)
        return x * ops.sigmoid(fitness), Coarse(**vars(whole) | {"nodes": kept}, clusters=clusters, links=links)

    def penalty(self, outputs: Outputs, labels: Tensor, weights: Tensor, groups: Tensor | None) -> Tensor:
        return 0.0
