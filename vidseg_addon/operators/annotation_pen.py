"""Post-processing of strokes drawn or erased with Blender's own annotation tool."""

import bpy
from bpy.types import AnnotationLayer

from ..clip import annotations, object_layers
from ..clip.viewport import ViewportTransform
from ..jobs import live_preview
from ..registration import handle_events

_existing_points: set[tuple[float, ...]] = set()


def _find_annotation_target() -> tuple[AnnotationLayer, bpy.types.AnnotationFrame | None] | None:
    """Return the layer and frame that the annotation tool edits, or None if VidSeg does not use them."""
    context = bpy.context
    if not context.area or not live_preview.is_vidseg_editor(context.area):
        return None
    layer = object_layers.get_active_layer(context.space_data.clip)
    if layer not in object_layers.get_enabled_layers(context.space_data.clip):
        return None
    return layer, annotations.find_frame(layer, context.scene.frame_current)


@handle_events("annotation_pre")
def _record_existing_points(*_: object) -> None:
    _existing_points.clear()
    _layer, annotation_frame = _find_annotation_target() or (None, None)
    for stroke in annotation_frame.strokes if annotation_frame else ():
        _existing_points.update(tuple(point.co) for point in stroke.points)


@handle_events("annotation_post")
def _normalize_strokes(*_: object) -> None:
    """Convert new strokes from displayed to footage coordinates, and remove partly erased lassos."""
    layer, annotation_frame = _find_annotation_target() or (None, None)
    if not annotation_frame:
        return
    transform = ViewportTransform(bpy.context.space_data, bpy.context.region)
    for stroke in annotation_frame.strokes:
        points = object_layers.get_coordinates(stroke)
        if transform.is_undistorted and len(points) and tuple(points[0].tolist()) not in _existing_points:
            points[:, :2] = transform.apply_distortion(points[:, :2])
            stroke.points.foreach_set("co", points.ravel())
    annotations.remove_invalid_strokes(layer, annotation_frame)
    annotations.insert_end_frame(layer, annotation_frame.frame_number)
    _record_existing_points()
    live_preview.poll_edits()
