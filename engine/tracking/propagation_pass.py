"""A stored propagation in both directions from one keyframe, computed only as far as it is requested.

Its results never depend on which frames were requested, or on where a run was stopped.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..core.mask_logits import MaskLogits
from ..core.progress import Event, Progress
from ..storage.disk_cache import Arrays
from .still_propagator import StillPropagator
from .track_files import TrackFiles
from .track_store import PropagationCursor, TrackStore
from .tracker import Keyframe, Propagator, TrackedMask, Tracker
from .uncertainty import MaskSummary
from .unique_frames import UniqueFrames

DIRECTIONS = (1, -1)


class NotTrackedError(Exception):
    """A result is not stored, and `TrackContext.allows_tracking` is False."""


@dataclass
class TrackContext:
    """What the passes of one call share. `stores` has the store and the cursors of each, by input hash."""

    unique_frames: UniqueFrames
    tracker: Tracker
    files: TrackFiles
    progress: Progress
    allows_tracking: bool = True
    stores: dict[str, tuple[TrackStore, dict[int, PropagationCursor]]] = field(default_factory=dict)

    def open_store(self, input_hash: str) -> tuple[TrackStore, dict[int, PropagationCursor]]:
        if input_hash not in self.stores:
            store = TrackStore(self.files, input_hash)
            self.stores[input_hash] = store, store.read_progress()
        return self.stores[input_hash]

    def check_tracking_allowed(self) -> None:
        if not self.allows_tracking:
            raise NotTrackedError

    def save_progress(self) -> None:
        for store, cursors in self.stores.values():
            store.write_progress(cursors)


class PropagationPass:
    """A pass from the frame `keyframe`. `create_propagator` takes the pass, a direction and a state.

    Without `create_propagator`, the pass tracks its keyframe's mask with the context's method.
    """

    def __init__(
        self,
        context: TrackContext,
        input_hash: str,
        keyframe: int,
        create_propagator: Callable[["PropagationPass", int, Arrays], Propagator] | None = None,
    ) -> None:
        self.input_hash, self.keyframe = input_hash, keyframe
        self.store, self._cursors = context.open_store(input_hash)
        self._context = context
        self._create_propagator = create_propagator or PropagationPass._create_method_propagator
        self._propagators: dict[int, Propagator] = {}

    @property
    def has_started(self) -> bool:
        return bool(self._cursors)

    def start_from_mask(self, mask: MaskLogits | None, is_finished: bool = False) -> None:
        """Store the keyframe's `mask`. With `is_finished`, the pass covers no other frame."""
        self.store.write_mask(self.keyframe, mask)
        for direction in DIRECTIONS:
            self._cursors[direction] = PropagationCursor(
                self.keyframe, is_finished, {self.keyframe: _summarize_result(TrackedMask(mask))}
            )
        self.store.write_progress(self._cursors)

    def start_without_result(self) -> None:
        """Store that the pass covers no frame."""
        self._cursors.update(dict.fromkeys(DIRECTIONS, PropagationCursor(self.keyframe, is_finished=True)))
        self.store.write_progress(self._cursors)

    def covers_frame(self, frame: int) -> bool:
        """Propagate up to `frame` if necessary, and return whether the pass has a result there."""
        direction = self._get_direction(frame)
        while (cursor := self._cursors[direction]) and not cursor.is_finished:
            if (frame - cursor.frame) * direction <= 0:
                break
            self._advance_cursor(direction)
        return frame in cursor.summaries

    def get_summary(self, frame: int) -> MaskSummary:
        return self._cursors[self._get_direction(frame)].summaries.get(frame, MaskSummary(0.0, 0))

    def get_result(self, frame: int) -> TrackedMask:
        mask = self.store.read_mask(frame) if self.covers_frame(frame) else None
        return TrackedMask(mask, self.get_summary(frame).uncertainty)

    def _get_direction(self, frame: int) -> int:
        return 1 if frame >= self.keyframe else -1

    def _create_method_propagator(self, direction: int, state: Arrays) -> Propagator:
        mask = self.store.read_mask(self.keyframe)
        assert mask
        context = self._context
        keyframe = Keyframe(self.keyframe, mask)
        propagator = context.tracker.create_propagator(keyframe, direction, state, context.progress)
        return StillPropagator(propagator, context.unique_frames, keyframe, state)

    def _advance_cursor(self, direction: int) -> None:
        self._context.check_tracking_allowed()
        cursor, frames = self._cursors[direction], self._context.unique_frames.indices
        last_frame = frames[-1] if direction > 0 else frames[0]
        # The propagator is removed during the step, so that an interrupted one is never reused.
        propagator = self._propagators.pop(direction, None) or self._create_propagator(
            self, direction, cursor.state
        )
        results = propagator.track_step(cursor.frame, last_frame)
        frame, summaries = cursor.frame, dict(cursor.summaries)
        for result in results:
            frame += direction
            if result:
                self.store.write_mask(frame, result.mask)
                summaries[frame] = _summarize_result(result)
        if results and frame != last_frame:
            self._cursors[direction] = PropagationCursor(frame, False, summaries, propagator.get_state())
            self._propagators[direction] = propagator
        else:
            self._cursors[direction] = PropagationCursor(frame, True, summaries)
        self.store.write_progress(self._cursors, force=False)
        self._context.progress(Event("segment"))


def _summarize_result(result: TrackedMask) -> MaskSummary:
    return MaskSummary(float(result.uncertainty), result.mask.compute_area() if result.mask else 0)
