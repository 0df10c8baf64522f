"""Accuracy, speed and memory of `vidseg segment`, against stock SAM 2.1 tiny and EdgeTAM."""

import argparse
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from vidseg import ShotFolder, Stroke, write_strokes
from vidseg.core.settings import METHODS, QUALITIES

from .common import (
    Shot,
    add_shot_arguments,
    compute_j_and_f,
    list_shots,
    measure_broken_percentage,
    print_table,
    run_vidseg,
    score_shot,
    simulate_stroke,
)

PEER_NAMES = ("sam", "edgetam")
PROMPT_MODES = {
    "mask": "the first frame's mask",
    "stroke": "one stroke on each object on the middle frame",
    "three": "an object stroke and a background stroke on each of three frames",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--method", choices=METHODS, default="learned")
    parser.add_argument("--quality", choices=QUALITIES, nargs="+", default=["standard"])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="also used by the baselines")
    parser.add_argument(
        "--start", choices=PROMPT_MODES, default="mask", help="; ".join(PROMPT_MODES.values())
    )
    parser.add_argument("--scribbles", type=Path, metavar="DIR", help="start from the strokes DIR/NAME.json")
    parser.add_argument("--truth", default="truth", metavar="NAME", help="a shot's ground-truth subdirectory")
    parser.add_argument(
        "--peers", nargs="*", choices=PEER_NAMES, help="also time these baselines, or all (requires PyTorch)"
    )
    parser.add_argument("--score-stock", action="store_true", help="also score stock SAM 2.1 (takes hours)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the results in this directory")


def simulate_strokes(shot: Shot, prompt_mode: str) -> list[Stroke]:
    middle_index = len(shot.frames) // 2
    strokes = []
    for index in [middle_index] if prompt_mode == "stroke" else [0, middle_index, -1]:
        frame = shot.frames[index]
        truth = shot.read_truth(frame)
        background_labels = [0] if prompt_mode == "three" else []
        for label in [*np.unique(truth[truth > 0]), *background_labels]:
            name = f"object_{label}" if label else "background"
            strokes.append(Stroke(frame, name, tuple(simulate_stroke(truth == label))))
    return strokes


def run_benchmark(arguments: argparse.Namespace) -> None:
    shots = list_shots(arguments.directory, arguments.shots, arguments.truth)
    baseline_seconds = {}
    if arguments.peers is not None:
        # Use a separate process, because `vidseg` would inherit the peak memory of this one.
        with ProcessPoolExecutor(1) as pool:
            baseline_seconds = {
                name: pool.submit(_time_baseline, name, arguments.device, shots[0]).result()
                for name in arguments.peers or PEER_NAMES
            }
        print_table(["baseline", "seconds per frame"], baseline_seconds.items())
    if arguments.score_stock:
        stock_rows = ([shot.name, _score_stock_sam(shot, arguments.device)] for shot in shots)
        print_table(["stock SAM 2.1 tiny", "J&F"], stock_rows, mean=True)
    for quality in arguments.quality:
        with tempfile.TemporaryDirectory() as temporary_directory:
            output_directory = (arguments.keep or Path(temporary_directory)) / quality
            shot_seconds: list[float] = []
            rows = _measure_shots(shots, arguments, quality, output_directory, shot_seconds)
            print_table(
                [quality, "J", "F", "J&F", "broken frames, %", "frames per second", "peak MB"],
                rows,
                mean=True,
            )
        frame_rate = sum(len(shot.frames) for shot in shots) / sum(shot_seconds)
        speedups = "".join(
            f", {frame_rate * seconds:.1f} times {name}'s" for name, seconds in baseline_seconds.items()
        )
        print(f"{quality}: {frame_rate:.2f} frames per second over all shots{speedups}\n")


def _measure_shots(
    shots: list[Shot],
    arguments: argparse.Namespace,
    quality: str,
    output_directory: Path,
    shot_seconds: list[float],
) -> Iterator[list[object]]:
    """Yield a table row for each shot, and append its run time to `shot_seconds`."""
    output_directory.mkdir(parents=True)
    for shot in shots:
        first_frame, result_directory = shot.frames[0], output_directory / shot.name
        options: list[object] = ["--mask", first_frame, shot.truth_paths[first_frame]]
        if arguments.scribbles:
            options = ["--strokes", arguments.scribbles / f"{shot.name}.json"]
        elif arguments.start != "mask":
            strokes_path = result_directory.with_suffix(".json")
            write_strokes(strokes_path, simulate_strokes(shot, arguments.start))
            options = ["--strokes", strokes_path]
        options += ["--method", arguments.method, "--quality", quality, "--device", arguments.device]
        usage = run_vidseg("segment", shot.clip, "--out", result_directory, *options)
        shot_seconds.append(usage.seconds)
        j, f = score_shot(shot, result_directory)
        broken_percentage = measure_broken_percentage(shot, ShotFolder(result_directory))
        yield [
            shot.name,
            j,
            f,
            (j + f) / 2,
            broken_percentage,
            len(shot.frames) / usage.seconds,
            usage.peak_mb,
        ]


def _time_baseline(name: str, device: str, shot: Shot) -> float:
    from .peers import BaselineTracker

    return BaselineTracker(name, device).measure_frame_seconds(shot)


def _score_stock_sam(shot: Shot, device: str) -> float:
    from .peers import BaselineTracker

    predictions = BaselineTracker("sam", device).track_masks(shot)
    scores = [
        compute_j_and_f(mask, shot.read_truth(frame) > 0)
        for (mask, _), frame in zip(predictions, shot.frames, strict=True)
    ]
    return 100 * float(np.mean(scores[1:-1]))
