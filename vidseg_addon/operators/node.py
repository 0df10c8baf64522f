"""Operators that add, preview and bake the Stylize node, and that stylize a clip from a script."""

from contextlib import suppress
from functools import partial
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, StringProperty
from bpy.types import Context, Event, Node, Operator

from ...engine.core.errors import Cancelled, InputError, VidSegError
from ...engine.core.setting_spec import check_choice
from ...engine.storage.result_directory import ShotFolder
from ...engine.styles.layer_files import find_image_output, get_output_path
from ...engine.styles.settings import StyleSettings
from ...engine.styles.style_table import STYLES
from ...engine.worker.messages import Operation
from ..clip.clip_info import create_clip_property, find_clip, find_clip_by_uid, get_clip_info
from ..clip.properties import RELATIVE_PATH_OPTIONS
from ..jobs import scheduler
from ..node import bake, group
from ..node.settings import STYLE_ITEMS, apply_preset
from ..preferences import get_resources
from ..results.directories import OWNER_KEY, ensure_result_directory
from ..results.images import load_stylized_sequence

STYLE_KEY = "vidseg_style"  # Custom property of an Image: the name of its style.
FORCE_DESCRIPTION = "Recompute every frame, even if it is current"


def find_node(context: Context, name: str = "") -> Node:
    """Return the Stylize node called `name`; by default the active one or the only one."""
    nodes = [node for node in group.iterate_nodes() if name in ("", node.name)]
    active_node = getattr(context, "active_node", None)
    if active_node in nodes:
        return active_node
    if len(nodes) != 1:
        node_names = [node.name for node in group.iterate_nodes()]
        raise InputError(f"no single VidSeg Stylize node matches node={name!r}: use one of {node_names}")
    return nodes[0]


class VIDSEG_OT_add_node(Operator):
    """Stylize footage or a render as a cartoon, a watercolour or brush strokes, without flicker"""

    bl_idname = "vidseg.add_node"
    bl_label = group.GROUP_NAME
    bl_options = {"UNDO"}

    clip: create_clip_property()

    def execute(self, context: Context) -> set[str]:
        scene = context.scene
        tree = getattr(context.space_data, "edit_tree", None) or scene.compositing_node_group
        if tree is None:
            tree = bpy.data.node_groups.new("Compositor Nodes", "CompositorNodeTree")
            scene.compositing_node_group = tree
        for other_node in tree.nodes:
            other_node.select = False
        node = tree.nodes.active = tree.nodes.new("CompositorNodeGroup")
        node.node_tree, node.name, node.show_options = group.create_group(), group.GROUP_NAME, False
        node.width, node.location = 200, getattr(context.space_data, "cursor_location", (0, 0))
        with suppress(InputError):
            node.node_tree.vidseg.clip = find_clip(context, self.clip)
        group.sync_source(node)
        return {"FINISHED"}

    def invoke(self, context: Context, event: Event) -> set[str]:
        context.space_data.cursor_location_from_region(event.mouse_region_x, event.mouse_region_y)
        self.execute(context)
        context.space_data.show_region_ui = True
        bpy.ops.node.translate_attach_remove_on_cancel("INVOKE_DEFAULT")
        return {"FINISHED"}


class _NodeOperator(Operator):
    """The base class of operators that call `bake_node`."""

    node: StringProperty(
        name="Node",
        description="Name of the node. Defaults to the active node",
        options={"SKIP_SAVE", "HIDDEN"},
    )

    def get_options(self) -> bake.BakeOptions:
        raise NotImplementedError

    def get_scene_frames(self, context: Context) -> range | None:
        """Return the frames to stylize, or None for the scene's frame range or preview range."""
        return None

    def invoke(self, context: Context, event: Event) -> set[str]:
        return self.execute(context)

    def execute(self, context: Context) -> set[str]:
        background = self.options.is_invoke and not bpy.app.background
        try:
            node = find_node(context, self.node)
            bake.bake_node(node, self.get_options(), self.get_scene_frames(context), background)
        except Cancelled:
            return {"CANCELLED"}
        except (VidSegError, OSError) as error:
            self.report({"ERROR"}, scheduler.format_error(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class VIDSEG_OT_bake(_NodeOperator):
    """Stylize the scene's frame range or preview range. Only stale frames are recomputed"""

    bl_idname = "vidseg.bake"
    bl_label = "Bake"

    force: BoolProperty(name="Force", description=FORCE_DESCRIPTION, options={"SKIP_SAVE"})

    @classmethod
    def description(cls, context: Context, properties: Any) -> str:
        return FORCE_DESCRIPTION if properties.force else ""

    def get_options(self) -> bake.BakeOptions:
        return bake.BakeOptions(force=self.force)


class VIDSEG_OT_preview(_NodeOperator):
    """Stylize only the current frame. The preview then follows the settings"""

    bl_idname = "vidseg.preview"
    bl_label = "Preview Frame"

    def get_options(self) -> bake.BakeOptions:
        return bake.BakeOptions(preview=True)

    def get_scene_frames(self, context: Context) -> range:
        return range(context.scene.frame_current, context.scene.frame_current + 1)


class VIDSEG_OT_make_grease_pencil(_NodeOperator):
    """Bake, and create a Grease Pencil object of the brush strokes in front of the camera"""

    bl_idname = "vidseg.make_grease_pencil"
    bl_label = "Make Grease Pencil"

    def get_options(self) -> bake.BakeOptions:
        return bake.BakeOptions(grease_pencil=True)


class VIDSEG_OT_preset(Operator):
    """Apply this preset to the style's settings"""

    bl_idname = "vidseg.preset"
    bl_label = "Preset"
    bl_options = {"UNDO", "INTERNAL"}

    name: StringProperty()

    def execute(self, context: Context) -> set[str]:
        apply_preset(find_node(context).node_tree.vidseg, self.name)
        return {"FINISHED"}


class VIDSEG_OT_stylize(scheduler.JobOperator):
    """Stylize a whole clip, and load the result as an image sequence"""

    bl_idname = "vidseg.stylize"
    bl_label = "Stylize"

    clip: create_clip_property()
    style: EnumProperty(name="Style", items=STYLE_ITEMS)
    preset: StringProperty(
        name="Preset", description="Defaults to the style's first preset", options={"SKIP_SAVE"}
    )
    directory: StringProperty(
        name="Directory",
        description="Result directory. Defaults to the clip's result directory",
        subtype="DIR_PATH",
        options={"SKIP_SAVE", *RELATIVE_PATH_OPTIONS},
    )
    force: BoolProperty(name="Force", description=FORCE_DESCRIPTION, options={"SKIP_SAVE"})

    def create_task(self, context: Context) -> scheduler.Task:
        clip, style = find_clip(context, self.clip), self.style.lower()
        presets = STYLES[style].presets
        preset = self.preset.lower() or next(iter(presets))
        check_choice("the preset", preset, tuple(presets))
        ensure_result_directory(clip, self.directory)
        return _create_stylize_task(clip.session_uid, presets[preset], self.force)


def _create_stylize_task(clip_uid: int, settings: StyleSettings, force: bool) -> scheduler.Task:
    clip, style = bake.require_data_block(clip_uid), settings.style
    clip_info = get_clip_info(clip)
    arguments = {
        "clip": clip_info.path,
        "out": ensure_result_directory(clip).root,
        "style": settings,
        "frames": clip_info.frames,
        "force": force,
        "overwrite": True,
        "colorspace": clip_info.colorspace,
        "resources": get_resources(),
    }

    def load_result(results: ShotFolder) -> None:
        if clip := find_clip_by_uid(clip_uid):
            clip_images = (image for image in bpy.data.images if image.get(OWNER_KEY) == clip)
            previous_image = next((image for image in clip_images if image.get(STYLE_KEY) == style), None)
            frame = clip_info.frames[0]
            path = get_output_path(results, style, find_image_output(results, style, frame), frame)
            image = load_stylized_sequence(clip, results, style, path, f"{clip.name} {style}", previous_image)
            image[STYLE_KEY], image.use_fake_user = style, True

    recreate = partial(_create_stylize_task, clip_uid, settings, force)
    return scheduler.Task(
        "Stylizing", Operation.STYLIZE_CLIP, arguments, load_result, recreate=recreate, owner_uid=clip_uid
    )
