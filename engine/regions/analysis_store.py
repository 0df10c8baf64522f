"""Storage of region ids at grid resolution. All styles share it, in the result directory's `.vidseg`."""

import json
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.arrays import Labels
from ..core.errors import InputError
from ..media.image_files import read_grey, write_grey
from ..storage.atomic_write import write_atomically
from ..storage.disk_cache import Arrays
from ..storage.result_directory import ShotFolder
from .analysis_plan import SUMMARY_FILE_NAME, AnalysisPart, list_entries
from .scene import RegionMerge

CHECKPOINT_FILE_NAME = "checkpoint.npz"
# The ids of a part that a newer analysis overlaps are deleted once no run has used them for this long.
MAX_IDLE_SECONDS = 24 * 3600


@dataclass
class PartSummary:
    """The first step of each scene, and the merges from strokes in the order they were applied.

    A continuation of the part assigns the ids after `last_id`, and does not split the regions `pinned_ids`.
    """

    scene_starts: list[int]
    merges: list[RegionMerge] = field(default_factory=list)
    last_id: int = 0
    pinned_ids: list[int] = field(default_factory=list)

    def to_text(self) -> str:
        merges = [[merge.old_id, merge.new_id, merge.first_frame, merge.last_frame] for merge in self.merges]
        stored = {"scenes": self.scene_starts, "merges": merges}
        return json.dumps(stored | {"last_id": self.last_id, "pinned": self.pinned_ids})

    @staticmethod
    def from_text(text: str) -> "PartSummary":
        stored = json.loads(text)
        merges = [RegionMerge(*merge) for merge in stored["merges"]]
        return PartSummary(stored["scenes"], merges, stored.get("last_id", 0), stored.get("pinned", []))


class PartStore:
    """The stored region ids of the steps of `part`."""

    def __init__(self, result_directory: ShotFolder, part: AnalysisPart) -> None:
        self.part = part
        self._directory = result_directory.work_path("regions", part.name)
        self._partial_path = self._directory / "partial"
        self._summary_path = self._directory / SUMMARY_FILE_NAME
        self._checkpoint_path = self._directory / CHECKPOINT_FILE_NAME

    @cached_property
    def summary(self) -> PartSummary:
        return self._read_summary()

    def is_complete(self) -> bool:
        """Return whether the summary and all ids are stored and intact."""
        with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
            steps = self.part.steps
            return steps[0] in self._read_summary().scene_starts and self._has_steps(steps)
        return False

    def read_ids(self, step: int) -> Labels:
        """Return (H, W) uint16 ids on the grid. A merge also applies to the steps before its stroke."""
        ids = read_grey(self._get_ids_path(step))
        for merge in self.summary.merges:
            if merge.first_frame <= step <= merge.last_frame:
                ids[ids == merge.old_id] = merge.new_id
        return ids

    def write_ids(self, step: int, ids: Labels) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(self._get_ids_path(step), self._partial_path) as temporary_path:
            write_grey(temporary_path, ids)

    def remove_ids(self) -> None:
        _remove_ids(self._directory)

    def save_checkpoint(self, summary: PartSummary, stored_count: int, tracker_arrays: Arrays) -> None:
        """Record that the first `stored_count` steps are written, and the state that the rest start from."""
        self._directory.mkdir(parents=True, exist_ok=True)
        with (
            write_atomically(self._checkpoint_path, self._partial_path) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            np.savez(
                file, allow_pickle=False, summary=summary.to_text(), finished=stored_count, **tracker_arrays
            )

    def load_checkpoint(self) -> tuple[PartSummary, int, Arrays] | None:
        """Return the arguments of the last `save_checkpoint`, or None if there is no usable checkpoint."""
        try:
            with self._checkpoint_path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            return None
        stored_count = int(arrays["finished"])
        if not self._has_steps(self.part.steps[:stored_count]):
            return None
        return PartSummary.from_text(str(arrays["summary"])), stored_count, arrays

    def mark_complete(self, summary: PartSummary) -> None:
        with write_atomically(self._summary_path, self._partial_path) as temporary_path:
            temporary_path.write_text(summary.to_text())
        self._checkpoint_path.unlink(missing_ok=True)

    def mark_used(self) -> None:
        self._summary_path.touch()

    def _read_summary(self) -> PartSummary:
        return PartSummary.from_text(self._summary_path.read_text())

    def _get_ids_path(self, step: int) -> Path:
        return self._directory / f"{step}.png"

    def _has_steps(self, steps: range) -> bool:
        try:
            return all(read_grey(self._get_ids_path(step)).size for step in steps)
        except (FileNotFoundError, InputError):
            return False


def remove_idle_ids(result_directory: ShotFolder, frames: range) -> None:
    """Delete the ids of the idle parts that overlap `frames`."""
    for path, part_frames, _ in list_entries(result_directory):
        if path.is_dir() and part_frames.start < frames.stop and frames.start < part_frames.stop:
            last_used_time = max(entry.stat().st_mtime for entry in (path, *path.glob(SUMMARY_FILE_NAME)))
            if time.time() - last_used_time > MAX_IDLE_SECONDS:
                _remove_ids(path)


def _remove_ids(directory: Path) -> None:
    """Delete a part's ids and checkpoint. Its summary stays, so frames stylized from it stay current."""
    for path in (directory / CHECKPOINT_FILE_NAME, *directory.glob("*.png")):
        path.unlink(missing_ok=True)
