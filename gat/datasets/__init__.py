"""Readers and generators of graph datasets, as plain arrays. Nothing here imports Keras."""

from gat.datasets.collection import GraphCollection, size_shift
from gat.datasets.drugood import load_drugood
from gat.datasets.motifs import spmotif
from gat.datasets.planetoid import CitationGraph, load_planetoid
from gat.datasets.ppi import LabelledGraph, load_ppi
from gat.datasets.rdf import load_rdf
from gat.datasets.transfer import TransferSet, graph_transfer
from gat.datasets.tu import load_tu
from gat.tables.dataset import load_tables

__all__ = [
    "CitationGraph",
    "GraphCollection",
    "LabelledGraph",
    "TransferSet",
    "graph_transfer",
    "load_drugood",
    "load_planetoid",
    "load_ppi",
    "load_rdf",
    "load_tables",
    "load_tu",
    "size_shift",
    "spmotif",
]
