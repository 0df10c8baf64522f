"""Fast trust region for segmentation (Gorelick, Schmidt and Boykov 2013), using the primal-dual solver.

    minimise  sum(cost * S) + boundary length of S + R(S)

R is a regional term: any smooth function of the number of pixels of the mask S in each of a few bins. Each
step linearizes R, and penalizes moving the boundary far from where the linearization is valid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Labels, Mask
from ..core.device import copy_to_host
from .primal_dual import PrimalDualSolver

# The initial penalty for changing a pixel, per pixel of its distance from the boundary.
INITIAL_DISTANCE_PENALTY = 0.02
# The trust region grows if a step achieves this fraction of the predicted reduction, and otherwise shrinks.
MIN_REDUCTION_FRACTION = 0.25
PENALTY_FACTOR = 5.0
# The solver has converged when a step changes no more than this fraction of the mask area.
CONVERGENCE_FRACTION = 0.005
# Represents an infinite cost: it dominates every other term, and sums stay finite.
HARD_CONSTRAINT_COST = 1e4


@dataclass(frozen=True)
class RegionalTerm:
    """The term R. `bins` is (H, W), with values from 0 to `bin_count` - 1.

    `compute_energy` maps the mask's pixel count in each bin to R and its gradient.
    """

    bins: Labels
    bin_count: int
    compute_energy: Callable[[NDArray[np.float64]], tuple[float, NDArray[np.float64]]]


class _EnergyTerms(NamedTuple):
    """The energy of a mask. `base` is the sum of the unary and boundary terms."""

    base: float
    histogram: NDArray[np.float64]
    regional: float
    regional_gradient: NDArray[np.float64]


def compute_signed_distance(mask: Mask) -> Floats:
    """Return each pixel's distance from the boundary of `mask`: positive inside, at most the longer side."""
    inner_distance, outer_distance = (
        np.minimum(cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 3), max(mask.shape))
        for region in (mask, ~mask)
    )
    return inner_distance - outer_distance


def minimise_energy(
    cost: Floats,
    solver: PrimalDualSolver,
    regional_term: RegionalTerm,
    initial_mask: Mask,
    *,
    max_steps: int,
    iterations_per_step: int,
    xp: ModuleType = np,
) -> Mask:
    """Return a mask with no higher energy than `initial_mask`. With enough steps, it is a local minimum."""

    def evaluate_energy(mask: Mask) -> _EnergyTerms:
        masked_bins = xp.where(mask, regional_term.bins + 1, 0).ravel()
        counts = xp.bincount(masked_bins, minlength=regional_term.bin_count + 1)
        histogram = copy_to_host(counts)[1:].astype(np.float64)
        base = float((cost * mask).sum(dtype=np.float64)) + solver.compute_boundary_length(mask)
        return _EnergyTerms(base, histogram, *regional_term.compute_energy(histogram))

    mask, penalty = initial_mask, INITIAL_DISTANCE_PENALTY
    energy = evaluate_energy(mask)
    for _ in range(max_steps):
        signed_distance = xp.asarray(compute_signed_distance(copy_to_host(mask)))
        linearized_cost = xp.asarray(energy.regional_gradient, np.float32)[regional_term.bins]
        step_cost = cost + linearized_cost - penalty * signed_distance
        trial_mask = solver.solve_relaxation(step_cost, iterations_per_step) > 0.5
        changed_count = int(xp.count_nonzero(trial_mask != mask))
        trial_energy = evaluate_energy(trial_mask)
        base_reduction = energy.base - trial_energy.base
        histogram_reduction = energy.histogram - trial_energy.histogram
        predicted_reduction = base_reduction + float(energy.regional_gradient @ histogram_reduction)
        actual_reduction = base_reduction + energy.regional - trial_energy.regional
        if actual_reduction > 0:
            mask, energy = trial_mask, trial_energy
        if changed_count <= CONVERGENCE_FRACTION * energy.histogram.sum():
            break
        is_model_accurate = actual_reduction > max(MIN_REDUCTION_FRACTION * predicted_reduction, 0)
        penalty *= 1 / PENALTY_FACTOR if is_model_accurate else PENALTY_FACTOR
    return mask
