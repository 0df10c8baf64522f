"""The Clip Editor's sidebar panels, in workflow order."""

from typing import Any

import bpy
from bpy.types import AnnotationLayer, Context, Menu, MovieClip, Panel, Scene, UILayout, UIList

from ...engine.core.errors import VidSegError
from ..clip import object_layers
from ..clip.clip_info import get_clip_info
from ..clip.prompt_order import find_missing_selections
from ..clip.shape_masks import SHAPE_ROLES
from ..clip.tool_settings import get_active_tool, get_radius_property, get_tool_settings
from ..clip.viewport import is_stabilized
from ..jobs import scheduler, tracking_tasks
from ..jobs.live_preview import SIDEBAR_CATEGORY, find_preview_job
from ..results.directories import find_result_directory
from ..results.scene_matching import find_scene_changes
from ..results.status import ClipStatus, get_status, read_stored_results
from .progress import draw_status_row, draw_text


class _SidebarPanel(Panel):
    bl_space_type = "CLIP_EDITOR"
    bl_region_type = "UI"
    bl_category = SIDEBAR_CATEGORY

    @classmethod
    def poll(cls, context: Context) -> bool:
        space = context.space_data
        return space.view == "CLIP" and bool(space.clip) and not _get_clip_error(space.clip)


class VIDSEG_UL_objects(UIList):
    def draw_item(self, context: Context, layout: UILayout, data: Any, layer: AnnotationLayer, icon: int,
                  active_data: Any, active_property: str) -> None:  # fmt: skip
        entry = object_layers.get_object_settings(context.space_data.clip, layer)
        row = layout.row(align=True)
        row.active = entry is None or entry.use
        swatch = row.row()
        swatch.ui_units_x = 1
        swatch.prop(layer, "color", text="")
        row.prop(layer, "info", text="", emboss=False)
        if entry:
            checkbox_icon = "CHECKBOX_HLT" if entry.use else "CHECKBOX_DEHLT"
            row.prop(entry, "use", text="", icon=checkbox_icon, emboss=False)
        row.prop(layer, "annotation_hide", text="", emboss=False)


class VIDSEG_MT_masks(Menu):
    """Use a Mask's shape on this frame as the selected object's matte, to track from"""

    bl_label = "Mask as Key"

    def draw(self, context: Context) -> None:
        for mask in bpy.data.masks:
            button = self.layout.operator(
                "vidseg.mask_as_key", text=mask.name, icon="MOD_MASK", translate=False
            )
            button.mask = mask.name
        if not bpy.data.masks:
            self.layout.label(text="This file has no Mask")


class VIDSEG_MT_strokes(Menu):
    bl_label = "Strokes"

    def draw(self, context: Context) -> None:
        layout = self.layout
        layout.menu("VIDSEG_MT_masks", icon="MOD_MASK")
        layout.operator("vidseg.clear_strokes", icon="TRASH")
        layout.separator()
        layout.operator("vidseg.import_strokes", text="Import Strokes...", icon="IMPORT")
        layout.operator("vidseg.export_strokes", text="Export Strokes...", icon="EXPORT")


class VIDSEG_PT_objects(_SidebarPanel):
    bl_label = "Objects"

    @classmethod
    def poll(cls, context: Context) -> bool:
        return context.space_data.view == "CLIP"

    def draw(self, context: Context) -> None:
        layout, clip = self.layout, context.space_data.clip
        if not clip:
            layout.operator("clip.open", text="Open Footage", icon="FILE_FOLDER")
            return
        if error_message := _get_clip_error(clip):
            draw_text(layout.box(), error_message)
            return
        row = layout.row(align=True)
        row.operator("vidseg.add_object", icon="ADD")
        row.operator("vidseg.remove_object", text="", icon="REMOVE")
        row.menu("VIDSEG_MT_strokes", text="", icon="DOWNARROW_HLT")
        if not (layer := object_layers.get_active_layer(clip)):
            return
        annotation = clip.annotation
        layout.template_list(
            "VIDSEG_UL_objects", "", annotation, "layers", annotation.layers, "active_index", rows=2
        )
        entry = object_layers.get_object_settings(clip, layer)
        if entry and (object_layers.has_several_objects(clip) or entry.independent):
            row = layout.row()
            row.enabled = not object_layers.is_background(layer)
            row.prop(entry, "independent")
        self._draw_tools(layout.column(align=True), get_active_tool(context.space_data))
        if object_layers.has_several_objects(clip):
            layout.prop(get_tool_settings(), "use_target")

    @staticmethod
    def _draw_tools(column: UILayout, active_tool: str) -> None:
        tool_settings = get_tool_settings()
        row = column.row(align=True)
        row.scale_y = 1.3
        for tool in ("OBJECT", "BACKGROUND"):
            row.operator("vidseg.tool", text=tool.title(), depress=active_tool == tool).tool = tool
        row.operator("vidseg.eraser", text="", icon="EVENT_TABLET_ERASER", depress=active_tool == "ERASE")
        for shapes in (("LINE", "LASSO", "BOX"), ("PAINT", "SOFT_EDGE")):
            row = column.row(align=True)
            for shape in shapes:
                row.prop_enum(tool_settings, "shape", shape)
        column.prop(tool_settings, get_radius_property(active_tool))


class VIDSEG_PT_track(_SidebarPanel):
    bl_label = "Track"

    def draw(self, context: Context) -> None:
        layout, clip = self.layout, context.space_data.clip
        status = get_status(clip)
        column = layout.column(align=True)
        column.enabled = bool(status.prompted) and not tracking_tasks.find_tracker_job()
        row = column.row(align=True)
        row.scale_y = 1.5
        row.operator("vidseg.segment", icon="PLAY")
        row = column.grid_flow(columns=5, even_columns=True, align=True)
        row.operator("vidseg.track", text="", icon="TRACKING_BACKWARDS_SINGLE").direction = "PREVIOUS"
        row.operator("vidseg.track", text="", icon="TRACKING_BACKWARDS").direction = "BACKWARD"
        row.operator("vidseg.track_range", text="", icon="PREVIEW_RANGE")
        row.operator("vidseg.track", text="", icon="TRACKING_FORWARDS").direction = "FORWARD"
        row.operator("vidseg.track", text="", icon="TRACKING_FORWARDS_SINGLE").direction = "NEXT"
        draw_status_row(
            layout, clip, _format_summary(clip, status), "TIME" if find_preview_job(clip) else "NONE"
        )

        column = layout.column(align=True)
        column.enabled = bool(status.stored.tracked)
        column.operator("vidseg.next_doubtful", icon="VIEWZOOM")
        is_locked = get_clip_info(clip).get_source_frame(context.scene.frame_current) in status.locked
        row = column.row(align=True)
        text, icon = ("Locked", "LOCKED") if is_locked else ("Lock Frame", "UNLOCKED")
        row.operator("vidseg.lock", text=text, icon=icon, depress=is_locked)
        row.operator("vidseg.lock_range", text="", icon="PREVIEW_RANGE")

        row = layout.row(align=True)
        row.prop(clip.vidseg, "method", text="")
        row.prop(clip.vidseg, "quality", text="")

        column = layout.column(align=True)
        column.enabled = bool(status.stored.tracked) and not tracking_tasks.find_tracker_job()
        row = column.row(align=True)
        row.enabled = bool(status.stale)
        row.operator("vidseg.update", icon="FILE_REFRESH")
        column.operator("vidseg.retrack", icon="TRACKING")


class VIDSEG_PT_view(_SidebarPanel):
    bl_label = "Overlay"

    def draw(self, context: Context) -> None:
        layout, space = self.layout, context.space_data
        if is_stabilized(space):
            draw_text(layout, "Mattes are hidden while the view is stabilized.")
            layout.prop(space, "show_stable")
            return
        tool_settings = get_tool_settings()
        column = layout.column(align=True)
        row = column.grid_flow(columns=5, even_columns=True, align=True)
        row.prop(tool_settings, "overlay", expand=True, icon_only=True)
        if tool_settings.overlay == "TINT":
            column.prop(tool_settings, "opacity")
        if space.clip.vidseg.method == "CLASSIC":
            layout.prop(tool_settings, "trajectories")


class VIDSEG_PT_edges(_SidebarPanel):
    bl_label = "Edges"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Context) -> None:
        layout, clip = self.layout, context.space_data.clip
        layer, owner = object_layers.get_active_object(clip), clip.vidseg
        entry = layer and object_layers.get_object_settings(clip, layer)
        if entry and (object_layers.has_several_objects(clip) or entry.use_own_edges):
            layout.prop(entry, "use_own_edges", text=f"Only for {entry.name}", translate=False)
            owner = entry if entry.use_own_edges else owner
        layout.row().prop(owner, "edges", expand=True)
        for names in (
            ("grow", "soften"),
            ("clip_black", "clip_white", "fill_holes"),
            ("reduce_chatter", "motion_blur"),
        ):
            column = layout.column(align=True)
            for name in names:
                column.prop(owner, name)


class VIDSEG_PT_shapes(_SidebarPanel):
    bl_label = "Garbage and Holdout"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Context) -> None:
        layout, clip = self.layout, context.space_data.clip
        layer = object_layers.get_active_object(clip)
        if not (entry := layer and object_layers.get_object_settings(clip, layer)):
            layout.label(text="Start with Add Object")
            return
        for role, preposition in zip(SHAPE_ROLES, ("Remove from", "Add to"), strict=True):
            column = layout.column(align=True)
            column.label(text=f"{preposition} {entry.name}", translate=False)
            row = column.row(align=True)
            row.prop(entry, f"{role}_mask", text="", placeholder=role.title())
            icon = "GREASEPENCIL" if getattr(entry, f"{role}_mask") else "ADD"
            row.operator("vidseg.edit_shape", text="", icon=icon).role = role.upper()


class VIDSEG_PT_output(_SidebarPanel):
    bl_label = "Output"

    def draw(self, context: Context) -> None:
        layout, clip = self.layout, context.space_data.clip
        column = layout.column()
        column.enabled = bool(read_stored_results(clip).tracked)
        column.operator("vidseg.add_to_compositor", icon="NODE_COMPOSITING")
        mask_column = column.column(align=True)
        mask_column.operator("vidseg.make_mask", icon="MOD_MASK")
        settings, row = clip.vidseg, mask_column.row(align=True)
        value = row.row(align=True)
        value.enabled = not settings.use_auto_tolerance
        if settings.tolerance or settings.fitted_tolerance:
            value.prop(settings, "mask_tolerance")
        else:
            value.label(text="Tolerance")
        switch = row.row(align=True)
        switch.ui_units_x = 2.2
        switch.prop(settings, "use_auto_tolerance", toggle=True)
        export_column = column.column(align=True)
        export_column.prop(clip.vidseg, "export_format", text="")
        export_column.prop(clip.vidseg, "export_path", text="", placeholder="In the result directory")
        export_column.operator("vidseg.export", icon="EXPORT")
        draw_match_button(layout, context.scene, clip)


class VIDSEG_PT_folder(_SidebarPanel):
    bl_label = "Result Directory"
    bl_parent_id = "VIDSEG_PT_output"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Context) -> None:
        clip = context.space_data.clip
        self.layout.prop(clip.vidseg, "directory", text="", placeholder="Next to the .blend file")
        if (results := find_result_directory(clip)) and results.root.is_dir():
            button = self.layout.operator("wm.path_open", text="Open Directory", icon="FILEBROWSER")
            button.filepath = str(results.root)


def draw_match_button(layout: UILayout, scene: Scene, clip: MovieClip) -> None:
    """Offer to match `scene` to `clip` if a render would differ from the footage in size or colour."""
    if not _get_clip_error(clip) and find_scene_changes(scene, clip).keys() & {"SIZE", "VIEW"}:
        layout.operator("vidseg.match_scene", icon="SCENE_DATA").clip = clip.name


def _get_clip_error(clip: MovieClip) -> str:
    """Return the message that explains why `clip` cannot be used, or "" if it can."""
    try:
        get_clip_info(clip)
    except VidSegError as error:
        return scheduler.format_error(error)
    return ""


def _format_summary(clip: MovieClip, status: ClipStatus) -> str:
    if not status.prompted:
        return "Draw a line on the object" if object_layers.get_layers(clip) else "Start with Add Object"
    if names := list(find_missing_selections(clip)):
        return f"Draw a new line on {names[0]}"
    frame_count = len(get_clip_info(clip).frames)
    if status.stale:
        return f"{len(status.stale)} of {frame_count} frames stale"
    return f"{len(status.solved)} of {frame_count} frames solved"
