"""Access to a style's state for rendering at one output size."""

import numpy as np

from ..core.arrays import Floats
from ..core.geometry import Size, resize_image
from ..regions.mode_filter import ModeFilterResult, apply_mode_filter
from ..storage.disk_cache import Arrays


class RenderContext:
    """`context[key]` is an array of `state` at its stored resolution. `state_sequence` lists the keys."""

    def __init__(self, state: Arrays, size: Size) -> None:
        self.state = state
        self.size = size
        self._regions_by_sigma: dict[float, ModeFilterResult] = {}

    def __getitem__(self, key: str) -> Floats:
        return self.state[key]

    def resize_field(self, key: str) -> Floats:
        """Return `state[key]` at the output size."""
        return resize_image(self[key], self.size)

    def get_smoothed_regions(self, sigma: float) -> ModeFilterResult:
        """Return the regions at the output size, with their borders smoothed by `sigma` grid pixels."""
        if sigma not in self._regions_by_sigma:
            self._regions_by_sigma[sigma] = apply_mode_filter(
                [self["regions"]], self.size, sigma, guide=self.resize_field("guide")
            )
        return self._regions_by_sigma[sigma]

    def compute_region_contrasts(self) -> Floats:
        """Return the (R, R) L1 distances between the colours of the R regions."""
        return np.abs(self["colours"][:, None] - self["colours"]).sum(axis=2)
