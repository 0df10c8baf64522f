"""Conversion between region pixels and footage points in a Clip Editor.

Footage points are (N, 2), normalized to 0..1, with the origin at the bottom left.
"""

import numpy as np
from bpy.types import Region, SpaceClipEditor

from . import lens

SAMPLE_DISTANCE_PIXELS = 1000  # Between the two region points from which the transform is measured.


class ViewportTransform:
    """The zoom, pan and Render Undistorted of an editor. Proxies and pixel aspect need no handling.

    `origin` and `size` give the footage's rectangle in region pixels.
    """

    def __init__(self, space: SpaceClipEditor, region: Region) -> None:
        self._clip = space.clip
        self.is_undistorted = space.clip_user.use_render_undistorted
        first_sample = np.array(region.view2d.region_to_view(0, 0))
        second_sample = np.array(region.view2d.region_to_view(SAMPLE_DISTANCE_PIXELS, SAMPLE_DISTANCE_PIXELS))
        self.size = SAMPLE_DISTANCE_PIXELS / (second_sample - first_sample)
        self.origin = -first_sample * self.size

    def convert_to_footage(self, pixels: np.ndarray) -> np.ndarray:
        return self.apply_distortion((pixels - self.origin) / self.size)

    def convert_to_region(self, points: np.ndarray) -> np.ndarray:
        displayed_points = lens.undistort_points(self._clip, points) if self.is_undistorted else points
        return self.origin + self.size * displayed_points

    def apply_distortion(self, displayed_points: np.ndarray) -> np.ndarray:
        """Map normalized points of the displayed image to footage points."""
        return lens.distort_points(self._clip, displayed_points) if self.is_undistorted else displayed_points


def is_stabilized(space: SpaceClipEditor) -> bool:
    """Return whether the view applies 2D stabilization, whose transform the Python API does not expose."""
    return space.show_stable and space.clip.tracking.stabilization.use_2d_stabilization
