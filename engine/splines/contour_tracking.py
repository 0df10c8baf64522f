"""Tracking of one contour over consecutive frames, keeping each spline point on the same feature."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats
from .bezier import (
    SplineFit,
    approximate_polygon,
    convert_to_xy,
    fit_spline,
    fit_within_tolerance,
    remove_redundant_knots,
    snap_to_corners,
    split_segment,
)
from .contours import Contour

PointWarp = Callable[[Floats], Floats]  # Maps (N, 2) points from the previous frame to the current one.

# A change of one radian in a point's turning angle costs as much as sliding by this many tolerances.
TURNING_ANGLE_WEIGHT = 5.0
REMOVAL_RADIUS_KNOTS = 1  # Only knots this close to a new one may be removed in exchange for it.
# A track ends when it has this many times the knots that its contour needs, plus a constant allowance.
MAX_KNOT_RATIO = 1.8
MAX_EXTRA_KNOTS = 8


@dataclass(frozen=True)
class SplinePose:
    """A (K, 3) spline on one frame (see `bezier`), its (K,) feather widths and the contour that it fits."""

    spline: NDArray
    feathers: Floats
    contour: Contour

    @classmethod
    def from_fit(cls, fit: SplineFit, contour: Contour) -> "SplinePose":
        return cls(fit.spline, contour.feathers[fit.knots], contour)


@dataclass(frozen=True)
class ContourTrack:
    """One spline over consecutive frames. All `poses`, which are by frame, have the same point count."""

    poses: dict[int, SplinePose]
    knots: NDArray  # of the last pose
    knots_per_vertex: float  # on the first frame, relative to a polygon with the same tolerance

    @classmethod
    def from_contour(cls, frame: int, contour: Contour, tolerance: float) -> "ContourTrack":
        fit = fit_spline(contour, tolerance)
        knots_per_vertex = len(fit.knots) / len(approximate_polygon(contour, tolerance))
        return cls({frame: SplinePose.from_fit(fit, contour)}, fit.knots, knots_per_vertex)

    @property
    def last_pose(self) -> SplinePose:
        return self.poses[max(self.poses)]

    def extend_to(
        self, frame: int, contour: Contour, warp_points: PointWarp, tolerance: float
    ) -> "ContourTrack | None":
        """Return the track with a pose for `contour` on `frame`, or None if it would have too many points.

        A point that is added on `frame` is inserted into the earlier poses too.
        """
        last_pose, point_count = self.last_pose, len(contour.points)
        if point_count < 2 * len(self.knots):
            return None
        predicted_points = warp_points(convert_to_xy(last_pose.spline[:, 1]))
        angles = last_pose.contour.turning_angles[self.knots]
        matched_knots = _match_knots(predicted_points, angles, contour, np.arange(point_count), tolerance)
        matched_knots = snap_to_corners(contour, matched_knots)
        fit = fit_within_tolerance(contour, np.sort(matched_knots), tolerance)
        if len(fit.knots) > len(matched_knots):
            # Avoid adding a point if an adjacent one is redundant and can move there instead.
            is_new = ~np.isin(fit.knots, matched_knots)
            shifts = range(-REMOVAL_RADIUS_KNOTS, REMOVAL_RADIUS_KNOTS + 1)
            is_adjacent = np.any([np.roll(is_new, shift) for shift in shifts], axis=0)
            removable_knots = fit.knots[is_adjacent & ~is_new]
            fit = remove_redundant_knots(contour, fit, tolerance, removable_knots, len(matched_knots))
            matched_knots = _match_knots(predicted_points, angles, contour, fit.knots, tolerance)
        vertex_count = len(approximate_polygon(contour, tolerance))
        if len(fit.knots) > MAX_KNOT_RATIO * self.knots_per_vertex * vertex_count + MAX_EXTRA_KNOTS:
            return None
        order = np.roll(np.arange(len(fit.knots)), -int(np.searchsorted(fit.knots, matched_knots[0])))
        fit = SplineFit(*(array[order] for array in fit))

        poses = self.poses
        offsets = (fit.knots - matched_knots[0]) % point_count
        matched_offsets = np.append((matched_knots - matched_knots[0]) % point_count, point_count)
        for index in np.flatnonzero(~np.isin(offsets, matched_offsets)).tolist():
            end_offset = matched_offsets[np.searchsorted(matched_offsets, offsets[index])]
            t = (offsets[index] - offsets[index - 1]) / (end_offset - offsets[index - 1])
            poses = {pose_frame: _insert_point(pose, index - 1, t) for pose_frame, pose in poses.items()}
        return ContourTrack(
            poses | {frame: SplinePose.from_fit(fit, contour)}, fit.knots, self.knots_per_vertex
        )


def _insert_point(pose: SplinePose, segment: int, t: float) -> SplinePose:
    start_feather, end_feather = pose.feathers.take([segment, segment + 1], mode="wrap")
    feathers = np.insert(pose.feathers, segment + 1, start_feather + t * (end_feather - start_feather))
    return SplinePose(split_segment(pose.spline, segment, t), feathers, pose.contour)


def _match_knots(
    predicted_points: Floats, turning_angles: Floats, contour: Contour, candidates: NDArray, tolerance: float
) -> NDArray:
    """Assign one of the contour indices `candidates` to each of the (K, 2) `predicted_points`.

    Dynamic programming minimizes the distances and the changes of `turning_angles`, preserving cyclic order.
    """
    knot_count, candidate_count = len(predicted_points), len(candidates)
    offsets = predicted_points[:, None].astype(np.float32) - contour.points[candidates].astype(np.float32)
    distances = np.linalg.norm(offsets, axis=2) / tolerance
    angle_changes = turning_angles[:, None] - contour.turning_angles[candidates]
    costs = np.minimum(distances**2, 4 * distances) + (TURNING_ANGLE_WEIGHT * angle_changes) ** 2 / 2
    # Cut the cycle at the match with the lowest cost.
    first_knot, first_candidate = np.unravel_index(costs.argmin(), costs.shape)
    costs = np.roll(costs, (-first_knot, -first_candidate), axis=(0, 1))
    costs[0, 1:] = np.inf
    for knot in range(1, knot_count):
        costs[knot, 1:] += np.minimum.accumulate(costs[knot - 1])[:-1]
        costs[knot, 0] = np.inf
    path = [candidate_count]
    for knot in reversed(range(knot_count)):
        path.append(int(costs[knot, : path[-1]].argmin()))
    return candidates[np.roll((np.array(path[:0:-1]) + first_candidate) % candidate_count, first_knot)]
