"""Keras layers for graphs."""

from gat.layers.graph_attention import MultiHeadGraphAttention

__all__ = ["MultiHeadGraphAttention"]
