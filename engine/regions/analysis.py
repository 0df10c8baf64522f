"""Region analysis of a shot: computed per scene, stored once, and written at the plate's resolution.

In this module, `frame` is a source frame number. The scene tracker runs on *steps*, which are source frames
multiplied by the direction of the analysis.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ..core.arrays import Labels
from ..core.concurrency import prefetch_map
from ..core.hashing import compute_hash
from ..core.progress import Event, Progress, ignore_progress
from ..core.settings import Resources
from ..core.strokes import Stroke, check_strokes
from ..media.image_files import write_grey
from ..media.source_info import describe_source, open_source
from ..storage.disk_cache import DiskCache
from ..storage.manifest import SourceInfo
from ..storage.ownership import check_source
from ..storage.result_directory import ShotFolder
from .analysis_plan import (
    BACKWARD,
    FORWARD,
    Analysis,
    AnalysisPart,
    list_analyses,
    plan_analysis,
    store_plan,
)
from .analysis_store import PartStore, remove_idle_ids
from .constraints import RegionConstraints
from .inputs import RegionInputs
from .mean_shift import RegionThresholds
from .mode_filter import apply_mode_filter
from .motion_cache import MotionCache, ReversedMotionCache
from .part_analysis import PartAnalyser
from .refreshing_cache import RefreshingDiskCache
from .scene import confine_ids_to_objects
from .settings import RegionSettings

STAGE = "regions"
# In grid pixels. Removes the grid's stair steps when ids are upsampled to the plate's resolution.
UPSAMPLING_SIGMA_PIXELS = 0.65


class RegionAnalyser:
    """Computes, stores and writes the regions of one clip in one result directory.

    With `force`, it reuses no stored result.
    """

    def __init__(self, motion_cache: MotionCache, inputs: RegionInputs, force: bool) -> None:
        self.motion_cache = motion_cache
        self.inputs = inputs
        self.result_directory = inputs.results
        self.force = force
        grid_width, grid_height = motion_cache.grid_size
        thresholds = RegionThresholds.from_detail(inputs.settings.detail, grid_width * grid_height)
        self._part_analysers = {
            direction: PartAnalyser(cache, RegionConstraints(inputs, direction), thresholds)
            for direction, cache in ((FORWARD, motion_cache), (BACKWARD, ReversedMotionCache(motion_cache)))
        }
        self._stores: dict[str, PartStore] = {}

    def record_source(self, overwrite: bool) -> SourceInfo:
        """Store the plate as the result directory's source. `overwrite` allows it to replace another clip."""
        source = describe_source(self.motion_cache.plate, self.result_directory.root)
        with self.result_directory.edit_manifest() as manifest:
            check_source(manifest, source, overwrite)
            manifest.source = source
        return source

    def ensure_analysis(
        self, frames: range, progress: Progress, *, needs_stable_ids: bool = False
    ) -> Analysis:
        """Return a complete analysis that covers `frames`, reusing or continuing the stored ones.

        `needs_stable_ids` excludes those that change their ids at a dissolve within `frames`.
        """
        results, inputs = self.result_directory, self.inputs
        # Planning under the lock lets each of several concurrent runs continue those before it.
        with results.exclusive(f"regions {compute_hash(inputs.fingerprint, inputs.settings)}", progress):
            candidates = [
                analysis
                for analysis in list_analyses(inputs)
                if not (needs_stable_ids and analysis.has_dissolve_within(frames))
            ]
            analysis = plan_analysis(inputs, frames, candidates)
            for part in analysis.sort_parts():
                self._ensure_part(part, progress)
            if analysis not in candidates:
                store_plan(inputs, analysis)
                remove_idle_ids(results, analysis.frames)
        with results.edit_manifest() as manifest:
            manifest.region_settings = inputs.settings.to_json()
            manifest.region_progress = analysis.frames, self._list_scene_starts(analysis)
        return analysis

    def get_motion_cache(self, direction: int) -> MotionCache:
        return self._part_analysers[direction].motion_cache

    def read_ids(self, part: AnalysisPart, frame: int) -> Labels:
        """Return the region ids of `frame` on the grid. `part` is from the result of `ensure_analysis`."""
        return self._stores[part.name].read_ids(part.direction * frame)

    def is_scene_start(self, part: AnalysisPart, frame: int) -> bool:
        """Return whether `frame` is the first of a scene in the direction of `part`."""
        return part.direction * frame in self._stores[part.name].summary.scene_starts

    def segment_single_frame(self, frame: int) -> Labels:
        """Return the region ids of `frame` on the grid, treating it as the first frame of a scene."""
        _, ids = next(self._part_analysers[FORWARD].start_scene(frame).pop_finished_frames(flush=True))
        return ids

    def upsample_ids(self, ids: Labels, frame: int) -> Labels:
        """Return the grid's `ids` at the plate's resolution, with borders aligned to the image's edges."""
        size = self.motion_cache.plate_size
        if ids.shape != size[::-1]:
            image = self.motion_cache.plate.read(frame)
            ids = apply_mode_filter([ids], size, UPSAMPLING_SIGMA_PIXELS, guide=image).labels
        object_labels = self._part_analysers[FORWARD].constraints.get_object_labels(frame, size)
        return confine_ids_to_objects(ids, object_labels)

    def write_frame(self, analysis: Analysis, frame: int) -> None:
        path, part = self.result_directory.regions_path(frame), analysis.find_part(frame)
        if self.force or not self.result_directory.is_current(path, part.name):
            ids = self.upsample_ids(self.read_ids(part, frame), frame)
            with self.result_directory.writing(path, part.name) as temporary_path:
                write_grey(temporary_path, ids)

    def _ensure_part(self, part: AnalysisPart, progress: Progress) -> None:
        store = self._stores[part.name] = PartStore(self.result_directory, part)
        if self.force:
            store.remove_ids()
        if store.is_complete():
            store.mark_used()
            return
        self._part_analysers[part.direction].analyse_part(
            store,
            self._stores.get(part.parent),
            lambda analysed_count: progress(Event(STAGE, analysed_count, len(part.frames))),
        )

    def _list_scene_starts(self, analysis: Analysis) -> list[int]:
        """Return the first frame of `analysis`, and each frame that follows a scene cut."""
        frames_after_cuts = (
            step if part.direction == FORWARD else 1 - step
            for part in analysis.parts
            for step in self._stores[part.name].summary.scene_starts[1:]
        )
        return sorted({analysis.frames[0], *frames_after_cuts})


@contextmanager
def open_region_analyser(
    clip: str | Path,
    output_directory: str | Path,
    settings: RegionSettings,
    strokes: Sequence[Stroke],
    colorspace: str | None,
    resources: Resources,
    force: bool,
) -> Iterator[RegionAnalyser]:
    result_directory = ShotFolder(output_directory)
    with open_source(clip, result_directory, colorspace) as plate:
        check_strokes(strokes, plate.frames)
        cache_class = RefreshingDiskCache if force else DiskCache
        motion_cache = MotionCache(
            plate, cache_class(result_directory.work_path("cache"), resources.cache_mb)
        )
        inputs = RegionInputs(result_directory, plate.fingerprint, settings, tuple(strokes))
        yield RegionAnalyser(motion_cache, inputs, force)


def find_regions(
    clip: str | Path,
    out: str | Path,
    *,
    settings: RegionSettings | None = None,
    strokes: Sequence[Stroke] = (),
    frames: range | None = None,
    force: bool = False,
    overwrite: bool = False,
    colorspace: str | None = None,
    resources: Resources | None = None,
    progress: Progress = ignore_progress,
) -> ShotFolder:
    """Divide `clip` into regions that keep their ids over time, and write them to `out`/regions.

    Each of the `strokes` merges the regions that it crosses. Repeating the call resumes an interrupted run.
    `force` also recomputes current results. `overwrite` allows `out` to hold the results of another clip.
    """
    with open_region_analyser(
        clip, out, settings or RegionSettings(), strokes, colorspace, resources or Resources(), force
    ) as analyser:
        result_directory, plate = analyser.result_directory, analyser.motion_cache.plate
        frames = plate.check_frames(frames)
        result_directory.check_writable(map(result_directory.regions_path, frames))
        analyser.record_source(overwrite)
        analysis = analyser.ensure_analysis(frames, progress, needs_stable_ids=True)
        result_directory.remove_frames_beyond(plate.frames, result_directory.regions_path(0).parent)
        with prefetch_map(partial(analyser.write_frame, analysis), frames) as completed_writes:
            for written_count, _ in enumerate(completed_writes, 1):
                progress(Event("region maps", written_count, len(frames), frames[written_count - 1]))
        return result_directory
