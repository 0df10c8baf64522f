"""Cached image pyramids, optical flow and point trajectories for the classic method."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Rgb
from ...core.concurrency import memoize, prefetch_map
from ...core.cpu_count import CPU_COUNT
from ...motion.flow import check_flow_consistency, compute_flow
from ...motion.scene_cuts import is_scene_cut
from ...motion.trajectories import FlowField, Trajectories, track_points
from ...storage.disk_cache import DiskCache
from ..unique_frames import UniqueFrames
from .sampling_grid import SamplingGrid, sample_at_positions

# Half of 480p on each axis. That suffices, since each object's own grid refines the flow.
MAX_FLOW_AREA_PIXELS = 427 * 240
# Trajectories are 8 plate pixels apart up to 480p. Above that, their spacing scales with the plate.
TRAJECTORY_SPACING_PIXELS = 8
MIN_TRAJECTORY_SPACING_CELLS = 4
# Holds all the frames of a chunk, which are read several times.
MAX_CACHED_FRAMES = 40


class FramePyramid:
    """Positions and flow vectors are in plate pixels, unless a method says otherwise."""

    def __init__(self, unique_frames: UniqueFrames, cache: DiskCache) -> None:
        self._unique_frames, self._cache = unique_frames, cache
        self.frames, self.box = unique_frames.indices, unique_frames.box
        self.flow_grid = SamplingGrid.from_box(self.box, MAX_FLOW_AREA_PIXELS)
        self.trajectory_spacing_cells = max(
            TRAJECTORY_SPACING_PIXELS / self.flow_grid.cell_pixels, MIN_TRAJECTORY_SPACING_CELLS
        )
        self._get_flow_image = memoize(self._compute_flow_image, MAX_CACHED_FRAMES)
        self._get_flow_pair = memoize(self._load_flow_pair, MAX_CACHED_FRAMES)
        self._get_level: Callable[[int, int], Rgb] = memoize(self._compute_level, 12)
        self.get_trajectories = memoize(self._compute_trajectories, 2)

    def sample_ycrcb(self, frame: int, positions: Floats, cell_pixels: float) -> Rgb:
        """Return YCrCb colours at (H, W, 2) `positions`, without detail finer than about `cell_pixels`."""
        image = self._get_level(frame, max(0, math.floor(math.log2(cell_pixels) + 0.4)))
        return cv2.cvtColor(sample_at_positions(image, self.box, positions), cv2.COLOR_RGB2YCrCb)

    def get_flow(self, frame: int, neighbour: int) -> FlowField | None:
        """Return the flow to `neighbour` in `flow_grid` cells, or None across a cut or outside the shot."""
        if frame not in self.frames or neighbour not in self.frames:
            return None
        flow_pair = self._get_flow_pair(min(frame, neighbour))
        return flow_pair[neighbour < frame] if flow_pair else None

    def sample_flow(self, frame: int, neighbour: int, positions: Floats) -> FlowField | None:
        """Return the flow of `get_flow` at (H, W, 2) `positions`, converted to plate pixels."""
        flow_field = self.get_flow(frame, neighbour)
        if flow_field is None:
            return None
        flow_cells = sample_at_positions(flow_field.flow, self.box, positions)
        flow_pixels = cv2.multiply(flow_cells, (*self.flow_grid.cell_size, 0, 0))
        is_consistent = sample_at_positions(flow_field.is_consistent.view(np.uint8), self.box, positions) > 0
        return FlowField(flow_pixels, is_consistent)

    def _compute_level(self, frame: int, level: int) -> Rgb:
        if not level:
            return self._unique_frames.read_image(frame)
        finer_image = self._get_level(frame, level - 1)
        size = (max(1, finer_image.shape[1] // 2), max(1, finer_image.shape[0] // 2))
        return cv2.resize(finer_image, size, interpolation=cv2.INTER_LINEAR)

    def _compute_flow_image(self, frame: int) -> Rgb:
        """Return the frame at the size of `flow_grid`."""
        finer_image = self._get_level(frame, math.floor(math.log2(self.flow_grid.cell_pixels) + 0.01))
        return cv2.resize(finer_image, self.flow_grid.size, interpolation=cv2.INTER_AREA)

    def _load_flow_pair(self, frame: int) -> tuple[FlowField, ...]:
        """Return the forward and backward flow between `frame` and `frame + 1`, or () across a cut."""
        cache_key = f"classic flow 1 {self._unique_frames.plate.fingerprint} {frame} {self.flow_grid.size}"
        arrays = self._cache.get_or_compute(cache_key, lambda: self._compute_flow_arrays(frame))
        return tuple(map(FlowField, arrays["flows"].astype(np.float32), arrays["reliable"])) if arrays else ()

    def _compute_flow_arrays(self, frame: int) -> dict[str, NDArray[Any]]:
        images = self._get_flow_image(frame), self._get_flow_image(frame + 1)
        if is_scene_cut(*images):
            return {}
        grey_images = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images]
        flows = [compute_flow(*pair) for pair in (grey_images, grey_images[::-1])]
        consistency_masks = [check_flow_consistency(*pair) for pair in (flows, flows[::-1])]
        return {"flows": np.array(flows, np.float16), "reliable": np.array(consistency_masks)}

    def _compute_trajectories(self, frames: range) -> Trajectories:
        """Track points through `frames`, which may run backwards, in cells of `flow_grid`."""
        with prefetch_map(
            lambda frame: self.get_flow(frame, frame + frames.step), frames, CPU_COUNT
        ) as flows:
            images = map(self._get_flow_image, frames)
            return track_points(zip(images, flows, strict=True), self.trajectory_spacing_cells)
