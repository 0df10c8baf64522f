"""Image sequences and stills as plates."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from ..core.limits import check_image_size
from .colour import ColourSpace
from .colour_tags import detect_image_colorspace
from .image_decoders import ImageHeader, PixelWindow, read_header, read_image
from .plate import Plate
from .sequence import ImageSequence

DEFAULT_FRAME_RATE = Fraction(24)  # Blender's default.


class SequencePlate(Plate):
    """A plate with one image file per frame. `window` is the part of EXR pixel space that it covers.

    That is the data window, as in Blender's Clip Editor. If the data window varies between frames, it is
    the display window, which keeps the image stationary.
    """

    def __init__(self, path: Path, sequence: ImageSequence, colorspace: str | None) -> None:
        super().__init__(path)
        self._sequence = sequence
        self.frames = sequence.frames
        first_path = sequence.get_path(self.frames[0])
        header = read_header(first_path)
        self.display_window = header.display_window
        self.window = header.display_window if self._has_varying_data_window(header) else header.data_window
        self.width, self.height = self.window.width, self.window.height
        check_image_size(self.width, self.height, first_path)
        self.rate, self.pixel_aspect = header.frame_rate or DEFAULT_FRAME_RATE, header.pixel_aspect
        self.bit_depth, self.is_float = header.bit_depth, header.is_float
        self.exr_attributes = header.exr_attributes if header.format_name == "openexr" else None
        self.start_timecode = header.timecode
        colorspace = colorspace or detect_image_colorspace(
            first_path, header.format_name, header.cicp, header.exr_attributes
        )
        self.space = ColourSpace(colorspace, is_deep_image=header.bit_depth > 8)

    def read_data_window(self, frame: int) -> PixelWindow:
        return read_header(self._sequence.get_path(frame)).data_window

    def _has_varying_data_window(self, first_header: ImageHeader) -> bool:
        if first_header.data_window == first_header.display_window:
            return False
        for path in self._list_files():
            with suppress(InputError):  # A corrupt frame is reported when it is requested.
                if read_header(path).data_window != first_header.data_window:
                    return True
        return False

    def _read_pixels(self, frame: int) -> NDArray:
        path = self._sequence.get_path(frame)
        pixels, data_window, display_window = read_image(path)
        if display_window[2:] != self.display_window[2:]:
            raise InputError(
                f"{path} is {display_window.width}x{display_window.height} but the first frame is "
                f"{self.display_window.width}x{self.display_window.height}: use the same size for all frames"
            )
        return pixels if data_window == self.window else _crop_to_window(pixels, data_window, self.window)

    def _list_files(self) -> list[Path]:
        return [self._sequence.get_path(frame) for frame in self.frames]


def _crop_to_window(pixels: NDArray, data_window: PixelWindow, window: PixelWindow) -> NDArray:
    """Return `pixels`, which cover `data_window`, cropped and zero-padded to cover `window`."""
    image = np.zeros((window.height, window.width, pixels.shape[2]), pixels.dtype)
    x, y = data_window.x - window.x, data_window.y - window.y
    overlap = pixels[max(0, -y) : max(0, window.height - y), max(0, -x) : max(0, window.width - x)]
    image[max(0, y) :, max(0, x) :][: overlap.shape[0], : overlap.shape[1]] = overlap
    return image
