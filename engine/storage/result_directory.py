"""The result directory. Standard library only, so Blender imports it."""

import glob
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.progress import Event, Progress, ignore_progress
from ..core.strokes import check_object_names
from .atomic_write import write_atomically
from .file_names import parse_frame_number, sanitize_file_name
from .file_registry import FileRegistry, make_directory
from .locking import hold_lock
from .manifest import Manifest, ShotObject, create_empty_document
from .prompt_record import PromptRecord

WORK_DIRECTORY_NAME = ".vidseg"
VERSION_1_RECORD_FILE_NAME = "host.json"  # The first release stored the prompt record outside the manifest.


class _ThreadState(threading.local):
    """The locks and documents that this thread holds, which make `exclusive` and `editing` reentrant."""

    def __init__(self) -> None:
        self.locks: set[Path] = set()
        self.documents: dict[Path, dict[str, Any]] = {}


_thread_state = _ThreadState()


class ShotFolder:
    """A shot's result directory. Any number of threads and processes may use it concurrently.

    Nothing is created on disk until the first write. A file is managed if VidSeg wrote its current content.
    """

    def __init__(self, root: str | Path) -> None:
        self.root = make_absolute(root)
        self._manifest_path = self.root / "shot.json"
        self._work_directory = self.root / WORK_DIRECTORY_NAME
        self.mattes_directory = self.root / "mattes"
        self.registry = FileRegistry(self.root, self._work_directory)

    def __repr__(self) -> str:
        return f"ShotFolder({str(self.root)!r})"

    def __fspath__(self) -> str:
        return str(self.root)

    def layer_path(self, layer: str, frame: int, suffix: str = ".png") -> Path:
        return self.root / layer / f"{layer}.{frame:04d}{suffix}"

    def labels_path(self, frame: int) -> Path:
        return self.layer_path("labels", frame)

    def regions_path(self, frame: int) -> Path:
        return self.layer_path("regions", frame)

    def matte_path(self, name: str, frame: int) -> Path:
        file_name = sanitize_file_name(name)
        return self.mattes_directory / file_name / f"{file_name}.{frame:04d}.png"

    def work_path(self, *parts: str) -> Path:
        """Return a path in the work directory, `.vidseg`, where VidSeg may replace any file."""
        return self._work_directory.joinpath(*parts)

    def redirect_work_directory(self, directory: Path) -> None:
        """Store further file records and lock files in `directory`, so that `root` is only read."""
        self._work_directory = directory
        self.registry = FileRegistry(self.root, directory, base=self.registry)

    def writing(self, path: str | Path, stamp: str = "") -> AbstractContextManager[Path]:
        """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

        `stamp` is the hash of the file's inputs. An unmanaged file is never replaced.
        """
        return self.registry.write_file(make_absolute(path), stamp)

    def is_current(self, path: str | Path, stamp: str) -> bool:
        """Return whether `path` exists unmodified and was written with the input hash `stamp`."""
        return self.registry.is_current(make_absolute(path), stamp)

    def revision(self) -> int:
        """Return a value that changes when a result is written or removed. Valid only within one process."""
        return self.registry.get_revision()

    def check_writable(self, paths: Iterable[str | Path]) -> None:
        """Raise InputError if `writing` would reject any of `paths`."""
        self.read()
        for path in paths:
            self.registry.check_writable(make_absolute(path))

    def remove(self, path: str | Path) -> None:
        """Delete the file `path`, or the files under that directory. Unmanaged files are kept."""
        path = make_absolute(path)
        if path.is_dir():
            if not path.is_symlink():
                for child in list(path.iterdir()):
                    self.remove(child)
        elif os.path.lexists(path):
            self.registry.remove_file(path)

    def remove_frames_beyond(self, frames: range, folder: Path) -> None:
        """Delete the managed files in the directory `folder` whose frame numbers are not in `frames`."""
        for path in list(folder.glob("*")):
            frame = parse_frame_number(path)
            if frame is not None and frame not in frames:
                self.remove(path)

    @contextmanager
    def exclusive(self, name: str, progress: Progress = ignore_progress) -> Iterator[None]:
        """Hold this directory's reentrant lock `name`, waiting for other threads and processes."""
        path = self.work_path("locks", sanitize_file_name(name))
        if path in _thread_state.locks:
            yield
            return
        self.read()  # Reject a directory with an invalid shot.json before creating anything in it.
        make_directory(path.parent)
        with hold_lock(path, lambda: progress(Event(name, note=f"waiting for another run in {self.root}"))):
            _thread_state.locks.add(path)
            try:
                yield
            finally:
                _thread_state.locks.discard(path)

    def read(self) -> dict[str, Any]:
        """Return the content of shot.json, or an empty dictionary for a new directory."""
        return self._load_manifest()[0]

    def read_manifest(self) -> Manifest:
        manifest = self._load_manifest()[1]
        state = manifest.segmentation
        if state.tracked and not state.prompt_hash and not state.record.names:
            with suppress(OSError, ValueError, TypeError, AttributeError):
                stored = json.loads(self.work_path(VERSION_1_RECORD_FILE_NAME).read_bytes())
                state.record = PromptRecord.from_json(stored)
        return manifest

    def _load_manifest(self) -> tuple[dict[str, Any], Manifest]:
        try:
            document = json.loads(self._manifest_path.read_bytes())
        except FileNotFoundError:
            return {}, Manifest()
        except NotADirectoryError:
            raise InputError(f"{self.root} is not a directory: specify a directory for the results") from None
        except (ValueError, RecursionError, IsADirectoryError):
            document = None
        return document, Manifest.from_json(document, self._manifest_path)

    @contextmanager
    def editing(self) -> Iterator[dict[str, Any]]:
        """Yield the content of shot.json under a lock, and save it unless the block raises."""
        if self.root in _thread_state.documents:
            yield _thread_state.documents[self.root]
            return
        with self.exclusive("shot"):
            stored = self.read()
            original_json = json.dumps(stored)
            document = create_empty_document()
            document = _thread_state.documents[self.root] = document | stored
            try:
                yield document
            finally:
                del _thread_state.documents[self.root]
            if json.dumps(document) != original_json:
                with write_atomically(self._manifest_path, self.work_path("shot.partial")) as temporary_path:
                    temporary_path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")

    @contextmanager
    def edit_manifest(self) -> Iterator[Manifest]:
        """Yield the manifest under a lock, and save it unless the block raises."""
        with self.editing() as document:
            manifest = Manifest.from_json(document, self._manifest_path)
            yield manifest
            manifest.update_json(document)

    def source(self) -> tuple[Path, str | None]:
        """Return the clip's path and colour space. The stored relative path is preferred if it exists."""
        source = self.read_manifest().source
        if source is None:
            raise InputError(
                f"{self.root} contains no results: specify the --out directory of an earlier run"
            )
        relocated_path = make_absolute(self.root / source.relative_path)
        return relocated_path if _has_clip_files(relocated_path) else Path(source.path), source.colorspace

    def objects(self) -> list[ShotObject]:
        return self.read_manifest().objects

    def set_objects(self, objects: Iterable[ShotObject]) -> None:
        objects = list(objects)
        check_object_names(entry.name for entry in objects)
        with self.edit_manifest() as manifest:
            manifest.objects = objects


def make_absolute(path: str | Path) -> Path:
    """Return `path` as an absolute path, resolving symlinks only up to its last `..`.

    A layer that is a symlink to another disk therefore stays under its result directory.
    """
    path = Path(path).absolute()
    if ".." not in path.parts:
        return path
    prefix_length = len(path.parts) - path.parts[::-1].index("..")
    return Path(*path.parts[:prefix_length]).resolve().joinpath(*path.parts[prefix_length:])


def _has_clip_files(clip: Path) -> bool:
    """Return whether `clip` exists or, if it is a pattern such as plate.####.exr, matches any file."""
    pattern = re.sub(r"#+|%\d*d", "*", glob.escape(clip.name))
    return clip.exists() or ("*" in pattern and any(clip.parent.glob(pattern)))
