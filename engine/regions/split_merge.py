"""Splitting of new objects from existing regions, and merging of regions that have become similar."""

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Labels, Mask
from .label_maps import average_by_label, find_adjacent_pairs, find_dominant_objects
from .mean_shift import RegionThresholds, merge_similar_regions, segment_by_mean_shift
from .region_table import SLOT_COUNT

# Existing regions split at a dissimilarity of 1 but merge only below this. The hysteresis stops oscillation.
MAX_MERGE_DISSIMILARITY = 0.55


def split_regions(
    labels: Labels, image: NDArray, is_changed: NDArray, is_splittable: Mask, thresholds: RegionThresholds
) -> Labels:
    """Split the slots in the (SLOT_COUNT,) mask `is_changed` by mean shift. New labels start at `SLOT_COUNT`.

    A segment is split off if most of its pixels are in `is_splittable` and it is dissimilar to the largest
    segment of its region.
    """
    segments = segment_by_mean_shift(image, thresholds, labels)
    segment_count = int(segments.max()) + 1
    means, areas = average_by_label(segments, np.dstack([image, is_splittable]), segment_count)
    mean_colours, splittable_fractions = means[:, :3], means[:, 3]
    parents = np.zeros(segment_count, np.int32)
    parents[segments] = labels
    largest_first = np.argsort(-areas, kind="stable")
    slots, first_indices = np.unique(parents[largest_first], return_index=True)
    largest_siblings = largest_first[first_indices][np.searchsorted(slots, parents)]
    dissimilarity = thresholds.compute_dissimilarity(
        mean_colours, areas, np.arange(segment_count), largest_siblings
    )
    is_new = (dissimilarity >= 1) & is_changed[parents] & (splittable_fractions > 0.5)
    return np.where(is_new, SLOT_COUNT + np.cumsum(is_new) - 1, parents).astype(np.int32).take(segments)


def find_merge_targets(
    labels: Labels,
    image: NDArray,
    is_pinned: NDArray,
    object_labels: Labels | None,
    thresholds: RegionThresholds,
) -> NDArray:
    """Return for each label the label that it merges into, or itself.

    A region that has a slot never merges into a new one, and regions of different objects never merge.
    """
    label_count = max(SLOT_COUNT, int(labels.max()) + 1)
    mean_colours, areas = average_by_label(labels, image, label_count)
    pairs = find_adjacent_pairs(labels)
    if object_labels is not None:
        dominant_objects = find_dominant_objects(labels, object_labels, label_count)
        pairs = pairs[dominant_objects[pairs[:, 0]] == dominant_objects[pairs[:, 1]]]
    has_slot = np.arange(label_count) < SLOT_COUNT
    limits = np.where(has_slot[pairs].all(1), MAX_MERGE_DISSIMILARITY, 1)
    priorities = areas + labels.size * (
        has_slot.astype(int) + np.pad(is_pinned, (0, label_count - SLOT_COUNT))
    )
    dissimilarity = thresholds.compute_dissimilarity(mean_colours, areas, *pairs.T) / limits
    return merge_similar_regions(pairs, dissimilarity, priorities)
