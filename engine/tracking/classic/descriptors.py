"""Nearest-neighbour matching of cells against an object's keyframe.

Every other term derives from the previous frame's result, and therefore reinforces its errors. The keyframe's
samples never change, so this term restores a missed part and removes absorbed background.
"""

import math
from types import ModuleType

import cv2
import numpy as np

from ...core.arrays import Floats, Mask, Rgb
from ...core.device import copy_to_host
from ...motion.flow import compute_gradients, get_pixel_grid
from .appearance import sample_cells

DescriptorSamples = tuple[Floats, Floats]  # (N, D) for the foreground, and (M, D) for the background.

CONTEXT_SIGMA_CELLS = 2.0  # Of the mean colour around a cell.
FINE_SIGMA_CELLS, COARSE_SIGMA_CELLS = 1.5, 5.0  # Of the mean squared gradients, which describe texture.
GRADIENT_NOISE_VARIANCE = 0.5  # In squared 8-bit levels per cell.
# The scale of each channel in the distance: colour and mean colour per level of Y, Cr and Cb; texture per
# nat; position per standard deviation of the object's extent.
CHANNEL_SCALES = np.array([0.1, 0.25, 0.25] * 2 + [1.05, 1.05, 1.5] + [1.2, 1.2], np.float32)
COLOUR_CHANNELS = slice(0, 3)
MAX_FOREGROUND_SAMPLES, MAX_BOUNDARY_SAMPLES = 600, 500  # These bound the time of the search.
BOUNDARY_BAND_FRACTION = 0.1  # Of the square root of the object's area.
MAX_MATCHING_DISTANCE = 0.4  # From the estimated mask, relative to the square root of its area.
NOISE_DISTANCE = 0.5  # Distances below this are not evidence.
QUERY_BATCH_SIZE = 256  # Keeps the distance matrix in the processor's cache.


def compute_descriptors(colours: Rgb, foreground: Mask) -> Floats:
    """Return (H, W, 11) descriptors: YCrCb `colours`, mean colour, texture, and position in `foreground`."""
    image = colours.astype(np.float32)
    squared_x, squared_y = (
        gradient**2 + GRADIENT_NOISE_VARIANCE for gradient in compute_gradients(image[..., 0])
    )
    textures = [
        np.log(cv2.GaussianBlur(squared_gradient, (0, 0), sigma))
        for squared_gradient, sigma in (
            (squared_x, FINE_SIGMA_CELLS),
            (squared_y, FINE_SIGMA_CELLS),
            (squared_x + squared_y, COARSE_SIGMA_CELLS),
        )
    ]
    positions = get_pixel_grid(*foreground.shape)
    object_positions = positions[foreground]
    positions = (positions - object_positions.mean(axis=0)) / (object_positions.std(axis=0) + 0.5)
    return np.dstack([image, cv2.GaussianBlur(image, (0, 0), CONTEXT_SIGMA_CELLS), *textures, positions])


def sample_descriptors(colours: Rgb, foreground: Mask, margin_cells: float = 0) -> DescriptorSamples:
    """Return (N, D) samples of the descriptors of `foreground`, and of the cells over `margin_cells` from it.

    The latter begin with a uniform sample, and continue with cells near the boundary: a uniform sample
    has too few of those, such as a contact shadow, and they are the ones that resemble the object.
    """
    descriptors = compute_descriptors(colours, foreground)
    distance = cv2.distanceTransform((~foreground).view(np.uint8), cv2.DIST_L2, 3)
    background = distance > margin_cells
    is_near = distance < margin_cells + 1 + BOUNDARY_BAND_FRACTION * np.sqrt(foreground.sum())
    boundary_samples = sample_cells(descriptors, is_near & background, MAX_BOUNDARY_SAMPLES)
    return (
        sample_cells(descriptors, foreground, MAX_FOREGROUND_SAMPLES),
        np.concatenate([sample_cells(descriptors, background), boundary_samples]),
    )


def compute_nearest_distances(descriptors: Floats, samples: Floats, xp: ModuleType) -> Floats:
    """Return the distance from each of the (N, D) `descriptors` to the nearest of the (M, D) `samples`."""
    queries, references = (xp.asarray(array * CHANNEL_SCALES) for array in (descriptors, samples))
    # |q - r|^2 = |q|^2 + (q, 1) . (-2 r, |r|^2)
    coefficients = xp.column_stack([-2 * references, (references**2).sum(axis=1)])
    terms = xp.column_stack([queries, xp.ones(len(queries), np.float32)])
    squared_distances = (queries**2).sum(axis=1)
    for start in range(0, len(queries), QUERY_BATCH_SIZE):
        batch = slice(start, start + QUERY_BATCH_SIZE)
        squared_distances[batch] += (coefficients @ terms[batch].T).min(axis=0)
    return np.sqrt(copy_to_host(squared_distances).clip(0))


def compute_match_evidence(
    colours: Rgb, foreground: Mask, samples: DescriptorSamples, xp: ModuleType
) -> Floats:
    """Return, from -1 to 1, whether each cell matches the foreground or the background of `samples`.

    `foreground` is an estimate of the object's mask. Cells far from it are not matched, and get 0.
    """
    evidence = np.zeros(foreground.shape, np.float32)
    if len(samples[1]):
        is_near = compute_relative_distance(foreground) < MAX_MATCHING_DISTANCE
        descriptors = compute_descriptors(colours, foreground)[is_near]
        inside, outside = (compute_nearest_distances(descriptors, group, xp) for group in samples)
        evidence[is_near] = (outside - inside) / (outside + inside + NOISE_DISTANCE)
    return evidence


def compute_relative_distance(foreground: Mask) -> Floats:
    """Return each cell's distance from `foreground`, divided by the square root of the area of that."""
    distance = cv2.distanceTransform((~foreground).view(np.uint8), cv2.DIST_L2, 3)
    return distance / math.sqrt(np.count_nonzero(foreground))
