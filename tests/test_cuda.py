"""Each method on an NVIDIA GPU, compared with the ground truth and the CPU. Skipped without a GPU."""

import numpy as np
import pytest
from synthetic import compute_iou, make_shot
from vidseg import Resources, Stroke, TrackSettings, segment
from vidseg.core.device import check_cuda
from vidseg.media.image_files import read_indexed
from vidseg.models import onnx_runtime
from vidseg.models.model_spec import SAM2_TINY
from vidseg.models.sam2.model import CONDITIONING_AGE, Sam2Model
from vidseg.models.sam2.token_grid import get_grid
from vidseg.models.weights import fetch_weights

needs_cupy = pytest.mark.skipif(bool(check_cuda()), reason="needs CuPy and a GPU")
needs_cuda_provider = pytest.mark.skipif(
    onnx_runtime.CUDA not in onnx_runtime.list_providers("auto"), reason="needs onnxruntime-gpu and a GPU"
)


@pytest.mark.parametrize(
    "method", [pytest.param("classic", marks=needs_cupy), pytest.param("learned", marks=needs_cuda_provider)]
)
def test_cuda_labels_match_ground_truth_and_cpu(tmp_path, method):
    shot, notes = make_shot(frame_count=14, size=(320, 240)), []
    clip, strokes = shot.write_sequence(tmp_path / "plate"), [Stroke(5, "ball", shot.get_stroke_points(4))]
    cpu_results, cuda_results = (
        segment(
            clip,
            tmp_path / device,
            strokes,
            settings=TrackSettings(method),
            resources=Resources(device),
            progress=lambda event: notes.append(event.note or ""),
        )
        for device in ("cpu", "cuda")
    )
    assert any(note.endswith("runs on CUDA") for note in notes)
    for frame, expected in enumerate(shot.labels, 1):
        cuda_labels = read_indexed(cuda_results.labels_path(frame))
        assert compute_iou(cuda_labels, expected) > 0.9
        assert compute_iou(cuda_labels, read_indexed(cpu_results.labels_path(frame))) > 0.97


@needs_cuda_provider
def test_cuda_mask_logits_match_cpu():
    grid = get_grid(14, 10)
    shot = make_shot(frame_count=2, size=grid.size, speed=12)

    def predict_logits(device):
        model = Sam2Model(SAM2_TINY, fetch_weights(), device, allow_quantization=False)
        first_features, second_features = (model.encode_image(image, grid) for image in shot.images)
        mask = shot.labels[0] == 1
        pointer = model.compute_object_pointer(first_features, mask)
        memory = model.encode_memory(first_features, mask.astype(np.float32), pointer)
        conditioned = model.attend_to_memory(
            second_features, [(memory, CONDITIONING_AGE)], [(memory.pointer, 1)]
        )
        return model.decode_masks(second_features, conditioned).masks

    assert np.abs(predict_logits("cpu") - predict_logits("cuda")).mean() < 0.02
