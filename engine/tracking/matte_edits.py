"""Paint strokes and garbage and holdout shapes, which edit the finished mattes of one source frame."""

from collections.abc import Mapping
from itertools import dropwhile

import numpy as np

from ..core.arrays import Grey
from ..core.geometry import Box
from ..core.hashing import compute_hash
from .prompts import FramePrompts, Prompt


class MatteEdits:
    """The paint strokes and shapes of `frame_prompts` that are on `source_frame`.

    They apply in order of drawing. A tracked prompt overrides the paint that was drawn before it, but never
    a shape.
    """

    def __init__(self, frame_prompts: FramePrompts, source_frame: int) -> None:
        self._object_independence = frame_prompts.object_independence
        self._size = frame_prompts.plate_box.size
        effective_prompts = (
            prompt
            for prompt in frame_prompts.all_prompts
            if prompt.is_tracked
            or (prompt.source_frame == source_frame and not (prompt.is_empty_shape or prompt.is_soft_edge))
        )
        self._prompts = list(dropwhile(lambda prompt: prompt.is_tracked, effective_prompts))

    def list_hashes(self) -> list[str]:
        """Return the inputs that the edits add to the mattes' hash; none if the frame has no edit."""
        return [compute_hash([prompt.input_hash for prompt in self._prompts])] if self._prompts else []

    def apply_to(self, mattes: Mapping[int, Grey]) -> dict[int, Grey]:
        """Return the edited `mattes`, which are by object index."""
        unpainted, painted = dict(mattes), dict(mattes)
        for prompt in self._prompts:
            object_indices = [
                index
                for index, is_independent in self._object_independence.items()
                if prompt.applies_to(index, is_independent) and not prompt.is_enclosure
            ]
            if prompt.is_tracked:
                for index in object_indices:
                    painted[index] = self._override_paint(prompt, index, painted[index], unpainted[index])
                continue
            coverage = prompt.rasterize_coverage(self._size)
            for index in object_indices:
                is_positive, has_paint = prompt.object_index == index, painted[index] is not unpainted[index]
                if prompt.shape:
                    unpainted[index] = _composite_coverage(unpainted[index], coverage, is_positive)
                if prompt.stroke or has_paint:
                    painted[index] = _composite_coverage(painted[index], coverage, is_positive)
                else:
                    painted[index] = unpainted[index]
        return painted

    def _override_paint(self, prompt: Prompt, object_index: int, painted: Grey, unpainted: Grey) -> Grey:
        """Return `painted` without the paint that the tracked `prompt` contradicts."""
        is_positive = prompt.object_index == object_index
        if painted is unpainted or (is_positive and prompt.stroke is None):
            return unpainted
        select_value = np.maximum if is_positive else np.minimum
        return np.where(prompt.rasterize_area(self._size), select_value(painted, unpainted), painted)


def _composite_coverage(matte: Grey, coverage: Grey, is_positive: bool) -> Grey:
    """Return `matte` under `coverage` of white if `is_positive`, else of black.

    Rounding down keeps the sum of mattes that may not overlap at white or less. `coverage` is uint8.
    """
    box = Box.from_mask(coverage > 0)
    if box is None:
        return matte
    result, weights = matte.copy(), coverage[box.slices].astype(np.uint32)
    white = np.iinfo(matte.dtype).max
    result[box.slices] = (matte[box.slices] * (255 - weights) + weights * (white * is_positive)) // 255
    return result
