"""The decorators for the functions that a kernel calls. A `helper` is inlined, and a `routine` is not."""

from typing import Any

import numba

# Kernels allocate nothing and raise nothing, so their code needs neither Numba's runtime nor Python.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

helper = numba.njit(forceinline=True, **OPTIONS)
routine = numba.njit(**OPTIONS)
