"""The solved, stale and uncertain source frames of a segmentation run, as stored in the manifest."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import filterfalse

from ..core.hashing import compute_hash
from ..storage.manifest import SourceInfo
from ..storage.matte_store import MatteStore
from ..storage.ownership import check_source
from .staleness import Change, SegmentationInputs, find_change

SAVE_INTERVAL_SECONDS = 0.5
MAX_UNCERTAIN_FRAMES = 10
MIN_UNCERTAINTY = 0.02
SUPPRESSION_RADIUS_FRAMES = 1  # Frames this close show the same damage.


class SegmentationStatus:
    """The state of a run on the source frames `frames`.

    Nothing is saved before `begin_run`, so a run that fails earlier leaves the results unchanged.
    """

    def __init__(
        self, store: MatteStore, source: SourceInfo, inputs: SegmentationInputs, frames: range
    ) -> None:
        self._store, self._source, self._inputs, self._frames = store, source, inputs, frames
        self._previous = store.results.read_manifest()
        self.state = store.state
        self.has_begun = False
        self._has_new_mattes = False
        self._save_time = 0.0

    def plan_run(
        self, locked: Collection[int], unlocked: Collection[int], overwrite: bool, retrack: bool
    ) -> None:
        """Apply the inputs and the locks in memory. Raise InputError if the run would lose results."""
        store, state, inputs = self._store, self.state, self._inputs
        objects = list(inputs.objects or ())
        check_source(self._previous, self._source, overwrite)
        if not overwrite:
            store.check_dropped_objects(objects)
        change = find_change(self._previous, inputs)
        store.lock_painted_frames(
            state.tracked.union(self._frames) if change or retrack else self._frames, objects
        )
        store.set_locks(locked, unlocked)
        store.objects = objects
        state.solved, state.stale = (
            frozenset(filter(self._source.frames.__contains__, frames))
            for frames in (state.solved, state.stale)
        )
        store.mark_stale(state.tracked if change or retrack else filterfalse(store.is_complete, self._frames))
        state.generation += retrack
        if inputs.record:
            state.record = inputs.record
        elif change is Change.FOOTAGE or state.prompt_hash != inputs.prompt_hash:
            state.record = replace(state.record, checksums={})
        state.fingerprint, state.prompt_hash = self._source.fingerprint, inputs.prompt_hash or ""
        store.check_writable(self._frames)
        store.results.check_writable(map(store.results.labels_path, self._frames))

    def needs_masks(self, frame: int) -> bool:
        """Return whether `frame` has a matte that must be computed or checked against its tracks."""
        if frame in self.state.locked:
            return not self._store.is_complete(frame)
        return frame not in self.state.solved

    def begin_run(self, keyframes: Iterable[int]) -> None:
        store, results = self._store, self._store.results
        self.state.keyframes = tuple(sorted(keyframes))
        with results.edit_manifest() as manifest:
            manifest.source = self._source
            manifest.track_settings = self._inputs.track_settings
            manifest.edge_settings = self._inputs.edge_settings
            store.save_state()
        self.has_begun = True
        store.archive_unused_mattes(self._previous.objects, self._source.frames)
        store.restore_archived_mattes(self.state.tracked.union(self._frames))
        results.remove_frames_beyond(self._source.frames, results.labels_path(0).parent)

    def mark_solved(self, frame: int, is_written: bool = False) -> None:
        state, checksum = self.state, self._store.compute_checksum(frame)
        self._has_new_mattes |= is_written or state.checksums.get(frame, checksum) != checksum
        state.checksums[frame] = checksum
        if frame not in state.solved:
            state.solved, state.stale = state.solved | {frame}, state.stale - {frame}
        if time.monotonic() > self._save_time + SAVE_INTERVAL_SECONDS:
            self.save_progress()

    def rank_frames(self, uncertainties: Mapping[int, float]) -> None:
        """Record the most uncertain frames, with non-maximum suppression in time."""
        ranked_frames: list[int] = []
        for frame in sorted(uncertainties, key=lambda frame: -uncertainties[frame]):
            if uncertainties[frame] < MIN_UNCERTAINTY or len(ranked_frames) == MAX_UNCERTAIN_FRAMES:
                break
            if all(abs(frame - ranked_frame) > SUPPRESSION_RADIUS_FRAMES for ranked_frame in ranked_frames):
                ranked_frames.append(frame)
        self.state.uncertain_frames = tuple(ranked_frames)

    def save_progress(self) -> None:
        if self._has_new_mattes:
            self.state.input_hash = compute_hash(self._store.objects, sorted(self.state.checksums.items()))
        self._store.save_state()
        self._save_time = time.monotonic()
