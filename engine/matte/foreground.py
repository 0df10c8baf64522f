"""Estimation of an object's foreground colour where its alpha is partial."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from ..core.mask_logits import REFERENCE_AREA_PIXELS
from ..media.colour import convert_to_float, convert_to_integer

# The next coarser pyramid level dominates where a level's own weight is below about this.
COARSER_LEVEL_WEIGHT = 0.02
# The margin around the matte in which the background colour is sampled.
BACKGROUND_MARGIN_PIXELS = 16


def fill_by_push_pull(values: Floats, weights: Floats) -> Floats:
    """Return the (H, W, 3) `values` extrapolated from the nearest pixels with high (H, W) `weights`.

    This is push-pull interpolation (Gortler et al. 1996).
    """
    level = cv2.cvtColor(values, cv2.COLOR_RGB2RGBA)
    level *= weights[..., None]
    levels = [cv2.GaussianBlur(level, (3, 3), 0)]
    while max(levels[-1].shape[:2]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    filled = levels.pop()
    filled /= filled[..., 3:] + 1e-20
    for level in reversed(levels):
        level += COARSER_LEVEL_WEIGHT * cv2.resize(filled, level.shape[1::-1])
        filled = level / (level[..., 3:] + 1e-20)
    return cv2.cvtColor(filled, cv2.COLOR_RGBA2RGB)


def estimate_foreground(image: NDArray, alpha: NDArray) -> NDArray:
    """Return the object's straight colour: `image` with the background removed where `alpha` is partial.

    `image` is (H, W, 3) in any encoding and dtype; floats are not clipped above. The foreground and
    background colours are first extrapolated from their surroundings. The residual of the compositing
    equation is then distributed between them by their coverage (after Forte and Pitie 2021).
    """
    result, alpha = image.copy(), convert_to_float(alpha)
    ys, xs = np.divmod(np.flatnonzero((alpha > 0) & (alpha < 1)), alpha.shape[1])
    if not len(ys):
        return result
    top, bottom = max(0, ys[0] - BACKGROUND_MARGIN_PIXELS), ys[-1] + BACKGROUND_MARGIN_PIXELS
    left, right = max(0, xs.min() - BACKGROUND_MARGIN_PIXELS), xs.max() + BACKGROUND_MARGIN_PIXELS
    stride = max(2, round(2 * math.sqrt(alpha.size / REFERENCE_AREA_PIXELS)))
    slices = np.s_[top:bottom:stride, left:right:stride]
    coarse_image, coarse_alpha = convert_to_float(image[slices].copy()), alpha[slices].copy()
    cells = (ys - top) // stride, (xs - left) // stride
    foreground = fill_by_push_pull(coarse_image, cv2.pow(coarse_alpha, 8))[cells]
    background = fill_by_push_pull(coarse_image, cv2.pow(1 - coarse_alpha, 8))[cells]
    observed, coverage = convert_to_float(image[ys, xs]), alpha[ys, xs, None]
    residual = observed - coverage * foreground - (1 - coverage) * background
    estimate = foreground + residual * coverage / (coverage**2 + (1 - coverage) ** 2)
    estimate = np.clip(estimate, np.minimum(observed, 0), np.maximum(np.maximum(observed, foreground), 1))
    result[ys, xs] = estimate if image.dtype.kind == "f" else convert_to_integer(estimate, image.dtype.type)
    return result
