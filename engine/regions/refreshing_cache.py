"""The disk cache of a forced run."""

from pathlib import Path

from ..storage.disk_cache import Arrays, DiskCache


class RefreshingDiskCache(DiskCache):
    """A disk cache that misses on every entry which this object has not stored."""

    def __init__(self, directory: Path, limit_mb: float) -> None:
        super().__init__(directory, limit_mb)
        self._stored_keys: set[str] = set()

    def load_arrays(self, key: str) -> Arrays | None:
        return super().load_arrays(key) if key in self._stored_keys else None

    def store_arrays(self, key: str, arrays: Arrays) -> None:
        super().store_arrays(key, arrays)
        self._stored_keys.add(key)
