"""The numba decorator for all compiled functions."""

from collections.abc import Callable
from typing import Any, cast

import numba

# All fast-math flags except `nnan` and `ninf`: log-probabilities use -inf, and missing labels use NaN.
_FASTMATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "afn"}


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, release the GIL while it runs, and cache the machine code on disk.

    Define a compiled function in the same file as the compiled functions that it calls: numba does not invalidate
    its cache when another file changes.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=_FASTMATH_FLAGS, error_model="numpy")(function))
