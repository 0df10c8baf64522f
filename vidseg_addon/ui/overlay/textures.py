"""An LRU cache of mattes as GPU textures, so that looped playback reads no files."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import gpu
import imbuf
import numpy as np

from ....engine.media.matte_png import decode_high_bytes
from ...results.status import get_file_version

MAX_CACHE_BYTES = 384 * 2**20  # Of GPU memory. A texture covers only the object's bounding box.
MAX_CACHED_TEXTURES = 4096

# The path of a matte file, or the (H, W) uint8 matte of a preview.
TextureSource = Path | np.ndarray


@dataclass(frozen=True)
class MatteTexture:
    """`texture` covers `box`, which is (left, bottom, width, height) in fractions of the image size."""

    texture: gpu.types.GPUTexture
    box: tuple[float, float, float, float]
    # Referenced so that the `id` of an array in the cache key is not reused.
    sources: Sequence[TextureSource]


_cache: OrderedDict[object, MatteTexture] = OrderedDict()


def load_matte_texture(sources: Sequence[TextureSource]) -> MatteTexture | None:
    """Return the texture of the union of the `sources` that exist, or None if none exists."""
    versions = [
        (source, get_file_version(source) if isinstance(source, Path) else id(source)) for source in sources
    ]
    existing_sources = [source for source, version in versions if version]
    key = tuple(version for _, version in versions)
    if not existing_sources:
        return None
    if key not in _cache:
        try:
            alphas = [_read_alpha(source) for source in existing_sources]
        except (OSError, ValueError):  # The file was deleted or is corrupt.
            return None
        union = alphas[0]
        for alpha in alphas[1:]:
            union = union + np.minimum(alpha, 255 - union)
        _cache[key] = _upload_texture(union, existing_sources)
        _evict_textures()
    _cache.move_to_end(key)
    return _cache[key]


def _read_alpha(source: TextureSource) -> np.ndarray:
    """Return the matte as (H, W) uint8, bottom row first."""
    if isinstance(source, np.ndarray):
        return source[::-1]
    if (alpha := decode_high_bytes(source.read_bytes())) is not None:
        return alpha[::-1]
    image = imbuf.load(str(source))
    image.convert_buffer_type("BYTE")  # Restores the stored values of a 16-bit file, which loads as linear.
    with image.with_buffer() as pixels:
        alpha = np.array(np.asarray(pixels)[..., 0])
    image.free()
    return alpha


def _upload_texture(alpha: np.ndarray, sources: Sequence[TextureSource]) -> MatteTexture:
    height, width = alpha.shape
    (bottom, top), (left, right) = (_find_nonzero_range(alpha.max(axis)) for axis in (1, 0))
    values = alpha[bottom:top, left:right] * np.float32(1 / 255)  # GPUTexture accepts only float buffers.
    texture = gpu.types.GPUTexture(
        values.shape[::-1], format="R8", data=gpu.types.Buffer("FLOAT", values.size, values)
    )
    texture.filter_mode(True)
    box = (left / width, bottom / height, (right - left) / width, (top - bottom) / height)
    return MatteTexture(texture, box, sources)


def _find_nonzero_range(profile: np.ndarray) -> tuple[int, int]:
    """Return the start and stop of the non-zero part of `profile`, padded with one zero for edge clamping."""
    nonzero_indices = np.flatnonzero(profile)
    if not len(nonzero_indices):
        return 0, 1
    return max(nonzero_indices[0] - 1, 0), min(nonzero_indices[-1] + 2, len(profile))


def _evict_textures() -> None:
    byte_count = sum(map(_count_bytes, _cache.values()))
    while len(_cache) > MAX_CACHED_TEXTURES or (byte_count > MAX_CACHE_BYTES and len(_cache) > 1):
        byte_count -= _count_bytes(_cache.popitem(last=False)[1])


def _count_bytes(matte: MatteTexture) -> int:
    array_bytes = sum(source.nbytes for source in matte.sources if isinstance(source, np.ndarray))
    return matte.texture.width * matte.texture.height + array_bytes


def unregister() -> None:
    _cache.clear()
