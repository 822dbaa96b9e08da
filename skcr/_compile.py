"""The one way in which skcr compiles its hot loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

# Sums may be reordered, which lets them vectorise. Infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial function that releases the GIL, cached on disk where that is possible.

    numba's own threading is unsafe in forked workers and under other threads, so callers bring a
    thread pool. The cache notices changes in the function's own file only: keep callees there.
    """
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    with suppress(RuntimeError):  # a read-only install and home: compile in each process
        compiled.enable_caching()
    return compiled
