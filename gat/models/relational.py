"""A stack of relational attention layers."""

from typing import Any

import keras

from gat.data.batch import Batch
from gat.errors import check_amount, check_count
from gat.layers import RelationalGraphAttention
from gat.layers.inputs import as_indices
from gat.models.network import AttentionStack
from gat.system.built_in import built_in


@built_in
@keras.saving.register_keras_serializable(package="gat")
class RelationalGraphAttentionNetwork(AttentionStack):
    """Hidden layers with ReLU and concatenated heads, then one head that gives the logits (Busbridge et al., 2019).

    It takes a `GraphData` or a `Batch` with `relations`, and any `edge_weights`.
    Give the graph self-loops as a relation of their own, as
    `GraphData.with_self_loops` does, or no node sees its own features.

    Args:
        output_dim: The number of classes.
        num_relations: The number of relations.
        units_per_head: The width of a hidden head.
        num_heads: Heads in a hidden layer.
        num_layers: Attention layers, the last one included.
        num_embeddings: For nodes without features: learn this many vectors, and take x as their numbers.
        embedding_dim: The width of those vectors.
        embeddings_by_relation: The first layer learns a vector for each number and relation, as the authors' does.
        logits, softmax, cardinality, key_units, num_bases, implementation: See `RelationalGraphAttention`.
        num_blocks: As in `RelationalGraphAttention`, but only for the hidden layers.
        dropout_rate: The rate of dropout on each layer's inputs.
        attention_dropout: The rate of dropout on each layer's attention.
        weight_decay: λ in the penalty λ/2 · Σw², over the relations' matrices.

    Examples:
        >>> import numpy as np
        >>> model = RelationalGraphAttentionNetwork(4, num_relations=2, num_embeddings=3)
        >>> tuple(model(Batch(np.arange(3), [[0, 1], [1, 2]], relations=[0, 1])).shape)
        (3, 4)
    """

    input_fields, _required = ("relations", "edge_weights"), ("relations",)

    def __init__(
        self,
        output_dim: int,
        num_relations: int,
        *,
        units_per_head: int = 16,
        num_heads: int = 1,
        num_layers: int = 2,
        num_embeddings: int | None = None,
        embedding_dim: int = 16,
        logits: str = "additive",
        softmax: str | None = None,
        cardinality: str | None = None,
        key_units: int = 1,
        num_bases: int | None = None,
        num_blocks: int | None = None,
        dropout_rate: float = 0.0,
        attention_dropout: float = 0.0,
        weight_decay: float = 0.0,
        implementation: str = "auto",
        embeddings_by_relation: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("output_dim", output_dim)
        check_count("num_layers", num_layers)
        check_amount("weight_decay", weight_decay)
        common: dict[str, Any] = {"num_relations": num_relations, "logits": logits, "softmax": softmax}
        common |= {"cardinality": cardinality, "key_units": key_units, "num_bases": num_bases}
        common |= {"embedding_dim": embedding_dim, "attention_dropout": attention_dropout}
        self.output_dim, self.num_relations, self.num_embeddings = output_dim, num_relations, num_embeddings
        self._features_dtype = "int32" if num_embeddings else "float32"

        penalty = keras.regularizers.L2(weight_decay / 2) if weight_decay else None
        common |= {"kernel_regularizer": penalty, "attention_regularizer": penalty, "input_dropout": dropout_rate}
        common |= {"implementation": implementation, "dtype": self.dtype_policy}
        hidden: dict[str, Any] = {
            "units": units_per_head,
            "num_heads": num_heads,
            "activation": "relu",
            "num_blocks": num_blocks,
        }
        stack = [*[hidden] * (num_layers - 1), {"units": output_dim}]
        first: dict[str, Any] = {"num_embeddings": num_embeddings, "embeddings_by_relation": embeddings_by_relation}
        self.attention_layers = [
            RelationalGraphAttention(**own, **common, **({} if depth else first)) for depth, own in enumerate(stack)
        ]

    def check_inputs(self, batch: Batch) -> None:
        super().check_inputs(batch)
        as_indices("relations", batch.relations, "num_relations", self.num_relations)
        if self.num_embeddings:
            as_indices("x", batch.features, "num_embeddings", self.num_embeddings)
