"""The deformation of each region between frames: its contour's motion, interpolated by Poisson's equation.

In textured areas, optical flow is more accurate than contour matches. The equation is therefore solved for a
correction to the flow, which the contour drives and which texture constrains towards zero.

All lengths are in grid pixels.
"""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from ...core.arrays import Floats, Flow, Labels
from ...core.geometry import get_size, resize_image
from ...motion.flow import compute_gradient_magnitude, get_pixel_grid, sample_image
from ...regions.label_maps import compact_labels, sum_by_label
from ...regions.motion_cache import FrameMotion
from ...solvers.poisson import blur_within_regions, compute_region_links, solve_poisson
from .shape_context import find_longest_contour, match_contour_points, sample_contour

MIN_REGION_AREA_PIXELS = 250  # The flow at its border is enough to move a smaller region.
MAX_MATCHED_REGIONS = 24
CELL_SIZE_PIXELS = 4  # Poisson's equation is solved on cells of this size.
HALF_CONFIDENCE_FLOW_GRADIENT = 0.12  # Flow with this gradient has a confidence of 0.5.
FLOW_SMOOTHING_RADIUS_PIXELS = 3.0
AFFINE_REGULARIZATION = 20.0  # Prevents the rotation of a region that has little reliable flow.
MAX_MATCH_COST = 0.3  # The chi-square distance between shape contexts, from 0 to 1.
# A contour whose motion differs by more than this from the flow just inside it belongs to an occluder.
MAX_CORRECTION_PIXELS = 1.5
# Data weights in Poisson's equation: of one contour match, and the minimum that keeps the system regular.
CONTOUR_WEIGHT, MIN_DATA_WEIGHT = 0.5, 0.002
# The luma gradient (0 to 1 per pixel) at which the flow has the same weight as a neighbouring cell.
UNIT_WEIGHT_LUMA_GRADIENT = 0.004


def compute_deformation(
    previous_ids: Labels, current_ids: Labels, previous_luma: Floats, motion: FrameMotion
) -> Flow:
    """Return the displacement of each grid pixel from the previous frame to the current one."""
    flow = _regularize_flow(previous_ids, motion)
    first_centre = CELL_SIZE_PIXELS // 2
    cell_ids = np.ascontiguousarray(
        previous_ids[first_centre::CELL_SIZE_PIXELS, first_centre::CELL_SIZE_PIXELS]
    )
    gradient = cv2.blur(compute_gradient_magnitude(previous_luma), (3, 3))
    texture = resize_image(cv2.erode(gradient, np.ones((3, 3), np.uint8)), get_size(cell_ids))
    data_weights = (texture / UNIT_WEIGHT_LUMA_GRADIENT) ** 2 + MIN_DATA_WEIGHT
    weighted_targets = np.zeros((*cell_ids.shape, 2), np.float32)
    for region_id, points, corrections in _compute_contour_corrections(previous_ids, current_ids, flow):
        xs, ys = (points // CELL_SIZE_PIXELS).astype(int).clip(0, np.subtract(get_size(cell_ids), 1)).T
        is_in_region = cell_ids[ys, xs] == region_id
        cell_indices = (ys[is_in_region], xs[is_in_region])
        np.add.at(data_weights, cell_indices, CONTOUR_WEIGHT)
        np.add.at(weighted_targets, cell_indices, CONTOUR_WEIGHT * corrections[is_in_region])
    targets = weighted_targets / data_weights[..., None]
    correction_field = solve_poisson(compute_region_links(cell_ids), data_weights, targets)
    return flow + resize_image(correction_field, get_size(previous_ids))


def _regularize_flow(ids: Labels, motion: FrameMotion) -> Flow:
    """Return the forward flow with its unreliable parts extrapolated from the rest of their region."""
    # Optical flow is blurred across motion boundaries, so a high flow gradient lowers the confidence.
    flow_gradient = sum(map(compute_gradient_magnitude, cv2.split(motion.forward_flow)))
    relative_gradient = cv2.dilate(flow_gradient, np.ones((7, 7), np.uint8)) / HALF_CONFIDENCE_FLOW_GRADIENT
    confidence = motion.is_forward_consistent / (1 + relative_gradient**4) + np.float32(1e-3)
    links = compute_region_links(ids) * np.float32(np.exp(-1 / FLOW_SMOOTHING_RADIUS_PIXELS))
    affine_flow = _fit_affine_flow(ids, motion.forward_flow, confidence)
    residual = motion.forward_flow - affine_flow
    smoothed_residual = blur_within_regions(residual, links, confidence.astype(np.float32), pass_count=1)
    detail = np.minimum(confidence, 1)[..., None] * (residual - smoothed_residual)
    return (affine_flow + smoothed_residual + detail).astype(np.float32)


def _fit_affine_flow(ids: Labels, flow: Flow, confidence: Floats) -> Flow:
    """Return each region's least-squares affine motion, which extends a rotation or zoom to its border."""
    unique_ids, labels = compact_labels(ids)
    homogeneous_grid = np.dstack([get_pixel_grid(*ids.shape), np.ones_like(confidence)]).astype(np.float32)
    subsample = np.s_[::2, ::2]
    points = homogeneous_grid[subsample]
    weighted_points = points * np.square(confidence[subsample])[..., None] + 1e-9
    products = weighted_points[..., None] * np.dstack([points, flow[subsample]])[..., None, :]
    # For each region, the 3x3 matrix of the normal equations and their two right-hand sides.
    sums = sum_by_label(labels[subsample], products.reshape(-1, 15), len(unique_ids)).reshape(-1, 3, 5)
    regularizer = np.diag([AFFINE_REGULARIZATION, AFFINE_REGULARIZATION, 1e-9])
    transforms = np.linalg.solve(sums[..., :3] + regularizer, sums[..., 3:]).astype(np.float32)
    return np.einsum("yxi,yxij->yxj", homogeneous_grid, transforms.take(labels, axis=0))


def _compute_contour_corrections(
    previous_ids: Labels, current_ids: Labels, flow: Flow
) -> list[tuple[int, Floats, Floats]]:
    """Return for each of the largest regions its id, (N, 2) contour points and their motion minus `flow`."""
    unique_ids, label_maps = compact_labels(np.stack([previous_ids, current_ids]))
    areas = np.minimum(*(np.bincount(labels.ravel(), minlength=len(unique_ids)) for labels in label_maps))
    boxes = find_objects(label_maps + 1)
    corrections = []
    for label in np.argsort(-areas, kind="stable")[:MAX_MATCHED_REGIONS]:
        if areas[label] < MIN_REGION_AREA_PIXELS:
            break
        _, rows, columns = boxes[label]
        origin = np.array([columns.start, rows.start], np.float32)
        previous_contour, current_contour = (
            find_longest_contour(labels[rows, columns] == label) + origin for labels in label_maps
        )
        points = sample_contour(previous_contour)
        predicted_points = points + sample_image(flow, points)
        matched_points, match_costs = match_contour_points(points, predicted_points, current_contour)
        # Along the contour a match is only as accurate as the point spacing, so only its normal part is used.
        tangents = sample_contour(
            np.roll(previous_contour, 3, axis=0) - np.roll(previous_contour, -3, axis=0)
        )
        normals = tangents[:, ::-1] * np.array([1, -1], np.float32)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-6
        normal_offsets = ((matched_points - predicted_points) * normals).sum(axis=1, keepdims=True)
        is_valid = ((points > 0) & (points < np.subtract(get_size(previous_ids), 1))).all(axis=1)
        is_valid &= (match_costs < MAX_MATCH_COST) & (np.abs(normal_offsets[:, 0]) < MAX_CORRECTION_PIXELS)
        corrections.append((int(unique_ids[label]), points[is_valid], (normal_offsets * normals)[is_valid]))
    return corrections
