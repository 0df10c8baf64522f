"""Decoding of VidSeg's own 16-bit mattes for display. NumPy only, so Blender imports it.

Blender converts a 16-bit PNG to linear floats, which is too slow for playback.
"""

import struct
import zlib

import numpy as np

from ..core.arrays import Grey

# The signature, then the IHDR chunk: width, height, and the bit depth with the four other format bytes.
HEADER = struct.Struct(">16xII5s4x")
GREY_16_FORMAT = bytes([16, 0, 0, 0, 0])
FILTER_UP = 2


def decode_high_bytes(data: bytes) -> Grey | None:
    """Return the (H, W) most significant bytes of a 16-bit PNG from `write_grey`, or None for other data."""
    try:
        width, height, pixel_format = HEADER.unpack_from(data)
        if pixel_format != GREY_16_FORMAT:
            return None
        start, payloads = HEADER.size, []
        while start < len(data):
            length, chunk_type = struct.unpack_from(">I4s", data, start)
            if chunk_type == b"IDAT":
                payloads.append(data[start + 8 : start + 8 + length])
            start += length + 12
        scanlines = np.frombuffer(zlib.decompress(b"".join(payloads)), np.uint8).reshape(
            height, 1 + 2 * width
        )
    except (struct.error, zlib.error, ValueError):
        return None
    if (scanlines[:, 0] != FILTER_UP).any():
        return None
    rows = scanlines[:, 1::2].copy()
    for y in range(1, height):  # Several times faster than `np.cumsum` along columns.
        rows[y] += rows[y - 1]
    return rows
