import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vidseg.storage.disk_cache import DiskCache

KB = 1024


def request_entry(cache, key, size=100 * KB):
    """Request the entry `key` of `size` bytes, and return True on a cache miss."""
    computed_keys = []
    expected = np.full(size, key, np.uint8)
    arrays = cache.get_or_compute(f"{key} {size}", lambda: computed_keys.append(key) or {"values": expected})
    assert np.array_equal(arrays["values"], expected)
    return bool(computed_keys)


def test_entry_is_computed_once(tmp_path):
    assert [request_entry(DiskCache(tmp_path, 1), key) for key in (1, 2, 1)] == [True, True, False]


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([1, 30, 120, 400])), max_size=25))
@settings(max_examples=30)
def test_total_size_never_exceeds_limit(tmp_path_factory, accesses):
    directory = tmp_path_factory.mktemp("cache")
    cache = DiskCache(directory, 0.25)
    for key, size in accesses:
        request_entry(cache, key, size * KB)
        assert sum(path.stat().st_size for path in directory.iterdir()) <= 256 * KB


def test_eviction_removes_least_recently_used_entries_and_keeps_other_files(tmp_path):
    cache = DiskCache(tmp_path, 1)
    for key in range(8):
        request_entry(cache, key)
    (tmp_path / "notes.txt").write_text("user data")
    for path in tmp_path.iterdir():
        os.utime(path, (1, 1))
    request_entry(cache, 0)
    for key in range(8, 13):
        request_entry(cache, key)
    assert not request_entry(cache, 0) and any(request_entry(cache, key) for key in range(1, 8))
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:999], lambda data: data[:999] + b"\xff" + data[1000:]]
)
def test_corrupt_entry_is_recomputed(tmp_path, corrupt):
    cache = DiskCache(tmp_path, 1)
    request_entry(cache, 1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(corrupt(path.read_bytes()))
    assert [request_entry(cache, 1), request_entry(cache, 1)] == [True, False]


def test_unwritable_directory_only_causes_cache_misses(tmp_path):
    (tmp_path / "file").touch()
    cache = DiskCache(tmp_path / "file" / "cache", 1)
    assert request_entry(cache, 1) and request_entry(cache, 1)
