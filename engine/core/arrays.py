"""Type aliases for the arrays that pass between modules. Row 0 is the top row; points are (x, y)."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs do not track dtypes, so these document a dtype and do not enforce it.
Rgb = NDArray[Any]  # (H, W, 3) uint8, as displayed
Grey = NDArray[Any]  # (H, W) uint8
Mask = NDArray[Any]  # (H, W) bool
Labels = NDArray[Any]  # (H, W) integers
Floats = NDArray[Any]  # float32, any shape
Flow = NDArray[Any]  # (H, W, 2) float32: (dx, dy) in pixels
