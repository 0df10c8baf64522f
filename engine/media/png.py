"""PNG chunk handling. OpenCV decodes; ISA-L's deflate, which is six times as fast as zlib's, encodes."""

import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from ..core.arrays import Labels
from ..core.limits import check_image_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER_BYTES = 33  # The signature and the IHDR chunk.
GREY, RGB, INDEXED, RGBA = 0, 2, 3, 6  # Colour types.
FILTER_NONE, FILTER_UP = 0, 2
PIXEL_CHUNK_TYPES = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def _build_voc_palette() -> NDArray:
    """Return the (256, 3) PASCAL VOC palette, which DAVIS uses. Index bits go to R, G and B in turn."""
    shifted_indices = np.arange(256)[:, None] >> np.arange(3)
    bit_planes = [(shifted_indices >> 3 * bit & 1) << 7 - bit for bit in range(3)]
    return np.sum(bit_planes, axis=0).astype(np.uint8)


VOC_PALETTE = _build_voc_palette()


class PngFile:
    """The validated chunks of a PNG. Corrupt `data` raises ValueError. `path` is used in error messages."""

    def __init__(self, data: bytes, path: Path) -> None:
        self._chunks = list(_iterate_chunks(data))
        self.payloads = {chunk_type: chunk[8:-4] for chunk_type, chunk in self._chunks}
        header = self.payloads.get(b"IHDR", b"")
        if not data.startswith(SIGNATURE) or len(header) != 13:
            raise ValueError("the PNG signature or IHDR chunk is invalid")
        self.width, self.height, self.bit_depth, self.colour_type = struct.unpack_from(">IIBB", header)
        check_image_size(self.width, self.height, path)

    def decode_pixels(self, flags: int = cv2.IMREAD_UNCHANGED) -> NDArray:
        # libpng prints warnings about ancillary chunks to stderr, so those chunks are removed.
        return _decode_with_opencv(self._filter_chunks(PIXEL_CHUNK_TYPES), flags)

    def decode_indices(self) -> Labels:
        """Return the (H, W) uint8 palette indices, or the grey values if the image is not indexed."""
        if self.colour_type != INDEXED:
            return self.decode_pixels(cv2.IMREAD_GRAYSCALE)
        grey_data = _reinterpret_as_grey(self._filter_chunks((b"IHDR", b"IDAT", b"IEND")))
        grey = _decode_with_opencv(grey_data, cv2.IMREAD_GRAYSCALE)
        return grey if self.bit_depth == 8 else grey // (255 // (2**self.bit_depth - 1))

    def decode_palette(self) -> NDArray:
        """Return the palette as (256, 4) uint8 RGBA."""
        colours = bytes(self.payloads.get(b"PLTE", b"")).ljust(768, b"\0")
        alphas = bytes(self.payloads.get(b"tRNS", b"")).ljust(256, b"\xff")
        return np.c_[np.frombuffer(colours, np.uint8).reshape(256, 3), np.frombuffer(alphas, np.uint8)]

    def _filter_chunks(self, chunk_types: tuple[bytes, ...]) -> bytes:
        """Return a PNG that contains only the chunks of `chunk_types`."""
        chunks = (chunk for chunk_type, chunk in self._chunks if chunk_type in chunk_types)
        return b"".join([SIGNATURE, *chunks])


def encode_image(pixels: NDArray, colour_type: int, extra_chunks: bytes) -> bytes:
    """Return a PNG of (H, W) or (H, W, C) uint8 or uint16 `pixels`, with `extra_chunks` before IDAT."""
    height, width = pixels.shape[:2]
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    scanlines = np.empty((height, 1 + rows.shape[1]), np.uint8)
    scanlines[0, 1:] = rows[0]
    if pixels.ndim == 2 and pixels.itemsize == 1:  # Mattes have long runs, which compress best unfiltered.
        scanlines[:, 0], scanlines[:, 1:] = FILTER_NONE, rows
    else:
        scanlines[:, 0] = FILTER_UP
        np.subtract(rows[1:], rows[:-1], out=scanlines[1:, 1:])
    header_chunk = encode_chunk(
        b"IHDR", struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type)
    )
    data_chunk = encode_chunk(b"IDAT", isal_zlib.compress(scanlines, 1))
    return b"".join([SIGNATURE, header_chunk, extra_chunks, data_chunk, encode_chunk(b"IEND", b"")])


def encode_chunk(chunk_type: bytes, payload: bytes) -> bytes:
    checksum = isal_zlib.crc32(payload, isal_zlib.crc32(chunk_type))
    return len(payload).to_bytes(4) + chunk_type + payload + checksum.to_bytes(4)


def _reinterpret_as_grey(data: bytes) -> bytes:
    """Change the colour type of the indexed PNG `data` to greyscale, which has the same scanline layout."""
    header = data[len(SIGNATURE) + 8 : HEADER_BYTES - 4]
    return SIGNATURE + encode_chunk(b"IHDR", header[:9] + bytes([GREY]) + header[10:]) + data[HEADER_BYTES:]


def _iterate_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Yield each chunk's type and its complete bytes: length, type, payload and CRC."""
    start, chunk_type = len(SIGNATURE), b""
    while chunk_type != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise ValueError(f"the file is truncated at {len(data):,} bytes")
        chunk_type, chunk = data[start + 4 : start + 8], memoryview(data)[start:end]
        if chunk_type in PIXEL_CHUNK_TYPES and isal_zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise ValueError(f"the {chunk_type.decode()} chunk has an incorrect checksum")
        yield chunk_type, chunk
        start = end


def _decode_with_opencv(data: bytes, flags: int) -> NDArray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("the pixel data is corrupt")
    return pixels
