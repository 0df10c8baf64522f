"""The settings of the region analysis. Standard library only, so Blender imports it."""

from dataclasses import dataclass

from ..core.setting_spec import Settings, declare_setting


@dataclass(frozen=True)
class RegionSettings(Settings):
    """How finely the image is divided."""

    hash_name = "RegionSettings"

    detail: float = declare_setting(
        "detail", 0.5, "How finely the image is divided into regions", limits=(0.0, 1.0)
    )
