"""Mask keys: a Blender Mask rendered on one frame and stored as a PNG in the .blend file."""

import base64
from pathlib import Path
from typing import Any

import bpy
import imbuf
import numpy as np
from bpy.types import Mask, MovieClip

from ...engine.core.errors import InputError
from ...engine.core.hashing import compute_hash
from .clip_info import get_clip_info
from .mask_rendering import render_mask


def render_mask_key(clip: MovieClip, mask: Mask, scene_frame: int) -> bytes:
    """Return a PNG of `mask` on `scene_frame`, at the clip's resolution."""
    clip_info = get_clip_info(clip)
    if clip_info.get_source_frame(scene_frame) not in clip_info.frames:
        raise InputError(f"frame {scene_frame} is outside the clip: go to a frame that shows the object")
    png = render_mask(clip, mask, clip_info.get_source_frame(scene_frame))
    with imbuf.load_from_buffer(png).with_buffer() as pixels:
        if not np.asarray(pixels)[..., 0].any():
            raise InputError(
                f"{mask.name!r} is empty on frame {scene_frame}: close its spline around the object"
            )
    return png


def set_key(object_settings: Any, source_frame: int, png: bytes) -> Any:
    """Store and return the key on `source_frame`. `object_settings` is an entry of `clip.vidseg.objects`."""
    remove_key(object_settings, source_frame)
    key = object_settings.mask_keys.add()
    key.frame, key.png = source_frame, base64.b64encode(png).decode()
    return key


def remove_key(object_settings: Any, source_frame: int) -> None:
    for index, key in reversed(list(enumerate(object_settings.mask_keys))):
        if key.frame == source_frame:
            object_settings.mask_keys.remove(index)


def write_key_file(key: Any) -> Path:
    """Write `key` to a temporary PNG file for the engine, and return its path."""
    path = Path(bpy.app.tempdir, f"vidseg-key-{compute_hash(key.png)}.png")
    if not path.exists():
        path.write_bytes(base64.b64decode(key.png))
    return path
