"""The grid on which one object is solved in one frame: coarse for a large object, fine for a small one."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats
from ...core.geometry import Box
from ...motion.flow import get_pixel_grid


@dataclass(frozen=True)
class SamplingGrid:
    """A (width, height) grid of cells that covers `box`. Plate positions are integers at pixel centres."""

    box: Box
    size: tuple[int, int]

    @classmethod
    def from_box(cls, box: Box, max_cell_count: int) -> "SamplingGrid":
        """Return a grid of about `max_cell_count` cells, or fewer if they would be smaller than a pixel."""
        scale = min(1.0, math.sqrt(max_cell_count / box.area))
        return cls(box, (max(1, round(box.width * scale)), max(1, round(box.height * scale))))

    @property
    def cell_size(self) -> tuple[float, float]:
        """A cell's width and height in pixels."""
        return self.box.width / self.size[0], self.box.height / self.size[1]

    @property
    def cell_pixels(self) -> float:
        """The geometric mean of a cell's width and height."""
        return math.sqrt(self.cell_size[0] * self.cell_size[1])

    def compute_centres(self) -> Floats:
        """Return the (H, W, 2) plate positions of the cell centres."""
        return self.convert_to_plate(get_pixel_grid(self.size[1], self.size[0]))

    def convert_to_plate(self, cell_positions: Floats) -> Floats:
        cell_width, cell_height = self.cell_size
        offset_x = self.box.x0 + (cell_width - 1) / 2
        offset_y = self.box.y0 + (cell_height - 1) / 2
        return cv2.transform(
            cell_positions, np.array([[cell_width, 0, offset_x], [0, cell_height, offset_y]])
        )

    def convert_to_cells(self, plate_positions: Floats) -> Floats:
        cell_width, cell_height = self.cell_size
        offset_x = (0.5 - self.box.x0) / cell_width - 0.5
        offset_y = (0.5 - self.box.y0) / cell_height - 0.5
        matrix = np.array([[1 / cell_width, 0, offset_x], [0, 1 / cell_height, offset_y]])
        return cv2.transform(plate_positions, matrix)


def sample_at_positions(
    image: NDArray[Any], box: Box, positions: Floats, border_value: float | None = None
) -> NDArray[Any]:
    """Interpolate `image`, which covers `box`, at (H, W, 2) plate `positions`.

    Outside `box`, use `border_value`, or replicate the border if that is None.
    """
    cell_positions = SamplingGrid(box, (image.shape[1], image.shape[0])).convert_to_cells(positions)
    border_mode = cv2.BORDER_REPLICATE if border_value is None else cv2.BORDER_CONSTANT
    return cv2.remap(
        image, cell_positions, None, cv2.INTER_LINEAR, borderMode=border_mode, borderValue=border_value or 0
    )
