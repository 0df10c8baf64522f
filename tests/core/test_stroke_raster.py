import numpy as np
import pytest
from vidseg import Stroke
from vidseg.core.stroke_raster import rasterize_brush_coverage

SIZE = (80, 50)


@pytest.mark.parametrize(
    "points",
    [[(40.3, 20.8)], [(10, 10), (70.5, 37.2)], [(-30, 60), (40, 25), (60, 25), (45, 25), (45, -9000)]],
    ids=["click", "diagonal", "reversal and clipping"],
)
def test_brush_coverage_matches_supersampling(points):
    radius, factor = 6.3, 16
    samples = (np.indices((SIZE[1] * factor, SIZE[0] * factor))[::-1].transpose(1, 2, 0) + 0.5) / factor
    is_inside = np.zeros(samples.shape[:2], bool)
    for start, end in zip(np.array(points), np.array([*points[1:], points[-1]]), strict=True):
        fractions = ((samples - start) @ (end - start) / max(np.sum((end - start) ** 2), 1)).clip(0, 1)
        is_inside |= np.linalg.norm(samples - start - fractions[..., None] * (end - start), axis=2) < radius
    expected = is_inside.reshape(SIZE[1], factor, SIZE[0], factor).mean(axis=(1, 3))
    actual = (
        rasterize_brush_coverage(Stroke(1, "a", np.divide(points, SIZE), radius / SIZE[0], "paint"), SIZE)
        / 255
    )
    assert np.percentile(np.abs(actual - expected), 99.9) < 0.06
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.005)


def test_brush_without_radius_covers_one_pixel():
    coverage = rasterize_brush_coverage(Stroke(1, "a", [(10.5 / 80, 20.5 / 50)], kind="paint"), SIZE)
    assert coverage[20, 10] == coverage.sum() == 255
