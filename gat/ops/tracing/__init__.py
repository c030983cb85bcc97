"""From a user's function of an edge's rows to an expression that can be compiled.

The function is called on symbolic tensors whose first size is None, which stands for the edges. `locality` refuses what
reaches across those. `program` keeps the recorded calls, `axes` names their axes, and `translation` makes their terms.
"""
