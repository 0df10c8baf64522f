"""The operations of a host that need no tracker. None of them computes a matte."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from .. import exports
from ..core.errors import InputError
from ..core.progress import Progress
from ..media.footage_files import FootageFiles
from ..splines.shapes import Shapes
from ..storage.matte_store import edit_mattes
from ..storage.prompt_record import PromptRecord
from ..storage.result_directory import ShotFolder


def change_locks(
    output_directory: Path, locked: Collection[int], unlocked: Collection[int], progress: Progress
) -> None:
    with edit_mattes(ShotFolder(output_directory), progress) as store:
        store.set_locks(locked, unlocked)
        store.save_state()


def rename_objects(output_directory: Path, record: PromptRecord, progress: Progress) -> None:
    """Give the stored objects the names that they have in `record`."""
    results = ShotFolder(output_directory)
    if record.find_renames(results.read_manifest().segmentation.record):
        with edit_mattes(results, progress) as store:
            store.rename_objects(record.find_renames(store.state.record), overwrite=True)


def export_mattes(
    clip: Path,
    output_directory: Path,
    record: PromptRecord,
    format: str,
    out: Path | None,
    progress: Progress,
) -> Path:
    rename_objects(output_directory, record, progress)
    _store_moved_clip(ShotFolder(output_directory), clip)
    return exports.export(output_directory, format, out=out, progress=progress)


def fit_shapes(
    clip: Path,
    output_directory: Path,
    name: str,
    stored_name: str,
    tolerance: float | None,
    progress: Progress,
) -> Shapes:
    """Return the splines of the object `name`, whose files have the name `stored_name`."""
    from ..exports.matte_source import open_matte_source

    _store_moved_clip(ShotFolder(output_directory), clip)
    source = open_matte_source(output_directory, None, needs_plate=True)
    assert source.plate
    with source.plate:
        return replace(source.fit_shapes(stored_name, tolerance, progress), object_name=name)


def _store_moved_clip(results: ShotFolder, clip: Path) -> None:
    """Store the path `clip` if the stored path no longer has the footage of `results`, and `clip` has."""
    from ..media.source_info import describe_source, open_source

    stored_path, colorspace = results.source()
    if not _has_stored_footage(results, stored_path) and _has_stored_footage(results, clip):
        with open_source(clip, results, colorspace) as plate, results.edit_manifest() as manifest:
            manifest.source = describe_source(plate, results.root)


def _has_stored_footage(results: ShotFolder, clip: Path) -> bool:
    source = results.read_manifest().source
    try:
        return source is not None and FootageFiles(clip).matches_source(source)
    except InputError:
        return False
