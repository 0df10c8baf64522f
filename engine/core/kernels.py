"""Numba compilation of per-pixel loops."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

# Kernels are cached on disk, release the GIL, and omit the floating-point checks that prevent SIMD.
compile_kernel: Callable[[Callable[..., Any]], Any] = njit(
    cache=True, nogil=True, fastmath=True, error_model="numpy"
)


@compile_kernel
def clip_value(value: float, low: float, high: float) -> np.float32:
    return min(max(np.float32(value), np.float32(low)), np.float32(high))
