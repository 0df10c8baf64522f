"""Resolution of a path to a numbered image sequence. Standard library only, so Blender imports it."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError

IMAGE_SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".png", ".exr", ".dpx", ".cin", ".tif", ".tiff", ".tx", ".tga", ".bmp", ".hdr", ".webp")
) | {".sgi", ".rgb", ".rgba", ".jp2", ".j2c", ".psd", ".psb", ".pdd", ".dds", ".avif", ".ppm", ".pgm"}

_DIGITS = re.compile(r"[0-9]+")
_VERSION_PREFIX = re.compile(r"(?:^|[^a-z])v(?:er|ersion)?$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"#+|%[0-9]*d")
# A longer number is a date or a serial number: Blender's frame numbers are 32-bit.
MAX_FRAME_DIGITS = 9
# An error message lists at most this many names or gaps.
MAX_LISTED_ITEMS = 5

NumberedFile = tuple[int, str]  # (frame, file name)


class NamePattern(NamedTuple):
    """A sequence's file names: `head`, the frame number, `tail`, and the lower-case extension `suffix`."""

    head: str
    tail: str
    suffix: str

    def __str__(self) -> str:
        return f"{self.head}####{self.tail}{self.suffix}"

    def remove_sign(self) -> "NamePattern":
        """Return the pattern in which a hyphen at the end of `head` belongs to the number."""
        return self._replace(head=self.head.removesuffix("-"))


@dataclass(frozen=True)
class ImageSequence:
    """The name of one file in `directory` for each of `frames`."""

    directory: Path
    frames: range
    file_names: tuple[str, ...]

    def get_path(self, frame: int) -> Path:
        return self.directory / self.file_names[self.frames.index(frame)]


def is_image_path(path: Path) -> bool:
    """Return whether `path` refers to a still or an image sequence, as opposed to a movie."""
    return path.suffix.lower() in IMAGE_SUFFIXES or path.is_dir()


def find_sequence(path: Path) -> ImageSequence:
    """Return the sequence for `path`: a directory, a `####` or `%04d` pattern, or any file of a sequence."""
    if path.is_dir():
        return _find_sequence_in_directory(path)
    if path.is_file():
        return _find_sequence_of_file(path)
    placeholders = list(_PLACEHOLDER.finditer(path.stem))
    if not placeholders or not path.parent.is_dir():
        raise InputError(f"{path} does not exist: check the clip's path")
    start, end = placeholders[-1].span()
    pattern = NamePattern(path.stem[:start], path.stem[end:], path.suffix.lower())
    files = _group_by_pattern(_list_image_names(path.parent)).get(pattern)
    if not files:
        raise InputError(f"no file matches {path}: check the pattern")
    return _create_sequence(path.parent, pattern, files)


def _list_image_names(directory: Path) -> list[str]:
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry in entries if not entry.is_dir()]
    except OSError as error:
        raise InputError(f"cannot list {directory} ({error.strerror}): check its permissions") from error
    visible_names = (name for name in names if not name.startswith("."))
    return sorted(name for name in visible_names if _split_suffix(name)[1] in IMAGE_SUFFIXES)


def _split_suffix(name: str) -> tuple[str, str]:
    stem, dot, suffix = name.rpartition(".")
    return stem, dot + suffix.lower()


def _parse_frame_numbers(name: str) -> list[tuple[NamePattern, int]]:
    """Return (pattern, frame) for each number in `name` that could be the frame number, the last first."""
    stem, suffix = _split_suffix(name)
    return [
        (NamePattern(stem[: digits.start()], stem[digits.end() :], suffix), int(digits[0]))
        for digits in reversed(list(_DIGITS.finditer(stem)))
        if len(digits[0].lstrip("0")) <= MAX_FRAME_DIGITS
    ]


def _is_version_number(pattern: NamePattern) -> bool:
    """Return whether the number in `pattern` is a version, as in `v003`."""
    return bool(_VERSION_PREFIX.search(pattern.head))


def _group_by_pattern(names: list[str]) -> dict[NamePattern, list[NumberedFile]]:
    groups = defaultdict(list)
    for name in names:
        for pattern, frame in _parse_frame_numbers(name):
            groups[pattern].append((frame, name))
    for pattern in [pattern for pattern in groups if _has_minus_sign(pattern, groups)]:
        groups[pattern.remove_sign()] += [(-frame, name) for frame, name in groups.pop(pattern)]
    return dict(groups)


def _has_minus_sign(pattern: NamePattern, groups: dict[NamePattern, list[NumberedFile]]) -> bool:
    """Return whether `pattern.head` ends with a minus sign, as in `a.-008`, not a separator as in `a-008`."""

    def has_frame_zero(candidate: NamePattern) -> bool:
        return any(frame == 0 for frame, _ in groups.get(candidate, ()))

    if not pattern.head.endswith("-") or has_frame_zero(pattern):
        return False
    return pattern.head[-2:-1] in ("", ".", "_") or has_frame_zero(pattern.remove_sign())


def _select_pattern(name: str, groups: dict[NamePattern, list[NumberedFile]]) -> NamePattern | None:
    """Return the pattern of the last number in `name` that varies between files, or else of its last number.

    A version number is selected only if `name` has no other number.
    """
    patterns = [
        pattern if pattern in groups else pattern.remove_sign() for pattern, _ in _parse_frame_numbers(name)
    ]
    frame_patterns = [pattern for pattern in patterns if not _is_version_number(pattern)]
    varying_patterns = [pattern for pattern in frame_patterns if len(groups[pattern]) > 1]
    return next(iter(varying_patterns or frame_patterns or patterns), None)


def _find_sequence_of_file(path: Path) -> ImageSequence:
    groups = _group_by_pattern(sorted({path.name, *_list_image_names(path.parent)}))
    pattern = _select_pattern(path.name, groups)
    if pattern is None:
        return ImageSequence(path.parent, range(1, 2), (path.name,))
    return _create_sequence(path.parent, pattern, groups[pattern])


def _find_sequence_in_directory(directory: Path) -> ImageSequence:
    """Return the sequence in `directory`. Raise InputError unless there is exactly one."""
    names = _list_image_names(directory)
    if not names:
        raise InputError(f"{directory} contains no images: specify the directory of frames, or a movie file")
    if len(names) == 1:
        return _find_sequence_of_file(directory / names[0])
    groups = _group_by_pattern(names)
    candidates = {_select_pattern(name, groups) for name in names}
    patterns = sorted(pattern for pattern in candidates if pattern and len(groups[pattern]) > 1)
    if not patterns:
        raise InputError(
            f"the images in {directory} ({_format_list(names)}) are not a numbered sequence: specify one file"
        )
    if len(patterns) > 1:
        pattern_list = _format_list([str(pattern) for pattern in patterns])
        raise InputError(
            f"{directory} contains {len(patterns)} sequences ({pattern_list}): "
            "specify a file of the sequence to use"
        )
    return _create_sequence(directory, patterns[0], groups[patterns[0]])


def _create_sequence(directory: Path, pattern: NamePattern, files: list[NumberedFile]) -> ImageSequence:
    """Return the sequence of `files`. Raise InputError if a frame is duplicated or missing."""
    files = sorted(files)
    gaps = []
    for (frame, name), (next_frame, next_name) in pairwise(files):
        if next_frame == frame:
            raise InputError(
                f"{name} and {next_name} in {directory} are both frame {frame}: "
                "move one of them to another directory"
            )
        if next_frame > frame + 1:
            gaps.append(f"{frame + 1}" + (f" to {next_frame - 1}" if next_frame > frame + 2 else ""))
    if gaps:
        raise InputError(
            f"{directory / str(pattern)} is missing frame {_format_list(gaps)}: "
            "restore the missing files, or move a contiguous frame range to a separate directory"
        )
    return ImageSequence(directory, range(files[0][0], files[-1][0] + 1), tuple(name for _, name in files))


def _format_list(items: list[str]) -> str:
    remainder = f" and {len(items) - MAX_LISTED_ITEMS} more" if len(items) > MAX_LISTED_ITEMS else ""
    return ", ".join(items[:MAX_LISTED_ITEMS]) + remainder
