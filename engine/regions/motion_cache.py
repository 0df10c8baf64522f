"""Cached frames and motion of a plate at the two working resolutions of regions and styles.

A style's state is computed on the *canvas*; regions and motion are computed on the coarser *grid*. Both have
square pixels and a limited area, so a large plate adds only the cost of reading and of the final rendering.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Flow, Mask, Rgb
from ..core.concurrency import memoize
from ..core.geometry import Size, resize_image
from ..media.plate import Plate
from ..motion.camera import (
    SiftFeatures,
    compute_compensated_flow,
    detect_sift_features,
    estimate_camera_motion,
)
from ..motion.flow import check_flow_consistency, get_pixel_grid, warp_by_flow
from ..storage.disk_cache import Arrays, DiskCache

MAX_CANVAS_AREA_PIXELS = 960 * 540
MAX_GRID_AREA_PIXELS = 427 * 240
MIN_SIDE_PIXELS = 8
# A length "at 480p" refers to an image of this area, and is multiplied by `get_resolution_scale`.
REFERENCE_AREA_PIXELS = 854 * 480
MAX_CACHED_FRAMES = 14
# From OpenCV's 8-bit Lab to a space in which two levels are one just-noticeable difference on every axis.
UNIFORM_LAB_MATRIX = np.array([[200 / 255, 0, 0, 0], [0, 2, 0, -128], [0, 0, 2, -128]])


def get_resolution_scale(size: Size) -> float:
    """Return the length, in pixels of an image of `size`, of one pixel at 480p."""
    return math.sqrt(size[0] * size[1] / REFERENCE_AREA_PIXELS)


def convert_to_uniform_lab(image: Rgb) -> NDArray:
    """Return (H, W, 3) uint8 colours whose Euclidean distance is the perceived difference."""
    return cv2.transform(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), UNIFORM_LAB_MATRIX)


@dataclass(frozen=True)
class FrameMotion:
    """The motion between two consecutive frames, on the grid.

    `camera_transform` is the (2, 3) affine map from the first frame's pixels to the second's.
    `forward_flow` starts at the first frame, and `backward_flow` at the second.
    """

    camera_transform: Floats
    forward_flow: Flow
    backward_flow: Flow

    @cached_property
    def is_forward_consistent(self) -> Mask:
        return check_flow_consistency(self.forward_flow, self.backward_flow)

    @cached_property
    def is_backward_consistent(self) -> Mask:
        return check_flow_consistency(self.backward_flow, self.forward_flow)

    def reverse_direction(self) -> "FrameMotion":
        inverse_transform = cv2.invertAffineTransform(self.camera_transform)
        return FrameMotion(inverse_transform, self.backward_flow, self.forward_flow)


def warp_labels(labels: NDArray, flow: Flow) -> NDArray:
    """Apply `warp_by_flow` with nearest-neighbour sampling, so that labels are not interpolated."""
    return warp_by_flow(labels.astype(np.float32), flow, cv2.INTER_NEAREST).astype(labels.dtype)


def find_in_bounds(flow: Flow) -> Mask:
    """Return the pixels whose flow vector ends inside the image."""
    height, width = flow.shape[:2]
    lower_bound, upper_bound = np.array([-0.5, -0.5]), np.array([width - 0.5, height - 0.5])
    return cv2.inRange(flow + get_pixel_grid(height, width), lower_bound, upper_bound) > 0


class MotionCache:
    """The `get_*` functions take a frame and return shared, memoized arrays, which callers must not modify.

    `get_motion(frame)` is the motion from `frame - 1` to `frame`. `get_lab_image` is on the grid.
    """

    def __init__(self, plate: Plate, disk_cache: DiskCache) -> None:
        self.plate = plate
        self.disk_cache = disk_cache
        self.plate_size: Size = (plate.width, plate.height)
        self.canvas_size = self._compute_working_size(MAX_CANVAS_AREA_PIXELS)
        self.grid_size = self._compute_working_size(MAX_GRID_AREA_PIXELS)
        self.get_canvas_image = memoize(self._read_canvas_image, MAX_CACHED_FRAMES)
        self.get_grid_image = memoize(self._compute_grid_image, MAX_CACHED_FRAMES)
        self.get_lab_image = memoize(self._compute_lab_image, MAX_CACHED_FRAMES)
        self.get_motion = memoize(self._load_motion, MAX_CACHED_FRAMES)
        self._get_features = memoize(self._find_features, MAX_CACHED_FRAMES)

    def is_duplicate_frame(self, frame: int) -> bool:
        """Return whether `frame` repeats the previous frame's image, as in variable-rate movies."""
        return self.plate.get_first_duplicate(frame) != frame

    def _compute_working_size(self, max_area: int) -> Size:
        """Return the plate's size in square pixels, reduced to about `max_area` pixels if it is larger."""
        width, height = self.plate.width * float(self.plate.pixel_aspect), self.plate.height
        scale = min(1.0, math.sqrt(max_area / (width * height)))
        # Resizing by exactly 0.5 is both sharper and faster than by a factor close to it.
        scale = 0.5 if abs(scale - 0.5) < 0.01 else scale
        return max(MIN_SIDE_PIXELS, round(width * scale)), max(MIN_SIDE_PIXELS, round(height * scale))

    def _read_canvas_image(self, frame: int) -> Rgb:
        return resize_image(self.plate.read(frame), self.canvas_size)

    def _compute_grid_image(self, frame: int) -> Rgb:
        return resize_image(self.get_canvas_image(frame), self.grid_size)

    def _compute_lab_image(self, frame: int) -> NDArray:
        return convert_to_uniform_lab(self.get_grid_image(frame))

    def _compute_grey_image(self, frame: int) -> NDArray:
        return cv2.cvtColor(self.get_grid_image(frame), cv2.COLOR_RGB2GRAY)

    def _find_features(self, frame: int) -> SiftFeatures:
        return detect_sift_features(self._compute_grey_image(frame))

    def _load_motion(self, frame: int) -> FrameMotion:
        if self.is_duplicate_frame(frame):
            zero_flow = np.zeros((*self.grid_size[::-1], 2), np.float32)
            return FrameMotion(np.eye(2, 3, dtype=np.float32), zero_flow, zero_flow)
        cache_key = f"motion 1 {self.plate.fingerprint} {self.grid_size} {frame}"
        arrays = self.disk_cache.get_or_compute(cache_key, lambda: self._estimate_motion(frame))
        return FrameMotion(
            camera_transform=arrays["camera"].astype(np.float32),
            forward_flow=arrays["onward"].astype(np.float32),
            backward_flow=arrays["back"].astype(np.float32),
        )

    def _estimate_motion(self, frame: int) -> Arrays:
        """Return the fields of a `FrameMotion` under the keys that the disk cache stores."""
        previous_grey, current_grey = self._compute_grey_image(frame - 1), self._compute_grey_image(frame)
        transform = estimate_camera_motion(self._get_features(frame - 1), self._get_features(frame))
        forward_flow = compute_compensated_flow(previous_grey, current_grey, transform)
        inverse_transform = cv2.invertAffineTransform(transform)
        backward_flow = compute_compensated_flow(current_grey, previous_grey, inverse_transform)
        return {
            "camera": transform,
            "onward": forward_flow.astype(np.float16),
            "back": backward_flow.astype(np.float16),
        }


class ReversedMotionCache(MotionCache):
    """The plate of `forward_cache` in reverse order: frame `-n` of this cache is its frame `n`."""

    def __init__(self, forward_cache: MotionCache) -> None:
        super().__init__(forward_cache.plate, forward_cache.disk_cache)
        self._forward_cache = forward_cache

    def is_duplicate_frame(self, frame: int) -> bool:
        return self._forward_cache.is_duplicate_frame(1 - frame)

    def _read_canvas_image(self, frame: int) -> Rgb:
        return self._forward_cache.get_canvas_image(-frame)

    def _load_motion(self, frame: int) -> FrameMotion:
        return self._forward_cache.get_motion(1 - frame).reverse_direction()
