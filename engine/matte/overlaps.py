"""Division of the pixels that several objects claim."""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from ..core.arrays import Floats, Grey, Labels
from ..core.geometry import Box
from ..core.mask_logits import MaskLogits
from .cropped_alpha import CroppedAlpha, get_relative_slices, intersect_boxes

MAX_CONTACT_RADIUS_FRACTION = 0.03  # Of the square root of an object's area.


def subtract_competing_masks(mask: MaskLogits, competing_masks: list[MaskLogits]) -> MaskLogits:
    """Return `mask` without the cells that belong to one of `competing_masks`.

    Along a contact, the higher logit decides. In a wide overlap both are saturated: the larger mask has
    spread onto the other object, and loses all of it.
    """
    logits, area = mask.logits, mask.compute_area()
    side = 2 * math.ceil(MAX_CONTACT_RADIUS_FRACTION * math.sqrt(np.count_nonzero(logits > 0))) + 1
    kernel = np.ones((side, side), np.uint8)
    for competing_mask in competing_masks:
        competing_logits = competing_mask.resample_to(mask.box, (logits.shape[1], logits.shape[0]))
        overlap = ((mask.logits > 0) & (competing_logits > 0)).view(np.uint8)
        is_wide = cv2.dilate(cv2.erode(overlap, kernel), kernel, iterations=2).view(bool)
        contact_logits = np.where(competing_logits > 0, logits - competing_logits + 1e-3, logits)
        wide_logits = -competing_logits if competing_mask.compute_area() < area else logits
        logits = np.minimum(logits, np.where(is_wide, wide_logits, contact_logits))
    return MaskLogits(mask.box, logits)


def normalize_overlaps(alphas: Mapping[int, CroppedAlpha]) -> dict[int, CroppedAlpha]:
    """Return `alphas`, scaled down proportionally where their sum exceeds 1."""
    return {
        index: CroppedAlpha(box, alpha / np.maximum(sum_alphas(list(alphas.values()), box), 1))
        for index, (box, alpha) in alphas.items()
    }


def sum_alphas(alphas: Sequence[CroppedAlpha], box: Box) -> Floats:
    """Return the sum of `alphas` over `box`."""
    total = np.zeros((box.height, box.width), np.float32)
    for cropped in alphas:
        if shared_box := intersect_boxes(cropped.box, box):
            total[get_relative_slices(shared_box, box)] += cropped.extract_region(shared_box)
    return total


def compute_labels(mattes: Mapping[int, Grey], independent_objects: frozenset[int]) -> Labels:
    """Return the index of the object that covers over half of each pixel. Independent objects are on top."""
    labels = np.zeros(next(iter(mattes.values())).shape, np.uint8)
    for index in sorted(mattes, key=lambda index: index in independent_objects):
        np.copyto(labels, index, where=mattes[index] > np.iinfo(mattes[index].dtype).max // 2)
    return labels
