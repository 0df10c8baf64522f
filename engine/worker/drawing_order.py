"""The order in which a host's prompts were drawn. Standard library only, so Blender imports it.

An object's first prompt selects it, and later ones correct it. Blender's strokes have no id and no edit
events, so `update_order` infers the edits by comparing the stored order with the prompts that exist.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

KEY_STYLE = -1.0
MIN_SELECTION_RATIO = 0.5  # A stroke this large, relative to an erased selection, is not a local correction.


class OrderEntry(NamedTuple):
    """A stroke or a mask key on the source frame `frame`. Files store the fields by position: only append.

    `style` identifies the kind and the radius. `box` is (min x, min y, max x, max y) as drawn, before any
    erasing. An entry that `is_erased` reserves the position of its object's erased selection.
    """

    object_uid: str
    frame: int
    checksum: int
    style: float
    box: tuple[float, ...]
    can_select: bool
    target_uid: str = ""
    is_erased: bool = False

    @property
    def identity(self) -> tuple[str, int, int]:
        return self.object_uid, self.frame, self.checksum

    @property
    def size(self) -> float:
        return math.dist(self.box[:2], self.box[2:])

    def is_fragment_of(self, other: "OrderEntry") -> bool:
        corners = zip((*other.box[:2], *self.box[2:]), (*self.box[:2], *other.box[2:]), strict=True)
        has_same_brush = (self.object_uid, self.frame, self.style) == (
            other.object_uid,
            other.frame,
            other.style,
        )
        return has_same_brush and all(low <= high for low, high in corners)

    def can_replace(self, selection: "OrderEntry") -> bool:
        return self.style == KEY_STYLE or self.size >= MIN_SELECTION_RATIO * selection.size


def encode_order(order: Sequence[OrderEntry]) -> str:
    return json.dumps(order, separators=(",", ":"))


@lru_cache(maxsize=8)
def decode_order(text: str) -> tuple[OrderEntry, ...]:
    entries = (OrderEntry(*values) for values in json.loads(text or "[]"))
    return tuple(entry._replace(box=tuple(entry.box)) for entry in entries)


def update_order(
    stored: Sequence[OrderEntry], existing: Sequence[OrderEntry], object_uids: Collection[str]
) -> list[OrderEntry]:
    """Return `existing` in the order `stored`, followed by the new prompts.

    The fragments that an eraser leaves keep the position of their stroke. The position of an erased
    selection goes to its replacement. `object_uids` are the objects that still exist.
    """
    matches: dict[int, list[OrderEntry]] = {}  # By index in `stored`.
    unmatched = _match_entries(stored, existing, matches, lambda entry: entry.identity)
    unmatched = _match_entries(stored, unmatched, matches, lambda entry: (entry.object_uid, entry.checksum))
    missing = {index: old for index, old in enumerate(stored) if index not in matches and not old.is_erased}
    new_entries = []
    for entry in unmatched:
        if parents := [index for index, old in missing.items() if entry.is_fragment_of(old)]:
            matches.setdefault(min(parents, key=lambda index: stored[index].size), []).append(entry)
        else:
            new_entries.append(entry)

    order, selected_uids = [], set()
    for index, old in enumerate(stored):
        if index in matches:
            fragments = sorted(matches[index], key=lambda entry: -entry.size)
            order += [entry._replace(box=old.box, target_uid=old.target_uid) for entry in fragments]
        elif old.can_select and old.object_uid not in selected_uids and old.object_uid in object_uids:
            order.append(old._replace(is_erased=True))
        if old.can_select:
            selected_uids.add(old.object_uid)
    order += new_entries
    for selection in [entry for entry in order if entry.is_erased]:
        _replace_selection(order, selection, new_entries)
    return order


def find_missing_selections(order: Sequence[OrderEntry]) -> Iterator[OrderEntry]:
    """Yield each erased selection whose object has only corrections left."""
    for selection in (entry for entry in order if entry.is_erased):
        candidates = _list_candidates(order, selection)
        if candidates and not any(entry.can_replace(selection) for entry in candidates):
            yield selection


def confirm_selections(order: Sequence[OrderEntry]) -> list[OrderEntry]:
    """Return `order` without the erased selections for which another prompt has been substituted."""
    return [
        entry
        for entry in order
        if not (entry.is_erased and any(other.can_replace(entry) for other in _list_candidates(order, entry)))
    ]


def _match_entries(
    stored: Sequence[OrderEntry],
    entries: Sequence[OrderEntry],
    matches: dict[int, list[OrderEntry]],
    get_key: Callable[[OrderEntry], object],
) -> list[OrderEntry]:
    """Add to `matches` each of `entries` that has the key of an unmatched stored entry. Return the others."""
    indices = defaultdict(list)
    for index, old in enumerate(stored):
        if index not in matches and not old.is_erased:
            indices[get_key(old)].append(index)
    unmatched = []
    for entry in entries:
        if candidates := indices.get(get_key(entry)):
            matches[candidates.pop(0)] = [entry]
        else:
            unmatched.append(entry)
    return unmatched


def _list_candidates(order: Sequence[OrderEntry], selection: OrderEntry) -> list[OrderEntry]:
    return [
        entry
        for entry in order
        if entry.object_uid == selection.object_uid and entry.can_select and not entry.is_erased
    ]


def _replace_selection(order: list[OrderEntry], selection: OrderEntry, new_entries: list[OrderEntry]) -> None:
    """Move the replacement of the erased `selection` to its position in `order`.

    A large stroke on another frame is only a substitute: the position stays reserved for a redrawn stroke.
    """
    candidates = _list_candidates(order, selection)
    drawn = [entry for entry in candidates if entry in new_entries]
    substitutes = [entry for entry in candidates if entry.can_replace(selection)]
    replacements = [entry for entry in (*drawn, *substitutes[::-1]) if entry.frame == selection.frame]
    if all(entry in drawn for entry in substitutes):
        replacements += substitutes + drawn
    if moved_entries := replacements or substitutes:
        order.remove(moved_entries[0])
        order.insert(order.index(selection) + 1, moved_entries[0])
    if replacements:
        order.remove(selection)
