"""Fused kernels, and the bridges that hand them each backend's buffers. All of it is private.

These words recur:

- An operation is a function of named tensors, such as attention. Its twin computes the same with `keras.ops`.
- A pass is one walk over the edges, forward or backward. A bridge runs passes from one Keras backend.
- `pairs` is an (E, 2) array of (other end, edge number), grouped by node, and `starts` says where each node's group
  begins. A slot is a row of `pairs`.
- A tile is the block of numbers that a kernel holds in registers. A strip is the part of a wide row that fits a tile.
- `d_x` is the gradient of `x`, and `upstream` is the gradient of an output.
"""
