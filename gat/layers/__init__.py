"""Keras layers for graphs."""

from gat.layers.fixed_graph import FixedGraph
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.pooling import AttentionPooling, MaxPooling, MeanPooling, SumPooling
from gat.layers.relational_attention import RelationalGraphAttention

__all__ = [
    "AttentionPooling",
    "FixedGraph",
    "MaxPooling",
    "MeanPooling",
    "MultiHeadGraphAttention",
    "RelationalGraphAttention",
    "SumPooling",
]
