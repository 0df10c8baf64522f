"""The properties of a MovieClip that the engine needs, and conversion between scene and source frames."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import bpy
from bpy.props import StringProperty
from bpy.types import Context, MovieClip, Scene

from ...engine.core.errors import InputError
from ...engine.media.sequence import find_sequence
from ...engine.worker.data_windows import DataWindow, find_data_window, find_plate_size


@dataclass(frozen=True)
class ClipInfo:
    """`frames` is the range of source frames that Blender can display from the file at `path`."""

    path: Path
    colorspace: str
    frames: range
    frame_offset: int  # The source frame at scene frame 0.

    @property
    def scene_frame_limits(self) -> tuple[int, int]:
        """The first and the last scene frame of the clip."""
        return self.get_scene_frame(self.frames[0]), self.get_scene_frame(self.frames[-1])

    def get_source_frame(self, scene_frame: int) -> int:
        return scene_frame + self.frame_offset

    def get_scene_frame(self, source_frame: int) -> int:
        return source_frame - self.frame_offset

    def clamp_frames(self, scene_frames: range) -> range:
        """Return the source frames that the clip has on `scene_frames`."""
        start, stop = map(self.get_source_frame, (scene_frames.start, scene_frames.stop))
        return range(max(start, self.frames.start), min(stop, self.frames.stop))

    def find_data_window(self, source_frame: int) -> DataWindow | None:
        """Return the rectangle that Blender displays on `source_frame`, or None if that is the plate."""
        return find_data_window(self.path, source_frame)


def get_clip_info(clip: MovieClip) -> ClipInfo:
    path = Path(os.path.normpath(Path(bpy.path.abspath(clip.filepath, library=clip.library)).absolute()))
    if not path.is_file():
        raise InputError(f"{path} does not exist: set the clip's file under Footage Settings")
    if not clip.size[0]:
        raise InputError(f"Blender cannot read {path}: restore the file, or open another")
    first_frame = _find_first_frame(path) if clip.source == "SEQUENCE" else 1
    if first_frame < 0:
        raise InputError(
            f"Blender cannot play the negative frame number of {path}: "
            "open the sequence at frame 0 or later, or renumber it"
        )
    frames = range(first_frame, first_frame + clip.frame_duration)
    return ClipInfo(path, clip.colorspace_settings.name, frames, first_frame - get_start_frame(clip))


def get_start_frame(clip: MovieClip) -> int:
    """Return the scene frame that displays the clip's first source frame."""
    return clip.frame_start - clip.frame_offset


def get_plate_size(clip: MovieClip) -> tuple[int, int]:
    """Return the size of the mattes. `clip.size` is that of the last frame that Blender has loaded."""
    return find_plate_size(get_clip_info(clip).path) or tuple(clip.size)


def get_pixel_aspect(clip: MovieClip) -> float:
    """Return the width of a displayed pixel, divided by its height."""
    return clip.tracking.camera.pixel_aspect * clip.display_aspect[0] / clip.display_aspect[1]


def get_scene_frames(scene: Scene, use_preview_range: bool = True) -> range:
    if use_preview_range and scene.use_preview_range:
        return range(scene.frame_preview_start, scene.frame_preview_end + 1)
    return range(scene.frame_start, scene.frame_end + 1)


def create_clip_property() -> object:
    """Return an operator's `clip` property, whose value `find_clip` resolves."""
    description = "Name of the Movie Clip. Defaults to the clip in the editor"
    return StringProperty(name="Clip", description=description, options={"SKIP_SAVE", "HIDDEN"})


def find_clip(context: Context, name: str = "") -> MovieClip:
    """Return the clip called `name`; by default the editor's clip, the scene's, or the only one."""
    clips = bpy.data.movieclips
    if name:
        if name not in clips:
            raise InputError(f"there is no clip {name!r}: use one of {clips.keys()}")
        return clips[name]
    clip = getattr(context.space_data, "clip", None) or context.scene.active_clip
    if not clip and len(clips) != 1:
        raise InputError("no clip is selected: open one in the Movie Clip Editor")
    return clip or clips[0]


def find_clip_by_uid(session_uid: int) -> MovieClip | None:
    """Return the clip with `session_uid`, which stays valid after undo and renaming, unlike a reference."""
    return next((clip for clip in bpy.data.movieclips if clip.session_uid == session_uid), None)


@lru_cache(maxsize=64)
def _find_first_frame(path: Path) -> int:
    """Return the frame number of the file `path`: Blender starts a sequence at the opened file."""
    sequence = find_sequence(path)
    return sequence.frames[sequence.file_names.index(path.name)]
