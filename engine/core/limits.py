"""Limits on input sizes. Larger input is rejected before any work starts."""

from .errors import InputError

MAX_SIDE_PIXELS = 16_384  # Twice 8K, and within what OpenCV's warps can address.
MAX_FRAMES = 10_000_000  # Two days at 60 fps; only a damaged header declares more.
MAX_OBJECTS = 255  # Label images are indexed PNGs, with 0 for the background.
MAX_NAME_CHARACTERS = 200
MAX_STROKES = 100_000
MAX_STROKE_POINTS = 1_000_000  # The total for a shot; a pen produces about 100 points a second.
MAX_COORDINATE = 1000.0  # In image widths from the origin; keeps pixel coordinates within 32 bits.
MAX_FILE_MB = 128  # For a strokes or batch file; holds MAX_STROKE_POINTS with any indentation.


def check_image_size(width: int, height: int, name: object = "the image") -> None:
    if max(width, height) > MAX_SIDE_PIXELS:
        raise InputError(f"{name} is {width}x{height}: scale it to at most {MAX_SIDE_PIXELS} pixels per side")


def check_count(label: str, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(f"{count:,} {label} exceed the limit: use at most {limit:,}")
