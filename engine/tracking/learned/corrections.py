"""Local correction of a tracked mask by strokes. The mask is unchanged away from them."""

import cv2
import numpy as np

from ...core.arrays import Floats, Labels, Mask
from ...core.geometry import Box
from ...core.mask_logits import MAX_LOGIT, MaskLogits
from ...models.sam2.model import NEGATIVE_POINT, POSITIVE_POINT
from ..prompts import FramePrompts
from .predictor import MaskPredictor, upsample_logits
from .roi import Roi
from .selection import (
    MaskCandidate,
    compute_points_box,
    concatenate_points,
    create_point_prompts,
    create_zoomed_roi,
    filter_points_in_box,
    predict_candidates,
    sample_farthest_points,
    sample_grid_at_points,
    select_in_enclosure,
)

INTERIOR_POINT_COUNT = 4  # Positive points that identify the tracked object to the network.
STROKE_POINT_COUNT = 3
# Users draw along the error, so a change should lie within this multiple of the stroke's length from it.
CHANGE_RADIUS_RATIO = 1.5
# Weights in a candidate's score, relative to the fraction of the stroke that its change covers.
CONFIDENCE_WEIGHT = 1.0
DISTANCE_WEIGHT = 2.0
CONTRADICTION_WEIGHT = 2.0
MIN_CENTRE_DEPTH_FRACTION = 0.7  # Of a component's maximum distance from its edge: this is its centre.
MASK_PROMPT_SCALE = 0.5  # Weakens the tracked logits as a prompt, so that the points can override them.
# Opening removes the thin differences that two masks of one object have all along its edge.
OPENING_KERNEL = np.ones((3, 3), np.uint8)


def correct_mask(
    predictor: MaskPredictor, frame_prompts: FramePrompts, object_index: int, tracked_mask: MaskLogits
) -> MaskLogits | None:
    """Add enclosed objects to `tracked_mask`, then apply the strokes that it violates, negative first."""
    frame, plate_box = frame_prompts.frame_index, frame_prompts.plate_box
    constraint_map = frame_prompts.get_constraint_map(object_index)
    positive_groups, negative_groups = frame_prompts.sample_points(object_index, constraint_map)
    no_points, negative_points = concatenate_points([]), concatenate_points(negative_groups)
    enclosed_masks = [
        select_in_enclosure(
            predictor, frame, prompt.rasterize_area(plate_box.size), no_points, negative_points
        )
        for prompt in frame_prompts.get_enclosures(object_index)
    ]
    tracked_mask = MaskLogits.compute_union([tracked_mask, *enclosed_masks]) or tracked_mask
    object_box = tracked_mask.compute_bounding_box() or tracked_mask.box
    for points in positive_groups:
        object_box = object_box.compute_union(compute_points_box(points))
    roi = create_zoomed_roi(object_box, plate_box)
    negative_groups = [filter_points_in_box(points, roi.box) for points in negative_groups]
    negative_groups = [points for points in negative_groups if len(points)]
    logits = tracked_mask.resample_to(roi.box, (8 * roi.grid.columns, 8 * roi.grid.rows))
    positive_points, negative_points = (
        concatenate_points(positive_groups),
        concatenate_points(negative_groups),
    )
    logits = remove_negative_components(logits, roi.box, positive_points, negative_points)
    for is_positive, groups in ((False, negative_groups), (True, positive_groups)):
        for points in groups:
            violated_points = points[(sample_grid_at_points(logits, points, roi.box) > 0) != is_positive]
            if len(violated_points):
                logits = _apply_stroke(
                    predictor,
                    frame,
                    roi,
                    logits,
                    violated_points,
                    is_positive,
                    positive_points,
                    negative_points,
                )
    return MaskLogits(roi.box, logits) if logits.max() > 0 else None


def remove_negative_components(
    logits: Floats, box: Box, positive_points: Labels, negative_points: Labels
) -> Floats:
    """Remove each component with a negative point in its centre, where the network might remove only a part.

    The largest component, and any component with a positive point, is kept.
    """
    foreground = (logits > 0).view(np.uint8)
    label_count, labels = cv2.connectedComponents(foreground)
    if label_count <= 2 or not len(negative_points):
        return logits
    depth = cv2.distanceTransform(foreground, cv2.DIST_L2, 3)
    max_depths, stroke_depths = np.zeros((2, label_count))
    np.maximum.at(max_depths, labels.ravel(), depth.ravel())
    negative_labels = sample_grid_at_points(labels, negative_points, box)
    np.maximum.at(stroke_depths, negative_labels, sample_grid_at_points(depth, negative_points, box))
    is_removed = stroke_depths > MIN_CENTRE_DEPTH_FRACTION * max_depths
    is_removed[np.bincount(labels[logits > 0]).argmax()] = False
    is_removed[sample_grid_at_points(labels, positive_points, box)] = False
    return np.where(is_removed[labels], np.float32(-MAX_LOGIT), logits)


def _apply_stroke(
    predictor: MaskPredictor,
    frame: int,
    roi: Roi,
    logits: Floats,
    violated_points: Labels,
    is_positive: bool,
    positive_points: Labels,
    negative_points: Labels,
) -> Floats:
    """Return `logits` with the region under one stroke added (if `is_positive`) or removed.

    `violated_points` are the stroke's points that `logits` misclassifies. `positive_points` and
    `negative_points` are those of all strokes on the frame.
    """
    box, sign = roi.box, 1 if is_positive else -1
    stroke_mask = np.zeros(logits.shape, np.uint8)
    cell_indices = np.arange(stroke_mask.size).reshape(stroke_mask.shape)
    stroke_mask.flat[sample_grid_at_points(cell_indices, violated_points, box)] = 1
    stroke_distance = cv2.distanceTransform(1 - stroke_mask, cv2.DIST_L2, 3)
    # A click has no length, so its radius is relative to the ROI.
    radius = max(CHANGE_RADIUS_RATIO * stroke_mask.sum(), 4) if len(violated_points) > 1 else len(logits) / 4
    opposite_points = negative_points if is_positive else positive_points
    candidates = _predict_corrections(
        predictor,
        frame,
        roi,
        logits,
        violated_points,
        is_positive,
        positive_points,
        negative_points,
        stroke_distance,
    )
    best_score, best_logits = -np.inf, logits
    for candidate in candidates:
        candidate_logits = upsample_logits(candidate.logits)
        difference = (sign * candidate_logits > 0) & (sign * logits <= 0)
        change = _select_stroked_components(difference, stroke_mask.view(bool))
        if not change.any():
            continue
        covered_fraction = sample_grid_at_points(change, violated_points, box).mean()
        penalty = DISTANCE_WEIGHT * np.mean(stroke_distance[change] > radius)
        if len(opposite_points):
            penalty += CONTRADICTION_WEIGHT * sample_grid_at_points(change, opposite_points, box).mean()
        score = CONFIDENCE_WEIGHT * candidate.confidence + covered_fraction - penalty
        if score > best_score:
            dilated_change = cv2.dilate(change.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
            merged_logits = sign * np.maximum(sign * candidate_logits, sign * logits)
            best_score, best_logits = score, np.where(dilated_change, merged_logits, logits)
    stroke_logits = np.clip(MAX_LOGIT * (1.2 - stroke_distance), -MAX_LOGIT, MAX_LOGIT)
    return sign * np.maximum(sign * best_logits, stroke_logits)


def _predict_corrections(
    predictor: MaskPredictor,
    frame: int,
    roi: Roi,
    logits: Floats,
    violated_points: Labels,
    is_positive: bool,
    positive_points: Labels,
    negative_points: Labels,
    stroke_distance: Floats,
) -> list[MaskCandidate]:
    """Predict the whole object again with the stroke, and the region under the stroke on its own."""
    box = roi.box
    stroke_points = sample_farthest_points(violated_points, STROKE_POINT_COUNT)
    interior_points = _sample_interior_points(logits, None if is_positive else stroke_distance, box)
    if is_positive:
        positive_sample = stroke_points
        negative_sample = sample_farthest_points(negative_points, STROKE_POINT_COUNT)
    else:
        positive_sample = sample_farthest_points(positive_points, STROKE_POINT_COUNT)
        negative_sample = stroke_points
    point_prompts = create_point_prompts(
        concatenate_points([interior_points, positive_sample]), POSITIVE_POINT, box
    )
    point_prompts += create_point_prompts(negative_sample, NEGATIVE_POINT, box)
    mask_prompt = cv2.resize(logits, None, fx=0.5, fy=0.5) * MASK_PROMPT_SCALE
    candidates = predict_candidates(predictor, frame, roi, point_prompts, mask_prompt)[:1]
    candidates += predict_candidates(predictor, frame, roi, point_prompts)
    stroke_prompts = create_point_prompts(stroke_points, POSITIVE_POINT, box)
    for candidate in predict_candidates(predictor, frame, roi, stroke_prompts):
        candidates.append(
            candidate if is_positive else MaskCandidate(-candidate.logits, candidate.confidence)
        )
    return candidates


def _sample_interior_points(logits: Floats, negative_distance: Floats | None, box: Box) -> Labels:
    """Return points far from the object's edge, and from a negative stroke if its distance map is given."""
    depth = cv2.distanceTransform((logits > 0).view(np.uint8), cv2.DIST_L2, 3)
    if negative_distance is not None:
        depth = depth * (negative_distance > 2 * depth)
    cells = np.argwhere(depth > depth.max() / 2)[:, ::-1]
    points = ((cells + 0.5) / logits.shape[::-1] * box.size + box[:2]).astype(int)
    return sample_farthest_points(points, INTERIOR_POINT_COUNT)


def _select_stroked_components(difference: Mask, stroke_mask: Mask) -> Mask:
    """Return the components of `difference` under `stroke_mask`, without their thin extensions."""
    opened = cv2.morphologyEx(difference.view(np.uint8), cv2.MORPH_OPEN, OPENING_KERNEL)
    opened |= difference & (cv2.dilate(stroke_mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0)
    labels = cv2.connectedComponents(opened)[1]
    return np.isin(labels, labels[stroke_mask]) & (labels > 0)
