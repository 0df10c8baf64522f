"""The parameters that trade speed for accuracy at each quality setting."""

from dataclasses import dataclass, replace

from ...core.geometry import Box
from ...core.mask_logits import REFERENCE_AREA_PIXELS
from ...motion.flow import FlowPreset

# Small patches follow limbs better, but OpenCV is over twice as fast with 8-pixel patches.
ACCURATE_FLOW_PRESET = FlowPreset(
    patch_size=6, patch_stride=3, descent_iterations=16, refinement_iterations=1, normalize_mean=False
)
FAST_FLOW_PRESET = ACCURATE_FLOW_PRESET._replace(
    patch_size=8, patch_stride=4, descent_iterations=10, refinement_iterations=0
)
MAX_INPUT_SIZE_PIXELS = 1024  # The size that the network was trained at.


@dataclass(frozen=True)
class QualityPreset:
    input_size: int  # the network's input for an ROI has at most this many pixels squared
    max_zoom: float  # the maximum enlargement of a small ROI, relative to 480p
    tile_radius: float  # tiles further than this from the object are pruned
    memory_count: int  # memories of tracked frames, in addition to those of keyframes
    long_term_memory_count: int  # memories of older frames, in addition to both
    min_stride: int  # frames from one network prediction to the next, before verification
    max_stride: int
    max_flow_error: float  # the largest part of an interpolated mask that may be unverified, by area
    flow_size: int  # flow runs on at most this many pixels squared
    # The margin around an object on each axis, relative to the mean of that side and its longer side.
    margin_fraction: float = 0.3
    flow_preset: FlowPreset = ACCURATE_FLOW_PRESET
    is_flow_reliable: bool = True  # enough to overrule the network
    detail_exponent: float = 0.28  # above 480p, the input grows with this power of the plate's size

    def scale_to_plate(self, plate_box: Box) -> "QualityPreset":
        """Return the preset for a plate that has more detail than the 480p which the values are for."""
        plate_scale = max(1.0, plate_box.area / REFERENCE_AREA_PIXELS) ** 0.5
        scale = min(plate_scale**self.detail_exponent, MAX_INPUT_SIZE_PIXELS / self.input_size)
        return replace(
            self,
            input_size=round(scale * self.input_size),
            max_zoom=scale * self.max_zoom,
            tile_radius=scale * self.tile_radius,
        )


QUALITY_PRESETS = {
    "draft": QualityPreset(
        input_size=272,
        max_zoom=1.5,
        tile_radius=2.4,
        memory_count=1,
        long_term_memory_count=0,
        min_stride=4,
        max_stride=6,
        max_flow_error=0.08,
        flow_size=104,
        flow_preset=FAST_FLOW_PRESET,
        margin_fraction=0.22,
        is_flow_reliable=False,
        detail_exponent=0,
    ),
    "standard": QualityPreset(
        input_size=512,
        max_zoom=3.0,
        tile_radius=2.8,
        memory_count=3,
        long_term_memory_count=2,
        min_stride=1,
        max_stride=6,
        max_flow_error=0.005,
        flow_size=136,
    ),
    "best": QualityPreset(
        input_size=800,
        max_zoom=4.0,
        tile_radius=4.0,
        memory_count=4,
        long_term_memory_count=3,
        min_stride=1,
        max_stride=3,
        max_flow_error=0.001,
        flow_size=200,
    ),
}
