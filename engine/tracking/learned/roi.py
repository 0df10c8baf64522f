"""Regions of interest (ROIs): the crop of the plate that the network receives, and its resolution."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...core.geometry import Box
from ...core.mask_logits import REFERENCE_AREA_PIXELS, MaskLogits
from ...models.sam2.token_grid import TokenGrid, find_nearest_grid
from .quality import QualityPreset

MIN_ROI_SIDE_FRACTION = 0.2  # Of the plate's shorter side, since a tiny object is recognized by its context.
MIN_INPUT_SIZE_PIXELS = 224  # The network fails on an input with fewer pixels than this squared.
# The input's aspect ratio is the ROI's to this power, so that neither axis gets too few tokens.
ASPECT_EXPONENT = 0.75
MAX_BORDER_FRACTION = 0.02  # An object that covers more of one side of its ROI continues beyond it.
TILE_SIDE_CELLS = 8  # The resolution at which a tile's distance from the object is measured.
MAX_PRUNED_CONTACT_CELLS = 12  # An object with more mask cells next to pruned tiles continues into them.


class Roi(NamedTuple):
    box: Box
    grid: TokenGrid


class SearchRegion(NamedTuple):
    """An object is expected within `box` and, if there are any `masks`, near them."""

    box: Box
    masks: Sequence[MaskLogits] = ()


def add_margin(object_box: Box, plate_box: Box, margin_fraction: float) -> Box:
    """Expand each side of `object_box` by `margin_fraction` of the mean of that side and the longer one."""
    longer_side, min_side = max(object_box.size), MIN_ROI_SIDE_FRACTION * min(plate_box.size)
    margin_x, margin_y = (
        max(margin_fraction * (longer_side + side) / 2, (min_side - side) / 2) for side in object_box.size
    )
    return object_box.add_margin(margin_x, plate_box, margin_y)


def create_roi(box: Box, plate_box: Box, preset: QualityPreset, area_scale: float = 1.0) -> Roi:
    """Return an ROI that covers exactly `box`. `area_scale` scales the preset's maximum input area."""
    zoomed_area = box.area / plate_box.area * REFERENCE_AREA_PIXELS * preset.max_zoom**2
    input_area = min(preset.input_size**2 * area_scale, zoomed_area)
    side = max(math.sqrt(input_area), MIN_INPUT_SIZE_PIXELS)
    stretch = (box.width / box.height) ** (ASPECT_EXPONENT / 2)
    return Roi(box, find_nearest_grid(side * stretch, side / stretch))


def create_object_roi(
    object_box: Box, plate_box: Box, preset: QualityPreset, margin_scale: float = 1.0
) -> Roi:
    """Return an ROI around `object_box`, with the preset's margin times `margin_scale`."""
    return create_roi(
        add_margin(object_box, plate_box, margin_scale * preset.margin_fraction), plate_box, preset
    )


def create_pruned_roi(region: SearchRegion, plate_box: Box, preset: QualityPreset) -> Roi:
    """Return an ROI over `region.box`, without the tiles beyond `preset.tile_radius` from `region.masks`."""
    box, grid = create_roi(region.box, plate_box, preset)
    size = (TILE_SIDE_CELLS * grid.tile_columns, TILE_SIDE_CELLS * grid.tile_rows)
    background = np.all([mask.resample_to(box, size) <= 0 for mask in region.masks], axis=0)
    if background.all():
        return Roi(box, grid)
    distances = cv2.distanceTransform(background.view(np.uint8), cv2.DIST_L2, 3) / TILE_SIDE_CELLS
    tile_distances = cv2.resize(distances, (grid.tile_columns, grid.tile_rows))
    return Roi(box, grid.select_tiles(tile_distances, preset.tile_radius))


def create_mask_roi(mask: MaskLogits, plate_box: Box, preset: QualityPreset) -> Roi:
    box = add_margin(mask.compute_bounding_box() or mask.box, plate_box, preset.margin_fraction)
    return create_pruned_roi(SearchRegion(box, [mask]), plate_box, preset)


def touches_roi_border(mask: MaskLogits, plate_box: Box) -> bool:
    """Return whether the object continues beyond `mask.box`, on a side that is not the plate's border."""
    borders = (mask.logits[:, 1], mask.logits[1], mask.logits[:, -2], mask.logits[-2])
    return any(
        roi_limit != plate_limit and (border > 0).mean() > MAX_BORDER_FRACTION
        for border, roi_limit, plate_limit in zip(borders, mask.box, plate_box, strict=True)
    )


def touches_pruned_tiles(mask: MaskLogits, grid: TokenGrid) -> bool:
    """Return whether the object continues into tiles that `grid` omits."""
    pruned = np.ones((grid.tile_rows, grid.tile_columns), np.uint8)
    pruned.flat[grid.tile_indices] = 0
    pruned = cv2.resize(pruned, mask.logits.shape[::-1], interpolation=cv2.INTER_NEAREST)
    is_adjacent = cv2.dilate(pruned, np.ones((7, 7), np.uint8)) > 0
    return int(np.count_nonzero(is_adjacent & (mask.logits > 0))) > MAX_PRUNED_CONTACT_CELLS
