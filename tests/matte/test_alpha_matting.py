import cv2
import numpy as np
import pytest
from vidseg.matte.alpha_matting import estimate_soft_alpha
from vidseg.matte.colour_sampling import ColourNoise, compute_alpha_posterior
from vidseg.matte.temporal_smoothing import Cutout, smooth_alpha
from vidseg.media.colour import decode_srgb, encode_srgb

HEIGHT, WIDTH = 240, 320
RADII = np.hypot(*np.mgrid[-120:120, -160:160]).astype(np.float32)
DISC = (60.5 - RADII).clip(0, 1)
FOREGROUND_COLOUR = np.array([0.75, 0.45, 0.2])
BACKGROUND_COLOUR = np.array([0.2, 0.45, 0.7])


def generate_texture(seed, sigma_pixels, std):
    texture = cv2.GaussianBlur(
        np.random.default_rng(seed).standard_normal((HEIGHT, WIDTH, 3)), (0, 0), sigma_pixels
    )
    return std * texture / texture.std()


def composite_image(alpha, foreground=FOREGROUND_COLOUR, background_std=0.03):
    """Return `foreground` over a textured background, mixed in linear light, with grain."""
    background = BACKGROUND_COLOUR + generate_texture(0, 4, background_std)
    linear = decode_srgb(background) + alpha[..., None] * (decode_srgb(foreground) - decode_srgb(background))
    return (255 * (encode_srgb(linear) + generate_texture(1, 0.1, 0.004))).clip(0, 255).astype(np.uint8)


def create_fur():
    """Return the alpha and the image of a disc with radial strands of varying brightness."""
    rng, scale = np.random.default_rng(2), 4
    alpha = cv2.resize((RADII < 50).astype(np.float32), None, fx=scale, fy=scale)
    brightness = np.ones_like(alpha)
    for angle, length, level in rng.uniform((0, 55, 0.7), (2 * np.pi, 85, 1.2), (700, 3)):
        direction = np.array([np.cos(angle), np.sin(angle)])
        ends = (scale * (np.outer((30, length), direction) + np.array([160, 120]))).astype(int).tolist()
        cv2.line(alpha, *ends, 1, 2)
        cv2.line(brightness, *ends, level, 2)
    alpha, brightness = (
        cv2.resize(x, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA) for x in (alpha, brightness)
    )
    return alpha, composite_image(alpha, FOREGROUND_COLOUR * brightness[..., None])


def measure_error_ratio(alpha, hard_alpha, true_alpha):
    return np.abs(alpha - true_alpha).sum() / np.abs(hard_alpha - true_alpha).sum()


def test_strands_are_recovered_from_smooth_outline():
    true_alpha, image = create_fur()
    hard_alpha = (72.5 - RADII).clip(0, 1)
    alpha = estimate_soft_alpha(image, hard_alpha, 1, False)
    assert measure_error_ratio(alpha, hard_alpha, true_alpha) < 0.45
    assert (alpha[RADII < 45] == 1).all()
    assert not alpha[RADII > 90].any()


def test_motion_blur_is_recovered():
    true_alpha = cv2.blur(DISC, (21, 1))
    alpha = estimate_soft_alpha(composite_image(true_alpha), DISC, 1, False)
    assert measure_error_ratio(alpha, DISC, true_alpha) < 0.45


def test_background_gap_inside_hard_matte_is_removed():
    true_alpha = DISC.copy()
    true_alpha[:74, 157:163] = 0
    alpha = estimate_soft_alpha(composite_image(true_alpha), DISC, 1, False)
    assert alpha[62:72, 159:161].max() < 0.15


def test_enclosed_background_colour_is_removed_only_within_soft_band():
    """Without a soft band, it may be a feature of the object, such as an eye."""
    is_hole = np.zeros((HEIGHT, WIDTH), bool)
    is_hole[80:90, 155:165] = True
    image, hole_centre = composite_image(DISC * ~is_hole), np.s_[83:87, 158:162]
    assert (estimate_soft_alpha(image, DISC, 1, False)[hole_centre] == 1).all()
    assert estimate_soft_alpha(image, DISC, 1, False, np.abs(RADII - 45) < 25)[hole_centre].max() < 0.1


@pytest.mark.parametrize("unit_pixels", [1, 2.25])
def test_solid_edge_over_clutter_has_no_ghost_alpha(unit_pixels):
    image = composite_image(DISC, FOREGROUND_COLOUR + generate_texture(3, 3, 0.08), background_std=0.2)
    alpha = estimate_soft_alpha(image, DISC, unit_pixels, False)
    is_far = np.abs(RADII - 60) > 15
    assert np.array_equal(alpha[is_far], DISC[is_far])


def test_soft_band_recovers_strand_far_from_solid_edge():
    true_alpha = DISC.copy()
    true_alpha[119:122, 160:275] = 1
    image, soft_band = composite_image(true_alpha), np.zeros((HEIGHT, WIDTH), bool)
    soft_band[100:140, 210:290] = True
    strand_tip = np.s_[120, 255:272]
    assert not estimate_soft_alpha(image, DISC, 1, False)[strand_tip].any()
    assert estimate_soft_alpha(image, DISC, 1, False, soft_band)[strand_tip].min() > 0.8


def test_exact_mask_keeps_every_pixel_on_its_side():
    true_alpha, image = create_fur()
    mask = np.roll(true_alpha > 0.5, 3, axis=1)
    alpha = estimate_soft_alpha(image, mask.astype(np.float32), 1, True)
    assert np.array_equal(np.rint(255 * alpha) > 127, mask)
    assert np.count_nonzero((alpha > 0) & (alpha < 1)) > 1000


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (5, 5), (40, 40)])
@pytest.mark.parametrize("object_size", [0, 1, 3, 40])
def test_object_without_colour_evidence_keeps_its_area(shape, object_size):
    hard_alpha = np.zeros(shape, np.float32)
    hard_alpha[:object_size, :object_size] = 1
    alpha = estimate_soft_alpha(np.zeros((*shape, 3), np.uint8), hard_alpha, 1, False)
    assert alpha.dtype == np.float32
    assert alpha.sum() == pytest.approx(hard_alpha.sum(), rel=0.5)


@pytest.mark.parametrize(("colour", "expected_inlier_probability"), [((0.3, 0, 0.7), 1), ((0.3, 1, 0.7), 0)])
def test_posterior_gives_mixing_fraction_and_rejects_other_colours(colour, expected_inlier_probability):
    image = np.zeros((20, 21, 3), np.float32)
    image[:, :10, 0], image[:, 10], image[:, 11:, 2] = 1, colour, 1
    columns = np.tile(np.arange(21), (20, 1))
    priors, noise = np.ones((20, 3), np.float32), ColourNoise(0.01, 0.01, 0, 1)
    posterior = compute_alpha_posterior(image, columns == 10, (columns < 10, columns > 10), priors, noise)
    assert posterior.inlier_probability == pytest.approx(expected_inlier_probability, abs=0.01)
    if expected_inlier_probability:
        assert posterior.mean == pytest.approx(0.3, abs=0.01)


def test_smoothing_with_detail_keeps_strands_and_adds_no_ghost_alpha():
    """The neighbour has no strands, and a false component."""
    alpha, image = create_fur()
    neighbour_alpha = cv2.GaussianBlur(alpha, (0, 0), 2)
    neighbour_alpha[20:30, 20:30] = 1
    cutout, neighbours = Cutout(image, alpha), [(Cutout(image, neighbour_alpha), 2.0)]
    averaged, detailed = (smooth_alpha(cutout, neighbours, keep_detail) for keep_detail in (False, True))
    assert measure_error_ratio(detailed, averaged, alpha) < 0.5
    assert averaged[RADII > 95].any()
    assert not detailed[RADII > 95].any()
