"""Detection of images that differ only by noise."""

import cv2
import numpy as np

from ..core.arrays import Rgb
from ..core.geometry import resize_image

MAX_AREA_PIXELS = 400 * 400  # A larger image is reduced to this.
BLUR_SIGMA_PIXELS = 1.5  # Averages grain, but not the shift of an edge by a fraction of a pixel.
# Blurred grain is Gaussian, and stays within a multiple of a quantile of its magnitude. Motion has outliers.
# The median would be too low where part of the image has less grain, as clipped highlights do.
NOISE_QUANTILE = 0.8
MAX_NOISE_RATIO = 6.0
MIN_NOISE_LEVELS, MAX_NOISE_LEVELS = 0.3, 1.2  # The range of that quantile, in 8-bit levels.


def is_still(first: Rgb, second: Rgb) -> bool:
    """Return whether nothing moves or changes between two images of the same size."""
    height, width = first.shape[:2]
    scale = min(1.0, (MAX_AREA_PIXELS / (width * height)) ** 0.5)
    size = max(1, round(scale * width)), max(1, round(scale * height))
    difference = cv2.subtract(resize_image(first, size), resize_image(second, size), dtype=cv2.CV_32F)
    magnitude = np.abs(
        cv2.GaussianBlur(difference, (0, 0), BLUR_SIGMA_PIXELS, borderType=cv2.BORDER_CONSTANT)
    )
    noise_levels = np.clip(
        np.quantile(magnitude[::3, ::3], NOISE_QUANTILE), MIN_NOISE_LEVELS, MAX_NOISE_LEVELS
    )
    return bool(magnitude.max() <= MAX_NOISE_RATIO * noise_levels)
