"""The output paths of an export, and the removal of its obsolete files."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..core.errors import InputError
from ..core.hashing import compute_hash
from ..storage.atomic_write import write_atomically
from ..storage.file_names import sanitize_file_name
from ..storage.result_directory import WORK_DIRECTORY_NAME, ShotFolder
from .matte_source import MatteSource

# An output path with one of these suffixes is a file, unless it is an existing directory.
FILE_SUFFIXES = (".png", ".exr", ".mov", ".mp4", ".json", ".jpg", ".jpeg", ".tif", ".tiff", ".mkv", ".avi")
# `##`, `%d` or `%04d`, or a single `#` between separators. In "take #2" and "100%done" they are text.
FRAME_PLACEHOLDER_PATTERN = re.compile(
    r"(?P<hashes>(?<!#)##+(?![#0-9])|(?<![^._-])#(?![^._-]))|%(?:0?(?P<width>[0-9]))?d(?![^\W_])"
)
ALL_OBJECTS = ""  # The object name of a file that contains all objects.
RESERVED_DIRECTORIES = ("mattes", "labels", "regions", WORK_DIRECTORY_NAME)


class Destination:
    """The paths for `output_path`, which is a directory, a file or a sequence pattern.

    If the shot has several objects, each file name includes its object's name.
    """

    def __init__(
        self, source: MatteSource, format_name: str, suffix: str, output_path: str | Path | None
    ) -> None:
        self._source, self._format_name, self._suffix = source, format_name, suffix
        root = source.results.root
        default_path = root / "exports" / format_name
        path = default_path if output_path is None else Path(output_path).expanduser().absolute()
        self._explicit_file = path if path.suffix.lower() in FILE_SUFFIXES and not path.is_dir() else None
        self.directory = path.parent if self._explicit_file else path
        if self._explicit_file and path.suffix.lower() != suffix:
            raise InputError(
                f"{format_name} writes {suffix} files for this shot, not {path.name}: "
                "use that suffix, or a directory"
            )
        reserved_paths = ((root / name).resolve() for name in RESERVED_DIRECTORIES)
        if any(self.directory.resolve().is_relative_to(reserved) for reserved in reserved_paths):
            raise InputError(f"{self.directory} is reserved for results: export to another directory")
        self._key = str(path.relative_to(root) if path.is_relative_to(root) else path)
        if not path.is_relative_to(root) and not _is_writable(source.results):
            source.results.redirect_work_directory(self.directory / WORK_DIRECTORY_NAME / compute_hash(root))

    def get_frame_path(self, name: str, frame: int) -> Path:
        if self._explicit_file is None:
            if name == ALL_OBJECTS:
                return self.directory / f"{self._format_name}.{frame:04d}{self._suffix}"
            # The suffix lets cut-outs and mattes share a directory.
            stem = sanitize_file_name(name) + ("_rgba" if self._format_name == "rgba" else "")
            return self.directory / sanitize_file_name(name) / f"{stem}.{frame:04d}{self._suffix}"
        stem = _insert_frame_number(self._explicit_file.stem, frame)
        return self.directory / f"{self._get_object_prefix(name)}{stem}{self._explicit_file.suffix}"

    def get_file_path(self, name: str) -> Path:
        """Return the path of a whole-range file. A default name includes the frame range if it is partial."""
        if self._explicit_file:
            return self.directory / f"{self._get_object_prefix(name)}{self._explicit_file.name}"
        frames = self._source.frames
        range_suffix = "" if frames == self._source.shot_frames else f".{frames[0]:04d}-{frames[-1]:04d}"
        stem = sanitize_file_name(name) if name else self._format_name
        return self.directory / f"{stem}{range_suffix}{self._suffix}"

    def register_files(self, files: Mapping[Path, str], is_sequence: bool) -> None:
        """Record `files`, which maps paths to object names, and delete this export's obsolete files.

        A file is obsolete if its object was deleted or, when all frames are exported, if its frame is no
        longer in the shot.
        """
        results = self._source.results
        results.check_writable(files)
        listing_path = results.work_path("exports", f"{compute_hash(self._format_name, self._key)}.json")
        requested = {os.path.relpath(path, self.directory): name for path, name in files.items()}
        current_names = {ALL_OBJECTS, *(entry.name for entry in self._source.objects)}
        with results.exclusive("exports"):
            retained = {}
            is_complete_sequence = is_sequence and self._source.has_all_frames
            for relative_path, name in _read_listing(listing_path).items():
                if relative_path in requested or (name in current_names and not is_complete_sequence):
                    retained[relative_path] = name
                elif not (self.directory / relative_path).is_dir():
                    results.remove(self.directory / relative_path)
            listing_path.parent.mkdir(exist_ok=True)
            document = {"version": 1, "files": retained | requested}
            with write_atomically(listing_path) as temporary_path:
                temporary_path.write_text(json.dumps(document), encoding="utf-8")

    def _get_object_prefix(self, name: str) -> str:
        return f"{sanitize_file_name(name)}_" if name and len(self._source.objects) > 1 else ""


def _insert_frame_number(stem: str, frame: int) -> str:
    """Return `stem` with `frame` in place of its last placeholder, or appended if it has none."""
    placeholders = list(FRAME_PLACEHOLDER_PATTERN.finditer(stem))
    if not placeholders:
        return f"{stem}.{frame:04d}"
    match = placeholders[-1]
    width = len(match["hashes"] or "") or int(match["width"] or 0)
    return stem[: match.start()] + str(frame).zfill(width) + stem[match.end() :]


def _is_writable(results: ShotFolder) -> bool:
    """Return whether `results` can be written. Its permission bits do not show ACLs or read-only shares."""
    probe_path = results.work_path("locks", "write probe")
    try:
        probe_path.parent.mkdir(parents=True, exist_ok=True)
        probe_path.write_bytes(b"")
    except OSError:
        return False
    return True


def _read_listing(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes())["files"])
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return {}
