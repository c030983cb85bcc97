"""Readers and generators of graph datasets, as plain arrays. Nothing here imports Keras."""

from gat.datasets.planetoid import CitationGraph, load_planetoid
from gat.datasets.ppi import LabelledGraph, load_ppi

__all__ = ["CitationGraph", "LabelledGraph", "load_planetoid", "load_ppi"]
