"""An object's alpha, stored only for the part of the plate that it covers."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Grey
from ..core.geometry import Box


class CroppedAlpha(NamedTuple):
    """An object's alpha within `box`. It is 0 outside."""

    box: Box
    alpha: Floats

    @classmethod
    def from_matte(cls, matte: Grey) -> "CroppedAlpha | None":
        """Convert the plate-sized uint8 `matte`. Return None if it is empty."""
        box = Box.from_mask(matte > 0)
        return cls(box, matte[box.slices] / np.float32(255)) if box else None

    def extract_region(self, box: Box) -> Floats:
        """Return a copy of the alpha over any `box`."""
        region = np.zeros((box.height, box.width), np.float32)
        if shared_box := intersect_boxes(box, self.box):
            region[get_relative_slices(shared_box, box)] = self.alpha[
                get_relative_slices(shared_box, self.box)
            ]
        return region

    def replace_region(self, box: Box, region: Floats) -> "CroppedAlpha":
        """Return a copy that has the alpha `region` over `box`."""
        union_box = self.box.compute_union(box)
        alpha = self.extract_region(union_box)
        alpha[get_relative_slices(box, union_box)] = region
        return CroppedAlpha(union_box, alpha)


def intersect_boxes(first: Box, second: Box) -> Box | None:
    box = first.add_margin(0, second)
    return box if box.width > 0 and box.height > 0 else None


def get_relative_slices(box: Box, outer_box: Box) -> tuple[slice, slice]:
    """Return the index of `box` in an array that covers `outer_box`."""
    x, y = outer_box[:2]
    return Box(box.x0 - x, box.y0 - y, box.x1 - x, box.y1 - y).slices
