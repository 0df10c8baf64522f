"""VidSeg: mattes, editable masks and flicker-free stylization for video.

Each public name is imported when it is first used, so importing the package loads no dependency.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "batch.runner": ("run_batch",),
    "core.errors": ("Cancelled", "InputError", "ModelMissingError", "VidSegError"),
    "core.mask_keys": ("MaskKey",),
    "core.progress": ("Event",),
    "core.settings": ("EdgeSettings", "Resources", "TrackSettings"),
    "core.strokes": ("Stroke",),
    "exports": ("export",),
    "media.plate_factory": ("open_plate",),
    "models.weights": ("fetch_weights",),
    "regions.analysis": ("find_regions",),
    "regions.settings": ("RegionSettings",),
    "storage.result_directory": ("ShotFolder",),
    "storage.strokes_file": ("read_prompts", "read_strokes", "write_strokes"),
    "styles.render": ("stylize",),
    "styles.settings": ("Cartoon", "Painterly", "Watercolour"),
    "styles.style_table": ("PRESETS",),
    "tracking.segmenter": ("Segmenter", "segment"),
}
_MODULE_BY_NAME = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULE_BY_NAME[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULE_BY_NAME})
