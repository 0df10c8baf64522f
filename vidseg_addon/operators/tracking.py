"""Operators that track, lock frames, and jump to the next uncertain frame."""

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty
from bpy.types import Context, Event, MovieClip

from ...engine.core.errors import InputError
from ...engine.core.progress import Event as ProgressEvent
from ..clip.clip_info import ClipInfo, create_clip_property, get_clip_info, get_scene_frames
from ..clip.properties import RELATIVE_PATH_OPTIONS
from ..jobs import tracking_tasks
from ..jobs.scheduler import JobOperator, Task
from ..results.directories import ensure_result_directory
from ..results.status import get_status
from .base import ClipOperator, find_synced_clip

DIRECTIONS = [
    ("FORWARD", "Track Forward", "Track from this frame to the end"),
    ("BACKWARD", "Track Backward", "Track from this frame to the start"),
    ("NEXT", "Track One Frame Forward", "Track the next frame, and go there"),
    ("PREVIOUS", "Track One Frame Backward", "Track the previous frame, and go there"),
]


class VIDSEG_OT_segment(JobOperator):
    """Track the objects over the scene or preview range. Only changed results are recomputed"""

    bl_idname = "vidseg.segment"
    bl_label = "Segment"

    clip: create_clip_property()
    directory: StringProperty(
        name="Directory",
        description="Result directory. Defaults to the clip's result directory",
        subtype="DIR_PATH",
        options={"SKIP_SAVE", *RELATIVE_PATH_OPTIONS},
    )
    overwrite: BoolProperty(
        name="Overwrite",
        description="Replace the results of another clip or file in the directory",
        options={"SKIP_SAVE", "HIDDEN"},
    )

    def create_task(self, context: Context) -> Task:
        clip = find_synced_clip(context, self.clip)
        tracking_tasks.check_trackable(clip)  # Before the clip's result directory is changed.
        ensure_result_directory(clip, self.directory, self.overwrite)
        clip_info = get_clip_info(clip)
        # A scene range that has no frame of the clip was not set for this clip.
        frames = clip_info.clamp_frames(get_scene_frames(context.scene)) or clip_info.frames
        return tracking_tasks.create_tracking_task(clip, [frames], overwrite=self.overwrite)


class VIDSEG_OT_track(JobOperator):
    """Track from this frame"""

    bl_idname = "vidseg.track"
    bl_label = "Track"

    clip: create_clip_property()
    direction: EnumProperty(name="Direction", items=DIRECTIONS)

    @classmethod
    def description(cls, context: Context, properties: bpy.types.OperatorProperties) -> str:
        return next(tooltip for name, _, tooltip in DIRECTIONS if name == properties.direction)

    def create_task(self, context: Context) -> Task:
        clip = find_synced_clip(context, self.clip)
        clip_info, scene_frame = get_clip_info(clip), context.scene.frame_current
        clip_start, clip_end = clip_info.scene_frame_limits
        first_frame, last_frame = {
            "FORWARD": (scene_frame, clip_end),
            "BACKWARD": (clip_start, scene_frame),
            "NEXT": (scene_frame, scene_frame + 1),
            "PREVIOUS": (scene_frame - 1, scene_frame),
        }[self.direction]
        target_frame = last_frame if self.direction in ("FORWARD", "NEXT") else first_frame
        source_frames = _convert_to_source_range(clip_info, first_frame, last_frame)
        playhead = _Playhead(context.scene.name, clip_info, scene_frame, target_frame)
        if self.direction in ("NEXT", "PREVIOUS"):
            playhead.move_to(target_frame)
        return tracking_tasks.create_tracking_task(clip, [source_frames], playhead.follow_progress)


class _Playhead:
    """Moves the scene's current frame with the tracking progress, until the user changes the frame."""

    def __init__(self, scene_name: str, clip_info: ClipInfo, start_frame: int, target_frame: int) -> None:
        self._scene_name = scene_name
        self._clip_info = clip_info
        self._scene_frame = start_frame
        self._target_frame = target_frame

    def follow_progress(self, event: ProgressEvent) -> None:
        if event.frame is not None:
            self.move_to(self._clip_info.get_scene_frame(event.frame))

    def move_to(self, scene_frame: int) -> None:
        scene = bpy.data.scenes.get(self._scene_name)
        is_nearer = abs(self._target_frame - scene_frame) < abs(self._target_frame - self._scene_frame)
        is_in_clip = self._clip_info.get_source_frame(scene_frame) in self._clip_info.frames
        if scene and scene.frame_current == self._scene_frame and is_nearer and is_in_clip:
            scene.frame_current = self._scene_frame = scene_frame


class _RangeDialogMixin:
    first: IntProperty(name="First Frame")
    last: IntProperty(name="Last Frame")

    def invoke(self, context: Context, event: Event) -> set[str]:
        scene_frames = get_scene_frames(context.scene)
        self.first, self.last = scene_frames[0], scene_frames[-1]
        return context.window_manager.invoke_props_dialog(self)


class VIDSEG_OT_track_range(_RangeDialogMixin, JobOperator):
    """Track a range of frames"""

    bl_idname = "vidseg.track_range"
    bl_label = "Track Range"

    clip: create_clip_property()

    def create_task(self, context: Context) -> Task:
        clip = find_synced_clip(context, self.clip)
        source_frames = _convert_to_source_range(get_clip_info(clip), self.first, self.last)
        return tracking_tasks.create_tracking_task(clip, [source_frames])


class VIDSEG_OT_update(JobOperator):
    """Apply new strokes and settings to the frames that have mattes. New edge settings need no tracking"""

    bl_idname = "vidseg.update"
    bl_label = "Update Mattes"

    clip: create_clip_property()

    def create_task(self, context: Context) -> Task:
        return tracking_tasks.create_update_task(find_synced_clip(context, self.clip))


class VIDSEG_OT_retrack(JobOperator):
    """Discard the tracks, and compute every unlocked matte again with this version of VidSeg"""

    bl_idname = "vidseg.retrack"
    bl_label = "Track Again"

    clip: create_clip_property()

    def invoke(self, context: Context, event: Event) -> set[str]:
        message = "Every unlocked matte is replaced. This cannot be undone."
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text=self.bl_label)

    def create_task(self, context: Context) -> Task:
        return tracking_tasks.create_update_task(find_synced_clip(context, self.clip), retrack=True)


class VIDSEG_OT_lock(JobOperator):
    """Lock or unlock this frame. The mattes of a locked frame never change"""

    bl_idname = "vidseg.lock"
    bl_label = "Lock Frame"

    clip: create_clip_property()

    def create_task(self, context: Context) -> Task:
        clip, scene_frame = find_synced_clip(context, self.clip), context.scene.frame_current
        source_frames = _convert_to_source_range(get_clip_info(clip), scene_frame, scene_frame)
        return _create_lock_task(clip, source_frames, source_frames[0] not in get_status(clip).locked)


class VIDSEG_OT_lock_range(_RangeDialogMixin, JobOperator):
    """Lock or unlock the tracked frames of a range"""

    bl_idname = "vidseg.lock_range"
    bl_label = "Lock Range"

    clip: create_clip_property()
    lock: BoolProperty(name="Locked", description="Disable to unlock", default=True)

    def create_task(self, context: Context) -> Task:
        clip = find_synced_clip(context, self.clip)
        source_frames = _convert_to_source_range(get_clip_info(clip), self.first, self.last)
        return _create_lock_task(clip, source_frames, self.lock)


class VIDSEG_OT_next_doubtful(ClipOperator):
    """Go to the frame with the most uncertain matte. Press again for the next one"""

    bl_idname = "vidseg.next_doubtful"
    bl_label = "Next Doubtful Frame"
    bl_options = set()

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        clip_info = get_clip_info(clip)
        scene_frames = [
            clip_info.get_scene_frame(source_frame) for source_frame in get_status(clip).uncertain_frames
        ]
        if not scene_frames:
            self.report({"INFO"}, "No frame is doubtful")
            return
        scene_frame = context.scene.frame_current
        rank = (scene_frames.index(scene_frame) + 1) % len(scene_frames) if scene_frame in scene_frames else 0
        context.scene.frame_current = scene_frames[rank]
        self.report({"INFO"}, f"Doubtful frame {rank + 1} of {len(scene_frames)}")


def _convert_to_source_range(clip_info: ClipInfo, first_frame: int, last_frame: int) -> range:
    """Return the source frames on the scene frames `first_frame` to `last_frame`, or raise InputError."""
    start, end = sorted((first_frame, last_frame))
    source_frames = clip_info.clamp_frames(range(start, end + 1))
    if not source_frames:
        clip_start, clip_end = clip_info.scene_frame_limits
        raise InputError(
            f"frames {first_frame} to {last_frame} are outside the clip: use {clip_start} to {clip_end}"
        )
    return source_frames


def _create_lock_task(clip: MovieClip, source_frames: range, is_locked: bool) -> Task:
    if not is_locked:
        return tracking_tasks.create_lock_task(clip, unlocked=source_frames)
    status = get_status(clip)
    # Exclude frames that display a preview: their stored mattes differ from what the user sees.
    lockable_frames = status.stored.tracked.intersection(source_frames) - (status.changed - status.locked)
    if not lockable_frames:
        raise InputError("only tracked frames can be locked: press Segment first")
    return tracking_tasks.create_lock_task(clip, locked=lockable_frames)
