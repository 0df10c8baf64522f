"""Motion blur of a matte: its mean over the shutter interval, with each part moved by its optical flow."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from ..core.arrays import Floats, Flow, Grey, Mask, Rgb
from ..core.geometry import Box, Size, get_size, resize_image
from ..motion.flow import FlowPreset, compute_flow, compute_squared_length, get_pixel_grid, warp_by_flow
from .cropped_alpha import CroppedAlpha

MAX_FLOW_AREA_PIXELS = 480 * 360  # Bounds the time of the flow.
FLOW_PRESET = FlowPreset(patch_stride=3, refinement_iterations=5)
MAX_GRID_AREA_CELLS = 240 * 180  # Of the grid on which the motion is inverted for each sample.
COVERAGE_MARGIN_CELLS = 2  # Closes the gaps between the cells of a part that expands.
MIN_GUIDE_LEVEL = 64  # Separates a black object from the background.
SAMPLE_SPACING_PIXELS = 1.0
MAX_SAMPLE_COUNT = 64
# A neighbour whose error exceeds the other's by this factor is after a cut or an occlusion.
MAX_ERROR_RATIO = 3.0
NOISE_ERROR_LEVELS = 2.0


class ObjectView(NamedTuple):
    """A frame's whole image, and the object's alpha in it."""

    image: Rgb
    cropped: CroppedAlpha


def apply_motion_blur(
    cropped: CroppedAlpha, views: Mapping[int, ObjectView], shutter_angle: float
) -> CroppedAlpha:
    """Return `cropped` blurred over `shutter_angle` degrees, centred on its frame.

    `views` are by frame offset: 0, and those of -1 and 1 on which the object is visible.
    """
    plate_box = Box(0, 0, *get_size(views[0].image))
    flow_box = views[0].cropped.box
    motion = _estimate_motion(views, flow_box)
    if motion is None:
        return cropped
    half_time = shutter_angle / 720  # In frames.
    speed, bend = (math.sqrt(compute_squared_length(term).max()) for term in np.split(motion, 2, axis=2))
    max_distance = half_time * speed + half_time**2 * bend
    sample_count = min(math.ceil(2 * max_distance / SAMPLE_SPACING_PIXELS), MAX_SAMPLE_COUNT)
    if sample_count < 2:
        return cropped

    box = cropped.box.add_margin(max_distance + 1, plate_box)
    alpha, grid_size = cropped.extract_region(box), _limit_area(box.size, MAX_GRID_AREA_CELLS)
    cell_centres = (get_pixel_grid(*grid_size[::-1]) + 0.5) * np.divide(box.size, grid_size) + box[:2]
    positions = (cell_centres - flow_box[:2]) * np.divide(get_size(motion), flow_box.size) - 0.5
    motion = cv2.remap(
        motion, positions.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    coarse_alpha = cv2.resize(alpha, grid_size, interpolation=cv2.INTER_AREA)
    total = np.zeros_like(alpha)
    for time in (((np.arange(sample_count) + 0.5) / sample_count * 2 - 1) * half_time).tolist():
        total += _displace_alpha(alpha, coarse_alpha, time * motion[..., :2] + time**2 * motion[..., 2:])
    return CroppedAlpha(box, total / sample_count)


def _estimate_motion(views: Mapping[int, ObjectView], box: Box) -> Floats | None:
    """Return (h, w, 4) over `box`: the velocity, then the quadratic term of each pixel's path in time."""
    flows, errors = {}, {}
    for offset in views.keys() - {0}:
        flows[offset], errors[offset] = _compute_part_flow(views[0], views[offset], box)
    if not flows:
        return None
    best_offset = min(errors, key=errors.__getitem__)
    if errors.get(-best_offset, math.inf) > MAX_ERROR_RATIO * (errors[best_offset] + NOISE_ERROR_LEVELS):
        flows[-best_offset] = -flows[best_offset]
    return np.dstack([flows[1] - flows[-1], flows[1] + flows[-1]]) / 2


def _compute_part_flow(source: ObjectView, target: ObjectView, box: Box) -> tuple[Flow, float]:
    """Return the object's flow in plate pixels, on a grid over `box`, and its mean photometric error.

    The flow starts from rest and from the motion of the centroid, so a small object may move any distance.
    """
    size = _limit_area(box.size, MAX_FLOW_AREA_PIXELS)
    source_guide = _create_guide_image(source, box, size)
    is_inside = source_guide >= MIN_GUIDE_LEVEL / 2
    if not is_inside.any():
        return np.zeros((*size[::-1], 2), np.float32), 0.0
    shift = np.rint(_compute_centroid(target.cropped) - _compute_centroid(source.cropped)).astype(int)
    candidates = []
    for dx, dy in sorted({(0, 0), tuple(shift.tolist())}):
        target_guide = _create_guide_image(
            target, Box(box.x0 + dx, box.y0 + dy, box.x1 + dx, box.y1 + dy), size
        )
        candidates.append((cv2.norm(source_guide, target_guide, cv2.NORM_L1), dx, dy, target_guide))
    _, dx, dy, target_guide = min(candidates, key=lambda candidate: candidate[:3])
    flow = compute_flow(source_guide, target_guide, preset=FLOW_PRESET)
    error = cv2.absdiff(source_guide, warp_by_flow(target_guide, flow))[is_inside].mean()
    flow = _extend_field(flow, is_inside) * np.divide(box.size, size) + (dx, dy)
    return flow.astype(np.float32), float(error)


def _create_guide_image(view: ObjectView, box: Box, size: Size) -> Grey:
    """Return the object in light grey on black, over any `box`."""
    own_box, alpha = view.cropped
    grey = cv2.cvtColor(view.image[own_box.slices], cv2.COLOR_RGB2GRAY)
    levels = alpha * (MIN_GUIDE_LEVEL + np.float32(1 - MIN_GUIDE_LEVEL / 255) * grey)
    return cv2.convertScaleAbs(resize_image(CroppedAlpha(own_box, levels).extract_region(box), size))


def _compute_centroid(cropped: CroppedAlpha) -> Floats:
    moments = cv2.moments(cropped.alpha)
    return np.divide((moments["m10"], moments["m01"]), moments["m00"] + 1e-6) + cropped.box[:2]


def _extend_field(field: Floats, is_known: Mask) -> Floats:
    """Return the (H, W, C) `field` with the value of the nearest known pixel in each unknown pixel."""
    _, labels = cv2.distanceTransformWithLabels(
        (~is_known).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return field[is_known].take(labels - 1, axis=0)


def _displace_alpha(alpha: Floats, coarse_alpha: Floats, displacement: Flow) -> Floats:
    """Return `alpha` moved by `displacement`, which is in pixels, on the grid of `coarse_alpha`.

    The displacement is inverted by moving the object's cells. Where parts overlap, the most opaque cell wins.
    """
    size, grid_size = get_size(alpha), get_size(coarse_alpha)
    priority = cv2.blur(coarse_alpha, (3, 3))
    ys, xs = np.nonzero(priority > 0)
    order = np.argsort(priority[ys, xs], kind="stable")
    ys, xs = ys[order], xs[order]
    offsets = displacement[ys, xs]
    targets = np.rint(np.column_stack([xs, ys]) + offsets * np.divide(grid_size, size)).astype(int)
    target_xs, target_ys = targets.clip(0, np.subtract(grid_size, 1)).T
    inverse, is_covered = np.zeros_like(displacement), np.zeros(coarse_alpha.shape, bool)
    inverse[target_ys, target_xs], is_covered[target_ys, target_xs] = -offsets, True
    if not is_covered.any():
        return alpha
    inverse = _extend_field(inverse, is_covered)
    warped = warp_by_flow(alpha, cv2.resize(inverse, size))
    # An object that the plate crops continues beyond it, and enters from there.
    sources = (get_pixel_grid(*is_covered.shape) + inverse * np.divide(grid_size, size)).astype(np.float32)
    is_covered |= cv2.inRange(sources, (0, 0), (grid_size[0] - 1, grid_size[1] - 1)) == 0
    # Away from every moved cell the inverse is undefined, and could sample a part that has left.
    is_near = cv2.dilate(is_covered.view(np.uint8), None, iterations=COVERAGE_MARGIN_CELLS)
    return warped * cv2.resize(is_near, size, interpolation=cv2.INTER_NEAREST_EXACT)


def _limit_area(size: Size, max_area: int) -> Size:
    scale = min(1.0, math.sqrt(max_area / (size[0] * size[1])))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
