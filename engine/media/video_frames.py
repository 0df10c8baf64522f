"""Conversion of FFmpeg's decoded frames to RGB arrays, with the same results as in Blender."""

import threading
from fractions import Fraction

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import ChromaLocation, Interpolation, VideoReformatter
from numpy.typing import NDArray

from .colour_tags import UNSPECIFIED_CICP

# The flags that Blender uses. The faster default conversion is more than one 8-bit level too dark.
SWSCALE_FLAGS = Interpolation.POINT | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND
# The ITU-T H.273 matrix codes that differ from BT.601 in Blender, and the codes that swscale needs for them.
MATRIX_CODES = {1: 1, 4: 4, 7: 7, 9: 9, 10: 9}
BT601_MATRIX = 5
ROTATE_CODES = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}

_thread_state = threading.local()


def get_bit_depth(video_frame: av.VideoFrame) -> int:
    return max(8, *(component.bits for component in video_frame.format.components))


def has_alpha(video_frame: av.VideoFrame) -> bool:
    pixel_format = video_frame.format
    return pixel_format.has_palette or any(component.is_alpha for component in pixel_format.components)


def convert_to_array(video_frame: av.VideoFrame, layout_frame: av.VideoFrame) -> NDArray:
    """Return `video_frame` as (H, W, 3 or 4) uint8 or uint16 RGB code values.

    The size, depth, channels and rotation are those of `layout_frame`, because a stream's can change.
    """
    # Blender ignores the field order, the chroma location and unusual matrices. swscale would apply them,
    # and rejects some transfer functions. Setting the field mode also copies the shared frame's metadata.
    source = set_field_mode(video_frame, "prog")
    source.chroma_location = ChromaLocation.CENTER
    source.color_primaries, source.color_trc = UNSPECIFIED_CICP
    source.colorspace = MATRIX_CODES.get(source.colorspace, BT601_MATRIX)
    is_deep = get_bit_depth(layout_frame) > 8
    pixel_format = ("gbrap" if has_alpha(layout_frame) else "gbrp") + ("16le" if is_deep else "")
    reformatter = vars(_thread_state).setdefault("reformatter", VideoReformatter())
    planar_frame = reformatter.reformat(
        source, layout_frame.width, layout_frame.height, pixel_format, interpolation=SWSCALE_FLAGS
    )
    dtype = np.dtype(np.uint16 if is_deep else np.uint8)
    green, blue, red, *alpha = (
        np.ndarray((plane.height, plane.width), dtype, plane, strides=(plane.line_size, dtype.itemsize))
        for plane in planar_frame.planes
    )
    pixels = cv2.merge([red, green, blue, *alpha])
    if alpha and is_deep:  # swscale widens alpha by a shift, which would leave opaque pixels translucent.
        opaque_value = 2**16 - 2 ** (16 - get_bit_depth(layout_frame))
        pixels[..., 3][alpha[0] >= opaque_value] = 2**16 - 1
    return rotate_image(pixels, layout_frame.rotation)


def rotate_image(pixels: NDArray, degrees: int) -> NDArray:
    """Rotate `pixels` counterclockwise if `degrees` is a multiple of 90."""
    rotate_code = ROTATE_CODES.get(degrees % 360)
    return pixels if rotate_code is None else cv2.rotate(pixels, rotate_code)


def set_field_mode(video_frame: av.VideoFrame, mode: str) -> av.VideoFrame:
    """Return a frame that shares the pixels of `video_frame`, flagged as `mode`: "prog", "tff" or "bff"."""
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=video_frame.width, height=video_frame.height, format=video_frame.format, time_base=Fraction(1)
    )
    graph.link_nodes(source, graph.add("setfield", mode), graph.add("buffersink")).configure()
    graph.vpush(video_frame)
    return graph.vpull()
