"""Keras layers for graphs."""

from gat.layers.convolutions import GCN, GIN, GraphSAGE, NeighbourSum
from gat.layers.edge_convolutions import AGNN, GINE, PNA, CGConv, ResGatedGraphConv
from gat.layers.fixed_graph import FixedGraph
from gat.layers.global_attention import GlobalAttention
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.graph_layer import GraphLayer
from gat.layers.heads import EdgeHead, GraphHead
from gat.layers.message_passing import EGNN, LSPE, MessagePassing
from gat.layers.normalization import GraphBatchNormalization
from gat.layers.pooling import AttentionPooling, MaxPooling, MeanPooling, SumPooling
from gat.layers.relational_attention import RelationalGraphAttention
from gat.layers.residual import ResidualBlock
from gat.layers.sequential import Sequential

__all__ = [
    "AGNN",
    "EGNN",
    "GCN",
    "GIN",
    "GINE",
    "LSPE",
    "PNA",
    "AttentionPooling",
    "CGConv",
    "EdgeHead",
    "FixedGraph",
    "GlobalAttention",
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
    "ResGatedGraphConv",
    "ResidualBlock",
    "Sequential",
    "SumPooling",
]
