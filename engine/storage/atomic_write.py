"""Atomic file replacement. Standard library only, so Blender imports it."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RETRY_INTERVAL_SECONDS = 0.02
MAX_REPLACE_RETRIES = 100  # Windows cannot replace a file while a viewer or a virus scanner reads it.


def replace_file(source: Path, target: Path) -> None:
    for _ in range(MAX_REPLACE_RETRIES if sys.platform == "win32" else 0):
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(RETRY_INTERVAL_SECONDS)
    source.replace(target)


@contextmanager
def write_atomically(path: Path, temporary_path: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds, and is deleted if it raises."""
    if temporary_path is None:
        temporary_path = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.partial")
    try:
        yield temporary_path
        replace_file(temporary_path, path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
