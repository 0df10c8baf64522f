"""A shot's current inputs in the host. Blender imports this module."""

from dataclasses import dataclass, field
from pathlib import Path

from ..core.mask_keys import MaskKey
from ..core.settings import EdgeSettings, Resources, TrackSettings
from ..core.strokes import Stroke
from ..storage.prompt_record import PromptRecord


@dataclass(frozen=True)
class Request:
    """The inputs of a tracking call. The prompts are in order of drawing."""

    clip: Path
    colorspace: str
    output_directory: Path
    track_settings: TrackSettings
    edge_settings: EdgeSettings
    resources: Resources
    strokes: tuple[Stroke, ...]
    mask_keys: tuple[MaskKey, ...]
    record: PromptRecord
    object_edges: dict[str, EdgeSettings] = field(default_factory=dict)  # By object name.
