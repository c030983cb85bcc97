"""Launching, against a stand-in for the CUDA driver, and refusing a Triton that calls its kernels otherwise."""

import contextlib
import ctypes
import os
import re
import struct
import types

import numpy as np
import pytest

from gat import Graph
from gat.errors import InputError
from gat.kernels import operations, verdicts
from gat.kernels.launch import DeviceArray
from gat.layers import MultiHeadGraphAttention
from gat.system import cuda, gpus
from tests.helpers import BACKEND, normal

triton = pytest.importorskip("triton", reason="needs Triton, from the `gpu` extra")
from gat.kernels.gpu import compiler, passes, plans, runtime  # noqa: E402

pytestmark = pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="the interpreter compiles nothing")

SETTINGS = operations.WeightedSum(None, 0.5)
SHAPES = {"pairs": (200, 2), "starts": (10,), "values": (12, 2, 128), "weights": (200,)}
SHAPES |= {"out": (9, 2, 128), "piece_out": (4, 2, 128)}


class StandInDriver:
    """Two GPUs, of capabilities 8.0 and 9.0. An address's bits above the 40th say which holds it."""

    # ruff: noqa: N802
    def __init__(self):
        self.contexts, self.modules, self.launches, self.binaries = [], [], [], {}
        self.launch_status = 0

    def cuPointerGetAttribute(self, answer, attribute, address):
        assert attribute == 9
        if not address.value:
            return 1
        answer._obj.value = (address.value >> 40) - 1

    def cuDeviceGet(self, answer, number):
        answer._obj.value = 50 + number

    def cuDeviceGetAttribute(self, answer, attribute, device):
        answer._obj.value = {75: 8 + device.value - 50, 76: 0}[attribute]

    def cuDevicePrimaryCtxRetain(self, answer, device):
        answer._obj.value = 2**33 + device.value - 50

    def cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context.value - 2**33)

    def cuCtxPopCurrent_v2(self, answer):
        self.contexts.pop()

    def cuModuleLoadData(self, answer, binary):
        self.modules.append((self.contexts[-1], self.binaries[binary]))
        answer._obj.value = len(self.modules)

    def cuModuleGetFunction(self, answer, module, name):
        assert f".entry {name.decode()}(" in self.modules[module.value - 1][1]
        answer._obj.value = module.value

    def cuFuncSetAttribute(self, function, attribute, value):
        assert attribute == 8

    def cuLaunchKernel(self, function, *arguments):
        """Reads the parameters that the binary declares, as the driver does."""
        *shape, _, stream, parameters, _ = arguments
        gpu, ptx = self.modules[function.value - 1]
        assert gpu == self.contexts[-1]
        codes = [{"u64": "Q", "u32": "i", "f32": "f"}[kind] for kind in re.findall(r"^\s*\.param \.(\w+) ", ptx, re.M)]
        pointers = (ctypes.c_void_p * len(codes)).from_address(parameters.value)
        values = [
            struct.unpack_from(code, ctypes.string_at(at, 8))[0] for code, at in zip(codes, pointers, strict=True)
        ]
        target = re.search(r"\.target sm_(\d+)", ptx)[1]
        self.launches.append(types.SimpleNamespace(gpu=gpu, sm=target, shape=shape, stream=stream.value, values=values))
        return self.launch_status

    def cuGetErrorString(self, status, answer):
        answer._obj.value = b"an illegal memory access was encountered"


def forget():
    for cached in (runtime._prepare, runtime._load, cuda._primary_context, compiler.check_triton):
        cached.cache_clear()


@pytest.fixture
def driver(monkeypatch):
    driver, compile_ = StandInDriver(), triton.compile

    def compile_and_note(*arguments):
        compiled = compile_(*arguments)
        driver.binaries[compiled.asm["cubin"]] = compiled.asm["ptx"]
        return compiled

    monkeypatch.setattr(cuda, "_function", lambda name: getattr(driver, name))
    monkeypatch.setattr(gpus, "visible", list)  # the stand-in lists no GPUs
    monkeypatch.setattr(triton, "compile", compile_and_note)
    forget()
    yield driver
    forget()


def launch(gpu=0, offset=0, **changes):
    """Launches a weighted sum, and gives its arrays' addresses."""
    arrays = {
        name: DeviceArray((gpu + 1) * 2**40 + 2**20 * i + offset, shape, "int32" if i < 2 else "float32", 2**35 + gpu)
        for i, (name, shape) in enumerate(SHAPES.items())
    }
    arrays |= {name: arrays[name]._replace(**change) for name, change in changes.items()}
    runtime.Driver(plans.weighted_sum)(SETTINGS, arrays)
    return [array.address for array in arrays.values()]


def test_a_launch_passes_the_parameters_that_the_binary_declares(driver):
    for offset in (0, 4096):  # the second time, from what the first prepared
        pairs, starts, values, weights, out, piece_out = launch(offset=offset)
        walk, join = driver.launches[-2:]
        counts = [9, 12, 200, 4, 64]  # nodes, senders, edges, pieces, and the edges in a piece
        assert walk.values == [pairs, starts, values, weights, out, piece_out, *counts, 2**23, 2.0, 0, 0]
        assert join.values == [pairs, starts, piece_out, out, *counts, 0, 0]
        assert (walk.shape, join.shape) == ([2 * (4 + 9), 1, 1, 32, 1, 1], [2 * 4, 1, 1, 32, 1, 1])


def test_a_launch_goes_to_the_gpu_and_stream_of_its_arrays(driver):
    for gpu in (1, 0, 1):
        launch(gpu)
    first, second = (0, "80", 2**35), (1, "90", 2**35 + 1)
    assert [(each.gpu, each.sm, each.stream) for each in driver.launches[::2]] == [second, first, second]
    assert [gpu for gpu, _ in driver.modules] == [1, 1, 0, 0]
    assert driver.contexts == []


def test_another_graph_loads_nothing_but_an_unaligned_array_does(driver):
    launch()
    launch(pairs={"shape": (190, 2)}, starts={"shape": (8,)})
    assert len(driver.modules) == 2
    launch(values={"address": 2**40 + 4})
    assert len(driver.modules) == 3


def test_an_empty_array_needs_no_address(driver):
    launch(1, pairs={"shape": (0, 2), "address": 0})
    assert [(each.gpu, each.shape[0]) for each in driver.launches] == [(1, 2 * 9)]


def test_the_drivers_error_is_passed_on_with_a_cure(driver):
    driver.launch_status = 700
    with pytest.raises(RuntimeError, match=r"cuLaunchKernel failed: an illegal memory access.*portable"):
        launch()
    assert driver.contexts == []


@pytest.mark.parametrize(
    ("metadata", "ptx", "message"),
    [
        ({"global_scratch_size": 128}, None, "`global_scratch_size` is 128"),
        ({"profile_scratch_size": None}, None, "`profile_scratch_size` is missing"),
        ({}, (r"\n\)", ",\n.param .u64 more\n)"), r"u64 u64 u64\) and would be given"),
        ({}, (r",\s*\.param [^,]*?\n\)", "\n)"), r"f32 u64\) and would be given"),
        ({}, (r"\.param \.u32", ".param .u64"), "and would be given"),
    ],
)
def test_a_triton_with_another_calling_convention_is_refused(driver, monkeypatch, metadata, ptx, message):
    compile_ = triton.compile

    def compile_otherwise(*arguments):
        real = compile_(*arguments)
        fields = {name: value for name, value in (real.metadata._asdict() | metadata).items() if value is not None}
        text = re.sub(*ptx, real.asm["ptx"], count=1) if ptx else real.asm["ptx"]
        return types.SimpleNamespace(metadata=types.SimpleNamespace(**fields), asm=real.asm | {"ptx": text})

    monkeypatch.setattr(triton, "compile", compile_otherwise)
    with pytest.raises(InputError, match=f'{message}.*pip install "triton'):
        launch()
    with pytest.raises(InputError, match=message):  # before the backend is asked to run anything
        passes.weighted_sum(SETTINGS, {name: normal(*shape) for name, shape in SHAPES.items()})
    assert driver.modules == driver.launches == []


@pytest.mark.parametrize(
    ("capability", "newest_cuda", "version", "cure"),
    [
        (90, 12, "3.9.0", "triton<3.9"),
        (120, 12, "3.7.1", "triton<3.7"),
        (90, 12, "3.8.0", None),
        (120, 12, "3.6.0", None),
        (89, 12, "3.9.0", None),
        (120, 13, "3.9.0", None),
    ],
)
def test_a_triton_that_is_too_new_for_the_driver_is_refused(monkeypatch, capability, newest_cuda, version, cure):
    compiled = []
    monkeypatch.setattr(gpus, "default_gpu", lambda: gpus.Gpu("Stand-in", capability, newest_cuda))
    monkeypatch.setattr(triton, "__version__", version)
    monkeypatch.setattr(compiler, "compile_for", lambda *arguments: compiled.append(arguments))
    with pytest.raises(InputError, match=f"driver 580.*{cure}") if cure else contextlib.nullcontext():
        compiler.check_triton.__wrapped__()
    assert len(compiled) == (cure is None)


@pytest.mark.skipif(BACKEND != "jax", reason="only JAX lowers a step for a device that is absent")
@pytest.mark.parametrize(("obstacle", "callbacks"), [(None, 2), ("they hang", 0)])
@pytest.mark.parametrize("attention", ["gatv2", "dot"])
def test_a_step_takes_the_kernels_of_the_device_that_it_is_lowered_for(monkeypatch, attention, obstacle, callbacks):
    import jax

    monkeypatch.setattr(verdicts, "gpu_obstacle", lambda: obstacle)
    layer, graph = MultiHeadGraphAttention(4, 2, attention=attention), Graph.from_edges([[0, 1], [2, 1]], 3)
    layer.build(((None, 5), (None, 2)), edge_features_shape=(None, 3))
    with jax.default_device("cpu"):
        step = jax.jit(jax.grad(lambda x: layer((x, graph), edge_features=x[:2, :3]).sum())).trace(normal(3, 5))
        on_gpu = step.lower(lowering_platforms=("cuda",)).as_text()
    assert re.findall(r"custom_call @(\w+)", on_gpu) == ["xla_buffer_python_gpu_callback"] * callbacks


@pytest.mark.skipif(BACKEND != "jax", reason="the callback is JAX's")
def test_the_callback_hands_xlas_buffers_and_stream_to_the_driver(driver, monkeypatch):
    from gat.kernels.bridges import jax_bridge

    addresses = {}

    def buffers(arrays):
        addresses.update({name: 2**41 + 2**20 * list(SHAPES).index(name) for name in arrays})
        return {
            name: types.SimpleNamespace(
                shape=each.shape, dtype=each.dtype, __cuda_array_interface__={"data": (addresses[name], False)}
            )
            for name, each in sorted(arrays.items())
        }

    def call_at_once(callback, outputs):
        context = types.SimpleNamespace(stream=77)
        return lambda inputs: callback(context, buffers(outputs), buffers(inputs)) or outputs

    monkeypatch.setattr(jax_bridge, "buffer_callback", call_at_once)
    inputs = {name: np.zeros(SHAPES[name], "int32") for name in ("pairs", "starts")}
    passes.weighted_sum(SETTINGS, inputs | {name: normal(*SHAPES[name]) for name in ("values", "weights")})
    walk, _ = driver.launches
    assert (walk.gpu, walk.stream, walk.values[:6]) == (1, 77, [addresses[name] for name in SHAPES])
