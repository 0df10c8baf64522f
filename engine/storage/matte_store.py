"""The matte files of a result directory, and their locks. Standard library only.

Every change to a matte goes through `MatteStore`, so locks are enforced here for all interfaces. A lock
covers each existing matte of its frame, including those of objects that the shot no longer has.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..core.documents import format_value
from ..core.errors import InputError
from ..core.hashing import compute_file_checksum
from ..core.progress import Progress, ignore_progress
from ..core.strokes import check_object_names, normalize_object_name
from .file_names import parse_frame_number
from .manifest import ShotObject
from .matte_renaming import finish_rename, rename_atomically
from .result_directory import ShotFolder

# Holds the mattes of dropped objects and frames as INDEX/NAME.FRAME.png, until they are needed again.
ARCHIVE_DIRECTORY_NAME = "dropped"


@contextmanager
def edit_mattes(results: ShotFolder, progress: Progress = ignore_progress) -> Iterator["MatteStore"]:
    """Yield the store of `results`, after waiting for other runs that change its mattes."""
    with results.exclusive("segment", progress):
        finish_rename(results)
        yield MatteStore(results)


class MatteStore:
    """`objects` and `state` are the manifest's values. Changes to them are in memory until `save_state`."""

    def __init__(self, results: ShotFolder) -> None:
        manifest = results.read_manifest()
        self.results, self.objects, self.state = results, manifest.objects, manifest.segmentation
        self._registry = results.registry
        self._saved_objects = self.objects
        self._released_paths: list[Path] = []  # Painted mattes that were unlocked since the last save.

    def is_locked(self, name: str, frame: int) -> bool:
        """Return whether the object `name` has a locked matte on `frame`."""
        return frame in self.state.locked and has_content(self.results.matte_path(name, frame))

    def is_complete(self, frame: int) -> bool:
        """Return whether every object has a matte on `frame`."""
        return all(map(has_content, self._list_paths(frame)))

    def compute_checksum(self, frame: int) -> int:
        """Return a checksum of the mattes of `frame` that does not depend on the objects' names."""
        return sum(map(compute_file_checksum, self._list_paths(frame))) % 2**32

    def write_matte(self, name: str, frame: int, input_hash: str, write: Callable[[Path], None]) -> None:
        """Call `write` with a temporary path for the matte, unless that is locked or has `input_hash`."""
        path = self.results.matte_path(name, frame)
        if not self.is_locked(name, frame) and not self.results.is_current(path, input_hash):
            with self.results.writing(path, input_hash) as temporary_path:
                write(temporary_path)

    def check_writable(self, frames: Iterable[int]) -> None:
        """Raise InputError if a file that VidSeg may not replace has the path of an unlocked matte."""
        paths = (
            self.results.matte_path(entry.name, frame)
            for frame in frames
            for entry in self.objects
            if not self.is_locked(entry.name, frame)
        )
        released_paths = set(self._released_paths)
        self.results.check_writable(path for path in paths if path not in released_paths)

    def mark_stale(self, frames: Iterable[int]) -> None:
        """Record that the mattes of the tracked `frames` may not match the inputs."""
        state = self.state
        tracked_frames = state.tracked.intersection(frames)
        state.outdated |= tracked_frames & state.locked
        # A locked frame is finished unless it lacks the matte of a new object.
        stale_frames = {
            frame for frame in tracked_frames if not (frame in state.locked and self.is_complete(frame))
        }
        state.solved = (state.solved | tracked_frames) - stale_frames
        state.stale = (state.stale - tracked_frames) | stale_frames

    def set_locks(self, locked: Collection[int], unlocked: Collection[int]) -> None:
        """Lock the frames `locked`, and unlock the others of `unlocked`, even if they were painted."""
        state = self.state
        unlocked_frames = frozenset(unlocked).difference(locked)
        changed_frames = state.stale.intersection(locked) | (state.outdated & unlocked_frames)
        if unlocked_frames:
            changed_frames |= {frame for frame in unlocked_frames & state.tracked if self._is_painted(frame)}
            self._released_paths += [
                path
                for path, frame in self._iterate_files()
                if frame in unlocked_frames and not self._registry.is_managed(path)
            ]
        state.locked = state.locked.union(locked) - unlocked_frames
        state.outdated -= unlocked_frames
        self.mark_stale(changed_frames)

    def lock_painted_frames(self, frames: Iterable[int], objects: Sequence[ShotObject]) -> None:
        """Lock those of `frames` with a matte that VidSeg did not write, for a stored object or `objects`."""
        new_objects = [entry for entry in objects if entry not in self.objects]
        painted_frames = {frame for frame in frames if self._is_painted(frame, new_objects)}
        self.state.locked |= painted_frames
        self.state.outdated |= painted_frames
        self.mark_stale(painted_frames)

    def check_dropped_objects(self, objects: Sequence[ShotObject]) -> None:
        """Raise InputError if `objects` lacks a stored object that has mattes."""
        names = [entry.name for entry in objects]
        for entry in self.objects:
            directory = self._get_directory(entry.name)
            if entry.name not in names and any(directory.glob("*.png")):
                raise InputError(
                    f"{directory} holds the mattes of {format_value(entry.name)}, which is not among the "
                    f"objects {format_value(names)}: add its strokes, or drop it with --overwrite"
                )

    def save_state(self) -> None:
        # An input hash covers the objects' indices but not their names, so a matte's hash is only valid
        # while its object keeps its index.
        saved_keys = {(entry.name, entry.index) for entry in self._saved_objects}
        for entry in self.objects:
            if (entry.name, entry.index) not in saved_keys:
                for path in filter(self._registry.is_managed, self._get_directory(entry.name).glob("*.png")):
                    self._registry.adopt_file(path)
        while self._released_paths:
            self._registry.adopt_file(self._released_paths.pop())
        with self.results.edit_manifest() as manifest:
            manifest.objects, manifest.segmentation = self.objects, self.state
        self._saved_objects = self.objects

    def archive_unused_mattes(self, previous_objects: Sequence[ShotObject], frames: range | None) -> None:
        """Move the unlocked mattes that are not of `objects`, or are outside `frames`, to the archive."""
        indices = {
            self._get_directory(entry.name): entry.index for entry in (*previous_objects, *self.objects)
        }
        used_directories = [self._get_directory(entry.name) for entry in self.objects]
        for directory in self._list_directories():
            is_used = _contains_directory(used_directories, directory)
            for path, frame in _iterate_numbered_files(directory):
                if not (is_used and (frames is None or frame in frames)) and self._is_removable(path, frame):
                    self._registry.move_file(path, self._get_archive_path(indices.get(directory, 0), path))

    def restore_archived_mattes(self, frames: Collection[int]) -> None:
        """Move archived mattes back to those of `frames` that are neither solved nor locked."""
        for entry in self.objects:
            directory = self.results.work_path(ARCHIVE_DIRECTORY_NAME, str(entry.index))
            for archive_path, frame in _iterate_numbered_files(directory):
                path = self.results.matte_path(entry.name, frame)
                is_needed = (
                    frame in frames and frame not in self.state.solved and frame not in self.state.locked
                )
                if is_needed and archive_path.name == path.name and not path.exists():
                    self._registry.move_file(archive_path, path)

    def rename_objects(self, names: Mapping[str, str], overwrite: bool) -> None:
        """Rename objects and their files, all or none. `names` maps old names to new names.

        With `overwrite`, an object whose name is taken by another is dropped.
        """
        names = {old_name: normalize_object_name(new_name) for old_name, new_name in names.items()}
        previous_objects = self.objects
        renames = {entry.name: names[entry.name] for entry in previous_objects if entry.name in names}
        taken_names = {name.casefold() for name in renames.values()}
        if len(taken_names) < len(renames):
            raise InputError(
                f"the new names {format_value(list(renames.values()))} are not distinct: change one"
            )
        kept_objects = [
            entry
            for entry in previous_objects
            if entry.name in renames or entry.name.casefold() not in taken_names
        ]
        renamed_objects = [replace(entry, name=renames.get(entry.name, entry.name)) for entry in kept_objects]
        check_object_names(entry.name for entry in renamed_objects)
        if not overwrite:
            self.check_dropped_objects(kept_objects)
        moves = {
            self._get_directory(old): self._get_directory(new) for old, new in renames.items() if old != new
        }
        for target in moves.values():
            if not _contains_directory(moves, target):
                self._check_clearable(target)
        if dropped_names := {entry.name for entry in previous_objects if entry not in kept_objects}:
            self.objects = kept_objects
            self.state.record = self.state.record.rename_objects({}, dropped_names)
            self.mark_stale(self.state.tracked)
            self.save_state()
        self.archive_unused_mattes(previous_objects, None)
        with rename_atomically(self.results, moves, renamed_objects):
            self.objects = self._saved_objects = renamed_objects
            self.state.record = self.state.record.rename_objects(names, ())
            self.save_state()

    def _is_painted(self, frame: int, other_objects: Sequence[ShotObject] = ()) -> bool:
        """Return whether another program has written a matte of `frame`.

        Mattes with the checksum in the manifest are VidSeg's own. They are adopted if the registry is lost.
        """
        paths = self._list_paths(frame)
        other_paths = [self.results.matte_path(entry.name, frame) for entry in other_objects]
        labels_path = self.results.labels_path(frame)
        is_tracked = frame in self.state.solved or frame in self.state.stale
        if is_tracked and has_content(labels_path) and not self._registry.has_record(labels_path):
            self._registry.adopt_file(labels_path)
        if frame in self.state.checksums and self.is_complete(frame):
            if self.compute_checksum(frame) == self.state.checksums[frame]:
                for path in paths:
                    if not self._registry.has_record(path):
                        self._registry.adopt_file(path)
            elif frame in self.state.solved:
                return True
        return any(has_content(path) and not self._registry.is_managed(path) for path in paths + other_paths)

    def _is_removable(self, path: Path, frame: int | None) -> bool:
        return frame not in self.state.locked and self._registry.is_managed(path)

    def _check_clearable(self, directory: Path) -> None:
        for path in sorted(directory.glob("*")):
            frame = parse_frame_number(path)
            if frame is None or not self._is_removable(path, frame):
                cause = "is locked" if frame in self.state.locked else "was not written by VidSeg"
                raise InputError(f"{path} {cause}, so no other object can take its name: use another name")

    def _get_directory(self, name: str) -> Path:
        return self.results.matte_path(name, 0).parent

    def _get_archive_path(self, index: int, path: Path) -> Path:
        return self.results.work_path(ARCHIVE_DIRECTORY_NAME, str(index), path.name)

    def _list_paths(self, frame: int) -> list[Path]:
        return [self.results.matte_path(entry.name, frame) for entry in self.objects]

    def _list_directories(self) -> list[Path]:
        return [path for path in self.results.mattes_directory.glob("*") if path.is_dir()]

    def _iterate_files(self) -> Iterator[tuple[Path, int]]:
        """Yield each matte on disk with its frame, whether or not the shot has its object."""
        for directory in self._list_directories():
            for path, frame in _iterate_numbered_files(directory):
                if path.name == f"{directory.name}.{frame:04d}.png":
                    yield path, frame


def has_content(path: Path) -> bool:
    """Return whether `path` is a file with content. A power failure can leave a file empty."""
    return path.is_file() and path.stat().st_size > 0


def _iterate_numbered_files(directory: Path) -> Iterator[tuple[Path, int]]:
    for path in list(directory.glob("*.png")):
        if (frame := parse_frame_number(path)) is not None:
            yield path, frame


def _contains_directory(directories: Iterable[Path], directory: Path) -> bool:
    """Return whether `directory` is one of `directories`, on a file system that may ignore letter case."""
    candidates = (path for path in directories if path.name.casefold() == directory.name.casefold())
    return any(
        path.name == directory.name or (path.exists() and directory.exists() and path.samefile(directory))
        for path in candidates
    )
