"""A compiled function agrees with its portable form, in values and in every gradient."""

import hypothesis
import keras
import numpy as np
import pytest
from keras import ops

import gat
from gat.kernels import bridges, cache
from gat.kernels.cpu import generated, native
from tests import expressions
from tests.helpers import BACKEND, assert_close, host, normal, python, random_edges, value_and_gradients

GRAPH = gat.Graph.from_edges(random_edges(6, 40), 6)


@pytest.mark.backend
@hypothesis.settings(max_examples=25)
@hypothesis.given(expressions.cases())
def test_random_expressions(case):
    expressions.assert_paths_agree(*case)


@pytest.mark.slow
@hypothesis.settings(max_examples=60)
@hypothesis.given(expressions.cases())
def test_many_random_expressions(case):
    expressions.assert_paths_agree(*case)


def rows_and_slopes(function, arrays, implementation):
    graph = gat.Graph.from_edges(np.zeros((len(arrays["a"]), 2), int), 1)

    def loss(tensors):
        y = gat.ops.map_edges(
            lambda edge: function(*edge), graph, edges=tuple(tensors.values()), implementation=implementation
        )
        return ops.sum(y), [y]

    (y,), gradients = value_and_gradients(loss, arrays)
    return y, *gradients.values()


@pytest.mark.backend
@pytest.mark.parametrize("name", [*expressions.UNARY, *expressions.BINARY])
def test_each_function_at_its_corners_and_far_out(name):
    points = np.float32([*np.arange(-8, 9) / 4, -30, -9.5, -1e-4, 1e-4, 0.29, 0.31, 9.5, 30])
    arrays = {"a": np.repeat(points, len(points))}
    if name in expressions.BINARY:
        arrays["b"] = np.tile(points, len(points))
    function = (expressions.UNARY | expressions.BINARY)[name]
    fused, portable = (rows_and_slopes(function, arrays, each) for each in ("fused", "portable"))
    np.testing.assert_allclose(fused, portable, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "expm1", "log1p", "sqrt"])
def test_elementary_functions_keep_their_digits_over_the_whole_range(name):
    sizes = np.float32([0, *np.logspace(-30, 30, 400), *np.linspace(0.01, 87, 400), np.inf, np.nan])
    points = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(points.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(rows_and_slopes(getattr(ops, name), {"a": points}, "fused")[0], expected, 1e-6, 2e-38)


@pytest.mark.parametrize("reduce", [None, "sum", "mean", "max", "min", "std"])
def test_work_that_is_shared_among_threads(reduce):
    graph = gat.Graph.from_edges(random_edges(200, 6000), 200)
    expressions.assert_paths_agree(expressions.with_sums, graph, expressions.arrays_for(graph, 2, 64), reduce)


def test_a_hub_loses_no_message_to_rounding():
    graph = gat.Graph.from_edges(np.zeros((2**20, 2), int), 1)
    y = gat.ops.reduce_edges(
        lambda sender: sender, graph, np.float32([[0.1, 0.3]]), reduce="mean", implementation="fused"
    )
    assert_close(y, [[0.1, 0.3]], 5e-5)


@pytest.mark.backend
@pytest.mark.parametrize("reduce", [None, "sum", "max", "std"])
def test_no_vector_is_kept_for_each_head_of_each_edge(monkeypatch, reduce):
    shapes, run = [], bridges.active().run_on_cpu

    def noting(launch, inputs, blanks):
        shapes.extend(tuple(map(int, each.shape)) for each in (inputs | blanks).values())
        return run(launch, inputs, blanks)

    def score(sender, receiver):
        return ops.sum(ops.tanh(sender * receiver), axis=-1) if reduce is None else ops.tanh(sender * receiver)

    def loss(tensors):
        arguments = score, GRAPH, tensors["x"], tensors["x"]
        y = gat.ops.reduce_edges(*arguments, reduce=reduce) if reduce else gat.ops.map_edges(*arguments)
        return ops.sum(y), []

    if bridges.active().device() != "cpu":
        pytest.skip("the GPU's passes have a test of their own")
    monkeypatch.setattr(bridges.active(), "run_on_cpu", noting)
    value_and_gradients(loss, {"x": normal(6, 3, 23)})
    assert (6, 3, 23) in shapes
    assert max(np.prod(shape) for shape in shapes) == 6 * 3 * 23


@pytest.mark.backend
def test_a_constant_belongs_to_its_kernel_and_a_shared_number_does_not(monkeypatch):
    compiled, object_code = [], generated.object_code
    monkeypatch.setattr(generated, "object_code", lambda variant: compiled.append(variant) or object_code(variant))
    monkeypatch.setattr(cache, "remembered", lambda _, make: make())
    native.address_of.cache_clear()
    x, counts = normal(6, 19), []
    for factor in (2.0, 3.0, 2.0):
        y = gat.ops.map_edges(lambda sender, factor=factor: sender * factor, GRAPH, x, implementation="fused")
        assert_close(y, x[GRAPH.senders] * factor)
        y = gat.ops.map_edges(lambda sender, shared: sender * shared, GRAPH, x, shared=factor, implementation="fused")
        assert_close(y, x[GRAPH.senders] * factor)
        counts.append(len(compiled))
    assert counts == ([2, 3, 3] if bridges.active().device() == "cpu" else [0, 0, 0])


@pytest.mark.slow
def test_a_second_process_takes_the_kernel_from_the_disk(tmp_path):
    program = """
import sys, gat, keras
gat.ops.map_edges(lambda sender: keras.ops.tanh(sender), gat.Graph.from_edges([[0, 1]], 2), [1.0, 2.0])
print("numba" in sys.modules)
"""
    assert [python("-c", program, NUMBA_CACHE_DIR=tmp_path).stdout.strip() for _ in range(2)] == ["True", "False"]


@pytest.mark.backend
@pytest.mark.parametrize("reduce", ["sum", "max", "std"])
def test_second_derivatives(reduce):
    def gradient_size(x, weights, implementation):
        def energy(x):
            how = {"implementation": implementation}
            scores = gat.ops.map_edges(
                lambda sender, shared: ops.dot(ops.tanh(sender), shared), GRAPH, x, shared=weights, **how
            )
            alpha = gat.ops.edge_softmax(scores, GRAPH, **how)

            def message(sender, receiver, edge):
                return ops.silu(sender - receiver) * edge[:, None]

            return ops.sum(ops.square(gat.ops.reduce_edges(message, GRAPH, x, x, alpha, reduce=reduce, **how)))

        if BACKEND == "jax":
            import jax

            gradient = jax.grad(energy)(x)
        elif BACKEND == "torch":
            import torch

            (gradient,) = torch.autograd.grad(energy(x), x, create_graph=True)
        else:
            import tensorflow as tf

            with tf.GradientTape() as tape:
                tape.watch(x)
                value = energy(x)
            gradient = tf.convert_to_tensor(tape.gradient(value, x))
        return ops.sum(ops.square(gradient)), []

    arrays = {"x": normal(6, 3), "weights": normal(3)}
    fused, portable = (
        value_and_gradients(lambda tensors, path=path: gradient_size(**tensors, implementation=path), arrays)[1]
        for path in ("fused", "portable")
    )
    for name, expected in portable.items():
        assert np.abs(expected).max() > 1e-3
        assert_close(fused[name], expected, 1e-4, name)


@pytest.mark.backend
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_summed_in_float32(implementation, dtype):
    graph, x = gat.Graph.from_edges(np.zeros((4096, 2), int), 1), ops.cast([[3.0]], dtype)
    y = gat.ops.reduce_edges(lambda sender: sender, graph, x, implementation=implementation)
    assert (keras.backend.standardize_dtype(y.dtype), host(ops.cast(y, "float32")).item()) == (dtype, 12288)
