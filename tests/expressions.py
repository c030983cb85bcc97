"""Functions of an edge's rows, fixed and random, and a comparison of their kernels with their portable forms."""

from typing import Any, NamedTuple

import keras
import numpy as np
from hypothesis import strategies as st
from keras import ops

import gat
from gat.batching.padding import Shape, padded_union
from tests.helpers import assert_close, normal, unindexed, value_and_gradients

EDGE_WIDTH = 3

# Each is finite everywhere, and so is its derivative.
UNARY = {
    "negative": lambda x: -x,
    "square": lambda x: x**2 / 2,
    "cube": lambda x: ops.tanh(x) ** 3,
    "abs": ops.abs,
    "sign": lambda x: ops.sign(x) * x,
    "relu": ops.relu,
    "relu6": lambda x: ops.relu6(x * 8),
    "keras_relu": lambda x: keras.activations.relu(x, negative_slope=0.25),
    "leaky_relu": lambda x: ops.leaky_relu(x, 0.25),
    "elu": lambda x: ops.elu(x, 0.5),
    "selu": ops.selu,
    "gelu": keras.activations.gelu,
    "tanh_gelu": ops.gelu,
    "erf": ops.erf,
    "silu": ops.silu,
    "sigmoid": ops.sigmoid,
    "log_sigmoid": lambda x: ops.log_sigmoid(x),
    "hard_sigmoid": lambda x: ops.hard_sigmoid(x * 4),
    "hard_silu": lambda x: ops.hard_silu(x + 0.0625),
    "hard_tanh": ops.hard_tanh,
    "softplus": ops.softplus,
    "softsign": ops.softsign,
    "tanh": ops.tanh,
    "clip": lambda x: ops.clip(x, -0.5, 0.25),
    "exp": lambda x: ops.exp(-ops.square(x)),
    "expm1": lambda x: ops.expm1(-ops.square(x)),
    "log": lambda x: ops.log(ops.square(x) + 0.125),
    "log1p": lambda x: ops.log1p(ops.square(x) - 0.75),
    "sqrt": lambda x: ops.sqrt(ops.square(x) + 1),
    "rsqrt": lambda x: ops.rsqrt(ops.square(x) + 1),
    "reciprocal": lambda x: ops.reciprocal(ops.square(x) + 1),
    "power": lambda x: (ops.square(x) + 1) ** -1.5,
    "exponent": lambda x: 2.0 ** ops.tanh(x),
    "stop_gradient": lambda x: ops.stop_gradient(x) * x,
    "ones": lambda x: ops.ones_like(x) + x - ops.zeros_like(x),
    "equals": lambda x: x * (1.0 - ops.cast(x == 0.25, "float32")),
}
BINARY = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / (ops.square(b) + 1),
    "divide_no_nan": lambda a, b: ops.divide_no_nan(a, ops.sign(b)),
    "maximum": ops.maximum,
    "minimum": ops.minimum,
    "where": lambda a, b: ops.where(((a > 0) & (b <= 0.5)) | ~(a >= b), a, b * 2),
}
REDUCTIONS = {
    "sum": lambda x, axis: ops.sum(x, axis, keepdims=True) / 8,
    "mean": lambda x, axis: ops.mean(x, axis, keepdims=True),
    "max": lambda x, axis: ops.max(x, axis, keepdims=True),
    "min": lambda x, axis: ops.expand_dims(ops.min(x, axis), axis),
    "var": lambda x, axis: ops.var(x, axis, keepdims=True),
    "norm": lambda x, axis: ops.norm(ops.square(x) + 1, axis=axis, keepdims=True),
    "normalize": lambda x, axis: ops.normalize(ops.square(x) + 1, axis=axis),
    "softmax": lambda x, axis: ops.softmax(x, axis),
}


def quarters(*shape, seed=0):
    """So few values that sums are exact, maxima tie, and functions are met at their corners."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(np.float32) / 4


def arrays_for(graph, heads, width):
    senders, receivers, edges = graph.num_nodes, graph.num_receivers, graph.num_edges
    return {
        "sender rows": quarters(senders, heads, width),
        "sender by_head": quarters(senders, heads, seed=1),
        "receiver rows": quarters(receivers, heads, width, seed=2),
        "edge weight": quarters(edges, seed=3),
        "edge row": quarters(edges, width, seed=4),
        "edge features": quarters(edges, EDGE_WIDTH, seed=5),
        "shared rows": quarters(heads, width, seed=6),
        "shared number": quarters(1, seed=7),
        "shared matrix": quarters(EDGE_WIDTH, heads, width, seed=8),
    }


def nests_of(arrays):
    nests = {"senders": {}, "receivers": {}, "edges": {}, "shared": {}}
    for name, array in arrays.items():
        place, key = name.split()
        nests[place if place == "shared" else f"{place}s"][key] = array
    return nests


def gated(sender, receiver, edge, shared):
    gate = ops.sigmoid(receiver["rows"] * shared["rows"] + sender["by_head"][..., None])
    return gate * ops.relu(sender["rows"] + edge["row"][:, None]) * edge["weight"][:, None, None]


def with_sums(sender, receiver, edge, shared):
    hidden = sender["rows"] + receiver["rows"] + ops.einsum("ed,dhu->ehu", edge["features"], shared["matrix"])
    scores = ops.sum(shared["rows"] * ops.leaky_relu(hidden, 0.25), axis=-1) * shared["number"]
    return ops.softmax(scores / 8)[..., None] * ops.max(hidden, axis=1, keepdims=True) + edge["row"][:, None]


class RandomFunction(NamedTuple):
    """Each step adds a value to a list, from the latest one and from any other."""

    first: int
    steps: list[tuple[str, str, int]]

    @property
    def has_reductions(self):
        reads_the_matrix = any(kind == "binary" and other == 5 for kind, _, other in self.steps)
        return reads_the_matrix or any(kind == "reduction" for kind, _, _ in self.steps)

    def __call__(self, sender, receiver, edge, shared):
        values = [sender["rows"], receiver["rows"], sender["by_head"][..., None], edge["weight"][:, None, None]]
        values += [edge["row"][:, None], ops.einsum("ed,dhu->ehu", edge["features"], shared["matrix"])]
        values += [shared["rows"], shared["number"], values[self.first]]
        for kind, name, other in self.steps:
            if kind == "unary":
                values.append(UNARY[name](values[-1]))
            elif kind == "binary":
                values.append(BINARY[name](values[-1], values[other % len(values)]))
            else:
                values.append(REDUCTIONS[name](values[-1], 1 + other % 2))
        return values[-1]


class Case(NamedTuple):
    function: Any
    graph: gat.Graph
    arrays: dict[str, np.ndarray]
    reduce: str | None
    is_indexed: bool = True


@st.composite
def cases(draw, most_edges=700):
    def steps(kind, table):
        return st.tuples(st.just(kind), st.sampled_from(sorted(table)), st.integers(0, 11))

    kinds = [steps("binary", BINARY), steps("unary", UNARY), steps("reduction", REDUCTIONS), steps("binary", BINARY)]
    function = RandomFunction(draw(st.integers(0, 4)), draw(st.lists(st.one_of(kinds), min_size=3, max_size=7)))

    layout = draw(st.sampled_from(["padded", "bipartite", "raw", "plain"]))
    senders, count = draw(st.integers(2, 6)), draw(st.sampled_from([17, most_edges, 5, 1, 0]))
    if any(name in ("max", "min", "var") for _, name, _ in function.steps):
        count = count or 2  # Keras refuses these on an empty tensor
    receivers = senders if layout in ("padded", "plain") else draw(st.integers(2, 6))
    edges = np.random.default_rng(draw(st.integers(0, 99))).integers([senders, receivers - 1], size=(count, 2))
    edges[: count * 3 // 4, 1] = 0  # a hub, and the last node has no edge
    graph = gat.Graph.from_edges(edges, senders, num_receivers=receivers)
    if layout == "padded":
        graph = padded_union([graph], Shape(senders + 2, count + 9, 2))
    heads, width = draw(st.sampled_from([(3, 5), (2, 70), (8, 8), (1, 128), (4, 1), (6, 17), (1, 1)]))
    reduce = draw(st.sampled_from(["max", None, "sum", "std", "mean", "min"]))
    return Case(function, graph, arrays_for(graph, heads, width), reduce, is_indexed=layout != "raw")


def apply(function, graph, tensors, reduce, implementation):
    if reduce is None:
        return gat.ops.map_edges(function, graph, **nests_of(tensors), implementation=implementation)
    return gat.ops.reduce_edges(function, graph, **nests_of(tensors), reduce=reduce, implementation=implementation)


def assert_paths_agree(function, graph, arrays, reduce, is_indexed=True):
    def results(implementation):
        def loss(tensors):
            given = graph if is_indexed else unindexed(graph.edges, graph.num_nodes, graph.num_receivers)
            y = apply(function, given, tensors, reduce, implementation)
            return ops.sum(ops.multiply(y, normal(*y.shape, seed=9))), [y]

        return value_and_gradients(loss, arrays)

    ((y,), gradients), ((expected_y,), expected) = results("fused"), results("portable")
    assert_close(y, expected_y, 5e-5, "the result", scale=0.05)
    scale = max(1, *(np.abs(each).max(initial=0) / 10 for each in expected.values()))  # a gradient can cancel to zero
    for name, gradient in expected.items():
        assert_close(gradients[name], gradient, 1e-4, f"the gradient of the {name}", scale)
