"""Edge settings of single objects, and 16-bit mattes, through the command line and batch files."""

from pathlib import Path

import numpy as np
import OpenImageIO as oiio
import pytest
import vidseg
from synthetic import make_shot
from vidseg import EdgeSettings, ShotFolder, Stroke, TrackSettings
from vidseg.media.image_files import read_grey
from vidseg.media.matte_png import decode_high_bytes

SHOT = make_shot(frame_count=3, object_count=2, speed=8)
STROKES = [Stroke(1, name, SHOT.get_stroke_points(0, label)) for label, name in enumerate(["ball", "cup"], 1)]
SEGMENT = ["segment", "plate", "--out", "out", "--method", "classic", "--strokes", "strokes.json"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SHOT.write_sequence("plate")
    vidseg.write_strokes("strokes.json", STROKES)


def read_matte(name):
    return read_grey(ShotFolder("out").matte_path(name, 2))


def read_file_times(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("*") if path.is_file()}


def test_object_edges_change_one_object_track_nothing_and_follow_a_rename(run_command):
    assert run_command(*SEGMENT, "--grow", "-1").returncode == 0
    ball, cup, track_times = read_matte("ball"), read_matte("cup"), read_file_times("out/.vidseg/tracks")
    Path("shots.toml").write_text(
        '[[shot]]\nclip = "plate"\nout = "out"\nmethod = "classic"\nstrokes = "strokes.json"\ngrow = -1\n'
        'object_edges = [["cup", "motion-blur=360, fill_holes=4"]]'
    )
    assert run_command("batch", "shots.toml").returncode == 0
    assert np.array_equal(read_matte("ball"), ball)
    assert np.count_nonzero(read_matte("cup")) > 1.1 * np.count_nonzero(cup)
    assert track_times and read_file_times("out/.vidseg/tracks") == track_times

    cup_edges = EdgeSettings(grow=-1, motion_blur=360, fill_holes=4)
    arguments = {"settings": TrackSettings("classic"), "edges": EdgeSettings(grow=-1)}
    with vidseg.Segmenter("plate", "out", object_edges={"cup": cup_edges}, **arguments) as segmenter:
        segmenter.rename({"cup": "mug"})
        matte_times = read_file_times("out/mattes")
        segmenter.run([STROKES[0], Stroke(1, "mug", STROKES[1].points)])
    assert [entry.edges for entry in ShotFolder("out").objects()] == [None, cup_edges]
    assert read_file_times("out/mattes") == matte_times


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--object-edges", "mug", "grow=1"], "use one of"),
        (["--object-edges", "cup", "hair"], "is not OPTION=VALUE"),
        (["--object-edges", "cup", "quality=best"], "'quality' is unknown"),
        (["--object-edges", "cup", "edges=fur"], "'fur' is unknown"),
        (["--clip-white", "0.5", "--object-edges", "cup", "clip-black=0.6"], "from 0 to 0.5"),
        (["--motion-blur", "-1"], "from 0 to 720"),
        (["--strokes", "soft.json"], "selects nothing"),
    ],
)
def test_invalid_edge_input_is_rejected_before_writing(run_command, arguments, message):
    vidseg.write_strokes("soft.json", [Stroke(1, "hat", ((0.5, 0.5),), kind="soft_edge")])
    result = run_command(*SEGMENT, *arguments)
    assert result.returncode == 2 and message in result.stderr
    assert not Path("out/mattes").exists()


def test_mattes_and_exports_have_more_than_256_levels(run_command):
    assert run_command(*SEGMENT, "--soften", "4").returncode == 0
    matte = read_matte("ball")
    assert len(np.unique(matte)) > 500
    assert np.array_equal(decode_high_bytes(ShotFolder("out").matte_path("ball", 2).read_bytes()), matte >> 8)
    assert np.array_equal(read_grey(vidseg.export("out", "png16") / "ball/ball.0002.png"), matte)
    cryptomatte = oiio.ImageBuf(str(next(vidseg.export("out", "cryptomatte").rglob("*.0002.exr"))))
    assert len(np.unique(cryptomatte.get_pixels())) > 500
