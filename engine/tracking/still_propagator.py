"""Reuse of a mask while nothing near the object changes, so that a still edge never moves."""

import numpy as np

from ..core.mask_logits import MaskLogits
from ..motion.still_frames import is_still
from ..storage.disk_cache import Arrays
from .track_store import add_prefix, decode_mask, encode_mask, select_by_prefix
from .tracker import Keyframe, Propagator, TrackedMask
from .unique_frames import UniqueFrames

MARGIN_FRACTION = 0.15  # Of the object's longer side.
MAX_STEP_FRAMES = 12  # No method tracks more frames in one step.
PREFIX = "still/"


class StillPropagator:
    """Wraps `propagator`. Each frame is compared with the last tracked one, so slow motion accumulates."""

    def __init__(
        self, propagator: Propagator, unique_frames: UniqueFrames, keyframe: Keyframe, state: Arrays
    ) -> None:
        self._propagator, self._unique_frames = propagator, unique_frames
        state = select_by_prefix(state, PREFIX)
        self._reference_frame = int(state.get("frame", keyframe.frame))
        self._reference = TrackedMask(
            decode_mask(state) if state else keyframe.mask, float(state.get("uncertainty", 0))
        )

    def get_state(self) -> Arrays:
        state = {
            "frame": np.array(self._reference_frame),
            "uncertainty": np.array(self._reference.uncertainty),
        }
        return self._propagator.get_state() | add_prefix(state | encode_mask(self._reference.mask), PREFIX)

    def track_step(self, frame: int, last_frame: int) -> list[TrackedMask | None]:
        direction = 1 if last_frame > frame else -1
        if self._is_still(self._reference_frame, frame + direction, self._reference.mask):
            return [self._reference]
        # End the step where a hold begins: its frames must not be interpolated between two predictions.
        results = list(self._propagator.track_step(frame, self._find_hold(frame + direction, last_frame)))
        self._reference_frame = frame + direction * len(results)
        self._reference = results[-1] or self._reference
        return results

    def _find_hold(self, first_frame: int, last_frame: int) -> int:
        """Return the first frame up to `last_frame` that the next one repeats, searching only nearby."""
        direction = 1 if last_frame > first_frame else -1
        frames = range(first_frame, last_frame, direction)[:MAX_STEP_FRAMES]
        read_image = self._unique_frames.read_image
        holds = (
            frame
            for frame in frames
            if np.array_equal(read_image(frame)[::8], read_image(frame + direction)[::8])
        )
        return next(holds, last_frame)

    def _is_still(self, first_frame: int, second_frame: int, mask: MaskLogits | None) -> bool:
        box = self._unique_frames.box
        if object_box := mask and mask.compute_bounding_box():
            box = object_box.add_margin(MARGIN_FRACTION * max(object_box.size), box)
        return is_still(
            *(self._unique_frames.read_image(frame)[box.slices] for frame in (first_frame, second_frame))
        )
