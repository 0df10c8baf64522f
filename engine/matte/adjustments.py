"""The edge settings that change an alpha without reading the image."""

import math

import cv2
import numpy as np

from ..core.arrays import Floats, Labels, Mask
from ..core.geometry import Box
from ..core.settings import EdgeSettings
from .cropped_alpha import CroppedAlpha

MAX_KERNEL_RADIUS_PIXELS = 5  # A larger `grow` is applied in steps, whose total time is not quadratic in it.
MIN_CLIP_RANGE = 2**-16
MIN_OPAQUE_ALPHA = 0.998  # Rounds to white in 8 bits.


def apply_clipping(cropped: CroppedAlpha, black: float, white: float) -> CroppedAlpha:
    """Map the alpha from `black` to `white` linearly to 0 to 1. Equal values give a binary alpha."""
    if (black, white) == (0, 1):
        return cropped
    black = min(black, 1 - MIN_CLIP_RANGE)
    return CroppedAlpha(
        cropped.box, ((cropped.alpha - black) / max(white - black, MIN_CLIP_RANGE)).clip(0, 1)
    )


def fill_holes(cropped: CroppedAlpha, max_size_pixels: float, occupied_alpha: Floats) -> CroppedAlpha:
    """Make opaque each hole or partly transparent spot whose width and height are at most `max_size_pixels`.

    A hole is measured at alpha 0.5. `occupied_alpha` is that of other objects, which are not covered.
    """
    alpha = cropped.alpha
    hole_labels, hole_sizes = _measure_enclosed_components(alpha < 0.5)
    is_filled_hole = (hole_sizes <= max_size_pixels)[hole_labels]
    labels, sizes = _measure_enclosed_components(alpha < MIN_OPAQUE_ALPHA)
    # A filled hole takes its soft border along, unless that also borders an area that stays open.
    is_filled = sizes <= max_size_pixels
    is_filled[labels[is_filled_hole]] = True
    is_filled[labels[(alpha < 0.5) & ~is_filled_hole]] = False
    area = is_filled[labels] | cv2.dilate(is_filled_hole.view(np.uint8), None).view(bool)
    return CroppedAlpha(cropped.box, np.where(area, np.maximum(alpha, 1 - occupied_alpha), alpha))


def _measure_enclosed_components(mask: Mask) -> tuple[Labels, Floats]:
    """Return the component labels of `mask`, and each label's longer side: infinite if it is not enclosed."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    sizes = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1).astype(np.float32)
    sizes[np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = np.inf
    return labels, sizes


def apply_grow_and_soften(cropped: CroppedAlpha, plate_box: Box, settings: EdgeSettings) -> CroppedAlpha:
    """Dilate or erode the alpha by `settings.grow`, then blur it by `settings.soften`."""
    if not (settings.grow or settings.soften):
        return cropped
    box = cropped.box.add_margin(max(settings.grow, 0) + 2 * settings.soften + 2, plate_box)
    alpha, remaining_pixels = cropped.extract_region(box), abs(settings.grow)
    apply_morphology = cv2.dilate if settings.grow > 0 else cv2.erode
    while remaining_pixels > 0:
        radius = min(math.floor(remaining_pixels), MAX_KERNEL_RADIUS_PIXELS) or 1
        kernel = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) < radius + 0.2
        alpha = alpha + min(remaining_pixels, 1) * (apply_morphology(alpha, kernel.view(np.uint8)) - alpha)
        remaining_pixels -= radius
    if settings.soften:
        alpha = cv2.GaussianBlur(alpha, (0, 0), settings.soften / 2)
    return CroppedAlpha(box, alpha)
