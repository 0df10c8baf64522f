"""Inference with SAM 2 on regions of interest of a shot."""

from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Floats, Mask
from ...core.concurrency import memoize
from ...core.geometry import get_size, resize_image
from ...core.mask_logits import MAX_LOGIT, MaskLogits
from ...models.sam2.model import DecoderOutput, ImageFeatures, Memory, Sam2Model, subsample_memory
from ...models.sam2.token_grid import TILE_PIXELS
from ..tracker import Keyframe
from ..unique_frames import UniqueFrames
from .roi import Roi

MAX_CACHED_ROIS = 6  # Image features are reused by memory encoding, other objects and later strokes.
# A mask overrides the network's choice if its IoU with the flow-warped mask is above the first value, and
# exceeds that of the network's choice by the second.
MIN_OVERRIDE_IOU = 0.8
MIN_OVERRIDE_IOU_GAIN = 0.12
MIN_DECIDED_LOGIT = 2.0
MEMORY_LOGIT_SCALE = 1.0


class MaskPrediction(NamedTuple):
    """The result of one run of the network. `mask` is None if the object is absent."""

    roi: Roi
    mask: MaskLogits | None
    pointer: Floats
    confidence: float  # the IoU that the network predicts for its mask
    ambiguity: float = 0.0  # 1 - IoU of the mask and the candidates, on average

    def estimate_uncertainty(self) -> float:
        """Return how likely the mask is to be damaged, from 0 to 1.

        A part that is about to be lost has logits near 0, and is missing from some of the candidates.
        """
        if self.mask is None:
            return 0.0
        logits = self.mask.logits[self.mask.logits > -MIN_DECIDED_LOGIT]
        undecided_fraction = float(np.mean(logits < MIN_DECIDED_LOGIT))
        return (1 - self.confidence + self.ambiguity + undecided_fraction) / 3


class MaskPredictor:
    def __init__(self, model: Sam2Model, unique_frames: UniqueFrames) -> None:
        self.model, self.unique_frames = model, unique_frames
        self.get_image_features = memoize(self._compute_image_features, MAX_CACHED_ROIS)

    def _compute_image_features(self, frame: int, roi: Roi) -> ImageFeatures:
        crop = self.unique_frames.read_image(frame)[roi.box.slices]
        return self.model.encode_image(resize_image(crop, roi.grid.size), roi.grid)

    def predict_mask(
        self,
        frame: int,
        roi: Roi,
        memories: list[tuple[Memory, int]],
        pointers: list[tuple[Floats, int]],
        expected_mask: MaskLogits | None = None,
    ) -> MaskPrediction:
        """Predict the object in `roi` from `memories` and object `pointers`, each paired with its age."""
        features = self.get_image_features(frame, roi)
        output = self.model.decode_masks(features, self.model.attend_to_memory(features, memories, pointers))
        mask_size = get_size(output.masks[0])
        expected_foreground = expected_mask.resample_to(roi.box, mask_size) > 0 if expected_mask else None
        mask_index = select_mask_index(output, expected_foreground)
        mask = create_roi_mask(output.masks[mask_index], roi) if output.presence_logit > 0 else None
        ambiguity = float(1 - _compute_candidate_ious(output, output.masks[mask_index] > 0)[1:].mean())
        return MaskPrediction(
            roi, mask, output.pointers[mask_index], float(output.ious[mask_index]), ambiguity
        )

    def encode_keyframe(self, keyframe: Keyframe, roi: Roi) -> Memory:
        return self.encode_memory(keyframe.frame, roi, keyframe.mask)

    def encode_memory(self, frame: int, roi: Roi, mask: MaskLogits, pointer: Floats | None = None) -> Memory:
        """Encode `mask` as a memory. Without a `pointer`, it is binarized and treated as a user's mask."""
        features, size = self.get_image_features(frame, roi), roi.grid.size
        logits = mask.resample_to(roi.box, size)
        if pointer is None:
            coverage = (logits > 0).astype(np.float32)
            pointer = self.model.compute_object_pointer(features, logits > 0)
        else:
            coverage = 1 / (1 + cv2.exp(-MEMORY_LOGIT_SCALE * logits))
        # Far from the object, one token in four is sufficient.
        object_tiles = (
            (logits > 0).reshape(size[1] // TILE_PIXELS, TILE_PIXELS, -1, TILE_PIXELS).any(axis=(1, 3))
        )
        kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        nearby_tiles = cv2.dilate(object_tiles.view(np.uint8), kernel) > 0
        is_full_resolution = nearby_tiles.repeat(2, 0).repeat(2, 1).ravel()[roi.grid.token_order[::4]]
        return subsample_memory(self.model.encode_memory(features, coverage, pointer), is_full_resolution)


def select_mask_index(output: DecoderOutput, expected_foreground: Mask | None) -> int:
    """Return the index of the network's best mask, or of a clearly better match to `expected_foreground`.

    The network may suddenly prefer a part to the whole, such as a cart without its driver.
    """
    if expected_foreground is None:
        return output.best_index
    ious = _compute_candidate_ious(output, expected_foreground)
    closest_index = 1 + int(ious[1:].argmax())
    min_iou = max(MIN_OVERRIDE_IOU, ious[output.best_index] + MIN_OVERRIDE_IOU_GAIN)
    return closest_index if ious[closest_index] > min_iou else output.best_index


def _compute_candidate_ious(output: DecoderOutput, foreground: Mask) -> Floats:
    masks = output.masks > 0
    return (masks & foreground).sum(axis=(1, 2)) / (masks | foreground).sum(axis=(1, 2)).clip(1)


def upsample_logits(logits: Floats) -> Floats:
    """Upsample `logits` by 2, then clip them to `MAX_LOGIT`. Clipping first would move the zero crossing."""
    return cv2.resize(logits, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC).clip(-MAX_LOGIT, MAX_LOGIT)


def create_roi_mask(decoder_logits: Floats, roi: Roi) -> MaskLogits | None:
    """Return `decoder_logits` as a mask over `roi`, or None if it is empty."""
    logits = upsample_logits(decoder_logits)
    return MaskLogits(roi.box, logits) if logits.max() > 0 else None
