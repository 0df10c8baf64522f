"""The part of the plate that a host displays of an EXR frame. Standard library only, so Blender imports it.

Blender's Clip Editor displays each frame's data window, and its Python API does not tell where that is.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.strokes import Stroke
from ..media.sequence import ImageSequence, find_sequence

MAX_HEADER_BYTES = 2**20
HEADER_BLOCK_BYTES = 2**12
# An attribute starts with its name, its type and the size of its value.
ATTRIBUTE_PREFIXES = [name + b"\0box2i\0\x10\0\0\0" for name in (b"dataWindow", b"displayWindow")]
BOX = struct.Struct("<4i")  # The first and the last pixel.


class _Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class DataWindow:
    """A rectangle in pixels from the top left of a plate of `plate_width` by `plate_height`."""

    x: int
    y: int
    width: int
    height: int
    plate_width: int
    plate_height: int

    def invert(self) -> "DataWindow":
        """Return the plate's rectangle relative to this window."""
        return DataWindow(-self.x, -self.y, self.plate_width, self.plate_height, self.width, self.height)

    def convert_to_plate(self, stroke: Stroke) -> Stroke:
        points = tuple(
            ((x * self.width + self.x) / self.plate_width, (y * self.height + self.y) / self.plate_height)
            for x, y in stroke.points
        )
        return replace(stroke, points=points, radius=min(1.0, stroke.radius * self.width / self.plate_width))


def find_data_window(path: Path, frame: int) -> DataWindow | None:
    """Return the data window of the source frame `frame` of the clip `path`, or None if it is the plate."""
    if path.suffix.lower() == ".exr":
        with suppress(OSError, InputError):  # The engine reports a missing or corrupt frame when it reads it.
            sequence, plate = _find_plate_window(path, _get_version(path))
            if frame in sequence.frames and (data := _read_windows(sequence.get_path(frame))[0]) != plate:
                return DataWindow(data.x - plate.x, data.y - plate.y, *data[2:], *plate[2:])
    return None


def find_plate_size(path: Path) -> tuple[int, int] | None:
    """Return the width and height of the plate of the clip `path`, or None unless it is a readable EXR."""
    if path.suffix.lower() == ".exr":
        with suppress(OSError, InputError):
            return _find_plate_window(path, _get_version(path))[1][2:]
    return None


def _get_version(path: Path) -> object:
    return path.stat().st_mtime_ns, path.parent.stat().st_mtime_ns


@lru_cache(maxsize=16)
def _find_plate_window(path: Path, file_version: object) -> tuple[ImageSequence, _Window]:
    """Return the sequence of `path` and its `SequencePlate.window`. `file_version` is only a cache key."""
    sequence = find_sequence(path)
    data_window, display_window = _read_windows(sequence.get_path(sequence.frames[0]))
    for frame in sequence.frames if data_window != display_window else ():
        with suppress(OSError, InputError):
            if _read_windows(sequence.get_path(frame))[0] != data_window:
                return sequence, display_window
    return sequence, data_window


def _read_windows(path: Path) -> list[_Window]:
    """Return the data window and the display window of the EXR file `path`."""
    header = b""
    with path.open("rb") as file:
        while len(header) < MAX_HEADER_BYTES and (block := file.read(HEADER_BLOCK_BYTES + len(header))):
            header += block
            values = [header.partition(prefix)[2] for prefix in ATTRIBUTE_PREFIXES]
            if all(len(value) >= BOX.size for value in values):
                boxes = map(BOX.unpack_from, values)
                return [_Window(x0, y0, x1 - x0 + 1, y1 - y0 + 1) for x0, y0, x1, y1 in boxes]
    raise InputError(f"{path} has no EXR header: restore the file")
