"""Interpolation of masks between two network predictions, by optical flow from both ends.

Flow is computed on a guide image in which the object's colours are light. It then follows a thin or fast
part, where on a plain grey image it would follow the surrounding background.
"""

import math
from concurrent.futures import Executor, Future

import cv2
import numpy as np

from ...core.arrays import Floats, Flow, Grey, Mask, Rgb
from ...core.geometry import Box, resize_image
from ...core.mask_logits import MaskLogits
from ...motion.flow import compute_flow, resize_flow, warp_by_flow
from ..unique_frames import UniqueFrames
from .colour_likelihood import ColourLikelihood
from .quality import QualityPreset

LIKELIHOOD_FRACTION = 0.6  # Of the guide image; the remainder is the grey image, which gives texture.
LOGIT_GRID_SCALE = 2.5  # Logits are warped on a grid this much finer than the flow's, to preserve detail.
ERROR_KERNEL_SIZE = (3, 3)
ERROR_CHANNEL_WEIGHTS = np.full((1, 3), 0.4)
# The error that every step adds, so that with no other evidence the nearer end has more weight.
STEP_ERROR_LEVELS = 2.0
MAX_RESIDUAL_LEVELS = 30.0  # The photometric error of one step above which a warp does not explain a pixel.
OUTLINE_KERNEL = np.ones((13, 13), np.uint8)  # The band in which that error can affect the mask.
PART_KERNEL = np.ones((3, 3), np.uint8)  # A thinner difference is only an offset of the edge.
MIN_MAIN_COMPONENT_FRACTION = 0.98  # Of a mask's area, for it to count as a single component.
MIN_AGREEMENT_FRACTION = 0.2  # A component is a flow artefact if both ends predict less of it than this.


class FlowInterpolator:
    """Optical flow within a `box` that contains one object on all `frames`. `start_mask` is on the first."""

    def __init__(
        self,
        unique_frames: UniqueFrames,
        box: Box,
        preset: QualityPreset,
        frames: range,
        start_mask: MaskLogits,
        executor: Executor,
    ) -> None:
        self.box = box
        self._unique_frames = unique_frames
        self._executor = executor
        self._flow_preset = preset.flow_preset
        self._frames = frames
        scale = min(1, preset.flow_size / math.sqrt(box.area))
        self._size = (max(1, round(box.width * scale)), max(1, round(box.height * scale)))
        self._start_logits = start_mask.resample_to(box, self._size)
        self._likelihood = ColourLikelihood(self._read_crop(frames[0]), self._start_logits > 0)
        self._images = {frame: executor.submit(self._compute_crop_and_guide, frame) for frame in frames}
        self._flows: dict[tuple[int, int], Future[tuple[Flow, Floats]]] = {}

    def _read_crop(self, frame: int) -> Rgb:
        return resize_image(self._unique_frames.read_image(frame)[self.box.slices], self._size)

    def _compute_crop_and_guide(self, frame: int) -> tuple[Rgb, Grey]:
        crop = self._read_crop(frame)
        likelihood, grey = self._likelihood.evaluate_image(crop), cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
        return crop, cv2.addWeighted(likelihood, LIKELIHOOD_FRACTION, grey, 1 - LIKELIHOOD_FRACTION, 0)

    def _compute_flow_and_error(self, frame: int, previous_frame: int) -> tuple[Flow, Floats]:
        crop, guide = self._images[frame].result()
        previous_crop, previous_guide = self._images[previous_frame].result()
        flow = compute_flow(guide, previous_guide, preset=self._flow_preset)
        error = cv2.transform(cv2.absdiff(crop, warp_by_flow(previous_crop, flow)), ERROR_CHANNEL_WEIGHTS)
        return flow, cv2.blur(error.astype(np.float32), ERROR_KERNEL_SIZE) + STEP_ERROR_LEVELS

    def prefetch_flow(self, frames: range) -> None:
        """Start computing the flow that warping a mask along `frames` needs."""
        for frame in frames[1:]:
            pair = frame, frame - frames.step
            if pair not in self._flows:
                self._flows[pair] = self._executor.submit(self._compute_flow_and_error, *pair)

    def _chain_flows(self, frames: range) -> dict[int, tuple[Flow, Floats]]:
        """Return the flow from each of `frames[1:]` to `frames[0]`, with the summed photometric error."""
        self.prefetch_flow(frames)
        chains: dict[int, tuple[Flow, Floats]] = {}
        for frame in frames[1:]:
            flow, error = self._flows[frame, frame - frames.step].result()
            if frame - frames.step in chains:
                previous_flow, previous_error = chains[frame - frames.step]
                error = error + warp_by_flow(previous_error, flow)
                flow = flow + warp_by_flow(previous_flow, flow)
            chains[frame] = flow, error
        return chains

    def warp_mask(self) -> MaskLogits:
        """Return the start mask warped to the last frame, at the flow's resolution."""
        flow, _ = self._chain_flows(self._frames)[self._frames[-1]]
        return MaskLogits(self.box, warp_by_flow(self._start_logits, flow))

    def find_unexplained_pixels(self) -> MaskLogits:
        """Return the pixels of the last frame that the warped first frame does not reproduce."""
        _, error = self._chain_flows(self._frames)[self._frames[-1]]
        return MaskLogits(self.box, error / (len(self._frames) - 1) - MAX_RESIDUAL_LEVELS)

    def interpolate_masks(
        self, frames: range, start_mask: MaskLogits, end_mask: MaskLogits
    ) -> dict[int, tuple[MaskLogits, float]]:
        """Return the masks of `frames[1:-1]`, each with its largest unverified part relative to its area.

        A pixel is unverified where the two warped ends disagree, or where neither reproduces the image.
        """
        self.prefetch_flow(frames[:0:-1])
        start_chains, end_chains = self._chain_flows(frames[:-1]), self._chain_flows(frames[:0:-1])
        size = (round(LOGIT_GRID_SCALE * self._size[0]), round(LOGIT_GRID_SCALE * self._size[1]))
        start_logits, end_logits = (
            start_mask.resample_to(self.box, size),
            end_mask.resample_to(self.box, size),
        )
        is_connected = _is_single_component(start_logits > 0) and _is_single_component(end_logits > 0)
        interpolated = {}
        for frame in frames[1:-1]:
            (start_flow, start_error), (end_flow, end_error) = start_chains[frame], end_chains[frame]
            warped_start = warp_by_flow(start_logits, resize_flow(start_flow, size))
            warped_end = warp_by_flow(end_logits, resize_flow(end_flow, size))
            start_weight = cv2.resize(end_error**2 / (start_error**2 + end_error**2), size)
            start_foreground, end_foreground = warped_start > 0, warped_end > 0
            residual = np.minimum(start_error / abs(frame - frames[0]), end_error / abs(frame - frames[-1]))
            union = start_foreground | end_foreground
            outline = cv2.morphologyEx(union.view(np.uint8), cv2.MORPH_GRADIENT, OUTLINE_KERNEL).view(bool)
            is_unexplained = outline & (cv2.resize(residual, size) > MAX_RESIDUAL_LEVELS)
            error = measure_largest_part((start_foreground ^ end_foreground) | is_unexplained, union)
            logits = warped_end + start_weight * (warped_start - warped_end)
            if is_connected:
                logits = _remove_unconfirmed_components(logits, start_foreground & end_foreground)
            interpolated[frame] = MaskLogits(self.box, logits), error
        return interpolated

    def measure_warp_error(self, end_mask: MaskLogits) -> float:
        """Return the largest part in which the warped start mask differs from `end_mask`, by area."""
        size = (round(LOGIT_GRID_SCALE * self._size[0]), round(LOGIT_GRID_SCALE * self._size[1]))
        warped, predicted = (mask.resample_to(self.box, size) > 0 for mask in (self.warp_mask(), end_mask))
        return measure_largest_part(warped ^ predicted, warped | predicted)


def measure_largest_part(region: Mask, foreground: Mask) -> float:
    """Return the area of the largest component of `region`, without thin parts, over that of `foreground`."""
    opened = cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_OPEN, PART_KERNEL)
    areas = cv2.connectedComponentsWithStats(opened)[2][1:, cv2.CC_STAT_AREA]
    return int(areas.max(initial=0)) / max(1, int(np.count_nonzero(foreground)))


def _is_single_component(mask: Mask) -> bool:
    areas = np.bincount(cv2.connectedComponents(mask.view(np.uint8))[1][mask], minlength=1)
    return bool(areas.max() > MIN_MAIN_COMPONENT_FRACTION * areas.sum())


def _remove_unconfirmed_components(logits: Floats, agreement_mask: Mask) -> Floats:
    """Remove components with under `MIN_AGREEMENT_FRACTION` in `agreement_mask`, unless that is all of them.

    They arise in disoccluded background, whose flow towards one of the two ends points onto the object.
    """
    foreground = logits > 0
    label_count, labels = cv2.connectedComponents(foreground.view(np.uint8), connectivity=4)
    if label_count <= 2:
        return logits
    areas = np.bincount(labels[foreground], minlength=label_count)
    is_unconfirmed = (
        np.bincount(labels[agreement_mask], minlength=label_count) < MIN_AGREEMENT_FRACTION * areas
    )
    return logits if is_unconfirmed[1:].all() else np.where(is_unconfirmed[labels], -logits, logits)
