"""Whose results a directory holds. Standard library only, so Blender imports it."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from .atomic_write import write_atomically
from .file_registry import make_directory
from .manifest import Manifest, SourceInfo
from .result_directory import ShotFolder

OWNER_FILE_NAME = "owner.json"


def check_source(manifest: Manifest, source: SourceInfo, overwrite: bool) -> None:
    """Raise InputError if `manifest` is of another clip than `source`, unless `overwrite` is set.

    The same content at another path is the same clip. So is new content at the same path: that is replaced
    footage, which only makes the results stale.
    """
    stored = manifest.source
    if stored is None or overwrite:
        return
    has_same_path = stored.path == source.path or stored.relative_path == source.relative_path
    has_same_content = stored.fingerprint == source.fingerprint or (
        stored.signature
        and source.signature
        and (stored.signature.content_hash, stored.frames) == (source.signature.content_hash, source.frames)
    )
    if not (has_same_path or has_same_content):
        raise InputError(
            f"the result directory belongs to another clip, {stored.path}: "
            f"use another directory for {source.path}, or replace the results with --overwrite"
        )


@dataclass(frozen=True)
class DirectoryOwner:
    """The clip `name`, with the id `uid`, in a host's `project_file`, which is None until it is saved.

    The file is stored relative to the directory, so a moved or wholly copied project still owns it.
    """

    uid: str
    name: str
    project_file: Path | None

    @classmethod
    def read_from(cls, results: ShotFolder) -> "DirectoryOwner | None":
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(results.work_path(OWNER_FILE_NAME).read_bytes())
            project_file = Path(os.path.normpath(results.root / stored["file"])) if stored["file"] else None
            return cls(stored["id"], stored["name"], project_file)
        return None

    def write_to(self, results: ShotFolder) -> None:
        stored_file = self.project_file
        with suppress(ValueError):  # The file is on another Windows drive.
            stored_file = stored_file and Path(os.path.relpath(stored_file, results.root))
        document = {"id": self.uid, "name": self.name, "file": stored_file and stored_file.as_posix()}
        try:
            make_directory(results.work_path())
            with write_atomically(results.work_path(OWNER_FILE_NAME)) as temporary_path:
                temporary_path.write_text(json.dumps(document), encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"cannot write to {results.root} ({error.strerror}): use another directory"
            ) from None
