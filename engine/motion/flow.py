"""Dense optical flow (DIS), and warping, sampling and gradients of images and flow fields."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Flow, Grey, Mask
from ..core.geometry import Size, resize_image

# DIS needs this width and height for its coarsest patches, so smaller images are padded.
MIN_SIDE_PIXELS = 32
REMAP_ROW_LENGTH = 1024  # `cv2.remap` rejects very long rows, so a list of positions is wrapped at this.


class FlowPreset(NamedTuple):
    """DIS parameters, which trade speed against accuracy.

    On each pyramid level, down to a scale of 1 / 2**finest_scale, patches `patch_stride` pixels apart take
    `descent_iterations` steps, followed by `refinement_iterations` variational passes. `normalize_mean`
    subtracts each patch's mean, for robustness to lighting changes.
    """

    finest_scale: int = 0
    patch_size: int = 8
    patch_stride: int = 4
    descent_iterations: int = 25
    refinement_iterations: int = 2
    normalize_mean: bool = True


DEFAULT_PRESET = FlowPreset()


def compute_flow(source: Grey, target: Grey, *, preset: FlowPreset = DEFAULT_PRESET) -> Flow:
    """Return the offset from each pixel of `source` to the corresponding point in `target`."""
    height, width = source.shape
    padding = (0, max(0, MIN_SIDE_PIXELS - height), 0, max(0, MIN_SIDE_PIXELS - width))
    source, target = (cv2.copyMakeBorder(image, *padding, cv2.BORDER_REPLICATE) for image in (source, target))
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(preset.finest_scale)
    dis.setPatchSize(preset.patch_size)
    dis.setPatchStride(preset.patch_stride)
    dis.setGradientDescentIterations(preset.descent_iterations)
    dis.setVariationalRefinementIterations(preset.refinement_iterations)
    dis.setUseMeanNormalization(preset.normalize_mean)
    return dis.calc(source, target, None)[:height, :width]


@lru_cache(maxsize=8)
def get_pixel_grid(height: int, width: int) -> Floats:
    """Return the (x, y) of each pixel as (H, W, 2). The array is cached and shared, so it is read-only."""
    grid = np.empty((height, width, 2), np.float32)
    grid[..., 0] = np.arange(width)
    grid[..., 1] = np.arange(height)[:, None]
    grid.flags.writeable = False
    return grid


def warp_by_flow(
    image: NDArray, flow: Flow, interpolation: int = cv2.INTER_LINEAR, flow_scale: float = 1
) -> NDArray:
    """Warp `image` from the flow's target to its source: sample it at each pixel plus `flow_scale * flow`."""
    positions = cv2.scaleAdd(flow, flow_scale, get_pixel_grid(*flow.shape[:2]))
    return cv2.remap(image, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def sample_image(image: NDArray, positions: Floats) -> NDArray:
    """Return `image` sampled bilinearly at (N, 2) `positions`, with the border replicated."""
    position_map = np.zeros((len(positions) // REMAP_ROW_LENGTH + 1, REMAP_ROW_LENGTH, 2), np.float32)
    position_map.reshape(-1, 2)[: len(positions)] = positions
    samples = cv2.remap(image, position_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(-1, *image.shape[2:])[: len(positions)]


def resize_flow(flow: Flow, size: Size) -> Flow:
    scale_matrix = np.diag([size[0] / flow.shape[1], size[1] / flow.shape[0]])
    return resize_image(cv2.transform(flow, scale_matrix), size)


def compute_squared_length(flow: Flow) -> Floats:
    return flow[..., 0] ** 2 + flow[..., 1] ** 2


def compute_gradients(field: NDArray) -> list[Floats]:
    """Return the x and y derivatives of `field`, per pixel."""
    return [cv2.Sobel(field, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0)]


def compute_gradient_magnitude(field: Floats) -> Floats:
    # `cv2.magnitude` would round differently from run to run.
    gradient_x, gradient_y = compute_gradients(field)
    gradient_x *= gradient_x
    gradient_y *= gradient_y
    gradient_x += gradient_y
    return np.sqrt(gradient_x, out=gradient_x)


def check_flow_consistency(forward: Flow, backward: Flow) -> Mask:
    """Return where `forward` stays in bounds and `backward` inverts it (Sundaram, Brox and Keutzer 2010)."""
    height, width = forward.shape[:2]
    warped_backward = warp_by_flow(backward, forward)
    tolerance = 0.01 * (compute_squared_length(forward) + compute_squared_length(warped_backward)) + 0.5
    in_bounds = cv2.inRange(forward + get_pixel_grid(height, width), (0, 0), (width - 1, height - 1))
    return (compute_squared_length(forward + warped_backward) < tolerance) & (in_bounds > 0)
