"""The fused work on the nodes' own rows: dense layers, layer normalisation, activations, and bfloat16."""

import math

import keras
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from gat import Graph
from gat.kernels import operations
from gat.kernels.cpu import drivers, threads
from gat.kernels.launch import Launch
from gat.layers import ResidualBlock
from gat.ops import attention, layer_norm
from gat.ops.activation import activate
from gat.ops.products import dense
from tests import reference
from tests.helpers import BACKEND, assert_close, host, normal, random_edges, randomize, value_and_gradients

on_jax = pytest.mark.skipif(BACKEND != "jax", reason="only JAX takes these kernels")


def rounded(array, dtype):
    return array.astype(dtype).astype(np.float32)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@given(rows=st.sampled_from([0, 1, 15, 16, 33, 9001]), columns=st.sampled_from([0, 1, 16, 47, 64]))
def test_transposing_moves_every_number(dtype, rows, columns):
    matrix = normal(rows, columns).astype(dtype)
    out = np.full((columns, rows), np.nan, dtype)
    threads.run(Launch(drivers.transpose), {"x": matrix, "out": out})
    assert out.tobytes() == matrix.T.tobytes()


@on_jax
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("nodes", "features", "columns"), [(37, 20, (3, 7)), (37, 70, (5,)), (0, 4, (2,))])
def test_a_dense_layer_and_its_gradients(dtype, nodes, features, columns):
    x, kernel = rounded(normal(nodes, features), dtype), rounded(normal(features, *columns), dtype)
    bias, upstream = normal(*columns), rounded(normal(nodes, *columns, seed=1), dtype)

    def function(tensors):
        y = ops.cast(dense(ops.cast(tensors["x"], dtype), tensors["kernel"], tensors["bias"], fused=True), "float32")
        return ops.sum(y * upstream), [y]

    (y,), gradients = value_and_gradients(function, {"x": x, "kernel": kernel, "bias": bias})
    one_rounding = 1e-6 if dtype == "float32" else 2**-8
    assert_close(y, np.tensordot(x, kernel, 1) + bias, one_rounding)
    assert_close(gradients["x"], np.tensordot(upstream, np.moveaxis(kernel, 0, -1), len(columns)), one_rounding)
    assert_close(gradients["kernel"], np.tensordot(x.T, upstream, 1), 1e-6)  # the weights' are never rounded
    assert_close(gradients["bias"], upstream.sum(axis=0), 1e-6)


def normalized(arrays):
    centred = arrays["x"] - arrays["x"].mean(axis=1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5) * arrays["scale"] + arrays["shift"]


def fused_norm(arrays, upstream):
    def function(tensors):
        y = layer_norm.fused(tensors["x"], tensors["scale"], tensors["shift"], 1e-5)
        return ops.sum(y * upstream), [y]

    return value_and_gradients(function, arrays)


@on_jax
@pytest.mark.parametrize("width", [1, 21, 128])
def test_layer_normalisation_and_its_gradients(width):
    arrays = {"x": normal(4, width), "scale": normal(width), "shift": normal(width, seed=1)}
    arrays["x"][0] = 0  # as in a row of padding
    arrays["x"][1] += 100  # a variance from the mean square would be lost to rounding
    upstream, exact = normal(4, width, seed=2), {name: np.float64(each) for name, each in arrays.items()}
    (y,), gradients = fused_norm(arrays, upstream)
    assert_close(y, normalized(exact))
    for name, expected in reference.gradients(lambda each: (normalized(each) * upstream).sum(), exact).items():
        assert_close(gradients[name], expected, label=name, scale=1)


@on_jax
def test_the_weights_of_a_normalisation_sum_their_gradients_over_all_threads():
    arrays, upstream = {"x": normal(9001, 128), "scale": normal(128), "shift": normal(128)}, normal(9001, 128, seed=1)
    _, gradients = fused_norm(arrays, upstream)
    assert_close(gradients["shift"], np.float64(upstream).sum(axis=0))
    assert_close(gradients["scale"], (normalized(arrays | {"scale": 1.0, "shift": 0.0}) * np.float64(upstream)).sum(0))


@on_jax
def test_a_fused_block_has_the_portable_ones_first_and_second_derivatives():
    import jax

    x, graph = normal(7, 8), Graph.from_edges(random_edges(7, 24), 7)

    def derivatives(implementation):
        block = ResidualBlock(8, 2, feed_forward="mlp", implementation=implementation)
        block.build(((None, 8), (None, 2)))
        randomize(block)
        first = jax.grad(lambda x: (block((x, graph)) ** 2).sum())
        return jax.jit(lambda x: (first(x), jax.grad(lambda x: (first(x) ** 2).sum())(x)))(x)

    for fused, portable in zip(derivatives("fused"), derivatives("portable"), strict=True):
        assert_close(fused, portable, 1e-4)


def test_a_fused_block_keeps_a_penalty_on_its_normalisation():
    block = ResidualBlock(8, 2, implementation="fused")
    block.attention_norm.activity_regularizer = keras.regularizers.L2(1.0)
    block((normal(7, 8), random_edges(7, 24)))
    assert_close(sum(block.losses), 8.0, 1e-3)  # each of a normalised row's 8 columns has a mean square of 1


@pytest.mark.backend
def test_gelu_and_its_gradient():
    x = np.float32([-30, -5, -1, -1e-3, 0, 0.5, 2, 30])
    below = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in x.tolist()])

    def function(tensors):
        y = activate(keras.activations.gelu, tensors["x"])
        return ops.sum(y), [y]

    (y,), gradients = value_and_gradients(function, {"x": x})
    np.testing.assert_allclose(y, x * below, atol=1e-6)
    np.testing.assert_allclose(gradients["x"], below + x * np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi), atol=1e-6)


@pytest.mark.backend
@pytest.mark.parametrize(("heads", "units"), [(3, 5), (1, 128)])
def test_the_kernels_read_bfloat16_exactly_and_round_their_sums_once(heads, units):
    z, vector = rounded(normal(9, heads, units), "bfloat16"), ops.convert_to_tensor(normal(1, heads, units) / units)
    z[8, 0, 0] = np.nan
    graph = Graph(*map(ops.convert_to_tensor, Graph.from_edges([*random_edges(8, 30), (8, 8)], 9)))

    def attend(dtype):
        rows = ops.cast(z, dtype)
        out, _ = attention.fused(attention.Terms(rows, rows, rows, vector), graph, 0.2, None, False)
        assert keras.backend.standardize_dtype(out.dtype) == dtype
        return host(ops.cast(out, "float32"))

    given_to_kernel = operations.Attention._readable("cpu", {"keys": ops.cast(z, "bfloat16")})["keys"]
    assert keras.backend.standardize_dtype(given_to_kernel.dtype) == "bfloat16"
    np.testing.assert_array_equal(attend("bfloat16"), rounded(attend("float32"), "bfloat16"))
