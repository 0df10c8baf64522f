"""Rasterization of strokes."""

from itertools import pairwise

import cv2
import numpy as np

from .arrays import Floats, Grey, Mask
from .geometry import Size
from .strokes import Stroke

SUBPIXEL_BITS = 4
MIN_PAINT_RADIUS_PIXELS = 0.5  # A paint stroke without a radius is one pixel wide.


def get_stroke_path(stroke: Stroke, size: Size) -> Floats:
    """Return the (N, 2) vertices in an image of `size`, with pixel centres at integer coordinates."""
    points = np.array(stroke.points) * size - 0.5
    if stroke.kind == "box":
        (x0, y0), (x1, y1) = points.min(axis=0), points.max(axis=0)
        return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    # A point exactly on the image border belongs to the outermost pixel.
    is_inside = (points >= -0.5) & (points <= np.subtract(size, 0.5))
    return np.where(is_inside, points.clip(0, np.subtract(size, 1)), points)


def rasterize_stroke(stroke: Stroke, size: Size) -> Mask:
    """Return the (H, W) mask of the pixels that a brush covers, or that a lasso or box encloses."""
    canvas, path = np.zeros(size[::-1], np.uint8), get_stroke_path(stroke, size)
    if not stroke.is_area:
        vertices = np.rint(path).astype(np.int32)
        thickness = max(1, round(2 * stroke.radius * size[0]))
        cv2.polylines(canvas, [np.concatenate([vertices, vertices[-1:]])], False, 1, thickness)
    else:
        cv2.fillPoly(canvas, [np.rint(path * 2**SUBPIXEL_BITS).astype(np.int32)], 1, shift=SUBPIXEL_BITS)
    return canvas.view(bool)


def rasterize_brush_coverage(stroke: Stroke, size: Size) -> Grey:
    """Return the (H, W) anti-aliased coverage of a round brush along the stroke's points, from 0 to 255."""
    coverage = np.zeros(size[::-1], np.uint8)
    path = np.array(stroke.points) * size - 0.5
    # Coverage falls linearly from 1 to 0 over the pixel that the brush's edge crosses.
    outer_radius = max(stroke.radius * size[0], MIN_PAINT_RADIUS_PIXELS) + 0.5
    for start, end in pairwise([*path, path[-1]]):
        x0, y0 = np.ceil(np.minimum(start, end) - outer_radius).clip(0, size).astype(int)
        x1, y1 = np.ceil(np.maximum(start, end) + outer_radius).clip(0, size).astype(int)
        xs = (np.arange(x0, x1) - start[0]).astype(np.float32)
        ys = (np.arange(y0, y1) - start[1]).astype(np.float32)[:, None]
        dx, dy = (end - start).tolist()
        fractions = ((xs * dx + ys * dy) / max(dx * dx + dy * dy, 1e-12)).clip(0, 1)
        distances = np.hypot(xs - fractions * dx, ys - fractions * dy)
        segment_coverage = np.rint(255 * (outer_radius - distances).clip(0, 1)).astype(np.uint8)
        np.maximum(coverage[y0:y1, x0:x1], segment_coverage, out=coverage[y0:y1, x0:x1])
    return coverage
