"""A clip's strokes and mask keys in order of drawing, which `clip.vidseg.order` stores."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from bpy.types import AnnotationLayer, AnnotationStroke, MovieClip

from ...engine.core.errors import InputError
from ...engine.core.hashing import compute_hash
from ...engine.core.mask_keys import MaskKey
from ...engine.core.strokes import UNTRACKED_KINDS, Stroke, normalize_object_name
from ...engine.worker import drawing_order
from ...engine.worker.drawing_order import KEY_STYLE, OrderEntry
from . import annotations, object_layers
from .mask_keys import write_key_file
from .timing import get_anchored_clip_info


@dataclass(frozen=True)
class DrawnPrompt:
    """`data` is an annotation stroke of `layer` or, if `is_key`, one of its object's mask keys."""

    entry: OrderEntry
    layer: AnnotationLayer
    data: Any

    @property
    def is_key(self) -> bool:
        return self.entry.style == KEY_STYLE

    def decode_stroke(self) -> Stroke | None:
        return (
            None if self.is_key else annotations.decode_stroke(self.data, self.layer.info, self.entry.frame)
        )


def list_prompts(clip: MovieClip) -> list[DrawnPrompt]:
    """Return the prompts of the enabled layers, in order. Safe to call while drawing."""
    return _read_order(clip)[1]


def read_prompts(clip: MovieClip) -> tuple[list[Stroke], list[MaskKey]]:
    """Return the engine's strokes and mask keys, in order. Raise InputError if they cannot be tracked."""
    prompts, clip_info = list_prompts(clip), get_anchored_clip_info(clip)
    for name, source_frame in find_missing_selections(clip).items():
        raise InputError(
            f"the stroke that selected {name!r} on frame {clip_info.get_scene_frame(source_frame)} "
            "was erased, and only corrections are left: draw a new line through the object"
        )
    names = _get_object_names(prompts)
    strokes: list[Stroke] = []
    mask_keys = []
    for prompt in prompts:
        target_uid = prompt.entry.target_uid if object_layers.is_background(prompt.layer) else ""
        if prompt.is_key:
            name = normalize_object_name(prompt.layer.info)
            mask_keys.append(
                MaskKey(prompt.entry.frame, write_key_file(prompt.data), name, "key", len(strokes))
            )
        elif (stroke := prompt.decode_stroke()) and (not target_uid or target_uid in names):
            strokes.append(
                annotations.convert_to_plate(replace(stroke, target=names.get(target_uid)), clip_info)
            )
    return strokes, mask_keys


def find_missing_selections(clip: MovieClip) -> dict[str, int]:
    """Return, by name, the source frame of the erased selection of each object that has only corrections."""
    order, prompts = _read_order(clip)
    names, selections = _get_object_names(prompts), drawing_order.find_missing_selections(order)
    return {names[entry.object_uid]: entry.frame for entry in selections if entry.object_uid in names}


def compute_order_hash(clip: MovieClip) -> str:
    """Return a hash of the order and the targets of the prompts that are in use."""
    entries = (prompt.entry for prompt in list_prompts(clip))
    return compute_hash([(entry.frame, entry.checksum, entry.target_uid) for entry in entries])


def sync_order(clip: MovieClip) -> None:
    """Store the changes that any tool or script has made to the prompts since the last call."""
    store_order(clip, _read_order(clip)[0])


def confirm_selections(clip: MovieClip) -> None:
    """Stop reserving the positions of erased selections, because their substitutes are being tracked."""
    if clip.vidseg.order:
        store_order(clip, drawing_order.confirm_selections(_read_order(clip)[0]))


def append_entries(clip: MovieClip, entries: Sequence[OrderEntry]) -> None:
    """Store the order of `entries`, which are the prompts that were added since `sync_order`."""
    stored = drawing_order.decode_order(clip.vidseg.order)
    existing = [entry for entry in stored if not entry.is_erased]
    store_order(clip, drawing_order.update_order(stored, [*existing, *entries], _list_object_uids(clip)))
    sync_order(clip)  # A mask key may have replaced another.


def store_order(clip: MovieClip, order: Sequence[OrderEntry]) -> None:
    if tuple(order) != drawing_order.decode_order(clip.vidseg.order):
        clip.vidseg.order = drawing_order.encode_order(order)


def create_stroke_entry(
    clip: MovieClip, layer: AnnotationLayer, annotation_stroke: AnnotationStroke, source_frame: int
) -> OrderEntry:
    checksum, style, box = _measure_stroke(object_layers.get_coordinates(annotation_stroke).tobytes())
    can_select = (
        not object_layers.is_background(layer) and annotations.decode_style(style)[0] not in UNTRACKED_KINDS
    )
    return OrderEntry(object_layers.get_uid(clip, layer), source_frame, checksum, style, box, can_select)


def create_key_entry(object_settings: Any, key: Any) -> OrderEntry:
    checksum = zlib.crc32(key.png.encode())
    return OrderEntry(object_settings.uid, key.frame, checksum, KEY_STYLE, (0, 0, 1, 1), can_select=True)


def iterate_existing_prompts(clip: MovieClip) -> Iterator[DrawnPrompt]:
    """Yield the prompts of all layers, by layer with the background last. Keys precede a layer's strokes."""
    clip_info = get_anchored_clip_info(clip)
    for layer in sorted(object_layers.get_layers(clip), key=object_layers.is_background):
        settings = object_layers.get_object_settings(clip, layer)
        for key in getattr(settings, "mask_keys", ()):
            yield DrawnPrompt(create_key_entry(settings, key), layer, key)
        for annotation_frame in sorted(layer.frames, key=lambda frame: frame.frame_number):
            source_frame = clip_info.get_source_frame(annotation_frame.frame_number)
            for stroke in annotation_frame.strokes:
                if stroke.points:
                    yield DrawnPrompt(create_stroke_entry(clip, layer, stroke, source_frame), layer, stroke)


def _read_order(clip: MovieClip) -> tuple[list[OrderEntry], list[DrawnPrompt]]:
    """Return the current order of all layers, and the enabled layers' prompts in that order."""
    existing_prompts, prompts_by_identity = list(iterate_existing_prompts(clip)), defaultdict(list)
    for prompt in existing_prompts:
        prompts_by_identity[prompt.entry.identity].append(prompt)
    stored, existing = (
        drawing_order.decode_order(clip.vidseg.order),
        [prompt.entry for prompt in existing_prompts],
    )
    order = drawing_order.update_order(stored, existing, _list_object_uids(clip))
    enabled_uids = {object_layers.get_uid(clip, layer) for layer in object_layers.get_enabled_layers(clip)}
    prompts = []
    for entry in order:
        if entry.object_uid in enabled_uids and not entry.is_erased:
            prompt = prompts_by_identity[entry.identity].pop(0)
            prompts.append(DrawnPrompt(entry, prompt.layer, prompt.data))
    return order, prompts


def _get_object_names(prompts: Sequence[DrawnPrompt]) -> dict[str, str]:
    """Return the name by uid of each object that has one of `prompts`."""
    layers = {prompt.entry.object_uid: prompt.layer for prompt in prompts}
    return {uid: layer.info for uid, layer in layers.items() if not object_layers.is_background(layer)}


def _list_object_uids(clip: MovieClip) -> set[str]:
    return {entry.uid for entry in clip.vidseg.objects}


@lru_cache(maxsize=4096)
def _measure_stroke(coordinates: bytes) -> tuple[int, float, tuple[float, ...]]:
    """Return the `checksum`, the `style` and the `box` of the stroke with the float32 `coordinates`."""
    points = np.nan_to_num(np.frombuffer(coordinates, np.float32).reshape(-1, 3).astype(float)).round(6)
    box = (*points[:, :2].min(0).tolist(), *points[:, :2].max(0).tolist())
    return zlib.crc32(coordinates), max(float(points[0, 2]), 0.0), box
