"""Selection of a marker: a spot of distinct colour, too small for the network to see in the full frame."""

import cv2
import numpy as np

from ...core.arrays import Labels, Rgb
from ...core.components import select_components
from ...core.geometry import Box, get_size
from ...core.mask_logits import MaskLogits

MAX_SIZE_FRACTION = 0.02  # Of the plate's shorter side.
MIN_CONTRAST_LEVELS = 60.0  # The median RGB distance from the marker's colour to its surroundings.
MAX_SIMILAR_FRACTION = 0.02  # Of the surroundings. With more pixels of that colour, the spot is texture.


def select_marker(image: Rgb, points: Labels) -> MaskLogits | None:
    """Return the marker under the (N, 2) `points`, or None if they are not all on one."""
    plate_box = Box(0, 0, *get_size(image))
    max_size = MAX_SIZE_FRACTION * min(plate_box.size)
    x, y = points[len(points) // 2].tolist()
    box = Box(x, y, x + 1, y + 1).add_margin(2 * max_size, plate_box)
    distances = np.linalg.norm(image[box.slices].astype(np.float32) - image[y, x], axis=2)
    contrast = np.median(distances)
    is_similar, seeds = distances < contrast / 2, np.zeros(distances.shape, bool)
    seeds[y - box.y0, x - box.x0] = True
    spot = select_components(is_similar, seeds)
    width, height = cv2.boundingRect(spot.view(np.uint8))[2:]
    marker = np.zeros(image.shape[:2], bool)
    marker[box.slices] = spot
    is_marker = (
        contrast > MIN_CONTRAST_LEVELS
        and min(width, height) > 1
        and max(width, height) <= max_size
        and (is_similar & ~spot).mean() < MAX_SIMILAR_FRACTION
        and marker[points[:, 1], points[:, 0]].all()
    )
    return MaskLogits.from_mask(marker) if is_marker else None
