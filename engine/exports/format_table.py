"""The table of export formats, which the command line and the add-on read.

Standard library only, so Blender imports it: a format's writer is imported on use.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..media.plate import Plate
    from .exporter import Exporter


@dataclass(frozen=True)
class ExportFormat:
    """`write_files` returns the file or directory that it wrote.

    `suffix` is the files' extension, or a function that selects it for a plate. Increment `revision` when the
    same mattes give different files, so that the next export rewrites them.
    """

    label: str
    description: str
    write_files: Callable[["Exporter"], Path]
    suffix: str | Callable[["Plate"], str]
    needs_plate: bool = False
    revision: int = 2


def _write_png8(exporter: "Exporter") -> Path:
    from .png_mattes import write_png_mattes

    return write_png_mattes(exporter, bit_depth=8)


def _write_png16(exporter: "Exporter") -> Path:
    from .png_mattes import write_png_mattes

    return write_png_mattes(exporter, bit_depth=16)


def _write_cryptomatte(exporter: "Exporter") -> Path:
    from .cryptomatte import write_cryptomatte

    return write_cryptomatte(exporter)


def _write_rgba(exporter: "Exporter") -> Path:
    from .rgba import write_rgba

    return write_rgba(exporter)


def _select_rgba_suffix(plate: "Plate") -> str:
    from .rgba import select_suffix

    return select_suffix(plate)


def _write_prores(exporter: "Exporter") -> Path:
    from .prores import write_prores

    return write_prores(exporter)


def _write_splines(exporter: "Exporter") -> Path:
    from .splines import write_splines

    return write_splines(exporter)


def _write_preview(exporter: "Exporter") -> Path:
    from .preview import write_preview

    return write_preview(exporter)


# A .blend file stores a format's index in this table, so only append.
FORMATS = {
    "png8": ExportFormat("Mattes, 8-bit PNG", "A greyscale sequence for each object", _write_png8, ".png"),
    "png16": ExportFormat("Mattes, 16-bit PNG", "A greyscale sequence for each object", _write_png16, ".png"),
    "cryptomatte": ExportFormat(
        "Cryptomatte EXR",
        "All objects in one sequence, selected by name",
        _write_cryptomatte,
        ".exr",
        revision=3,
    ),
    "rgba": ExportFormat(
        "RGBA Cut-outs",
        "The footage with each object's alpha",
        _write_rgba,
        _select_rgba_suffix,
        needs_plate=True,
        revision=3,
    ),
    "prores": ExportFormat(
        "ProRes 4444", "A movie with alpha", _write_prores, ".mov", needs_plate=True, revision=3
    ),
    "splines": ExportFormat("Splines, JSON", "Animated Bezier outlines", _write_splines, ".json"),
    "preview": ExportFormat(
        "Preview Movie",
        "The mattes drawn over the footage, for review",
        _write_preview,
        ".mp4",
        needs_plate=True,
    ),
}
