"""Runs engine calls as cancellable jobs with progress: blocking in scripts, otherwise in the background.

A timer drives the background jobs, because a modal operator would block Blender's autosave.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import bpy
from bpy.types import ID, Context, Operator

from ...engine.core.errors import Cancelled, VidSegError
from ...engine.core.progress import Event, Progress, ignore_progress
from ...engine.worker.messages import Operation
from ..redraw import redraw_editors
from ..registration import handle_events
from .worker_client import WorkerClient, get_interpreter

POLL_INTERVAL_SECONDS = 0.01  # Adds little latency to a stroke's preview.
REDRAW_INTERVAL_SECONDS = 0.1  # For progress bars. Each redraw takes CPU time from the engine.
NOTICE_TIMEOUT_SECONDS = 6.0
CANCEL_TIMEOUT_SECONDS = 3.0  # After this the worker is killed, which loses no written result.


@dataclass(frozen=True)
class Task:
    """A call of an engine `operation` with keyword `arguments`.

    The callbacks run on the main thread, possibly after an undo, so they must not hold references to Blender
    data.
    """

    title: str
    operation: Operation
    arguments: dict[str, Any] = field(default_factory=dict)
    on_finish: Callable[[Any], str | None] = lambda result: None  # Can return a message to display.
    on_progress: Progress = ignore_progress
    on_stop: Callable[[], None] = lambda: None  # Called after cancellation or failure.
    # Work for Blender before the call, given `arguments`. Each step yields its progress.
    prepare: Callable[[dict[str, Any]], Iterator[Event]] | None = None
    recreate: Callable[[], "Task"] | None = None  # Builds the task again from the current settings.
    pushes_undo: bool = False  # `on_finish` modifies Blender data and needs an undo step.
    uses_persistent_worker: bool = False  # Runs in the long-lived worker, which keeps the tracker loaded.
    is_silent: bool = False  # Started automatically, so it has no progress bar of its own.
    owner_uid: int | None = None  # The session_uid of the clip or node tree whose editor shows the outcome.


@dataclass(eq=False)
class Job:
    """A running `task`. `event` is its latest progress event. It has no `call_id` until it is prepared."""

    task: Task
    worker: WorkerClient
    is_background: bool
    preparation: Iterator[Event] | None = None
    call_id: int | None = None
    event: Event | None = None
    cancelled_at: float | None = None
    message: str | None = None
    error: Exception | None = None

    def cancel(self) -> None:
        if self.cancelled_at is None:
            self.cancelled_at = time.monotonic()
            if self.call_id is not None:
                self.worker.cancel_call(self.call_id)


@dataclass(frozen=True)
class Notice:
    """The outcome of the last background job. An error stays until the next job or edit; others expire."""

    text: str
    error: Exception | None = None
    is_silent: bool = False
    recreate_task: Callable[[], Task] | None = None
    owner_uid: int | None = None


@dataclass
class _SchedulerState:
    persistent_worker: WorkerClient | None = None
    notice: Notice | None = None
    redrawn_at: float = 0.0


running_jobs: list[Job] = []
state = _SchedulerState()


class JobOperator(Operator):
    """The base class of operators that run the result of `create_task`."""

    def create_task(self, context: Context) -> Task:
        """Return the task to run. A VidSegError raised here is reported to the user."""
        raise NotImplementedError

    def invoke(self, context: Context, event: bpy.types.Event) -> set[str]:
        return self.execute(context)

    def execute(self, context: Context) -> set[str]:
        try:
            task = self.create_task(context)
            if self.options.is_invoke and not bpy.app.background:
                start_job(task)
            elif message := run_job(task):
                self.report({"INFO"}, message)
        except Cancelled:
            return {"CANCELLED"}
        except VidSegError as error:
            self.report({"ERROR"}, format_error(error))
            return {"CANCELLED"}
        return {"FINISHED"}


class VIDSEG_OT_cancel(Operator):
    """Cancel the running jobs. Finished frames are kept, and running the job again resumes it"""

    bl_idname = "vidseg.cancel"
    bl_label = "Cancel"

    @classmethod
    def poll(cls, context: Context) -> bool:
        return bool(get_visible_jobs())

    def execute(self, context: Context) -> set[str]:
        for job in get_visible_jobs():
            job.cancel()
        return {"FINISHED"}


def start_job(task: Task, background: bool = True) -> Job:
    """Start `task` and return without waiting for it."""
    if not task.is_silent:
        state.notice = None
    worker = _ensure_persistent_worker() if task.uses_persistent_worker else WorkerClient()
    job = Job(task, worker, background)
    if task.prepare:
        job.preparation = task.prepare(task.arguments)
    else:
        job.call_id = worker.send_call(task.operation, task.arguments)
    running_jobs.append(job)
    if background and not bpy.app.timers.is_registered(_poll_jobs):
        bpy.app.timers.register(_poll_jobs, first_interval=POLL_INTERVAL_SECONDS, persistent=True)
    redraw_editors()
    return job


def run_job(task: Task) -> str | None:
    """Run `task` to completion and return the result of its `on_finish`. Re-raise the engine's error."""
    job = start_job(task, background=False)
    try:
        while job in running_jobs:
            time.sleep(POLL_INTERVAL_SECONDS)
            process_replies()
    finally:
        if job in running_jobs:
            _terminate_worker(job.worker, Cancelled())
    if job.error:
        raise job.error
    return job.message


def get_visible_jobs() -> list[Job]:
    """Return the jobs that have a progress bar: those that the user started or that report a total."""
    return [job for job in running_jobs if not job.task.is_silent or (job.event and job.event.total)]


def process_replies() -> None:
    """Dispatch worker replies to their jobs, and clean up after worker exits and cancellation timeouts."""
    for job in [job for job in running_jobs if job.call_id is None]:
        _advance_preparation(job)
    for worker in {job.worker for job in running_jobs}:
        for reply in worker.read_replies():
            for job in [job for job in running_jobs if job.call_id == reply.call_id]:
                if reply.is_final:
                    _finish_job(job, reply.value)
                else:
                    job.event = reply.value
                    job.task.on_progress(reply.value)
        if not worker.is_alive and any(job.worker is worker for job in running_jobs):
            worker.close()
            cause = f"the engine process ended unexpectedly (exit status {worker.process.returncode})"
            _terminate_worker(
                worker, VidSegError(f"{cause}: finished frames are kept, so run again to resume")
            )
    for job in list(running_jobs):
        has_timed_out = job.cancelled_at and time.monotonic() - job.cancelled_at > CANCEL_TIMEOUT_SECONDS
        if job in running_jobs and has_timed_out:
            _terminate_worker(job.worker, Cancelled())


def stop_all_jobs() -> None:
    """Terminate every worker immediately, which cancels its jobs."""
    workers = {job.worker for job in running_jobs}
    if state.persistent_worker:
        workers.add(state.persistent_worker)
    for worker in workers:
        _terminate_worker(worker, Cancelled())


def suspend_jobs() -> list[Task]:
    """Terminate every worker, and return the tasks to resume. Their callbacks are not called."""
    suspended_jobs = [job for job in running_jobs if not job.cancelled_at]
    for job in suspended_jobs:
        running_jobs.remove(job)
        job.worker.close()
    stop_all_jobs()
    return [job.task for job in suspended_jobs]


def set_notice(notice: Notice | None) -> None:
    state.notice = notice
    if bpy.app.timers.is_registered(_expire_notice):
        bpy.app.timers.unregister(_expire_notice)
    if notice and not notice.error:
        bpy.app.timers.register(_expire_notice, first_interval=NOTICE_TIMEOUT_SECONDS)
    redraw_editors()


def get_notice(owner: ID) -> Notice | None:
    """Return the notice to display with the clip or node tree `owner`."""
    return state.notice if state.notice and state.notice.owner_uid in (None, owner.session_uid) else None


def _expire_notice() -> None:
    state.notice = None
    redraw_editors()


def format_error(error: Exception) -> str:
    """Return the message of `error` with its first word capitalized."""
    text = str(error)
    first_word = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first_word.isalpha() else text  # A file name keeps its case.


def is_user_transforming() -> bool:
    """Return whether a drag is in progress, which a render would disturb by evaluating the scene again."""
    operators = (
        operator for window in bpy.context.window_manager.windows for operator in window.modal_operators
    )
    return any(
        operator.bl_idname.startswith(("TRANSFORM_OT", "MASK_OT", "CLIP_OT")) for operator in operators
    )


def _advance_preparation(job: Job) -> None:
    """Run one step of the preparation of `job`, and send its call after the last."""
    assert job.preparation
    if job.cancelled_at:
        _finish_job(job, Cancelled())
    elif not (job.is_background and (bpy.app.is_job_running("RENDER") or is_user_transforming())):
        try:
            job.event = next(job.preparation, None)
        except (Cancelled, VidSegError) as error:
            _finish_job(job, error)
        except OSError as error:
            _finish_job(job, VidSegError(str(error)))
        else:
            if job.event is None:
                job.call_id = job.worker.send_call(job.task.operation, job.task.arguments)


def _ensure_persistent_worker() -> WorkerClient:
    """Return the persistent worker, restarting it if it has exited or the interpreter has changed."""
    worker = state.persistent_worker
    if worker and (worker.process.poll() is not None or worker.interpreter != get_interpreter()):
        _terminate_worker(worker, Cancelled())
    state.persistent_worker = state.persistent_worker or WorkerClient()
    return state.persistent_worker


def _terminate_worker(worker: WorkerClient, outcome: Exception) -> None:
    worker.close()
    if worker is state.persistent_worker:
        state.persistent_worker = None
    for job in [job for job in running_jobs if job.worker is worker]:
        _finish_job(job, outcome)


def _finish_job(job: Job, outcome: Any) -> None:
    """Remove `job` and run its callback. `outcome` is the operation's result or an exception."""
    running_jobs.remove(job)
    if not job.task.uses_persistent_worker:
        job.worker.close()
    try:
        if isinstance(outcome, Exception):
            job.error = outcome
            job.task.on_stop()
        else:
            job.message = job.task.on_finish(outcome)
    except VidSegError as error:
        job.error = job.error or error
    if job.is_background:
        if job.task.pushes_undo and not job.error:
            with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
                bpy.ops.ed.undo_push(message=job.task.title)
        if isinstance(job.error, VidSegError):
            task = job.task
            set_notice(
                Notice(format_error(job.error), job.error, task.is_silent, task.recreate, task.owner_uid)
            )
        elif job.message:
            set_notice(Notice(job.message, owner_uid=job.task.owner_uid))
        redraw_editors()


def _poll_jobs() -> float | None:
    try:
        process_replies()
    except Exception:
        stop_all_jobs()  # Blender unregisters a timer that raises, so no reply would be processed.
        raise
    if get_visible_jobs() and time.monotonic() - state.redrawn_at > REDRAW_INTERVAL_SECONDS:
        state.redrawn_at = time.monotonic()
        redraw_editors()
    return POLL_INTERVAL_SECONDS if running_jobs else None


@handle_events("load_pre", "exit_pre")
def _reset_scheduler(*_: object) -> None:
    stop_all_jobs()
    state.notice = None


def unregister() -> None:
    _reset_scheduler()
    for timer in filter(bpy.app.timers.is_registered, (_poll_jobs, _expire_notice)):
        bpy.app.timers.unregister(timer)
