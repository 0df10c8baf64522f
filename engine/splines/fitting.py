"""Fitting of editable splines to a matte sequence, with few points, keyframes and layers."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from ..core.arrays import Grey
from ..core.concurrency import MAX_WORKERS, memoize, prefetch_map
from ..core.geometry import Box
from ..core.mask_logits import REFERENCE_AREA_PIXELS
from ..core.progress import Event, Progress, ignore_progress
from ..core.setting_spec import check_range
from ..matte.temporal_smoothing import Cutout, compute_object_flow
from ..media.plate import Plate
from ..motion.flow import sample_image
from .contour_tracking import ContourTrack, PointWarp
from .contours import Contour, extract_contours
from .keyframe_reduction import AnimatedSpline, pack_into_layers, reduce_keyframes
from .shapes import TOLERANCE_RANGE_PIXELS, Shapes

# The default tolerance is this fraction of the object's area over its perimeter, clipped to a range whose
# upper limit is for 480p and scales with the plate.
DEFAULT_TOLERANCE_FRACTION = 0.2
MIN_DEFAULT_TOLERANCE_PIXELS = 1.0
MAX_DEFAULT_TOLERANCE_PIXELS = 4.0

FIT_TOLERANCE_FRACTION = 0.6  # For the fit on each frame; the remainder is for keyframe interpolation.
MAX_FLOW_AREA_PIXELS = 200 * 200  # Coarse flow suffices, since the points snap to the contour.
MAX_MATCH_DISTANCE_FRACTION = (
    0.5  # Of a contour's radius: its mean distance from the track that it continues.
)
MAX_TRACK_FRAMES = 500  # Bounds the memory.


def fit_shapes(
    name: str,
    read_matte: Callable[[int], Grey],
    frames: range,
    plate: Plate | None = None,
    tolerance: float | None = None,
    progress: Progress = ignore_progress,
) -> Shapes:
    """Fit animated splines to the 8-bit mattes of the object `name`, within `tolerance` pixels.

    With a `plate`, the spline points also follow its texture.
    """
    read_matte = memoize(read_matte, 2 * MAX_WORKERS)
    height, width = read_matte(frames[0]).shape
    if tolerance is None:
        tolerance = _compute_default_tolerance(read_matte(frame) for frame in frames[:: len(frames) // 8 + 1])
    check_range("tolerance", tolerance, *TOLERANCE_RANGE_PIXELS)
    fit_tolerance = FIT_TOLERANCE_FRACTION * tolerance
    tracks: list[ContourTrack] = []
    splines: list[AnimatedSpline] = []

    def analyse_frame(frame: int) -> tuple[list[Contour], PointWarp]:
        contours = extract_contours(read_matte(frame), tolerance)
        if not contours or frame == frames[0]:
            return contours, np.asarray
        return contours, _create_point_warp(plate, frame, read_matte(frame - 1), read_matte(frame))

    with prefetch_map(analyse_frame, frames) as analyses:
        for frame, (contours, warp_points) in zip(frames, analyses, strict=True):
            tracks, ended_tracks = _update_tracks(tracks, frame, contours, warp_points, fit_tolerance)
            splines += [reduce_keyframes(track, tolerance) for track in ended_tracks]
            progress(Event("splines", frame - frames[0] + 1, len(frames)))
    splines += [reduce_keyframes(track, tolerance) for track in tracks]
    return Shapes(name, width, height, tolerance, pack_into_layers(splines))


def _compute_default_tolerance(mattes: Iterator[Grey]) -> float:
    area, perimeter, plate_scale = 0, 1.0, 1.0
    for matte in mattes:
        inside = (matte > 127).view(np.uint8)
        polygons = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        area += cv2.countNonZero(inside)
        perimeter += sum(cv2.arcLength(polygon, True) for polygon in polygons)
        plate_scale = max(1.0, (matte.size / REFERENCE_AREA_PIXELS) ** 0.5)
    tolerance = DEFAULT_TOLERANCE_FRACTION * area / perimeter
    max_tolerance = MAX_DEFAULT_TOLERANCE_PIXELS * plate_scale
    return round(float(np.clip(tolerance, MIN_DEFAULT_TOLERANCE_PIXELS, max_tolerance)), 1)


def _create_point_warp(plate: Plate | None, frame: int, previous_matte: Grey, matte: Grey) -> PointWarp:
    """Return a function that moves points from `frame - 1` to `frame` by the object's flow."""
    plate_box = Box(0, 0, matte.shape[1], matte.shape[0])
    object_box = Box.from_mask(cv2.max(previous_matte, matte) > 127) or plate_box
    box = object_box.add_margin(max(object_box.size) / 10 + 4, plate_box)
    uniform_image = np.full((box.height, box.width, 3), 128, np.uint8)

    def create_cutout(source_frame: int, frame_matte: Grey) -> Cutout:
        image = plate.read(source_frame)[box.slices] if plate else uniform_image
        return Cutout(image, frame_matte[box.slices] * np.float32(1 / 255))

    source, target = create_cutout(frame - 1, previous_matte), create_cutout(frame, matte)
    flow = compute_object_flow(source, target, MAX_FLOW_AREA_PIXELS)[0]
    scale = np.divide(flow.shape[1::-1], box.size)
    return lambda points: points + sample_image(flow, ((points - box[:2]) * scale - 0.5).astype(np.float32))


def _update_tracks(
    tracks: list[ContourTrack], frame: int, contours: list[Contour], warp_points: PointWarp, tolerance: float
) -> tuple[list[ContourTrack], list[ContourTrack]]:
    """Match `tracks` to the `contours` of `frame`. Return a track for each contour, and the ended tracks."""
    costs = np.full((len(tracks), len(contours)), 1e6)
    for track_index, track in enumerate(tracks):
        previous = track.last_pose.contour
        predicted_points = warp_points(previous.points[:: len(previous.points) // 16])
        for contour_index, contour in enumerate(contours):
            min_length, max_length = sorted(len(item.points) * item.spacing for item in (previous, contour))
            is_similar = previous.nesting_depth == contour.nesting_depth and max_length < 2 * min_length
            if is_similar and len(track.poses) < MAX_TRACK_FRAMES:
                mean_distance = contour.kd_tree.query(predicted_points)[0].mean()
                costs[track_index, contour_index] = mean_distance / (max_length / (2 * np.pi))
    extended_tracks, ended_tracks = {}, dict(enumerate(tracks))
    for track_index, contour_index in zip(*linear_sum_assignment(costs), strict=True):
        if costs[track_index, contour_index] < MAX_MATCH_DISTANCE_FRACTION and (
            extended := tracks[track_index].extend_to(frame, contours[contour_index], warp_points, tolerance)
        ):
            extended_tracks[contour_index] = extended
            del ended_tracks[track_index]
    new_tracks = [
        ContourTrack.from_contour(frame, contour, tolerance)
        for contour_index, contour in enumerate(contours)
        if contour_index not in extended_tracks
    ]
    return [*extended_tracks.values(), *new_tracks], list(ended_tracks.values())
