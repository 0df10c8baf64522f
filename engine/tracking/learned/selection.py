"""Segmentation of an object on one frame from its strokes alone.

The network takes point prompts, and more points do not always give a better mask. It therefore runs with
several point counts, first on the full frame and then zoomed in. The mask that best agrees with the complete
strokes is selected.

Points are (N, 2) integer (x, y) coordinates in plate pixels.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Floats, Labels, Mask
from ...core.geometry import Box
from ...core.mask_logits import MAX_LOGIT, MaskLogits
from ...models.sam2.model import BOX_END, BOX_START, CONDITIONING_AGE, NEGATIVE_POINT, POSITIVE_POINT
from ..prompts import FramePrompts
from .markers import select_marker
from .predictor import MaskPredictor, create_roi_mask
from .quality import QUALITY_PRESETS
from .roi import Roi, add_margin, create_roi, touches_roi_border

KEYFRAME_PRESET = QUALITY_PRESETS["standard"]  # At every quality, since all other frames depend on keyframes.
# The numbers of positive points that are tried.
FULL_FRAME_POINT_COUNTS = (3, 7)
ZOOMED_POINT_COUNTS = (4, 6, 9)
# Point prompts need more resolution and more context than memories do.
ZOOMED_AREA_SCALE = 1.8
ZOOMED_MARGIN_FRACTION = 0.35
MAX_ZOOM_ITERATIONS = 3
MAX_NEGATIVE_POINTS = 5
# A zoomed ROI snaps to this many steps along the plate, so that the next stroke reuses its cached features.
ROI_LATTICE_STEPS = 16
# Weights in a candidate's score, relative to the network's predicted IoU, which runs from 0 to 1.
DISAGREEMENT_WEIGHT = 3.0
STABILITY_WEIGHT = 2.0
AREA_WEIGHT = 0.6  # A stroke on a shirt more often means the person than the shirt.
BORDER_WEIGHT = 1.0  # Penalizes a mask that runs along the ROI's border, as a background does.
MIN_COMPONENT_FRACTION = 0.03  # Of the mask's area; a smaller component without a stroke is noise.

PointPrompt = tuple[float, float, int]  # x and y from 0 to 1 within the ROI, and the model's point label


class MaskCandidate(NamedTuple):
    logits: Floats
    confidence: float


def create_full_frame_roi(plate_box: Box) -> Roi:
    return create_roi(plate_box, plate_box, KEYFRAME_PRESET)


def create_zoomed_roi(object_box: Box, plate_box: Box) -> Roi:
    box = add_margin(object_box, plate_box, ZOOMED_MARGIN_FRACTION)
    step = max(plate_box.size) / ROI_LATTICE_STEPS / (2 if max(box.size) < max(plate_box.size) / 4 else 1)
    lattice_indices = (
        math.floor(box.x0 / step),
        math.floor(box.y0 / step),
        math.ceil(box.x1 / step),
        math.ceil(box.y1 / step),
    )
    snapped_box = Box(*(round(index * step) for index in lattice_indices)).add_margin(0, plate_box)
    return create_roi(snapped_box, plate_box, KEYFRAME_PRESET, ZOOMED_AREA_SCALE)


def compute_points_box(points: Labels) -> Box:
    return Box(*points.min(axis=0).tolist(), *(points.max(axis=0) + 1).tolist())


def sample_farthest_points(points: Labels, max_count: int) -> Labels:
    """Return up to `max_count` of `points` by farthest-point sampling, starting from their medoid."""
    points = points[:: max(1, len(points) // 200)]
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    indices = [int(distances.sum(axis=0).argmin())] if len(points) else []
    while (
        indices and len(indices) < max_count and (min_distances := distances[indices].min(axis=0)).max() > 0
    ):
        indices.append(int(min_distances.argmax()))
    return points[indices]


def filter_points_in_box(points: Labels, box: Box) -> Labels:
    return points[((points >= box[:2]) & (points < box[2:])).all(axis=1)]


def create_point_prompts(points: Labels, label: int, box: Box) -> list[PointPrompt]:
    return [(x, y, label) for x, y in ((points + 0.5 - box[:2]) / box.size).tolist()]


def sample_grid_at_points(values: Floats | Mask, points: Labels, box: Box) -> Floats:
    """Return the (H, W) `values`, which cover `box`, at `points` inside that box."""
    xs, ys = ((points + 0.5 - box[:2]) / box.size * values.shape[::-1]).astype(int).T
    return values[ys, xs]


def predict_candidates(
    predictor: MaskPredictor,
    frame: int,
    roi: Roi,
    point_prompts: Sequence[PointPrompt],
    mask_prompt: Floats | None = None,
) -> list[MaskCandidate]:
    """Return the decoder's four masks for the prompts, without any memory."""
    model, features = predictor.model, predictor.get_image_features(frame, roi)
    output = model.decode_masks(features, model.add_no_memory_embedding(features), point_prompts, mask_prompt)
    return list(map(MaskCandidate, output.masks, output.ious.tolist()))


def concatenate_points(point_groups: Sequence[Labels]) -> Labels:
    return np.concatenate([*point_groups, np.empty((0, 2), int)])


def select_object(
    predictor: MaskPredictor, frame_prompts: FramePrompts, object_index: int
) -> MaskLogits | None:
    """Return the union of the object under the line strokes and the objects inside the lassos and boxes."""
    frame, plate_size = frame_prompts.frame_index, frame_prompts.plate_box.size
    constraint_map = frame_prompts.get_constraint_map(object_index)
    positive_points, negative_points = map(
        concatenate_points, frame_prompts.sample_points(object_index, constraint_map)
    )
    enclosures = [prompt.rasterize_area(plate_size) for prompt in frame_prompts.get_enclosures(object_index)]
    if not enclosures:
        if not len(positive_points):
            return None
        marker = select_marker(predictor.unique_frames.read_image(frame), positive_points)
        return marker or _select_from_points(predictor, frame, positive_points, negative_points)
    masks = [
        select_in_enclosure(predictor, frame, enclosure, positive_points, negative_points)
        for enclosure in enclosures
    ]
    is_enclosed = np.any(enclosures, axis=0)[positive_points[:, 1], positive_points[:, 0]]
    if np.count_nonzero(~is_enclosed) > len(positive_points) / 2:
        masks.append(_select_from_points(predictor, frame, positive_points, negative_points))
    return MaskLogits.compute_union(masks)


def _select_from_points(
    predictor: MaskPredictor, frame: int, positive_points: Labels, negative_points: Labels
) -> MaskLogits | None:
    """Segment the full frame, then zoom in on the result until it no longer touches the ROI's border."""
    plate_box = predictor.unique_frames.box
    roi = create_full_frame_roi(plate_box)
    mask = _select_in_roi(predictor, frame, roi, positive_points, negative_points, FULL_FRAME_POINT_COUNTS)
    for _ in range(MAX_ZOOM_ITERATIONS):
        object_box = compute_points_box(positive_points)
        if mask:
            object_box = object_box.compute_union(mask.compute_bounding_box() or object_box)
        roi = create_zoomed_roi(object_box, plate_box)
        mask = _select_in_roi(predictor, frame, roi, positive_points, negative_points, ZOOMED_POINT_COUNTS)
        if not (mask and touches_roi_border(mask, plate_box)):
            break
    return mask


def _select_in_roi(
    predictor: MaskPredictor,
    frame: int,
    roi: Roi,
    positive_points: Labels,
    negative_points: Labels,
    point_counts: Sequence[int],
) -> MaskLogits | None:
    negative_points = filter_points_in_box(negative_points, roi.box)
    candidates = _iterate_candidates(predictor, frame, roi, positive_points, negative_points, point_counts)
    mask = create_roi_mask(_select_best_logits(candidates, roi.box, positive_points, negative_points), roi)
    return mask and _remove_small_components(mask, positive_points)


def refine_mask(predictor: MaskPredictor, frame: int, mask: MaskLogits) -> MaskLogits | None:
    """Predict `frame` with `mask` as its only memory, which gives a cleaner mask than point prompts do."""
    roi = create_zoomed_roi(mask.compute_bounding_box() or mask.box, predictor.unique_frames.box)
    memory = predictor.encode_memory(frame, roi, mask)
    return predictor.predict_mask(frame, roi, [(memory, CONDITIONING_AGE)], [(memory.pointer, 1)]).mask


def _iterate_candidates(
    predictor: MaskPredictor,
    frame: int,
    roi: Roi,
    positive_points: Labels,
    negative_points: Labels,
    point_counts: Sequence[int],
) -> Iterator[MaskCandidate]:
    negative_sample = sample_farthest_points(negative_points, MAX_NEGATIVE_POINTS)
    negative_prompts = create_point_prompts(negative_sample, NEGATIVE_POINT, roi.box)
    for point_count in sorted({min(count, len(positive_points)) for count in point_counts}):
        positive_sample = sample_farthest_points(positive_points, point_count)
        point_prompts = create_point_prompts(positive_sample, POSITIVE_POINT, roi.box) + negative_prompts
        # The first mask is trained only for prompts of several points.
        yield from predict_candidates(predictor, frame, roi, point_prompts)[len(point_prompts) == 1 :]


def _select_best_logits(
    candidates: Iterator[MaskCandidate], box: Box, positive_points: Labels, negative_points: Labels
) -> Floats:
    def compute_score(candidate: MaskCandidate) -> float:
        logits = candidate.logits
        foreground = logits > 0
        disagreement = sum(
            float(np.mean(sample_grid_at_points(foreground, points, box) != is_positive))
            for points, is_positive in ((positive_points, True), (negative_points, False))
            if len(points)
        )
        stability = np.count_nonzero(logits > 1) / max(1, int(np.count_nonzero(logits > -1)))
        log_area = math.log(foreground.mean() + 1e-4)
        border = np.concatenate([foreground[1], foreground[-2], foreground[:, 1], foreground[:, -2]])
        return (
            candidate.confidence
            - BORDER_WEIGHT * border.mean()
            - DISAGREEMENT_WEIGHT * disagreement
            + STABILITY_WEIGHT * stability
            + AREA_WEIGHT * log_area
        )

    return max(candidates, key=compute_score).logits


def _remove_small_components(mask: MaskLogits, positive_points: Labels) -> MaskLogits:
    """Remove components under `MIN_COMPONENT_FRACTION` of the mask area that contain no positive point."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats((mask.logits > 0).view(np.uint8))
    is_retained = stats[:, cv2.CC_STAT_AREA] > MIN_COMPONENT_FRACTION * np.count_nonzero(labels)
    is_retained[[0, *sample_grid_at_points(labels, positive_points, mask.box)]] = True
    return MaskLogits(mask.box, np.where(is_retained[labels], mask.logits, -np.abs(mask.logits)))


def select_in_enclosure(
    predictor: MaskPredictor, frame: int, enclosure: Mask, positive_points: Labels, negative_points: Labels
) -> MaskLogits | None:
    """Return the object that best fills `enclosure`, a rasterized lasso or box, clipped to that area."""
    enclosure_box = Box.from_mask(enclosure)
    if enclosure_box is None:
        return None
    roi = create_zoomed_roi(enclosure_box, predictor.unique_frames.box)
    box = roi.box
    positive_points = positive_points[enclosure[positive_points[:, 1], positive_points[:, 0]]]
    negative_points = filter_points_in_box(negative_points, box)
    positive_sample = sample_farthest_points(positive_points, ZOOMED_POINT_COUNTS[0])
    negative_sample = sample_farthest_points(negative_points, MAX_NEGATIVE_POINTS)
    point_prompts = [
        *create_point_prompts(np.array([enclosure_box[:2]]), BOX_START, box),
        *create_point_prompts(np.array([enclosure_box[2:]]) - 1, BOX_END, box),
        *create_point_prompts(positive_sample, POSITIVE_POINT, box),
        *create_point_prompts(negative_sample, NEGATIVE_POINT, box),
    ]
    size = (4 * roi.grid.columns, 4 * roi.grid.rows)
    coverage = cv2.resize(enclosure[box.slices].astype(np.float32), size, interpolation=cv2.INTER_AREA)
    # The enclosure is dilated, since a tight lasso may clip the object slightly and still mean all of it.
    enclosure_logits = MAX_LOGIT * (2 * cv2.dilate(coverage, np.ones((5, 5), np.uint8)) - 1)

    def penalize_outside_area(candidate: MaskCandidate) -> MaskCandidate:
        is_outside = enclosure_logits[candidate.logits > 0] < 0
        outside_fraction = float(is_outside.sum() / (len(is_outside) + 1))
        return MaskCandidate(candidate.logits, candidate.confidence - DISAGREEMENT_WEIGHT * outside_fraction)

    candidates = map(penalize_outside_area, predict_candidates(predictor, frame, roi, point_prompts))
    best_logits = _select_best_logits(candidates, box, positive_points, negative_points)
    return create_roi_mask(np.minimum(best_logits, enclosure_logits), roi)
