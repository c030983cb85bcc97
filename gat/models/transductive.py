"""The GAT paper's network: a plain stack of attention layers."""

from typing import Any

import keras

from gat.errors import InputError, check_amount, check_count
from gat.layers import MultiHeadGraphAttention
from gat.layers.initializers import GlorotByHead
from gat.models.network import AttentionStack
from gat.system.built_in import built_in


@built_in
@keras.saving.register_keras_serializable(package="gat")
class GraphAttentionNetworkTransductive(AttentionStack):
    """The network of Veličković et al. (2018), with their settings for Cora and CiteSeer.

    Hidden layers concatenate their heads, and the last layer averages its heads into logits. The
    model holds no graph: `model(data)` gives (N, output_dim) for any. Give the graph
    self-loops, or no node sees its own features. Any `edge_weights` scale the messages.

    Args:
        output_dim: The number of classes.
        units_per_head: The width of a hidden head.
        num_heads: Heads in a hidden layer.
        num_layers: Attention layers, the last one included.
        output_heads: Heads in the last layer.
        attention: "gat" or "gatv2".
        share_weights: One projection for both ends of an edge, in GATv2.
        activation: The activation of the hidden layers.
        residual: Skip connections over the hidden layers after the first.
        project_residual: Give those a linear map, as the authors' network for PPI has.
        initialize_by_head: Draw each head's weights as if it were a layer of its own, as the authors do.
        dropout_rate: The rate of dropout on each layer's inputs, attention and values.
        dropout_per_head: A mask of input dropout for each head.
        weight_decay: λ in the penalty λ/2 · Σw², over all weights.
        implementation: See `MultiHeadGraphAttention`.

    Examples:
        >>> import numpy as np
        >>> GraphAttentionNetworkTransductive(7).predict((np.eye(3), [[0, 1], [1, 2]]), verbose=0).shape
        (3, 7)
    """

    def __init__(
        self,
        output_dim: int,
        *,
        units_per_head: int = 8,
        num_heads: int = 8,
        num_layers: int = 2,
        output_heads: int = 1,
        attention: str = "gat",
        share_weights: bool = False,
        activation: Any = "elu",
        residual: bool = False,
        dropout_rate: float = 0.6,
        dropout_per_head: bool = True,
        weight_decay: float = 5e-4,
        implementation: str = "auto",
        project_residual: bool = False,
        initialize_by_head: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("output_dim", output_dim)
        check_count("num_layers", num_layers)
        check_amount("weight_decay", weight_decay)
        if project_residual and not residual:
            raise InputError("`project_residual` needs `residual=True`.")
        self.output_dim = output_dim
        penalty = keras.regularizers.L2(weight_decay / 2) if weight_decay else None
        common: dict[str, Any] = {
            "attention": attention,
            "share_weights": share_weights,
            "input_dropout": dropout_rate,
            "attention_dropout": dropout_rate,
            "value_dropout": dropout_rate,
            "dropout_per_head": dropout_per_head,
            "kernel_regularizer": penalty,
            "attention_regularizer": penalty,
            "bias_regularizer": penalty,
            "implementation": implementation,
            "dtype": self.dtype_policy,
        }

        def new_layer(units: int, heads: int, **own: Any) -> MultiHeadGraphAttention:
            if initialize_by_head:
                own |= {"kernel_initializer": GlorotByHead(heads), "attention_initializer": GlorotByHead()}
            return MultiHeadGraphAttention(units, heads, **own, **common)

        skip = {"residual": residual, "project_residual": project_residual}
        hidden = [
            new_layer(units_per_head, num_heads, activation=activation, **(skip if depth else {}))
            for depth in range(num_layers - 1)
        ]
        self.attention_layers = [*hidden, new_layer(output_dim, output_heads, merge_type="avg")]


@built_in
@keras.saving.register_keras_serializable(package="gat")
class GraphAttentionNetworkTransductive2(GraphAttentionNetworkTransductive):
    """The same network with the paper's settings for PubMed: 8 output heads, each drawn apart, and more decay.

    Examples:
        >>> import numpy as np
        >>> GraphAttentionNetworkTransductive2(2).predict((np.eye(3), [[0, 1], [1, 2]]), verbose=0).shape
        (3, 2)
    """

    def __init__(
        self,
        output_dim: int,
        *,
        output_heads: int = 8,
        weight_decay: float = 1e-3,
        initialize_by_head: bool = True,
        **options: Any,
    ) -> None:
        options |= {"output_heads": output_heads, "weight_decay": weight_decay}
        super().__init__(output_dim, initialize_by_head=initialize_by_head, **options)
