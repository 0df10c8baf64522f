"""Shared by the benchmarks: shots with ground truth, the DAVIS metrics, simulated strokes and timing."""

import argparse
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from vidseg.core.arrays import Labels, Mask
from vidseg.media.image_files import read_indexed
from vidseg.media.mask_reader import read_mask_image
from vidseg.storage.result_directory import ShotFolder

VALIDATION_SHOT_NAMES = (
    "blackswan",
    "bmx-trees",
    "breakdance",
    "car-shadow",
    "dog",
    "drift-chicane",
    "horsejump-high",
    "kite-surf",
    "libby",
    "soapbox",
)
MAX_UNBROKEN_DAMAGE_FRACTION = 0.02
DAMAGE_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))  # For 480p.
BOUNDARY_TOLERANCE_FRACTION = 0.008  # Of the image diagonal, as DAVIS defines it.
STROKE_POINT_COUNT = 16  # The target for a simulated stroke; thin parts get more.


@dataclass(frozen=True)
class Shot:
    """A directory with `frames/` and, in `truth_subdirectory`, a ground-truth mask for each frame."""

    directory: Path
    truth_subdirectory: str = "truth"

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def clip(self) -> Path:
        return self.directory / "frames"

    @cached_property
    def truth_paths(self) -> dict[int, Path]:
        paths = sorted((self.directory / self.truth_subdirectory).glob("*.png"))
        return {int(path.stem): path for path in paths}

    @property
    def frames(self) -> range:
        return range(min(self.truth_paths), max(self.truth_paths) + 1)

    def read_truth(self, frame: int) -> Labels:
        return read_mask_image(self.truth_paths[frame]).labels


def add_shot_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="contains NAME/frames and NAME/truth for each shot")
    parser.add_argument(
        "--shots", nargs="+", metavar="NAME", help="default: the DAVIS validation shots if present, else all"
    )


def list_shots(
    directory: Path, names: Iterable[str] | None = None, truth_subdirectory: str = "truth"
) -> list[Shot]:
    available_names = sorted(path.parent.name for path in directory.glob("*/frames"))
    has_validation_shots = set(VALIDATION_SHOT_NAMES) <= set(available_names)
    names = names or (VALIDATION_SHOT_NAMES if has_validation_shots else available_names)
    return [Shot(directory / name, truth_subdirectory) for name in names]


def _find_boundary(mask: Mask) -> Mask:
    """Return the pixels that differ from their east, south or south-east neighbour."""
    padded = np.pad(mask, ((0, 1), (0, 1)), mode="edge")
    return (mask != padded[:-1, 1:]) | (mask != padded[1:, :-1]) | (mask != padded[1:, 1:])


def compute_j_and_f(mask: Mask, truth: Mask, tolerance_pixels: int | None = None) -> tuple[float, float]:
    """Return the region similarity J and the boundary accuracy F (Perazzi et al. 2016), each in [0, 1]."""
    radius = tolerance_pixels or math.ceil(BOUNDARY_TOLERANCE_FRACTION * math.hypot(*mask.shape))
    x, y, width, height = cv2.boundingRect((mask | truth).view(np.uint8))
    if not width:
        return 1.0, 1.0
    crop = slice(max(y - 1, 0), y + height + 1), slice(max(x - 1, 0), x + width + 1)
    mask, truth = mask[crop], truth[crop]
    iou = float((mask & truth).sum() / (mask | truth).sum())
    boundary, true_boundary = _find_boundary(mask), _find_boundary(truth)
    if not boundary.any() or not true_boundary.any():
        return iou, float(boundary.any() == true_boundary.any())
    ys, xs = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disc = (xs**2 + ys**2 <= radius**2).astype(np.uint8)
    precision = cv2.dilate(true_boundary.view(np.uint8), disc)[boundary].mean()
    recall = cv2.dilate(boundary.view(np.uint8), disc)[true_boundary].mean()
    return iou, float(2 * precision * recall / max(precision + recall, 1e-9))


def score_frames(shot: Shot, result_directory: Path | ShotFolder) -> dict[int, tuple[float, float]]:
    """Return J and F for each frame in `result_directory`, averaged over the objects."""
    results = ShotFolder(os.fspath(result_directory))
    indices = [entry.index for entry in results.objects()]
    scores = {}
    for frame in shot.frames:
        labels, truth = read_indexed(results.labels_path(frame)), shot.read_truth(frame)
        j, f = np.mean([compute_j_and_f(labels == index, truth == index) for index in indices], axis=0)
        scores[frame] = float(j), float(f)
    return scores


def score_shot(shot: Shot, result_directory: Path | ShotFolder) -> tuple[float, float]:
    """Return the mean J and F in percent. As in DAVIS, the first and last frames are excluded."""
    j, f = 100 * np.mean(list(score_frames(shot, result_directory).values())[1:-1], axis=0)
    return float(j), float(f)


def find_largest_part(region: Mask) -> Mask:
    """Return the largest connected component of `region` after an opening with `DAMAGE_KERNEL`."""
    opened = cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_OPEN, DAMAGE_KERNEL)
    labels = cv2.connectedComponents(opened)[1]
    return (labels == np.bincount(labels[opened > 0], minlength=1).argmax()) & (opened > 0)


def read_foreground(results: ShotFolder, frame: int) -> Mask:
    return read_indexed(results.labels_path(frame)) > 0


def measure_broken_percentage(shot: Shot, results: ShotFolder) -> float:
    """Return the share of frames with an error above `MAX_UNBROKEN_DAMAGE_FRACTION` of the true area."""
    is_broken = []
    for frame in shot.frames[1:-1]:
        truth = shot.read_truth(frame) > 0
        damage = find_largest_part(read_foreground(results, frame) ^ truth)
        is_broken.append(damage.sum() > MAX_UNBROKEN_DAMAGE_FRACTION * truth.sum())
    return 100 * float(np.mean(is_broken))


def simulate_stroke(mask: Mask, min_depth_fraction: float = 0.2) -> list[tuple[float, float]]:
    """Return an open polyline along the medial axis of `mask`, with x and y in [0, 1].

    A pixel's depth is its distance to the background. The line joins the two most distant ends of the
    core, where the depth is at least `min_depth_fraction` of the maximum, and follows the ridge of the depth.
    """
    from scipy.sparse.csgraph import dijkstra
    from sklearn.feature_extraction.image import grid_to_graph

    depth_map = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    core = depth_map >= min_depth_fraction * depth_map.max()
    ys, xs = np.nonzero(core)
    depths = depth_map[core]
    graph = grid_to_graph(*mask.shape, mask=core, dtype=float)

    def find_farthest_node(source_node: int) -> int:
        distances = dijkstra(graph, indices=source_node, unweighted=True)
        return int(np.where(np.isfinite(distances), distances + 2 * depths, -1).argmax())

    start_node = find_farthest_node(int(depths.argmax()))
    end_node = find_farthest_node(start_node)
    graph.data = 1 / depths[graph.col].astype(float) ** 2
    predecessors = dijkstra(graph, indices=start_node, return_predecessors=True)[1]
    path = [end_node]
    while predecessors[path[-1]] >= 0:
        path.append(predecessors[path[-1]])
    # A spacing of at most the minimum depth keeps the straight segments inside the mask.
    spacing = max(1, min(len(path) // STROKE_POINT_COUNT, int(depths[path].min())))
    height, width = mask.shape
    return [((xs[node] + 0.5) / width, (ys[node] + 0.5) / height) for node in [*path[:-1:spacing], path[-1]]]


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def run_vidseg(*arguments: object) -> ResourceUsage:
    """Run one `vidseg` command in a new process and measure it. Requires Linux or macOS."""
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "vidseg", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(output.decode())
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return ResourceUsage(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, peak_mb)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], mean: bool = False) -> None:
    """Print a Markdown table, flushing each row. With `mean`, append a row of the column means."""

    def print_row(row: Sequence[object]) -> None:
        cells = [
            f"{cell:.{1 if abs(cell) >= 10 else 3}f}" if isinstance(cell, float) else cell for cell in row
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print_row(header)
    print_row(["---"] * len(header))
    values = []
    for row in rows:
        print_row(row)
        values.append(row[1:])
    if mean:
        print_row(["mean", *np.mean(np.array(values, float), axis=0).tolist()])
    print()
