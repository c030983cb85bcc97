"""The maths of the layers as pure functions, each with a portable and a fused form. Private.

Never write `x += y` on a tensor: PyTorch does that in place, and its backward pass needs the old x.
"""
