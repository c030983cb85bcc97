"""The dropout hash, which the portable path and the CPU and GPU kernels each compute.

Whether element `counter` is dropped is a pure function of a 32-bit `key`, so no mask is stored,
a backward pass sees the forward pass's mask, and all implementations agree. In wrapping 32-bit
arithmetic with logical shifts:

    x = counter * STEP + key
    x = (x ^ x >> 16) * FIRST ^ key
    x = (x ^ x >> 15) * SECOND
    kept = x >> 8 >= threshold(rate)

The constants are written as signed integers, since PyTorch lacks most uint32 operations.
"""

STEP = 0x9E3779B1 - 2**32
FIRST = 0x7FEB352D
SECOND = 0x846CA68B - 2**32


def threshold(rate: float) -> int:
    return round(rate * 2**24)
