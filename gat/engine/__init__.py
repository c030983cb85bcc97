"""`GraphModel`, and all that stands behind its `fit`, `evaluate` and `predict`.

`entry` turns one graph into a `Batch`, and `uses` turns any data into a batcher under the right mask. Everything below
those two sees only batches.
"""
