"""The `vidseg` command."""

import errno
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ..core.errors import Cancelled, InputError, VidSegError
from ..core.process import tune_process
from ..options import format_encoding_error
from .commands import run_command
from .parser import parse_arguments
from .reporters import Reporter, create_reporter

RESUME_HINT = "run the same command again to resume"
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status: 0 success, 2 invalid input, 1 any other failure."""
    tune_process()
    reporter = Reporter()
    try:
        with _interrupt_on_sigterm():
            command, options = parse_arguments(argv)
            reporter = create_reporter(options.get("progress"))
            run_command(command, options, reporter)
    except SystemExit as exit:  # --help and --version
        return int(exit.code or 0)
    except (VidSegError, Cancelled, KeyboardInterrupt, OSError, MemoryError, UnicodeEncodeError) as error:
        status = 2 if isinstance(error, InputError | UnicodeEncodeError) else 1
        message = " ".join(format_error(error).splitlines())
        with suppress(OSError):  # The original error may be a failure to write to stdout.
            reporter.close()
            reporter.report_error(message, status)
        print(f"vidseg: {message}", file=sys.stderr, flush=True)
        return status
    return 0


def format_error(error: BaseException) -> str:
    if isinstance(error, Cancelled | KeyboardInterrupt):
        return f"stopped: {RESUME_HINT}"
    if isinstance(error, MemoryError):
        return f"out of memory: close other programs and {RESUME_HINT}"
    if isinstance(error, UnicodeEncodeError):
        return format_encoding_error(error)
    if isinstance(error, OSError):
        location = f" ({error.filename})" if error.filename else ""
        if error.errno in DISK_FULL_ERRNOS:
            return f"the disk is full{location}: free some space and {RESUME_HINT}"
        return f"{error.strerror or error}{location}: fix the cause and {RESUME_HINT}"
    return str(error)


@contextmanager
def _interrupt_on_sigterm() -> Iterator[None]:
    """Handle a farm manager's SIGTERM like Ctrl-C, so that subprocesses and partial files are cleaned up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler or signal.SIG_DFL)
