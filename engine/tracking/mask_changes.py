"""Local changes of a mask: a connected region that is added or removed, with all other logits unchanged."""

from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arrays import Floats, Mask
from ..core.components import select_components
from ..core.geometry import Box
from ..core.mask_logits import MAX_LOGIT, REFERENCE_AREA_PIXELS, MaskLogits

# Radii are in units, which are pixels at 480p.
# Two masks of one object differ all along its edge. An opening of this radius removes those differences.
OPENING_RADIUS_UNITS = 1
BLEND_RADIUS_UNITS = 3  # Logits this close to a changed region also change, since they define its edge.
SEAM_RADIUS_UNITS = 2
MARGIN_UNITS = 16


class MaskChange(NamedTuple):
    """A changed `mask`, and the `region` in which it differs from the previous one."""

    mask: MaskLogits | None
    region: MaskLogits


class ChangeGrid:
    """The pixel grid on which `masks` are compared. `sign` is 1 for an addition and -1 for a removal."""

    def __init__(self, plate_box: Box, sign: int, *masks: MaskLogits | None) -> None:
        self.unit_pixels = max(1.0, (plate_box.area / REFERENCE_AREA_PIXELS) ** 0.5)
        self._sign = sign
        boxes = [box for mask in masks if mask and (box := mask.compute_bounding_box())]
        union_box = reduce(Box.compute_union, boxes or [Box(0, 0, 1, 1)])
        self.box = union_box.add_margin(MARGIN_UNITS * self.unit_pixels, plate_box)

    def sample_logits(self, mask: MaskLogits | None) -> Floats:
        return mask.resample_to(self.box) if mask else np.full(self.box.size[::-1], -MAX_LOGIT, np.float32)

    def sample_signed_logits(self, mask: MaskLogits | None) -> Floats:
        """Return logits that are positive where `mask` has the label that the change assigns."""
        return self._sign * self.sample_logits(mask)

    def apply_morphology(self, region: Mask, operation: int, radius_units: float) -> Mask:
        side = 2 * round(radius_units * self.unit_pixels) + 1
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE if side > 3 else cv2.MORPH_RECT, (side, side))
        return cv2.morphologyEx(region.view(np.uint8), operation, kernel).view(bool)

    def remove_thin_parts(self, region: Mask) -> Mask:
        return self.apply_morphology(region, cv2.MORPH_OPEN, OPENING_RADIUS_UNITS)

    def apply_change(self, previous: Floats, proposed: Floats, region: Mask) -> MaskChange | None:
        """Replace the signed logits `previous` by `proposed` around `region`. Return None if it is empty."""
        if not region.any():
            return None
        is_changed = self.apply_morphology(region, cv2.MORPH_DILATE, BLEND_RADIUS_UNITS)
        logits = np.where(is_changed, np.maximum(previous, proposed), previous)
        # Where the two outlines differ, an addition would leave a gap and a removal a thin rim.
        is_seam = self.apply_morphology(logits > 0, cv2.MORPH_CLOSE, SEAM_RADIUS_UNITS) & (logits <= 0)
        is_seam &= self.apply_morphology(region, cv2.MORPH_DILATE, 2 * SEAM_RADIUS_UNITS)
        logits[is_seam] = MAX_LOGIT / 4
        logits *= self._sign
        region_logits = np.where(region, np.float32(MAX_LOGIT), np.float32(-MAX_LOGIT))
        mask = MaskLogits(self.box, logits) if logits.max() > 0 else None
        return MaskChange(mask, MaskLogits(self.box, region_logits))


def compute_local_change(
    plate_box: Box, sign: int, previous: MaskLogits | None, proposed: MaskLogits | None, seeds: Mask | None
) -> MaskChange | None:
    """Return the additions or removals of `proposed` that touch the plate-sized `seeds`, or else all."""
    grid = ChangeGrid(plate_box, sign, previous, proposed)
    previous_logits, proposed_logits = (
        grid.sample_signed_logits(previous),
        grid.sample_signed_logits(proposed),
    )
    difference = (proposed_logits > 0) & (previous_logits <= 0)
    region = grid.remove_thin_parts(difference)
    if seeds is not None:
        seeds = seeds[grid.box.slices]
        near_seeds = grid.apply_morphology(seeds, cv2.MORPH_DILATE, BLEND_RADIUS_UNITS)
        region = select_components(region | (difference & near_seeds), near_seeds)
    return grid.apply_change(previous_logits, proposed_logits, region)
