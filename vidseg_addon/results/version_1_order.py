"""The order of drawing for a clip of version 1, which stored it only in its result directory."""

import json
import math
from contextlib import suppress

from bpy.types import MovieClip

from ...engine.core.errors import VidSegError
from ...engine.core.hashing import compute_hash
from ...engine.core.strokes import normalize_object_name
from ..clip import annotations, prompt_order
from ..clip.properties import DATA_VERSION
from ..clip.timing import get_anchored_clip_info
from .directories import find_result_directory
from .status import read_stored_results

ROUNDS_FILE_NAME = "rounds.json"  # A list of [frame index, hashes of the added prompts, batch].


def upgrade_clip(clip: MovieClip) -> None:
    """Store an order for `clip`, and its hash, for which the mattes of version 1 are current.

    Each object's first prompt comes first, in layer order, so that the objects keep their label indices.
    """
    if clip.vidseg.version != 1:
        return
    recorded_hashes = _read_recorded_hashes(clip)
    prompts = list(prompt_order.iterate_existing_prompts(clip))
    entries = [
        prompt.entry
        for prompt in sorted(prompts, key=lambda prompt: _find_rank(clip, prompt, recorded_hashes))
    ]
    selections = [
        next(entry for entry in entries if entry.object_uid == uid)
        for uid in dict.fromkeys(prompt.entry.object_uid for prompt in prompts if prompt.entry.can_select)
    ]
    for selection in selections:
        entries.remove(selection)
    prompt_order.store_order(clip, selections + entries)
    clip.vidseg.version_1_order, clip.vidseg.version = prompt_order.compute_order_hash(clip), DATA_VERSION


def _read_recorded_hashes(clip: MovieClip) -> dict[int, dict[str, int]]:
    """Return the rank of each tracked prompt, by frame index and then by its hash."""
    ranks: dict[int, dict[str, int]] = {}
    if results := find_result_directory(clip):
        with suppress(OSError, ValueError, TypeError):
            rounds = json.loads(results.work_path(ROUNDS_FILE_NAME).read_bytes())
            prompts = [(int(frame_index), value) for frame_index, hashes, _ in rounds for value in hashes]
            for rank, (frame_index, prompt_hash) in enumerate(prompts):
                ranks.setdefault(frame_index, {})[prompt_hash] = rank
    return ranks


def _find_rank(clip: MovieClip, prompt: prompt_order.DrawnPrompt, ranks: dict[int, dict[str, int]]) -> float:
    """Return the recorded rank of `prompt`. Mask keys come first, and unrecorded strokes last."""
    if prompt.is_key:
        return -1
    with suppress(VidSegError):
        if stroke := prompt.decode_stroke():
            stored = read_stored_results(clip)
            stroke = annotations.convert_to_plate(stroke, get_anchored_clip_info(clip))
            name = stored.record.names.get(prompt.entry.object_uid) or normalize_object_name(
                prompt.layer.info
            )
            owners = [
                (entry.index, entry.independent) for entry in stored.manifest.objects if entry.name == name
            ]
            owner = owners[0] if owners else (0, False)
            # A frame's index is lower than its offset if the movie repeats images.
            offset = stroke.frame - (stored.manifest.source.frames.start if stored.manifest.source else 0)
            for frame_index in sorted((index for index in ranks if index <= offset), reverse=True):
                prompt_hash = compute_hash(frame_index, *owner, (stroke.points, stroke.radius, stroke.kind))
                if prompt_hash in ranks[frame_index]:
                    return ranks[frame_index][prompt_hash]
    return math.inf
