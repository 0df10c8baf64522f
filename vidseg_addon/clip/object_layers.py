"""Objects, which are the clip's annotation layers. The table `clip.vidseg.objects` has their settings."""

import unicodedata
import uuid
import zlib
from collections.abc import Collection
from itertools import count
from typing import Any

import bpy
import numpy as np
from bpy.types import AnnotationLayer, AnnotationStroke, MovieClip

from ...engine.core.strokes import BACKGROUND
from .clip_info import get_start_frame
from .properties import DATA_VERSION

# Easy to distinguish from each other and from BACKGROUND_COLOUR.
OBJECT_COLOURS = [
    (0.1, 0.85, 0.45),
    (0.2, 0.55, 1.0),
    (1.0, 0.8, 0.1),
    (0.8, 0.35, 1.0),
    (0.1, 0.9, 0.95),
    (1.0, 0.5, 0.75),
]
BACKGROUND_COLOUR = (1.0, 0.2, 0.15)


def is_background(layer: AnnotationLayer) -> bool:
    return layer.info.strip().lower() == BACKGROUND


def get_layers(clip: MovieClip) -> list[AnnotationLayer]:
    return list(clip.annotation.layers) if clip.annotation else []


def get_enabled_layers(clip: MovieClip) -> list[AnnotationLayer]:
    """Return the layers whose strokes are prompts: the objects, then the background."""
    enabled_layers = [
        layer for layer in get_layers(clip) if getattr(get_object_settings(clip, layer), "use", True)
    ]
    return sorted(enabled_layers, key=is_background)


def get_object_settings(clip: MovieClip, layer: AnnotationLayer) -> Any:
    """Return the table entry of `layer`, or None until `sync_object_table` has added it."""
    return clip.vidseg.objects.get(layer.info)


def get_uid(clip: MovieClip, layer: AnnotationLayer) -> str:
    """Return the object's id, which is stable across renames, or its name if it has no table entry."""
    return getattr(get_object_settings(clip, layer), "uid", layer.info)


def get_active_layer(clip: MovieClip) -> AnnotationLayer | None:
    """Return the layer that is selected in the list, which can be the background."""
    layers = get_layers(clip)
    return layers[clip.annotation.layers.active_index] if layers else None


def get_active_object(clip: MovieClip) -> AnnotationLayer | None:
    """Return the selected layer if it is an enabled object, otherwise the last enabled object."""
    candidates = [layer for layer in get_enabled_layers(clip) if not is_background(layer)]
    active_layer = get_active_layer(clip)
    return active_layer if active_layer in candidates else next(reversed(candidates), None)


def has_several_objects(clip: MovieClip) -> bool:
    return sum(not is_background(layer) for layer in get_enabled_layers(clip)) > 1


def get_active_name(clip: MovieClip) -> str:
    return getattr(get_active_object(clip), "info", "")


def select_layer(clip: MovieClip, layer: AnnotationLayer) -> None:
    clip.annotation.layers.active_index = get_layers(clip).index(layer)


def find_unused_name(clip: MovieClip, reserved_names: Collection[str] = ()) -> str:
    used_names = {name.casefold() for name in (*reserved_names, *(layer.info for layer in get_layers(clip)))}
    return next(name for number in count(1) if (name := f"Object {number}").casefold() not in used_names)


def ensure_layer(clip: MovieClip, name: str) -> AnnotationLayer:
    """Return the layer called `name`, creating it if necessary. The selection does not change."""
    is_background_name = name.lower() == BACKGROUND
    for layer in get_layers(clip):
        if (
            unicodedata.normalize("NFC", layer.info.strip()) == name
            or layer.info == name
            or (is_background_name and is_background(layer))
        ):
            return layer
    sync_object_table(clip)
    clip.annotation = clip.annotation or bpy.data.annotations.new("Annotations")
    used_colours = [tuple(round(value, 2) for value in layer.color) for layer in get_layers(clip)]
    active_layer = get_active_layer(clip)
    layer = clip.annotation.layers.new(name.title() if is_background_name else name)
    layer.color = BACKGROUND_COLOUR if is_background_name else min(OBJECT_COLOURS, key=used_colours.count)
    layer.thickness = 1  # The overlay draws each stroke at its actual radius.
    select_layer(clip, active_layer or layer)
    sync_object_table(clip)
    return layer


def remove_layer(clip: MovieClip, layer: AnnotationLayer) -> None:
    clip.annotation.layers.remove(layer)
    sync_object_table(clip)


def sync_object_table(clip: MovieClip) -> None:
    """Update the table to match the layers, which Blender's annotation panel can add, rename and delete."""
    clip_settings, layers_by_name = clip.vidseg, {layer.info: layer for layer in get_layers(clip)}
    if not clip_settings.version:
        clip_settings.version, clip_settings.anchor = DATA_VERSION, get_start_frame(clip)
    for name, layer in layers_by_name.items():
        checksum = _compute_layer_checksum(layer)
        unmatched_entries = (entry for entry in clip_settings.objects if entry.name not in layers_by_name)
        renamed_entries = (entry for entry in unmatched_entries if entry.mark == checksum)
        entry = clip_settings.objects.get(name) or next(renamed_entries, None)
        if entry is None:
            entry = clip_settings.objects.add()
            entry.uid = uuid.uuid4().hex
        if (entry.name, entry.mark) != (name, checksum):
            entry.name, entry.mark = name, checksum
    for index, entry in reversed(list(enumerate(clip_settings.objects))):
        if entry.name not in layers_by_name:
            clip_settings.objects.remove(index)


def get_coordinates(stroke: AnnotationStroke) -> np.ndarray:
    """Return the points of `stroke` as Blender stores them: (N, 3) float32."""
    points = np.empty((len(stroke.points), 3), np.float32)
    stroke.points.foreach_get("co", points.ravel())
    return points


def _compute_layer_checksum(layer: AnnotationLayer) -> str:
    """Return a checksum of the first stroke. It identifies a renamed layer, since layers have no id."""
    first_stroke = next((stroke for frame in layer.frames for stroke in frame.strokes), None)
    return str(zlib.crc32(get_coordinates(first_stroke).data)) if first_stroke else ""
