"""Correction of a prediction that contradicts reliable optical flow, in one of two ways.

It may include a distractor: a similar object, tracked or not, that was visible as background in the previous
frame. A part that emerges from behind an occluder was not visible, so flow cannot explain its pixels. Or it
may drop a part that is still visible.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Labels, Mask, Rgb
from ...core.components import select_components
from ...core.geometry import Box, get_size, resize_image
from ...core.mask_logits import MAX_LOGIT, MaskLogits
from ...motion.flow import compute_gradient_magnitude

# A detached component is a distractor if the object has this fraction of its recent area without it.
MIN_COMPLETE_AREA_FRACTION = 0.8
# An attached one must have this fraction of that area, and enlarge the object beyond it by as much.
MIN_ATTACHED_AREA_FRACTION = 0.15
MAX_UNEXPLAINED_FRACTION = 0.3
# A dropped part is restored if it is this large and this well explained, and most of it had this logit.
MIN_DROPPED_AREA_FRACTION = 0.05
MAX_DROPPED_UNEXPLAINED_FRACTION = 0.15
MIN_DROPPED_LOGIT = 1.0
MIN_DROPPED_TEXTURE_RATIO = 0.5  # To the object's. Flow explains any plain area, such as smoke or sky.
MIN_SWITCHED_AREA_FRACTION = 0.3
FLOW_TOLERANCE_FRACTION = 0.03  # Of the square root of the area: how far the warped outline may be off.


class Expectation(NamedTuple):
    """The previous `mask` warped by flow, and the pixels that the warp leaves `unexplained`."""

    mask: MaskLogits
    unexplained: MaskLogits | None = None


def remove_distractors(mask: MaskLogits, expectation: Expectation, recent_area_pixels: int) -> MaskLogits:
    """Return `mask` without its distractors, or `mask` itself if it has none."""
    size, foreground = get_size(mask.logits), mask.logits > 0
    recent_area = recent_area_pixels * foreground.size / mask.box.area
    expected = expectation.mask.resample_to(mask.box, size) > 0
    unexplained = np.zeros_like(expected)
    if expectation.unexplained:
        unexplained = expectation.unexplained.resample_to(mask.box, size) > 0

    def select_explained(region: Mask) -> Mask:
        return region & ~select_components(region, unexplained, MAX_UNEXPLAINED_FRACTION)

    kernel = _create_tolerance_kernel(recent_area)
    near_expected = cv2.dilate(expected.view(np.uint8), kernel).view(bool)
    continued = select_components(foreground, near_expected)
    if expected_box := Box.from_mask(expected):  # A detached part within the object's extent is its own.
        in_box = np.zeros_like(expected)
        in_box[expected_box.slices] = True
        continued |= select_components(foreground, in_box, 0.5)
    distractors = np.zeros_like(foreground)
    if continued.sum() > MIN_COMPLETE_AREA_FRACTION * recent_area:
        distractors = select_explained(foreground & ~continued)
    if continued.sum() > (1 + MIN_ATTACHED_AREA_FRACTION) * recent_area:
        parts = cv2.morphologyEx((continued & ~expected).view(np.uint8), cv2.MORPH_OPEN, kernel)
        distractors |= select_explained(
            _select_large_components(parts.view(bool), MIN_ATTACHED_AREA_FRACTION * recent_area)
        )
    is_removed = cv2.dilate(distractors.view(np.uint8), kernel, iterations=2).view(bool) & ~expected
    if not (distractors.any() and (foreground & ~is_removed).any()):
        return mask
    return MaskLogits(mask.box, np.where(is_removed, np.float32(-MAX_LOGIT), mask.logits))


def restore_dropped_parts(mask: MaskLogits, expectation: Expectation, image: Rgb) -> MaskLogits:
    """Return `mask` with the large parts that it has dropped, although `image` still shows them.

    If it has exchanged them for as much visible background, it has switched objects, and is replaced.
    """
    if expectation.unexplained is None:
        return mask
    size = get_size(mask.logits)
    expected_logits = expectation.mask.resample_to(mask.box, size)
    area = int(np.count_nonzero(expected_logits > 0))
    kernel = _create_tolerance_kernel(area)
    missing = ((expected_logits > 0) & (mask.logits <= 0)).view(np.uint8)
    parts = cv2.morphologyEx(missing, cv2.MORPH_OPEN, kernel).view(bool)
    parts = _select_large_components(parts, MIN_DROPPED_AREA_FRACTION * area)
    unexplained = expectation.unexplained.resample_to(mask.box, size) > 0
    parts &= ~select_components(parts, unexplained, MAX_DROPPED_UNEXPLAINED_FRACTION)
    parts = select_components(parts, expected_logits > MIN_DROPPED_LOGIT, 0.5)
    if not parts.any():
        return mask
    grey = cv2.cvtColor(resize_image(image[mask.box.slices], size), cv2.COLOR_RGB2GRAY)
    texture = compute_gradient_magnitude(grey.astype(np.float32))
    if texture[parts].mean() < MIN_DROPPED_TEXTURE_RATIO * texture[expected_logits > 0].mean():
        return mask
    added = (mask.logits > 0) & (expected_logits <= 0)
    is_exchange = min(int(parts.sum()), int(added.sum())) > MIN_SWITCHED_AREA_FRACTION * area
    if is_exchange and unexplained[added].mean() < MAX_UNEXPLAINED_FRACTION:
        return MaskLogits(mask.box, expected_logits)
    is_restored = cv2.dilate(parts.view(np.uint8), kernel, iterations=2).view(bool)
    return MaskLogits(mask.box, np.where(is_restored, np.maximum(mask.logits, expected_logits), mask.logits))


def _create_tolerance_kernel(area: float) -> Labels:
    side = 2 * max(1, round(FLOW_TOLERANCE_FRACTION * area**0.5)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _select_large_components(region: Mask, min_area: float) -> Mask:
    labels = cv2.connectedComponents(region.view(np.uint8))[1]
    return (np.bincount(labels.ravel()) > min_area)[labels] & region
