"""Soft alpha for hair, fur, defocus and motion blur, estimated from a hard matte without a trimap.

The first pass, on a coarse grid, assumes a narrow edge and finds the hair. The second widens the edge there,
and finds the pure colours around it. The third solves the remaining pixels at full resolution.

Lengths that end in `_UNITS` are in reference units (see `edge_snapping.compute_unit_pixels`).
"""

import cv2
import numpy as np

from ..core.arrays import Floats, Mask, Rgb
from ..core.components import select_components
from ..core.geometry import compute_grid_size, get_size, resize_image
from .colour_sampling import ColourNoise, compute_colour_log_odds
from .hair_detection import (
    CELL_UNITS,
    OUTLINE_SIGMA_CELLS,
    average_along_outline,
    compute_distance_weights,
    compute_hair_odds,
)
from .matting_pass import (
    PURE_ALPHA_TOLERANCE,
    EdgeModel,
    Level,
    PassSettings,
    compute_signed_distance,
    find_edge_band,
    find_known_cells,
    find_medial_cells,
    skew_distance,
    solve_pass,
)

# Light mixes linearly, but cameras sharpen and compress encoded values: this is between the two.
MIXING_GAMMA = 1.4
BRIGHTNESS_WEIGHT = 0.45  # Relative to chroma, because shading changes brightness.
INITIAL_WIDTH_UNITS = 3.5
SOLID_WIDTH_UNITS = 0.6
HAIR_WIDTH_UNITS = 18.0
MIN_SEARCH_RADIUS_UNITS = 16.0  # The coarse passes correct the hard matte at least this far from its edge.
MAX_SEARCH_RADIUS_UNITS = 50.0  # They go this far for a colour that belongs to the other side.
MIN_SUSPECT_LOG_ODDS = 1.4  # Of such a colour in a soft band.
MIN_GAP_LOG_ODDS = 2.8  # Of such a colour elsewhere.
MAX_THIN_RADIUS_UNITS = 12.0  # A part that is thinner than this has no gaps.
MAX_FINE_RADIUS_UNITS = 16  # Further away, the last pass solves only partial cells. This bounds its time.
DISPLACEMENT_SOFTNESS = 0.5  # The softness of a cell that moves to the other side of the edge.
# Within a soft band, the odds of hair are multiplied by a gain and raised to a minimum.
SOFT_BAND_ODDS_GAIN = 30.0
SOFT_BAND_MIN_ODDS = 0.15
# Where the edges of the user's mask are denser than this, it resolves the detail itself.
EXACT_MAX_EDGE_DENSITY = 0.25
# The noise floor of deviations from the hard matte, per unit of uncertainty. A solid edge adds to it.
GHOST_GAIN = 0.3
SOLID_GHOST_GAIN = 5.0
MAX_SOLID_GHOST_ALPHA = 0.6
UNCERTAINTY_SIGMA_CELLS = 4.0
GHOST_DISTANCE_UNITS = 8.0  # Half of that noise floor applies at this distance from the hard edge.
MIN_DETACHED_DEVIATION = 0.3

COARSE_PASS = PassSettings(
    colour_noise=ColourNoise(0.05, 0.035, 0.07, 20.0),
    sample_distance_widths=0.95,
    prior_exponent=1.0,
    foreground_prior=1.3,
    solid_mixture_prior=0.18,
    hair_mixture_prior=1.25,
    previous_fraction=0.85,
    sample_weight=0.0009,
    min_variance=0.02,
    edge_weight=0.004,
    distance_weight=0.0008,
    window_noise_std=0.0005,
    iteration_count=16,
    alpha_noise_floor=0.03,
)
FINE_PASS = PassSettings(
    colour_noise=ColourNoise(0.06, 0.012, 0.07, 40.0),
    sample_distance_widths=0.65,
    prior_exponent=1.8,
    foreground_prior=0.4,
    solid_mixture_prior=0.045,
    hair_mixture_prior=0.37,
    previous_fraction=0.14,
    sample_weight=0.0007,
    min_variance=0.008,
    edge_weight=0.0022,
    distance_weight=0.00045,
    window_noise_std=0.0005,
    iteration_count=18,
    alpha_noise_floor=0.012,
)


def estimate_soft_alpha(
    image: Rgb, hard_alpha: Floats, unit_pixels: float, is_exact: bool, soft_band: Mask | None = None
) -> Floats:
    """Return the (H, W) soft alpha of the object that `hard_alpha` covers in `image`.

    `unit_pixels` is the size of a reference unit. With `is_exact`, each pixel stays on the same side of 0.5
    as in `hard_alpha`. The (H, W) `soft_band` is where the user says that the edge is soft.
    """
    fine = Level(
        _convert_colours(image),
        hard_alpha,
        compute_signed_distance(hard_alpha > 0.5) / np.float32(unit_pixels),
        is_exact,
    )
    size = compute_grid_size(get_size(image), unit_pixels * CELL_UNITS)
    coarse = Level(
        resize_image(fine.colours, size),
        resize_image(hard_alpha, size),
        resize_image(fine.distance, size),
        is_exact,
    )
    if min(coarse.distance.max(), -coarse.distance.min()) < CELL_UNITS:  # One side has no pure colour.
        return hard_alpha.copy()
    band_coverage = zeros = np.zeros_like(coarse.distance)
    if soft_band is not None:
        band_coverage = cv2.GaussianBlur(resize_image(soft_band.astype(np.float32), size), (0, 0), 2)

    is_near = np.abs(coarse.distance) < MAX_SEARCH_RADIUS_UNITS
    colour_log_odds = compute_colour_log_odds(
        resize_image(image, size), is_near & (coarse.distance > 0), is_near & (coarse.distance < 0)
    )
    edge = EdgeModel(zeros + INITIAL_WIDTH_UNITS, zeros, band_coverage)
    is_searched = np.abs(skew_distance(coarse.distance)) < MIN_SEARCH_RADIUS_UNITS
    # Background that the hard matte includes, or an object's part that it omits, must not be sampled.
    is_suspect = _find_suspect_cells(coarse.distance, colour_log_odds, band_coverage > 0.5)
    is_searched |= cv2.dilate(is_suspect.view(np.uint8), None).view(bool) & is_near
    known_masks = find_known_cells(coarse, edge, np.where(is_suspect, 0.5, coarse.hard_alpha), COARSE_PASS)
    alpha, confidence = solve_pass(coarse, edge, is_searched, known_masks, None, COARSE_PASS)

    edge = _estimate_edge_model(image, coarse, alpha, confidence, edge)
    is_searched |= find_edge_band(coarse, edge, MAX_SEARCH_RADIUS_UNITS) | (band_coverage > 0.5)
    known_masks = find_known_cells(coarse, edge, alpha, COARSE_PASS)
    alpha, confidence = solve_pass(coarse, edge, is_searched, known_masks, alpha, COARSE_PASS)

    is_partial = (alpha > PURE_ALPHA_TOLERANCE) & (alpha < 1 - PURE_ALPHA_TOLERANCE)
    is_partial |= cv2.morphologyEx(alpha, cv2.MORPH_GRADIENT, None) > 1 - PURE_ALPHA_TOLERANCE
    is_unknown = resize_image(cv2.dilate(is_partial.astype(np.float32), None), get_size(image)) > 0.5
    known_masks = find_known_cells(coarse, edge, alpha, FINE_PASS)
    alpha, _ = solve_pass(
        fine,
        edge,
        is_unknown | find_edge_band(fine, edge, MAX_FINE_RADIUS_UNITS),
        known_masks,
        alpha,
        FINE_PASS,
    )
    return _remove_ghosts(alpha, fine.distance, edge, confidence)


def _find_suspect_cells(distance: Floats, colour_log_odds: Floats, soft_band: Mask) -> Mask:
    """Return the cells whose colour belongs to the other side of the hard edge.

    Outside `soft_band`, only a gap that opens onto the edge of a thick part qualifies. An eye or a white
    sock can have the background's colour, and a reflection the object's.
    """
    opposite_log_odds = -np.sign(distance) * colour_log_odds
    is_gap = (distance > 0) & (opposite_log_odds > MIN_GAP_LOG_ODDS)
    is_gap = select_components(is_gap, distance < 2 * CELL_UNITS)
    is_gap &= ~select_components(is_gap, find_medial_cells(distance) & (distance < MAX_THIN_RADIUS_UNITS))
    return is_gap | soft_band & (opposite_log_odds > MIN_SUSPECT_LOG_ODDS)


def _remove_ghosts(alpha: Floats, distance: Floats, edge: EdgeModel, confidence: Floats) -> Floats:
    """Return `alpha` without its insignificant deviations from the hard matte, away from the hard edge.

    A deviation must be larger where the coarse `confidence` is low or the edge is solid. One that is detached
    from the edge must reach `MIN_DETACHED_DEVIATION`, and lie in hair or in the soft band.
    """
    uncertainty = cv2.GaussianBlur(1 - confidence, (0, 0), UNCERTAINTY_SIGMA_CELLS)
    solid_floor = np.minimum(SOLID_GHOST_GAIN * uncertainty, MAX_SOLID_GHOST_ALPHA)
    max_floor = GHOST_GAIN * uncertainty + solid_floor * (1 - edge.hair_probability) ** 2
    is_inside = distance > 0
    deviation = np.abs(alpha - is_inside)
    is_changed = deviation > 0
    ramp = np.square(distance[is_changed] / GHOST_DISTANCE_UNITS)
    floor = np.minimum(resize_image(max_floor, get_size(alpha))[is_changed] * ramp / (1 + ramp), 0.9)
    deviation[is_changed] = np.maximum(deviation[is_changed] - floor, 0) / (1 - floor)
    may_detach = resize_image(np.maximum(edge.hair_probability, edge.band_coverage), get_size(alpha)) > 0.5
    seeds = (np.abs(distance) < 1) | may_detach & (deviation > MIN_DETACHED_DEVIATION)
    deviation *= select_components(deviation > 0, seeds)
    return np.abs(is_inside - deviation)


def _convert_colours(image: Rgb) -> Floats:
    """Return `image` in the colour space in which alpha is solved."""
    decoded = cv2.LUT(image, np.linspace(0, 1, 256, dtype=np.float32) ** MIXING_GAMMA)
    return cv2.transform(decoded, np.eye(3) - (1 - BRIGHTNESS_WEIGHT) / 3)


def _estimate_edge_model(
    image: Rgb, coarse: Level, alpha: Floats, confidence: Floats, edge: EdgeModel
) -> EdgeModel:
    """Return the edge model for the `alpha` that was solved in a narrow band, with `confidence`."""
    softness = 4 * alpha * (1 - alpha) + DISPLACEMENT_SOFTNESS * np.abs(alpha - coarse.hard_alpha)
    odds = compute_hair_odds(image, coarse.distance, softness, confidence)
    edge_weights = compute_distance_weights(coarse.distance)
    if coarse.is_exact:
        edge_density = cv2.GaussianBlur(edge_weights, (0, 0), OUTLINE_SIGMA_CELLS)
        odds /= 1 + (edge_density / EXACT_MAX_EDGE_DENSITY) ** 8
    odds += edge.band_coverage * (SOFT_BAND_ODDS_GAIN * odds + SOFT_BAND_MIN_ODDS)
    probability = average_along_outline(odds / (1 + odds), edge_weights, 1.5 * OUTLINE_SIGMA_CELLS)
    return edge._replace(
        width=SOLID_WIDTH_UNITS + HAIR_WIDTH_UNITS * probability, hair_probability=probability
    )
