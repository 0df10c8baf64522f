"""Sets of frames as inclusive [first, last] pairs. Standard library only, so Blender imports it."""

from collections.abc import Collection, Iterable
from itertools import groupby

from .limits import MAX_FRAMES

MAX_LISTED_RANGES = 5


def group_into_ranges(frames: Iterable[int]) -> list[range]:
    """Return the runs of consecutive frames, in ascending order."""
    runs = [list(run) for _, run in groupby(enumerate(sorted(frames)), lambda pair: pair[1] - pair[0])]
    return [range(run[0][1], run[-1][1] + 1) for run in runs]


def encode_frame_ranges(frames: Iterable[int]) -> list[list[int]]:
    return [[run[0], run[-1]] for run in group_into_ranges(frames)]


def decode_frame_ranges(pairs: Iterable[Iterable[int]]) -> frozenset[int]:
    """Return the frames of `pairs`. Raise ValueError or TypeError if they are malformed."""
    ranges = [range(first, last + 1) for first, last in pairs]
    if sum(map(len, ranges)) > MAX_FRAMES:
        raise ValueError(f"more than {MAX_FRAMES} frames")
    return frozenset().union(*ranges)


def format_frames(frames: Collection[int]) -> str:
    """Return `frames` for a message, such as "frames 1-20, 35"."""
    ranges = [
        f"{first}{' to ' if first < 0 else '-'}{last}" if last > first else f"{first}"
        for first, last in encode_frame_ranges(frames)
    ]
    overflow = " and others" if len(ranges) > MAX_LISTED_RANGES else ""
    return f"frame{'s' * (len(frames) > 1)} {', '.join(ranges[:MAX_LISTED_RANGES])}{overflow}"
