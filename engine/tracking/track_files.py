"""The files of a result directory's tracks, with deferred writing for previews."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ..storage.atomic_write import write_atomically
from ..storage.result_directory import ShotFolder
from ..storage.track_cache import TRACKS_DIRECTORY_NAME


class TrackFiles:
    """Files by track name and file name. Outside `enable_writing`, new files stay in memory."""

    def __init__(self, results: ShotFolder) -> None:
        self._results = results
        self._deferred_files: dict[str, dict[str, bytes]] = {}
        self._is_writable = False

    @contextmanager
    def enable_writing(self) -> Iterator[None]:
        """Write the deferred files, and new ones directly. The caller must hold the directory's lock."""
        deferred_files, self._deferred_files = self._deferred_files, {}
        self._is_writable = True
        try:
            for track_name, files in deferred_files.items():
                for file_name, content in files.items():
                    self.write_file(track_name, file_name, content)
            yield
        finally:
            self._is_writable = False

    def read_file(self, track_name: str, file_name: str) -> bytes:
        content = self._deferred_files.get(track_name, {}).get(file_name)
        return content or self._results.work_path(TRACKS_DIRECTORY_NAME, track_name, file_name).read_bytes()

    def write_file(self, track_name: str, file_name: str, content: bytes) -> None:
        if not self._is_writable:
            files = self._deferred_files.setdefault(track_name, {})
            files.pop(
                file_name, None
            )  # Keep the order of writing: progress follows the frames that it lists.
            files[file_name] = content
            return
        directory = self._results.work_path(TRACKS_DIRECTORY_NAME, track_name)
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(directory / file_name, directory / "partial") as temporary_path:
            temporary_path.write_bytes(content)

    def remove_track(self, track_name: str) -> None:
        self._deferred_files.pop(track_name, None)
        shutil.rmtree(self._results.work_path(TRACKS_DIRECTORY_NAME, track_name), ignore_errors=True)

    def discard_deferred_files(self, retained_track_names: Collection[str] = ()) -> None:
        self._deferred_files = {
            name: files for name, files in self._deferred_files.items() if name in retained_track_names
        }
