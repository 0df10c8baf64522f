"""Gaussian mixtures over colours: fitted by scikit-learn on a sample, evaluated as one matrix product."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np
from numpy.typing import NDArray
from sklearn.mixture import GaussianMixture

from ..core.arrays import Floats

# This many colours determine a few components in three dimensions; more only cost time.
MAX_SAMPLE_COUNT = 1000
# A component needs about this many colours for a meaningful covariance.
MIN_SAMPLES_PER_COMPONENT = 8
# Added to every variance, in squared 8-bit levels: about the noise of compressed video.
NOISE_VARIANCE = 4.0
# Fitting stops when an iteration increases the mean log-likelihood by less than this.
TOLERANCE_NATS = 0.05


def compute_quadratic_terms(colours: Floats, xp: ModuleType = np) -> Floats:
    """Expand (..., D) `colours` to (terms, N): 1, each channel, and each product of two channels.

    A Gaussian's exponent is linear in these terms, so all mixtures evaluated on an image can share them.
    """
    channel_count = colours.shape[-1]
    channels = colours.reshape(-1, channel_count).T
    pairs = list(zip(*np.triu_indices(channel_count), strict=True))
    terms = xp.empty((1 + channel_count + len(pairs), channels.shape[1]), np.float32)
    terms[0] = 1
    terms[1 : 1 + channel_count] = channels
    for row, (i, j) in enumerate(pairs, 1 + channel_count):
        xp.multiply(terms[1 + int(i)], terms[1 + int(j)], out=terms[row])
    return terms


@dataclass(frozen=True)
class Mixture:
    """K Gaussians: (K,) `weights`, (K, D) `means` and (K, D, D) `precisions` (inverse covariances).

    The methods take `terms` from `compute_quadratic_terms`, as an array of the module `xp`: NumPy or CuPy.
    """

    weights: NDArray[np.float64]
    means: NDArray[np.float64]
    precisions: NDArray[np.float64]

    @cached_property
    def _distance_coefficients(self) -> NDArray[np.float64]:
        weighted_means = np.einsum("kij,kj->ki", self.precisions, self.means)
        i, j = np.triu_indices(self.means.shape[1])
        quadratic = self.precisions[:, i, j] * np.where(i == j, 1, 2)
        return np.column_stack([(weighted_means * self.means).sum(1), -2 * weighted_means, quadratic])

    @cached_property
    def _log_density_coefficients(self) -> NDArray[np.float64]:
        coefficients = -0.5 * self._distance_coefficients
        log_determinants = np.linalg.slogdet(self.precisions / (2 * np.pi))[1]
        coefficients[:, 0] += np.log(self.weights) + 0.5 * log_determinants
        return coefficients

    def compute_distances(self, terms: Floats, xp: ModuleType = np) -> Floats:
        """Return the (K, N) squared Mahalanobis distances between the components and the colours."""
        return xp.asarray(self._distance_coefficients, np.float32) @ terms

    def compute_log_density(self, terms: Floats, xp: ModuleType = np) -> Floats:
        """Return the (N,) log density of the mixture at each colour."""
        log_densities = xp.asarray(self._log_density_coefficients, np.float32) @ terms
        maximum = log_densities.max(axis=0)
        log_densities -= maximum
        # Without clamping, distant components produce denormal numbers, which are slow.
        xp.maximum(log_densities, -30, out=log_densities)
        return maximum + xp.log(xp.exp(log_densities, out=log_densities).sum(axis=0))


def fit_mixture(
    colours: NDArray,
    component_count: int,
    warm_start: Mixture | None = None,
    max_sample_count: int = MAX_SAMPLE_COUNT,
) -> Mixture:
    """Fit a mixture, deterministically, to (N, D) `colours` in [0, 255], where N is at least 1.

    `component_count` is reduced if there are few colours. A `warm_start`, such as the previous frame's
    mixture, saves most of the iterations.
    """
    if len(colours) > max_sample_count:
        colours = colours[np.random.default_rng(0).integers(len(colours), size=max_sample_count)]
    samples = np.asarray(colours, np.float64)
    component_count = min(component_count, len(samples) // MIN_SAMPLES_PER_COMPONENT)
    if component_count <= 1:
        covariance = np.cov(samples.T, bias=True) + NOISE_VARIANCE * np.eye(samples.shape[1])
        return Mixture(np.ones(1), samples.mean(0)[None], np.linalg.inv(covariance)[None])
    model = GaussianMixture(
        component_count, tol=TOLERANCE_NATS, reg_covar=NOISE_VARIANCE, init_params="k-means++", random_state=0
    )
    # An empty component never regains samples, so a `warm_start` that has one is ignored.
    if (
        warm_start is not None
        and len(warm_start.weights) == component_count
        and warm_start.weights.min() * len(samples) >= 1
    ):
        model.set_params(
            weights_init=warm_start.weights,
            means_init=warm_start.means,
            precisions_init=warm_start.precisions,
        )
    model.fit(samples)
    return Mixture(model.weights_, model.means_, model.precisions_)
