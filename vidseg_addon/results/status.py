"""The state of each frame of a clip: prompted, solved, stale, locked or uncertain."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import bpy
from bpy.types import MovieClip

from ...engine.core.errors import InputError, VidSegError
from ...engine.media.footage_files import FootageFiles
from ...engine.storage.manifest import Manifest
from ...engine.storage.prompt_record import PromptRecord
from ...engine.storage.result_directory import ShotFolder
from ...engine.tracking import staleness
from ..clip import request_builder, shape_masks
from ..clip.clip_info import get_clip_info
from .directories import find_result_directory

# A clip can have thousands of files on a network drive, so the interface does not list them on each redraw.
MIN_SCAN_INTERVAL_SECONDS = 1.0
MAX_SCAN_TIME_FRACTION = 0.02

_footage_scans: dict[Path, tuple[float, FootageFiles]] = {}  # The expiry time and the files, by clip path.


@dataclass(frozen=True)
class StoredResults:
    """The content of a result directory's manifest."""

    manifest: Manifest = field(default_factory=Manifest)

    @property
    def record(self) -> PromptRecord:
        return self.manifest.segmentation.record

    @property
    def objects(self) -> list[str]:
        return [entry.name for entry in self.manifest.objects]

    @property
    def solved(self) -> frozenset[int]:
        return self.manifest.segmentation.solved

    @property
    def tracked(self) -> frozenset[int]:
        return self.manifest.segmentation.tracked

    @property
    def input_hash(self) -> str:
        """A value that changes whenever a matte does."""
        return self.manifest.segmentation.input_hash


@dataclass(frozen=True)
class ClipStatus:
    """Sets of source frames. The next run can change the mattes of `stale` frames; `solved` are current."""

    record: PromptRecord
    stored: StoredResults
    prompted: frozenset[int]  # Have a stroke or a Mask key.
    changed: frozenset[int]  # Their prompts have changed since the last run.
    solved: frozenset[int]
    stale: frozenset[int]
    locked: frozenset[int]
    uncertain_frames: tuple[int, ...]  # The most uncertain first.
    change: staleness.Change | None


def read_stored_results(clip: MovieClip) -> StoredResults:
    results = find_result_directory(clip)
    if results is None:
        return StoredResults()
    return _load_stored_results(results.root, get_file_version(results.root / "shot.json"))


def get_status(clip: MovieClip) -> ClipStatus:
    if bpy.app.background:  # In the interface, a timer does this after each edit of a Mask.
        shape_masks.sync_shape_hashes(clip)
    record, stored = request_builder.build_record(clip), read_stored_results(clip)
    manifest, state = stored.manifest, stored.manifest.segmentation
    inputs = staleness.SegmentationInputs(
        _get_fingerprint(clip, manifest) if stored.tracked else None,
        request_builder.get_track_settings(clip),
        request_builder.get_edge_settings(clip),
        record=record,
        object_edges=request_builder.get_object_edges(clip, record),
    )
    change = staleness.find_change(manifest, inputs)
    pending_locks = request_builder.get_pending_locks(clip)
    stale = staleness.find_stale_frames(manifest, change, pending_locks)
    prompted, locked = frozenset(record.get_frames()), state.locked | pending_locks
    return ClipStatus(
        record=record,
        stored=stored,
        prompted=prompted,
        changed=frozenset(record.find_changed_frames(stored.record)),
        solved=stored.tracked - stale,
        stale=stale,
        locked=locked,
        uncertain_frames=tuple(frame for frame in state.uncertain_frames if frame not in prompted | locked),
        change=change,
    )


def get_file_version(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file `path` is replaced, or None if it does not exist."""
    with suppress(OSError):
        file_status = path.stat()
        return file_status.st_mtime_ns, file_status.st_size, file_status.st_ino
    return None


@lru_cache(maxsize=8)
def _load_stored_results(root: Path, file_version: object) -> StoredResults:
    """Read the result directory `root`. `file_version` only serves as the cache key."""
    try:
        return StoredResults(ShotFolder(root).read_manifest())
    except (VidSegError, OSError):  # The next run reports the error.
        return StoredResults()


def _get_fingerprint(clip: MovieClip, manifest: Manifest) -> str:
    clip_info = get_clip_info(clip)
    try:
        return staleness.get_host_fingerprint(manifest, _scan_footage(clip_info.path), clip_info.colorspace)
    except InputError:  # A file is missing or is being written. The next run reports the error.
        _footage_scans.pop(clip_info.path, None)
        return ""


def _scan_footage(path: Path) -> FootageFiles:
    start_time = time.monotonic()
    if bpy.app.background or path not in _footage_scans or start_time > _footage_scans[path][0]:
        files = FootageFiles(path)
        interval = max(MIN_SCAN_INTERVAL_SECONDS, (time.monotonic() - start_time) / MAX_SCAN_TIME_FRACTION)
        _footage_scans[path] = start_time + interval, files
    return _footage_scans[path][1]
