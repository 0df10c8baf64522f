"""Propagation of a Soft Edge stroke with its object. Every frame is an index of `UniqueFrames`.

The stroke's points move, and not its pixels, so the band never blurs. They follow the object's optical flow,
and keep their distance from its outline and roughly the shape that was drawn, so that they neither drift off
the edge nor collapse. If they leave with a passing limb, a track of the part under the stroke returns them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arrays import Floats, Flow, Mask
from ..core.geometry import Box, Size, get_size, resize_image
from ..core.mask_logits import MAX_LOGIT, MaskLogits
from ..core.stroke_raster import SUBPIXEL_BITS, get_stroke_path
from ..core.strokes import Stroke
from ..motion.flow import compute_flow, compute_gradients, sample_image
from ..motion.scene_cuts import is_scene_cut
from ..storage.disk_cache import Arrays
from .tracker import TrackedMask
from .unique_frames import UniqueFrames

MAX_POINT_COUNT = 256
MAX_GRID_AREA_CELLS = 300 * 300  # Of flow, of distances and of the band.
MARGIN_FRACTION = 0.15  # Of the object's longer side, around it on both frames.
FIT_RADIUS_FRACTION = 0.4  # Of the square root of the object's area: how near the flow that moves a point is.
MAX_FLOW_SAMPLE_COUNT = 1500
ANCHOR_GAIN = 0.5  # The fraction of a point's drift from the outline that each frame corrects.
ANCHOR_DISTANCE_RADII = 2.0  # A point much further from the outline follows the flow alone.
SHAPE_GAIN = 0.4  # Likewise for its drift from the drawn shape.
SHAPE_FIT_ITERATIONS = 3
MAX_PART_UNCERTAINTY = 0.4
MAX_PART_AREA_RATIO = (
    3.0  # A part whose area changes more, relative to the object, has become something else.
)
MAX_PART_OFFSET_FRACTION = 0.25  # Of the part's size, in addition to the brush radius.


class Band(NamedTuple):
    """A polyline of (N, 2) `points` with a brush `radius`, in plate pixels."""

    points: Floats
    radius: float

    @classmethod
    def from_stroke(cls, stroke: Stroke, plate_size: Size) -> "Band":
        path, radius = get_stroke_path(stroke, plate_size), stroke.radius * plate_size[0]
        arc_lengths = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
        point_count = min(math.ceil(2 * arc_lengths[-1] / radius) + 1, MAX_POINT_COUNT)
        samples = np.linspace(0, arc_lengths[-1], point_count)
        return cls(np.stack([np.interp(samples, arc_lengths, axis) for axis in path.T], axis=1), radius)

    def create_mask(self, plate_box: Box) -> MaskLogits | None:
        low, high = np.floor(self.points.min(axis=0)), np.ceil(self.points.max(axis=0)) + 1
        box = Box(*np.concatenate([low, high]).astype(int).tolist()).add_margin(self.radius + 4, plate_box)
        if min(box.size) <= 0:
            return None
        canvas = np.zeros(_compute_grid_size(box)[::-1], np.uint8)
        vertices = np.rint(_convert_to_grid(self.points, box, get_size(canvas)) * 2**SUBPIXEL_BITS)
        vertices = np.concatenate([vertices, vertices[-1:]]).astype(np.int32)
        thickness = max(1, round(2 * self.radius * canvas.shape[1] / box.width))
        cv2.polylines(canvas, [vertices], False, 255, thickness, cv2.LINE_AA, SUBPIXEL_BITS)
        return MaskLogits(box, (canvas / np.float32(127.5) - 1) * MAX_LOGIT)


class BandPropagator:
    """A `Propagator` for `band`, which was drawn on `keyframe`.

    `get_mask` returns the object's mask on a frame, and `get_part` that of its part under the band.
    """

    def __init__(
        self,
        unique_frames: UniqueFrames,
        get_mask: Callable[[int], MaskLogits | None],
        get_part: Callable[[int], TrackedMask],
        keyframe: int,
        band: Band,
        direction: int,
        state: Arrays,
    ) -> None:
        self._unique_frames, self._get_mask, self._direction = unique_frames, get_mask, direction
        self._drawn_band, self._get_part = band, get_part
        self._keyframe_part = get_part(keyframe).mask
        self._points = state.get("points", band.points)
        self._points_frame = int(state.get("frame", keyframe))  # the last on which the object was visible
        mask = get_mask(keyframe)
        self._keyframe_area = mask.compute_area() if mask else 0
        self._keyframe_distances = self._measure_distances(mask, band)[0] if mask else np.zeros(0)

    def get_state(self) -> Arrays:
        return {"points": self._points, "frame": np.array(self._points_frame)}

    def track_step(self, frame: int, last_frame: int) -> list[TrackedMask]:
        previous_mask = self._get_mask(self._points_frame)
        if previous_mask is None or not self._keyframe_area:
            return []
        next_frame = frame + self._direction
        mask = self._get_mask(next_frame)
        if mask is None:
            return [TrackedMask(None)]
        scale = math.sqrt(max(1, mask.compute_area()) / self._keyframe_area)
        points, radius = self._move_points(previous_mask, mask, next_frame), scale * self._drawn_band.radius
        points = points + SHAPE_GAIN * (_fit_shape(scale * self._drawn_band.points, points, radius) - points)
        points = self._return_to_part(points, self._get_part(next_frame), scale)
        distances, normals = self._measure_distances(mask, Band(points, radius))
        gains = ANCHOR_GAIN * np.exp(
            -((scale * self._keyframe_distances / (ANCHOR_DISTANCE_RADII * radius)) ** 2)
        )
        drifts = np.clip(scale * self._keyframe_distances - distances, -radius, radius)
        self._points, self._points_frame = points + (gains * drifts)[:, None] * normals, next_frame
        return [TrackedMask(Band(self._points, radius).create_mask(self._unique_frames.box))]

    def _move_points(self, previous_mask: MaskLogits, mask: MaskLogits, frame: int) -> Floats:
        """Return the points on `frame`. After an absence or a cut, they move with the object's box."""
        previous_box, object_box = (
            entry.compute_bounding_box() or entry.box for entry in (previous_mask, mask)
        )
        previous_image, image = map(self._unique_frames.read_image, (self._points_frame, frame))
        if abs(frame - self._points_frame) > 1 or is_scene_cut(previous_image, image):
            scales = np.divide(object_box.size, previous_box.size)
            return (self._points - previous_box.centre) * scales + object_box.centre
        box = previous_box.compute_union(object_box)
        box = box.add_margin(MARGIN_FRACTION * max(box.size), self._unique_frames.box)
        size = _compute_grid_size(box)
        foregrounds = [entry.resample_to(box, size) > 0 for entry in (previous_mask, mask)]
        # The object is light on black, so that flow follows it and not the background.
        source, target = (
            (cv2.cvtColor(resize_image(entry[box.slices], size), cv2.COLOR_RGB2GRAY) // 4 * 3 + 64)
            * foreground
            for entry, foreground in zip((previous_image, image), foregrounds, strict=True)
        )
        grid_points = _convert_to_grid(self._points, box, size)
        shifts = _fit_local_motion(compute_flow(source, target), foregrounds[0], grid_points)
        return self._points + shifts * np.divide(box.size, size)

    def _return_to_part(self, points: Floats, part: TrackedMask, scale: float) -> Floats:
        """Return `points`, or the drawn band moved onto `part` if they have left that and it is reliable."""
        if not (part.mask and self._keyframe_part) or part.uncertainty > MAX_PART_UNCERTAINTY:
            return points
        area_ratio = max(1, part.mask.compute_area()) / (
            scale**2 * max(1, self._keyframe_part.compute_area())
        )
        expected_points = scale * (self._drawn_band.points - _compute_centroid(self._keyframe_part))
        expected_points += _compute_centroid(part.mask)
        error = np.linalg.norm(points.mean(axis=0) - expected_points.mean(axis=0))
        tolerance = (
            scale * self._drawn_band.radius + MAX_PART_OFFSET_FRACTION * part.mask.compute_area() ** 0.5
        )
        is_same_part = 1 / MAX_PART_AREA_RATIO < area_ratio < MAX_PART_AREA_RATIO
        return expected_points if is_same_part and error > tolerance else points

    def _measure_distances(self, mask: MaskLogits, band: Band) -> tuple[Floats, Floats]:
        """Return each point's signed distance from the outline, positive inside, and its gradient."""
        box = (mask.compute_bounding_box() or mask.box).add_margin(3 * band.radius, self._unique_frames.box)
        size = _compute_grid_size(box)
        inside = (mask.resample_to(box, size) > 0).view(np.uint8)
        inner, outer = (
            cv2.distanceTransform(side, cv2.DIST_L2, 5).clip(max=max(size)) for side in (inside, 1 - inside)
        )
        distance = cv2.GaussianBlur(inner - outer, (0, 0), 2)
        samples = sample_image(
            cv2.merge([distance, *compute_gradients(distance)]), _convert_to_grid(band.points, box, size)
        )
        return samples[:, 0] * box.width / size[0], samples[:, 1:]


def _fit_local_motion(flow: Flow, foreground: Mask, points: Floats) -> Floats:
    """Return the shifts of `points`, from a similarity fitted to the flow near each.

    Only the flow on `foreground` counts, so a point on loose hair moves with the head.
    """
    ys, xs = np.nonzero(foreground)
    if len(xs) < 2:
        return np.zeros_like(points)
    softening = FIT_RADIUS_FRACTION**2 * len(xs)
    selection = np.linspace(0, len(xs) - 1, min(len(xs), MAX_FLOW_SAMPLE_COUNT)).astype(int)
    xs, ys = xs[selection], ys[selection]
    # As complex numbers, a similarity's flow is `gain * position + constant`.
    positions, vectors = xs + 1j * ys, flow[ys, xs, 0] + 1j * flow[ys, xs, 1]
    offsets = positions - (points[:, :1] + 1j * points[:, 1:])
    weights = (np.abs(offsets) ** 2 + softening) ** -3.0
    weights /= weights.sum(axis=1, keepdims=True)
    mean_offsets, mean_vectors = (weights * offsets).sum(axis=1), (weights * vectors).sum(axis=1)
    centred = offsets - mean_offsets[:, None]
    gains = (weights * centred.conj() * vectors).sum(axis=1) / (weights * np.abs(centred) ** 2).sum(axis=1)
    shifts = mean_vectors - gains * mean_offsets
    return np.stack([shifts.real, shifts.imag], axis=1)


def _fit_shape(shape: Floats, points: Floats, tolerance: float) -> Floats:
    """Return `shape` rotated and moved onto `points`, ignoring those much further off than `tolerance`."""
    source, target = (entry[:, 0] + 1j * entry[:, 1] for entry in (shape, points))
    weights = np.ones(len(points))
    for _ in range(SHAPE_FIT_ITERATIONS):
        centred, centre = source - np.average(source, weights=weights), np.average(target, weights=weights)
        angle = np.angle((weights * centred.conj() * (target - centre)).sum())
        fitted = centred * np.exp(1j * angle) + centre
        weights = 1 / (1 + np.abs((fitted - target) / tolerance) ** 2)
    return np.stack([fitted.real, fitted.imag], axis=1)


def _compute_centroid(mask: MaskLogits) -> Floats:
    cell = np.argwhere(mask.logits > 0).mean(axis=0)[::-1]
    return (cell + 0.5) * np.divide(mask.box.size, get_size(mask.logits)) + mask.box[:2]


def _compute_grid_size(box: Box) -> Size:
    scale = min(1.0, math.sqrt(MAX_GRID_AREA_CELLS / box.area))
    return max(1, round(scale * box.width)), max(1, round(scale * box.height))


def _convert_to_grid(points: Floats, box: Box, size: Size) -> Floats:
    return (points + 0.5 - box[:2]) * np.divide(size, box.size) - 0.5
