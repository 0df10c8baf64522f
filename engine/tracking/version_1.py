"""Recognition of the prompts of a version 1 result directory, whose manifest has no prompt hash."""

import json
from collections.abc import Collection, Sequence

from ..storage.result_directory import ShotFolder
from .prompts import Prompt


def has_version_1_prompts(
    results: ShotFolder, prompts: Sequence[Prompt], tracked_indices: Collection[int]
) -> bool:
    """Return whether version 1 tracked the frames `tracked_indices` from `prompts`.

    It listed the hashes of the prompts that it had applied, which excluded those beyond the tracked frames.
    """
    try:
        rounds = json.loads(results.work_path("rounds.json").read_bytes())
        applied_hashes = {prompt_hash for _, prompt_hashes, _ in rounds for prompt_hash in prompt_hashes}
    except (OSError, ValueError, TypeError):
        return False
    prompts = [prompt for prompt in prompts if not prompt.is_implied]
    required_hashes = {prompt.input_hash for prompt in prompts if prompt.frame_index in tracked_indices}
    return required_hashes <= applied_hashes <= {prompt.input_hash for prompt in prompts}
