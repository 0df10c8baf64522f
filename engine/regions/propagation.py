"""Propagation of labels to an adjacent frame, in either direction, and their refinement by a graph cut."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Flow, Labels, Mask
from ..motion.camera import compute_camera_flow
from ..motion.flow import warp_by_flow
from ..solvers.expansion import compute_contrast_weights, run_alpha_expansion
from ..solvers.poisson import blur_within_regions, compute_region_links
from .label_maps import compute_border_distance
from .mixtures import RegionMixtures
from .motion_cache import FrameMotion, find_in_bounds, warp_labels

# The paper's gamma: the cost per pixel of a border where the image has no edge.
SMOOTHNESS_NATS = 4.0
# The fraction of that cost that applies even along an edge. It prevents jagged borders in foliage.
MIN_SMOOTHNESS_FRACTION = 0.25
# The radius of flow smoothing within a region, in grid pixels.
FLOW_SMOOTHING_RADIUS_PIXELS = 2.0
# Flow that fails the forward-backward check keeps a small weight, for regions with no consistent flow.
MIN_FLOW_WEIGHT = 0.02
# A skeleton is a hard constraint only this far inside its region, beyond the range of flow errors.
MIN_SKELETON_DISTANCE_PIXELS = 2.0
# The cost of changing a propagated label. It keeps borders without contrast attached to their surface.
LABEL_CHANGE_COST_NATS = 2.0
# A pixel whose colour changes this much along the flow, summed over channels, shows a different surface.
MAX_COLOUR_CHANGE_LEVELS = 30


@dataclass(frozen=True)
class LabelPrior:
    """Labels propagated from another frame, and the pixels where they are reliable."""

    labels: Labels
    is_reliable: Mask


def smooth_backward_flow(labels: Labels, motion: FrameMotion) -> Flow:
    """Return the flow from the target frame to the frame of `labels`, smoothed within each region."""
    camera_flow = compute_camera_flow(cv2.invertAffineTransform(motion.camera_transform), *labels.shape)
    link_weight = np.float32(np.exp(-1 / FLOW_SMOOTHING_RADIUS_PIXELS))
    links = compute_region_links(warp_labels(labels, motion.backward_flow)) * link_weight
    flow_weights = motion.is_backward_consistent + np.float32(MIN_FLOW_WEIGHT)
    residual_flow = motion.backward_flow - camera_flow
    return camera_flow + blur_within_regions(residual_flow, links, flow_weights, pass_count=1)


def propagate_labels(
    labels: Labels, source_image: NDArray, target_image: NDArray, motion: FrameMotion
) -> LabelPrior:
    """Warp the `labels` of `source_image` to `target_image`. `motion` leads from source to target."""
    flow = smooth_backward_flow(labels, motion)
    difference = cv2.absdiff(warp_by_flow(source_image, flow), target_image)
    colour_change = cv2.transform(difference, np.ones((1, 3)))
    is_reliable = (colour_change < MAX_COLOUR_CHANGE_LEVELS) & find_in_bounds(flow)
    return LabelPrior(warp_labels(labels, flow), is_reliable)


def find_skeletons(labels: Labels) -> Mask:
    """Return the dilated ridges of the distance to the borders, except for the parts near a border."""
    distance = compute_border_distance(labels)
    is_ridge = np.zeros(labels.shape, bool)
    for window_size in ((1, 3), (3, 1)):
        local_mean = cv2.blur(distance, window_size)
        local_maximum = cv2.dilate(distance, np.ones(window_size[::-1], np.uint8))
        is_ridge |= (distance >= local_maximum) & (distance > local_mean + 0.1)
    is_near_ridge = cv2.dilate(is_ridge.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return is_near_ridge & (distance >= MIN_SKELETON_DISTANCE_PIXELS)


def refine_labels(
    prior: LabelPrior, image: NDArray, mixtures: RegionMixtures, mask: Mask | None = None
) -> Labels:
    """Return the multi-label graph cut of `image`, starting from `prior`. Only pixels in `mask` change."""
    flat_colours = image.reshape(-1, 3)

    def compute_data_costs(slots: NDArray, pixel_indices: NDArray) -> Floats:
        is_changed = (prior.labels.take(pixel_indices) != slots) & prior.is_reliable.take(pixel_indices)
        colour_costs = mixtures.compute_costs(slots, flat_colours.take(pixel_indices, axis=0))
        return colour_costs + np.float32(LABEL_CHANGE_COST_NATS) * is_changed

    is_free = ~(find_skeletons(prior.labels) & prior.is_reliable)
    if mask is not None:
        is_free &= mask
    edge_weights = compute_contrast_weights(
        image.astype(np.float32), SMOOTHNESS_NATS, MIN_SMOOTHNESS_FRACTION
    )
    return run_alpha_expansion(prior.labels, compute_data_costs, edge_weights, is_free)
