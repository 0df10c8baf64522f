"""Mask keys, and their order among strokes. Standard library only, so Blender imports it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .documents import format_value
from .errors import InputError
from .setting_spec import check_choice
from .strokes import BACKGROUND, Stroke, is_number, normalize_frame, normalize_object_name

ROLES = ("key", "garbage", "holdout")  # Mask keys with equal `stroke_count` apply in this order.


@dataclass(frozen=True)
class MaskKey:
    """An image file with the complete mask of `object` on the source frame `frame`.

    Without `object`, an indexed image defines one object for each nonzero index. With the `role` "garbage"
    or "holdout", the image is a shape: it is removed from or added to the object's matte, on this frame only.
    `stroke_count` is the number of strokes that were drawn before the key.
    """

    frame: int
    path: str | Path
    object: str | None = None
    role: str = "key"
    stroke_count: int = 0

    def __post_init__(self) -> None:
        check_choice("role", self.role, ROLES)
        if not is_number(self.stroke_count) or not self.stroke_count >= 0 or self.stroke_count % 1 != 0:
            raise InputError(f"stroke_count is {format_value(self.stroke_count)}: use a non-negative integer")
        name = None if self.object is None else normalize_object_name(self.object)
        if name is None and self.is_shape:
            raise InputError(f"the {self.role} mask {self.path} has no object: specify the object's name")
        if name and name.lower() == BACKGROUND:
            raise InputError(
                f"the mask {self.path} has the reserved name {format_value(name)}: use another name"
            )
        vars(self).update(frame=normalize_frame(self.frame), object=name, stroke_count=int(self.stroke_count))

    @property
    def is_shape(self) -> bool:
        return self.role != "key"


def sort_mask_keys(mask_keys: Iterable[MaskKey], stroke_count: int) -> list[MaskKey]:
    """Return `mask_keys` in order of drawing, with their stroke counts clamped to `stroke_count`."""
    clamped_keys = [
        replace(key, stroke_count=stroke_count) if key.stroke_count > stroke_count else key
        for key in mask_keys
    ]
    return sorted(clamped_keys, key=lambda key: (key.stroke_count, ROLES.index(key.role)))


def interleave_prompts(strokes: Sequence[Stroke], mask_keys: Iterable[MaskKey]) -> list[Stroke | MaskKey]:
    """Return `strokes` and `mask_keys` in order of drawing."""
    entries: list[Stroke | MaskKey] = []
    start_index = 0
    for key in sort_mask_keys(mask_keys, len(strokes)):
        entries += [*strokes[start_index : key.stroke_count], key]
        start_index = key.stroke_count
    return [*entries, *strokes[start_index:]]
