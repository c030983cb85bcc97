"""Pictures of what a model attends to. Each returns a Matplotlib `Figure`, which `savefig` writes."""

from gat.plots.attention import Trace, entropy, strongest_edges, trace
from gat.plots.charts import attention_entropy, embeddings
from gat.plots.molecules import molecule
from gat.plots.neighbours import neighbourhood
from gat.plots.selections import subgraphs
from gat.plots.whole import whole_graph

__all__ = [
    "Trace",
    "attention_entropy",
    "embeddings",
    "entropy",
    "molecule",
    "neighbourhood",
    "strongest_edges",
    "subgraphs",
    "trace",
    "whole_graph",
]
