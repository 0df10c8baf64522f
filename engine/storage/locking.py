"""Locks between threads and processes.

A lock is a file of its own: where locks are mandatory (Windows, SMB), a locked file cannot be read.
`filelock` is imported on use, because Blender's process imports this module but takes no lock.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

WAIT_CALLBACK_INTERVAL_SECONDS = 0.1
POLL_INTERVAL_SECONDS = 0.02


@contextmanager
def hold_lock(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold the lock file `path`, calling `on_wait` periodically while another holder has it.

    The operating system releases the lock when its holder dies.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(path, WAIT_CALLBACK_INTERVAL_SECONDS)
    while not lock.is_locked:
        try:
            lock.acquire(poll_interval=POLL_INTERVAL_SECONDS)
        except Timeout:
            on_wait()
    try:
        yield
    finally:
        lock.release()


def run_if_unlocked(path: Path, action: Callable[[], object]) -> None:
    """Call `action` under the lock file `path`, unless another holder has the lock."""
    from filelock import FileLock, Timeout

    with suppress(Timeout), FileLock(path, timeout=0):
        action()
