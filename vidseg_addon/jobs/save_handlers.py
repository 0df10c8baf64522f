"""Jobs are suspended while Save As copies their result directories, and resumed in the copies."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...engine.worker.request import Request
from ..registration import handle_events
from ..results import retiming, saving
from . import scheduler

_suspended_tasks: list[scheduler.Task] = []


def _relocate_argument(value: Any, moved_roots: Mapping[Path, Path]) -> Any:
    """Return the task argument `value`, with a path under a key of `moved_roots` moved to its value."""
    if isinstance(value, Request):
        keys = tuple(replace(key, path=_relocate_argument(key.path, moved_roots)) for key in value.mask_keys)
        directory = _relocate_argument(value.output_directory, moved_roots)
        return replace(value, output_directory=directory, mask_keys=keys)
    for old_root, new_root in moved_roots.items():
        if isinstance(value, Path) and value.is_relative_to(old_root):
            return new_root / value.relative_to(old_root)
    return value


@handle_events("save_pre")
def _on_save_pre(blend_path: str, *_: object) -> None:
    retiming.sync_all_clips()
    saving.begin_save(blend_path, lambda: _suspended_tasks.extend(scheduler.suspend_jobs()))


@handle_events("save_post", "save_post_fail")
def _on_save_post(blend_path: str, *_: object) -> None:
    moved_roots = saving.finish_save(blend_path)
    while _suspended_tasks:
        task = _suspended_tasks.pop(0)
        arguments = {name: _relocate_argument(value, moved_roots) for name, value in task.arguments.items()}
        scheduler.start_job(replace(task, arguments=arguments))
