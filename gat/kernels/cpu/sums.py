"""A weighted sum over each node's edges, and its gradients. The conventions are those of `attention`."""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu.simd import count_heads, head_sums, load, pair, prefetch_row, store, total
from gat.kernels.cpu.walking import EDGE, NODE, ONE, drop, fetch_ahead, later, weigh


def weighted_sum(
    first, last, pairs, starts, values, weights, head_weights, dropout_key, threshold, gain, per_head, per_value, out
):
    """out[i] = Σ dropout · weights[e] · values[j]. Over the reversed edges it is its own gradient."""
    heads = values.shape[1]
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            received = per_value
            for slot in range(starts[node], starts[node + 1]):
                other, edge = pair(pairs, slot)
                fetch_ahead(values, pairs, slot, NODE, head, per_value)
                if weights is not None:
                    prefetch_row(weights, later(pairs, slot)[EDGE])
                share = weigh(per_head + ONE, weights, edge)
                if head_weights is not None:
                    share = load(head_weights, edge, head, per_head)
                share = drop(share, dropout_key, threshold, gain, edge * heads + head)
                received += share * load(values, other, head, per_value)
            store(out, node, head, received)


def weight_gradients(
    first, last, pairs, starts, values, dropout_key, threshold, gain, per_head, per_value,
    d_out, d_weights, d_head_weights,
):  # fmt: skip
    """Adds the gradient of `weighted_sum` to `d_weights`, or fills `d_head_weights`."""
    heads = values.shape[1]
    for node in range(first, last):
        for head in range(0, heads, count_heads(per_head)):
            upstream = load(d_out, node, head, per_value)
            for slot in range(starts[node], starts[node + 1]):
                other, edge = pair(pairs, slot)
                fetch_ahead(values, pairs, slot, NODE, head, per_value)
                products = head_sums(upstream * load(values, other, head, per_value))
                products = drop(products, dropout_key, threshold, gain, edge * heads + head)
                if d_weights is not None:
                    d_weights[edge] += total(products)
                if d_head_weights is not None:
                    store(d_head_weights, edge, head, products)
