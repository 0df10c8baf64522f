"""The brush. A tool is a mode, not a modal operator, so scrubbing, undo and the buttons keep working."""

import math
from dataclasses import dataclass, field, replace

import bpy
import numpy as np
from bpy.props import EnumProperty, FloatProperty
from bpy.types import AnnotationLayer, Context, Event, MovieClip, Operator

from ...engine.core.errors import InputError, VidSegError
from ...engine.core.strokes import BACKGROUND, MIN_POINT_COUNTS, Stroke, intersects_image
from ..clip import annotations, object_layers, painting
from ..clip.clip_info import get_clip_info
from ..clip.tool_settings import activate_tool, get_active_tool, get_radius_property, get_tool_settings
from ..clip.viewport import ViewportTransform, is_stabilized
from ..jobs import live_preview, scheduler
from ..redraw import redraw_editors
from ..results.retiming import sync_clip
from ..results.status import get_status
from .base import is_clip_view
from .objects import add_object

BRUSH_KINDS = ("line", "paint", "soft_edge")  # The stroke kinds that have a radius.
SCRUB_HEIGHT_PIXELS = 16  # The area at the bottom of the editor where a drag changes the frame.
MIN_ERASER_RADIUS_PIXELS = 6  # In region pixels, so that it can hit a stroke at any zoom.
MIN_POINT_DISTANCE_PIXELS = 3  # In region pixels. A shorter drag counts as a click.


@dataclass
class PendingStroke:
    """The stroke that is being drawn, in region pixels, for the overlay to display."""

    region_pointer: int
    tool: str
    kind: str
    points: list[tuple[float, float]] = field(default_factory=list)


pending_strokes: list[PendingStroke] = []


class _ToolSwitch(Operator):
    """The base class of operators that activate the tool `tool`, or deactivate it if it is active."""

    @classmethod
    def poll(cls, context: Context) -> bool:
        return is_clip_view(context)

    def execute(self, context: Context) -> set[str]:
        is_active = get_active_tool(context.space_data) == self.tool
        activate_tool(context.space_data, "NONE" if is_active else self.tool)
        return {"FINISHED"}


class VIDSEG_OT_tool(_ToolSwitch):
    """Activate or deactivate this brush"""

    bl_idname = "vidseg.tool"
    bl_label = "Brush"

    tool: EnumProperty(items=[(name, name.title(), "") for name in ("OBJECT", "BACKGROUND", "ERASE")])

    @classmethod
    def description(cls, context: Context, properties: Operator) -> str:
        return get_tool_settings().bl_rna.properties["tool"].enum_items[properties.tool].description


class VIDSEG_OT_eraser(_ToolSwitch):
    """Delete the strokes that the eraser touches, of any object"""

    bl_idname = "vidseg.eraser"
    bl_label = "Eraser"

    tool = "ERASE"


class _ToolOperator(Operator):
    """The base class of operators whose shortcuts keep their default binding while no tool is active."""

    bl_options = {"INTERNAL"}

    @classmethod
    def poll(cls, context: Context) -> bool:
        return get_active_tool(context.space_data) != "NONE"


class VIDSEG_OT_put_down(Operator):
    """Cancel the running jobs or, if there are none, deactivate the tool"""

    bl_idname = "vidseg.put_down"
    bl_label = "Deactivate Tool"
    bl_options = {"INTERNAL"}

    @classmethod
    def poll(cls, context: Context) -> bool:
        return not context.screen.is_animation_playing and (
            get_active_tool(context.space_data) != "NONE" or bool(scheduler.get_visible_jobs())
        )

    def execute(self, context: Context) -> set[str]:
        if not scheduler.get_visible_jobs():
            get_tool_settings().tool = "NONE"
        for job in scheduler.get_visible_jobs():
            job.cancel()
        return {"FINISHED"}


class VIDSEG_OT_resize_brush(_ToolOperator):
    """Scale the brush radius"""

    bl_idname = "vidseg.resize_brush"
    bl_label = "Resize Brush"

    factor: FloatProperty(default=1.25)

    def execute(self, context: Context) -> set[str]:
        tool_settings = get_tool_settings()
        name = get_radius_property(tool_settings.tool)
        radius = getattr(tool_settings, name) * self.factor + (0.5 if self.factor > 1 else -0.5)
        setattr(tool_settings, name, round(radius))
        return {"FINISHED"}


class VIDSEG_OT_draw(_ToolOperator):
    """Draw one stroke with the active tool"""

    bl_idname = "vidseg.draw"
    bl_label = "VidSeg Stroke"
    bl_options = {"INTERNAL", "UNDO", "BLOCKING"}

    def invoke(self, context: Context, event: Event) -> set[str]:
        if event.mouse_region_y <= SCRUB_HEIGHT_PIXELS * context.preferences.system.ui_scale:
            return {"PASS_THROUGH"}
        try:
            _check_drawable(context)
        except VidSegError as error:
            self.report({"WARNING"}, scheduler.format_error(error))
            return {"CANCELLED"}
        if context.screen.is_animation_playing:
            bpy.ops.screen.animation_cancel(restore_frame=False)
        tool = get_tool_settings().tool
        if event.ctrl:
            tool = {"OBJECT": "BACKGROUND", "BACKGROUND": "OBJECT"}.get(tool, tool)
        kind = "line" if tool == "ERASE" else get_tool_settings().shape.lower()
        if kind == "soft_edge" and tool != "OBJECT":
            self.report({"WARNING"}, "Soft Edge applies to an object: use the Object tool, or another shape")
            return {"CANCELLED"}
        points = [_get_mouse_position(event)]
        pending_strokes[:] = [PendingStroke(context.region.as_pointer(), tool, kind, points)]
        context.window_manager.modal_handler_add(self)
        context.region.tag_redraw()
        return {"RUNNING_MODAL"}

    def modal(self, context: Context, event: Event) -> set[str]:
        pending = pending_strokes[0]
        if event.type in ("ESC", "RIGHTMOUSE"):
            self.cancel(context)
            return {"CANCELLED"}
        is_released = event.type == "LEFTMOUSE" and event.value == "RELEASE"
        is_moved = event.type in ("MOUSEMOVE", "INBETWEEN_MOUSEMOVE")
        position = _get_mouse_position(event)
        if (is_moved or is_released) and math.dist(position, pending.points[-1]) >= MIN_POINT_DISTANCE_PIXELS:
            retained_count = 1 if pending.kind == "box" else len(pending.points)  # A box has two corners.
            pending.points[retained_count:] = [position]
            context.region.tag_redraw()
        if not is_released:
            return {"RUNNING_MODAL"}
        self.cancel(context)
        if not _apply_stroke(context, pending):
            return {"CANCELLED"}
        live_preview.poll_edits()
        return {"FINISHED"}

    def cancel(self, context: Context) -> None:
        pending_strokes.clear()
        redraw_editors()


def get_brush_radius(clip: MovieClip, transform: ViewportTransform, tool: str) -> float:
    """Return the radius of `tool` as a fraction of the displayed footage's width."""
    min_radius = MIN_ERASER_RADIUS_PIXELS / transform.size[0] if tool == "ERASE" else 0.0
    return min(max(getattr(get_tool_settings(), get_radius_property(tool)) / clip.size[0], min_radius), 1.0)


def get_target_layer(clip: MovieClip) -> AnnotationLayer | None:
    """Return the only object that a new background stroke applies to, or None if it applies to all."""
    is_enabled = get_tool_settings().use_target and object_layers.has_several_objects(clip)
    return object_layers.get_active_object(clip) if is_enabled else None


def _get_mouse_position(event: Event) -> tuple[float, float]:
    return event.mouse_region_x + 0.5, event.mouse_region_y + 0.5


def _check_drawable(context: Context) -> None:
    clip = context.space_data.clip
    clip_info = get_clip_info(clip)
    scene_frame = context.scene.frame_current
    source_frame = clip_info.get_source_frame(scene_frame)
    if clip.library:
        raise InputError("the clip is linked from another file: make it local to draw on it")
    if is_stabilized(context.space_data):
        raise InputError("the view is stabilized: disable Show Stable to draw")
    if get_tool_settings().tool == "ERASE":
        return
    if source_frame not in clip_info.frames:
        raise InputError(f"frame {scene_frame} is outside the clip: go to a frame within the clip")
    if source_frame in get_status(clip).locked:
        raise InputError(f"frame {scene_frame} is locked: unlock it to draw")


def _apply_stroke(context: Context, pending: PendingStroke) -> bool:
    """Add `pending` to the annotation or erase with it, and return whether the annotation changed."""
    clip: MovieClip = context.space_data.clip
    sync_clip(clip)
    transform, clip_info = ViewportTransform(context.space_data, context.region), get_clip_info(clip)
    kind = pending.kind if len(pending.points) >= MIN_POINT_COUNTS[pending.kind] else "line"
    radius = get_brush_radius(clip, transform, pending.tool) if kind in BRUSH_KINDS else 0.0
    stroke = Stroke(
        frame=clip_info.get_source_frame(context.scene.frame_current),
        object="object" if pending.tool == "OBJECT" else BACKGROUND,  # Its layer may not exist yet.
        points=annotations.flip_points(transform.convert_to_footage(np.array(pending.points))).tolist(),
        radius=radius,
        kind=kind,
    )
    if pending.tool == "ERASE":
        return painting.erase_strokes(clip, stroke)
    if not intersects_image(stroke):
        return False
    if pending.tool == "OBJECT":
        layer = object_layers.get_active_object(clip) or add_object(clip)
        object_layers.select_layer(clip, layer)
        stroke = replace(stroke, object=layer.info)
    elif target := get_target_layer(clip):
        stroke = replace(stroke, target=target.info)
    painting.paint_stroke(clip, stroke)
    return True
