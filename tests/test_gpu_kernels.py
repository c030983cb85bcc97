"""The Triton kernels without a GPU: their numbers in Triton's interpreter, and their compilation.

Triton does one or the other in a process, so run this file with TRITON_INTERPRET=1 as well as without.
"""

import ctypes
import functools
import os
import re
import struct

import keras
import numpy as np
import pytest

from gat import Graph
from gat.batching import GraphBatches
from gat.graph import kernel_indices
from gat.kernels import bridges, operations
from gat.kernels.launch import DeviceArray
from gat.layers import MultiHeadGraphAttention
from gat.ops.edges import sort_edges
from tests.helpers import BACKEND, assert_same_results, host, normal, random_edges
from tests.test_attention_parity import fused_and_portable

pytest.importorskip("triton", reason="needs Triton, from the `gpu` extra")
from gat.kernels.gpu import attention, drivers, runtime

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
interpreted = pytest.mark.skipif(not INTERPRETED, reason="needs TRITON_INTERPRET=1")
compiled = pytest.mark.skipif(INTERPRETED, reason="the interpreter compiles nothing")


@pytest.fixture
def launches(monkeypatch):
    """Sends fused attention on the CPU through the GPU's drivers, into the interpreter."""
    torch = pytest.importorskip("torch", reason="Triton's interpreter needs PyTorch")
    if bridges.active().device() != "cpu":
        pytest.skip("the other tests run these kernels on the GPU itself")
    names = set()

    def launch(kernel, programs, arguments):
        values = [arguments.get(name) for name in kernel.arg_names]
        kernel[(programs,)](*(torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in values))
        names.add(kernel.fn.__name__)

    operation = operations.Attention
    monkeypatch.setattr(operations, "Attention", lambda device, *settings: operation("cuda", *settings))
    monkeypatch.setattr(operations, "GPU_PARTIAL_SUMS", 4)
    monkeypatch.setattr(runtime, "launch", launch)
    yield
    assert names >= {"forward", "backward_to_receivers", "backward_to_senders"}


@interpreted
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.usefixtures("launches")
@pytest.mark.parametrize("attention", ["gat", "gatv2"])
class TestInterpreted:
    @pytest.mark.parametrize(("heads", "units"), [(1, 1), (8, 8), (3, 5), (3, 121)])
    def test_odd_widths(self, attention, heads, units):
        options = {"attention": attention, "heads": heads, "units": units, "share_weights": True}
        assert_same_results(*fused_and_portable(random_edges(6, 25), {"x": normal(6, 4)}, **options))

    def test_dropout_positions_weights_and_padding(self, attention):
        graphs = [(normal(6, 4), random_edges(6, 20)), (normal(7, 4), random_edges(7, 30))]
        (x, graph), *_ = GraphBatches(graphs, max_shapes=1)[0]
        inputs = {"x": host(x).astype("float32"), "positions": normal(7, 3), "edge_weights": normal(30)}
        options = {"attention": attention, "attention_dropout": 0.4, "value_dropout": 0.2}
        assert_same_results(*fused_and_portable(graph, inputs, training=True, **options))

    def test_a_hub_that_spans_many_blocks_in_a_bipartite_graph(self, attention):
        edges = np.concatenate([np.tile([[0, 1], [2, 1], [0, 0]], (300, 1)), random_edges(4, 9, 3)])
        inputs = {"x": normal(4, 4), "receiver_features": normal(3, 2)}
        assert_same_results(*fused_and_portable(edges, inputs, attention=attention), tolerance=1e-4)


@compiled
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    ("heads", "key_width", "width", "dtype", "optional"),
    [(4, 256, 256, "float32", False), (6, 1, 121, "bfloat16", True), (8, 8, 8, "float16", True)],
)
def test_the_kernels_compile(monkeypatch, capability, heads, key_width, width, dtype, optional):
    binaries = []

    def launch(kernel, programs, arguments):
        variant = runtime.variant_of(kernel, arguments)
        binaries.append(runtime.compile_for(capability, kernel, variant, arguments["num_warps"]).asm)

    def arrays(names, *shape, dtype="float32"):
        return dict.fromkeys(names.split(), DeviceArray(256, shape, dtype, 0))

    given = arrays("incoming outgoing incoming_starts outgoing_starts", 50, 2, dtype="int32")
    given |= arrays("queries keys d_queries d_keys", 9, heads, key_width, dtype=dtype)
    given |= arrays("out d_out", 9, heads, width, dtype=dtype) | arrays("vector d_vector alpha d_scores", 9, heads)
    if optional:
        given |= arrays("values d_values", 9, heads, width, dtype=dtype) | arrays("dropout_key", 1, dtype="int32")
        given |= arrays("score_bias weights d_weights d_alpha", 50, heads)
    monkeypatch.setattr(runtime, "launch", launch)
    for driver in (drivers.attention_forward, drivers.attention_backward):
        driver(operations.Attention("cuda", 0.2, 0.5 * optional, optional), given)

    assert len(binaries) >= 3
    assert all(f".target sm_{capability}" in each["ptx"] and each["cubin"] for each in binaries)
    assert not any("atom." in each["ptx"] for each in binaries), "atomics would make results vary"


class RecordingDriver:
    """Stands in for libcuda, as a device of capability 8.0."""

    def __getattr__(self, name):
        return lambda *arguments: 0

    def cuDeviceGetAttribute(self, answer, attribute, device):  # noqa: N802
        answer._obj.value = {75: 8, 76: 0}[attribute]

    def cuLaunchKernel(self, function, *arguments):  # noqa: N802
        *self.shape, _, self.stream, pointers, _ = arguments
        self.parameters = [ctypes.string_at(pointer, 8) for pointer in pointers]


@compiled
def test_a_launch_passes_the_parameters_that_the_binary_declares(monkeypatch):
    driver = RecordingDriver()
    monkeypatch.setattr(runtime, "_driver", lambda: driver)
    for name in ("_load", "_primary_context"):
        monkeypatch.setattr(runtime, name, getattr(runtime, name).__wrapped__)
    names = ["incoming", "incoming_starts", "queries", "keys", "vector", "alpha", "out"]
    arrays = {
        name: DeviceArray(2**40 + 256 * i, (9 + i, 3, 5), "int32" if i < 2 else "float32", 77)
        for i, name in enumerate(names)
    }
    settings = operations.Attention("cuda", 0.25, 0.5, False)
    drivers.attention_forward(settings, arrays)

    arguments = drivers._arguments(settings, arrays)
    variant = runtime.variant_of(attention.forward, arguments)
    ptx = runtime.compile_for(80, attention.forward, variant, drivers.WARPS).asm["ptx"]
    codes = [{"u64": "Q", "u32": "i", "f32": "f"}[kind] for kind in re.findall(r"^\s*\.param \.(\w+) ", ptx, re.M)]
    passed = [struct.unpack_from(code, raw)[0] for code, raw in zip(codes, driver.parameters, strict=True)]
    assert passed == [*(arrays[name].address for name in names), 12, 9, 2**23, 2.0, 0.25, 0, 0]
    assert (driver.shape, driver.stream.value) == ([11, 1, 1, 32 * drivers.WARPS, 1, 1], 77)


@pytest.mark.backend
def test_on_a_gpu_the_kernels_run_only_when_asked_for(monkeypatch):
    monkeypatch.setattr(bridges.active(), "device", lambda: "cuda")
    assert MultiHeadGraphAttention(4).choose_implementation() == "portable"
    if BACKEND == "tensorflow":
        with pytest.raises(ValueError, match="no fused GPU kernels"):
            MultiHeadGraphAttention(4, implementation="fused").choose_implementation()
    else:
        assert MultiHeadGraphAttention(4, implementation="fused").choose_implementation() == "fused"


@pytest.mark.backend
def test_sorting_on_the_device_equals_sorting_on_the_host():
    edges = random_edges(9, 60, 5)
    tensor = functools.partial(keras.ops.convert_to_tensor, dtype="int32")
    actual = sort_edges(tensor(edges[:, 0]), tensor(edges[:, 1]), 9, 5)
    for name, expected in kernel_indices(Graph.from_edges(edges, 9, num_receivers=5)).items():
        np.testing.assert_array_equal(host(actual[name]), expected, name)
