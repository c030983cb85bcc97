"""Keras layers for graphs."""

from gat.layers.convolutions import GCN, GIN, GraphSAGE, NeighbourSum
from gat.layers.fixed_graph import FixedGraph
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.graph_layer import GraphLayer
from gat.layers.heads import EdgeHead, GraphHead
from gat.layers.message_passing import EGNN, LSPE, MessagePassing
from gat.layers.normalization import GraphBatchNormalization
from gat.layers.pooling import AttentionPooling, MaxPooling, MeanPooling, SumPooling
from gat.layers.relational_attention import RelationalGraphAttention
from gat.layers.residual import ResidualBlock

__all__ = [
    "EGNN",
    "GCN",
    "GIN",
    "LSPE",
    "AttentionPooling",
    "EdgeHead",
    "FixedGraph",
    "GraphBatchNormalization",
    "GraphHead",
    "GraphLayer",
    "GraphSAGE",
    "MaxPooling",
    "MeanPooling",
    "MessagePassing",
    "MultiHeadGraphAttention",
    "NeighbourSum",
    "RelationalGraphAttention",
    "ResidualBlock",
    "SumPooling",
]
