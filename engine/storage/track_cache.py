"""Removal of stored tracks. Each subdirectory of `.vidseg/tracks` is one opaque entry."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from .result_directory import ShotFolder

TRACKS_DIRECTORY_NAME = "tracks"


def evict_tracks(results: ShotFolder, used_names: Collection[str], limit_mb: float) -> None:
    """Delete the least recently used entries outside `used_names`, until the others fit in `limit_mb`."""
    unused_entries = []
    for directory in _list_entries(results):
        if directory.name in used_names:
            os.utime(directory)
        else:
            unused_entries.append(directory)
    total_bytes = 0
    for directory in sorted(unused_entries, key=lambda entry: entry.stat().st_mtime_ns, reverse=True):
        entry_bytes = sum(path.stat().st_size for path in directory.rglob("*"))
        if total_bytes + entry_bytes > limit_mb * 2**20:
            _remove_entry(results, directory)
        else:
            total_bytes += entry_bytes


def remove_all_tracks(results: ShotFolder) -> None:
    for directory in _list_entries(results):
        _remove_entry(results, directory)


def _list_entries(results: ShotFolder) -> list[Path]:
    return [path for path in results.work_path(TRACKS_DIRECTORY_NAME).glob("*") if path.is_dir()]


def _remove_entry(results: ShotFolder, directory: Path) -> None:
    """Move the entry away before deleting it, so that a killed run leaves no incomplete entry."""
    deleted_directory = results.work_path("deleted track")
    shutil.rmtree(deleted_directory, ignore_errors=True)
    shutil.rmtree(directory.rename(deleted_directory))
