"""Matching of a region's contour between two frames by Shape Context (Belongie, Malik and Puzicha 2002)."""

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from ...core.arrays import Floats, Mask

SAMPLE_COUNT = 32
RADIAL_BIN_COUNT, ANGULAR_BIN_COUNT = 4, 8
# A match this far from its predicted position costs as much as two completely different shape contexts.
UNIT_COST_DISTANCE_PIXELS = 8.0


def find_longest_contour(mask: Mask) -> Floats:
    """Return the (N, 2) pixels of the longest outer contour of `mask`, in order."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return max(contours, key=len)[:, 0].astype(np.float32)


def sample_contour(contour: Floats) -> Floats:
    """Return `SAMPLE_COUNT` evenly spaced rows of `contour`."""
    return contour[np.linspace(0, len(contour), SAMPLE_COUNT, endpoint=False).astype(int)]


def compute_shape_contexts(points: Floats, shape_points: Floats) -> Floats:
    """Return for each of `points` a normalized log-polar histogram of the offsets to `shape_points`."""
    origins, targets = (np.ascontiguousarray(array).view(np.complex64) for array in (points, shape_points))
    offsets = targets.T - origins
    distances = np.abs(offsets)
    log_distances = np.log2(distances / (distances.mean() + 1e-6) + 1e-6)
    radial_bins = np.clip(log_distances + RADIAL_BIN_COUNT - 1, 0, RADIAL_BIN_COUNT - 1).astype(int)
    angle_fractions = np.angle(offsets) / (2 * np.pi) + 0.5
    angular_bins = (angle_fractions * ANGULAR_BIN_COUNT).astype(int) % ANGULAR_BIN_COUNT
    point_indices = np.arange(len(points))[:, None]
    bins = (point_indices * RADIAL_BIN_COUNT + radial_bins) * ANGULAR_BIN_COUNT + angular_bins
    counts = np.bincount(bins.ravel(), minlength=len(points) * RADIAL_BIN_COUNT * ANGULAR_BIN_COUNT)
    return (counts.reshape(len(points), -1) / len(shape_points)).astype(np.float32)


def match_contour_points(points: Floats, predicted_points: Floats, contour: Floats) -> tuple[Floats, Floats]:
    """Return the position on `contour` of each of an earlier contour's `points`, and its match cost (0 to 1).

    The distance to `predicted_points` decides between parts of the contour that have similar shapes.
    """
    candidates = contour[:: max(1, len(contour) // (3 * SAMPLE_COUNT))]
    if len(candidates) < len(points):
        return predicted_points, np.ones(len(points), np.float32)
    histograms = compute_shape_contexts(points, points)[:, None]
    candidate_histograms = compute_shape_contexts(candidates, sample_contour(contour))
    squared_differences = (histograms - candidate_histograms) ** 2
    shape_costs = (squared_differences / (histograms + candidate_histograms + 1e-6)).sum(axis=2) / 2
    squared_distances = ((predicted_points[:, None] - candidates) ** 2).sum(axis=2)
    distance_costs = squared_distances / UNIT_COST_DISTANCE_PIXELS**2
    rows, columns = linear_sum_assignment(shape_costs + np.minimum(distance_costs, 4))
    return candidates[columns], shape_costs[rows, columns]
