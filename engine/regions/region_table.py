"""The identities of a scene's regions. Label maps hold *slots*, the table's row indices; users see ids."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Labels
from ..motion.flow import get_pixel_grid
from ..storage.disk_cache import Arrays
from .label_maps import average_by_label

# Visible and absent regions together. While the table is full, no region is created.
SLOT_COUNT = 2048
# Ids are 16-bit. Those above this are reserved for tracked objects too small to have a region on the grid.
MAX_REGION_ID = 65535 - 256
# An absent region can be re-identified for this long.
MAX_ABSENCE_FRAMES = 120
# A slot is not reused while an unfinished frame may still contain it.
SLOT_REUSE_DELAY_FRAMES = 12
# A new region matches an absent one if their colour distance and their centroid distance, each divided by
# its limit, sum to less than 1. The second limit is a fraction of the image's diagonal.
MAX_MATCH_COLOUR_LEVELS = 16.0
MAX_MATCH_DISTANCE_FRACTION = 0.6
# A region's stored colour is a slow moving average, so its last visible fragments do not corrupt it.
COLOUR_UPDATE_RATE = 0.2
# A region this far from its stored colour now covers a different surface, and is about to disappear.
MAX_COLOUR_DRIFT_LEVELS = 60.0


@dataclass
class RegionTable:
    """Every array but `last_id` has one row per slot."""

    last_id: NDArray  # A scalar: the most recently assigned id.
    ids: NDArray
    creation_frames: NDArray
    absent_frame_counts: NDArray  # Frames since the region was last visible.
    is_recoverable: NDArray  # Whether it can be re-identified; false once it is merged into another region.
    is_pinned: NDArray  # Whether a merge stroke defined it.
    chi_square_sums: NDArray  # Accumulated since the region was last searched for new objects.
    colours: Floats
    centroids: Floats

    @staticmethod
    def create_empty(last_id: int) -> "RegionTable":
        return RegionTable(
            last_id=np.array(last_id),
            ids=np.zeros(SLOT_COUNT, np.uint16),
            creation_frames=np.zeros(SLOT_COUNT, np.int64),
            absent_frame_counts=np.full(SLOT_COUNT, MAX_ABSENCE_FRAMES + 1),
            is_recoverable=np.zeros(SLOT_COUNT, bool),
            is_pinned=np.zeros(SLOT_COUNT, bool),
            chi_square_sums=np.zeros(SLOT_COUNT),
            colours=np.zeros((SLOT_COUNT, 3), np.float32),
            centroids=np.zeros((SLOT_COUNT, 2), np.float32),
        )

    @staticmethod
    def from_arrays(arrays: Arrays) -> "RegionTable":
        return RegionTable(
            last_id=arrays["last_id"],
            ids=arrays["ids"],
            creation_frames=arrays["births"],
            absent_frame_counts=arrays["absence"],
            is_recoverable=arrays["awaited"],
            is_pinned=arrays["pinned"],
            chi_square_sums=arrays["suspicion"],
            colours=arrays["colours"],
            centroids=arrays["places"],
        )

    def to_arrays(self) -> Arrays:
        """Return the fields under the keys that checkpoints store."""
        return {
            "last_id": self.last_id,
            "ids": self.ids,
            "births": self.creation_frames,
            "absence": self.absent_frame_counts,
            "awaited": self.is_recoverable,
            "pinned": self.is_pinned,
            "suspicion": self.chi_square_sums,
            "colours": self.colours,
            "places": self.centroids,
        }

    def count_free_slots(self) -> int:
        return int((self.absent_frame_counts > SLOT_REUSE_DELAY_FRAMES).sum())

    def allocate_slots(self, colours: Floats, centroids: Floats, diagonal: float, frame: int) -> NDArray:
        """Return a slot for each new region: that of a matching absent region, or else a free one.

        There must be at most `count_free_slots()` new regions. `diagonal` is the image's, in pixels.
        """
        slots = np.empty(len(colours), np.int32)
        for index, (colour, centroid) in enumerate(zip(colours, centroids, strict=True)):
            absent_slots = np.flatnonzero(self.is_recoverable & (self.absent_frame_counts > 0))
            colour_distances = np.linalg.norm(self.colours[absent_slots] - colour, axis=1)
            centroid_distances = np.linalg.norm(self.centroids[absent_slots] - centroid, axis=1)
            match_costs = colour_distances / MAX_MATCH_COLOUR_LEVELS
            match_costs += centroid_distances / (MAX_MATCH_DISTANCE_FRACTION * diagonal)
            if len(absent_slots) and match_costs.min() < 1:
                slot = int(absent_slots[match_costs.argmin()])
            else:
                slot = int(self.absent_frame_counts.argmax())
                self.ids[slot] = self._allocate_id()
                self.creation_frames[slot] = frame
                self.is_pinned[slot] = False
            self.absent_frame_counts[slot] = 0
            self.is_recoverable[slot] = True
            self.chi_square_sums[slot] = 0
            self.colours[slot] = colour
            self.centroids[slot] = centroid
            slots[index] = slot
        return slots

    def update_regions(self, labels: Labels, image: NDArray, camera_transform: Floats) -> NDArray:
        """Update visibility, colours and centroids from the next frame. Absent regions move with the camera.

        Return for each slot its area if its colour drifted beyond `MAX_COLOUR_DRIFT_LEVELS`, or else 0.
        """
        means, areas = measure_regions(labels, image, SLOT_COUNT)
        is_visible = areas > 0
        self.absent_frame_counts = np.where(is_visible, 0, self.absent_frame_counts + 1)
        self.is_recoverable &= self.absent_frame_counts <= MAX_ABSENCE_FRAMES
        colour_change = means[:, :3] - self.colours
        is_stable = is_visible & (np.linalg.norm(colour_change, axis=1) < MAX_COLOUR_DRIFT_LEVELS)
        self.colours[is_stable] += COLOUR_UPDATE_RATE * colour_change[is_stable]
        predicted_centroids = cv2.transform(self.centroids[None], camera_transform)[0]
        self.centroids = np.where(
            is_visible[:, None], means[:, 3:], predicted_centroids * self.is_recoverable[:, None]
        )
        return areas * ~is_stable

    def _allocate_id(self) -> int:
        while True:
            self.last_id = np.array(self.last_id % MAX_REGION_ID + 1)
            if self.last_id not in self.ids:
                return int(self.last_id)


def measure_regions(labels: Labels, image: NDArray, label_count: int) -> tuple[Floats, NDArray]:
    """Return each label's mean colour and (x, y) centroid as a (label_count, 5) array, and its area."""
    return average_by_label(labels, np.dstack([image, get_pixel_grid(*labels.shape)]), label_count)
