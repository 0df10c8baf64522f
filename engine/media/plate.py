"""The interface to a clip: numbered frames of one size, independent of the file format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Rgb
from ..core.concurrency import memoize
from ..core.errors import InputError
from .colour import ColourSpace, DisplayTransform, convert_to_float
from .colour_tags import Cicp
from .footage_files import FootageFiles
from .timecode import TIMECODE_PATTERN, ZERO_TIMECODE, offset_timecode

# The cache of display images is bounded by both limits.
MAX_CACHE_FRAMES = 40
MAX_CACHE_BYTES = 200 * 2**20
# The display transform is fitted to about this many rows of each of the first, middle and last frames.
DISPLAY_SAMPLE_ROWS = 128


class Plate(ABC):
    """A clip's frames, rotated and sized as in Blender. Every frame number is a source frame."""

    path: Path
    frames: range
    width: int
    height: int
    rate: Fraction
    pixel_aspect: Fraction
    bit_depth: int
    is_float: bool
    may_have_alpha = True
    space: ColourSpace
    movie_tags: Cicp | None = None  # None for images.
    exr_attributes: Mapping[str, Any] | None = None  # The colour attributes; None for other formats.
    field_mode = "prog"  # "tff" or "bff" if the top or the bottom field of an interlaced frame is first.
    start_timecode: str | None = None
    zero_timecode_frame = 0  # The frame at 00:00:00:00 if there is no valid `start_timecode`.

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = FootageFiles(path)

    @property
    def colorspace(self) -> str:
        return self.space.name

    @cached_property
    def display_transform(self) -> DisplayTransform:
        """The transform that `read` applies. It is the same for all frames, to prevent flicker."""
        if self.space.is_display_referred:
            return DisplayTransform(self.space)
        return DisplayTransform.fit_to_samples(self.space, self.read_samples())

    def read_samples(self) -> list[NDArray]:
        """Return subsampled (H, W, 3) images in the source's colour space, which represent the whole clip."""
        stride = max(1, self.height // DISPLAY_SAMPLE_ROWS)
        candidates = self._list_random_access_frames()
        frames = sorted({candidates[0], candidates[len(candidates) // 2], candidates[-1]}, reverse=True)
        samples = []
        for frame in frames:
            with suppress(InputError):  # A corrupt frame is reported when it is requested.
                samples.append(self._composite_over_black(self.read_stored(frame)[::stride, ::stride]))
        return samples

    def read(self, frame: int) -> Rgb:
        """Return `frame` as (H, W, 3) 8-bit sRGB. The array is cached and shared, so it is read-only."""
        return self._cached_reader(self.get_first_duplicate(frame))

    def prefetch_frames(self, frames: Sequence[int]) -> None:
        """Cache the first of `frames`. Fill at most a quarter of the cache, so that frames in use remain."""
        for frame in frames[: self._cache_capacity // 4]:
            self.read(frame)

    @property
    def _cache_capacity(self) -> int:
        return max(2, min(MAX_CACHE_FRAMES, MAX_CACHE_BYTES // (3 * self.width * self.height)))

    @cached_property
    def _cached_reader(self) -> Callable[[int], Rgb]:
        return memoize(self._read_display_image, self._cache_capacity)

    def _read_display_image(self, frame: int) -> Rgb:
        encoded = self._composite_over_black(self.read_stored(frame))
        image = self.display_transform.convert_to_display(encoded)
        image.flags.writeable = False
        return image

    def read_float(self, frame: int) -> Floats:
        """Return `frame` as (H, W, 3) float32 in the source's colour space, at full precision, unclipped."""
        return convert_to_float(self._composite_over_black(self.read_stored(frame)))

    def read_linear(self, frame: int) -> Floats:
        """Return `frame` as (H, W, 3) scene-linear Rec.709, unclipped and multiplied by its alpha."""
        return np.ascontiguousarray(self.space.convert_stored_to_linear(self.read_stored(frame))[..., :3])

    def read_stored(self, frame: int) -> NDArray:
        """Return the (H, W, 3 or 4) pixels of `frame` without colour conversion.

        They are uint8 or uint16 with straight alpha, or float32 with premultiplied alpha.
        """
        pixels = self._read_pixels(self.get_first_duplicate(frame))
        self._files.check_unchanged(frame)  # Otherwise results of other footage would get this fingerprint.
        return pixels

    def get_first_duplicate(self, frame: int) -> int:
        """Return the first frame with the same image as `frame`. Variable-rate movies repeat images."""
        self.check_frames(range(frame, frame + 1))
        return frame

    def get_timecode(self, frame: int, rate: Fraction) -> str:
        """Return the timecode of `frame` at the frame rate `rate`."""
        if self.start_timecode and TIMECODE_PATTERN.fullmatch(self.start_timecode):
            return offset_timecode(self.start_timecode, frame - self.frames[0], rate)
        return offset_timecode(ZERO_TIMECODE, frame - self.zero_timecode_frame, rate)

    def check_frames(self, frames: range | None) -> range:
        """Return `frames`, or all frames for None. Raise InputError if it is empty or out of range."""
        if frames is None:
            return self.frames
        if not frames or frames[0] not in self.frames or frames[-1] not in self.frames:
            first, last = frames.start, frames.stop - 1
            requested = f"frame {first}" if len(frames) == 1 else f"frames {first} to {last}"
            raise InputError(
                f"{self.path} has no {requested}: choose frames from {self.frames[0]} to {self.frames[-1]}"
            )
        return frames

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the clip's content and colour space. It does not depend on the clip's path."""
        return self._files.compute_fingerprint(self.frames, self.colorspace)

    def close(self) -> None:
        vars(self).pop("_cached_reader", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _list_random_access_frames(self) -> Sequence[int]:
        """Return frames that can be read without decoding other frames first."""
        return self.frames

    @staticmethod
    def _composite_over_black(pixels: NDArray) -> NDArray:
        """Return (H, W, 3) premultiplied colour for `pixels` in the format of `read_stored`."""
        if pixels.shape[2] == 3:
            return pixels
        colour = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
        if pixels.dtype.kind == "f":
            return colour
        alpha, max_value = np.ascontiguousarray(pixels[..., 3]), np.iinfo(pixels.dtype).max
        if alpha.min() == max_value:
            return colour
        return cv2.multiply(colour, cv2.merge([alpha] * 3), scale=1 / max_value)

    @abstractmethod
    def _read_pixels(self, frame: int) -> NDArray:
        """Return the result of `read_stored` for a `frame` that is in range."""


def create_read_error(path: object, cause: object) -> InputError:
    cause = " ".join(str(cause).split()).rstrip(".")
    return InputError(f"cannot read {path} ({cause}): replace the file with a valid copy")
