"""The interface of a tracking method, which follows one object. Every frame is an index of `UniqueFrames`."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ..core.mask_logits import MaskLogits
from ..core.progress import Progress
from ..storage.disk_cache import Arrays
from .prompts import FramePrompts

# A method receives the object's prompts with this index, and all that it may not overlap as background.
OBJECT_INDEX = 1


class Keyframe(NamedTuple):
    """The mask from which a propagation starts."""

    frame: int
    mask: MaskLogits


class TrackedMask(NamedTuple):
    """One object on one frame. `mask` is None if it is not visible. `uncertainty` is from 0 to 1."""

    mask: MaskLogits | None
    uncertainty: float = 0.0


class Propagator(Protocol):
    """Tracks in one direction from a keyframe."""

    def track_step(self, frame: int, last_frame: int) -> Sequence[TrackedMask | None]:
        """Return the results of the frames that follow `frame`, up to `last_frame` at most.

        `frame` is where the previous step ended. None leaves a frame to the earlier passes, and an empty
        sequence ends the propagation.
        """

    def get_state(self) -> Arrays:
        """Return arrays, never modified later, from which a new propagator continues identically."""


class Tracker(Protocol):
    has_calibrated_logits: bool  # See `FrameMasks.is_calibrated`.

    def load_resources(self, progress: Progress) -> None:
        """Load what the method needs, or raise an error that gives the cause."""

    def precompute_frame(self, frame: int, tracked_masks: Sequence[MaskLogits], progress: Progress) -> None:
        """Fill the caches that the first stroke on `frame` needs."""

    def select_object(self, frame_prompts: FramePrompts, progress: Progress) -> MaskLogits | None:
        """Return the object's mask from `frame_prompts` alone."""

    def correct_mask(
        self, frame_prompts: FramePrompts, tracked_mask: MaskLogits, progress: Progress
    ) -> MaskLogits | None:
        """Return `tracked_mask` with the changes that the last of `frame_prompts` requires."""

    def create_propagator(
        self, keyframe: Keyframe, direction: int, state: Arrays, progress: Progress
    ) -> Propagator:
        """Return a propagator in `direction` (1 or -1), resumed from `state` unless that is empty."""
