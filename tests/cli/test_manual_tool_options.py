"""Shapes, paint and listed masks through the command line, on a shot with negative frames."""

from pathlib import Path

import numpy as np
import pytest
import vidseg
from synthetic import compute_iou, make_shot, read_matte
from vidseg import MaskKey, ShotFolder, Stroke
from vidseg.media.image_files import write_grey

FRAMES = range(-3, 2)
SHOT = make_shot(frame_count=len(FRAMES), size=(128, 96))
SELECTION = Stroke(-3, "ball", SHOT.get_stroke_points())
SEGMENT = ["segment", "plate", "--out", "out", "--quality", "draft"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOT.write_sequence("plate", first_frame=FRAMES[0])
    write_grey(Path("key.png"), SHOT.labels[2] * np.uint8(255))
    vidseg.write_strokes("strokes.json", [SELECTION])


def write_shape(frame, value):
    Path("shape").mkdir(exist_ok=True)
    write_grey(Path(f"shape/shape.{frame:04d}.png"), np.full((96, 128), value, np.uint8))


def read_mattes(directory="out"):
    return np.array([read_matte(ShotFolder(directory).matte_path("ball", frame)) for frame in FRAMES])


def read_file_times():
    return np.array([ShotFolder("out").matte_path("ball", frame).stat().st_mtime_ns for frame in FRAMES])


def test_changed_shape_rewrites_only_its_frame(run_command):
    arguments = [*SEGMENT, "--strokes", "strokes.json", "--reduce-chatter", "1"]
    assert run_command(*arguments).returncode == 0
    original_mattes = read_mattes()
    for frame in FRAMES[1:]:
        write_shape(frame, 0)
    for frame, level in [(-1, 102), (0, 255)]:
        write_shape(frame, level)
        previous_times, index = read_file_times(), FRAMES.index(frame)
        result = run_command(*arguments, "--holdout", "ball", "shape")
        assert result.returncode == 0 and "has only frames -2 to 1" in result.stdout
        assert np.flatnonzero(read_file_times() != previous_times).tolist() == [index]
        expected = original_mattes[index] * (1 - level / 255) + level
        np.testing.assert_allclose(read_mattes()[index], expected, atol=1)
    assert run_command(*arguments).returncode == 0
    assert np.array_equal(read_mattes(), original_mattes)


def test_exported_prompts_give_the_same_mattes(run_command):
    write_shape(0, 100)
    strokes = [
        SELECTION,
        Stroke(-1, "background", SHOT.get_stroke_points(2), 0.02, target="ball"),
        Stroke(0, "ball", [(0.1, 0.1)], 0.05, "paint"),
    ]
    masks = [
        MaskKey(-1, "key.png", "ball", stroke_count=2),
        MaskKey(0, "shape/shape.0000.png", "ball", "garbage"),
    ]
    vidseg.segment("plate", "script", strokes, masks, settings=vidseg.TrackSettings(quality="draft"))
    vidseg.write_strokes("strokes.json", strokes, masks)
    assert run_command(*SEGMENT, "--strokes", "strokes.json").returncode == 0
    mattes = read_mattes()
    assert np.array_equal(mattes, read_mattes("script"))
    assert np.array_equal(mattes[2] > 127, SHOT.labels[2] > 0)
    assert (mattes[3, 9, 12], mattes[3][SHOT.labels[3] > 0].max()) == (255, 155)


def test_negative_frames_are_masked_limited_locked_and_exported(run_command):
    arguments = [*SEGMENT, "--object-mask", "-1", "key.png", "ball"]
    assert run_command(*arguments, "--frames", "-3..-1").returncode == 0
    assert {path.name for path in Path("out/mattes/ball").iterdir()} == {
        f"ball.-00{n}.png" for n in (1, 2, 3)
    }
    assert run_command(*arguments, "--lock", "-3--2").returncode == 0
    mattes = read_mattes()
    assert min(map(compute_iou, mattes > 127, SHOT.labels)) > 0.85
    assert run_command(*arguments, "--unlock", "-2", "--grow", "2").returncode == 0
    assert (read_mattes() != mattes).any(axis=(1, 2)).tolist() == [False, True, True, True, True]
    assert run_command("export", "out", "--format", "png8", "--frames", "-1-0").returncode == 0
    assert {path.name for path in Path("out/exports").rglob("*.png")} == {"ball.-001.png", "ball.0000.png"}
    assert "has no frames -9 to -4" in run_command(*arguments, "--frames", "-9..-4").stderr
    assert "use -3..-1" in run_command(*arguments, "--frames", "-1..-3").stderr
