"""The table of styles, which the command line and the add-on read.

Standard library only, so Blender imports it: a style's renderer is imported on use.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .settings import Cartoon, Painterly, StyleSettings, Watercolour

if TYPE_CHECKING:
    from ..core.arrays import Floats
    from ..storage.disk_cache import Arrays
    from .render_context import RenderContext
    from .temporal_filter import FrameContext


@dataclass(frozen=True)
class StyleRenderer:
    """The functions of one style. The last argument of each is the style's settings.

    `advance_state` returns the style's entries of a frame's state, and `draw_image` renders a state as an
    (H, W, 3) image. With `is_temporally_filtered`, that image passes through `FrameContext.filter_output`.
    """

    advance_state: Callable[["FrameContext", "RenderContext", Any], "Arrays"]
    draw_image: Callable[["RenderContext", Any], "Floats"]
    is_temporally_filtered: bool
    export_vectors: Callable[["Arrays", Any], "Arrays"] | None = None


@dataclass(frozen=True)
class Style:
    """The first of `presets` is the default."""

    settings_class: type[StyleSettings]
    load_renderer: Callable[[], StyleRenderer]
    presets: Mapping[str, StyleSettings]
    has_vectors: bool = False


def _load_cartoon() -> StyleRenderer:
    from . import cartoon

    return StyleRenderer(cartoon.advance_state, cartoon.draw_image, is_temporally_filtered=True)


def _load_watercolour() -> StyleRenderer:
    from . import watercolour

    return StyleRenderer(watercolour.advance_state, watercolour.draw_image, is_temporally_filtered=True)


def _load_painterly() -> StyleRenderer:
    from .painterly import renderer

    # Brush strokes fade in and out individually, so the image needs no temporal filter.
    return StyleRenderer(
        renderer.advance_state,
        renderer.draw_image,
        is_temporally_filtered=False,
        export_vectors=renderer.export_vectors,
    )


# A .blend file stores a style's index in this table, so only append.
STYLES = {
    style.settings_class.style: style
    for style in (
        Style(
            Cartoon,
            _load_cartoon,
            {
                "cel": Cartoon(),
                "comic": Cartoon(
                    saturation=1.5, ink=1.0, lines="both", line_width=1.4, line_detail=0.7, shading=0.9
                ),
                "poster": Cartoon(saturation=1.4, ink=0.0, shading=0.0),
            },
        ),
        Style(
            Watercolour,
            _load_watercolour,
            {
                "wash": Watercolour(),
                "wet": Watercolour(saturation=1.35, ink=0.0, wetness=1.0, rims=0.7, gaps=0.15, pigment=0.85),
                "sketch": Watercolour(
                    saturation=1.0, ink=0.85, line_detail=0.65, wetness=0.3, gaps=0.8, paper=0.7
                ),
            },
        ),
        Style(
            Painterly,
            _load_painterly,
            {
                "oil": Painterly(),
                "impressionist": Painterly(
                    saturation=1.45, stroke_length=0.45, variation=0.9, fine_strokes=0.4
                ),
                "expressive": Painterly(
                    saturation=1.5, brush_size=1.4, stroke_length=1.8, variation=0.8, relief=0.8
                ),
            },
            has_vectors=True,
        ),
    )
}
PRESETS = {name: style.presets for name, style in STYLES.items()}
