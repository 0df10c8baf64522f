"""A tracker's output for one frame, before matte refinement, and the constraints on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

import cv2
import numpy as np

from .arrays import Floats, Grey, Labels, Mask
from .geometry import Box

# Logits are clipped to this magnitude: larger values add no information about the edge position.
MAX_LOGIT = 8.0
UNCONSTRAINED = -1
# Trackers normalize every plate to this area, so their cost is independent of its resolution.
REFERENCE_AREA_PIXELS = 854 * 480
CROP_MARGIN_PIXELS = 16  # The background kept around a cropped mask.
MAX_UNION_SIDE_CELLS = 1024  # Bounds the grid for the union of distant masks.
IOU_GRID_SIZE = (128, 128)  # Makes the cost of an IoU independent of the mask size.


@dataclass(frozen=True)
class MaskLogits:
    """One object's (H, W) logits, positive inside, on a grid of any resolution that covers `box`.

    `is_exact` marks a user's mask, whose edge must not be refined.
    """

    box: Box
    logits: Floats
    is_exact: bool = False

    @classmethod
    def from_mask(cls, mask: Mask, is_exact: bool = False) -> "MaskLogits | None":
        """Convert a plate-sized `mask`, cropped to its bounding box plus a margin. Return None if empty."""
        uncropped = cls(Box(0, 0, *mask.shape[::-1]), convert_mask_to_logits(mask))
        bounding_box = uncropped.compute_bounding_box()
        if bounding_box is None:
            return None
        box = bounding_box.add_margin(CROP_MARGIN_PIXELS, uncropped.box)
        return cls(box, uncropped.resample_to(box), is_exact)

    @classmethod
    def compute_union(cls, optional_masks: Iterable["MaskLogits | None"]) -> "MaskLogits | None":
        """Return the union of the masks that are not None, at about the finest of their resolutions."""
        masks = [mask for mask in optional_masks if mask]
        if len(masks) < 2:
            return masks[0] if masks else None
        box = reduce(Box.compute_union, (mask.box for mask in masks))
        cell_size = max(
            min(mask.box.width / mask.logits.shape[1] for mask in masks), max(box.size) / MAX_UNION_SIDE_CELLS
        )
        size = (math.ceil(box.width / cell_size), math.ceil(box.height / cell_size))
        return cls(box, np.max([mask.resample_to(box, size) for mask in masks], axis=0))

    def resample_to(self, box: Box, size: tuple[int, int] | None = None) -> Floats:
        """Return the logits on a grid of `size` (width, height) over `box`; by default one cell per pixel.

        Cells outside `self.box` are `-MAX_LOGIT`.
        """
        width, height = size or box.size
        row_count, column_count = self.logits.shape
        scale_x, scale_y = column_count / self.box.width, row_count / self.box.height
        step_x, step_y = scale_x * box.width / width, scale_y * box.height / height
        output_to_grid = np.array(
            [
                [step_x, 0, (box.x0 - self.box.x0) * scale_x + (step_x - 1) / 2],
                [0, step_y, (box.y0 - self.box.y0) * scale_y + (step_y - 1) / 2],
            ]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        logits = cv2.warpAffine(
            self.logits, output_to_grid, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        xs = output_to_grid[0, 2] + step_x * np.arange(width)
        ys = output_to_grid[1, 2] + step_y * np.arange(height)
        logits[:, (xs < -0.5) | (xs > column_count - 0.5)] = -MAX_LOGIT
        logits[(ys < -0.5) | (ys > row_count - 0.5)] = -MAX_LOGIT
        return logits

    def translate_by(self, offset: Floats) -> "MaskLogits":
        return MaskLogits(Box(*(self.box + np.tile(np.rint(offset).astype(int), 2)).tolist()), self.logits)

    def compute_area(self) -> int:
        """Return the area of the positive logits, in plate pixels."""
        return int(np.count_nonzero(self.logits > 0)) * self.box.area // self.logits.size

    def compute_bounding_box(self) -> Box | None:
        """Return the bounding box of the positive logits in plate pixels, or None if there are none."""
        x, y, width, height = cv2.boundingRect((self.logits > 0).view(np.uint8))
        if not width:
            return None
        row_count, column_count = self.logits.shape
        return Box(
            self.box.x0 + x * self.box.width // column_count,
            self.box.y0 + y * self.box.height // row_count,
            self.box.x0 - (x + width) * -self.box.width // column_count,
            self.box.y0 - (y + height) * -self.box.height // row_count,
        )


def convert_mask_to_logits(mask: Mask) -> Floats:
    """Return logits with a smooth edge, which are positive exactly on `mask`."""
    logits = (2 * cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.6) - 1) * MAX_LOGIT
    return np.where(mask, np.maximum(logits, 1), logits.clip(max=-1))


def compute_iou(first: MaskLogits | None, second: MaskLogits | None) -> float:
    """Return the intersection over union of two masks, or 1 if both are empty."""
    bounding_boxes = [mask and mask.compute_bounding_box() for mask in (first, second)]
    if not (first and second and bounding_boxes[0] and bounding_boxes[1]):
        return float(not any(bounding_boxes))
    box = bounding_boxes[0].compute_union(bounding_boxes[1])
    first_inside, second_inside = (mask.resample_to(box, IOU_GRID_SIZE) > 0 for mask in (first, second))
    return np.count_nonzero(first_inside & second_inside) / max(
        1, int(np.count_nonzero(first_inside | second_inside))
    )


@dataclass(frozen=True)
class FrameMasks:
    """One frame's masks by object index; a hidden object has no entry.

    `soft_bands` are the areas in which Soft Edge strokes ask for the objects' edges to be matted.
    `is_calibrated` is whether the slope of the logits shows how certain the outline is.
    """

    masks: dict[int, MaskLogits] = field(default_factory=dict)
    soft_bands: dict[int, MaskLogits] = field(default_factory=dict)
    is_calibrated: bool = False


@dataclass(frozen=True)
class Constraints:
    """The user's hard constraints on one frame, at plate resolution.

    `maps` holds an (H, W) int8 map for each object index: 1 inside the object, 0 outside it, and
    `UNCONSTRAINED` elsewhere. Objects in `fully_specified` were given as a mask, so their maps constrain
    every pixel. `alphas` holds the (H, W) uint8 alpha of those whose mask has a soft edge.
    """

    maps: dict[int, Labels]
    fully_specified: frozenset[int] = frozenset()
    alphas: dict[int, Grey] = field(default_factory=dict)
