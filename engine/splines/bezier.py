"""Least-squares fitting of a closed Bezier spline through knots on a contour (after Schneider 1990).

Positions are complex numbers here. A spline is a (K, 3) array: each point's left handle, position and right
handle. Knots are the indices of the contour points that the spline passes through.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .contours import Contour

CORNER_ANGLE_RADIANS = np.radians(40)  # A point whose free handles bend by more than this is a corner.
MIN_KNOT_COUNT = 3
SNAP_RADIUS_POINTS = 4  # A knot moves onto a corner within this many contour points.
HANDLE_REGULARIZATION = 0.01  # Pulls the handles of a segment with few points towards thirds of its chord.


class SplineFit(NamedTuple):
    """A spline fitted to a contour. Segment k runs from knot k to the next one."""

    knots: NDArray  # (K,) increasing indices of contour points
    spline: NDArray
    max_errors: Floats  # (K,) the largest distance in each segment
    max_error_indices: NDArray  # (K,) the contour point at that distance


def convert_to_complex(points: Floats) -> NDArray:
    return points @ np.array([1, 1j])


def convert_to_xy(positions: NDArray) -> Floats:
    return np.stack([positions.real, positions.imag], axis=-1)


def _get_control_points(spline: NDArray) -> NDArray:
    """Return the (4, K) control points of the segments."""
    next_points = np.roll(spline, -1, axis=0)
    return np.array([spline[:, 1], spline[:, 2], next_points[:, 0], next_points[:, 1]])


def _compute_bernstein_basis(t: Floats) -> Floats:
    s = 1 - t
    return np.array([s * s * s, 3 * s * s * t, 3 * s * t * t, t * t * t])


def sample_spline(spline: NDArray, spacing: float) -> Floats:
    """Return (N, 2) points along `spline`, at most about `spacing` apart."""
    controls = _get_control_points(spline)
    counts = (1.5 * np.abs(np.diff(controls, axis=0)).sum(axis=0) / spacing).astype(int) + 1
    segments = np.repeat(np.arange(len(counts)), counts)
    t = (np.arange(len(segments)) - (counts.cumsum() - counts)[segments]) / counts[segments]
    return convert_to_xy((_compute_bernstein_basis(t) * controls[:, segments]).sum(axis=0))


def _fit_handles(contour: Contour, knots: NDArray) -> SplineFit:
    """Fit the handles for fixed `knots`, alternating least squares with reparametrization of the points."""
    points = convert_to_complex(contour.points)
    order = (knots[0] + np.arange(len(points))) % len(points)
    offsets = knots - knots[0]
    point_counts = np.diff(offsets, append=len(points))
    segments = np.repeat(np.arange(len(knots)), point_counts)
    targets = points[order]
    t = (np.arange(len(points)) - offsets[segments]) / point_counts[segments]
    starts, ends = points[knots], np.roll(points[knots], -1)
    chord_thirds = (ends - starts) / 3

    def sum_by_segment(values: NDArray) -> NDArray:
        return np.add.reduceat(values, offsets)

    for iteration in range(3):
        basis = _compute_bernstein_basis(t)
        residuals = (
            targets - (basis[0] + basis[1]) * starts[segments] - (basis[2] + basis[3]) * ends[segments]
        )
        # The normal equations of each segment: [[aa, ab], [ab, bb]] @ [start_handle, end_handle] = [a, b].
        aa = sum_by_segment(basis[1] * basis[1]) + HANDLE_REGULARIZATION
        ab = sum_by_segment(basis[1] * basis[2])
        bb = sum_by_segment(basis[2] * basis[2]) + HANDLE_REGULARIZATION
        a = sum_by_segment(basis[1] * residuals) + HANDLE_REGULARIZATION * chord_thirds
        b = sum_by_segment(basis[2] * residuals) - HANDLE_REGULARIZATION * chord_thirds
        determinant = aa * bb - ab * ab
        start_handles = (bb * a - ab * b) / determinant
        end_handles = (aa * b - ab * a) / determinant
        if iteration:
            start_handles, end_handles = _align_handles(start_handles, end_handles, (aa, ab, bb), (a, b))
        controls = np.array([starts, starts + start_handles, ends + end_handles, ends])[:, segments]
        error_vectors = (basis * controls).sum(axis=0) - targets
        quadratic_basis = np.array([(1 - t) ** 2, 2 * t * (1 - t), t * t])
        derivatives = 3 * (quadratic_basis * np.diff(controls, axis=0)).sum(axis=0)
        newton_steps = (error_vectors * derivatives.conj()).real / (np.abs(derivatives) ** 2 + 1e-3)
        t = np.clip(t - newton_steps.clip(-0.1, 0.1), 0, 1)
    errors = np.abs((_compute_bernstein_basis(t) * controls).sum(axis=0) - targets)
    worst_indices = np.lexsort((errors, segments))[offsets + point_counts - 1]
    spline = np.stack([starts + np.roll(end_handles, 1), starts, starts + start_handles], axis=1)
    return SplineFit(knots, spline, errors[worst_indices], order[worst_indices])


def _align_handles(
    start_handles: NDArray, end_handles: NDArray, normal_matrix: tuple[Floats, ...], rhs: tuple[NDArray, ...]
) -> tuple[NDArray, NDArray]:
    """Make the two handles of each point collinear, except at corners, and refit their lengths.

    Handles are offsets from the ends of each segment. `normal_matrix` and `rhs` are the normal equations
    of `_fit_handles`.
    """

    def normalize_vectors(vectors: NDArray) -> NDArray:
        return vectors / (np.abs(vectors) + 1e-9)

    incoming = -np.roll(end_handles, 1)
    is_smooth = np.abs(np.angle(start_handles * incoming.conj())) < CORNER_ANGLE_RADIANS
    tangents = normalize_vectors(normalize_vectors(start_handles) + normalize_vectors(incoming))
    start_directions = np.where(is_smooth, tangents, normalize_vectors(start_handles))
    end_directions = -np.roll(np.where(is_smooth, tangents, normalize_vectors(incoming)), -1)
    aa, ab, bb = normal_matrix
    a = (rhs[0] * start_directions.conj()).real
    b = (rhs[1] * end_directions.conj()).real
    ab = ab * (start_directions * end_directions.conj()).real
    lengths = np.maximum(np.array([bb * a - ab * b, aa * b - ab * a]) / (aa * bb - ab * ab), 0.05)
    return lengths[0] * start_directions, lengths[1] * end_directions


def fit_within_tolerance(contour: Contour, knots: NDArray, tolerance: float) -> SplineFit:
    """Fit a spline through `knots`, adding knots until no segment's error exceeds `tolerance`."""
    while True:
        fit = _fit_handles(contour, knots)
        new_knots = np.setdiff1d(fit.max_error_indices[fit.max_errors > tolerance], knots)
        if not len(new_knots):
            return fit
        knots = np.union1d(knots, new_knots)


def approximate_polygon(contour: Contour, tolerance: float) -> NDArray:
    """Return the indices of the vertices of a polygon that stays within `tolerance` of `contour`."""
    vertices = cv2.approxPolyDP(contour.points.astype(np.float32), tolerance, closed=True)[:, 0]
    knots = np.unique(contour.kd_tree.query(vertices)[1])
    if len(knots) >= MIN_KNOT_COUNT:
        return knots
    return np.arange(MIN_KNOT_COUNT) * len(contour.points) // MIN_KNOT_COUNT


def snap_to_corners(contour: Contour, knots: NDArray) -> NDArray:
    """Move each knot onto a corner within `SNAP_RADIUS_POINTS` that is no closer to another knot."""
    point_count = len(contour.points)
    offsets = np.arange(-SNAP_RADIUS_POINTS, SNAP_RADIUS_POINTS + 1)
    gaps = (np.roll(knots, -1) - knots) % point_count
    is_allowed = (2 * offsets < gaps[:, None]) & (-2 * offsets < np.roll(gaps, 1)[:, None])
    candidates = (knots[:, None] + offsets) % point_count
    angles = np.abs(contour.turning_angles[candidates]) * is_allowed
    sharpest = candidates[np.arange(len(knots)), angles.argmax(axis=1)]
    return np.where(angles.max(axis=1) > 1.5 * CORNER_ANGLE_RADIANS, sharpest, knots)


def fit_spline(contour: Contour, tolerance: float) -> SplineFit:
    """Fit a spline within `tolerance` of `contour`, with few knots."""
    knots = np.sort(snap_to_corners(contour, approximate_polygon(contour, 3 * tolerance)))
    fit = fit_within_tolerance(contour, knots, tolerance)
    return remove_redundant_knots(contour, fit, tolerance, fit.knots, MIN_KNOT_COUNT)


def remove_redundant_knots(
    contour: Contour, fit: SplineFit, tolerance: float, removable_knots: NDArray, min_knot_count: int
) -> SplineFit:
    """Remove those `removable_knots` that `tolerance` does not require, down to `min_knot_count` knots."""
    for offset in (0, 1, 2):
        # Knots that are three apart hardly affect each other, so they are tested together.
        knot_count = len(fit.knots)
        candidates = np.arange(offset, knot_count - (2 - offset) * (knot_count % 3 > 0), 3)
        candidates = candidates[np.isin(fit.knots[candidates], removable_knots)]
        if knot_count > min_knot_count and len(candidates) and knot_count - len(candidates) >= MIN_KNOT_COUNT:
            trial_fit = _fit_handles(contour, np.delete(fit.knots, candidates))
            errors = trial_fit.max_errors[candidates - np.arange(len(candidates)) - 1]
            removal_count = min(knot_count - min_knot_count, np.count_nonzero(errors <= tolerance))
            redundant = candidates[np.argsort(errors)[:removal_count]]
            if len(redundant):
                reduced_fit = fit_within_tolerance(contour, np.delete(fit.knots, redundant), tolerance)
                fit = reduced_fit if len(reduced_fit.knots) < knot_count else fit
    return fit


def split_segment(spline: NDArray, segment: int, t: float) -> NDArray:
    """Return the same curve with a point inserted at the parameter `t` of `segment` (de Casteljau)."""
    level, levels = _get_control_points(spline)[:, segment], []
    while len(level) > 1:
        level = level[:-1] + t * np.diff(level)
        levels.append(level)
    spline = spline.copy()
    spline[segment, 2] = levels[0][0]
    spline[(segment + 1) % len(spline), 0] = levels[0][2]
    return np.insert(spline, segment + 1, [levels[1][0], levels[2][0], levels[1][1]], axis=0)
