"""The settings of each style. Standard library only, so Blender imports it.

All sizes are relative to the image, so the same settings give the same appearance at any resolution.
"""

from dataclasses import dataclass
from typing import ClassVar

from ..core.setting_spec import Settings, declare_setting

LINE_CHOICES = {
    "edges": "The edges of the image",
    "borders": "The borders of the regions",
    "both": "Edges and borders",
}
INK_HELP = "Opacity of the ink lines; at 0 they appear only in the ink layer"
SEED_HELP = "Random seed; a different value gives a different result in the same style"
MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class StyleSettings(Settings):
    """The settings that all styles share."""

    style: ClassVar[str]

    saturation: float = declare_setting(
        "saturation", 1.2, "Colour saturation; 1 keeps the saturation of the source", limits=(0.0, 3.0)
    )
    ink: float = declare_setting("ink", 0.0, INK_HELP, limits=(0.0, 1.0))
    lines: str = declare_setting(
        "lines", "edges", "Draw ink lines on image edges, region borders, or both", choices=LINE_CHOICES
    )
    line_width: float = declare_setting("line_width", 1.0, "Width of the ink lines", limits=(0.5, 4.0))
    line_detail: float = declare_setting(
        "line_detail", 0.5, "Edge sensitivity; higher values draw lines on fainter edges", limits=(0.0, 1.0)
    )
    only: str = declare_setting(
        "only", "", "Stylize only this tracked object, or 'background'; empty for the whole image"
    )


@dataclass(frozen=True)
class Cartoon(StyleSettings):
    """Flat, temporally stable colours with ink lines."""

    style, hash_name = "cartoon", "Cartoon"

    ink: float = declare_setting("ink", 0.9, INK_HELP, limits=(0.0, 1.0))
    shading: float = declare_setting(
        "shading", 0.6, "Flat shadow and highlight tones within each region", limits=(0.0, 1.0)
    )


@dataclass(frozen=True)
class Watercolour(StyleSettings):
    """Washes with darkened edges on paper."""

    style, hash_name = "watercolour", "Watercolour"

    ink: float = declare_setting("ink", 0.3, INK_HELP, limits=(0.0, 1.0))
    wetness: float = declare_setting(
        "wetness", 0.5, "How far colours bleed into each other", limits=(0.0, 1.0)
    )
    rims: float = declare_setting("rims", 0.5, "Darkening at the edge of each wash", limits=(0.0, 1.0))
    gaps: float = declare_setting(
        "gaps", 0.4, "Width of the unpainted gaps between washes", limits=(0.0, 1.0)
    )
    pigment: float = declare_setting(
        "pigment", 0.5, "Variation of pigment density within a wash", limits=(0.0, 1.0)
    )
    paper: float = declare_setting("paper", 0.5, "Roughness of the paper", limits=(0.0, 1.0))
    seed: int = declare_setting("seed", 0, SEED_HELP, limits=(0, MAX_SEED))


@dataclass(frozen=True)
class Painterly(StyleSettings):
    """Layers of brush strokes that follow the motion in the image."""

    style, hash_name = "painterly", "Painterly"

    brush_size: float = declare_setting("brush_size", 1.0, "Width of the brushes", limits=(0.5, 3.0))
    stroke_length: float = declare_setting(
        "stroke_length", 1.0, "Length of the brush strokes", limits=(0.2, 2.5)
    )
    fine_strokes: float = declare_setting(
        "fine_strokes", 0.5, "Amount of detail painted with the small brushes", limits=(0.0, 1.0)
    )
    variation: float = declare_setting(
        "variation", 0.5, "Random colour variation between strokes", limits=(0.0, 1.0)
    )
    relief: float = declare_setting(
        "relief", 0.5, "Strength of the bristle texture and of the shading of thick paint", limits=(0.0, 1.0)
    )
    seed: int = declare_setting("seed", 0, SEED_HELP, limits=(0, MAX_SEED))


def get_ink_layer(layer: str) -> str:
    """Return the name of the layer that holds the ink lines of the stylized `layer`."""
    return f"{layer}_ink"


def get_ids_layer(layer: str) -> str:
    return f"{layer}_regions"


def get_strokes_layer(layer: str) -> str:
    return f"{layer}_strokes"
