import cv2
import numpy as np
import pytest
from synthetic import create_texture, make_shot
from vidseg.motion.camera import detect_sift_features, estimate_camera_motion
from vidseg.motion.flow import check_flow_consistency, compute_flow
from vidseg.motion.scene_cuts import is_scene_cut
from vidseg.motion.trajectories import FlowField, track_points

TEXTURE = create_texture(np.random.default_rng(0), (320, 240), (120, 120, 120), 40)
IMAGE = TEXTURE.clip(0, 255).astype(np.uint8)
GREY_IMAGE = IMAGE[..., 0].copy()


def test_flow_recovers_translation_and_is_inconsistent_out_of_bounds():
    shifted = np.roll(GREY_IMAGE, 5, axis=1)
    forward, backward = compute_flow(GREY_IMAGE, shifted), compute_flow(shifted, GREY_IMAGE)
    np.testing.assert_allclose(np.median(forward, axis=(0, 1)), (5, 0), atol=0.1)
    is_consistent = check_flow_consistency(forward, backward)
    assert is_consistent[10:-10, 10:-20].mean() > 0.98
    assert not is_consistent[:, -2:].any()


def test_camera_motion_recovers_rotation_and_scale():
    expected = cv2.getRotationMatrix2D((160, 120), 6, 1.05)
    warped = cv2.warpAffine(GREY_IMAGE, expected, (320, 240))
    estimated = estimate_camera_motion(detect_sift_features(GREY_IMAGE), detect_sift_features(warped))
    np.testing.assert_allclose(estimated @ (100, 80, 1), expected @ (100, 80, 1), atol=1)


@pytest.mark.parametrize(
    ("next_image", "expected"),
    [
        (np.roll(IMAGE, 70, axis=1), False),
        (cv2.add(IMAGE, (70, 70, 70, 0)), False),
        (make_shot(frame_count=1, size=(320, 240), seed=4).images[0], True),
    ],
    ids=["pan", "flash", "cut"],
)
def test_scene_cut_is_distinguished_from_pan_and_flash(next_image, expected):
    assert is_scene_cut(IMAGE, next_image) == expected


def test_trajectories_follow_flow_and_have_low_affinity_at_motion_boundary():
    flow = np.zeros((240, 320, 2), np.float32)
    flow[:120, :, 0] = 3
    trajectories = track_points([(IMAGE, FlowField(flow, np.ones((240, 320), bool)))] * 4, 8)
    first, last = trajectories.steps[0], trajectories.steps[-1]
    _, first_indices, last_indices = np.intersect1d(first.ids, last.ids, return_indices=True)
    is_moving = first.positions[:, 1] < 120
    displacements = last.positions[last_indices] - first.positions[first_indices]
    np.testing.assert_allclose(displacements[:, 0], 9 * is_moving[first_indices], atol=1e-3)
    assert (last.positions[:, 0][last.positions[:, 1] < 120] < 8).any()  # Vacated cells get new points.
    is_initial_pair = (trajectories.pairs < len(is_moving)).all(axis=0)
    pairs, affinities = trajectories.pairs[:, is_initial_pair], trajectories.affinities[is_initial_pair]
    crosses_boundary = is_moving[pairs[0]] != is_moving[pairs[1]]
    assert affinities[crosses_boundary].max() < 0.01 < np.median(affinities[~crosses_boundary])
