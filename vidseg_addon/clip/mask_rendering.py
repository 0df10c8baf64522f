"""Rendering of a Blender Mask to a grey image of a clip's plate."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import bpy
import imbuf
import numpy as np
from bpy.types import Mask, MovieClip, Scene

from ...engine.worker.data_windows import DataWindow
from .clip_info import get_clip_info, get_pixel_aspect, get_plate_size

TEMPORARY_NAME = ".VidSeg Mask"


@contextmanager
def create_temporary_scene() -> Iterator[Scene]:
    """Yield an empty scene. Unless a window displays it, its frame changes modify no original data."""
    scene = bpy.data.scenes.new(TEMPORARY_NAME)
    try:
        yield scene
    finally:
        bpy.data.scenes.remove(scene)


def render_mask(clip: MovieClip, mask: Mask, source_frame: int) -> bytes:
    """Return a PNG of `mask` as Blender renders it on `source_frame`, with its holes, feather and parents."""
    clip_info, path = get_clip_info(clip), Path(bpy.app.tempdir, "vidseg-mask.png")
    window = clip_info.find_data_window(source_frame)
    with ExitStack() as cleanup:
        tree = bpy.data.node_groups.new(TEMPORARY_NAME, "CompositorNodeTree")
        cleanup.callback(bpy.data.node_groups.remove, tree)
        scene = cleanup.enter_context(create_temporary_scene())
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        node = tree.nodes.new("CompositorNodeMask")
        node.mask = mask
        tree.links.new(node.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
        size = (window.width, window.height) if window else get_plate_size(clip)
        _configure_render(scene, size, get_pixel_aspect(clip), path)
        scene.frame_set(clip_info.get_scene_frame(source_frame))
        scene.compositing_node_group = tree
        # Blender renders the frame of the context's scene, and leaves Masks and Clip Editors on it.
        cleanup.callback(_restore_frame)
        with bpy.context.temp_override(scene=scene, view_layer=scene.view_layers[0]):
            bpy.ops.render.render(write_still=True)
    if window:
        _move_to_plate(path, window)
    return path.read_bytes()


def _restore_frame() -> None:
    scene = bpy.context.scene
    scene.frame_set(scene.frame_current, subframe=scene.frame_subframe)
    for window in bpy.context.window_manager.windows:
        for area in (area for area in window.screen.areas if area.type == "CLIP_EDITOR"):
            area.spaces.active.clip_user.frame_current = window.scene.frame_current


def _configure_render(scene: Scene, size: tuple[int, int], pixel_aspect: float, path: Path) -> None:
    scene.view_settings.view_transform = "Raw"
    render = scene.render
    render.engine, render.compositor_device, render.dither_intensity = "BLENDER_WORKBENCH", "CPU", 0
    render.resolution_x, render.resolution_y, render.resolution_percentage = *size, 100
    render.pixel_aspect_x, render.pixel_aspect_y = max(pixel_aspect, 1), max(1 / pixel_aspect, 1)
    render.image_settings.file_format, render.image_settings.color_mode = "PNG", "BW"
    render.image_settings.compression = 90
    render.filepath = str(path)
    # Without metadata, such as the date, equal images have equal files and so equal input hashes.
    for definition in render.bl_rna.properties:
        if definition.identifier.startswith("use_stamp"):
            setattr(render, definition.identifier, False)


def _move_to_plate(path: Path, window: DataWindow) -> None:
    """Replace the image `path`, which covers `window`, by one that covers the plate."""
    image, plate_image = imbuf.load(str(path)), imbuf.new((window.plate_width, window.plate_height), planes=8)
    with image.with_buffer() as pixels, plate_image.with_buffer(write=True) as plate_pixels:
        rows, columns = np.arange(window.plate_height) - window.y, np.arange(window.plate_width) - window.x
        padded = np.pad(np.asarray(pixels)[::-1, :, :1], ((1, 1), (1, 1), (0, 0)))
        indices = np.ix_(rows.clip(-1, window.height) + 1, columns.clip(-1, window.width) + 1)
        np.asarray(plate_pixels)[::-1, :, :3] = padded[indices]
    plate_image.file_type = "PNG"
    imbuf.write(plate_image, filepath=str(path))
