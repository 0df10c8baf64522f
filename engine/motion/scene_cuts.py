"""Scene cut detection that is robust to fast pans, flashes and fast action.

Two images belong to one scene if enough blocks of one match the other. The search covers the whole image,
so it handles any pan, and uses normalized cross-correlation, which is invariant to a flash.
"""

import cv2
import numpy as np

from ..core.arrays import Floats, Rgb

# Large enough to distinguish scenes, and too small to resolve motion blur.
THUMBNAIL_AREA_PIXELS = 64 * 36
SUPERSAMPLING_FACTOR = 4  # Samples per axis that are averaged for each thumbnail pixel.
BLOCK_SIZE_PIXELS = 12
# Levels are 8-bit. No cut has a smaller mean absolute difference.
MIN_DIFFERENCE_LEVELS = 5.0
# Rows and columns this dark in both images are a letterbox, which persists across a cut.
MAX_LETTERBOX_LEVELS = 20
# An image this bright and uniform is overexposed by a flash, and has no detail to compare.
MIN_OVEREXPOSED_MEAN_LEVELS, MAX_OVEREXPOSED_STD_LEVELS = 235, 12
MAX_BLANK_STD_LEVELS = 0.3
# The band-pass filter, in thumbnail pixels, removes noise (fine) and lighting (coarse).
FINE_SIGMA_PIXELS, COARSE_SIGMA_PIXELS = 0.7, 3.0
# Whole thumbnails with a higher correlation always show the same scene.
MAX_CUT_CORRELATION = 0.9
# Water and foliage change all their detail, but keep their histogram and their approximate layout.
MIN_HISTOGRAM_INTERSECTION, MIN_LAYOUT_CORRELATION = 0.9, 0.3
# Between unrelated images, under a fifth of the blocks agree on a shift, and even the best third of the
# blocks have a lower mean correlation than this.
MIN_INLIER_FRACTION, MIN_BEST_THIRD_CORRELATION = 0.21, 0.88
# A block is an inlier of a shift if it has this correlation and its own shift is this close.
MIN_INLIER_CORRELATION, MAX_SHIFT_ERROR_PIXELS = 0.5, 2


def is_scene_cut(previous: Rgb, current: Rgb) -> bool:
    """Return whether two images of the same size, from adjacent frames, show different scenes."""
    first, second = _crop_letterbox(_create_thumbnail(previous), _create_thumbnail(current))
    mean_difference = cv2.absdiff(first, second).mean()
    if mean_difference < MIN_DIFFERENCE_LEVELS or _is_overexposed(first) or _is_overexposed(second):
        return False
    correlation = cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED).item()
    if min(_compute_max_std(first), _compute_max_std(second)) < MAX_BLANK_STD_LEVELS:
        return True
    if correlation > MAX_CUT_CORRELATION:
        return False
    has_similar_layout = correlation > MIN_LAYOUT_CORRELATION
    if has_similar_layout and _compute_histogram_intersection(first, second) > MIN_HISTOGRAM_INTERSECTION:
        return False
    return not _has_matching_blocks(_apply_band_pass(first), _apply_band_pass(second))


def _create_thumbnail(image: Rgb) -> Rgb:
    height, width = image.shape[:2]
    scale = (THUMBNAIL_AREA_PIXELS / (width * height)) ** 0.5
    width, height = (max(2 * BLOCK_SIZE_PIXELS, round(side * scale)) for side in (width, height))
    supersampled = cv2.resize(image, (width * SUPERSAMPLING_FACTOR, height * SUPERSAMPLING_FACTOR))
    return cv2.resize(supersampled, (width, height), interpolation=cv2.INTER_AREA)


def _crop_letterbox(first: Rgb, second: Rgb) -> tuple[Rgb, Rgb]:
    is_content = cv2.cvtColor(cv2.max(first, second), cv2.COLOR_RGB2GRAY) > MAX_LETTERBOX_LEVELS
    x, y, width, height = cv2.boundingRect(is_content.view(np.uint8))
    if min(width, height) < BLOCK_SIZE_PIXELS + 4 or (height, width) == is_content.shape:
        return first, second
    crop = np.s_[y + 1 : y + height - 1, x + 1 : x + width - 1]  # The outermost pixels are partly letterbox.
    return first[crop], second[crop]


def _compute_max_std(thumbnail: Rgb) -> float:
    """Return the largest standard deviation of any channel of `thumbnail`."""
    return float(np.max(cv2.meanStdDev(thumbnail)[1]))


def _is_overexposed(thumbnail: Rgb) -> bool:
    is_bright = float(thumbnail.mean()) > MIN_OVEREXPOSED_MEAN_LEVELS
    return is_bright and _compute_max_std(thumbnail) < MAX_OVEREXPOSED_STD_LEVELS


def _compute_histogram_intersection(first: Rgb, second: Rgb) -> float:
    histograms = [cv2.calcHist([image], [0, 1, 2], None, [8] * 3, [0, 256] * 3) for image in (first, second)]
    return float(np.minimum(*histograms).sum() / histograms[0].sum())


def _apply_band_pass(thumbnail: Rgb) -> Floats:
    grey = cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine = cv2.GaussianBlur(grey, (0, 0), FINE_SIGMA_PIXELS)
    coarse = cv2.GaussianBlur(grey, (0, 0), COARSE_SIGMA_PIXELS)
    return fine - coarse


def _has_matching_blocks(first: Floats, second: Floats) -> bool:
    """Return whether enough blocks of `first` match `second` at one shift, or match it closely at any."""
    matches = []
    for y in range(0, first.shape[0] - BLOCK_SIZE_PIXELS + 1, BLOCK_SIZE_PIXELS // 2):
        for x in range(0, first.shape[1] - BLOCK_SIZE_PIXELS + 1, BLOCK_SIZE_PIXELS * 2 // 3):
            block = first[y : y + BLOCK_SIZE_PIXELS, x : x + BLOCK_SIZE_PIXELS]
            if block.std() > MAX_BLANK_STD_LEVELS:
                correlation_map = cv2.matchTemplate(second, block, cv2.TM_CCOEFF_NORMED)
                _, correlation, _, position = cv2.minMaxLoc(correlation_map)
                matches.append((correlation, position[0] - x, position[1] - y))
    if not matches:
        return False
    correlations, shifts = np.array(matches)[:, 0], np.array(matches)[:, 1:]
    shift_errors = np.abs(shifts[:, None] - shifts).max(axis=2)
    is_inlier = (shift_errors <= MAX_SHIFT_ERROR_PIXELS) & (correlations > MIN_INLIER_CORRELATION)
    has_common_shift = is_inlier.sum(axis=1).max() > max(2, MIN_INLIER_FRACTION * len(matches))
    best_third = np.sort(correlations)[-len(correlations) // 3 :]
    return has_common_shift or best_third.mean() > MIN_BEST_THIRD_CORRELATION
