"""One pass of soft alpha estimation: closed-form matting with a data term from colour samples.

The prior decays with the distance to the hard edge, which is measured in edge widths.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from ..core.arrays import Floats, Mask
from ..core.geometry import get_size, resize_image
from ..solvers.matting import solve_matting
from .colour_sampling import ColourNoise, compute_alpha_posterior

INNER_DISTANCE_GAIN = 1.8  # Hair extends further outside the hard edge than background shows inside it.
BAND_RADIUS_WIDTHS = 3.2  # Alpha is solved within this many edge widths of the hard edge.
PURE_ALPHA_TOLERANCE = 0.035  # A cell whose alpha is this close to 0 or 1 has a pure colour.
CONFIDENT_VARIANCE = 0.09  # The variance of alpha at which the confidence in the samples is halved.
SOFT_BAND_MAX_WIDTHS = 2.4  # No pixel of a soft band counts as further than this from the edge.
EXACT_PRIOR_GAIN = 3.0  # The user's mask is more accurate than a tracked one.
HAIR_PRIOR_GAIN = 0.5  # The hard matte is less accurate in hair.


class PassSettings(NamedTuple):
    colour_noise: ColourNoise
    sample_distance_widths: float  # Colours are sampled beyond this distance from the hard edge.
    prior_exponent: float  # How fast the prior of a pure colour falls on the other side of the edge.
    foreground_prior: float  # These three are relative to the prior of pure background.
    solid_mixture_prior: float
    hair_mixture_prior: float
    previous_fraction: float  # Of the previous pass's alpha in the prior.
    sample_weight: float  # The data term's weight is this over the posterior variance plus `min_variance`.
    min_variance: float
    edge_weight: float  # The weight of the prior at the hard edge, and per squared edge width of distance.
    distance_weight: float
    window_noise_std: float  # Regularizes the colour model of closed-form matting.
    iteration_count: int
    alpha_noise_floor: float  # Alpha this close to 0 or 1 is noise.


class Level(NamedTuple):
    """The inputs at one resolution. `distance` to the hard edge is in units, and positive inside."""

    colours: Floats
    hard_alpha: Floats
    distance: Floats
    is_exact: bool


class EdgeModel(NamedTuple):
    """Maps on the coarse grid. `width` is in units, and `band_coverage` is that of the soft band."""

    width: Floats
    hair_probability: Floats
    band_coverage: Floats


def _compute_distance(mask: Mask) -> Floats:
    """Return the distance in pixels to the nearest pixel outside `mask`."""
    return np.minimum(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3), sum(mask.shape))


def compute_signed_distance(mask: Mask) -> Floats:
    return _compute_distance(mask) - _compute_distance(~mask) + (np.float32(0.5) - mask)


def skew_distance(distance: Floats) -> Floats:
    """Return the signed `distance` with its positive values scaled by `INNER_DISTANCE_GAIN`."""
    return np.maximum(distance, 0) * (INNER_DISTANCE_GAIN - 1) + distance


def find_edge_band(level: Level, edge: EdgeModel, max_radius_units: float) -> Mask:
    radius = resize_image(
        np.minimum(BAND_RADIUS_WIDTHS * edge.width, max_radius_units), get_size(level.distance)
    )
    return (level.distance > -radius) & (level.distance < radius / INNER_DISTANCE_GAIN)


def find_medial_cells(depth: Floats) -> Mask:
    """Return the cells whose positive `depth` is near its local maximum."""
    return (depth > 1) & (depth > 0.8 * cv2.dilate(depth, np.ones((7, 7), np.uint8)))


def find_known_cells(
    coarse: Level, edge: EdgeModel, alpha: Floats, settings: PassSettings
) -> tuple[Mask, Mask]:
    """Return the cells of pure foreground and of pure background. Neither mask is empty."""

    def find_pure_cells(depth: Floats, coverage: Floats) -> Mask:
        # A part that is thinner than the edge width is sampled along its medial axis.
        is_deep = find_medial_cells(depth) | (depth > settings.sample_distance_widths * edge.width)
        is_pure = is_deep & (coverage > 1 - 2 * PURE_ALPHA_TOLERANCE)
        is_pure |= (depth < 0) & (_compute_distance(coverage > 1 - PURE_ALPHA_TOLERANCE) > 1.5)
        return is_pure if is_pure.any() else depth == depth.max()

    distance = skew_distance(coarse.distance)
    return find_pure_cells(distance, alpha), find_pure_cells(-distance, 1 - alpha)


def solve_pass(
    level: Level,
    edge: EdgeModel,
    is_unknown: Mask,
    known_masks: tuple[Mask, Mask],
    previous_alpha: Floats | None,
    settings: PassSettings,
) -> tuple[Floats, Floats]:
    """Return the alpha of `level`, solved where `is_unknown`, and the confidence in its colour samples."""
    size = get_size(is_unknown)
    width, hair_probability, band_coverage = (resize_image(values, size)[is_unknown] for values in edge)
    distance_widths = skew_distance(level.distance[is_unknown]) / width
    distance_widths /= 1 + band_coverage * np.abs(distance_widths) / SOFT_BAND_MAX_WIDTHS
    prior_alpha = level.hard_alpha[is_unknown]
    is_inside = prior_alpha > 0.5
    inside_probability = 0.5 + 0.5 * distance_widths / np.sqrt(1 + distance_widths * distance_widths)
    target = level.hard_alpha.copy()
    if previous_alpha is not None:
        previous_alpha = resize_image(previous_alpha, size)
        previous_values = previous_alpha[is_unknown]
        # Where the previous pass has reversed the hard matte, it replaces it as the prior.
        reversal = np.square(np.square(previous_values - prior_alpha))
        fractions = settings.previous_fraction + (1 - settings.previous_fraction) * reversal
        for prior in prior_alpha, inside_probability:
            prior += fractions * (previous_values - prior)
        target = np.rint(target if level.is_exact else previous_alpha)

    priors = _compute_class_priors(inside_probability, hair_probability, settings)
    alpha_range: tuple[Any, Any] = 0, 1
    if level.is_exact:
        priors[:, :2] *= np.stack([is_inside, ~is_inside], axis=1)
        if size != get_size(edge.width):  # A coarse cell can lie on both sides of the edge.
            alpha_range = np.float32(0.502) * is_inside, np.float32(0.498) + np.float32(0.502) * is_inside
    posterior = compute_alpha_posterior(level.colours, is_unknown, known_masks, priors, settings.colour_noise)
    precisions = posterior.inlier_probability / (posterior.variance + settings.min_variance)
    sample_weights = settings.sample_weight * precisions
    squared_widths = np.minimum(np.square(distance_widths), BAND_RADIUS_WIDTHS**2)
    prior_weights = settings.edge_weight + settings.distance_weight * squared_widths
    prior_weights *= 1 + (HAIR_PRIOR_GAIN - 1) * hair_probability
    prior_weights *= EXACT_PRIOR_GAIN if level.is_exact else 1

    weights, confidence = np.zeros_like(target), np.ones_like(target)
    weights[is_unknown] = total_weights = sample_weights + prior_weights
    target[is_unknown] = (
        sample_weights * posterior.mean.clip(*alpha_range) + prior_weights * prior_alpha
    ) / total_weights
    alpha = solve_matting(
        level.colours, target, weights, is_unknown, settings.window_noise_std, settings.iteration_count
    )
    floor = settings.alpha_noise_floor
    alpha[is_unknown] = np.clip((alpha[is_unknown] - floor) / (1 - 2 * floor), *alpha_range)
    confidence[is_unknown] = posterior.inlier_probability / (1 + posterior.variance / CONFIDENT_VARIANCE)
    return alpha, confidence


def _compute_class_priors(
    inside_probability: Floats, hair_probability: Floats, settings: PassSettings
) -> Floats:
    """Return the (N, 3) prior weights of pure foreground, pure background and a mixture."""
    inside = inside_probability.clip(1e-4, 1 - 1e-4)
    mixture_prior = settings.solid_mixture_prior + hair_probability * (
        settings.hair_mixture_prior - settings.solid_mixture_prior
    )
    return np.stack(
        [
            settings.foreground_prior * inside**settings.prior_exponent,
            (1 - inside) ** settings.prior_exponent,
            4 * mixture_prior * inside * (1 - inside),
        ],
        axis=1,
    )
