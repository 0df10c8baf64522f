"""Two-label segmentation as a convex problem, by the primal-dual method of Chambolle and Pock (2011).

    minimise  sum(cost * u) + sum(weights * |gradient of u|)  over  0 <= u <= 1

The gradient uses forward differences in x and y, so every level set of a minimiser is a minimum cut of
the 4-connected grid. All arrays belong to the module `xp`: NumPy or CuPy.
"""

from types import ModuleType

import numpy as np

from ..core.arrays import Floats, Mask

# The primal step for weights of about 1. A pixel has four edges and an edge two pixels, so the method
# converges if the product of the primal and dual steps is at most 1 / 8.
PRIMAL_STEP = 0.25
STEP_PRODUCT = 1 / 8


class PrimalDualSolver:
    """A solver that keeps its variables between calls, so a slightly changed cost needs few iterations.

    `weights` is (2, H, W): the cost of a boundary between each pixel and its right and lower neighbours.
    `initial_labels` is (H, W).
    """

    def __init__(self, weights: Floats, initial_labels: Floats | Mask, xp: ModuleType = np) -> None:
        self._xp = xp
        self._shape = initial_labels.shape
        # The arrays are flattened, so each difference is between two contiguous slices. Edges that would
        # cross the image border get zero weight.
        weights = weights.astype(np.float32)
        weights[0, :, -1] = 0
        weights[1, -1] = 0
        self._weights = weights.reshape(2, -1)
        self._strides = (1, initial_labels.shape[1])
        self._primal_step = PRIMAL_STEP / max(float(weights.mean()), 1e-3)
        self._primal = initial_labels.astype(np.float32).ravel()
        # The dual variables are premultiplied by the primal step, which saves a product in the loop.
        self._duals = xp.zeros_like(self._weights)

    def solve_relaxation(self, cost: Floats, iteration_count: int) -> Floats:
        """Return the (H, W) u after `iteration_count` more steps. An infinite `cost` is a hard constraint."""
        xp, primal = self._xp, self._primal
        scaled_cost = (self._primal_step * cost).astype(np.float32).ravel()
        extrapolated, next_primal = STEP_PRODUCT * primal, xp.empty_like(primal)
        axes = []
        for stride, dual, weight in zip(self._strides, self._duals, self._weights, strict=True):
            bound = self._primal_step * weight[:-stride]
            axes.append((stride, dual[:-stride], -bound, bound))
        for _ in range(iteration_count):
            xp.subtract(primal, scaled_cost, out=next_primal)
            for stride, dual, lower_bound, upper_bound in axes:
                dual += extrapolated[stride:]
                dual -= extrapolated[:-stride]
                xp.minimum(dual, upper_bound, out=dual)
                xp.maximum(dual, lower_bound, out=dual)
                next_primal[:-stride] += dual
                next_primal[stride:] -= dual
            next_primal.clip(0, 1, out=next_primal)
            xp.subtract(next_primal, primal, out=extrapolated)
            extrapolated += next_primal
            extrapolated *= STEP_PRODUCT
            primal, next_primal = next_primal, primal
        self._primal = primal
        return primal.reshape(self._shape).copy()

    def compute_boundary_length(self, mask: Mask) -> float:
        """Return the weighted length of the boundary of `mask`."""
        flat_mask = mask.ravel()
        return sum(
            float((weight[:-stride] * (flat_mask[stride:] != flat_mask[:-stride])).sum())
            for stride, weight in zip(self._strides, self._weights, strict=True)
        )
