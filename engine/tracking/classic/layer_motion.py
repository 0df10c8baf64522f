"""Evidence from whether the object's motion or the background's motion predicts a cell's colour.

Optical flow is smooth across the object's boundary, so the adjacent background appears to move with it.
The prediction errors of the two layers' motions do not have that bias.
"""

import cv2
import numpy as np

from ...core.arrays import Floats, Flow, Mask, Rgb
from ...core.geometry import get_size
from ...motion.flow import warp_by_flow
from .energy import CHROMA_WEIGHT

# The flow is unreliable within these distances of the boundary: inside the object, and outside it.
INNER_MARGIN_CELLS, OUTER_MARGIN_CELLS = 2, 8
MARGIN_FLOW_WEIGHT = 0.01  # A part that is thinner than the inner margin has no other flow.
COARSE_LEVEL_WEIGHT = 0.1  # Of each pyramid level in the extrapolation, relative to the next finer level.
NOISE_LEVELS = 3.0  # Prediction errors below this, in 8-bit levels, are not evidence.
ERROR_SIGMA_CELLS, EVIDENCE_SIGMA_CELLS = 1.0, 2.0


def compute_layer_evidence(colours: Rgb, previous_colours: Rgb, flow: Flow, foreground: Mask) -> Floats:
    """Return, from -1 to 1, whether the motion of `foreground` or of the rest predicts `colours` better.

    `flow` maps `colours` to `previous_colours`. The result is near 0 without texture or relative motion.
    """
    image, previous_image = colours.astype(np.float32), previous_colours.astype(np.float32)

    def compute_error(layer_weights: Floats) -> Floats:
        difference = image - warp_by_flow(previous_image, _extrapolate_flow(flow, layer_weights))
        squared_error = cv2.transform(difference**2, np.array([[1.0, CHROMA_WEIGHT, CHROMA_WEIGHT]]))
        return cv2.GaussianBlur(np.sqrt(squared_error), (0, 0), ERROR_SIGMA_CELLS)

    interior = cv2.erode(foreground.view(np.uint8), np.ones((2 * INNER_MARGIN_CELLS + 1,) * 2, np.uint8))
    is_exterior = cv2.distanceTransform((~foreground).view(np.uint8), cv2.DIST_L2, 3) > OUTER_MARGIN_CELLS
    if not is_exterior.any():
        return np.zeros(foreground.shape, np.float32)
    foreground_error = compute_error(interior + MARGIN_FLOW_WEIGHT * foreground)
    background_error = compute_error(is_exterior.astype(np.float32))
    evidence = (background_error - foreground_error) / (background_error + foreground_error + NOISE_LEVELS)
    return cv2.GaussianBlur(evidence, (0, 0), EVIDENCE_SIGMA_CELLS)


def _extrapolate_flow(flow: Flow, weights: Floats) -> Flow:
    """Return `flow` smoothed where `weights` are positive, and extrapolated elsewhere by push-pull."""
    levels = [cv2.pyrDown(np.dstack([flow * weights[..., None], weights]).astype(np.float32))]
    while max(levels[-1].shape[:2]) > 2:
        levels.append(cv2.pyrDown(levels[-1]))
    sums = levels.pop()
    for level in reversed(levels):
        sums = level + COARSE_LEVEL_WEIGHT * cv2.resize(sums, get_size(level))
    return cv2.resize(sums[..., :2] / sums[..., 2:], get_size(flow))
