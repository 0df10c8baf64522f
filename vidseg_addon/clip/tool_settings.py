"""Brush and overlay settings, as `window_manager.vidseg`. They are neither saved nor affected by undo."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, IntProperty, PointerProperty
from bpy.types import Context, PropertyGroup

from ..redraw import redraw_editors


def _request_redraw(self: PropertyGroup, context: Context) -> None:
    redraw_editors()


class VidSegTools(PropertyGroup):
    tool: EnumProperty(
        name="Tool",
        items=[
            ("NONE", "None", "No VidSeg tool is active"),
            ("OBJECT", "Object", "Draw on the selected object. Hold Ctrl for the background"),
            ("BACKGROUND", "Background", "Draw on areas that belong to no object. Hold Ctrl for the object"),
            ("ERASE", "Eraser", "Delete the strokes that the brush touches, of any object"),
        ],
        update=_request_redraw,
    )
    shape: EnumProperty(
        name="Shape",
        items=[
            ("LINE", "Brush", "Draw a line inside the area, or click on it"),
            ("LASSO", "Lasso", "Draw an outline around the area"),
            ("BOX", "Box", "Drag a box around the area"),
            ("PAINT", "Paint", "Add or remove exactly what the brush covers, on this frame only"),
            (
                "SOFT_EDGE",
                "Soft Edge",
                "Paint over the selected object's hair or blur once, to matte it on all frames",
            ),
        ],
    )
    use_target: BoolProperty(
        name="Selected Object Only",
        description="New background strokes remove from the selected object, and leave the others unchanged",
    )
    radius: IntProperty(
        name="Radius",
        description="Radius of the brush, in pixels of the footage. Keys: [ and ]",
        subtype="PIXEL",
        default=5,
        min=1,
        max=500,
        update=_request_redraw,
    )
    soft_edge_radius: IntProperty(
        name="Radius",
        description="Radius of the Soft Edge brush, in pixels of the footage. Keys: [ and ]",
        subtype="PIXEL",
        default=30,
        min=1,
        max=500,
        update=_request_redraw,
    )
    overlay: EnumProperty(
        name="Show",
        items=[
            ("TINT", "Tint", "Tint each object with its colour", "OVERLAY", 0),
            ("OUTLINE", "Outline", "Show only the objects' edges", "MESH_CIRCLE", 1),
            ("MATTE", "Matte", "Show the mattes as white on black", "IMAGE_ALPHA", 2),
            ("CUTOUT", "Cut-out", "Show the objects on a checkerboard", "TEXTURE", 3),
            ("NONE", "Off", "Show only the footage", "HIDE_ON", 4),
        ],
        update=_request_redraw,
    )
    opacity: FloatProperty(
        name="Opacity", subtype="FACTOR", default=0.4, min=0, max=1, update=_request_redraw
    )
    trajectories: BoolProperty(
        name="Trajectories",
        description="Show the classic method's tracked points: red on the object, blue off it",
        update=_request_redraw,
    )


def get_tool_settings() -> Any:
    return bpy.context.window_manager.vidseg


def get_radius_property(tool: str) -> str:
    """Return the name of the radius setting of `tool`. Soft Edge has its own, since it is much wider."""
    return "soft_edge_radius" if get_tool_settings().shape == "SOFT_EDGE" and tool != "ERASE" else "radius"


def get_active_tool(space: Any) -> str:
    """Return the tool of the editor `space`. Mask mode has none, since the mouse edits the Mask there."""
    is_clip_view = space and space.type == "CLIP_EDITOR" and space.view == "CLIP" and space.clip
    return get_tool_settings().tool if is_clip_view and space.mode == "TRACKING" else "NONE"


def activate_tool(space: Any, tool: str) -> None:
    """Activate `tool`, and leave Mask mode if the editor `space` is in it."""
    get_tool_settings().tool = tool
    if space and space.type == "CLIP_EDITOR" and tool != "NONE":
        space.mode = "TRACKING"


def register() -> None:
    bpy.types.WindowManager.vidseg = PointerProperty(type=VidSegTools)


def unregister() -> None:
    del bpy.types.WindowManager.vidseg
