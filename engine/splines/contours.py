"""Extraction of a matte's components and holes as closed, densely sampled contours."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ..core.arrays import Floats, Grey
from ..core.geometry import Box
from ..motion.flow import sample_image

# The matte is upsampled for sub-pixel contours, within these limits on the cost.
MAX_UPSAMPLED_SIDE_PIXELS = 1000
MAX_UPSAMPLING_FACTOR = 3
MIN_POINT_COUNT = 24  # Leaves several points for each segment of the smallest spline.
MEDIAN_RADIUS_TOLERANCES = 0.9  # Removes features narrower than about the tolerance.
MIN_AREA_SQUARE_TOLERANCES = 9.0  # A smaller component or hole is not worth a spline.
HARD_RAMP_PIXELS = 3.8  # An alpha ramp this narrow is only anti-aliasing, and gets no feather.
MAX_RAMP_PIXELS = 200  # Bounds the feather where the alpha is flat.
FALLOFF_SLOPE_RATIO = 1.5  # The peak slope of Blender's smooth falloff, relative to a linear ramp.


@dataclass(frozen=True)
class Contour:
    """(N, 2) evenly spaced `points`, clockwise as displayed, with (N,) feather widths."""

    points: Floats
    feathers: Floats
    nesting_depth: int  # the number of enclosing contours, so odd for a hole
    spacing: float

    @cached_property
    def kd_tree(self) -> KDTree:
        return KDTree(self.points)

    @cached_property
    def turning_angles(self) -> Floats:
        """(N,) signed changes of direction around each point, in radians."""
        positions = self.points @ np.array([1, 1j])
        radius = min(5, len(self.points) // 8)
        return np.angle(
            (np.roll(positions, -radius) - positions) * np.conj(positions - np.roll(positions, radius))
        )


def extract_contours(matte: Grey, tolerance: float) -> list[Contour]:
    """Return the contours of `matte`, except components and holes that are small relative to `tolerance`."""
    object_box = Box.from_mask(matte > 127)
    if object_box is None:
        return []
    box = object_box.add_margin(2 + tolerance, Box(0, 0, matte.shape[1], matte.shape[0]))
    scale = int(np.clip(MAX_UPSAMPLED_SIDE_PIXELS // max(box.size), 1, MAX_UPSAMPLING_FACTOR))
    # A median filter removes thin features and preserves the sub-pixel position of the other edges.
    filtered = cv2.medianBlur(matte[box.slices], 2 * int(MEDIAN_RADIUS_TOLERANCES * tolerance) + 1)
    upsampled = cv2.resize(filtered if filtered.max() > 127 else matte[box.slices], None, fx=scale, fy=scale)
    inside = (upsampled > 127).view(np.uint8)
    polygons, hierarchy = cv2.findContours(inside, cv2.RETR_TREE, cv2.CHAIN_APPROX_NONE)
    areas = [cv2.contourArea(polygon) / scale**2 for polygon in polygons]

    def get_nesting_depth(index: int) -> int:
        return -1 if index < 0 else 1 + get_nesting_depth(hierarchy[0, index, 3])

    return [
        _create_contour(
            (polygon[::-1, 0] + 0.5) / scale + box[:2], matte, get_nesting_depth(index), scale, tolerance
        )
        for index, polygon in enumerate(polygons)
        if len(polygon) > 3 and areas[index] >= min(MIN_AREA_SQUARE_TOLERANCES * tolerance**2, max(areas))
    ]


def _create_contour(
    polygon: Floats, matte: Grey, nesting_depth: int, scale: int, tolerance: float
) -> Contour:
    """Smooth and resample `polygon`, and measure its feathers.

    `polygon` is (N, 2) in pixels of `matte`. It joins the centres of the object's boundary pixels in the
    matte upsampled by `scale`, with the object on its right.
    """
    polygon = gaussian_filter1d(polygon, 1.0, axis=0, mode="wrap")
    closed_polygon = np.concatenate([polygon, polygon[:1]])
    arc_lengths = np.concatenate([[0], np.hypot(*np.diff(closed_polygon, axis=0).T).cumsum()])
    point_count = max(MIN_POINT_COUNT, int(arc_lengths[-1] / np.clip(tolerance / 2, 0.5, 4)))
    sample_lengths = np.linspace(0, arc_lengths[-1], point_count, endpoint=False)
    points = np.stack([np.interp(sample_lengths, arc_lengths, axis) for axis in closed_polygon.T], axis=1)
    tangents = gaussian_filter1d(points, 1.5, axis=0, order=1, mode="wrap")
    normals = tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-9)
    points += normals * 0.45 / scale
    feathers = _measure_feathers(points, normals, matte)
    direction = -1 if nesting_depth % 2 else 1
    # A feather extends outwards only, so the contour moves in to the start of the ramp.
    points -= direction * normals * feathers[:, None] / 2
    return Contour(points[::direction], feathers[::direction], nesting_depth, arc_lengths[-1] / point_count)


def _measure_feathers(points: Floats, normals: Floats, matte: Grey) -> Floats:
    """Return the (N,) feather widths whose falloff matches the slope of `matte` on its steeper side."""
    inner_alpha, edge_alpha, outer_alpha = (
        sample_image(matte, (points - 0.5 + offset * normals).astype(np.float32)) / 255
        for offset in (-1.5, 0, 1.5)
    )
    slopes = np.maximum(np.abs(inner_alpha - edge_alpha), np.abs(edge_alpha - outer_alpha)) / 1.5
    is_on_border = ((points < 2) | (points > np.subtract(matte.shape[::-1], 2))).any(axis=1)
    slopes[is_on_border] = 1 / HARD_RAMP_PIXELS
    ramp_widths = 1 / np.maximum(gaussian_filter1d(slopes, 6.0, mode="wrap"), 1 / MAX_RAMP_PIXELS)
    return FALLOFF_SLOPE_RATIO * np.sqrt(np.maximum(ramp_widths**2 - HARD_RAMP_PIXELS**2, 0))
