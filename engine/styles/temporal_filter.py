"""Motion-compensated temporal filters, which remove noise and flicker from a style's inputs and output."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ..core.arrays import Floats, Flow, Labels
from ..core.geometry import resize_image
from ..core.kernels import clip_value, compile_kernel
from ..motion.flow import resize_flow, warp_by_flow
from ..regions.label_maps import average_by_label, compact_labels
from ..regions.motion_cache import FrameMotion, MotionCache, find_in_bounds
from ..storage.disk_cache import Arrays
from .fields import blend_images, blur_image

# The weight of the previous frame in the recursive filters of the source, region colours and output.
IMAGE_HISTORY_WEIGHT = 0.6
COLOUR_HISTORY_WEIGHT = 0.85
OUTPUT_HISTORY_WEIGHT = 0.6
# The filtered output differs from the unfiltered by at most this (0 to 1), so large changes are immediate.
MAX_OUTPUT_LAG = 0.05
# A colour change (0 to 1) of this size along the flow indicates a different surface.
SURFACE_CHANGE_THRESHOLD = 0.06


@dataclass(frozen=True)
class FrameContext:
    """The inputs for computing a style's state on one frame. Colours range from 0 to 1.

    `ids` are the region ids on the grid. On a scene's first frame, `motion` is None and `previous_state` is
    empty.
    """

    motion_cache: MotionCache
    frame: int
    ids: Labels
    motion: FrameMotion | None
    previous_state: Arrays

    @cached_property
    def backward_flow(self) -> Flow:
        """The flow to the previous frame, on the canvas."""
        assert self.motion
        return resize_flow(self.motion.backward_flow, self.motion_cache.canvas_size)

    @cached_property
    def _image_and_confidence(self) -> tuple[Floats, Floats]:
        current_image = self.motion_cache.get_canvas_image(self.frame) * np.float32(1 / 255)
        if self.motion is None:
            return current_image, np.zeros(current_image.shape[:2], np.float32)
        previous_image = self._warp_previous_field("picture")
        difference = cv2.transform(cv2.absdiff(current_image, previous_image), np.full((1, 3), 1 / 3))
        change = blur_image(difference, 1.5) / SURFACE_CHANGE_THRESHOLD
        change *= change
        confidence = find_in_bounds(self.backward_flow) / (1 + change * change)
        return blend_images(current_image, previous_image, IMAGE_HISTORY_WEIGHT * confidence), confidence

    @property
    def image(self) -> Floats:
        """The temporally filtered source image, on the canvas."""
        return self._image_and_confidence[0]

    @cached_property
    def blurred_image(self) -> Floats:
        """`image` without its finest grain."""
        return blur_image(self.image, 0.8)

    @property
    def history_confidence(self) -> Floats:
        """For each canvas pixel, the confidence (0 to 1) that the previous frame showed the same surface."""
        return self._image_and_confidence[1]

    def blend_with_previous(self, key: str, field: Floats, history_weight: float) -> Floats:
        """Blend the canvas `field` with the warped `previous_state[key]`, where the surface is the same."""
        if self.motion is None:
            return field
        return blend_images(field, self._warp_previous_field(key), history_weight * self.history_confidence)

    def filter_output(self, key: str, image: Floats) -> Floats:
        """Spread small changes from `previous_state[key]` to the rendered `image` over several frames."""
        if self.motion is None:
            return image
        return _blend_with_limited_lag(image, self._warp_previous_field(key), self.history_confidence)

    def create_base_state(self) -> Arrays:
        """Return the state entries that every style has. `state_sequence` describes them."""
        ids, labels = compact_labels(self.ids)
        colours, _ = average_by_label(labels, resize_image(self.image, self.motion_cache.grid_size), len(ids))
        if self.motion is not None:
            previous_ids, previous_colours = self.previous_state["ids"], self.previous_state["colours"]
            _, indices, previous_indices = np.intersect1d(ids, previous_ids, return_indices=True)
            lag = COLOUR_HISTORY_WEIGHT * (previous_colours[previous_indices] - colours[indices])
            colours[indices] += lag.clip(-SURFACE_CHANGE_THRESHOLD, SURFACE_CHANGE_THRESHOLD)
        guide = cv2.convertScaleAbs(self.blurred_image, alpha=255)
        return {"picture": self.image, "guide": guide, "regions": labels, "ids": ids, "colours": colours}

    def _warp_previous_field(self, key: str) -> Floats:
        return warp_by_flow(self.previous_state[key], self.backward_flow, cv2.INTER_CUBIC)


@compile_kernel
def _blend_with_limited_lag(current: Floats, previous: Floats, confidence: Floats) -> Floats:
    """Return `current` moved towards `previous` by at most `MAX_OUTPUT_LAG`. Overwrites `previous`."""
    for y in range(current.shape[0]):
        for x in range(current.shape[1]):
            for c in range(3):
                lag = (previous[y, x, c] - current[y, x, c]) * np.float32(OUTPUT_HISTORY_WEIGHT)
                limited_lag = clip_value(lag, -MAX_OUTPUT_LAG, MAX_OUTPUT_LAG)
                previous[y, x, c] = current[y, x, c] + limited_lag * confidence[y, x]
    return previous
