"""Image sizes, resizing, and axis-aligned boxes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Mask

Size = tuple[int, int]  # (width, height)


def get_size(image: NDArray) -> Size:
    return image.shape[1], image.shape[0]


def compute_grid_size(size: Size, cell_pixels: float) -> Size:
    """Return the size of a grid that covers an image of `size` with cells about `cell_pixels` wide."""
    return max(1, round(size[0] / cell_pixels)), max(1, round(size[1] / cell_pixels))


def resize_image(image: NDArray, size: Size, upscale_interpolation: int = cv2.INTER_LINEAR) -> NDArray:
    """Resize `image` to `size` without aliasing. Return `image` itself if it already has that size.

    Downscaling halves repeatedly and then interpolates, which is several times faster than `cv2.INTER_AREA`.
    """
    if size[0] > image.shape[1] and size[1] > image.shape[0]:
        return cv2.resize(image, size, interpolation=upscale_interpolation)
    while image.shape[1] >= 2 * size[0] or image.shape[0] >= 2 * size[1]:
        lengths = zip(get_size(image), size, strict=True)
        image = cv2.resize(
            image, [length // 2 if length >= 2 * target else length for length, target in lengths]
        )
    return image if get_size(image) == tuple(size) else cv2.resize(image, size)


class Box(NamedTuple):
    """The plate pixels with x0 <= x < x1 and y0 <= y < y1."""

    x0: int
    y0: int
    x1: int
    y1: int

    @classmethod
    def from_mask(cls, mask: Mask) -> "Box | None":
        """Return the bounding box of `mask`, or None if it is empty."""
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(x, y, x + width, y + height) if width else None

    @property
    def width(self) -> int:
        return self.x1 - self.x0

    @property
    def height(self) -> int:
        return self.y1 - self.y0

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    @property
    def centre(self) -> Floats:
        return np.array([self.x0 + self.x1, self.y0 + self.y1]) / 2

    def add_margin(self, margin: float, bounds: "Box", margin_y: float | None = None) -> "Box":
        """Return the box padded by `margin` (vertically by `margin_y`, if given) and clipped to `bounds`."""
        dx, dy = round(margin), round(margin if margin_y is None else margin_y)
        return Box(
            max(self.x0 - dx, bounds.x0),
            max(self.y0 - dy, bounds.y0),
            min(self.x1 + dx, bounds.x1),
            min(self.y1 + dy, bounds.y1),
        )

    def translate_by(self, offset: Floats, bounds: "Box") -> "Box":
        """Return the box moved by `offset` (dx, dy), with the offset clamped to keep it inside `bounds`."""
        dx = min(max(round(offset[0]), bounds.x0 - self.x0), bounds.x1 - self.x1)
        dy = min(max(round(offset[1]), bounds.y0 - self.y0), bounds.y1 - self.y1)
        return Box(self.x0 + dx, self.y0 + dy, self.x1 + dx, self.y1 + dy)

    def compute_union(self, other: "Box") -> "Box":
        return Box(
            min(self.x0, other.x0), min(self.y0, other.y0), max(self.x1, other.x1), max(self.y1, other.y1)
        )
