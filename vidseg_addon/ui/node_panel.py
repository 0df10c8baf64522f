"""The Stylize node's entry in the compositor's Add menu, its sidebar panels and its label."""

import bpy
from bpy.types import Context, Menu, Node, Panel, UILayout

from ...engine.core.errors import VidSegError
from ...engine.styles.bake_status import BakeState, BakeStatus
from ...engine.styles.settings import StyleSettings
from ...engine.styles.style_table import STYLES
from ..jobs import scheduler
from ..node import auto_preview, group, status, upstream
from ..redraw import redraw_editors
from .panels import draw_match_button
from .progress import draw_status_row, draw_text

LABEL_UPDATE_INTERVAL_SECONDS = 0.5
STALE_COLOUR = (0.45, 0.22, 0.05)
INK_SETTINGS = ("ink", "lines", "line_width", "line_detail")


class _NodePanel(Panel):
    bl_space_type = "NODE_EDITOR"
    bl_region_type = "UI"
    bl_category = "Node"

    @classmethod
    def poll(cls, context: Context) -> bool:
        return bool(group.get_group(context.active_node))


class VIDSEG_PT_node(_NodePanel):
    bl_label = group.GROUP_NAME

    def draw(self, context: Context) -> None:
        layout, node = self.layout, context.active_node
        settings = node.node_tree.vidseg
        style = settings.style.lower()
        if link := group.find_input_link(node):
            source_name = link.from_node.label or link.from_node.name
            layout.label(text=f"Source: {source_name}", icon="NODE", translate=False)
        else:
            layout.template_ID(settings, "clip", open="clip.open")
        layout.prop(settings, "style", text="")
        row = layout.row(align=True)
        for name in STYLES[style].presets:
            row.operator("vidseg.preset", text=name.title()).name = name
        column = layout.column(align=True)
        column.prop(settings.regions, "detail", slider=True)
        common_options = {spec.option for spec in StyleSettings.get_specs().values()}
        for spec in STYLES[style].settings_class.get_specs().values():
            if spec.option == "saturation" or spec.option not in common_options:
                column.prop(getattr(settings, style), spec.option, slider=spec.option != "seed")

        column = layout.column(align=True)
        column.enabled = not scheduler.get_visible_jobs()
        row = column.row(align=True)
        row.scale_y = 1.4
        row.operator("vidseg.preview", icon="HIDE_OFF")
        row.operator("vidseg.bake", icon="RENDER_ANIMATION")
        row.operator("vidseg.bake", text="", icon="FILE_REFRESH").force = True
        if STYLES[style].has_vectors:
            column.operator("vidseg.make_grease_pencil", icon="OUTLINER_OB_GREASEPENCIL")
        _draw_status(layout, node)


class VIDSEG_PT_node_more(_NodePanel):
    bl_label = "Ink and Limits"
    bl_parent_id = "VIDSEG_PT_node"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Context) -> None:
        layout, settings = self.layout, context.active_node.node_tree.vidseg
        clip = group.find_source_clip(context.active_node)
        style_settings = getattr(settings, settings.style.lower())
        layout.use_property_split, layout.use_property_decorate = True, False
        for name in INK_SETTINGS:
            layout.prop(style_settings, name)
        if clip or style_settings.only:
            layout.prop(style_settings, "only")
        if clip and clip.annotation:
            layout.prop_search(settings, "merge_layer", clip.annotation, "layers")


def update_node_labels() -> float:
    """Poll each node's status, and update its preview and its label. Return the timer interval."""
    for node in [] if bpy.app.is_job_running("RENDER") else list(group.iterate_nodes()):
        group.sync_source(node)
        previous_status, bake_status = status.get_polled_status(node), status.poll_status(node)
        auto_preview.update_preview(node, bake_status.state if bake_status else None)
        if bake_status:
            _set_label(node, bake_status)
        if bake_status != previous_status:
            redraw_editors()
    return LABEL_UPDATE_INTERVAL_SECONDS


def _set_label(node: Node, bake_status: BakeStatus) -> None:
    """Show what the node outputs on the current frame, unless the user has set a label."""
    is_preview = group.get_preview_frame(node.node_tree) == bpy.context.scene.frame_current
    is_baked = bake_status.state == BakeState.BAKED and not is_preview
    state_text = "preview" if is_preview else bake_status.state.lower()
    label = group.GROUP_NAME if is_baked else f"{group.GROUP_NAME} ({state_text})"
    if node.label != label and (not node.label or node.label.startswith(group.GROUP_NAME)):
        node.label, node.color, node.use_custom_color = label, STALE_COLOUR, not is_baked


def _draw_status(layout: UILayout, node: Node) -> None:
    bake_status = status.get_polled_status(node)
    draw_status_row(layout, node.node_tree, *_describe_status(node, bake_status))
    if bake_status and bake_status.state == BakeState.STALE and not group.find_library(node):
        draw_text(layout, scheduler.format_error(VidSegError(bake_status.reason)))
    if clip := group.find_source_clip(node):
        draw_match_button(layout, upstream.find_scene(node), clip)


def _describe_status(node: Node, bake_status: BakeStatus | None) -> tuple[str, str]:
    """Return the text and the icon of the status row."""
    if library := group.find_library(node):
        return f"Linked from {library.name}", "LINKED"
    if (preview_frame := group.get_preview_frame(node.node_tree)) is not None:
        return f"Preview of frame {preview_frame}", "HIDE_OFF"
    if bake_status is None:
        return "Checking the bake", "TIME"
    if bake_status.state == BakeState.BAKED:
        return "Preview range baked" if upstream.find_scene(node).use_preview_range else "Baked", "CHECKMARK"
    return "The bake is stale" if bake_status.state == BakeState.STALE else bake_status.state, "ERROR"


def _draw_menu_entry(menu: Menu, context: Context) -> None:
    menu.layout.separator()
    menu.layout.operator_context = "INVOKE_REGION_WIN"
    menu.layout.operator("vidseg.add_node")


def register() -> None:
    bpy.types.NODE_MT_category_compositor_filter.append(_draw_menu_entry)
    if not bpy.app.background:
        bpy.app.timers.register(
            update_node_labels, first_interval=LABEL_UPDATE_INTERVAL_SECONDS, persistent=True
        )


def unregister() -> None:
    bpy.types.NODE_MT_category_compositor_filter.remove(_draw_menu_entry)
    if bpy.app.timers.is_registered(update_node_labels):
        bpy.app.timers.unregister(update_node_labels)
