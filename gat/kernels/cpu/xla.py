"""Registering a kernel as an XLA custom call, whose handler is `xla_handler`."""

import contextlib
import contextvars
import functools
import re
import struct
import threading
from collections.abc import Iterator
from pathlib import Path

import jax
import jaxlib

from gat.kernels.cpu import background, native, variants

# Each kernel needs a handler at an address of its own. This one passes its frame on, with the kernel's address.
_HANDLER = """
define i64 @{entry}(i64 %frame) {{
  %block = alloca [3 x i64]
  %words = insertvalue [3 x i64] [i64 0, i64 {kernel}, i64 {task}], i64 %frame, 0
  store [3 x i64] %words, ptr %block
  %error = call i64 inttoptr (i64 {handle} to ptr)(ptr %block)
  ret i64 %error
}}
"""
_registering = threading.Lock()
_only_shapes = contextvars.ContextVar("only_shapes", default=False)


def header() -> Path:
    return Path(jaxlib.__path__[0], "include", "xla", "ffi", "api", "c_api.h")


@functools.cache
def obstacle() -> str | None:
    """Returns why kernels cannot run on this jaxlib, or None. A wrong offset in its structures would be a crash."""
    text = header().read_text(encoding="utf-8") if header().is_file() else ""
    version = [int(number) for number in re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", text)]
    ours = [variants.XLA_MAJOR, variants.XLA_MINOR]
    if version[:1] == ours[:1] and version >= ours and struct.calcsize("P") == 8:
        return None
    return f"jaxlib {jaxlib.__version__} calls kernels in a way that this release does not know"


@contextlib.contextmanager
def only_shapes() -> Iterator[None]:
    """Marks a trace that will not be run, and so need not wait for its kernels to compile."""
    token = _only_shapes.set(True)
    try:
        yield
    finally:
        _only_shapes.reset(token)


def target(variant: variants.Variant) -> str:
    """Registers a kernel and returns its name. That is the same in every process, so JAX can cache the steps."""
    if _only_shapes.get():
        background.compile_soon(variant)
        return variant.label
    with _registering:  # XLA refuses a second handler of one name
        return _register(variant)


@functools.cache
def _register(variant: variants.Variant) -> str:
    kernel, handle, task = map(native.address_of, (variant, variants.XLA_HANDLE, variants.XLA_TASK))
    handler = native.link(_HANDLER.format(entry=variants.ENTRY, kernel=kernel, handle=handle, task=task))
    jax.ffi.register_ffi_target(variant.label, jax.ffi.pycapsule(native.FUNCTION(handler)), platform="cpu")
    return variant.label
