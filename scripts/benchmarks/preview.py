"""The latency in seconds from a stroke to its matte on a 1080p frame, with the model loaded."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
from vidseg import Segmenter, Stroke, TrackSettings, open_plate
from vidseg.core.settings import METHODS
from vidseg.media.image_files import write_rgb

from .common import Shot, add_shot_arguments, list_shots, print_table, simulate_stroke

SIZE_PIXELS = (1920, 1080)
FRAME_COUNT = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--method", choices=METHODS, default="learned")


def _measure_latencies(shot: Shot, method: str, directory: Path) -> Iterator[float]:
    """Yield the latency of a first stroke, of a second one, and of a correction on the last frame."""
    directory.mkdir()
    frames = shot.frames[:FRAME_COUNT]
    with open_plate(shot.clip) as plate:
        for frame in frames:
            image = cv2.resize(plate.read(frame), SIZE_PIXELS, interpolation=cv2.INTER_CUBIC)
            write_rgb(directory / f"{frame}.png", image)
    first_stroke, last_stroke = (
        Stroke(frame, "object", tuple(simulate_stroke(shot.read_truth(frame) > 0)))
        for frame in frames[:: FRAME_COUNT - 1]
    )
    with Segmenter(directory, directory / "out", settings=TrackSettings(method)) as segmenter:

        def time_preview(*strokes: Stroke) -> float:
            start_time = time.perf_counter()
            segmenter.preview(strokes[-1].frame, strokes)
            return time.perf_counter() - start_time

        # The add-on precomputes the current frame while the playhead is stationary.
        segmenter.warm(first_stroke.frame)
        yield time_preview(first_stroke)
        yield time_preview(first_stroke, Stroke(first_stroke.frame, "object", first_stroke.points[::3]))
        segmenter.run([first_stroke])
        segmenter.warm(last_stroke.frame, [first_stroke])
        yield time_preview(first_stroke, Stroke(last_stroke.frame, "background", last_stroke.points[:2]))


def run_benchmark(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        rows = (
            [shot.name, *_measure_latencies(shot, arguments.method, Path(temporary_directory, shot.name))]
            for shot in list_shots(arguments.directory, arguments.shots)
        )
        print_table(["shot", "first stroke", "second stroke", "correction"], rows, mean=True)
