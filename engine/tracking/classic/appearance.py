"""Colour models of an object and its background, and the colour clusters that their components define."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Labels, Mask, Rgb
from ...solvers.colour_models import Mixture, compute_quadratic_terms, fit_mixture

COMPONENT_COUNT = 8  # Of each of the two mixtures.
CLUSTER_COUNT = 2 * COMPONENT_COUNT
MAX_COLOUR_SAMPLES = 400  # For each mixture and frame, which keeps refitting on every frame cheap.
MAX_LOG_ODDS_NATS = 3.0  # Colour evidence saturates here, so that it cannot override the other terms.
BLOCK_SIDE_CELLS = 10  # Of the blocks in which the local histograms of clusters are counted.
MIN_LABEL_FRACTION = 0.05  # Of a block. Limits the normalization of a label that is rare in the block.


def sample_cells(image: NDArray[Any], mask: Mask, max_count: int = MAX_COLOUR_SAMPLES) -> NDArray[Any]:
    """Return a reproducible random (N, D) sample of up to `max_count` cells of `image` within `mask`."""
    indices = np.random.default_rng(0).permutation(np.flatnonzero(mask))[:max_count]
    return image.reshape(mask.size, -1)[indices]


@dataclass(frozen=True)
class AppearanceModel:
    foreground: Mixture
    background: Mixture

    @classmethod
    def from_samples(
        cls, foreground_colours: Rgb, background_colours: Rgb, initial_model: "AppearanceModel | None" = None
    ) -> "AppearanceModel":
        # An object that fills the image has no background samples; the complementary colours replace them.
        background_colours = background_colours if len(background_colours) else 255 - foreground_colours
        return cls(
            fit_mixture(
                foreground_colours, COMPONENT_COUNT, initial_model.foreground if initial_model else None
            ),
            fit_mixture(
                background_colours, COMPONENT_COUNT, initial_model.background if initial_model else None
            ),
        )

    def classify_colours(self, colours: Rgb, xp: ModuleType) -> tuple[Floats, Labels]:
        """Return each cell's evidence for the object, from -1 to 1, and its nearest colour cluster."""
        terms = compute_quadratic_terms(xp.asarray(colours, np.float32), xp)
        foreground_log_density = self.foreground.compute_log_density(terms, xp)
        log_odds = foreground_log_density - self.background.compute_log_density(terms, xp)
        distances = xp.concatenate(
            [mixture.compute_distances(terms, xp) for mixture in (self.foreground, self.background)]
        )
        shape = colours.shape[:2]
        return (log_odds / MAX_LOG_ODDS_NATS).clip(-1, 1).reshape(shape), distances.argmin(axis=0).reshape(
            shape
        )


def compute_local_evidence(
    previous_clusters: Labels, previous_foreground: Mask, clusters: Labels, previous_positions: Floats
) -> Floats:
    """Return, from -1 to 1, how typical of the foreground each cell's cluster was near its previous position.

    `previous_positions` is (H, W, 2), in cells of the previous frame. A colour that occurs in both the
    foreground and the background seldom occurs on both sides of the same part of the boundary.
    """
    height, width = previous_clusters.shape
    row_count, column_count = height // BLOCK_SIDE_CELLS + 1, width // BLOCK_SIDE_CELLS + 1
    ys, xs = np.ogrid[:height, :width]
    block_indices = ys // BLOCK_SIDE_CELLS * column_count + xs // BLOCK_SIDE_CELLS
    bins = (block_indices * CLUSTER_COUNT + previous_clusters) * 2 + previous_foreground
    counts = np.bincount(bins.ravel(), minlength=row_count * column_count * CLUSTER_COUNT * 2).astype(
        np.float32
    )
    counts = cv2.GaussianBlur(counts.reshape(row_count, column_count, -1), (5, 5), 1.0)
    counts = counts.reshape(row_count, column_count, CLUSTER_COUNT, 2)
    # Each label's histogram is normalized, or the background would outnumber every small or thin part.
    counts /= counts.sum(axis=2, keepdims=True) / BLOCK_SIDE_CELLS**2 + MIN_LABEL_FRACTION
    evidence = (counts[..., 1] - counts[..., 0]) / (counts.sum(axis=3) + 1)
    # The clusters' maps are tiled horizontally, so that one interpolation samples them all.
    atlas = np.ascontiguousarray(evidence.transpose(0, 2, 1)).reshape(row_count, -1)
    block_positions = (previous_positions + 0.5) / BLOCK_SIDE_CELLS - 0.5
    atlas_positions = block_positions.clip(0, (column_count - 1, row_count - 1)).astype(np.float32)
    atlas_positions[..., 0] += clusters * column_count
    return cv2.remap(atlas, atlas_positions, None, cv2.INTER_LINEAR)
