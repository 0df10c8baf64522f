"""Cryptomatte layers (Friedman and Jones, specification 1.2): ranked pairs of an id and its coverage."""

import json
from pathlib import Path

import cv2
import mmh3
import numpy as np

from ..core.arrays import Floats, Grey
from ..media.colour import NON_COLOUR, ColourSpace, convert_to_float
from ..media.colour_tags import INTEROP_ATTRIBUTE
from ..storage.manifest import ShotObject
from .destination import ALL_OBJECTS
from .exporter import Exporter

LAYER_NAME = "CryptoObject"
# More objects than this rarely share a pixel. Each independent object adds a rank.
MAX_EXCLUSIVE_RANKS = 6


def write_cryptomatte(exporter: Exporter) -> Path:
    source = exporter.source
    channels = list_channels(source.objects)
    # Ids need 32-bit floats and lossless compression. On flat areas, zip level 2 is faster than level 1.
    attributes = {"compression": "zip:2", **build_metadata(source.objects)}
    # Without this, Blender converts the ids as colours under an ACES configuration.
    attributes[INTEROP_ATTRIBUTE] = ColourSpace(NON_COLOUR).interop_id

    def write_image(path: Path, _: str, frame: int) -> None:
        layers = np.zeros((*source.size[::-1], len(channels)), np.float32)
        for name in exporter.object_names:
            add_object(layers, name, source.read_matte(name, frame))
        exporter.write_exr(path, layers, channels=channels, half=False, attributes=attributes)

    return exporter.write_sequences([ALL_OBJECTS], write_image)


def compute_id_bits(name: str) -> int:
    """Return the MurmurHash3 of `name`, adjusted so that as a float32 it is not denormal, infinite or NaN."""
    bits = mmh3.hash(name.encode(), signed=False)
    return bits ^ 1 << 23 if bits >> 23 & 255 in (0, 255) else bits


def build_metadata(objects: list[ShotObject]) -> dict[str, str]:
    key = f"cryptomatte/{compute_id_bits(LAYER_NAME):08x}"[:-1]
    manifest = {entry.name: f"{compute_id_bits(entry.name):08x}" for entry in objects}
    return {
        f"{key}/name": LAYER_NAME,
        f"{key}/hash": "MurmurHash3_32",
        f"{key}/conversion": "uint32_to_float32",
        f"{key}/manifest": json.dumps(manifest, ensure_ascii=False, separators=(",", ":")),
    }


def list_channels(objects: list[ShotObject]) -> list[str]:
    rank_count = min(len(objects), MAX_EXCLUSIVE_RANKS + sum(entry.independent for entry in objects))
    return [
        f"{LAYER_NAME}{level:02d}.{channel}" for level in range((rank_count + 1) // 2) for channel in "rgba"
    ]


def add_object(layers: Floats, name: str, matte: Grey) -> None:
    """Insert `matte` into the (H, W, channels) `layers`, whose pairs are in descending order of coverage."""
    x, y, width, height = cv2.boundingRect((matte > 0).view(np.uint8))
    box = np.s_[y : y + height, x : x + width]
    coverage = convert_to_float(matte[box])
    pairs = layers.reshape(*matte.shape, -1, 2)[box]
    object_id = np.uint32(compute_id_bits(name)).view(np.float32)
    candidate = np.dstack([np.full_like(coverage, object_id), coverage])
    for rank in range(pairs.shape[2]):
        # View each (id, coverage) pair as one uint64, to move both values in one operation.
        ranked = pairs[:, :, rank].view(np.uint64)
        is_greater = candidate[..., 1:] > pairs[:, :, rank, 1:]
        displaced = np.where(is_greater, ranked, candidate.view(np.uint64))
        np.copyto(ranked, candidate.view(np.uint64), where=is_greater)
        candidate = displaced.view(np.float32)
        if not candidate[..., 1].any():
            break
