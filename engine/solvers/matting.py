"""Closed-form matting (Levin, Lischinski and Weiss 2008), built and solved only for the unknown pixels.

    minimise  alpha' L alpha + sum(prior_weights * (alpha - prior)^2)

The matting Laplacian L penalizes alpha that is not an affine function of colour in every 3x3 window.
"""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

from ..core.arrays import Floats, Mask
from ..core.kernels import compile_kernel

PADDING_PIXELS = 2  # Two pixels share a window if they are at most this far apart.


def solve_matting(
    image: Floats,
    prior: Floats,
    prior_weights: Floats,
    is_unknown: Mask,
    noise_std: float,
    max_iterations: int,
) -> Floats:
    """Return the (H, W) alpha of the (H, W, 3) `image`: solved where `is_unknown`, and `prior` elsewhere.

    Colour differences up to about `noise_std` are treated as noise.
    """
    image, alpha, prior_weights = (
        cv2.copyMakeBorder(array, *[PADDING_PIXELS] * 4, cv2.BORDER_REPLICATE)
        for array in (image, prior, prior_weights)
    )
    padded_unknown = np.pad(is_unknown, PADDING_PIXELS)
    width = padded_unknown.shape[1]
    pixel_indices = np.flatnonzero(padded_unknown)
    row_indices = np.full(padded_unknown.size, -1, np.int32)
    row_indices[pixel_indices] = np.arange(len(pixel_indices))
    dilated_unknown = cv2.dilate(is_unknown.view(np.uint8), np.ones((3, 3), np.uint8))
    window_centres = np.flatnonzero(np.pad(dilated_unknown[1:-1, 1:-1], PADDING_PIXELS + 1))
    stencils = _build_laplacian(
        image.reshape(-1, 3), window_centres, row_indices, len(pixel_indices), width, noise_std**2
    )
    unknown_weights = prior_weights.take(pixel_indices)
    _update_alpha(stencils, unknown_weights, pixel_indices, alpha.reshape(-1), width, max_iterations)
    return alpha[PADDING_PIXELS:-PADDING_PIXELS, PADDING_PIXELS:-PADDING_PIXELS].clip(0, 1)


@compile_kernel
def _build_laplacian(
    colours: Floats,
    window_centres: NDArray,
    row_indices: NDArray,
    row_count: int,
    width: int,
    variance: float,
) -> Floats:
    """Return each unknown pixel's row of L as a flattened 5x5 stencil centred on that pixel.

    `row_indices` maps a flat pixel index to its row, or to -1 if the pixel is known.
    """
    stencils = np.zeros((row_count, 25), np.float32)
    # For each channel: the window's 9 values minus their mean, and 3 entries for the regularization.
    basis = np.empty((3, 12), np.float32)
    for centre in window_centres:
        for channel in range(3):
            total = np.float32(0)
            for i in range(9):
                basis[channel, i] = colours[centre + (i // 3 - 1) * width + i % 3 - 1, channel]
                total += basis[channel, i]
            for i in range(12):
                basis[channel, i] = (
                    basis[channel, i] - total / 9 if i < 9 else np.sqrt(9 * variance) * (i - 9 == channel)
                )
            # After Gram-Schmidt orthonormalization, the outer products sum to the window's projection.
            for reference in range(channel + 1):
                dot = np.float32(0)
                for i in range(12):
                    dot += basis[channel, i] * basis[reference, i]
                coefficient = dot if reference < channel else 1 - 1 / np.sqrt(dot)
                for i in range(12):
                    basis[channel, i] -= coefficient * basis[reference, i]
        for i in range(9):
            row = row_indices[centre + (i // 3 - 1) * width + i % 3 - 1]
            if row >= 0:
                corner = 12 - i // 3 * 5 - i % 3
                stencils[row, 12] += 1
                for j in range(9):
                    entry = basis[0, i] * basis[0, j] + basis[1, i] * basis[1, j] + basis[2, i] * basis[2, j]
                    stencils[row, corner + j // 3 * 5 + j % 3] -= np.float32(1 / 9) + entry
    return stencils


@compile_kernel
def _apply_laplacian(stencils: Floats, pixel_indices: NDArray, field: Floats, width: int) -> Floats:
    """Return L times the flattened image `field`, at `pixel_indices`."""
    result = np.empty(len(pixel_indices), np.float32)
    for row in range(len(pixel_indices)):
        total = np.float32(0)
        for dy in range(5):
            # With an unsigned index, Numba omits the check for negative indices.
            start = np.uint64(pixel_indices[row] + (dy - 2) * width - 2)
            for dx in range(5):
                total += stencils[row, 5 * dy + dx] * field[start + np.uint64(dx)]
        result[row] = total
    return result


def _update_alpha(
    stencils: Floats,
    prior_weights: Floats,
    pixel_indices: NDArray,
    alpha: Floats,
    width: int,
    max_iterations: int,
) -> None:
    """Move `alpha` in place towards the minimum, by Jacobi-preconditioned conjugate gradients."""
    field, shape = np.zeros_like(alpha), (len(pixel_indices), len(pixel_indices))
    inverse_diagonal = 1 / (stencils[:, 12] + prior_weights + 1e-6)

    def multiply_vector(vector: Floats) -> Floats:
        field[pixel_indices] = vector
        return _apply_laplacian(stencils, pixel_indices, field, width) + prior_weights * vector

    alpha[pixel_indices] += cg(
        LinearOperator(shape, multiply_vector, dtype=np.float32),
        -_apply_laplacian(stencils, pixel_indices, alpha, width),
        M=LinearOperator(shape, lambda residual: inverse_diagonal * residual, dtype=np.float32),
        maxiter=max_iterations,
        rtol=0,
        atol=1e-5,
    )[0]
