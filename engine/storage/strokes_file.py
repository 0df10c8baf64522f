"""The strokes file. Standard library only, so Blender imports it."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..core import limits
from ..core.documents import find_closest_match, format_value, load_document, prefix_errors
from ..core.errors import InputError
from ..core.mask_keys import MaskKey, interleave_prompts
from ..core.strokes import Stroke, check_stroke_limits, is_number
from .atomic_write import write_atomically

# Version 2 adds paint, Soft Edge, targets and masks. A version 1 reader would silently ignore a `target`.
VERSION = 2
STROKE_KEYS = ("frame", "object", "points"), ("radius", "kind", "target")  # (required, optional)
MASK_KEYS = ("frame", "mask"), ("object", "role")
KEYWORD_KEYS = ("kind", "role")  # As on the command line, their values are case-insensitive.


def read_prompts(*paths: str | Path) -> tuple[list[Stroke], list[MaskKey]]:
    """Return the strokes and the mask keys of the strokes files `paths`, which are in order of drawing."""
    strokes: list[Stroke] = []
    mask_keys: list[MaskKey] = []
    for path in map(Path, paths):
        document = load_document(
            path,
            "strokes file",
            "JSON",
            lambda data: json.loads(data, object_pairs_hook=_reject_duplicate_keys),
        )
        with prefix_errors(path):
            entries = _get_stroke_entries(document)
            limits.check_count(
                "strokes", len(entries) - sum(map(_is_mask_entry, entries)), limits.MAX_STROKES
            )
            for number, entry in enumerate(entries, 1):
                with prefix_errors(f"stroke {number}"):
                    if _is_mask_entry(entry):
                        mask_keys.append(_decode_mask_key(entry, path.parent, len(strokes)))
                    else:
                        strokes.append(Stroke(**_select_values(entry, *STROKE_KEYS)))
            check_stroke_limits(strokes)
    return strokes, mask_keys


def read_strokes(path: str | Path) -> list[Stroke]:
    """Return the strokes of the file `path`. Raise InputError if it also has masks, which would be lost."""
    strokes, mask_keys = read_prompts(path)
    if mask_keys:
        raise InputError(
            f"{path} also lists masks, but only strokes are accepted here: remove the masks, "
            "or read the file with `read_prompts`"
        )
    return strokes


def write_strokes(path: str | Path, strokes: Iterable[Stroke], masks: Iterable[MaskKey] = ()) -> None:
    """Write `strokes` and `masks` to `path` atomically, one per line, in the lowest version that has them."""
    entries = [
        entry.to_json() if isinstance(entry, Stroke) else _encode_mask_key(entry, Path(path).parent)
        for entry in interleave_prompts(list(strokes), masks)
    ]
    needs_version_2 = any(
        "mask" in entry or "target" in entry or entry["kind"] in ("paint", "soft_edge") for entry in entries
    )
    lines = ",\n".join("  " + json.dumps(entry, ensure_ascii=False) for entry in entries)
    text = f'{{"version": {2 if needs_version_2 else 1}, "strokes": [\n{lines}\n]}}\n'
    with write_atomically(Path(path)) as temporary_path:
        # A file name that is not valid Unicode has surrogates, which this writes as JSON escapes.
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dictionary. By default, `json` would silently drop a duplicate's first value."""
    entry: dict[str, Any] = {}
    for key, value in pairs:
        if key in entry:
            raise InputError(f"{format_value(key)} appears twice in one JSON object: remove one")
        entry[key] = value
    return entry


def _get_stroke_entries(document: Any) -> list[Any]:
    if not isinstance(document, dict) or "version" not in document:
        raise InputError(f'"version" is missing: use the form {{"version": {VERSION}, "strokes": [...]}}')
    version = document["version"]
    if is_number(version) and version > VERSION:
        raise InputError(f"version {format_value(version)} is from a newer VidSeg: update VidSeg")
    if not is_number(version) or version not in range(1, VERSION + 1):
        raise InputError(f'"version" is {format_value(version)}: use an integer from 1 to {VERSION}')
    if not isinstance(document.get("strokes"), list):
        raise InputError('"strokes" is missing or is not a list: add a list of strokes')
    return document["strokes"]


def _is_mask_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and "mask" in entry and "points" not in entry


def _encode_mask_key(key: MaskKey, directory: Path) -> dict[str, Any]:
    try:
        path = Path(os.path.relpath(os.path.realpath(key.path), os.path.realpath(directory)))
    except ValueError:  # The mask is on another Windows drive.
        path = Path(key.path).absolute()
    object_keys = {"object": key.object} if key.object else {}
    return {"frame": key.frame, **object_keys, "mask": path.as_posix(), "role": key.role}


def _decode_mask_key(entry: dict[str, Any], directory: Path, stroke_count: int) -> MaskKey:
    values = _select_values(entry, *MASK_KEYS)
    text = values.pop("mask")
    if not isinstance(text, str) or not text.strip() or any(character < " " for character in text):
        raise InputError(f'"mask" is {format_value(text)}: use a path such as "masks/key.png"')
    return MaskKey(path=directory / text.replace("\\", "/"), stroke_count=stroke_count, **values)


def _select_values(
    entry: Any, required_keys: tuple[str, ...], optional_keys: tuple[str, ...]
) -> dict[str, Any]:
    """Return the values of `entry` for the given keys. An optional value of null is omitted."""
    if not isinstance(entry, dict):
        raise InputError(
            f'{format_value(entry)} is not a JSON object: use {{"frame": ..., "object": ..., "points": ...}}'
        )
    known_keys = required_keys + optional_keys
    missing_keys = [key for key in known_keys if key not in entry]
    # Other tools may add keys of their own, but a misspelt one would silently change the stroke.
    for key in entry:
        if key not in known_keys and (suggestion := find_closest_match(key, missing_keys)):
            raise InputError(f'{format_value(key)} is an unknown key: use "{suggestion}"')
    for key in required_keys:
        if key not in entry:
            raise InputError(f'"{key}" is missing: add it')
    values = {key: entry[key] for key in known_keys if key in required_keys or entry.get(key) is not None}
    keywords = {key: values[key].strip().lower() for key in KEYWORD_KEYS if isinstance(values.get(key), str)}
    return values | keywords
