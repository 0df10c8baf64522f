"""How long one stroke lasts: a hand-sized part is cut from the first mask, and stroked once mid-shot."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from vidseg import MaskKey, Stroke, segment
from vidseg.core.arrays import Mask
from vidseg.media.image_files import write_grey

from .common import (
    Shot,
    add_shot_arguments,
    find_largest_part,
    list_shots,
    print_table,
    read_foreground,
    simulate_stroke,
)

PART_AREA_FRACTION = 0.04
MIN_MISSING_AREA_FRACTION = 0.015  # Of the true area, for the part to count as visible and missing.
MIN_RESTORED_FRACTION = 0.7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)


def select_extremity(mask: Mask) -> Mask:
    """Return the `PART_AREA_FRACTION` of `mask` nearest to the point of its body farthest from its centre."""
    points, body_points = np.argwhere(mask), np.argwhere(find_largest_part(mask))
    tip = body_points[np.linalg.norm(body_points - points.mean(axis=0), axis=1).argmax()]
    order = np.linalg.norm(points - tip, axis=1).argsort()
    part = np.zeros_like(mask)
    part[tuple(points[order[: round(PART_AREA_FRACTION * len(points))]].T)] = True
    return part


def measure_shot(shot: Shot, directory: Path) -> list[object]:
    """The part is missing where the track of the complete mask has true pixels that the other track lacks."""
    directory.mkdir(parents=True, exist_ok=True)
    first_frame, key_path = shot.frames[0], directory / "key.png"
    truth = shot.read_truth(first_frame) > 0
    write_grey(key_path, (truth & ~select_extremity(truth)) * np.uint8(255))
    complete_keys = [MaskKey(first_frame, shot.truth_paths[first_frame], "object")]
    reference = segment(shot.clip, directory / "complete", masks=complete_keys)
    keys = [MaskKey(first_frame, key_path, "object")]
    results = segment(shot.clip, directory / "cut", masks=keys)
    parts = {}
    for frame in shot.frames[1:]:
        truth = shot.read_truth(frame) > 0
        part = find_largest_part(truth & read_foreground(reference, frame) & ~read_foreground(results, frame))
        if part.sum() > MIN_MISSING_AREA_FRACTION * truth.sum():
            parts[frame] = part
    if not parts:
        return [shot.name, 0, 0]
    stroke_frame = sorted(parts)[len(parts) // 2]
    stroke = Stroke(stroke_frame, "object", tuple(simulate_stroke(parts[stroke_frame], 0.4)))
    results = segment(shot.clip, directory / "cut", [stroke], keys)
    coverages = np.array([read_foreground(results, frame)[part].mean() for frame, part in parts.items()])
    return [shot.name, len(parts), int(np.count_nonzero(coverages >= MIN_RESTORED_FRACTION))]


def run_benchmark(arguments: argparse.Namespace) -> None:
    shots = list_shots(arguments.directory, arguments.shots)
    with tempfile.TemporaryDirectory() as directory:
        rows = (measure_shot(shot, Path(directory, shot.name)) for shot in shots)
        print_table(["shot", "frames that miss the part", "of those, restored"], rows, mean=True)
