import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from vidseg.styles.painterly.brush import (
    CONTROL_POINT_COUNT,
    MIN_TRANSMITTANCE,
    evaluate_splines,
    paint_strokes,
)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([1.0, 2.0]))
def test_batched_painting_matches_sequential_painting(seed, pixel_aspect):
    """Skipping occluded pixels must not change the result. Some strokes lie outside the image."""
    rng, stroke_count = np.random.default_rng(seed), 120
    point_offsets = rng.normal(0, 4, (stroke_count, CONTROL_POINT_COUNT, 2)).cumsum(axis=1)
    paths = evaluate_splines(np.float32(rng.uniform(-30, 90, (stroke_count, 1, 2)) + point_offsets))
    radii = np.float32(rng.uniform(1, 14, stroke_count))
    colours = rng.random((stroke_count, 3), np.float32)
    opacities = np.float32(rng.choice([0.3, 1, 1], stroke_count))
    texture_offsets = rng.random((stroke_count, 2), np.float32)
    stroke_arrays = [paths, radii, colours, opacities, texture_offsets]
    batched, sequential = np.full((2, 43, 61, 3), 0.5, np.float32)
    paint_strokes(batched, *stroke_arrays, 0.5, pixel_aspect)
    for index in range(stroke_count):
        paint_strokes(sequential, *(array[index : index + 1] for array in stroke_arrays), 0.5, pixel_aspect)
    assert np.abs(batched - 0.5).mean() > 0.1
    np.testing.assert_allclose(batched, sequential, atol=1.5 * MIN_TRANSMITTANCE)
