"""Footage is identified by its content, and not by its path, its file dates or the release that reads it."""

import os
import shutil
from dataclasses import replace

import pytest
from synthetic import make_shot
from vidseg import InputError, ShotFolder, open_plate
from vidseg.media import footage_files
from vidseg.media.footage_files import FootageFiles
from vidseg.media.source_info import describe_source, open_source
from vidseg.storage.ownership import check_source

SHOT = make_shot(frame_count=3, size=(64, 48))
OTHER_SHOT = make_shot(frame_count=3, size=(64, 48), seed=1)


@pytest.fixture
def results(tmp_path):
    return ShotFolder(tmp_path / "out")


@pytest.fixture
def large_clip(tmp_path, monkeypatch):
    """An uncompressed sequence, with limits so low that only 8 bytes of each file are sampled."""
    monkeypatch.setattr(footage_files, "MAX_FULL_CHECKSUM_BYTES", 0)
    monkeypatch.setattr(footage_files, "CHECKSUM_SAMPLE_BYTES", 2)
    monkeypatch.setattr(footage_files, "CHECKSUM_SAMPLE_COUNT", 1)
    clip = SHOT.write_sequence(tmp_path / "plate", suffix=".bmp")
    for path in clip.iterdir():
        os.utime(path, (1000, 1000))
    return clip


def store_source(results, clip, colorspace=None, overwrite=False):
    with open_source(clip, results, colorspace) as plate, results.edit_manifest() as manifest:
        source = describe_source(plate, results.root)
        check_source(manifest, source, overwrite)
        manifest.source = source
    return source


def test_fingerprint_equals_that_of_version_1(version_1_project):
    stored = ShotFolder(version_1_project / "results").read_manifest().source
    assert FootageFiles(version_1_project / "plate").matches_source(stored)


def test_same_content_and_same_path_are_accepted_and_another_clip_is_refused(results, tmp_path):
    first = store_source(results, SHOT.write_sequence(tmp_path / "a"))
    assert store_source(results, SHOT.write_sequence(tmp_path / "b")).fingerprint == first.fingerprint
    assert store_source(results, tmp_path / "a", "Linear Rec.709").fingerprint != first.fingerprint
    OTHER_SHOT.write_sequence(tmp_path / "a")
    assert store_source(results, tmp_path / "a" / "plate.####.png").fingerprint != first.fingerprint
    with pytest.raises(InputError, match=r"another clip.*--overwrite"):
        store_source(results, tmp_path / "b")
    assert store_source(results, tmp_path / "b", overwrite=True).fingerprint == first.fingerprint


def test_stored_colorspace_is_default_for_same_footage_only(results, tmp_path):
    stored = store_source(results, SHOT.write_sequence(tmp_path / "a"), "Linear Rec.709")
    assert store_source(results, tmp_path / "a") == stored
    assert store_source(results, OTHER_SHOT.write_sequence(tmp_path / "a")).colorspace == "sRGB"


@pytest.mark.parametrize("is_version_1", [False, True])
def test_large_uncompressed_clip_keeps_its_fingerprint_without_file_dates(results, large_clip, is_version_1):
    original = store_source(results, large_clip)
    if is_version_1:
        with results.edit_manifest() as manifest:
            manifest.source = replace(original, signature=None)
        assert store_source(results, large_clip) == original
    copy = shutil.copytree(large_clip, large_clip.with_name("copy"), copy_function=shutil.copyfile)
    assert FootageFiles(copy).compute_fingerprint(original.frames, "sRGB") != original.fingerprint
    assert not FootageFiles(copy).matches_source(original, is_quick=True)
    stored = store_source(results, copy)
    assert stored.fingerprint == original.fingerprint
    assert FootageFiles(copy).matches_source(stored, is_quick=True)


def test_edit_between_samples_of_large_uncompressed_clip_is_detected(results, large_clip):
    original = store_source(results, large_clip)
    content = bytearray((large_clip / "plate.0002.bmp").read_bytes())
    content[1000] ^= 1
    (large_clip / "plate.0002.bmp").write_bytes(content)
    edited = store_source(results, large_clip)
    assert edited.signature.sample_hash == original.signature.sample_hash
    assert edited.fingerprint != original.fingerprint


def test_footage_replaced_after_opening_is_refused(results, tmp_path):
    clip = SHOT.write_sequence(tmp_path / "a")
    with open_source(clip, results) as plate:
        files = FootageFiles(clip)
        assert plate.fingerprint == open_plate(clip).fingerprint
        OTHER_SHOT.write_sequence(clip)
        with pytest.raises(InputError, match="modified while it was in use"):
            describe_source(plate, results.root)
        with pytest.raises(InputError, match=r"plate\.0002\.png was modified"):
            files.check_unchanged(2)
