import numpy as np
import pytest
from vidseg.core.geometry import Box
from vidseg.tracking.learned.corrections import remove_negative_components

LARGE_COMPONENT = np.s_[10:70, 10:50]
SMALL_COMPONENT = np.s_[20:40, 70:90]


@pytest.mark.parametrize(
    ("positive_points", "negative_points", "is_removed"),
    [
        ([], [(79, 25), (80, 30)], True),
        ([], [(71, 25), (71, 30)], False),  # along the component's border
        ([(72, 22)], [(80, 30)], False),  # the component also has a positive point
        ([], [(30, 40)], False),  # the largest component is never removed
    ],
)
def test_negative_stroke_through_component_centre_removes_component(
    positive_points, negative_points, is_removed
):
    logits = np.full((80, 100), -5, np.float32)
    logits[LARGE_COMPONENT] = logits[SMALL_COMPONENT] = 5
    positive_points = np.array(positive_points, int).reshape(-1, 2)
    negative_points = np.array(negative_points, int).reshape(-1, 2)
    foreground = remove_negative_components(logits, Box(0, 0, 100, 80), positive_points, negative_points) > 0
    assert foreground[LARGE_COMPONENT].all()
    assert foreground[SMALL_COMPONENT].mean() == (0 if is_removed else 1)
