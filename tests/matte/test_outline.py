"""The Clean outline against analytic shapes."""

import cv2
import numpy as np
import pytest
from synthetic import create_texture
from vidseg.core.geometry import Box
from vidseg.core.mask_logits import MaskLogits
from vidseg.matte.edge_snapping import compute_coverage, compute_snapped_distance
from vidseg.tracking.learned.quality import QUALITY_PRESETS

BOX = Box(0, 0, 320, 320)
UNIT_PIXELS = 2.25  # That of 1080p.
RADIUS_PIXELS = 100.3
YS, XS = np.mgrid[:320, :320].astype(np.float32) - 159.7


def render_shape(distance, seed, grain=3):
    """Return a textured shape on a textured background. `distance` is in pixels, and positive inside."""
    rng = np.random.default_rng(0)
    foreground, background = (
        create_texture(rng, BOX.size, colour, 12) for colour in ((200, 130, 90), (60, 90, 100))
    )
    image = background + np.clip(distance + 0.5, 0, 1)[..., None] * (foreground - background)
    return (image + np.random.default_rng(seed).normal(0, grain, image.shape)).clip(0, 255).astype(np.uint8)


def snap_outline(tracked_distance, image, logits_per_pixel=0.15):
    logits = cv2.resize(tracked_distance * logits_per_pixel, (80, 80), interpolation=cv2.INTER_AREA)
    return compute_coverage(
        compute_snapped_distance(MaskLogits(BOX, logits.clip(-8, 8)), image, BOX, UNIT_PIXELS)
    )


def measure_radii(alpha):
    return (
        cv2.warpPolar(alpha, (640, 360), (159.7, 159.7), 160, cv2.INTER_LINEAR)[:, :600].sum(axis=1) / 4
        - 0.125
    )


@pytest.mark.parametrize("error_pixels", [-3, 0, 3])
def test_wavy_outline_becomes_smooth_and_lies_on_the_edge(error_pixels):
    distance = RADIUS_PIXELS - np.hypot(XS, YS)
    tracked_distance = distance + error_pixels + np.sin(9 * np.arctan2(YS, XS))
    radii = measure_radii(snap_outline(tracked_distance, render_shape(distance, 1)))
    assert abs(radii.mean() - RADIUS_PIXELS) < 0.4
    assert radii.std() < 0.2


def test_outline_does_not_move_with_grain():
    distance = RADIUS_PIXELS - np.hypot(XS, YS)
    first, second = (
        measure_radii(snap_outline(distance + 2, render_shape(distance, seed))) for seed in (1, 2)
    )
    assert np.abs(first - second).mean() < 0.05


def test_corner_and_thin_part_are_kept():
    distance = np.maximum(60 - np.maximum(abs(XS), abs(YS)), np.minimum(2.5 - abs(YS), 140 - abs(XS)))
    alpha = snap_outline(cv2.GaussianBlur(distance, (0, 0), 2) + 1, render_shape(distance, 1))
    assert alpha[distance > 1.5].min() > 0.5
    assert alpha[distance < -2].max() < 0.5


def test_certain_outline_is_not_moved_to_a_stronger_edge_nearby():
    distance = RADIUS_PIXELS - np.hypot(XS, YS)
    radii = measure_radii(snap_outline(distance, render_shape(distance - 6, 1), logits_per_pixel=1.5))
    assert abs(radii.mean() - RADIUS_PIXELS) < 1.5


@pytest.mark.parametrize(
    ("size", "expected_input_sizes"),
    [((640, 360), [272, 512, 800]), ((1920, 1080), [272, 642, 1004]), ((3840, 2160), [272, 780, 1024])],
)
def test_network_input_grows_with_the_plate(size, expected_input_sizes):
    presets = [preset.scale_to_plate(Box(0, 0, *size)) for preset in QUALITY_PRESETS.values()]
    assert [preset.input_size for preset in presets] == expected_input_sizes
