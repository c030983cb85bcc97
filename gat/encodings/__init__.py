"""Positional and structural encodings of a graph's nodes, as (N, k) NumPy arrays.

Each takes the graph as it is: a repeated edge counts each time, and so does a self-loop.
"""

from gat.encodings.positional import laplacian, random_walk, walk_counts

__all__ = ["laplacian", "random_walk", "walk_counts"]
