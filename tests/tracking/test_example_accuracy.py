"""Accuracy on the rendered example shot, whose ground truth is exact."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import vidseg
from synthetic import compute_iou

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
FRAMES = range(1, 34)


def get_truth_path(frame):
    return EXAMPLES_DIRECTORY / "truth" / f"truth.{frame:04d}.png"


# Each bound is about 0.01 (mean) or 0.02 (worst frame) under the measured IoU: processors round differently.
@pytest.mark.parametrize(
    ("method", "quality", "prompt_type", "min_mean_iou", "min_frame_iou"),
    [
        ("learned", "standard", "stroke", 0.936, 0.895),
        ("learned", "standard", "mask", 0.948, 0.92),
        ("learned", "draft", "mask", 0.923, 0.854),
        ("classic", "standard", "mask", 0.875, 0.82),
    ],
)
def test_example_mattes_match_ground_truth(
    tmp_path, method, quality, prompt_type, min_mean_iou, min_frame_iou
):
    strokes = vidseg.read_strokes(EXAMPLES_DIRECTORY / "strokes.json") if prompt_type == "stroke" else []
    masks = [vidseg.MaskKey(1, get_truth_path(1), "tractor")] if prompt_type == "mask" else []
    settings = vidseg.TrackSettings(method, quality)
    results = vidseg.segment(EXAMPLES_DIRECTORY / "shot.mp4", tmp_path, strokes, masks, settings=settings)
    ious = [
        compute_iou(
            cv2.imread(str(results.matte_path("tractor", frame)), cv2.IMREAD_GRAYSCALE) > 127,
            cv2.imread(str(get_truth_path(frame)), cv2.IMREAD_GRAYSCALE) > 0,
        )
        for frame in FRAMES
    ]
    assert np.mean(ious) >= min_mean_iou
    assert min(ious) >= min_frame_iou
