"""For every command that writes files, a failure neither loses finished work nor gives a wrong result."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from synthetic import make_shot
from vidseg import Stroke, write_strokes
from vidseg.cli import main

FRAME_COUNT = 8
SHOT = make_shot(frame_count=FRAME_COUNT, size=(128, 96), speed=3)
SEGMENT = ["segment", "plate", "--out", "out", "--strokes", "strokes.json", "--quality", "draft"]
STYLIZE = ["stylize", "plate", "--out", "out", "--style"]
COMMANDS = {
    "learned": SEGMENT,
    "classic": [*SEGMENT, "--method", "classic"],
    "regions": ["regions", "plate", "--out", "out"],
    "cartoon": [*STYLIZE, "cartoon"],
    "watercolour": [*STYLIZE, "watercolour"],
    "painterly": [*STYLIZE, "painterly"],
    "rgba": ["export", "out", "--format", "rgba"],
}
REPRESENTATIVE_COMMANDS = ["learned", "regions", "painterly", "rgba"]

# Runs the command line, and executes the code in argv[1] when the second written frame is reported.
FAULT_INJECTION_SCRIPT = """
import os, resource, signal, sys
from vidseg.cli import main

# A shell starts background jobs with SIGINT ignored, and children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

class FaultInjectingStream:
    encoding, frame_count, flush = "utf-8", 0, lambda self: None
    def write(self, text):
        self.frame_count += '"frame": ' in text and '"frame": null' not in text
        if self.frame_count == 2 and text.strip():
            self.frame_count += 1
            exec(sys.argv[1])

sys.stdout = FaultInjectingStream()
sys.exit(main([*sys.argv[2:], "--progress=json"]))
"""
FAULTS = {
    "kill": ("os.kill(os.getpid(), 9)", -9, None),
    "ctrl-c": (f"os.kill(os.getpid(), {signal.SIGINT:d})", 1, "stopped"),
    "full disk": ("resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))", 1, "the disk is full"),
}


def hash_results(directory="out"):
    """Return the MD5 of each file in `directory` by relative path, except shot.json and `.vidseg`."""
    files = [path for path in Path(directory).rglob("*") if path.is_file() and path.name != "shot.json"]
    names = {path: path.relative_to(directory).as_posix() for path in files}
    return {
        name: hashlib.md5(path.read_bytes()).hexdigest()
        for path, name in names.items()
        if not name.startswith(".vidseg/")
    }


def read_mtimes():
    return {name: Path("out", name).stat().st_mtime_ns for name in hash_results()}


def run_successfully(*arguments):
    assert main([*arguments, "--progress=none"]) == 0


def create_inputs(name):
    SHOT.write_sequence("plate")
    write_strokes("strokes.json", [Stroke(1, "ball", SHOT.get_stroke_points())])
    if COMMANDS[name][0] == "export":
        run_successfully(*SEGMENT)


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """A function that returns a directory in which the command `name` has run without faults."""
    directories = {}

    def get_directory(name):
        if name not in directories:
            with chdir(directory := tmp_path_factory.mktemp(name)):
                create_inputs(name)
                run_successfully(*COMMANDS[name])
            directories[name] = directory
        return directories[name]

    return get_directory


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copy_project(directory):
    shutil.copytree(directory, ".", dirs_exist_ok=True)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and limits")
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", REPRESENTATIVE_COMMANDS)
def test_command_resumes_after_fault(reference_run, name, fault):
    expected = hash_results(reference_run(name) / "out")
    code, expected_status, expected_message = FAULTS[fault]
    create_inputs(name)
    process = subprocess.run(
        [sys.executable, "-c", FAULT_INJECTION_SCRIPT, code, *COMMANDS[name]], capture_output=True, text=True
    )
    assert process.returncode == expected_status, process.stderr
    if expected_message:
        (line,) = process.stderr.splitlines()
        assert expected_message in line
    partial_results, partial_mtimes = hash_results(), read_mtimes()
    assert partial_results and partial_results.items() <= expected.items()

    run_successfully(*COMMANDS[name])
    assert hash_results() == expected
    assert partial_mtimes.items() <= read_mtimes().items()


@pytest.mark.parametrize("name", COMMANDS)
def test_rerun_in_copied_project_writes_nothing(reference_run, name):
    copy_project(reference_run(name))
    initial_mtimes = read_mtimes()
    run_successfully(*COMMANDS[name])
    assert read_mtimes() == initial_mtimes


def replace_clip():
    make_shot(frame_count=FRAME_COUNT, size=(128, 96), speed=-3, pan=2).write_sequence("plate")
    return []


def shorten_clip():
    Path(f"plate/plate.{FRAME_COUNT:04d}.png").unlink()
    return []


def replace_strokes():
    write_strokes("strokes.json", [Stroke(2, "cup", SHOT.get_stroke_points(1))])
    return ["--overwrite"]


@pytest.mark.parametrize(
    ("name", "change_inputs"),
    [
        *((name, replace_clip) for name in ("learned", "classic", "regions", "cartoon")),
        *((name, shorten_clip) for name in ("learned", "cartoon")),
        ("learned", replace_strokes),
        ("learned", lambda: ["--soften", "3"]),
        ("learned", lambda: ["--method", "classic"]),
        ("regions", lambda: ["--detail", "1"]),
        ("cartoon", lambda: ["--colorspace", "Linear Rec.709"]),
        ("watercolour", lambda: ["--seed", "5"]),
    ],
)
def test_changed_input_invalidates_results(reference_run, name, change_inputs):
    copy_project(reference_run(name))
    old_results = hash_results()
    arguments = [*COMMANDS[name], *change_inputs()]
    run_successfully(*arguments)
    run_successfully(*arguments, "--out", "fresh")
    assert hash_results() == hash_results("fresh") != old_results


def test_export_updates_with_mattes_and_rejects_changed_clip(reference_run, run_command):
    copy_project(reference_run("rgba"))
    old_results = hash_results()
    run_successfully(*SEGMENT, "--grow", "4")
    run_successfully(*COMMANDS["rgba"])
    assert not old_results.items() & hash_results().items()
    replace_clip()
    assert run_command(*COMMANDS["rgba"]).returncode == 2


@pytest.mark.parametrize("name", REPRESENTATIVE_COMMANDS)
def test_unmanaged_file_is_not_overwritten(reference_run, run_command, name):
    create_inputs(name)
    pending_files = hash_results(reference_run(name) / "out").keys() - hash_results().keys()
    unmanaged_path = Path("out", max(pending_files))
    unmanaged_path.parent.mkdir(parents=True, exist_ok=True)
    unmanaged_path.write_text("user data")
    result = run_command(*COMMANDS[name])
    assert result.returncode == 2 and unmanaged_path.name in result.stderr
    assert unmanaged_path.read_text() == "user data"


@pytest.mark.parametrize("name", REPRESENTATIVE_COMMANDS)
def test_rerun_rewrites_only_frame_of_deleted_file(reference_run, name):
    copy_project(reference_run(name))
    expected, initial_mtimes = hash_results(), read_mtimes()
    deleted_file = next(
        file for file in sorted(initial_mtimes) if ".0004." in file and name in file + "learned"
    )
    Path("out", deleted_file).unlink()
    run_successfully(*COMMANDS[name])
    assert hash_results() == expected
    assert all(".0004." in file for file, _ in initial_mtimes.items() - read_mtimes().items())


@pytest.mark.parametrize("name", ["learned", "classic", "regions", "cartoon"])
def test_corrupt_frame_error_names_the_file(run_command, name):
    create_inputs(name)
    frame_path = Path("plate/plate.0005.png")
    frame_path.write_bytes(frame_path.read_bytes()[:3000])
    result = run_command(*COMMANDS[name])
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert frame_path.name in line
    assert run_command("export", "out", "--format", "png16", "--frames", "1-5").returncode == 2


@pytest.mark.parametrize("name", ["learned", "regions"])
def test_truncated_movie_error_names_the_file(run_command, name):
    create_inputs(name)
    movie = SHOT.write_movie("plate.mp4")
    movie.write_bytes(movie.read_bytes()[: movie.stat().st_size * 2 // 3])
    result = run_command(COMMANDS[name][0], movie, *COMMANDS[name][2:])
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert movie.name in line


def run_concurrently(*commands):
    processes = [subprocess.Popen([sys.executable, "-m", "vidseg", *arguments]) for arguments in commands]
    assert [process.wait() for process in processes] == [0] * len(processes)


@pytest.mark.parametrize("name", ["learned", "cartoon"])
def test_concurrent_runs_match_single_run(reference_run, name):
    create_inputs(name)
    run_concurrently(COMMANDS[name], COMMANDS[name])
    assert hash_results() == hash_results(reference_run(name) / "out")


@pytest.mark.parametrize("name", ["cartoon", "watercolour", "painterly", "rgba"])
def test_chunked_runs_match_single_run(reference_run, name):
    create_inputs(name)
    if name != "rgba":
        run_successfully(*COMMANDS["regions"])
    chunks = [[*COMMANDS[name], "--frames", frames] for frames in ("6-8", "3-5", "1-2")]
    run_successfully(*chunks[0])
    run_concurrently(*chunks[1:])
    shutil.rmtree("out/regions", ignore_errors=True)
    assert hash_results() == hash_results(reference_run(name) / "out")


def test_object_name_with_path_separator_is_sanitized():
    shot = make_shot(frame_count=2, object_count=2)
    shot.write_sequence("plate")
    write_strokes(
        "strokes.json",
        [Stroke(1, "../../x", shot.get_stroke_points()), Stroke(1, 'a"b', shot.get_stroke_points(label=2))],
    )
    run_successfully(*SEGMENT)
    for format in ("png16", "cryptomatte", "rgba", "prores", "splines"):
        run_successfully("export", "out", "--format", format)
    assert sorted(path.name for path in Path().iterdir()) == ["out", "plate", "strokes.json"]
    assert len(list(Path("out/mattes").glob("*/*.png"))) == 4
    assert not any('"' in name for name in hash_results())
