"""Image operations that the styles share: blur, noise, edge tangent fields and anti-aliased thresholds."""

import cv2
import numpy as np

from ..core.arrays import Floats
from ..core.geometry import Size, get_size, resize_image
from ..core.kernels import clip_value, compile_kernel
from ..motion.flow import compute_gradient_magnitude, warp_by_flow
from ..regions.motion_cache import get_resolution_scale

LUMA_WEIGHTS = np.array([[0.299, 0.587, 0.114]], np.float32)


def compute_luma(image: Floats) -> Floats:
    return cv2.transform(image, LUMA_WEIGHTS)


def blur_image(image: Floats, sigma: float) -> Floats:
    """Return a Gaussian blur with `sigma` in pixels at 480p. A wide blur runs on a downsampled image."""
    size = get_size(image)
    sigma *= get_resolution_scale(size)
    factor = int(sigma / 1.5)
    if factor < 2:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    downsampled = resize_image(image, (max(1, size[0] // factor), max(1, size[1] // factor)))
    return resize_image(cv2.GaussianBlur(downsampled, (0, 0), sigma / factor), size)


def generate_noise(size: Size, feature_size: float, *seeds: int) -> Floats:
    """Return value noise with a standard deviation of about 1. `feature_size` is in pixels at 480p."""
    cell_size = feature_size * get_resolution_scale(size)
    shape = [int(side / cell_size) + 3 for side in size[::-1]]
    values = np.random.default_rng([abs(seed) for seed in seeds]).standard_normal(shape, np.float32)
    return cv2.resize(values, size, interpolation=cv2.INTER_CUBIC) * np.float32(1.15)


def compute_tangents(image: Floats, sigma: float) -> Floats:
    """Return (H, W, 2) unit vectors of arbitrary sign along the edges of `image`.

    They come from the structure tensor, blurred by `sigma` pixels at 480p.
    """
    dx, dy = cv2.Scharr(image, -1, 1, 0), cv2.Scharr(image, -1, 0, 1)
    return _convert_tensor_to_tangents(blur_image(_compute_structure_tensor(dx, dy), sigma))


@compile_kernel
def _compute_structure_tensor(dx: Floats, dy: Floats) -> Floats:
    """Return the (H, W, 2) gradients in double-angle form, in which opposite gradients do not cancel."""
    tensor = np.zeros((*dx.shape[:2], 2), np.float32)
    for y in range(dx.shape[0]):
        for x in range(dx.shape[1]):
            for c in range(3):
                tensor[y, x, 0] += dx[y, x, c] * dx[y, x, c] - dy[y, x, c] * dy[y, x, c]
                tensor[y, x, 1] += np.float32(2) * dx[y, x, c] * dy[y, x, c]
    return tensor


@compile_kernel
def _convert_tensor_to_tangents(tensor: Floats) -> Floats:
    """Halve the angles of `tensor`, rotate them by 90 degrees and normalize, in place."""
    half = np.float32(0.5)
    for y in range(tensor.shape[0]):
        for x in range(tensor.shape[1]):
            cosine_term, sine_term = tensor[y, x, 0], tensor[y, x, 1]
            magnitude = np.sqrt(cosine_term * cosine_term + sine_term * sine_term + np.float32(1e-20))
            half_cosine = clip_value(half * cosine_term / magnitude, -0.5, 0.5)
            tensor[y, x, 0] = -np.sqrt(half - half_cosine)
            tensor[y, x, 1] = np.copysign(np.sqrt(half + half_cosine), sine_term)
    return tensor


def smooth_along_tangents(field: Floats, tangents: Floats, step_lengths: tuple[float, ...]) -> Floats:
    """Apply a three-tap mean along `tangents` for each of the `step_lengths`, in pixels at 480p."""
    scale = get_resolution_scale(get_size(field))
    for step_length in step_lengths:
        forward = warp_by_flow(field, tangents, flow_scale=step_length * scale)
        backward = warp_by_flow(field, tangents, flow_scale=-step_length * scale)
        field = cv2.addWeighted(field, 1 / 3, cv2.add(forward, backward, forward), 1 / 3, 0)
    return field


def resize_with_gradient(field: Floats, size: Size, edge_width: float = 1.0) -> tuple[Floats, Floats]:
    """Return `field` at `size`, and its gradient magnitude per `edge_width` output pixels."""
    scale = np.float32(edge_width * field.shape[1] / size[0])
    gradient = compute_gradient_magnitude(field) * scale + np.float32(1e-4)
    return resize_image(field, size, cv2.INTER_CUBIC), resize_image(gradient, size)


@compile_kernel
def compute_coverage(value: float, gradient: float) -> np.float32:
    """Return the fraction of a pixel in which a field with this `value` and `gradient` is positive."""
    return clip_value(np.float32(value) / gradient + np.float32(0.5), 0, 1)


def interpolate_geometrically(endpoints: tuple[float, float], fraction: float) -> float:
    """Interpolate on a log scale, from the first of `endpoints` at a `fraction` of 0 to the second at 1."""
    return endpoints[0] * (endpoints[1] / endpoints[0]) ** fraction


def adjust_saturation(image: Floats, saturation: float) -> Floats:
    return cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * LUMA_WEIGHTS)


def blend_images(background: Floats, foreground: Floats, alpha: Floats) -> Floats:
    """Interpolate two (H, W) or (H, W, C) images. The (H, W) `alpha` is the weight of `foreground`."""
    flat_images = (
        np.ascontiguousarray(image, np.float32).reshape(alpha.size, -1) for image in (background, foreground)
    )
    return _blend_pixels(*flat_images, alpha.ravel()).reshape(background.shape)


@compile_kernel
def _blend_pixels(background: Floats, foreground: Floats, alpha: Floats) -> Floats:
    blended = np.empty_like(background)
    for n in range(len(alpha)):
        for c in range(background.shape[1]):
            blended[n, c] = background[n, c] + alpha[n] * (foreground[n, c] - background[n, c])
    return blended
