import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from vidseg.exports.cryptomatte import add_object, compute_id_bits


def test_id_is_murmurhash3():
    assert compute_id_bits("hello") == 0x248BFA47


@given(st.integers(0, 999), st.integers(1, 6))
def test_objects_are_ranked_by_coverage_per_pixel(seed, object_count):
    rng = np.random.default_rng(seed)
    levels = rng.permuted(np.tile(np.arange(1, 256, dtype=np.uint8), (7, 9, 1)), axis=2)
    mattes = levels[..., :object_count] * (rng.random((7, 9, object_count)) < 0.6)
    mattes[:2, :, 0] = 0
    layers = np.zeros((7, 9, 8), np.float32)
    for index in range(object_count):
        add_object(layers, f"object {index}", mattes[..., index].copy())
    order = np.argsort(-mattes.astype(int), axis=2)[..., :4]
    expected_coverage = np.take_along_axis(mattes, order, axis=2)
    expected_ids = np.uint32([compute_id_bits(f"object {index}") for index in range(object_count)])[order] * (
        expected_coverage > 0
    )
    np.testing.assert_allclose(layers[..., 1::2][..., :object_count], expected_coverage / 255, atol=1e-6)
    assert np.array_equal(layers.view(np.uint32)[..., ::2][..., :object_count], expected_ids)
