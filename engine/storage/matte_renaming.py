"""Atomic renaming of matte directories. Standard library only.

The renamed copies are built in a staging directory, next to a journal. Saving the new object names in the
manifest commits the rename. `finish_rename` then swaps the directories, or discards an uncommitted rename,
and can be repeated after a kill at any point.
"""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .atomic_write import replace_file, write_atomically
from .file_names import parse_frame_number
from .manifest import ShotObject
from .result_directory import ShotFolder

STAGING_DIRECTORY_NAME = ".vidseg-rename"  # Among the matte directories, so it is on their file system.


@contextmanager
def rename_atomically(
    results: ShotFolder, moves: Mapping[Path, Path], objects: Sequence[ShotObject]
) -> Iterator[None]:
    """Move each matte directory in `moves` to its value, if the block saves `objects` in the manifest."""
    try:
        sources = [source for source in moves if source.is_dir()]
        for source in sources:
            _stage_directory(results, source, moves[source])
        if sources:
            journal = {"names": [entry.name for entry in objects], "sources": [path.name for path in sources]}
            with write_atomically(_get_journal_path(results)) as temporary_path:
                temporary_path.write_text(json.dumps(journal), encoding="utf-8")
        yield
    finally:
        finish_rename(results)


def has_unfinished_rename(results: ShotFolder) -> bool:
    return _get_journal_path(results).exists()


def finish_rename(results: ShotFolder) -> None:
    staging_directory = results.mattes_directory / STAGING_DIRECTORY_NAME
    if has_unfinished_rename(results):
        journal = json.loads(_get_journal_path(results).read_bytes())
        if journal["names"] == [entry.name for entry in results.objects()]:
            (staging_directory / "old").mkdir(exist_ok=True)
            for name in journal["sources"]:
                if not (staging_directory / "old" / name).exists():
                    replace_file(results.mattes_directory / name, staging_directory / "old" / name)
            for directory in list((staging_directory / "new").iterdir()):
                with suppress(FileNotFoundError):  # Windows cannot replace even an empty directory.
                    (results.mattes_directory / directory.name).rmdir()
                replace_file(directory, results.mattes_directory / directory.name)
        _get_journal_path(results).unlink()
    shutil.rmtree(staging_directory, ignore_errors=True)


def _stage_directory(results: ShotFolder, source: Path, target: Path) -> None:
    """Copy `source` with the file names that its mattes have in `target`. Other files keep their names."""
    staged_directory = results.mattes_directory / STAGING_DIRECTORY_NAME / "new" / target.name
    shutil.copytree(source, staged_directory)
    for path in list(source.glob("*.png")):
        frame = parse_frame_number(path)
        if frame is not None and path.name == f"{source.name}.{frame:04d}.png":
            new_name = f"{target.name}.{frame:04d}.png"
            results.registry.copy_record(path, target / new_name)
            (staged_directory / path.name).rename(staged_directory / new_name)


def _get_journal_path(results: ShotFolder) -> Path:
    return results.mattes_directory / STAGING_DIRECTORY_NAME / "journal.json"
