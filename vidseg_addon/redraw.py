"""Redraw requests for the editors that display VidSeg's state."""

import bpy

EDITOR_TYPES = {"CLIP_EDITOR", "NODE_EDITOR", "PREFERENCES"}


def redraw_editors() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type in EDITOR_TYPES:
                area.tag_redraw()
