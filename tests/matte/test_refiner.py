import cv2
import numpy as np
import pytest
from synthetic import make_shot
from vidseg import EdgeSettings
from vidseg.core.geometry import Box
from vidseg.core.mask_logits import FrameMasks, MaskLogits
from vidseg.matte.foreground import estimate_foreground
from vidseg.matte.refiner import MatteRefiner
from vidseg.matte.temporal_smoothing import Cutout, smooth_alpha

SHOT = make_shot(frame_count=5, size=(320, 240))
PLATE_BOX = Box(0, 0, 320, 240)
PERIMETER_PIXELS = 300  # Of the shot's ellipse.
FOREGROUND_COLOUR = (230, 60, 40)
BACKGROUND_COLOUR = (30, 110, 160)


def simulate_tracked_masks(alpha, shift_pixels=0):
    """Return `alpha` as a tracker would: at low resolution, and displaced by `shift_pixels` in x."""
    blurred_alpha = cv2.GaussianBlur(np.roll(alpha, shift_pixels, axis=1), (0, 0), 3)
    return FrameMasks({1: MaskLogits(PLATE_BOX, cv2.resize(blurred_alpha, (80, 60)) * 16 - 8)})


def compute_matte(masks_by_frame, images=SHOT.images, frame=0, **settings):
    refiner = MatteRefiner(images.__getitem__, lambda _: None, frozenset(), EdgeSettings(**settings))
    return refiner.compute_mattes(frame, masks_by_frame)[1] / np.float32(255)


def compute_edge_error(alpha, expected_alpha):
    """Return the mean displacement of the ellipse's edge, in pixels."""
    return np.abs(alpha - expected_alpha).sum() / PERIMETER_PIXELS


def create_defocused_frame():
    alpha = cv2.GaussianBlur(SHOT.alphas[0][0], (0, 0), 3)
    image = alpha[..., None] * FOREGROUND_COLOUR + (1 - alpha[..., None]) * BACKGROUND_COLOUR
    return alpha, image.astype(np.uint8)


def test_clean_mode_snaps_edge_to_image_edge():
    alpha = SHOT.alphas[0][0]
    matte = compute_matte({0: simulate_tracked_masks(alpha, 2)})
    assert compute_edge_error(matte, alpha) < 0.4 * compute_edge_error(np.roll(alpha, 2, axis=1), alpha)
    assert 200 < np.count_nonzero((matte > 0.02) & (matte < 0.98)) < 500  # anti-aliased over one pixel


@pytest.mark.parametrize("grow_pixels", [-12, -2.5, 0.5, 4, 17])
def test_grow_offsets_edge_by_requested_pixels(grow_pixels):
    masks_by_frame = {0: simulate_tracked_masks(SHOT.alphas[0][0])}
    grown_width = compute_matte(masks_by_frame, grow=grow_pixels)[120].sum()
    original_width = compute_matte(masks_by_frame)[120].sum()
    assert (grown_width - original_width) / 2 == pytest.approx(grow_pixels, abs=0.2)


def test_soften_widens_edge_and_preserves_area():
    masks_by_frame = {0: simulate_tracked_masks(SHOT.alphas[0][0])}
    soft_matte = compute_matte(masks_by_frame, soften=8)
    assert np.abs(np.diff(soft_matte[120])).max() < 0.12
    assert soft_matte.sum() == pytest.approx(compute_matte(masks_by_frame).sum(), rel=0.01)


def test_reduce_chatter_suppresses_single_frame_error():
    alphas = [alpha[0].copy() for alpha in SHOT.alphas]
    x, y, width, _ = cv2.boundingRect(SHOT.labels[2])
    cv2.circle(alphas[2], (x + width // 2, y - 1), 5, 1, -1)
    masks_by_frame = dict(enumerate(map(simulate_tracked_masks, alphas)))
    smoothed_error = compute_matte(masks_by_frame, frame=2, reduce_chatter=1)[: y - 1].sum()
    original_error = compute_matte(masks_by_frame, frame=2)[: y - 1].sum()
    assert smoothed_error < 0.7 * original_error


def test_hair_mode_recovers_alpha_of_defocused_edge():
    alpha, image = create_defocused_frame()
    masks_by_frame = {0: simulate_tracked_masks(SHOT.alphas[0][0])}
    hair_error = compute_edge_error(compute_matte(masks_by_frame, [image], mode="hair"), alpha)
    clean_error = compute_edge_error(compute_matte(masks_by_frame, [image]), alpha)
    assert hair_error < 0.5 * clean_error


def test_estimated_foreground_has_no_background_fringe():
    alpha, image = create_defocused_frame()
    foreground = estimate_foreground(image / np.float32(255), alpha) * 255
    assert np.abs(foreground[alpha > 0.2] - FOREGROUND_COLOUR).mean() < 5


@pytest.mark.parametrize(("logit", "is_retained"), [(1, False), (6, True)])
def test_small_components_and_holes_are_retained_only_with_confident_logits(logit, is_retained):
    logits = np.full((240, 320), -8, np.float32)
    logits[40:200, 60:260] = 8
    logits[117:123, 157:163] = -logit
    logits[17:23, 157:163] = logit
    black_image = np.zeros((240, 320, 3), np.uint8)
    matte = compute_matte({0: FrameMasks({1: MaskLogits(PLATE_BOX, logits)})}, [black_image])
    assert (matte[120, 160], matte[20, 160]) == ((0, 1) if is_retained else (1, 0))


def test_temporal_smoothing_preserves_correct_matte():
    """Flow is noisy on an untextured object, and that noise must not displace the edge."""
    velocity, rng = np.array([3, 1]), np.random.default_rng(4)
    ellipse = cv2.ellipse(np.zeros((480, 640), np.float32), (300, 230), (210, 150), 20, 0, 360, 1, -1)
    perimeter_pixels = 1140
    initial_alpha = cv2.GaussianBlur(ellipse, (0, 0), 1)
    cutouts = []
    for frame in range(5):
        alpha = np.roll(initial_alpha, frame * velocity[::-1], axis=(0, 1))
        image = alpha[..., None] * 120 + rng.normal(40, 3, (480, 640, 3))
        cutouts.append(Cutout(image.astype(np.uint8), alpha))
    middle_cutout = cutouts.pop(2)
    smoothed_alpha = smooth_alpha(middle_cutout, [(neighbour, 1) for neighbour in cutouts])
    assert np.abs(smoothed_alpha - middle_cutout.alpha).sum() / perimeter_pixels < 0.15


def test_edge_snapping_creates_no_components_or_holes():
    """A tenth of the image has the foreground and background colours swapped."""
    alpha = SHOT.alphas[0][0]
    noise = np.random.default_rng(1).random((120, 160))
    is_swapped = cv2.resize(noise, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) < 0.1
    has_foreground_colour = (alpha > 0.5) ^ is_swapped
    image = np.where(
        has_foreground_colour[..., None], np.uint8(FOREGROUND_COLOUR), np.uint8(BACKGROUND_COLOUR)
    )
    foreground = compute_matte({0: simulate_tracked_masks(alpha)}, [image]) > 0.5
    assert len(cv2.findContours(foreground.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) == 1
