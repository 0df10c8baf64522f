"""A Gaussian-weighted mode filter: each pixel takes the label with the most weight in its window.

It smooths space-time label volumes, and resamples a label map to any size with smooth, sub-pixel borders.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Labels
from ..core.geometry import Size, resize_image
from ..core.kernels import compile_kernel
from .label_maps import find_borders

# Samples further away than this have negligible weight.
WINDOW_RADIUS_SIGMAS = 2.2
# A sample at this colour distance from the pixel, in 8-bit levels, has half the weight.
HALF_WEIGHT_LEVELS = 20.0
MAX_CANDIDATES = 4  # Only the nearest labels are counted; a more distant one never has the most weight.


class ModeFilterResult(NamedTuple):
    """For each pixel, the two labels with the highest weights, and the distance to the border between them.

    `border_distance` is in output pixels. It is accurate near a border and saturates at about two sigmas.
    """

    labels: Labels
    second_labels: Labels
    border_distance: Floats

    def render_colours(self, colours: Floats) -> Floats:
        """Return an (H, W, C) image of each label's row of `colours`, anti-aliased at the borders."""
        return _blend_label_colours(
            self.labels, self.second_labels, self.border_distance, np.ascontiguousarray(colours)
        )


def apply_mode_filter(
    label_maps: list[Labels],
    size: Size,
    sigma: float,
    *,
    weights: tuple[float, ...] = (1,),
    guide: NDArray | None = None,
) -> ModeFilterResult:
    """Filter the aligned `label_maps`, which have one of `weights` each, to an output of `size`.

    `sigma` is in pixels of the label maps. With a `guide`, an 8-bit colour image of `size`, samples close to
    the output pixel's colour have more weight, so borders align with the image's edges.
    """
    height, width = label_maps[0].shape
    radius = max(1, math.floor(WINDOW_RADIUS_SIGMAS * sigma + 0.5))
    is_transition = find_borders(label_maps[0])
    for label_map in label_maps[1:]:
        is_transition |= label_map != label_maps[0]
    dilation_radius = radius if len(label_maps) > 1 else radius - 1
    is_ambiguous = cv2.dilate(is_transition.view(np.uint8), np.ones((2 * dilation_radius + 1,) * 2, np.uint8))
    guide = np.zeros((*size[::-1], 3), np.uint8) if guide is None else guide.copy()
    # A sample's colour is packed into an int32, whose highest byte is left free for its candidate index.
    rgba_guide = cv2.cvtColor(resize_image(guide, (width, height)), cv2.COLOR_RGB2RGBA)
    packed_colours = rgba_guide.view(np.int32)[..., 0] & 0xFFFFFF
    map_indices, ys, xs = np.indices((len(label_maps), 2 * radius + 1, 2 * radius + 1)).reshape(3, -1)
    nearest_first = np.argsort((ys - radius) ** 2 + (xs - radius) ** 2 + map_indices / 2, kind="stable")
    offsets = np.column_stack([map_indices, ys, xs])[nearest_first]
    source_rows, row_taps = _compute_taps(height, size[1], sigma, radius)
    source_columns, column_taps = _compute_taps(width, size[0], sigma, radius)
    row_weights = row_taps[:, offsets[:, 1]] * np.asarray(weights, np.float32)[offsets[:, 0]]
    padding = ((0, 0), (radius, radius), (radius, radius))
    # Across a straight border, the normalized margin between two labels rises by sqrt(2 / pi) per sigma.
    max_distance = np.float32(sigma * math.sqrt(math.pi / 2 * size[0] * size[1] / (width * height)))
    labels, second_labels, border_distance = _select_labels(
        np.pad(np.stack(label_maps).astype(np.uint16), padding, mode="edge"),
        np.pad(packed_colours, radius, mode="edge"),
        is_ambiguous,
        offsets,
        source_rows,
        np.ascontiguousarray(row_weights),
        source_columns,
        column_taps,
        guide,
        max_distance,
    )
    return ModeFilterResult(labels, second_labels, border_distance)


def _compute_taps(
    source_length: int, output_length: int, sigma: float, radius: int
) -> tuple[NDArray, Floats]:
    """Return, for each output pixel on one axis, the nearest source pixel and its window's weights."""
    positions = (np.arange(output_length) + 0.5) * source_length / output_length - 0.5
    nearest_indices = np.clip(np.rint(positions), 0, source_length - 1).astype(np.int64)
    offsets = nearest_indices[:, None] + np.arange(-radius, radius + 1) - positions[:, None]
    # The Gaussian is shifted to 0 at the window's edge, so weights stay continuous when the window moves.
    weights = np.exp(-0.5 * (offsets / sigma) ** 2) - math.exp(-0.5 * ((radius + 0.5) / sigma) ** 2)
    return nearest_indices, np.maximum(weights, 0).astype(np.float32)


@compile_kernel
def _select_labels(
    label_maps: NDArray,
    packed_colours: NDArray,
    is_ambiguous: NDArray,
    offsets: NDArray,
    source_rows: NDArray,
    row_weights: Floats,
    source_columns: NDArray,
    column_taps: Floats,
    guide: NDArray,
    max_distance: np.float32,
) -> tuple[Labels, Labels, Floats]:
    """Return the fields of a `ModeFilterResult`. `offsets` has a (map, y, x) row for each window sample.

    The ambiguous pixels of a row are gathered into contiguous buffers, so that the accumulation vectorizes.
    """
    height = len(source_rows)
    width, tap_count = column_taps.shape
    labels = np.empty((height, width), np.uint16)
    second_labels = np.empty((height, width), np.uint16)
    border_distance = np.full((height, width), max_distance, np.float32)
    nearest_labels = np.empty(width, np.uint16)
    ambiguous_xs = np.empty(width, np.int32)
    candidates = np.empty((width, MAX_CANDIDATES), np.uint16)
    samples = np.empty((len(offsets), width), np.int32)
    column_weights = np.empty((tap_count, width), np.float32)
    guide_colours = np.empty(width, np.int32)
    totals = np.empty((MAX_CANDIDATES + 1, width), np.float32)
    pixel_count = 0
    for y in range(height):
        if y == 0 or source_rows[y] != source_rows[y - 1]:
            pixel_count = _gather_row_samples(
                label_maps,
                packed_colours,
                is_ambiguous,
                offsets,
                source_rows[y],
                source_columns,
                nearest_labels,
                ambiguous_xs,
                candidates,
                samples,
            )
            for tap in range(tap_count):
                for n in range(pixel_count):
                    column_weights[tap, n] = column_taps[ambiguous_xs[n], tap]
        for x in range(width):
            labels[y, x] = second_labels[y, x] = nearest_labels[x]
        for n in range(pixel_count):
            x = ambiguous_xs[n]
            guide_colours[n] = guide[y, x, 0] | guide[y, x, 1] << 8 | guide[y, x, 2] << 16
        totals.fill(0)
        for k in range(len(offsets)):
            _accumulate_weights(
                samples[k],
                guide_colours,
                column_weights[offsets[k, 2]],
                row_weights[y, k],
                pixel_count,
                totals,
            )
        for n in range(pixel_count):
            best, second = (0, 1) if totals[0, n] >= totals[1, n] else (1, 0)
            for candidate in range(2, MAX_CANDIDATES):
                if totals[candidate, n] > totals[best, n]:
                    best, second = candidate, best
                elif totals[candidate, n] > totals[second, n]:
                    second = candidate
            x = ambiguous_xs[n]
            labels[y, x], second_labels[y, x] = candidates[n, best], candidates[n, second]
            border_distance[y, x] *= (totals[best, n] - totals[second, n]) / totals[MAX_CANDIDATES, n]
    return labels, second_labels, border_distance


@compile_kernel
def _gather_row_samples(
    label_maps: NDArray,
    packed_colours: NDArray,
    is_ambiguous: NDArray,
    offsets: NDArray,
    top: int,
    source_columns: NDArray,
    nearest_labels: NDArray,
    ambiguous_xs: NDArray,
    candidates: NDArray,
    samples: NDArray,
) -> int:
    """Fill the last four arguments for source row `top`, and return the number of ambiguous output pixels.

    `nearest_labels` has an entry for every output pixel. The others have one for each pixel with several
    candidate labels: its x, its candidates, and its samples as packed colour and candidate index.
    """
    pixel_count, candidate_count = 0, 0
    for x, left in enumerate(source_columns):
        nearest_labels[x] = label_maps[0, top + offsets[0, 1], left + offsets[0, 2]]
        if not is_ambiguous[top, left]:
            continue
        if x == 0 or left != source_columns[x - 1]:
            candidate_count = 0
            for k in range(len(offsets)):
                sample_y, sample_x = top + offsets[k, 1], left + offsets[k, 2]
                label, candidate = label_maps[offsets[k, 0], sample_y, sample_x], 0
                while candidate < candidate_count and candidates[pixel_count, candidate] != label:
                    candidate += 1
                if candidate == candidate_count < MAX_CANDIDATES:
                    candidates[pixel_count, candidate_count] = label
                    candidate_count += 1
                samples[k, pixel_count] = packed_colours[sample_y, sample_x] | candidate << 24
        elif candidate_count > 1:
            for candidate in range(candidate_count):
                candidates[pixel_count, candidate] = candidates[pixel_count - 1, candidate]
            for k in range(len(offsets)):
                samples[k, pixel_count] = samples[k, pixel_count - 1]
        if candidate_count > 1:
            ambiguous_xs[pixel_count] = x
            pixel_count += 1
    return pixel_count


@compile_kernel
def _accumulate_weights(
    samples: NDArray,
    guide_colours: NDArray,
    column_weights: Floats,
    row_weight: np.float32,
    pixel_count: int,
    totals: Floats,
) -> None:
    """Add the weight of one sample per pixel to its candidate's row of `totals`, and to the last row."""
    for n in range(pixel_count):
        squared_distance = np.float32(0)
        for shift in (0, 8, 16):
            difference = np.float32(np.int32((samples[n] >> shift & 255) - (guide_colours[n] >> shift & 255)))
            squared_distance += difference * difference
        weight = row_weight * column_weights[n] / (np.float32(HALF_WEIGHT_LEVELS**2) + squared_distance)
        for candidate in range(MAX_CANDIDATES):
            totals[candidate, n] += weight * np.float32(np.int32(samples[n] >> 24) == candidate)
        totals[MAX_CANDIDATES, n] += weight


@compile_kernel
def _blend_label_colours(
    labels: Labels, second_labels: Labels, border_distance: Floats, colours: Floats
) -> Floats:
    image = np.empty((*labels.shape, colours.shape[1]), np.float32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            second_weight = max(np.float32(0.5) - border_distance[y, x] * np.float32(1 / 1.2), np.float32(0))
            for c in range(colours.shape[1]):
                value = colours[labels[y, x], c]
                image[y, x, c] = value + second_weight * (colours[second_labels[y, x], c] - value)
    return image
