import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vidseg import Cancelled, InputError, ShotFolder
from vidseg.storage.file_registry import RETAINED_ENTRY_COUNT


@pytest.fixture
def results(tmp_path):
    return ShotFolder(tmp_path / "out")


def write_result(results, path, input_hash, content=None):
    with results.writing(path, input_hash) as temporary_path:
        temporary_path.write_text(content or input_hash)


ACTIONS = st.sampled_from(["write", "fail", "remove", "user writes", "user deletes"])


@given(st.lists(st.tuples(ACTIONS, st.sampled_from("abc")), max_size=10))
@settings(max_examples=60)
def test_any_action_sequence_preserves_unmanaged_files_and_reports_current_hash(tmp_path_factory, actions):
    results = ShotFolder(tmp_path_factory.mktemp("registry"))
    path, content = results.labels_path(1), None
    for action, input_hash in actions:
        is_unmanaged = content == "user"
        if action == "write":
            with pytest.raises(InputError) if is_unmanaged else nullcontext():
                write_result(results, path, input_hash)
                content = input_hash
        elif action == "fail":
            with suppress(Cancelled, InputError), results.writing(path, input_hash) as temporary_path:
                temporary_path.write_text("partial")
                raise Cancelled
        elif action == "remove":
            results.remove(path.parent)
            content = content if is_unmanaged else None
        elif action == "user writes":
            path.parent.mkdir(exist_ok=True)
            path.write_text(content := "user")
        else:
            path.unlink(missing_ok=True)
            content = None
        assert (path.read_text() if path.exists() else None) == content
        for candidate in "abc":
            assert results.is_current(path, candidate) == (content == candidate)


def test_modified_file_of_same_size_is_not_overwritten(results):
    path = results.matte_path("bear", 1)
    write_result(results, path, "a")
    path.write_text("b")
    with pytest.raises(InputError, match="changed after VidSeg wrote it"):
        write_result(results, path, "c")
    assert path.read_text() == "b"


def test_symlink_is_not_followed_on_write(results, tmp_path):
    path = results.labels_path(1)
    path.parent.mkdir(parents=True)
    path.symlink_to(tmp_path / "link_target")
    with pytest.raises(InputError, match="not written by VidSeg"):
        write_result(results, path, "a")
    assert not (tmp_path / "link_target").exists()


def test_killed_write_keeps_old_file_and_next_run_removes_temporary_file(results):
    path = results.labels_path(1)
    write_result(results, path, "a")
    code = (
        "import os, sys, vidseg\n"
        "with vidseg.ShotFolder(sys.argv[1]).writing(sys.argv[2], 'b') as temporary:\n"
        "    temporary.write_text('partial'); os._exit(9)"
    )
    assert subprocess.call([sys.executable, "-c", code, results, path]) == 9
    assert results.is_current(path, "a") and list(path.parent.iterdir()) == [path]
    assert list(results.work_path("partial").iterdir())
    write_result(ShotFolder(results.root), results.labels_path(2), "a")
    assert not list(results.work_path("partial").iterdir())


def test_concurrent_writes_to_one_file_are_serialized(results):
    path, input_hashes = results.labels_path(1), "abcd" * 5

    def write_version(input_hash):
        write_result(ShotFolder(results.root), path, input_hash, input_hash * 9999)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(write_version, input_hashes))
    last_hash = path.read_text()[0]
    assert path.read_text() == last_hash * 9999
    assert [input_hash for input_hash in "abcd" if results.is_current(path, input_hash)] == [last_hash]


def test_record_length_is_bounded(results):
    path = results.labels_path(1)
    for index in range(5 * RETAINED_ENTRY_COUNT):
        write_result(results, path, str(index))
    (record,) = results.work_path("written").iterdir()
    assert record.read_text().count("\n") <= 2 * RETAINED_ENTRY_COUNT
    assert results.is_current(path, str(index))


def test_file_outside_result_directory_is_managed_by_its_writer(results, tmp_path):
    path = tmp_path / "delivery" / "cutout.mov"
    write_result(results, path, "a")
    write_result(results, path, "b")
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "b"
    with pytest.raises(InputError, match="not written by VidSeg"):
        write_result(ShotFolder(tmp_path / "another"), path, "c")


def test_revision_changes_on_write_and_remove(results):
    path = results.labels_path(1)
    write_result(results, path, "a")
    first_revision = results.revision()
    assert results.is_current(path, "a") and results.revision() == first_revision
    write_result(results, path, "b")
    second_revision = results.revision()
    results.remove(path)
    assert len({first_revision, second_revision, results.revision()}) == 3
