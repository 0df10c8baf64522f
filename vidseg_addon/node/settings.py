"""The settings of a Stylize node, stored on its node group and generated from the engine's declarations."""

from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty
from bpy.types import Context, MovieClip, PropertyGroup

from ...engine.regions.settings import RegionSettings
from ...engine.styles.settings import StyleSettings
from ...engine.styles.style_table import STYLES
from ..clip import object_layers
from ..setting_properties import create_properties, read_settings

STYLE_ITEMS = [
    (name.upper(), name.title(), (style.settings_class.__doc__ or "").rstrip("."), index)
    for index, (name, style) in enumerate(STYLES.items())
]


def _search_object_names(self: PropertyGroup, context: Context, text: str) -> list[str]:
    clip = self.id_data.vidseg.clip
    if not clip:
        return []
    layers = object_layers.get_enabled_layers(clip)
    return ["background", *(layer.info for layer in layers if not object_layers.is_background(layer))]


def _create_property_group(settings_class: Any) -> Any:
    annotations = create_properties(settings_class, uppercase=False, search=_search_object_names)
    return type(
        f"VidSeg{settings_class.hash_name}",
        (PropertyGroup,),
        {"__annotations__": annotations, "__module__": __name__},
    )


VidSegRegionSettings = _create_property_group(RegionSettings)
STYLE_GROUPS = {name: _create_property_group(style.settings_class) for name, style in STYLES.items()}


def _disable_merge_layer(self: "VidSegNode", context: Context) -> None:
    """Exclude the merge layer from segmentation: its strokes merge regions and are not an object."""
    if self.clip:
        object_layers.sync_object_table(self.clip)
        if entry := self.clip.vidseg.objects.get(self.merge_layer):
            entry.use = False


class VidSegNode(PropertyGroup):
    uid: StringProperty(description="Id in the names of the node's files; empty on other node groups")
    source: EnumProperty(
        name="Source",
        items=[
            (
                "CLIP",
                "Clip",
                "Read the clip's files if the Image input is unlinked or linked to that clip",
                0,
            ),
            ("INPUT", "Input", "Render a linked Image input to files, even if it is the node's clip", 1),
        ],
        options=set(),
    )
    clip: PointerProperty(name="Clip", type=MovieClip)
    merge_layer: StringProperty(
        name="Merge",
        description="Annotation layer of the clip. Each of its strokes merges the regions that it crosses",
        update=_disable_merge_layer,
    )
    style: EnumProperty(name="Style", items=STYLE_ITEMS, options=set())
    regions: PointerProperty(type=VidSegRegionSettings)
    baked: StringProperty(description="Empty until the node is baked")
    rendered: StringProperty(description="Id of the last render of the Image input")
    version: IntProperty(description="Version of the node's stored data", default=1)
    scene_edited: BoolProperty(description="Whether the 3D scene has changed since the input was rendered")
    directory: StringProperty(description="Result directory of a node without a clip")
    own_directory: StringProperty()


def get_style_settings(node_settings: VidSegNode) -> StyleSettings:
    style = node_settings.style.lower()
    return read_settings(getattr(node_settings, style), STYLES[style].settings_class)


def get_region_settings(node_settings: VidSegNode) -> RegionSettings:
    return read_settings(node_settings.regions, RegionSettings)


def apply_preset(node_settings: VidSegNode, preset_name: str) -> None:
    """Copy the values of a preset of the node's style, except `only` and `seed`."""
    style = node_settings.style.lower()
    preset = STYLES[style].presets[preset_name]
    for field_name, spec in preset.get_specs().items():
        if spec.option not in ("only", "seed"):
            setattr(getattr(node_settings, style), spec.option, getattr(preset, field_name))


def register() -> None:
    for name, property_group in STYLE_GROUPS.items():
        bpy.utils.register_class(property_group)
        setattr(VidSegNode, name, PointerProperty(type=property_group))
    bpy.types.CompositorNodeTree.vidseg = PointerProperty(type=VidSegNode)


def unregister() -> None:
    del bpy.types.CompositorNodeTree.vidseg
    for name, property_group in STYLE_GROUPS.items():
        delattr(VidSegNode, name)
        bpy.utils.unregister_class(property_group)
