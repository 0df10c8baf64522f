"""The scene settings with which the compositor reproduces a clip."""

from dataclasses import dataclass
from typing import Any

import bpy
from bpy.types import MovieClip, Scene

from ..clip.clip_info import get_clip_info, get_pixel_aspect, get_plate_size

# The views that leave display-referred footage unchanged, in Blender's configuration and in the ACES ones.
NEUTRAL_VIEWS = ("Standard", "Un-tone-mapped")
SDR_COLORSPACE_PREFIXES = ("sRGB", "Rec.1886", "Rec.2020", "Display P3", "Gamma")
SETTING_GROUPS = [
    ("SIZE", "Resolution", "The clip's size and pixel aspect"),
    ("RATE", "Frame Rate", "The movie's frame rate"),
    ("RANGE", "Frame Range", "The clip's first and last frame"),
    ("VIEW", "View Transform", "A view that does not change the footage's colours"),
]
TOLERANCE = 1e-4  # Blender stores ratios as float32.


@dataclass(frozen=True)
class SceneChange:
    """New `values` for properties of `owner`, in the order in which they must be set."""

    label: str
    owner: Any
    values: dict[str, Any]

    @property
    def is_needed(self) -> bool:
        pairs = [(getattr(self.owner, name), value) for name, value in self.values.items()]
        return any(abs(old - new) > TOLERANCE if isinstance(new, float) else old != new for old, new in pairs)

    def apply(self) -> None:
        for name, value in self.values.items():
            setattr(self.owner, name, value)


def find_scene_changes(scene: Scene, clip: MovieClip) -> dict[str, SceneChange]:
    """Return the changes that make `scene` match `clip`, by their identifier in `SETTING_GROUPS`."""
    clip_info, aspect = get_clip_info(clip), get_pixel_aspect(clip)
    width, height = get_plate_size(clip)
    size: dict[str, Any] = {"resolution_x": width, "resolution_y": height, "resolution_percentage": 100}
    size |= {"pixel_aspect_x": max(aspect, 1.0), "pixel_aspect_y": max(1 / aspect, 1.0)}
    changes = {"SIZE": SceneChange(f"Resolution {width} x {height}", scene.render, size)}
    if clip.source == "MOVIE" and round(clip.fps):
        rate = {"fps": round(clip.fps), "fps_base": round(clip.fps) / clip.fps}
        changes["RATE"] = SceneChange(f"Frame Rate {clip.fps:.5g}", scene.render, rate)
    first_frame, last_frame = (max(0, frame) for frame in clip_info.scene_frame_limits)
    frames = {"frame_start": first_frame, "frame_end": last_frame}
    changes["RANGE"] = SceneChange(f"Frame Range {first_frame} to {last_frame}", scene, frames)
    if clip_info.colorspace.startswith(SDR_COLORSPACE_PREFIXES) and (view := _find_neutral_view(scene)):
        view_values = {"view_transform": view, "look": "None", "exposure": 0.0, "gamma": 1.0}
        changes["VIEW"] = SceneChange(f"View Transform {view}", scene.view_settings, view_values)
    return {group: change for group, change in changes.items() if change.is_needed}


def _find_neutral_view(scene: Scene) -> str | None:
    # The list of views is dynamic, so `enum_items` does not have it.
    get_name = bpy.types.UILayout.enum_item_name
    return next(
        (view for view in NEUTRAL_VIEWS if get_name(scene.view_settings, "view_transform", view)), None
    )
