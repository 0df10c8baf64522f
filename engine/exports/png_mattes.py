"""The `png8` and `png16` formats: a greyscale sequence for each object."""

from pathlib import Path

import numpy as np

from ..media.colour import convert_to_integer
from ..media.image_files import write_grey
from .exporter import Exporter


def write_png_mattes(exporter: Exporter, bit_depth: int) -> Path:
    source = exporter.source

    def write_image(path: Path, name: str, frame: int) -> None:
        matte = convert_to_integer(source.read_matte(name, frame), np.uint8 if bit_depth == 8 else np.uint16)
        write_grey(path, matte, pixel_aspect=source.pixel_aspect)

    return exporter.write_sequences(exporter.object_names, write_image)
