"""From arrays to the batches that Keras's `fit`, `evaluate` and `predict` take."""

from gat.batching.padded import GraphBatches
from gat.batching.whole import WholeGraph

__all__ = ["GraphBatches", "WholeGraph"]
