"""Detection of the parts of an outline that are hair, fur or blur, and so need a wide matting band.

Colour alone cannot tell loose hair from a cluttered background. Hair also has fine, oriented texture inside
the outline, and stays soft when it is matted in a narrow band. The maps are on the grid of the distance map,
whose cells are `CELL_UNITS` wide.
"""

import cv2
import numpy as np

from ..core.arrays import Floats, Rgb
from ..core.geometry import get_size, resize_image
from ..motion.flow import compute_gradients

CELL_UNITS = 2
OUTLINE_SIGMA_CELLS = 9.0  # Evidence is averaged along the outline over this distance.
EDGE_SIGMA_UNITS = 2.0  # Softness is measured this close to the outline.
# Texture is measured at this depth inside the outline, where the edge itself does not contribute.
TEXTURE_DEPTH_UNITS = 6.0
TEXTURE_SIGMA_UNITS = 3.0
# Weaker texture is grain.
TEXTURE_NOISE_LEVELS = 0.25
GRADIENT_NOISE_VARIANCE = 1.5
MAX_FINENESS = 1.5  # Strands reach this. Only grain is finer.
# The odds of hair are `NEUTRAL_ODDS` times a power of each cue, relative to a typical value of that cue.
NEUTRAL_ODDS = 0.0025
SOFTNESS_EXPONENT = 9.0
FINENESS_EXPONENT = 6.0
COHERENCE_EXPONENT = 1.0
CONFIDENCE_EXPONENT = 3.5
# Blur has no texture, so it is recognized only where the colours leave little doubt.
NEUTRAL_BLUR_ODDS = 3e-4
BLUR_CONFIDENCE_EXPONENT = 14.0


def compute_distance_weights(distance: Floats, sigma_units: float = EDGE_SIGMA_UNITS) -> Floats:
    return np.exp(-0.5 * np.square(np.clip(distance / sigma_units, -8, 8)))


def average_along_outline(
    values: Floats, weights: Floats, sigma_cells: float = OUTLINE_SIGMA_CELLS
) -> Floats:
    """Return the local weighted mean of `values`. It is 0 far from all `weights`."""
    weighted_sum, weight_sum = (
        cv2.GaussianBlur(term, (0, 0), sigma_cells) for term in (values * weights, weights)
    )
    return weighted_sum / (weight_sum + 1e-6)


def compute_hair_odds(image: Rgb, distance: Floats, softness: Floats, confidence: Floats) -> Floats:
    """Return the odds that the nearest part of the outline is hair or blur.

    `distance` is signed, in units, and positive inside. `softness` and `confidence`, from 0 to 1, describe
    the alpha that was solved in a narrow band.
    """
    fineness, coherence = _measure_texture(image, distance)
    edge_weights = compute_distance_weights(distance)
    softness = average_along_outline(softness, edge_weights) / 0.5
    confidence = average_along_outline(confidence, edge_weights) / 0.6
    texture_gain = (fineness / 0.5) ** FINENESS_EXPONENT * (coherence / 0.5) ** COHERENCE_EXPONENT
    strand_odds = NEUTRAL_ODDS * texture_gain * confidence**CONFIDENCE_EXPONENT
    blur_odds = NEUTRAL_BLUR_ODDS * confidence**BLUR_CONFIDENCE_EXPONENT
    return (strand_odds + blur_odds) * softness**SOFTNESS_EXPONENT


def _measure_texture(image: Rgb, distance: Floats) -> tuple[Floats, Floats]:
    """Return the ratio of fine to coarse contrast inside the outline, and the coherence of its direction."""
    size = get_size(distance)
    weights = compute_distance_weights(distance - TEXTURE_DEPTH_UNITS, TEXTURE_SIGMA_UNITS)
    unit_size = (CELL_UNITS * size[0], CELL_UNITS * size[1])
    grey = resize_image(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), unit_size).astype(np.float32)
    blurred = cv2.GaussianBlur(grey, (0, 0), 1)
    fine_contrast = resize_image(cv2.absdiff(grey, blurred), size)
    coarse_contrast = cv2.absdiff(
        *(cv2.GaussianBlur(resize_image(blurred, size), (0, 0), sigma) for sigma in (0.5, 2))
    )
    fineness = average_along_outline(fine_contrast, weights) / (
        average_along_outline(coarse_contrast, weights) + TEXTURE_NOISE_LEVELS
    )
    gradient_x, gradient_y = compute_gradients(grey)
    xx, yy, xy = (
        cv2.GaussianBlur(resize_image(product, size), (0, 0), 1.5)
        for product in (gradient_x * gradient_x, gradient_y * gradient_y, gradient_x * gradient_y)
    )
    coherence = np.hypot(xx - yy, 2 * xy) / (xx + yy + GRADIENT_NOISE_VARIANCE)
    return np.minimum(fineness, MAX_FINENESS), average_along_outline(coherence, weights)
