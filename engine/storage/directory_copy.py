"""Copying of a result directory. Standard library only, so Blender imports it."""

import os
import shutil
from pathlib import Path

from .ownership import OWNER_FILE_NAME
from .result_directory import WORK_DIRECTORY_NAME, ShotFolder

RESULT_NAMES = ("shot.json", WORK_DIRECTORY_NAME, "mattes", "labels", "regions", "exports")
# Entries of the work directory that are of no use to a copy. Where locks are mandatory, reading one fails.
SKIPPED_WORK_NAMES = ("cache", "locks", "partial", OWNER_FILE_NAME)


def copy_results(results: ShotFolder, target: Path, include_other_files: bool) -> None:
    """Copy `results` to the new directory `target`. `include_other_files` adds those that are not results."""
    layers = results.read().get("settings", {})
    skipped_paths = set(map(results.work_path, SKIPPED_WORK_NAMES))

    def copy_path(path: Path) -> None:
        # Permissions are not copied, so the copy of a read-only directory is writable.
        copied_path = target / path.relative_to(results.root)
        if path.is_dir():
            copied_path.mkdir()
            for child in set(path.iterdir()) - skipped_paths:
                copy_path(child)
        elif path.is_file():
            shutil.copyfile(path, copied_path)
            os.utime(copied_path, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))

    paths = list(results.root.glob("*"))
    target.mkdir(parents=True)
    for path in paths:
        # A style's extra layers are named LAYER_ink, LAYER_regions and LAYER_strokes.
        is_layer = path.name in layers or path.name.rpartition("_")[0] in layers
        if include_other_files or is_layer or path.name in RESULT_NAMES:
            copy_path(path)
