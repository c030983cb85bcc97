"""The small steps that every walk over a node's edges takes. An argument that is None is compiled out."""

# mypy: disable-error-code="no-untyped-def"
# ruff: noqa: N803
import triton
import triton.language as tl

from gat.kernels import hashing
from gat.kernels.gpu.tiles import load

STEP, FIRST, SECOND = tl.constexpr(hashing.STEP), tl.constexpr(hashing.FIRST), tl.constexpr(hashing.SECOND)


@triton.jit
def drop(shares, dropout_key, threshold, gain, elements):
    if dropout_key is not None:
        key = tl.load(dropout_key)
        x = elements * STEP + key
        x = ((x ^ ((x >> 16) & 0xFFFF)) * FIRST) ^ key
        x = (x ^ ((x >> 15) & 0x1FFFF)) * SECOND
        shares = tl.where(((x >> 8) & 0xFFFFFF) >= threshold, shares * gain, 0.0)
    return shares


@triton.jit
def weigh(shares, weights, head_weights, edges, live, heads, H: tl.constexpr):
    if weights is not None:
        shares *= tl.load(weights + edges, mask=live, other=0.0)
    if head_weights is not None:
        shares *= load(head_weights, edges, live, heads, H, 1, 1)
    return shares


@triton.jit
def hidden_of(
    query, key, edge_terms, edge_features, edge_kernel, edges, live, heads,
    H: tl.constexpr, K: tl.constexpr, D: tl.constexpr, K_LANES: tl.constexpr,
):  # fmt: skip
    """Returns the argument of LeakyReLU in an additive score."""
    hidden = query + key
    if edge_terms is not None:
        hidden += load(edge_terms, edges, live, heads, H, K, K_LANES)
    if edge_kernel is not None:
        for feature in range(D):
            column = tl.load(edge_features + edges.to(tl.int64) * D + feature, mask=live, other=0.0)
            hidden += column * load(edge_kernel, feature, True, heads, H, K, K_LANES)
    return hidden


@triton.jit
def leak(x, hidden, slope):
    """Returns x times LeakyReLU's derivative at `hidden`."""
    return tl.where(hidden > 0, x, slope * x)


@triton.jit
def edge_rows(edge_features, edges, live, D: tl.constexpr, D_LANES: tl.constexpr):
    """Returns these edges' features, as a tile that all heads share."""
    return load(edge_features, edges, live, 0, 1, D, D_LANES)
