"""The Triton kernels without a GPU: their numbers in Triton's interpreter, and their compilation.

Triton does one or the other in a process, so run this file with TRITON_INTERPRET=1 as well as without.
"""

import functools
import math
import os

import hypothesis
import keras
import numpy as np
import pytest

from gat import Graph, ops
from gat.batching.padding import Shape, padded_union
from gat.data.graph import kernel_indices
from gat.kernels import bridges, operations
from gat.kernels.edge_operations import EdgeFunction, EdgeSoftmax
from gat.layers import MultiHeadGraphAttention
from gat.ops import attention, sums
from gat.ops.dropout import Dropout
from gat.ops.edge_arguments import checked_arguments
from gat.ops.tracing.tracer import trace
from tests import expressions, reference
from tests.helpers import (
    BACKEND,
    assert_close,
    assert_same_results,
    differentiate,
    host,
    normal,
    probe,
    random_edges,
    randomize,
    unindexed,
    value_and_gradients,
)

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

    for operation in (operations.Attention, operations.WeightedSum, EdgeFunction, EdgeSoftmax):
        for name in ("forward", "backward"):
            monkeypatch.setattr(operation, name, on_gpu(getattr(operation, name)))
    monkeypatch.setattr(bridges.active(), "run", run)
    monkeypatch.setattr(compiler, "check_triton", lambda: None)
    monkeypatch.setattr(sizes, "PARTIAL_SUMS", 5)
    monkeypatch.setattr(sizes, "MIN_PIECE_SIZE", 6)
    yield
    assert launches


def padded_graph_with_hubs():
    """Of 6 nodes and 31 edges. Two hubs touch, one has a node before it, and the padding crosses a cut."""
    edges = np.array([[2, 0]] * 2 + [[0, 1], [3, 1], [2, 1]] * 4 + [[3, 2], [1, 2]] * 4 + [[3, 3]])
    edges = np.random.default_rng(0).permutation(edges)
    return padded_union([Graph.from_edges(edges, 4)], Shape(6, 31, 2))


def attention_terms(kind, heads, width, senders, receivers):
    key_width = 1 if kind == "gat" else width
    terms = {"queries": normal(receivers, heads, key_width, seed=1), "keys": normal(senders, heads, key_width)}
    if kind != "dot":
        terms["vector"] = normal(1, heads, key_width) / key_width**0.5
    return terms if kind == "gatv2" else terms | {"values": normal(senders, heads, width, seed=2)}


def per_edge_terms(num_edges, heads, key_width, edge_width=2):
    features = {"edge_features": normal(num_edges, edge_width), "edge_kernel": normal(edge_width, heads, key_width)}
    return features | {"score_bias": normal(num_edges, heads, seed=4), "weights": normal(num_edges)}


def assert_paths_agree(function, arrays, graph, rate=0.0, tolerance=2e-5):
    """`function(fused, tensors, graph, dropout)` gives a list of results. Their gradients must agree too."""

    def loss(fused, tensors):
        if isinstance(graph, Graph):
            on_device = keras.tree.map_structure(keras.ops.convert_to_tensor, graph)
        else:
            on_device = unindexed(graph, len(arrays["keys"]), len(arrays["queries"]))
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
    @pytest.mark.parametrize(("kind", "edge_width"), [("gat", 2), ("gatv2", 4), ("dot", 3)])
    def test_a_layer_with_edge_messages_against_the_dense_reference(self, kind, edge_width):
        edges = np.int32([[0, 1], [2, 1], [1, 1], [2, 0]] * 3)  # a hub, a whole node, and one with no edges
        inputs = {"x": normal(3, 2), "edge_features": normal(12, edge_width), "edge_weights": normal(12)}
        layer = MultiHeadGraphAttention(3, 2, attention=kind, edge_messages=True, implementation="fused")
        layer.build(((None, 2), (None, 2)), edge_features_shape=(None, edge_width))
        randomize(layer)
        arrays = {name: host(value) for name, value in ({v.name: v for v in layer.weights} | inputs).items()}
        dense = functools.partial(reference.attend, edges=edges, heads=2, edge_messages=True)
        expected = dense(arrays), reference.gradients(lambda each: probe(*dense(each)), arrays)
        assert_same_results(differentiate(layer, edges, inputs), expected)

    @pytest.mark.parametrize(
        ("kind", "heads", "width"), [("gatv2", 1, 1), ("gatv2", 3, 5), ("gat", 2, 121), ("dot", 3, 5)]
    )
    def test_odd_widths_on_raw_edges_between_two_sets_of_nodes(self, kind, heads, width):
        assert_paths_agree(attend, attention_terms(kind, heads, width, 2, 3), random_edges(2, 6, 3))

    @pytest.mark.parametrize(
        ("kind", "heads", "width", "edge_width", "edge_messages"),
        [
            ("gatv2", 3, 33, 2, True),
            ("gatv2", 2, 3, 20, False),
            ("gat", 8, 8, 2, False),
            ("dot", 3, 2, 37, True),  # the edge features are the widest, and make two groups of heads
            ("dot", 2, 3, 1, False),
        ],
    )
    def test_hubs_and_padding_with_every_option(self, kind, heads, width, edge_width, edge_messages):
        terms = attention_terms(kind, heads, width, 6, 6)
        terms |= per_edge_terms(31, heads, terms["keys"].shape[2], edge_width)
        if edge_messages:
            terms["message_kernel"] = normal(edge_width, heads, width, seed=5)
        assert_paths_agree(attend, terms, padded_graph_with_hubs(), rate=0.4)

    @pytest.mark.parametrize("kind", ["gat", "gatv2", "dot"])
    def test_edge_features_and_weights_that_need_no_gradient(self, kind):
        terms = attention_terms(kind, 2, 3, 2, 2) | {"message_kernel": normal(2, 2, 3, seed=5)}
        terms |= per_edge_terms(4, 2, terms["keys"].shape[2])
        fixed = {name: keras.ops.convert_to_tensor(terms.pop(name)) for name in ("edge_features", "weights")}
        assert_paths_agree(
            lambda fused, tensors, *rest: attend(fused, tensors | fixed, *rest), terms, random_edges(2, 4)
        )

    def test_a_hub_in_half_precision_whose_pieces_have_scores_far_apart(self):
        terms = {name: term.astype("float16") for name, term in attention_terms("gat", 2, 3, 2, 2).items()}
        terms["score_bias"] = np.repeat(np.float32([[-300, 200], [-200, -np.inf], [-201, 199]]), 6, axis=0)
        assert_paths_agree(attend, terms, np.int32([[0, 1], [1, 1]] * 9), tolerance=2e-3)

    def test_edge_messages_at_a_hub_whose_pieces_have_scores_far_apart(self):
        terms = attention_terms("dot", 2, 3, 2, 2) | per_edge_terms(18, 2, 3) | {"message_kernel": normal(2, 2, 3)}
        terms["score_bias"] = np.repeat(np.float32([[-120, 60], [-20, -np.inf], [-21, 59]]), 6, axis=0)
        assert_paths_agree(attend, terms, np.int32([[0, 1], [1, 1]] * 9))

    @pytest.mark.parametrize("kind", ["gatv2", "dot"])
    def test_gates_that_close_a_whole_piece_of_a_hub_and_a_whole_node(self, kind):
        graph = padded_graph_with_hubs()
        terms = attention_terms(kind, 2, 3, 6, 6) | per_edge_terms(31, 2, 3) | {"message_kernel": normal(2, 2, 3)}
        terms["gates"] = np.random.default_rng(0).random(31, np.float32)
        terms["gates"][graph.incoming[[0, 1, *range(2, 12)], 1]] = 0
        assert_paths_agree(attend, terms, graph, rate=0.4)

    def test_a_graph_with_no_edges(self):
        assert_paths_agree(attend, attention_terms("gatv2", 2, 3, 2, 2), Graph.from_edges([], 2))

    def test_edge_messages_on_a_graph_with_no_edges(self):
        terms = attention_terms("dot", 2, 3, 2, 2) | per_edge_terms(0, 2, 3) | {"message_kernel": normal(2, 2, 3)}
        assert_paths_agree(attend, terms, Graph.from_edges([], 2))

    @pytest.mark.parametrize(("weights", "width"), [((31,), 40), ((31, 3), 2)], ids=["by edge", "by head"])
    def test_the_weighted_sum(self, weights, width):
        arrays = {"values": normal(6, 3, width), "weights": normal(*weights)}
        assert_paths_agree(add_up, arrays, padded_graph_with_hubs(), rate=0.4)


@interpreted
@pytest.mark.usefixtures("interpreter")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of lanes that are masked
class TestInterpretedFunctions:
    @pytest.mark.parametrize("reduce", [None, "sum", "max", "std"])
    def test_a_gated_message_at_hubs_beside_padding(self, reduce):
        arrays = expressions.arrays_for(padded_graph_with_hubs(), heads=3, width=70)
        expressions.assert_paths_agree(expressions.gated, padded_graph_with_hubs(), arrays, reduce)

    @pytest.mark.parametrize("reduce", [None, "mean"])
    def test_sums_along_each_axis_and_a_matrix(self, reduce):
        arrays = expressions.arrays_for(padded_graph_with_hubs(), heads=3, width=5)
        expressions.assert_paths_agree(expressions.with_sums, padded_graph_with_hubs(), arrays, reduce)

    def test_the_softmax_with_masked_edges(self):
        scores = 30 * normal(31, 3)
        scores[:, 0] = np.where(np.arange(31) % 3, scores[:, 0], -np.inf)

        def softmax(fused, tensors, graph, _):
            return [ops.edge_softmax(tensors["scores"], graph, implementation="fused" if fused else "portable")]

        assert_paths_agree(softmax, {"scores": scores}, padded_graph_with_hubs())

    def test_a_maximum_keeps_nan(self):
        rows = normal(31)
        rows[4] = np.nan
        graph = padded_graph_with_hubs()
        y = ops.reduce_edges(lambda edge: edge, graph, edges=rows, reduce="max", implementation="fused")
        assert np.flatnonzero(np.isnan(host(y)[:4])).tolist() == [graph.receivers[4]]

    @hypothesis.settings(max_examples=6)
    @hypothesis.given(expressions.cases(most_edges=20))
    def test_random_expressions(self, case):
        hypothesis.assume(case.reduce not in ("max", "min") or not case.function.has_reductions)
        expressions.assert_paths_agree(*case)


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


@pytest.fixture
def calls(monkeypatch):
    """The kernel calls that the passes ask for. None is run."""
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
    monkeypatch.setattr(compiler, "check_triton", lambda: None)
    return calls


def run_attention(graph, terms, edge_messages=False, wanted=None):
    if "vector" not in terms and "edge_kernel" in terms:
        edge_width, heads, _ = terms["edge_kernel"].shape
        terms = terms | {"edge_queries": normal(graph.num_nodes, heads, edge_width)}
        del terms["edge_kernel"]
    settings = operations.Attention(None, 0.2, 0.5, True, edge_messages)
    inputs = {name: keras.ops.convert_to_tensor(each) for name, each in (terms | kernel_indices(graph)).items()}
    results = passes.attention_forward(settings, inputs)
    upstream = {f"d_{name}": result for name, result in results.items()}
    passes.attention_backward(settings, inputs | upstream | {"alpha": results["alpha"]}, wanted or list(terms))


def run_every_pass(kind, heads, width, dtype, every_option, edge_messages):
    graph, dropout = padded_graph_with_hubs(), {"dropout_key": np.int32([1])}
    terms = attention_terms(kind, heads, width, 6, 6)
    terms |= {name: keras.ops.cast(each, dtype) for name, each in terms.items() if name != "vector"}
    if every_option:
        terms |= per_edge_terms(31, heads, terms["keys"].shape[2]) | dropout | {"gates": normal(31)}
    run_attention(graph, terms, edge_messages)

    settings = operations.WeightedSum(None, 0.5)
    walk = {"pairs": graph.incoming, "starts": graph.incoming_starts, "values": normal(6, heads, width)}
    walk |= {"head_weights": normal(31, heads)} | dropout if every_option else {"weights": normal(31)}
    passes.weight_gradients(settings, walk | {"d_out": passes.weighted_sum(settings, walk)})


@compiled
@pytest.mark.parametrize(
    ("capability", "layer"),
    [
        (80, ("gatv2", 8, 8, "float16", True, False)),
        (90, ("gatv2", 8, 8, "float16", True, True)),
        (80, ("gat", 6, 121, "bfloat16", True, True)),
        (90, ("gatv2", 8, 32, "float32", False, False)),
        (90, ("dot", 8, 8, "float16", True, True)),
    ],
)
def test_every_kernel_compiles(calls, capability, layer):
    run_every_pass(*layer)
    assert {call.kernel.fn.__name__ for call in calls} == {
        *("forward", "backward_to_receivers", "backward_to_senders", "join_pieces"),
        *["backward_to_edges"] * ("edge_features" in calls[0].arguments),
    }
    for call in calls:
        binary = compiler.compile_for(capability, call.kernel, compiler.variant_of(call)).asm
        assert f".target sm_{capability}" in binary["ptx"]
        assert binary["cubin"]
        assert "atom." not in binary["ptx"], "atomics would make results vary"


def run_generated(function, reduction, heads, width):
    graph = padded_graph_with_hubs()
    nests = expressions.nests_of(expressions.arrays_for(graph, heads, width))
    expression, tensors = trace(function, checked_arguments(function, graph, **nests))
    operation = EdgeFunction(expression.term, tuple(expression.inputs), expression.result, reduction, None)
    inputs = {name: tensor[None] if name.startswith("shared") else tensor for name, tensor in tensors.items()}
    inputs |= {name: keras.ops.convert_to_tensor(each) for name, each in kernel_indices(graph).items()}
    outputs, kept = operation.forward("cuda", inputs)
    operation.backward("cuda", inputs | kept, outputs, list(tensors))
    return operation


@compiled
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(("function", "reduction"), [(expressions.with_sums, "none"), (expressions.gated, "max")])
def test_generated_kernels_compile(calls, capability, function, reduction):
    run_generated(function, reduction, heads=4, width=64)
    assert [call.kernel.fn.__name__ for call in calls].count("walk") == (4 if reduction == "max" else 3)
    for call in calls:
        binary = compiler.compile_for(capability, call.kernel, compiler.variant_of(call)).asm
        assert f".target sm_{capability}" in binary["ptx"]
        assert binary["cubin"]
        assert "atom." not in binary["ptx"], "atomics would make results vary"


def test_a_generated_kernel_keeps_no_vector_for_each_head_of_each_edge(calls):
    run_generated(expressions.with_sums, "sum", heads=4, width=64)
    arrays = {each for call in calls for each in call.arguments.values() if isinstance(each, Operand)}
    assert max(math.prod(array.shape[1:]) for array in arrays if array.shape[0] == 31) == 64


def test_a_gpu_takes_no_maximum_of_sums(calls):
    assert run_generated(expressions.with_sums, "max", heads=2, width=3).devices == ("cpu",)
    assert run_generated(expressions.gated, "max", heads=2, width=3).devices == ("cpu", "cuda")


@pytest.mark.parametrize("kind", ["gat", "gatv2", "dot"])
def test_edge_messages_keep_no_vector_for_each_head_of_each_edge(calls, kind):
    num_edges, heads, width = 4096, 4, 128  # each head is a group of its own
    terms = attention_terms(kind, heads, width, 5, 5)
    terms |= per_edge_terms(num_edges, heads, terms["keys"].shape[2], edge_width=width)
    run_attention(Graph.from_edges(random_edges(5, num_edges), 5), terms, edge_messages=True)
    arrays = {each for call in calls for each in call.arguments.values() if isinstance(each, Operand)}
    assert max(math.prod(array.shape[1:]) for array in arrays if array.shape[0] == num_edges) == width


@pytest.mark.parametrize("wanted", ["queries", "edge_features"])
def test_the_edge_features_get_a_pass_only_if_their_gradient_is_wanted(calls, wanted):
    terms = attention_terms("dot", 2, 3, 6, 6) | per_edge_terms(31, 2, 3)
    run_attention(padded_graph_with_hubs(), terms, edge_messages=True, wanted=[wanted])
    assert ("backward_to_edges" in [call.kernel.fn.__name__ for call in calls]) == (wanted == "edge_features")


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [("weights", (30,), "a per-edge input has 30 rows"), ("keys", (4, 2, 3), "6 nodes, but their features have 4")],
)
def test_arrays_too_short_for_the_graph_never_reach_a_kernel(name, rows, message):
    inputs = attention_terms("gatv2", 2, 3, 6, 6) | kernel_indices(padded_graph_with_hubs()) | {name: normal(*rows)}
    with pytest.raises(ValueError, match=message):
        passes.attention_forward(None, inputs)


@pytest.mark.backend
def test_sorting_on_the_device_equals_sorting_on_the_host():
    edges = random_edges(9, 60, 5)
    actual, fault = passes.index_edges(keras.ops.convert_to_tensor(edges, "int32"), 9, 5)
    assert host(fault) == 0
    for name, expected in kernel_indices(Graph.from_edges(edges, 9, num_receivers=5)).items():
        np.testing.assert_array_equal(host(actual[name]), expected, name)


@pytest.mark.backend
@pytest.mark.parametrize("edge", [(9, 0), (0, 5), (-1, 0), (0, -1)])
def test_sorting_on_the_device_gives_nan_for_an_edge_out_of_range(edge):
    indices, fault = passes.index_edges(keras.ops.convert_to_tensor([(8, 4), edge], "int32"), 9, 5)
    assert np.isnan(host(fault))
    assert set(host(indices["incoming"])[:, 0]) <= set(range(9))
    assert set(host(indices["outgoing"])[:, 0]) <= set(range(5))
