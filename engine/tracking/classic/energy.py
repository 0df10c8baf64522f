"""The dense energy of one object on one frame (section 4), and its minimization."""

from dataclasses import dataclass
from types import ModuleType

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Flow, Labels, Mask, Rgb
from ...core.concurrency import bind_weakly
from ...core.device import copy_to_host
from ...core.mask_logits import MaskLogits, convert_mask_to_logits
from ...motion.flow import compute_squared_length, get_pixel_grid
from ...solvers.primal_dual import PrimalDualSolver
from ...solvers.trust_region import HARD_CONSTRAINT_COST, RegionalTerm, minimise_energy
from .appearance import CLUSTER_COUNT
from .motion_bias import downsample_constraints
from .sampling_grid import SamplingGrid

# Few iterations suffice, since each problem starts close to its solution.
TRUST_REGION_STEPS = 3
PRIMAL_DUAL_ITERATIONS = 20
MIN_BOUNDARY_COST = 0.1  # Keeps boundaries short even along the strongest image edges.
BOUNDARY_COST_DECAY_NATS = 1.5  # For each root-mean-square colour difference between neighbours.
CHROMA_WEIGHT = 4  # Relative to luma, which shading changes too.
DISTANCE_PENALTY = 3.0  # The evidence against a cell that is one object width from the estimated mask.
SPEED_BIN_COUNT = 12


@dataclass(frozen=True)
class EnergyWeights:
    """The weights of the energy terms, which are the same for every clip. 0 disables a term."""

    motion: float = 0.5  # the motion bias from the trajectories
    flow: float = 0.9  # consistency with the neighbouring frames
    distribution: float = 0.6  # consistency of the colour distribution between frames
    volume: float = 1.0
    length: float = 3.0
    # Unary terms that the paper does not have:
    keyframe: float = 4.0  # the match with the keyframe's descriptors
    colour: float = 0.6
    local_colour: float = 0.5
    speed: float = 1.4  # relative to the background
    layer_motion: float = 1.2


class FrameProblem:
    """The binary labelling of `grid`. `foreground` is the current solution.

    `evidence` is the (H, W) unary evidence for the object that does not depend on the neighbouring frames.
    `expected_counts`, if known, is the object's expected number of cells in each of the colour `clusters`.
    """

    def __init__(
        self,
        grid: SamplingGrid,
        colours: Rgb,
        evidence: Floats,
        initial_foreground: Mask,
        weights: EnergyWeights,
        xp: ModuleType,
        clusters: Labels | None = None,
        expected_counts: NDArray[np.float64] | None = None,
    ) -> None:
        self.grid = grid
        self.foreground = initial_foreground
        self._unary_costs = -xp.asarray(evidence)
        self._weights = weights
        self._xp = xp
        self._expected_counts = expected_counts
        clusters = xp.zeros(initial_foreground.shape, np.intp) if clusters is None else clusters
        self._regional_term = RegionalTerm(
            clusters, CLUSTER_COUNT, bind_weakly(self._compute_regional_energy)
        )
        boundary_costs = weights.length * compute_boundary_costs(xp.asarray(colours, np.float32), xp)
        self._solver = PrimalDualSolver(boundary_costs, xp.asarray(initial_foreground), xp)
        self._constraint_masks: list[Mask] = []

    def set_constraints(self, constraint_map: Labels) -> None:
        """Set the hard constraints from a `constraint_map` of the plate's size."""
        self._constraint_masks = downsample_constraints(constraint_map[self.grid.box.slices], self.grid.size)

    def minimise_energy(
        self, extra_evidence: Floats | float = 0.0, step_count: int = TRUST_REGION_STEPS
    ) -> int:
        """Update `foreground` with `extra_evidence` added. Return the number of cells that changed."""
        xp, previous_foreground = self._xp, self.foreground
        costs = self._unary_costs - xp.asarray(extra_evidence, np.float32)
        initial_foreground = xp.asarray(previous_foreground)
        for label, is_constrained in enumerate(map(xp.asarray, self._constraint_masks)):
            hard_cost = np.float32(-HARD_CONSTRAINT_COST if label else HARD_CONSTRAINT_COST)
            costs = xp.where(is_constrained, hard_cost, costs)
            initial_foreground = xp.where(is_constrained, bool(label), initial_foreground)
        solution = minimise_energy(
            costs,
            self._solver,
            self._regional_term,
            initial_foreground,
            max_steps=step_count,
            iterations_per_step=PRIMAL_DUAL_ITERATIONS,
            xp=xp,
        )
        self.foreground = copy_to_host(solution)
        return int(np.count_nonzero(self.foreground != previous_foreground))

    def create_mask(self) -> MaskLogits | None:
        return (
            MaskLogits(self.grid.box, convert_mask_to_logits(self.foreground))
            if self.foreground.any()
            else None
        )

    def _compute_regional_energy(self, counts: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """Return the sum of the distribution and volume terms, and its gradient in the cluster `counts`."""
        if self._expected_counts is None:
            return 0.0, np.zeros(CLUSTER_COUNT)
        expected_volume, cell_count = self._expected_counts.sum(), self.foreground.size
        expected_fractions = self._expected_counts / expected_volume
        counts = counts + 0.002 * expected_volume
        volume = counts.sum()
        divergence = float(
            expected_fractions @ np.log(np.maximum(expected_fractions, 1e-9) * volume / counts)
        )
        divergence_gradient = 1 / volume - expected_fractions / counts
        # The paper's volume term, scaled to be as stiff for a small object as for a large one.
        background = max(cell_count - volume, 1.0)
        expected_background = max(cell_count - expected_volume, 1.0)
        chi_square = expected_volume**2 / volume + expected_background**2 / background - cell_count
        chi_square_gradient = expected_background**2 / background**2 - expected_volume**2 / volume**2
        volume_energy = chi_square * expected_background / cell_count
        volume_gradient = chi_square_gradient * expected_background / cell_count
        divergence_weight = self._weights.distribution * expected_volume
        return (
            divergence_weight * divergence + self._weights.volume * volume_energy,
            divergence_weight * divergence_gradient + self._weights.volume * volume_gradient,
        )


def compute_boundary_costs(colours: Floats, xp: ModuleType, min_cost: float = MIN_BOUNDARY_COST) -> Floats:
    """Return the (2, H, W) costs of a boundary to the right of and below each cell of the YCrCb `colours`.

    The cost decays with the colour difference.
    """

    def compute_squared_norm(difference: Floats) -> Floats:
        return difference[..., 0] ** 2 + CHROMA_WEIGHT * (difference[..., 1] ** 2 + difference[..., 2] ** 2)

    contrast = xp.zeros((2, *colours.shape[:2]), np.float32)
    contrast[0, :, :-1] = compute_squared_norm(colours[:, 1:] - colours[:, :-1])
    contrast[1, :-1] = compute_squared_norm(colours[1:] - colours[:-1])
    return min_cost + xp.exp(-xp.sqrt(contrast / (contrast.mean() + 1)) * BOUNDARY_COST_DECAY_NATS)


def compute_speed_evidence(flow: Flow, foreground: Mask, background: Mask) -> Floats:
    """Return, from -1 to 1, how typical of `foreground` each cell's speed relative to `background` is.

    It is near 0 everywhere for an object that does not move.
    """
    if np.count_nonzero(background) < 50 or not foreground.any():
        return np.zeros(foreground.shape, np.float32)
    pixel_grid = get_pixel_grid(*foreground.shape)
    sample_indices = np.flatnonzero(background)
    sample_indices = sample_indices[:: len(sample_indices) // 500 + 1]
    positions = pixel_grid.reshape(-1, 2)[sample_indices]
    camera_motion = cv2.estimateAffine2D(
        positions, positions + flow.reshape(-1, 2)[sample_indices], ransacReprojThreshold=0.7, maxIters=200
    )[0]
    if camera_motion is None:
        return np.zeros(foreground.shape, np.float32)
    speed = np.sqrt(compute_squared_length(flow + pixel_grid - cv2.transform(pixel_grid, camera_motion)))
    bins = (2.5 * np.log1p(speed / 0.4)).astype(np.intp).clip(0, SPEED_BIN_COUNT - 1)

    def compute_histogram(mask: Mask) -> Floats:
        fractions = np.bincount(bins[mask], minlength=SPEED_BIN_COUNT) / mask.sum()
        return np.convolve(fractions, [0.2, 0.6, 0.2], "same") + 0.01

    log_odds = np.log(compute_histogram(foreground) / compute_histogram(background))
    return (log_odds / 3).clip(-1, 1).astype(np.float32)[bins]
