"""The properties that a .blend file stores as `clip.vidseg`. Strokes are in the clip's annotation."""

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    IntProperty,
    IntVectorProperty,
    PointerProperty,
    StringProperty,
)
from bpy.types import Context, Mask, PropertyGroup

from ...engine.core.settings import EdgeSettings, TrackSettings
from ...engine.exports.format_table import FORMATS
from ...engine.splines.shapes import TOLERANCE_RANGE_PIXELS
from ..setting_properties import create_properties

DATA_VERSION = 2  # Of these properties, and of the encoding in a stroke's z coordinate (annotations.py).
RELATIVE_PATH_OPTIONS = {"PATH_SUPPORTS_BLEND_RELATIVE"}


class VidSegMaskKey(PropertyGroup):
    """A snapshot of a Mask on one source frame, taken when the user made it a key."""

    frame: IntProperty()
    png: StringProperty(description="Base64-encoded PNG image")


def _inherit_edge_settings(entry: PropertyGroup, context: Context) -> None:
    """Start the object's own edge settings from the shot's, except those that it has had before."""
    for spec in EdgeSettings.get_specs().values():
        if entry.use_own_edges and not entry.is_property_set(spec.option):
            setattr(entry, spec.option, getattr(entry.id_data.vidseg, spec.option))


class VidSegObject(PropertyGroup):
    """The settings that an annotation layer cannot store. `name` is the name of the layer."""

    uid: StringProperty(description="Object id, which is stable across renames")
    mark: StringProperty(description="Checksum of the first stroke, which identifies a renamed layer")
    use: BoolProperty(
        name="Use",
        description="Use this layer's strokes for segmentation. Disable for plain annotations",
        default=True,
        options=set(),
    )
    independent: BoolProperty(
        name="Independent",
        description="Allow this object to overlap other objects, such as a face on a person",
        options=set(),
    )
    use_own_edges: BoolProperty(
        name="Own Settings",
        description="Give this object its own edge settings, instead of the shot's",
        options=set(),
        update=_inherit_edge_settings,
    )
    mask_keys: CollectionProperty(type=VidSegMaskKey)
    garbage_mask: PointerProperty(
        type=Mask, name="Garbage", description="Mask whose area is removed from this object's mattes"
    )
    holdout_mask: PointerProperty(
        type=Mask, name="Holdout", description="Mask whose area is added to this object's mattes"
    )
    shape_hash: StringProperty(description="Hash of the garbage and holdout Masks on all frames")


def _set_auto_tolerance(settings: PropertyGroup, is_automatic: bool) -> None:
    settings.tolerance = 0 if is_automatic else settings.mask_tolerance


class VidSegShot(PropertyGroup):
    version: IntProperty(
        default=0, description="Version of the stored data; 0 until VidSeg is used on the clip"
    )
    objects: CollectionProperty(type=VidSegObject)
    order: StringProperty(description="The strokes and mask keys in order of drawing, as a JSON list")
    version_1_order: StringProperty(description="Hash of the order that was derived for a clip of version 1")
    locked: StringProperty(
        description="Source frames that the first release locked, as a JSON list of [first, last] pairs"
    )
    anchor: IntProperty(description="Scene frame at which the clip started when the strokes were drawn")
    anchor_frames: IntVectorProperty(
        size=2, description="First and stop file number of the sequence at that time"
    )
    directory: StringProperty(
        name="Results",
        description="Result directory. Leave empty to create one next to the .blend file",
        subtype="DIR_PATH",
        options=RELATIVE_PATH_OPTIONS,
    )
    own_directory: StringProperty(
        description="Equals `directory` if VidSeg chose it, in which case Save As copies it"
    )
    tolerance: FloatProperty(description="The Mask's tolerance in pixels, or 0 for Auto", min=0, max=100)
    fitted_tolerance: FloatProperty(description="The tolerance of the last Mask, or 0 before the first")
    mask_tolerance: FloatProperty(
        name="Tolerance",
        description="Maximum distance from the Mask to the matte's edge, in pixels of the footage",
        min=TOLERANCE_RANGE_PIXELS[0],
        max=TOLERANCE_RANGE_PIXELS[1],
        soft_max=10,
        subtype="PIXEL",
        options=set(),
        get=lambda settings: settings.tolerance or settings.fitted_tolerance or 1.0,
        set=lambda settings, value: setattr(settings, "tolerance", value),
    )
    use_auto_tolerance: BoolProperty(
        name="Auto",
        description="Derive the tolerance from the object's thickness",
        options=set(),
        get=lambda settings: not settings.tolerance,
        set=_set_auto_tolerance,
    )
    export_format: EnumProperty(
        name="Format",
        items=[
            (name.upper(), entry.label, entry.description, index)
            for index, (name, entry) in enumerate(FORMATS.items())
        ],
        default="PNG16",
        options=set(),
    )
    export_path: StringProperty(
        name="To",
        description="Export path. Leave empty to export into the result directory",
        subtype="FILE_PATH",
        options=RELATIVE_PATH_OPTIONS,
    )


VidSegObject.__annotations__ |= create_properties(EdgeSettings)
VidSegShot.__annotations__ |= create_properties(TrackSettings) | create_properties(EdgeSettings)


def register() -> None:
    bpy.types.MovieClip.vidseg = PointerProperty(type=VidSegShot)


def unregister() -> None:
    del bpy.types.MovieClip.vidseg
