import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest
import vidseg
from synthetic import make_shot
from vidseg.batch.runner import Outcome

TIMEOUT_SECONDS = 120


def write_batch(directory, *shots):
    entries = [f'[[shot]]\nclip = "{clip}"\nout = "{out}"\nregions = true\n' for clip, out in shots]
    (directory / "shots.toml").write_text("".join(entries))
    return directory / "shots.toml"


def read_region_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("regions/*.png")}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


@contextmanager
def start_module(*arguments, **options):
    with psutil.Popen([sys.executable, "-m", *map(str, arguments)], **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_failed_shot_does_not_stop_others_and_finished_shots_are_skipped(tmp_path, run_command):
    make_shot(frame_count=3).write_sequence(tmp_path / "a")
    batch_path = write_batch(tmp_path, ("b", "out-b"), ("a", "out-a"))
    result = run_command("batch", batch_path)
    assert result.returncode == 2
    assert result.stdout.splitlines()[-1] == "1 done, 0 skipped, 1 failed"
    (line,) = result.stderr.splitlines()
    assert f"{tmp_path / 'b'} does not exist" in line
    assert len(read_region_files(tmp_path / "out-a")) == 3

    make_shot(frame_count=2).write_sequence(tmp_path / "b")
    result = run_command("batch", batch_path, "--progress", "json")
    assert result.returncode == 0
    shots = json.loads(result.stdout.splitlines()[-1])["shots"]
    assert [shot["state"] for shot in shots] == ["done", "skipped"]


def test_shots_with_one_directory_run_in_order_and_another_clip_is_refused(tmp_path):
    shots = {name: make_shot(frame_count=2, size=(64, 48), seed=seed) for seed, name in enumerate("ab")}
    for name, shot in shots.items():
        shot.write_sequence(tmp_path / name)
    vidseg.write_strokes(tmp_path / "s.json", [vidseg.Stroke(1, "ball", shots["a"].get_stroke_points())])
    segment_keys = 'strokes = "s.json"\nmethod = "classic"'
    entries = [
        f'clip = "a"\n{segment_keys}',
        'export = "png8"',
        f'clip = "b"\n{segment_keys}',
        'export = "png16"',
    ]
    (tmp_path / "shots.toml").write_text("".join(f'[[shot]]\nout = "out"\n{entry}\n' for entry in entries))
    outcomes = vidseg.run_batch(tmp_path / "shots.toml", jobs=4)
    assert [outcome.status for outcome in outcomes] == [0, 0, 2, 2]
    assert "another clip" in outcomes[2].message and "depends on out" in outcomes[3].message
    assert vidseg.ShotFolder(tmp_path / "out").source()[0].name == "a"


def test_subprocess_crash_fails_only_its_shot(tmp_path):
    make_shot(frame_count=2).write_sequence(tmp_path / "a")
    batch_path = write_batch(tmp_path, ("a", "first"), ("a", "second"))
    with start_module(
        "vidseg", "batch", batch_path, "--jobs=1", stdout=subprocess.PIPE, text=True
    ) as process:
        wait_until(process.children)[0].kill()
        output = process.communicate()[0]
    assert process.returncode == 1
    assert output.splitlines()[-1] == "1 done, 0 skipped, 1 failed"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_sigterm_terminates_all_subprocesses(tmp_path):
    make_shot(frame_count=30).write_sequence(tmp_path / "a")
    batch_path = write_batch(tmp_path, ("a", "first"), ("a", "second"), ("a", "third"))
    with start_module(
        "vidseg", "batch", batch_path, "--jobs=1", stderr=subprocess.PIPE, text=True
    ) as process:
        children = wait_until(process.children)
        process.terminate()
        assert "run the same command again" in process.communicate()[1]
    assert process.returncode == 1 and all(map(has_exited, children))
    assert not (tmp_path / "third").exists()


def find_free_port():
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        return port_socket.getsockname()[1]


@contextmanager
def start_scheduler(directory):
    """Yield the address of a new Dask scheduler, and a function that starts a worker for it."""
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    loopback_options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    worker_options = ["--nthreads=1", "--no-nanny", f"--local-directory={directory}", *loopback_options]
    with ExitStack() as stack:
        stack.enter_context(start_module("dask", "scheduler", f"--port={port}", *loopback_options))
        yield address, lambda: stack.enter_context(start_module("dask", "worker", address, *worker_options))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_stopping_cluster_batch_terminates_running_shot(tmp_path):
    make_shot(frame_count=2).write_sequence(tmp_path / "a")
    batch_path = write_batch(tmp_path, ("a", "out"))
    # While the manifest is locked, the shot cannot finish by itself.
    with start_scheduler(tmp_path) as (address, start_worker), vidseg.ShotFolder(tmp_path / "out").editing():
        worker = start_worker()
        with start_module("vidseg", "batch", batch_path, "--scheduler", address) as client:
            (shot_process,) = wait_until(
                lambda: [child for child in worker.children() if "regions" in child.cmdline()]
            )
            client.terminate()  # Handled like Ctrl-C, which a background job would ignore.
            assert client.wait() == 1
        wait_until(lambda: has_exited(shot_process))
        assert worker.poll() is None


def test_cluster_batch_resumes_after_worker_is_killed(tmp_path):
    make_shot(frame_count=40).write_sequence(tmp_path / "a")
    batch_path = write_batch(tmp_path, ("a", "out"), ("missing", "bad"))
    with start_scheduler(tmp_path) as (address, start_worker), ExitStack() as stack:
        first_worker = start_worker()
        arguments = ["vidseg", "batch", batch_path, "--scheduler", address, "--progress=json"]
        client = stack.enter_context(start_module(*arguments, stdout=subprocess.PIPE, text=True))
        wait_until(lambda: read_region_files(tmp_path / "out"))
        for process in [first_worker, *first_worker.children()]:
            process.kill()
        assert len(read_region_files(tmp_path / "out")) < 40
        start_worker()
        lines = client.communicate(timeout=TIMEOUT_SECONDS)[0].splitlines()
    valid_shot, invalid_shot = (Outcome(**shot) for shot in json.loads(lines[-2])["shots"])
    assert (client.returncode, valid_shot.state, invalid_shot.state) == (2, "done", "failed")
    expected_results = vidseg.find_regions(tmp_path / "a", tmp_path / "direct")
    assert read_region_files(tmp_path / "out") == read_region_files(expected_results.root)


def test_unreachable_scheduler_is_an_input_error(tmp_path, run_command, monkeypatch):
    monkeypatch.setattr("vidseg.batch.runner.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unconnected_socket:
        unconnected_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unconnected_socket.getsockname()[1]}"
        result = run_command("batch", write_batch(tmp_path, ("a", "out")), "--scheduler", address)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert f"cannot connect to a Dask scheduler at {address}" in line
