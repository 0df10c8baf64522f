"""Validation of the user's strokes and mask keys, and their conversion to objects and prompts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.documents import format_value
from ..core.errors import InputError
from ..core.geometry import get_size
from ..core.hashing import compute_hash
from ..core.mask_keys import MaskKey, interleave_prompts, sort_mask_keys
from ..core.strokes import BACKGROUND, Stroke, check_object_names, check_strokes, format_stroke_label
from ..media.colour import convert_to_integer
from ..media.mask_reader import check_mask_size, read_mask_image
from ..media.shape_images import open_shape_image
from ..storage.file_versions import read_checksum
from ..storage.manifest import ShotObject
from .prompts import Prompt, pack_alpha, pack_mask
from .unique_frames import UniqueFrames

DEFAULT_OBJECT_NAME = "object"


class _ObjectMask(NamedTuple):
    """One object's part of a mask key. `label` is its index in an indexed image, or else 0."""

    name: str
    label: int = 0
    packed_mask: bytes = b""
    packed_alpha: bytes = b""
    is_implied: bool = False


def load_prompts(
    unique_frames: UniqueFrames,
    strokes: Sequence[Stroke],
    mask_keys: Sequence[MaskKey],
    independent_names: Sequence[str],
) -> tuple[list[ShotObject], list[Prompt]]:
    """Return the objects sorted by index, and the prompts in order of drawing."""
    check_strokes(strokes, unique_frames.plate.frames)
    for key in mask_keys:
        unique_frames.plate.check_frames(range(key.frame, key.frame + 1))
    entries = interleave_prompts(strokes, mask_keys)
    masks_by_key = {
        entry: _read_object_masks(entry, unique_frames)
        for entry in entries
        if isinstance(entry, MaskKey) and not entry.is_shape
    }
    masks_by_key = _add_absent_objects(masks_by_key, strokes, unique_frames)
    objects = {
        name: ShotObject(index, name, name in independent_names)
        for name, index in _assign_object_indices(strokes, masks_by_key).items()
    }
    selected_names = {stroke.object for stroke in strokes if stroke.is_tracked}
    selected_names |= {mask.name for masks in masks_by_key.values() for mask in masks}
    for number, stroke in enumerate(strokes, 1):
        if stroke.is_soft_edge and stroke.object not in selected_names:
            raise InputError(
                f"{format_stroke_label(number, stroke)} is a soft_edge stroke, which selects nothing: "
                "also draw a line, lasso or box on the object"
            )
        if stroke.target:
            _check_object_exists(format_stroke_label(number, stroke), stroke.target, objects)

    prompts = []
    for entry in entries:
        frame_index = unique_frames.get_index(entry.frame)
        if isinstance(entry, Stroke):
            prompts.append(_create_stroke_prompt(entry, frame_index, objects))
        elif entry.is_shape:
            prompts.append(_create_shape_prompt(entry, unique_frames, objects))
        else:
            prompts += [
                _create_mask_prompt(mask, frame_index, objects[mask.name]) for mask in masks_by_key[entry]
            ]
    visible_indices = {prompt.object_index for prompt in prompts if prompt.shows_object}
    for key, masks in masks_by_key.items():
        if any(objects[mask.name].index not in visible_indices for mask in masks):
            raise InputError(f"the mask {key.path} is empty: paint the object white in it")
    return sorted(objects.values(), key=lambda entry: entry.index), prompts


def compute_prompt_hash(
    strokes: Sequence[Stroke], mask_keys: Sequence[MaskKey], objects: Sequence[ShotObject]
) -> str:
    """Return a hash of the user's prompts, in order. It is the same after `objects` are renamed."""
    indices = {entry.name: entry.index for entry in objects}
    return compute_hash(
        [
            replace(stroke, object=BACKGROUND, target=str(indices[stroke.target]))
            if stroke.target
            else replace(stroke, object=str(indices.get(stroke.object, 0)))
            for stroke in strokes
        ],
        [
            (key.frame, read_checksum(Path(key.path).absolute()), key.object and indices[key.object])
            + ((key.role, key.stroke_count) if key.is_shape or key.stroke_count else ())
            for key in sort_mask_keys(mask_keys, len(strokes))
        ],
    )


def check_objects(
    objects: Sequence[ShotObject], independent_names: Sequence[str], edge_names: Collection[str] = ()
) -> None:
    """Raise `InputError` if `objects` is empty, or lacks one of `independent_names` or `edge_names`."""
    if not objects:
        raise InputError("no stroke is on an object: draw a stroke on the object to track")
    names = [entry.name for entry in objects]
    for name in edge_names:
        _check_object_exists("an edge setting", name, names)
    for name in independent_names:
        if name not in names:
            raise InputError(
                f"the independent object {format_value(name)} has no stroke or mask: "
                f"use one of {format_value(names)}"
            )


def _check_object_exists(label: str, name: str, names: Collection[str]) -> None:
    if name not in names:
        remedy = f"use one of {format_value(list(names))}" if names else "draw a stroke on the object"
        raise InputError(f"{label} applies to {format_value(name)}, which has no stroke or mask: {remedy}")


def _read_object_masks(key: MaskKey, unique_frames: UniqueFrames) -> list[_ObjectMask]:
    image = read_mask_image(Path(key.path))
    labels = image.labels
    check_mask_size(Path(key.path), get_size(labels), unique_frames.box.size)
    if key.object is not None or not image.is_indexed or not labels.any():
        packed_alpha = b"" if image.alpha is None else pack_alpha(convert_to_integer(image.alpha, np.uint8))
        return [_ObjectMask(key.object or DEFAULT_OBJECT_NAME, 0, pack_mask(labels > 0), packed_alpha)]
    return [
        _ObjectMask(f"{DEFAULT_OBJECT_NAME}_{label}", label, pack_mask(labels == label))
        for label in np.flatnonzero(np.bincount(labels.ravel())).tolist()
        if label
    ]


def _add_absent_objects(
    masks_by_key: dict[MaskKey, list[_ObjectMask]], strokes: Sequence[Stroke], unique_frames: UniqueFrames
) -> dict[MaskKey, list[_ObjectMask]]:
    """Give each indexed or empty image an empty mask of the indexed objects that it lacks.

    An object that has another tracked prompt on the image's frame is not absent.
    """
    all_masks = [(key, mask) for key, masks in masks_by_key.items() for mask in masks]
    labels_by_name = {mask.name: mask.label for _, mask in all_masks if mask.label}
    if not labels_by_name:
        return masks_by_key
    tracked_strokes = [stroke for stroke in strokes if stroke.is_tracked]
    visible_names = {stroke.object for stroke in tracked_strokes}
    visible_names |= {mask.name for _, mask in all_masks if mask.packed_mask}
    prompted = {(unique_frames.get_index(stroke.frame), stroke.object) for stroke in tracked_strokes}
    prompted |= {(unique_frames.get_index(key.frame), mask.name) for key, mask in all_masks}
    result = dict(masks_by_key)
    for key, masks in masks_by_key.items():
        if key.object is None and (masks[0].label or not masks[0].packed_mask):
            absent_masks = [
                _ObjectMask(name, label, is_implied=True)
                for name, label in labels_by_name.items()
                if (unique_frames.get_index(key.frame), name) not in prompted
            ]
            result[key] = [mask for mask in masks if mask.name in visible_names] + absent_masks
    return result


def _assign_object_indices(
    strokes: Sequence[Stroke], masks_by_key: Mapping[MaskKey, list[_ObjectMask]]
) -> dict[str, int]:
    """Return each object's index by name: its label in an indexed image, or else the first unused index."""
    all_masks = [(key, mask) for key, masks in masks_by_key.items() for mask in masks]
    names = [mask.name for key, mask in all_masks if key.object is None]
    names += [stroke.object for stroke in strokes if not stroke.is_background]
    names += [mask.name for _, mask in all_masks]
    check_object_names(names)
    indices = {mask.name: mask.label for _, mask in all_masks if mask.label}
    unused_indices = (index for index in count(1) if index not in indices.values())
    for name in names:
        indices[name] = indices.get(name) or next(unused_indices)
    return indices


def _create_stroke_prompt(stroke: Stroke, frame_index: int, objects: Mapping[str, ShotObject]) -> Prompt:
    if stroke.is_background:
        target_index = objects[stroke.target].index if stroke.target else 0
        return Prompt(frame_index, 0, stroke=stroke, target_index=target_index, source_frame=stroke.frame)
    owner = objects[stroke.object]
    return Prompt(frame_index, owner.index, owner.independent, stroke, source_frame=stroke.frame)


def _create_mask_prompt(mask: _ObjectMask, frame_index: int, owner: ShotObject) -> Prompt:
    return Prompt(
        frame_index,
        owner.index,
        owner.independent,
        packed_mask=mask.packed_mask,
        packed_alpha=mask.packed_alpha,
        is_implied=mask.is_implied,
    )


def _create_shape_prompt(
    key: MaskKey, unique_frames: UniqueFrames, objects: Mapping[str, ShotObject]
) -> Prompt:
    assert key.object
    _check_object_exists(f"the {key.role} mask {key.path}", key.object, objects)
    owner, frame_index = objects[key.object], unique_frames.get_index(key.frame)
    shape = open_shape_image(Path(key.path), unique_frames.box.size)
    if key.role == "garbage":
        return Prompt(frame_index, 0, target_index=owner.index, shape=shape, source_frame=key.frame)
    return Prompt(frame_index, owner.index, owner.independent, shape=shape, source_frame=key.frame)
