"""Propagation in one direction: the network predicts masks, and verified optical flow fills calm gaps."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from ...core.mask_logits import MaskLogits
from ...models.sam2.model import Memory
from ...motion.scene_cuts import is_scene_cut
from ...storage.disk_cache import Arrays
from ..tracker import Keyframe, TrackedMask
from .flow_consistency import Expectation
from .flow_interpolation import FlowInterpolator
from .object_tracker import ObjectTracker
from .predictor import MaskPredictor
from .quality import QualityPreset
from .roi import SearchRegion, add_margin, create_pruned_roi
from .track_state import TrackState

FLOW_MARGIN_FRACTION = 0.2  # Around the object's predicted path, to allow for changes of velocity.
MIN_UNOCCLUDED_FRACTION = 0.7  # An object whose bounding box fills less of its search box is partly occluded.
LOST_MARGIN_FRACTION = 0.5  # Around the last position of a lost object, which may have moved since.


class LearnedPropagator:
    """A `Propagator` whose steps each end with a network prediction, at an adaptive stride."""

    def __init__(
        self,
        predictor: MaskPredictor,
        preset: QualityPreset,
        executor: Executor,
        keyframe: Keyframe,
        direction: int,
        state: Arrays,
    ) -> None:
        self._preset = preset
        self._executor = executor
        self._direction = direction
        self._unique_frames = predictor.unique_frames
        self._plate_box = predictor.unique_frames.box
        self._stride = int(state.get("stride", preset.min_stride))
        if state:
            track_state = TrackState.from_arrays(state)
        else:
            search_box = keyframe.mask.compute_bounding_box() or self._plate_box
            area = keyframe.mask.compute_area()
            track_state = TrackState(keyframe.mask, search_box, np.zeros(2), peak_area=area, full_area=area)
        self._tracker = ObjectTracker(predictor, preset, keyframe, track_state)

    def get_state(self) -> Arrays:
        return {"stride": np.array(self._stride), **self._tracker.state.to_arrays()}

    def track_step(self, frame: int, last_frame: int) -> list[TrackedMask]:
        tracker, direction = self._tracker, self._direction
        frames, crosses_cut = self._select_step_frames(frame, last_frame)
        if crosses_cut:
            tracker.state = replace(tracker.state, mask=None, lost_step_count=1, has_crossed_cut=True)
        state, end_frame = tracker.state, frames[-1]
        interpolator = self._create_interpolator(state, frames) if state.mask else None
        expectation = None
        if interpolator:
            expectation = Expectation(interpolator.warp_mask(), interpolator.find_unexplained_pixels())
            interpolator.prefetch_flow(frames[:0:-1])  # Computed while the network runs.
        remaining_frames = range(end_frame + direction, last_frame + direction, direction)
        self._executor.submit(
            self._unique_frames.prefetch_frames, remaining_frames[: self._preset.max_stride]
        )

        # On alternate steps, a lost object is searched for only in the full frame.
        region = self._predict_search_region(
            state, expectation.mask if expectation else None, len(frames) - 1
        )
        roi = None if state.lost_step_count % 2 else create_pruned_roi(region, self._plate_box, self._preset)
        prediction = tracker.find_object(end_frame, roi, expectation)
        memory = tracker.encode_prediction(end_frame, prediction)
        flow_error = 1.0
        if interpolator and prediction.mask:
            flow_error = interpolator.measure_warp_error(prediction.mask)
        end = TrackedMask(prediction.mask, prediction.estimate_uncertainty())
        gap_results, is_verified = self._fill_gap(interpolator, frames, state.mask, end, memory)
        tracker.update_state(end_frame, prediction, memory, len(frames) - 1)
        is_calm = is_verified and flow_error <= self._preset.max_flow_error * (len(frames) - 1)
        stride = len(frames) if is_calm else (len(frames) - 1) // 2
        self._stride = int(np.clip(stride, self._preset.min_stride, self._preset.max_stride))
        return [*gap_results, end]

    def _select_step_frames(self, frame: int, last_frame: int) -> tuple[range, bool]:
        """Return the frames of the next step, including `frame`, and whether the step crosses a scene cut.

        A step ends before a cut, or else consists of the cut alone.
        """
        direction = self._direction
        stride = min(self._stride, abs(last_frame - frame))
        for offset in range(stride):
            pair = sorted((frame + offset * direction, frame + (offset + 1) * direction))
            if is_scene_cut(*map(self._unique_frames.read_image, pair)):
                return range(frame, frame + (max(offset, 1) + 1) * direction, direction), offset == 0
        return range(frame, frame + (stride + 1) * direction, direction), False

    def _create_interpolator(self, state: TrackState, frames: range) -> FlowInterpolator:
        assert state.mask
        end_box = state.search_box.translate_by(state.velocity * (len(frames) - 1), self._plate_box)
        box = add_margin(state.search_box.compute_union(end_box), self._plate_box, FLOW_MARGIN_FRACTION)
        return FlowInterpolator(self._unique_frames, box, self._preset, frames, state.mask, self._executor)

    def _predict_search_region(
        self, state: TrackState, warped_mask: MaskLogits | None, elapsed_frames: int
    ) -> SearchRegion:
        """Return the region in which the object is expected at the end of the step."""
        plate_box = self._plate_box
        object_box = state.mask and state.mask.compute_bounding_box()
        if not (warped_mask and state.mask and object_box):
            return SearchRegion(add_margin(state.search_box, plate_box, LOST_MARGIN_FRACTION))
        warped_box = warped_mask.compute_bounding_box()
        if warped_box is None:
            return SearchRegion(warped_mask.box)
        shift, extrapolated_shift = warped_box.centre - object_box.centre, state.velocity * elapsed_frames
        if (np.abs(extrapolated_shift - shift) > np.divide(object_box.size, 2)).any():
            shift = extrapolated_shift  # Flow loses an object that moves by more than its size.
        shifted_box = state.search_box.translate_by(shift, plate_box)
        box = add_margin(warped_box.compute_union(shifted_box), plate_box, self._preset.margin_fraction)
        if object_box.area < MIN_UNOCCLUDED_FRACTION * state.search_box.area:
            return SearchRegion(box)  # The occluded part may reappear anywhere in the box, so prune no tiles.
        return SearchRegion(box, [warped_mask, state.mask.translate_by(shift)])

    def _fill_gap(
        self,
        interpolator: FlowInterpolator | None,
        frames: range,
        start_mask: MaskLogits | None,
        end: TrackedMask,
        memory: Memory | None,
    ) -> tuple[list[TrackedMask], bool]:
        """Return the results for `frames[1:-1]`, and whether flow alone gave them.

        If a frame fails verification, or one end has no mask, run the network on the middle one and recurse.
        """
        if len(frames) <= 2 or not (start_mask or end.mask):
            return [TrackedMask(None)] * (len(frames) - 2), True
        preset, middle_index = self._preset, len(frames) // 2
        middle_frame = frames[middle_index]
        object_boxes = [
            box for mask in (start_mask, end.mask) if mask and (box := mask.compute_bounding_box())
        ]
        path_box = object_boxes[0].compute_union(object_boxes[-1])
        expected_mask = None
        region_masks: list[MaskLogits] = []
        if start_mask and end.mask:
            if interpolator is None or interpolator.box.compute_union(path_box) != interpolator.box:
                flow_box = add_margin(path_box, self._plate_box, FLOW_MARGIN_FRACTION)
                interpolator = FlowInterpolator(
                    self._unique_frames, flow_box, preset, frames, start_mask, self._executor
                )
            interpolated = interpolator.interpolate_masks(frames, start_mask, end.mask)
            if all(error <= preset.max_flow_error for _, error in interpolated.values()):
                return [TrackedMask(mask, end.uncertainty) for mask, _ in interpolated.values()], True
            expected_mask = interpolated[middle_frame][0]
            region_masks = [start_mask, expected_mask, end.mask]
        region = SearchRegion(add_margin(path_box, self._plate_box, preset.margin_fraction), region_masks)
        roi = create_pruned_roi(region, self._plate_box, preset)
        prediction = self._tracker.predict_mask(middle_frame, roi, expected_mask, [memory] if memory else [])
        prediction = self._tracker.exclude_distractors(
            prediction, Expectation(expected_mask) if expected_mask else None
        )
        middle = TrackedMask(prediction.mask, prediction.estimate_uncertainty())
        first_half = self._fill_gap(interpolator, frames[: middle_index + 1], start_mask, middle, memory)[0]
        second_half = self._fill_gap(interpolator, frames[middle_index:], middle.mask, end, memory)[0]
        return [*first_half, middle, *second_half], False
