"""Identification of footage by the content of its files. Standard library only, so Blender imports it."""

import hashlib
import zlib
from functools import lru_cache
from pathlib import Path

from ..storage.file_versions import read_checksum, read_file_version
from ..storage.manifest import SourceInfo
from .sequence import find_sequence, is_image_path

# A clip up to this size is checksummed in full, in about 0.2 s. A larger clip is sampled.
MAX_FULL_CHECKSUM_BYTES = 256 * 2**20
CHECKSUM_SAMPLE_BYTES = 2**14
CHECKSUM_SAMPLE_COUNT = 1024


class FootageFiles:
    """The files of `clip`."""

    def __init__(self, clip: Path) -> None:
        sequence = find_sequence(clip) if is_image_path(clip) else None
        self._frames = sequence.frames if sequence else None
        self.paths = list(map(sequence.get_path, sequence.frames)) if sequence else [clip]

    def compute_fingerprint(self, frames: range, colorspace: str | None) -> str:
        """Return the value of `Plate.fingerprint` for these files."""
        file_sizes = [path.stat().st_size for path in self.paths]
        is_sampled = sum(file_sizes) > MAX_FULL_CHECKSUM_BYTES
        sample_count = max(4, CHECKSUM_SAMPLE_COUNT // len(self.paths))
        checksums = [
            _compute_sampled_checksum(path, sample_count, read_file_version(path))
            if is_sampled
            else read_checksum(path)
            for path in self.paths
        ]
        if is_sampled and len(self.paths) > 1 and len(set(file_sizes)) == 1:
            checksums += [int(path.stat().st_mtime) for path in self.paths]
        return hashlib.sha256(repr((frames, colorspace, file_sizes, checksums)).encode()).hexdigest()[:24]

    def matches_source(self, source: SourceInfo) -> bool:
        """Return whether the files have the content and the frame numbers that `source` describes."""
        return (
            self.compute_fingerprint(self._frames or source.frames, source.colorspace) == source.fingerprint
        )


@lru_cache(maxsize=2**16)
def _compute_sampled_checksum(path: Path, sample_count: int, file_version: object) -> int:
    last_offset = max(0, path.stat().st_size - CHECKSUM_SAMPLE_BYTES)
    checksum = 0
    with path.open("rb", buffering=0) as file:
        for sample_index in range(sample_count):
            file.seek(last_offset * sample_index // (sample_count - 1))
            checksum = zlib.crc32(file.read(CHECKSUM_SAMPLE_BYTES), checksum)
    return checksum
