"""The frames that a host renders as the source of a bake. Standard library only, so Blender imports it."""

import glob
import re
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.hashing import compute_hash
from ..media.footage_files import FootageFiles
from ..media.sequence import is_image_path
from ..storage.file_versions import read_checksum
from ..storage.result_directory import ShotFolder

FILE_STEM = "input"
# In an escaped file name: a frame number, or a tile token such as <UDIM>.
VARIABLE_PART_PATTERN = re.compile(r"(?:\d|<\w+>)+")


class InputFile(NamedTuple):
    """A file that a render reads. With `is_footage`, it is a movie, or stands for a set of numbered files."""

    path: Path
    is_footage: bool = False


@dataclass(frozen=True)
class RenderInputs:
    """The present inputs of a render. `settings_hash` covers all but `files` and the edits of a 3D scene.

    `render_id` is the host's stored result of `RenderedInput.start_render`.
    """

    settings_hash: str
    files: tuple[InputFile, ...]
    is_scene_edited: bool
    render_id: str

    def compute_hash(self) -> str:
        """Return a hash of the settings and of the files' content, which ignores their paths and dates."""
        return compute_hash(self.settings_hash, list(map(_hash_content, self.files)))


class RenderedInput:
    """The rendered EXR sequence in the work directory of `results`."""

    def __init__(self, results: ShotFolder) -> None:
        self.directory = results.work_path("input")
        self._nonce_path = results.work_path("input.nonce")

    def get_path(self, frame: int) -> Path:
        return self.directory / f"{FILE_STEM}.{frame:04d}.exr"

    def list_frames(self) -> set[int]:
        return {int(path.suffixes[0][1:]) for path in self.directory.glob(f"{FILE_STEM}.[0-9]*.exr")}

    def find_change(self, inputs: RenderInputs) -> str:
        """Return why the stored frames do not match `inputs`, or "" if they do."""
        if inputs.is_scene_edited:
            return "the scene was edited"
        nonce = self._nonce_path.read_text() if self._nonce_path.exists() else ""
        if inputs.render_id != inputs.compute_hash() + nonce:
            return "the upstream nodes, their files or the render settings have changed"
        return ""

    def extend_range(self, inputs: RenderInputs, frames: range) -> range | None:
        """Return the union of `frames` and the stored frames, or None if those are stale or do not adjoin."""
        stored = self.list_frames()
        if (
            not stored
            or min(stored) > frames.stop
            or max(stored) < frames.start - 1
            or self.find_change(inputs)
        ):
            return None
        return range(min(frames.start, *stored), max(frames[-1], *stored) + 1)

    def start_render(self, inputs: RenderInputs) -> str:
        """Delete the stored frames, and return the `render_id` of those that replace them.

        The id has a random part that is also stored here. An id that undo restores, or that an older save
        holds, therefore does not match a later render.
        """
        self.remove_frames()
        nonce = uuid.uuid4().hex
        self._nonce_path.parent.mkdir(parents=True, exist_ok=True)
        self._nonce_path.write_text(nonce)
        return inputs.compute_hash() + nonce

    def move_frames_from(self, original: "RenderedInput", new_frames: set[int]) -> None:
        """Collect the `new_frames` of a render into `original`, which was copied here during that render."""
        self.directory.mkdir(parents=True, exist_ok=True)
        if copied_frames := new_frames & self.list_frames():
            self.get_path(max(copied_frames)).unlink()  # It may have been copied while it was being written.
        for frame in new_frames & original.list_frames():
            shutil.move(original.get_path(frame), self.get_path(frame))

    def remove_frames(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.directory)


def _hash_content(file: InputFile) -> object:
    if not file.is_footage:
        return read_checksum(file.path) if file.path.is_file() else None
    with suppress(InputError, FileNotFoundError):
        footage = FootageFiles(file.path)
        names = [path.name for path in footage.paths if is_image_path(path)]
        return names, footage.compute_fingerprint(range(0), None)
    # Unlike a plate, a host's sequence can have gaps or lack the file that names it.
    paths = sorted(file.path.parent.glob(VARIABLE_PART_PATTERN.sub("*", glob.escape(file.path.name))))
    return [(path.name, read_checksum(path)) for path in paths if path.is_file()]
