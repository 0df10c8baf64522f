"""Fixtures that enable the working tree as an extension in the real bpy. Example:

def test_segment_solves_every_frame(bpy, import_addon, annotated_shot):
    bpy.ops.vidseg.segment(clip=annotated_shot.clip.name)
    assert len(import_addon("results.status").get_status(annotated_shot.clip).solved) == 6
"""

import importlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from synthetic import make_shot

ROOT = Path(__file__).parents[2]
EXTENSION_MODULE = "bl_ext.working_tree.vidseg"


@pytest.fixture(scope="session")
def bpy_with_addon(tmp_path_factory):
    user_resources = tmp_path_factory.mktemp("blender")
    os.environ["BLENDER_USER_RESOURCES"] = str(user_resources)
    bpy = pytest.importorskip("bpy", reason="needs bpy, which exists for Python 3.13 only")
    repository = user_resources / "working_tree"
    repository.mkdir()
    (repository / "vidseg").symlink_to(ROOT, target_is_directory=True)
    bpy.context.preferences.extensions.repos.new(
        name="Working Tree", module="working_tree", custom_directory=str(repository)
    )
    bpy.context.preferences.system.use_online_access = True
    bpy.ops.preferences.addon_enable(module=EXTENSION_MODULE)
    yield bpy
    bpy.ops.preferences.addon_disable(module=EXTENSION_MODULE)


@pytest.fixture
def bpy(bpy_with_addon):
    """bpy with the add-on enabled and an empty, unsaved file."""
    bpy_with_addon.ops.wm.read_homefile(use_empty=True)
    return bpy_with_addon


@pytest.fixture(scope="session")
def import_addon(bpy_with_addon):
    """A function that imports "jobs.scheduler" from the add-on, or ".engine.core.errors" from its engine."""
    return lambda name: importlib.import_module(
        EXTENSION_MODULE + (name if name.startswith(".") else f".vidseg_addon.{name}")
    )


@pytest.fixture
def open_clip(bpy, tmp_path):
    """A function that writes `shot` as a sequence from frame `first` and returns its MovieClip."""

    def open_clip(shot, first=1, name="plate"):
        directory = shot.write_sequence(tmp_path / name, first_frame=first, name=name)
        return bpy.data.movieclips.load(str(directory / f"{name}.{first:04d}.png"))

    return open_clip


@pytest.fixture
def draw_stroke(bpy):
    """A function that adds a stroke as Blender's annotation tool does. `points` are from the top left."""

    def draw_stroke(clip, object_name, scene_frame, points):
        clip.annotation = clip.annotation or bpy.data.annotations.new("Annotations")
        layer = clip.annotation.layers.get(object_name) or clip.annotation.layers.new(object_name)
        existing_frames = {frame.frame_number: frame for frame in layer.frames}
        annotation_frame = existing_frames.get(scene_frame) or layer.frames.new(scene_frame)
        stroke = annotation_frame.strokes.new()
        stroke.display_mode = "2DSPACE"
        stroke.points.add(len(points))
        for point, (x, y) in zip(stroke.points, points, strict=True):
            point.co = (x, 1 - y, 0)

    return draw_stroke


@dataclass
class AnnotatedShot:
    shot: object
    clip: object


@pytest.fixture
def annotated_shot(open_clip, draw_stroke):
    """Files 1001-1006 on scene frames 1-6, with a stroke on the object "ball" on frame 3."""
    shot = make_shot(frame_count=6, speed=6)
    clip = open_clip(shot, first=1001)
    draw_stroke(clip, "ball", 3, shot.get_stroke_points(2))
    return AnnotatedShot(shot, clip)


@pytest.fixture
def render_frame(bpy, tmp_path):
    """A function that returns the compositor's output as (H, W, 4) linear float RGBA, top row first."""

    def render_frame(scene_frame, size):
        scene = bpy.context.scene
        scene.render.compositor_device = "CPU"
        scene.render.resolution_x, scene.render.resolution_y = size
        scene.render.resolution_percentage = 100
        scene.render.image_settings.file_format = "OPEN_EXR"
        scene.render.image_settings.color_mode = "RGBA"
        scene.render.filepath = str(tmp_path / "render.exr")
        scene.frame_set(scene_frame)
        bpy.ops.render.render(write_still=True)
        image = bpy.data.images.load(scene.render.filepath)
        pixels = np.empty(len(image.pixels), np.float32)
        image.pixels.foreach_get(pixels)
        bpy.data.images.remove(image)
        return pixels.reshape(size[1], size[0], 4)[::-1]

    return render_frame


@pytest.fixture
def link_output(bpy):
    """A function that links `source`, a socket or a new node's type, to the output and returns its node."""

    def link_output(source):
        scene = bpy.context.scene
        tree = scene.compositing_node_group or bpy.data.node_groups.new("Compositor", "CompositorNodeTree")
        scene.compositing_node_group = tree
        if "Group Output" not in tree.nodes:
            tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
            tree.nodes.new("NodeGroupOutput")
        socket = tree.nodes.new(source).outputs[0] if isinstance(source, str) else source
        tree.links.new(socket, tree.nodes["Group Output"].inputs[0])
        return socket.node

    return link_output
