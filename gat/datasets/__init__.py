"""Readers and generators of graph datasets, which all give `GraphData`. Nothing here imports Keras."""

from gat.datasets.collection import GraphCollection, size_shift
from gat.datasets.drugood import load_drugood
from gat.datasets.good import load_good
from gat.datasets.heterophilous import load_heterophilous
from gat.datasets.hgb import load_hgb
from gat.datasets.los_loop import load_los_loop
from gat.datasets.molecules import load_smiles, scaffold_split
from gat.datasets.motifs import spmotif
from gat.datasets.planetoid import load_planetoid
from gat.datasets.ppi import load_ppi
from gat.datasets.qm9 import load_qm9
from gat.datasets.rdf import load_rdf
from gat.datasets.sentiment import load_sentiment
from gat.datasets.superpixels import load_cmnist
from gat.datasets.transfer import graph_transfer
from gat.datasets.tu import load_tu
from gat.datasets.xyz import load_xyz
from gat.tables.dataset import load_tables

__all__ = [
    "GraphCollection",
    "graph_transfer",
    "load_cmnist",
    "load_drugood",
    "load_good",
    "load_heterophilous",
    "load_hgb",
    "load_los_loop",
    "load_planetoid",
    "load_ppi",
    "load_qm9",
    "load_rdf",
    "load_sentiment",
    "load_smiles",
    "load_tables",
    "load_tu",
    "load_xyz",
    "scaffold_split",
    "size_shift",
    "spmotif",
]
