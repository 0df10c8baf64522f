"""Reduction of per-frame splines to keyframes, and packing of short-lived splines into few layers."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .bezier import CORNER_ANGLE_RADIANS, convert_to_xy, sample_spline, split_segment
from .contour_tracking import ContourTrack
from .contours import Contour
from .shapes import SplineKeyframe, SplineLayer

MAX_SHARED_LAYER_POINTS = 12  # Splines up to this size share a layer if their frame ranges are disjoint.
LOOKAHEAD_FRAMES = 3  # A noisy frame may fail as the next keyframe although a later one would pass.
MAX_OUTLIER_FRACTION = 0.1  # Between keyframes, this fraction of a contour may be off by twice the tolerance.
COORDINATE_DECIMALS = 2


class AnimatedSpline(NamedTuple):
    """A contour track's keyframes by frame. Each is (K, 4) complex: the spline, and the feather as a real."""

    nesting_depth: int
    keyframes: dict[int, NDArray]

    @property
    def point_count(self) -> int:
        return len(next(iter(self.keyframes.values())))


def reduce_keyframes(track: ContourTrack, tolerance: float) -> AnimatedSpline:
    """Keep a keyframe of `track` only where linear interpolation would exceed `tolerance`."""
    frames, poses = list(track.poses), list(track.poses.values())
    shapes = np.array([np.column_stack([pose.spline, pose.feathers]) for pose in poses])
    key_indices = [0]

    def can_interpolate_to(end: int) -> bool:
        start = key_indices[-1]
        # The middle of the interval is tested first, since it is the most likely to fail.
        for index in sorted(range(start + 1, end), key=lambda index: abs(2 * index - start - end)):
            interpolated = shapes[start] + (shapes[end] - shapes[start]) * (index - start) / (end - start)
            if not _is_within_tolerance(interpolated[:, :3], poses[index].contour, tolerance):
                return False
        return True

    while key_indices[-1] < len(frames) - 1:
        key_indices.append(_find_furthest_index(can_interpolate_to, key_indices[-1] + 1, len(frames) - 1))
    keyframes = {frames[index]: shapes[index] for index in key_indices}
    return AnimatedSpline(track.last_pose.contour.nesting_depth, keyframes)


def _find_furthest_index(is_valid: Callable[[int], bool], low: int, high: int) -> int:
    """Return a large index up to `high` that `is_valid`, by exponential search from the valid index `low`."""
    stride = 1
    while low + stride <= high and is_valid(low + stride):
        low, stride = low + stride, 2 * stride
    while (stride := stride // 2) > 0:
        low += stride * (low + stride <= high and is_valid(low + stride))
    lookahead_indices = range(low + 2, min(low + 1 + LOOKAHEAD_FRAMES, high) + 1)
    later_index = next(filter(is_valid, lookahead_indices), None)
    return _find_furthest_index(is_valid, later_index, high) if later_index else low


def _is_within_tolerance(spline: NDArray, contour: Contour, tolerance: float) -> bool:
    """Test the distances from `spline` to `contour`, and those in the opposite direction."""
    samples = sample_spline(spline, tolerance / 2)

    def is_close(distances: NDArray) -> bool:
        return bool(
            distances.max() <= 2 * tolerance and np.mean(distances > tolerance) <= MAX_OUTLIER_FRACTION
        )

    return is_close(contour.kd_tree.query(samples)[0]) and is_close(KDTree(samples).query(contour.points)[0])


def pack_into_layers(splines: Iterable[AnimatedSpline]) -> list[SplineLayer]:
    """Return the layers for `splines`, outermost first, so that each hole follows the shape that it cuts."""

    def get_sort_key(spline: AnimatedSpline) -> tuple[int, bool, int]:
        return spline.nesting_depth, spline.point_count <= MAX_SHARED_LAYER_POINTS, min(spline.keyframes)

    groups: list[list[AnimatedSpline]] = []
    for spline in sorted(splines, key=get_sort_key):
        if group := next((group for group in groups if _can_share_layer(group[-1], spline)), None):
            group.append(spline)
        else:
            groups.append([spline])
    return [_create_layer(group) for group in groups]


def _can_share_layer(earlier: AnimatedSpline, later: AnimatedSpline) -> bool:
    return (
        earlier.nesting_depth == later.nesting_depth
        and max(earlier.point_count, later.point_count) <= MAX_SHARED_LAYER_POINTS
        and max(earlier.keyframes) + 1 < min(later.keyframes)
    )


def _create_layer(splines: list[AnimatedSpline]) -> SplineLayer:
    point_count = max(spline.point_count for spline in splines)
    keyframes = {
        frame: _subdivide_shape(shape, point_count)
        for spline in splines
        for frame, shape in spline.keyframes.items()
    }
    shapes = np.array(list(keyframes.values()))
    handle_angles = np.angle((shapes[..., 2] - shapes[..., 1]) * np.conj(shapes[..., 1] - shapes[..., 0]))
    coordinates = convert_to_xy(shapes[..., :3]).reshape(-1, point_count, 6)
    points = np.concatenate([coordinates, shapes[..., 3:].real], axis=2)
    return SplineLayer(
        bool(splines[0].nesting_depth % 2),
        [[min(spline.keyframes), max(spline.keyframes)] for spline in splines],
        (np.abs(handle_angles) > CORNER_ANGLE_RADIANS / 8).any(axis=0).tolist(),
        list(map(SplineKeyframe, keyframes, points.round(COORDINATE_DECIMALS).tolist())),
    )


def _subdivide_shape(shape: NDArray, point_count: int) -> NDArray:
    """Return the same curve as the (K, 4) `shape`, with `point_count` points."""
    for insertion in range(point_count - len(shape)):
        segment = 2 * insertion % len(shape)
        feathers = np.insert(shape[:, 3], segment, shape[segment, 3])
        shape = np.column_stack([split_segment(shape[:, :3], segment, 0.5), feathers])
    return shape
