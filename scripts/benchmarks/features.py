"""The run time of every feature from the shell, Python and Blender, with decoding and writing as a baseline.

One clip is scaled and looped forward and backward to give a movie of each size and length.
"""

import argparse
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import cv2
from vidseg import open_plate, read_strokes, write_strokes
from vidseg.media.movie_writer import open_h264_writer

from .common import print_table
from .interfaces import INTERFACES, STEP_NAMES, Case, measure_steps

EXAMPLES = Path(__file__).parents[2] / "examples"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clip", type=Path, default=EXAMPLES / "shot.mp4")
    parser.add_argument("--strokes", type=Path, default=EXAMPLES / "strokes.json")
    parser.add_argument("--cases", nargs="+", default=("480x10", "1080x300"), metavar="HEIGHTxFRAMES")
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument(
        "--steps",
        nargs="+",
        choices=STEP_NAMES,
        default=STEP_NAMES,
        help="run in this order: exports and hair need the result of standard, and styles reuse regions",
    )


def run_benchmark(arguments: argparse.Namespace) -> None:
    for case_name in arguments.cases:
        height, frame_count = map(int, case_name.split("x"))
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            case = Case(directory / "shot.mp4", directory / "strokes.json", directory)
            # Collect all rows first, so that Blender's output does not interrupt the table.
            rows = list(_measure_case(arguments, case, height, frame_count))
        print_table([case_name, *(f"{interface}, s" for interface in arguments.through), "peak MB"], rows)


def _measure_case(
    arguments: argparse.Namespace, case: Case, height: int, frame_count: int
) -> Iterator[list[object]]:
    # Each task gets a new process: no library is loaded yet, and a child inherits its parent's peak memory.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(_write_inputs, arguments, case, height, frame_count).result()
        columns = []
        for interface in arguments.through:
            interface_case = case._replace(output_directory=case.output_directory / interface)
            columns.append(pool.submit(measure_steps, interface, interface_case, arguments.steps).result())
    for step, *usages in zip(arguments.steps, *columns, strict=True):
        peak_mb = max((usage.peak_mb for usage in usages if usage), default=0)
        yield [step, *(usage.seconds if usage else "" for usage in usages), round(peak_mb) or ""]


def _write_inputs(arguments: argparse.Namespace, case: Case, height: int, frame_count: int) -> None:
    """Write the movie and the strokes file of `case`, centred on the first stroke's frame if possible."""
    with open_plate(arguments.clip) as plate:
        size = round(height * plate.width / plate.height / 2) * 2, height
        loop_frames = [*plate.frames, *plate.frames[-2:0:-1]]
        strokes = read_strokes(arguments.strokes)
        start_index = max(0, loop_frames.index(strokes[0].frame) - frame_count // 2)
        with open_h264_writer(case.clip, size, plate.rate) as movie:
            for index in range(start_index, start_index + frame_count):
                image = plate.read(loop_frames[index % len(loop_frames)])
                movie.write_frame(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC))
    strokes = [replace(stroke, frame=loop_frames.index(stroke.frame) - start_index + 1) for stroke in strokes]
    write_strokes(case.strokes_path, [stroke for stroke in strokes if 1 <= stroke.frame <= frame_count])
