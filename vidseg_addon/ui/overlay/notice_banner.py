"""The last job's notice, drawn at the top of the Clip Editor or the compositor."""

import blf
import bpy
import gpu

from ....engine.core.errors import ModelMissingError
from ...jobs import scheduler
from ...node import group
from ..progress import format_notice, wrap_text
from .primitives import draw_rectangles

ERROR_COLOUR = (0.5, 0.1, 0.1, 0.92)
MESSAGE_COLOUR = (0.1, 0.1, 0.1, 0.85)
# Sizes are before UI scaling.
MAX_TEXT_WIDTH_PIXELS = 520
LINE_HEIGHT_PIXELS = 16
PADDING_PIXELS = 8
TOP_MARGIN_PIXELS = 40  # Below the compositor's context path.

_draw_handlers: list[tuple[type[bpy.types.Space], object]] = []


def _draw_banner() -> None:
    context = bpy.context
    owner = getattr(context.space_data, "clip", None) or group.get_group(
        getattr(context, "active_node", None)
    )
    if not owner or not (notice := scheduler.get_notice(owner)):
        return
    scale, region = context.preferences.system.ui_scale, context.region
    sidebar_width = sum(other.width for other in context.area.regions if other.type == "UI")
    centre = (context.area.x + context.area.width - sidebar_width - region.x) / 2
    hint = ". For remedies, press the warning button in the Track panel"
    text = format_notice(notice) + hint * isinstance(notice.error, ModelMissingError)
    lines = wrap_text(text, min(MAX_TEXT_WIDTH_PIXELS, 1.6 * centre / scale))
    blf.size(0, context.preferences.ui_styles[0].widget.points * scale)
    half_width = max(blf.dimensions(0, line)[0] for line in lines) / 2
    top, padding = region.height - TOP_MARGIN_PIXELS * scale, PADDING_PIXELS * scale
    bottom = top - len(lines) * LINE_HEIGHT_PIXELS * scale - padding
    gpu.state.blend_set("ALPHA")
    box = (centre - half_width - padding, bottom, centre + half_width + padding, top)
    draw_rectangles([box], ERROR_COLOUR if notice.error else MESSAGE_COLOUR)
    gpu.state.blend_set("NONE")
    blf.color(0, 1, 1, 1, 1)
    for number, line in enumerate(lines, 1):
        blf.position(0, round(centre - half_width), top - number * LINE_HEIGHT_PIXELS * scale, 0)
        blf.draw(0, line)


def register() -> None:
    for editor in (bpy.types.SpaceClipEditor, bpy.types.SpaceNodeEditor):
        _draw_handlers.append((editor, editor.draw_handler_add(_draw_banner, (), "WINDOW", "POST_PIXEL")))


def unregister() -> None:
    while _draw_handlers:
        editor, handler = _draw_handlers.pop()
        editor.draw_handler_remove(handler, "WINDOW")
