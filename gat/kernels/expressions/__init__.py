"""A user's function as an expression over one edge's rows, and the walks that compute it and its gradients.

Nothing here knows of Keras or of a device. `gat.ops.tracing` makes the expressions, and `cpu.generated` and
`gpu.generated` turn a walk into a kernel.
"""
