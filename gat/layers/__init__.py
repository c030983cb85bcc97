"""Keras layers for graphs."""

from gat.layers.fixed_graph import FixedGraph
from gat.layers.graph_attention import MultiHeadGraphAttention
from gat.layers.pooling import AttentionPooling, MaxPooling, MeanPooling, SumPooling

__all__ = ["AttentionPooling", "FixedGraph", "MaxPooling", "MeanPooling", "MultiHeadGraphAttention", "SumPooling"]
