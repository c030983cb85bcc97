"""Where a graph squashes messages: resistances, the topological factor, and a model's measured sensitivity."""

from gat.analysis.resistance import Bottlenecks, bottlenecks, commute_time, effective_resistance, total_resistance
from gat.analysis.walks import sensitivity, topological_factor

__all__ = [
    "Bottlenecks",
    "bottlenecks",
    "commute_time",
    "effective_resistance",
    "sensitivity",
    "topological_factor",
    "total_resistance",
]
