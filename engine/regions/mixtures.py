"""A Gaussian mixture colour model for each region, fitted to samples from recent frames.

Hundreds of small mixtures are refitted on every frame, so they are fitted together as one batch.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Labels, Mask
from ..core.kernels import compile_kernel
from ..storage.disk_cache import Arrays

COMPONENT_COUNT = 3
SAMPLES_PER_FRAME = 48  # For each region.
HISTORY_FRAMES = 6
# Added to every variance, in levels squared: about the noise of compressed footage.
NOISE_VARIANCE = 5.0
# The width of the Gaussian decay of sample weights with age: in constant light, and in changing light.
MAX_DECAY_FRAMES, MIN_DECAY_FRAMES = 4.0, 1.0
# The standard deviation over time of a region's lightness at which the decay's width is halved.
HALF_DECAY_LIGHTNESS_LEVELS = 4.0
# Caps the cost of a colour under any model, so that a few outliers cannot decide a graph cut.
MAX_COST_NATS = 22.0
# A colour whose squared Mahalanobis distance to every component exceeds this is an outlier.
MAX_INLIER_SQUARED_DISTANCE = 20.0
# Any textured region has about this fraction of outliers.
EXPECTED_OUTLIER_FRACTION = 0.005


@dataclass
class RegionMixtures:
    """The mixtures of R regions with K components each. A `slots` argument indexes the R axis."""

    history: NDArray  # (R, HISTORY_FRAMES, SAMPLES_PER_FRAME, 3) uint8 colours, the latest frame first.
    weights: Floats  # (R, K)
    means: Floats  # (R, K, 3)
    precisions: Floats  # (R, K, 3, 3) inverse covariances.
    log_peaks: Floats  # (R, K): the log of each component's weighted density at its mean.

    @staticmethod
    def create_empty(region_count: int) -> "RegionMixtures":
        return RegionMixtures(
            history=np.zeros((region_count, HISTORY_FRAMES, SAMPLES_PER_FRAME, 3), np.uint8),
            weights=np.zeros((region_count, COMPONENT_COUNT), np.float32),
            means=np.zeros((region_count, COMPONENT_COUNT, 3), np.float32),
            precisions=np.zeros((region_count, COMPONENT_COUNT, 3, 3), np.float32),
            log_peaks=np.zeros((region_count, COMPONENT_COUNT), np.float32),
        )

    @staticmethod
    def from_arrays(arrays: Arrays) -> "RegionMixtures":
        return RegionMixtures(
            history=arrays["history"],
            weights=arrays["weights"],
            means=arrays["means"],
            precisions=arrays["precisions"],
            log_peaks=arrays["peaks"],
        )

    def to_arrays(self) -> Arrays:
        """Return the fields under the keys that checkpoints store."""
        return {
            "history": self.history,
            "weights": self.weights,
            "means": self.means,
            "precisions": self.precisions,
            "peaks": self.log_peaks,
        }

    def initialize_models(self, slots: NDArray, labels: Labels, image: NDArray) -> None:
        """Fit the models of `slots` to `image` alone, replacing their history."""
        if not len(slots):
            return
        colours = _sample_colours(slots, labels, image, HISTORY_FRAMES * SAMPLES_PER_FRAME)
        self.history[slots] = colours.reshape(-1, SAMPLES_PER_FRAME, HISTORY_FRAMES, 3).swapaxes(1, 2)
        samples = self.history[slots].reshape(len(slots), -1, 3).astype(np.float32)
        # Each component starts from one quantile of lightness.
        ranks = samples[..., 0].argsort(axis=1, kind="stable").argsort(axis=1)
        quantile_indices = ranks[:, None] * COMPONENT_COUNT // ranks.shape[1]
        assignments = quantile_indices == np.arange(COMPONENT_COUNT)[:, None]
        self._estimate_parameters(slots, samples, assignments.astype(np.float32))
        for _ in range(2):
            self._run_em_step(slots)

    def update_models(self, slots: NDArray, labels: Labels, image: NDArray) -> None:
        """Add samples of `image` to the history of `slots`, and refit their models."""
        self.history[slots, 1:] = self.history[slots, :-1]
        self.history[slots, 0] = _sample_colours(slots, labels, image, SAMPLES_PER_FRAME)
        self._run_em_step(slots)

    def compute_costs(self, slots: NDArray, colours: NDArray) -> Floats:
        """Return the (N,) negative log density of each of the (N, 3) `colours` under its slot's mixture."""
        log_densities = self.log_peaks.take(slots, axis=0).T - self._compute_distances(slots, colours) / 2
        density = np.exp(np.maximum(log_densities, -MAX_COST_NATS - 8)).sum(0)
        return np.minimum(-np.log(density), MAX_COST_NATS)

    def compute_chi_square(self, labels: Labels, image: NDArray) -> tuple[NDArray, Mask]:
        """Return each region's chi-square distance from its model, in pixels, and the outlier mask.

        The histogram has a bin for each mixture component and one for the outliers.
        """
        slots = labels.ravel()
        squared_distances = self._compute_distances(slots, image.reshape(-1, 3))
        bins = (self.log_peaks.take(slots, axis=0).T - squared_distances / 2).argmax(0)
        outlier_bin, bin_count = COMPONENT_COUNT, COMPONENT_COUNT + 1
        bins[squared_distances.min(0) > MAX_INLIER_SQUARED_DISTANCE] = outlier_bin
        region_count = len(self.weights)
        counts = np.bincount(slots * bin_count + bins, minlength=region_count * bin_count)
        observed = counts.reshape(region_count, -1)
        expected_fractions = np.column_stack([self.weights, np.full(region_count, EXPECTED_OUTLIER_FRACTION)])
        expected = expected_fractions * observed.sum(1, keepdims=True)
        chi_square = (np.maximum(observed - expected, 0) ** 2 / (observed + expected + 1)).sum(1)
        return chi_square, (bins == outlier_bin).reshape(labels.shape)

    def _compute_distances(self, slots: NDArray, colours: NDArray) -> Floats:
        """Return the (K, N) squared Mahalanobis distances of `colours` to their slots' components."""
        return _compute_squared_mahalanobis(
            slots.astype(np.int32), colours.astype(np.float32), self.means, self.precisions
        )

    def _run_em_step(self, slots: NDArray) -> None:
        """Run one iteration of expectation-maximization, with lower weights for older samples."""
        if not len(slots):
            return
        history = self.history[slots].astype(np.float32)
        lightness_deviation = history[..., 0].mean(2).std(1)
        decay_frames = np.maximum(
            MAX_DECAY_FRAMES / (1 + lightness_deviation / HALF_DECAY_LIGHTNESS_LEVELS), MIN_DECAY_FRAMES
        )
        frame_weights = np.exp(-((np.arange(HISTORY_FRAMES) / decay_frames[:, None]) ** 2))
        sample_weights = frame_weights.repeat(SAMPLES_PER_FRAME, axis=1)
        samples = history.reshape(len(slots), -1, 3)
        squared_distances = self._compute_distances(slots.repeat(samples.shape[1]), samples.reshape(-1, 3))
        squared_distances = squared_distances.reshape(COMPONENT_COUNT, len(slots), -1).swapaxes(0, 1)
        log_densities = self.log_peaks[slots, :, None] - squared_distances / 2
        responsibilities = np.exp(np.maximum(log_densities - log_densities.max(1, keepdims=True), -10))
        responsibilities *= (sample_weights / responsibilities.sum(1))[:, None].astype(np.float32)
        self._estimate_parameters(slots, samples, responsibilities)

    def _estimate_parameters(self, slots: NDArray, samples: Floats, responsibilities: Floats) -> None:
        """Run the maximization step on (len(slots), N, 3) samples with (len(slots), K, N) weights."""
        total_weights = responsibilities.sum(2)
        means = responsibilities @ samples / total_weights[..., None]
        offsets = samples.swapaxes(1, 2)[:, None] - means[..., None]
        scatter = (offsets * responsibilities[:, :, None]) @ offsets.swapaxes(2, 3)
        covariances = scatter / total_weights[..., None, None] + NOISE_VARIANCE * np.eye(3)
        self.weights[slots] = total_weights / total_weights.sum(1, keepdims=True)
        self.means[slots] = means
        self.precisions[slots] = np.linalg.inv(covariances)
        _, log_determinants = np.linalg.slogdet(2 * np.pi * covariances)
        self.log_peaks[slots] = np.log(self.weights[slots]) - log_determinants / 2


def _sample_colours(slots: NDArray, labels: Labels, image: NDArray, sample_count: int) -> NDArray:
    """Return (len(slots), sample_count, 3) colours, distributed evenly over each region."""
    flat_labels = labels.ravel().astype(np.uint16)
    areas = np.bincount(flat_labels)
    start_indices = np.cumsum(areas) - areas
    # A golden-ratio sequence does not alias with the rows of a rectangular region.
    fractions = (np.arange(1, sample_count + 1) * (5**0.5 - 1) / 2) % 1
    sample_indices = start_indices[slots, None] + (fractions * areas[slots, None]).astype(np.intp)
    return image.reshape(-1, 3)[np.argsort(flat_labels, kind="stable")[sample_indices]]


@compile_kernel
def _compute_squared_mahalanobis(
    slots: NDArray, colours: Floats, means: Floats, precisions: Floats
) -> Floats:
    squared_distances = np.empty((COMPONENT_COUNT, len(slots)), np.float32)
    for n in range(len(slots)):
        slot = slots[n]
        for k in range(COMPONENT_COUNT):
            total = np.float32(0)
            for i in range(3):
                for j in range(3):
                    product = (colours[n, i] - means[slot, k, i]) * (colours[n, j] - means[slot, k, j])
                    total += precisions[slot, k, i, j] * product
            squared_distances[k, n] = total
    return squared_distances
