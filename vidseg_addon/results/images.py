"""Numbered files of a result directory as Blender image sequences, aligned with the clip's scene frames."""

from pathlib import Path

import bpy
from bpy.types import ID, Image, Node

from ...engine.storage.result_directory import ShotFolder
from ...engine.styles.layer_files import LayerSource
from .directories import link_image

LINEAR, NON_COLOUR = "Linear Rec.709", "Non-Color"
# The names of Blender's colour spaces in the ACES configurations, from the newest to the oldest.
COLORSPACE_ALIASES = {
    "sRGB": ("sRGB Encoded Rec.709 (sRGB)", "sRGB - Texture", "Utility - sRGB - Texture"),
    LINEAR: ("Linear Rec.709 (sRGB)", "Utility - Linear - sRGB"),
}


def load_sequence(owner: ID, path: Path, name: str, image: Image | None = None) -> Image:
    """Load the sequence that contains the file `path` into `image`, or into a new Image called `name`."""
    if image is None:
        image = bpy.data.images.new(name, 1, 1)
        image.source = "SEQUENCE"
    link_image(image, owner, path)
    image.reload()
    return image


def set_node_timing(node: Node, source_frames: range, first_scene_frame: int) -> None:
    """Make the Image node `node` display `source_frames`, starting at `first_scene_frame`."""
    node.frame_start = first_scene_frame
    node.frame_duration = len(source_frames)
    node.frame_offset = source_frames.start - 1
    node.use_auto_refresh = True


def load_stylized_sequence(
    owner: ID, results: ShotFolder, layer: str, path: Path, name: str, image: Image | None
) -> Image:
    """Like `load_sequence`, for the colour images of `layer`, in any OCIO configuration."""
    image = load_sequence(owner, path, name, image)
    colorspace = LINEAR if path.suffix == ".exr" else LayerSource.read_from(results, layer).png_colorspace
    settings = image.colorspace_settings
    if colorspace == NON_COLOUR:
        settings.is_data = True
        return image
    defined_names = settings.bl_rna.properties["name"].enum_items.keys()
    names = [name for name in (colorspace, *COLORSPACE_ALIASES.get(colorspace, ())) if name in defined_names]
    settings.name = names[0] if names else _detect_colorspace(path)
    return image


def _detect_colorspace(path: Path) -> str:
    """Return the colour space that Blender assigns to the file `path` from its tags and the file rules."""
    image = bpy.data.images.load(str(path))
    image.update()
    name = image.colorspace_settings.name
    bpy.data.images.remove(image)
    return name
