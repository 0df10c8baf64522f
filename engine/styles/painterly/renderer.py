"""The painterly style: coarse-to-fine layers of brush strokes (Hertzmann 1998) that move with their regions.

A stroke is traced once, along the edge tangents, and then follows its region's deformation. Strokes fade in
where a surface appears, and fade out where it is compressed or occluded.

State keys: those of `BrushStrokes.to_arrays`, and "ground", the blurred image under the strokes.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...core.arrays import Floats, Mask
from ...core.geometry import Size, get_size, resize_image
from ...motion.flow import resize_flow, sample_image
from ...regions.motion_cache import get_resolution_scale
from ...storage.disk_cache import Arrays
from ..fields import adjust_saturation, blur_image, compute_luma, compute_tangents, interpolate_geometrically
from ..render_context import RenderContext
from ..settings import Painterly
from ..temporal_filter import FrameContext
from .brush import CONTROL_POINT_COUNT, TAPER, evaluate_splines, paint_strokes
from .deformation import compute_deformation

BRUSH_RADII_PIXELS = (11.0, 5.5, 2.9, 1.6)  # For each layer, at 480p.
STROKE_SPACING_RADII = 1.55
STROKE_LENGTH_RADII = 5.0
# A layer is painted where it differs from the next coarser one by this, at a `fine_strokes` of 0 and of 1.
DETAIL_THRESHOLD_RANGE = (0.08, 0.012)
LAYER_GAINS = (2.6, 1.7, 1.3)  # From the second layer on. Coarser layers need less detail to be painted.
OPACITY_STEP = 1 / 6  # The change per frame while a stroke fades.
COLOUR_UPDATE_RATE = 0.25
MAX_COLOUR_DIFFERENCE = 0.13  # A stroke ends where the image differs from its colour by this (0 to 1).
MIN_SPACING_FRACTION = 0.45  # Of two strokes closer than this fraction of the spacing, one fades out.
MAX_STRETCH_FACTOR = 1.8  # A stroke fades out when it grows beyond this multiple of its initial length.
CENTRE_INDEX = CONTROL_POINT_COUNT // 2


class BrushStrokes(NamedTuple):
    """N strokes in painting order. Positions and lengths are in canvas pixels.

    The columns of `random_values` set the painting order (0), length (1), direction (2 to 4), bristle texture
    offset (1 and 2), colour (3 to 6) and radius (7).
    """

    control_points: Floats  # (N, CONTROL_POINT_COUNT, 2)
    colours: Floats  # (N, 3): the image's colour under each stroke.
    layer_indices: Floats
    initial_lengths: Floats
    opacities: Floats
    is_fading_out: Mask
    random_values: Floats  # (N, 8), from 0 to 1, constant for the stroke's lifetime.

    @staticmethod
    def from_arrays(arrays: Arrays) -> "BrushStrokes":
        return BrushStrokes(
            control_points=arrays["points"],
            colours=arrays["tints"],
            layer_indices=arrays["layers"],
            initial_lengths=arrays["lengths"],
            opacities=arrays["opacities"],
            is_fading_out=arrays["dying"],
            random_values=arrays["chances"],
        )

    def to_arrays(self) -> Arrays:
        """Return the fields under the keys that cached states store."""
        return {
            "points": self.control_points,
            "tints": self.colours,
            "layers": self.layer_indices,
            "lengths": self.initial_lengths,
            "opacities": self.opacities,
            "dying": self.is_fading_out,
            "chances": self.random_values,
        }

    def select_rows(self, selection: NDArray) -> "BrushStrokes":
        """Return the strokes that `selection`, a mask or an array of indices, selects."""
        return BrushStrokes(*(array[selection] for array in self))


def _compute_brush_radii(settings: Painterly, size: Size) -> Floats:
    scale = np.float32(settings.brush_size * get_resolution_scale(size))
    return np.array(BRUSH_RADII_PIXELS, np.float32) * scale


def _compute_lengths(control_points: Floats) -> Floats:
    return np.linalg.norm(np.diff(control_points, axis=1), axis=2).sum(axis=1)


def advance_state(frame_context: FrameContext, render_context: RenderContext, settings: Painterly) -> Arrays:
    image = frame_context.image
    radii = _compute_brush_radii(settings, get_size(image))
    reference_images = [
        blur_image(image, 0.4 * radius * settings.brush_size) for radius in BRUSH_RADII_PIXELS
    ]
    grid_images = [resize_image(reference, get_size(frame_context.ids)) for reference in reference_images]
    detail_maps = _compute_detail_maps(grid_images, settings.fine_strokes)
    tangents = compute_tangents(grid_images[-1], 7.0)
    rng = np.random.default_rng([settings.seed, abs(frame_context.frame) if frame_context.motion else 0])
    advected_strokes = _advect_strokes(frame_context) if frame_context.motion else None
    stroke_groups = []
    for layer_index, (reference, detail_map) in enumerate(zip(reference_images, detail_maps, strict=True)):
        radius = radii[layer_index]
        existing_strokes = None
        if advected_strokes is not None:
            layer_strokes = advected_strokes.select_rows(advected_strokes.layer_indices == layer_index)
            existing_strokes = _update_strokes(layer_strokes, reference, detail_map, radius)
            stroke_groups.append(existing_strokes)
        spacing = STROKE_SPACING_RADII * radius
        seed_points = _find_seed_points(existing_strokes, detail_map, get_size(image), spacing, rng)
        length = STROKE_LENGTH_RADII * settings.stroke_length * radius
        new_strokes = _trace_strokes(seed_points, reference, tangents, layer_index, length, rng)
        # A newly visible surface has no earlier appearance to fade from, so its strokes start opaque.
        confidence = sample_image(frame_context.history_confidence, seed_points)
        new_strokes.opacities[:] = np.maximum(OPACITY_STEP, 1 - 2 * confidence)
        stroke_groups.append(new_strokes)
    strokes = BrushStrokes(*map(np.concatenate, zip(*stroke_groups, strict=True)))
    painting_order = np.lexsort((strokes.random_values[:, 0], strokes.layer_indices))
    return strokes.select_rows(painting_order).to_arrays() | {"ground": grid_images[1]}


def _compute_detail_maps(grid_images: list[Floats], fine_strokes: float) -> list[Floats]:
    """Return for each layer a map on the grid that exceeds 1 where the layer needs strokes.

    `grid_images` holds each layer's blurred image. The coarsest layer is painted everywhere.
    """
    threshold = interpolate_geometrically(DETAIL_THRESHOLD_RANGE, fine_strokes)
    detail_maps: list[Floats] = [np.full(grid_images[0].shape[:2], 9, np.float32)]
    for layer_index in range(1, len(BRUSH_RADII_PIXELS)):
        difference = cv2.absdiff(grid_images[layer_index], grid_images[layer_index - 1])
        detail = cv2.transform(difference, np.full((1, 3), 1 / 3 / threshold))
        detail_maps.append(blur_image(detail, BRUSH_RADII_PIXELS[layer_index]) * LAYER_GAINS[layer_index - 1])
    return detail_maps


def _advect_strokes(context: FrameContext) -> BrushStrokes:
    """Return the previous frame's strokes, moved by the deformation of their regions."""
    assert context.motion
    previous_state = context.previous_state
    strokes = BrushStrokes.from_arrays(previous_state)
    previous_ids = previous_state["ids"].take(previous_state["regions"])
    previous_luma = compute_luma(resize_image(previous_state["picture"], get_size(previous_ids)))
    deformation = compute_deformation(previous_ids, context.ids, previous_luma, context.motion)
    deformation = resize_flow(deformation, get_size(context.image))
    points = strokes.control_points
    displacements = sample_image(deformation, points.reshape(-1, 2)).reshape(points.shape)
    # A control point that lies on a surface with different motion moves with the stroke's centre instead.
    centre_displacements = displacements[:, CENTRE_INDEX, None]
    deviations = np.linalg.norm(displacements - centre_displacements, axis=2, keepdims=True)
    centre_distances = np.linalg.norm(points - points[:, CENTRE_INDEX, None], axis=2, keepdims=True)
    is_coherent = deviations < 0.5 + 0.15 * centre_distances
    return strokes._replace(
        control_points=points + np.where(is_coherent, displacements, centre_displacements)
    )


def _update_strokes(
    strokes: BrushStrokes, reference: Floats, detail_map: Floats, radius: float
) -> BrushStrokes:
    """Update one layer's colours and opacities, and drop strokes that are transparent or off the canvas."""
    centres, size = strokes.control_points[:, CENTRE_INDEX], get_size(reference)
    colour_change = sample_image(reference, centres) - strokes.colours
    is_occluded = np.abs(colour_change).max(axis=1, initial=0) > 1.5 * MAX_COLOUR_DIFFERENCE
    lengths = _compute_lengths(strokes.control_points)
    is_overstretched = lengths > MAX_STRETCH_FACTOR * strokes.initial_lengths + radius
    is_fading_out = strokes.is_fading_out | is_occluded | is_overstretched
    is_fading_out |= sample_image(detail_map, centres * np.float32(detail_map.shape[1] / size[0])) < 0.5
    active_indices = np.flatnonzero(~is_fading_out)
    min_distance = MIN_SPACING_FRACTION * STROKE_SPACING_RADII * radius
    close_pairs = KDTree(centres[active_indices]).query_pairs(min_distance, output_type="ndarray")
    is_fading_out[active_indices[close_pairs[:, 0]]] = True
    opacity_change = np.where(is_fading_out, -OPACITY_STEP * (1 + 2 * is_occluded), OPACITY_STEP)
    opacities = np.minimum(strokes.opacities + opacity_change, 1).astype(np.float32)
    margins = (lengths / 2 + radius)[:, None]
    is_on_canvas = ((centres > -margins) & (centres < size + margins)).all(axis=1)
    colours = strokes.colours + np.float32(COLOUR_UPDATE_RATE) * colour_change
    strokes = strokes._replace(colours=colours, opacities=opacities, is_fading_out=is_fading_out)
    return strokes.select_rows(is_on_canvas & (opacities > 0.01))


def _find_seed_points(
    existing_strokes: BrushStrokes | None,
    detail_map: Floats,
    size: Size,
    spacing: float,
    rng: np.random.Generator,
) -> Floats:
    """Return the (N, 2) points of a jittered lattice that need a stroke and have none within `spacing`."""
    cells = np.indices([int(side / spacing) + 2 for side in size]).reshape(2, -1).T
    points = ((cells + rng.uniform(-0.4, 0.4, cells.shape)) * spacing).astype(np.float32)
    points = points[sample_image(detail_map, points * np.float32(detail_map.shape[1] / size[0])) > 1]
    if existing_strokes is not None:
        centres = existing_strokes.control_points[~existing_strokes.is_fading_out, CENTRE_INDEX]
        distances, _ = KDTree(centres).query(points, distance_upper_bound=spacing)
        points = points[distances > 0.95 * spacing]
    return points


def _trace_strokes(
    seed_points: Floats,
    reference: Floats,
    tangents: Floats,
    layer_index: int,
    length: float,
    rng: np.random.Generator,
) -> BrushStrokes:
    """Trace strokes from `seed_points` along `tangents` in both directions, up to a colour change."""
    stroke_count = len(seed_points)
    random_values = rng.random((stroke_count, 8), np.float32)
    colours = sample_image(reference, seed_points)
    step_lengths = (length / (CONTROL_POINT_COUNT - 1) * (0.6 + 0.8 * random_values[:, 1:2])).astype(
        np.float32
    )
    points = np.repeat(seed_points[:, None], CONTROL_POINT_COUNT, axis=1)

    def sample_tangents(canvas_points: Floats) -> Floats:
        grid_points = canvas_points * (tangents.shape[1] / reference.shape[1])
        xs, ys = grid_points.astype(int).clip(0, np.subtract(get_size(tangents), 1)).T
        return tangents[ys, xs]

    signs = np.where(random_values[:, 2:3] < 0.5, 1, -1)
    initial_headings = sample_tangents(seed_points) * signs + 0.3 * (random_values[:, 3:5] - 0.5)
    for direction in (1, -1):
        headings = direction * initial_headings
        is_growing = np.ones((stroke_count, 1), bool)
        for index in range(CENTRE_INDEX, CENTRE_INDEX + direction * CENTRE_INDEX, direction):
            steps = step_lengths * headings
            next_points = (points[:, index] + steps).astype(np.float32)
            colour_difference = np.abs(sample_image(reference, next_points) - colours)
            is_growing &= colour_difference.max(axis=1, keepdims=True, initial=0) < MAX_COLOUR_DIFFERENCE
            points[:, index + direction] = points[:, index] + steps * np.where(is_growing, 1, 0.15)
            next_tangents = sample_tangents(next_points)
            headings = headings + next_tangents * np.sign(
                (next_tangents * headings).sum(axis=1, keepdims=True)
            )
            headings /= np.linalg.norm(headings, axis=1, keepdims=True) + 1e-6
    return BrushStrokes(
        control_points=points,
        colours=colours,
        layer_indices=np.full(stroke_count, layer_index),
        initial_lengths=_compute_lengths(points),
        opacities=np.ones(stroke_count, np.float32),
        is_fading_out=np.zeros(stroke_count, bool),
        random_values=random_values,
    )


def export_vectors(state: Arrays, settings: Painterly) -> Arrays:
    """Return the strokes as `draw_image` paints them.

    "points" range from 0 to 1 on each axis, and "radii" are fractions of the image's width.
    """
    strokes, size = BrushStrokes.from_arrays(state), get_size(state["picture"])
    jitter = strokes.random_values - 0.5
    colour_jitter = 0.065 * jitter[:, 3:6] + 0.1 * jitter[:, 6:7]
    brightness = strokes.colours.mean(axis=1, keepdims=True)
    colours = strokes.colours + settings.variation * colour_jitter * (0.5 + brightness) * 1.4
    radii = _compute_brush_radii(settings, size)[strokes.layer_indices] * (1 + 0.4 * jitter[:, 7])
    return {
        "points": ((evaluate_splines(strokes.control_points) + 0.5) / size).astype(np.float32),
        "radii": (radii[:, None] * TAPER / size[0]).astype(np.float32),
        "colours": adjust_saturation(colours[None].astype(np.float32), settings.saturation)[0].clip(0, 1),
        "opacities": strokes.opacities,
    }


def draw_image(context: RenderContext, settings: Painterly) -> Floats:
    width, height = context.size
    canvas_width, canvas_height = get_size(context["picture"])
    vectors = export_vectors(context.state, settings)
    image = resize_image(adjust_saturation(context["ground"], settings.saturation), context.size)
    display_width = height * canvas_width / canvas_height  # In square pixels.
    pixel_aspect = display_width / width
    half_pixel = np.array([0.5 * pixel_aspect, 0.5], np.float32)
    paths = vectors["points"] * np.array([display_width, height], np.float32) - half_pixel
    radii = vectors["radii"].max(axis=1) * np.float32(display_width)
    texture_offsets = np.ascontiguousarray(BrushStrokes.from_arrays(context.state).random_values[:, 1:3])
    colours, opacities = vectors["colours"], vectors["opacities"]
    paint_strokes(image, paths, radii, colours, opacities, texture_offsets, settings.relief, pixel_aspect)
    return image
