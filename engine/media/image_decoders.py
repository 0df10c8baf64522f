"""Image decoding. OpenImageIO reads all headers, and the pixels of formats that have no faster decoder."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from ..core.documents import prefix_errors
from ..core.limits import check_image_size
from . import png
from .colour import decode_srgb, premultiply_alpha, replace_non_finite, unpremultiply_alpha
from .colour_tags import EXR_COLOUR_ATTRIBUTES, UNSPECIFIED_CICP, Cicp
from .plate import create_read_error

JPEG_SIGNATURE = b"\xff\xd8\xff"
JPEG_START_OF_SCAN = b"\xff\xda"
JPEG_END_OF_IMAGE = b"\xff\xd9"
# libjpeg reports these for valid files from some cameras. Any other warning means lost pixels.
BENIGN_JPEG_WARNINGS = re.compile(
    r"\b\d\d? extraneous bytes|unknown JFIF revision|Invalid SOS parameters|bad ICC marker"
)
JP2_SIGNATURE = b"\0\0\0\x0cjP  "
JP2_SYCC_TAG, JP2_SRGB_TAG = (b"colr\x01\0\0" + code.to_bytes(4) for code in (18, 16))
AVIF_SUFFIX = ".avif"
PREMULTIPLIED_FORMATS = ("openexr", "tiff", "dpx")  # Unless the file declares straight alpha.
# An SMPTE 12M timecode is binary-coded decimal, with flags in its unused bits.
TIMECODE_DIGITS_MASK, DROP_FRAME_FLAG = 0x3F7F7F3F, 0x40
MAX_ASPECT_DENOMINATOR = 1000  # Recovers the exact ratio from a rounded float.


class PixelWindow(NamedTuple):
    """A rectangle in an EXR's pixel space."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class ImageHeader:
    """An image file's metadata. `data_window` bounds the pixels; `display_window` is the camera's frame."""

    format_name: str
    data_window: PixelWindow
    display_window: PixelWindow
    bit_depth: int
    is_float: bool = False
    cicp: Cicp = UNSPECIFIED_CICP
    exr_attributes: Mapping[str, Any] = field(default_factory=dict)
    pixel_aspect: Fraction = Fraction(1)
    frame_rate: Fraction | None = None
    timecode: str | None = None


def read_header(path: Path) -> ImageHeader:
    if path.suffix.lower() == AVIF_SUFFIX:
        return _read_avif(path)[0]
    with _open_image_input(path) as image_input:
        return _create_header(_find_colour_channels(image_input)[1], image_input.format_name())


def read_image(path: Path) -> tuple[NDArray, PixelWindow, PixelWindow]:
    """Return the (H, W, 3 or 4) pixels of the image file `path`, its data window and its display window.

    The pixels are uint8 or uint16 with straight alpha, or finite float32 with premultiplied alpha.
    """
    with translate_read_errors(path), path.open("rb", buffering=0) as file:
        signature = file.read(len(png.SIGNATURE))
        if signature.startswith(JPEG_SIGNATURE):
            pixels = _decode_jpeg(path, signature + file.readall())
        elif signature == png.SIGNATURE:
            pixels = _decode_png(path, signature + file.readall())
        elif signature == JP2_SIGNATURE:
            pixels = _decode_jp2(path, signature + file.readall())
        else:
            header, pixels = _read_avif(path) if path.suffix.lower() == AVIF_SUFFIX else _read_with_oiio(path)
            return pixels, header.data_window, header.display_window
    window = PixelWindow(0, 0, pixels.shape[1], pixels.shape[0])
    return pixels, window, window


def read_code_values(path: Path) -> NDArray:
    """Return the (H, W) values of the first channel of `path` in the file's own data type, unscaled."""
    with _open_image_input(path) as image_input:
        return image_input.read_image(0, 0, 0, 1, "unknown")[..., 0]


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O and decoding errors in the block to an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise create_read_error(path, error.strerror) from error
    except ValueError as error:
        raise create_read_error(path, error) from error


def is_unicode_path(path: Path) -> bool:
    """Return whether `path` is valid Unicode, which OpenImageIO requires."""
    return str(path).encode(errors="replace").decode() == str(path)


def _decode_jpeg(path: Path, data: bytes) -> NDArray:
    height, width = simplejpeg.decode_jpeg_header(data, strict=False)[:2]
    check_image_size(width, height, path)
    try:
        return simplejpeg.decode_jpeg(data)
    except ValueError as error:
        if not BENIGN_JPEG_WARNINGS.search(str(error)):
            raise
        # Only the first warning is reported, so a benign one can hide a truncation.
        if JPEG_END_OF_IMAGE not in data[data.rfind(JPEG_START_OF_SCAN) :]:
            raise ValueError("the file is truncated: it has no end-of-image marker") from error
    return _read_with_oiio(path)[1]


def _decode_png(path: Path, data: bytes) -> NDArray:
    png_file = png.PngFile(data, path)
    if png_file.colour_type == png.GREY and b"tRNS" in png_file.payloads:  # OpenCV ignores this transparency.
        return _read_with_oiio(path)[1]
    pixels = png_file.decode_pixels()
    conversions = {1: cv2.COLOR_GRAY2RGB, 3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}  # By channel count.
    return cv2.cvtColor(pixels, conversions[np.atleast_3d(pixels).shape[2]])


def _decode_jp2(path: Path, data: bytes) -> NDArray:
    """Decode without a YCC conversion, as Blender does. With its YCC option, it tags RGB samples as sYCC."""
    if JP2_SYCC_TAG not in data:
        return _read_with_oiio(path)[1]
    # OpenImageIO has no option to ignore the tag, and its Python API reads only files.
    with TemporaryDirectory() as directory, prefix_errors(path):
        copy_path = Path(directory, "copy.jp2")
        copy_path.write_bytes(data.replace(JP2_SYCC_TAG, JP2_SRGB_TAG, 1))
        return _read_with_oiio(copy_path)[1]


def _read_avif(path: Path) -> tuple[ImageHeader, NDArray]:
    from .avif import decode_avif

    pixels, bit_depth, cicp = decode_avif(path)
    window = PixelWindow(0, 0, pixels.shape[1], pixels.shape[0])
    return ImageHeader("avif", window, window, bit_depth, cicp=cicp), pixels


@contextmanager
def _open_image_input(path: Path) -> Iterator[Any]:
    import OpenImageIO as oiio

    config = oiio.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)
    with translate_read_errors(path), path.open("rb") as file:
        name = str(path) if is_unicode_path(path) else f"/dev/fd/{file.fileno()}"
        image_input = oiio.ImageInput.open(name, config)
        if image_input is None:
            oiio.geterror()  # OpenImageIO prints unretrieved errors at exit.
            raise create_read_error(path, "the file is corrupt or is not an image")
        try:
            yield image_input
        finally:
            image_input.close()
            image_input.geterror()


def _read_with_oiio(path: Path) -> tuple[ImageHeader, NDArray]:
    with _open_image_input(path) as image_input:
        subimage_index, spec, channels = _find_colour_channels(image_input)
        format_name = image_input.format_name()
        header = _create_header(spec, format_name)
        for window in header.data_window, header.display_window:
            check_image_size(window.width, window.height, path)
        if spec.deep:
            raise create_read_error(path, "deep images are not supported and must be flattened")
        dtype = "float" if header.is_float else "uint8" if header.bit_depth <= 8 else "uint16"
        first_channel, last_channel = min(channels), max(channels)
        pixels = image_input.read_image(subimage_index, 0, first_channel, last_channel + 1, dtype)
        if pixels is None or image_input.has_error:
            raise create_read_error(path, image_input.geterror().partition("\n")[0] or "the file is corrupt")
    if channels != list(range(first_channel, last_channel + 1)):
        pixels = np.take(pixels, np.subtract(channels, first_channel), axis=2)
    if format_name == "cineon":
        pixels = _convert_cineon_to_linear(pixels)
    if header.is_float:
        pixels = replace_non_finite(pixels)
    if pixels.shape[2] == 4:
        is_straight = bool(spec.get_int_attribute("oiio:UnassociatedAlpha"))
        pixels = _normalize_alpha(pixels, is_straight or format_name not in PREMULTIPLIED_FORMATS)
    return header, pixels


def _find_colour_channels(image_input: Any) -> tuple[int, Any, list[int]]:
    """Return the index and spec of the colour subimage, and its R, G, B and optional A channel indices.

    The order of preference is the unnamed layer, a beauty pass, any other RGB layer, then Cryptomatte.
    An image without RGB channels is read as greyscale, except Cineon, whose channels have arbitrary names.
    """
    candidates = []
    subimage_index = 0
    while image_input.seek_subimage(subimage_index, 0):
        spec = image_input.spec(subimage_index, 0)
        channel_indices = {name.upper(): index for index, name in enumerate(spec.channelnames)}
        for layer in dict.fromkeys(name[: name.rfind(".") + 1] for name in channel_indices):
            rgb_names = [layer + letter for letter in "RGB"]
            if all(name in channel_indices for name in rgb_names):
                rgba_names = (*rgb_names, layer + "A")
                channels = [channel_indices[name] for name in rgba_names if name in channel_indices]
                is_beauty = bool(re.search(r"(^|\.)(COMBINED|RGBA?|BEAUTY|IMAGE)\.$", layer))
                rank = 0 if not layer else 3 if "CRYPTO" in layer else 1 if is_beauty else 2
                candidates.append((rank, subimage_index, spec, channels))
        if any(rank == 0 for rank, *_ in candidates):
            break
        subimage_index += 1
    image_input.geterror()  # Clear the error from seeking past the last subimage.
    if candidates:
        return min(candidates, key=lambda candidate: candidate[0])[1:]
    spec = image_input.spec(0, 0)
    if image_input.format_name() == "cineon" and spec.nchannels >= 3:
        return 0, spec, [0, 1, 2]
    grey_channel = int(spec.alpha_channel == 0 and spec.nchannels > 1)
    has_alpha = spec.alpha_channel not in (-1, grey_channel)
    return 0, spec, [grey_channel] * 3 + [spec.alpha_channel] * has_alpha


def _create_header(spec: Any, format_name: str) -> ImageHeader:
    is_float = spec.format.basetype.name in ("HALF", "FLOAT", "DOUBLE") or format_name == "cineon"
    storage_bits = 8 * spec.format.size()
    rate = spec.getattribute("FramesPerSecond") or spec.get_float_attribute("dpx:FrameRate")
    rate = rate[0] / max(1, rate[1]) if isinstance(rate, tuple) else rate
    is_rate_valid = isinstance(rate, float | int) and 1 <= rate < 1000
    pixel_aspect = spec.get_float_attribute("PixelAspectRatio", 1.0)
    is_aspect_valid = 1 / MAX_ASPECT_DENOMINATOR <= pixel_aspect < np.inf
    attributes = {name: spec.getattribute(name) for name in EXR_COLOUR_ATTRIBUTES if format_name == "openexr"}
    return ImageHeader(
        format_name,
        PixelWindow(spec.x, spec.y, spec.width, spec.height),
        PixelWindow(spec.full_x, spec.full_y, spec.full_width, spec.full_height),
        storage_bits if is_float else spec.get_int_attribute("oiio:BitsPerSample", storage_bits),
        is_float,
        (spec.getattribute("CICP") or UNSPECIFIED_CICP)[:2],
        {name: value for name, value in attributes.items() if value is not None},
        Fraction(pixel_aspect if is_aspect_valid else 1).limit_denominator(MAX_ASPECT_DENOMINATOR),
        Fraction(rate).limit_denominator(1001) if is_rate_valid else None,
        _get_timecode(spec),
    )


def _get_timecode(spec: Any) -> str | None:
    """Return the timecode of an EXR or DPX header. Many writers store zero for none."""
    packed = spec.getattribute("smpte:TimeCode")
    if not isinstance(packed, tuple) or not packed[0]:
        return None
    hours, minutes, seconds, frames = (
        f"{byte:02x}" for byte in (packed[0] & TIMECODE_DIGITS_MASK).to_bytes(4)
    )
    return f"{hours}:{minutes}:{seconds}{';' if packed[0] & DROP_FRAME_FLAG else ':'}{frames}"


def _convert_cineon_to_linear(densities: NDArray) -> NDArray:
    """Apply Kodak's conversion to video, with black at code 95 and white at 685, as Blender does."""
    video, black = (10 ** ((code - 685) * 0.002 / 0.6) for code in (densities * 1023, 95))
    return decode_srgb(np.clip((video - black) / (1 - black), 0, 1))


def _normalize_alpha(pixels: NDArray, is_straight: bool) -> NDArray:
    """Premultiply float `pixels` or unpremultiply integer ones. Drop an all-zero alpha channel."""
    if not pixels[..., 3].any():
        return np.ascontiguousarray(pixels[..., :3])
    if pixels.dtype.kind == "f":
        return premultiply_alpha(pixels) if is_straight else pixels
    return pixels if is_straight else unpremultiply_alpha(pixels)
