"""The tracks of all objects of a shot. Every frame is an index of `UniqueFrames`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import starmap

from ..core.hashing import compute_hash
from ..core.mask_logits import FrameMasks, MaskLogits
from ..storage.manifest import ShotObject
from .object_track import ObjectTrack, select_object_prompts
from .prompts import Prompt
from .propagation_pass import NotTrackedError, PropagationPass, TrackContext
from .uncertainty import score_frames


class ShotTracks:
    """Tracks each object on its own. `base_hash` names the footage and the method."""

    def __init__(
        self, context: TrackContext, base_hash: str, objects: Sequence[ShotObject], prompts: Sequence[Prompt]
    ) -> None:
        self.context = context
        self._tracks = {
            entry.index: ObjectTrack(
                context, base_hash, select_object_prompts(prompts, entry.index, entry.independent)
            )
            for entry in objects
        }
        # Each object's Soft Edge strokes, with the number of its prompts that were drawn before.
        self._soft_edges = {
            entry.index: [
                (prompt, len(select_object_prompts(prompts[:position], entry.index, entry.independent)))
                for position, prompt in enumerate(prompts)
                if prompt.is_soft_edge and prompt.object_index == entry.index
            ]
            for entry in objects
        }
        self._band_passes: dict[int, list[PropagationPass]] = {}

    def track_frame(self, frame: int) -> FrameMasks:
        return self.get_known_masks(frame, self._tracks.keys())

    def get_known_masks(self, frame: int, required_indices: Collection[int] = ()) -> FrameMasks:
        """Return the masks that need no tracking, and those of the objects in `required_indices`."""
        masks, soft_bands = {}, {}
        for index, track in self._tracks.items():
            with self._allow_tracking(index in required_indices):
                if (last_pass := track.find_pass(frame)) and (mask := last_pass.get_result(frame).mask):
                    masks[index] = mask
                    bands = [entry.get_result(frame).mask for entry in self._find_band_passes(index, frame)]
                    if band := MaskLogits.compute_union(bands):
                        soft_bands[index] = band
        return FrameMasks(masks, soft_bands, self.context.tracker.has_calibrated_logits)

    def compute_masks_hash(self, frame: int) -> str:
        """Track `frame`, and return the input hash of its masks."""
        band_hashes = [
            (index, entry.input_hash)
            for index in self._tracks
            for entry in self._find_band_passes(index, frame)
        ]
        mask_hashes = {index: entry.input_hash for index, entry in self._find_passes(frame).items()}
        return compute_hash(mask_hashes, *band_hashes)

    def find_masks_hash(self, frame: int) -> str | None:
        """Return the input hash of the frame's masks, or None if they need tracking."""
        with self._allow_tracking(False):
            return self.compute_masks_hash(frame)
        return None

    def find_uncertainties(self, frames: Collection[int]) -> dict[int, float]:
        """Return the highest of the objects' scores on each of `frames`, or 0 where all need tracking."""
        scores = dict.fromkeys(frames, 0.0)
        for track in self._tracks.values():
            summaries = {}
            for frame in frames:
                with self._allow_tracking(False):
                    if last_pass := track.find_pass(frame):
                        summaries[frame] = last_pass.get_summary(frame)
            scores |= {frame: max(scores[frame], score) for frame, score in score_frames(summaries).items()}
        return scores

    def _find_passes(self, frame: int) -> dict[int, PropagationPass]:
        return {index: entry for index, track in self._tracks.items() if (entry := track.find_pass(frame))}

    def _find_band_passes(self, object_index: int, frame: int) -> list[PropagationPass]:
        if object_index not in self._band_passes:
            open_band_pass = self._tracks[object_index].open_band_pass
            self._band_passes[object_index] = list(starmap(open_band_pass, self._soft_edges[object_index]))
        return [entry for entry in self._band_passes[object_index] if entry.covers_frame(frame)]

    @contextmanager
    def _allow_tracking(self, is_allowed: bool) -> Iterator[None]:
        """Without `is_allowed`, leave the block at the first result that is not stored."""
        self.context.allows_tracking = is_allowed
        try:
            with suppress(NotTrackedError):
                yield
        finally:
            self.context.allows_tracking = True
