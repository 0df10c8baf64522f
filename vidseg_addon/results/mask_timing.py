"""Moving a clip's Masks in time, with the user's edits."""

from contextlib import ExitStack

import bpy
from bpy.types import Mask, MovieClip
from bpy_extras.anim_utils import action_get_channelbag_for_slot

from ..clip.shape_masks import get_masks
from .masks import CLIP_KEY, override_attribute


def shift_masks(clip: MovieClip, frame_shift: int) -> None:
    """Move the keys and frame range of each Mask that `clip` made or uses as a shape by `frame_shift`."""
    shapes = [mask for settings in clip.vidseg.objects for mask in get_masks(settings).values()]
    masks = [
        mask for mask in bpy.data.masks if (mask.get(CLIP_KEY) == clip or mask in shapes) and not mask.library
    ]
    if not masks:
        return
    _shift_shape_keys(masks, frame_shift)
    # A copied Mask shares its action with the original.
    animations = {(data.action, data.action_slot) for mask in masks if (data := mask.animation_data)}
    for action, slot in animations:
        for curve in getattr(action_get_channelbag_for_slot(action, slot), "fcurves", ()):
            for key in curve.keyframe_points:
                for point in (key.co, key.handle_left, key.handle_right):
                    point.x += frame_shift
    for mask in masks:
        first_frame, last_frame = (
            max(0, frame + frame_shift) for frame in (mask.frame_start, mask.frame_end)
        )
        mask.frame_start = 0  # Blender keeps the start before the end.
        mask.frame_end, mask.frame_start = last_frame, first_frame


def _shift_shape_keys(masks: list[Mask], frame_shift: int) -> None:
    """Move the shape keys in a Dope Sheet, since the API does not expose them."""
    window = bpy.context.window or bpy.context.window_manager.windows[0]
    # Avoid the Clip Editor, where the user may be dragging the start frame.
    area = max(
        window.screen.areas, key=lambda area: (area.type == "DOPESHEET_EDITOR", area.type != "CLIP_EDITOR")
    )
    with ExitStack() as cleanup:
        override_attribute(cleanup, area, "type", "DOPESHEET_EDITOR")
        override_attribute(cleanup, area.spaces.active, "mode", "MASK")
        override_attribute(cleanup, area.spaces.active, "use_marker_sync", False)
        override_attribute(cleanup, window.scene.tool_settings, "use_snap_anim", False)
        override_attribute(cleanup, window.scene.tool_settings, "use_proportional_action", False)
        # The Dope Sheet has no filter for Masks. It lists exactly those that have a user.
        holder = bpy.data.texts.new("VidSeg Masks")
        cleanup.callback(bpy.data.texts.remove, holder)
        for index, mask in enumerate(masks):
            holder[str(index)] = mask
        region = next(region for region in area.regions if region.type == "WINDOW")
        cleanup.enter_context(bpy.context.temp_override(window=window, area=area, region=region))
        bpy.ops.action.select_all(action="SELECT")
        with ExitStack() as restore_users:
            for mask in masks:
                placeholder = bpy.data.masks.new("VidSeg Placeholder")
                restore_users.callback(bpy.data.masks.remove, placeholder)
                restore_users.callback(placeholder.user_remap, mask)
                mask.user_remap(placeholder)
            bpy.ops.action.select_all(action="DESELECT")
        bpy.ops.transform.transform(mode="TIME_TRANSLATE", value=(frame_shift, 0, 0, 0))
        bpy.ops.action.select_all(action="DESELECT")
