"""The score by which the frames of one object are ranked as likely to be damaged."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

AREA_RADIUS_FRAMES = 4
MIN_SIGNAL_RANGE = 0.01  # A signal that varies less over the shot is noise, and is not amplified.


class MaskSummary(NamedTuple):
    uncertainty: float  # the method's, from 0 to 1
    area_pixels: int


def score_frames(summaries: Mapping[int, MaskSummary]) -> dict[int, float]:
    """Return a score up to 2 for each frame: the sum of two signals, each relative to its range in the shot.

    One is the method's uncertainty. The other is the deviation of the area from that of the nearby frames,
    since a method can be certain of a mask that lacks a limb.
    """
    if not summaries:
        return {}
    frames = sorted(summaries)
    uncertainties, areas = np.array([summaries[frame] for frame in frames]).T
    windows = sliding_window_view(np.pad(areas, AREA_RADIUS_FRAMES, "edge"), 2 * AREA_RADIUS_FRAMES + 1)
    medians = np.median(windows, axis=1)
    deviations = np.abs(areas - medians) / np.maximum(areas, medians).clip(1)
    excesses = [signal - np.median(signal) for signal in (uncertainties, deviations)]
    scores = np.sum([excess / max(excess.max(), MIN_SIGNAL_RANGE) for excess in excesses], axis=0)
    return dict(zip(frames, scores.tolist(), strict=True))
