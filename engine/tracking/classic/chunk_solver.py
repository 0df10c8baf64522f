"""Tracking of one object through a chunk of frames (section 4.4): an initial pass, then refinement sweeps."""

from dataclasses import replace
from types import ModuleType

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Labels
from ...core.device import copy_to_host
from ...core.mask_logits import MAX_LOGIT, MaskLogits
from ...motion.flow import check_flow_consistency, compute_flow, get_pixel_grid, warp_by_flow
from .appearance import CLUSTER_COUNT, AppearanceModel, compute_local_evidence
from .descriptors import COLOUR_CHANNELS, compute_match_evidence, compute_relative_distance
from .energy import DISTANCE_PENALTY, EnergyWeights, FrameProblem, compute_speed_evidence
from .frame_pyramid import FramePyramid
from .layer_motion import compute_layer_evidence
from .motion_bias import MASK_LEAK_WEIGHT, MotionBias, create_mask_seeds
from .object_state import ObjectState, create_object_grid
from .redetection import redetect_object
from .sampling_grid import SamplingGrid, sample_at_positions

MAX_SWEEP_COUNT = 3
MAX_CONVERGED_FRACTION = 0.01  # A frame has converged once a sweep changes no more of the object's cells.
INCONSISTENT_FLOW_WEIGHT = 0.3  # For flow that fails the forward-backward check.
NEIGHBOUR_FLOW_WEIGHT = 0.6  # Scales the flow term of each neighbour in a sweep, where a frame has two.
# The fraction of the expected colour distribution that comes from the keyframe, and the exponent of the
# moving average in the expected volume. The rest comes from the previous frame, whose errors accumulate.
KEYFRAME_DISTRIBUTION_FRACTION = 0.5
MEAN_AREA_EXPONENT = 0.5
REDETECTION_UNCERTAINTY = 0.5
MIN_TRACKING_EVIDENCE = -0.1  # With less mean colour evidence, only the other terms sustain the mask.


class ChunkSolver:
    """Solves one object on `frames[1:]`, given its `state` on `frames[0]`.

    `solve_frames` fills `masks` and `uncertainties`, which are by frame, and advances `state`.
    """

    def __init__(
        self,
        pyramid: FramePyramid,
        frames: range,
        state: ObjectState,
        weights: EnergyWeights,
        xp: ModuleType,
    ) -> None:
        self._pyramid = pyramid
        self._frames = frames
        self._weights = weights
        self._xp = xp
        self.state = state
        self.masks: dict[int, MaskLogits | None] = {frames[0]: state.mask}
        self.uncertainties: dict[int, float] = {}
        self._problems: dict[int, FrameProblem] = {}
        self._appearance: AppearanceModel | None = None

    def solve_frames(self) -> None:
        bias = None
        if self._weights.motion and self.state.mask:
            seeds = {self._frames[0]: create_mask_seeds(self._pyramid, self.state.mask)}
            bias = MotionBias(self._pyramid, self._frames, seeds, MASK_LEAK_WEIGHT)
        for frame in self._frames[1:]:
            self._initialize_frame(frame, bias)
        unconverged_frames = list(self._problems)
        for _ in range(MAX_SWEEP_COUNT):
            unconverged_frames = [
                frame
                for frame in reversed(unconverged_frames)
                if self._refine_frame(frame) > MAX_CONVERGED_FRACTION
            ]
        self.state = replace(self.state, mask=self.masks[self._frames[-1]])

    def _initialize_frame(self, frame: int, bias: MotionBias | None) -> None:
        """Solve `frame` from the previous frame alone, and advance `state` to it."""
        state, previous_frame = self.state, frame - self._frames.step
        appearance = self._appearance = state.fit_appearance(self._appearance)
        mask = None
        if state.mask and self._pyramid.get_flow(frame, previous_frame):
            mask = self._propagate_mask(frame, previous_frame, state.mask, appearance, bias)
            if mask is None:  # Unlike before a cut, the last masks before a loss are unreliable.
                state = replace(state, recent_samples=state.keyframe_samples)
        if mask is None:
            mask = redetect_object(self._pyramid, frame, state, appearance, self._weights, self._xp)
            self.uncertainties[frame] = REDETECTION_UNCERTAINTY if mask else 0.0
        self.masks[frame] = mask
        self.state = state.advance_to(self._pyramid, frame, mask)

    def _propagate_mask(
        self,
        frame: int,
        previous_frame: int,
        previous_mask: MaskLogits,
        appearance: AppearanceModel,
        bias: MotionBias | None,
    ) -> MaskLogits | None:
        """Solve `frame`, starting from the warped `previous_mask`. Return None if the object is lost."""
        pyramid, weights, xp = self._pyramid, self._weights, self._xp
        previous_grid = create_object_grid(previous_mask, pyramid.box)
        previous_foreground = previous_mask.resample_to(previous_grid.box, previous_grid.size) > 0
        coarse_flow = pyramid.sample_flow(previous_frame, frame, previous_grid.compute_centres())
        if coarse_flow is None or not previous_foreground.any():
            return None
        shift = np.median(coarse_flow.flow[previous_foreground], axis=0)
        grid = SamplingGrid(previous_grid.box.translate_by(shift, pyramid.box), previous_grid.size)
        colours = pyramid.sample_ycrcb(frame, grid.compute_centres(), grid.cell_pixels)
        previous_colours = pyramid.sample_ycrcb(
            previous_frame, previous_grid.compute_centres(), previous_grid.cell_pixels
        )
        luma, previous_luma = (np.ascontiguousarray(image[..., 0]) for image in (colours, previous_colours))
        backward_flow = compute_flow(luma, previous_luma)
        forward_flow = compute_flow(previous_luma, luma)
        warped_coverage = warp_by_flow(previous_foreground.astype(np.float32), backward_flow)
        warped_foreground = warped_coverage > 0.5
        if not warped_foreground.any():
            return None

        colour_evidence, clusters = appearance.classify_colours(colours, xp)
        previous_clusters = copy_to_host(appearance.classify_colours(previous_colours, xp)[1])
        distance = cv2.distanceTransform((~warped_foreground).view(np.uint8), cv2.DIST_L2, 3)
        previous_positions = backward_flow + get_pixel_grid(*previous_foreground.shape)
        evidence = weights.local_colour * compute_local_evidence(
            previous_clusters, previous_foreground, copy_to_host(clusters), previous_positions
        )
        # The object's flow extends past its boundary, so only the background's speed is evidence.
        speed_evidence = compute_speed_evidence(backward_flow, warped_foreground, distance > 3)
        evidence += weights.speed * speed_evidence.clip(max=0)
        evidence += weights.layer_motion * compute_layer_evidence(
            colours, previous_colours, backward_flow, warped_foreground
        )
        evidence -= DISTANCE_PENALTY * compute_relative_distance(warped_foreground)
        evidence += weights.keyframe * compute_match_evidence(
            colours, warped_foreground, self.state.keyframe_samples, xp
        )
        if bias:
            evidence += weights.motion * bias.compute_evidence(frame, grid)
        evidence = xp.asarray(evidence) + weights.colour * colour_evidence
        expected_counts = self._compute_expected_counts(
            previous_clusters[previous_foreground], appearance, grid
        )
        problem = FrameProblem(
            grid, colours, evidence, warped_foreground, weights, xp, clusters, expected_counts
        )
        flow_weights = np.where(
            check_flow_consistency(backward_flow, forward_flow), 1, INCONSISTENT_FLOW_WEIGHT
        )
        problem.minimise_energy(weights.flow * (2 * warped_coverage - 1) * flow_weights)

        changed_count = np.count_nonzero(problem.foreground != warped_foreground)
        self.uncertainties[frame] = changed_count / np.count_nonzero(problem.foreground | warped_foreground)
        if not problem.foreground.any() or (
            copy_to_host(colour_evidence)[problem.foreground].mean() < MIN_TRACKING_EVIDENCE
        ):
            return None
        self._problems[frame] = problem
        return problem.create_mask()

    def _compute_expected_counts(
        self, previous_clusters: Labels, appearance: AppearanceModel, grid: SamplingGrid
    ) -> NDArray[np.float64]:
        """Return the object's expected cell count in each cluster, given its (N,) `previous_clusters`."""
        keyframe_colours = self.state.keyframe_samples[0][None, :, COLOUR_CHANNELS]
        keyframe_clusters = copy_to_host(appearance.classify_colours(keyframe_colours, self._xp)[1])[0]
        previous_fractions, keyframe_fractions = (
            np.bincount(clusters, minlength=CLUSTER_COUNT) / len(clusters)
            for clusters in (previous_clusters, keyframe_clusters)
        )
        fractions = previous_fractions + KEYFRAME_DISTRIBUTION_FRACTION * (
            keyframe_fractions - previous_fractions
        )
        mean_volume = max(1.0, self.state.mean_area / grid.cell_pixels**2)
        return (
            fractions * mean_volume**MEAN_AREA_EXPONENT * len(previous_clusters) ** (1 - MEAN_AREA_EXPONENT)
        )

    def _refine_frame(self, frame: int) -> float:
        """Solve `frame` again with both neighbours fixed. Return the fraction of the object that changed."""
        problem = self._problems[frame]
        positions = problem.grid.compute_centres()
        neighbour_evidence: list[Floats] = []
        for neighbour in (frame - 1, frame + 1):
            mask, flow_field = (
                self.masks.get(neighbour),
                self._pyramid.sample_flow(frame, neighbour, positions),
            )
            if mask and flow_field:
                logits = sample_at_positions(mask.logits, mask.box, positions + flow_field.flow, -MAX_LOGIT)
                flow_weights = np.where(flow_field.is_consistent, 1, INCONSISTENT_FLOW_WEIGHT)
                neighbour_evidence.append(logits / MAX_LOGIT * flow_weights)
        if len(neighbour_evidence) < 2:
            return 0.0
        evidence = (
            self._weights.flow * NEIGHBOUR_FLOW_WEIGHT * (neighbour_evidence[0] + neighbour_evidence[1])
        )
        changed_count = problem.minimise_energy(evidence, step_count=2)
        self.masks[frame] = problem.create_mask()
        return changed_count / max(1, int(np.count_nonzero(problem.foreground)))
