"""Relocation of result directories when the .blend file is saved under a new path.

Save As copies each managed directory, so that corrections in the new file do not change the old file's
mattes. A directory that the user chose never moves, and passes to the new file.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import bpy
from bpy.types import ID, MovieClip

from ...engine.core.errors import InputError
from . import directories, locations
from .locations import DirectoryLocation


class _PendingMove(NamedTuple):
    old_location: DirectoryLocation
    new_location: DirectoryLocation
    passes_to_new_file: bool


_pending_moves: dict[int, _PendingMove] = {}  # Of the save in progress, by the owner's session_uid.


def begin_save(blend_path: str, stop_jobs: Callable[[], None]) -> None:
    """Copy the managed directories that must move next to `blend_path`, after calling `stop_jobs`."""
    _pending_moves.clear()
    for owner in locations.list_local_owners():
        locations.repair_location(owner)
    for owner in locations.list_local_owners() if blend_path else ():
        location = locations.get_location(owner)
        if location and (blend_path != bpy.data.filepath or directories.is_unsaved_directory(location.root)):
            _pending_moves[owner.session_uid] = _prepare_move(owner, location, blend_path, stop_jobs)
    for owner in locations.list_local_owners():
        if move := _pending_moves.get(owner.session_uid):
            locations.set_location(owner, move.new_location, blend_path)


def finish_save(blend_path: str) -> dict[Path, Path]:
    """Store the final locations, and return the new root by old root for each directory that has moved."""
    is_new_file_open = blend_path == bpy.data.filepath  # False after Save Copy or a failure.
    moved_roots = {}
    for owner in locations.list_local_owners():
        if move := _pending_moves.pop(owner.session_uid, None):
            location = move.new_location if is_new_file_open else move.old_location
            locations.set_location(owner, location)
            if location.root != move.old_location.root:
                moved_roots[move.old_location.root] = location.root
            elif is_new_file_open and move.passes_to_new_file:
                with suppress(InputError):  # The directory is read-only.
                    directories.claim_directory(owner, location.root, blend_path)
    for root in filter(directories.is_unsaved_directory, moved_roots):
        if not directories.list_users(root):
            shutil.rmtree(root, ignore_errors=True)
    return moved_roots


def _prepare_move(
    owner: ID, location: DirectoryLocation, blend_path: str, stop_jobs: Callable[[], None]
) -> _PendingMove:
    if not location.is_managed:
        return _PendingMove(location, location, directories.is_claimed_by(owner, location))
    # A render of a node's input cannot be redirected. That directory is copied at its next write instead.
    if not isinstance(owner, MovieClip) and bpy.app.is_job_running("RENDER"):
        return _PendingMove(location, location, False)
    stop_jobs()
    try:
        return _PendingMove(location, directories.copy_directory(owner, location, blend_path), False)
    except InputError as error:
        print(f"VidSeg: {error}")
        return _PendingMove(location, location, False)
