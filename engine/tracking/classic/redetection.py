"""The search of a whole frame for an object that was lost, or that was last seen before a scene cut.

Colour proposes candidates, of which almost any scene has some. One is accepted only if its descriptors match.
"""

import math
from types import ModuleType

import cv2
import numpy as np

from ...core.arrays import Floats
from ...core.device import copy_to_host
from ...core.mask_logits import MaskLogits, convert_mask_to_logits
from .appearance import AppearanceModel
from .descriptors import (
    NOISE_DISTANCE,
    DescriptorSamples,
    compute_match_evidence,
    compute_nearest_distances,
    compute_relative_distance,
    sample_descriptors,
)
from .energy import DISTANCE_PENALTY, EnergyWeights, FrameProblem
from .frame_pyramid import FramePyramid
from .object_state import ObjectState, create_object_grid, sample_object
from .sampling_grid import SamplingGrid

MAX_SEARCH_CELLS = 60_000
COLOUR_EVIDENCE_SCALE = 1.5  # Colour is the only unary term of the search.
# A component is a candidate by its mean colour evidence, and its area relative to the object's mean area.
MIN_CANDIDATE_EVIDENCE = 0.6
MIN_AREA_RATIO, MAX_AREA_RATIO = 0.15, 4.0
MAX_CANDIDATE_COUNT = 3
# A match is closer to the stored object than this fraction of its distance to the stored background.
MAX_BACKGROUND_DISTANCE_RATIO = 0.6
# It also exceeds the distance between two samples of the stored object by no more than these. The recent
# samples may include absorbed background, which other scenes match more easily.
MAX_KEYFRAME_EXCESS_DISTANCE, MAX_RECENT_EXCESS_DISTANCE = 1.5, 1.0


def redetect_object(
    pyramid: FramePyramid,
    frame: int,
    state: ObjectState,
    appearance: AppearanceModel,
    weights: EnergyWeights,
    xp: ModuleType,
) -> MaskLogits | None:
    """Return the region of `frame` that best matches the keyframe's or recent samples of `state`, if any."""
    references = [(state.keyframe_samples, MAX_KEYFRAME_EXCESS_DISTANCE)]
    if not np.array_equal(state.recent_samples[0], state.keyframe_samples[0]):
        references.append((state.recent_samples, MAX_RECENT_EXCESS_DISTANCE))
    best_mask, min_mismatch = None, 1.0
    for candidate in _find_candidates(pyramid, frame, state.mean_area, appearance, weights, xp):
        grid = create_object_grid(candidate, pyramid.box)
        colours, foreground = sample_object(pyramid, frame, candidate)
        shared_evidence = weights.colour * copy_to_host(appearance.classify_colours(colours, xp)[0])
        shared_evidence -= DISTANCE_PENALTY * compute_relative_distance(foreground)
        for reference, max_excess_distance in references:
            evidence = shared_evidence + weights.keyframe * compute_match_evidence(
                colours, foreground, reference, xp
            )
            problem = FrameProblem(grid, colours, evidence, foreground, weights, xp)
            problem.minimise_energy()
            if mask := problem.create_mask():
                observed = sample_descriptors(*sample_object(pyramid, frame, mask))[0]
                mismatch = _compute_mismatch(observed, reference, max_excess_distance, xp)
                if mismatch < min_mismatch:
                    best_mask, min_mismatch = mask, mismatch
    return best_mask


def _find_candidates(
    pyramid: FramePyramid,
    frame: int,
    expected_area: float,
    appearance: AppearanceModel,
    weights: EnergyWeights,
    xp: ModuleType,
) -> list[MaskLogits]:
    """Return the components of `frame` that best match the object's colours and `expected_area`."""
    grid = SamplingGrid.from_box(pyramid.box, MAX_SEARCH_CELLS)
    colours = pyramid.sample_ycrcb(frame, grid.compute_centres(), grid.cell_pixels)
    colour_evidence = copy_to_host(appearance.classify_colours(colours, xp)[0])
    evidence = COLOUR_EVIDENCE_SCALE * (colour_evidence - MIN_CANDIDATE_EVIDENCE / 2)
    problem = FrameProblem(grid, colours, evidence, colour_evidence > MIN_CANDIDATE_EVIDENCE, weights, xp)
    problem.minimise_energy()
    label_count, labels = cv2.connectedComponents(problem.foreground.view(np.uint8))
    cell_counts = np.bincount(labels.ravel(), minlength=label_count).clip(1)
    mean_evidence = np.bincount(labels.ravel(), colour_evidence.ravel(), label_count) / cell_counts
    area_ratios = cell_counts * grid.cell_pixels**2 / expected_area
    candidate_labels = [
        label
        for label in np.argsort(np.abs(np.log(area_ratios)) / 4 - mean_evidence)
        if label
        and mean_evidence[label] > MIN_CANDIDATE_EVIDENCE
        and MIN_AREA_RATIO < area_ratios[label] < MAX_AREA_RATIO
    ]
    return [
        MaskLogits(grid.box, convert_mask_to_logits(labels == label))
        for label in candidate_labels[:MAX_CANDIDATE_COUNT]
    ]


def _compute_mismatch(
    observed: Floats, reference: DescriptorSamples, max_excess_distance: float, xp: ModuleType
) -> float:
    """Return the chamfer distance from `observed` to the foreground of `reference`. Under 1 is a match.

    The distance is symmetric, so a region that resembles only one part of the object does not match.
    """

    def compute_mean_distance(descriptors: Floats, samples: Floats) -> float:
        return (
            float(compute_nearest_distances(descriptors, samples, xp).mean())
            if len(descriptors) and len(samples)
            else math.inf
        )

    stored, stored_background = reference
    distance = (compute_mean_distance(observed, stored) + compute_mean_distance(stored, observed)) / 2
    background_distance = (
        compute_mean_distance(observed, stored_background) + compute_mean_distance(stored, stored_background)
    ) / 2
    sampling_distance = compute_mean_distance(stored[::2], stored[1::2])
    max_distance = min(
        MAX_BACKGROUND_DISTANCE_RATIO * background_distance, sampling_distance + max_excess_distance
    )
    return distance / max(max_distance, NOISE_DISTANCE)
