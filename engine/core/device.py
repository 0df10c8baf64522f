"""Selection of the classic method's array library: NumPy on the CPU, or CuPy on an NVIDIA GPU."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .setting_spec import check_choice
from .settings import DEVICES


def select_device(choice: str) -> str:
    """Resolve `choice`, which may also be `auto`, to `cpu` or `cuda`."""
    check_choice("device", choice, DEVICES)
    if choice == "cpu":
        return choice
    cuda_error = check_cuda()
    if cuda_error and choice == "cuda":
        raise InputError(f"device cuda cannot be used: {cuda_error}, or choose the device cpu")
    return "cpu" if cuda_error else "cuda"


def check_cuda() -> str | None:
    """Return why CuPy cannot run and how to fix it, or None if it can run."""
    try:
        import cupy
    except ImportError:
        return 'CuPy is missing or cannot load. With an NVIDIA GPU, run pip install "vidseg[cuda]"'
    try:
        # CuPy loads the driver, the compiler and cuBLAS only at first use, with different error types.
        matrix = cupy.ones((2, 2), np.float32)
        float((matrix @ matrix).sum())
    except Exception as error:
        cause = " ".join(str(error).split())[:120]
        return f"CuPy finds no working GPU ({cause}). Check the NVIDIA driver and the CUDA toolkit"
    return None


def get_array_module(device: str) -> ModuleType:
    if device == "cuda":
        import cupy

        return cupy
    return np


def copy_to_host(array: Any) -> NDArray[Any]:
    """Return a NumPy or CuPy `array` as a NumPy array. A NumPy array is not copied."""
    return array if isinstance(array, np.ndarray) else array.get()
