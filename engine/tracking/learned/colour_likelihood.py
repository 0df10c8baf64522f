"""The likelihood that a colour belongs to an object and not to its background."""

import cv2
import numpy as np

from ...core.arrays import Floats, Grey, Mask, Rgb

BINS_PER_CHANNEL = 16
CHANNEL_RANGES = [0, 256] * 3
# RGB to YCrCb with the chroma at twice the usual scale, since real images use little of its range.
COLOUR_TRANSFORM = np.array(
    [[0.299, 0.587, 0.114, 0], [1.0, -0.837, -0.163, 128], [-0.337, -0.663, 1.0, 128]]
)
NEIGHBOUR_BIN_FRACTION = 0.17  # Of a bin's count goes to each neighbour, to tolerate lighting changes.
PRIOR_FRACTION = 1e-4  # Added to both histograms, so that a rare colour is weak evidence.


class ColourLikelihood:
    """A ratio of two histograms from one image. Gaussian mixtures would be slower than the flow itself."""

    def __init__(self, image: Rgb, mask: Mask) -> None:
        colours = cv2.transform(image, COLOUR_TRANSFORM)
        foreground = compute_histogram(colours, mask) + PRIOR_FRACTION
        background = compute_histogram(colours, ~mask) + PRIOR_FRACTION
        self._table = cv2.Mat(
            (foreground / (foreground + background)).astype(np.float32), wrap_channels=False
        )

    def evaluate_image(self, image: Rgb) -> Grey:
        """Return each pixel's likelihood, from 0 for background colours to 255 for the object's."""
        colours = cv2.transform(image, COLOUR_TRANSFORM)
        return cv2.calcBackProject([colours], [0, 1, 2], self._table, CHANNEL_RANGES, 255)


def compute_histogram(colours: Rgb, mask: Mask) -> Floats:
    """Return the smoothed, normalized 3D histogram of `colours` within `mask`."""
    counts = cv2.calcHist([colours], [0, 1, 2], mask.view(np.uint8), [BINS_PER_CHANNEL] * 3, CHANNEL_RANGES)
    adjacency = np.eye(BINS_PER_CHANNEL, k=1) + np.eye(BINS_PER_CHANNEL, k=-1)
    identity = np.eye(BINS_PER_CHANNEL)
    smoothing = (1 - 2 * NEIGHBOUR_BIN_FRACTION) * identity + NEIGHBOUR_BIN_FRACTION * adjacency
    for _ in range(3):
        counts = np.tensordot(counts, smoothing, (0, 0))
    return counts / max(counts.sum(), 1)
