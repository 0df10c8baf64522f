"""The image sizes that the network accepts, the order of their tokens, and the tokens' position encodings."""

import math
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats

TILE_PIXELS = 32  # The stride of the coarsest tokens. An image's width and height are multiples of it.
# The model was trained with attention windows of 7x7 tiles, and tolerates slightly different sizes.
WINDOW_SIDE_TILES = range(5, 10)
TARGET_WINDOW_AREA_TILES = 44  # For a grid that omits tiles.
MIN_SIDE_TILES = 3
ENCODING_TEMPERATURE = 10_000


def _count_windows(side_tiles: int) -> int | None:
    """Return how many equal attention windows span `side_tiles`, or None if no window size divides it."""
    if side_tiles < WINDOW_SIDE_TILES.stop:
        return 1
    divisors = [window_side for window_side in WINDOW_SIDE_TILES if side_tiles % window_side == 0]
    return side_tiles // min(divisors, key=lambda window_side: abs(window_side - 7)) if divisors else None


SUPPORTED_SIDE_TILES = [side_tiles for side_tiles in range(MIN_SIDE_TILES, 65) if _count_windows(side_tiles)]


class TokenGrid:
    """The tokens of an image of `tile_columns` by `tile_rows` tiles.

    Tokens are ordered by attention window, then by tile, then in Z-order within the tile. A token's four
    children at the next finer stride are therefore consecutive.

    `windows` holds row-major tile indices, with shape (windows, tiles per window). It may omit tiles: the
    encoder was pretrained on images with most of their tiles masked.
    """

    def __init__(self, tile_columns: int, tile_rows: int, windows: NDArray[Any] | None = None) -> None:
        self.tile_columns, self.tile_rows = tile_columns, tile_rows
        self.size = (tile_columns * TILE_PIXELS, tile_rows * TILE_PIXELS)
        self.columns, self.rows = 2 * tile_columns, 2 * tile_rows  # Of the tokens at stride 16.
        if windows is None:
            window_columns, window_rows = _count_windows(tile_columns) or 1, _count_windows(tile_rows) or 1
            windows = self._partition_tiles(np.arange(tile_columns * tile_rows), window_columns, window_rows)
        self.tile_indices = windows.ravel()
        self.token_count, self.tokens_per_window = 4 * windows.size, 4 * windows.shape[1]

    def select_tiles(self, distances: Floats, radius: float) -> "TokenGrid":
        """Return a grid of the tiles whose (tile_rows, tile_columns) `distances` are at most `radius`.

        The next nearest tiles are added until all attention windows have the same size.
        """
        ys, xs = np.nonzero(distances <= max(radius, distances.min()))
        tile_count, aspect = max(len(xs), MIN_SIDE_TILES**2), (xs.std() + 1) / (ys.std() + 1)

        def compute_layout_cost(layout: tuple[int, int]) -> float:
            column_count, row_count = layout
            area_error = abs(math.log(tile_count / column_count / row_count / TARGET_WINDOW_AREA_TILES))
            aspect_error = abs(math.log(aspect * row_count / column_count))
            return 2 * area_error + aspect_error

        layouts = product(range(1, self.tile_columns // 4 + 2), range(1, self.tile_rows // 4 + 2))
        window_columns, window_rows = min(layouts, key=compute_layout_cost)
        tile_count += -tile_count % (window_columns * window_rows)
        if tile_count >= distances.size:
            return self
        nearest_tiles = np.argsort(distances, axis=None, kind="stable")[:tile_count]
        windows = self._partition_tiles(nearest_tiles, window_columns, window_rows)
        return TokenGrid(self.tile_columns, self.tile_rows, windows)

    def _partition_tiles(self, tiles: NDArray[Any], window_columns: int, window_rows: int) -> NDArray[Any]:
        """Split `tiles` into `window_rows` horizontal bands of `window_columns` equal windows each."""
        bands = np.sort(tiles).reshape(window_rows, -1)
        by_column = np.take_along_axis(bands, np.argsort(bands % self.tile_columns, kind="stable"), axis=1)
        return np.sort(by_column.reshape(window_columns * window_rows, -1))

    def _compute_order(self, subdivision_count: int) -> NDArray[Any]:
        """Return the row-major index of each token at a stride of TILE_PIXELS / 2**subdivision_count."""
        ys, xs = np.divmod(self.tile_indices, self.tile_columns)
        for _ in range(subdivision_count):
            ys, xs = (2 * ys[..., None] + (0, 0, 1, 1)), (2 * xs[..., None] + (0, 1, 0, 1))
        return (ys * (self.tile_columns << subdivision_count) + xs).ravel()

    @cached_property
    def token_order(self) -> NDArray[Any]:
        """The row-major index of each token at stride 16."""
        return self._compute_order(1)

    @cached_property
    def patch_order(self) -> NDArray[Any]:
        """The row-major index of each token at stride 4."""
        return self._compute_order(3)

    @cached_property
    def token_index_map(self) -> NDArray[Any]:
        """The index of the token at each stride-16 position, or of the nearest token in an omitted tile."""
        token_indices = np.full(self.rows * self.columns, -1)
        token_indices[self.token_order] = np.arange(self.token_count)
        is_omitted = (token_indices < 0).reshape(self.rows, -1).view(np.uint8)
        _, nearest = cv2.distanceTransformWithLabels(
            is_omitted, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        return token_indices[token_indices >= 0][nearest - 1]

    def scatter_to_image(self, values: Floats, fill_value: float) -> Floats:
        """Return (N, patches) `values` as (N, H / 4, W / 4) images, with `fill_value` in omitted tiles."""
        images = np.full((len(values), 16 * self.rows * self.columns), fill_value, np.float32)
        images[:, self.patch_order] = values
        return images.reshape(len(values), 4 * self.rows, -1)

    @cached_property
    def centres(self) -> Floats:
        """The (x, y) centre of each token in [0, 1], as (tokens, 2)."""
        ys, xs = np.divmod(self.token_order, self.columns)
        return np.stack([(xs + 0.5) / self.columns, (ys + 0.5) / self.rows], axis=1).astype(np.float32)

    def compute_sine_encoding(self, channel_count: int) -> Floats:
        """Return the (tokens, channel_count) sine encoding of "Attention Is All You Need", y before x."""
        corners = self.centres[:, ::-1] + np.array([0.5 / self.rows, 0.5 / self.columns], np.float32)
        angles = 2 * math.pi * corners[..., None] * compute_frequencies(channel_count // 4)
        return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(self.token_count, channel_count)

    def compute_rotary_embedding(self, centres: Floats) -> tuple[Floats, Floats]:
        """Return the (N, 128) cosines and sines of the rotary embedding at (N, 2) `centres` in [0, 1]."""
        positions = centres * np.array([self.columns, self.rows], np.float32) - 0.5
        angles = (positions[..., None] * compute_frequencies(64)).reshape(len(centres), -1)
        return np.cos(angles), np.sin(angles)


def compute_frequencies(frequency_count: int) -> Floats:
    return (ENCODING_TEMPERATURE ** -(np.arange(frequency_count) / frequency_count)).astype(np.float32)


@lru_cache(maxsize=32)
def get_grid(tile_columns: int, tile_rows: int) -> TokenGrid:
    return TokenGrid(tile_columns, tile_rows)


def find_nearest_grid(width: float, height: float) -> TokenGrid:
    """Return the supported grid that is closest in area and aspect ratio to `width` by `height` pixels."""

    def find_nearest_side(pixels: float) -> int:
        return min(SUPPORTED_SIDE_TILES, key=lambda tiles: abs(math.log(tiles * TILE_PIXELS / pixels)))

    long_side = find_nearest_side(max(width, height))
    short_side = find_nearest_side(width * height / (long_side * TILE_PIXELS))
    return get_grid(long_side, short_side) if width > height else get_grid(short_side, long_side)
