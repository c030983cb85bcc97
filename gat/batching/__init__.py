"""From arrays to the batches that Keras's `fit`, `evaluate` and `predict` take."""

from gat.batching.edge_labels import EdgeLabelBatches
from gat.batching.events import EventBatches
from gat.batching.links import LinkBatches
from gat.batching.many import GraphBatches
from gat.batching.neighbours import NeighbourLists
from gat.batching.sampled import SampledBatches
from gat.batching.whole import WholeGraph

__all__ = [
    "EdgeLabelBatches",
    "EventBatches",
    "GraphBatches",
    "LinkBatches",
    "NeighbourLists",
    "SampledBatches",
    "WholeGraph",
]
