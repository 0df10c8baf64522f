"""The track of one object: a base pass, and a correction pass for each later prompt that changes its mask.

A pass is named by the hash of its prompt and of the passes before it, so results depend on nothing else.
Every frame is an index of `UniqueFrames`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.hashing import compute_hash
from ..core.mask_logits import MaskLogits
from ..storage.disk_cache import Arrays
from .band_propagator import Band, BandPropagator
from .correction_propagator import CorrectionPropagator
from .mask_changes import MaskChange, compute_local_change
from .prompts import FramePrompts, Prompt
from .propagation_pass import PropagationPass, TrackContext
from .tracker import OBJECT_INDEX, TrackedMask

REGION_NAME = "region"  # Of the stored part of the object that a correction or a band covers on its keyframe.
MIN_CARRIED_AREA_FRACTION = 0.001  # Of the object. A smaller change is edge noise, and stays on its frame.


def select_object_prompts(prompts: Sequence[Prompt], object_index: int, is_independent: bool) -> list[Prompt]:
    """Return the prompts that affect an object's track, in a form that no renumbering of objects changes.

    The first selects the object. Of the prompts drawn before it, those on other frames were corrections of
    other objects and are omitted, unless no object existed yet.
    """
    prompts = [prompt for prompt in prompts if prompt.is_tracked]
    selections = [index for index, prompt in enumerate(prompts) if prompt.shows_object]
    start = next((index for index in selections if prompts[index].object_index == object_index), None)
    if start is None:
        return []
    selection = prompts[start]
    earlier_prompts = [
        prompt
        for index, prompt in enumerate(prompts[:start])
        if (
            selection.stroke  # A mask overrides them.
            if prompt.frame_index == selection.frame_index
            else index < selections[0] or object_index in (prompt.object_index, prompt.target_index)
        )
    ]
    return [
        replace(
            prompt,
            object_index=OBJECT_INDEX * (prompt.object_index == object_index),
            independent=False,
            target_index=0,
        )
        for prompt in (selection, *earlier_prompts, *prompts[start + 1 :])
        if prompt.applies_to(object_index, is_independent)
        and (prompt.object_index == object_index or not prompt.is_enclosure)
    ]


class ObjectTrack:
    """Applies `prompts`, from `select_object_prompts`, in order. `base_hash` names the footage and method."""

    def __init__(self, context: TrackContext, base_hash: str, prompts: Sequence[Prompt]) -> None:
        self._context = context
        self._plate_box = context.unique_frames.box
        self._base_hash = base_hash
        self._prompts = prompts
        self._passes: list[PropagationPass] = []  # The first is the base pass.
        self._pass_counts = [0]  # by the number of prompts that are applied

    def find_pass(self, frame: int) -> PropagationPass | None:
        """Return the last pass that has a result on `frame`, after applying all prompts."""
        self._apply_prompts()
        return self._find_last_pass(len(self._passes), frame)

    def open_band_pass(self, soft_edge: Prompt, prompt_count: int) -> PropagationPass:
        """Return the pass of a Soft Edge stroke that was drawn after `prompt_count` prompts.

        It follows the masks of that time, so a later correction does not move the band on other frames.
        """
        self._apply_prompts()
        assert soft_edge.stroke
        pass_count, keyframe = max(1, self._pass_counts[prompt_count]), soft_edge.frame_index
        band = Band.from_stroke(soft_edge.stroke, self._plate_box.size)

        def get_mask(frame: int) -> MaskLogits | None:
            return self._get_result(pass_count, frame).mask

        def create_propagator(band_pass: PropagationPass, direction: int, state: Arrays) -> BandPropagator:
            get_part = self._open_guide_pass(band_pass, REGION_NAME).get_result
            return BandPropagator(
                self._context.unique_frames, get_mask, get_part, keyframe, band, direction, state
            )

        pass_hashes = [entry.input_hash for entry in self._passes[:pass_count]]
        input_hash = compute_hash(pass_hashes, replace(soft_edge, object_index=OBJECT_INDEX).input_hash)
        band_pass = PropagationPass(self._context, input_hash, keyframe, create_propagator)
        if not band_pass.has_started:
            self._context.check_tracking_allowed()
            band_mask, mask = band.create_mask(self._plate_box), get_mask(keyframe)
            part = None
            if band_mask and mask:
                band_logits, logits = (entry.resample_to(self._plate_box) for entry in (band_mask, mask))
                part = MaskLogits.from_mask(np.minimum(band_logits, logits) > 0)
            band_pass.store.write_mask(REGION_NAME, part)
            band_pass.start_from_mask(band_mask)
        return band_pass

    def _apply_prompts(self) -> None:
        for prompt_index in range(len(self._pass_counts) - 1, len(self._prompts)):
            self._apply_prompt(prompt_index)
            self._pass_counts.append(len(self._passes))

    def _find_last_pass(self, pass_count: int, frame: int) -> PropagationPass | None:
        # Each pass reads those before it. Advancing them in order keeps the call stack shallow.
        passes = [entry for entry in self._passes[:pass_count] if entry.covers_frame(frame)]
        return passes[-1] if passes else None

    def _get_result(self, pass_count: int, frame: int) -> TrackedMask:
        last_pass = self._find_last_pass(pass_count, frame)
        return last_pass.get_result(frame) if last_pass else TrackedMask(None)

    def _get_frame_prompts(self, prompt_count: int, frame: int) -> FramePrompts | None:
        prompts = [prompt for prompt in self._prompts[:prompt_count] if prompt.frame_index == frame]
        return FramePrompts(prompts, {OBJECT_INDEX: False}, self._plate_box) if prompts else None

    def _apply_prompt(self, prompt_index: int) -> None:
        prompt = self._prompts[prompt_index]
        frame, is_positive = prompt.frame_index, prompt.object_index == OBJECT_INDEX
        if not self._passes and not prompt.shows_object:
            return
        # Until a correction is made on another frame, prompts on the first keyframe complete the selection.
        is_base = not self._passes or (len(self._passes) == 1 and self._passes[0].keyframe == frame)
        is_mask_key = is_positive and prompt.stroke is None
        for sign in (1, -1) if is_mask_key and not is_base else (1 if is_positive else -1,):
            previous_hash = self._passes[-1].input_hash if self._passes else self._base_hash
            input_hash = compute_hash(previous_hash, prompt.input_hash, sign)
            frame_prompts = self._get_frame_prompts(prompt_index + 1, frame)
            assert frame_prompts
            if not is_mask_key:  # The earlier prompts of the frame are inputs of the method.
                input_hash = compute_hash(input_hash, frame_prompts.input_hash)
            create_propagator = partial(self._create_correction, len(self._passes), prompt_index, sign)
            new_pass = PropagationPass(
                self._context, input_hash, frame, None if is_base else create_propagator
            )
            if not new_pass.has_started:
                self._start_pass(new_pass, frame_prompts, sign, is_base)
            if new_pass.covers_frame(frame):
                self._passes = [new_pass] if is_base else [*self._passes, new_pass]

    def _start_pass(
        self, new_pass: PropagationPass, frame_prompts: FramePrompts, sign: int, is_base: bool
    ) -> None:
        self._context.check_tracking_allowed()
        prompt = frame_prompts.prompts[-1]
        if is_base and prompt.stroke is None and prompt.object_index:
            mask = MaskLogits.from_mask(prompt.rasterize_area(self._plate_box.size), is_exact=True)
            new_pass.start_from_mask(mask, is_finished=mask is None)
        elif change := self._compute_change(frame_prompts, sign):
            new_pass.store.write_mask(REGION_NAME, change.region)
            area = change.mask.compute_area() if change.mask else 0
            is_negligible = change.region.compute_area() < MIN_CARRIED_AREA_FRACTION * area
            new_pass.start_from_mask(change.mask, is_finished=not area if is_base else is_negligible)
        else:
            new_pass.start_without_result()

    def _compute_change(self, frame_prompts: FramePrompts, sign: int) -> MaskChange | None:
        """Return what the last of `frame_prompts` adds (`sign` 1) or removes (-1), or None if nothing."""
        prompt, tracker, progress = frame_prompts.prompts[-1], self._context.tracker, self._context.progress
        previous = self._get_result(len(self._passes), prompt.frame_index).mask
        area = prompt.rasterize_area(self._plate_box.size)
        if prompt.stroke is None or (prompt.stroke.kind != "line" and not prompt.object_index):
            proposed = MaskLogits.from_mask(area if prompt.object_index else ~area)
            return compute_local_change(self._plate_box, sign, previous, proposed, None)
        if previous is None:
            mask = tracker.select_object(frame_prompts, progress) if sign > 0 else None
            return MaskChange(mask, mask) if mask else None
        violated = area & ((previous.resample_to(self._plate_box) > 0) != (sign > 0))
        if not np.any(violated):
            return None
        proposed = tracker.correct_mask(frame_prompts, previous, progress)
        return compute_local_change(self._plate_box, sign, previous, proposed, violated)

    def _create_correction(
        self,
        pass_count: int,
        prompt_count: int,
        sign: int,
        correction_pass: PropagationPass,
        direction: int,
        state: Arrays,
    ) -> CorrectionPropagator:
        """Return the propagator of a correction after `pass_count` passes and `prompt_count` prompts."""
        return CorrectionPropagator(
            self._plate_box,
            sign,
            self._open_guide_pass(correction_pass, REGION_NAME),
            self._open_guide_pass(correction_pass, correction_pass.keyframe),
            partial(self._get_result, pass_count),
            partial(self._get_frame_prompts, prompt_count),
            direction,
            state,
        )

    def _open_guide_pass(self, owner: PropagationPass, mask_name: int | str) -> PropagationPass:
        """Return the pass that tracks the mask `mask_name` of `owner` from its keyframe."""
        guide_pass = PropagationPass(self._context, compute_hash(owner.input_hash, mask_name), owner.keyframe)
        if not guide_pass.has_started:
            mask = owner.store.read_mask(mask_name)
            guide_pass.start_from_mask(mask, is_finished=mask is None)
        return guide_pass
