"""Each solver compared with an exact solution."""

from itertools import product

import maxflow
import numpy as np
import pytest
from vidseg.solvers.expansion import run_alpha_expansion
from vidseg.solvers.matting import solve_matting
from vidseg.solvers.poisson import compute_region_links, solve_poisson
from vidseg.solvers.primal_dual import PrimalDualSolver
from vidseg.solvers.random_walker import solve_random_walk
from vidseg.solvers.trust_region import RegionalTerm, minimise_energy

parametrize_seed = pytest.mark.parametrize("seed", range(4))


@parametrize_seed
def test_random_walker_matches_dense_solution(seed):
    rng = np.random.default_rng(seed)
    edges = np.argwhere(np.triu(rng.random((30, 30)) < 0.2, 1)).T
    weights, seed_values = rng.random(edges.shape[1]), np.r_[0, 0, 1, 1, [np.nan] * 26]
    adjacency = np.zeros((30, 30))
    adjacency[tuple(edges)] = weights
    adjacency += adjacency.T
    laplacian = np.diag(adjacency.sum(1) + 0.01) - adjacency
    expected = np.linalg.solve(laplacian[4:, 4:], adjacency[4:, :4] @ seed_values[:4] + 0.005)
    np.testing.assert_allclose(solve_random_walk(edges, weights, seed_values, 0.01)[4:], expected, atol=1e-3)


@parametrize_seed
def test_primal_dual_energy_matches_minimum_cut(seed):
    rng = np.random.default_rng(seed)
    cost, weights = rng.normal(size=(20, 24)).astype(np.float32), rng.random((2, 20, 24), np.float32)
    graph = maxflow.GraphFloat()
    nodes = graph.add_grid_nodes(cost.shape)
    for weight, neighbour_index in zip(weights, (5, 7), strict=True):  # Right and below in a 3x3 stencil.
        graph.add_grid_edges(nodes, weight, (np.arange(9) == neighbour_index).reshape(3, 3), symmetric=True)
    graph.add_grid_tedges(nodes, np.maximum(cost, 0), np.maximum(-cost, 0))
    graph.maxflow()
    solver = PrimalDualSolver(weights, np.zeros(cost.shape))

    def compute_energy(mask):
        return cost[mask].sum() + solver.compute_boundary_length(mask)

    mask, expected_mask = solver.solve_relaxation(cost, 1500) > 0.5, graph.get_grid_segments(nodes)
    assert compute_energy(mask) == pytest.approx(compute_energy(expected_mask), abs=0.02)


def test_trust_region_converges_to_target_area():
    def compute_area_energy(histogram):
        return 0.005 * (histogram[0] - 500) ** 2, 0.01 * (histogram - 500)

    distance = np.hypot(*np.ogrid[-20:20, -20:20]).astype(np.float32)
    initial_mask = distance < 6
    area_term = RegionalTerm(np.zeros((40, 40), int), 1, compute_area_energy)
    solver = PrimalDualSolver(np.ones((2, 40, 40), np.float32), initial_mask)
    mask = minimise_energy(
        np.zeros_like(distance), solver, area_term, initial_mask, max_steps=40, iterations_per_step=100
    )
    assert mask.sum() == pytest.approx(480, abs=35)


@parametrize_seed
def test_alpha_expansion_is_optimal_for_two_labels(seed):
    rng = np.random.default_rng(seed)
    costs, weights = rng.random((2, 12), np.float32) * 2, rng.random((2, 3, 4), np.float32)

    def get_data_cost(labels, pixel_indices):
        return costs[labels, pixel_indices]

    def compute_energy(labels):
        x_cut_cost = (weights[0, :, :-1] * np.diff(labels) ** 2).sum()
        y_cut_cost = (weights[1, :-1] * np.diff(labels, axis=0) ** 2).sum()
        return get_data_cost(labels.ravel(), np.arange(12)).sum() + (x_cut_cost + y_cut_cost)

    checkerboard = np.indices((3, 4)).sum(0) % 2
    result = run_alpha_expansion(checkerboard, get_data_cost, weights, np.ones((3, 4), bool), max_cycles=5)
    min_energy = min(compute_energy(np.reshape(labels, (3, 4))) for labels in product((0, 1), repeat=12))
    assert compute_energy(result) == pytest.approx(min_energy)


def test_poisson_interpolates_linearly_within_each_region():
    labels = np.zeros((4, 12), int)
    labels[:, 9:] = 1
    data_weights = np.zeros((4, 12), np.float32)
    data_weights[:, [0, 8, 11]] = 1e6
    target = np.zeros((4, 12, 1), np.float32)
    target[:, 8], target[:, 11] = 8, -3
    field = solve_poisson(compute_region_links(labels), data_weights, target)
    np.testing.assert_allclose(field[2, :, 0], [*range(9), -3, -3, -3], atol=1e-3)


def test_matting_recovers_alpha_of_two_colour_blend():
    alpha = np.tile(np.clip((np.arange(40, dtype=np.float32) - 15) / 10, 0, 1), (20, 1))
    image = (alpha[..., None] * (0.9, 0.2, 0.1) + (1 - alpha[..., None]) * (0.1, 0.5, 0.6)).astype(np.float32)
    is_unknown = np.tile(np.abs(np.arange(40) - 20) < 8, (20, 1))
    estimated = solve_matting(image, np.rint(alpha), np.zeros_like(alpha), is_unknown, 1e-4, 500)
    np.testing.assert_allclose(estimated, alpha, atol=0.02)
