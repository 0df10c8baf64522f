"""AVIF decoding with FFmpeg, because the OpenImageIO wheel has no reader for that format."""

from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.limits import check_image_size
from .colour import convert_to_integer
from .colour_tags import Cicp
from .plate import create_read_error
from .timeline import open_movie
from .video_frames import convert_to_array, get_bit_depth, rotate_image


def decode_avif(path: Path) -> tuple[NDArray, int, Cicp]:
    """Return the (H, W, 3 or 4) uint8 or uint16 pixels with straight alpha, the bit depth and the tags."""
    container, stream = open_movie(path)
    with container:
        if stream.disposition & av.stream.Disposition.dependent:
            raise create_read_error(path, "tiled AVIF images are not supported")
        check_image_size(stream.codec_context.width, stream.codec_context.height, path)
        # Alpha is a greyscale stream after the colour stream.
        alpha_streams = [
            other
            for other in container.streams.video[1:]
            if str(other.codec_context.pix_fmt).startswith("gray")
        ]
        first_frames: dict[int, av.VideoFrame] = {}
        try:
            for packet in container.demux(stream, *alpha_streams[:1]):
                for video_frame in packet.decode():
                    first_frames.setdefault(packet.stream.index, video_frame)
        except av.FFmpegError as error:
            raise create_read_error(path, "the pixel data is corrupt") from error
    if len(first_frames) <= len(alpha_streams[:1]):
        raise create_read_error(path, "the file is truncated")
    colour_frame, *alpha_frames = (first_frames[index] for index in sorted(first_frames))
    pixels = convert_to_array(colour_frame, colour_frame)
    for alpha_frame in alpha_frames:
        alpha = alpha_frame.to_ndarray() / np.float32(2 ** get_bit_depth(alpha_frame) - 1)
        alpha = rotate_image(convert_to_integer(alpha, pixels.dtype.type), colour_frame.rotation)
        pixels = np.dstack([pixels, cv2.resize(alpha, pixels.shape[1::-1])])
    return pixels, get_bit_depth(colour_frame), (colour_frame.color_primaries, colour_frame.color_trc)
