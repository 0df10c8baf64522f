"""Dense point trajectories (Sundaram et al. 2010) and their affinities (Ochs, Malik and Brox 2014).

Coordinates are in pixels of the flow field. A step is an index into the sequence of tracked frames.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Flow, Mask, Rgb
from .flow import compute_gradients, compute_squared_length, sample_image

Indices = NDArray[np.integer]

# A point is on a motion boundary where |gradient of flow|^2 > slope * |flow|^2 + offset.
# The offset is larger than in the paper, because DIS flow is noisier than the variational flow used there.
BOUNDARY_SLOPE, BOUNDARY_OFFSET = 0.01, 0.05
# (row, column) offsets of the grid cells to compare. The longer ones bridge gaps at motion boundaries.
NEIGHBOUR_OFFSETS = ((0, 1), (1, 0), (2, 2), (2, -2))
# Averages velocity differences over about three steps, which suppresses flow noise.
VELOCITY_SMOOTHING = 0.6
# This velocity difference per step gives an affinity of 1 / e. The flow gradient increases the scale.
VELOCITY_SCALE_PIXELS, GRADIENT_SCALE = 0.15, 1.0
# The same for the 8-bit colour difference, which groups static objects, where motion is uninformative.
COLOUR_SCALE_LEVELS = 40.0


class FlowField(NamedTuple):
    """The flow from a frame to an adjacent frame, and where it passes the forward-backward check."""

    flow: Flow
    is_consistent: Mask


class TrajectoryPoints(NamedTuple):
    """The trajectories active at one step: (N,) ascending `ids`, (N, 2) `positions` and (N, 3) `colours`."""

    ids: Indices
    positions: Floats
    colours: Floats


@dataclass(frozen=True)
class Trajectories:
    """The points at each step, with (2, E) `pairs` of neighbouring ids and their `affinities` in [0, 1]."""

    steps: list[TrajectoryPoints]
    trajectory_count: int
    pairs: Indices
    affinities: Floats


def track_points(frames: Iterable[tuple[Rgb, FlowField | None]], spacing: float) -> Trajectories:
    """Track a grid of points `spacing` pixels apart through `frames`.

    Each frame is an image and its flow to the next frame. A flow of None ends all trajectories.
    """
    steps: list[TrajectoryPoints] = []
    graph = _AffinityGraphBuilder()
    ids, positions = np.empty(0, np.int64), np.empty((0, 2), np.float32)
    trajectory_count = 0
    for image, flow_field in frames:
        shape = image.shape[:2]
        new_positions = _find_empty_cell_centres(positions, shape, spacing)
        ids = np.concatenate([ids, trajectory_count + np.arange(len(new_positions))])
        positions = np.concatenate([positions, new_positions])
        trajectory_count += len(new_positions)
        colours = sample_image(cv2.blur(image, (3, 3)), positions).astype(np.float32)
        points = TrajectoryPoints(ids, positions, colours)
        steps.append(points)
        continued_count = len(ids) - len(new_positions)
        # A trajectory that starts on a scene's last frame has no velocity, and would appear to move with all
        # its neighbours. It stays unpaired, unless no trajectory has a velocity and colour is the only cue.
        if flow_field is not None or not continued_count:
            graph.add_pairs(points, continued_count, shape, spacing)
        is_active = np.zeros(len(ids), bool)
        if flow_field is not None:
            velocities = sample_image(flow_field.flow, positions)
            squared_gradients = sample_image(_compute_squared_gradient(flow_field.flow), positions)
            boundary_thresholds = BOUNDARY_SLOPE * compute_squared_length(velocities) + BOUNDARY_OFFSET
            is_active = sample_image(flow_field.is_consistent.view(np.uint8), positions) > 0
            is_active &= squared_gradients <= boundary_thresholds
            positions = positions + velocities
            # Points that collide all end, and a new trajectory starts at their pixel.
            is_active[is_active] = _has_unique_pixel(positions[is_active], shape)
            graph.update_motion_distances(velocities, squared_gradients)
        graph.finalize_pairs(ids, is_active)
        ids, positions = ids[is_active], positions[is_active]
    graph.finalize_pairs(ids, np.zeros(len(ids), bool))
    return Trajectories(steps, trajectory_count, *graph.get_affinities())


def _compute_squared_gradient(flow: Flow) -> Floats:
    gradient_x, gradient_y = compute_gradients(flow)
    return compute_squared_length(gradient_x) + compute_squared_length(gradient_y)


def _assign_cells(
    positions: Floats, shape: tuple[int, ...], spacing: float
) -> tuple[Indices, Indices, Indices]:
    """Return a grid of -1 with cells about `spacing` wide, and the row and column of each of `positions`."""
    grid = np.full([max(1, round(side / spacing)) for side in shape], -1)
    rows, columns = (
        ((positions[:, 1 - axis] + 0.5) * (cell_count / shape[axis])).astype(np.intp).clip(0, cell_count - 1)
        for axis, cell_count in enumerate(grid.shape)
    )
    return grid, rows, columns


def _find_empty_cell_centres(positions: Floats, shape: tuple[int, ...], spacing: float) -> Floats:
    """Return the (x, y) centres of cells without a point: newly visible, or whose trajectories have ended."""
    grid, rows, columns = _assign_cells(positions, shape, spacing)
    grid[rows, columns] = 0
    centres = (np.argwhere(grid < 0) + 0.5) * np.divide(shape, grid.shape) - 0.5
    return centres[:, ::-1].astype(np.float32)


def _has_unique_pixel(positions: Floats, shape: tuple[int, ...]) -> Mask:
    """Return, for each of `positions`, whether no other position rounds to the same pixel."""
    columns, rows = (positions + 0.5).astype(np.intp).clip(0, (shape[1] - 1, shape[0] - 1)).T
    pixel_indices = rows * shape[1] + columns
    return np.bincount(pixel_indices)[pixel_indices] == 1


class _AffinityGraphBuilder:
    """Accumulates the maximum motion distance of neighbouring trajectories while both are active."""

    def __init__(self) -> None:
        self._pairs = np.empty((2, 0), np.intp)  # Indices into the current step's points.
        self._velocity_differences = np.empty((0, 2), np.float32)  # Smoothed; NaN before the first update.
        # Both distances are squared and normalized by their scale.
        self._motion_distances = np.empty(0, np.float32)
        self._colour_distances = np.empty(0, np.float32)
        self._finalized: list[tuple[Indices, Floats]] = []

    def add_pairs(
        self, points: TrajectoryPoints, first_new_index: int, shape: tuple[int, ...], spacing: float
    ) -> None:
        """Pair each of `points` from `first_new_index` onwards with its neighbours."""
        grid, rows, columns = _assign_cells(points.positions, shape, spacing)
        grid[rows, columns] = np.arange(len(rows))
        margin = np.abs(NEIGHBOUR_OFFSETS).max()
        grid = np.pad(grid, margin, constant_values=-1)
        new_indices = np.arange(first_new_index, len(rows))
        rows, columns = rows[new_indices] + margin, columns[new_indices] + margin
        pair_arrays = []
        for dy, dx in NEIGHBOUR_OFFSETS:
            forward, backward = grid[rows + dy, columns + dx], grid[rows - dy, columns - dx]
            pair_arrays.append(np.stack([new_indices, forward])[:, forward >= 0])
            # A pair of two new points is already covered by its forward offset.
            is_existing_point = (backward >= 0) & (backward < first_new_index)
            pair_arrays.append(np.stack([new_indices, backward])[:, is_existing_point])
        pairs = np.concatenate(pair_arrays, axis=1)
        pair_count = pairs.shape[1]
        differences = points.colours.take(pairs[0], axis=0) - points.colours.take(pairs[1], axis=0)
        colour_distances = np.einsum("ij,ij->i", differences, differences) / COLOUR_SCALE_LEVELS**2
        initial_differences = np.full((pair_count, 2), np.nan, np.float32)
        self._pairs = np.concatenate([self._pairs, pairs], axis=1)
        self._velocity_differences = np.concatenate([self._velocity_differences, initial_differences])
        self._motion_distances = np.concatenate([self._motion_distances, np.zeros(pair_count, np.float32)])
        self._colour_distances = np.concatenate([self._colour_distances, colour_distances])

    def update_motion_distances(self, velocities: Floats, squared_gradients: Floats) -> None:
        first, second = self._pairs
        differences = velocities.take(first, axis=0) - velocities.take(second, axis=0)
        smoothed = VELOCITY_SMOOTHING * self._velocity_differences + (1 - VELOCITY_SMOOTHING) * differences
        self._velocity_differences = np.where(np.isnan(smoothed), differences, smoothed)
        min_gradients = np.minimum(squared_gradients[first], squared_gradients[second])
        variances = VELOCITY_SCALE_PIXELS**2 + GRADIENT_SCALE**2 * min_gradients
        distances = compute_squared_length(self._velocity_differences) / variances
        np.maximum(self._motion_distances, distances, out=self._motion_distances)

    def finalize_pairs(self, ids: Indices, is_active: Mask) -> None:
        """Store the affinity of each pair in which a trajectory ends at this step, and remove the pair."""
        is_pair_active = is_active[self._pairs[0]] & is_active[self._pairs[1]]
        active, ended = np.flatnonzero(is_pair_active), np.flatnonzero(~is_pair_active)
        distances = np.sqrt(self._motion_distances[ended] + self._colour_distances[ended])
        self._finalized.append((ids[self._pairs.take(ended, axis=1)].astype(np.int32), np.exp(-distances)))
        self._pairs = (np.cumsum(is_active) - 1)[self._pairs.take(active, axis=1)]
        self._velocity_differences = self._velocity_differences.take(active, axis=0)
        self._motion_distances = self._motion_distances[active]
        self._colour_distances = self._colour_distances[active]

    def get_affinities(self) -> tuple[Indices, Floats]:
        """Return the (2, E) trajectory ids of the finalized pairs, and their (E,) affinities."""
        pairs, affinities = zip(*self._finalized, strict=True)
        return np.concatenate(pairs, axis=1), np.concatenate(affinities)
