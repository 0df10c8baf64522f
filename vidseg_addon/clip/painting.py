"""Adding and erasing strokes and mask keys, in order of drawing. The clip must be synchronized."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from bpy.types import AnnotationLayer, MovieClip

from ...engine.core.mask_keys import MaskKey
from ...engine.core.strokes import Stroke
from ...engine.worker.drawing_order import OrderEntry
from . import annotations, mask_keys, object_layers, prompt_order
from .clip_info import get_clip_info
from .prompt_order import DrawnPrompt

SAMPLE_SPACING_PIXELS = 2.0  # Footage pixels between the points at which two strokes are compared.


def add_prompts(clip: MovieClip, prompts: Iterable[Stroke | MaskKey], skip_existing: bool) -> int:
    """Append `prompts` and return the number added. `skip_existing` omits those that the clip has.

    A stroke's points are relative to the displayed image. A mask key must have an object and be a PNG file.
    """
    old_entries = [prompt.entry for prompt in prompt_order.list_prompts(clip) if skip_existing]
    known_prompts, new_entries = {(entry.identity, entry.target_uid) for entry in old_entries}, []
    for prompt in prompts:
        layer = object_layers.ensure_layer(clip, prompt.object or "")
        entry = (
            _add_stroke(clip, layer, prompt) if isinstance(prompt, Stroke) else _add_key(clip, layer, prompt)
        )
        if (entry.identity, entry.target_uid) not in known_prompts:
            new_entries.append(entry)
        elif isinstance(prompt, Stroke):
            annotation_frame = annotations.find_frame(
                layer, get_clip_info(clip).get_scene_frame(prompt.frame)
            )
            assert annotation_frame
            annotation_frame.strokes.remove(annotation_frame.strokes[-1])
    object_layers.sync_object_table(clip)
    prompt_order.append_entries(clip, new_entries)
    return len(new_entries)


def paint_stroke(clip: MovieClip, stroke: Stroke) -> None:
    """Add `stroke`, and show and enable its layer."""
    layer = object_layers.ensure_layer(clip, stroke.object)
    layer.annotation_hide = False
    object_layers.get_object_settings(clip, layer).use = True
    add_prompts(clip, [stroke], skip_existing=False)


def erase_strokes(clip: MovieClip, eraser: Stroke) -> bool:
    """Delete each visible, unlocked stroke that `eraser` touches, and return whether there was any."""

    def is_touched(prompt: DrawnPrompt) -> bool:
        is_editable = prompt.entry.frame == eraser.frame and not (
            prompt.layer.annotation_hide or prompt.layer.lock
        )
        stroke = prompt.decode_stroke() if is_editable else None
        return stroke is not None and _are_overlapping(clip, stroke, eraser)

    return remove_strokes(clip, is_touched)


def remove_strokes(clip: MovieClip, is_selected: Callable[[DrawnPrompt], bool]) -> bool:
    """Delete the strokes for which `is_selected` is true, and return whether there was any."""
    prompts = [
        prompt for prompt in prompt_order.list_prompts(clip) if not prompt.is_key and is_selected(prompt)
    ]
    for prompt in prompts:
        annotation_frame = annotations.find_frame(
            prompt.layer, get_clip_info(clip).get_scene_frame(prompt.entry.frame)
        )
        assert annotation_frame
        annotation_frame.strokes.remove(prompt.data)
    object_layers.sync_object_table(clip)
    prompt_order.sync_order(clip)
    return bool(prompts)


def _add_stroke(clip: MovieClip, layer: AnnotationLayer, stroke: Stroke) -> OrderEntry:
    annotation_stroke = annotations.add_stroke(layer, stroke, get_clip_info(clip))
    entry = prompt_order.create_stroke_entry(clip, layer, annotation_stroke, stroke.frame)
    if stroke.target:
        target_layer = object_layers.ensure_layer(clip, stroke.target)
        return entry._replace(target_uid=object_layers.get_uid(clip, target_layer))
    return entry


def _add_key(clip: MovieClip, layer: AnnotationLayer, key: MaskKey) -> OrderEntry:
    settings = object_layers.get_object_settings(clip, layer)
    return prompt_order.create_key_entry(
        settings, mask_keys.set_key(settings, key.frame, Path(key.path).read_bytes())
    )


def _resample_outline(clip: MovieClip, stroke: Stroke) -> np.ndarray:
    """Return (N, 2) pixels along `stroke`, spaced by max(radius / 2, `SAMPLE_SPACING_PIXELS`)."""
    points = annotations.get_stroke_outline(stroke) * clip.size
    arc_lengths = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    spacing = max(stroke.radius * clip.size[0] / 2, SAMPLE_SPACING_PIXELS)
    samples = np.linspace(0, arc_lengths[-1], int(arc_lengths[-1] / spacing) + 2)
    return np.column_stack([np.interp(samples, arc_lengths, axis) for axis in points.T])


def _are_overlapping(clip: MovieClip, stroke: Stroke, other_stroke: Stroke) -> bool:
    max_distance = (stroke.radius + other_stroke.radius) * clip.size[0] + SAMPLE_SPACING_PIXELS / 2
    points = _resample_outline(clip, stroke)
    return any(
        np.linalg.norm(points - point, axis=1).min() <= max_distance
        for point in _resample_outline(clip, other_stroke)
    )
