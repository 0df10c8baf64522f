import cv2
import numpy as np
import pytest
from vidseg import EdgeSettings, InputError, Stroke
from vidseg.core.geometry import Box
from vidseg.core.mask_logits import FrameMasks, MaskLogits
from vidseg.matte.refiner import MatteRefiner
from vidseg.tracking.matte_edits import MatteEdits
from vidseg.tracking.prompts import FramePrompts, Prompt

PLATE_BOX = Box(0, 0, 320, 240)
DISTANCE = (60 - np.hypot(*np.mgrid[-120:120, -160:160])).astype(np.float32)
TRUE_ALPHA = cv2.GaussianBlur((DISTANCE + 0.5).clip(0, 1), (0, 0), 3)
IMAGE = (TRUE_ALPHA[..., None] * (200, -50, -120) + (30, 110, 160)).astype(np.uint8)
STROKE = Stroke(1, "head", ((0.4, 0.28), (0.6, 0.28)), 0.08, "soft_edge")


def compute_alpha(band, **settings):
    masks = FrameMasks({1: MaskLogits(PLATE_BOX, DISTANCE.clip(-8, 8))})
    if band is not None:
        masks.soft_bands[1] = MaskLogits.from_mask(band)
    refiner = MatteRefiner(lambda _: IMAGE, lambda _: None, frozenset(), EdgeSettings(**settings), {}, True)
    return refiner.compute_mattes(1, dict.fromkeys(range(3), masks))[1] / 255


@pytest.mark.parametrize("reduce_chatter", [0, 0.5])
def test_clean_object_is_matted_only_within_band(reduce_chatter):
    band = Prompt(0, 1, stroke=STROKE).rasterize_area(PLATE_BOX.size)
    clean, banded = (compute_alpha(area, reduce_chatter=reduce_chatter) for area in (None, band))
    assert np.array_equal(banded[~band], clean[~band])
    assert np.abs(banded - TRUE_ALPHA)[band].sum() < 0.5 * np.abs(clean - TRUE_ALPHA)[band].sum()


def test_band_far_from_object_changes_nothing():
    band = np.zeros(DISTANCE.shape, bool)
    band[:8, :8] = True
    assert np.array_equal(compute_alpha(band), compute_alpha(None))


def test_soft_edge_stroke_is_neither_tracked_nor_paint():
    prompts = FramePrompts([Prompt(0, 1, stroke=STROKE, source_frame=1)], {1: False}, PLATE_BOX)
    assert not prompts.is_keyframe
    assert not MatteEdits(prompts, 1).apply_to({1: np.zeros((240, 320), np.uint16)})[1].any()


def test_soft_edge_stroke_has_default_radius_and_rejects_background():
    assert Stroke(1, "head", ((0.5, 0.5),), kind="soft_edge").radius == 0.02
    with pytest.raises(InputError, match="set its object"):
        Stroke(1, "Background", ((0.5, 0.5),), kind="soft_edge")
