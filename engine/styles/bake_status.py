"""The rule that decides whether a host's bake is stale. Standard library only, so Blender imports it.

A bake is current if the host displays its files on the right frames, and each file has the input hash that
`stylize` would give it now. Hashes cover the content of files, not their paths, dates or VidSeg's version.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..core.errors import VidSegError
from ..core.strokes import Stroke
from ..media.footage_files import FootageFiles
from ..regions.analysis_plan import Analysis, create_analysis, list_analyses
from ..regions.inputs import RegionInputs
from ..regions.settings import RegionSettings
from ..storage.file_versions import MAX_CACHED_FILES, read_file_version
from ..storage.result_directory import ShotFolder
from .layer_files import LayerFiles, LayerSource, Output, get_output_path
from .rendered_input import RenderedInput, RenderInputs
from .settings import StyleSettings


class BakeState(StrEnum):
    BAKED = "Baked"
    STALE = "Stale"
    NOT_BAKED = "Not baked"


class BakeStatus(NamedTuple):
    state: BakeState
    reason: str = ""


class LoadedSequence(NamedTuple):
    """The source `frames` that a host displays, the first of which is the file `path`."""

    path: Path | None
    frames: range
    frame_offset: int  # The source frame at scene frame 0.


@dataclass(frozen=True)
class ClipSource:
    path: Path
    colorspace: str
    merge_strokes: tuple[Stroke, ...]


@dataclass(frozen=True)
class BakeInputs:
    """What the source `frames` of `layer` in `output_directory` should be computed from."""

    output_directory: Path | None
    layer: str
    source: ClipSource | RenderInputs
    frames: range
    frame_offset: int  # The source frame at scene frame 0.
    style: StyleSettings
    regions: RegionSettings


def check_bake(inputs: BakeInputs | VidSegError, sequences: Sequence[LoadedSequence]) -> BakeStatus:
    """Return whether the `sequences` that a host has loaded are the result for `inputs`.

    `inputs` is an error if the host cannot determine them.
    """
    if not sequences:
        return BakeStatus(BakeState.NOT_BAKED)
    try:
        reason = str(inputs) if isinstance(inputs, VidSegError) else _find_change(inputs, sequences)
    except (VidSegError, OSError) as error:
        reason = str(error)
    return BakeStatus(BakeState.STALE if reason else BakeState.BAKED, reason)


def _find_change(inputs: BakeInputs, sequences: Sequence[LoadedSequence]) -> str:
    """Return why the bake is stale, or "" if it is current."""
    results = ShotFolder(inputs.output_directory) if inputs.output_directory else None
    outputs = _identify_outputs(results, inputs.layer, sequences) if results else []
    if results is None or len(outputs) < len(sequences):
        return "the source has changed"
    return (
        _find_timing_change(inputs, sequences)
        or _find_source_change(inputs, results)
        or _find_file_change(inputs, results, outputs, sequences[0].frames)
    )


def _identify_outputs(results: ShotFolder, layer: str, sequences: Sequence[LoadedSequence]) -> list[Output]:
    """Return the outputs of `layer` that are among `sequences`."""
    return [
        output
        for output in Output
        if any(path == get_output_path(results, layer, output, frames.start) for path, frames, _ in sequences)
    ]


def _find_timing_change(inputs: BakeInputs, sequences: Sequence[LoadedSequence]) -> str:
    for sequence in sequences:
        if sequence.frame_offset != inputs.frame_offset:
            return "the clip's start frame or offset has changed"
        for frame in (inputs.frames[0], inputs.frames[-1]):
            if frame not in sequence.frames:
                return f"frame {frame - inputs.frame_offset} is not baked"
    return ""


def _find_source_change(inputs: BakeInputs, results: ShotFolder) -> str:
    source, stored = inputs.source, LayerSource.read_from(results, inputs.layer)
    if isinstance(source, RenderInputs):
        rendered_input = RenderedInput(results)
        if reason := rendered_input.find_change(source):
            return reason
        clip = rendered_input.directory
    elif source.colorspace != stored.requested_colorspace:
        return "the clip's colour space has changed"
    else:
        clip = source.path
    return "" if FootageFiles(clip).matches_source(stored.source) else "the source's files have changed"


def _find_file_change(
    inputs: BakeInputs, results: ShotFolder, outputs: Sequence[Output], loaded_frames: range
) -> str:
    strokes = inputs.source.merge_strokes if isinstance(inputs.source, ClipSource) else ()
    fingerprint = LayerSource.read_from(results, inputs.layer).source.fingerprint
    region_inputs = RegionInputs(results, fingerprint, inputs.regions, strokes)
    files = LayerFiles(region_inputs, inputs.style, inputs.layer, inputs.frames)
    # The first release deleted the record of an idle analysis along with its ids.
    analyses = [*list_analyses(region_inputs), create_analysis(region_inputs, loaded_frames)]
    frames = (
        _find_stale_frame(files, outputs, analysis, inputs.frames)
        for analysis in analyses
        if analysis.covers_frames(inputs.frames)
    )
    last_stale_frame = inputs.frames[0]
    for stale_frame in frames:
        if stale_frame is None:
            return ""
        last_stale_frame = max(last_stale_frame, stale_frame)
    for path in (files.get_path(output, last_stale_frame) for output in outputs):
        if not path.exists():
            return f"{path.name} is missing"
    scene_frame = last_stale_frame - inputs.frame_offset
    return f"frame {scene_frame} does not match the present settings and mattes"


def _find_stale_frame(
    files: LayerFiles, outputs: Sequence[Output], analysis: Analysis, frames: range
) -> int | None:
    """Return the first of `frames` whose files were not computed from `analysis` and the present inputs."""
    for frame in frames:
        input_hash = files.compute_input_hash(analysis.find_part(frame).name, frame)
        for path in (files.get_path(output, frame) for output in outputs):
            if not _is_current(files.results.root, path, input_hash, read_file_version(path)):
                return frame
    return None


@lru_cache(maxsize=MAX_CACHED_FILES)
def _is_current(root: Path, path: Path, input_hash: str, file_version: object) -> bool:
    """`file_version` only serves as the cache key."""
    return ShotFolder(root).is_current(path, input_hash)
