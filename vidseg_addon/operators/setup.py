"""Operators that download the model, switch to the classic method, and collect diagnostics."""

import platform
import subprocess
import sys
from pathlib import Path

import bpy
from bpy.types import Context, MovieClip, Operator

from ... import engine
from ...engine.core.errors import InputError
from ...engine.worker.messages import Operation
from ..jobs import scheduler, worker_client
from ..preferences import get_resources
from .base import ClipOperator

DIAGNOSTICS_TIMEOUT_SECONDS = 20  # The report only lists packages, but a virus scanner can delay it.


class VIDSEG_OT_download_model(scheduler.JobOperator):
    """Download the tracking model now instead of on first use"""

    bl_idname = "vidseg.download_model"
    bl_label = "Download Model"

    @classmethod
    def poll(cls, context: Context) -> bool:
        cls.poll_message_set("Online access is disabled: enable it under System > Network")
        return bpy.app.online_access

    def create_task(self, context: Context) -> scheduler.Task:
        arguments = {"resources": get_resources()}
        return scheduler.Task("Model", Operation.FETCH_WEIGHTS, arguments, lambda _: "The model is ready")


class VIDSEG_OT_use_classic(ClipOperator):
    """Continue with the classic method, which needs no model but more strokes, also on the background"""

    bl_idname = "vidseg.use_classic"
    bl_label = "Use Classic Method"

    def edit_clip(self, context: Context, clip: MovieClip) -> None:
        clip.vidseg.method = "CLASSIC"
        notice = scheduler.state.notice
        scheduler.set_notice(None)
        if notice and notice.recreate_task:
            scheduler.start_job(notice.recreate_task())


class VIDSEG_OT_dismiss(Operator):
    """Close this message"""

    bl_idname = "vidseg.dismiss"
    bl_label = "Dismiss"
    bl_options = {"INTERNAL"}

    def execute(self, context: Context) -> set[str]:
        scheduler.set_notice(None)
        return {"FINISHED"}


class VIDSEG_OT_copy_diagnostics(Operator):
    """Copy versions, settings and the engine's recent log to the clipboard, for a bug report"""

    bl_idname = "vidseg.copy_diagnostics"
    bl_label = "Copy Diagnostics"

    def execute(self, context: Context) -> set[str]:
        context.window_manager.clipboard = format_diagnostics()
        self.report({"INFO"}, "Diagnostics copied")
        return {"FINISHED"}


def format_diagnostics() -> str:
    lines = [
        f"VidSeg {engine.__version__}, Blender {bpy.app.version_string}, Python {sys.version.split()[0]}",
        f"System: {platform.platform()}",
        f"Settings: {get_resources()}",
        f"Engine: {worker_client.get_interpreter()}",
        _run_engine_report(),
        f"Last message: {scheduler.state.notice.text if scheduler.state.notice else 'none'}",
        *worker_client.log_lines,
    ]
    return "\n".join(lines).replace(str(Path.home()), "~")


def _run_engine_report() -> str:
    try:
        with worker_client.launch_module(
            "worker.report", stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            try:
                return (
                    process.communicate(timeout=DIAGNOSTICS_TIMEOUT_SECONDS)[0]
                    .decode(errors="replace")
                    .strip()
                )
            finally:
                process.kill()
    except (InputError, subprocess.TimeoutExpired) as error:
        return str(error)
