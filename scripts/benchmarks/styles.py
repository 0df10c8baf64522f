"""Popping and CPU time of each style, against Blender's anisotropic Kuwahara node on the same frames."""

import argparse
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from vidseg import ShotFolder, open_plate
from vidseg.core.arrays import Flow, Mask, Rgb
from vidseg.media.image_files import write_rgb
from vidseg.motion.flow import compute_squared_length, warp_by_flow
from vidseg.styles.style_table import STYLES

from .common import Shot, add_shot_arguments, list_shots, print_table, run_vidseg

POPPING_THRESHOLD_LEVELS = 16  # A pixel pops if any channel changes by more than this along the flow.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--frames", type=int, default=20, help="the number of frames to use from each shot")
    parser.add_argument("--height", type=int, help="first scale the frames to this height in pixels")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the frames in this directory")


def compute_flows(images: Sequence[Rgb]) -> list[tuple[Flow, Mask]]:
    """Return each frame's forward flow, and the mask where the backward flow agrees within 1 pixel."""
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(0)
    flows = []
    for grey, next_grey in pairwise(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images):
        forward_flow, backward_flow = dis.calc(grey, next_grey, None), dis.calc(next_grey, grey, None)
        is_consistent = compute_squared_length(forward_flow + warp_by_flow(backward_flow, forward_flow)) < 1
        flows.append((forward_flow, is_consistent))
    return flows


def measure_popping(images: Sequence[Rgb], flows: Sequence[tuple[Flow, Mask]]) -> float:
    """Return the percentage of flow-consistent pixels that change by over `POPPING_THRESHOLD_LEVELS`."""
    fractions = []
    for (image, next_image), (flow, is_consistent) in zip(pairwise(images), flows, strict=True):
        change = cv2.absdiff(image, warp_by_flow(next_image, flow)).max(axis=2)
        fractions.append((change > POPPING_THRESHOLD_LEVELS)[is_consistent].mean())
    return 100 * float(np.mean(fractions))


def read_frames(clip: Path, frame_count: int | None = None) -> list[Rgb]:
    with open_plate(clip) as plate:
        return [plate.read(frame) for frame in plate.frames[:frame_count]]


def render_kuwahara(
    plate_directory: Path, output_directory: Path, size: tuple[int, int], frame_count: int
) -> float:
    """Render the anisotropic Kuwahara node with its default settings, and return the CPU seconds."""
    import bpy

    scene, tree = bpy.context.scene, bpy.data.node_groups.new("Kuwahara", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    image_node = tree.nodes.new("CompositorNodeImage")
    kuwahara_node = tree.nodes.new("CompositorNodeKuwahara")
    output_node = tree.nodes.new("NodeGroupOutput")
    image_node.image = bpy.data.images.load(str(plate_directory / "plate.0001.png"))
    image_node.image.source, image_node.frame_duration = "SEQUENCE", frame_count
    kuwahara_node.inputs["Type"].default_value = "Anisotropic"
    tree.links.new(image_node.outputs[0], kuwahara_node.inputs[0])
    tree.links.new(kuwahara_node.outputs[0], output_node.inputs[0])
    scene.compositing_node_group = tree
    scene.frame_end = frame_count
    scene.view_settings.view_transform = "Standard"
    render = scene.render
    render.resolution_x, render.resolution_y = size
    render.compositor_device = "CPU"
    render.dither_intensity = 0
    render.filepath = str(output_directory / "frame.")
    start_time = time.process_time()
    bpy.ops.render.render(animation=True)
    return time.process_time() - start_time


def _measure_shot(shot: Shot, arguments: argparse.Namespace, directory: Path) -> list[object]:
    images = read_frames(shot.clip, arguments.frames)
    if arguments.height:
        scale = arguments.height / len(images[0])
        images = [
            cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC) for image in images
        ]
    plate_directory, kuwahara_directory = directory / "plate", directory / "kuwahara"
    plate_directory.mkdir(parents=True)
    for frame, image in enumerate(images, 1):
        write_rgb(plate_directory / f"plate.{frame:04d}.png", image)
    flows = compute_flows(images)
    height, width = images[0].shape[:2]
    cpu_seconds = [render_kuwahara(plate_directory, kuwahara_directory, (width, height), len(images))]
    popping = [measure_popping(images, flows), measure_popping(read_frames(kuwahara_directory), flows)]
    for style in STYLES:
        usage = run_vidseg("stylize", plate_directory, "--out", directory / style, "--style", style)
        cpu_seconds.append(usage.cpu_seconds)
        stylized_images = read_frames(ShotFolder(directory / style).layer_path(style, 1))
        popping.append(measure_popping(stylized_images, flows))
    return [shot.name, *popping, *(seconds / len(images) for seconds in cpu_seconds)]


def run_benchmark(arguments: argparse.Namespace) -> None:
    names = ["Kuwahara", *STYLES]
    header = ["shot", *(f"{name} %" for name in ("source", *names)), *(f"{name} CPU s" for name in names)]
    shots = list_shots(arguments.directory, arguments.shots)
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = arguments.keep or Path(temporary_directory)
        rows = [_measure_shot(shot, arguments, output_directory / shot.name) for shot in shots]
    print_table(header, rows, mean=True)
