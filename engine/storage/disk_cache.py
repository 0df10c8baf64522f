"""A size-limited disk cache for arrays that can be recomputed."""

import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.hashing import compute_hash
from .atomic_write import write_atomically

Arrays = dict[str, NDArray[Any]]

SUFFIX = ".vidseg-cache"  # Eviction deletes only files with this suffix, and their temporary files.
EVICTION_TARGET_FRACTION = 0.85  # Of the limit, so that one directory scan serves many writes.
RESCAN_INTERVAL_FRACTION = 0.1  # Of the limit. Only a scan detects the writes of other processes.
ARRAY_HEADER_BYTES = 256  # An allowance for each array's .npy and zip headers.


class DiskCache:
    """A least-recently-used cache of at most `limit_mb` in `directory`.

    Threads and processes may share the directory. A corrupt entry or a full disk only causes a cache miss.
    """

    def __init__(self, directory: Path, limit_mb: float) -> None:
        self._directory = Path(directory)
        self._limit_bytes = limit_mb * 2**20
        self._lock = threading.Lock()
        self._budget_bytes = 0.0  # Writable before the directory is scanned again.

    def get_or_compute(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays for `key`, calling `compute` on a miss. `key` must identify all their inputs."""
        arrays = self.load_arrays(key)
        if arrays is None:
            self.store_arrays(key, arrays := compute())
        return arrays

    def load_arrays(self, key: str) -> Arrays | None:
        path = self._get_path(key)
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
            with path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            path.touch()
            return arrays
        return None

    def store_arrays(self, key: str, arrays: Arrays) -> None:
        with suppress(OSError):
            self._write_entry(self._get_path(key), arrays)

    def _get_path(self, key: str) -> Path:
        return self._directory / (compute_hash(key) + SUFFIX)

    def _write_entry(self, path: Path, arrays: Arrays) -> None:
        size_bytes = sum(array.nbytes + ARRAY_HEADER_BYTES for array in arrays.values())
        if size_bytes > self._limit_bytes:
            return
        self._directory.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if size_bytes > self._budget_bytes:
                self._budget_bytes = self._evict_entries(size_bytes)
            self._budget_bytes -= size_bytes
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)

    def _evict_entries(self, size_bytes: int) -> float:
        """Evict old entries so that `size_bytes` fit, and return the bytes writable before the next scan."""
        entries = []
        for path in self._directory.glob(f"*{SUFFIX}*"):
            with suppress(FileNotFoundError):
                file_stat = path.stat()
                entries.append((file_stat.st_mtime_ns, file_stat.st_size, path))
        used_bytes = sum(entry[1] for entry in entries)
        if used_bytes + size_bytes > self._limit_bytes * (1 - RESCAN_INTERVAL_FRACTION / 2):
            for _, entry_bytes, path in sorted(entries):
                if used_bytes + size_bytes <= self._limit_bytes * EVICTION_TARGET_FRACTION:
                    break
                path.unlink(missing_ok=True)
                used_bytes -= entry_bytes
        return min(
            self._limit_bytes - used_bytes, max(size_bytes, self._limit_bytes * RESCAN_INTERVAL_FRACTION)
        )
