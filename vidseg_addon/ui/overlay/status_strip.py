"""A strip that shows the state of every frame, at the bottom of the Clip Editor and the Timeline."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import bpy
import gpu
from bpy.types import Context, MovieClip

from ....engine.core.errors import VidSegError
from ....engine.core.frame_ranges import group_into_ranges
from ...clip.clip_info import get_clip_info
from ...jobs.live_preview import is_vidseg_editor
from ...results.status import ClipStatus, get_status
from .primitives import Colour, draw_rectangles

UNSOLVED_COLOUR = (0.12, 0.12, 0.12, 0.85)
SOLVED_COLOUR = (0.2, 0.62, 0.33, 1.0)
STALE_COLOUR = (0.85, 0.62, 0.15, 1.0)
LOCKED_COLOUR = (0.3, 0.5, 0.9, 1.0)
UNCERTAIN_COLOUR = (0.95, 0.2, 0.2, 1.0)
PROMPTED_COLOUR = (1.0, 1.0, 1.0, 1.0)
# Sizes are before UI scaling.
CLIP_EDITOR_BOTTOM_PIXELS = 22  # Above Blender's cache line and the frame number on it.
STRIP_HEIGHT_PIXELS = 7
TICK_HEIGHT_PIXELS = 12
MIN_WIDTH_PIXELS = 2
TIMELINE_BOTTOM_PIXELS = 14  # Above the scroll bar.

_draw_handlers: list[object] = []


def draw_in_clip_editor(context: Context, clip: MovieClip, status: ClipStatus) -> None:
    scene = context.scene
    frame_width = context.region.width / (scene.frame_end - scene.frame_start + 1)
    _draw_strip(
        clip, status, lambda frame: (frame - scene.frame_start) * frame_width, CLIP_EDITOR_BOTTOM_PIXELS
    )


def _draw_in_timeline() -> None:
    context = bpy.context
    clip = next((area.spaces.active.clip for area in context.screen.areas if is_vidseg_editor(area)), None)
    if clip:
        start, end = (context.region.view2d.region_to_view(x, 0)[0] for x in (0, context.region.width))
        frame_width = context.region.width / (end - start)
        gpu.state.blend_set("ALPHA")
        with suppress(VidSegError):
            status = get_status(clip)
            _draw_strip(
                clip, status, lambda frame: (frame - 0.5 - start) * frame_width, TIMELINE_BOTTOM_PIXELS
            )
        gpu.state.blend_set("NONE")


def _draw_strip(clip: MovieClip, status: ClipStatus, get_frame_x: Callable[[int], float], y: int) -> None:
    """Draw the strip with its bottom edge at `y`. `get_frame_x` returns the left edge of a scene frame."""
    clip_info, ui_scale = get_clip_info(clip), bpy.context.preferences.system.ui_scale

    def draw_ranges(frame_ranges: Iterable[range], colour: Colour, height: int = STRIP_HEIGHT_PIXELS) -> None:
        bottom, top = y * ui_scale, (y + height) * ui_scale
        boxes = []
        for source_frames in frame_ranges:
            left = get_frame_x(clip_info.get_scene_frame(source_frames.start))
            right = get_frame_x(clip_info.get_scene_frame(source_frames.stop))
            boxes.append((left, bottom, max(right, left + MIN_WIDTH_PIXELS * ui_scale), top))
        draw_rectangles(boxes, colour)

    if status.prompted or status.stored.tracked:
        draw_ranges([clip_info.frames], UNSOLVED_COLOUR)
        draw_ranges(group_into_ranges(status.solved), SOLVED_COLOUR)
        draw_ranges(group_into_ranges(status.stale), STALE_COLOUR)
        draw_ranges(group_into_ranges(status.locked), LOCKED_COLOUR)
        draw_ranges(group_into_ranges(status.uncertain_frames), UNCERTAIN_COLOUR, TICK_HEIGHT_PIXELS)
        draw_ranges(group_into_ranges(status.prompted), PROMPTED_COLOUR, TICK_HEIGHT_PIXELS)


def register() -> None:
    editor = bpy.types.SpaceDopeSheetEditor
    _draw_handlers.append(editor.draw_handler_add(_draw_in_timeline, (), "WINDOW", "POST_PIXEL"))


def unregister() -> None:
    bpy.types.SpaceDopeSheetEditor.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
