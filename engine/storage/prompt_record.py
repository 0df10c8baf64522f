"""A host's summary of its prompts, cheap enough to compare on every redraw. Standard library only."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.strokes import BACKGROUND

# The checksum of the prompts, by object UID and then by source frame.
PromptChecksums = dict[str, dict[int, int]]


@dataclass(frozen=True)
class PromptRecord:
    """The objects' `names` and prompt `checksums`, both keyed by a UID that is stable across renames.

    `colorspace` is the clip's colour space in the host's spelling. `order_hash` covers the order of drawing
    and the strokes' targets; version 1 stored none. `shape_hash` covers the garbage and holdout shapes.
    """

    names: dict[str, str] = field(default_factory=dict)
    checksums: PromptChecksums = field(default_factory=dict)
    colorspace: str = ""
    order_hash: str = ""
    shape_hash: str = ""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "PromptRecord":
        names = {uid: str(name) for uid, name in stored.get("names", {}).items()}
        checksums = {
            uid: {int(frame): int(checksum) for frame, checksum in pairs}
            for uid, pairs in stored.get("marks", {}).items()
            if uid in names
        }
        return cls(names, checksums, *(str(stored.get(key, "")) for key in ("colorspace", "order", "shapes")))

    def to_json(self) -> dict[str, Any]:
        checksums = {uid: list(frames.items()) for uid, frames in self.checksums.items()}
        return {
            "names": self.names,
            "marks": checksums,
            "colorspace": self.colorspace,
            "order": self.order_hash,
            "shapes": self.shape_hash,
        }

    def get_frames(self) -> set[int]:
        """Return the source frames that have prompts."""
        return {frame for frames in self.checksums.values() for frame in frames}

    def get_stored_name(self, previous: "PromptRecord", uid: str) -> str:
        """Return the name that the files of object `uid` use: its name in `previous`, if it has one."""
        return previous.names.get(uid, self.names[uid])

    def find_renames(self, previous: "PromptRecord") -> dict[str, str]:
        """Return the new name by old name for each object renamed since `previous`."""
        pairs = [(self.get_stored_name(previous, uid), name) for uid, name in self.names.items()]
        return {
            old_name: new_name
            for old_name, new_name in pairs
            if old_name != new_name and BACKGROUND not in (old_name.lower(), new_name.lower())
        }

    def rename_objects(self, new_names: Mapping[str, str], removed_names: Collection[str]) -> "PromptRecord":
        """Return the record without `removed_names`, and with `new_names`, which are by old name."""
        names = {
            uid: new_names.get(name, name) for uid, name in self.names.items() if name not in removed_names
        }
        checksums = {uid: frames for uid, frames in self.checksums.items() if uid in names}
        return replace(self, names=names, checksums=checksums)

    def has_same_prompts(self, previous: "PromptRecord") -> bool:
        """Return whether `previous` has the same objects, with the same prompts in the same order."""
        has_same_hashes = (self.order_hash, self.shape_hash) == (previous.order_hash, previous.shape_hash)
        return has_same_hashes and not self.find_changed_frames(previous)

    def find_changed_frames(self, previous: "PromptRecord") -> set[int]:
        """Return the source frames whose prompts differ from `previous`."""
        differences = set(self._list_prompts(previous)) ^ set(previous._list_prompts(previous))
        return {frame for _, frame, _ in differences}

    def _list_prompts(self, previous: "PromptRecord") -> list[tuple[str, int, int]]:
        """Return (name in `previous`, source frame, checksum) for each object and prompted frame."""
        return [
            (self.get_stored_name(previous, uid), *frame_checksum)
            for uid, checksums in self.checksums.items()
            for frame_checksum in sorted(checksums.items())
        ]
