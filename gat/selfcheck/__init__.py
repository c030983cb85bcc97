"""The self-check: a program that runs layers on the fused and on the portable path, and compares and times them.

Nothing imports it. `gat.kernels.verdicts` starts `child` as a process of its own, and judges the file that it writes.
"""
