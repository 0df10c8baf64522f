"""The registry of the files that VidSeg wrote, and of their input hashes.

Each file has a small record with one entry for each version written. The entry is appended before the file
is renamed to its final path, so the file on disk matches an entry even if the run is killed. A file that
matches no entry is unmanaged. Entries describe content, so they remain valid when a project is copied.
Each record has a lock, so its temporary file can have a fixed name: a resumed run overwrites the temporary
file of a killed run.
"""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.hashing import READ_BLOCK_BYTES, compute_file_checksum
from .atomic_write import write_atomically
from .locking import hold_lock, run_if_unlocked

RETAINED_ENTRY_COUNT = 32  # A record is truncated to this many entries when it reaches twice as many.


class RecordEntry(NamedTuple):
    size: int
    mtime_ns: int
    checksum: int
    input_hash: str


class FileRegistry:
    """The file records of the result directory `root`, stored in `work_directory`.

    The records of a `base` registry also apply, but are never modified.
    """

    def __init__(self, root: Path, work_directory: Path, base: "FileRegistry | None" = None) -> None:
        self._root = root
        self._base = base
        self._work_directory = work_directory
        self._record_directory = work_directory / "written"
        self._temporary_directory = work_directory / "partial"
        self._lock_directory = work_directory / "locks"
        self._has_removed_orphans = False

    @contextmanager
    def write_file(self, path: Path, input_hash: str) -> Iterator[Path]:
        with self._lock_record(path) as record_path:
            self.check_writable(path)
            make_directory(path.parent)
            with write_atomically(path, self._get_temporary_path(path, record_path.name)) as temporary_path:
                temporary_path.unlink(missing_ok=True)
                yield temporary_path
                self.check_writable(path)  # Check again, because a movie takes minutes to write.
                self._append_entry(path, _create_entry(temporary_path, input_hash))
                make_directory(path.parent)  # Another run may have removed it meanwhile.

    def is_current(self, path: Path, input_hash: str) -> bool:
        entries = [entry for entry in self._read_entries(path) if entry.input_hash == input_hash]
        return bool(_find_matching_entries(path, entries))

    def is_managed(self, path: Path) -> bool:
        """Return whether VidSeg may replace or delete `path`."""
        if path.is_relative_to(self._work_directory):
            return True
        entries = self._read_entries(path)
        if _find_matching_entries(path, entries):
            return True
        # A power failure can leave a managed file empty, and an empty file holds no user data.
        return bool(entries and path.is_file() and not path.stat().st_size)

    def has_record(self, path: Path) -> bool:
        return bool(self._read_entries(path))

    def check_writable(self, path: Path) -> None:
        # Check twice: another run may replace the file between the reads of its record and its content.
        if os.path.lexists(path) and not self.is_managed(path) and not self.is_managed(path):
            reason = (
                "was changed after VidSeg wrote it" if self.has_record(path) else "was not written by VidSeg"
            )
            raise InputError(f"{path} {reason}, so it is not replaced: move it, or use another directory")

    def remove_file(self, path: Path) -> None:
        if not os.path.lexists(path) or not self.is_managed(path):
            return
        with self._lock_record(path) as record_path:
            if self.is_managed(path):
                path.unlink(missing_ok=True)
                record_path.write_bytes(b"")
        self._remove_empty_parents(path)

    def adopt_file(self, path: Path) -> None:
        """Make the present content of `path` managed, and current for no inputs."""
        with self._lock_record(path) as record_path:
            record_path.write_text("\n" + json.dumps(_create_entry(path, "")))

    def copy_record(self, source: Path, target: Path) -> None:
        """Make the content of `source` as managed and as current at `target` as it is at `source`."""
        entries = _find_matching_entries(source, self._read_entries(source))
        with self._lock_record(target):
            for entry in entries:
                self._append_entry(target, entry)

    def move_file(self, source: Path, target: Path) -> None:
        """Move the managed file `source` to `target`, with its input hash."""
        entries = _find_matching_entries(source, self._read_entries(source))
        with self.write_file(target, entries[-1].input_hash if entries else "") as temporary_path:
            shutil.copyfile(source, temporary_path)
        self.remove_file(source)

    def get_revision(self) -> int:
        try:
            with os.scandir(self._record_directory) as records:
                versions = ((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in records)
                return hash(frozenset(versions))
        except OSError:
            return 0

    @contextmanager
    def _lock_record(self, path: Path) -> Iterator[Path]:
        """Yield the path of the record of `path`, while holding its lock."""
        self._prepare_directories()
        record_path = self._get_record_path(path)
        with hold_lock(self._lock_directory / record_path.name):
            yield record_path

    def _remove_empty_parents(self, path: Path) -> None:
        with suppress(OSError):  # Raised by the first non-empty directory.
            for parent in path.parents:
                if self._root not in parent.parents:
                    break
                parent.rmdir()

    def _get_record_path(self, path: Path) -> Path:
        # A path outside the root is keyed by its last two components, so either directory can be moved.
        is_under_root = path.is_relative_to(self._root)
        parts = path.parts[len(self._root.parts) :] if is_under_root else ("..", *path.parts[-2:])
        key = "/".join(parts).casefold().encode(errors="surrogatepass")
        return self._record_directory / hashlib.blake2b(key, digest_size=12).hexdigest()

    def _read_entries(self, path: Path) -> list[RecordEntry]:
        entries = self._base._read_entries(path) if self._base else []
        try:
            lines = self._get_record_path(path).read_bytes().splitlines()
        except (FileNotFoundError, NotADirectoryError):
            return entries
        for line in filter(None, lines):
            with suppress(ValueError, TypeError):  # A full disk can truncate a line.
                entries.append(RecordEntry(*json.loads(line)))
        return entries

    def _append_entry(self, path: Path, entry: RecordEntry) -> None:
        entries = self._read_entries(path)
        is_full = len(entries) >= 2 * RETAINED_ENTRY_COUNT
        new_entries = [entry]
        if is_full:
            new_entries = [
                *_find_matching_entries(path, entries)[-1:],
                *entries[-RETAINED_ENTRY_COUNT:],
                entry,
            ]
        with self._get_record_path(path).open("wb" if is_full else "ab") as record:
            record.write("".join("\n" + json.dumps(line) for line in new_entries).encode())

    def _get_temporary_path(self, path: Path, key: str) -> Path:
        """Return a path in the work directory if it can be renamed to `path`, else a hidden sibling of it."""
        if (
            path.is_relative_to(self._root)
            and path.parent.stat().st_dev == self._temporary_directory.stat().st_dev
        ):
            return self._temporary_directory / f"{key}{path.suffix}"
        return path.with_name(f".vidseg-partial-{key}{path.suffix}")

    def _prepare_directories(self) -> None:
        """Create the registry's directories and, on the first call, delete killed runs' temporary files."""
        make_directory(self._record_directory)
        make_directory(self._temporary_directory)
        make_directory(self._lock_directory)
        if self._has_removed_orphans:
            return
        self._has_removed_orphans = True
        for temporary_path in self._temporary_directory.iterdir():
            lock_path = self._lock_directory / temporary_path.stem
            run_if_unlocked(lock_path, partial(temporary_path.unlink, missing_ok=True))


def make_directory(directory: Path) -> None:
    if directory.is_dir():
        return
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise InputError(
            f"a file blocks the directory path {directory}: move it, or use another path"
        ) from None
    except PermissionError:
        raise InputError(f"no permission to create the directory {directory}: use another path") from None


def _create_entry(path: Path, input_hash: str) -> RecordEntry:
    file_stat = path.stat()
    return RecordEntry(file_stat.st_size, file_stat.st_mtime_ns, compute_file_checksum(path), input_hash)


def _find_matching_entries(path: Path, entries: list[RecordEntry]) -> list[RecordEntry]:
    """Return the `entries` that describe `path`. A large file is read only if its mtime changed."""
    try:
        file_stat = path.stat()
        same_size = [entry for entry in entries if entry.size == file_stat.st_size]
        if not same_size or not stat.S_ISREG(file_stat.st_mode):
            return []
        same_mtime = [entry for entry in same_size if entry.mtime_ns == file_stat.st_mtime_ns]
        # With coarse timestamps two writes can have the same mtime, so a small file is always read.
        if same_mtime and file_stat.st_size > READ_BLOCK_BYTES:
            return same_mtime
        checksum = compute_file_checksum(path)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [entry for entry in same_size if entry.checksum == checksum]
