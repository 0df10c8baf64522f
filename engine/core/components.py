"""Connected components of binary masks."""

import cv2
import numpy as np

from .arrays import Mask


def select_components(region: Mask, seeds: Mask, min_fraction: float = 0.0) -> Mask:
    """Return the connected components of `region` with more than `min_fraction` of their area in `seeds`."""
    label_count, labels = cv2.connectedComponents(region.view(np.uint8))
    areas, seed_areas = (
        np.bincount(labels[mask], minlength=label_count) for mask in (region, region & seeds)
    )
    return (seed_areas > min_fraction * areas)[labels]
