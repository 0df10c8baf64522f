"""The watercolour style: washes with edge darkening and paper granulation (Bousseau et al. 2006).

State keys:

    "blotches"    (H, W, 2) noise on the grid that moves with the regions: pigment density and paper dryness
    "drift"       (2,) accumulated median flow, the offset of the noise that enters at the image's border
    "glaze"       the source image after an edge-preserving and a temporal filter
    "variation"   the colour that is added to each region's flat colour
    "run"         a blurred image, which replaces the washes where the paper is wet
"""

import math
from functools import lru_cache

import cv2
import numpy as np

from ..core.arrays import Floats, Labels
from ..core.geometry import Size, get_size, resize_image
from ..core.kernels import clip_value, compile_kernel
from ..motion.flow import warp_by_flow
from ..regions.motion_cache import find_in_bounds, get_resolution_scale
from ..solvers.poisson import blur_within_regions, compute_region_links
from ..storage.disk_cache import Arrays
from .fields import adjust_saturation, blur_image, generate_noise
from .render_context import RenderContext
from .settings import Watercolour
from .temporal_filter import FrameContext

PAPER_COLOUR = np.array([0.985, 0.97, 0.93], np.float32)
BORDER_SIGMA_PIXELS = 1.1  # Smooths the regions' borders, in grid pixels.
# The feature size, in pixels at 480p, and the amplitude of each octave of the pigment noise.
NOISE_OCTAVES = ((60, 0.7), (22, 0.55), (8, 0.35))
# The amplitude of the new noise mixed in on each frame, which counters the distortion from advection.
NOISE_RENEWAL_WEIGHT = 0.14
# Washes that differ by less than this blend together, with weaker edge darkening and narrower gaps.
FULL_EDGE_CONTRAST = 0.3
DARK_EDGE_WIDTH_PIXELS, GAP_WIDTH_PIXELS = 2.8, 1.3  # At 480p.
BASE_IMAGE_HISTORY_WEIGHT = 0.75
FLAT_COLOUR_FRACTION = 0.75  # The weight of the region's colour in a wash; the image provides the rest.
# A gamma curve that lightens a colour to that of diluted pigment.
DILUTION_LUT = np.linspace(0, 1, 4096, dtype=np.float32) ** np.float32(0.72)


def advance_state(
    frame_context: FrameContext, render_context: RenderContext, settings: Watercolour
) -> Arrays:
    noise, noise_offset = _advect_noise(frame_context, settings.seed)
    base_image = cv2.bilateralFilter(blur_image(frame_context.image, 0.9), 5, 0.15, 3)
    base_image = frame_context.blend_with_previous("glaze", base_image, BASE_IMAGE_HISTORY_WEIGHT)

    # Each wash follows the image's variation within its region, and bleeds where the paper is wet.
    labels = render_context["regions"]
    residual = resize_image(base_image, get_size(labels)) - render_context["colours"].take(labels, axis=0)
    links = compute_region_links(labels) * np.float32(math.exp(-1 / (1 + 3 * settings.wetness)))
    residual = np.ascontiguousarray(blur_within_regions(residual, links, pass_count=1))
    residual = resize_image(residual, render_context.size)
    variation = cv2.addWeighted(residual, 0.6 * FLAT_COLOUR_FRACTION, base_image, 1 - FLAT_COLOUR_FRACTION, 0)
    return {
        "blotches": noise.clip(-2.5, 2.5),
        "drift": noise_offset,
        "glaze": base_image,
        "variation": adjust_saturation(variation, settings.saturation),
        "run": adjust_saturation(blur_image(base_image, 2 + 4 * settings.wetness), settings.saturation),
    }


def _advect_noise(context: FrameContext, seed: int) -> tuple[Floats, Floats]:
    """Return the pigment noise moved to this frame, and the (2,) offset of the noise at the border."""
    size = get_size(context.ids)
    base_noise = _generate_pigment_noise(size, seed, 0)
    if not context.motion:
        return base_noise, np.zeros(2, np.float32)
    # The flow is smoothed only within regions, so pigment takes no motion from across a border.
    links = compute_region_links(context.ids) * np.float32(math.exp(-1 / 3))
    flow_weights = context.motion.is_backward_consistent + np.float32(0.02)
    flow = np.ascontiguousarray(
        blur_within_regions(context.motion.backward_flow, links, flow_weights, pass_count=1)
    )
    advected_noise = warp_by_flow(context.previous_state["blotches"], flow, cv2.INTER_CUBIC)
    new_noise = _generate_pigment_noise(size, seed, 1 + abs(context.frame))
    noise = math.sqrt(1 - NOISE_RENEWAL_WEIGHT**2) * advected_noise + NOISE_RENEWAL_WEIGHT * new_noise
    # Entering pixels sample one mirror-tiled texture, so they are continuous with those that entered earlier.
    period = 2 * np.array(size, np.float32)
    offset = (context.previous_state["drift"] + np.median(flow[::4, ::4], axis=(0, 1))) % period
    tiled_noise = cv2.warpAffine(base_noise, np.c_[np.eye(2), -offset], size, borderMode=cv2.BORDER_REFLECT)
    return np.where(find_in_bounds(flow)[..., None], noise, tiled_noise), offset


def _generate_pigment_noise(size: Size, *seeds: int) -> Floats:
    """Return (H, W, 2) fractal noise: the pigment's density and the paper's dryness."""
    channels = [
        sum(
            amplitude * generate_noise(size, feature_size, *seeds, channel, feature_size)
            for feature_size, amplitude in NOISE_OCTAVES
        )
        for channel in (0, 1)
    ]
    return np.dstack(channels)


def draw_image(context: RenderContext, settings: Watercolour) -> Floats:
    regions = context.get_smoothed_regions(BORDER_SIGMA_PIXELS)
    colours = adjust_saturation(context["colours"][None], settings.saturation)[0]
    image = regions.render_colours(colours * np.float32(FLAT_COLOUR_FRACTION))
    pigment_density, dryness = (
        resize_image(channel, context.size, cv2.INTER_CUBIC) for channel in cv2.split(context["blotches"])
    )
    scale = get_resolution_scale(context.size)
    parameters = [scale, settings.wetness, settings.gaps, settings.rims, settings.pigment, settings.paper]
    _apply_watercolour_effects(
        image,
        context.resize_field("variation"),
        context.resize_field("run"),
        *regions,
        np.minimum(context.compute_region_contrasts() / FULL_EDGE_CONTRAST, 1),
        pigment_density,
        dryness,
        _get_paper_texture(context.size, settings.seed),
        np.array(parameters, np.float32),
    )
    return image


@compile_kernel
def _apply_watercolour_effects(
    image: Floats,
    variation: Floats,
    bleed_image: Floats,
    labels: Labels,
    second_labels: Labels,
    border_distance: Floats,
    edge_strengths: Floats,
    pigment_density: Floats,
    dryness: Floats,
    paper_texture: Floats,
    parameters: Floats,
) -> None:
    """Apply bleeding, edge darkening, gaps and paper texture in place to the flat colours in `image`.

    `edge_strengths` is (R, R), from 0 to 1 for each pair of regions.
    """
    scale, wetness, gap_amount, darkening_amount, pigment_amount, paper_amount = parameters
    width = image.shape[1]
    row_edge_strengths = np.empty(width, np.float32)
    row_factors = np.empty((4, width), np.float32)  # Bleed, extra density, gap coverage and brightness.
    for y in range(len(image)):
        for x in range(width):
            row_edge_strengths[x] = edge_strengths[labels[y, x], second_labels[y, x]]
        for x in range(width):
            bleed = clip_value(0.9 * wetness - 0.55 - 0.4 * dryness[y, x], 0, 0.85)
            grain = paper_amount * paper_texture[y, x]
            sharpness = row_edge_strengths[x] * (1 - bleed)
            gap_width = GAP_WIDTH_PIXELS * gap_amount * sharpness * clip_value(0.2 + dryness[y, x], 0, 1.6)
            distance = border_distance[y, x] / scale - gap_width + 0.15 * grain
            edge_weight = clip_value(1 - distance / DARK_EDGE_WIDTH_PIXELS, 0, 1)
            darkening = 1.7 * darkening_amount * sharpness * edge_weight * edge_weight
            row_factors[0, x] = bleed
            row_factors[1, x] = darkening + 0.36 * pigment_amount * pigment_density[y, x] + 0.1 * grain
            row_factors[2, x] = clip_value(0.5 - distance * scale / 1.5, 0, 1) * min(1.5 * gap_width, 0.75)
            row_factors[3, x] = 1 - 0.018 * grain
        for x in range(width):
            bleed, extra_density = row_factors[0, x], row_factors[1, x]
            gap_coverage, brightness = row_factors[2, x], row_factors[3, x]
            for c in range(3):
                value = image[y, x, c] + variation[y, x, c]
                value += bleed * (bleed_image[y, x, c] - value)
                lut_position = clip_value(value * 0.94 + 0.06, 0.02, 1) * np.float32(len(DILUTION_LUT) - 1)
                value = DILUTION_LUT[np.uint32(lut_position)]
                value -= (value - value * value) * extra_density
                value += gap_coverage * (np.float32(1) - value)
                image[y, x, c] = value * PAPER_COLOUR[c] * brightness


@lru_cache(maxsize=2)  # One entry for the canvas's size and one for the plate's.
def _get_paper_texture(size: Size, seed: int) -> Floats:
    return 0.8 * generate_noise(size, 1.6, seed, 2) + 0.5 * generate_noise(size, 3.5, seed, 3)
