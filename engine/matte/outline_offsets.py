"""Movement of an outline onto the image's edges: one offset along each normal, regularized along the outline.

Lengths are in cells of the distance field's grid, which are reference units (see `edge_snapping`).
"""

import math

import cv2
import numpy as np

from ..core.arrays import Floats, Rgb
from ..core.geometry import get_size
from ..motion.flow import compute_gradients, sample_image

MAX_OFFSET_CELLS = 3.0
OFFSET_STEP_CELLS = 0.5
EDGE_NOISE_LEVELS = 10.0  # Per cell; a weaker colour gradient is little evidence.
OFFSET_PENALTY = 0.1  # Per squared cell, relative to the strongest edge's score of 1.
# The offset is a mean weighted by exp(score / this). Unlike the best offset, it does not jump with the grain.
SCORE_TEMPERATURE = 0.15
# Along the outline, an edge must continue over the first length, and offsets are smoothed over the second.
SCORE_SIGMA_CELLS = 3.0
OFFSET_SIGMA_CELLS = 1.5


def compute_edge_offsets(distance: Floats, mobility: Floats, image: Rgb) -> Floats:
    """Return the outward offset of the nearest outline point, for each cell of the signed `distance`.

    `mobility`, up to 1 for each cell, scales how far the outline may move.
    `image` covers the same area at any resolution.
    """
    contours = cv2.findContours((distance > 0).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    if not contours:
        return np.zeros_like(distance)
    cells, lengths = np.concatenate(contours)[:, 0], [len(contour) for contour in contours]
    xs, ys = cells.T
    gradients = np.stack([gradient[ys, xs] for gradient in compute_gradients(distance)], axis=1)
    slopes = np.linalg.norm(gradients, axis=1, keepdims=True)
    normals = -gradients / (slopes + 1e-3)
    points = cells + normals * np.clip(distance[ys, xs, None] / (slopes + 0.1), 0, 1)

    candidates = np.arange(-MAX_OFFSET_CELLS, MAX_OFFSET_CELLS + 1e-3, OFFSET_STEP_CELLS, dtype=np.float32)
    scores = _score_edges(distance, image, points[:, None] + normals[:, None] * candidates[:, None])
    scores = _smooth_along_contours(scores, lengths, SCORE_SIGMA_CELLS)
    scores -= OFFSET_PENALTY * candidates**2 / mobility[ys, xs, None]
    weights = np.exp(scores / SCORE_TEMPERATURE)
    offsets = (weights * candidates).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)

    is_off_outline = np.ones(distance.shape, np.uint8)
    is_off_outline[ys, xs] = 0
    labels = cv2.distanceTransformWithLabels(is_off_outline, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[
        1
    ]
    offsets_by_label = np.zeros(len(cells) + 1, np.float32)
    offsets_by_label[labels[ys, xs]] = _smooth_along_contours(offsets, lengths, OFFSET_SIGMA_CELLS)[:, 0]
    return offsets_by_label[labels]


def _score_edges(distance: Floats, image: Rgb, positions: Floats) -> Floats:
    """Return the colour gradient at (N, K, 2) `positions` along N normals, relative to each one's largest."""
    shape, flat_positions = positions.shape[:2], positions.reshape(-1, 2)
    pixel_positions = (flat_positions + 0.5) * np.divide(get_size(image), get_size(distance)) - 0.5
    colours = sample_image(image, pixel_positions).reshape(*shape, 3).astype(np.float32)
    strengths = np.linalg.norm(np.gradient(colours, OFFSET_STEP_CELLS, axis=1), axis=2)
    # Beyond the middle of a thin part or gap, the distance turns, and an edge belongs to the opposite side.
    slopes = np.gradient(sample_image(distance, flat_positions).reshape(shape), OFFSET_STEP_CELLS, axis=1)
    return (
        np.clip(0.5 - 4 * slopes, 0, 1)
        * strengths
        / (strengths.max(axis=1, keepdims=True) + EDGE_NOISE_LEVELS)
    )


def _smooth_along_contours(values: Floats, lengths: list[int], sigma: float) -> Floats:
    """Blur the rows of (N, K) `values`, which are the points of closed contours with `lengths`."""
    radius = math.ceil(3 * sigma)
    smoothed = []
    for contour_values in np.split(values, np.cumsum(lengths[:-1], dtype=int)):
        padded = contour_values.take(range(-radius, len(contour_values) + radius), axis=0, mode="wrap")
        smoothed.append(cv2.GaussianBlur(padded, (1, 2 * radius + 1), 0, sigmaY=sigma)[radius:-radius])
    return np.concatenate(smoothed)
