"""Stylization of a clip: computes each frame's state and writes the output layers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.concurrency import prefetch_map
from ..core.errors import InputError
from ..core.progress import Event, Progress, ignore_progress
from ..core.setting_spec import check_choice
from ..core.settings import Resources
from ..core.strokes import Stroke
from ..regions.analysis import open_region_analyser
from ..regions.settings import RegionSettings
from ..storage.file_names import sanitize_file_name
from ..storage.result_directory import ShotFolder
from .layer_files import LayerFiles, LayerSource, Output
from .layer_writer import LayerWriter
from .settings import StyleSettings
from .state_sequence import StateSequence, WeightedState
from .style_table import STYLES

MAX_PENDING_FRAMES = 3  # Frames whose state is computed but whose layers are not yet written.
# Rendering one frame of a larger plate takes up to a gigabyte, so only one may be pending.
LARGE_PLATE_PIXELS = 4_000_000


class _FrameJob(NamedTuple):
    """The `outputs` of `frame` that are not current, and the states to render them from."""

    frame: int
    input_hash: str
    outputs: list[Output]
    states: list[WeightedState]


def stylize(
    clip: str | Path,
    out: str | Path,
    style: str | StyleSettings,
    *,
    regions: RegionSettings | None = None,
    strokes: Sequence[Stroke] = (),
    frames: range | None = None,
    layer: str | None = None,
    ink: bool = False,
    ids: bool = False,
    vectors: bool = False,
    preview: bool = False,
    use_plate_window: bool = False,
    force: bool = False,
    overwrite: bool = False,
    colorspace: str | None = None,
    resources: Resources | None = None,
    progress: Progress = ignore_progress,
) -> ShotFolder:
    """Render `clip` in `style`, a style's name or settings, to the directory `layer` in `out`.

    `layer` defaults to the style's name. `ink`, `ids` and `vectors` add layers with the ink lines, the region
    ids and the brush strokes. With `preview`, each frame is rendered independently and no other is analysed.
    With `use_plate_window`, EXR frames align with the mattes instead of keeping the source's windows.
    `force` also recomputes current results, and moves modified files to `out`/replaced. `overwrite` allows
    `out` to hold the results of another clip.
    """
    if isinstance(style, str):
        check_choice("style", style, STYLES)
        settings = STYLES[style].settings_class()
    else:
        settings = style
    style_name = settings.style
    if vectors and not STYLES[style_name].has_vectors:
        raise InputError(
            f"style {style_name} has no brush strokes: use vectors only with the painterly style"
        )
    output_flags = {Output.INK: ink, Output.IDS: ids, Output.VECTORS: vectors}
    extra_outputs = [output for output, is_requested in output_flags.items() if is_requested]
    with open_region_analyser(
        clip, out, regions or RegionSettings(), strokes, colorspace, resources or Resources(), force
    ) as analyser:
        result_directory, plate = analyser.result_directory, analyser.motion_cache.plate
        frames = plate.check_frames(frames)
        files = LayerFiles(analyser.inputs, settings, sanitize_file_name(layer or style_name), frames)
        writer = LayerWriter(analyser, files, extra_outputs, use_plate_window)
        writer.claim_files(frames)
        source = analyser.record_source(overwrite)
        LayerSource(source, colorspace, writer.png_colorspace).write_to(result_directory, files.layer)
        analysis = None if preview else analyser.ensure_analysis(frames, progress)
        needs_ink = ink or settings.ink > 0
        sequence = StateSequence(analyser, analysis, settings, needs_ink, lambda: progress(Event(style_name)))
        writer.remove_out_of_range_frames()

        def iterate_jobs() -> Iterator[_FrameJob]:
            for frame in analysis.sort_frames(frames) if analysis else frames:
                if analysis:
                    regions_key = analysis.find_part(frame).name
                else:
                    regions_key = analyser.inputs.compute_hash(range(frame, frame + 1))
                input_hash = files.compute_input_hash(regions_key, frame)
                outputs = writer.find_pending_outputs(frame, input_hash)
                yield _FrameJob(frame, input_hash, outputs, sequence.compute_states(frame) if outputs else [])

        def write_frame(job: _FrameJob) -> int | None:
            writer.remove_outdated_files(job.frame, job.input_hash)
            if not job.outputs:
                return None
            writer.write_outputs(job.frame, job.outputs, job.states, job.input_hash)
            return job.frame

        max_pending = 1 if plate.width * plate.height > LARGE_PLATE_PIXELS else MAX_PENDING_FRAMES
        with prefetch_map(write_frame, iterate_jobs(), max_pending + 1, max_pending) as written_frames:
            for done_count, written_frame in enumerate(written_frames, 1):
                progress(Event(style_name, done_count, len(frames), written_frame))
        if not preview:
            with result_directory.edit_manifest() as manifest:
                manifest.style_settings[files.layer] = {"style": style_name, **settings.to_json()}
        return result_directory
