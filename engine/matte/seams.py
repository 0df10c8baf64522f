"""Closing of the seam between touching objects, whose edges are estimated independently.

Lengths that end in `_UNITS` are in reference units (see `edge_snapping.compute_unit_pixels`).
"""

from collections.abc import Mapping
from itertools import combinations

import cv2
import numpy as np

from ..core.arrays import Floats, Labels, Mask
from ..core.geometry import Box
from .cropped_alpha import CroppedAlpha, intersect_boxes
from .overlaps import sum_alphas

# Objects touch if a disc of this radius does not fit between them: the trackers resolve no narrower gap.
CONTACT_RADIUS_UNITS = 2.0
SEAM_RADIUS_UNITS = 16.0  # Bounds how far a soft edge is made opaque on each side of a contact.
SHARE_EXPONENT = 6  # The nearer object gets nearly all of the missing alpha.


def close_seams(
    alphas: Mapping[int, CroppedAlpha],
    unit_pixels: Mapping[int, float],
    constraint_maps: Mapping[int, Labels],
    plate_box: Box,
) -> dict[int, CroppedAlpha]:
    """Return `alphas`, raised so that they sum to at least 1 where two objects touch.

    All mappings are by object index. An object gains no alpha where its constraint map is 0.
    """
    result = dict(alphas)
    for pair in combinations(alphas, 2):
        unit = max(unit_pixels[index] for index in pair)
        first_box, second_box = (
            alphas[index].box.add_margin(SEAM_RADIUS_UNITS * unit, plate_box) for index in pair
        )
        if not (box := intersect_boxes(first_box, second_box)):
            continue
        first, second = (result[index].extract_region(box) for index in pair)
        total = sum_alphas(list(result.values()), box)
        is_allowed = [
            constraint_maps[index][box.slices] != 0 if index in constraint_maps else np.True_
            for index in pair
        ]
        weights = _compute_seam_weights(first, second, total, is_allowed[0] | is_allowed[1], unit)
        if weights is None:
            continue
        deficit = weights * np.maximum(1 - total, 0)
        claims = [
            (cv2.pow(cv2.GaussianBlur(alpha, (0, 0), unit), SHARE_EXPONENT) + np.float32(1e-20)) * allowed
            for alpha, allowed in zip((first, second), is_allowed, strict=True)
        ]
        deficit_per_claim = deficit / np.maximum(claims[0] + claims[1], np.float32(1e-20))
        for index, alpha, claim in zip(pair, (first, second), claims, strict=True):
            result[index] = result[index].replace_region(box, alpha + deficit_per_claim * claim)
    return result


def _compute_seam_weights(
    first: Floats, second: Floats, total: Floats, is_allowed: Mask | np.bool_, unit_pixels: float
) -> Floats | None:
    """Return 1 where the contact of two alphas is nearer than the background, or None if they do not touch.

    `total` is the sum of all objects' alphas. No gap is closed outside `is_allowed`.
    """
    side = 2 * round(CONTACT_RADIUS_UNITS * unit_pixels) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    first_inside, second_inside = ((alpha > 0.5).view(np.uint8) for alpha in (first, second))
    contact = cv2.dilate(first_inside, disc) & cv2.dilate(second_inside, disc)
    if not contact.any():
        return None
    covered = (total > 0.5).view(np.uint8)
    # Only a gap that has both objects beside it is closed, and not a notch in one object's outline.
    covered = covered | (
        cv2.morphologyEx(covered, cv2.MORPH_CLOSE, disc) & cv2.dilate(contact, disc) & is_allowed
    )
    background_distance = cv2.distanceTransform(covered, cv2.DIST_L2, 5)
    contact_distance = cv2.distanceTransform(1 - (contact & covered), cv2.DIST_L2, 5)
    # The outer edge keeps its anti-aliasing, which is within 1.5 pixels of the background.
    is_nearer = (background_distance - 1.5 - contact_distance).clip(0, 1)
    return is_nearer * (2 - contact_distance / np.float32(SEAM_RADIUS_UNITS * unit_pixels / 2)).clip(0, 1)
