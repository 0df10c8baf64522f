"""Tuning for a process that runs only VidSeg. Standard library only: it runs before NumPy is imported."""

import ctypes
import os
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # Parameter numbers of glibc's mallopt.
TRIM_THRESHOLD_BYTES = 256 * 2**20  # The free heap memory that glibc retains.
MMAP_THRESHOLD_BYTES = 32 * 2**20  # Smaller allocations come from the heap, so they can be reused.


def tune_process() -> None:
    # The matrices are small, so BLAS threads would only busy-wait on cores that the engine's threads need.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    # By default glibc unmaps each freed image, and mapping it again costs more than filling it.
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
