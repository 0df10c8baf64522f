"""The search for one object with the network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.mask_logits import MaskLogits, compute_iou
from ...models.sam2.model import CONDITIONING_AGE, Memory
from ..tracker import Keyframe
from .appearance import Appearance, compute_appearance, compute_similarity
from .flow_consistency import Expectation, remove_distractors, restore_dropped_parts
from .predictor import MaskPrediction, MaskPredictor
from .quality import QualityPreset
from .roi import Roi, create_mask_roi, create_object_roi, create_roi, touches_pruned_tiles, touches_roi_border
from .track_state import TrackState

# The input area of a full-frame search, relative to the preset's: for a lost object, and for a missing part.
LOST_SEARCH_AREA_SCALE = 1.3
PART_SEARCH_AREA_SCALE = 0.5
MIN_VISIBLE_FRACTION = 0.62  # Of the peak area; below it, the missing part is searched for.
MIN_REDETECTION_AREA_RATIO = 1.3  # That search must enlarge the mask by this factor to be accepted.
MIN_REDETECTION_IOU = 0.75  # With a lower predicted IoU, the added area is mostly the occluder.
MAX_SEARCHED_FRACTION = 0.8  # Of the plate; after a larger ROI, a full-frame search adds nothing.
MIN_CONTINUOUS_IOU = 0.1  # With less overlap with the flow-warped mask, a prediction may be another object.
# The similarity to the stored appearance that such a prediction needs. Different objects of DAVIS reach 0.67.
MIN_SIMILARITY_AFTER_CUT = 0.69
MIN_SIMILARITY = 0.6  # Lower, since an object usually reappears gradually.
# As many as the model was trained with.
MAX_POINTER_COUNT = 15
MAX_MEMORY_AGE = 6
MAX_RESTORED_STEPS = 2  # In succession. If the network still drops the part, it is right.
LONG_TERM_INTERVAL_FRAMES = 6
MIN_LONG_TERM_CONFIDENCE = 0.8
FULL_AREA_DECAY = 0.995  # For each frame, so that it follows a receding object.
SEARCH_BOX_DECAY = 0.96  # For each frame. The box shrinks slowly, so that it keeps briefly occluded parts.


class ObjectTracker:
    """Predicts one object's masks from its `keyframe` and its recent `state`."""

    def __init__(
        self, predictor: MaskPredictor, preset: QualityPreset, keyframe: Keyframe, state: TrackState
    ) -> None:
        self._predictor = predictor
        self._preset = preset
        self._plate_box = predictor.unique_frames.box
        self._keyframe = keyframe
        self._keyframe_roi = create_mask_roi(keyframe.mask, self._plate_box, preset)
        self._full_frame_memories: dict[Roi, Memory] = {}
        self.state = state

    @cached_property
    def _keyframe_memories(self) -> list[Memory]:
        return [self._predictor.encode_keyframe(self._keyframe, self._keyframe_roi)]

    @cached_property
    def _keyframe_appearance(self) -> Appearance:
        return compute_appearance(
            self._predictor, self._keyframe.frame, self._keyframe_roi, self._keyframe.mask
        )

    def _get_full_frame_memories(self, full_frame_roi: Roi) -> list[Memory]:
        """Return the keyframe's memories in `full_frame_roi` and in its own ROI."""
        if full_frame_roi not in self._full_frame_memories:
            memory = self._predictor.encode_keyframe(self._keyframe, full_frame_roi)
            self._full_frame_memories[full_frame_roi] = memory
        return [self._full_frame_memories[full_frame_roi], *self._keyframe_memories]

    def _create_full_frame_roi(self, area_scale: float) -> Roi:
        return create_roi(self._plate_box, self._plate_box, self._preset, area_scale)

    def predict_mask(
        self,
        frame: int,
        roi: Roi,
        expected_mask: MaskLogits | None = None,
        extra_memories: Sequence[Memory] = (),
        is_full_frame: bool = False,
    ) -> MaskPrediction:
        """Run the network once in `roi`. `extra_memories` count as more recent than those of `state`."""
        keyframe_memories = self._get_full_frame_memories(roi) if is_full_frame else self._keyframe_memories
        recent_memories = [*extra_memories, *self.state.memories][: self._preset.memory_count]
        memories = [
            *((memory, CONDITIONING_AGE) for memory in keyframe_memories),
            *((memory, age) for age, memory in enumerate(recent_memories, 1)),
            *((memory, MAX_MEMORY_AGE) for memory in self.state.long_term_memories),
        ]
        pointers = [(pointer, age) for age, pointer in enumerate(self.state.pointers, 1)]
        pointers += [(memory.pointer, len(pointers) + 1) for memory in keyframe_memories]
        return self._predictor.predict_mask(frame, roi, memories, pointers, expected_mask)

    def exclude_distractors(
        self, prediction: MaskPrediction, expectation: Expectation | None
    ) -> MaskPrediction:
        if not (prediction.mask and expectation and self._preset.is_flow_reliable):
            return prediction
        return prediction._replace(
            mask=remove_distractors(prediction.mask, expectation, round(self.state.full_area))
        )

    def find_object(self, frame: int, roi: Roi | None, expectation: Expectation | None) -> MaskPrediction:
        """Predict the object, and reject a mask that neither continues the track nor has its appearance."""
        prediction = self.exclude_distractors(self._search_object(frame, roi, expectation), expectation)
        if prediction.mask and expectation and self._preset.is_flow_reliable:
            image = self._predictor.unique_frames.read_image(frame)
            mask = restore_dropped_parts(prediction.mask, expectation, image)
            step_count = 0 if mask is prediction.mask else self.state.restored_step_count + 1
            self.state = replace(self.state, restored_step_count=step_count)
            if step_count <= MAX_RESTORED_STEPS:
                prediction = prediction._replace(mask=mask)
        is_continuous = expectation and compute_iou(prediction.mask, expectation.mask) > MIN_CONTINUOUS_IOU
        if is_continuous or prediction.mask is None:
            return prediction
        appearance = compute_appearance(self._predictor, frame, prediction.roi, prediction.mask)
        references = filter(None, (self._keyframe_appearance, self.state.appearance))
        similarity = max(compute_similarity(appearance, reference) for reference in references)
        min_similarity = MIN_SIMILARITY_AFTER_CUT if self.state.has_crossed_cut else MIN_SIMILARITY
        return prediction if similarity >= min_similarity else prediction._replace(mask=None)

    def _search_object(self, frame: int, roi: Roi | None, expectation: Expectation | None) -> MaskPrediction:
        """Predict the object in `roi`, and widen the search if it is missing, cropped or partly occluded.

        Without `roi`, start with the full frame.
        """
        prediction = None
        if roi:
            prediction = self.predict_mask(frame, roi, expectation.mask if expectation else None)
            prediction = self.exclude_distractors(prediction, expectation)
        if prediction is None or prediction.mask is None:
            full_frame_roi = self._create_full_frame_roi(LOST_SEARCH_AREA_SCALE)
            prediction = self.predict_mask(frame, full_frame_roi, is_full_frame=True)
            if prediction.mask is None:
                return prediction
            zoomed_prediction = self._predict_around_mask(frame, prediction.mask, margin_scale=1)
            prediction = zoomed_prediction if zoomed_prediction.mask else prediction
        if prediction.mask and (
            touches_roi_border(prediction.mask, self._plate_box)
            or touches_pruned_tiles(prediction.mask, prediction.roi.grid)
        ):
            wider_prediction = self._predict_around_mask(frame, prediction.mask, margin_scale=2)
            prediction = wider_prediction if wider_prediction.mask else prediction
        if prediction.mask and prediction.mask.compute_area() < MIN_VISIBLE_FRACTION * self.state.peak_area:
            peak_area = (self.state.peak_area + prediction.mask.compute_area()) // 2
            self.state = replace(self.state, peak_area=peak_area)
            prediction = self._redetect_missing_parts(frame, prediction.mask) or prediction
        return prediction

    def _redetect_missing_parts(self, frame: int, mask: MaskLogits) -> MaskPrediction | None:
        """Search the full frame for parts that emerged from an occluder outside the ROI of `mask`."""
        if mask.box.area > MAX_SEARCHED_FRACTION * self._plate_box.area:
            return None
        min_area = MIN_REDETECTION_AREA_RATIO * mask.compute_area()
        full_frame_roi = self._create_full_frame_roi(PART_SEARCH_AREA_SCALE)
        coarse = self._predict_from_keyframes(
            frame, full_frame_roi, self._get_full_frame_memories(full_frame_roi)
        )
        if (
            coarse.mask is None
            or coarse.confidence < MIN_REDETECTION_IOU
            or coarse.mask.compute_area() < min_area
        ):
            return None
        coarse_foreground = (
            coarse.mask.resample_to(mask.box, (mask.logits.shape[1], mask.logits.shape[0])) > 0
        )
        if coarse_foreground[mask.logits > 0].mean() < 0.5:
            return None
        object_box = coarse.mask.compute_bounding_box() or self._plate_box
        zoomed_roi = create_object_roi(object_box, self._plate_box, self._preset)
        zoomed = self._predict_from_keyframes(frame, zoomed_roi, self._keyframe_memories)
        if zoomed.mask is None or zoomed.mask.compute_area() < min_area:
            return None
        self.state = replace(self.state, memories=())
        return zoomed

    def _predict_from_keyframes(
        self, frame: int, roi: Roi, keyframe_memories: Sequence[Memory]
    ) -> MaskPrediction:
        """Predict without the recent memories, which contain only the recently visible parts."""
        memories = [(memory, CONDITIONING_AGE) for memory in keyframe_memories]
        pointers = [(memory.pointer, MAX_POINTER_COUNT) for memory in keyframe_memories]
        return self._predictor.predict_mask(frame, roi, memories, pointers)

    def _predict_around_mask(self, frame: int, mask: MaskLogits, margin_scale: float) -> MaskPrediction:
        object_box = mask.compute_bounding_box() or mask.box
        roi = create_object_roi(object_box, self._plate_box, self._preset, margin_scale)
        return self.predict_mask(frame, roi, mask)

    def encode_prediction(self, frame: int, prediction: MaskPrediction) -> Memory | None:
        if not prediction.mask:
            return None
        return self._predictor.encode_memory(frame, prediction.roi, prediction.mask, prediction.pointer)

    def update_state(
        self, frame: int, prediction: MaskPrediction, memory: Memory | None, elapsed_frames: int
    ) -> None:
        """Advance `state` to a `prediction` that is `elapsed_frames` after the previous one."""
        state = self.state
        object_box = prediction.mask.compute_bounding_box() if prediction.mask else None
        previous_box = state.mask.compute_bounding_box() if state.mask else None
        if object_box is None or memory is None:
            lost_step_count = state.lost_step_count + 1
            self.state = replace(
                state, mask=None, velocity=0 * state.velocity, lost_step_count=lost_step_count
            )
            return
        area = prediction.mask.compute_area() if prediction.mask else 0
        velocity = (
            (object_box.centre - previous_box.centre) / elapsed_frames if previous_box else 0 * state.velocity
        )
        decayed_size = np.multiply(state.search_box.size, SEARCH_BOX_DECAY**elapsed_frames)
        width, height = np.maximum(object_box.size, decayed_size)
        margin_x, margin_y = (width - object_box.width) / 2, (height - object_box.height) / 2
        long_term_memories, long_term_age = (
            state.long_term_memories,
            state.long_term_age_frames + elapsed_frames,
        )
        if long_term_age >= LONG_TERM_INTERVAL_FRAMES and prediction.confidence > MIN_LONG_TERM_CONFIDENCE:
            long_term_memories, long_term_age = (*state.memories[-1:], *long_term_memories), 0
        appearance = state.appearance
        if prediction.mask and area > MIN_VISIBLE_FRACTION * state.peak_area:
            appearance = compute_appearance(self._predictor, frame, prediction.roi, prediction.mask)
        self.state = TrackState(
            appearance=appearance,
            full_area=max(FULL_AREA_DECAY**elapsed_frames * state.full_area, area),
            restored_step_count=state.restored_step_count,
            mask=prediction.mask,
            long_term_memories=long_term_memories[: self._preset.long_term_memory_count],
            long_term_age_frames=long_term_age,
            search_box=object_box.add_margin(margin_x, self._plate_box, margin_y),
            velocity=velocity,
            memories=(memory, *state.memories)[: self._preset.memory_count],
            pointers=(prediction.pointer, *state.pointers)[:MAX_POINTER_COUNT],
            peak_area=max(state.peak_area, area),
        )
