"""Compiling a kernel with Triton, and refusing a binary that the launcher would call wrongly. It needs no GPU."""

import functools
import re
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from gat.errors import InputError
from gat.kernels.gpu import triton_cache
from gat.kernels.gpu.calls import Call, Operand
from gat.system import gpus

THREADS = 32  # one warp to a program, so that sums over a tile need no waiting on other warps
ALIGNMENT = 16  # bytes
SCRATCH = ("global_scratch_size", "profile_scratch_size")  # Triton appends a pointer for each; ours must need neither
KNOWN_TRITON = "triton>=3.6,<3.10"

_POINTER_TYPES = {"float32": "*fp32", "bfloat16": "*bf16", "float16": "*fp16", "int32": "*i32"}
_PTX_TYPES = {"i32": "u32", "fp32": "f32"}  # and "u64" for a pointer

# What is compiled in, for each parameter: a type and its alignment, or "constexpr" and a value.
Variant = tuple[tuple[str, Any], ...]


def variant_of(call: Call) -> Variant:
    return tuple(_describe(name, call.arguments.get(name)) for name in call.kernel.arg_names)


def _describe(name: str, value: Any) -> tuple[str, Any]:
    if value is None or name.isupper():
        return "constexpr", value
    if isinstance(value, Operand):
        return _POINTER_TYPES[value.dtype], value.aligned
    return "fp32" if isinstance(value, float) else "i32", False


def compile_for(capability: int, kernel: Any, variant: Variant) -> Any:
    """Returns the kernel compiled for GPUs of this compute capability. Triton caches it on disk."""
    if not isinstance(kernel, triton.JITFunction):
        raise InputError("TRITON_INTERPRET is set, so Triton compiles nothing for the GPU. Unset it.")
    described = dict(zip(kernel.arg_names, variant, strict=True))
    source = ASTSource(
        kernel,
        signature={name: kind for name, (kind, _) in described.items()},
        constexprs={name: value for name, (kind, value) in described.items() if kind == "constexpr"},
        attrs={
            (index,): [["tt.divisibility", ALIGNMENT]]
            for index, (kind, aligned) in enumerate(variant)
            if kind.startswith("*") and aligned
        },
    )
    is_exact = described.get("EXACT") == ("constexpr", True)  # see `Walk.is_exact`
    options = {"num_warps": 1, "num_stages": 1, "enable_fp_fusion": not is_exact}
    compiled = triton_cache.compiled(source, GPUTarget("cuda", capability, THREADS), options)
    if difference := _unknown_convention(compiled, variant):
        raise InputError(
            f"Triton {triton.__version__} calls its kernels in a way that this release does not know: {difference}. "
            f'Run `pip install "{KNOWN_TRITON}"`, or use `implementation="portable"`.'
        )
    return compiled


@triton.jit
def _probe(array, index, number):  # type: ignore[no-untyped-def]
    tl.store(array + index, number)


@functools.cache
def check_triton() -> None:
    """Raises if this Triton is too new for the driver, or calls even the simplest kernel in an unknown way."""
    gpu = gpus.default_gpu()
    limit = gpus.first_unusable_triton(gpu) if gpu else None
    if limit and tuple(map(int, triton.__version__.split(".")[:2])) >= limit:
        raise InputError(
            f"Triton {triton.__version__} needs driver {gpus.OLDEST_DRIVER[13]} on this GPU. "
            f'Update the driver, or run `pip install "triton<{limit[0]}.{limit[1]}"`.'
        )
    compile_for(80, _probe, (("*fp32", True), ("i32", False), ("fp32", False)))


def _unknown_convention(compiled: Any, variant: Variant) -> str | None:
    """Returns how the binary differs from what the launcher expects, or None."""
    for name, expected in (dict.fromkeys(SCRATCH, 0) | {"num_warps": 1, "num_ctas": 1}).items():
        if (actual := getattr(compiled.metadata, name, "missing")) != expected:
            return f"`{name}` is {actual}, not {expected}"

    passed = [_PTX_TYPES.get(kind, "u64") for kind, _ in variant if kind != "constexpr"] + ["u64"] * len(SCRATCH)
    entry = re.search(r"\.entry\s+\w+\s*\(([^)]*)\)", compiled.asm["ptx"])
    declared = re.findall(r"\.param\s+\.(\w+)", entry[1]) if entry else []
    if declared != passed:
        return f"a kernel takes ({' '.join(declared)}) and would be given ({' '.join(passed)})"
    return None
