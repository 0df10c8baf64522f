"""Limits Hair to the distance from the outline within which the network is uncertain.

Colour alone would make a white sock on sand transparent, and take folds in the background for strands. The
network's logits are steep along such a solid edge, and shallow in hair. Lengths are in reference units.
"""

import cv2
import numpy as np

from ..core.arrays import Floats, Mask
from ..core.geometry import Box, compute_grid_size, get_size
from ..core.mask_logits import MaskLogits
from ..motion.flow import compute_gradient_magnitude
from .hair_detection import average_along_outline, compute_distance_weights
from .matting_pass import compute_signed_distance

# The radius is one of these over the squared slope of the logits. Alpha fades out by twice that distance.
INNER_RADIUS_UNITS = 2.0
OUTER_RADIUS_UNITS = 8.0
MIN_RADIUS_UNITS = 2.0
OUTLINE_SIGMA_UNITS = 12.0  # The slope is averaged over this length of the outline.
BAND_SIGMA_UNITS = 4.0


def compute_matting_weights(
    mask: MaskLogits, box: Box, hard_alpha: Floats, unit_pixels: float, soft_band: Mask | None
) -> Floats:
    """Return the weight of the matted alpha against `hard_alpha` over `box`. It is 1 in `soft_band`."""
    size = compute_grid_size(box.size, unit_pixels)
    distance = compute_signed_distance(cv2.resize(hard_alpha, size) > 0.5)
    slopes = compute_gradient_magnitude(mask.resample_to(box, size))
    slopes = average_along_outline(slopes, compute_distance_weights(distance), OUTLINE_SIGMA_UNITS)
    radii = np.where(distance > 0, INNER_RADIUS_UNITS, OUTER_RADIUS_UNITS) / (slopes + 0.02) ** 2
    weights = np.clip(2 - np.abs(distance) / np.maximum(radii, MIN_RADIUS_UNITS), 0, 1).astype(np.float32)
    if soft_band is not None:
        coverage = cv2.GaussianBlur(cv2.resize(soft_band.astype(np.float32), size), (0, 0), BAND_SIGMA_UNITS)
        weights = np.maximum(weights, np.minimum(2 * coverage, 1))
    return cv2.resize(weights, get_size(hard_alpha))
