"""Movie encoding: H.264 for previews, and ProRes 4444 for compositing."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from .colour_tags import REC_709_CICP, Cicp
from .video_frames import set_field_mode

# ITU-T H.273 codes.
BT2020_PRIMARIES = 9
BT709_MATRIX, BT2020_MATRIX = 1, 9

# Profile 4 is ProRes 4444. A fixed quantizer of 1 (118 in FFmpeg's units) is the finest, and is five times
# as fast as the encoder's rate control.
PRORES_OPTIONS = {"profile": "4", "global_quality": "118"}
MAX_TIMECODE_RATE = 255  # QuickTime stores the frames per second of a timecode in one byte.
FIELD_ORDERS = {"prog": 1, "tff": 4, "bff": 5}  # FFmpeg's AVFieldOrder values for interleaved fields.
# Keyed by (channel count, bytes per channel).
PIXEL_FORMATS = {(3, 1): "rgb24", (4, 1): "rgba", (3, 2): "rgb48le", (4, 2): "rgba64le"}
SWSCALE_FLAGS = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INP | Interpolation.ACCURATE_RND


class MovieWriter:
    """Encodes consecutive frames into an open video stream."""

    def __init__(self, container: Any, stream: Any, field_mode: str = "prog") -> None:
        self._container = container
        self._field_mode = field_mode
        self._stream = stream
        self._reformatter = VideoReformatter()
        self._frame_count = 0

    def write_frame(self, image: NDArray) -> None:
        """Append the (H, W, 3 or 4) uint8 or uint16 `image`, padded to the size of the stream."""
        codec = self._stream.codec_context
        padding = 0, codec.height - image.shape[0], 0, codec.width - image.shape[1]
        if any(padding):
            image = cv2.copyMakeBorder(image, *padding, cv2.BORDER_REPLICATE)
        video_frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(image, PIXEL_FORMATS[image.shape[2], image.itemsize]),
            format=codec.pix_fmt,
            dst_colorspace=Colorspace.BT2020 if codec.colorspace == BT2020_MATRIX else Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=SWSCALE_FLAGS,
        )
        if self._field_mode != "prog":
            video_frame = set_field_mode(video_frame, self._field_mode)
        # `image` is already in this colour space. Tags that are passed to swscale would make it convert.
        video_frame.color_primaries, video_frame.color_trc = codec.color_primaries, codec.color_trc
        video_frame.pts = self._frame_count
        self._frame_count += 1
        self._container.mux(self._stream.encode(video_frame))


@contextmanager
def open_h264_writer(
    path: Path,
    size: tuple[int, int],
    rate: Fraction | int,
    *,
    quality: int = 20,
    pixel_aspect: Fraction = Fraction(1),
) -> Iterator[MovieWriter]:
    """Open a widely compatible H.264 MP4. An odd width or height is padded by one pixel.

    `quality` is x264's constant rate factor (CRF): lower is better.
    """
    with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", Fraction(rate), {"crf": str(quality), "preset": "veryfast"})
        even_size = size[0] + size[0] % 2, size[1] + size[1] % 2
        _configure_stream(stream, even_size, "yuv420p", pixel_aspect, REC_709_CICP)
        yield MovieWriter(container, stream)
        container.mux(stream.encode(None))


@contextmanager
def open_prores_writer(
    path: Path,
    size: tuple[int, int],
    rate: Fraction,
    *,
    pixel_aspect: Fraction,
    tags: Cicp,
    timecode: str,
    field_mode: str,
) -> Iterator[MovieWriter]:
    """Open a ProRes 4444 movie with alpha that starts at `timecode`. `field_mode` is as in `Plate`."""
    with av.open(str(path), "w", format="mov") as container:
        interlace_options = {} if field_mode == "prog" else {"flags": "+ildct"}
        stream = container.add_stream("prores_ks", rate, PRORES_OPTIONS | interlace_options)
        _configure_stream(stream, size, "yuva444p10le", pixel_aspect, tags)
        stream.codec_context.field_order = FIELD_ORDERS[field_mode]
        if round(rate) <= MAX_TIMECODE_RATE:
            stream.metadata["timecode"] = timecode
        yield MovieWriter(container, stream, field_mode)
        container.mux(stream.encode(None))


def _configure_stream(
    stream: Any, size: tuple[int, int], pixel_format: str, pixel_aspect: Fraction, tags: Cicp
) -> None:
    codec = stream.codec_context
    codec.width, codec.height = size
    codec.pix_fmt = pixel_format
    codec.sample_aspect_ratio = pixel_aspect
    codec.color_primaries, codec.color_trc = tags
    codec.colorspace = BT2020_MATRIX if tags[0] == BT2020_PRIMARIES else BT709_MATRIX
    codec.color_range = ColorRange.MPEG
    codec.thread_type = "AUTO"
