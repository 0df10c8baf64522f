"""Factories of the tasks that update, lock, export and convert a clip's mattes."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from bpy.types import MovieClip

from ...engine.core.errors import InputError
from ...engine.core.frame_ranges import format_frames, group_into_ranges
from ...engine.core.progress import Event, Progress, ignore_progress
from ...engine.core.strokes import BACKGROUND
from ...engine.splines.shapes import Shapes
from ...engine.storage.result_directory import ShotFolder
from ...engine.worker.messages import Operation
from ..clip import prompt_order, request_builder, shape_masks
from ..clip.clip_info import find_clip_by_uid, get_clip_info
from ..results import compositor, masks, retiming
from ..results.directories import ensure_result_directory, find_result_directory
from ..results.status import ClipStatus, get_status, read_stored_results
from . import scheduler
from .scheduler import Task

# Called with the clip's session_uid and the source frame whenever the mattes of a frame are written.
frame_written_listeners: list[Callable[[int, int], None]] = []


def create_tracking_task(
    clip: MovieClip,
    frame_ranges: list[range],
    progress: Progress = ignore_progress,
    *,
    overwrite: bool = False,
    retrack: bool = False,
) -> Task:
    """Return a task that updates the mattes of `frame_ranges`, which are source frames."""
    check_trackable(clip)
    prompt_order.confirm_selections(clip)
    clip_uid, results = clip.session_uid, ensure_result_directory(clip)
    # All frames of the shapes are inputs of every run, so that a range leaves the other frames current.
    shape_masks.sync_shape_hashes(clip)
    shapes = shape_masks.list_shape_frames(clip, get_clip_info(clip).frames)
    shape_keys = [shape.create_key(results.work_path(shape_masks.DIRECTORY_NAME)) for shape in shapes]
    arguments = {
        "request": request_builder.build_request(clip, results.root, shape_keys),
        "spans": frame_ranges,
        "locked": request_builder.get_pending_locks(clip),
        "overwrite": overwrite,
        "retrack": retrack,
    }

    def render_shapes(current_arguments: dict[str, Any]) -> Iterator[Event]:
        directory = ShotFolder(current_arguments["request"].output_directory).work_path(
            shape_masks.DIRECTORY_NAME
        )
        yield from shape_masks.render_shape_frames(shapes, directory)
        shape_masks.remove_unused_images(shapes, directory)

    def report_progress(event: Event) -> None:
        progress(event)
        if event.frame is not None:
            for listener in frame_written_listeners:
                listener(clip_uid, event.frame)

    return Task(
        "Tracking",
        Operation.TRACK_RANGES,
        arguments,
        on_finish=lambda _: _load_results(clip_uid, has_stored_locks=True),
        on_progress=report_progress,
        prepare=render_shapes if shapes else None,
        on_stop=lambda: _load_results(clip_uid),
        recreate=lambda: create_tracking_task(
            _require_clip(clip_uid), frame_ranges, progress, overwrite=overwrite, retrack=retrack
        ),
        uses_persistent_worker=True,
        owner_uid=clip_uid,
    )


def create_update_task(clip: MovieClip, retrack: bool = False) -> Task:
    """Return a task that updates the frames that have mattes, and tracks no other frame."""
    _check_has_mattes(clip)
    return create_tracking_task(clip, group_into_ranges(read_stored_results(clip).tracked), retrack=retrack)


def create_lock_task(clip: MovieClip, locked: Collection[int] = (), unlocked: Collection[int] = ()) -> Task:
    """Return a task that locks the source frames `locked`, and unlocks `unlocked`."""
    _check_idle()
    clip_uid = clip.session_uid
    arguments = {
        "output_directory": ensure_result_directory(clip).root,
        "locked": request_builder.get_pending_locks(clip).difference(unlocked).union(locked),
        "unlocked": unlocked,
    }
    # The persistent worker runs its calls in order, so no later tracking can overtake the lock.
    return Task(
        "Locking",
        Operation.CHANGE_LOCKS,
        arguments,
        on_finish=lambda _: _load_results(clip_uid, has_stored_locks=True),
        uses_persistent_worker=True,
        owner_uid=clip_uid,
    )


def create_export_task(clip: MovieClip, format: str, output_path: Path | None) -> Task:
    """Return a task that exports the mattes as they are. Raise InputError if any is stale."""
    status, clip_uid = _get_current_status(clip), clip.session_uid
    has_renames = bool(status.record.find_renames(status.stored.record))
    arguments = _build_source_arguments(clip, is_write=has_renames or output_path is None)

    def finish_export(path: Path) -> str:
        _load_results(clip_uid)
        return f"Exported to {path}"

    arguments |= {"record": status.record, "format": format, "out": output_path}
    return Task(
        "Exporting",
        Operation.EXPORT_MATTES,
        arguments,
        finish_export,
        uses_persistent_worker=True,
        owner_uid=clip_uid,
    )


def create_mask_task(clip: MovieClip, name: str, tolerance: float | None) -> Task:
    """Return a task that fits a Mask to the mattes of the object `name`. Raise InputError if any is stale."""
    status, clip_uid = _get_current_status(clip), clip.session_uid
    uids = {name: uid for uid, name in status.record.names.items() if name.lower() != BACKGROUND}
    if name not in uids:
        raise InputError(f"the clip has no object {name!r} with strokes: use one of {list(uids)}")

    def build_mask(shapes: Shapes) -> str:
        retiming.sync_clip(current_clip := _require_clip(clip_uid))
        mask = masks.create_mask(current_clip, shapes)
        masks.show_mask(current_clip, mask)
        if not current_clip.library:
            current_clip.vidseg.fitted_tolerance = shapes.tolerance
        return f"Created the Mask {mask.name!r} with a tolerance of {shapes.tolerance:.2f} px"

    stored_name = status.record.get_stored_name(status.stored.record, uids[name])
    arguments = _build_source_arguments(clip, is_write=False)
    arguments |= {"name": name, "stored_name": stored_name, "tolerance": tolerance}
    return Task(
        "Making Mask",
        Operation.FIT_SHAPES,
        arguments,
        build_mask,
        pushes_undo=True,
        uses_persistent_worker=True,
        owner_uid=clip_uid,
    )


def create_rename_task(clip: MovieClip) -> Task:
    """Return a task that renames the matte files to the objects' current names."""
    clip_uid = clip.session_uid
    return Task(
        "Renaming",
        Operation.RENAME_OBJECTS,
        {
            "output_directory": ensure_result_directory(clip).root,
            "record": request_builder.build_record(clip),
        },
        on_finish=lambda _: _load_results(clip_uid),
        uses_persistent_worker=True,
        owner_uid=clip_uid,
        is_silent=True,
    )


def find_tracker_job() -> scheduler.Job | None:
    """Return the user-started job that runs in the persistent worker, if any."""
    return next(
        (job for job in scheduler.running_jobs if job.task.uses_persistent_worker and not job.task.is_silent),
        None,
    )


def check_trackable(clip: MovieClip) -> None:
    """Raise InputError if the tracker is busy, or if the clip or its strokes cannot be tracked."""
    _check_idle()
    get_clip_info(clip)
    if all(name.lower() == BACKGROUND for name in request_builder.build_record(clip).names.values()):
        raise InputError("no object has a stroke: press Add Object and draw on it")
    prompt_order.read_prompts(clip)


def _check_idle() -> None:
    if find_tracker_job():
        raise InputError("the tracker is busy: wait for it, or press Cancel")


def _check_has_mattes(clip: MovieClip) -> None:
    if not read_stored_results(clip).tracked:
        raise InputError("there are no mattes yet: draw on an object and press Segment")


def _get_current_status(clip: MovieClip) -> ClipStatus:
    """Return the status of `clip`. Raise InputError, naming the scene frames, if any matte is stale."""
    _check_idle()
    _check_has_mattes(clip)
    status = get_status(clip)
    if status.stale:
        frames = format_frames(list(map(get_clip_info(clip).get_scene_frame, status.stale)))
        cause = f" after a change to {status.change.value}" if status.change else ""
        raise InputError(f"the mattes of {frames} are stale{cause}: press Update Mattes first")
    return status


def _build_source_arguments(clip: MovieClip, is_write: bool) -> dict[str, Any]:
    """Return the paths of the clip and its results. `is_write` means that the task modifies the results."""
    results = ensure_result_directory(clip) if is_write else find_result_directory(clip)
    assert results
    return {"clip": get_clip_info(clip).path, "output_directory": results.root}


def _load_results(clip_uid: int, has_stored_locks: bool = False) -> None:
    if clip := find_clip_by_uid(clip_uid):
        if has_stored_locks:
            clip.vidseg.locked = ""
        compositor.load_mattes(clip)


def _require_clip(clip_uid: int) -> MovieClip:
    if (clip := find_clip_by_uid(clip_uid)) is None:
        raise InputError("the clip was deleted: open it again")
    return clip
