"""The base class and helpers of the operators that edit a clip."""

from bpy.types import Context, MovieClip, Operator

from ...engine.core.errors import VidSegError
from ..clip.clip_info import create_clip_property, find_clip
from ..clip.shape_masks import sync_shape_hashes
from ..jobs import scheduler
from ..redraw import redraw_editors
from ..results.retiming import sync_clip


class ClipOperator(Operator):
    """An undoable edit of a clip. A VidSegError from `edit_clip` is reported to the user."""

    bl_options = {"UNDO"}

    clip: create_clip_property()

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        raise NotImplementedError

    def execute(self, context: Context) -> set[str]:
        try:
            self.edit_clip(context, clip := find_synced_clip(context, self.clip))
            sync_clip(clip)  # Before the undo step.
        except VidSegError as error:
            self.report({"ERROR"}, scheduler.format_error(error))
            return {"CANCELLED"}
        redraw_editors()
        return {"FINISHED"}


def find_synced_clip(context: Context, name: str) -> MovieClip:
    """Return the result of `find_clip`, after applying its pending edits."""
    sync_clip(clip := find_clip(context, name))
    sync_shape_hashes(clip)
    return clip


def is_clip_view(context: Context) -> bool:
    space = context.space_data
    return bool(space and space.type == "CLIP_EDITOR" and space.view == "CLIP" and space.clip)
