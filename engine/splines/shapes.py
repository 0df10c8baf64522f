"""An object as animated Bezier splines. Standard library only, so Blender imports it."""

from dataclasses import dataclass
from typing import Any

VERSION = 1
TOLERANCE_RANGE_PIXELS = (0.25, 100.0)

# [left handle x, y, position x, y, right handle x, y, feather], in pixels from the plate's top left corner.
SplinePoint = list[float]


@dataclass(frozen=True)
class SplineKeyframe:
    """A spline's points on one frame. They are interpolated linearly between keyframes."""

    frame: int
    points: list[SplinePoint]


@dataclass(frozen=True)
class SplineLayer:
    """One closed spline, clockwise as displayed, that is visible in a list of [first, last] frame ranges.

    It is added to the preceding layers or, if it is a hole, subtracted from them.
    """

    is_hole: bool
    frame_ranges: list[list[int]]
    corner_flags: list[bool]  # for each point, whether its handles are non-collinear on any keyframe
    keyframes: list[SplineKeyframe]


@dataclass(frozen=True)
class Shapes:
    """The spline layers of one object, in compositing order. The size and `tolerance` are in pixels."""

    object_name: str
    width: int
    height: int
    tolerance: float
    layers: list[SplineLayer]

    def to_json(self) -> dict[str, Any]:
        layers = [
            {
                "hole": layer.is_hole,
                "spans": layer.frame_ranges,
                "corners": layer.corner_flags,
                "keys": [
                    {"frame": keyframe.frame, "points": keyframe.points} for keyframe in layer.keyframes
                ],
            }
            for layer in self.layers
        ]
        return {
            "format": "vidseg-splines",
            "version": VERSION,
            "object": self.object_name,
            "width": self.width,
            "height": self.height,
            "tolerance": self.tolerance,
            "layers": layers,
        }
