"""Bayesian alpha from nearby samples of the foreground and background colours.

A pixel is pure foreground, pure background, or a mixture of one sample of each. Its posterior sums over all
samples and pairs, so its variance shows where colour cannot decide.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from ..core.arrays import Floats, Mask, Rgb
from ..core.kernels import clip_value, compile_kernel

# The nearest samples are taken on each of these grids, so that they cover several distances.
SAMPLE_STRIDES_CELLS = (2, 6, 18)
SAMPLES_PER_STRIDE = 4
SAMPLE_RADIUS_CELLS = 5.0  # A sample's weight is halved at this distance.
TILE_CELLS = 4  # The pixels of a tile share their samples.
MIN_SQUARED_CONTRAST = 0.002  # Bounds the density of the mixtures of two similar colours.
HISTOGRAM_BIN_COUNT = 32  # For each channel.
HISTOGRAM_SIGMA_BINS = 1.2
HISTOGRAM_PRIOR_FRACTION = 2e-5  # Added to each bin, so that a rare colour is weak evidence.


class ColourNoise(NamedTuple):
    """The standard deviations of colours about their samples, and the density of unexplained colours."""

    foreground_std: float
    background_std: float
    dark_variance_fraction: float
    outlier_density: float


class AlphaPosterior(NamedTuple):
    """`inlier_probability` is the probability that the samples explain the pixel's colour."""

    mean: Floats
    variance: Floats
    inlier_probability: Floats


def compute_colour_log_odds(image: Rgb, foreground: Mask, background: Mask) -> Floats:
    """Return the log ratio of the frequencies of each pixel's colour in `foreground` and in `background`."""
    shape = (HISTOGRAM_BIN_COUNT,) * 3
    bins = np.ravel_multi_index(cv2.split(image // (256 // HISTOGRAM_BIN_COUNT)), shape)

    def compute_log_frequencies(mask: Mask) -> Floats:
        counts = np.bincount(bins[mask], minlength=HISTOGRAM_BIN_COUNT**3).reshape(shape)
        frequencies = gaussian_filter(
            counts / max(1, int(counts.sum())), HISTOGRAM_SIGMA_BINS, output=np.float32
        )
        return np.log(frequencies + HISTOGRAM_PRIOR_FRACTION)

    return (compute_log_frequencies(foreground) - compute_log_frequencies(background)).take(bins)


def compute_alpha_posterior(
    image: Floats,
    is_unknown: Mask,
    known_masks: tuple[Mask, Mask],
    priors: Floats,
    noise: ColourNoise,
) -> AlphaPosterior:
    """Return the posterior of the N pixels of the (H, W, 3) `image` where `is_unknown`, in row-major order.

    `known_masks` are the pure foreground and background, on a grid of cells of any size over `image`.
    Neither may be empty. The (N, 3) `priors` are the weights of foreground, background and mixture.
    """
    height, width = is_unknown.shape
    cell_pixels = np.divide(is_unknown.shape, known_masks[0].shape)
    tile_pixels = max(1, round(TILE_CELLS * cell_pixels.max()))
    tile_kernel = np.ones((tile_pixels, tile_pixels), np.uint8)
    is_tile_used = cv2.dilate(is_unknown.view(np.uint8), tile_kernel, anchor=(0, 0))
    tile_corners = np.argwhere(is_tile_used[::tile_pixels, ::tile_pixels]) * tile_pixels
    tile_centres = (tile_corners + tile_pixels / 2) / cell_pixels - 0.5
    samples = []
    for is_known in known_masks:
        cells, weights = _find_samples(is_known, tile_centres)
        ys, xs = ((cells + 0.5) * cell_pixels).astype(int).transpose(2, 0, 1)
        samples.append(np.concatenate([image[ys, xs], weights[..., None]], axis=2, dtype=np.float32))
    row_indices = np.full((height, width), -1, np.int32)
    row_indices[is_unknown] = np.arange(len(priors))
    return AlphaPosterior(
        *_sum_hypotheses(
            image, row_indices, tile_corners, tile_pixels, *samples, priors, np.array(noise, np.float32)
        )
    )


def _find_samples(is_known: Mask, positions: Floats) -> tuple[NDArray, Floats]:
    """Return the (N, K, 2) known cells near the (N, 2) `positions`, as (y, x), and their (N, K) weights."""
    cells, distances = [], []
    for stride in SAMPLE_STRIDES_CELLS:
        candidates = np.argwhere(is_known[::stride, ::stride]) * stride
        if not len(candidates):
            candidates = np.argwhere(is_known)
        tree = KDTree(candidates, balanced_tree=False, compact_nodes=False)
        ranks = np.arange(SAMPLES_PER_STRIDE) % len(candidates) + 1
        stride_distances, indices = tree.query(positions, ranks)
        cells.append(candidates[indices])
        distances.append(stride_distances)
    weights = 1 / (np.hstack(distances) + SAMPLE_RADIUS_CELLS)
    return np.hstack(cells), weights / weights.sum(axis=1, keepdims=True)


@compile_kernel
def _compute_density(squared_distance: float, variance: float) -> np.float32:
    """Return the density of a two-dimensional, heavy-tailed distribution, up to a constant factor."""
    inverse = np.float32(1) / (variance + squared_distance)
    return inverse * (variance * inverse) * (variance * inverse)


@compile_kernel
def _compute_likelihood(
    red: float, green: float, blue: float, samples: Floats, variance: float
) -> np.float32:
    """Return the density of a colour under the (K, 4) `samples`, which are colours and their weights."""
    total = np.float32(0)
    for i in range(len(samples)):
        distance = (red - samples[i, 0]) ** 2 + (green - samples[i, 1]) ** 2 + (blue - samples[i, 2]) ** 2
        total += samples[i, 3] * _compute_density(distance, variance)
    return total / np.sqrt(variance)


@compile_kernel
def _tabulate_pairs(foreground: Floats, background: Floats) -> Floats:
    """Return a column for each pair: the background, the contrast, its inverse square, and the weight."""
    pairs = np.empty((8, len(foreground) * len(background)), np.float32)
    for i in range(len(foreground)):
        for j in range(len(background)):
            pair, squared_contrast = i * len(background) + j, np.float32(1e-6)
            for channel in range(3):
                pairs[channel, pair] = background[j, channel]
                pairs[3 + channel, pair] = foreground[i, channel] - background[j, channel]
                squared_contrast += pairs[3 + channel, pair] ** 2
            pairs[6, pair] = np.float32(1) / squared_contrast
            length = np.sqrt(squared_contrast + np.float32(MIN_SQUARED_CONTRAST))
            pairs[7, pair] = foreground[i, 3] * background[j, 3] / length
    return pairs


@compile_kernel
def _sum_mixtures(
    red: float,
    green: float,
    blue: float,
    pairs: Floats,
    foreground_variance: float,
    background_variance: float,
) -> tuple[np.float32, np.float32, np.float32]:
    """Return the density of a colour under the mixtures of `pairs`, and the first two moments of alpha."""
    total, first_moment, second_moment = np.float32(1e-20), np.float32(0), np.float32(0)
    for i in range(pairs.shape[1]):
        r, g, b = red - pairs[0, i], green - pairs[1, i], blue - pairs[2, i]
        alpha = clip_value((r * pairs[3, i] + g * pairs[4, i] + b * pairs[5, i]) * pairs[6, i], 0, 1)
        r, g, b = r - alpha * pairs[3, i], g - alpha * pairs[4, i], b - alpha * pairs[5, i]
        variance = background_variance + alpha * (foreground_variance - background_variance)
        weight = pairs[7, i] * _compute_density(r * r + g * g + b * b, variance)
        total += weight
        first_moment += weight * alpha
        second_moment += weight * (alpha * alpha + np.float32(0.3) * variance * pairs[6, i])
    return total, first_moment / total, second_moment / total


@compile_kernel
def _sum_hypotheses(
    image: Floats,
    row_indices: NDArray,
    tile_corners: NDArray,
    tile_pixels: int,
    foreground_samples: Floats,
    background_samples: Floats,
    priors: Floats,
    noise: Floats,
) -> Floats:
    """Return the fields of `AlphaPosterior`. `row_indices` maps a pixel to its row of `priors`, or to -1."""
    posterior = np.empty((3, len(priors)), np.float32)
    foreground_std, background_std, dark_fraction, outlier_density = noise
    for tile, (top, left) in enumerate(tile_corners):
        foreground, background = foreground_samples[tile], background_samples[tile]
        pairs = _tabulate_pairs(foreground, background)
        for y in range(top, min(top + tile_pixels, image.shape[0])):
            for x in range(left, min(left + tile_pixels, image.shape[1])):
                row = row_indices[y, x]
                if row < 0:
                    continue
                red, green, blue = image[y, x, 0], image[y, x, 1], image[y, x, 2]
                scale = dark_fraction + red + green + blue  # Variance grows with brightness.
                foreground_variance, background_variance = (
                    scale * foreground_std**2,
                    scale * background_std**2,
                )
                opaque = priors[row, 0] * _compute_likelihood(
                    red, green, blue, foreground, foreground_variance
                )
                clear = priors[row, 1] * _compute_likelihood(
                    red, green, blue, background, background_variance
                )
                mixed, mean, square = _sum_mixtures(
                    red, green, blue, pairs, foreground_variance, background_variance
                )
                mixed *= priors[row, 2]
                total = opaque + clear + mixed + np.float32(1e-20)
                posterior[0, row] = mean = (opaque + mixed * mean) / total
                posterior[1, row] = max((opaque + mixed * square) / total - mean * mean, 0)
                posterior[2, row] = total / (total + outlier_density)
    return posterior
