"""Keeps a clip's strokes, Masks and matte nodes on their source frames when the clip's timing changes."""

import threading
from contextlib import suppress

import bpy
from bpy.types import MovieClip, Scene

from ...engine.core.errors import VidSegError
from ..clip import object_layers, prompt_order, timing
from ..clip.mask_rendering import TEMPORARY_NAME
from ..redraw import redraw_editors
from ..registration import handle_events
from . import compositor, mask_timing, version_1_order


def sync_clip(clip: MovieClip) -> None:
    """Apply the edits that Blender has no event for. Call this before using or editing the clip's strokes."""
    if not clip.library:
        object_layers.sync_object_table(clip)
        _retime_clip(clip)
        version_1_order.upgrade_clip(clip)
        prompt_order.sync_order(clip)


@handle_events("frame_change_pre", "render_init")
def _on_frame_change(scene: Scene, *_: object) -> None:
    if not scene.name.startswith(TEMPORARY_NAME):
        sync_all_clips()


def sync_all_clips() -> None:
    if threading.current_thread() is not threading.main_thread():  # A render in the interface.
        return
    for clip in list(bpy.data.movieclips):
        if clip.vidseg.version and not clip.library:
            with suppress(VidSegError):  # The footage is missing. The shift stays pending.
                sync_clip(clip)


def _retime_clip(clip: MovieClip) -> None:
    frame_shift = timing.get_pending_shift(clip)
    timing.update_anchor(clip)
    # A copied clip shares its annotation, and so its strokes, with the original.
    users = [
        other for other in bpy.data.movieclips if clip.annotation and other.annotation == clip.annotation
    ]
    if len(users) > 1:
        clip.annotation = clip.annotation.copy()
    if frame_shift:
        for layer in object_layers.get_layers(clip):
            for annotation_frame in layer.frames:
                annotation_frame.frame_number += frame_shift
        mask_timing.shift_masks(clip, frame_shift)
        compositor.load_mattes(clip)
        redraw_editors()
