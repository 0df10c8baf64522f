"""Progress bars with a Cancel button, and the notice of the last job."""

import textwrap

import blf
import bpy
from bpy.types import ID, Context, Panel, UILayout

from ...engine.core.errors import ModelMissingError
from ..jobs import scheduler
from ..registration import EXTENSION_MODULE

LABEL_MARGIN_PIXELS = 70  # The part of a region's width, before UI scaling, that a label in a box cannot use.
POPOVER_WIDTH_UNITS = 16
POPOVER_TEXT_WIDTH_PIXELS = 290
SAMPLE_TEXT = "the quick brown fox, and the lazy dog"  # For measuring the mean character width.


class VIDSEG_PT_notice(Panel):
    """The popover of `draw_status_row`."""

    bl_label = "Details"
    bl_space_type = "CLIP_EDITOR"
    bl_region_type = "HEADER"
    bl_ui_units_x = POPOVER_WIDTH_UNITS

    def draw(self, context: Context) -> None:
        if notice := scheduler.state.notice:
            _draw_notice(self.layout, notice)


def draw_status_row(layout: UILayout, owner: ID, text: str, icon: str = "NONE") -> None:
    """Draw one row, so that no button below it moves: a job's progress, or `text` and any error's details."""
    row = layout.row(align=True)
    if jobs := scheduler.get_visible_jobs():
        event = jobs[0].event
        fraction = event.done / event.total if event and event.total else 0.0
        row.progress(factor=fraction, text=_format_caption(jobs[0]))
        row.operator("vidseg.cancel", text="", icon="CANCEL")
        return
    row.label(text=text, icon=icon, translate=False)
    if (notice := scheduler.get_notice(owner)) and notice.error:
        row.popover("VIDSEG_PT_notice", text="", icon="ERROR")


def draw_text(layout: UILayout, text: str, width: float | None = None) -> None:
    """Draw `text` wrapped to `width` pixels, by default the region's, since Blender's labels do not wrap."""
    preferences = bpy.context.preferences
    width = width or bpy.context.region.width / (preferences.system.ui_scale or 1) - LABEL_MARGIN_PIXELS
    column = layout.column(align=True)
    column.scale_y = 0.8
    for line in wrap_text(text, width):
        column.label(text=line, translate=False)


def wrap_text(text: str, width: float) -> list[str]:
    """Return the lines of `text` for `width` pixels, before UI scaling."""
    preferences = bpy.context.preferences
    blf.size(0, preferences.ui_styles[0].widget.points)
    character_width = blf.dimensions(0, SAMPLE_TEXT)[0] / len(SAMPLE_TEXT)
    return textwrap.wrap(text, max(10, int(width / character_width)))


def format_notice(notice: scheduler.Notice) -> str:
    if isinstance(notice.error, ModelMissingError) and not bpy.app.online_access:
        return "The tracking model must be downloaded once, but online access is disabled"
    return notice.text


def _format_caption(job: scheduler.Job) -> str:
    event = job.event
    if job.cancelled_at:
        return "Stopping"
    if event and event.total:
        if event.stage == "download":
            return f"Downloading model {event.done / event.total:.0%}"
        title = "Rendering Masks" if event.stage == "shapes" else job.task.title
        return f"{title} {event.done} of {event.total}"
    return event.note.capitalize() if event and event.note else job.task.title


def _draw_notice(layout: UILayout, notice: scheduler.Notice) -> None:
    row = layout.row()
    needs_model = isinstance(notice.error, ModelMissingError)
    row.label(text="No tracking model" if needs_model else "Failed", icon="ERROR")
    row.operator("vidseg.dismiss", text="", icon="X", emboss=False)
    draw_text(layout, format_notice(notice), POPOVER_TEXT_WIDTH_PIXELS)
    if needs_model:
        if not bpy.app.online_access and not bpy.app.online_access_override:
            layout.prop(bpy.context.preferences.system, "use_online_access", toggle=True, icon="INTERNET")
        button = layout.operator("preferences.addon_show", text="Choose Model Folder", icon="FILE_FOLDER")
        button.module = EXTENSION_MODULE
        layout.operator("vidseg.use_classic", icon="PLAY")
