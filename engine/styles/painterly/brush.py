"""Brush strokes as beta-splines, and their rasterization with taper, bristle texture and relief shading."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats
from ...core.kernels import compile_kernel

CONTROL_POINT_COUNT = 5
PATH_POINT_COUNT = 9  # Points at which each stroke's spline is evaluated.
TENSION = 2.0  # The beta-spline's second shape parameter. The first, the bias, is 1.
MIN_TRANSMITTANCE = 1 / 200  # Below this a pixel counts as opaque, and strokes underneath skip it.
INFINITE_DISTANCE = 1e9  # A finite value, since fastmath assumes that there are no infinities.
BLOCK_SIZE_PIXELS = 8  # A square block is skipped as a whole once all of its pixels are opaque.
BRISTLE_TEXTURE_SIZE_PIXELS = 256

# The rows of the buffer that holds each pixel's coordinates relative to the current stroke.
X, Y = 0, 1  # In square pixels.
SQUARED_DISTANCE = 2  # To the path, in units of the tapered radius.
ARC_LENGTH = 3  # The position along the path, in pixels.
LATERAL_OFFSET = 4  # The signed position across the path, in units of the tapered radius.
LIGHT_OFFSET = 5  # The lateral offset projected on the direction of a light at the top left.


def _compute_spline_basis() -> Floats:
    """Return the (PATH_POINT_COUNT, CONTROL_POINT_COUNT) weights of a uniform beta-spline (Barsky 1981).

    The first and last control points are doubled.
    """
    parameters = np.linspace(0, CONTROL_POINT_COUNT - 1, PATH_POINT_COUNT)
    span_indices = np.minimum(parameters.astype(int), CONTROL_POINT_COUNT - 2)
    t = parameters - span_indices

    def compute_inner_weight(u: Floats) -> Floats:
        return TENSION + 8 - 3 * (TENSION + 4) * u**2 + 2 * (TENSION + 3) * u**3

    weights = (2 * (1 - t) ** 3, compute_inner_weight(t), compute_inner_weight(1 - t), 2 * t**3)
    basis = np.zeros((PATH_POINT_COUNT, CONTROL_POINT_COUNT))
    for offset, weight in enumerate(weights, -1):
        control_indices = (span_indices + offset).clip(0, CONTROL_POINT_COUNT - 1)
        np.add.at(basis, (np.arange(PATH_POINT_COUNT), control_indices), weight / (TENSION + 12))
    return basis.astype(np.float32)


SPLINE_BASIS = _compute_spline_basis()
_PATH_FRACTIONS = np.linspace(0, 1, PATH_POINT_COUNT)
# The relative radius at each path point: a stroke starts wide and ends thin.
TAPER = np.interp(_PATH_FRACTIONS, (0, 0.25, 0.6, 1), (0.75, 1, 0.92, 0.45)).astype(np.float32)


def evaluate_splines(control_points: Floats) -> Floats:
    """Return the (N, PATH_POINT_COUNT, 2) paths of (N, CONTROL_POINT_COUNT, 2) `control_points`."""
    return SPLINE_BASIS @ control_points


@lru_cache(maxsize=1)
def _get_bristle_texture() -> Floats:
    """Return noise that is stretched along the rows, with a standard deviation of 1."""
    shape = (BRISTLE_TEXTURE_SIZE_PIXELS, BRISTLE_TEXTURE_SIZE_PIXELS)
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    texture = cv2.GaussianBlur(noise, (0, 0), 9, sigmaY=0.9)
    return texture / texture.std()


def paint_strokes(
    image: Floats,
    paths: Floats,
    radii: Floats,
    colours: Floats,
    opacities: Floats,
    texture_offsets: Floats,
    relief: float,
    pixel_aspect: float,
) -> None:
    """Composite N strokes over the (H, W, 3) `image` in place, the last stroke on top.

    `texture_offsets` is (N, 2), from 0 to 1, and selects each stroke's part of the bristle texture. `paths`
    and `radii` are in square pixels; a pixel of `image` is `pixel_aspect` of those wide.
    """
    _composite_strokes(
        image,
        paths,
        radii,
        colours,
        opacities,
        texture_offsets,
        _get_bristle_texture(),
        np.float32(relief),
        np.float32(pixel_aspect),
    )


@compile_kernel
def _composite_strokes(
    image: Floats,
    paths: Floats,
    radii: Floats,
    colours: Floats,
    opacities: Floats,
    texture_offsets: Floats,
    texture: Floats,
    relief: np.float32,
    pixel_aspect: np.float32,
) -> None:
    """Composite from front to back, since most stroke pixels are occluded and can then be skipped."""
    height, width = image.shape[:2]
    accumulated = np.zeros((height, width, 3), np.float32)
    transmittance = np.ones((height, width), np.float32)
    opaque_counts = np.zeros((height // BLOCK_SIZE_PIXELS + 1, width // BLOCK_SIZE_PIXELS + 1), np.uint8)
    # Little of each buffer is touched. The odd padding keeps its rows from competing for the same cache sets.
    capacity = height * width + 17
    pixels = np.empty((2, capacity), np.int32)
    coordinates = np.empty((6, capacity), np.float32)
    for n in range(len(paths) - 1, -1, -1):
        radius = radii[n]
        margin = radius * np.float32(1.15) + np.float32(1.5)
        pixel_count = _gather_visible_pixels(
            paths[n], margin, pixel_aspect, transmittance, opaque_counts, pixels, coordinates
        )
        if not pixel_count:
            continue
        length = _project_onto_path(paths[n], radius, coordinates, pixel_count)
        texels_per_radius = min(np.float32(7), radius * np.float32(0.6))
        for k in range(pixel_count):
            squared_distance = coordinates[SQUARED_DISTANCE, k]
            if squared_distance >= (margin / radius) ** 2:
                continue
            distance = np.sqrt(squared_distance)
            path_fraction = coordinates[ARC_LENGTH, k] / (length + radius)
            row = texture_offsets[n, 0] * 200 + 28 + coordinates[LATERAL_OFFSET, k] * texels_per_radius
            column = int(texture_offsets[n, 1] * 160 + 32 + min(max(path_fraction, -1.0), 2.0) * 30)
            top = min(max(int(row), 0), BRISTLE_TEXTURE_SIZE_PIXELS - 2)
            bristle = texture[top, column] + (row - top) * (texture[top + 1, column] - texture[top, column])
            # The texture perturbs the outline more towards the stroke's end, which simulates a dry brush.
            edge_distance = 1 - distance + bristle * (0.05 + 0.22 * path_fraction * path_fraction) * distance
            x, y = pixels[X, k], pixels[Y, k]
            coverage = min(max(edge_distance * radius * 0.45 + 0.5, 0.0), 1.0)
            weight = coverage * opacities[n] * transmittance[y, x]
            shading = 1 + relief * (0.075 * bristle - 0.1 * coordinates[LIGHT_OFFSET, k] * squared_distance)
            for c in range(3):
                accumulated[y, x, c] += weight * colours[n, c] * shading
            transmittance[y, x] -= weight
            is_opaque = transmittance[y, x] < MIN_TRANSMITTANCE
            opaque_counts[y // BLOCK_SIZE_PIXELS, x // BLOCK_SIZE_PIXELS] += is_opaque
    for y in range(height):
        for x in range(width):
            for c in range(3):
                image[y, x, c] = accumulated[y, x, c] + transmittance[y, x] * image[y, x, c]


@compile_kernel
def _gather_visible_pixels(
    path: Floats,
    margin: np.float32,
    pixel_aspect: np.float32,
    transmittance: Floats,
    opaque_counts: NDArray,
    pixels: NDArray,
    coordinates: Floats,
) -> int:
    """List the pixels that are not opaque in the bounding box of `path` plus `margin`. Return their count.

    Each gets a column of `pixels` and of `coordinates`.
    """
    left = max(0, int((path[:, 0].min() - margin) / pixel_aspect))
    right = min(transmittance.shape[1], int((path[:, 0].max() + margin) / pixel_aspect) + 1)
    top = max(0, int(path[:, 1].min() - margin))
    bottom = min(len(transmittance), int(path[:, 1].max() + margin) + 1)
    block_size = BLOCK_SIZE_PIXELS
    pixel_count = 0
    for block_y in range(top // block_size, (bottom - 1) // block_size + 1):
        for block_x in range(left // block_size, (right - 1) // block_size + 1):
            if opaque_counts[block_y, block_x] == block_size * block_size:
                continue
            for y in range(max(top, block_y * block_size), min(bottom, (block_y + 1) * block_size)):
                for x in range(max(left, block_x * block_size), min(right, (block_x + 1) * block_size)):
                    pixels[X, pixel_count], pixels[Y, pixel_count] = x, y
                    pixel_count += transmittance[np.uint32(y), np.uint32(x)] >= np.float32(MIN_TRANSMITTANCE)
    for k in range(pixel_count):
        coordinates[X, k] = np.float32(pixels[X, k]) * pixel_aspect
        coordinates[Y, k] = pixels[Y, k]
        coordinates[SQUARED_DISTANCE, k] = INFINITE_DISTANCE
        coordinates[ARC_LENGTH, k] = coordinates[LATERAL_OFFSET, k] = coordinates[LIGHT_OFFSET, k] = 0
    return pixel_count


@compile_kernel
def _project_onto_path(path: Floats, radius: np.float32, coordinates: Floats, pixel_count: int) -> np.float32:
    """Fill the rows of `coordinates` after X and Y from the nearest segment. Return the length of `path`."""
    arc_length = np.float32(0)
    for i in range(PATH_POINT_COUNT - 1):
        x0, y0, x1, y1 = path[i, 0], path[i, 1], path[i + 1, 0], path[i + 1, 1]
        length = np.float32(np.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2) + 1e-3)
        tangent_x, tangent_y = (x1 - x0) / length, (y1 - y0) / length
        start_radius = radius * TAPER[i]
        radius_slope = radius * (TAPER[i + 1] - TAPER[i]) / length
        for k in range(pixel_count):
            dx, dy = coordinates[X, k] - x0, coordinates[Y, k] - y0
            projection = dx * tangent_x + dy * tangent_y
            clamped_projection = min(max(projection, np.float32(0)), length)
            inverse_radius = np.float32(1) / (start_radius + clamped_projection * radius_slope)
            lateral_offset = (dx * tangent_y - dy * tangent_x) * inverse_radius
            axial_offset = (projection - clamped_projection) * inverse_radius
            squared_distance = axial_offset * axial_offset + lateral_offset * lateral_offset
            light_offset = lateral_offset * (tangent_y - tangent_x)
            # Multiplying by 0 or 1 avoids a branch.
            is_nearer = np.float32(squared_distance < coordinates[SQUARED_DISTANCE, k])
            coordinates[SQUARED_DISTANCE, k] = min(squared_distance, coordinates[SQUARED_DISTANCE, k])
            coordinates[ARC_LENGTH, k] += is_nearer * (arc_length + projection - coordinates[ARC_LENGTH, k])
            coordinates[LATERAL_OFFSET, k] += is_nearer * (lateral_offset - coordinates[LATERAL_OFFSET, k])
            coordinates[LIGHT_OFFSET, k] += is_nearer * (light_offset - coordinates[LIGHT_OFFSET, k])
        arc_length += length
    return arc_length
