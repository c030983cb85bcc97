"""The general network with the settings for graphs unseen in training."""

from typing import Any

import keras

from gat.errors import check_count
from gat.layers import ResidualBlock
from gat.models.backbone import GAT
from gat.system.built_in import built_in


class _Block(ResidualBlock):
    """This class's name and its two properties are where saved files keep the weights."""

    @property
    def boom(self) -> keras.Layer | None:
        return self.feed_forward

    @property
    def boom_norm(self) -> keras.Layer:
        return self.feed_forward_norm


@built_in
@keras.saving.register_keras_serializable(package="gat")
class GraphAttentionNetworkInductive(GAT):
    """`GAT` with Boom feed-forward layers and a head for nodes, as the PPI and centrality tasks use it.

    Its width is `num_heads * units_per_head`. It reads a graph's features, and any `edge_weights` and `positions`.
    The positions enter every layer's scores.

    Args:
        output_dim: Outputs for each node.
        units_per_head: The width of a head.
        num_heads: Heads in a block.
        num_layers: The number of blocks.
        attention: "gat", "gatv2" or "dot".
        share_weights: One projection for both ends of an edge, in GATv2.
        activation: Applied to the attention layer's output, inside the skip connection.
        dropout_rate: The rate of dropout on the inputs of the attention and Boom layers.
        attention_dropout: The rate of dropout on the attention.
        use_layer_norm: Normalise before each part of a block, and before the output map.
        use_dense: Give each block its Boom layer.
        expansion: Boom's number of slices.
        residual: Keep the identity path.
        output_activation: Applied to the outputs, in full precision. None gives logits.
        implementation: See `MultiHeadGraphAttention`.

    Examples:
        >>> import numpy as np
        >>> model = GraphAttentionNetworkInductive(5, units_per_head=4, num_layers=1)
        >>> tuple(model((np.eye(3), [[0, 1], [1, 2]])).shape)
        (3, 5)
    """

    input_fields = ("positions", "edge_weights")
    _block_type = _Block

    def __init__(
        self,
        output_dim: int,
        *,
        units_per_head: int = 64,
        num_heads: int = 8,
        num_layers: int = 4,
        attention: str = "gatv2",
        share_weights: bool = True,
        activation: Any = "gelu",
        dropout_rate: float = 0.0,
        attention_dropout: float = 0.0,
        use_layer_norm: bool = True,
        use_dense: bool = True,
        expansion: int = 4,
        residual: bool = True,
        output_activation: Any = None,
        implementation: str = "auto",
        **kwargs: Any,
    ) -> None:
        for name, count in (("output_dim", output_dim), ("units_per_head", units_per_head), ("num_heads", num_heads)):
            check_count(name, count)
        super().__init__(
            output_dim,
            units_per_head * num_heads,
            num_layers,
            num_heads,
            attention=attention,
            share_weights=share_weights,
            normalization="layer" if use_layer_norm else None,
            residual=residual,
            feed_forward="boom" if use_dense else None,
            expansion=expansion,
            activation=activation,
            input_dropout=0.0,
            dropout_rate=dropout_rate,
            attention_dropout=attention_dropout,
            output_activation=output_activation,
            implementation=implementation,
            **kwargs,
        )
