"""Functions to run in a separate process, because Blender reads its colour configuration only at startup."""

import os
import sys
from pathlib import Path

import numpy as np


def start_blender(config_path):
    """Import bpy with the OCIO configuration `config_path`, or with Blender's own for None."""
    os.environ.pop("OCIO", None)
    if config_path:
        os.environ["OCIO"] = str(config_path)
    # A parent that has imported bpy passes on Blender's script paths, whose `bpy` shadows the real module.
    sys.path[:] = [path for path in sys.path if "bpy" not in Path(path).parts]
    import bpy

    bpy.utils.expose_bundled_modules()


def write_aces_config(path):
    import PyOpenColorIO

    Path(path).write_text(PyOpenColorIO.Config.CreateFromFile("ocio://studio-config-latest").serialize())


def _load_clip(path, colorspace=None):
    """Return a new scene that composites the clip at `path` at its own size, and that clip."""
    import bpy

    bpy.ops.wm.read_homefile(use_empty=True)
    scene, clip = bpy.context.scene, bpy.data.movieclips.load(str(path))
    scene.render.resolution_x, scene.render.resolution_y = clip.size
    scene.render.compositor_device = "CPU"
    if colorspace:
        clip.colorspace_settings.name = colorspace
    tree = scene.compositing_node_group = bpy.data.node_groups.new("Compositor", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    node = tree.nodes.new("CompositorNodeMovieClip")
    node.clip = clip
    tree.links.new(node.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    return scene, clip


def read_clip(path, scratch_path, colorspace=None, max_frame_count=12):
    """Return the clip's frame count, its colour space, the working space and its first frames.

    The frames are (H, W, 4) premultiplied RGBA in the working space, top row first.
    """
    import bpy

    scene, clip = _load_clip(path, colorspace)
    scene_frames = range(1, min(clip.frame_duration, max_frame_count) + 1)
    images = [_render_frame(scene, scene_frame, scratch_path) for scene_frame in scene_frames]
    return clip.frame_duration, clip.colorspace_settings.name, bpy.data.colorspace.working_space, images


def read_cryptomatte(path, scratch_path, object_name):
    """Return the (H, W) matte that a Cryptomatte node selects by `object_name` from the EXR at `path`."""
    import bpy

    scene, _ = _load_clip(path)
    tree = scene.compositing_node_group
    node = tree.nodes.new("CompositorNodeCryptomatteV2")
    node.source, node.image = "IMAGE", bpy.data.images.load(str(path))
    tree.links.new(node.outputs["Matte"], tree.nodes["Group Output"].inputs[0])
    node.matte_id = object_name
    return _render_frame(scene, 1, scratch_path)[..., 0]


def _render_frame(scene, scene_frame, scratch_path):
    import bpy

    settings = scene.render.image_settings
    settings.file_format, settings.color_mode, settings.color_depth = "OPEN_EXR", "RGBA", "32"
    scene.render.filepath = str(scratch_path)
    scene.frame_set(scene_frame)
    bpy.ops.render.render(write_still=True)
    image = bpy.data.images.load(scene.render.filepath)
    pixels = np.empty(len(image.pixels), np.float32)
    image.pixels.foreach_get(pixels)
    return pixels.reshape(image.size[1], image.size[0], 4)[::-1]


def convert_clip(source_path, directory, display="sRGB", container=None, codec=None, **image_settings):
    """Render the clip at `source_path` into `directory` as a movie or a still, and return the file's path."""
    import bpy

    scene, clip = _load_clip(source_path)
    scene.display_settings.display_device, scene.view_settings.view_transform = display, "Standard"
    scene.frame_end, scene.render.fps = clip.frame_duration, 25
    if container:
        scene.render.image_settings.media_type = "VIDEO"
        scene.render.ffmpeg.format, scene.render.ffmpeg.codec = container, codec
    for name, value in image_settings.items():
        setattr(scene.render.image_settings, name, value)
    scene.render.filepath = str(Path(directory, "plate"))
    bpy.ops.render.render(animation=bool(container), write_still=True)
    return next(Path(directory).iterdir())
