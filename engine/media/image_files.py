"""Reading and writing single images. PNG file I/O goes through Python, so any path works on any platform."""

import struct
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Grey, Labels
from ..core.errors import InputError
from . import png
from .colour import SRGB, ColourSpace
from .colour_tags import UNSPECIFIED_CICP, find_png_tags
from .image_decoders import PixelWindow, is_unicode_path, translate_read_errors

PIXELS_PER_METRE = 2835  # 72 dpi. Only the ratio of the two axes matters.
SQUARE_ASPECT = Fraction(1)


def write_grey(path: Path, grey: NDArray, *, pixel_aspect: Fraction = SQUARE_ASPECT) -> None:
    """Write the (H, W) uint8 or uint16 image `grey` as a PNG."""
    Path(path).write_bytes(png.encode_image(grey, png.GREY, _encode_aspect_chunk(pixel_aspect)))


def write_indexed(path: Path, labels: Labels) -> None:
    """Write (H, W) `labels` from 0 to 255 as an indexed PNG."""
    palette_chunk = png.encode_chunk(b"PLTE", png.VOC_PALETTE.tobytes())
    Path(path).write_bytes(png.encode_image(labels.astype(np.uint8, copy=False), png.INDEXED, palette_chunk))


def write_rgb(
    path: Path, image: NDArray, *, pixel_aspect: Fraction = SQUARE_ASPECT, colorspace: str = SRGB
) -> None:
    """Write the (H, W, 3 or 4) uint8 or uint16 `image`, with straight alpha, as a PNG.

    The file is tagged with `colorspace` if Blender has a tag for it and would not assume it.
    """
    chunks = _encode_aspect_chunk(pixel_aspect)
    cicp = find_png_tags(ColourSpace(colorspace, image.itemsize > 1), 8 * image.itemsize)
    if cicp and cicp != UNSPECIFIED_CICP:
        chunks += png.encode_chunk(b"cICP", bytes([*cicp, 0, 1]))  # RGB, full range.
    Path(path).write_bytes(png.encode_image(image, png.RGB if image.shape[2] == 3 else png.RGBA, chunks))


def write_exr(
    path: Path,
    pixels: Floats,
    channels: Sequence[str] | None = None,
    *,
    half: bool = True,
    pixel_aspect: Fraction = SQUARE_ASPECT,
    rate: Fraction | None = None,
    windows: tuple[PixelWindow, PixelWindow] | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> None:
    """Write (H, W, C) float `pixels` as an EXR: 16-bit if `half` is set, otherwise 32-bit.

    `channels` defaults to R, G, B and A. `windows` is (data window, display window), if they differ.
    """
    import OpenImageIO as oiio

    if not is_unicode_path(path):
        raise InputError(f"the path {str(path)!a} is not valid Unicode: rename it")
    height, width, channel_count = pixels.shape
    spec = oiio.ImageSpec(width, height, channel_count, "half" if half else "float")
    if channels:
        spec.channelnames = tuple(channels)
    if windows:
        spec.x, spec.y = windows[0][:2]
        spec.full_x, spec.full_y, spec.full_width, spec.full_height = windows[1]
    if rate:
        spec.attribute("FramesPerSecond", oiio.TypeRational, (rate.numerator, rate.denominator))
    spec.attribute("PixelAspectRatio", float(pixel_aspect))
    spec.attribute("DateTime", "")  # The default, the current time, would make the output non-deterministic.
    for name, value in {"compression": "zip:1", **(attributes or {})}.items():
        if isinstance(value, tuple):
            spec.attribute(name, f"float[{len(value)}]", value)
        else:
            spec.attribute(name, value)
    output = oiio.ImageOutput.create("exr")
    assert output is not None
    is_written = output.open(str(path), spec) and output.write_image(np.ascontiguousarray(pixels))
    is_written &= output.close()
    # OpenEXR ignores a failure of its last write, and omits the errno of others. A test write reports both.
    with path.open("ab", buffering=0) as file:
        file_size = file.tell()
        file.write(bytes(1))
        file.truncate(file_size)
    if not is_written:
        raise OSError(f"cannot write {path} ({' '.join(output.geterror().split())})")


def read_grey(path: Path) -> NDArray:
    """Return the (H, W) uint8 or uint16 pixels of a PNG that `write_grey` wrote."""
    return decode_grey(Path(path).read_bytes(), path)


def decode_grey(data: bytes, path: Path) -> Grey:
    """Return the (H, W) uint8 or uint16 pixels of the PNG `data`. `path` is used in error messages."""
    with translate_read_errors(path):
        return png.PngFile(data, path).decode_pixels(cv2.IMREAD_ANYDEPTH)


def read_indexed(path: Path) -> Labels:
    """Return the (H, W) uint8 palette indices of an indexed PNG."""
    with translate_read_errors(path):
        return png.PngFile(Path(path).read_bytes(), path).decode_indices()


def _encode_aspect_chunk(pixel_aspect: Fraction) -> bytes:
    if pixel_aspect == 1:
        return b""
    x_density = pixel_aspect.denominator * max(1, round(PIXELS_PER_METRE / pixel_aspect.denominator))
    return png.encode_chunk(b"pHYs", struct.pack(">IIB", x_density, int(x_density * pixel_aspect), 1))
