"""The entry point of tracking: segmentation of a clip into mattes from strokes and masks."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from ..core.arrays import Floats, Grey
from ..core.concurrency import prefetch_map
from ..core.frame_ranges import format_frames
from ..core.hashing import compute_hash
from ..core.progress import Event, Progress, ignore_progress
from ..core.settings import EdgeSettings, Resources, TrackSettings
from ..core.strokes import Stroke, normalize_object_name
from ..media.colour import convert_to_integer
from ..media.source_info import describe_source, open_source
from ..models.model_spec import DEFAULT_MODEL, ModelSpec
from ..storage.manifest import ShotObject
from ..storage.matte_store import edit_mattes
from ..storage.prompt_record import PromptRecord
from ..storage.result_directory import ShotFolder
from ..storage.track_cache import evict_tracks, remove_all_tracks
from .matte_writer import MatteComputer, MatteWriter
from .prompt_loading import MaskKey, check_objects, compute_prompt_hash, load_prompts
from .prompts import FramePrompts, Prompt, group_prompts_by_frame
from .propagation_pass import TrackContext
from .segmentation_status import SegmentationStatus
from .shot_tracks import ShotTracks
from .staleness import SegmentationInputs
from .track_files import TrackFiles
from .tracker import Tracker
from .unique_frames import UniqueFrames
from .version_1 import has_version_1_prompts

MAX_PENDING_FRAMES = 12  # Bounds the memory of frames that are tracked but not yet written.


class Segmenter:
    """Segments one clip into one result directory, caching the model and recent images between calls.

    The frames that its public methods take are source frames. `object_edges` replace `edges` for the objects
    that they name.
    """

    def __init__(
        self,
        clip: str | Path,
        out: str | Path,
        *,
        colorspace: str | None = None,
        settings: TrackSettings | None = None,
        edges: EdgeSettings | None = None,
        object_edges: Mapping[str, EdgeSettings] | None = None,
        resources: Resources | None = None,
        model: ModelSpec = DEFAULT_MODEL,
    ) -> None:
        self.settings, self.edges = settings or TrackSettings(), edges or EdgeSettings()
        self.object_edges = {
            normalize_object_name(name): entry for name, entry in (object_edges or {}).items()
        }
        self.resources = resources or Resources()
        self._model = model
        self.folder = ShotFolder(out)
        self.plate = open_source(clip, self.folder, colorspace)
        self.unique_frames = UniqueFrames(self.plate)
        self._track_files = TrackFiles(self.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.plate.close()

    @cached_property
    def tracker(self) -> Tracker:
        if self.settings.method == "classic":
            from .classic.tracker import ClassicTracker

            return ClassicTracker(self.unique_frames, self.folder, self.resources)
        from .learned.tracker import LearnedTracker

        return LearnedTracker(self.unique_frames, self._model, self.settings.quality, self.resources)

    def warm(
        self,
        frame: int,
        strokes: Sequence[Stroke] = (),
        masks: Sequence[MaskKey] = (),
        progress: Progress = ignore_progress,
    ) -> None:
        """Fill the caches that the next stroke on `frame` needs, to reduce its latency."""
        frame_index = self._get_frame_index(frame)
        objects, prompts = self._load_prompts(strokes, masks)
        known_masks = self._open_tracks(objects, prompts, progress).get_known_masks(frame_index).masks
        self.tracker.precompute_frame(frame_index, list(known_masks.values()), progress)

    def preview(
        self,
        frame: int,
        strokes: Sequence[Stroke],
        masks: Sequence[MaskKey] = (),
        progress: Progress = ignore_progress,
    ) -> dict[str, Grey]:
        """Return the mattes that `run` will write for `frame`, as uint8, by object name. Write nothing.

        An object that has a prompt on `frame` is tracked up to it. Any other is empty until it is tracked.
        """
        frame_index = self._get_frame_index(frame)
        objects, prompts = self._load_prompts(strokes, masks)
        prompted_indices = {
            entry.index
            for entry in objects
            for prompt in prompts
            if prompt.frame_index == frame_index
            and not prompt.shape
            and prompt.object_index in (0, entry.index)
            and prompt.applies_to(entry.index, entry.independent)
        }
        tracks = self._open_tracks(objects, prompts, progress)
        computer = MatteComputer(self.unique_frames, objects, self._group_prompts(prompts), self.edges)
        try:
            masks_by_frame = {
                index: tracks.get_known_masks(index, prompted_indices)
                for index in computer.get_required_indices(frame)
            }
        finally:
            tracks.context.save_progress()
            self._track_files.discard_deferred_files(tracks.context.stores)
        mattes = computer.compute_mattes(frame, masks_by_frame)
        return {entry.name: convert_to_integer(mattes[entry.index], np.uint8) for entry in objects}

    def trajectories(
        self, frame: int, strokes: Sequence[Stroke], masks: Sequence[MaskKey] = ()
    ) -> tuple[Floats, dict[str, Floats]]:
        """Return the classic method's trajectory points on `frame`, and their likelihoods by object name.

        The points are (N, 2), from 0 to 1 on each axis. The likelihoods are (N,).
        """
        from .classic.tracker import ClassicTracker

        objects, prompts = self._load_prompts(strokes, masks)
        tracker = self.tracker
        if not isinstance(tracker, ClassicTracker):
            tracker = ClassicTracker(self.unique_frames, self.folder, self.resources)
        tracks = self._open_tracks(objects, prompts, ignore_progress)
        frame_index, prompts_by_frame = (
            self._get_frame_index(frame),
            _select_keyframes(self._group_prompts(prompts)),
        )
        points, likelihoods = tracker.compute_likelihoods(
            frame_index, prompts_by_frame, tracks.get_known_masks
        )
        likelihoods_by_name = {
            entry.name: likelihoods[entry.index] for entry in objects if entry.index in likelihoods
        }
        return points, likelihoods_by_name

    def rename(self, names: Mapping[str, str], *, overwrite: bool = False) -> None:
        """Rename objects and their matte files, all or none. `names` maps old names to new names.

        With `overwrite`, a new name may be that of another object, which is then dropped.
        """
        with edit_mattes(self.folder) as store:
            store.rename_objects(names, overwrite)
        new_names = {old_name: normalize_object_name(new_name) for old_name, new_name in names.items()}
        self.object_edges = {
            new_names.get(name, name): edges
            for name, edges in self.object_edges.items()
            if name in new_names or name not in new_names.values()
        }

    def run(
        self,
        strokes: Sequence[Stroke] = (),
        masks: Sequence[MaskKey] = (),
        *,
        frames: range | None = None,
        locked: Collection[int] = (),
        unlocked: Collection[int] = (),
        overwrite: bool = False,
        retrack: bool = False,
        record: PromptRecord | None = None,
        progress: Progress = ignore_progress,
    ) -> ShotFolder:
        """Bring the mattes of `frames` up to date, except those that are locked.

        `locked` frames are added to the stored locks, and `unlocked` frames are removed. `overwrite` allows
        the run to replace another clip's results and to drop objects. `retrack` discards the stored tracks.
        `record` is an interactive host's description of `strokes` and `masks`.
        """
        frames = self.plate.check_frames(frames)
        objects, prompts = self._load_prompts(strokes, masks)
        check_objects(objects, self.settings.independent, self.object_edges)
        prompts_by_frame = self._group_prompts(prompts)
        prompt_hash = compute_hash(compute_prompt_hash(strokes, masks, objects), self._model.sha256)
        tracked_frames = filter(
            self.plate.frames.__contains__, self.folder.read_manifest().segmentation.tracked
        )
        is_version_1 = has_version_1_prompts(
            self.folder, prompts, set(map(self._get_frame_index, tracked_frames))
        )
        inputs = SegmentationInputs(
            self.plate.fingerprint,
            self.settings,
            self.edges,
            objects,
            prompt_hash,
            record,
            is_version_1,
            self.object_edges,
        )
        computer = MatteComputer(self.unique_frames, objects, prompts_by_frame, self.edges)
        if retrack or not self.folder.read():
            self.tracker.load_resources(progress)  # Fail on a missing model before changing the directory.
        with edit_mattes(self.folder, progress) as store:
            status = SegmentationStatus(store, describe_source(self.plate, self.folder.root), inputs, frames)
            status.plan_run(locked, unlocked, overwrite, retrack)
            writer = MatteWriter(computer, store)
            if kept_frames := status.state.outdated.intersection(frames):
                for frame in kept_frames:
                    writer.read_locked_mattes(frame)  # Reject an unusable matte before anything changes.
                progress(Event("segment", note=f"keeping the locked mattes of {format_frames(kept_frames)}"))
            if retrack:
                remove_all_tracks(self.folder)
                self._track_files.discard_deferred_files()
            # Only these frames use the tracks, so a solved frame stays valid whatever becomes of them.
            pending_frames = set(filter(status.needs_masks, frames))
            tracks = self._open_tracks(objects, prompts, progress)
            start_index = next(
                (entry for entry in prompts[::-1] if entry.is_tracked), prompts[-1]
            ).frame_index
            keyframe_indices = _select_keyframes(prompts_by_frame).keys()
            ordered_frames = _sort_by_tracking_order(frames, self.unique_frames.get_source_frame(start_index))
            with self._track_files.enable_writing():
                try:
                    if pending_frames:  # Fail on a missing model before the manifest changes.
                        tracks.compute_masks_hash(start_index)
                    status.begin_run(map(self.unique_frames.get_source_frame, keyframe_indices))
                    _write_frames(ordered_frames, pending_frames, tracks, writer, status, progress)
                    if pending_frames:
                        self._update_status(status, tracks, writer, keyframe_indices)
                        evict_tracks(self.folder, tracks.context.stores, self.resources.cache_mb)
                except BaseException:
                    with suppress(OSError):  # Report the original error, not a failure to save.
                        _save_progress(tracks, status)
                    raise
                _save_progress(tracks, status)
        return self.folder

    def _update_status(
        self,
        status: SegmentationStatus,
        tracks: ShotTracks,
        writer: MatteWriter,
        keyframe_indices: Collection[int],
    ) -> None:
        """Mark stale frames as solved if their files are still current, and rank frames by uncertainty."""
        for source_frame in sorted(status.state.stale):
            if writer.is_current(
                source_frame, writer.compute_frame_hash(source_frame, tracks.find_masks_hash)
            ):
                status.mark_solved(source_frame)
        scores = tracks.find_uncertainties(sorted(set(map(self._get_frame_index, status.state.solved))))
        uncertainties = {
            self.unique_frames.get_source_frame(frame_index): score
            for frame_index, score in scores.items()
            if frame_index not in keyframe_indices
        }
        status.rank_frames(uncertainties)

    def _load_prompts(
        self, strokes: Sequence[Stroke], masks: Sequence[MaskKey]
    ) -> tuple[list[ShotObject], list[Prompt]]:
        objects, prompts = load_prompts(self.unique_frames, strokes, masks, self.settings.independent)
        own_edges = {name: edges for name, edges in self.object_edges.items() if edges != self.edges}
        return [replace(entry, edges=own_edges.get(entry.name)) for entry in objects], prompts

    def _get_frame_index(self, source_frame: int) -> int:
        return self.unique_frames.get_index(self.plate.get_first_duplicate(source_frame))

    def _group_prompts(self, prompts: Sequence[Prompt]) -> dict[int, FramePrompts]:
        return group_prompts_by_frame(prompts, self.unique_frames.box)

    def _open_tracks(
        self, objects: Sequence[ShotObject], prompts: Sequence[Prompt], progress: Progress
    ) -> ShotTracks:
        method_keys = [self.settings.quality, self._model.sha256] if self.settings.method == "learned" else []
        base_hash = compute_hash(self.plate.fingerprint, self.settings.method, method_keys)
        context = TrackContext(self.unique_frames, self.tracker, self._track_files, progress)
        return ShotTracks(context, base_hash, objects, prompts)


def segment(
    clip: str | Path,
    out: str | Path,
    strokes: Sequence[Stroke] = (),
    masks: Sequence[MaskKey] = (),
    *,
    frames: range | None = None,
    locked: Collection[int] = (),
    unlocked: Collection[int] = (),
    overwrite: bool = False,
    retrack: bool = False,
    colorspace: str | None = None,
    settings: TrackSettings | None = None,
    edges: EdgeSettings | None = None,
    object_edges: Mapping[str, EdgeSettings] | None = None,
    resources: Resources | None = None,
    progress: Progress = ignore_progress,
) -> ShotFolder:
    """Write mattes for `strokes` and `masks` to the directory `out`, reusing the results that it holds."""
    with Segmenter(
        clip,
        out,
        colorspace=colorspace,
        settings=settings,
        edges=edges,
        object_edges=object_edges,
        resources=resources,
    ) as segmenter:
        return segmenter.run(
            strokes,
            masks,
            frames=frames,
            locked=locked,
            unlocked=unlocked,
            overwrite=overwrite,
            retrack=retrack,
            progress=progress,
        )


def _select_keyframes(prompts_by_frame: Mapping[int, FramePrompts]) -> dict[int, FramePrompts]:
    return {
        index: frame_prompts for index, frame_prompts in prompts_by_frame.items() if frame_prompts.is_keyframe
    }


def _sort_by_tracking_order(source_frames: range, start_frame: int) -> list[int]:
    """Sort `source_frames` forwards from `start_frame`, and then backwards from it."""
    return sorted(source_frames, key=lambda frame: (frame < start_frame, abs(frame - start_frame)))


def _write_frames(
    source_frames: Sequence[int],
    pending_frames: Collection[int],
    tracks: ShotTracks,
    writer: MatteWriter,
    status: SegmentationStatus,
    progress: Progress,
) -> None:
    """Track `pending_frames` on this thread, while worker threads write the files of `source_frames`."""
    jobs = _iterate_write_jobs(source_frames, pending_frames, tracks, writer)
    with prefetch_map(lambda job: job(), jobs, max_pending=MAX_PENDING_FRAMES) as written_frames:
        for done_count, (source_frame, written_frame) in enumerate(
            zip(source_frames, written_frames, strict=True), 1
        ):
            status.mark_solved(source_frame, is_written=written_frame is not None)
            progress(Event("segment", done_count, len(source_frames), written_frame))


def _iterate_write_jobs(
    source_frames: Sequence[int], pending_frames: Collection[int], tracks: ShotTracks, writer: MatteWriter
) -> Iterator[Callable[[], int | None]]:
    """Track each frame and yield its write job, which returns the frame, or None if it was current."""
    for source_frame in source_frames:
        if source_frame not in pending_frames:
            yield partial(writer.repair_labels, source_frame)
            continue
        input_hash = writer.compute_frame_hash(source_frame, tracks.compute_masks_hash)
        assert input_hash
        if writer.is_current(source_frame, input_hash):
            yield lambda: None
        else:
            frame_indices = writer.computer.get_required_indices(source_frame)
            masks_by_frame = {frame_index: tracks.track_frame(frame_index) for frame_index in frame_indices}
            yield partial(writer.write_frame, source_frame, masks_by_frame, input_hash)


def _save_progress(tracks: ShotTracks, status: SegmentationStatus) -> None:
    tracks.context.save_progress()
    if status.has_begun:
        status.save_progress()
