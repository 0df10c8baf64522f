"""Garbage and holdout images. They are decoded on demand, because a long shot may have one on every frame."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from ..core.arrays import Grey
from ..core.errors import InputError
from ..core.geometry import Size, get_size
from ..core.hashing import compute_hash
from ..storage.file_versions import MAX_CACHED_FILES, read_file_version
from .colour import convert_to_integer
from .image_decoders import read_header, read_image
from .mask_reader import check_mask_exists, check_mask_size, compute_intensity, read_label_png
from .sequence import find_sequence, is_image_path


@dataclass(frozen=True)
class ShapeImage:
    """The image file `path`, at the `file_version` of `read_file_version`, for a plate of `size`."""

    path: Path
    file_version: object
    size: Size

    def read_coverage(self) -> Grey:
        """Return the image's alpha if it has transparency, else its brightest channel, unnormalized."""
        labels = read_label_png(self.path, requires_voc_palette=True)
        if labels is not None:
            coverage = (labels > 0) * np.uint8(255)
        else:
            pixels = convert_to_integer(read_image(self.path)[0], np.uint8)
            has_transparency = pixels.shape[2] == 4 and pixels[..., 3].min() < 255
            coverage = cv2.extractChannel(pixels, 3) if has_transparency else compute_intensity(pixels)
        check_mask_size(self.path, get_size(coverage), self.size)
        return coverage


def open_shape_image(path: Path, size: Size) -> ShapeImage:
    """Return the shape in `path`. Raise InputError unless its header describes an image of `size`."""
    check_mask_exists(path)
    return _open_file_version(path.absolute(), read_file_version(path), size)


@lru_cache(maxsize=MAX_CACHED_FILES)
def _open_file_version(path: Path, file_version: object, size: Size) -> ShapeImage:
    window = read_header(path).data_window
    check_mask_size(path, (window.width, window.height), size)
    return ShapeImage(path, file_version, size)


@lru_cache(maxsize=MAX_CACHED_FILES)
def compute_coverage_hash(shape: ShapeImage) -> str:
    """Return a hash of the pixels, or "" if they are empty. A file's metadata changes with every render."""
    coverage = shape.read_coverage()
    return compute_hash(coverage) if coverage.any() else ""


def find_shape_paths(clip: Path, plate_frames: range) -> dict[int, Path]:
    """Return the image of the sequence `clip` for each of `plate_frames` that it has.

    A still without a number in its name applies to every frame.
    """
    if clip.is_file() and not is_image_path(clip):
        raise InputError(f"{clip} is not an image: use a numbered image sequence, or a still")
    sequence = find_sequence(clip)
    first_path = sequence.get_path(sequence.frames[0])
    if not any(character.isdecimal() for character in first_path.stem):
        return dict.fromkeys(plate_frames, first_path)
    paths = {frame: sequence.get_path(frame) for frame in sequence.frames if frame in plate_frames}
    if not paths:
        raise InputError(
            f"{clip} has frames {sequence.frames[0]} to {sequence.frames[-1]}: "
            f"number its files like the clip, from {plate_frames[0]} to {plate_frames[-1]}"
        )
    return paths
