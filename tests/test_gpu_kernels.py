"""The Triton kernels without a GPU: their numbers in Triton's interpreter, and their compilation.

Triton does one or the other in a process, so run this file with TRITON_INTERPRET=1 as well as without.
"""

import functools
import os

import keras
import numpy as np
import pytest

from gat import Graph
from gat.batching.padding import padded_union
from gat.graph import kernel_indices
from gat.kernels import bridges, operations
from gat.ops import attention, sums
from gat.ops.dropout import Dropout
from gat.ops.edges import sort_edges
from tests.helpers import BACKEND, assert_close, host, normal, random_edges, value_and_gradients

triton = pytest.importorskip("triton", reason="needs Triton, from the `gpu` extra")
import triton.language as tl  # noqa: E402

from gat.kernels.gpu import compiler, hubs, passes, sizes  # noqa: E402
from gat.kernels.gpu.calls import Operand  # noqa: E402

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
interpreted = pytest.mark.skipif(not INTERPRETED, reason="needs TRITON_INTERPRET=1")
compiled = pytest.mark.skipif(INTERPRETED, reason="the interpreter compiles nothing")

MARGIN = 4096


def interpret(launch, blanks, inputs):
    """Each array lies amid NaN, and an output starts as NaN. A stray read, a stray write and a missing one all show."""
    import torch

    inputs = {name: np.asarray(array) for name, array in inputs.items()}
    arrays = inputs | {name: np.full(blank.shape, np.nan, blank.dtype) for name, blank in blanks.items()}
    memory = {
        name: np.pad(array.ravel(), MARGIN, constant_values=np.nan if array.dtype.kind == "f" else 2**30)
        for name, array in arrays.items()
    }
    before = {name: each.copy() for name, each in memory.items()}
    pointers = {name: torch.from_numpy(each)[MARGIN:] for name, each in memory.items()}
    operands = {name: Operand(name, array.shape, array.dtype.name) for name, array in arrays.items()}
    for kernel, programs, arguments in launch.driver.plan(launch.settings, operands):
        values = map(arguments.get, kernel.arg_names)
        kernel[(programs,)](*(pointers[each.name] if isinstance(each, Operand) else each for each in values))

    for name in blanks:
        before[name][MARGIN:-MARGIN] = memory[name][MARGIN:-MARGIN]
    np.testing.assert_equal(memory, before)
    return {name: memory[name][MARGIN:-MARGIN].reshape(blank.shape) for name, blank in blanks.items()}


@pytest.fixture
def interpreter(monkeypatch):
    """Sends the fused operations on the CPU through the GPU's passes, into the interpreter."""
    torch = pytest.importorskip("torch", reason="Triton's interpreter needs PyTorch")
    if bridges.active().device() != "cpu":
        pytest.skip("the other tests run these kernels on the GPU itself")
    launches = []

    def run(launch, inputs, blanks):
        launches.append(launch)
        if BACKEND == "torch":
            results = interpret(launch, blanks, {name: tensor.detach() for name, tensor in inputs.items()})
            return {name: torch.from_numpy(array) for name, array in results.items()}
        import jax

        shapes = {name: jax.ShapeDtypeStruct(*blank) for name, blank in blanks.items()}
        return jax.pure_callback(functools.partial(interpret, launch, blanks), shapes, inputs)

    def on_gpu(method):
        return lambda self, device, *arguments: method(self, "cuda", *arguments)

    for operation in (operations.Attention, operations.WeightedSum):
        for name in ("forward", "backward"):
            monkeypatch.setattr(operation, name, on_gpu(getattr(operation, name)))
    monkeypatch.setattr(bridges.active(), "run", run)
    monkeypatch.setattr(compiler, "check_triton", lambda: None)
    monkeypatch.setattr(sizes, "PARTIAL_SUMS", 5)
    monkeypatch.setattr(sizes, "MIN_PIECE_SIZE", 6)
    yield
    assert launches


def padded_graph_with_hubs():
    """Of 5 nodes and 31 edges. Two hubs touch, one has a node before it, and the padding crosses a cut."""
    edges = np.array([[2, 0]] * 2 + [[0, 1], [3, 1], [2, 1]] * 4 + [[3, 2], [1, 2]] * 4 + [[3, 3]])
    edges = np.random.default_rng(0).permutation(edges)
    return padded_union([Graph.from_edges(edges, 4)], np.array([[4, len(edges)]]), (5, 31), 1)


def attention_terms(kind, heads, width, senders, receivers):
    key_width = width if kind == "gatv2" else 1
    terms = {"queries": normal(receivers, heads, key_width, seed=1), "keys": normal(senders, heads, key_width)}
    terms["vector"] = normal(1, heads, key_width) / key_width**0.5
    return terms if kind == "gatv2" else terms | {"values": normal(senders, heads, width, seed=2)}


def per_edge_terms(num_edges, heads, key_width, edge_width=2):
    features = {"edge_features": normal(num_edges, edge_width), "edge_kernel": normal(edge_width, heads, key_width)}
    return features | {"score_bias": normal(num_edges, heads, seed=4), "weights": normal(num_edges)}


def assert_paths_agree(function, arrays, graph, rate=0.0, tolerance=2e-5):
    """`function(fused, tensors, graph, dropout)` gives a list of results. Their gradients must agree too."""

    def loss(fused, tensors):
        on_device = keras.tree.map_structure(keras.ops.convert_to_tensor, graph)
        dropout = Dropout(rate, keras.ops.convert_to_tensor([5], "int32")) if rate else None
        results = [keras.ops.cast(each, "float32") for each in function(fused, tensors, on_device, dropout)]
        return sum(keras.ops.sum(keras.ops.multiply(each, normal(*each.shape, seed=9))) for each in results), results

    actual, expected = (value_and_gradients(functools.partial(loss, fused), arrays) for fused in (True, False))
    for index, result in enumerate(expected[0]):
        assert_close(actual[0][index], result, tolerance, f"result {index}")
    scale = max(np.abs(each).max(initial=0) for each in expected[1].values()) / 20  # as a gradient can cancel to zero
    for name, gradient in expected[1].items():
        assert_close(actual[1][name], gradient, tolerance, f"the gradient of {name}", scale)


def attend(fused, tensors, graph, dropout):
    terms = attention.Terms(**{"values": tensors["keys"]} | tensors)
    return (
        attention.fused(terms, graph, 0.2, dropout, True) if fused else attention.portable(terms, graph, 0.2, dropout)
    )


def add_up(fused, tensors, graph, dropout):
    return [sums.weighted_sum(tensors["values"], tensors["weights"], graph, fused, dropout)]


@interpreted
@pytest.mark.usefixtures("interpreter")
class TestInterpreted:
    @pytest.mark.parametrize(("kind", "heads", "width"), [("gatv2", 1, 1), ("gatv2", 3, 5), ("gat", 2, 121)])
    def test_odd_widths_on_raw_edges_between_two_sets_of_nodes(self, kind, heads, width):
        assert_paths_agree(attend, attention_terms(kind, heads, width, 2, 3), random_edges(2, 6, 3))

    @pytest.mark.parametrize(
        ("kind", "heads", "width", "edge_width"), [("gatv2", 3, 33, 2), ("gatv2", 2, 3, 20), ("gat", 8, 8, 2)]
    )
    def test_hubs_and_padding_with_every_option(self, kind, heads, width, edge_width):
        terms = attention_terms(kind, heads, width, 5, 5)
        terms |= per_edge_terms(31, heads, terms["keys"].shape[2], edge_width)
        assert_paths_agree(attend, terms, padded_graph_with_hubs(), rate=0.4)

    def test_a_hub_in_half_precision_whose_pieces_have_scores_far_apart(self):
        terms = {name: term.astype("float16") for name, term in attention_terms("gat", 2, 3, 2, 2).items()}
        terms["score_bias"] = np.repeat(np.float32([[-300, 200], [-200, -np.inf], [-201, 199]]), 6, axis=0)
        assert_paths_agree(attend, terms, np.int32([[0, 1], [1, 1]] * 9), tolerance=2e-3)

    def test_a_graph_with_no_edges(self):
        assert_paths_agree(attend, attention_terms("gatv2", 2, 3, 2, 2), Graph.from_edges([], 2))

    @pytest.mark.parametrize(("weights", "width"), [((31,), 40), ((31, 3), 2)], ids=["by edge", "by head"])
    def test_the_weighted_sum(self, weights, width):
        arrays = {"values": normal(5, 3, width), "weights": normal(*weights)}
        assert_paths_agree(add_up, arrays, padded_graph_with_hubs(), rate=0.4)


@triton.jit
def list_pieces(starts, found, num_nodes, num_edges, num_pieces, piece_size):
    task = tl.program_id(0)
    node, start, stop, _, is_piece, _, _ = hubs.find_task(starts, task, num_nodes, num_edges, num_pieces, piece_size)
    tl.store(found + 3 * task, node, mask=is_piece)
    tl.store(found + 3 * task + 1, start, mask=is_piece)
    tl.store(found + 3 * task + 2, stop, mask=is_piece)


@interpreted
class TestInterpretedPieces:
    def test_short_pieces_cover_each_edge_of_each_hub_once_among_many_nodes(self):
        torch = pytest.importorskip("torch", reason="Triton's interpreter needs PyTorch")
        degrees = np.zeros(1100, int)
        degrees[[0, 31, 32, 33, 500, 1023, 1024, 1099]] = 65, 64, 130, 3, 600, 122, 70, 200
        starts = np.cumulative_sum(degrees, include_initial=True, dtype=np.int32)
        num_edges = int(starts[-1]) + 100  # with padding
        size, count = sizes.piece_size(num_edges), sizes.num_pieces(num_edges)
        found = torch.zeros((count, 3), dtype=torch.int32)
        list_pieces[(count,)](torch.from_numpy(starts), found, len(degrees), num_edges, count, size)

        covered = [(node, slot) for node, start, stop in found.tolist() for slot in range(start, stop)]
        assert covered == [
            (node, slot) for node in np.flatnonzero(degrees > size) for slot in range(*starts[node:][:2])
        ]
        assert (found[:, 2] - found[:, 1]).max() < 2 * size


def calls_of_every_pass(monkeypatch, kind, heads, width, dtype, every_option):
    calls = []

    def run(launch, inputs, blanks):
        outputs = {name: keras.ops.zeros(*blank) for name, blank in blanks.items()}
        operands = {
            name: Operand(name, tuple(array.shape), keras.backend.standardize_dtype(array.dtype))
            for name, array in (inputs | outputs).items()
        }
        calls.extend(launch.driver.plan(launch.settings, operands))
        return outputs

    monkeypatch.setattr(bridges.active(), "run", run)
    graph, settings = padded_graph_with_hubs(), operations.Attention(None, 0.2, 0.5, True)
    inputs = {name: keras.ops.cast(x, dtype) for name, x in attention_terms(kind, heads, width, 5, 5).items()}
    inputs |= kernel_indices(graph) | {"vector": keras.ops.cast(inputs["vector"], "float32")}
    dropout = {"dropout_key": np.int32([1])}
    if every_option:
        inputs |= per_edge_terms(31, heads, inputs["keys"].shape[2]) | dropout | {"d_alpha": normal(31, heads)}
    results = passes.attention_forward(settings, inputs)
    passes.attention_backward(settings, inputs | {"alpha": results["alpha"], "d_out": results["out"]})

    walk = {"pairs": graph.incoming, "starts": graph.incoming_starts, "values": normal(5, heads, width)}
    walk |= {"head_weights": normal(31, heads)} | dropout if every_option else {"weights": normal(31)}
    passes.weight_gradients(settings, walk | {"d_out": passes.weighted_sum(settings, walk)})
    return calls


@compiled
@pytest.mark.parametrize(
    ("capability", "layer"),
    [
        (80, ("gatv2", 8, 8, "float16", True)),
        (90, ("gatv2", 8, 8, "float16", True)),
        (80, ("gat", 6, 121, "bfloat16", True)),
        (90, ("gatv2", 8, 32, "float32", False)),
    ],
)
def test_every_kernel_compiles(monkeypatch, capability, layer):
    calls = calls_of_every_pass(monkeypatch, *layer)
    assert {call.kernel.fn.__name__ for call in calls} == {
        *("forward", "backward_to_receivers", "backward_to_senders", "join_pieces")
    }
    for call in calls:
        binary = compiler.compile_for(capability, call.kernel, compiler.variant_of(call)).asm
        assert f".target sm_{capability}" in binary["ptx"]
        assert binary["cubin"]
        assert "atom." not in binary["ptx"], "atomics would make results vary"


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [("weights", (30,), "a per-edge input has 30 rows"), ("keys", (4, 2, 3), "5 nodes, but their features have 4")],
)
def test_arrays_too_short_for_the_graph_never_reach_a_kernel(name, rows, message):
    inputs = attention_terms("gatv2", 2, 3, 5, 5) | kernel_indices(padded_graph_with_hubs()) | {name: normal(*rows)}
    with pytest.raises(ValueError, match=message):
        passes.attention_forward(None, inputs)


@pytest.mark.backend
def test_sorting_on_the_device_equals_sorting_on_the_host():
    edges = random_edges(9, 60, 5)
    tensor = functools.partial(keras.ops.convert_to_tensor, dtype="int32")
    actual = sort_edges(tensor(edges[:, 0]), tensor(edges[:, 1]), 9, 5)
    for name, expected in kernel_indices(Graph.from_edges(edges, 9, num_receivers=5)).items():
        np.testing.assert_array_equal(host(actual[name]), expected, name)
