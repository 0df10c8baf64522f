"""The handler of each command. A handler validates its options before it imports the libraries it needs."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from ..core.documents import prefix_errors
from ..core.errors import InputError, VidSegError
from ..core.frame_ranges import format_frames
from ..core.mask_keys import MaskKey
from ..core.progress import Event
from ..core.setting_spec import check_choice
from ..core.settings import EdgeSettings, Resources, TrackSettings
from ..core.strokes import Stroke, normalize_object_name
from ..options import STYLE_OPTIONS
from ..regions.settings import RegionSettings
from ..storage.strokes_file import read_prompts, read_strokes
from ..styles.settings import StyleSettings
from ..styles.style_table import PRESETS
from .reporters import Reporter

OptionValues = dict[str, Any]


def run_segment(options: OptionValues, reporter: Reporter) -> PathLike[str]:
    independent = tuple(map(normalize_object_name, options.get("independent", ())))
    settings = TrackSettings(**TrackSettings.select_options(options), independent=independent)
    edges = EdgeSettings(**EdgeSettings.select_options(options))
    object_edges = _create_object_edges(options)
    resources = _create_resources(options)
    strokes, listed_keys = read_prompts(*options.get("strokes", ()))
    mask_keys = [MaskKey(*values) for name in ("mask", "object_mask") for values in options.get(name, ())]
    if "strokes" not in options and not mask_keys:
        raise InputError("no object is specified: use --strokes FILE or --mask FRAME IMAGE")

    from ..tracking.segmenter import Segmenter

    with Segmenter(
        options["source"],
        options["out"],
        colorspace=options.get("colorspace"),
        settings=settings,
        edges=edges,
        object_edges=object_edges,
        resources=resources,
    ) as segmenter:
        locked_ranges, unlocked_ranges = (list(chain(*options.get(name, ()))) for name in ("lock", "unlock"))
        # A lock outside the clip remains when the footage is shortened, so unlocking accepts any range.
        known_frames = segmenter.folder.read_manifest().segmentation.locked.union(segmenter.plate.frames)
        return segmenter.run(
            strokes,
            [*mask_keys, *listed_keys, *_list_shape_keys(options, segmenter.plate.frames, reporter)],
            frames=options.get("frames"),
            locked=set(chain(*map(segmenter.plate.check_frames, locked_ranges))),
            unlocked={frame for frames in unlocked_ranges for frame in known_frames if frame in frames},
            overwrite="overwrite" in options,
            retrack="retrack" in options,
            progress=reporter,
        )


def run_regions(options: OptionValues, reporter: Reporter) -> PathLike[str]:
    settings = RegionSettings(**RegionSettings.select_options(options))
    arguments = _build_region_arguments(options)

    from ..regions.analysis import find_regions

    return find_regions(options["source"], options["out"], settings=settings, progress=reporter, **arguments)


def run_stylize(options: OptionValues, reporter: Reporter) -> PathLike[str]:
    style_settings = _create_style_settings(options)
    arguments = _build_region_arguments(options)
    arguments |= {"ink": "ink_layer" in options, "vectors": "vectors" in options}
    settings = RegionSettings(**RegionSettings.select_options(options))

    from ..styles.render import stylize

    return stylize(
        options["source"],
        options["out"],
        style=style_settings,
        regions=settings,
        progress=reporter,
        **arguments,
    )


def run_export(options: OptionValues, reporter: Reporter) -> PathLike[str]:
    from ..exports import export

    arguments = {name: options[name] for name in ("out", "frames", "tolerance") if name in options}
    return export(options["source"], options["format"], progress=reporter, **arguments)


def run_download(options: OptionValues, reporter: Reporter) -> PathLike[str]:
    from ..models.weights import fetch_weights

    return fetch_weights(_create_resources(options), reporter)


def run_batch_file(options: OptionValues, reporter: Reporter) -> None:
    from ..batch.runner import EXIT_BAD_INPUT, format_summary, run_batch

    outcomes = run_batch(
        options["source"], scheduler=options.get("scheduler"), jobs=options.get("jobs"), progress=reporter
    )
    shots = [
        {
            "name": outcome.name,
            "state": outcome.state,
            "status": outcome.status,
            "message": outcome.message,
            "seconds": outcome.seconds,
        }
        for outcome in outcomes
    ]
    reporter.report_done(format_summary(outcomes), shots=shots)
    if failed := [outcome for outcome in outcomes if outcome.status]:
        is_bad_input = all(outcome.status == EXIT_BAD_INPUT for outcome in failed)
        error_type = InputError if is_bad_input else VidSegError
        raise error_type(
            f"{len(failed)} of {len(outcomes)} shots failed, first {failed[0].name}: {failed[0].message}"
        )


HANDLERS: dict[str, Callable[[OptionValues, Reporter], PathLike[str]]] = {
    "segment": run_segment,
    "regions": run_regions,
    "stylize": run_stylize,
    "export": run_export,
    "download": run_download,
}


def run_command(command: str, options: OptionValues, reporter: Reporter) -> None:
    if command == "batch":
        run_batch_file(options, reporter)
        return
    start_time = time.monotonic()
    path = Path(HANDLERS[command](options, reporter))
    seconds = time.monotonic() - start_time
    reporter.report_done(f"done in {seconds:.1f} s: {path}", path=path, seconds=round(seconds, 3))


def _list_shape_keys(options: OptionValues, plate_frames: range, reporter: Reporter) -> list[MaskKey]:
    """Return a mask key for each frame of each `--garbage` and `--holdout` sequence."""
    from ..media.shape_images import find_shape_paths

    keys = []
    for role in ("garbage", "holdout"):
        for name, clip in options.get(role, ()):
            with prefix_errors(f"--{role}"):
                paths = find_shape_paths(clip, plate_frames)
                keys += [MaskKey(frame, path, name, role) for frame, path in paths.items()]
            if len(paths) < len(plate_frames):
                reporter(Event("segment", note=f"the {role} mask {clip} has only {format_frames(paths)}"))
    return keys


def _create_object_edges(options: OptionValues) -> dict[str, EdgeSettings]:
    """Return the shot's edge settings with the values of each `--object-edges` applied, by object name."""
    values_by_name: dict[str, OptionValues] = {}
    with prefix_errors("--object-edges"):
        for name, values in options.get("object_edges", ()):
            values_by_name.setdefault(normalize_object_name(name), dict(options)).update(values)
        return {
            name: EdgeSettings(**EdgeSettings.select_options(values))
            for name, values in values_by_name.items()
        }


def _create_resources(options: OptionValues) -> Resources:
    return Resources(
        download="offline" not in options,
        model_folder=options.get("model_folder"),
        **Resources.select_options(options),
    )


def _build_region_arguments(options: OptionValues) -> OptionValues:
    strokes: list[Stroke] = read_strokes(options["merge_strokes"]) if "merge_strokes" in options else []
    strokes = [stroke for stroke in strokes if not stroke.is_soft_edge]
    arguments = {
        name: options[name] for name in ("frames", "colorspace", "overwrite", "force") if name in options
    }
    return arguments | {"strokes": strokes, "resources": _create_resources(options)}


def _create_style_settings(options: OptionValues) -> StyleSettings:
    """Return the selected preset, with the style options in `options` applied."""
    style = options["style"]
    presets = PRESETS[style]
    preset = options.get("preset", next(iter(presets)))
    check_choice(f"the {style} preset", preset, tuple(presets))
    overrides = presets[preset].select_options(options)
    for option in STYLE_OPTIONS:
        if option.name in options and option.name not in overrides:
            raise InputError(f"{option.flag} is not a setting of {style}: remove it")
    return replace(presets[preset], **overrides)
