"""The `prores` format: a ProRes 4444 cut-out movie for each object.

The colour is premultiplied, because Blender assumes that of every movie with more than 8 bits per channel.
"""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ..media.colour import (
    ColourSpace,
    convert_to_float,
    convert_to_integer,
    encode_pq,
    encode_srgb,
    premultiply_alpha,
    unpremultiply_alpha,
)
from ..media.colour_tags import PQ_CICP, REC_709_CICP, UNSPECIFIED_CICP, Cicp, find_movie_tags
from ..media.movie_writer import open_prores_writer
from ..media.plate import Plate
from .cutout import PixelConversion, create_cutout
from .exporter import Exporter

# Linear values this far outside [0, 1] are rounding errors, and do not need HDR.
SRGB_RANGE_TOLERANCE = 0.005
# Of 65535. Dividing compression noise by a smaller alpha gives bright pixels in PQ, HLG and log encodings.
MIN_HDR_ALPHA = 655


def write_prores(exporter: Exporter) -> Path:
    plate, source = exporter.plate, exporter.source
    tags, convert_input = _select_encoding(plate)
    min_alpha = 0 if plate.space.is_display_referred else MIN_HDR_ALPHA

    def render_frame(name: str, frame: int) -> NDArray:
        return create_cutout(
            plate.read_stored(frame),
            source.read_matte(name, frame),
            decontaminate=name in exporter.decontaminated_names,
            convert_input=convert_input,
            convert_output=partial(_premultiply, min_alpha=min_alpha),
        )

    open_writer = partial(
        open_prores_writer,
        size=source.size,
        rate=exporter.rate,
        pixel_aspect=plate.pixel_aspect,
        tags=REC_709_CICP if tags == UNSPECIFIED_CICP else tags,
        timecode=plate.get_timecode(source.frames[0], exporter.rate),
        field_mode=plate.field_mode,
    )
    return exporter.write_movies(exporter.object_names, open_writer, render_frame)


def _select_encoding(plate: Plate) -> tuple[Cicp, PixelConversion]:
    """Return the movie's tags, and the conversion from `Plate.read_stored` to its straight code values."""
    # A movie keeps its code values even if no tag describes them, so that the plate's LUT applies to it too.
    tags = find_movie_tags(plate.space, plate.movie_tags) or plate.movie_tags
    if tags is None and plate.space.is_display_referred:
        tags = REC_709_CICP
    if tags and not plate.is_float and (plate.movie_tags or plate.space.matrix is None):
        return tags, np.asarray
    samples = [plate.space.convert_to_linear(convert_to_float(sample)) for sample in plate.read_samples()]
    if all(np.abs(sample - 0.5).max() <= 0.5 + SRGB_RANGE_TOLERANCE for sample in samples):
        return REC_709_CICP, partial(_convert_to_video, plate.space, encode_srgb)
    matrix = np.linalg.inv(np.asarray(ColourSpace("Linear Rec.2020").matrix))
    return PQ_CICP, partial(
        _convert_to_video, plate.space, lambda linear: encode_pq(cv2.transform(linear, matrix))
    )


def _premultiply(straight: NDArray, min_alpha: int) -> NDArray:
    """Return the integer RGBA `straight` as premultiplied uint16, transparent below `min_alpha`."""
    pixels = convert_to_integer(straight, np.uint16)
    alpha = pixels[..., 3]
    alpha[alpha < min_alpha] = 0
    return premultiply_alpha(pixels)


def _convert_to_video(space: ColourSpace, encode: PixelConversion, stored: NDArray) -> NDArray:
    """Return `stored` as straight 16-bit values. `encode` converts from scene-linear Rec.709."""
    linear = space.convert_stored_to_linear(stored)
    straight = linear if linear.shape[2] == 3 else unpremultiply_alpha(linear)
    encoded = encode(np.ascontiguousarray(straight[..., :3]))
    return convert_to_integer(np.dstack([encoded, straight[..., 3:]]), np.uint16)
