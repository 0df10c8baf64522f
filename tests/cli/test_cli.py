import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import cv2
import pytest
import vidseg
from synthetic import compute_iou, make_shot, read_matte
from vidseg.cli.parser import COMMANDS, parse_arguments
from vidseg.media.image_files import read_indexed
from vidseg.options import OPTIONS

ROOT = Path(__file__).parents[2]
SEGMENT = ["segment", "plate", "--out", "out"]
STYLIZE = ["stylize", "plate", "--out", "out"]


@pytest.fixture
def shot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shot = make_shot(frame_count=4)
    shot.write_sequence("plate", first_frame=1001)
    vidseg.write_strokes("strokes.json", [vidseg.Stroke(1001, "ball", shot.get_stroke_points())])
    cv2.imwrite("mask.png", shot.labels[0] * 255)
    cv2.imwrite("small.png", shot.labels[0][::2, ::2] * 255)
    return shot


def list_imported_modules(*arguments):
    code = "import sys; from vidseg.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
    return set(output.splitlines()[-1].split())


def test_help_imports_no_dependency():
    assert not list_imported_modules("stylize", "--help") & {"numpy", "cv2", "tqdm"}


def test_default_segment_imports_no_slow_dependency(shot, run_command):
    arguments = ["segment", "plate", "--strokes", "strokes.json", "--out"]
    assert run_command(*arguments, "first").returncode == 0  # The first run builds the ONNX graphs.
    slow_modules = {"scipy", "sklearn", "numba", "av", "onnx", "huggingface_hub", "torch", "bpy"}
    assert not list_imported_modules(*arguments, "out") & slow_modules
    assert compute_iou(read_indexed("out/labels/labels.1004.png") == 1, shot.labels[3] == 1) > 0.9


def test_every_public_name_is_importable():
    assert all(getattr(vidseg, name) for name in vidseg.__all__)


def test_version_matches_pyproject(run_command):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_command("--version").stdout == f"vidseg {version}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_is_in_help_and_manual(run_command, name):
    help_text, manual = run_command(name, "--help").stdout, (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    styles_manual = (ROOT / "docs/styles.md").read_text(encoding="utf-8")
    for option in OPTIONS[name]:
        assert option.flag in help_text
        assert option.flag in manual + styles_manual or f"`{option.name}`" in styles_manual


def test_arguments_are_parsed_to_typed_values():
    arguments = (
        "--mask 3 a.png --mask 9 b.png --frames 0010..20 --lock 1-2,7 --grow -1.5 --edges Hair --offline"
    )
    assert parse_arguments([*SEGMENT, *arguments.split()])[1] == {
        "source": Path("plate"),
        "out": Path("out"),
        "mask": [(3, Path("a.png")), (9, Path("b.png"))],
        "frames": range(10, 21),
        "lock": [[range(1, 3), range(7, 8)]],
        "grow": -1.5,
        "edges": "hair",
        "offline": True,
    }


def test_negative_frames_are_not_read_as_options():
    options = parse_arguments(
        [*SEGMENT, *["--frames", "-8--3", "--lock", "-8..-7,-1-2", "--mask", "-5", "a.png"]]
    )[1]
    assert (options["frames"], options["mask"]) == (range(-8, -2), [(-5, Path("a.png"))])
    assert options["lock"] == [[range(-8, -6), range(-1, 3)]]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "vidseg --help"),
        (["segment", "plate"], "--out"),
        (["segment", "plate", "--out", "", "--strokes", "strokes.json"], "path is empty"),
        (["segment", "my", "plate", "--out", "out"], "quote a path"),
        (
            ["segment", "missing.mp4", "--out", "out", "--strokes", "strokes.json"],
            "missing.mp4 does not exist",
        ),
        (SEGMENT, "--strokes FILE or --mask"),
        ([*SEGMENT, "--stroke", "strokes.json"], "use --strokes"),
        ([*SEGMENT, "--strokes", "missing.json"], "missing.json"),
        ([*SEGMENT, "--strokes", "mask.png"], "is not valid JSON"),
        ([*SEGMENT, "--mask", "mask.png", "1001"], "not an integer"),
        ([*SEGMENT, "--mask", "1", "mask.png"], "1001"),
        ([*SEGMENT, "--mask", "1001", "small.png"], "small.png"),
        ([*SEGMENT, "--mask", "1001", "missing.png"], "missing.png"),
        ([*SEGMENT, "--mask", "1001", "strokes.json"], "strokes.json"),
        ([*SEGMENT, "--strokes", "strokes.json", "--garbage", "ball", "small.png"], "small.png is 96x64"),
        ([*SEGMENT, "--strokes", "strokes.json", "--garbage", "ball", "missing"], "missing does not exist"),
        ([*SEGMENT, "--strokes", "strokes.json", "--holdout", "bal", "mask.png"], "use one of ['ball']"),
        ([*SEGMENT, "--strokes", "strokes.json", "--quality", "good"], "draft, standard, best"),
        ([*SEGMENT, "--strokes", "strokes.json", "--frames", "9-3"], "use 3-9"),
        ([*SEGMENT, "--strokes", "strokes.json", "--frames", "1-4"], "1001 to 1004"),
        ([*SEGMENT, "--strokes", "strokes.json", "--lock", "1-9999999999"], "1001 to 1004"),
        ([*SEGMENT, "--strokes", "strokes.json", "--soften", "nan"], "from 0 to 200"),
        ([*SEGMENT, "--strokes", "strokes.json", "--colorspace", "plaid"], "plaid"),
        ([*SEGMENT, "--strokes", "strokes.json", "--offline", "--model-folder", "plate"], "classic"),
        ([*STYLIZE, "--style", "cartoon", "--wetness", "1"], "not a setting of cartoon"),
        ([*STYLIZE, "--style", "cartoon", "--preset", "oil"], "the cartoon preset"),
        ([*STYLIZE, "--style", "cartoon", "--only", "ball"], "ball"),
        (["regions", "plate", "--out", "mask.png"], "directory"),
        (["export", "out", "--format", "png16"], "contains no results"),
        (["batch", "missing.toml"], "missing.toml"),
    ],
    ids=lambda value: " ".join(value[-2:]) if isinstance(value, list) else "",
)
def test_invalid_input_prints_one_line_and_writes_nothing(shot, run_command, arguments, expected_message):
    result = run_command(*arguments)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert expected_message in line
    assert not Path("out").exists()


def test_options_affect_results_and_progress_is_json(shot, run_command):
    arguments = [*SEGMENT, "--object-mask", "1001", "mask.png", "ball", "--method", "classic"]
    result = run_command(*arguments, "--frames", "1001-1003", "--progress", "json")
    assert (result.returncode, result.stderr) == (0, "")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert {line["frame"] for line in lines if line.get("frame")} == {1001, 1002, 1003}
    assert lines[-1]["event"] == "done" and Path(lines[-1]["path"]).samefile("out")

    def compute_matte_areas():
        return [read_matte(path).sum() / 255 for path in sorted(Path("out/mattes/ball").iterdir())]

    initial_areas = compute_matte_areas()
    assert run_command(*arguments, "--frames", "1001-1003", "--grow", "3", "--lock", "1002").returncode == 0
    has_grown = [new > old * 1.1 for old, new in zip(initial_areas, compute_matte_areas(), strict=True)]
    assert has_grown == [True, False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="file names are always Unicode on other systems")
@pytest.mark.parametrize(
    "arguments", [[*SEGMENT, "--strokes", "s.json", "--method", "classic"], ["batch", "b.toml"]]
)
def test_name_that_the_locale_cannot_encode_is_invalid_input(shot, arguments):
    vidseg.write_strokes("s.json", [vidseg.Stroke(1001, "bär", shot.get_stroke_points())])
    Path("b.toml").write_bytes(
        '[[shot]]\nclip = "plate"\nout = "out"\nobject_mask = [1001, "mask.png", "bär"]'.encode()
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(
        [sys.executable, "-m", "vidseg", *arguments], env=environment, capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and "use a UTF-8 locale" in line


def test_error_is_also_reported_as_json_line(shot, run_command):
    result = run_command(*SEGMENT, "--progress", "json")
    message = result.stderr.removeprefix("vidseg: ").strip()
    assert json.loads(result.stdout) == {"event": "error", "message": message, "status": 2}
