"""Segmentation of a single image: mean shift (Comaniciu and Meer 2002), then merging of similar regions."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Labels
from .label_maps import (
    average_by_label,
    compact_labels,
    find_adjacent_pairs,
    find_components,
    find_unique_pairs,
    sum_by_label,
)
from .motion_cache import MAX_GRID_AREA_PIXELS

SPATIAL_BANDWIDTH_PIXELS = 4
COLOUR_BANDWIDTH_LEVELS = 14
MAX_ITERATIONS = 3
# Modes that differ only in this many low bits count as the same mode.
IGNORED_MODE_BITS = 2
# Area compensates for low contrast: a region 16 times as large stays separate at half the contrast.
AREA_EXPONENT = 0.25
# The compensation stops at this multiple of the minimum area, so that a clear sky stays one region.
MAX_RELATIVE_AREA = 40
# The dissimilarity limit of each merging pass. It rises so that the most similar regions merge first, and a
# chain of small colour differences does not bridge a large one.
MERGE_LIMITS = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1, 1, 1, 1, 1)


@dataclass(frozen=True)
class RegionThresholds:
    """A region of `min_area` pixels stays separate if it differs from its neighbour by `contrast` levels."""

    min_area: int
    contrast: float

    @staticmethod
    def from_detail(detail: float, grid_area: int) -> "RegionThresholds":
        min_area = 160 * 0.08**detail * grid_area / MAX_GRID_AREA_PIXELS
        return RegionThresholds(max(6, round(min_area)), 60 * 0.45**detail)

    def compute_dissimilarity(
        self, mean_colours: NDArray, areas: NDArray, first: NDArray, second: NDArray
    ) -> NDArray:
        """Return the dissimilarity of regions `first[i]` and `second[i]`. At 1 or more they stay separate."""
        relative_area = np.minimum(np.minimum(areas[first], areas[second]) / self.min_area, MAX_RELATIVE_AREA)
        contrast = np.linalg.norm(mean_colours[first] - mean_colours[second], axis=-1) / self.contrast
        return np.where(
            relative_area < 1,
            np.minimum(contrast, 2) * relative_area / 2,
            contrast * relative_area**AREA_EXPONENT,
        )


def segment_by_mean_shift(image: NDArray, thresholds: RegionThresholds, parent_labels: Labels) -> Labels:
    """Return connected regions of the 8-bit `image`, numbered from 0, that subdivide `parent_labels`."""
    criteria = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, MAX_ITERATIONS, 2)
    modes = cv2.pyrMeanShiftFiltering(
        image, SPATIAL_BANDWIDTH_PIXELS, COLOUR_BANDWIDTH_LEVELS, maxLevel=0, termcrit=criteria
    )
    packed_modes = (modes >> IGNORED_MODE_BITS).astype(np.int64) @ (1, 2**8, 2**16)
    components, component_count = find_components(packed_modes + (parent_labels.astype(np.int64) << 24))
    parents = np.zeros(component_count, np.int64)
    parents[components] = parent_labels
    pairs = find_adjacent_pairs(components)
    pairs = pairs[parents[pairs[:, 0]] == parents[pairs[:, 1]]]
    means, areas = average_by_label(components, modes, component_count)
    component_regions = np.arange(component_count)
    for limit in MERGE_LIMITS:
        dissimilarity = thresholds.compute_dissimilarity(means, areas, *pairs.T) / limit
        _, new_labels = compact_labels(merge_similar_regions(pairs, dissimilarity, areas))
        totals = sum_by_label(new_labels, np.column_stack([means * areas[:, None], areas]), 0)
        means, areas = totals[:, :3] / totals[:, 3:], totals[:, 3]
        component_regions = new_labels[component_regions]
        pairs = find_unique_pairs(*new_labels[pairs].T)
    return component_regions.astype(np.int32).take(components)


def merge_similar_regions(pairs: NDArray, dissimilarity: NDArray, priorities: NDArray) -> NDArray:
    """Return each region's new label, given the (N,) `dissimilarity` of the (N, 2) adjacent `pairs`.

    A region merges into its most similar neighbour of higher priority, if their dissimilarity is below 1.
    """
    similar_indices = np.flatnonzero(dissimilarity < 1)
    first, second = pairs[similar_indices[np.argsort(dissimilarity[similar_indices], kind="stable")]].T
    is_first_lower = priorities[first] < priorities[second]
    sources, pair_indices = np.unique(np.where(is_first_lower, first, second), return_index=True)
    targets = np.arange(len(priorities))
    targets[sources] = np.where(is_first_lower, second, first)[pair_indices]
    # Pointer jumping resolves chains of merges.
    while not np.array_equal(targets, next_targets := targets[targets]):
        targets = next_targets
    return targets
