import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from mutations import mutate_document
from vidseg import Cancelled, InputError, ShotFolder
from vidseg.storage.directory_copy import copy_results
from vidseg.storage.manifest import ShotObject

# The manifest of the first release, which every later release must open.
VERSION_1 = {
    "format": "vidseg",
    "version": 1,
    "objects": [{"index": 1, "name": "bear", "independent": False}],
    "settings": {"segment": {"method": "learned"}},
    "progress": {"segment": {"solved": [[1, 3]]}},
    "source": {
        "path": "/shots/a/plate.####.png",
        "relative_path": "../plate.####.png",
        "colorspace": "sRGB",
        "fingerprint": "0123",
        "frames": [1, 3],
        "width": 64,
        "height": 48,
        "rate": "24",
        "pixel_aspect": 1.0,
        "is_float": False,
    },
}


@pytest.fixture
def results(tmp_path):
    return ShotFolder(tmp_path / "out")


def write_manifest(results, document):
    results.root.mkdir(exist_ok=True)
    (results.root / "shot.json").write_text(json.dumps(document))


def test_layer_paths_follow_public_layout(results):
    assert results.labels_path(7) == results.root / "labels/labels.0007.png"
    assert results.regions_path(12345) == results.root / "regions/regions.12345.png"
    assert results.matte_path("bear", 1001) == results.root / "mattes/bear/bear.1001.png"


def test_negative_frames_are_named_and_removed_by_number(results):
    for frame in (-8, -3, 3):
        with results.writing(results.labels_path(frame)) as temporary_path:
            temporary_path.write_bytes(b"labels")
    results.remove_frames_beyond(range(-3, 1), results.root / "labels")
    assert [path.name for path in (results.root / "labels").iterdir()] == ["labels.-003.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs flock and /proc")
def test_locked_files_hold_no_data_and_are_not_copied(results, tmp_path, monkeypatch):
    """Where `flock` is mandatory, as on SMB, a locked file cannot be read through another descriptor."""
    import fcntl

    locked_paths, flock = set(), fcntl.flock

    def record_lock(descriptor, operation):
        locked_paths.add(Path(f"/proc/self/fd/{descriptor}").readlink())
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", record_lock)
    with results.exclusive("segment"), results.writing(results.labels_path(1), "a") as temporary_path:
        temporary_path.write_bytes(b"labels")
        results.set_objects([ShotObject(1, "bear")])
    assert {path.parent for path in locked_paths} == {results.work_path("locks").resolve()}
    assert not any(path.stat().st_size for path in results.work_path("locks").iterdir())
    copy_results(results, tmp_path / "copy", include_other_files=True)
    copy = ShotFolder(tmp_path / "copy")
    assert copy.is_current(copy.labels_path(1), "a") and not copy.work_path("locks").exists()


def test_reading_creates_no_directory(results):
    assert (results.read(), results.objects()) == ({}, [])
    assert results.is_current(results.labels_path(1), "") is False
    assert not results.root.exists()


def test_version_1_manifest_opens_and_edit_preserves_unknown_keys(results):
    write_manifest(results, VERSION_1 | {"pipeline": {"task": 5}})
    assert results.objects() == [ShotObject(1, "bear")]
    results.set_objects([ShotObject(2, "cub")])
    assert results.read()["pipeline"] == {"task": 5}


def test_clip_moved_with_result_directory_is_found(results, tmp_path):
    write_manifest(results, VERSION_1)
    assert results.source()[0].as_posix() == "/shots/a/plate.####.png"
    (tmp_path / "plate.0001.png").touch()
    assert results.source() == (tmp_path.resolve() / "plate.####.png", "sRGB")


@pytest.mark.parametrize(
    ("document", "expected_message"),
    [({"shot": "sh010"}, "is not VidSeg's"), (VERSION_1 | {"version": 2}, "newer VidSeg")],
)
def test_foreign_or_newer_manifest_is_rejected_and_unchanged(results, document, expected_message):
    write_manifest(results, document)
    with pytest.raises(InputError, match=expected_message):
        results.set_objects([])
    assert [path.name for path in results.root.iterdir()] == ["shot.json"]
    assert json.loads((results.root / "shot.json").read_text()) == document


@given(mutate_document(VERSION_1))
@settings(max_examples=150)
def test_mutated_manifest_opens_or_raises_one_line_error_with_path(tmp_path_factory, document):
    results = ShotFolder(tmp_path_factory.getbasetemp() / "mutated")
    write_manifest(results, document)
    try:
        paths = [results.matte_path(entry.name, 1) for entry in results.objects()]
        results.source()
    except InputError as error:
        assert str(results.root) in str(error) and "\n" not in str(error)
    else:
        assert all(path.parent.parent == results.root / "mattes" for path in paths)


def test_failed_edit_is_not_saved(results):
    results.set_objects([ShotObject(1, "bear")])
    with suppress(Cancelled), results.editing() as document:
        document["objects"] = []
        raise Cancelled
    assert results.objects() == [ShotObject(1, "bear")]


def test_no_edit_is_lost_between_processes_and_threads(results):
    code = (
        "import sys, vidseg\n"
        "for _ in range(25):\n"
        "    with vidseg.ShotFolder(sys.argv[1]).editing() as shot: shot['count'] = shot.get('count', 0) + 1"
    )

    def increment_count():
        for _ in range(25):
            with results.editing() as document:
                document["count"] = document.get("count", 0) + 1

    with ThreadPoolExecutor(4) as executor:
        futures = [
            executor.submit(subprocess.check_call, [sys.executable, "-c", code, results]) for _ in range(2)
        ]
        futures += [executor.submit(increment_count) for _ in range(2)]
    assert not any(future.result() for future in futures)
    assert results.read()["count"] == 100


def test_waiting_for_lock_can_be_cancelled(results):
    def raise_cancelled(event):
        raise Cancelled(event.note)

    def acquire_lock():
        with results.exclusive("segment", raise_cancelled):
            pass

    with results.exclusive("segment"), ThreadPoolExecutor(1) as executor:
        assert "waiting for another run" in str(executor.submit(acquire_lock).exception())


def test_files_remain_current_in_copied_directory(results, tmp_path):
    with results.writing(results.labels_path(1), "a") as temporary_path:
        temporary_path.write_bytes(b"labels")
    copy = ShotFolder(shutil.copytree(results.root, tmp_path / "copy", copy_function=shutil.copyfile))
    assert copy.is_current(copy.labels_path(1), "a")


def test_file_as_result_directory_is_rejected(tmp_path):
    (tmp_path / "out").write_text("notes")
    with pytest.raises(InputError, match="not a directory"):
        ShotFolder(tmp_path / "out").set_objects([])
