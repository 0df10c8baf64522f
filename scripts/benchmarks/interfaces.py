"""The steps of the `features` benchmark, as calls through the shell, Python and Blender."""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import vidseg
from vidseg.core.arrays import Rgb
from vidseg.exports.format_table import FORMATS
from vidseg.media.image_files import write_grey, write_rgb
from vidseg.styles.style_table import STYLES

from .common import ResourceUsage, run_vidseg

ROOT = Path(__file__).parents[2]
# The method and quality of each tracking step.
TRACKERS = {
    "draft": ("learned", "draft"),
    "best": ("learned", "best"),
    "classic": ("classic", "standard"),
    "standard": ("learned", "standard"),
}
BASELINE_STEP_NAMES = ("decode+matte", "decode+picture")
STEP_NAMES = (
    *BASELINE_STEP_NAMES,
    "start",
    "stroke",
    *TRACKERS,
    *FORMATS,
    "mask",
    "hair",
    "regions",
    *STYLES,
)

Steps = dict[str, Callable[[], object]]


class Case(NamedTuple):
    clip: Path
    strokes_path: Path
    output_directory: Path

    def get_result_directory(self, step: str) -> Path:
        """Return the result directory of `step`. Steps that reuse each other's results share one."""
        if step in ("regions", *STYLES):
            return self.output_directory / "styles"
        return self.output_directory / (step if step in ("stroke", *TRACKERS) else "standard")

    @property
    def stroke_frame(self) -> int:
        return vidseg.read_strokes(self.strokes_path)[0].frame


def create_shell_steps(case: Case) -> Steps:
    """Return steps that each run in a new process."""
    segment_command = ["segment", case.clip, "--strokes", case.strokes_path]
    commands: dict[str, list[object]] = {
        "stroke": [*segment_command, f"--frames={case.stroke_frame}-{case.stroke_frame}"],
        "hair": [*segment_command, "--edges=hair"],
        "regions": ["regions", case.clip],
    }
    for step, (method, quality) in TRACKERS.items():
        commands[step] = [*segment_command, f"--method={method}", f"--quality={quality}"]
    for style in STYLES:
        commands[style] = ["stylize", case.clip, f"--style={style}"]

    steps: Steps = {"start": partial(run_vidseg, "--version")}
    for step, command in commands.items():
        steps[step] = partial(run_vidseg, *command, "--out", case.get_result_directory(step))
    for name in FORMATS:
        steps[name] = partial(run_vidseg, "export", case.get_result_directory(name), f"--format={name}")
    return steps


def create_python_steps(case: Case) -> Steps:
    """Return steps that share this process, so the first step that needs a library pays for its import."""
    strokes = vidseg.read_strokes(case.strokes_path)

    def preview_stroke() -> None:
        with vidseg.Segmenter(case.clip, case.get_result_directory("stroke")) as segmenter:
            segmenter.preview(case.stroke_frame, strokes)

    def segment_clip(step: str, **options: Any) -> None:
        vidseg.segment(case.clip, case.get_result_directory(step), strokes, **options)

    def stylize_clip(style: str) -> None:
        vidseg.stylize(case.clip, case.get_result_directory(style), style)

    def write_empty_matte(path: Path, image: Rgb) -> None:
        write_grey(path, np.zeros(image.shape[:2], np.uint8))

    def transcode_frames(write_image: Callable[[Path, Rgb], None]) -> None:
        with vidseg.open_plate(case.clip) as plate:
            for frame in plate.frames:
                write_image(case.clip.with_suffix(".png"), plate.read(frame))

    steps: Steps = {
        "decode+matte": partial(transcode_frames, write_empty_matte),
        "decode+picture": partial(transcode_frames, write_rgb),
        "stroke": preview_stroke,
        "hair": partial(segment_clip, "hair", edges=vidseg.EdgeSettings("hair")),
        "regions": lambda: vidseg.find_regions(case.clip, case.get_result_directory("regions")),
    }
    for step, (method, quality) in TRACKERS.items():
        steps[step] = partial(segment_clip, step, settings=vidseg.TrackSettings(method, quality))
    for name in FORMATS:
        steps[name] = partial(vidseg.export, case.get_result_directory(name), name)
    for style in STYLES:
        steps[style] = partial(stylize_clip, style)
    return steps


def create_blender_steps(case: Case) -> Steps:
    """Return steps that call operators. "start" must run first: it enables the clone as an extension."""
    extensions_directory = case.output_directory / "extensions"
    extensions_directory.mkdir(parents=True)
    (extensions_directory / "vidseg").symlink_to(ROOT, target_is_directory=True)
    os.environ["BLENDER_USER_RESOURCES"] = str(case.output_directory)
    import bpy

    repositories, operators = bpy.context.preferences.extensions.repos, bpy.ops.vidseg
    repositories.new(name="Tree", module="tree", custom_directory=str(extensions_directory))
    clip = bpy.data.movieclips.load(str(case.clip))
    bpy.context.scene.frame_end = clip.frame_duration
    clip.annotation = bpy.data.annotations.new("Annotations")
    _add_strokes(clip.annotation, vidseg.read_strokes(case.strokes_path))

    def track_stroke_frame() -> None:
        clip.vidseg.directory = str(case.get_result_directory("stroke"))
        operators.track_range(clip=clip.name, first=case.stroke_frame, last=case.stroke_frame)

    def segment_clip(step: str, method: str, quality: str, edges: str = "clean") -> None:
        settings = clip.vidseg
        settings.method, settings.quality, settings.edges = method.upper(), quality.upper(), edges.upper()
        operators.segment(clip=clip.name, directory=str(case.get_result_directory(step)))

    def export_mattes(format_name: str) -> None:
        operators.export(clip=clip.name, format=format_name)

    def stylize_clip(style: str) -> None:
        operators.stylize(
            clip=clip.name, style=style.upper(), directory=str(case.get_result_directory(style))
        )

    return {
        "start": lambda: bpy.ops.preferences.addon_enable(module="bl_ext.tree.vidseg"),
        "stroke": track_stroke_frame,
        **{step: partial(segment_clip, step, *TRACKERS[step]) for step in TRACKERS},
        **{name: partial(export_mattes, name) for name in FORMATS},
        "mask": lambda: operators.make_mask(clip=clip.name),
        "hair": partial(segment_clip, "hair", *TRACKERS["standard"], "hair"),
        **{style: partial(stylize_clip, style) for style in STYLES},
    }


def _add_strokes(annotation: Any, strokes: Sequence[vidseg.Stroke]) -> None:
    for stroke in strokes:
        layer = annotation.layers.get(stroke.object) or annotation.layers.new(stroke.object)
        frames = {frame.frame_number: frame for frame in layer.frames}
        annotation_stroke = (frames.get(stroke.frame) or layer.frames.new(stroke.frame)).strokes.new()
        annotation_stroke.display_mode = "2DSPACE"
        annotation_stroke.points.add(len(stroke.points))
        for point, (x, y) in zip(annotation_stroke.points, stroke.points, strict=True):
            point.co = (x, 1 - y, 0)


INTERFACES = {"shell": create_shell_steps, "python": create_python_steps, "blender": create_blender_steps}


def measure_steps(interface: str, case: Case, step_names: Sequence[str]) -> list[ResourceUsage | None]:
    """Return each step's usage, or None if `interface` lacks it. Only shell steps have a peak memory."""
    steps = INTERFACES[interface](case)

    def measure_step(name: str) -> ResourceUsage:
        start_time = time.perf_counter()
        result = steps[name]()
        if isinstance(result, ResourceUsage):
            return result
        return ResourceUsage(time.perf_counter() - start_time, 0, 0)

    return [measure_step(name) if name in steps else None for name in step_names]
