"""The relation between a plate and the description of it that a result directory stores."""

import os
from contextlib import ExitStack
from pathlib import Path

from ..storage.manifest import SourceInfo
from ..storage.result_directory import ShotFolder, make_absolute
from .footage_files import FootageFiles, create_changed_error
from .plate import Plate
from .plate_factory import open_plate


def open_source(clip: str | Path, results: ShotFolder, colorspace: str | None = None) -> Plate:
    """Open `clip` for use with `results`.

    If `results` is of the same footage, its colour space is the default and its fingerprint is kept. So
    neither new file dates nor a new colour space detection make it stale.
    """
    stored = results.read_manifest().source
    with ExitStack() as cleanup:
        plate = cleanup.enter_context(open_plate(clip, colorspace))
        files = FootageFiles(plate.path)
        if (
            not colorspace
            and stored
            and stored.colorspace != plate.colorspace
            and files.matches_source(stored)
        ):
            cleanup.close()
            plate = cleanup.enter_context(open_plate(clip, stored.colorspace))
        plate.fingerprint = _resolve_fingerprint(plate, files, stored)
        cleanup.pop_all()
    return plate


def describe_source(plate: Plate, result_root: Path) -> SourceInfo:
    """Return the description to store in `result_root`. Raise InputError if the plate's files changed."""
    results, files = ShotFolder(result_root), FootageFiles(plate.path)
    stored = results.read_manifest().source
    own_fingerprint = files.compute_fingerprint(plate.frames, plate.colorspace)
    if plate.fingerprint not in (own_fingerprint, _resolve_fingerprint(plate, files, stored)):
        raise create_changed_error(plate.path)
    path = make_absolute(plate.path)
    if stored and files.is_at_path(stored_path := results.source()[0]):
        path = stored_path  # Keeping its spelling lets `check_source` compare paths.
    try:
        relative_path = Path(os.path.relpath(path, result_root))
    except ValueError:  # The clip is on another Windows drive.
        relative_path = path
    return SourceInfo(
        str(path),
        relative_path.as_posix(),
        plate.colorspace,
        plate.fingerprint,
        plate.frames,
        (plate.width, plate.height),
        plate.rate,
        plate.pixel_aspect,
        plate.is_float,
        files.compute_signature(stored.signature if stored else None),
    )


def _resolve_fingerprint(plate: Plate, files: FootageFiles, stored: SourceInfo | None) -> str:
    is_same_reading = stored and (stored.frames, stored.colorspace) == (plate.frames, plate.colorspace)
    if stored and is_same_reading and files.matches_source(stored):
        return stored.fingerprint
    return files.compute_fingerprint(plate.frames, plate.colorspace)
