import cv2
import numpy as np
import pytest
from vidseg import EdgeSettings
from vidseg.core.geometry import Box
from vidseg.core.mask_logits import UNCONSTRAINED, Constraints, FrameMasks, MaskLogits
from vidseg.matte.adjustments import apply_clipping, fill_holes
from vidseg.matte.cropped_alpha import CroppedAlpha
from vidseg.matte.refiner import MatteRefiner

PLATE_BOX = Box(0, 0, 320, 240)
YS, XS = np.mgrid[:240, :320].astype(np.float32)
WHITE = 65535


def compute_disc_distance(x, y, radius):
    return radius - np.hypot(XS - x, YS - y)


def compute_alphas(distances, image, constraints=None, independent=(), object_settings=None, **settings):
    masks = {
        index: MaskLogits(PLATE_BOX, distance.clip(-8, 8)) for index, distance in enumerate(distances, 1)
    }
    refiner = MatteRefiner(
        lambda _: image,
        lambda _: constraints,
        frozenset(independent),
        EdgeSettings(**settings),
        object_settings,
    )
    return [matte / WHITE for matte in refiner.compute_mattes(0, {0: FrameMasks(masks)}, np.uint16).values()]


def create_halves(gap_pixels, contact_sigma=0.6):
    """Return the signed distances of two halves of a disc, and its image with a dark contact shadow."""
    disc = compute_disc_distance(160, 120, 80)
    distances = [np.minimum(disc, sign * (XS - 160) - gap_pixels / 2) for sign in (-1, 1)]
    colours = np.where(XS[..., None] < 160, np.float32((230, 80, 40)), np.float32((40, 220, 240)))
    colours[np.abs(XS - 160) < gap_pixels / 2] = 60
    colours = cv2.GaussianBlur(colours, (0, 0), contact_sigma)
    return distances, (60 + (disc + 0.5).clip(0, 1)[..., None] * (colours - 60)).astype(np.uint8)


@pytest.mark.parametrize("modes", [("clean", "clean"), ("hair", "hair"), ("clean", "hair")])
def test_touching_objects_sum_to_one_and_keep_their_outer_edge(modes):
    scene = create_halves(2, contact_sigma=2)
    settings = {index: EdgeSettings(mode) for index, mode in enumerate(modes, 1)}
    left, right = compute_alphas(*scene, object_settings=settings)
    assert np.abs(left + right - 1)[50:190, 150:171].max() < 2 / WHITE
    assert left[50:190, 158].min() > 0.5 and right[50:190, 162].min() > 0.5
    is_outside = compute_disc_distance(160, 120, 80) < -2
    separate_total = sum(compute_alphas(*scene, independent=(1, 2), object_settings=settings))
    assert np.abs(left + right - separate_total)[is_outside].max() < 0.02


def test_visible_gap_and_background_stroke_stay_transparent():
    assert not sum(compute_alphas(*create_halves(8)))[:, 159:162].any()
    constraint_map = np.where(XS == 160, 0, UNCONSTRAINED).astype(np.int8)
    constraints = Constraints({1: constraint_map, 2: constraint_map})
    assert not sum(compute_alphas(*create_halves(2), constraints))[:, 160].any()


@pytest.mark.parametrize(
    ("black", "white", "expected"),
    [(0.2, 0.7, [0, 0, 0.6, 1, 1]), (0.4, 0.4, [0, 0, 1, 1, 1]), (1, 1, [0, 0, 0, 0, 1])],
)
def test_clipping_maps_range_linearly(black, white, expected):
    cropped = CroppedAlpha(Box(0, 0, 5, 1), np.float32([[0, 0.2, 0.5, 0.8, 1]]))
    np.testing.assert_allclose(apply_clipping(cropped, black, white).alpha[0], expected, atol=1e-6)


def test_fill_holes_fills_only_small_enclosed_areas():
    def create_alpha(holes):
        alpha = (compute_disc_distance(160, 120, 100) + 0.5).clip(0, 1)
        for x, y, radius, depth in holes:
            alpha *= 1 - depth * (compute_disc_distance(x, y, radius) / 6 + 0.5).clip(0, 1)
        return alpha

    large_hole, notch, small_hole, spot = (
        (120, 120, 20, 1),
        (258, 120, 8, 1),
        (190, 90, 9, 1),
        (180, 160, 5, 0.3),
    )
    cropped = CroppedAlpha(PLATE_BOX, create_alpha([large_hole, notch, small_hole, spot]))
    filled = fill_holes(cropped, 20, np.zeros_like(XS))
    np.testing.assert_allclose(filled.alpha, create_alpha([large_hole, notch]), atol=0.003)


def test_fill_holes_does_not_cover_another_object():
    inner = compute_disc_distance(160, 120, 20)
    distances = [np.minimum(compute_disc_distance(160, 120, 80), -inner), inner]
    ring, disc = compute_alphas(distances, np.zeros((240, 320, 3), np.uint8), fill_holes=100)
    assert (ring[120, 160], disc[120, 160]) == (0, 1)
