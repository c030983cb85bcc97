"""Keras layers for graphs."""

from gat.layers.convolutions import GCN, GIN, GraphSAGE
from gat.layers.fixed_graph import FixedGraph
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.message_passing import EGNN, LSPE, MessagePassing
from gat.layers.pooling import AttentionPooling, MaxPooling, MeanPooling, SumPooling
from gat.layers.relational_attention import RelationalGraphAttention

__all__ = [
    "EGNN",
    "GCN",
    "GIN",
    "LSPE",
    "AttentionPooling",
    "FixedGraph",
    "GraphSAGE",
    "MaxPooling",
    "MeanPooling",
    "MessagePassing",
    "MultiHeadGraphAttention",
    "RelationalGraphAttention",
    "SumPooling",
]
