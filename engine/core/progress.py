"""Progress reporting for long-running calls."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """`done` of `total` units of `stage` are finished. If `total` is 0, the event only carries a `note`.

    `frame` is set when that frame's files have just been written.
    """

    stage: str
    done: int = 0
    total: int = 0
    frame: int | None = None
    note: str = ""


# Called on the caller's own thread, so it may raise `Cancelled`.
Progress = Callable[[Event], None]


def ignore_progress(event: Event) -> None:
    """Discard `event`. This is the default progress callback."""
