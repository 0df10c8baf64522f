"""Identity: stray matte during a cutaway to every other shot, and five similar objects that cross."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from vidseg import MaskKey, segment
from vidseg.core.arrays import Labels, Rgb
from vidseg.media.image_files import write_indexed

from .common import (
    Shot,
    add_shot_arguments,
    compute_j_and_f,
    list_shots,
    print_table,
    read_foreground,
    score_shot,
)

SEGMENT_FRAMES = 3  # Before, during and after a cutaway.
SKIPPED_FRAMES = 12  # Of the shot, during a cutaway.
MAX_STRAY_FRACTION = 0.002  # Of the image.
MIN_REDETECTION_IOU = 0.5
CROSSING_OBJECT_COUNT = 5
CROSSING_FRAME_COUNT = 30
CUTOUT_AREA_PIXELS = 7000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--crossing", nargs="+", metavar="NAME", default=["dog", "blackswan", "breakdance"])


def read_image(shot: Shot, frame: int) -> Rgb:
    return cv2.imread(str(sorted(shot.clip.iterdir())[frame - shot.frames[0]]))


def write_shot(directory: Path, images: Sequence[Rgb], truths: Sequence[Labels]) -> Shot:
    for name in ("frames", "truth"):
        (directory / name).mkdir(parents=True)
    for frame, (image, truth) in enumerate(zip(images, truths, strict=True)):
        cv2.imwrite(str(directory / "frames" / f"{frame:05d}.bmp"), image)
        write_indexed(directory / "truth" / f"{frame:05d}.png", truth)
    return Shot(directory)


def measure_cutaway(shot: Shot, cutaway: Shot) -> tuple[float, float]:
    """Return the largest stray matte during `cutaway`, by image area, and the mean IoU after it."""
    frames = [*shot.frames[:SEGMENT_FRAMES], *shot.frames[SEGMENT_FRAMES + SKIPPED_FRAMES :][:SEGMENT_FRAMES]]
    images, truths = [read_image(shot, frame) for frame in frames], list(map(shot.read_truth, frames))
    for frame in cutaway.frames[len(cutaway.frames) // 2 :][:SEGMENT_FRAMES][::-1]:
        images.insert(SEGMENT_FRAMES, cv2.resize(read_image(cutaway, frame), truths[0].shape[::-1]))
        truths.insert(SEGMENT_FRAMES, np.zeros_like(truths[0]))
    with tempfile.TemporaryDirectory() as directory:
        edit = write_shot(Path(directory), images, truths)
        results = segment(
            edit.clip, Path(directory, "out"), masks=[MaskKey(0, edit.truth_paths[0], "object")]
        )
        masks = [read_foreground(results, frame) for frame in edit.frames]
    ious = [compute_j_and_f(masks[frame], truths[frame] > 0)[0] for frame in range(-SEGMENT_FRAMES, 0)]
    return float(np.max(np.mean(masks[SEGMENT_FRAMES:-SEGMENT_FRAMES], axis=(1, 2)))), float(np.mean(ious))


def measure_cutaways(shot: Shot, shots: Sequence[Shot]) -> list[object]:
    strays, ious = np.array([measure_cutaway(shot, other) for other in shots if other != shot]).T
    counts = np.count_nonzero([strays > MAX_STRAY_FRACTION, ious < MIN_REDETECTION_IOU], axis=1)
    return [shot.name, len(strays), *counts.tolist(), 100 * float(strays.max())]


def create_crossing_shot(directory: Path, source: Shot, background: Rgb) -> Shot:
    """Return cut-outs of the object of `source`, from different times, that pass behind one another."""
    height, width = background.shape[:2]
    images, truths = [], []
    for index in range(CROSSING_FRAME_COUNT):
        image, labels = background.copy(), np.zeros((height, width), np.uint8)
        for object_index in range(CROSSING_OBJECT_COUNT):
            frame = source.frames[min(index + 3 * object_index, len(source.frames) - 1)]
            mask = source.read_truth(frame) > 0
            scale = (CUTOUT_AREA_PIXELS / np.count_nonzero(source.read_truth(source.frames[0]))) ** 0.5
            angle = 2 * np.pi * object_index / CROSSING_OBJECT_COUNT
            position = (1 - 2 * index / (CROSSING_FRAME_COUNT - 1)) * np.array([np.cos(angle), np.sin(angle)])
            offset = 0.3 * np.array([-np.sin(angle), np.cos(angle)])  # So that none is hidden completely.
            centre = (0.5 + 0.36 * (position + offset)) * (width, height)
            shift = centre - scale * np.argwhere(mask).mean(axis=0)[::-1]
            transform = np.array([[scale, 0, shift[0]], [0, scale, shift[1]]])
            alpha = cv2.warpAffine(mask.astype(np.float32), transform, (width, height))
            cutout = cv2.warpAffine(read_image(source, frame), transform, (width, height))
            image = cv2.blendLinear(cutout, image, alpha, 1 - alpha)
            labels[alpha > 0.5] = object_index + 1
        images.append(image)
        truths.append(labels)
    return write_shot(directory, images, truths)


def measure_crossing(source: Shot, directory: Path) -> list[object]:
    background = cv2.blur(read_image(source, source.frames[0])[::-1], (61, 61))
    shot = create_crossing_shot(directory, source, background)
    results = segment(shot.clip, directory / "out", masks=[MaskKey(0, shot.truth_paths[0])])
    return [source.name, score_shot(shot, results)[0]]


def run_benchmark(arguments: argparse.Namespace) -> None:
    shots = list_shots(arguments.directory, arguments.shots)
    header = ["shot", "cutaways", "with stray matte", "not found again", "largest stray matte, %"]
    print_table(header, (measure_cutaways(shot, shots) for shot in shots), mean=True)
    with tempfile.TemporaryDirectory() as directory:
        sources = list_shots(arguments.directory, arguments.crossing)
        rows = (measure_crossing(source, Path(directory, source.name)) for source in sources)
        print_table([f"{CROSSING_OBJECT_COUNT} cut-outs of", "J"], rows, mean=True)
