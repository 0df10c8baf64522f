"""Frame-by-frame tracking of the regions of one scene, which runs from one scene cut to the next.

A frame stays *pending* for `PENDING_FRAMES` steps, so that regions detected later can be propagated back
into it. Labels from `SLOT_COUNT` up are provisional: they mark new regions that have no slot yet.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Labels, Mask
from ..storage.disk_cache import Arrays
from .constraints import RegionConstraints
from .label_maps import (
    average_by_label,
    compact_labels,
    confine_to_objects,
    find_adjacent_pairs,
    find_dominant_objects,
    remove_small_components,
)
from .mean_shift import RegionThresholds, segment_by_mean_shift
from .mixtures import RegionMixtures
from .mode_filter import apply_mode_filter
from .motion_cache import MotionCache, find_in_bounds, warp_labels
from .propagation import LabelPrior, propagate_labels, refine_labels
from .region_table import MAX_REGION_ID, SLOT_COUNT, RegionTable, measure_regions
from .split_merge import find_merge_targets, split_regions

# The search for new objects runs at this interval; backward propagation fills the frames in between.
SEARCH_INTERVAL_FRAMES = 5
# The search runs immediately if a region of this multiple of the minimum area changes colour.
IMMEDIATE_SEARCH_AREA_FACTOR = 10
PENDING_FRAMES = 6
# A region is searched once its accumulated chi-square distance exceeds this fraction of the minimum area.
SEARCH_CHI_SQUARE_FRACTION = 0.5
# The 3x3x3 Gaussian: its sigma in grid pixels, and the weights of the current, previous and next frame.
VOLUME_SIGMA_PIXELS = 0.65
VOLUME_WEIGHTS = (1.0, 0.6, 0.6)
# Smaller regions, in grid pixels, are fine detail, which the space-time filter would erode.
MIN_SMOOTHED_AREA_PIXELS = 60
# Connected components under this fraction of the minimum area are noise.
MIN_COMPONENT_FRACTION = 0.35


class RegionMerge(NamedTuple):
    """Region `old_id` is part of region `new_id` from its creation on `first_frame` through `last_frame`."""

    old_id: int
    new_id: int
    first_frame: int
    last_frame: int


@dataclass
class SceneTracker:
    """`label_maps` holds the slots of the last finished frame and of the pending frames through `frame`."""

    motion_cache: MotionCache
    constraints: RegionConstraints
    thresholds: RegionThresholds
    first_frame: int
    first_pending_frame: int
    frame: int
    label_maps: list[Labels]
    table: RegionTable
    mixtures: RegionMixtures
    merges: list[RegionMerge] = field(default_factory=list)

    @staticmethod
    def create_empty(
        motion_cache: MotionCache,
        constraints: RegionConstraints,
        thresholds: RegionThresholds,
        frame: int,
        last_id: int,
    ) -> "SceneTracker":
        """Return a tracker on `frame` that has no regions yet. Its new ids follow `last_id`."""
        return SceneTracker(
            motion_cache,
            constraints,
            thresholds,
            first_frame=frame,
            first_pending_frame=frame,
            frame=frame,
            label_maps=[],
            table=RegionTable.create_empty(last_id),
            mixtures=RegionMixtures.create_empty(SLOT_COUNT),
        )

    def segment_first_frame(self) -> None:
        """Start an empty tracker's scene by segmenting its frame with mean shift."""
        image, object_labels = (
            self.motion_cache.get_lab_image(self.frame),
            self._get_object_labels(self.frame),
        )
        thresholds = self.thresholds
        uniform_labels = np.zeros(image.shape[:2], np.int32)
        parent_labels = uniform_labels if object_labels is None else object_labels
        segments = segment_by_mean_shift(image, thresholds, parent_labels)
        # Only noise produces this many regions. Half of the slots are reserved for later frames.
        while segments.max() >= SLOT_COUNT // 2:
            thresholds = RegionThresholds(thresholds.min_area * 2, thresholds.contrast * 1.2)
            segments = segment_by_mean_shift(image, thresholds, uniform_labels)
        labels, _ = self._register_new_regions(segments + SLOT_COUNT)
        labels = refine_labels(LabelPrior(labels, np.ones(labels.shape, bool)), image, self.mixtures)
        self.label_maps.append(self._apply_merge_strokes(self._clean_labels(labels)))

    def adopt_regions(self, ids: Labels, pinned_ids: Sequence[int]) -> None:
        """Start an empty tracker from the `ids` that an earlier analysis has on its frame."""
        unique_ids, labels = compact_labels(ids)
        last_id = self.table.last_id
        labels, slots = self._register_new_regions(labels + SLOT_COUNT)
        self.table.ids[slots], self.table.last_id = unique_ids, last_id
        self.table.is_pinned[slots] = np.isin(unique_ids, pinned_ids)
        self.label_maps.append(labels)

    @staticmethod
    def from_arrays(
        motion_cache: MotionCache,
        constraints: RegionConstraints,
        thresholds: RegionThresholds,
        arrays: Arrays,
    ) -> "SceneTracker":
        first_frame, first_pending_frame, frame = arrays["frames"].tolist()
        return SceneTracker(
            motion_cache,
            constraints,
            thresholds,
            first_frame,
            first_pending_frame,
            frame,
            list(arrays["maps"].astype(np.int32)),
            RegionTable.from_arrays(arrays),
            RegionMixtures.from_arrays(arrays),
        )

    def to_arrays(self) -> Arrays:
        """Return the state to store in a checkpoint. It does not include `merges`."""
        arrays = {
            "frames": np.array([self.first_frame, self.first_pending_frame, self.frame]),
            "maps": np.array(self.label_maps, np.uint16),
        }
        return arrays | self.table.to_arrays() | self.mixtures.to_arrays()

    def advance_frame(self, *, is_scene_end: bool) -> None:
        """Segment the next frame. `is_scene_end` forces a search for new objects on it."""
        self.frame += 1
        image = self.motion_cache.get_lab_image(self.frame)
        motion = self.motion_cache.get_motion(self.frame)
        if self.motion_cache.is_duplicate_frame(self.frame):
            self.label_maps.append(self._apply_merge_strokes(self._clean_labels(self.label_maps[-1])))
            return
        previous_image = self.motion_cache.get_lab_image(self.frame - 1)
        prior = propagate_labels(self.label_maps[-1], previous_image, image, motion)
        labels = self._clean_labels(refine_labels(prior, image, self.mixtures))
        drifted_areas = self.table.update_regions(labels, image, motion.camera_transform)
        chi_square, is_outlier = self.mixtures.compute_chi_square(labels, image)
        self.table.chi_square_sums += chi_square
        # Outliers stay out of the history, so that the next search can still split them off.
        inlier_labels = np.where(is_outlier, SLOT_COUNT, labels)
        inlier_slots = np.flatnonzero(np.bincount(inlier_labels.ravel())[:SLOT_COUNT])
        self.mixtures.update_models(inlier_slots, inlier_labels, image)
        has_abrupt_change = drifted_areas.max() > IMMEDIATE_SEARCH_AREA_FACTOR * self.thresholds.min_area
        if is_scene_end or self._is_search_due() or has_abrupt_change:
            labels, new_slots = self._split_and_merge_regions(labels, is_outlier)
            self._propagate_backward(labels, new_slots)
            # A region that disappeared abruptly may return. One that only changed takes its new colour.
            mean_colours, areas = average_by_label(labels, image, SLOT_COUNT)
            self.table.is_recoverable[(drifted_areas > 0) & (areas == 0)] = True
            has_new_colour = (drifted_areas > 0) & (areas > 0)
            self.table.colours[has_new_colour] = mean_colours[has_new_colour]
        self.label_maps.append(self._apply_merge_strokes(labels))

    def pop_finished_frames(self, *, flush: bool) -> Iterator[tuple[int, Labels]]:
        """Yield each frame that is no longer pending with its smoothed ids, or all frames if `flush` is set.

        Call this after every step.
        """
        first_buffered_frame = self.frame - len(self.label_maps) + 1
        while self.first_pending_frame <= self.frame - (0 if flush else PENDING_FRAMES):
            frame = self.first_pending_frame
            yield frame, self._compute_smoothed_ids(frame, frame - first_buffered_frame)
            self.first_pending_frame += 1
        del self.label_maps[: -PENDING_FRAMES - 1]

    def _get_object_labels(self, frame: int) -> Labels | None:
        return self.constraints.get_object_labels(frame, self.motion_cache.grid_size)

    def _is_search_due(self) -> bool:
        """Return whether a search is scheduled on this frame, or on a duplicate frame directly before it."""
        previous_frame = self.frame - 1
        while previous_frame > self.first_frame and self.motion_cache.is_duplicate_frame(previous_frame):
            previous_frame -= 1
        interval_index = (self.frame - self.first_frame) // SEARCH_INTERVAL_FRAMES
        return interval_index > (previous_frame - self.first_frame) // SEARCH_INTERVAL_FRAMES

    def _clean_labels(self, labels: Labels) -> Labels:
        """Remove small components, confine regions to tracked objects, and give each object a region."""
        labels = remove_small_components(labels, math.ceil(MIN_COMPONENT_FRACTION * self.thresholds.min_area))
        object_labels = self._get_object_labels(self.frame)
        if object_labels is None:
            return labels
        dominant_objects = find_dominant_objects(labels, object_labels, SLOT_COUNT)
        confined = confine_to_objects(labels, object_labels, dominant_objects)
        is_unassigned = confined < 0
        if not is_unassigned.any():
            return confined
        if self.table.count_free_slots() < len(np.unique(confined[is_unassigned])):
            return np.where(is_unassigned, labels, confined)
        labels, _ = self._register_new_regions(np.where(is_unassigned, SLOT_COUNT - 1 - confined, confined))
        return labels

    def _register_new_regions(self, labels: Labels) -> tuple[Labels, NDArray]:
        """Give each provisional label a slot and a mixture. Return the relabelled map and those slots."""
        image = self.motion_cache.get_lab_image(self.frame)
        means, areas = measure_regions(labels, image, max(SLOT_COUNT, int(labels.max()) + 1))
        new_labels = SLOT_COUNT + np.flatnonzero(areas[SLOT_COUNT:])
        new_slots = self.table.allocate_slots(
            means[new_labels, :3], means[new_labels, 3:], math.hypot(*labels.shape), self.frame
        )
        slot_by_label = np.arange(len(areas), dtype=np.int32)
        slot_by_label[new_labels] = new_slots
        labels = slot_by_label.take(labels)
        self.mixtures.initialize_models(new_slots, labels, image)
        return labels, new_slots

    def _split_and_merge_regions(self, labels: Labels, is_outlier: Mask) -> tuple[Labels, NDArray]:
        """Split off new objects and merge similar regions. Return the labels and the new slots."""
        table, min_area = self.table, self.thresholds.min_area
        image = self.motion_cache.get_lab_image(self.frame)
        is_changed = table.chi_square_sums > SEARCH_CHI_SQUARE_FRACTION * min_area
        is_changed &= table.absent_frame_counts == 0
        if is_changed.any():
            # In a pinned region, only colours that its model has never contained can be a new object.
            is_splittable = is_outlier | ~table.is_pinned.take(labels)
            split_labels = split_regions(labels, image, is_changed, is_splittable, self.thresholds)
            labels = np.where(split_labels < SLOT_COUNT + table.count_free_slots(), split_labels, labels)
            table.chi_square_sums[is_changed] = 0
        object_labels = self._get_object_labels(self.frame)
        targets = find_merge_targets(labels, image, table.is_pinned, object_labels, self.thresholds)
        is_merged = targets != np.arange(len(targets))
        # A merged fragment may reappear; a full-size region that resembles its neighbour will not.
        is_full_size = np.bincount(labels.ravel(), minlength=SLOT_COUNT)[:SLOT_COUNT] >= min_area
        table.is_recoverable[is_full_size & is_merged[:SLOT_COUNT]] = False
        is_changed[targets[is_merged & (targets < SLOT_COUNT)]] = True
        labels, new_slots = self._register_new_regions(targets.take(labels))
        is_visible = np.bincount(labels.ravel(), minlength=SLOT_COUNT) > 0
        self.mixtures.initialize_models(np.flatnonzero(is_changed & is_visible), labels, image)
        if len(new_slots):
            mask = _dilate_mask(_create_slot_mask(new_slots).take(labels))
            prior = LabelPrior(labels, np.ones_like(mask))
            labels = self._clean_labels(refine_labels(prior, image, self.mixtures, mask))
        return labels, new_slots

    def _propagate_backward(self, labels: Labels, new_slots: NDArray) -> None:
        """Propagate `new_slots` into the pending frames, until they become too small or lose contrast."""
        is_active = _create_slot_mask(new_slots)
        for offset in range(1, min(PENDING_FRAMES - 1, len(self.label_maps)) + 1):
            if not is_active.any():
                return
            frame, original_labels = self.frame - offset, self.label_maps[-offset]
            image = self.motion_cache.get_lab_image(frame)
            motion = self.motion_cache.get_motion(frame + 1).reverse_direction()
            prior = propagate_labels(labels, self.motion_cache.get_lab_image(frame + 1), image, motion)
            is_seed = is_active.take(prior.labels) & prior.is_reliable
            seeded_prior = LabelPrior(np.where(is_seed, prior.labels, original_labels), np.ones_like(is_seed))
            labels = refine_labels(seeded_prior, image, self.mixtures, _dilate_mask(is_seed))
            mean_colours, areas = average_by_label(labels, image, SLOT_COUNT)
            pairs = find_adjacent_pairs(labels)
            contrast = np.linalg.norm(mean_colours[pairs[:, 0]] - mean_colours[pairs[:, 1]], axis=1)
            has_contrast = _create_slot_mask(pairs[contrast > self.thresholds.contrast / 2].ravel())
            is_active &= has_contrast & (areas >= MIN_COMPONENT_FRACTION * self.thresholds.min_area)
            labels = self.label_maps[-offset] = np.where(is_active.take(labels), labels, original_labels)

    def _apply_merge_strokes(self, labels: Labels) -> Labels:
        """Merge the regions under each stroke of this frame into the largest one, per tracked object."""
        table = self.table
        for stroke_mask in self.constraints.rasterize_strokes(self.frame, self.motion_cache.grid_size):
            object_labels = self._get_object_labels(self.frame)
            if object_labels is None:
                dominant_objects = np.zeros(SLOT_COUNT, int)
            else:
                dominant_objects = find_dominant_objects(labels, object_labels, SLOT_COUNT)
            crossed_slots, areas = np.unique(labels[stroke_mask]), np.bincount(labels.ravel())
            for object_index in np.unique(dominant_objects[crossed_slots]):
                slots = crossed_slots[dominant_objects[crossed_slots] == object_index]
                target_slot = slots[areas[slots].argmax()]
                merged_slots = slots[slots != target_slot]
                new_id, old_ids = int(table.ids[target_slot]), table.ids[merged_slots].tolist()
                # Backward propagation can add a region to the frames that were pending at its creation.
                first_frames = (table.creation_frames[merged_slots] - PENDING_FRAMES).tolist()
                self.merges += [
                    RegionMerge(old_id, new_id, max(first_frame, self.first_frame), self.frame)
                    for old_id, first_frame in zip(old_ids, first_frames, strict=True)
                ]
                is_merged = _create_slot_mask(merged_slots).take(labels)
                labels = np.where(is_merged, target_slot, labels).astype(np.int32)
                table.is_recoverable[merged_slots] = False
                table.is_pinned[target_slot] = True
                image = self.motion_cache.get_lab_image(self.frame)
                self.mixtures.initialize_models(target_slot[None], labels, image)
        return labels

    def _compute_smoothed_ids(self, frame: int, map_index: int) -> Labels:
        """Return the ids of `label_maps[map_index]` after a motion-compensated space-time mode filter."""
        labels = self.label_maps[map_index]
        aligned_maps = [labels, labels, labels]
        for aligned_index, direction in ((1, -1), (2, 1)):
            if self.first_frame <= frame + direction <= self.frame:
                if direction < 0:
                    motion = self.motion_cache.get_motion(frame)
                else:
                    motion = self.motion_cache.get_motion(frame + 1).reverse_direction()
                is_reliable = motion.is_backward_consistent & find_in_bounds(motion.backward_flow)
                warped_labels = warp_labels(self.label_maps[map_index + direction], motion.backward_flow)
                aligned_maps[aligned_index] = np.where(is_reliable, warped_labels, labels)
        smoothed = apply_mode_filter(
            aligned_maps, self.motion_cache.grid_size, VOLUME_SIGMA_PIXELS, weights=VOLUME_WEIGHTS
        ).labels
        is_large = np.bincount(labels.ravel(), minlength=SLOT_COUNT) >= MIN_SMOOTHED_AREA_PIXELS
        ids = self.table.ids.take(np.where(is_large.take(labels) & is_large.take(smoothed), smoothed, labels))
        return confine_ids_to_objects(ids, self._get_object_labels(frame))


def confine_ids_to_objects(ids: Labels, object_labels: Labels | None) -> Labels:
    """Restrict each region of `ids` to one tracked object. An object with no region gets a reserved id."""
    if object_labels is None:
        return ids
    unique_ids, labels = compact_labels(ids)
    dominant_objects = find_dominant_objects(labels, object_labels, len(unique_ids))
    confined = confine_to_objects(labels, object_labels, dominant_objects)
    confined_ids = np.where(confined < 0, MAX_REGION_ID - confined, unique_ids.take(confined, mode="clip"))
    return confined_ids.astype(np.uint16)


def _create_slot_mask(slots: NDArray) -> NDArray:
    """Return a (SLOT_COUNT,) array that is true at `slots`."""
    slot_mask = np.zeros(SLOT_COUNT, bool)
    slot_mask[slots] = True
    return slot_mask


def _dilate_mask(mask: Mask) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
