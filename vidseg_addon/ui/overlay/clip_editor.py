"""Mattes, strokes and the brush, drawn over the footage in the Clip Editor."""

from contextlib import suppress
from dataclasses import replace

import bpy
import gpu
import numpy as np
from bpy.types import AnnotationLayer, Context, MovieClip
from gpu_extras.presets import draw_circle_2d

from ....engine.core.errors import VidSegError
from ....engine.core.strokes import UNTRACKED_KINDS
from ....engine.worker.data_windows import DataWindow
from ...clip import annotations, object_layers, prompt_order
from ...clip.clip_info import get_clip_info
from ...clip.tool_settings import get_active_tool, get_tool_settings
from ...clip.viewport import ViewportTransform, is_stabilized
from ...jobs import live_preview
from ...operators.brush import BRUSH_KINDS, PendingStroke, get_brush_radius, get_target_layer, pending_strokes
from ...results.directories import find_result_directory
from ...results.status import ClipStatus, get_status
from . import primitives, status_strip
from .matte_shader import draw_matte
from .textures import TextureSource, load_matte_texture

BORDER_COLOUR = (0.05, 0.05, 0.05, 1.0)  # Separates a stroke from a tint of the same colour.
MASK_MODE_OPACITY = 0.7  # Blender draws a Mask's splines below the overlay.
ERASER_COLOUR = (0.9, 0.9, 0.9)
MIN_LINE_RADIUS_PIXELS = 1.2  # Of outlines and zero-width lines, before UI scaling.
TARGET_RADIUS_PIXELS = 1.2  # Of the centre line that shows the target of a background stroke.
BACKGROUND_POINT_COLOUR = np.array([0.1, 0.3, 1.0, 1.0])  # Trajectory points of likelihood 0.
OBJECT_POINT_COLOUR = np.array([1.0, 0.15, 0.1, 1.0])  # Trajectory points of likelihood 1.

_draw_handlers: list[object] = []


def _draw_overlay() -> None:
    context = bpy.context
    space = context.space_data
    if not live_preview.is_vidseg_editor(context.area) and not pending_strokes:
        return
    gpu.state.blend_set("ALPHA")
    with suppress(VidSegError):  # The panel displays the clip's error.
        clip, status = space.clip, get_status(space.clip)
        if space.overlay.show_overlays and not is_stabilized(space):
            transform = ViewportTransform(space, context.region)
            source_frame = get_clip_info(clip).get_source_frame(context.scene.frame_current)
            _draw_mattes(transform, clip, source_frame, status)
            _draw_trajectories(transform, clip, source_frame, status)
            if space.show_annotation:
                _draw_strokes(transform, clip, source_frame)
        for pending in pending_strokes:
            if pending.region_pointer == context.region.as_pointer():
                _draw_pending_stroke(clip, pending)
        status_strip.draw_in_clip_editor(context, clip, status)
    gpu.state.blend_set("NONE")


def _get_visible_layers(clip: MovieClip) -> list[AnnotationLayer]:
    return [layer for layer in object_layers.get_enabled_layers(clip) if not layer.annotation_hide]


def _draw_mattes(
    transform: ViewportTransform, clip: MovieClip, source_frame: int, status: ClipStatus
) -> None:
    mode = get_tool_settings().overlay
    if mode == "NONE":
        return
    preview, results = live_preview.get_preview(clip, source_frame, status), find_result_directory(clip)
    coloured_sources: list[tuple[list[TextureSource], tuple[float, ...]]] = []
    for layer in _get_visible_layers(clip):
        uid, colour = object_layers.get_uid(clip, layer), (*layer.color, get_tool_settings().opacity)
        if uid not in status.record.names or object_layers.is_background(layer):
            continue
        if preview and uid in preview.mattes:
            coloured_sources.append(([preview.mattes[uid]], colour))
        elif results:
            stored_name = status.record.get_stored_name(status.stored.record, uid)
            coloured_sources.append(([results.matte_path(stored_name, source_frame)], colour))
    if mode in ("MATTE", "CUTOUT"):  # These modes draw the union of all objects and use only the opacity.
        opacity = MASK_MODE_OPACITY if bpy.context.space_data.mode == "MASK" else 1.0
        coloured_sources = [([source for (source,), _ in coloured_sources], (0.0, 0.0, 0.0, opacity))]
    window = get_clip_info(clip).find_data_window(source_frame)
    for sources, colour in coloured_sources:
        if matte := load_matte_texture(sources):
            corners = _convert_from_plate(np.cumsum(np.reshape(matte.box, (2, 2)), 0), window)
            box = (*corners[0], *(corners[1] - corners[0]))
            draw_matte(transform, replace(matte, box=box), mode, colour, _get_ui_scale())


def _convert_from_plate(points: np.ndarray, window: DataWindow | None) -> np.ndarray:
    """Convert (N, 2) normalized `points` of the plate to the displayed `window`, from the bottom left."""
    if window is None:
        return points
    pixels = annotations.flip_points(points) * (window.plate_width, window.plate_height)
    return annotations.flip_points((pixels - (window.x, window.y)) / (window.width, window.height))


def _draw_trajectories(
    transform: ViewportTransform, clip: MovieClip, source_frame: int, status: ClipStatus
) -> None:
    if not (trajectories := live_preview.get_trajectories(clip, source_frame, status)):
        return
    points, likelihoods = trajectories
    likelihood = likelihoods.get(object_layers.get_active_name(clip))
    if likelihood is not None and len(points):
        colour_range = OBJECT_POINT_COLOUR - BACKGROUND_POINT_COLOUR
        colours = BACKGROUND_POINT_COLOUR + likelihood[:, None] * colour_range
        window = get_clip_info(clip).find_data_window(source_frame)
        positions = transform.convert_to_region(_convert_from_plate(annotations.flip_points(points), window))
        primitives.draw_points(positions, 1.5 * _get_ui_scale(), colours)


def _draw_strokes(transform: ViewportTransform, clip: MovieClip, source_frame: int) -> None:
    layers = {object_layers.get_uid(clip, layer): layer for layer in object_layers.get_enabled_layers(clip)}
    for prompt in prompt_order.list_prompts(clip):
        is_visible = prompt.entry.frame == source_frame and not prompt.layer.annotation_hide
        if is_visible and (stroke := prompt.decode_stroke()):
            points = transform.convert_to_region(annotations.get_stroke_outline(stroke))
            radius, colour = stroke.radius * transform.size[0], tuple(prompt.layer.color)
            _draw_stroke(points, radius, stroke.kind, colour, layers.get(prompt.entry.target_uid))


def _draw_pending_stroke(clip: MovieClip, pending: PendingStroke) -> None:
    points = np.array(pending.points)
    if pending.kind == "box":
        (x0, y0), (x1, y1) = points[0], points[-1]
        points = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    if pending.kind not in BRUSH_KINDS:
        points = np.vstack([points, points[:1]])
    radius = _get_region_radius(bpy.context, pending.tool) if pending.kind in BRUSH_KINDS else 0
    target = get_target_layer(clip) if pending.tool == "BACKGROUND" else None
    _draw_stroke(points, radius, pending.kind, _get_tool_colour(clip, pending.tool), target)


def _draw_stroke(
    points: np.ndarray, radius: float, kind: str, colour: tuple[float, ...], target: AnnotationLayer | None
) -> None:
    """Draw paint hatched, Soft Edge dotted and other kinds solid. A `target` adds that object's colour."""
    ui_scale = _get_ui_scale()
    radius = max(radius, MIN_LINE_RADIUS_PIXELS * ui_scale)
    if kind in UNTRACKED_KINDS:
        primitives.draw_patterned_polyline(
            points, radius, (*colour, 1.0), ui_scale, is_dotted=kind == "soft_edge"
        )
    else:
        primitives.draw_polyline(points, radius + ui_scale, BORDER_COLOUR)
        primitives.draw_polyline(points, radius, (*colour, 1.0))
    if target:
        primitives.draw_polyline(
            points, min(radius / 2, TARGET_RADIUS_PIXELS * ui_scale), (*target.color, 1.0)
        )


def _draw_cursor(position: tuple[int, int]) -> None:
    context: Context = bpy.context
    space, tool = context.space_data, get_active_tool(context.space_data)
    if tool != "NONE" and space.clip.size[0]:
        clip, has_radius = space.clip, tool == "ERASE" or get_tool_settings().shape.lower() in BRUSH_KINDS
        radius = _get_region_radius(context, tool) if has_radius else 2
        draw_circle_2d(position, BORDER_COLOUR, radius + 1, segments=48)
        draw_circle_2d(position, (*_get_tool_colour(clip, tool), 1.0), radius, segments=48)


def _get_region_radius(context: Context, tool: str) -> float:
    transform = ViewportTransform(context.space_data, context.region)
    return get_brush_radius(context.space_data.clip, transform, tool) * transform.size[0]


def _get_tool_colour(clip: MovieClip, tool: str) -> tuple[float, ...]:
    if tool == "OBJECT":
        active_object = object_layers.get_active_object(clip)
        return tuple(getattr(active_object, "color", object_layers.OBJECT_COLOURS[0]))
    return ERASER_COLOUR if tool == "ERASE" else object_layers.BACKGROUND_COLOUR


def _get_ui_scale() -> float:
    return bpy.context.preferences.system.ui_scale


def register() -> None:
    editor, window_manager = bpy.types.SpaceClipEditor, bpy.types.WindowManager
    _draw_handlers.append(editor.draw_handler_add(_draw_overlay, (), "WINDOW", "POST_PIXEL"))
    _draw_handlers.append(window_manager.draw_cursor_add(_draw_cursor, (), "CLIP_EDITOR", "WINDOW"))


def unregister() -> None:
    bpy.types.WindowManager.draw_cursor_remove(_draw_handlers.pop())
    bpy.types.SpaceClipEditor.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
