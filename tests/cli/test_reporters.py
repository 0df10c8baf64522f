import io
import sys

from vidseg import Event
from vidseg.cli.reporters import BarReporter, PlainReporter, create_reporter


def send_events(reporter):
    for _ in range(3):
        reporter(Event("segment", note="waiting"))
    for done in range(1, 501):
        reporter(Event("segment", done, 500, frame=done))
    reporter.report_done("finished")


def test_non_terminal_output_is_rate_limited_plain_text(capsys):
    send_events(create_reporter(None))
    assert capsys.readouterr().out.splitlines() == [
        "segment: waiting",
        "segment: 1/500 (0%)",
        "segment: 500/500 (100%)",
        "finished",
    ]


def test_terminal_output_is_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    reporter = create_reporter(None)
    assert isinstance(reporter, BarReporter)
    send_events(reporter)
    output = capsys.readouterr().out
    assert "\rsegment: 100%|" in output and output.endswith("\nfinished\n")


def test_unencodable_characters_are_escaped(monkeypatch):
    log = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\n")
    monkeypatch.setattr(sys, "stdout", log)
    PlainReporter().report_done("bär 熊")
    assert log.buffer.getvalue() == b"b\xe4r \\u718a\n"
