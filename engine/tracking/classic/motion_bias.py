"""The motion bias (sections 3.2 and 3.3): an object's seeds, propagated over the trajectory graph."""

from collections.abc import Mapping

import cv2
import numpy as np

from ...core.arrays import Floats, Labels, Mask
from ...core.mask_logits import UNCONSTRAINED, MaskLogits
from ...solvers.random_walker import solve_random_walk
from .frame_pyramid import FramePyramid
from .sampling_grid import SamplingGrid

# The weight of each trajectory's edge to a likelihood of 0.5, which limits the distance that seeds propagate.
# Strokes are sparse and must reach the whole object. A mask seeds all of the background, which would then
# dominate every trajectory that starts on the object after the seeded ones have ended.
STROKE_LEAK_WEIGHT, MASK_LEAK_WEIGHT = 1e-4, 2e-2
MIN_LIKELIHOOD = 0.02  # Likelihoods are clipped this far from 0 and 1, where the paper's bias is infinite.
SEED_KERNEL_CELLS = 3  # A trajectory this close to a mask's edge may belong to either side.


class MotionBias:
    """One object's likelihood on each trajectory through `frames`.

    `seeds` maps some of the frames to a label map on the pyramid's flow grid: 1, 0 or `UNCONSTRAINED`.
    """

    def __init__(
        self,
        pyramid: FramePyramid,
        frames: range,
        seeds: Mapping[int, Labels],
        leak_weight: float = STROKE_LEAK_WEIGHT,
    ) -> None:
        self._pyramid, self._frames = pyramid, frames
        self._trajectories = trajectories = pyramid.get_trajectories(frames)
        has_label = np.zeros((2, trajectories.trajectory_count), bool)
        for frame, seed_map in seeds.items():
            points = trajectories.steps[frames.index(frame)]
            xs, ys = np.rint(points.positions).astype(int).clip(0, np.subtract(seed_map.shape[::-1], 1)).T
            for label in (0, 1):
                has_label[label, points.ids[seed_map[ys, xs] == label]] = True
        # A trajectory with both labels has a tracking error, so it is disconnected from the graph.
        weights = trajectories.affinities * ~has_label.all(axis=0)[trajectories.pairs].any(axis=0)
        seed_values = np.where(has_label[0] != has_label[1], has_label[1], np.nan).astype(np.float32)
        self._likelihoods = solve_random_walk(trajectories.pairs, weights, seed_values, leak_weight)

    def get_points(self, frame: int) -> tuple[Floats, Floats]:
        """Return the (N, 2) plate positions of the trajectories on `frame`, and their (N,) likelihoods."""
        points = self._trajectories.steps[self._frames.index(frame)]
        positions = self._pyramid.flow_grid.convert_to_plate(points.positions[None])[0]
        return positions, self._likelihoods[points.ids]

    def compute_evidence(self, frame: int, grid: SamplingGrid) -> Floats:
        """Return the paper's bias, from -1 to 1, interpolated from the trajectories to `grid`."""
        positions, likelihoods = self.get_points(frame)
        likelihoods = likelihoods.clip(MIN_LIKELIHOOD, 1 - MIN_LIKELIHOOD)
        bias = np.tanh((1 / (1 - likelihoods) - 1 / likelihoods) / 4)
        cells = np.rint(grid.convert_to_cells(positions[None])[0]).astype(int)
        is_in_grid = ((cells >= 0) & (cells < grid.size)).all(axis=1)
        # Normalized convolution: channel 0 holds the bias and channel 1 its weight.
        sums = np.zeros((*grid.size[::-1], 2), np.float32)
        sums[cells[is_in_grid, 1], cells[is_in_grid, 0]] = np.stack([bias, np.ones_like(bias)], axis=1)[
            is_in_grid
        ]
        spacing_pixels = self._pyramid.trajectory_spacing_cells * self._pyramid.flow_grid.cell_pixels
        spacing_cells = spacing_pixels / grid.cell_pixels
        sums = cv2.GaussianBlur(sums, (0, 0), spacing_cells / 2)
        return sums[..., 0] / (sums[..., 1] + 0.2 / spacing_cells**2)


def create_mask_seeds(pyramid: FramePyramid, mask: MaskLogits) -> Labels:
    """Return `mask` as seeds on the flow grid, leaving a band around its edge unconstrained."""
    foreground = (mask.resample_to(pyramid.box, pyramid.flow_grid.size) > 0).view(np.uint8)
    kernel = np.ones((SEED_KERNEL_CELLS, SEED_KERNEL_CELLS), np.uint8)
    interior = cv2.erode(foreground, kernel)
    seed_map = np.where(cv2.dilate(foreground, kernel), UNCONSTRAINED, 0).astype(np.int8)
    seed_map[(interior if interior.any() else foreground) > 0] = 1
    return seed_map


def create_constraint_seeds(pyramid: FramePyramid, constraint_map: Labels) -> Labels:
    """Return `constraint_map` as seeds on the flow grid, dilated so that thin strokes cover trajectories."""
    kernel = np.ones((round(pyramid.trajectory_spacing_cells),) * 2, np.uint8)
    negative, positive = (
        cv2.dilate(mask.view(np.uint8), kernel) > 0
        for mask in downsample_constraints(constraint_map, pyramid.flow_grid.size)
    )
    return np.where(positive == negative, UNCONSTRAINED, positive).astype(np.int8)


def downsample_constraints(constraint_map: Labels, size: tuple[int, int]) -> list[Mask]:
    """Return the masks of the background cells and of the foreground cells, on a grid of `size`."""
    negative, positive = (
        cv2.resize((constraint_map == label).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        for label in (0, 1)
    )
    return [negative > positive, (positive >= negative) & (positive > 0)]
