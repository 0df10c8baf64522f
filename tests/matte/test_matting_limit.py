import numpy as np
import pytest
from vidseg.core.geometry import Box
from vidseg.core.mask_logits import MaskLogits
from vidseg.matte.matting_limit import compute_matting_weights

BOX = Box(0, 0, 200, 100)
DISTANCE = np.tile(99.5 - np.arange(200, dtype=np.float32), (100, 1))  # The object is the left half.


@pytest.mark.parametrize(
    ("slope", "has_band", "expected_weight"), [(2.0, False, 0), (0.2, False, 1), (2.0, True, 1)]
)
def test_matting_reaches_far_only_at_uncertain_outline_or_in_band(slope, has_band, expected_weight):
    mask, hard_alpha = MaskLogits(BOX, (slope * DISTANCE).clip(-8, 8)), np.float32(DISTANCE > 0)
    weights = compute_matting_weights(mask, BOX, hard_alpha, 1.0, abs(DISTANCE) < 30 if has_band else None)
    assert (weights[:, 98:102] == 1).all()
    assert (weights[:, [85, 115]] == expected_weight).all()
