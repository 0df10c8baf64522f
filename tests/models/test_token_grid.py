import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from vidseg.models.sam2.token_grid import SUPPORTED_SIDE_TILES, get_grid

side_lengths = st.sampled_from(SUPPORTED_SIDE_TILES[:16])


@given(side_lengths, side_lengths, st.floats(0, 1), st.floats(0, 1), st.floats(0, 9))
def test_select_tiles_includes_each_tile_within_radius_once(tile_columns, tile_rows, x, y, radius):
    ys, xs = np.ogrid[:tile_rows, :tile_columns]
    distances = np.hypot(xs - x * tile_columns, ys - y * tile_rows)
    grid = get_grid(tile_columns, tile_rows).select_tiles(distances, radius)
    assert (
        len(set(grid.tile_indices)) == len(grid.tile_indices)
        and grid.token_count % grid.tokens_per_window == 0
    )
    assert set(np.flatnonzero(distances <= radius)) <= set(grid.tile_indices)
    # Each token's 16 patches are scattered to its position, and omitted tiles get the fill value.
    image = grid.scatter_to_image(np.arange(grid.token_count).repeat(16)[None], -1)[0]
    is_selected = image >= 0
    assert is_selected.sum() == 16 * grid.token_count
    expected = grid.token_index_map.repeat(4, axis=0).repeat(4, axis=1)
    assert np.array_equal(image[is_selected], expected[is_selected])
