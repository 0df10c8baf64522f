"""Enabling and disabling the add-on, and the properties that it generates from the engine's tables."""

import os
import subprocess
import sys

# The add-on reads STYLES at import, so this runs in a new process that extends the table before enabling it.
FOURTH_STYLE_SCRIPT = '''
import sys
from dataclasses import dataclass
from importlib import import_module

import bpy

repository, extension = sys.argv[1:]
bpy.context.preferences.extensions.repos.new(name="Test", module="working_tree", custom_directory=repository)
style_table = import_module(f"{extension}.engine.styles.style_table")
declare_setting = import_module(f"{extension}.engine.core.setting_spec").declare_setting


@dataclass(frozen=True)
class Pencil(style_table.StyleSettings):
    """Hatched pencil lines."""

    style, hash_name = "pencil", "Pencil"

    hatch_density: float = declare_setting("hatching", 0.5, "Density of the hatching", limits=(0.0, 1.0))


existing_styles = [name.upper() for name in style_table.STYLES]
presets = {"light": Pencil(), "dense": Pencil(hatch_density=0.9)}
style_table.STYLES["pencil"] = style_table.Style(Pencil, load_renderer=None, presets=presets)
assert bpy.ops.preferences.addon_enable(module=extension) == {"FINISHED"}

bpy.ops.vidseg.add_node()
settings = bpy.context.scene.compositing_node_group.nodes.active.node_tree.vidseg
for owner in (settings.bl_rna, bpy.ops.vidseg.stylize.get_rna_type()):
    items = owner.properties["style"].enum_items
    assert [(item.value, item.identifier) for item in items] == list(enumerate([*existing_styles, "PENCIL"]))
    assert (items["PENCIL"].name, items["PENCIL"].description) == ("Pencil", "Hatched pencil lines")

get_style_settings = import_module(f"{extension}.vidseg_addon.node.settings").get_style_settings
settings.style = "PENCIL"
assert settings.pencil.hatching == 0.5
assert get_style_settings(settings) == presets["light"]
bpy.ops.vidseg.preset(name="dense")
assert get_style_settings(settings) == presets["dense"]
assert bpy.ops.preferences.addon_disable(module=extension) == {"FINISHED"}
'''


def test_addon_can_be_disabled_and_enabled_again(bpy, import_addon):
    module = import_addon("registration").EXTENSION_MODULE
    handler_count = len(bpy.app.handlers.load_pre)
    bpy.ops.preferences.addon_disable(module=module)
    assert not hasattr(bpy.types.MovieClip, "vidseg")
    assert len(bpy.app.handlers.load_pre) < handler_count
    bpy.ops.preferences.addon_enable(module=module)
    assert len(bpy.app.handlers.load_pre) == handler_count
    assert bpy.ops.vidseg.segment.get_rna_type().properties["directory"]


def test_style_appended_to_table_is_registered_and_offered(bpy, import_addon, tmp_path):
    repository = bpy.context.preferences.extensions.repos["Working Tree"].directory
    extension = import_addon("registration").EXTENSION_MODULE
    process = subprocess.run(
        [sys.executable, "-c", FOURTH_STYLE_SCRIPT, repository, extension],
        env=os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    output = process.stdout + process.stderr
    # Blender prints an exception from `unregister` instead of raising it.
    assert process.returncode == 0 and "Traceback" not in output, output
