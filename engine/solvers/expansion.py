"""Alpha-expansion for a Potts model (Boykov, Veksler and Zabih 2001), with each move local to its label."""

from collections.abc import Callable

import maxflow
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Labels, Mask
from ..core.kernels import compile_kernel

# Maps (N,) labels and (N,) indices into the flattened image to the (N,) costs of those assignments.
DataCost = Callable[[NDArray, NDArray], Floats]

# A pixel's candidate labels are those at these (dx, dy) offsets from it.
NEIGHBOUR_OFFSETS = [
    *((dx * step, dy * step) for step in (1, 2, 4) for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))),
    *((dx, dy) for dx in (-2, 2) for dy in (-2, 2)),
]
MAX_OFFSET_PIXELS = 4


def compute_contrast_weights(image: Floats, smoothness: float, constant_fraction: float = 0.0) -> Floats:
    """Return the (2, H, W) cost of a cut between each pixel of `image` and its right and lower neighbours.

    The cost is at most `smoothness`, and decays with colour distance, normalized by the mean contrast
    (Boykov and Jolly 2001). `constant_fraction` of it is independent of the contrast.
    """
    differences = np.zeros((2, *image.shape), np.float32)
    differences[0, :, :-1] = image[:, 1:] - image[:, :-1]
    differences[1, :-1] = image[1:] - image[:-1]
    squared_distances = np.einsum("...c,...c->...", differences, differences)
    similarities = np.exp(np.maximum(squared_distances / (-2 * squared_distances.mean() - 1e-6), -30))
    return smoothness * (constant_fraction + (1 - constant_fraction) * similarities)


def run_alpha_expansion(
    labels: Labels, data_cost: DataCost, weights: Floats, is_free: Mask, max_cycles: int = 1
) -> Labels:
    """Return `labels` with lower energy. `weights` has the layout of `compute_contrast_weights`.

    Only pixels where `is_free` is set change, and only to a label that is initially near them.
    """
    width = labels.shape[1]
    candidate_labels, pixel_indices = _list_candidates(labels, is_free)
    flat_labels = labels.astype(np.int32).ravel()
    if not len(pixel_indices):
        return flat_labels.reshape(labels.shape)
    candidate_costs = data_cost(candidate_labels, pixel_indices).astype(np.float32)
    current_costs = np.zeros(flat_labels.size, np.float32)
    is_current = candidate_labels == flat_labels[pixel_indices]
    current_costs[pixel_indices[is_current]] = candidate_costs[is_current]
    flat_weights = np.ascontiguousarray(weights, np.float32).reshape(2, -1)
    node_ids = np.full(flat_labels.size, -1, np.int32)
    label_bounds = np.flatnonzero(np.diff(candidate_labels, prepend=-1, append=-1))
    for _ in range(max_cycles):
        has_changed = False
        for start, stop in zip(label_bounds[:-1].tolist(), label_bounds[1:].tolist(), strict=True):
            alpha = int(candidate_labels[start])
            node_candidates, gains, edges, capacities = _build_move_graph(
                flat_labels,
                current_costs,
                flat_weights,
                width,
                alpha,
                pixel_indices[start:stop],
                candidate_costs[start:stop],
                node_ids,
            )
            if not len(node_candidates):
                continue
            graph = maxflow.GraphFloat(len(node_candidates), len(capacities))
            nodes = graph.add_nodes(len(node_candidates))
            graph.add_edges(edges[0], edges[1], capacities, capacities)
            graph.add_grid_tedges(nodes, np.maximum(-gains, 0), np.maximum(gains, 0))
            graph.maxflow()
            accepted = start + node_candidates[graph.get_grid_segments(nodes)]
            flat_labels[pixel_indices[accepted]] = alpha
            current_costs[pixel_indices[accepted]] = candidate_costs[accepted]
            has_changed |= len(accepted) > 0
        if not has_changed:
            break
    return flat_labels.reshape(labels.shape)


def _list_candidates(labels: Labels, is_free: Mask) -> tuple[NDArray, NDArray]:
    """Return the labels and flat pixel indices of all assignments that a move may make, sorted by label.

    A pixel with an alternative label also has its current label as a candidate.
    """
    height, width = labels.shape
    padded = np.pad(labels, MAX_OFFSET_PIXELS, mode="edge")
    padded_width = width + 2 * MAX_OFFSET_PIXELS
    pixel_indices = np.flatnonzero(is_free)
    rows = pixel_indices // width
    padded_indices = pixel_indices + rows * 2 * MAX_OFFSET_PIXELS + MAX_OFFSET_PIXELS * (padded_width + 1)
    current_labels = padded.take(padded_indices)
    has_alternative = np.zeros(len(pixel_indices), bool)
    keys = []
    for dx, dy in NEIGHBOUR_OFFSETS:
        neighbour_labels = padded.take(padded_indices + dy * padded_width + dx)
        differs = neighbour_labels != current_labels
        has_alternative |= differs
        keys.append(neighbour_labels[differs].astype(np.int64) * labels.size + pixel_indices[differs])
    keys.append(
        current_labels[has_alternative].astype(np.int64) * labels.size + pixel_indices[has_alternative]
    )
    sorted_keys = np.sort(np.concatenate(keys))
    return np.divmod(sorted_keys[np.diff(sorted_keys, prepend=-1) > 0], height * width)


@compile_kernel
def _build_move_graph(
    labels: NDArray,
    current_costs: Floats,
    weights: Floats,
    width: int,
    alpha: int,
    pixel_indices: NDArray,
    candidate_costs: Floats,
    node_ids: NDArray,
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the graph of the move that expands the label `alpha` over `pixel_indices`.

    The result is each node's index into `pixel_indices`, the energy that it saves by switching to `alpha`,
    the (2, E) edges, and their capacities. Two nodes with cut weight w and current cut cost c have an edge
    of capacity w - c/2, and each saves c/2. `node_ids` is a scratch array, all -1 on entry and on return.
    """
    node_candidates = np.empty(len(pixel_indices), np.int64)
    node_count = 0
    for candidate in range(len(pixel_indices)):
        if labels[pixel_indices[candidate]] != alpha:
            node_ids[pixel_indices[candidate]] = node_count
            node_candidates[node_count] = candidate
            node_count += 1
    gains = np.empty(node_count, np.float64)
    edges = np.empty((2, 2 * node_count), np.int32)
    capacities = np.empty(2 * node_count, np.float64)
    edge_count = 0
    for node in range(node_count):
        pixel = pixel_indices[node_candidates[node]]
        gain = current_costs[pixel] - candidate_costs[node_candidates[node]]
        for direction in range(4):
            is_horizontal, step = direction < 2, 1 if direction % 2 else -1
            neighbour = pixel + (step if is_horizontal else step * width)
            if neighbour < 0 or neighbour >= len(labels):
                continue
            if is_horizontal and neighbour // width != pixel // width:
                continue
            weight = weights[0 if is_horizontal else 1, min(pixel, neighbour)]
            cut_cost = weight if labels[pixel] != labels[neighbour] else 0.0
            if node_ids[neighbour] < 0:
                gain += cut_cost - (weight if labels[neighbour] != alpha else 0.0)
            else:
                gain += cut_cost / 2
                if step > 0:
                    edges[0, edge_count], edges[1, edge_count] = node, node_ids[neighbour]
                    capacities[edge_count] = weight - cut_cost / 2
                    edge_count += 1
        gains[node] = gain
    for node in range(node_count):
        node_ids[pixel_indices[node_candidates[node]]] = -1
    return node_candidates[:node_count], gains, edges[:, :edge_count], capacities[:edge_count]
