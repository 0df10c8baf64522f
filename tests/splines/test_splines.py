import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import compute_iou
from vidseg.splines.bezier import convert_to_complex, sample_spline
from vidseg.splines.fitting import fit_shapes
from vidseg.splines.shapes import Shapes


def create_empty_matte():
    return np.zeros((160, 240), np.uint8)


def create_square_matte(x):
    return cv2.rectangle(create_empty_matte(), (x, 40), (x + 70, 110), 255, -1)


def fit_mattes(mattes, tolerance=1.5) -> Shapes:
    return fit_shapes("object", mattes.__getitem__, range(len(mattes)), tolerance=tolerance)


def rasterize_shapes(shapes: Shapes, frame):
    """Return the mask of `shapes` on `frame`, supersampled by 4."""
    image = np.zeros((640, 960), np.uint8)
    for layer in shapes.layers:
        if any(first <= frame <= last for first, last in layer.frame_ranges):
            keyframe_points = np.array([keyframe.points for keyframe in layer.keyframes])
            position = np.interp(
                frame, [keyframe.frame for keyframe in layer.keyframes], range(len(keyframe_points))
            )
            previous_points, next_points = keyframe_points[[int(position), int(np.ceil(position))]]
            points = previous_points + position % 1 * (next_points - previous_points)
            polygon = sample_spline(convert_to_complex(points[:, :6].reshape(-1, 3, 2)), 0.5)
            cv2.fillPoly(image, [np.rint(4 * polygon - 0.5).astype(np.int32)], 0 if layer.is_hole else 255)
    return cv2.resize(image, (240, 160), interpolation=cv2.INTER_AREA) > 127


def test_square_at_constant_velocity_has_four_corners_and_two_keyframes():
    (layer,) = fit_mattes([create_square_matte(20 + 4 * frame) for frame in range(20)]).layers
    assert [keyframe.frame for keyframe in layer.keyframes] == [0, 19]
    assert layer.corner_flags == [True] * 4
    first_points, last_points = (np.array(keyframe.points) for keyframe in layer.keyframes)
    np.testing.assert_allclose((last_points - first_points)[:, 2:4], [(76, 0)] * 4, atol=1.5)
    assert not first_points[:, 6].any()


def test_direction_reversal_creates_keyframe():
    (layer,) = fit_mattes([create_square_matte(100 - 6 * abs(frame - 8)) for frame in range(17)]).layers
    assert [keyframe.frame for keyframe in layer.keyframes] == [0, 8, 16]


def test_nested_and_intermittent_components_are_fitted_in_four_layers():
    mattes = [create_square_matte(20) for _ in range(10)]
    for frame, matte in enumerate(mattes):
        cv2.circle(cv2.circle(matte, (55, 75), 24, 0, -1), (55, 75), 10, 255, -1)
        if frame in (1, 2, 6, 7):
            cv2.circle(matte, (150 + 8 * frame, 50), 14, 255, -1)
    mattes[4][:] = 0
    shapes = fit_mattes(mattes)
    ious = [compute_iou(rasterize_shapes(shapes, frame), matte > 127) for frame, matte in enumerate(mattes)]
    assert min(ious) > 0.93
    assert len(shapes.layers) == 4
    assert [layer.is_hole for layer in shapes.layers].count(True) == 1


def test_feather_width_matches_edge_blur():
    matte = cv2.GaussianBlur(cv2.circle(create_empty_matte(), (120, 80), 50, 255, -1), (0, 0), 4)
    (layer,) = fit_mattes([matte]).layers
    points = np.array(layer.keyframes[0].points)
    radii, feathers = np.hypot(*(points[:, 2:4] - (120.5, 80.5)).T), points[:, 6]
    np.testing.assert_allclose(feathers, 14, atol=2.5)
    np.testing.assert_allclose(radii + feathers / 2, 50, atol=1)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 1.0, 3.0]))
def test_splines_match_random_mattes_within_tolerance(seed, tolerance):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(160, 260)), (0, 0), 14)
    mattes = [(noise[:, 5 * frame :][:, :240] > noise.mean()).astype(np.uint8) * 255 for frame in range(4)]
    shapes = fit_mattes(mattes, tolerance)
    for frame, matte in enumerate(mattes):
        iou = compute_iou(rasterize_shapes(shapes, frame), matte > 127)
        assert iou == pytest.approx(1, abs=0.025 + 0.025 * tolerance)
