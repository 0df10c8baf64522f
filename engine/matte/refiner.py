"""Conversion of a frame's tracked masks to mattes at the plate's size."""

from collections.abc import Callable, Mapping

import numpy as np

from ..core.arrays import Grey, Labels, Rgb
from ..core.concurrency import memoize
from ..core.geometry import Box
from ..core.mask_logits import UNCONSTRAINED, Constraints, FrameMasks
from ..core.settings import EdgeSettings
from .adjustments import apply_clipping, apply_grow_and_soften, fill_holes
from .cropped_alpha import CroppedAlpha
from .frame_alpha import AlphaEstimate, estimate_frame_alphas
from .motion_blur import ObjectView, apply_motion_blur
from .overlaps import normalize_overlaps, sum_alphas
from .seams import close_seams
from .temporal_smoothing import Cutout, smooth_alpha

# The weights of the frames at distances 1 and 2, at full smoothing strength.
NEIGHBOUR_WEIGHTS = (1.0, 0.8)
MIN_HAIR_SMOOTHING_STRENGTH = 1.0  # Soft alpha that is solved frame by frame chatters.
ALPHA_NOISE_FLOOR = 0.5 / 255  # A 16-bit matte is exactly black or white wherever an 8-bit one is.


class MatteRefiner:
    """Thread-safe matte computation. A frame's mattes depend on masks within `temporal_radius` frames.

    `object_settings` replace `settings`, by object index. `has_soft_bands` is whether any frame may have one.
    """

    def __init__(
        self,
        read_image: Callable[[int], Rgb],
        get_constraints: Callable[[int], Constraints | None],
        independent_objects: frozenset[int],
        settings: EdgeSettings,
        object_settings: Mapping[int, EdgeSettings] | None = None,
        has_soft_bands: bool = False,
    ) -> None:
        self._read_image = read_image
        self._get_constraints = get_constraints
        self._independent_objects = independent_objects
        self._settings, self._object_settings = settings, object_settings or {}
        all_settings = [settings, *self._object_settings.values()]
        is_smoothed = has_soft_bands or any(map(_get_smoothing_strength, all_settings))
        is_blurred = any(entry.motion_blur for entry in all_settings)
        self.temporal_radius = len(NEIGHBOUR_WEIGHTS) if is_smoothed else int(is_blurred)
        self._get_estimates = memoize(
            self._estimate_alphas, 3 * self.temporal_radius + 1, key=lambda frame, _: frame
        )

    def compute_mattes(
        self, frame: int, masks_by_frame: Mapping[int, FrameMasks], dtype: type[np.unsignedinteger] = np.uint8
    ) -> dict[int, Grey]:
        """Return the matte of each object that is visible on `frame`, by object index.

        Temporal smoothing and motion blur use the neighbouring frames that `masks_by_frame` contains.
        """
        height, width = self._read_image(frame).shape[:2]
        plate_box, constraints = Box(0, 0, width, height), self._get_constraints(frame) or Constraints({})
        estimates = self._get_estimates(frame, masks_by_frame[frame])
        alphas = {
            index: self._smooth_estimate(
                frame, index, estimate, index in constraints.fully_specified, masks_by_frame
            )
            for index, estimate in estimates.items()
        }
        for index in estimates:
            cropped = self._adjust_levels(index, alphas)
            if index in constraints.maps and index not in constraints.fully_specified:
                cropped = _apply_constraints(cropped, constraints.maps[index])
            alphas[index] = self._blur_alpha(frame, index, cropped, masks_by_frame)
        exact_maps = {
            index: entry.exact_map for index, entry in estimates.items() if entry.exact_map is not None
        }
        alphas |= close_seams(
            self._select_exclusive(alphas),
            {index: estimate.unit_pixels for index, estimate in estimates.items()},
            constraints.maps | exact_maps,
            plate_box,
        )
        for index, cropped in alphas.items():
            alphas[index] = apply_grow_and_soften(cropped, plate_box, self._get_settings(index))
        alphas |= normalize_overlaps(self._select_exclusive(alphas))
        return self._quantize_alphas(alphas, plate_box, dtype)

    def _adjust_levels(self, object_index: int, alphas: Mapping[int, CroppedAlpha]) -> CroppedAlpha:
        """Return the object's alpha after Clip Black, Clip White and Fill Holes."""
        settings, exclusive_alphas = self._get_settings(object_index), self._select_exclusive(alphas)
        cropped = apply_clipping(alphas[object_index], settings.clip_black, settings.clip_white)
        if not settings.fill_holes:
            return cropped
        other_alphas = list(exclusive_alphas.values()) if exclusive_alphas.pop(object_index, None) else []
        return fill_holes(cropped, settings.fill_holes, sum_alphas(other_alphas, cropped.box))

    def _blur_alpha(
        self, frame: int, object_index: int, cropped: CroppedAlpha, masks_by_frame: Mapping[int, FrameMasks]
    ) -> CroppedAlpha:
        if not (shutter_angle := self._get_settings(object_index).motion_blur):
            return cropped
        estimates = self._find_neighbours(frame, object_index, 1, masks_by_frame)
        estimates[0] = self._get_estimates(frame, masks_by_frame[frame])[object_index]
        views = {
            offset: ObjectView(self._read_image(frame + offset), estimate.cropped)
            for offset, estimate in estimates.items()
        }
        return apply_motion_blur(cropped, views, shutter_angle)

    def _get_settings(self, object_index: int) -> EdgeSettings:
        return self._object_settings.get(object_index, self._settings)

    def _select_exclusive(self, alphas: Mapping[int, CroppedAlpha]) -> dict[int, CroppedAlpha]:
        return {index: alpha for index, alpha in alphas.items() if index not in self._independent_objects}

    def _quantize_alphas(
        self, alphas: Mapping[int, CroppedAlpha], plate_box: Box, dtype: type[np.unsignedinteger]
    ) -> dict[int, Grey]:
        """Return plate-sized mattes. Rounding never makes the sum of the exclusive ones exceed white."""
        white = np.iinfo(dtype).max
        mattes, total = {}, np.zeros(plate_box.size[::-1], dtype)
        for index, (box, alpha) in alphas.items():
            alpha = np.where(np.abs(alpha - 0.5) < 0.5 - ALPHA_NOISE_FLOOR, alpha, alpha > 0.5)
            levels = np.rint(alpha * white).astype(dtype)
            if index not in self._independent_objects:
                np.minimum(levels, white - total[box.slices], out=levels)
                total[box.slices] += levels
            mattes[index] = np.zeros(total.shape, dtype)
            mattes[index][box.slices] = levels
        return mattes

    def _estimate_alphas(self, frame: int, frame_masks: FrameMasks) -> dict[int, AlphaEstimate]:
        return estimate_frame_alphas(
            self._read_image(frame),
            frame_masks,
            self._get_constraints(frame) or Constraints({}),
            self._independent_objects,
            lambda index: self._get_settings(index).mode == "hair",
        )

    def _find_neighbours(
        self, frame: int, object_index: int, radius: int, masks_by_frame: Mapping[int, FrameMasks]
    ) -> dict[int, AlphaEstimate]:
        """Return the object's estimates on the other frames within `radius`, by offset from `frame`."""
        return {
            offset: estimate
            for offset in range(-radius, radius + 1)
            if offset and frame + offset in masks_by_frame
            if (
                estimate := self._get_estimates(frame + offset, masks_by_frame[frame + offset]).get(
                    object_index
                )
            )
        }

    def _smooth_estimate(
        self,
        frame: int,
        object_index: int,
        estimate: AlphaEstimate,
        is_key: bool,
        masks_by_frame: Mapping[int, FrameMasks],
    ) -> CroppedAlpha:
        """Return the object's alpha after temporal smoothing, which is Hair's within a soft band."""
        settings, cropped = self._get_settings(object_index), estimate.cropped
        is_fixed = estimate.is_final or (is_key and settings.mode == "clean")
        strength = 0 if is_fixed else _get_smoothing_strength(settings)
        if not (strength or estimate.soft_alpha):
            return cropped
        neighbours = self._find_neighbours(frame, object_index, len(NEIGHBOUR_WEIGHTS), masks_by_frame)
        if strength:
            alphas = {offset: neighbour.cropped for offset, neighbour in neighbours.items()}
            cropped = self._smooth_alpha(frame, cropped, alphas, strength, settings.mode == "hair")
        if estimate.soft_alpha and estimate.band_weights:
            alphas = {offset: other.soft_alpha or other.cropped for offset, other in neighbours.items()}
            soft_alpha = self._smooth_alpha(
                frame, estimate.soft_alpha, alphas, MIN_HAIR_SMOOTHING_STRENGTH, keep_detail=True
            )
            box, weights = estimate.band_weights
            clean_alpha = cropped.extract_region(box)
            blended_alpha = clean_alpha + weights * (soft_alpha.extract_region(box) - clean_alpha)
            cropped = cropped.replace_region(box, blended_alpha)
        return cropped

    def _smooth_alpha(
        self,
        frame: int,
        cropped: CroppedAlpha,
        alphas_by_offset: Mapping[int, CroppedAlpha],
        strength: float,
        keep_detail: bool,
    ) -> CroppedAlpha:
        box = cropped.box
        for neighbour in alphas_by_offset.values():
            box = box.compute_union(neighbour.box)
        weighted_neighbours = [
            (
                Cutout(self._read_image(frame + offset)[box.slices], neighbour.extract_region(box)),
                strength * NEIGHBOUR_WEIGHTS[abs(offset) - 1],
            )
            for offset, neighbour in alphas_by_offset.items()
        ]
        cutout = Cutout(self._read_image(frame)[box.slices], cropped.extract_region(box))
        return CroppedAlpha(box, smooth_alpha(cutout, weighted_neighbours, keep_detail))


def _get_smoothing_strength(settings: EdgeSettings) -> float:
    return max(settings.reduce_chatter, MIN_HAIR_SMOOTHING_STRENGTH * (settings.mode == "hair"))


def _apply_constraints(cropped: CroppedAlpha, constraint_map: Labels) -> CroppedAlpha:
    constraints = constraint_map[cropped.box.slices]
    alpha = np.where(constraints == UNCONSTRAINED, cropped.alpha, constraints)
    return CroppedAlpha(cropped.box, alpha.astype(np.float32))
