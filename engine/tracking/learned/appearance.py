"""An object's appearance, by which it is recognized after a cut or an absence."""

from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import Floats
from ...core.geometry import resize_image
from ...core.mask_logits import MaskLogits
from .colour_likelihood import COLOUR_TRANSFORM, compute_histogram
from .predictor import MaskPredictor
from .roi import Roi

MAX_TOKEN_COUNT = 300
MIN_TOKEN_COVERAGE_FRACTION = 0.3  # Of the best covered token's coverage.
COLOUR_WEIGHT = 1 / 3  # Features tell kinds of object apart, and colours tell apart two of a kind.


class Appearance(NamedTuple):
    features: Floats  # (N, 256) unit vectors: the image encoder's tokens on the object
    histogram: Floats


def compute_appearance(predictor: MaskPredictor, frame: int, roi: Roi, mask: MaskLogits) -> Appearance:
    grid, size = roi.grid, (8 * roi.grid.columns, 8 * roi.grid.rows)
    foreground = mask.resample_to(roi.box, size) > 0
    coverage = cv2.resize(
        foreground.astype(np.float32), (grid.columns, grid.rows), interpolation=cv2.INTER_AREA
    )
    coverage = coverage.ravel()[grid.token_order]
    indices = np.flatnonzero(coverage >= MIN_TOKEN_COVERAGE_FRACTION * coverage.max())
    features = predictor.get_image_features(frame, roi).stride_16[
        indices[:: len(indices) // MAX_TOKEN_COUNT + 1]
    ]
    crop = resize_image(predictor.unique_frames.read_image(frame)[roi.box.slices], size)
    return Appearance(
        features / np.linalg.norm(features, axis=1, keepdims=True),
        compute_histogram(cv2.transform(crop, COLOUR_TRANSFORM), foreground).astype(np.float32),
    )


def compute_similarity(first: Appearance, second: Appearance) -> float:
    """Return a value up to 1, from each token's best match and the histograms' Bhattacharyya coefficient."""
    cosines = np.einsum("ik,jk->ij", first.features, second.features)
    feature_similarity = (cosines.max(axis=0).mean() + cosines.max(axis=1).mean()) / 2
    colour_similarity = np.sqrt(first.histogram * second.histogram).sum()
    return float((1 - COLOUR_WEIGHT) * feature_similarity + COLOUR_WEIGHT * colour_similarity)
