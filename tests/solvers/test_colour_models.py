import numpy as np
import pytest
from scipy.stats import multivariate_normal
from vidseg.solvers.colour_models import compute_quadratic_terms, fit_mixture

CLUSTER_CENTRES = np.array([[40, 60, 200], [220, 30, 30], [120, 200, 90]])


def sample_clusters(seed=0, shift=0):
    rng = np.random.default_rng(seed)
    clusters = [rng.normal(centre + shift, 6, (2000, 3)) for centre in CLUSTER_CENTRES]
    return np.concatenate(clusters).astype(np.float32)


def test_fit_recovers_cluster_means_and_weights():
    mixture = fit_mixture(sample_clusters(), 3)
    assert np.sort(mixture.means, axis=0) == pytest.approx(np.sort(CLUSTER_CENTRES, axis=0), abs=1.5)
    assert mixture.weights == pytest.approx(1 / 3, abs=0.05)


def test_warm_start_preserves_component_order():
    first = fit_mixture(sample_clusters(), 3)
    second = fit_mixture(sample_clusters(1, shift=5), 3, warm_start=first)
    assert second.means == pytest.approx(first.means + 5, abs=2)


def test_density_and_distance_match_their_definitions():
    colours = sample_clusters()
    mixture = fit_mixture(colours, 3)
    terms = compute_quadratic_terms(colours)
    expected_density = sum(
        weight * multivariate_normal(mean, np.linalg.inv(precision)).pdf(colours)
        for weight, mean, precision in zip(mixture.weights, mixture.means, mixture.precisions, strict=True)
    )
    assert mixture.compute_log_density(terms) == pytest.approx(np.log(expected_density), abs=0.01)
    offsets = colours - mixture.means[0]
    expected_distances = np.einsum("ni,ij,nj->n", offsets, mixture.precisions[0], offsets)
    assert mixture.compute_distances(terms)[0] == pytest.approx(expected_distances, abs=0.01, rel=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample_count", [1, 2, 17, 5000])
def test_fit_accepts_constant_colour(sample_count):
    mixture = fit_mixture(np.full((sample_count, 3), 128, np.uint8), 5)
    terms = compute_quadratic_terms(np.array([[128, 128, 128], [90, 128, 128]], np.uint8))
    inlier_log_density, outlier_log_density = mixture.compute_log_density(terms)
    assert np.isfinite(outlier_log_density)
    assert inlier_log_density > outlier_log_density + 50
