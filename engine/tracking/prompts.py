"""Prompts (strokes and masks), and their conversion to pixel constraints and sample points."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import cv2
import numpy as np

from ..core.arrays import Grey, Labels, Mask
from ..core.geometry import Box
from ..core.hashing import compute_hash
from ..core.mask_logits import UNCONSTRAINED, Constraints, MaskLogits
from ..core.stroke_raster import get_stroke_path, rasterize_brush_coverage, rasterize_stroke
from ..core.strokes import Stroke
from ..media.shape_images import ShapeImage, compute_coverage_hash

LATTICE_SIDE_POINTS = 12  # An area is sampled on a square lattice with this many points on each side.


def pack_mask(mask: Mask) -> bytes:
    """Compress `mask`, so that one for every frame fits in memory. An empty mask gives no bytes."""
    return zlib.compress(np.packbits(mask).tobytes(), 1) if mask.any() else b""


def pack_alpha(alpha: Grey) -> bytes:
    return zlib.compress(alpha.tobytes(), 1)


@dataclass(frozen=True)
class Prompt:
    """A stroke, a mask from `pack_mask`, or a `shape`. `object_index` is 0 for the background.

    A background prompt applies to the object `target_index`, or to all objects if that is 0. A holdout shape
    is on its object, and a garbage shape is on the background with its object as the target.

    `packed_alpha` is from `pack_alpha`, for a mask with a soft edge. `is_implied` marks the empty mask of an
    object that an indexed image lacks; version 1 results were computed without these. `source_frame` tells
    apart the source frames that share `frame_index`, for a prompt that is not tracked.
    """

    frame_index: int
    object_index: int
    independent: bool = False
    stroke: Stroke | None = None
    packed_mask: bytes = b""
    target_index: int = 0
    packed_alpha: bytes = b""
    is_implied: bool = False
    shape: ShapeImage | None = None
    source_frame: int | None = None

    @cached_property
    def input_hash(self) -> str:
        """A hash without the object's name, so that renaming invalidates nothing, and without the alpha."""
        geometry: object = self.packed_mask
        if self.stroke:
            geometry = (self.stroke.points, self.stroke.radius, self.stroke.kind)
        elif self.shape:
            geometry = ("shape", compute_coverage_hash(self.shape))
        target_keys = [self.target_index] if self.target_index else []
        return compute_hash(self.frame_index, self.object_index, self.independent, geometry, *target_keys)

    @property
    def is_tracked(self) -> bool:
        """Whether this is an input of tracking. Other prompts only affect the mattes."""
        return self.stroke.is_tracked if self.stroke else not self.shape

    @property
    def is_soft_edge(self) -> bool:
        return bool(self.stroke and self.stroke.is_soft_edge)

    @property
    def is_empty_shape(self) -> bool:
        return bool(self.shape and not compute_coverage_hash(self.shape))

    def applies_to(self, object_index: int, is_independent: bool) -> bool:
        """Return whether this prompt is on the object, or on something that the object may not overlap."""
        if self.object_index == 0:
            return self.target_index in (0, object_index)
        return self.object_index == object_index or not (self.independent or is_independent)

    @property
    def shows_object(self) -> bool:
        """Whether this is an object's tracked stroke or non-empty mask."""
        return bool(self.object_index and self.is_tracked and (self.stroke or self.packed_mask))

    @property
    def is_enclosure(self) -> bool:
        """Whether this is an object's lasso or box, which contains the object but may include background."""
        return bool(self.object_index and self.stroke and self.stroke.is_area)

    def rasterize_area(self, size: tuple[int, int]) -> Mask:
        if self.stroke:
            return rasterize_stroke(self.stroke, size)
        if not self.packed_mask:
            return np.zeros(size[::-1], bool)
        bits = np.frombuffer(zlib.decompress(self.packed_mask), np.uint8)
        return np.unpackbits(bits, count=size[0] * size[1]).reshape(size[::-1]).view(bool)

    def rasterize_coverage(self, size: tuple[int, int]) -> Grey:
        """Return the (H, W) coverage of a shape, a paint stroke or a mask, from 0 to 255."""
        if self.shape:
            return self.shape.read_coverage()
        if self.stroke and not self.is_tracked:
            return rasterize_brush_coverage(self.stroke, size)
        if self.packed_alpha:
            return np.frombuffer(zlib.decompress(self.packed_alpha), np.uint8).reshape(size[::-1])
        return self.rasterize_area(size) * np.uint8(255)

    def sample_points(self, size: tuple[int, int]) -> Labels:
        """Return (N, 2) pixel coordinates along a line's centre, or on a lattice over any other area."""
        if self.stroke and not self.stroke.is_area:
            path = get_stroke_path(self.stroke, size)
            arc_lengths = np.concatenate([[0], np.hypot(*np.diff(path, axis=0).T).cumsum()])
            sample_lengths = np.linspace(0, arc_lengths[-1], min(int(arc_lengths[-1]) + 1, 4 * max(size)))
            points = np.rint([np.interp(sample_lengths, arc_lengths, axis) for axis in path.T]).astype(int).T
            return points[((points >= 0) & (points < size)).all(axis=1)]
        area = self.rasterize_area(size)
        x, y, width, height = cv2.boundingRect(area.view(np.uint8))
        lattice_indices = np.indices((LATTICE_SIDE_POINTS, LATTICE_SIDE_POINTS)).reshape(2, -1).T
        lattice = (lattice_indices + 0.5) / LATTICE_SIDE_POINTS
        points = (lattice * (width, height) + (x, y)).astype(int)
        return points[area[points[:, 1], points[:, 0]]]


class FramePrompts:
    """The prompts on one frame. Where they overlap, a later one overrides an earlier one.

    The attribute `prompts` and all methods cover only the tracked ones of `all_prompts`.
    `object_independence` maps every object index of the shot to its `independent` flag. No rasterized array
    is stored, so that a shot may have prompts on every frame.
    """

    def __init__(
        self, prompts: Sequence[Prompt], object_independence: dict[int, bool], plate_box: Box
    ) -> None:
        self.frame_index = prompts[0].frame_index
        self.all_prompts = tuple(prompts)
        self.prompts = tuple(prompt for prompt in prompts if prompt.is_tracked)
        self.object_independence = object_independence
        self.plate_box = plate_box
        self.input_hash = compute_hash([prompt.input_hash for prompt in self.prompts])
        self.fully_specified = frozenset(
            prompt.object_index for prompt in self.prompts if prompt.stroke is None
        )

    @property
    def is_keyframe(self) -> bool:
        """Whether the frame has a tracked prompt, and not only paint, shapes and Soft Edge strokes."""
        return bool(self.prompts)

    def _get_applicable_prompts(self, object_index: int) -> list[Prompt]:
        """Return the prompts of the object, of the background and of the objects that it may not overlap.

        A mask of the object supersedes all earlier strokes.
        """
        prompts: list[Prompt] = []
        for prompt in self.prompts:
            if prompt.stroke is None and prompt.object_index == object_index:
                prompts = [earlier for earlier in prompts if earlier.stroke is None]
            if prompt.applies_to(object_index, self.object_independence.get(object_index, False)):
                prompts.append(prompt)
        return prompts

    def _get_constraining_prompts(self, object_index: int) -> list[Prompt]:
        return [prompt for prompt in self._get_applicable_prompts(object_index) if not prompt.is_enclosure]

    def get_constraint_map(self, object_index: int) -> Labels:
        """Return an (H, W) int8 map: 1 for foreground, 0 for background and `UNCONSTRAINED` elsewhere."""
        fill_value = 0 if object_index in self.fully_specified else UNCONSTRAINED
        constraint_map = np.full((self.plate_box.height, self.plate_box.width), fill_value, np.int8)
        for prompt in self._get_constraining_prompts(object_index):
            area = prompt.rasterize_area(self.plate_box.size)
            np.copyto(constraint_map, prompt.object_index == object_index, where=area)
        return constraint_map

    def get_constraints(self) -> Constraints:
        constraint_maps = {
            object_index: self.get_constraint_map(object_index)
            for object_index in self.object_independence
            if self._get_constraining_prompts(object_index)
        }
        alphas = {
            object_index: self._compute_mask_alpha(object_index, constraint_maps[object_index])
            for object_index in {prompt.object_index for prompt in self.prompts if prompt.packed_alpha}
        }
        return Constraints(constraint_maps, self.fully_specified, alphas)

    def _compute_mask_alpha(self, object_index: int, constraint_map: Labels) -> Grey:
        """Return the alpha of the object's masks, made binary where another prompt overrides it."""
        alpha = np.zeros(constraint_map.shape, np.uint8)
        is_overridden = np.zeros(constraint_map.shape, bool)
        for prompt in self._get_constraining_prompts(object_index):
            if prompt.stroke:
                is_overridden |= prompt.rasterize_area(self.plate_box.size)
            elif prompt.object_index == object_index:
                np.maximum(alpha, prompt.rasterize_coverage(self.plate_box.size), out=alpha)
        is_overridden |= (alpha > 127) & (constraint_map == 0)
        return np.where(is_overridden, constraint_map.view(np.uint8) * np.uint8(255), alpha)

    def sample_points(self, object_index: int, constraint_map: Labels) -> tuple[list[Labels], list[Labels]]:
        """Return (N, 2) points for each positive prompt of the object, and for each negative one.

        Points that a later prompt overrides in `constraint_map` are omitted.
        """
        positive_groups: list[Labels] = []
        negative_groups: list[Labels] = []
        for prompt in self._get_constraining_prompts(object_index):
            is_positive = prompt.object_index == object_index
            points = prompt.sample_points(self.plate_box.size)
            points = points[constraint_map[points[:, 1], points[:, 0]] == is_positive]
            if len(points):
                (positive_groups if is_positive else negative_groups).append(points)
        return positive_groups, negative_groups

    def get_enclosures(self, object_index: int) -> list[Prompt]:
        prompts = self._get_applicable_prompts(object_index)
        return [prompt for prompt in prompts if prompt.is_enclosure and prompt.object_index == object_index]

    def shows_object(self, object_index: int) -> bool:
        prompts = self._get_applicable_prompts(object_index)
        return any(prompt.object_index == object_index and prompt.shows_object for prompt in prompts)

    def measure_disagreement(self, object_index: int, mask: MaskLogits | None) -> float:
        """Return the fraction of the object's constrained pixels that `mask` violates."""
        if not self._get_constraining_prompts(object_index):
            return 0.0
        constraint_map = self.get_constraint_map(object_index)
        box = Box.from_mask(constraint_map != UNCONSTRAINED) or self.plate_box
        constraint_map = constraint_map[box.slices]
        inside = mask.resample_to(box) > 0 if mask else np.zeros(constraint_map.shape, bool)
        constrained_count = int(np.count_nonzero(constraint_map != UNCONSTRAINED))
        return np.count_nonzero(constraint_map == ~inside) / max(1, constrained_count)


def group_prompts_by_frame(prompts: Sequence[Prompt], plate_box: Box) -> dict[int, FramePrompts]:
    object_independence = {
        prompt.object_index: prompt.independent for prompt in prompts if prompt.object_index
    }
    sorted_prompts = sorted(prompts, key=lambda prompt: prompt.frame_index)
    return {
        frame_index: FramePrompts(list(group), object_independence, plate_box)
        for frame_index, group in groupby(sorted_prompts, lambda prompt: prompt.frame_index)
    }
