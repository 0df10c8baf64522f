"""Reading a user's mask file: a black-and-white image, a shape in the alpha channel, or a label image."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Labels
from ..core.errors import InputError
from ..core.geometry import Size
from . import png
from .colour import convert_to_float
from .image_decoders import read_code_values, read_image, translate_read_errors

# An integer image with no larger value displays as black, so its values must be labels.
MAX_LABEL_VALUE = 32
# Intensities within this fraction of the range from the minimum or the maximum count as black or white.
TOLERANCE_FRACTION = 0.2
# A value that is constant over a square this wide is a filled region, not part of a soft edge.
UNIFORM_WINDOW_PIXELS = 7
MIN_AREA_FRACTION = 0.002  # Of the image. Smaller regions of a colour are ignored.
# Feathered masks have at least this many distinct values, and label images rarely do.
MIN_FEATHER_LEVELS = 32
# An image with a larger fraction of midtone pixels is a photograph.
MAX_MIDTONE_FRACTION = 0.5
# If uniform colours make up more than this fraction of a layer's opaque pixels, it is painted, not a cut-out.
MIN_PAINTED_FRACTION = 0.9
LOSSY_SUFFIXES = (".jpg", ".jpeg", ".webp", ".avif")
LOSSY_NOISE_FRACTION = 0.08  # The ringing that these formats add near an edge.
PACKING_WEIGHTS = np.array([2**16, 2**8, 1], np.float32)  # Packs 8-bit RGB as 0xRRGGBB.


@dataclass(frozen=True)
class MaskImage:
    """The (H, W) uint8 `labels` of a mask file. Unless `is_indexed` is True, the only object is 1.

    `alpha` is that object's (H, W) coverage from 0 to 1, or None if the mask is indexed or has a hard edge.
    It exceeds 0.5 exactly where `labels` is 1.
    """

    labels: Labels
    is_indexed: bool
    alpha: Floats | None = None


def read_mask_image(path: Path, *, is_white_on_black: bool = False) -> MaskImage:
    """Read the mask file `path`. Raise InputError if it is ambiguous which pixels are the object.

    Set `is_white_on_black` for a file of known origin, whose object may surround the background.
    """
    path = Path(path)
    check_mask_exists(path)
    if (indices := read_label_png(path)) is not None:
        return MaskImage(indices, True)
    pixels = read_image(path)[0]
    is_lossy = path.suffix.lower() in LOSSY_SUFFIXES
    if pixels.shape[2] == 4 and pixels[..., 3].min() < pixels[..., 3].max() / 2:
        coverage = _decode_alpha_mask(pixels, path)
    elif not is_lossy and (labels := _decode_labels(pixels[..., :3], path)) is not None:
        return MaskImage(labels, bool(labels.max() > 1))
    else:
        coverage = _decode_opaque_mask(pixels[..., :3], path)
        if not is_white_on_black and coverage.min() < 0.5 < _get_corners(coverage).min():
            raise InputError(
                f"the mask {path} is a dark shape on a light background, so either could be the object: "
                "invert it, or make everything but the object transparent"
            )
    if is_lossy:
        coverage = np.clip((coverage - LOSSY_NOISE_FRACTION) / (1 - 2 * LOSSY_NOISE_FRACTION), 0, 1)
    is_soft = _find_midtones(coverage).any()
    return MaskImage((coverage > 0.5).astype(np.uint8), False, coverage if is_soft else None)


def check_mask_exists(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"the mask {path} does not exist: check its path")


def check_mask_size(path: Path, size: Size, plate_size: Size) -> None:
    if size != plate_size:
        raise InputError(
            f"the mask {path} is {size[0]}x{size[1]}: "
            f"save it at the clip's size, {plate_size[0]}x{plate_size[1]}"
        )


def read_label_png(path: Path, *, requires_voc_palette: bool = False) -> Labels | None:
    """Return the indices of `path` if it is an indexed PNG of object labels, or else None."""
    with translate_read_errors(path):
        data = path.read_bytes()
        png_file = png.PngFile(data, path) if data.startswith(png.SIGNATURE) else None
        if not png_file or png_file.colour_type != png.INDEXED:
            return None
        indices, palette = png_file.decode_indices(), png_file.decode_palette()
        colour_count = int(indices.max()) + 1
        if requires_voc_palette and (palette[:colour_count, :3] != png.VOC_PALETTE[:colour_count]).any():
            return None
        return indices if _is_label_image(indices, palette) else None


def compute_intensity(pixels: NDArray) -> NDArray:
    """Return each pixel's largest colour channel, so that red on black is equivalent to white on black."""
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])


def _is_label_image(indices: Labels, palette: NDArray) -> bool:
    """Return whether `indices` are object labels.

    PNG optimisers and paint programs also store binary masks with a palette, in any order.
    """
    used_indices = np.flatnonzero(cv2.calcHist([indices], [0], None, [256], [0, 256]))
    colours, opacity = palette[used_indices, :3], palette[used_indices, 3]
    is_grey = np.ptp(colours, axis=1).max() <= 255 * TOLERANCE_FRACTION / 4
    if len(np.unique(opacity)) > 2 or (opacity[used_indices != 0] == 0).any():
        return False
    is_first_colour_bright = used_indices[0] == 0 and opacity[0] > 0 and colours[0].max() >= 128
    if is_first_colour_bright and _get_corners(indices).all():  # Index 0 is not the background.
        return False
    if not is_grey or colours.max() < 128:
        return True
    # A grey palette holds labels only if a midtone fills a uniform region.
    midtone_indices = used_indices[_find_midtones(colours[:, 0] / 255)]
    if len(used_indices) >= MIN_FEATHER_LEVELS:
        return False
    return bool((_find_uniform_pixels(indices) & np.isin(indices, midtone_indices)).any())


def _decode_labels(colours: NDArray, path: Path) -> Labels | None:
    """Return the labels of an image that stores them as small integers or as VOC colours, or else None."""
    intensity = compute_intensity(colours)
    if intensity.max() <= MAX_LABEL_VALUE:
        # A 32-bit integer image has been scaled to 16 bits, which rounds its labels to zero.
        values = intensity if intensity.any() else read_code_values(path)
        if 0 <= values.min() <= values.max() <= MAX_LABEL_VALUE and (values % 1 == 0).all():
            return values.astype(np.uint8)
    packed_colours, packed_palette = _pack_colours(colours), png.VOC_PALETTE @ PACKING_WEIGHTS
    if (
        np.isin(packed_colours, packed_palette).all()
        and _count_fill_colours(packed_colours, intensity > 0) > 1
    ):
        order = np.argsort(packed_palette)
        return order[np.searchsorted(packed_palette, packed_colours, sorter=order)].astype(np.uint8)
    return None


def _decode_alpha_mask(pixels: NDArray, path: Path) -> Floats:
    """Return the coverage of a layer with transparency. If it is black and white, only white counts."""
    alpha = np.clip(convert_to_float(pixels[..., 3]), 0, 1)
    alpha /= alpha.max()
    is_opaque, intensity = alpha > 0.5, np.clip(convert_to_float(compute_intensity(pixels)), 0, 1)
    black_fraction = (intensity[is_opaque] < TOLERANCE_FRACTION / 4).mean()
    white_fraction = (intensity[is_opaque] > 1 - TOLERANCE_FRACTION / 4).mean()
    has_black_and_white = min(black_fraction, white_fraction) > MIN_AREA_FRACTION
    if has_black_and_white and black_fraction + white_fraction > 1 - TOLERANCE_FRACTION / 2:
        alpha = np.minimum(alpha, intensity)
    # A float layer is premultiplied, so only its fully opaque pixels have their own colour.
    packed_colours, is_solid = _pack_colours(pixels[..., :3]), alpha > 1 - TOLERANCE_FRACTION / 20
    pixel_counts = np.unique(packed_colours[is_solid], return_counts=True)[1]
    if np.sort(pixel_counts)[-MAX_LABEL_VALUE:].sum() > MIN_PAINTED_FRACTION * is_solid.sum():
        _check_single_colour(packed_colours, is_solid, path)
    return alpha


def _decode_opaque_mask(colours: NDArray, path: Path) -> Floats:
    """Return the coverage of a shape on black, or of a shape on a colour that fills the image's corners."""
    clipped = np.clip(convert_to_float(colours), 0, 1)
    contrast, corners = compute_intensity(clipped), _get_corners(clipped)
    is_grey = np.ptp(clipped, axis=2).max() < TOLERANCE_FRACTION / 2
    has_black = contrast.min() < TOLERANCE_FRACTION
    if not (is_grey or has_black) and np.ptp(corners, axis=0).max() < TOLERANCE_FRACTION:
        contrast = compute_intensity(np.abs(clipped - np.median(corners, axis=0)))
    minimum, maximum = float(contrast.min()), float(contrast.max())
    if np.ptp(clipped, axis=(0, 1)).max() < TOLERANCE_FRACTION / 2:
        return np.full(contrast.shape, clipped.max() > 0.5, np.float32)
    coverage = (contrast - minimum) / max(maximum - minimum, TOLERANCE_FRACTION / 2)
    is_foreground = (coverage > TOLERANCE_FRACTION) | (maximum - minimum < TOLERANCE_FRACTION / 2)
    _check_single_colour(_pack_colours(clipped), is_foreground, path)
    midtone_fraction = _find_midtones(coverage).mean()
    if midtone_fraction > MAX_MIDTONE_FRACTION:
        raise InputError(
            f"{path} is not a mask ({midtone_fraction:.0%} of its pixels are midtones): "
            "use a white-on-black image"
        )
    return coverage


def _check_single_colour(packed_colours: Floats, is_foreground: NDArray, path: Path) -> None:
    colour_count = _count_fill_colours(packed_colours, is_foreground)
    if colour_count > 1:
        raise InputError(
            f"the mask {path} has {colour_count} foreground colours or grey levels: "
            "save it as white on black for one object, or as an indexed PNG for several"
        )


def _count_fill_colours(packed_colours: Floats, is_foreground: NDArray) -> int:
    """Return the number of distinct colours that fill uniform regions of the foreground."""
    is_filled = _find_uniform_pixels(packed_colours) & is_foreground
    values, pixel_counts = np.unique(packed_colours[is_filled].astype(np.int64), return_counts=True)
    fill_colours: list[NDArray] = []
    for value in values[pixel_counts >= MIN_AREA_FRACTION * packed_colours.size]:
        colour = value >> np.array([16, 8, 0]) & 255
        if all(np.abs(colour - fill_colour).max() > 255 * TOLERANCE_FRACTION for fill_colour in fill_colours):
            fill_colours.append(colour)
    return len(fill_colours)


def _pack_colours(colours: NDArray) -> Floats:
    return np.rint(np.clip(convert_to_float(colours), 0, 1) * 255) @ PACKING_WEIGHTS


def _get_corners(image: NDArray) -> NDArray:
    return image[[0, 0, -1, -1], [0, -1, 0, -1]]


def _find_midtones(values: NDArray) -> NDArray:
    return np.abs(values - 0.5) < 0.5 - TOLERANCE_FRACTION


def _find_uniform_pixels(image: NDArray) -> NDArray:
    kernel = np.ones((UNIFORM_WINDOW_PIXELS, UNIFORM_WINDOW_PIXELS), np.uint8)
    return cv2.dilate(image, kernel) == cv2.erode(image, kernel)
