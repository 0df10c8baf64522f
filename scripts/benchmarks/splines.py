"""Editable Masks: IoU with the matte as Blender renders them, point and keyframe counts, and sliding."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from vidseg import MaskKey, segment
from vidseg.core.progress import ignore_progress
from vidseg.exports.matte_source import MatteSource, open_matte_source
from vidseg.media.colour import convert_to_float
from vidseg.media.image_files import read_grey
from vidseg.motion.flow import compute_flow, sample_image
from vidseg.splines.shapes import Shapes

from .common import Shot, add_shot_arguments, list_shots, print_table

ROOT = Path(__file__).parents[2]
FLOW_INSET_PIXELS = 3  # Flow on the contour itself mixes the motion of object and background.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--tracked", type=Path, metavar="DIR", help="reuse the result directories DIR/NAME")


def _interpolate_points(key_points: np.ndarray, position: float) -> np.ndarray:
    """Interpolate `key_points` (keyframes, points, 7) linearly at the fractional index `position`."""
    previous_points, next_points = key_points[int(position)], key_points[int(np.ceil(position))]
    return previous_points + (next_points - previous_points) * (position % 1)


def measure_sliding(shapes: Shapes, matte_source: MatteSource) -> float:
    """Return the median tangential motion of the points relative to the flow, in pixels per frame."""
    plate = matte_source.plate
    assert plate

    @cache
    def compute_forward_flow(frame: int) -> np.ndarray:
        return compute_flow(*(cv2.cvtColor(plate.read(n), cv2.COLOR_RGB2GRAY) for n in (frame, frame + 1)))

    distances = []
    for layer in shapes.layers:
        key_frames = [key.frame for key in layer.keyframes]
        key_points = np.array([key.points for key in layer.keyframes])
        for frame in (frame for span in layer.frame_ranges for frame in range(*span)):
            positions = np.interp([frame, frame + 1], key_frames, np.arange(len(key_frames)))
            points, next_points = (_interpolate_points(key_points, position) for position in positions)
            # The columns are the (x, y) of the left handle, the point and the right handle, then the feather.
            tangents = points[:, 4:6] - points[:, :2]
            tangents /= np.hypot(*tangents.T)[:, None] + 1e-9
            inset_points = points[:, 2:4] + FLOW_INSET_PIXELS * tangents[:, ::-1] * (-1, 1)
            flow = sample_image(compute_forward_flow(frame), inset_points.astype(np.float32))
            relative_motion = (next_points - points)[:, 2:4] - flow
            distances += np.abs((relative_motion * tangents).sum(axis=1)).tolist()
    return float(np.median(distances)) if distances else 0.0


def measure_rendered_iou(
    shot: Shot, shapes: Shapes, matte_source: MatteSource, output_directory: Path
) -> float:
    """Render `shapes` as a Blender Mask, and return its mean IoU with the mattes."""
    import bpy

    sys.path.append(str(ROOT.parent))
    masks: Any = import_module(f"{ROOT.name}.vidseg_addon.results.masks")
    clip = bpy.data.movieclips.load(str(min(shot.clip.iterdir())))
    scene, tree = bpy.context.scene, bpy.data.node_groups.new("Mask", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    node = tree.nodes.new("CompositorNodeMask")
    node.mask = masks.create_mask(clip, shapes)
    tree.links.new(node.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    scene.compositing_node_group = tree
    scene.frame_end = len(shot.frames)
    scene.view_settings.view_transform = "Raw"
    render = scene.render
    render.resolution_x, render.resolution_y = matte_source.size
    render.compositor_device = "CPU"
    render.dither_intensity = 0
    render.filepath = str(output_directory / "mask.")
    render.image_settings.color_mode = "BW"
    bpy.ops.render.render(animation=True)
    ious = []
    for scene_frame, source_frame in enumerate(shot.frames, 1):
        rendered = read_grey(output_directory / f"mask.{scene_frame:04d}.png") > 127
        matte = convert_to_float(matte_source.read_matte(shapes.object_name, source_frame)) > 0.5
        ious.append(((rendered & matte).sum() + 1e-9) / ((rendered | matte).sum() + 1e-9))
    return float(np.mean(ious))


def _measure_shots(arguments: argparse.Namespace, temporary_directory: Path) -> Iterator[list[object]]:
    for shot in list_shots(arguments.directory, arguments.shots):
        result_directory = (arguments.tracked or temporary_directory) / shot.name
        first_frame, frame_count = shot.frames[0], len(shot.frames)
        if not arguments.tracked:
            segment(shot.clip, result_directory, masks=[MaskKey(first_frame, shot.truth_paths[first_frame])])
        matte_source = open_matte_source(result_directory, None, needs_plate=True)
        start_time = time.perf_counter()
        shapes = matte_source.fit_shapes(matte_source.objects[0].name, None, ignore_progress)
        seconds = time.perf_counter() - start_time
        point_count = sum(len(layer.corner_flags) for layer in shapes.layers)
        keyframe_count = len({key.frame for layer in shapes.layers for key in layer.keyframes})
        yield [
            shot.name,
            shapes.tolerance,
            measure_rendered_iou(shot, shapes, matte_source, temporary_directory / f"{shot.name}-mask"),
            len(shapes.layers),
            100 * point_count / frame_count,
            keyframe_count / frame_count,
            measure_sliding(shapes, matte_source),
            seconds / frame_count,
        ]


def run_benchmark(arguments: argparse.Namespace) -> None:
    header = [
        "shot",
        "tolerance",
        "IoU",
        "layers",
        "points per 100 frames",
        "keyframes per frame",
        "sliding",
        "seconds per frame",
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        rows = list(_measure_shots(arguments, Path(temporary_directory)))
    print_table(header, rows, mean=True)
