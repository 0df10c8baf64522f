"""The add-on's preferences: the engine's interpreter, device, cache size and model directory."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import StringProperty
from bpy.types import AddonPreferences, Context

from ..engine.core.settings import Resources
from .registration import EXTENSION_MODULE
from .setting_properties import create_properties, read_settings


class Preferences(AddonPreferences):
    bl_idname = EXTENSION_MODULE

    model_folder: StringProperty(
        name="Model Folder",
        description="Directory that contains the tracking model's weights. Leave empty to download them once",
        subtype="DIR_PATH",
    )
    python: StringProperty(
        name="Outside Python",
        description="Python interpreter with vidseg installed, which runs the engine instead of Blender's. "
        "Required for CUDA and for a Linux distribution's build of Blender",
        subtype="FILE_PATH",
    )

    def draw(self, context: Context) -> None:
        layout = self.layout
        layout.use_property_split = True
        for name in ("model_folder", "device", "python"):
            layout.prop(self, name)
        layout.prop(self, "cache_mb", text="Cache Size (MB)")
        row = layout.row()
        row.operator("vidseg.download_model", icon="IMPORT")
        row.operator("vidseg.copy_diagnostics", icon="COPYDOWN")


Preferences.__annotations__ |= create_properties(Resources)


def get_preferences() -> Any:
    return bpy.context.preferences.addons[EXTENSION_MODULE].preferences


def resolve_path(text: str) -> Path:
    """Return the absolute path for user input `text`, which can have `//`, `~` or enclosing quotes."""
    return Path(bpy.path.abspath(text.strip().strip('"'))).expanduser().absolute()


def get_resources() -> Resources:
    preferences = get_preferences()
    return read_settings(
        preferences,
        Resources,
        model_folder=resolve_path(preferences.model_folder) if preferences.model_folder else None,
        download=bpy.app.online_access,
    )
