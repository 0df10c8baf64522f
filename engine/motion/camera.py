"""Camera motion between two frames, as an affine transform estimated from SIFT matches with RANSAC."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..core.arrays import Floats, Flow, Grey
from .flow import compute_flow, get_pixel_grid

MAX_FEATURE_COUNT = 300  # Bounds the cost of brute-force matching.
# Lowe's ratio test: the best match must be clearly closer than the second best.
MAX_DISTANCE_RATIO = 0.75
# A transform with fewer inliers is as likely to be a coincidence as camera motion.
MIN_INLIER_COUNT = 8
MAX_REPROJECTION_ERROR_PIXELS = 1.5
# No camera zooms or shears by a larger factor between two frames.
MAX_SCALE_FACTOR = 1.4


@dataclass(frozen=True)
class SiftFeatures:
    """(N, 2) keypoint positions and their (N, 128) SIFT descriptors."""

    points: Floats
    descriptors: Floats


def detect_sift_features(grey: Grey) -> SiftFeatures:
    # SIFT upsamples its input by 2, so a half-size image loses little and takes a quarter of the time.
    downsampled = cv2.pyrDown(grey)
    keypoints, descriptors = cv2.SIFT.create(MAX_FEATURE_COUNT).detectAndCompute(downsampled, None)
    if not keypoints:
        return SiftFeatures(np.empty((0, 2), np.float32), np.empty((0, 128), np.float32))
    return SiftFeatures(2 * np.asarray(cv2.KeyPoint.convert(keypoints)), descriptors)


def estimate_camera_motion(source: SiftFeatures, target: SiftFeatures) -> Floats:
    """Return the (2, 3) affine transform from `source` to `target` pixels, or the identity on failure."""
    identity = np.eye(2, 3, dtype=np.float32)
    if min(len(source.points), len(target.points)) < MIN_INLIER_COUNT:
        return identity
    candidates = cv2.BFMatcher().knnMatch(source.descriptors, target.descriptors, 2)
    matches = [best for best, second in candidates if best.distance < MAX_DISTANCE_RATIO * second.distance]
    if len(matches) < MIN_INLIER_COUNT:
        return identity
    affine, inliers = cv2.estimateAffine2D(
        source.points[[match.queryIdx for match in matches]],
        target.points[[match.trainIdx for match in matches]],
        ransacReprojThreshold=MAX_REPROJECTION_ERROR_PIXELS,
    )
    if affine is None or inliers.sum() < MIN_INLIER_COUNT or not np.isfinite(affine).all():
        return identity
    max_scale, min_scale = np.linalg.svd(affine[:, :2], compute_uv=False)
    if max_scale > MAX_SCALE_FACTOR or min_scale < 1 / MAX_SCALE_FACTOR or np.linalg.det(affine[:, :2]) < 0:
        return identity
    return affine.astype(np.float32)


def compute_camera_flow(affine: Floats, height: int, width: int) -> Flow:
    """Return the (2, 3) transform `affine` as a flow field."""
    grid = get_pixel_grid(height, width)
    return cv2.transform(grid, affine) - grid


def compute_compensated_flow(source: Grey, target: Grey, affine: Floats) -> Flow:
    """Return the flow from `source` to `target`: the camera motion `affine` plus the measured residual."""
    height, width = source.shape
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(target, affine, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # Pixels that `target` does not cover would otherwise be matched against its replicated border.
    coverage = cv2.warpAffine(np.ones_like(target), affine, (width, height), flags=cv2.WARP_INVERSE_MAP)
    residual_flow = compute_flow(source, np.where(coverage > 0, aligned, source))
    grid = get_pixel_grid(height, width)
    return cv2.transform(grid + residual_flow, affine) - grid
