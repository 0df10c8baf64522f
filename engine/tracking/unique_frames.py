"""The frame numbering of the trackers: each distinct image of a plate once, indexed from 0."""

from bisect import bisect_right

from ..core.arrays import Rgb
from ..core.geometry import Box
from ..media.plate import Plate


class UniqueFrames:
    """A plate without duplicates. A variable-rate movie shows one image on several source frames."""

    def __init__(self, plate: Plate) -> None:
        self.plate = plate
        self.width, self.height = plate.width, plate.height
        self.box = Box(0, 0, plate.width, plate.height)
        self._source_frames = sorted(set(map(plate.get_first_duplicate, plate.frames)))
        self.indices = range(len(self._source_frames))

    def read_image(self, frame_index: int) -> Rgb:
        return self.plate.read(self._source_frames[frame_index])

    def prefetch_frames(self, frame_indices: range) -> None:
        self.plate.prefetch_frames([self._source_frames[frame_index] for frame_index in frame_indices])

    def get_index(self, source_frame: int) -> int:
        return bisect_right(self._source_frames, source_frame) - 1

    def get_source_frame(self, frame_index: int) -> int:
        """Return the first source frame that shows the image `frame_index`."""
        return self._source_frames[frame_index]
