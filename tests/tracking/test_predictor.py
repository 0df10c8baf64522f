import numpy as np
import pytest
from vidseg.models.sam2.model import DecoderOutput
from vidseg.tracking.learned.predictor import select_mask_index

COLUMN_INDICES = np.tile(np.arange(100), (4, 1))


@pytest.mark.parametrize(
    ("mask_widths", "warped_width", "expected_index"),
    [
        ((90, 40, 60), 88, 1),  # the network's best mask lacks a third of the warped mask
        ((90, 40, 60), 62, 3),
        ((66, 40, 60), 66, 3),  # flow is too imprecise to decide small differences
        ((50, 10, 20), 90, 3),  # flow is unreliable when no mask matches it
        ((90, 40, 60), 0, 3),
    ],
)
def test_warped_mask_overrides_network_only_for_clear_match(mask_widths, warped_width, expected_index):
    logits = np.stack([width - 0.5 - COLUMN_INDICES for width in (0, *mask_widths)])
    output = DecoderOutput(logits, np.array([1, 0.7, 0.85, 0.95]), np.zeros((4, 256)), 5.0)
    assert select_mask_index(output, warped_width > COLUMN_INDICES) == expected_index
