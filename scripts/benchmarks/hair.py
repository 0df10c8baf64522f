"""Hair edges: the alpha error on stills, and MAD and dtSSD on the shots of render_hair_shot.py."""

import argparse
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from vidseg import EdgeSettings, MaskKey, Stroke, segment
from vidseg.core.arrays import Floats, Mask
from vidseg.media.colour import convert_to_float
from vidseg.media.image_files import read_grey, write_indexed

from .common import find_largest_part, list_shots, print_table, simulate_stroke

MAX_STROKE_COUNT = 5
PART_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))  # A thinner error gets no stroke.
BRUSH_RADIUS_FRACTION = 0.04  # Of the image width, for the Soft Edge stroke.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stills", type=Path, help="contains input/NAME.png and alpha/NAME.png")
    parser.add_argument("--shots", type=Path, help="the output directory of render_hair_shot.py")
    parser.add_argument(
        "--command",
        type=shlex.split,
        default=[sys.executable, "-m", "vidseg"],
        help="the vidseg command for --shots, to measure another release",
    )


def read_alpha(path: Path) -> Floats:
    return convert_to_float(read_grey(path))


def segment_still(clip: Path, strokes: list[Stroke], mode: str, masks: tuple[MaskKey, ...] = ()) -> Floats:
    results = segment(clip, clip.with_name("out"), strokes, masks, edges=EdgeSettings(mode))
    return read_alpha(results.matte_path("object", 1))


def simulate_selection(clip: Path, true_alpha: Floats) -> list[Stroke]:
    """Return a stroke along the object, and one on each large opaque part that Clean then omits."""
    part, strokes = true_alpha > 0.5, list[Stroke]()
    while part.any() and len(strokes) < MAX_STROKE_COUNT:
        strokes.append(Stroke(1, "object", tuple(simulate_stroke(part))))
        is_omitted = (true_alpha > 0.95) & (segment_still(clip, strokes, "clean") < 0.5)
        part = find_largest_part(cv2.morphologyEx(is_omitted.view(np.uint8), cv2.MORPH_OPEN, PART_KERNEL) > 0)
    return strokes


def simulate_soft_edge_stroke(true_alpha: Floats) -> Stroke:
    """Return one stroke along the largest area that is dense in partial alpha."""
    is_partial: Mask = (true_alpha > 0.02) & (true_alpha < 0.98)
    density = cv2.GaussianBlur(is_partial.astype(np.float32), (0, 0), 8)
    points = simulate_stroke(find_largest_part(density > 0.05))
    return Stroke(1, "object", tuple(points), BRUSH_RADIUS_FRACTION, "soft_edge")


def measure_still(image_path: Path, true_alpha: Floats, directory: Path) -> list[float]:
    """Return the alpha error of Hair from the true hard mask, from strokes, and with a Soft Edge stroke."""

    def measure_error(alpha: Floats | Mask) -> float:
        return float(np.abs(alpha - true_alpha).sum())

    clip, mask_path, hard_mask = directory / "frames", directory / "mask.png", true_alpha > 0.5
    clip.mkdir(parents=True)
    (clip / "1.png").write_bytes(image_path.read_bytes())
    write_indexed(mask_path, hard_mask)
    strokes = simulate_selection(clip, true_alpha)
    clean_error = measure_error(segment_still(clip, strokes, "clean"))
    painted_strokes = [*strokes, simulate_soft_edge_stroke(true_alpha)]
    return [
        measure_error(segment_still(clip, [], "hair", (MaskKey(1, mask_path, "object"),)))
        / measure_error(hard_mask),
        measure_error(segment_still(clip, strokes, "hair")) / clean_error,
        measure_error(segment_still(clip, painted_strokes, "hair")) / clean_error,
        measure_error(segment_still(clip, painted_strokes, "clean")) / clean_error,
    ]


def compute_mad_and_dtssd(alphas: Floats, true_alphas: Floats) -> tuple[float, float]:
    """Return MAD times 1000 and dtSSD times 100 (Erofeev et al. 2015) of (N, H, W) `alphas`."""
    errors = alphas - true_alphas
    temporal_errors = np.sqrt(np.square(np.diff(errors, axis=0)).mean(axis=(1, 2)))
    return 1000 * float(np.abs(errors).mean()), 100 * float(temporal_errors.mean())


def measure_shot(shot_directory: Path, command: list[str], output_directory: Path) -> list[float]:
    """Return MAD and dtSSD of Clean and of Hair, tracked from the first frame's mask, on the other frames."""
    true_alphas = np.array([read_alpha(path) for path in sorted(shot_directory.glob("truth/*.png"))])
    mask_path = output_directory.with_name(f"{output_directory.name}.png")
    mask_path.parent.mkdir(exist_ok=True)
    write_indexed(mask_path, true_alphas[0] > 0.5)
    arguments = [shot_directory / "frames", "--mask", 1, mask_path, "--out", output_directory]
    scores: list[float] = []
    for mode in "clean", "hair":
        subprocess.run(
            [*command, "segment", *map(str, arguments), "--edges", mode], check=True, capture_output=True
        )
        alphas = np.array([read_alpha(path) for path in sorted(output_directory.glob("mattes/*/*.png"))])
        scores += compute_mad_and_dtssd(alphas[1:], true_alphas[1:])
    return scores


def run_benchmark(arguments: argparse.Namespace) -> None:
    if not (arguments.stills or arguments.shots):
        sys.exit("Give --stills, --shots or both.")
    with tempfile.TemporaryDirectory() as directory:
        if arguments.stills:
            header = [
                "still",
                "Hair / true hard mask",
                "Hair / Clean",
                "Hair with Soft Edge / Clean",
                "Clean with Soft Edge / Clean",
            ]
            rows = (
                [
                    path.stem,
                    *measure_still(
                        path,
                        read_alpha(arguments.stills / "alpha" / path.name),
                        Path(directory, "stills", path.stem),
                    ),
                ]
                for path in sorted(arguments.stills.glob("input/*.png"))
            )
            print_table(header, rows, mean=True)
        if arguments.shots:
            header = ["shot", "Clean MAD", "Clean dtSSD", "Hair MAD", "Hair dtSSD"]
            rows = (
                [
                    shot.name,
                    *measure_shot(shot.directory, arguments.command, Path(directory, "shots", shot.name)),
                ]
                for shot in list_shots(arguments.shots)
            )
            print_table(header, rows, mean=True)
