"""Conversions from other graph libraries. None of them is imported until it is needed."""

from gat.interop.pyg_layer import from_pyg_layer

__all__ = ["from_pyg_layer"]
