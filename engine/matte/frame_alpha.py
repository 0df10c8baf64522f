"""Estimation of the objects' alphas on one frame, from their masks, the constraints and the image."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arrays import Floats, Grey, Labels, Rgb
from ..core.geometry import Box
from ..core.mask_logits import Constraints, FrameMasks, MaskLogits
from .cropped_alpha import CroppedAlpha, intersect_boxes
from .edge_snapping import SNAP_RADIUS_UNITS, compute_coverage, compute_snapped_distance, compute_unit_pixels
from .overlaps import subtract_competing_masks

HAIR_MARGIN_UNITS = 40  # The margin around the object, or its soft band, in which hair is searched for.
BAND_FEATHER_UNITS = 4  # Inside the border of a soft band, Clean fades to Hair over this distance.
MAX_ANTI_ALIASING_PIXELS = 2  # A mask with partial alpha further than this from its edge is feathered.
PARTIAL_ALPHA_RANGE = (16, 239)  # Excludes the noise of lossy image formats.


class AlphaEstimate(NamedTuple):
    """One object's alpha on one frame. `unit_pixels` is the size of its reference unit.

    A Clean object with a soft band also has `soft_alpha`, which is `cropped` with the Hair alpha blended in
    by `band_weights`. `exact_map` is the constraint map of an object that a mask specifies fully, and
    `is_final` marks the user's own alpha.
    """

    cropped: CroppedAlpha
    unit_pixels: float
    exact_map: Labels | None = None
    is_final: bool = False
    soft_alpha: CroppedAlpha | None = None
    band_weights: CroppedAlpha | None = None


def estimate_frame_alphas(
    image: Rgb,
    frame_masks: FrameMasks,
    constraints: Constraints,
    independent_objects: frozenset[int],
    is_hair: Callable[[int], bool],
) -> dict[int, AlphaEstimate]:
    """Return the alpha of each visible object, by object index."""
    estimates, plate_box = {}, Box(0, 0, *image.shape[1::-1])
    exclusive_masks = {
        index: mask for index, mask in frame_masks.masks.items() if index not in independent_objects
    }
    for index in sorted(frame_masks.masks.keys() | constraints.maps.keys()):
        mask, constraint_map = frame_masks.masks.get(index), constraints.maps.get(index)
        is_exact = index in constraints.fully_specified
        if mask and mask.is_exact and not is_exact:  # A mask key, held on a still frame.
            constraint_map, is_exact = (mask.resample_to(plate_box) > 0).view(np.int8), True
        if mask and index in exclusive_masks:
            competing_masks = [other for key, other in exclusive_masks.items() if key != index]
            mask = subtract_competing_masks(mask, competing_masks)
        band, user_alpha = frame_masks.soft_bands.get(index), constraints.alphas.get(index)
        # Matting refines a mask that is only anti-aliased.
        is_final = user_alpha is not None and (not (is_hair(index) or band) or _is_feathered(user_alpha))
        if user_alpha is not None and (is_final or not is_hair(index)):
            cropped = CroppedAlpha.from_matte(user_alpha)
            estimate = cropped and AlphaEstimate(cropped, compute_unit_pixels(cropped.box, plate_box))
        else:
            margin_units = HAIR_MARGIN_UNITS if is_hair(index) else 4 * SNAP_RADIUS_UNITS
            estimate = _estimate_hard_alpha(image, mask, constraint_map, is_exact, margin_units)
        if estimate:
            estimate = estimate._replace(exact_map=constraint_map if is_exact else None, is_final=is_final)
            calibrated_mask = mask if frame_masks.is_calibrated and not is_exact else None
            if not is_final:
                estimate = _add_softness(image, estimate, band, is_hair(index), calibrated_mask)
            estimates[index] = estimate
    return estimates


def _estimate_hard_alpha(
    image: Rgb, mask: MaskLogits | None, constraint_map: Labels | None, is_exact: bool, margin_units: float
) -> AlphaEstimate | None:
    plate_box = Box(0, 0, *image.shape[1::-1])
    object_box = mask.compute_bounding_box() if mask else None
    if constraint_map is not None and (positive_box := Box.from_mask(constraint_map == 1)):
        object_box = positive_box.compute_union(object_box or positive_box)
    if object_box is None:
        return None
    unit_pixels = compute_unit_pixels(object_box, plate_box)
    box = object_box.add_margin(unit_pixels * margin_units, plate_box)
    if constraint_map is not None and (is_exact or mask is None):
        # Anti-alias the constraints, keeping every pixel on its side of 0.5.
        hard_alpha = (constraint_map[box.slices] == 1).astype(np.float32)
        coverage = compute_coverage(cv2.GaussianBlur(hard_alpha, (3, 3), 0) - 0.5)
        alpha = np.clip(coverage, 0.55 * hard_alpha, 0.45 + 0.55 * hard_alpha)
    else:
        assert mask
        alpha = compute_coverage(compute_snapped_distance(mask, image, box, unit_pixels))
    return AlphaEstimate(CroppedAlpha(box, alpha), unit_pixels)


def _add_softness(
    image: Rgb,
    estimate: AlphaEstimate,
    band: MaskLogits | None,
    is_hair: bool,
    calibrated_mask: MaskLogits | None,
) -> AlphaEstimate:
    """Matte the whole edge of `estimate` if `is_hair`, and otherwise only its part within `band`."""
    plate_box, unit_pixels = Box(0, 0, *image.shape[1::-1]), estimate.unit_pixels
    band_box = band.compute_bounding_box() if band else None
    band_box = band_box and intersect_boxes(band_box, plate_box)
    if not (is_hair or band_box):
        return estimate
    from .alpha_matting import estimate_soft_alpha
    from .matting_limit import compute_matting_weights

    box, soft_band = estimate.cropped.box, None
    if band and band_box:
        band_box = band_box.add_margin(HAIR_MARGIN_UNITS * unit_pixels, plate_box)
        box = box.compute_union(band_box) if is_hair else band_box
        soft_band = band.resample_to(box) > 0
    hard_alpha = estimate.cropped.extract_region(box)
    if not (hard_alpha > 0.5).any():  # The band is not near the object.
        return estimate
    alpha = estimate_soft_alpha(
        image[box.slices], hard_alpha, unit_pixels, estimate.exact_map is not None, soft_band
    )
    if is_hair and calibrated_mask:
        weights = compute_matting_weights(calibrated_mask, box, hard_alpha, unit_pixels, soft_band)
        alpha = hard_alpha + weights * (alpha - hard_alpha)
    if is_hair or soft_band is None:
        return estimate._replace(cropped=CroppedAlpha(box, alpha))
    weights = _compute_band_weights(soft_band, unit_pixels)
    return estimate._replace(
        soft_alpha=estimate.cropped.replace_region(box, hard_alpha + weights * (alpha - hard_alpha)),
        band_weights=CroppedAlpha(box, weights),
    )


def _compute_band_weights(soft_band: Labels, unit_pixels: float) -> Floats:
    """Return weights that are 0 outside the mask `soft_band`, and reach 1 even in a narrow one."""
    distance = cv2.distanceTransform(soft_band.view(np.uint8), cv2.DIST_L2, 5)
    feather_pixels = max(1.0, min(BAND_FEATHER_UNITS * unit_pixels, float(distance.max()) / 2))
    return np.minimum(distance / np.float32(feather_pixels), 1)


def _is_feathered(alpha: Grey) -> bool:
    kernel = np.ones((2 * MAX_ANTI_ALIASING_PIXELS + 1,) * 2, np.uint8)
    is_near_edge = cv2.morphologyEx((alpha > 127).view(np.uint8), cv2.MORPH_GRADIENT, kernel)
    return bool(cv2.inRange(alpha, *PARTIAL_ALPHA_RANGE)[is_near_edge == 0].any())
