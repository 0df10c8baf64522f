"""Progress as bars, plain lines or JSON lines. All go to stdout; stderr is reserved for the error line."""

import json
import sys
import time
from dataclasses import replace
from typing import Any

from ..core.progress import Event

LOG_INTERVAL_SECONDS = 5.0  # Per stage; short enough that a farm manager detects activity.


class Reporter:
    """The base progress callback. It drops duplicate events and prints nothing."""

    def __init__(self) -> None:
        self._last_note = ""
        self._last_step: Event | None = None

    def __call__(self, event: Event) -> None:
        # A run that waits for a lock sends the same note many times a second.
        if event.note and event.note != self._last_note:
            self._last_note = event.note
            self.report_note(event)
        step = replace(event, note="")
        if event.total and step != self._last_step:
            self._last_step = step
            self.report_step(step)

    def report_note(self, event: Event) -> None:
        pass

    def report_step(self, event: Event) -> None:
        pass

    def report_done(self, text: str, **fields: Any) -> None:
        """Report that the command completed, as `text` or as the JSON `fields`."""

    def report_error(self, message: str, status: int) -> None:
        pass

    def close(self) -> None:
        pass


class PlainReporter(Reporter):
    def __init__(self) -> None:
        super().__init__()
        self._last_logged: dict[str, tuple[float, int]] = {}

    def report_note(self, event: Event) -> None:
        print_line(f"{event.stage}: {event.note}")

    def report_step(self, event: Event) -> None:
        now = time.monotonic()
        last_time, last_done = self._last_logged.get(event.stage, (-LOG_INTERVAL_SECONDS, -1))
        if event.done != last_done and (event.done == event.total or now - last_time >= LOG_INTERVAL_SECONDS):
            self._last_logged[event.stage] = now, event.done
            print_line(f"{event.stage}: {event.done}/{event.total} ({100 * event.done // event.total}%)")

    def report_done(self, text: str, **fields: Any) -> None:
        self.close()
        print_line(text)


class BarReporter(PlainReporter):
    def __init__(self) -> None:
        from tqdm import tqdm

        super().__init__()
        self._tqdm = tqdm
        self._bars: dict[str, Any] = {}

    def report_note(self, event: Event) -> None:
        with self._tqdm.external_write_mode(sys.stdout):
            super().report_note(event)

    def report_step(self, event: Event) -> None:
        if event.stage not in self._bars:
            self._bars[event.stage] = self._tqdm(
                desc=event.stage,
                initial=event.done,
                total=event.total,
                unit="",
                unit_scale=event.total >= 10**6,  # A download counts bytes.
                dynamic_ncols=True,
                file=sys.stdout,
            )
        bar = self._bars[event.stage]
        bar.total = event.total
        bar.update(event.done - bar.n)
        if event.done == event.total:
            self._bars.pop(event.stage).close()

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()
        self._bars.clear()


class JsonReporter(Reporter):
    def report_note(self, event: Event) -> None:
        self._print_event("note", stage=event.stage, message=event.note)

    def report_step(self, event: Event) -> None:
        self._print_event(
            "progress", stage=event.stage, done=event.done, total=event.total, frame=event.frame
        )

    def report_done(self, text: str, **fields: Any) -> None:
        self._print_event("done", **fields)

    def report_error(self, message: str, status: int) -> None:
        self._print_event("error", message=message, status=status)

    def _print_event(self, event: str, **fields: Any) -> None:
        print_line(json.dumps({"event": event, **fields}, default=str))


REPORTERS = {"bars": BarReporter, "plain": PlainReporter, "json": JsonReporter, "none": Reporter}


def create_reporter(name: str | None) -> Reporter:
    return REPORTERS[name or ("bars" if sys.stdout.isatty() else "plain")]()


def print_line(text: str) -> None:
    """Print and flush `text`, escaping the characters that stdout's encoding cannot represent."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
