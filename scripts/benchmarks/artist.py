"""A simulated artist: one stroke, then rounds of corrections on the worst frame's largest errors."""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from vidseg import Segmenter, Stroke, TrackSettings
from vidseg.core.arrays import Mask
from vidseg.core.settings import METHODS

from .common import (
    Shot,
    add_shot_arguments,
    list_shots,
    print_table,
    read_foreground,
    score_frames,
    simulate_stroke,
)

ROUND_COUNT = 3
MAX_STROKES_PER_ROUND = 3
MIN_ERROR_AREA_FRACTION = 0.15  # Of the largest error's area; an artist ignores smaller errors.
MAX_IOU_LOSS = 0.02
UNCERTAIN_FRAME_COUNT = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--method", choices=METHODS, default="learned")


def simulate_corrections(frame: int, mask: Mask, truth: Mask) -> list[Stroke]:
    """Return a stroke along each of the largest errors of `mask`, ignoring those under 3 pixels wide."""
    errors = []
    for name, error_mask in (("object", truth & ~mask), ("background", mask & ~truth)):
        opened = cv2.morphologyEx(error_mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        _, components, stats, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
        areas = stats[:, cv2.CC_STAT_AREA]
        errors += [(area, name, components, label) for label, area in enumerate(areas) if label]
    errors = sorted(errors, key=lambda error: -error[0])[:MAX_STROKES_PER_ROUND]
    return [
        Stroke(frame, name, tuple(simulate_stroke(components == label, min_depth_fraction=0.4)))
        for area, name, components, label in errors
        if area >= MIN_ERROR_AREA_FRACTION * errors[0][0]
    ]


def measure_shot(shot: Shot, method: str, output_directory: Path) -> list[object]:
    middle_frame = shot.frames[len(shot.frames) // 2]
    strokes = [Stroke(middle_frame, "object", tuple(simulate_stroke(shot.read_truth(middle_frame) > 0)))]
    mean_scores, ious, seconds, hits = [], [], [], []
    with Segmenter(shot.clip, output_directory, settings=TrackSettings(method)) as segmenter:
        for _ in range(1 + ROUND_COUNT):
            start_time = time.perf_counter()
            results = segmenter.run(strokes)
            seconds.append(time.perf_counter() - start_time)
            scores = np.array(list(score_frames(shot, results).values()))
            mean_scores.append(100 * float(scores[1:-1].mean()))
            ious.append(scores[:, 0])
            worst_frame = shot.frames[int(scores.sum(axis=1).argmin())]
            hits.append(
                worst_frame in results.read()["progress"]["segment"]["doubtful"][:UNCERTAIN_FRAME_COUNT]
            )
            truth = shot.read_truth(worst_frame) > 0
            strokes += simulate_corrections(worst_frame, read_foreground(results, worst_frame), truth)
    losses = -np.diff(ious, axis=0)
    return [
        shot.name,
        *mean_scores,
        max(0.0, float(losses.max())),
        int(np.count_nonzero(losses > MAX_IOU_LOSS)),
        float(np.mean(seconds[1:])) / seconds[0],
        float(np.mean(hits)),
        UNCERTAIN_FRAME_COUNT / len(shot.frames),
    ]


def run_benchmark(arguments: argparse.Namespace) -> None:
    header = [
        "shot",
        "J&F, one stroke",
        *(f"round {index + 1}" for index in range(ROUND_COUNT)),
        "largest IoU loss of a frame in a round",
        f"losses above {MAX_IOU_LOSS}",
        "round time / first solve time",
        f"worst frame among the {UNCERTAIN_FRAME_COUNT} most uncertain",
        "by chance",
    ]
    shots = list_shots(arguments.directory, arguments.shots)
    with tempfile.TemporaryDirectory() as temporary_directory:
        rows = (measure_shot(shot, arguments.method, Path(temporary_directory, shot.name)) for shot in shots)
        print_table(header, rows, mean=True)
