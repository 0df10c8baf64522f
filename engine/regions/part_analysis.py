"""Computation of one part of an analysis, scene by scene, with checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.concurrency import prefetch_map
from ..motion.scene_cuts import is_scene_cut
from .analysis_store import PartStore, PartSummary
from .constraints import RegionConstraints
from .mean_shift import RegionThresholds
from .motion_cache import MotionCache
from .region_table import MAX_REGION_ID
from .scene import SceneTracker

CHECKPOINT_INTERVAL_FRAMES = 10
PREFETCH_FRAMES = 2  # Frames whose motion is computed in the background.
# Added to the ids where the direction changes, so that the two directions assign different ids.
REVERSAL_ID_OFFSET = MAX_REGION_ID // 2


@dataclass(frozen=True)
class PartAnalyser:
    """Analyses the parts of one direction. Its frame numbers are the steps of those parts."""

    motion_cache: MotionCache
    constraints: RegionConstraints
    thresholds: RegionThresholds

    def start_scene(self, step: int, last_id: int = 0) -> SceneTracker:
        tracker = self._create_tracker(step, last_id)
        tracker.segment_first_frame()
        return tracker

    def analyse_part(
        self, store: PartStore, parent: PartStore | None, on_step: Callable[[int], None]
    ) -> None:
        """Compute the ids of `store`, resuming from a checkpoint if there is one.

        `on_step` is called with the number of frames analysed so far.
        """
        steps = store.part.steps
        if checkpoint := store.load_checkpoint():
            summary, stored_count, arrays = checkpoint
            tracker = SceneTracker.from_arrays(self.motion_cache, self.constraints, self.thresholds, arrays)
        else:
            summary, stored_count = PartSummary([steps[0]]), 0
            tracker = self._continue_scene(store, parent) if parent else self.start_scene(steps[0])
        remaining_steps = range(tracker.frame, steps.stop)
        with prefetch_map(
            partial(self._is_scene_end, steps), remaining_steps, PREFETCH_FRAMES
        ) as scene_end_flags:
            is_scene_end = next(scene_end_flags)
            while True:
                for step, ids in tracker.pop_finished_frames(flush=is_scene_end):
                    store.write_ids(step, ids)
                    stored_count = step - steps[0] + 1
                summary.merges += tracker.merges
                tracker.merges = []
                analysed_count = tracker.frame - steps[0] + 1
                if analysed_count == len(steps):
                    break
                if analysed_count % CHECKPOINT_INTERVAL_FRAMES == 0 and not is_scene_end:
                    store.save_checkpoint(summary, stored_count, tracker.to_arrays())
                on_step(analysed_count - bool(parent))
                is_scene_start = is_scene_end
                is_scene_end = next(scene_end_flags)
                if is_scene_start:
                    summary.scene_starts.append(tracker.frame + 1)
                    tracker = self.start_scene(tracker.frame + 1, int(tracker.table.last_id))
                else:
                    tracker.advance_frame(is_scene_end=is_scene_end)
        summary.last_id = int(tracker.table.last_id)
        summary.pinned_ids = tracker.table.ids[tracker.table.is_pinned].tolist()
        store.mark_complete(summary)
        on_step(len(store.part.frames))

    def _create_tracker(self, step: int, last_id: int) -> SceneTracker:
        return SceneTracker.create_empty(self.motion_cache, self.constraints, self.thresholds, step, last_id)

    def _continue_scene(self, store: PartStore, parent: PartStore) -> SceneTracker:
        """Return a tracker on the first step of `store`, with the regions that `parent` has on that frame."""
        step, sign = store.part.steps[0], store.part.direction * parent.part.direction
        ids = parent.read_ids(sign * step)
        last_id = parent.summary.last_id or int(np.max(ids, where=ids <= MAX_REGION_ID, initial=0))
        tracker = self._create_tracker(step, last_id + REVERSAL_ID_OFFSET * (sign < 0))
        tracker.adopt_regions(ids, parent.summary.pinned_ids)
        return tracker

    def _is_scene_end(self, steps: range, step: int) -> bool:
        """Return whether `step` is the last of its scene. If not, cache the motion to the next step."""
        if step == steps[-1] or is_scene_cut(
            self.motion_cache.get_grid_image(step), self.motion_cache.get_grid_image(step + 1)
        ):
            return True
        self.motion_cache.get_motion(step + 1)
        return False
