"""The classic method's J&F and mislabelled pixels (SegTrack's metric), with an ablation of its energy."""

import argparse
import tempfile
from dataclasses import replace

import numpy as np
from vidseg import MaskKey, Segmenter, TrackSettings
from vidseg.media.image_files import read_indexed
from vidseg.tracking.classic.energy import EnergyWeights
from vidseg.tracking.classic.tracker import DEFAULT_WEIGHTS, ClassicTracker

from .common import Shot, add_shot_arguments, list_shots, print_table, score_shot

ABLATIONS = {
    "no motion bias": replace(DEFAULT_WEIGHTS, motion=0),
    "no flow consistency": replace(DEFAULT_WEIGHTS, flow=0),
    "no colour distribution": replace(DEFAULT_WEIGHTS, distribution=0),
    "no volume": replace(DEFAULT_WEIGHTS, volume=0),
    "no length": replace(DEFAULT_WEIGHTS, length=0),
    "no keyframe match": replace(DEFAULT_WEIGHTS, keyframe=0),
    "no layer motion": replace(DEFAULT_WEIGHTS, layer_motion=0),
    "only the paper's terms": replace(
        DEFAULT_WEIGHTS, keyframe=0, colour=0, local_colour=0, speed=0, layer_motion=0
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shot_arguments(parser)
    parser.add_argument("--ablate", action="store_true", help="also run with each energy term disabled")


def _measure_shot(shot: Shot, weights: EnergyWeights) -> list[float]:
    """Track from the first frame's mask, and return J&F and the mislabelled pixels per frame."""
    first_frame = shot.frames[0]
    with (
        tempfile.TemporaryDirectory() as output_directory,
        Segmenter(shot.clip, output_directory, settings=TrackSettings("classic")) as segmenter,
    ):
        segmenter.tracker = ClassicTracker(
            segmenter.unique_frames, segmenter.folder, segmenter.resources, weights
        )
        results = segmenter.run(masks=[MaskKey(first_frame, shot.truth_paths[first_frame], "object")])
        error_counts = [
            (read_indexed(results.labels_path(frame)) != (shot.read_truth(frame) > 0)).sum()
            for frame in shot.frames[1:]
        ]
        return [sum(score_shot(shot, results)) / 2, float(np.mean(error_counts))]


def run_benchmark(arguments: argparse.Namespace) -> None:
    shots = list_shots(arguments.directory, arguments.shots)
    shot_rows = ([shot.name, *_measure_shot(shot, DEFAULT_WEIGHTS)] for shot in shots)
    print_table(["shot", "J&F", "mislabelled pixels"], shot_rows, mean=True)
    if arguments.ablate:
        ablation_rows = (
            [name, *np.mean([_measure_shot(shot, weights) for shot in shots], axis=0).tolist()]
            for name, weights in ABLATIONS.items()
        )
        print_table(["energy", "J&F", "mislabelled pixels"], ablation_rows)
