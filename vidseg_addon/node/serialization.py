"""Conversion of compositor nodes and render settings to values that can be hashed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
from bpy.types import ID, FCurve, Image, MovieClip, Node, NodeTree, Scene

from ...engine.styles.rendered_input import InputFile

# Workbench's render shading has no valid wireframe colour type, so reading that logs a warning.
IGNORED_PROPERTIES = ("rna_type", "wireframe_color_type")
# Layout, display and internal properties, which do not affect a node's output.
IGNORED_NODE_PROPERTIES = {
    *("inputs", "outputs", "internal_links", "select", "location", "location_absolute", "width", "height"),
    *("dimensions", "label", "hide", "color", "use_custom_color", "parent", "show_options", "show_preview"),
    *("show_texture", "frame_current", "use_auto_refresh", "panel_states"),
}
# Render settings that concern only the viewport, the hardware or the output files. All others are inputs.
IGNORED_SETTINGS_PATTERN = re.compile(
    r"preview|viewport|^taa_samples|taa_reproj|^simplify_(?!.*_render$)|simplify_normals|^active_|debug|bake"
    r"|thread|device|^denoiser$|use_gpu|^tile_size|auto_tile|cache|persistent|lock_interface|multiple_engines"
    r"|stamp|metadata|sequencer|use_compositing|^file|use_file|ffmpeg|image_settings|movie_format|dither|ppm"
    r"|placeholder|overwrite|save_output|views|export|^(rna_type|name|objects|depsgraph|layer_collection)$"
)
# The render settings that affect compositing, even without a 3D render.
COMPOSITOR_SETTINGS = (
    *("resolution_x", "resolution_y", "resolution_percentage", "pixel_aspect_x", "pixel_aspect_y"),
    *("fps", "fps_base", "frame_map_old", "frame_map_new", "compositor_precision"),
    *("compositor_denoise_final_quality", "use_border", "use_crop_to_border"),
    *("border_min_x", "border_min_y", "border_max_x", "border_max_y"),
)
ENGINE_SETTINGS = {"CYCLES": "cycles", "BLENDER_EEVEE": "eevee", "BLENDER_WORKBENCH": "display"}
MAX_NODE_DEPTH = 4  # Reaches the points of a curve mapping.
MAX_SETTINGS_DEPTH = 3  # Reaches EEVEE's ray tracing options.
LAYER_NODE_TYPES = ("IMAGE", "CRYPTOMATTE_V2", "R_LAYERS")
SELECTION_PROPERTIES = {"layer": "layer", "has_layers": "layer", "view": "view", "has_views": "view"}
TEXTURE_NODE_TYPES = ("TEX_IMAGE", "TEX_ENVIRONMENT")


class Serializer:
    """Returns JSON-compatible data that is independent of the current frame, and collects the `files`."""

    def __init__(self) -> None:
        self.files: list[InputFile] = []

    def serialize_node(self, node: Node) -> Any:
        return (
            self.serialize_value(node, MAX_NODE_DEPTH),
            [self.serialize_input(socket) for socket in node.inputs],
            [self.serialize_property(socket, "default_value") for socket in node.outputs],
        )

    def serialize_input(self, socket: Any) -> Any:
        links = [(link.from_node.name, link.from_socket.identifier, link.is_muted) for link in socket.links]
        return links or self.serialize_property(socket, "default_value")

    def serialize_compositor_settings(self, scene: Scene) -> Any:
        settings = [self.serialize_property(scene.render, name) for name in COMPOSITOR_SETTINGS]
        return settings, bpy.data.colorspace.working_space

    def serialize_render_settings(self, scene: Scene) -> Any:
        """Return the settings of a 3D render of `scene`. Its textures and libraries are added to `files`."""
        engine_name = ENGINE_SETTINGS.get(scene.render.engine, "")
        owners = [scene.render, *scene.view_layers, *filter(None, [getattr(scene, engine_name, None)])]
        settings = [
            self.serialize_property(owner, name, MAX_SETTINGS_DEPTH)
            for owner in owners
            for name in _list_properties(owner)
            if not IGNORED_SETTINGS_PATTERN.search(name)
        ]
        # With camera markers, the active camera changes with the frame.
        cameras = [(marker.frame, marker.camera) for marker in scene.timeline_markers if marker.camera]
        collections = [
            list(_iterate_collection_states(layer.layer_collection)) for layer in scene.view_layers
        ]
        data_blocks = [cameras or scene.camera, scene.world, *_iterate_textures(), *bpy.data.libraries]
        objects = [
            self.serialize_property(entry, "hide_render") if entry.animation_data else entry.hide_render
            for entry in scene.objects
        ]
        return settings, collections, objects, self.serialize_value(data_blocks, 0)

    def serialize_property(self, owner: Any, name: str, depth: int = 1) -> Any:
        """Return the value of the property `name`, or its animation if it has any."""
        if name not in owner.bl_rna.properties:
            return None
        if name in SELECTION_PROPERTIES and isinstance(owner, Node) and owner.type in LAYER_NODE_TYPES:
            selection = _read_selection(owner, SELECTION_PROPERTIES[name])
            return selection is not None if name.startswith("has_") else selection or ""
        if curves := self.find_curves(owner, name):
            return list(map(self._serialize_curve, curves))
        return self.serialize_value(getattr(owner, name), depth - 1)

    def serialize_value(self, value: Any, depth: int) -> Any:
        """Return `value` with nested structs expanded to `depth` levels."""
        if isinstance(value, ID):
            return self.serialize_data_block(value)
        if isinstance(value, bpy.types.bpy_struct):
            skipped = {*IGNORED_PROPERTIES, *(IGNORED_NODE_PROPERTIES if isinstance(value, Node) else ())}
            names = [name for name in _list_properties(value) if name not in skipped]
            return [self.serialize_property(value, name, depth) for name in names] if depth > 0 else None
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, set):
            return sorted(value)
        return [self.serialize_value(item, depth) for item in value]

    def serialize_data_block(self, data_block: ID) -> Any:
        if isinstance(data_block, NodeTree):
            return [self.serialize_node(node) for node in data_block.nodes]
        source = getattr(data_block, "source", "FILE")
        if packed_file := getattr(data_block, "packed_file", None):
            identity = data_block.name, packed_file.size
        elif getattr(data_block, "filepath", "") and source != "GENERATED":
            identity = source, len(self.files)
            self.files.append(InputFile(get_absolute_path(data_block), is_footage=source != "FILE"))
        else:
            identity = data_block.name, 0
        return identity, self.serialize_value(_list_decoding_settings(data_block), 1)

    def find_curves(self, owner: Any, name: str) -> list[FCurve]:
        """Return the keyframed curves and the drivers of the property `name`."""
        animation = getattr(owner.id_data, "animation_data", None)
        if not animation:
            return []
        layers = animation.action.layers if animation.action else ()
        channel_bags = (bag for layer in layers for strip in layer.strips for bag in strip.channelbags)
        curves = [*(curve for bag in channel_bags for curve in bag.fcurves), *animation.drivers]
        path = _get_data_path(owner, name) if curves else ""
        return [curve for curve in curves if curve.data_path == path]

    def _serialize_curve(self, curve: FCurve) -> Any:
        keyframes = [(*key.co, key.interpolation) for key in curve.keyframe_points]
        if not curve.driver:
            return keyframes
        targets = [target for variable in curve.driver.variables for target in variable.targets]
        return (
            keyframes,
            curve.driver.type,
            curve.driver.expression,
            list(map(self._serialize_target, targets)),
        )

    def _serialize_target(self, target: Any) -> Any:
        """Return the property that a driver reads, with its value unless that depends on the frame."""
        value = None
        if target.id and target.data_path and "frame" not in target.data_path:
            with suppress(ValueError):  # The path is invalid.
                value = target.id.path_resolve(target.data_path)
        is_static = target.id and not getattr(target.id, "animation_data", None)
        return (
            getattr(target.id, "name", ""),
            target.data_path,
            self.serialize_value(value, 0) if is_static else None,
        )


def get_absolute_path(data_block: ID) -> Path:
    path = bpy.path.abspath(getattr(data_block, "filepath", ""), library=data_block.library)
    return Path(os.path.normpath(Path(path).absolute()))


def _list_properties(owner: Any) -> list[str]:
    return [definition.identifier for definition in owner.bl_rna.properties]


def _list_decoding_settings(data_block: ID) -> list[Any]:
    """Return what, apart from its files, determines the pixels that the compositor gets from `data_block`."""
    if isinstance(data_block, MovieClip):
        timing = [data_block.frame_start, data_block.frame_offset]
        return [data_block.colorspace_settings.name, *timing, data_block.tracking.camera]
    if isinstance(data_block, Image):
        settings = [data_block.colorspace_settings.name, data_block.alpha_mode, data_block.is_dirty]
        if data_block.source == "GENERATED":
            settings += [data_block.generated_type, data_block.generated_color, data_block.size]
        return settings
    return []


def _read_selection(node: Node, name: str) -> str | None:
    """Return the "layer" or "view" that `node` selects, or None if there is none to select.

    Blender lists an image's layers only while its pixels are loaded, and logs a warning if the property is
    read at other times. So the node keeps the last value in a custom property.
    """
    if node.type == "R_LAYERS":
        return node.layer if node.scene else None
    key = f"vidseg_{name}"
    if node.image and node.image.type == "MULTILAYER" and "vidseg_layer" not in node:
        tuple(node.image.size)  # Loads the image.
    if getattr(node, f"has_{name}s") and node.get(key) != getattr(node, name):
        node[key] = getattr(node, name)
    return node.get(key)


def _iterate_collection_states(layer_collection: Any) -> Iterator[Any]:
    """Yield the render visibility of `layer_collection` and of those within it."""
    flags = layer_collection.exclude, layer_collection.holdout, layer_collection.indirect_only
    yield *flags, layer_collection.collection.hide_render
    for child in layer_collection.children:
        yield from _iterate_collection_states(child)


def _iterate_textures() -> Iterator[Image]:
    owners = (*bpy.data.materials, *bpy.data.worlds, *bpy.data.lights)
    trees = [owner.node_tree for owner in owners if owner.users and owner.node_tree]
    trees += [tree for tree in bpy.data.node_groups if tree.type == "SHADER" and tree.users]
    for tree in trees:
        yield from (node.image for node in tree.nodes if node.type in TEXTURE_NODE_TYPES and node.image)


def _get_data_path(owner: Any, name: str) -> str:
    try:
        return owner.path_from_id(name)
    except ValueError:  # A property without a data path cannot be animated.
        return ""
