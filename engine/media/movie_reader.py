"""Movie files as plates, with the same frame numbers and rotation as in Blender."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from .colour import ColourSpace, unpremultiply_alpha
from .colour_tags import detect_movie_colorspace
from .movie_decoder import MovieDecoder
from .plate import Plate
from .timeline import read_timeline
from .video_frames import convert_to_array, get_bit_depth, has_alpha

# Lossy compression can raise premultiplied colour above its alpha by this much of the 16-bit range.
MAX_PREMULTIPLIED_EXCESS = 2**13


class MoviePlate(Plate):
    """A plate that decodes a movie file. Source frame numbers start at 1."""

    zero_timecode_frame = 1

    def __init__(self, path: Path, colorspace: str | None) -> None:
        super().__init__(path)
        self._timeline = read_timeline(path)
        self._decoder = MovieDecoder(path, self._timeline)
        self._first_frame = first_frame = self._decoder.decode_frame(self._timeline.get_timestamp(0))
        self.frames, self.rate = range(1, self._timeline.frame_count + 1), self._timeline.frame_rate
        self.width, self.height = first_frame.width, first_frame.height
        self.bit_depth, self.is_float = get_bit_depth(first_frame), False
        self.may_have_alpha = has_alpha(first_frame)
        self.movie_tags = first_frame.color_primaries, first_frame.color_trc
        self.space = ColourSpace(colorspace or detect_movie_colorspace(self.movie_tags))
        self.pixel_aspect = self._timeline.pixel_aspect
        self.start_timecode = self._timeline.start_timecode
        if first_frame.rotation % 360 == 0:
            self.field_mode = self._timeline.field_mode
        elif first_frame.rotation % 180 == 90:
            self.width, self.height, self.pixel_aspect = self.height, self.width, 1 / self.pixel_aspect

    def get_first_duplicate(self, frame: int) -> int:
        frame_offset = super().get_first_duplicate(frame) - 1
        return 1 + self._timeline.find_frame_offset(self._timeline.get_timestamp(frame_offset))

    def close(self) -> None:
        super().close()
        self._decoder.close()

    def _read_pixels(self, frame: int) -> NDArray:
        video_frame = self._decoder.decode_frame(self._timeline.get_timestamp(frame - 1))
        pixels = convert_to_array(video_frame, self._first_frame)
        if self.may_have_alpha and self.bit_depth > 8 and _is_premultiplied(pixels):
            return unpremultiply_alpha(pixels)
        return pixels

    def _list_random_access_frames(self) -> list[int]:
        keyframes = self._timeline.keyframes
        sampled_keyframes = keyframes[0], keyframes[len(keyframes) // 2], keyframes[-1]
        return [1 + self._timeline.find_frame_offset(keyframe.pts) for keyframe in sampled_keyframes]


def _is_premultiplied(pixels: NDArray) -> bool:
    """Return whether the uint16 RGBA `pixels` are translucent and their colour does not exceed their alpha.

    Blender assumes this of all movies over 8 bits. No container records it, and both kinds are common.
    """
    red, green, blue, alpha = cv2.split(pixels)
    excess = cv2.subtract(cv2.max(cv2.max(red, green), blue), alpha)
    return bool(alpha.min() < np.iinfo(np.uint16).max and excess.max() <= MAX_PREMULTIPLIED_EXCESS)
