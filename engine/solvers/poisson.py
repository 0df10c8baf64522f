"""Smoothing that stops at region boundaries: a screened Poisson solver and a fast recursive blur."""

import cv2
import numpy as np

from ..core.arrays import Floats, Labels
from ..core.kernels import compile_kernel


def compute_region_links(labels: Labels) -> Floats:
    """Return (2, H, W) link weights: 1 where a pixel's right, or lower, neighbour has the same label."""
    links = np.zeros((2, *labels.shape), np.float32)
    links[0, :, :-1] = labels[:, 1:] == labels[:, :-1]
    links[1, :-1] = labels[1:] == labels[:-1]
    return links


def solve_poisson(links: Floats, data_weights: Floats, target: Floats) -> Floats:
    """Return the (H, W, C) f that minimises sum(links * |grad f|^2) + sum(data_weights * |f - target|^2).

    `data_weights` is (H, W), and must be positive somewhere in each connected component of `links`.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.linalg import splu

    height, width = data_weights.shape
    pixel_count = height * width
    axis, starts = np.nonzero(links.reshape(2, -1))
    ends = starts + np.where(axis == 0, 1, width)
    edge_weights = links.reshape(2, -1)[axis, starts].astype(np.float64)
    degrees = sum(np.bincount(endpoints, edge_weights, pixel_count) for endpoints in (starts, ends))
    pixel_indices = np.arange(pixel_count)
    values = np.r_[data_weights.ravel() + degrees, -edge_weights, -edge_weights]
    matrix = coo_array((values, (np.r_[pixel_indices, starts, ends], np.r_[pixel_indices, ends, starts])))
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    solution = factors.solve((data_weights[..., None] * target).reshape(pixel_count, -1).astype(np.float64))
    return np.ascontiguousarray(solution.reshape(target.shape), np.float32)


def blur_within_regions(
    image: Floats, links: Floats, confidence: Floats | None = None, pass_count: int = 2
) -> Floats:
    """Return a weighted local mean of the (H, W, 2 or 3) `image`, in time independent of the radius.

    A pixel's weight is its `confidence` times the product of the `links` on the path to it. Links of
    exp(-1 / r) give a radius of about r, and a link of 0 stops the blur (after Gastal and Oliveira 2011).
    """
    height, width, channel_count = image.shape
    sums = np.zeros((height, width, 4), np.float32)
    sums[..., :channel_count] = image if confidence is None else image * confidence[..., None]
    sums[..., 3] = 1 if confidence is None else confidence
    transposed_x_links = cv2.transpose(links[0])
    for _ in range(pass_count):
        sums = cv2.transpose(_filter_columns(cv2.transpose(sums), transposed_x_links))
        sums = _filter_columns(sums, links[1])
    return sums[..., :channel_count] / sums[..., 3:]


@compile_kernel
def _filter_columns(values: Floats, links: Floats) -> Floats:
    """Return the link-weighted sums of (H, W, 4) `values` along each column, in both directions."""
    height, width = links.shape
    sums = np.empty_like(values)
    carry = np.zeros((width, 4), np.float32)
    for y in range(height):
        for x in range(width):
            for channel in range(4):
                sums[y, x, channel] = values[y, x, channel] + carry[x, channel]
                carry[x, channel] = links[y, x] * sums[y, x, channel]
    for x in range(width):
        for channel in range(4):
            carry[x, channel] = 0
    for y in range(height - 2, -1, -1):
        for x in range(width):
            for channel in range(4):
                carry[x, channel] = links[y, x] * (values[y + 1, x, channel] + carry[x, channel])
                sums[y, x, channel] += carry[x, channel]
    return sums
