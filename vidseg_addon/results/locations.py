"""The path that an owner stores for its result directory, and the Images that point into that directory.

An `owner` is a MovieClip, or the node group of a Stylize node without a clip. Blender remaps the path of an
Image when it appends or saves it, but not the path in `owner.vidseg.directory`.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import bpy
from bpy.types import ID, BlendImportContext, Image, Library

from ...engine.storage.ownership import DirectoryOwner
from ...engine.storage.result_directory import ShotFolder
from ..registration import handle_events

# Custom properties of an Image: its owner, and its path relative to the result directory.
OWNER_KEY, FILE_KEY = "vidseg_clip", "vidseg_file"
UID_KEY = "vidseg_id"  # Custom property of an owner: its id in the directory's `DirectoryOwner`.


@dataclass(frozen=True)
class DirectoryLocation:
    root: Path
    is_managed: bool  # VidSeg chose the directory.


# The stored paths that VidSeg has replaced and the current location, by the owner's session_uid. Undo can
# restore such a path, which must then be redirected.
_relocations: dict[int, tuple[set[str], DirectoryLocation]] = {}
# The stored path and the root of each linked owner, by session_uid. Make Local keeps that path unchanged.
_linked_roots: dict[int, tuple[str, Path]] = {}


def list_owners() -> list[ID]:
    return [*bpy.data.movieclips, *(group for group in bpy.data.node_groups if hasattr(group, "vidseg"))]


def list_local_owners() -> list[ID]:
    return [owner for owner in list_owners() if not owner.library]


def get_location(owner: ID) -> DirectoryLocation | None:
    settings = owner.vidseg
    if not settings.directory:
        return None
    linked_path, root = _linked_roots.get(owner.session_uid, ("", Path()))
    if owner.library or settings.directory != linked_path:
        root = resolve_directory(settings.directory, owner.library)
    return DirectoryLocation(root, is_managed=settings.directory == settings.own_directory)


def set_location(owner: ID, location: DirectoryLocation, blend_path: str | None = None) -> None:
    """Store `location` relative to the file `blend_path`, by default the open file."""
    replaced_paths = _relocations.get(owner.session_uid, (set(), location))[0] | {owner.vidseg.directory}
    _relocations[owner.session_uid] = replaced_paths, location
    _linked_roots.pop(owner.session_uid, None)
    stored_path = _format_stored_path(location.root, blend_path or bpy.data.filepath)
    owner.vidseg.directory = stored_path
    owner.vidseg.own_directory = stored_path if location.is_managed else ""
    # When it saves, Blender remaps an Image's relative path from the open file's directory.
    relink_images(owner, location.root, bpy.data.filepath or blend_path or "")


def relink_images(owner: ID, root: Path, blend_path: str) -> None:
    """Point the Images of `owner` into `root`, relative to the file `blend_path`."""
    directory = _format_stored_path(root, blend_path)
    for image in _list_images(owner):
        path = directory.rstrip("/\\") + "/" + image[FILE_KEY]
        if not image.library and image.filepath != path:
            image.filepath = path


def repair_location(owner: ID) -> None:
    """Make the stored path of the local `owner` and its Images agree, after it has come from another file."""
    if (location := get_location(owner)) is None:
        return
    root = _find_root_from_images(owner, location.root) or location.root
    if root == resolve_directory(owner.vidseg.directory):
        relink_images(owner, root, bpy.data.filepath)
    else:
        set_location(owner, DirectoryLocation(root, location.is_managed))


def resolve_directory(directory: str, library: Library | None = None) -> Path:
    """Return the absolute path of `directory`, which may be relative to the open file or to `library`."""
    return Path(os.path.normpath(Path(bpy.path.abspath(directory, library=library)).expanduser().absolute()))


def _list_images(owner: ID) -> list[Image]:
    return [image for image in bpy.data.images if image.get(OWNER_KEY) == owner and FILE_KEY in image]


def _find_root_from_images(owner: ID, stored_root: Path) -> Path | None:
    """Return the directory of the Images of `owner`, if its stored path is relative to another file."""
    stored_owner, stored_path = DirectoryOwner.read_from(ShotFolder(stored_root)), owner.vidseg.directory
    if not stored_path.startswith("//") or (stored_owner and stored_owner.uid == owner.get(UID_KEY)):
        return None
    stored_parts = tuple(part for part in Path(stored_path[2:]).parts if part != "..")
    for image in _list_images(owner):
        path = resolve_directory(image.filepath, image.library)
        root = Path(*path.parts[: -len(Path(image[FILE_KEY]).parts)])
        if (
            root.parts[len(root.parts) - len(stored_parts) :] == stored_parts
            and (root / "shot.json").is_file()
        ):
            return root
    return None


def _format_stored_path(root: Path, blend_path: str) -> str:
    """Return `root` relative to the file `blend_path`, or absolute if they have no common directory."""
    with suppress(ValueError):  # The paths are on different Windows drives.
        if blend_path and Path(os.path.commonpath([root, blend_path])).name:
            return "//" + Path(os.path.relpath(root, Path(blend_path).parent)).as_posix()
    return str(root)


def _remember_library(owner: ID, library: Library) -> None:
    if directory := owner.vidseg.directory:
        _linked_roots[owner.session_uid] = directory, resolve_directory(directory, library)


@handle_events("undo_post", "redo_post")
def _reapply_relocations(*_: object) -> None:
    for owner in list_local_owners():
        replaced_paths, location = _relocations.get(owner.session_uid, (set(), None))
        if location and owner.vidseg.directory in replaced_paths and get_location(owner) != location:
            set_location(owner, location)


@handle_events("blend_import_post")
def _on_import_post(import_context: BlendImportContext, *_: object) -> None:
    owners = list_owners()
    for item in import_context.import_items:
        if item.id in owners and item.source_library and item.append_action != "REUSE_LOCAL":
            _remember_library(item.id, item.source_library)
            if not item.id.library:
                repair_location(item.id)


@handle_events("load_post")
def _on_load_post(*_: object) -> None:
    _relocations.clear()
    _linked_roots.clear()
    for owner in list_owners():
        if owner.library:
            _remember_library(owner, owner.library)
        else:
            repair_location(owner)
