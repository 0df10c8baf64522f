"""The settings of a segmentation. Standard library only, so Blender imports it."""

from dataclasses import dataclass
from pathlib import Path

from .errors import InputError
from .setting_spec import Settings, declare_setting

METHODS = {
    "learned": "Track objects with a trained model. The most accurate method",
    "classic": "Track objects by their motion and colours. Needs no model",
}
QUALITIES = {
    "draft": "The fastest setting",
    "standard": "Suitable for most shots",
    "best": "For thin parts and fast motion. Several times slower",
}
DEVICES = {
    "auto": "The fastest device that the engine's Python can use",
    "cpu": "The CPU only",
    "cuda": "An NVIDIA GPU. Needs a Python environment with the GPU libraries",
}
EDGE_MODES = {
    "clean": "A sharp, anti-aliased outline",
    "hair": "True transparency for hair, fur, defocus and motion blur",
}
VERSION_1_EDGE_KEYS = ("mode", "grow", "soften", "reduce_chatter")


@dataclass(frozen=True)
class TrackSettings(Settings):
    """How objects are tracked. Objects named in `independent` may overlap the others."""

    method: str = declare_setting("method", "learned", "The tracking method", choices=METHODS)
    quality: str = declare_setting(
        "quality",
        "standard",
        "The trade-off between speed and accuracy, for the learned method",
        choices=QUALITIES,
    )
    independent: tuple[str, ...] = ()


@dataclass(frozen=True)
class EdgeSettings(Settings):
    """How a tracked mask is converted to a matte. Lengths are in plate pixels."""

    hash_name = "EdgeSettings"

    mode: str = declare_setting("mode", "clean", "The kind of edge", choices=EDGE_MODES, option="edges")
    grow: float = declare_setting(
        "grow",
        0.0,
        "Move the edge outward by this many pixels, or inward if negative",
        limits=(-200, 200),
        unit="pixels",
    )
    soften: float = declare_setting(
        "soften", 0.0, "Blur the edge over this many pixels", limits=(0, 200), unit="pixels"
    )
    reduce_chatter: float = declare_setting(
        "reduce_chatter", 0.0, "Smooth the edge over time", limits=(0, 1), unit="factor"
    )
    clip_black: float = declare_setting(
        "clip_black", 0.0, "Make alpha at or below this value transparent", limits=(0, 1), unit="factor"
    )
    clip_white: float = declare_setting(
        "clip_white", 1.0, "Make alpha at or above this value opaque", limits=(0, 1), unit="factor"
    )
    fill_holes: float = declare_setting(
        "fill_holes",
        0.0,
        "Fill the holes that are at most this many pixels across",
        limits=(0, 10000),
        unit="pixels",
    )
    motion_blur: float = declare_setting(
        "motion_blur",
        0.0,
        "Blur the matte along the object's motion, with this shutter angle in degrees. 180 is half a frame",
        limits=(0, 720),
        unit="degrees",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clip_black > self.clip_white:
            raise InputError(
                f"clip black is {self.clip_black}, above clip white: use a value from 0 to {self.clip_white}"
            )

    @property
    def keeps_coverage(self) -> bool:
        """Whether the matte still gives the fraction of background in a pixel, as decontamination needs."""
        return not (self.grow or self.soften)

    def get_hash_key(self) -> object:
        """Omit the settings that version 1 lacks at their defaults, so that its mattes stay current."""
        values = {
            spec.key: value if spec.choices else float(value)
            for name, spec in self.get_specs().items()
            if (value := vars(self)[name]) != spec.default or spec.key in VERSION_1_EDGE_KEYS
        }
        return [self.hash_name, values]


@dataclass(frozen=True)
class Resources(Settings):
    """The hardware, model location and disk space for a run. Changing these makes no result stale."""

    device: str = declare_setting("device", "auto", "The compute device", choices=DEVICES)
    model_folder: Path | None = None
    download: bool = True
    cache_mb: int = declare_setting(
        "cache_mb", 2048, "The size limit of a result directory's cache, in MB", limits=(0, 10**7)
    )
