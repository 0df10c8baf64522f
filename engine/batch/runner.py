"""Execution of a batch file's shots, locally or on a Dask cluster.

Each shot is one call of `run_shot`, which runs each command in a subprocess, so a crash fails only that shot.
The commands themselves skip results that are already current.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..core.errors import InputError, VidSegError
from ..core.progress import Event, Progress, ignore_progress
from ..core.setting_spec import check_range
from ..options import format_encoding_error
from ..storage.result_directory import ShotFolder
from .batch_file import BatchEntry, read_batch

ENGINE_PACKAGE = __name__.removesuffix(".batch.runner")
EXIT_BAD_INPUT = 2
CORES_PER_SHOT = 4  # One shot uses about this many cores, and 1 to 2 GB of memory.
MAX_JOBS = 1024
POLL_INTERVAL_SECONDS = 0.2
CONNECT_TIMEOUT_SECONDS = 15
THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


@dataclass(frozen=True)
class Outcome:
    """A shot's result. `state` is done, skipped (already current) or failed; `status` is the exit status."""

    name: str
    state: str
    status: int = 0
    message: str = ""
    seconds: float = 0.0

    def __str__(self) -> str:
        details = {"done": f"{self.seconds:.1f} s", "skipped": "already finished"}
        return f"{self.state:<7} {self.name}: {details.get(self.state, self.message)}"


SubmitShot = Callable[[BatchEntry], Future[Outcome]]


def run_batch(
    path: str | Path,
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> list[Outcome]:
    """Run the shots of a batch file, and return their outcomes in the file's order.

    `scheduler` is a Dask scheduler's address. Without one, `jobs` shots run concurrently on this machine.
    Shots of which one writes the files of another run in the file's order.
    """
    if jobs is not None:
        check_range("jobs", jobs, 1, MAX_JOBS)
        if scheduler is not None:
            raise InputError("a cluster runs one shot for each worker thread: remove --jobs")
    shots = read_batch(path)
    outcomes: dict[int, Outcome] = {}
    running: dict[Future[Outcome], int] = {}
    waiting = {index: _find_predecessors(shots, index) for index in range(len(shots))}

    def record_outcome(index: int, outcome: Outcome) -> None:
        outcomes[index] = outcome
        progress(Event("batch", len(outcomes), len(shots), note=str(outcome)))

    with _open_local_pool(shots, jobs) if scheduler is None else _open_cluster(scheduler, progress) as submit:
        while waiting or running:
            progress(Event("batch", len(outcomes), len(shots)))
            for index, predecessors in list(waiting.items()):
                if outcomes.keys() >= predecessors:
                    del waiting[index]
                    if failure := _find_failed_dependency(shots, index, predecessors, outcomes):
                        record_outcome(index, failure)
                    else:
                        running[submit(shots[index])] = index
            finished = wait(running, POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done
            for future in sorted(finished, key=running.__getitem__):
                index = running.pop(future)
                record_outcome(index, _get_outcome(future, shots[index]))
    return [outcomes[index] for index in range(len(shots))]


def _find_predecessors(shots: list[BatchEntry], index: int) -> set[int]:
    """Return the indices of the earlier shots that must finish before the shot `index` starts."""
    shot = shots[index]
    return {
        earlier_index
        for earlier_index, earlier in enumerate(shots[:index])
        if earlier.writes_files_of(shot) or shot.writes_files_of(earlier)
    }


def _find_failed_dependency(
    shots: list[BatchEntry], index: int, predecessors: set[int], outcomes: dict[int, Outcome]
) -> Outcome | None:
    """Return the failure of the shot `index` if it would use the results of a predecessor that failed."""
    for earlier_index in sorted(predecessors):
        outcome = outcomes[earlier_index]
        if outcome.status and shots[earlier_index].writes_files_of(shots[index]):
            message = f"it depends on {outcome.name}, which failed: fix that shot first"
            return Outcome(shots[index].name, "failed", outcome.status, message)
    return None


def format_summary(outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.state for outcome in outcomes)
    totals = ", ".join(f"{counts[state]} {state}" for state in ("done", "skipped", "failed"))
    return "\n".join(["", *map(str, outcomes), totals])


def run_shot(shot: BatchEntry, thread_count: int | None, should_stop: Callable[[], bool]) -> Outcome:
    if shot.error or shot.result_directory is None:
        return Outcome(shot.name, "failed", EXIT_BAD_INPUT, shot.error)
    start_time = time.monotonic()
    results = ShotFolder(shot.result_directory)
    initial_revision = results.revision()
    for command in shot.commands:
        status, message = _run_command(command, thread_count, should_stop)
        if status:
            return Outcome(shot.name, "failed", status, message, time.monotonic() - start_time)
    state = "skipped" if results.revision() == initial_revision else "done"
    return Outcome(shot.name, state, seconds=time.monotonic() - start_time)


def run_shot_on_worker(shot: BatchEntry) -> Outcome:
    """Run `shot` as a Dask task, and stop it if its client cancels it or disconnects.

    Dask cannot interrupt a running task, and only changes its state.
    """
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return run_shot(shot, None, lambda: task.state == "cancelled")


def _run_command(
    command: tuple[str, ...], thread_count: int | None, should_stop: Callable[[], bool]
) -> tuple[int, str]:
    """Run `command` in a subprocess, and return its exit status and error message."""
    thread_limits = dict.fromkeys(THREAD_LIMIT_VARIABLES, str(thread_count)) if thread_count else {}
    # If this process is killed, the subprocess exits on a broken pipe at its next progress line.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", f"{ENGINE_PACKAGE}.__main__", *command, "--progress=json"],
        env=thread_limits | dict(os.environ),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        while True:
            try:
                stdout, stderr = process.communicate(timeout=POLL_INTERVAL_SECONDS)
                break
            except subprocess.TimeoutExpired:
                if should_stop():
                    process.kill()
    if not process.returncode:
        return 0, ""
    last_line = _get_last_line(stdout)
    if last_line.startswith('{"event": "error"'):
        return process.returncode, json.loads(last_line)["message"]
    if process.returncode < 0:
        return 1, f"{command[0]} was killed by signal {-process.returncode}: run the batch again to resume"
    cause = _get_last_line(stderr).removeprefix("vidseg: ")
    return EXIT_BAD_INPUT if process.returncode == EXIT_BAD_INPUT else 1, cause or f"{command[0]} crashed"


def _get_last_line(stdout: bytes) -> str:
    return stdout.decode(errors="replace").strip().rpartition("\n")[2]


def _get_outcome(future: Future[Outcome], shot: BatchEntry) -> Outcome:
    try:
        return future.result()
    except UnicodeEncodeError as error:
        return Outcome(shot.name, "failed", EXIT_BAD_INPUT, format_encoding_error(error))
    except Exception as error:  # For example, the shot crashed its Dask worker on every retry.
        return Outcome(shot.name, "failed", 1, " ".join(f"{type(error).__name__}: {error}".split()))


@contextmanager
def _open_local_pool(shots: list[BatchEntry], job_count: int | None) -> Iterator[SubmitShot]:
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    runnable_count = sum(not shot.error for shot in shots)
    job_count = max(
        1, min(runnable_count, job_count or min(core_count, max(2, core_count // CORES_PER_SHOT)))
    )
    thread_count = max(1, core_count // job_count) if job_count > 1 else None
    stop_event = threading.Event()
    executor = ThreadPoolExecutor(job_count)
    try:
        yield lambda shot: executor.submit(run_shot, shot, thread_count, stop_event.is_set)
    finally:
        stop_event.set()
        executor.shutdown(cancel_futures=True)


@contextmanager
def _open_cluster(address: str, progress: Progress) -> Iterator[SubmitShot]:
    try:
        from distributed import Client
    except ImportError:
        raise VidSegError("a cluster needs Dask: install VidSeg with the [cluster] extra") from None
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"cannot connect to a Dask scheduler at {address}: start `dask scheduler` and use its address"
        ) from None
    with client:
        if not client.nthreads():
            progress(Event("batch", note=f"waiting for a worker: start one with `dask worker {address}`"))
        yield partial(client.get_executor(pure=False).submit, run_shot_on_worker)
