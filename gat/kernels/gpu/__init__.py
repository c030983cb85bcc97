"""The GPU kernels, in Triton. `passes` is the way in."""
