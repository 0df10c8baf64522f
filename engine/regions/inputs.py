"""The inputs of a region analysis, and their hash. Standard library only, so Blender imports it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..core.hashing import FROZEN_HASH_SALT, compute_hash
from ..core.strokes import Stroke
from ..storage.file_versions import read_checksum
from ..storage.result_directory import ShotFolder
from .settings import RegionSettings


@dataclass(frozen=True)
class RegionInputs:
    """`fingerprint` identifies the plate. The tracked objects' labels are read from `results`."""

    results: ShotFolder
    fingerprint: str
    settings: RegionSettings
    strokes: Sequence[Stroke]

    @cached_property
    def has_objects(self) -> bool:
        """Whether the result directory has objects that were tracked on this plate."""
        return self.results.read_manifest().segmentation.fingerprint == self.fingerprint

    def compute_hash(self, frames: range) -> str:
        """Return a hash of the plate and the settings, and of the strokes and object labels on `frames`."""
        strokes = [
            (stroke.frame, stroke.points, stroke.radius, stroke.kind)
            for stroke in self.strokes
            if stroke.frame in frames
        ]
        checksums = [read_checksum(self.results.labels_path(frame)) for frame in frames if self.has_objects]
        constraints_hash = compute_hash(strokes, checksums or None)
        return compute_hash(FROZEN_HASH_SALT, self.fingerprint, self.settings, constraints_hash)
