"""The worker's main loop: execute the host's calls in order, and exit as soon as the host does."""

import os
import queue
import signal
import threading
import traceback
from typing import IO, Any

from ..core.errors import Cancelled, VidSegError
from ..core.process import tune_process
from ..core.progress import Event
from .messages import Call, Cancel, Reply, decode_packet, read_packets, send_message
from .operations import load_operation


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The host also receives Ctrl-C, and handles it.
    tune_process()
    request_pipe, reply_pipe = _detach_standard_streams()
    calls: queue.SimpleQueue[Call] = queue.SimpleQueue()
    cancelled_ids: set[int] = set()
    threading.Thread(target=_receive_messages, args=(request_pipe, calls, cancelled_ids), daemon=True).start()
    while True:
        call = calls.get()
        result = _execute_call(call, reply_pipe, cancelled_ids)
        send_message(reply_pipe, Reply(call.call_id, result, is_final=True))


def _detach_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return duplicates of stdin and stdout, and redirect the originals so that no library can use them."""
    request_pipe, reply_pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return request_pipe, reply_pipe


def _receive_messages(
    request_pipe: IO[bytes], calls: queue.SimpleQueue[Call], cancelled_ids: set[int]
) -> None:
    try:
        for message in map(decode_packet, read_packets(request_pipe)):
            if isinstance(message, Cancel):
                cancelled_ids.add(message.call_id)
            else:
                calls.put(message)
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # Files are written atomically, so the current call need not finish.


def _execute_call(call: Call, reply_pipe: IO[bytes], cancelled_ids: set[int]) -> Any:
    """Return the result of `call`, or the exception to raise in the host."""

    def send_progress(event: Event) -> None:
        send_message(reply_pipe, Reply(call.call_id, event))
        if call.call_id in cancelled_ids:
            raise Cancelled

    if call.call_id in cancelled_ids:
        return Cancelled()
    try:
        return load_operation(call.operation)(**call.arguments, progress=send_progress)
    except (Cancelled, VidSegError) as error:
        return error.with_traceback(None)
    except OSError as error:
        traceback.print_exc()
        return VidSegError(str(error))
    except Exception as error:
        traceback.print_exc()
        return VidSegError(f"the engine failed ({type(error).__name__}: {error}): {_suggest_remedy(error)}")


def _suggest_remedy(error: Exception) -> str:
    if isinstance(error, ImportError):
        return "install vidseg with pip into the engine's Python, or select another Python in the preferences"
    return "press Copy Diagnostics in the preferences and report it"


if __name__ == "__main__":
    main()
