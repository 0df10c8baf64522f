"""The result directory of each owner. A directory belongs to one owner in one .blend file.

A copy of the owner or of its file reads the same directory, and gets its own copy at its first write.
"""

import os
import shutil
import uuid
from itertools import count
from pathlib import Path

import bpy
from bpy.types import ID, Image, MovieClip

from ...engine.core.errors import InputError
from ...engine.media.footage_files import FootageFiles
from ...engine.storage.directory_copy import copy_results
from ...engine.storage.file_names import sanitize_file_name
from ...engine.storage.ownership import DirectoryOwner
from ...engine.storage.result_directory import ShotFolder
from ..clip.clip_info import get_clip_info
from ..registration import EXTENSION_MODULE
from . import locations
from .locations import FILE_KEY, OWNER_KEY, UID_KEY, DirectoryLocation, get_location


def find_result_directory(owner: ID) -> ShotFolder | None:
    """Return the directory that `owner` reads, or None if it has none yet. Safe to call while drawing."""
    location = get_location(owner)
    return ShotFolder(location.root) if location else None


def ensure_result_directory(owner: ID, directory: str = "", overwrite: bool = False) -> ShotFolder:
    """Return a result directory that `owner` may write, choosing or copying one if necessary.

    A non-empty `directory` becomes the result directory from now on. It is refused if it belongs to another
    clip or file, unless `overwrite` is set.
    """
    if owner.library:
        raise InputError(
            f"{owner.name!r} is linked from {owner.library.filepath}: make it local, or open that file"
        )
    locations.repair_location(owner)
    location = get_location(owner)
    if directory and (location is None or location.root != locations.resolve_directory(directory)):
        location = DirectoryLocation(locations.resolve_directory(directory), is_managed=False)
    location = location or DirectoryLocation(
        _choose_managed_root(owner, bpy.data.filepath, may_exist=True), is_managed=True
    )
    results = ShotFolder(location.root)
    is_inherited = _has_own_results(owner, location)
    other_owner = None if overwrite else _describe_other_owner(owner, location)
    if other_owner and is_inherited and not directory:
        location = copy_directory(owner, location, bpy.data.filepath)
    elif other_owner:
        raise InputError(f"{results.root} belongs to {other_owner}: choose another result directory")
    elif not (overwrite or is_inherited) and _holds_other_clip(owner, results):
        raise InputError(
            f"{results.root} belongs to another clip, {results.source()[0]}: choose another result directory"
        )
    else:
        for other in list_users(location.root):
            if other != owner:
                locations.set_location(other, copy_directory(other, location, bpy.data.filepath))
        claim_directory(owner, location.root, bpy.data.filepath)
    if location != get_location(owner):
        locations.set_location(owner, location)
    return ShotFolder(location.root)


def link_image(image: Image, owner: ID, path: Path) -> None:
    """Point `image` at `path` in the result directory of `owner`. It then follows that directory."""
    results = find_result_directory(owner)
    assert results
    image[OWNER_KEY], image[FILE_KEY] = owner, path.relative_to(results.root).as_posix()
    locations.relink_images(owner, results.root, bpy.data.filepath)


def _describe_other_owner(owner: ID, location: DirectoryLocation) -> str | None:
    """Return the file or the clip that `location` belongs to, or None if `owner` may claim it."""
    root = location.root
    stored = DirectoryOwner.read_from(ShotFolder(root))
    if stored is None:
        # The first release stored no owner, but named a managed directory's parent after the file.
        if location.is_managed and root.exists() and root.parent != _get_managed_parent(bpy.data.filepath):
            return "another file"
    elif not _is_open_file(stored.project_file):
        # A missing file was probably moved, and keeps a directory that the user chose.
        is_missing = not (stored.project_file and stored.project_file.exists())
        if location.is_managed or not is_missing:
            return str(stored.project_file or "an unsaved file")

    def rank_user(user: ID) -> tuple[bool, bool, int]:
        has_uid = stored is not None and user.get(UID_KEY) == stored.uid
        return has_uid, user.name == (stored.name if stored else root.name), -user.session_uid

    original = max([owner, *list_users(root)], key=rank_user)
    return None if original == owner else repr(original.name)


def is_claimed_by(owner: ID, location: DirectoryLocation) -> bool:
    """Return whether `location` records that it belongs to `owner` in the open file."""
    stored = DirectoryOwner.read_from(ShotFolder(location.root))
    return bool(stored and stored.uid == owner.get(UID_KEY) and not _describe_other_owner(owner, location))


def claim_directory(owner: ID, root: Path, blend_path: str) -> None:
    """Record in `root` that it belongs to `owner` in the file `blend_path`."""
    results, uid = ShotFolder(root), owner.get(UID_KEY) or uuid.uuid4().hex
    identity = DirectoryOwner(uid, owner.name, Path(os.path.normpath(blend_path)) if blend_path else None)
    if DirectoryOwner.read_from(results) != identity:
        identity.write_to(results)
    if UID_KEY not in owner:
        owner[UID_KEY] = uid


def copy_directory(owner: ID, location: DirectoryLocation, blend_path: str) -> DirectoryLocation:
    """Copy `location` to a new managed directory of `owner` in the file `blend_path`."""
    root = _choose_managed_root(owner, blend_path, may_exist=False)
    try:
        copy_results(ShotFolder(location.root), root, include_other_files=location.is_managed)
    except OSError as error:
        shutil.rmtree(root, ignore_errors=True)
        raise InputError(f"cannot copy {location.root} to {root} ({error.strerror}): fix the cause") from None
    claim_directory(owner, root, blend_path)
    return DirectoryLocation(root, is_managed=True)


def is_unsaved_directory(root: Path) -> bool:
    return root.parent == _get_managed_parent("")


def _get_managed_parent(blend_path: str) -> Path:
    """Return the parent of the managed directories of the file `blend_path`, which is "" if it is unsaved.

    An unsaved file's is outside Blender's temporary directory, so that a recovered session finds its results.
    """
    if not blend_path:
        return Path(bpy.utils.extension_path_user(EXTENSION_MODULE, path="unsaved", create=True))
    return Path(os.path.normpath(blend_path)).with_name(f"{Path(blend_path).stem}_vidseg")


def _choose_managed_root(owner: ID, blend_path: str, may_exist: bool) -> Path:
    """Return an unused root. With `may_exist`, it can hold this clip's results from a discarded session."""

    def is_available(root: Path) -> bool:
        if list_users(root):
            return False
        return not root.exists() or (
            may_exist
            and not _describe_other_owner(owner, DirectoryLocation(root, is_managed=True))
            and not _holds_other_clip(owner, ShotFolder(root))
        )

    parent, name = _get_managed_parent(blend_path), sanitize_file_name(owner.name)
    if not blend_path:
        return parent / uuid.uuid4().hex[:12]
    return next(
        filter(is_available, (parent / (f"{name}-{number}" if number > 1 else name) for number in count(1)))
    )


def list_users(root: Path) -> list[ID]:
    """Return the local owners whose result directory is `root`."""
    owners = locations.list_local_owners()
    return [owner for owner in owners if (location := get_location(owner)) and location.root == root]


def _is_open_file(path: Path | None) -> bool:
    if path is None or not bpy.data.filepath:
        return path is None and not bpy.data.filepath
    return path.resolve() == Path(bpy.data.filepath).resolve()


def _has_own_results(owner: ID, location: DirectoryLocation) -> bool:
    """Return whether the results in `location` were made for `owner`, or for the original of that copy."""
    results = ShotFolder(location.root)
    stored = DirectoryOwner.read_from(results)
    # The first release stored no id of the clip, but did store those of its objects.
    object_uids = results.read_manifest().segmentation.record.names
    return (
        location.is_managed
        or (stored is not None and stored.uid == owner.get(UID_KEY))
        or any(entry.uid in object_uids for entry in getattr(owner.vidseg, "objects", ()))
    )


def _holds_other_clip(owner: ID, results: ShotFolder) -> bool:
    source = results.read_manifest().source
    if source is None or not isinstance(owner, MovieClip):
        return False
    files = FootageFiles(get_clip_info(owner).path)
    return not (files.is_at_path(results.source()[0]) or files.matches_source(source))
