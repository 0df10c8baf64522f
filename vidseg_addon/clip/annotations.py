"""Conversion between engine strokes and a clip's annotation strokes, including their coordinates.

An annotation stroke stores only points, and a 2D stroke does not use their z coordinate. So z encodes
`2 * kind_code + radius`. Blender's annotation tool writes 0, which is a line of zero width. The value
survives Blender's eraser.
"""

import numpy as np
from bpy.types import AnnotationFrame, AnnotationLayer, AnnotationStroke, MovieClip

from ...engine.core.errors import InputError
from ...engine.core.strokes import BACKGROUND, Stroke, intersects_image
from . import object_layers
from .clip_info import ClipInfo
from .timing import get_anchored_clip_info

# Files store the index as the kind code, so only append.
STROKE_KINDS = ("line", "lasso", "box", "paint", "soft_edge")
COORDINATE_DECIMALS = 6  # The precision of float32, so that a strokes file round-trips unchanged.
POINTS_PER_BOX_SIDE = 16  # Blender's eraser tests points, not the segments between them.


def read_layer_strokes(clip: MovieClip, layer: AnnotationLayer) -> list[Stroke]:
    """Return the strokes of `layer` by frame, converted by `convert_to_plate`."""
    clip_info = get_anchored_clip_info(clip)
    return [
        convert_to_plate(stroke, clip_info)
        for frame in sorted(layer.frames, key=lambda frame: frame.frame_number)
        for annotation_stroke in frame.strokes
        if (
            stroke := decode_stroke(
                annotation_stroke, layer.info, clip_info.get_source_frame(frame.frame_number)
            )
        )
    ]


def convert_to_plate(stroke: Stroke, clip_info: ClipInfo) -> Stroke:
    """Convert `stroke` from the displayed image to the plate.

    Raise InputError, naming the scene frame, if it is outside the clip or the image.
    """
    if window := clip_info.find_data_window(stroke.frame):
        stroke = window.convert_to_plate(stroke)
    _check_stroke(stroke, clip_info)
    return stroke


def find_frame(layer: AnnotationLayer, scene_frame: int) -> AnnotationFrame | None:
    return next((frame for frame in layer.frames if frame.frame_number == scene_frame), None)


def add_stroke(layer: AnnotationLayer, stroke: Stroke, clip_info: ClipInfo) -> AnnotationStroke:
    scene_frame = clip_info.get_scene_frame(stroke.frame)
    points = get_stroke_outline(stroke)
    z_values = np.full(len(points), 2 * STROKE_KINDS.index(stroke.kind) + stroke.radius)
    annotation_frame = find_frame(layer, scene_frame) or layer.frames.new(scene_frame)
    annotation_stroke = annotation_frame.strokes.new()
    annotation_stroke.display_mode = "2DSPACE"
    annotation_stroke.points.add(len(points))
    annotation_stroke.points.foreach_set("co", np.column_stack([points, z_values]).astype(np.float32).ravel())
    insert_end_frame(layer, scene_frame)
    return annotation_stroke


def get_stroke_outline(stroke: Stroke) -> np.ndarray:
    """Return the (N, 2) normalized polyline, from the bottom left. Lassos and boxes are closed."""
    points = flip_points(np.array(stroke.points))
    if stroke.kind == "box":
        (x0, y0), (x1, y1) = points.min(0), points.max(0)
        corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
        sides = np.linspace(corners, np.roll(corners, -1, 0), POINTS_PER_BOX_SIDE, endpoint=False, axis=1)
        points = sides.reshape(-1, 2)
    return np.vstack([points, points[:1]]) if stroke.is_area else points


def flip_points(points: np.ndarray) -> np.ndarray:
    """Convert normalized `points` between the engine's top-left origin and Blender's bottom-left origin."""
    return (0, 1) + points * (1, -1)


def insert_end_frame(layer: AnnotationLayer, scene_frame: int) -> None:
    """Insert an empty frame after `scene_frame`, since Blender displays strokes until the next frame."""
    if not find_frame(layer, scene_frame + 1):
        layer.frames.new(scene_frame + 1)


def remove_invalid_strokes(layer: AnnotationLayer, annotation_frame: AnnotationFrame) -> None:
    """Remove the open fragments that Blender's eraser leaves of a lasso or a box."""
    for annotation_stroke in list(annotation_frame.strokes):
        if not decode_stroke(annotation_stroke, layer.info, 0):
            annotation_frame.strokes.remove(annotation_stroke)


def decode_stroke(annotation_stroke: AnnotationStroke, object_name: str, source_frame: int) -> Stroke | None:
    """Return the engine stroke, or None if it has no effect.

    That is an empty stroke, an unclosed lasso or box, or a Soft Edge stroke on a layer renamed to Background.
    """
    coordinates = object_layers.get_coordinates(annotation_stroke).astype(float)
    if not len(coordinates):
        return None
    kind, radius = decode_style(coordinates[0, 2])
    points = flip_points(coordinates[:, :2]).round(COORDINATE_DECIMALS)
    if kind == "soft_edge" and object_name.strip().lower() == BACKGROUND:
        return None
    if kind in ("lasso", "box"):
        if len(points) < 4 or (points[0] != points[-1]).any():
            return None
        points = np.array([points.min(0), points.max(0)]) if kind == "box" else points[:-1]
    return Stroke(source_frame, object_name, points.tolist(), radius, kind)


def decode_style(z: float) -> tuple[str, float]:
    """Return the kind and the radius that a stroke's `z` coordinate encodes."""
    kind_code, radius = divmod(z, 2)
    if not (0 <= kind_code < len(STROKE_KINDS) and radius <= 1):  # Another tool wrote this z value.
        return "line", 0.0
    return STROKE_KINDS[int(kind_code)], round(float(radius), COORDINATE_DECIMALS)


def _check_stroke(stroke: Stroke, clip_info: ClipInfo) -> None:
    description = f"a stroke of {stroke.object!r} on frame {clip_info.get_scene_frame(stroke.frame)}"
    if stroke.frame not in clip_info.frames:
        first_frame, last_frame = clip_info.scene_frame_limits
        raise InputError(
            f"{description} is outside the clip's frames {first_frame} to {last_frame}: erase it"
        )
    if not intersects_image(stroke):
        raise InputError(f"{description} is entirely outside the image: erase it")
