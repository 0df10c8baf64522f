import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vidseg.regions.mode_filter import apply_mode_filter


def create_split_labels():
    """Return a 20x6 map with label 1 on the left half and label 2 on the right half."""
    return np.tile(np.repeat([1, 2], 10), (6, 1))


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_result_matches_argmax_of_per_label_gaussian_blurs(seed):
    rng = np.random.default_rng(seed)
    labels = np.kron(rng.choice([3, 700, 65_000], (6, 9)), np.ones((3, 3), int))
    unique_labels = np.unique(labels)
    weights = [
        cv2.GaussianBlur(np.float32(labels == label), (7, 7), 1.2, borderType=cv2.BORDER_REPLICATE)
        for label in unique_labels
    ]
    second_weight, best_weight = np.sort(weights, axis=0)[-2:]
    is_unambiguous = best_weight - second_weight > 0.05
    expected = unique_labels[np.argmax(weights, axis=0)]
    result = apply_mode_filter([labels], (27, 18), 1.2)
    assert np.array_equal(result.labels[is_unambiguous], expected[is_unambiguous])


@pytest.mark.parametrize("scale", [2, 4.5, 8])
def test_border_distance_is_accurate_near_straight_border(scale):
    result = apply_mode_filter([create_split_labels()], (round(20 * scale), round(6 * scale)), 1.1)
    signed_distance = np.arange(20 * scale) + 0.5 - 10 * scale
    is_near = np.abs(signed_distance) < scale / 2
    assert (result.labels == np.where(signed_distance < 0, 1, 2)).all()
    assert (result.labels + result.second_labels == 3)[:, is_near].all()
    np.testing.assert_allclose(
        result.border_distance[3, is_near], np.abs(signed_distance[is_near]), rtol=0.15
    )


def test_border_aligns_with_edge_of_guide_image():
    guide = np.zeros((24, 80, 3), np.uint8)
    guide[:, 41:, 2] = 200
    result = apply_mode_filter([create_split_labels()], (80, 24), 0.9, guide=guide)
    assert ((result.labels == 2) == (guide[..., 2] > 0)).all()


def test_two_adjacent_frames_outweigh_current_frame():
    current_labels, adjacent_labels = np.zeros((9, 9), int), np.full((9, 9), 5)
    label_maps = [current_labels, adjacent_labels, adjacent_labels]
    assert (apply_mode_filter(label_maps, (9, 9), 0.65, weights=(1, 0.6, 0.6)).labels == 5).all()
