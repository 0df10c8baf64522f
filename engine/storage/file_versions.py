"""Checksums that are recomputed only when a file changes. Standard library only, so Blender imports it."""

from functools import lru_cache
from pathlib import Path

from ..core.hashing import compute_file_checksum

MAX_CACHED_FILES = 2**16


def read_file_version(path: Path) -> tuple[int, int, int] | None:
    """Return a value that changes whenever the file `path` does, or None if it does not exist."""
    try:
        file_stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns


def read_checksum(path: Path) -> int | None:
    """Return the CRC-32 of the file `path`, or None if it does not exist. An unchanged file is read once."""
    file_version = read_file_version(path)
    return _compute_checksum(path, file_version) if file_version else None


@lru_cache(maxsize=MAX_CACHED_FILES)
def _compute_checksum(path: Path, file_version: object) -> int:
    """`file_version` only serves as the cache key."""
    return compute_file_checksum(path)
