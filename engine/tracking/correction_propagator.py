"""Propagation of a correction, which changes the earlier passes' masks only where two tracks agree.

One track follows the region that the correction added or removed, and the other the whole corrected object.
The first alone would drift, and the second alone would bring its own errors to parts that were right.
"""

from collections.abc import Callable

import cv2
import numpy as np

from ..core.arrays import Floats, Mask
from ..core.components import select_components
from ..core.geometry import Box
from ..core.mask_logits import MAX_LOGIT
from ..storage.disk_cache import Arrays
from .mask_changes import ChangeGrid, MaskChange
from .prompts import FramePrompts
from .propagation_pass import PropagationPass
from .tracker import OBJECT_INDEX, TrackedMask

# An error may pause, or be hidden. A correction ends after this many unchanged frames, plus one for each
# frame that it has changed, up to the maximum.
MIN_UNCHANGED_FRAMES = 6
MAX_UNCHANGED_FRAMES = 24
# A change needs one reliable track: of the region, or of an object that is about as certain as it was.
MAX_REGION_UNCERTAINTY = 0.5
MAX_ADDED_UNCERTAINTY = 0.08
MAX_REGION_GROWTH_RATIO = 5.0  # Relative to the object. A region that grows more has become something else.
REGION_LOGIT_WEIGHT = 0.25  # Inside the tracked region, its logits support those of the corrected object.
MIN_REGION_OVERLAP_FRACTION = (
    0.1  # An addition with this much of its area in the region may extend beyond it.
)
MIN_MEAN_REGION_LOGIT = 1.5  # Over each changed component, unless the correction is a major addition.
MIN_MAJOR_AREA_FRACTION = 0.2  # Of the corrected object, on the keyframe.


class CorrectionPropagator:
    """A `Propagator` for an addition (`sign` 1) or a removal (-1). The two callables take a frame."""

    def __init__(
        self,
        plate_box: Box,
        sign: int,
        region_pass: PropagationPass,
        object_pass: PropagationPass,
        get_previous_result: Callable[[int], TrackedMask],
        get_earlier_prompts: Callable[[int], FramePrompts | None],
        direction: int,
        state: Arrays,
    ) -> None:
        self._plate_box, self._sign, self._direction = plate_box, sign, direction
        self._region_pass, self._object_pass = region_pass, object_pass
        self._get_previous_result, self._get_earlier_prompts = get_previous_result, get_earlier_prompts
        self._keyframe_region_fraction = self._measure_region_fraction(region_pass.keyframe)
        is_major_addition = sign > 0 and self._keyframe_region_fraction > MIN_MAJOR_AREA_FRACTION
        self._min_region_logit = -MAX_LOGIT if is_major_addition else MIN_MEAN_REGION_LOGIT
        self._changed_count = int(state.get("changed_count", 0))
        self._unchanged_count = int(state.get("unchanged_count", 0))

    def get_state(self) -> Arrays:
        return {
            "changed_count": np.array(self._changed_count),
            "unchanged_count": np.array(self._unchanged_count),
        }

    def track_step(self, frame: int, last_frame: int) -> list[TrackedMask | None]:
        if self._unchanged_count >= min(MIN_UNCHANGED_FRAMES + self._changed_count, MAX_UNCHANGED_FRAMES):
            return []
        frame += self._direction
        prompts = self._get_earlier_prompts(frame)
        if prompts and OBJECT_INDEX in prompts.fully_specified:
            return []
        previous = self._get_previous_result(frame)
        change = self._compute_change(frame, previous)
        if change is None:
            self._unchanged_count += 1
            return [None]
        if prompts:
            disagreement = prompts.measure_disagreement(OBJECT_INDEX, change.mask)
            if disagreement > prompts.measure_disagreement(OBJECT_INDEX, previous.mask):
                return []  # The user has already decided otherwise here.
        self._changed_count, self._unchanged_count = self._changed_count + 1, 0
        return [TrackedMask(change.mask, self._object_pass.get_summary(frame).uncertainty)]

    def _measure_region_fraction(self, frame: int) -> float:
        """Return the area of the region over that of the region and the previous mask together."""
        region, previous = self._region_pass.get_result(frame).mask, self._get_previous_result(frame).mask
        grid = ChangeGrid(self._plate_box, self._sign, region, previous)
        in_region, in_previous = (grid.sample_logits(mask) > 0 for mask in (region, previous))
        return int(in_region.sum()) / max(1, int((in_region | in_previous).sum()))

    def _compute_change(self, frame: int, previous: TrackedMask) -> MaskChange | None:
        region = self._region_pass.get_result(frame)
        grid = ChangeGrid(self._plate_box, self._sign, region.mask)
        is_disputed = grid.sample_logits(region.mask) > max(0, self._min_region_logit)
        is_disputed &= grid.sample_signed_logits(previous.mask) <= 0
        max_region_fraction = MAX_REGION_GROWTH_RATIO * self._keyframe_region_fraction
        if not is_disputed.any() or self._measure_region_fraction(frame) > max_region_fraction:
            return None  # The object's pass, which is the slower one, need not advance.
        corrected = self._object_pass.get_result(frame)
        added_uncertainty = corrected.uncertainty - previous.uncertainty
        if region.uncertainty > MAX_REGION_UNCERTAINTY and added_uncertainty > MAX_ADDED_UNCERTAINTY:
            return None

        grid = ChangeGrid(self._plate_box, self._sign, previous.mask, region.mask, corrected.mask)
        previous_logits, region_logits = (
            grid.sample_signed_logits(previous.mask),
            grid.sample_logits(region.mask),
        )
        proposed_logits = grid.sample_signed_logits(corrected.mask)
        proposed_logits += REGION_LOGIT_WEIGHT * region_logits.clip(min=0)
        difference, in_region = (proposed_logits > 0) & (previous_logits <= 0), region_logits > 0
        changed = self._select_supported_components(difference & in_region, region_logits)
        if self._sign > 0:  # A removal stays inside its region, since any track may drop a limb next to it.
            parts = select_components(
                grid.remove_thin_parts(difference), in_region, MIN_REGION_OVERLAP_FRACTION
            )
            changed |= self._select_supported_components(parts, region_logits)
        is_edge_only = not grid.remove_thin_parts(changed).any()
        if is_edge_only and changed.sum() < MIN_REGION_OVERLAP_FRACTION * in_region.sum():
            return None
        return grid.apply_change(previous_logits, proposed_logits, changed)

    def _select_supported_components(self, changed: Mask, region_logits: Floats) -> Mask:
        label_count, labels = cv2.connectedComponents(changed.view(np.uint8))
        margins = np.bincount(labels[changed], region_logits[changed] - self._min_region_logit, label_count)
        return (margins > 0)[labels]
