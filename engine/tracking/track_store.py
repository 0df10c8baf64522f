"""Storage of a propagation pass's masks and progress, from which a later run resumes.

Every frame is an index of `UniqueFrames`.
"""

import io
import json
import time
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from isal import isal_zlib

from ..core.errors import VidSegError
from ..core.geometry import Box
from ..core.mask_logits import MAX_LOGIT, MaskLogits
from ..storage.disk_cache import Arrays
from .track_files import TrackFiles
from .uncertainty import MaskSummary

LEVELS_PER_LOGIT = 127 / MAX_LOGIT  # Logits are stored as int8.
SAVE_INTERVAL_SECONDS = 2.0  # Bounds the tracking time that is lost if the process is killed.
READ_ERRORS = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class PropagationCursor:
    """The progress of a pass in one direction: it has reached `frame`, with the propagator's `state`."""

    frame: int
    is_finished: bool = False
    summaries: dict[int, MaskSummary] = field(default_factory=dict)  # for each frame that has a stored mask
    state: Arrays = field(default_factory=dict)


class TrackStore:
    """The directory of one pass, named by its `input_hash`. A mask's name is its frame, or any other word."""

    def __init__(self, files: TrackFiles, input_hash: str) -> None:
        self.input_hash = input_hash
        self._files = files
        self._saved_cursors: list[PropagationCursor] = []
        self._save_time = 0.0

    def write_mask(self, name: int | str, mask: MaskLogits | None) -> None:
        arrays = {}
        if mask:
            levels = np.rint(mask.logits.clip(-MAX_LOGIT, MAX_LOGIT) * LEVELS_PER_LOGIT).astype(np.int8)
            arrays["layout"] = np.array([*mask.box, *mask.logits.shape, mask.is_exact])
            arrays["levels"] = np.frombuffer(isal_zlib.compress(levels.tobytes(), 1), np.uint8)
        self._write_archive(f"{name}.npz", arrays)

    def read_mask(self, name: int | str) -> MaskLogits | None:
        """Return a mask that was written. If its file is unreadable, delete the whole pass and raise."""
        try:
            return _parse_mask(self._files.read_file(self.input_hash, f"{name}.npz"))
        except READ_ERRORS as error:
            self._files.remove_track(self.input_hash)
            raise VidSegError(
                f"the track file {self.input_hash}/{name}.npz is missing or corrupt: run again to restore it"
            ) from error

    def write_progress(self, cursors: dict[int, PropagationCursor], force: bool = True) -> None:
        """Save `cursors`, which are by direction. Without `force`, at most every `SAVE_INTERVAL_SECONDS`."""
        is_saved = list(map(id, self._saved_cursors)) == list(map(id, cursors.values()))
        if is_saved or not (force or time.monotonic() > self._save_time + SAVE_INTERVAL_SECONDS):
            return
        records = []
        arrays: Arrays = {}
        for direction, cursor in cursors.items():
            records.append((direction, cursor.frame, cursor.is_finished, [*cursor.summaries.items()]))
            arrays |= add_prefix(cursor.state, f"{direction}/")
        arrays["json"] = np.array(json.dumps(records), np.bytes_)
        self._write_archive("progress.npz", arrays)
        self._saved_cursors, self._save_time = list(cursors.values()), time.monotonic()

    def read_progress(self) -> dict[int, PropagationCursor]:
        """Return what `write_progress` saved, or no cursors if it is missing or unreadable."""
        try:
            arrays = _parse_archive(self._files.read_file(self.input_hash, "progress.npz"))
        except READ_ERRORS:
            return {}
        cursors = {
            direction: PropagationCursor(
                frame,
                is_finished,
                {index: MaskSummary(*values) for index, values in summaries},
                select_by_prefix(arrays, f"{direction}/"),
            )
            for direction, frame, is_finished, summaries in json.loads(arrays["json"].item())
        }
        self._saved_cursors = list(cursors.values())
        return cursors

    def _write_archive(self, file_name: str, arrays: Arrays) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self._files.write_file(self.input_hash, file_name, buffer.getvalue())


def add_prefix(arrays: Arrays, prefix: str) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def select_by_prefix(arrays: Arrays, prefix: str) -> Arrays:
    """Return the arrays whose names start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def encode_mask(mask: MaskLogits | None) -> Arrays:
    """Return `mask` as arrays for a propagator's state. `decode_mask` is the inverse."""
    return (
        {"box": np.array(mask.box), "logits": mask.logits, "is_exact": np.array(mask.is_exact)}
        if mask
        else {}
    )


def decode_mask(arrays: Arrays) -> MaskLogits | None:
    if "box" not in arrays:
        return None
    return MaskLogits(Box(*arrays["box"].tolist()), arrays["logits"], bool(arrays["is_exact"]))


def _parse_archive(content: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(content)))


@lru_cache(maxsize=16)
def _parse_mask(content: bytes) -> MaskLogits | None:
    arrays = _parse_archive(content)
    if not arrays:
        return None
    levels = np.frombuffer(zlib.decompress(arrays["levels"].tobytes()), np.int8)
    *box, row_count, column_count, is_exact = arrays["layout"].tolist()
    logits = levels.reshape(row_count, column_count) / np.float32(LEVELS_PER_LOGIT)
    return MaskLogits(Box(*box), logits, bool(is_exact)) if levels.max() > 0 else None
