"""The learned method keeps its object among similar ones, across cuts, and at any size and speed."""

import cv2
import numpy as np
import pytest
from synthetic import Shot, compute_iou, create_texture, make_shot
from vidseg import MaskKey, Stroke, segment
from vidseg.core.mask_logits import MaskLogits
from vidseg.media.image_files import read_indexed, write_grey
from vidseg.tracking.learned.flow_consistency import Expectation, remove_distractors, restore_dropped_parts
from vidseg.tracking.learned.markers import select_marker

OBJECT = np.s_[40:80, 40:80]


def create_mask(*regions):
    mask = np.zeros((120, 200), bool)
    for region in regions:
        mask[region] = True
    return MaskLogits.from_mask(mask)


@pytest.mark.parametrize(
    ("addition", "is_emerging", "expected_area"),
    [
        (np.s_[40:80, 100:140], False, 1600),  # detached
        (np.s_[40:80, 80:120], False, 1600),  # attached
        (np.s_[40:80, 100:140], True, 3200),
        (np.s_[40:80, 80:120], True, 3200),
        (np.s_[40:50, 80:90], False, 1700),  # a small attached part
    ],
)
def test_addition_is_removed_if_it_was_visible_background(addition, is_emerging, expected_area):
    expectation = Expectation(create_mask(OBJECT), create_mask(addition) if is_emerging else None)
    assert (
        remove_distractors(create_mask(OBJECT, addition), expectation, 1600).compute_area() == expected_area
    )


@pytest.mark.parametrize("is_flow_verified", [True, False])
def test_prediction_that_contradicts_verified_flow_is_replaced(is_flow_verified):
    shifted = np.s_[40:80, 62:102]
    expectation = Expectation(create_mask(OBJECT), create_mask(np.s_[:2, :2] if is_flow_verified else OBJECT))
    image = create_texture(np.random.default_rng(0), (200, 120), (120, 120, 120)).astype(np.uint8)
    mask = restore_dropped_parts(create_mask(shifted), expectation, image)
    assert mask.compute_bounding_box() == ((46, 40, 80, 80) if is_flow_verified else (62, 40, 102, 80))


@pytest.mark.parametrize(
    ("part_type", "expected_area"), [("visible", 1900), ("occluded", 1600), ("plain", 1600)]
)
def test_dropped_part_is_restored_only_if_flow_verifies_it(part_type, expected_area):
    part = np.s_[40:60, 80:95]
    image = create_texture(np.random.default_rng(0), (200, 120), (120, 120, 120)).astype(np.uint8)
    if part_type == "plain":
        image[35:65, 78:105] = 120
    unexplained = create_mask(part if part_type == "occluded" else np.s_[:2, :2])
    expectation = Expectation(create_mask(OBJECT, part), unexplained)
    assert restore_dropped_parts(create_mask(OBJECT), expectation, image).compute_area() == expected_area


def test_texture_is_not_selected_as_marker():
    image = create_texture(np.random.default_rng(0), (854, 480), (120, 120, 120), 50, 1).clip(0, 255)
    points = np.random.default_rng(1).integers(0, 480, (100, 1, 2))
    assert not any(select_marker(image.astype(np.uint8), point) for point in points)


@pytest.mark.parametrize(("radius", "speed", "min_iou"), [(2, 3, 0.5), (10, 45, 0.85)])
def test_click_tracks_tiny_marker_and_fast_ball(tmp_path, radius, speed, min_iou):
    background = create_texture(np.random.default_rng(0), (854, 480), (70, 120, 110)).clip(0, 255)
    masks = [
        cv2.circle(np.zeros((480, 854), np.uint8), (100 + speed * x, 200), radius, 1, -1) for x in range(4)
    ]
    images = [np.where(mask[..., None], (250, 60, 40), background).astype(np.uint8) for mask in masks]
    clip = Shot(images, masks, []).write_sequence(tmp_path / "plate")
    results = segment(clip, tmp_path / "out", [Stroke(1, "ball", [(100.5 / 854, 200.5 / 480)])])
    for frame, mask in enumerate(masks, 1):
        assert compute_iou(read_indexed(results.labels_path(frame)), mask) > min_iou


def test_object_of_same_shape_after_cut_is_not_selected(tmp_path):
    shot, other_shot = make_shot(2), make_shot(2, seed=9)
    shot.images += [np.ascontiguousarray(image[::-1, :, [2, 0, 1]]) for image in other_shot.images]
    clip = shot.write_sequence(tmp_path / "plate")
    results = segment(clip, tmp_path / "out", [Stroke(1, "ball", shot.get_stroke_points())])
    assert [read_indexed(results.labels_path(frame)).any() for frame in range(1, 5)] == [
        True,
        True,
        False,
        False,
    ]


def test_part_that_emerges_from_occlusion_is_not_removed_as_distractor(tmp_path, footage_directory):
    shot_directory = footage_directory / "shots/davis/dogs-jump"
    truths = [read_indexed(path) == 3 for path in sorted((shot_directory / "truth").glob("*.png"))]
    write_grey(tmp_path / "key.png", truths[0] * np.uint8(255))
    keys = [MaskKey(0, tmp_path / "key.png")]
    results = segment(shot_directory / "frames", tmp_path / "out", masks=keys, frames=range(18, 19))
    assert compute_iou(read_indexed(results.labels_path(18)), truths[18]) > 0.9
