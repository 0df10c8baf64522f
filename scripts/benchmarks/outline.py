"""Clean edges in HD: boundary F at 2 pixels, raggedness, and the outline's motion on a still with grain."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from vidseg import MaskKey, Stroke, TrackSettings, open_plate, segment
from vidseg.core.arrays import Mask
from vidseg.core.settings import QUALITIES
from vidseg.media.image_files import read_grey, write_rgb

from .common import (
    Shot,
    add_shot_arguments,
    compute_j_and_f,
    list_shots,
    print_table,
    read_foreground,
    simulate_stroke,
)

TOLERANCES_PIXELS = (2, 4)
RAGGEDNESS_SIGMA_PIXELS = 3
STILL_FRAME_COUNT = 6
GRAIN_STD_LEVELS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--quality", choices=QUALITIES, nargs="+", default=["standard"])


def measure_boundary_length(mask: Mask) -> float:
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return sum(cv2.arcLength(contour, True) for contour in contours)


def measure_raggedness(mask: Mask) -> float:
    """Return the boundary length of `mask` over that of the same mask after a Gaussian blur."""
    blurred = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), RAGGEDNESS_SIGMA_PIXELS) > 0.5
    return measure_boundary_length(mask) / max(1.0, measure_boundary_length(blurred))


def measure_still_motion(shot: Shot, settings: TrackSettings, directory: Path) -> float:
    """Return the outline's mean motion in pixels per frame, on the first image with changing grain."""
    directory.mkdir(parents=True)
    with open_plate(shot.clip) as plate:
        image, rng = plate.read(shot.frames[0]), np.random.default_rng(0)
    for frame in range(STILL_FRAME_COUNT):
        grain = GRAIN_STD_LEVELS * rng.standard_normal(image.shape, np.float32)
        write_rgb(directory / f"{frame}.png", (image + grain + 0.5).clip(0, 255).astype(np.uint8))
    stroke = Stroke(0, "object", tuple(simulate_stroke(shot.read_truth(shot.frames[0]) > 0)))
    results = segment(directory, directory / "out", [stroke], settings=settings)
    mattes = np.array([read_grey(results.matte_path("object", frame)) for frame in range(STILL_FRAME_COUNT)])
    alphas = mattes / np.float32(np.iinfo(mattes.dtype).max)
    swept_area = np.abs(np.diff(alphas, axis=0)).sum() / (STILL_FRAME_COUNT - 1)
    return float(swept_area) / measure_boundary_length(alphas[0] > 0.5)


def measure_shot(shot: Shot, quality: str, directory: Path) -> list[object]:
    first_frame, settings = shot.frames[0], TrackSettings(quality=quality)
    keys = [MaskKey(first_frame, shot.truth_paths[first_frame], "object")]
    results = segment(shot.clip, directory / "shot", masks=keys, settings=settings)
    rows = []
    for frame in shot.frames[1:]:
        mask, truth = read_foreground(results, frame), shot.read_truth(frame) > 0
        scores = [100 * compute_j_and_f(mask, truth, tolerance)[1] for tolerance in TOLERANCES_PIXELS]
        rows.append([*scores, measure_raggedness(mask)])
    return [
        shot.name,
        *np.mean(rows, axis=0).tolist(),
        measure_still_motion(shot, settings, directory / "still"),
    ]


def run_benchmark(arguments: argparse.Namespace) -> None:
    shots = list_shots(arguments.directory, arguments.shots)
    columns = [*(f"F at {tolerance} px" for tolerance in TOLERANCES_PIXELS), "raggedness", "still motion, px"]
    for quality in arguments.quality:
        with tempfile.TemporaryDirectory() as directory:
            rows = (measure_shot(shot, quality, Path(directory, shot.name)) for shot in shots)
            print_table([quality, *columns], rows, mean=True)
