"""The cartoon style: each region in one temporally stable colour, with flat shadow and highlight tones.

State keys: "light" is the filtered luma, and "lighter" is that luma minus the luma of the pixel's region.
"""

import cv2
import numpy as np

from ..core.arrays import Floats
from ..core.geometry import get_size
from ..core.kernels import compile_kernel
from ..regions.motion_cache import get_resolution_scale
from ..storage.disk_cache import Arrays
from .fields import (
    adjust_saturation,
    blur_image,
    compute_coverage,
    compute_luma,
    compute_tangents,
    resize_with_gradient,
    smooth_along_tangents,
)
from .render_context import RenderContext
from .settings import Cartoon
from .temporal_filter import FrameContext

BORDER_SIGMA_PIXELS = 0.9  # Smooths the regions' borders, in grid pixels.
LUMA_HISTORY_WEIGHT = 0.8
# The tone changes by one step at each of these luma differences (0 to 1) between a pixel and its region.
TONE_THRESHOLDS = (0.05, 0.17)
MAX_TONE_STEP = 0.13  # At a `shading` of 1.


def advance_state(frame_context: FrameContext, render_context: RenderContext, settings: Cartoon) -> Arrays:
    if not settings.shading:
        return {}
    luma = compute_luma(frame_context.image)
    luma = cv2.bilateralFilter(blur_image(luma, 1.0), 0, 0.12, 2.0 * get_resolution_scale(get_size(luma)))
    tangents = compute_tangents(blur_image(frame_context.image, 1.5), 5.0)
    luma = smooth_along_tangents(luma, tangents, (2.0, 4.0))
    luma = frame_context.blend_with_previous("light", luma, LUMA_HISTORY_WEIGHT)
    regions = render_context.get_smoothed_regions(BORDER_SIGMA_PIXELS)
    region_luma = regions.render_colours(compute_luma(render_context["colours"][None]).reshape(-1, 1))
    return {"light": luma, "lighter": blur_image(luma - region_luma[..., 0], 1.2)}


def draw_image(context: RenderContext, settings: Cartoon) -> Floats:
    colours = adjust_saturation(context["colours"][None], settings.saturation)[0]
    image = context.get_smoothed_regions(BORDER_SIGMA_PIXELS).render_colours(colours)
    if settings.shading:
        luma_offset, gradient = resize_with_gradient(context["lighter"], context.size)
        _apply_shading(image, luma_offset, gradient, np.float32(MAX_TONE_STEP * settings.shading))
    return image


@compile_kernel
def _apply_shading(image: Floats, luma_offset: Floats, gradient: Floats, tone_step: np.float32) -> None:
    """Quantize `luma_offset` to anti-aliased tones from -2 to 2, and add them to `image` in place."""
    tones = np.empty(image.shape[1], np.float32)
    for y in range(image.shape[0]):
        for x in range(len(tones)):
            tones[x] = 0
            for threshold in TONE_THRESHOLDS:
                highlight = compute_coverage(luma_offset[y, x] - threshold, gradient[y, x])
                shadow = compute_coverage(-luma_offset[y, x] - threshold, gradient[y, x])
                tones[x] += highlight - shadow
        for x in range(len(tones)):
            for c in range(3):
                # Mid-range channels change most, so shadows gain saturation and highlights lose it.
                value = image[y, x, c]
                image[y, x, c] += tone_step * tones[x] * (0.55 + 1.8 * value * (1 - value))
