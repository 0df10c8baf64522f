"""Export of a clip's prompts to a strokes file with its mask images, and import from one."""

import shutil
from dataclasses import replace
from pathlib import Path

from bpy.types import MovieClip

from ...engine.core.errors import InputError
from ...engine.core.mask_keys import MaskKey, interleave_prompts
from ...engine.core.strokes import Stroke, check_strokes
from ...engine.storage.strokes_file import read_prompts, write_strokes
from . import painting, prompt_order, shape_masks
from .clip_info import ClipInfo, get_clip_info

MAX_NAME_BYTES = 127  # Blender's limit for the name of an annotation layer.
PNG_SIGNATURE = b"\x89PNG"


def export_prompts(clip: MovieClip, path: Path, shape_directory: Path | None) -> int:
    """Write the strokes file `path`, with its images in a directory beside it. Return the stroke count.

    Shapes that are already rendered in `shape_directory` are copied from there.
    """
    strokes, keys = prompt_order.read_prompts(clip)
    shapes = shape_masks.list_shape_frames(clip, get_clip_info(clip).frames)
    directory = path.with_name(f"{path.stem}_masks")
    rendered_keys = [shape.create_key(shape_directory) for shape in shapes] if shape_directory else []
    try:
        for source_path in filter(Path.is_file, {Path(key.path) for key in keys + rendered_keys}):
            directory.mkdir(exist_ok=True)
            shutil.copyfile(source_path, directory / source_path.name)
        list(shape_masks.render_shape_frames(shapes, directory))
        keys = [replace(key, path=directory / Path(key.path).name) for key in keys]
        write_strokes(path, strokes, keys + [shape.create_key(directory) for shape in shapes])
    except OSError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): choose another path") from None
    return len(strokes)


def import_prompts(clip: MovieClip, path: Path) -> tuple[int, int]:
    """Add the strokes and keys of the file `path`. Return their count, and the count of skipped shapes."""
    (strokes, masks), clip_info = read_prompts(path), get_clip_info(clip)
    keys = [key for key in masks if not key.is_shape]
    check_strokes(strokes, clip_info.frames)
    for key in keys:
        _check_key(key, clip_info)
    names = [stroke.object for stroke in strokes] + [stroke.target for stroke in strokes]
    if any(name and len(name.encode()) > MAX_NAME_BYTES for name in names + [key.object for key in keys]):
        raise InputError(f"an object name exceeds Blender's limit of {MAX_NAME_BYTES} bytes: shorten it")
    displayed_strokes = [_convert_from_plate(stroke, clip_info) for stroke in strokes]
    added_count = painting.add_prompts(clip, interleave_prompts(displayed_strokes, keys), skip_existing=True)
    return added_count, len(masks) - len(keys)


def _convert_from_plate(stroke: Stroke, clip_info: ClipInfo) -> Stroke:
    window = clip_info.find_data_window(stroke.frame)
    return window.invert().convert_to_plate(stroke) if window else stroke


def _check_key(key: MaskKey, clip_info: ClipInfo) -> None:
    if key.object is None:
        raise InputError(f'the mask {key.path} has no "object": add the name of its object')
    if key.frame not in clip_info.frames:
        raise InputError(f"the mask {key.path} is on frame {key.frame}, which is outside the clip: remove it")
    try:
        is_png = Path(key.path).read_bytes().startswith(PNG_SIGNATURE)
    except OSError as error:
        raise InputError(f"cannot read the mask {key.path} ({error.strerror}): check its path") from None
    if not is_png:
        raise InputError(f"the mask {key.path} is not a PNG file: convert it")
