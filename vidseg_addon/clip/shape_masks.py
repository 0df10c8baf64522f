"""The Masks that an object uses as garbage and holdout shapes, and their images for the engine."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
from bpy.types import Mask, MovieClip

from ...engine.core.errors import Cancelled
from ...engine.core.hashing import compute_hash
from ...engine.core.mask_keys import MaskKey
from ...engine.core.progress import Event
from ...engine.core.strokes import normalize_object_name
from ...engine.storage.atomic_write import write_atomically
from . import object_layers, prompt_order
from .clip_info import find_clip_by_uid, get_clip_info
from .mask_content import compute_frame_hashes
from .mask_rendering import render_mask

SHAPE_ROLES = ("garbage", "holdout")
DIRECTORY_NAME = "shapes"  # In the work directory of the results.


@dataclass(frozen=True)
class ShapeFrame:
    """One frame of an object's shape. Undo invalidates references, so it has `session_uid` values."""

    clip_uid: int
    mask_uid: int
    object_name: str
    role: str
    source_frame: int
    content_hash: str

    def create_key(self, directory: Path) -> MaskKey:
        return MaskKey(self.source_frame, directory / f"{self.content_hash}.png", self.object_name, self.role)


def get_masks(object_settings: Any) -> dict[str, Mask]:
    """Return the Masks of an entry of `clip.vidseg.objects` by role."""
    return {role: mask for role in SHAPE_ROLES if (mask := getattr(object_settings, f"{role}_mask"))}


def sync_shape_hashes(clip: MovieClip) -> None:
    """Store a hash of each object's shapes on all frames, which a redraw cannot compute."""
    for settings in () if clip.library else clip.vidseg.objects:
        frame_hashes = {
            role: list(compute_frame_hashes(clip, mask, get_clip_info(clip).frames).values())
            for role, mask in get_masks(settings).items()
        }
        if settings.shape_hash != (shape_hash := compute_hash(frame_hashes) if frame_hashes else ""):
            settings.shape_hash = shape_hash


def list_shape_frames(clip: MovieClip, source_frames: Sequence[int]) -> list[ShapeFrame]:
    """Return the shapes on `source_frames` of the enabled objects that have a prompt."""
    layers = {prompt.entry.object_uid: prompt.layer for prompt in prompt_order.list_prompts(clip)}
    return [
        ShapeFrame(
            clip.session_uid, mask.session_uid, normalize_object_name(settings.name), role, *frame_hash
        )
        for settings in clip.vidseg.objects
        if source_frames and settings.uid in layers and not object_layers.is_background(layers[settings.uid])
        for role, mask in get_masks(settings).items()
        for frame_hash in compute_frame_hashes(clip, mask, source_frames).items()
    ]


def render_shape_frames(shape_frames: Iterable[ShapeFrame], directory: Path) -> Iterator[Event]:
    """Render the images that `directory` lacks, yielding after each. Raise Cancelled if a Mask changes."""
    shapes_by_path = {Path(shape.create_key(directory).path): shape for shape in shape_frames}
    missing_paths = [path for path in shapes_by_path if not path.is_file()]
    for done_count, path in enumerate(missing_paths, 1):
        shape = shapes_by_path[path]
        clip, frame = find_clip_by_uid(shape.clip_uid), shape.source_frame
        mask = next((mask for mask in bpy.data.masks if mask.session_uid == shape.mask_uid), None)
        if not (clip and mask) or compute_frame_hashes(clip, mask, [frame])[frame] != shape.content_hash:
            raise Cancelled
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(render_mask(clip, mask, frame))
        yield Event("shapes", done_count, len(missing_paths))


def remove_unused_images(shape_frames: Iterable[ShapeFrame], directory: Path) -> None:
    used_paths = {shape.create_key(directory).path for shape in shape_frames}
    for path in set(directory.glob("*.png")) - used_paths:
        path.unlink(missing_ok=True)
