"""The `rgba` format: a cut-out sequence for each object, which Blender reads with the plate's colours."""

from pathlib import Path

import numpy as np

from ..core.concurrency import MAX_WORKERS, memoize
from ..media.colour import LINEAR, ColourSpace
from ..media.colour_tags import INTEROP_ATTRIBUTE, find_exr_attributes, find_png_tags
from ..media.image_files import write_rgb
from ..media.plate import Plate
from .cutout import PixelConversion, create_cutout
from .exporter import Exporter

HALF_FLOAT_PRECISION_BITS = 11


def select_suffix(plate: Plate) -> str:
    """Return ".png" if a PNG can hold the code values of `plate` and identify their colour space."""
    has_png_tags = plate.space.is_display_referred or find_png_tags(plate.space, plate.bit_depth)
    return ".png" if has_png_tags and not plate.is_float else ".exr"


def write_rgba(exporter: Exporter) -> Path:
    plate, names = exporter.plate, exporter.object_names
    is_png = select_suffix(plate) == ".png"
    convert_input: PixelConversion = np.asarray
    # The plate's own attributes make every application interpret the cut-out as it does the plate.
    attributes = find_exr_attributes(plate.space, plate.exr_attributes) if plate.is_float else None
    if attributes is None and not is_png:
        convert_input = plate.space.convert_stored_to_linear
        attributes = {INTEROP_ATTRIBUTE: ColourSpace(LINEAR).interop_id}
    is_half = plate.bit_depth <= (16 if plate.is_float else HALF_FLOAT_PRECISION_BITS)
    # All objects share one decoded frame.
    read_stored = memoize(plate.read_stored, MAX_WORKERS) if len(names) > 1 else plate.read_stored

    def write_image(path: Path, name: str, frame: int) -> None:
        matte = exporter.source.read_matte(name, frame)
        pixels = create_cutout(
            read_stored(frame),
            matte,
            decontaminate=name in exporter.decontaminated_names,
            convert_input=convert_input,
        )
        if is_png:
            write_rgb(path, pixels, pixel_aspect=plate.pixel_aspect, colorspace=plate.colorspace)
        else:
            exporter.write_exr(path, pixels, half=is_half, attributes=attributes)

    return exporter.write_sequences(names, write_image)
