"""The learned method as a `Tracker`: SAM 2.1 on an ROI around each object, where flow is insufficient."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ...core.cpu_count import CPU_COUNT
from ...core.mask_logits import MaskLogits, compute_iou
from ...core.progress import Progress
from ...core.settings import Resources
from ...models.model_spec import ModelSpec
from ...models.sam2.model import Sam2Model
from ...models.weights import fetch_weights
from ...storage.disk_cache import Arrays
from ..prompts import FramePrompts
from ..tracker import OBJECT_INDEX, Keyframe
from ..unique_frames import UniqueFrames
from .corrections import correct_mask
from .predictor import MaskPredictor
from .propagator import LearnedPropagator
from .quality import QUALITY_PRESETS
from .selection import create_full_frame_roi, create_zoomed_roi, refine_mask, select_object

MAX_PRECOMPUTED_OBJECTS = 2  # A stroke has to wait for the precomputation to finish.
# A refined mask is accepted only if it is the same object, and violates few more of the constrained pixels.
MIN_REFINEMENT_IOU = 0.7
MAX_EXTRA_DISAGREEMENT_FRACTION = 0.05


class LearnedTracker:
    has_calibrated_logits = True

    def __init__(
        self, unique_frames: UniqueFrames, model_spec: ModelSpec, quality: str, resources: Resources
    ) -> None:
        self._unique_frames = unique_frames
        self._model_spec = model_spec
        self._resources = resources
        self._preset = QUALITY_PRESETS[quality].scale_to_plate(unique_frames.box)
        self._executor = ThreadPoolExecutor(CPU_COUNT)
        self._predictor: MaskPredictor | None = None

    def _ensure_predictor(self, progress: Progress) -> MaskPredictor:
        if self._predictor is None:
            weights_path = fetch_weights(self._resources, progress, self._model_spec)
            model = Sam2Model(
                self._model_spec,
                weights_path,
                self._resources.device,
                thread_count=CPU_COUNT,
                progress=progress,
            )
            self._predictor = MaskPredictor(model, self._unique_frames)
        return self._predictor

    def load_resources(self, progress: Progress) -> None:
        self._ensure_predictor(progress)

    def precompute_frame(self, frame: int, tracked_masks: Sequence[MaskLogits], progress: Progress) -> None:
        plate_box = self._unique_frames.box
        object_boxes = [mask.compute_bounding_box() for mask in tracked_masks]
        rois = [create_zoomed_roi(box, plate_box) for box in object_boxes[:MAX_PRECOMPUTED_OBJECTS] if box]
        for roi in rois or [create_full_frame_roi(plate_box)]:
            self._ensure_predictor(progress).get_image_features(frame, roi)

    def select_object(self, frame_prompts: FramePrompts, progress: Progress) -> MaskLogits | None:
        predictor = self._ensure_predictor(progress)
        mask = select_object(predictor, frame_prompts, OBJECT_INDEX)
        if mask and not frame_prompts.get_enclosures(OBJECT_INDEX):
            refined_mask = refine_mask(predictor, frame_prompts.frame_index, mask)
            if compute_iou(mask, refined_mask) > MIN_REFINEMENT_IOU:
                disagreement = frame_prompts.measure_disagreement(OBJECT_INDEX, mask)
                refined_disagreement = frame_prompts.measure_disagreement(OBJECT_INDEX, refined_mask)
                if refined_disagreement <= disagreement + MAX_EXTRA_DISAGREEMENT_FRACTION:
                    return refined_mask
        return mask

    def correct_mask(
        self, frame_prompts: FramePrompts, tracked_mask: MaskLogits, progress: Progress
    ) -> MaskLogits | None:
        return correct_mask(self._ensure_predictor(progress), frame_prompts, OBJECT_INDEX, tracked_mask)

    def create_propagator(
        self, keyframe: Keyframe, direction: int, state: Arrays, progress: Progress
    ) -> LearnedPropagator:
        predictor = self._ensure_predictor(progress)
        return LearnedPropagator(predictor, self._preset, self._executor, keyframe, direction, state)
