"""The state of one object during propagation, and its conversion to arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from ...core.geometry import Box
from ...core.mask_logits import MaskLogits
from ...models.sam2.model import Memory
from ...storage.disk_cache import Arrays
from ..track_store import add_prefix, decode_mask, encode_mask, select_by_prefix
from .appearance import Appearance


@dataclass(frozen=True)
class TrackState:
    """An object's recent history. `search_box` is where it is expected, and persists while it is lost."""

    mask: MaskLogits | None
    search_box: Box
    velocity: Floats  # pixels per frame, in the direction of propagation
    memories: tuple[Memory, ...] = ()  # the newest first
    pointers: tuple[Floats, ...] = ()
    long_term_memories: tuple[Memory, ...] = ()  # likewise
    appearance: Appearance | None = None  # on a recent frame that shows most of the object
    long_term_age_frames: int = 0  # of the newest of them
    lost_step_count: int = 0
    peak_area: int = 0  # the recent maximum, in pixels
    has_crossed_cut: bool = False  # since the object was last seen
    restored_step_count: int = 0  # consecutive steps on which the network dropped a visible part
    full_area: float = 0.0  # in pixels; unlike `peak_area`, it outlasts an occlusion

    def to_arrays(self) -> Arrays:
        return {
            "search_box": np.array(self.search_box),
            "counts": np.array([self.long_term_age_frames, self.lost_step_count, self.peak_area]),
            "has_crossed_cut": np.array(self.has_crossed_cut),
            "restored_step_count": np.array(self.restored_step_count),
            "full_area": np.array(self.full_area),
            "velocity": self.velocity,
            "pointers": np.array(self.pointers, np.float32),
            **(self.appearance._asdict() if self.appearance else {}),
            **encode_mask(self.mask),
            **add_prefix(_encode_memories(self.memories), "recent/"),
            **add_prefix(_encode_memories(self.long_term_memories), "long_term/"),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "TrackState":
        long_term_age_frames, lost_step_count, peak_area = arrays["counts"].tolist()
        return cls(
            decode_mask(arrays),
            Box(*arrays["search_box"].tolist()),
            arrays["velocity"],
            _decode_memories(select_by_prefix(arrays, "recent/")),
            tuple(arrays["pointers"]),
            _decode_memories(select_by_prefix(arrays, "long_term/")),
            Appearance(arrays["features"], arrays["histogram"]) if "features" in arrays else None,
            long_term_age_frames,
            lost_step_count,
            peak_area,
            bool(arrays["has_crossed_cut"]),
            int(arrays["restored_step_count"]),
            float(arrays["full_area"]),
        )


def _encode_memories(memories: Sequence[Memory]) -> Arrays:
    return {
        f"{age}/{name}": array for age, memory in enumerate(memories) for name, array in vars(memory).items()
    }


def _decode_memories(arrays: Arrays) -> tuple[Memory, ...]:
    memory_count = sum(name.endswith("/values") for name in arrays)
    return tuple(Memory(**select_by_prefix(arrays, f"{age}/")) for age in range(memory_count))
