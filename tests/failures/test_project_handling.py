"""Locks, painted mattes, dropped objects, renames and copies lose no matte and change none unasked."""

import os
import shutil
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from synthetic import make_shot, read_matte
from vidseg import InputError, Segmenter, ShotFolder, Stroke, TrackSettings, export, write_strokes
from vidseg.cli import main
from vidseg.media.image_files import read_grey, read_indexed
from vidseg.storage import matte_renaming
from vidseg.tracking.matte_writer import MatteComputer

SHOT = make_shot(frame_count=4, size=(96, 64), object_count=2)
BALL, CUP = (
    Stroke(1, name, SHOT.get_stroke_points(label=label)) for label, name in ((1, "ball"), (2, "cup"))
)
SEGMENT = ["segment", "plate", "--out", "out", "--strokes", "strokes.json", "--method", "classic"]
UNPRIVILEGED_USER_ID = 65534


def segment_shot(*options):
    assert main([*SEGMENT, *options, "--progress=none"]) == 0


@pytest.fixture(scope="module")
def segmented_project(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("project")):
        SHOT.write_sequence("plate")
        write_strokes("strokes.json", [BALL, CUP])
        segment_shot()
    return directory


@pytest.fixture(autouse=True)
def results(segmented_project, tmp_path, monkeypatch):
    """The result directory of a copy of the segmented project, which is the working directory."""
    monkeypatch.chdir(shutil.copytree(segmented_project, tmp_path / "project"))
    return ShotFolder("out")


@pytest.fixture
def new_release(monkeypatch):
    """Makes every newly computed matte differ from the stored one, as a changed algorithm would."""
    compute_mattes = MatteComputer.compute_mattes
    monkeypatch.setattr(
        MatteComputer,
        "compute_mattes",
        lambda *arguments: {index: matte // 2 for index, matte in compute_mattes(*arguments).items()},
    )


def read_mattes(name):
    paths = Path("out/mattes", name).glob("*.png")
    return {int(path.name.split(".")[1]): path.read_bytes() for path in paths}


def list_unchanged_frames(name, original):
    return sorted(frame for frame, _ in read_mattes(name).items() & original.items())


def read_state(key):
    return ShotFolder("out").read()["progress"]["segment"][key]


def paint_matte(name, frame):
    """Save the matte with a white corner as 16-bit RGB, as an image editor might. Return its content."""
    path = ShotFolder("out").matte_path(name, frame)
    matte = read_matte(path).astype(np.uint16) * 257
    matte[:4, :4] = 65535
    cv2.imwrite(str(path), np.dstack([matte] * 3))
    return path.read_bytes()


def test_locks_persist_until_unlocked(run_command):
    original = read_mattes("ball")
    segment_shot("--lock=1-2")
    segment_shot("--lock=4")
    assert "locked mattes of frames 1-2, 4" in run_command(*SEGMENT, "--grow=2").stdout
    assert list_unchanged_frames("ball", original) == [1, 2, 4]
    segment_shot("--grow=2", "--unlock=1-9999999999", "--lock=2", "--frames=4")
    assert list_unchanged_frames("ball", original) == [1, 2]
    assert (read_state("locked"), read_state("stale")) == ([[2, 2]], [[1, 1]])


def test_unlocking_current_frame_leaves_it_solved():
    segment_shot("--lock=1")
    segment_shot("--unlock=1", "--frames=4")
    assert (read_state("locked"), read_state("solved")) == ([], [[1, 4]])


def test_mistyped_object_name_is_refused_and_changes_nothing(results, run_command):
    original = read_mattes("ball"), results.read()
    write_strokes("strokes.json", [Stroke(1, "bal", BALL.points), CUP])
    result = run_command(*SEGMENT, "--lock=1")
    assert result.returncode == 2 and "'ball'" in result.stderr and "--overwrite" in result.stderr
    assert (read_mattes("ball"), results.read()) == original


def test_locked_mattes_of_dropped_object_stay_until_unlocked():
    original = read_mattes("ball")
    write_strokes("strokes.json", [CUP])
    segment_shot("--lock=2", "--overwrite")
    segment_shot("--retrack", "--overwrite")
    assert read_mattes("ball") == {2: original[2]}
    assert set(np.unique(read_indexed("out/labels/labels.0002.png"))) == {0, 1}
    segment_shot("--unlock=2")
    assert not Path("out/mattes/ball").exists()


def test_dropped_object_returns_with_its_stored_mattes(new_release):
    original = read_mattes("ball")
    write_strokes("strokes.json", [CUP])
    segment_shot("--overwrite")
    assert read_mattes("ball") == {}
    write_strokes("strokes.json", [BALL, CUP])
    segment_shot()
    assert read_mattes("ball") == original


def test_mattes_of_temporarily_missing_frame_return(new_release):
    original = read_mattes("ball")
    Path("plate/plate.0004.png").rename("last.png")
    segment_shot()
    assert sorted(read_mattes("ball")) == [1, 2, 3]
    Path("last.png").rename("plate/plate.0004.png")
    segment_shot()
    assert read_mattes("ball")[4] == original[4]


def test_exchanging_the_strokes_of_two_names_exchanges_their_mattes():
    original = read_mattes("ball")
    write_strokes("strokes.json", [Stroke(1, "cup", BALL.points), Stroke(1, "ball", CUP.points)])
    segment_shot()
    assert read_mattes("cup") == original


def test_another_clip_is_refused_without_overwrite(run_command):
    original = read_mattes("ball")
    make_shot(frame_count=4, size=(96, 64), object_count=2, speed=5).write_sequence("other")
    arguments = ["segment", "other", *SEGMENT[2:]]
    result = run_command(*arguments)
    assert result.returncode == 2 and "another clip" in result.stderr
    assert read_mattes("ball") == original
    assert run_command(*arguments, "--overwrite").returncode == 0
    assert read_mattes("ball")[4] != original[4]


def test_new_release_changes_no_matte_until_retrack(results, new_release):
    original = read_mattes("ball")
    shutil.rmtree(results.work_path("tracks"))
    segment_shot("--lock=2")
    assert read_mattes("ball") == original and not results.work_path("tracks").exists()
    unused_track = results.work_path("tracks", "unused")
    unused_track.mkdir(parents=True)
    segment_shot("--retrack", "--frames=1-3")
    assert list_unchanged_frames("ball", original) == [2, 4] and not unused_track.exists()
    assert read_state("stale") == [[4, 4]]
    segment_shot()
    assert list_unchanged_frames("ball", original) == [2]


def test_tracks_of_other_settings_are_kept_within_cache_limit(results):
    original_tracks = set(results.work_path("tracks").iterdir())
    write_strokes("strokes.json", [Stroke(2, stroke.object, stroke.points[1:]) for stroke in (BALL, CUP)])
    segment_shot("--frames=2")
    assert original_tracks < set(results.work_path("tracks").iterdir())
    segment_shot("--cache-mb=0")
    assert not original_tracks & set(results.work_path("tracks").iterdir())


@pytest.mark.parametrize("options", [[], ["--grow=2", "--frames=1"], ["--retrack"]])
def test_painted_matte_is_locked_until_unlocked(results, options):
    original, painted = read_mattes("ball")[3], paint_matte("ball", 3)
    segment_shot(*options)
    assert read_state("locked") == [[3, 3]]
    segment_shot("--soften=1")
    assert read_mattes("ball")[3] == painted and read_indexed(results.labels_path(3))[0, 0] == 1
    assert read_grey(export(results, "png8") / "ball/ball.0003.png")[0, 0] == 255
    segment_shot("--unlock=3")
    assert read_mattes("ball")[3] == original


def test_earlier_version_restored_by_hand_is_locked(results):
    original = read_mattes("ball")[3]
    segment_shot("--grow=2")
    results.matte_path("ball", 3).write_bytes(original)
    segment_shot("--grow=3")
    assert read_mattes("ball")[3] == original


def test_project_without_work_directory_or_dates_adopts_its_mattes(monkeypatch):
    paint_matte("ball", 3)
    original = read_mattes("ball")
    options = {"copy_function": shutil.copyfile, "ignore": shutil.ignore_patterns(".vidseg")}
    monkeypatch.chdir(shutil.copytree(".", Path("../copy").resolve(), **options))
    segment_shot()
    assert read_mattes("ball") == original and read_state("locked") == [[3, 3]]
    segment_shot("--grow=2")
    assert list_unchanged_frames("ball", original) == [3]


def test_rename_moves_locked_painted_and_foreign_files(results, new_release):
    segment_shot("--lock=1")
    paint_matte("ball", 3)
    Path("out/mattes/ball/notes.txt").write_text("notes")
    original = read_mattes("ball"), read_mattes("cup")
    with Segmenter("plate", results) as segmenter:
        segmenter.rename({"ball": "cup", "cup": "ball"})
    write_strokes("strokes.json", [Stroke(1, "cup", BALL.points), Stroke(1, "ball", CUP.points)])
    segment_shot()
    assert (read_mattes("cup"), read_mattes("ball")) == original
    assert Path("out/mattes/cup/notes.txt").exists() and read_state("locked") == [[1, 1], [3, 3]]


@pytest.mark.parametrize(
    ("names", "overwrite", "expected_message"),
    [
        ({"ball": "cup"}, False, "--overwrite"),
        ({"ball": "Cup", "cup": "cup"}, True, "not distinct"),
        ({"ball": "cup"}, True, r"cup\.0001\.png is locked"),
    ],
)
def test_rename_that_would_lose_mattes_is_refused(results, names, overwrite, expected_message):
    segment_shot("--lock=1")
    original = read_mattes("ball"), read_mattes("cup"), results.read()
    with Segmenter("plate", results) as segmenter, pytest.raises(InputError, match=expected_message):
        segmenter.rename(names, overwrite=overwrite)
    assert (read_mattes("ball"), read_mattes("cup"), results.read()) == original


@pytest.mark.parametrize("move_count", range(4))
def test_interrupted_rename_is_not_exported_and_is_finished_by_next_run(results, run_command, move_count):
    original, remaining_moves = (read_mattes("ball"), read_mattes("cup")), iter(range(move_count))

    def replace_until_interrupted(source, target):
        if next(remaining_moves, None) is None:
            raise KeyboardInterrupt
        source.replace(target)

    with pytest.MonkeyPatch.context() as patch, Segmenter("plate", results) as segmenter:
        patch.setattr(matte_renaming, "replace_file", replace_until_interrupted)
        with pytest.raises(KeyboardInterrupt):
            segmenter.rename({"ball": "cup", "cup": "ball"})
    assert "partly renamed" in run_command("export", "out", "--format=png8").stderr
    write_strokes("strokes.json", [Stroke(1, "cup", BALL.points), Stroke(1, "ball", CUP.points)])
    segment_shot()
    assert (read_mattes("cup"), read_mattes("ball")) == original
    assert sorted(path.name for path in results.mattes_directory.iterdir()) == ["ball", "cup"]


def test_rename_that_fails_before_its_commit_changes_nothing(results, monkeypatch):
    def fail_to_save(*_):
        raise OSError

    original = read_mattes("ball"), results.read()
    monkeypatch.setattr("vidseg.storage.matte_store.MatteStore.save_state", fail_to_save)
    with Segmenter("plate", results) as segmenter, pytest.raises(OSError):
        segmenter.rename({"ball": "egg"})
    assert (read_mattes("ball"), results.read()) == original
    assert sorted(path.name for path in results.mattes_directory.iterdir()) == ["ball", "cup"]


def test_export_names_stale_frames(run_command):
    segment_shot("--grow=2", "--frames=2", "--lock=3")
    result = run_command("export", "out", "--format=png8")
    assert result.returncode == 2 and "frames 1, 4 " in result.stderr
    assert run_command("export", "out", "--format=png8", "--frames=2-3").returncode == 0


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("take #2.png", "take #2.0003.png"),
        ("C#.png", "C#.0003.png"),
        ("100%done.png", "100%done.0003.png"),
        ("take #2.###.png", "take #2.003.png"),
        ("matte.#.png", "matte.3.png"),
        ("##_take #2.png", "03_take #2.png"),
        ("matte%05d.png", "matte00003.png"),
        ("matte_%d.png", "matte_3.png"),
    ],
)
def test_export_replaces_only_frame_placeholders(results, name, expected_name):
    export(results, "png8", out=Path("delivery", name), frames=range(3, 4))
    assert sorted(path.name for path in Path("delivery").iterdir()) == [
        f"ball_{expected_name}",
        f"cup_{expected_name}",
    ]


@contextmanager
def drop_root_privileges():
    """Make permission bits apply to this process, which they do not for root."""
    user_id = os.geteuid()
    os.seteuid(user_id or UNPRIVILEGED_USER_ID)
    try:
        yield
    finally:
        os.seteuid(user_id)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_read_only_directory_is_exported_elsewhere():
    with tempfile.TemporaryDirectory() as shared_directory:  # Other users cannot enter pytest's directories.
        project, delivery = Path(shared_directory, "project"), Path(shared_directory, "delivery")
        shutil.copytree(".", project)
        export(project / "out", "png8", out=delivery, frames=range(1, 2))
        for path in (Path(shared_directory), *Path(shared_directory).rglob("*")):
            path.chmod(0o555 if path.is_relative_to(project) else 0o777)
        with drop_root_privileges():
            for format_name in ("png8", "png16"):
                export(project / "out", format_name, out=delivery)
        expected = read_grey("out/mattes/cup/cup.0004.png")
        assert np.array_equal(read_grey(delivery / "cup/cup.0004.png"), expected)


@pytest.mark.parametrize("command", [["regions"], ["stylize", "--style=cartoon"]])
def test_other_commands_refuse_another_clip_without_overwrite(run_command, command):
    make_shot(frame_count=2, size=(96, 64), seed=1).write_sequence("other")
    arguments = [*command, "other", "--out", "out"]
    assert "another clip" in run_command(*arguments).stderr
    assert run_command(*arguments, "--overwrite").returncode == 0


def test_footage_replaced_during_run_and_restored_gives_no_wrong_matte(results):
    make_shot(frame_count=4, size=(96, 64), object_count=2, speed=9).write_sequence("other")

    def exchange_footage():
        for source, target in (("plate", "temporary"), ("other", "plate"), ("temporary", "other")):
            Path(source).rename(target)

    def replace_footage_once(event):
        if not events:
            exchange_footage()
        events.append(event)

    events, expected = [], read_mattes("ball")
    shutil.rmtree(results.root)
    with Segmenter("plate", results, settings=TrackSettings("classic")) as segmenter:
        with pytest.raises(InputError, match="modified while it was in use"):
            segmenter.run([BALL, CUP], progress=replace_footage_once)
        exchange_footage()
    segment_shot()
    assert read_mattes("ball") == expected
