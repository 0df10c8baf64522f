"""Runs the engine in a subprocess, so that Blender stays responsive and survives an engine crash."""

import itertools
import os
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

import bpy

from ...engine.core.errors import InputError
from ...engine.worker.messages import (
    Call,
    Cancel,
    Operation,
    Reply,
    decode_packet,
    read_packets,
    send_message,
)
from ..preferences import get_preferences, resolve_path

MAX_LOG_LINES = 60  # Of the workers' stderr; enough for a complete traceback.

log_lines: deque[str] = deque(maxlen=MAX_LOG_LINES)
_call_ids = itertools.count(1)


def get_interpreter() -> Path:
    """Return the interpreter that runs the engine. The preferences can name it or its virtual environment."""
    if not get_preferences().python:
        return Path(sys.executable)
    path = resolve_path(get_preferences().python)
    if path.is_dir():
        path /= "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    return path


def build_environment() -> dict[str, str]:
    """Return the variables that locate the engine, the extension's wheels and Blender's OCIO config."""
    environment = dict(os.environ)
    paths = [str(Path(__file__).with_name("launch"))]
    if get_preferences().python:
        environment.pop("PYTHONHOME", None)
    else:
        wheel_directory = Path(bpy.utils.user_resource("EXTENSIONS"), ".local")
        paths += [path for path in sys.path if Path(path).is_relative_to(wheel_directory)]
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    environment["PYTHONSAFEPATH"] = environment["PYTHONNOUSERSITE"] = "1"
    ocio_config = Path(bpy.utils.system_resource("DATAFILES", path="colormanagement"), "config.ocio")
    environment.setdefault("OCIO", environment.get("BLENDER_OCIO", str(ocio_config)))
    return environment


def launch_module(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Start the engine module `vidseg.<module>` with `arguments`. `options` go to `subprocess.Popen`."""
    interpreter = get_interpreter()
    creation_flags = getattr(subprocess, "CREATE_NO_WINDOW", 0) if "stdout" in options else 0
    try:
        return subprocess.Popen(
            [interpreter, "-m", f"vidseg.{module}", *arguments],
            env=build_environment(),
            creationflags=creation_flags,
            **options,
        )
    except OSError as error:
        raise InputError(
            f"cannot start {interpreter} ({error.strerror}): correct Outside Python in VidSeg's preferences"
        ) from None


class WorkerClient:
    """One engine process, which runs calls sequentially and exits when Blender does."""

    def __init__(self) -> None:
        self.interpreter = get_interpreter()
        self.process = launch_module(
            "worker",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self._request_pipe = cast(IO[bytes], self.process.stdin)
        self._packets: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # These threads only transfer bytes: bpy must not be used outside the main thread.
        readers = (self._read_stdout, self._read_stderr)
        self._threads = [threading.Thread(target=reader, daemon=True) for reader in readers]
        for thread in self._threads:
            thread.start()

    @property
    def is_alive(self) -> bool:
        """False once the process has exited and all its replies have been read."""
        return self._threads[0].is_alive() or not self._packets.empty()

    def send_call(self, operation: Operation, arguments: dict[str, Any]) -> int:
        """Queue a call of `operation` and return its call id."""
        call = Call(next(_call_ids), operation, arguments)
        self._send_message(call)
        return call.call_id

    def cancel_call(self, call_id: int) -> None:
        self._send_message(Cancel(call_id))

    def read_replies(self) -> Iterator[Reply]:
        while not self._packets.empty():
            yield decode_packet(self._packets.get())

    def close(self) -> None:
        with suppress(OSError):
            self._request_pipe.close()
        self.process.kill()
        self.process.wait()
        for thread in self._threads:
            thread.join(timeout=1)

    def _send_message(self, message: Call | Cancel) -> None:
        with suppress(OSError):  # The worker has exited, which `is_alive` reports.
            send_message(self._request_pipe, message)

    def _read_stdout(self) -> None:
        with cast(IO[bytes], self.process.stdout) as pipe:
            for packet in read_packets(pipe):
                self._packets.put(packet)

    def _read_stderr(self) -> None:
        with cast(IO[bytes], self.process.stderr) as pipe:
            for line in pipe:
                log_lines.append(line.decode(errors="replace").rstrip())
