"""The classic method as a `Tracker`. It solves the shot in short chunks, which bounds the memory."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType

import numpy as np

from ...core.arrays import Floats
from ...core.device import get_array_module, select_device
from ...core.mask_logits import FrameMasks, MaskLogits
from ...core.progress import Event, Progress
from ...core.settings import Resources
from ...storage.disk_cache import Arrays, DiskCache
from ...storage.result_directory import ShotFolder
from ..prompts import FramePrompts
from ..track_store import decode_mask, encode_mask
from ..tracker import OBJECT_INDEX, Keyframe, TrackedMask
from ..unique_frames import UniqueFrames
from .chunk_solver import ChunkSolver
from .energy import EnergyWeights
from .frame_pyramid import FramePyramid
from .motion_bias import MotionBias, create_constraint_seeds, create_mask_seeds
from .object_state import ObjectState
from .selection import add_background_seeds, correct_mask, get_motion_frames, select_object

CHUNK_FRAMES = 10
DEFAULT_WEIGHTS = EnergyWeights()


class ClassicTracker:
    has_calibrated_logits = False

    def __init__(
        self,
        unique_frames: UniqueFrames,
        results: ShotFolder,
        resources: Resources,
        weights: EnergyWeights = DEFAULT_WEIGHTS,
    ) -> None:
        self._pyramid = FramePyramid(unique_frames, DiskCache(results.work_path("cache"), resources.cache_mb))
        self._weights, self._device = weights, select_device(resources.device)

    def _load_array_module(self, progress: Progress) -> ModuleType:
        device_name = "CUDA" if self._device == "cuda" else "the CPU"
        progress(Event("model", note=f"the classic method runs on {device_name}"))
        return get_array_module(self._device)

    def load_resources(self, progress: Progress) -> None:
        self._load_array_module(progress)

    def precompute_frame(self, frame: int, tracked_masks: Sequence[MaskLogits], progress: Progress) -> None:
        self._pyramid.get_trajectories(get_motion_frames(self._pyramid, frame))

    def select_object(self, frame_prompts: FramePrompts, progress: Progress) -> MaskLogits | None:
        xp = self._load_array_module(progress)
        return select_object(self._pyramid, frame_prompts, OBJECT_INDEX, self._weights, xp)

    def correct_mask(
        self, frame_prompts: FramePrompts, tracked_mask: MaskLogits, progress: Progress
    ) -> MaskLogits | None:
        get_selection = partial(self.select_object, frame_prompts, progress)
        return correct_mask(self._pyramid, frame_prompts, OBJECT_INDEX, tracked_mask, get_selection)

    def create_propagator(
        self, keyframe: Keyframe, direction: int, state: Arrays, progress: Progress
    ) -> "ClassicPropagator":
        object_state = (
            _decode_object_state(state) if state else ObjectState.from_mask(self._pyramid, *keyframe)
        )
        xp = self._load_array_module(progress)
        return ClassicPropagator(self._pyramid, self._weights, xp, direction, object_state)

    def compute_likelihoods(
        self,
        frame: int,
        prompts_by_frame: Mapping[int, FramePrompts],
        get_stored_masks: Callable[[int], FrameMasks],
    ) -> tuple[Floats, dict[int, Floats]]:
        """Return (N, 2) trajectory points on `frame`, from 0 to 1, and likelihoods by object index."""
        pyramid, frames = self._pyramid, get_motion_frames(self._pyramid, frame)
        positions, likelihoods = np.empty((0, 2), np.float32), {}
        object_indices = {
            index
            for frame_prompts in prompts_by_frame.values()
            for index in frame_prompts.object_independence
        }
        for object_index in object_indices:
            seeds = {}
            if mask := get_stored_masks(frames[0]).masks.get(object_index):
                seeds[frames[0]] = create_mask_seeds(pyramid, mask)
            for seed_frame in frames:
                frame_prompts = prompts_by_frame.get(seed_frame)
                if frame_prompts and frame_prompts.shows_object(object_index):
                    seed_map = add_background_seeds(frame_prompts, object_index)[0]
                    seeds[seed_frame] = create_constraint_seeds(pyramid, seed_map)
            positions, likelihoods[object_index] = MotionBias(pyramid, frames, seeds).get_points(frame)
        return (positions + 0.5) / pyramid.box.size, likelihoods


class ClassicPropagator:
    """A `Propagator` that solves one chunk in each step."""

    def __init__(
        self,
        pyramid: FramePyramid,
        weights: EnergyWeights,
        xp: ModuleType,
        direction: int,
        state: ObjectState,
    ) -> None:
        self._pyramid = pyramid
        self._weights = weights
        self._xp = xp
        self._direction = direction
        self._state = state

    def track_step(self, frame: int, last_frame: int) -> list[TrackedMask]:
        frames = range(frame, last_frame + self._direction, self._direction)[: CHUNK_FRAMES + 1]
        solver = ChunkSolver(self._pyramid, frames, self._state, self._weights, self._xp)
        solver.solve_frames()
        self._state = solver.state
        return [
            TrackedMask(solver.masks[index], solver.uncertainties.get(index, 0.0)) for index in frames[1:]
        ]

    def get_state(self) -> Arrays:
        return _encode_object_state(self._state)


def _encode_object_state(state: ObjectState) -> Arrays:
    samples = (*state.keyframe_samples, *state.recent_samples)
    arrays = {f"colours{index}": colours for index, colours in enumerate(samples)}
    arrays["area"] = np.array(state.mean_area)
    return arrays | encode_mask(state.mask)


def _decode_object_state(arrays: Arrays) -> ObjectState:
    keyframe_samples = arrays["colours0"], arrays["colours1"]
    recent_samples = arrays["colours2"], arrays["colours3"]
    return ObjectState(decode_mask(arrays), float(arrays["area"]), keyframe_samples, recent_samples)
