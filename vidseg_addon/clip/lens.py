"""Lens distortion between the footage and the Clip Editor's Render Undistorted view.

Blender's Python API does not expose its four distortion models, so they are reimplemented here. Points are
(N, 2), normalized to 0..1, with the origin at the bottom left.
"""

from collections.abc import Callable

import numpy as np
from bpy.types import MovieClip

INVERSE_ITERATIONS = 30  # Converges to 0.01 pixel for any lens whose distortion is one-to-one.


def distort_points(clip: MovieClip, points: np.ndarray) -> np.ndarray:
    """Map `points` of the undistorted image to the footage."""
    return _apply_model(clip, points, inverse=clip.tracking.camera.distortion_model == "NUKE")


def undistort_points(clip: MovieClip, points: np.ndarray) -> np.ndarray:
    """Map `points` of the footage to the undistorted image."""
    return _apply_model(clip, points, inverse=clip.tracking.camera.distortion_model != "NUKE")


def _apply_model(clip: MovieClip, points: np.ndarray, inverse: bool) -> np.ndarray:
    """Apply the clip's distortion model to `points`, or its `inverse` by fixed-point iteration."""
    camera = clip.tracking.camera
    size = np.array([clip.size[0], clip.size[1] / camera.pixel_aspect])
    centre = (np.array(camera.principal_point) + 1) / 2
    unit_pixels = size.max() / 2 if camera.distortion_model == "NUKE" else camera.focal_length_pixels
    model = _create_model(clip)
    normalized = (points - centre) * size / unit_pixels
    result = normalized if inverse else model(normalized)
    for _ in range(INVERSE_ITERATIONS if inverse else 0):
        result = result + (normalized - model(result)).clip(-0.1, 0.1)
    return result * unit_pixels / size + centre


def _create_model(clip: MovieClip) -> Callable[[np.ndarray], np.ndarray]:
    """Return the clip's distortion model as a function. The Nuke model undistorts; the others distort."""
    camera = clip.tracking.camera

    def evaluate_model(points: np.ndarray) -> np.ndarray:
        r2 = (points * points).sum(1, keepdims=True)  # The squared radius.
        match camera.distortion_model:
            case "POLYNOMIAL":
                return points * (1 + r2 * (camera.k1 + r2 * (camera.k2 + r2 * camera.k3)))
            case "DIVISION":
                return points / (1 + r2 * (camera.division_k1 + r2 * camera.division_k2))
            case "NUKE":
                anamorphic = (camera.nuke_p1, camera.nuke_p2) * points[:, ::-1] ** 2
                return points / (1 + r2 * (camera.nuke_k1 + r2 * camera.nuke_k2) + anamorphic)
        k1, k2, k3, k4 = camera.brown_k1, camera.brown_k2, camera.brown_k3, camera.brown_k4
        radial = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))
        tangential = np.array([camera.brown_p1, camera.brown_p2])
        cross_term = 2 * tangential[::-1] * points.prod(1, keepdims=True)
        return points * radial + tangential * (r2 + 2 * points * points) + cross_term

    return evaluate_model
