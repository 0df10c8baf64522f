"""Segmentation of an object on a keyframe from its prompts, and correction of a tracked mask by them."""

import math
from collections.abc import Callable
from types import ModuleType

import cv2
import numpy as np

from ...core.arrays import Floats, Labels, Mask, Rgb
from ...core.device import copy_to_host
from ...core.geometry import Box
from ...core.mask_logits import MAX_LOGIT, MaskLogits
from ...solvers.random_walker import solve_random_walk
from ..prompts import FramePrompts
from .appearance import AppearanceModel, sample_cells
from .energy import EnergyWeights, FrameProblem, compute_boundary_costs, compute_speed_evidence
from .frame_pyramid import FramePyramid
from .motion_bias import MotionBias, create_constraint_seeds, downsample_constraints
from .sampling_grid import SamplingGrid

MOTION_RADIUS_FRAMES = 5  # The motion within this many frames separates the object from the background.
MAX_SELECTION_CELLS = 50_000  # Finer than in tracking, since every other frame depends on a keyframe.
REFIT_COUNT = 3  # Alternations of colour model fitting and energy minimization.
# Thresholds for the initial labels, on the sum of the two random walkers' evidence, from -2 to 2.
MIN_FOREGROUND_EVIDENCE = 1.1
MAX_BACKGROUND_EVIDENCE = -0.6
# Without a previous frame, the evidence is less reliable than in tracking.
EVIDENCE_SCALE = 0.75
SPEED_WEIGHT_SCALE = 0.6
COLOUR_WEIGHT_SCALE = 2.0  # Colour is the only appearance term without a keyframe.
BACKGROUND_BIAS = 0.2
# Background seeds start this far from the object's strokes, relative to their bounding box's diagonal.
BACKGROUND_RADIUS_FRACTION = 0.6
MIN_BACKGROUND_RADIUS_FRACTION = 0.12  # Of the plate's shorter side.
HARD_BACKGROUND_RADIUS_SCALE = 2.0  # The seeds are a heuristic, so only these more distant ones are hard.
MAX_CORRECTION_CELLS = 25_000  # Bounds the time of the random walker.
MAX_MISSED_FRACTION = 0.9  # With more of the positive pixels off the mask, they mark a separate component.
CORRECTION_RADIUS_FRACTION = 0.35  # Of a violated stroke's extent: how far from it the mask may change.


def get_motion_frames(pyramid: FramePyramid, frame: int) -> range:
    """Return the frames within `MOTION_RADIUS_FRAMES` of `frame`."""
    return range(
        max(0, frame - MOTION_RADIUS_FRAMES), min(len(pyramid.frames), frame + MOTION_RADIUS_FRAMES + 1)
    )


def add_background_seeds(
    frame_prompts: FramePrompts, object_index: int, radius_scale: float = 1.0
) -> tuple[Labels, Mask]:
    """Return the object's constraint map with background far from its prompts, and an initial foreground."""
    constraint_map = frame_prompts.get_constraint_map(object_index)
    plate_box, positive = frame_prompts.plate_box, constraint_map == 1
    enclosures = [
        prompt.rasterize_area(plate_box.size) for prompt in frame_prompts.get_enclosures(object_index)
    ]
    enclosed = np.any([np.zeros_like(positive), *enclosures], axis=0)
    search_area = enclosed.copy()
    unenclosed_positive = positive & ~enclosed
    if stroke_box := Box.from_mask(unenclosed_positive):
        radius = max(
            BACKGROUND_RADIUS_FRACTION * math.hypot(*stroke_box.size),
            MIN_BACKGROUND_RADIUS_FRACTION * min(plate_box.size),
        )
        if stroke_box.area < 25:  # A click gives no information on the object's size.
            radius *= 2.5
        distance = cv2.distanceTransform((~unenclosed_positive).view(np.uint8), cv2.DIST_L2, 3)
        search_area |= distance < radius_scale * min(radius, 0.8 * distance.max())
    seed_map = np.where(search_area, constraint_map, 0).astype(np.int8)
    return seed_map, (positive | enclosed) & (constraint_map != 0)


def select_object(
    pyramid: FramePyramid,
    frame_prompts: FramePrompts,
    object_index: int,
    weights: EnergyWeights,
    xp: ModuleType,
) -> MaskLogits | None:
    """Segment the object from `frame_prompts` alone, by motion and iteratively refitted colour models."""
    seed_map, initial_foreground = add_background_seeds(frame_prompts, object_index)
    hard_constraints = add_background_seeds(frame_prompts, object_index, HARD_BACKGROUND_RADIUS_SCALE)[0]
    search_box = Box.from_mask(hard_constraints != 0)
    if search_box is None or not initial_foreground.any():
        return None
    frame = frame_prompts.frame_index
    search_box = search_box.add_margin(max(search_box.size) / 10, frame_prompts.plate_box)
    grid = SamplingGrid.from_box(search_box, MAX_SELECTION_CELLS)
    positions = grid.compute_centres()
    colours = pyramid.sample_ycrcb(frame, positions, grid.cell_pixels)
    negative, positive = downsample_constraints(seed_map[grid.box.slices], grid.size)
    foreground = (
        downsample_constraints(initial_foreground[grid.box.slices].view(np.int8), grid.size)[1] | positive
    )

    motion_evidence: Floats = np.zeros(foreground.shape, np.float32)
    walk_evidence = motion_evidence
    if positive.any():
        seeds = {frame: create_constraint_seeds(pyramid, seed_map)}
        motion_evidence = MotionBias(pyramid, get_motion_frames(pyramid, frame), seeds).compute_evidence(
            frame, grid
        )
        walk_evidence = (
            2 * _solve_grid_walk(colours, np.where(positive, 1, np.where(negative, 0, np.nan))) - 1
        )
        foreground |= motion_evidence + walk_evidence > MIN_FOREGROUND_EVIDENCE
    flow_fields = [
        field for direction in (1, -1) if (field := pyramid.sample_flow(frame, frame + direction, positions))
    ]
    background = negative | (motion_evidence + walk_evidence < MAX_BACKGROUND_EVIDENCE)
    for _ in range(REFIT_COUNT):
        background &= ~foreground
        appearance = AppearanceModel.from_samples(
            sample_cells(colours, foreground), sample_cells(colours, background)
        )
        colour_evidence = copy_to_host(appearance.classify_colours(colours, xp)[0])
        evidence = weights.colour * COLOUR_WEIGHT_SCALE * colour_evidence + weights.motion * motion_evidence
        evidence = evidence + walk_evidence - BACKGROUND_BIAS
        for field in flow_fields:
            speed_evidence = compute_speed_evidence(field.flow / grid.cell_pixels, foreground, background)
            evidence += weights.speed * SPEED_WEIGHT_SCALE / len(flow_fields) * speed_evidence
        problem = FrameProblem(grid, colours, evidence * EVIDENCE_SCALE, foreground, weights, xp)
        problem.set_constraints(hard_constraints)
        problem.minimise_energy(step_count=5)
        if positive.any():
            labels = cv2.connectedComponents(problem.foreground.view(np.uint8))[1]
            problem.foreground = np.isin(labels, labels[positive]) & problem.foreground
        if not problem.foreground.any():
            break
        foreground, background = problem.foreground, ~problem.foreground
    problem.foreground = foreground
    return problem.create_mask()


def correct_mask(
    pyramid: FramePyramid,
    frame_prompts: FramePrompts,
    object_index: int,
    tracked_mask: MaskLogits,
    get_selection: Callable[[], MaskLogits | None],
) -> MaskLogits | None:
    """Relabel `tracked_mask` near the constraints that it violates, up to the nearest image edges.

    `get_selection` returns the mask that the prompts select on their own.
    """
    plate_box, constraint_map = frame_prompts.plate_box, frame_prompts.get_constraint_map(object_index)
    is_missed = tracked_mask.resample_to(plate_box)[constraint_map == 1] < 0
    if frame_prompts.get_enclosures(object_index) or is_missed.sum() > MAX_MISSED_FRACTION * len(is_missed):
        tracked_mask = MaskLogits.compute_union([tracked_mask, get_selection()]) or tracked_mask
    box = tracked_mask.box.compute_union(Box.from_mask(constraint_map == 1) or tracked_mask.box)
    grid = SamplingGrid.from_box(box.add_margin(max(box.size) / 20, plate_box), MAX_CORRECTION_CELLS)
    logits = tracked_mask.resample_to(grid.box, grid.size)
    negative, positive = downsample_constraints(constraint_map[grid.box.slices], grid.size)
    foreground = logits > 0
    seeds = foreground.astype(np.float32)
    for violated, region in ((positive & ~foreground, ~foreground), (negative & foreground, foreground)):
        if violated_box := Box.from_mask(violated):
            distance = cv2.distanceTransform((~violated).view(np.uint8), cv2.DIST_L2, 3)
            radius = max(math.hypot(*violated_box.size), max(grid.size) / 3) * CORRECTION_RADIUS_FRACTION
            seeds[region & (distance < radius)] = np.nan
    is_unseeded = np.isnan(seeds)
    seeds[positive], seeds[negative] = 1, 0
    colours = pyramid.sample_ycrcb(frame_prompts.frame_index, grid.compute_centres(), grid.cell_pixels)
    probabilities = _solve_grid_walk(colours, seeds)
    logits = np.where(is_unseeded | positive | negative, MAX_LOGIT * (2 * probabilities - 1), logits)
    return MaskLogits(grid.box, logits) if logits.max() > 0 else None


def _solve_grid_walk(colours: Rgb, seeds: Floats) -> Floats:
    """Return the random walker's (H, W) probabilities on a 4-connected grid, weighted by colour similarity.

    `seeds` holds 0, 1 or NaN for each cell.
    """
    indices = np.arange(seeds.size).reshape(seeds.shape)
    affinities = compute_boundary_costs(colours.astype(np.float32), np, min_cost=0) ** 4 + 1e-3
    horizontal_pairs = [indices[:, :-1].ravel(), indices[:, 1:].ravel()]
    vertical_pairs = [indices[:-1].ravel(), indices[1:].ravel()]
    pairs = np.concatenate([horizontal_pairs, vertical_pairs], axis=1)
    weights = np.concatenate([affinities[0, :, :-1].ravel(), affinities[1, :-1].ravel()])
    return solve_random_walk(pairs, weights, seeds.ravel(), 1e-7).reshape(seeds.shape)
