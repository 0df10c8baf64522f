"""Operators that add and delete objects, use Masks as keys, and import and export strokes files."""

import bpy
from bpy.props import EnumProperty, StringProperty
from bpy.types import AnnotationLayer, Context, Event, Mask, MovieClip
from bpy_extras.io_utils import ExportHelper, ImportHelper

from ...engine.core.errors import InputError
from ..clip import annotations, mask_keys, object_layers, painting, prompt_files, shape_masks
from ..clip.clip_info import get_clip_info
from ..clip.tool_settings import activate_tool
from ..preferences import resolve_path
from ..results import compositor
from ..results.directories import find_result_directory
from ..results.masks import show_mask
from ..results.status import read_stored_results
from .base import ClipOperator


def add_object(clip: MovieClip, name: str = "") -> AnnotationLayer:
    # Avoid the names of deleted objects, whose mattes stay on disk until the next run.
    name = name or object_layers.find_unused_name(clip, read_stored_results(clip).objects)
    layer = object_layers.ensure_layer(clip, name)
    object_layers.select_layer(clip, layer)
    return layer


class VIDSEG_OT_add_object(ClipOperator):
    """Add an object, and activate the brush to draw on it"""

    bl_idname = "vidseg.add_object"
    bl_label = "Add Object"

    name: StringProperty(name="Name", options={"SKIP_SAVE"})

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        add_object(clip, self.name)
        activate_tool(context.space_data, "OBJECT")


class VIDSEG_OT_remove_object(ClipOperator):
    """Delete the selected object with its strokes"""

    bl_idname = "vidseg.remove_object"
    bl_label = "Delete Object"

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        if (layer := object_layers.get_active_layer(clip)) is None:
            raise InputError("there is no object to delete")
        uid = object_layers.get_uid(clip, layer)
        painting.remove_strokes(clip, lambda prompt: prompt.entry.target_uid == uid)
        object_layers.remove_layer(clip, layer)
        compositor.remove_deleted_mattes(clip)


class VIDSEG_OT_clear_strokes(ClipOperator):
    """Delete every object's strokes and Mask keys on this frame"""

    bl_idname = "vidseg.clear_strokes"
    bl_label = "Clear This Frame"

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        scene_frame = context.scene.frame_current
        for layer in object_layers.get_enabled_layers(clip):
            source_frame = get_clip_info(clip).get_source_frame(scene_frame)
            mask_keys.remove_key(object_layers.get_object_settings(clip, layer), source_frame)
            if annotation_frame := annotations.find_frame(layer, scene_frame):
                for stroke in list(annotation_frame.strokes):
                    annotation_frame.strokes.remove(stroke)


class VIDSEG_OT_mask_as_key(ClipOperator):
    """Use a Mask's shape on this frame as the selected object's matte, to track from.
    Repeat this after editing the Mask"""

    bl_idname = "vidseg.mask_as_key"
    bl_label = "Mask as Key"

    mask: StringProperty(
        name="Mask", description="Name of the Mask. Defaults to the editor's Mask", options={"SKIP_SAVE"}
    )
    object: StringProperty(
        name="Object", description="Defaults to the selected object", options={"SKIP_SAVE"}
    )

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        mask = (not self.mask and getattr(context.space_data, "mask", None)) or _find_mask(self.mask)
        png = mask_keys.render_mask_key(clip, mask, context.scene.frame_current)
        layer = add_object(clip, self.object or object_layers.get_active_name(clip) or mask.name)
        object_layers.sync_object_table(clip)
        source_frame = get_clip_info(clip).get_source_frame(context.scene.frame_current)
        mask_keys.set_key(object_layers.get_object_settings(clip, layer), source_frame, png)


class VIDSEG_OT_edit_shape(ClipOperator):
    """Open the object's garbage or holdout Mask for editing, creating it if there is none"""

    bl_idname = "vidseg.edit_shape"
    bl_label = "Edit Mask"

    role: EnumProperty(
        name="Role", items=[(role.upper(), role.title(), "") for role in shape_masks.SHAPE_ROLES]
    )
    mask: StringProperty(name="Mask", description="Name of an existing Mask to use", options={"SKIP_SAVE"})
    object: StringProperty(
        name="Object", description="Defaults to the selected object", options={"SKIP_SAVE"}
    )

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        names = [
            layer.info for layer in object_layers.get_layers(clip) if not object_layers.is_background(layer)
        ]
        name, role = self.object or object_layers.get_active_name(clip), self.role.lower()
        if name not in names:
            raise InputError(f"the clip has no object {name!r}: use one of {names}")
        settings = clip.vidseg.objects[name]
        mask = _find_mask(self.mask) if self.mask else shape_masks.get_masks(settings).get(role)
        if mask is None:
            mask = bpy.data.masks.new(f"{name} {role}")
            mask.frame_start, mask.frame_end = (
                max(0, frame) for frame in get_clip_info(clip).scene_frame_limits
            )
        setattr(settings, f"{role}_mask", mask)
        shape_masks.sync_shape_hashes(clip)
        show_mask(clip, mask)


def _find_mask(name: str) -> Mask:
    if name not in bpy.data.masks:
        raise InputError(f"there is no Mask {name!r}: use one of {bpy.data.masks.keys()}")
    return bpy.data.masks[name]


class _StrokesFileMixin:
    filename_ext = ".json"
    filter_glob: StringProperty(default="*.json", options={"HIDDEN"})

    def invoke(self, context: Context, event: Event) -> set[str]:
        # After the file is selected, the context is that of the file browser.
        editor_clip_name = getattr(getattr(context.space_data, "clip", None), "name", "")
        self.properties.clip = self.properties.clip or editor_clip_name  # type: ignore[attr-defined]
        return super().invoke(context, event)  # type: ignore[misc]


class VIDSEG_OT_export_strokes(_StrokesFileMixin, ClipOperator, ExportHelper):
    """Save the strokes, Mask keys and garbage and holdout shapes for the command line"""

    bl_idname = "vidseg.export_strokes"
    bl_label = "Export Strokes"
    bl_options = set()

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        results = find_result_directory(clip)
        shape_directory = results.work_path(shape_masks.DIRECTORY_NAME) if results else None
        stroke_count = prompt_files.export_prompts(clip, resolve_path(self.filepath), shape_directory)
        self.report({"INFO"}, f"Exported {stroke_count} strokes")


class VIDSEG_OT_import_strokes(_StrokesFileMixin, ClipOperator, ImportHelper):
    """Add the strokes of a strokes file to those already drawn"""

    bl_idname = "vidseg.import_strokes"
    bl_label = "Import Strokes"

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        added_count, shape_count = prompt_files.import_prompts(clip, resolve_path(self.filepath))
        if shape_count:
            skipped = f"{shape_count} garbage and holdout images: use Masks for those"
            self.report({"WARNING"}, f"Imported {added_count} strokes, but not {skipped}")
        else:
            self.report({"INFO"}, f"Imported {added_count} strokes")
