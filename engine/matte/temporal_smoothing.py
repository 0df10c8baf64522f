"""Temporal smoothing of a matte, with the neighbouring frames warped by the object's optical flow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arrays import Floats, Flow, Grey, Rgb
from ..core.geometry import get_size, resize_image
from ..motion.flow import FlowPreset, compute_flow, compute_gradients, compute_squared_length, warp_by_flow

# No variational refinement, because the flow is regularized afterwards.
FLOW_PRESET = FlowPreset(patch_stride=6, descent_iterations=12, refinement_iterations=0)
MAX_FLOW_AREA_PIXELS = 400 * 300  # Bounds the time. The lengths below are in pixels of this flow grid.
# The flow is fitted at the scale of a part and of the whole body. The first is used only where the two
# differ by more than noise.
LOCAL_SIGMA_PIXELS = 5.0
GLOBAL_SIGMA_PIXELS = 28.0
FLOW_NOISE_PIXELS = 1.0
FIT_CELL_PIXELS = 4  # The fit is smooth, so a coarser grid suffices.
GRADIENT_SATURATION_LEVELS = 16.0  # Per pixel; a steeper image edge gets little more weight.
TANGENTIAL_WEIGHT = 0.05  # Of the flow along an image edge, relative to the flow across it.
HALF_WEIGHT_ERROR_LEVELS = 24.0  # The photometric error at which a neighbour's weight is halved.
# In pixels of the plate. Flow cannot align finer detail, and its errors must not leave a trail of alpha.
DETAIL_SIGMA_PIXELS = 1.2
MAX_EDGE_SHIFT_PIXELS = 3


class Cutout(NamedTuple):
    """The image and the alpha of one frame, cropped to the same box."""

    image: Rgb
    alpha: Floats


def compute_object_flow(
    source: Cutout, target: Cutout, max_area_pixels: int = MAX_FLOW_AREA_PIXELS
) -> tuple[Flow, Floats]:
    """Return the object's flow from `source` to `target`, and its photometric error in levels.

    Both are on a grid of at most about `max_area_pixels`. The flow vectors are in pixels of the cutouts.
    """
    height, width = source.alpha.shape
    scale = min(1.0, math.sqrt(max_area_pixels / source.alpha.size))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    source_guide, target_guide = _create_guide_image(source, size), _create_guide_image(target, size)
    # Flow is least reliable at the edge, where it is needed, so it is extrapolated from the interior.
    weights = cv2.erode(resize_image(source.alpha, size), np.ones((3, 3), np.uint8)) ** 4 + np.float32(0.05)
    flow = _regularize_flow(
        compute_flow(source_guide, target_guide, preset=FLOW_PRESET), source_guide, weights
    )
    error = cv2.blur(cv2.absdiff(source_guide, warp_by_flow(target_guide, flow)).astype(np.float32), (9, 9))
    return cv2.transform(flow, np.diag([width / size[0], height / size[1]])), error


def _regularize_flow(flow: Flow, image: Grey, weights: Floats) -> Flow:
    """Return the large-scale fit of `flow`, or the local fit where that clearly differs.

    Only the flow normal to the edges of `image` is observable, so both are least-squares fits weighted by
    the structure tensor and by the (H, W) `weights`.
    """
    width, height = get_size(flow)
    grid_size = (-(-width // FIT_CELL_PIXELS), -(-height // FIT_CELL_PIXELS))
    gradient_x, gradient_y = compute_gradients(image)
    squared_gradient = gradient_x * gradient_x + gradient_y * gradient_y
    weights = weights / (squared_gradient + GRADIENT_SATURATION_LEVELS**2)
    isotropic = TANGENTIAL_WEIGHT * squared_gradient + 1e-3
    tensor = gradient_x * gradient_x + isotropic, gradient_x * gradient_y, gradient_y * gradient_y + isotropic
    xx, xy, yy = (resize_image(element * weights, grid_size) for element in tensor)
    flow_x, flow_y = cv2.split(resize_image(flow, grid_size))
    normal_terms = np.dstack([xx, xy, yy, xx * flow_x + xy * flow_y, xy * flow_x + yy * flow_y])

    def fit_flow(sigma_pixels: float) -> Flow:
        xx, xy, yy, rhs_x, rhs_y = cv2.split(
            cv2.GaussianBlur(normal_terms, (0, 0), sigma_pixels / FIT_CELL_PIXELS)
        )
        return np.dstack([yy * rhs_x - xy * rhs_y, xx * rhs_y - xy * rhs_x]) / (xx * yy - xy * xy)[..., None]

    local_flow, global_flow = fit_flow(LOCAL_SIGMA_PIXELS), fit_flow(GLOBAL_SIGMA_PIXELS)
    deviation = np.square(compute_squared_length(local_flow - global_flow) / FLOW_NOISE_PIXELS**2)[..., None]
    return cv2.resize(
        global_flow + (local_flow - global_flow) * (deviation / (1 + deviation)), (width, height)
    )


def smooth_alpha(
    cutout: Cutout, weighted_neighbours: Sequence[tuple[Cutout, float]], keep_detail: bool = False
) -> Floats:
    """Return the weighted mean of `cutout.alpha`, which has weight 1, and the warped neighbours' alphas.

    A neighbour's weight falls where its photometric error shows that the object has changed. With
    `keep_detail`, strands stay sharp, and areas where `cutout.alpha` is 0 or 1 stay exactly so.
    """
    size = cutout.alpha.shape[::-1]
    alpha_sum, weight_sum = cutout.alpha.copy(), np.ones_like(cutout.alpha)
    for neighbour, weight in weighted_neighbours:
        flow, error = compute_object_flow(cutout, neighbour)
        pixel_weights = cv2.resize(
            weight / (1 + np.square(np.square(error / HALF_WEIGHT_ERROR_LEVELS))), size
        )
        warped_alpha = warp_by_flow(neighbour.alpha, cv2.resize(flow, size), cv2.INTER_CUBIC)
        cv2.accumulateProduct(warped_alpha, pixel_weights, alpha_sum)
        weight_sum += pixel_weights
    mean_alpha = alpha_sum / weight_sum
    if not keep_detail:
        return mean_alpha.clip(0, 1)
    correction = cv2.GaussianBlur(mean_alpha - cutout.alpha, (0, 0), DETAIL_SIGMA_PIXELS)
    kernel = np.ones((2 * MAX_EDGE_SHIFT_PIXELS + 1,) * 2, np.uint8)
    return np.clip(
        cutout.alpha + correction, cv2.erode(cutout.alpha, kernel), cv2.dilate(cutout.alpha, kernel)
    )


def _create_guide_image(cutout: Cutout, size: tuple[int, int]) -> Grey:
    """Return the object in light grey on black, so that flow follows it and not the background."""
    grey = cv2.cvtColor(resize_image(cutout.image, size), cv2.COLOR_RGB2GRAY)
    return (resize_image(cutout.alpha, size) * (64 + np.float32(0.75) * grey)).astype(np.uint8)
