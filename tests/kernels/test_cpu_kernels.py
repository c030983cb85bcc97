"""How the CPU kernels are compiled, cached, shared among threads and called by XLA."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from gat import Graph
from gat.errors import InputError
from gat.kernels import cache
from gat.kernels.cpu import background, native, plans, processor, variants
from gat.layers import GCN, MultiHeadGraphAttention
from tests.helpers import BACKEND, assert_close, differentiate, normal, python, random_edges

on_jax = pytest.mark.skipif(BACKEND != "jax", reason="only JAX calls the kernels through XLA")

# Large enough to be cut into chunks. It prints a digest of all the results, and what it had to compile.
STEP = """
import hashlib, os, sys
if os.environ.get("ONE_CORE") and hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
sys.modules["tensorflow"] = None
import jax
from gat import Graph
from gat.ops import attention
from tests.helpers import normal, random_edges, value_and_gradients

events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name.rsplit("/")[-1]))
graph = Graph.from_edges(random_edges(3000, 60_000), 3000)

def attend(given):
    out, _ = attention.fused(attention.Terms(*[given["z"]] * 3, given["vector"]), graph, 0.2, None, False)
    return (out * out).sum(), [out]

results, gradients = value_and_gradients(attend, {"z": normal(3000, 8, 8), "vector": normal(1, 8, 8)})
print(hashlib.sha256(b"".join(each.tobytes() for each in [*results, *gradients.values()])).hexdigest())
print("numba" in sys.modules, "cache_misses" in events)
"""
ROOT = Path(__file__).parents[2]


@on_jax
@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_gets_the_same_bits_on_one_core_with_no_compiler(tmp_path):
    caches = {"NUMBA_CACHE_DIR": tmp_path / "kernels", "JAX_COMPILATION_CACHE_DIR": tmp_path / "xla"}
    settings = caches | {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0, "PATH": "", "cwd": ROOT}
    first, second = python("-c", STEP, **settings), python("-c", STEP, NUMBA_NUM_THREADS=None, ONE_CORE=1, **settings)
    assert first.returncode == second.returncode == 0, first.stderr + second.stderr
    (digest, compiled), (again, compiled_again) = (each.stdout.splitlines() for each in (first, second))
    assert (compiled, compiled_again) == ("True True", "False False")
    assert digest == again


@pytest.mark.backend
def test_the_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    graph, inputs = Graph.from_edges(random_edges(3000, 60_000), 3000), {"x": normal(3000, 4)}
    layer = MultiHeadGraphAttention(8, 8, attention="gatv2")
    layer.build(((None, 4), (None, 2)))
    gradients = []
    for threads in "123":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        plans._plan_for.cache_clear()
        gradients.append(differentiate(layer, graph, inputs)[1])
    for others in gradients[1:]:
        np.testing.assert_equal(others, gradients[0])


@pytest.mark.parametrize("damage", [lambda whole: whole[: len(whole) // 2], lambda _: b"", lambda whole: whole[::-1]])
def test_a_damaged_cache_file_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert cache.remembered("kernel", lambda: b"first" * 20) == cache.remembered("kernel", lambda: b"unused")
    (tmp_path / "kernel").write_bytes(damage((tmp_path / "kernel").read_bytes()))
    assert cache.remembered("kernel", lambda: b"second") == b"second"
    assert cache.remembered("kernel", lambda: b"unused") == b"second"


def test_processes_that_need_a_kernel_together_compile_it_once(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    made = []

    def make():
        made.append(time.sleep(0.2))
        return b"made"

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(cache.remembered, ["kernel"] * 3, [make] * 3)) == [b"made"] * 3
    assert len(made) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["kernel"] or sys.platform == "win32"


def test_a_second_process_compiles_the_kernel_that_this_one_would(tmp_path, monkeypatch):
    rows = {"x": (2, 1, 3), "scale": (1, 1, 3), "shift": (1, 1, 3), "out": (2, 1, 3)}
    arrays = {name: np.ones(shape, np.float32) for name, shape in rows.items()}
    arrays["x"][0, 0] = 0, 1, 2
    arguments = {"first": 0, "last": 2, **arrays, "epsilon": 1 / 3, "tile": variants.Tile(1, 3)}
    variant = variants.Variant.of("rows.normalize", arguments)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(background, "_is_allowed", True)
    background.compile_soon(variant)
    deadline = time.monotonic() + 300
    while not (tmp_path / variant.file_name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)
    os.close(background._pipe_to_compiler())
    background._pipe_to_compiler.cache_clear()

    monkeypatch.setattr("gat.kernels.cpu.compiler.object_code", lambda _: pytest.fail("it was compiled again"))
    native.call("rows.normalize", **arguments)
    assert_close(arrays["out"][:, 0], np.float32([[0, 1, 2], [1, 1, 1]]))


def test_a_processor_whose_features_llvm_cannot_list_still_has_a_cache(monkeypatch):
    def unknown():
        raise RuntimeError("failed to get host cpu features.")

    monkeypatch.setattr(processor.llvm, "get_host_cpu_features", unknown)
    assert processor.has_wide_registers.__wrapped__() is False
    assert len(processor.fingerprint.__wrapped__()) == 8


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "kernels"))
    assert cache.remembered("kernel", lambda: b"made") == b"made"


@pytest.mark.backend
@pytest.mark.parametrize(("field", "place"), [("incoming", (3, 0)), ("incoming", (3, 1)), ("incoming_starts", 2)])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_a_graph_with_a_wrong_index_is_an_error_and_no_crash(field, place, value):
    graph = Graph.from_edges(random_edges(7, 24), 7)
    damaged = np.array(getattr(graph, field))
    damaged[place] = value
    with pytest.raises(Exception, match="The graph does not match the features"):
        np.asarray(MultiHeadGraphAttention(3, 2)((normal(7, 6), graph._replace(**{field: damaged}))))


@pytest.mark.backend
@pytest.mark.parametrize("kind", [MultiHeadGraphAttention, GCN])
def test_auto_is_fused_but_for_tiny_graphs_on_tensorflow(kind, monkeypatch):
    monkeypatch.undo()
    tiny, large = random_edges(7, 24), Graph.from_edges(random_edges(700, 5000), 700)
    assert kind(16).choose_implementation(tiny) == ("portable" if BACKEND == "tensorflow" else "fused")
    assert (
        kind(16).choose_implementation(large) == kind(16, implementation="fused").choose_implementation(tiny) == "fused"
    )


@on_jax
class TestXLA:
    def test_a_step_holds_custom_calls_and_no_callback(self):
        import jax

        layer, x, edges = MultiHeadGraphAttention(3, 2), normal(7, 6), random_edges(7, 24)
        layer((x, edges))
        text = jax.jit(jax.grad(lambda x, edges: layer((x, edges)).sum())).lower(x, edges).as_text()
        for kernel in ("index_edges", "forward", "backward_to_receivers", "backward_to_senders"):
            assert f"_{kernel}_" in text
        assert "callback" not in text

    def test_a_trace_for_shapes_compiles_no_kernel(self, monkeypatch):
        import jax

        monkeypatch.setattr("gat.kernels.cpu.xla._register", lambda _: pytest.fail("a kernel was compiled"))
        layer = MultiHeadGraphAttention(11, 2)
        layer.build(((None, 6), (None, 2)))
        assert jax.eval_shape(layer, (normal(7, 6), random_edges(7, 24))).shape == (7, 22)

    def test_threads_that_meet_a_kernel_together_register_it_once(self):
        layer, inputs = GCN(37), (normal(7, 6), random_edges(7, 24))  # a width that no other test has
        layer.build(((None, 6), (None, 2)))
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(layer, [inputs] * 3)
        for other in others:
            assert_close(other, first, 0)

    def test_a_function_exported_for_any_size_needs_no_kernel(self):
        import jax

        layer, x, edges = MultiHeadGraphAttention(3, 2), normal(7, 6), random_edges(7, 24)
        expected, (nodes, count) = layer((x, edges)), jax.export.symbolic_shape("nodes, edges")
        shapes = jax.ShapeDtypeStruct((nodes, 6), "float32"), jax.ShapeDtypeStruct((count, 2), "int32")
        assert_close(jax.export.export(jax.jit(layer))(shapes).call((x, edges)), expected)

    @pytest.mark.skipif(not shutil.which("c++"), reason="the header is read by a C++ compiler")
    def test_the_offsets_are_those_of_the_installed_header(self, tmp_path):
        from gat.kernels.cpu import xla, xla_handler

        fields = {
            "FRAME_EXTENSION": "CallFrame, extension_start",
            **{f"FRAME_{name.upper()}": f"CallFrame, {name}" for name in ("api", "stage", "future")},
            "FRAME_CONTEXT": "CallFrame, ctx",
            "FRAME_INPUT_COUNT": "CallFrame, args.size",
            "FRAME_INPUTS": "CallFrame, args.args",
            "FRAME_OUTPUTS": "CallFrame, rets.rets",
            "FRAME_ATTRIBUTES": "CallFrame, attrs.attrs",
            "BUFFER_DATA": "Buffer, data",
            "ARRAY_DATA": "Array, data",
            "EXTENSION_TYPE": "Metadata_Extension, extension_base.type",
            "EXTENSION_METADATA": "Metadata_Extension, metadata",
            "METADATA_VERSION": "Metadata, api_version",
            "METADATA_MAJOR": "Metadata, api_version.major_version",
            "METADATA_MINOR": "Metadata, api_version.minor_version",
            "METADATA_TRAITS": "Metadata, traits",
        }
        functions = {
            "CREATE_ERROR": "Error_Create message errc",
            "DESTROY_ERROR": "Error_Destroy error",
            "SCHEDULE": "ThreadPool_Schedule ctx task data",
            "COUNT_THREADS": "ThreadPool_NumThreads ctx num_threads",
            "CREATE_FUTURE": "Future_Create future",
            "SET_AVAILABLE": "Future_SetAvailable future",
            "SET_ERROR": "Future_SetError future error",
        }
        expressions = {name: f"offsetof(XLA_FFI_{field})" for name, field in fields.items()} | {
            **{name: f"offsetof(XLA_FFI_Api, XLA_FFI_{each.split()[0]})" for name, each in functions.items()},
            "VERSION_SIZE": "XLA_FFI_Api_Version_STRUCT_SIZE",
            "ASKS_FOR_METADATA": "XLA_FFI_Extension_Metadata",
            "EXECUTE": "XLA_FFI_ExecutionStage_EXECUTE",
            "INVALID_ARGUMENT": "XLA_FFI_Error_Code_INVALID_ARGUMENT",
            "RESOURCE_EXHAUSTED": "XLA_FFI_Error_Code_RESOURCE_EXHAUSTED",
            "XLA_MAJOR": "XLA_FFI_API_MAJOR",
        }
        assert {name for name in vars(xla_handler) if name.isupper()} == {*expressions, "FIRST_FIELD", "XLA_MINOR"}
        claims = [f"{expression} == {getattr(xla_handler, name)}" for name, expression in expressions.items()]
        for function, *names in map(str.split, functions.values()):
            for index, name in enumerate(names):
                claims.append(f"offsetof(XLA_FFI_{function}_Args, {name}) == {xla_handler.FIRST_FIELD + 8 * index}")
            claims.append(f"XLA_FFI_{function}_Args_STRUCT_SIZE <= {xla_handler.FIRST_FIELD + 8 * len(names)}")

        lines = [f'#include "{xla.header()}"', *(f'static_assert({claim}, "{claim}");' for claim in claims)]
        (tmp_path / "offsets.cc").write_text("\n".join(lines))
        done = subprocess.run(["c++", "-fsyntax-only", tmp_path / "offsets.cc"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    @pytest.mark.parametrize(("major", "minor"), [(1, 3), (0, 2)])
    def test_an_unknown_version_of_the_interface_takes_the_portable_path(self, tmp_path, monkeypatch, major, minor):
        from gat.kernels.cpu import xla

        (tmp_path / "c_api.h").write_text(f"#define XLA_FFI_API_MAJOR {major}\n#define XLA_FFI_API_MINOR {minor}\n")
        monkeypatch.setattr(xla, "header", lambda: tmp_path / "c_api.h")
        monkeypatch.setattr(xla, "obstacle", xla.obstacle.__wrapped__)
        assert MultiHeadGraphAttention(3).choose_implementation() == "portable"
        with pytest.raises(InputError, match="calls kernels in a way that this release does not know"):
            MultiHeadGraphAttention(3, implementation="fused").choose_implementation()
