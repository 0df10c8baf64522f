"""The baseline trackers for the `tracking` benchmark, run unmodified in `transformers`."""

import time
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from vidseg.core.arrays import Labels
from vidseg.media.plate_factory import open_plate
from vidseg.models.model_spec import SAM2_TINY
from vidseg.models.sam2.encoder_graph import PIXEL_MEAN, PIXEL_STD

from .common import Shot

INPUT_SIZE_PIXELS = (1024, 1024)
WARM_UP_FRAMES = 8  # Until the memory bank is full, frames are faster than in the rest of a shot.
TIMED_FRAMES = 4
DEVICE_PARAMETERS = ("inference_device", "inference_state_device", "video_storage_device")


class BaselineTracker:
    """`name` is "sam" for stock SAM 2.1 tiny, or "edgetam", which has random weights and is only timed."""

    def __init__(self, name: str, device: str) -> None:
        import transformers

        if name == "sam":
            self._model = transformers.Sam2VideoModel.from_pretrained(
                SAM2_TINY.repository, revision=SAM2_TINY.revision
            )
            self._session_class = transformers.Sam2VideoInferenceSession
        else:
            # The default configuration would download these values from the Hugging Face Hub.
            arguments = {"in_chans": 3, "features_only": True, "out_indices": [0, 1, 2, 3]}
            backbone_config = transformers.TimmWrapperConfig(architecture="repvit_m1", model_args=arguments)
            vision_config = transformers.EdgeTamVisionConfig(backbone_config=backbone_config)
            video_config = transformers.EdgeTamVideoConfig(vision_config=vision_config)
            self._model = transformers.EdgeTamVideoModel(video_config)
            self._session_class = transformers.EdgeTamVideoInferenceSession
        self._model.eval().to(device)

    def track_masks(self, shot: Shot, frame_count: int | None = None) -> Iterator[tuple[Labels, float]]:
        """Track from the first frame's mask, and yield each frame's mask and inference time in seconds."""
        import torch

        frames = shot.frames[:frame_count]
        with open_plate(shot.clip) as plate:
            images = np.stack([cv2.resize(plate.read(frame), INPUT_SIZE_PIXELS) for frame in frames])
        video = torch.from_numpy((images - PIXEL_MEAN) / PIXEL_STD).permute(0, 3, 1, 2)
        first_mask = shot.read_truth(frames[0]) > 0
        height, width = first_mask.shape
        session: Any = self._session_class(
            video=video,
            video_height=height,
            video_width=width,
            dtype=torch.float32,
            **dict.fromkeys(DEVICE_PARAMETERS, self._model.device),
        )
        mask = cv2.resize(first_mask.astype(np.float32), INPUT_SIZE_PIXELS) >= 0.5
        session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.from_numpy(mask).float()[None, None])
        session.obj_with_new_inputs = [1]
        for index in range(len(frames)):
            start_time = time.perf_counter()
            with torch.inference_mode():
                logits = self._model(session, frame_idx=index).pred_masks[0, 0].cpu().numpy()
            yield cv2.resize(logits, (width, height)) > 0, time.perf_counter() - start_time

    def measure_frame_seconds(self, shot: Shot) -> float:
        """Return the median time per frame once the memory bank is full."""
        times = [seconds for _, seconds in self.track_masks(shot, WARM_UP_FRAMES + TIMED_FRAMES)]
        return float(np.median(times[-TIMED_FRAMES:]))
