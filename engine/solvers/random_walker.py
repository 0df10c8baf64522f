"""The random walker (Grady 2006) on an arbitrary weighted graph."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import cg

from ..core.arrays import Floats

# With this relative conjugate-gradient residual, the probabilities are accurate to about 0.001.
RESIDUAL_TOLERANCE = 1e-6


def solve_random_walk(
    edges: NDArray[np.integer], weights: Floats, seeds: Floats, prior_weight: float
) -> Floats:
    """Return the probability that a walk from each node reaches a seed of value 1 before one of value 0.

    `edges` is (2, E), with each undirected edge once. `seeds` holds 0, 1 or NaN for each node. Every node
    also has an edge of `prior_weight` to a seed of value 0.5, so a node with no path to `seeds` gets 0.5.
    """
    is_unseeded = np.isnan(seeds)
    directed = sparse.csr_array((weights.astype(np.float64), tuple(edges)), shape=(len(seeds),) * 2)
    adjacency = (directed + directed.T)[is_unseeded]
    degrees = adjacency.sum(axis=1) + prior_weight
    laplacian = sparse.diags_array(degrees) - adjacency[:, is_unseeded]
    # Solving for the offset from 0.5 removes the prior from the right-hand side.
    right_hand_side = adjacency @ np.where(is_unseeded, 0, seeds - 0.5)
    offsets, _ = cg(laplacian, right_hand_side, rtol=RESIDUAL_TOLERANCE, M=sparse.diags_array(1 / degrees))
    probabilities = seeds.astype(np.float32)
    probabilities[is_unseeded] = np.clip(0.5 + offsets, 0, 1)
    return probabilities
