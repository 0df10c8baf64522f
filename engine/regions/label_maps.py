"""Statistics, topology and cleanup of (H, W) label maps."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Labels, Mask


def sum_by_label(labels: NDArray, values: NDArray, label_count: int) -> NDArray:
    """Return the (label_count, C) sums of (..., C) `values`."""
    flat_labels = labels.ravel().astype(np.intp, copy=False)
    channels = values.reshape(len(flat_labels), values.shape[-1]).T
    return np.column_stack([np.bincount(flat_labels, channel, label_count) for channel in channels])


def average_by_label(labels: NDArray, values: NDArray, label_count: int) -> tuple[Floats, NDArray]:
    """Return the (label_count, C) means of (..., C) `values`, and the (label_count,) areas."""
    areas = np.bincount(labels.ravel(), minlength=label_count)
    means = sum_by_label(labels, values, label_count) / np.maximum(areas, 1)[:, None]
    return means.astype(np.float32), areas


def compact_labels(labels: Labels) -> tuple[NDArray, Labels]:
    """Return the sorted unique labels, and the map with each label replaced by its index among them."""
    is_used = np.bincount(labels.ravel()) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1).take(labels)


def find_components(labels: Labels) -> tuple[Labels, int]:
    """Return the 4-connected components of equal label, numbered from 0, and their count."""
    height, width = labels.shape
    # On a grid of twice the resolution, the cell between two pixels is set if their labels are equal.
    connections = np.zeros((2 * height - 1, 2 * width - 1), np.uint8)
    connections[::2, ::2] = 1
    connections[::2, 1::2] = labels[:, 1:] == labels[:, :-1]
    connections[1::2, ::2] = labels[1:] == labels[:-1]
    component_count, components = cv2.connectedComponents(connections, connectivity=4)
    return components[::2, ::2] - 1, component_count - 1


def find_adjacent_pairs(labels: Labels) -> NDArray:
    """Return the (N, 2) unique pairs of 4-adjacent labels, the lower label first."""
    first = np.concatenate([labels[:, 1:].ravel(), labels[1:].ravel()])
    second = np.concatenate([labels[:, :-1].ravel(), labels[:-1].ravel()])
    return find_unique_pairs(first, second)


def find_unique_pairs(first: NDArray, second: NDArray) -> NDArray:
    """Return the (N, 2) unique pairs of unequal `first[i]` and `second[i]`, the lower label first."""
    is_unequal = first != second
    first, second = first[is_unequal].astype(np.int64), second[is_unequal].astype(np.int64)
    keys = np.sort(np.minimum(first, second) << 32 | np.maximum(first, second))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def find_borders(labels: Labels) -> Mask:
    """Return the pixels that have a 4-neighbour with a different label."""
    is_border = np.zeros(labels.shape, bool)
    differs_in_x = labels[:, 1:] != labels[:, :-1]
    differs_in_y = labels[1:] != labels[:-1]
    is_border[:, 1:] |= differs_in_x
    is_border[:, :-1] |= differs_in_x
    is_border[1:] |= differs_in_y
    is_border[:-1] |= differs_in_y
    return is_border


def compute_border_distance(labels: Labels) -> Floats:
    """Return each pixel's distance to the nearest border pixel."""
    return cv2.distanceTransform((~find_borders(labels)).view(np.uint8), cv2.DIST_L2, 3)


def fill_from_nearest(labels: Labels, is_valid: Mask) -> Labels:
    """Return for each pixel the label of the nearest pixel in `is_valid`, which must not be empty."""
    _, nearest_numbers = cv2.distanceTransformWithLabels(
        (~is_valid).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return labels[is_valid].take(nearest_numbers - 1)


def remove_small_components(labels: Labels, min_area: int) -> Labels:
    """Replace the components of fewer than `min_area` pixels with the surrounding labels."""
    components, component_count = find_components(labels)
    is_large = (np.bincount(components.ravel(), minlength=component_count) >= min_area).take(components)
    return fill_from_nearest(labels, is_large) if is_large.any() and not is_large.all() else labels


def find_dominant_objects(labels: Labels, object_labels: Labels, label_count: int) -> NDArray:
    """Return for each label the index of the tracked object that it overlaps most; 0 is the background."""
    object_count = int(object_labels.max()) + 1
    pair_indices = labels.astype(np.intp) * object_count + object_labels
    overlaps = np.bincount(pair_indices.ravel(), minlength=label_count * object_count)
    return overlaps.reshape(label_count, object_count).argmax(1)


def confine_to_objects(labels: Labels, object_labels: Labels, dominant_objects: NDArray) -> Labels:
    """Return `labels` with each region restricted to its dominant object.

    An object that is dominant in no region gets the label `-1 - object_index`.
    """
    is_mismatched = dominant_objects.take(labels) != object_labels
    confined = labels.astype(np.int32)
    for object_index in np.unique(object_labels[is_mismatched]).tolist():
        object_mask = object_labels == object_index
        is_valid, is_invalid = object_mask & ~is_mismatched, object_mask & is_mismatched
        if is_valid.any():
            confined[is_invalid] = fill_from_nearest(labels, is_valid)[is_invalid]
        else:
            confined[is_invalid] = -1 - object_index
    return confined
