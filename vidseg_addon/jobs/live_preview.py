"""Previews the matte of each new stroke automatically, and reacts to the user's other edits.

Blender has no event for a new stroke or a renamed layer, so a timer polls for them.
"""

import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import Area, Depsgraph, MovieClip, Scene

from ...engine.core.errors import VidSegError
from ...engine.core.hashing import compute_hash
from ...engine.tracking.staleness import Change
from ...engine.worker.messages import Operation
from ..clip import object_layers, request_builder, shape_masks
from ..clip.clip_info import get_clip_info
from ..clip.tool_settings import get_tool_settings
from ..preferences import get_preferences, get_resources
from ..redraw import redraw_editors
from ..registration import handle_events
from ..results import compositor, retiming
from ..results.directories import ensure_result_directory, find_result_directory
from ..results.status import ClipStatus, get_status
from . import scheduler, tracking_tasks

SIDEBAR_CATEGORY = "VidSeg"
POLL_INTERVAL_SECONDS = 0.15  # Adds no latency to the brush, which calls `poll_edits` directly.
MAX_PREVIEW_CACHE_BYTES = 128 * 2**20  # Cached previews appear immediately after undo or a frame change.


@dataclass(frozen=True)
class Preview:
    clip_uid: int  # The clip's session_uid.
    source_frame: int
    mattes: dict[str, np.ndarray]  # (H, W) uint8, by object uid.


@dataclass
class _PreviewState:
    previews: OrderedDict[object, Preview] = field(default_factory=OrderedDict)
    trajectories: tuple[object, Any] = (None, None)  # The cache key and the result.
    # The key of the last request of each kind, so that a failed request is not repeated.
    requested_keys: dict[str, object] = field(default_factory=dict)
    last_source_frame: int | None = None
    has_edited_shapes: bool = True
    last_inputs: dict[int, object] = field(default_factory=dict)  # By the clip's session_uid.


state = _PreviewState()


def get_preview(clip: MovieClip, source_frame: int, status: ClipStatus) -> Preview | None:
    """Return the preview to display instead of the matte files of `source_frame`, if any.

    While the current preview is being computed, return the frame's previous one.
    """
    key = _get_preview_key(clip, source_frame, status)
    if key is None:
        return None
    previous_previews = (
        preview
        for preview in reversed(state.previews.values())
        if (preview.clip_uid, preview.source_frame) == (clip.session_uid, source_frame)
    )
    return state.previews.get(key) or next(previous_previews, None)


def get_trajectories(clip: MovieClip, source_frame: int, status: ClipStatus) -> Any:
    """Return the cached points of `source_frame` and their likelihoods by object name, or None."""
    key, trajectories = state.trajectories
    return trajectories if key and key == _get_trajectories_key(clip, source_frame, status) else None


def find_preview_job(clip: MovieClip) -> scheduler.Job | None:
    jobs = (job for job in scheduler.running_jobs if job.task.operation is Operation.PREVIEW_FRAME)
    return next((job for job in jobs if job.task.owner_uid == clip.session_uid), None)


def is_vidseg_editor(area: Area) -> bool:
    """Return whether VidSeg is in use in `area`. Annotations on other clips must not start the engine."""
    space = area.spaces.active
    if area.type != "CLIP_EDITOR" or space.view != "CLIP" or not space.clip:
        return False
    categories = (region.active_panel_category for region in area.regions if region.type == "UI")
    return bool(space.clip.vidseg.version or (space.show_region_ui and SIDEBAR_CATEGORY in categories))


def poll_edits() -> None:
    """Synchronize each displayed clip with the user's edits, and start the engine call that they need."""
    retiming.sync_all_clips()
    if scheduler.is_user_transforming():
        return
    _sync_edited_shapes()
    for clip, window in _iterate_displayed_clips():
        with suppress(VidSegError):  # The panel displays the clip's error.
            if not clip.vidseg.version:
                retiming.sync_clip(clip)
            compositor.remove_deleted_mattes(clip)
            if not window.screen.is_animation_playing:
                _schedule_next_call(clip, window.scene.frame_current)


def _sync_edited_shapes() -> None:
    if state.has_edited_shapes:
        state.has_edited_shapes = False
        for clip in bpy.data.movieclips:
            old_hashes = [settings.shape_hash for settings in clip.vidseg.objects]
            with suppress(VidSegError):
                shape_masks.sync_shape_hashes(clip)
            if old_hashes != [settings.shape_hash for settings in clip.vidseg.objects]:
                redraw_editors()


@handle_events("depsgraph_update_post")
def _flag_shape_edits(scene: Scene, depsgraph: Depsgraph) -> None:
    state.has_edited_shapes |= depsgraph.id_type_updated("MASK") or depsgraph.id_type_updated("MOVIECLIP")


@handle_events("undo_post", "redo_post")
def _flag_undo(*_: object) -> None:
    state.has_edited_shapes = True


def _iterate_displayed_clips() -> Iterator[tuple[MovieClip, bpy.types.Window]]:
    for window in bpy.context.window_manager.windows:
        clips = {area.spaces.active.clip for area in window.screen.areas if is_vidseg_editor(area)}
        yield from ((clip, window) for clip in clips if not clip.library and object_layers.get_layers(clip))


def _schedule_next_call(clip: MovieClip, scene_frame: int) -> None:
    """Start at most one call. In order of priority: rename, preview, trajectories, precomputation."""
    clip_info, status = get_clip_info(clip), get_status(clip)
    source_frame = clip_info.get_source_frame(scene_frame)
    is_same_frame = source_frame == state.last_source_frame
    state.last_source_frame = source_frame
    _clear_outdated_notice(clip, status)

    if job := tracking_tasks.find_tracker_job():
        # A new stroke cancels the tracking, because it would make the remaining frames stale.
        request = job.task.arguments.get("request")
        if request and request.clip == clip_info.path and not status.record.has_same_prompts(request.record):
            job.cancel()
        return
    _cancel_obsolete_preview(clip, source_frame, status)
    is_worker_busy = any(job.task.uses_persistent_worker for job in scheduler.running_jobs)
    if is_worker_busy or source_frame not in clip_info.frames:
        return

    if renames := status.record.find_renames(status.stored.record):
        _start_job_once(clip, "rename", renames, lambda: tracking_tasks.create_rename_task(clip))
    elif (key := _get_preview_key(clip, source_frame, status)) and key not in state.previews:
        clip_uid = clip.session_uid

        def store_preview(mattes: dict[str, np.ndarray]) -> None:
            _cache_preview(key, Preview(clip_uid, source_frame, mattes))

        _start_frame_job(Operation.PREVIEW_FRAME, key, clip, source_frame, store_preview)
    elif not is_same_frame:
        return
    elif (key := _get_trajectories_key(clip, source_frame, status)) and key != state.trajectories[0]:

        def store_trajectories(trajectories: Any) -> None:
            state.trajectories = key, trajectories

        _start_frame_job(Operation.COMPUTE_TRAJECTORIES, key, clip, source_frame, store_trajectories)
    elif get_tool_settings().tool != "NONE" and not getattr(scheduler.get_notice(clip), "error", None):
        key = clip.session_uid, source_frame, request_builder.get_track_settings(clip)
        _start_frame_job(Operation.PRECOMPUTE_FRAME, key, clip, source_frame, lambda _: None)


def _cancel_obsolete_preview(clip: MovieClip, source_frame: int, status: ClipStatus) -> None:
    """Cancel a preview of another frame or of other prompts while it tracks, since it delays the next."""
    if (job := find_preview_job(clip)) and job.event and job.event.stage == "segment":
        arguments = job.task.arguments
        if (arguments["frame"], arguments["request"].record) != (source_frame, status.record):
            state.requested_keys.pop(Operation.PREVIEW_FRAME.name, None)
            job.cancel()


def _clear_outdated_notice(clip: MovieClip, status: ClipStatus) -> None:
    """Remove the notice of `clip` if the user has edited the inputs that it is about."""
    inputs = status.record, request_builder.get_track_settings(clip)
    if state.last_inputs.setdefault(clip.session_uid, inputs) != inputs and scheduler.get_notice(clip):
        state.requested_keys.clear()
        scheduler.set_notice(None)
    state.last_inputs[clip.session_uid] = inputs


def _get_preview_key(clip: MovieClip, source_frame: int, status: ClipStatus) -> object:
    """Return the inputs of the preview of `source_frame`, or None if its matte files should be displayed."""
    is_outdated = source_frame in status.changed or source_frame not in status.stored.solved
    has_new_prompts = source_frame in status.prompted and is_outdated
    has_new_shapes = status.record.shape_hash != status.stored.record.shape_hash
    has_new_settings = (status.change is Change.SETTINGS or has_new_shapes) and source_frame in status.stale
    if not (has_new_prompts or has_new_settings) or source_frame in status.locked:
        return None
    return (
        clip.session_uid,
        get_clip_info(clip),
        source_frame,
        compute_hash(list(status.record.names), status.record.order_hash, status.record.shape_hash),
        request_builder.get_track_settings(clip),
        request_builder.get_edge_settings(clip),
        tuple(request_builder.get_object_edges(clip, status.record).items()),
    )


def _get_trajectories_key(clip: MovieClip, source_frame: int, status: ClipStatus) -> object:
    """Return the inputs of the trajectories of `source_frame`, or None if none should be displayed."""
    is_enabled = get_tool_settings().trajectories and clip.vidseg.method == "CLASSIC"
    if is_enabled and source_frame in status.stored.tracked:
        return clip.session_uid, source_frame, status.record
    return None


def _start_frame_job(
    operation: Operation, key: object, clip: MovieClip, source_frame: int, store_result: Callable[[Any], None]
) -> None:
    """Run `operation` on `source_frame` as a silent job. `key` identifies its inputs."""

    def handle_result(result: Any) -> None:
        store_result(result)
        if operation is not Operation.PRECOMPUTE_FRAME:
            state.requested_keys.pop(operation.name, None)
        if scheduler.state.notice and scheduler.state.notice.is_silent:
            scheduler.set_notice(None)
        poll_edits()  # The user may have drawn another stroke while the job ran.

    def create_task() -> scheduler.Task:
        results = find_result_directory(clip) or ensure_result_directory(clip)
        shapes = shape_masks.list_shape_frames(
            clip, [source_frame] if operation is Operation.PREVIEW_FRAME else []
        )
        directory = Path(bpy.app.tempdir)  # The clip may not own the result directory.
        request = request_builder.build_request(
            clip, results.root, [shape.create_key(directory) for shape in shapes]
        )
        arguments = {"request": request, "frame": source_frame}
        return scheduler.Task(
            "Preparing",
            operation,
            arguments,
            handle_result,
            prepare=(lambda _: shape_masks.render_shape_frames(shapes, directory)) if shapes else None,
            uses_persistent_worker=True,
            is_silent=True,
        )

    _start_job_once(clip, operation.name, key, create_task)


def _start_job_once(
    clip: MovieClip, kind: str, key: object, create_task: Callable[[], scheduler.Task]
) -> None:
    """Start a job unless the last request of this `kind` had the same `key` and preferences."""
    key = key, get_preferences().python, get_resources()
    if state.requested_keys.get(kind) != key:
        state.requested_keys[kind] = key
        try:
            scheduler.start_job(replace(create_task(), owner_uid=clip.session_uid))
        except VidSegError as error:
            text = scheduler.format_error(error)
            scheduler.set_notice(scheduler.Notice(text, error, is_silent=True, owner_uid=clip.session_uid))


def _cache_preview(key: object, preview: Preview) -> None:
    state.previews[key] = preview
    byte_count = sum(matte.nbytes for matte in preview.mattes.values())
    while len(state.previews) > max(2, MAX_PREVIEW_CACHE_BYTES // max(byte_count, 1)):
        state.previews.popitem(last=False)


def _discard_previews(clip_uid: int, source_frame: int) -> None:
    for key, preview in list(state.previews.items()):
        if (preview.clip_uid, preview.source_frame) == (clip_uid, source_frame):
            del state.previews[key]


def _on_timer() -> float:
    try:
        poll_edits()
    except Exception:  # Blender unregisters a timer that raises, which would disable previews.
        traceback.print_exc()
    return POLL_INTERVAL_SECONDS


@handle_events("load_pre")
def _reset_state(*_: object) -> None:
    vars(state).update(vars(_PreviewState()))


def register() -> None:
    tracking_tasks.frame_written_listeners.append(_discard_previews)
    if not bpy.app.background:
        bpy.app.timers.register(_on_timer, first_interval=POLL_INTERVAL_SECONDS, persistent=True)


def unregister() -> None:
    tracking_tasks.frame_written_listeners.remove(_discard_previews)
    _reset_state()
    if bpy.app.timers.is_registered(_on_timer):
        bpy.app.timers.unregister(_on_timer)
