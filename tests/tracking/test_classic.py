"""The classic method's energy terms, and its redetection after a scene cut."""

import cv2
import numpy as np
import pytest
import vidseg
from synthetic import COLOURS, Shot, compute_iou, create_texture, make_shot
from vidseg.core.mask_logits import MaskLogits
from vidseg.motion.flow import get_pixel_grid
from vidseg.storage.disk_cache import DiskCache
from vidseg.tracking.classic.appearance import compute_local_evidence
from vidseg.tracking.classic.descriptors import compute_match_evidence, sample_descriptors
from vidseg.tracking.classic.frame_pyramid import FramePyramid
from vidseg.tracking.classic.layer_motion import compute_layer_evidence
from vidseg.tracking.classic.motion_bias import MASK_LEAK_WEIGHT, MotionBias, create_mask_seeds

SETTINGS = vidseg.TrackSettings("classic")


def create_rectangle(rows, columns, shape=(80, 100)):
    mask = np.zeros(shape, bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


def create_image(seed, colour, size=(100, 80), contrast=22.0):
    return create_texture(np.random.default_rng(seed), size, colour, contrast).clip(0, 255).astype(np.uint8)


def track_first_mask(directory, shot):
    """Return the classic method's boolean mattes for `shot`, from the first frame's labels."""
    cv2.imwrite(str(directory / "key.png"), shot.labels[0] * 255)
    masks = [vidseg.MaskKey(1, directory / "key.png", "ball")]
    clip = shot.write_sequence(directory / "plate")
    results = vidseg.segment(clip, directory / "out", [], masks, settings=SETTINGS)
    return [
        cv2.imread(str(results.matte_path("ball", frame)), cv2.IMREAD_GRAYSCALE) > 127
        for frame in range(1, len(shot.images) + 1)
    ]


def test_match_evidence_rejects_absorbed_shadow_with_object_colour():
    foreground, shadow = create_rectangle((20, 50), (30, 70)), create_rectangle((50, 56), (30, 70))
    image = np.where((foreground | shadow)[..., None], np.uint8(40), create_image(0, (150, 128, 128)))
    evidence = compute_match_evidence(image, foreground | shadow, sample_descriptors(image, foreground), np)
    assert (evidence[shadow] < 0).mean() > 0.75
    assert (evidence[foreground] > 0).mean() > 0.95


def test_match_evidence_is_zero_without_background_samples():
    image, foreground = create_image(0, (150, 128, 128)), np.ones((80, 100), bool)
    assert not compute_match_evidence(image, foreground, sample_descriptors(image, foreground), np).any()


def test_layer_evidence_rejects_background_that_flow_moves_with_object():
    foreground, texture = create_rectangle((25, 55), (35, 65)), create_image(0, (128, 128, 128))
    background = create_image(1, (128, 128, 128))
    image = np.where(foreground[..., None], texture, background)
    previous_image = np.where(np.roll(foreground, -4, 1)[..., None], np.roll(texture, -4, 1), background)
    flow = np.where(create_rectangle((19, 61), (29, 71))[..., None], np.float32([-4, 0]), np.float32(0))
    evidence = compute_layer_evidence(image, previous_image, flow, foreground)
    assert evidence[28:52, 38:62].min() > 0.3
    assert evidence[19:22, 35:65].max() < 0


def test_local_evidence_favours_thin_part_whose_colour_is_rare_in_background():
    foreground = create_rectangle((0, 80), (49, 51))
    # A tenth of the background has the part's cluster, which is more cells than the part has in a block.
    clusters = (foreground | (np.random.default_rng(0).random(foreground.shape) < 0.1)).astype(np.intp)
    evidence = compute_local_evidence(clusters, foreground, clusters, get_pixel_grid(80, 100))
    assert evidence[foreground].min() > 0.4
    assert evidence[clusters == 0].max() < -0.9


def test_motion_bias_is_weak_on_object_whose_seeded_trajectories_have_ended(tmp_path):
    # The object's texture differs on every frame, as on a deforming animal, so its trajectories are short.
    foreground, background = create_rectangle((25, 55), (35, 65)), create_image(0, (90, 120, 110))
    images = [
        np.where(foreground[..., None], create_image(seed, (190, 90, 70)), background)
        for seed in range(1, 17)
    ]
    clip = Shot(images, [], []).write_sequence(tmp_path / "plate")
    with vidseg.Segmenter(clip, tmp_path / "out", settings=SETTINGS) as segmenter:
        pyramid = FramePyramid(segmenter.unique_frames, DiskCache(tmp_path / "cache", 10))
        seeds = {0: create_mask_seeds(pyramid, MaskLogits.from_mask(foreground))}
        bias = MotionBias(pyramid, range(16), seeds, MASK_LEAK_WEIGHT)
    for frame in (14, 15):  # Trajectories that start on the last frame have no velocity.
        evidence = bias.compute_evidence(frame, pyramid.flow_grid)
        assert evidence[30:50, 40:60].mean() > -0.55  # -0.82 with `STROKE_LEAK_WEIGHT`.
        assert evidence[:15].mean() < -0.7


@pytest.mark.parametrize("cutaway_length", [3, 12], ids=["within_chunk", "across_chunks"])
def test_cutaway_with_object_colour_is_empty_and_object_is_redetected(tmp_path, cutaway_length):
    shot = make_shot(frame_count=8)
    # A striped rectangle of the object's colours and area, in an unrelated scene.
    cutaway = create_image(5, (40, 60, 170), (192, 128))
    stripes = np.where(np.arange(192) // 2 % 2, 20, -20)[None, :, None] + np.array(COLOURS[0])
    cutaway = np.where(create_rectangle((10, 55), (10, 60), (128, 192))[..., None], stripes, cutaway)
    cutaway_images = [np.roll(cutaway, 2 * index, 1).astype(np.uint8) for index in range(cutaway_length)]
    images = shot.images[:4] + cutaway_images + shot.images[4:]
    mattes = track_first_mask(tmp_path, Shot(images, shot.labels, []))
    assert not np.any(mattes[4:-4])
    assert min(map(compute_iou, mattes[-4:], shot.labels[4:])) > 0.9


@pytest.mark.parametrize(
    "mask",
    [create_rectangle((40, 41), (50, 52)), create_rectangle((1, 80), (0, 100))],
    ids=["two_pixels", "almost_whole_frame"],
)
def test_extreme_mask_sizes_are_empty_after_scene_cut(tmp_path, mask):
    first_scene = create_image(0, (200, 60, 60))
    images = [first_scene, np.roll(first_scene, 1, 1), create_image(1, (40, 90, 200))]
    mattes = track_first_mask(tmp_path, Shot(images, [mask.astype(np.uint8)], []))
    assert compute_iou(mattes[0], mask) > 0.9
    assert not mattes[2].any()
