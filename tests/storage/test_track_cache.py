import os

from vidseg import ShotFolder
from vidseg.storage.track_cache import evict_tracks


def test_least_recently_used_tracks_are_evicted_and_used_tracks_are_kept(tmp_path):
    results = ShotFolder(tmp_path)
    for last_use, name in enumerate("abcd"):
        directory = results.work_path("tracks", name)
        directory.mkdir(parents=True)
        (directory / "masks").write_bytes(bytes(2**20))
        os.utime(directory, (last_use, last_use))

    def list_remaining_names(used_names, limit_mb):
        evict_tracks(results, used_names, limit_mb)
        return sorted(path.name for path in results.work_path("tracks").iterdir())

    assert list_remaining_names({"a"}, 3) == ["a", "b", "c", "d"]
    assert list_remaining_names({"b"}, 2) == ["a", "b", "d"]
    assert list_remaining_names({"d"}, 0) == ["d"]
