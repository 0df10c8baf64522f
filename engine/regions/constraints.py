"""Inputs to the region analysis other than the image: merge strokes and the labels of tracked objects."""

import cv2

from ..core.arrays import Labels, Mask
from ..core.concurrency import memoize
from ..core.geometry import Size, get_size
from ..core.stroke_raster import rasterize_stroke
from ..media.image_files import read_indexed
from .inputs import RegionInputs
from .motion_cache import MAX_CACHED_FRAMES


class RegionConstraints:
    """The constraints on each step, which is a source frame multiplied by `direction`."""

    def __init__(self, inputs: RegionInputs, direction: int) -> None:
        self._inputs = inputs
        self._direction = direction
        self.get_object_labels = memoize(self._read_object_labels, MAX_CACHED_FRAMES)

    def rasterize_strokes(self, step: int, size: Size) -> list[Mask]:
        frame = self._direction * step
        return [rasterize_stroke(stroke, size) for stroke in self._inputs.strokes if stroke.frame == frame]

    def _read_object_labels(self, step: int, size: Size) -> Labels | None:
        """Return each pixel's tracked object index at `size`, or None if `step` is not segmented."""
        path = self._inputs.results.labels_path(self._direction * step)
        if not self._inputs.has_objects or not path.exists():
            return None
        labels = read_indexed(path)
        if get_size(labels) == size:
            return labels
        return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
