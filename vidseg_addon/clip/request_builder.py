"""Builds the worker's `Request` from a clip's strokes and settings."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bpy.types import MovieClip, PropertyGroup

from ...engine.core.frame_ranges import decode_frame_ranges
from ...engine.core.hashing import compute_hash
from ...engine.core.mask_keys import MaskKey
from ...engine.core.settings import EdgeSettings, TrackSettings
from ...engine.core.strokes import BACKGROUND, normalize_object_name
from ...engine.storage.prompt_record import PromptRecord
from ...engine.worker.request import Request
from ..preferences import get_resources
from ..setting_properties import FLOAT_DECIMALS, read_settings
from . import object_layers, prompt_order
from .clip_info import get_clip_info
from .timing import get_anchored_clip_info

# A redraw builds several records. By the clip's session_uid: the inputs of the order's hash, and the hash.
_order_hashes: dict[int, tuple[object, str]] = {}


def build_request(clip: MovieClip, output_directory: Path, shape_keys: Iterable[MaskKey] = ()) -> Request:
    object_layers.sync_object_table(clip)
    clip_info, (strokes, mask_keys) = get_clip_info(clip), prompt_order.read_prompts(clip)
    record = build_record(clip)
    return Request(
        clip=clip_info.path,
        colorspace=clip_info.colorspace,
        track_settings=get_track_settings(clip),
        edge_settings=get_edge_settings(clip),
        resources=get_resources(),
        strokes=tuple(strokes),
        mask_keys=(*mask_keys, *shape_keys),
        record=record,
        object_edges=get_object_edges(clip, record),
        output_directory=output_directory,
    )


def build_record(clip: MovieClip) -> PromptRecord:
    """Return a checksum of each object's prompts on each source frame. Fast enough for every redraw."""
    clip_info = get_anchored_clip_info(clip)
    record = PromptRecord(colorspace=clip_info.colorspace)
    for layer in object_layers.get_enabled_layers(clip):
        uid, checksums = object_layers.get_uid(clip, layer), {}
        for annotation_frame in layer.frames:
            if annotation_frame.strokes:
                coordinates = map(object_layers.get_coordinates, annotation_frame.strokes)
                points = b"".join(array.tobytes() for array in coordinates)
                source_frame = clip_info.get_source_frame(annotation_frame.frame_number)
                checksums[source_frame] = zlib.crc32(points, object_layers.is_background(layer))
        for key in getattr(object_layers.get_object_settings(clip, layer), "mask_keys", ()):
            checksums[key.frame] = zlib.crc32(key.png.encode(), checksums.get(key.frame, 0))
        if checksums:
            record.names[uid], record.checksums[uid] = normalize_object_name(layer.info), checksums
    settings = clip.vidseg
    order_hash = _get_order_hash(clip, record)
    is_version_1_order = settings.version == 1 or order_hash == settings.version_1_order
    shape_hashes = [
        entry.shape_hash for entry in settings.objects if entry.shape_hash and entry.uid in record.names
    ]
    return replace(
        record,
        order_hash="" if is_version_1_order else order_hash,
        shape_hash=compute_hash(shape_hashes) if shape_hashes else "",
    )


def _get_order_hash(clip: MovieClip, record: PromptRecord) -> str:
    inputs = clip.vidseg.order, list(record.checksums.items())
    if clip.session_uid not in _order_hashes or _order_hashes[clip.session_uid][0] != inputs:
        _order_hashes[clip.session_uid] = inputs, prompt_order.compute_order_hash(clip)
    return _order_hashes[clip.session_uid][1]


def get_track_settings(clip: MovieClip) -> TrackSettings:
    clip_settings = clip.vidseg
    independent_names = tuple(
        normalize_object_name(entry.name)
        for entry in clip_settings.objects
        if entry.use and entry.independent
    )
    return read_settings(clip_settings, TrackSettings, independent=independent_names)


def get_edge_settings(clip: MovieClip) -> EdgeSettings:
    return _read_edge_settings(clip.vidseg)


def get_object_edges(clip: MovieClip, record: PromptRecord) -> dict[str, EdgeSettings]:
    """Return the edge settings of the objects of `record` that have their own, by name."""
    return {
        name: _read_edge_settings(entry)
        for entry in clip.vidseg.objects
        if entry.use_own_edges and (name := record.names.get(entry.uid, BACKGROUND)).lower() != BACKGROUND
    }


def _read_edge_settings(owner: PropertyGroup) -> EdgeSettings:
    # One slider can be dragged past the other, which must not make the panel fail.
    clip_black = round(min(owner.clip_black, owner.clip_white), FLOAT_DECIMALS)
    return read_settings(owner, EdgeSettings, clip_black=clip_black)


def get_pending_locks(clip: MovieClip) -> frozenset[int]:
    """Return the locks that the first release stored in the .blend file. The next write moves them."""
    return decode_frame_ranges(json.loads(clip.vidseg.locked or "[]"))
