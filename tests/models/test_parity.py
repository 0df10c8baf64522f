"""Parity of the ONNX graphs with the `transformers` model, on the same weights and images."""

import cv2
import numpy as np
import pytest
from synthetic import make_shot
from vidseg.models.model_spec import SAM2_TINY
from vidseg.models.sam2.encoder_graph import PIXEL_MEAN, PIXEL_STD
from vidseg.models.sam2.model import (
    BOX_END,
    BOX_START,
    CONDITIONING_AGE,
    NEGATIVE_POINT,
    POSITIVE_POINT,
    Sam2Model,
)
from vidseg.models.sam2.token_grid import get_grid
from vidseg.models.weights import fetch_weights

torch = pytest.importorskip("torch", reason="the reference model needs the `reference` dependency group")
transformers = pytest.importorskip("transformers")

IMAGE_SIZE_PIXELS = 448
GRID = get_grid(14, 14)


@pytest.fixture(scope="module")
def models():
    config = transformers.Sam2VideoConfig.from_pretrained(SAM2_TINY.repository, revision=SAM2_TINY.revision)
    config.image_size = config.prompt_encoder_config.image_size = IMAGE_SIZE_PIXELS
    config.vision_config.backbone_feature_sizes = [[IMAGE_SIZE_PIXELS // stride] * 2 for stride in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [IMAGE_SIZE_PIXELS // 16] * 2
    reference = transformers.Sam2VideoModel.from_pretrained(
        SAM2_TINY.repository, revision=SAM2_TINY.revision, config=config
    )
    weights_path = fetch_weights()
    return (
        reference.eval(),
        Sam2Model(SAM2_TINY, weights_path, "cpu", allow_quantization=False),
        Sam2Model(SAM2_TINY, weights_path, "cpu"),
    )


@pytest.fixture(scope="module")
def shot():
    # With fewer frames, the reference model would scale the pointers' ages differently.
    return make_shot(frame_count=16, size=(IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS), speed=12)


def create_reference_session(shot):
    video = torch.from_numpy((np.stack(shot.images) - PIXEL_MEAN) / PIXEL_STD).permute(0, 3, 1, 2)
    session = transformers.Sam2VideoInferenceSession(
        video=video, video_height=IMAGE_SIZE_PIXELS, video_width=IMAGE_SIZE_PIXELS, dtype=torch.float32
    )
    session.obj_with_new_inputs = [1]
    return session, session.obj_id_to_idx(1)


def track_object(model, shot):
    """Yield the mask logits of frames 1 and 2 from the mask of frame 0, by SAM 2's standard procedure."""
    features = model.encode_image(shot.images[0], GRID)
    mask = shot.labels[0] == 1
    pointer = model.compute_object_pointer(features, mask)
    memory_bank = [model.encode_memory(features, mask.astype(np.float32), pointer)]
    for frame in (1, 2):
        features = model.encode_image(shot.images[frame], GRID)
        memories = [
            (memory, frame - index if index else CONDITIONING_AGE) for index, memory in enumerate(memory_bank)
        ]
        pointers = [(memory.pointer, frame - index) for index, memory in enumerate(memory_bank)]
        output = model.decode_masks(features, model.attend_to_memory(features, memories, pointers))
        logits = output.masks[output.best_index]
        yield logits
        coverage = 1 / (1 + np.exp(-cv2.resize(logits, GRID.size)))
        memory_bank.append(model.encode_memory(features, coverage, output.pointers[output.best_index]))


def test_tracking_matches_reference_model(models, shot):
    reference, float_model, quantized_model = models
    session, object_index = create_reference_session(shot)
    session.add_mask_inputs(object_index, 0, torch.from_numpy(shot.labels[0]).float()[None, None])
    with torch.inference_mode():
        reference_logits = [
            reference(session, frame_idx=frame).pred_masks[0, 0].numpy() for frame in range(3)
        ]
    for expected, float_logits, quantized_logits in zip(
        reference_logits[1:],
        track_object(float_model, shot),
        track_object(quantized_model, shot),
        strict=True,
    ):
        assert (expected > 0).sum() > 500
        # The reference model stores its memories as bfloat16.
        np.testing.assert_allclose(float_logits, expected, rtol=0.004, atol=0.05)
        assert ((quantized_logits > 0) != (expected > 0)).sum() < 0.01 * (expected > 0).sum()


def test_point_and_box_prompts_match_reference_model(models, shot):
    reference, float_model, _ = models
    x, y, width, height = cv2.boundingRect(shot.labels[0])
    points = [(x, y), (x + width, y + height), (x + width // 2, y + height // 2), (20, 30)]
    labels = [BOX_START, BOX_END, POSITIVE_POINT, NEGATIVE_POINT]
    session, object_index = create_reference_session(shot)
    prompt = {"point_coords": torch.tensor([[points]]).float(), "point_labels": torch.tensor([[labels]])}
    session.add_point_inputs(object_index, 0, prompt)
    with torch.inference_mode():
        expected = reference(session, frame_idx=0).pred_masks[0, 0].numpy()
    features = float_model.encode_image(shot.images[0], GRID)
    normalized_points = [
        ((x + 0.5) / IMAGE_SIZE_PIXELS, (y + 0.5) / IMAGE_SIZE_PIXELS, label)
        for (x, y), label in zip(points, labels, strict=True)
    ]
    output = float_model.decode_masks(
        features, float_model.add_no_memory_embedding(features), normalized_points
    )
    np.testing.assert_allclose(output.masks[0], expected, atol=0.02)
