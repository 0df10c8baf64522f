"""Ink lines from a flow-based difference of Gaussians (Kang, Lee and Chui 2007) and from region borders."""

import numpy as np

from ..core.arrays import Floats, Labels
from ..core.kernels import clip_value, compile_kernel
from ..regions.motion_cache import get_resolution_scale
from .fields import (
    blur_image,
    compute_coverage,
    compute_luma,
    compute_tangents,
    interpolate_geometrically,
    resize_with_gradient,
    smooth_along_tangents,
)
from .render_context import RenderContext
from .settings import StyleSettings
from .temporal_filter import FrameContext

INK_COLOUR = np.array([0.07, 0.05, 0.08], np.float32)
LINE_HISTORY_WEIGHT = 0.7
LINE_SIGMA_PIXELS = 1.05  # The narrower Gaussian, at 480p.
SMOOTHING_STEPS_PIXELS = (1.2, 2.5, 4.0)  # Along the edge tangents, at 480p.
# How much darker (0 to 1) than its surroundings a line must be, at a `line_detail` of 0 and of 1.
LINE_THRESHOLD_RANGE = (0.03, 0.005)
# The threshold rises by this fraction of the local mean response. Otherwise foliage and gravel fill with ink.
CLUTTER_SUPPRESSION_FRACTION = 0.6
# The colour difference between two regions that gets a line, at a `line_detail` of 0 and of 1.
BORDER_THRESHOLD_RANGE = (0.7, 0.1)


def compute_line_field(context: FrameContext, settings: StyleSettings) -> Floats:
    """Return an (H, W) field on the canvas that is positive on the lines."""
    sigma = LINE_SIGMA_PIXELS * settings.line_width
    luma = compute_luma(context.image)
    response = blur_image(luma, 1.6 * sigma) - blur_image(luma, sigma)
    tangents = compute_tangents(context.blurred_image, 3.0)
    smoothed_response = smooth_along_tangents(response, tangents, SMOOTHING_STEPS_PIXELS)
    threshold = interpolate_geometrically(LINE_THRESHOLD_RANGE, settings.line_detail)
    field = smoothed_response - CLUTTER_SUPPRESSION_FRACTION * blur_image(np.abs(response), 9) - threshold
    return context.blend_with_previous("lines", field, LINE_HISTORY_WEIGHT)


def render_ink(context: RenderContext, settings: StyleSettings) -> Floats:
    """Return the (H, W) coverage of the ink lines, from 0 to 1."""
    if settings.lines == "borders":
        ink = np.zeros(context.size[::-1], np.float32)
    else:
        ink = _threshold_field(*resize_with_gradient(context["lines"], context.size, edge_width=1.6))
    if settings.lines != "edges":
        regions = context.get_smoothed_regions(max(0.9, 0.5 * settings.line_width))
        threshold = interpolate_geometrically(BORDER_THRESHOLD_RANGE, settings.line_detail)
        max_half_width = 0.6 * settings.line_width * get_resolution_scale(context.size)
        half_widths = max_half_width * np.clip(context.compute_region_contrasts() / threshold - 0.8, 0, 1)
        _add_borders(ink, *regions, half_widths)
    return ink


@compile_kernel
def _threshold_field(field: Floats, gradient: Floats) -> Floats:
    coverage = np.empty_like(field)
    for y in range(coverage.shape[0]):
        for x in range(coverage.shape[1]):
            coverage[y, x] = compute_coverage(field[y, x], gradient[y, x])
    return coverage


@compile_kernel
def _add_borders(
    ink: Floats, labels: Labels, second_labels: Labels, border_distance: Floats, half_widths: Floats
) -> None:
    """Draw region borders into `ink`. `half_widths` is (R, R): pixels for each pair of regions."""
    for y in range(ink.shape[0]):
        for x in range(ink.shape[1]):
            half_width = half_widths[labels[y, x], second_labels[y, x]]
            coverage = clip_value(half_width + 0.5 - border_distance[y, x], 0, 1) * min(2 * half_width, 1)
            ink[y, x] = max(ink[y, x], coverage)


@compile_kernel
def composite_ink(image: Floats, ink: Floats, opacity: float) -> None:
    """Blend `INK_COLOUR` into `image` in place, by the coverage `ink` times `opacity`."""
    for y in range(ink.shape[0]):
        for x in range(ink.shape[1]):
            for c in range(3):
                image[y, x, c] += np.float32(opacity) * ink[y, x] * (INK_COLOUR[c] - image[y, x, c])
