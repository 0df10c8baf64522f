"""The clean edge mode: a smooth outline on the plate's edge, from a tracker's coarse logits.

The outline first moves to the nearest continuous edge. Local colour then restores corners and thin parts.
Both steps are smoothed along the outline only, so that it becomes neither serrated nor blurred.

Lengths that end in `_UNITS` are in reference units. A unit is one pixel at 480p, since the trackers resolve
no more detail in a larger plate.
"""

import math

import cv2
import numpy as np

from ..core.arrays import Floats, Rgb
from ..core.geometry import Box, compute_grid_size, get_size, resize_image
from ..core.mask_logits import REFERENCE_AREA_PIXELS, MaskLogits
from ..motion.flow import compute_gradient_magnitude, compute_gradients, sample_image
from .outline_offsets import compute_edge_offsets

MIN_OBJECT_SIZE_UNITS = 150  # The trackers zoom in on a small object, so its units are smaller.
SNAP_RADIUS_UNITS = 2.0  # How far colour may move the edge.
MAX_DISTANCE_UNITS = 6.0
# Where the logits are steeper than this, per unit, the tracker knows the outline better than local colour.
# The outline's mobility then falls from 1, in proportion.
UNCERTAIN_LOGIT_SLOPE = 0.45
MIN_MOBILITY = 0.35
COLOUR_CELL_UNITS = 2  # Of the grid on which the foreground and background colours are estimated.
PURE_COLOUR_DISTANCE_UNITS = 2.5  # Colours nearer to the edge may be mixed, and have less weight.
COLOUR_NOISE_LEVELS = 40.0  # A smaller difference between those two colours is weak evidence.
TANGENT_SIGMA_UNITS = 1.5  # The colour evidence is averaged over this length along the outline.
TANGENT_SAMPLE_SIGMAS = np.linspace(-1.6, 1.6, 5, dtype=np.float32)
SMOOTHING_SIGMA_UNITS = 0.45  # Removes pixel noise from the snapped edge.
MIN_COMPONENT_FRACTION = 0.003  # Of the object's area; smaller components and holes tend to flicker.
# Such a small component is kept only if its logits exceed these, before and after snapping.
MIN_CONFIDENT_LOGIT = 2.0
MIN_SUPPORTING_LOGIT = 0.5


def compute_unit_pixels(object_box: Box, plate_box: Box) -> float:
    """Return the size in pixels of one reference unit, for an object with the bounding box `object_box`."""
    plate_scale = math.sqrt(plate_box.area / REFERENCE_AREA_PIXELS)
    object_scale = math.sqrt(object_box.area) / MIN_OBJECT_SIZE_UNITS
    return max(1.0, min(plate_scale, object_scale))


def compute_snapped_distance(mask: MaskLogits, image: Rgb, box: Box, unit_pixels: float) -> Floats:
    """Return the truncated signed distance to the object's edge for each pixel of `box`, in units.

    It is positive inside.
    """
    crop, logits = image[box.slices], mask.resample_to(box, compute_grid_size(box.size, unit_pixels))
    _remove_small_components(logits, logits, MIN_CONFIDENT_LOGIT)
    gradient = cv2.GaussianBlur(compute_gradient_magnitude(logits), (7, 7), 1.5)
    grid_distance = np.clip(logits / (gradient + 0.05), -MAX_DISTANCE_UNITS, MAX_DISTANCE_UNITS)
    mobility = np.clip(UNCERTAIN_LOGIT_SLOPE / (gradient + 0.05), MIN_MOBILITY, 1)
    grid_distance += compute_edge_offsets(grid_distance, mobility, crop)

    distance = cv2.resize(grid_distance, box.size, interpolation=cv2.INTER_CUBIC)
    band_indices = np.flatnonzero(cv2.inRange(distance, -1.2 * SNAP_RADIUS_UNITS, 1.2 * SNAP_RADIUS_UNITS))
    positions = np.stack(np.divmod(band_indices, box.width)[::-1], axis=1).astype(np.float32)
    evidence = np.sign(distance)
    evidence.flat[band_indices] = _compute_colour_evidence(grid_distance, crop, positions)
    steps = TANGENT_SIGMA_UNITS * unit_pixels * _compute_tangents(grid_distance, crop, positions)
    samples = [sample_image(evidence, positions + sigmas * steps) for sigmas in TANGENT_SAMPLE_SIGMAS]
    evidence.flat[band_indices] = np.average(samples, axis=0, weights=np.exp(-(TANGENT_SAMPLE_SIGMAS**2) / 2))
    evidence *= cv2.resize(mobility, box.size)
    kernel_size = (2 * math.ceil(unit_pixels) + 1,) * 2
    distance = cv2.GaussianBlur(
        distance + SNAP_RADIUS_UNITS * evidence, kernel_size, SMOOTHING_SIGMA_UNITS * unit_pixels
    )
    # Colour may move an edge, but must not create one.
    _remove_small_components(distance, cv2.resize(logits, box.size), MIN_SUPPORTING_LOGIT)
    return distance


def _compute_colour_evidence(grid_distance: Floats, crop: Rgb, positions: Floats) -> Floats:
    """Return where the pixels at `positions` lie between the local background (-1) and foreground (1)."""
    coarse_size = compute_grid_size(get_size(grid_distance), COLOUR_CELL_UNITS)
    # The fourth channel accumulates the weights.
    colours = cv2.cvtColor(resize_image(crop, coarse_size), cv2.COLOR_RGB2RGBA).astype(np.float32)
    purity = cv2.resize(grid_distance, coarse_size) / PURE_COLOUR_DISTANCE_UNITS
    colour_sums = (
        cv2.GaussianBlur(colours * (np.clip(sign * purity, 0.002, 1) ** 2)[..., None], (7, 7), 1.0)
        for sign in (1, -1)
    )
    samples = (_sample_at_pixels(colour_sum, crop, positions) for colour_sum in colour_sums)
    foreground, background = (sample[:, :3] * (255 / sample[:, 3:]) for sample in samples)
    contrast, (xs, ys) = foreground - background, positions.astype(int).T
    projection = np.einsum(
        "ij,ij->i", contrast, 2 * crop[ys, xs].astype(np.float32) - foreground - background
    )
    return np.clip(projection / (np.einsum("ij,ij->i", contrast, contrast) + COLOUR_NOISE_LEVELS**2), -1, 1)


def _compute_tangents(grid_distance: Floats, crop: Rgb, positions: Floats) -> Floats:
    """Return the outline's unit tangents. Angles are doubled, so that the sides of a thin part agree."""
    gradient_x, gradient_y = compute_gradients(grid_distance)
    directions = cv2.merge([gradient_x * gradient_x - gradient_y * gradient_y, 2 * gradient_x * gradient_y])
    cosines, sines = _sample_at_pixels(cv2.GaussianBlur(directions, (7, 7), 1.5), crop, positions).T
    angles = np.arctan2(sines, cosines) / 2
    return np.stack([-np.sin(angles), np.cos(angles)], axis=1)


def _sample_at_pixels(field: Floats, crop: Rgb, positions: Floats) -> Floats:
    """Sample `field`, which covers `crop` on a coarser grid, at the pixels `positions`."""
    scale = np.divide(get_size(field), get_size(crop), dtype=np.float32)
    return sample_image(field, (positions + 0.5) * scale - 0.5)


def compute_coverage(level_set: Floats) -> Floats:
    """Return the fraction of each pixel in which the (H, W) `level_set` is positive."""
    height, width = level_set.shape
    inside = (level_set > 0).view(np.uint8)
    edge_indices = np.flatnonzero(cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, None).view(bool))
    ys, xs = np.divmod(edge_indices, width)
    difference_x = level_set[ys, np.minimum(xs + 1, width - 1)] - level_set[ys, np.maximum(xs - 1, 0)]
    difference_y = level_set[np.minimum(ys + 1, height - 1), xs] - level_set[np.maximum(ys - 1, 0), xs]
    gradient = np.hypot(difference_x, difference_y) / 2 + 1e-4
    coverage = inside.astype(np.float32)
    coverage.flat[edge_indices] = np.clip(level_set.take(edge_indices) / gradient + 0.5, 0, 1)
    return coverage


def _remove_small_components(level_set: Floats, logits: Floats, min_logit: float) -> None:
    """Remove components and holes under `MIN_COMPONENT_FRACTION` of the area from `level_set`, in place.

    A component is kept if any of its `logits` exceeds `min_logit`, and a hole if any is below `-min_logit`.
    """
    inside = (level_set > 0).view(np.uint8)
    min_area = MIN_COMPONENT_FRACTION * cv2.countNonZero(inside)
    contours, hierarchy = cv2.findContours(inside, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, contour in enumerate(contours):
        if cv2.contourArea(contour) < min_area:
            x, y, width, height = cv2.boundingRect(contour)
            slices = np.s_[y : y + height, x : x + width]
            sign = 1 if hierarchy[0, index, 3] < 0 else -1
            filled = cv2.fillPoly(np.zeros((height, width), np.uint8), [contour], 1, offset=(-x, -y))
            component = filled.view(bool) & (sign * level_set[slices] >= 0)
            if not (sign * logits[slices][component] > min_logit).any():
                level_set[slices][component] = -sign * MIN_CONFIDENT_LOGIT
