"""The `preview` format: a movie of the mattes drawn over the plate, for review."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ..core.arrays import Grey, Rgb
from ..core.geometry import resize_image
from ..media.colour import convert_to_integer
from ..media.movie_writer import open_h264_writer
from .destination import ALL_OBJECTS
from .exporter import Exporter

# Saturated colours that are distinct from each other and from most footage.
TINTS = ((0, 220, 255), (255, 64, 160), (255, 214, 0), (96, 255, 96), (170, 120, 255), (255, 128, 32))
FILL_OPACITY = 0.4  # Keeps the object visible under the tint.
OUTLINE_REFERENCE_PIXELS = 540  # The outline radius is one pixel per this length of the shorter side.
MAX_SIDE_PIXELS = 1920


def write_preview(exporter: Exporter) -> Path:
    source, size = exporter.source, get_preview_size(*exporter.source.size)

    def render_frame(_: str, frame: int) -> Rgb:
        mattes = {entry.index: source.read_matte(entry.name, frame) for entry in source.objects}
        return draw_overlay(exporter.plate.read(frame), mattes, size)

    open_writer = partial(open_h264_writer, size=size, rate=exporter.rate, pixel_aspect=source.pixel_aspect)
    return exporter.write_movies([ALL_OBJECTS], open_writer, render_frame)


def get_preview_size(width: int, height: int) -> tuple[int, int]:
    scale = min(1.0, MAX_SIDE_PIXELS / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def draw_overlay(image: Rgb, mattes: dict[int, Grey], size: tuple[int, int]) -> Rgb:
    """Return `image` resized to `size`, with `mattes` (by object index) tinted and outlined."""
    image = resize_image(image, size).copy()
    radius = max(1, round(min(size) / OUTLINE_REFERENCE_PIXELS))
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    for index, matte in mattes.items():
        matte = resize_image(convert_to_integer(matte, np.uint8), size)
        x, y, width, height = cv2.boundingRect(matte)
        if not width:
            continue
        box = np.s_[max(0, y - radius) : y + height + radius, max(0, x - radius) : x + width + radius]
        outline = cv2.morphologyEx(matte[box], cv2.MORPH_GRADIENT, kernel)
        fill = cv2.convertScaleAbs(matte[box], alpha=FILL_OPACITY)
        weight = cv2.cvtColor(cv2.max(fill, outline), cv2.COLOR_GRAY2RGB)
        tint = cv2.transform(weight, np.diag(TINTS[(index - 1) % len(TINTS)]) / 255)
        image[box] = cv2.add(cv2.multiply(image[box], ~weight, scale=1 / 255), tint)
    return image
