"""What the classic method stores about an object between frames."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Mask, Rgb
from ...core.geometry import Box
from ...core.mask_logits import MaskLogits
from .appearance import MAX_COLOUR_SAMPLES, AppearanceModel
from .descriptors import COLOUR_CHANNELS, DescriptorSamples, sample_descriptors
from .frame_pyramid import FramePyramid
from .sampling_grid import SamplingGrid

MAX_GRID_CELLS = 30_000  # Bounds the time for each frame.
# The margin around the object: relative to its mean side, and at least this of the plate's shorter side.
MARGIN_FRACTION = 0.3
MIN_MARGIN_FRACTION = 0.05
AREA_DECAY = 0.9  # Of the moving average of the object's area, for each frame.
MIN_AREA_RATIO = 0.99  # The average falls no faster than this, so that it outlasts an occlusion.
# Cells this close to a tracked mask may be missed parts of the object, so they are not background samples.
BACKGROUND_MARGIN_CELLS = 2


@dataclass(frozen=True)
class ObjectState:
    """An object on the last tracked frame, where `mask` is None if it is not visible.

    The colours are descriptor samples of the keyframe, and of the last frame that showed the object.
    """

    mask: MaskLogits | None
    mean_area: float  # in pixels
    keyframe_samples: DescriptorSamples
    recent_samples: DescriptorSamples

    @classmethod
    def from_mask(cls, pyramid: FramePyramid, frame: int, mask: MaskLogits) -> "ObjectState":
        samples = sample_descriptors(*sample_object(pyramid, frame, mask))
        return cls(mask, max(1, mask.compute_area()), samples, samples)

    def advance_to(self, pyramid: FramePyramid, frame: int, mask: MaskLogits | None) -> "ObjectState":
        """Return the state after `frame` was solved as `mask`."""
        if mask is None:
            return replace(self, mask=None)
        mean_area = AREA_DECAY * self.mean_area + (1 - AREA_DECAY) * mask.compute_area()
        return ObjectState(
            mask,
            max(mean_area, MIN_AREA_RATIO * self.mean_area),
            self.keyframe_samples,
            sample_descriptors(*sample_object(pyramid, frame, mask), BACKGROUND_MARGIN_CELLS),
        )

    def fit_appearance(self, initial_model: AppearanceModel | None) -> AppearanceModel:
        """Fit the colour models to the keyframe's and the recent colours, with equal weights."""
        foreground_colours, background_colours = (
            np.concatenate([samples[:MAX_COLOUR_SAMPLES, COLOUR_CHANNELS] for samples in pair])
            for pair in zip(self.keyframe_samples, self.recent_samples, strict=True)
        )
        return AppearanceModel.from_samples(foreground_colours, background_colours, initial_model)


def create_object_grid(mask: MaskLogits, plate_box: Box) -> SamplingGrid:
    object_box = mask.compute_bounding_box() or mask.box
    margin = max(MARGIN_FRACTION * math.sqrt(object_box.area), MIN_MARGIN_FRACTION * min(plate_box.size))
    return SamplingGrid.from_box(object_box.add_margin(margin, plate_box), MAX_GRID_CELLS)


def sample_object(pyramid: FramePyramid, frame: int, mask: MaskLogits) -> tuple[Rgb, Mask]:
    """Return the YCrCb colours of `frame` and the foreground of `mask`, never empty, on the object's grid."""
    grid = create_object_grid(mask, pyramid.box)
    logits = mask.resample_to(grid.box, grid.size)
    return pyramid.sample_ycrcb(frame, grid.compute_centres(), grid.cell_pixels), logits >= min(
        logits.max(), 1e-3
    )
