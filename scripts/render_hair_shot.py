"""Render a figure with hair, motion blur and defocus over a moving photograph, and its true alpha.

Requires bpy. Each photograph gives one shot for `python scripts/benchmark.py hair`: a directory with its
name that contains `frames/` and `truth/`.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import bpy
import cv2
import numpy as np
import OpenImageIO as oiio
from example.modelling import MeshBuilder, add_object, create_material, generate_noise, mix_colours
from numpy.typing import NDArray
from vidseg.core.geometry import Size, get_size, resize_image
from vidseg.media.colour import convert_to_float, convert_to_integer, decode_srgb, encode_srgb
from vidseg.media.image_files import write_grey, write_rgb

FRAMES = range(1, 11)
SAMPLE_COUNT = 32
HEAD_RADII_METRES = np.array([0.085, 0.095, 0.11])
HAIR_COLOURS = "38200f", "a8763e"
LOCK_COUNT = 150
STRANDS_PER_LOCK = 40
STRAY_STRAND_COUNT = 500
STRAND_POINT_COUNT = 10
STRAND_RADIUS_METRES = 0.00022
SHOULDER_POSITION = 0.19, 0.0, -0.24  # The origin is the centre of the head.
PAN_WIDTH_FRACTION = 0.006  # The photograph's motion per frame.
GRAIN_STD = 1.5 / 255


def grow_strands(rng: np.random.Generator, strand_count: int, curl: float) -> NDArray:
    """Return (N, `STRAND_POINT_COUNT`, 3) strands that leave the scalp, bend down and deviate by `curl`."""
    normals = rng.standard_normal((8 * strand_count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    normals = normals[normals[:, 1] + normals[:, 2] > 0][:strand_count]
    step_lengths = rng.uniform(0.012, 0.028, (strand_count, 1))
    points, directions = [normals * HEAD_RADII_METRES], normals * (1, 1, 0.3)
    for _ in range(STRAND_POINT_COUNT - 1):
        directions = directions + curl * rng.standard_normal(directions.shape) + (0, 0.03, -0.3)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        tips = points[-1] + step_lengths * directions
        head_distances = np.linalg.norm(tips / (1.08 * HEAD_RADII_METRES), axis=1, keepdims=True)
        points.append(tips / np.minimum(head_distances, 1))
    return np.stack(points, axis=1)


def create_hair_material() -> Any:
    """Return an unlit material, which renders several times faster, with a colour for each strand."""
    material = bpy.data.materials.new("hair")
    material.cycles.emission_sampling = "NONE"
    tree = material.node_tree
    attribute = tree.nodes.new("ShaderNodeAttribute")
    attribute.attribute_name = "colour"
    tree.links.new(attribute.outputs["Color"], tree.nodes["Material Output"].inputs[0])
    return material


def create_hair(rng: np.random.Generator) -> Any:
    locks = grow_strands(rng, LOCK_COUNT, 0.18).repeat(STRANDS_PER_LOCK, axis=0)
    locks += 0.005 * rng.standard_normal((len(locks), 1, 3))
    locks += np.cumsum(0.0016 * rng.standard_normal(locks.shape), axis=1)
    strands = np.concatenate([locks, grow_strands(rng, STRAY_STRAND_COUNT, 0.4)])
    curves = bpy.data.hair_curves.new("hair")
    curves.add_curves([STRAND_POINT_COUNT] * len(strands))
    curves.attributes["position"].data.foreach_set("vector", strands.ravel())
    radii = np.tile(STRAND_RADIUS_METRES * np.linspace(1.3, 0.4, STRAND_POINT_COUNT), len(strands))
    curves.attributes.new("radius", "FLOAT", "POINT").data.foreach_set("value", radii)
    highlights = 0.4 + 0.3 * np.sin(strands @ (20, 30, 45)) + 0.25 * rng.standard_normal((len(strands), 1))
    colours = mix_colours(*HAIR_COLOURS, highlights)
    curves.attributes.new("colour", "FLOAT_VECTOR", "POINT").data.foreach_set("vector", colours.ravel())
    curves.materials.append(create_hair_material())
    return curves


def add_figure() -> None:
    """Add a figure that drifts sideways, turns its head and waves an arm."""
    rng = np.random.default_rng(0)
    skin = create_material("d9a183", gloss=0.3)
    cloth = create_material(
        mix_colours("35507e", "7f93b8", generate_noise(rng, (128, 128), (8, 8)) / 2 + 0.4)
    )
    head_builder, body_builder, arm_builder = MeshBuilder(), MeshBuilder(), MeshBuilder()
    head_builder.add_ellipsoid(skin, (0, 0, 0), tuple(HEAD_RADII_METRES))
    head_builder.add_ellipsoid(skin, (0, -0.095, -0.02), (0.014, 0.02, 0.025))
    for x in (-0.033, 0.033):
        head_builder.add_ellipsoid(create_material("2a1c14", gloss=0.8), (x, -0.082, 0.01), 0.011)
    body_builder.add_cylinder(skin, (0, 0, -0.05), (0, 0, -0.22), 0.042)
    body_builder.add_ellipsoid(cloth, (0, 0, -0.45), (0.2, 0.11, 0.29))
    body_builder.add_tube(cloth, [(-0.26, 0, -0.6), (-0.19, 0, -0.24), SHOULDER_POSITION], 0.055)
    arm_builder.add_tube(cloth, [(0, 0, 0), (0.15, -0.1, -0.02)], 0.045)
    arm_builder.add_tube(skin, [(0.15, -0.1, -0.02), (0.19, -0.25, 0.14)], 0.03)
    for x in (0.15, 0.18, 0.21, 0.24):
        arm_builder.add_tube(skin, [(0.19, -0.25, 0.15), (x, -0.27, 0.23)], 0.009)
    body, head = add_object(body_builder.build_mesh()), add_object(head_builder.build_mesh())
    arm, hair = add_object(arm_builder.build_mesh(), SHOULDER_POSITION), add_object(create_hair(rng))
    head.parent, arm.parent, hair.parent = body, body, head
    hair.visible_shadow = hair.visible_diffuse = hair.visible_glossy = False
    for frame in range(FRAMES.start - 1, FRAMES.stop + 1):
        time = frame - FRAMES.start
        body.location.x = -0.004 * time
        head.rotation_euler = 0, 0.12 * np.sin(0.3 * time), 0.03 * time
        arm.rotation_euler.y = 0.35 * np.sin(0.45 * time)
        body.keyframe_insert("location", frame=frame)
        head.keyframe_insert("rotation_euler", frame=frame)
        arm.keyframe_insert("rotation_euler", frame=frame)


def create_scene(size: Size) -> Any:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    add_figure()
    camera = bpy.data.cameras.new("camera")
    camera.lens, camera.dof.use_dof, camera.dof.focus_distance, camera.dof.aperture_fstop = 50, True, 1.6, 2.8
    scene.camera = add_object(camera, (0, -1.6, -0.12))
    scene.camera.rotation_euler.x = np.pi / 2
    sun = add_object(bpy.data.lights.new("sun", "SUN"))
    sun.data.energy, sun.rotation_euler = 2.5, (0.9, -0.5, 0)
    scene.world = bpy.data.worlds.new("world")
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = 0.6, 0.65, 0.7, 1
    render, cycles = scene.render, scene.cycles
    render.engine, render.film_transparent, render.use_motion_blur = "CYCLES", True, True
    render.resolution_x, render.resolution_y = size
    render.image_settings.file_format = "OPEN_EXR"
    cycles.samples, cycles.max_bounces = SAMPLE_COUNT, 0
    cycles.use_adaptive_sampling = cycles.use_denoising = False
    return scene


def render_figure(scene: Any, frame: int) -> NDArray:
    """Return the (H, W, 4) premultiplied scene-linear image of `frame`."""
    scene.frame_set(frame)
    with tempfile.TemporaryDirectory() as directory:
        scene.render.filepath = str(Path(directory, "frame.exr"))
        bpy.ops.render.render(write_still=True)
        return np.asarray(oiio.ImageBuf(scene.render.filepath).get_pixels())


def pan_photograph(photograph: NDArray, size: Size, frame: int) -> NDArray:
    zoom = 1 + PAN_WIDTH_FRACTION * FRAMES.stop
    enlarged = resize_image(photograph, (round(zoom * size[0]), round(zoom * size[1])))
    translation = np.array([[1, 0, -PAN_WIDTH_FRACTION * size[0] * frame], [0, 1, -0.4 * frame]])
    return cv2.warpAffine(enlarged, translation, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def write_frame(directory: Path, frame: int, figure: NDArray, photograph: NDArray) -> None:
    """Write the composite of `figure` over the scene-linear `photograph`, with grain, and its alpha."""
    alpha = figure[..., 3].copy()
    background = pan_photograph(photograph, get_size(figure), frame)
    image = encode_srgb(figure[..., :3] + (1 - alpha[..., None]) * background)
    image += GRAIN_STD * np.random.default_rng(frame).standard_normal(image.shape, np.float32)
    for name, write_image, pixels in ("frames", write_rgb, image), ("truth", write_grey, alpha):
        (directory / name).mkdir(parents=True, exist_ok=True)
        write_image(directory / name / f"{frame:04d}.png", convert_to_integer(pixels, np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, nargs="+", help="the backgrounds, as 8-bit sRGB images")
    parser.add_argument("--out", type=Path, required=True, help="the output directory")
    parser.add_argument("--height", type=int, default=540, help="in pixels; the aspect ratio is 16:9")
    arguments = parser.parse_args()
    photographs = {}
    for path in arguments.photographs:
        if (photograph := cv2.imread(path, cv2.IMREAD_COLOR_RGB)) is None:
            parser.error(f"{path} is not a readable image")
        photographs[arguments.out / path.stem] = decode_srgb(convert_to_float(photograph))
    scene = create_scene((arguments.height * 16 // 9, arguments.height))
    for frame in FRAMES:
        figure = render_figure(scene, frame)
        for directory, photograph in photographs.items():
            write_frame(directory, frame, figure, photograph)


if __name__ == "__main__":
    main()
