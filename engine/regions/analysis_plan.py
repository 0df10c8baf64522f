"""Selection of the analysis for a frame range. Standard library only, so Blender imports it.

An analysis consists of *parts*, each computed in one run and never changed by a later one. A range that
adjoins an analysis adds a part that continues it, forward or backward in time. A range between two analyses
continues the earlier one, and its styles dissolve to a backward continuation of the later one.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from ..core.hashing import compute_hash
from ..storage.atomic_write import write_atomically
from ..storage.result_directory import ShotFolder
from .inputs import RegionInputs

FORWARD, BACKWARD = 1, -1
# Over this many frames, a change of 200 levels stays under the 16 levels per frame that show as popping.
MAX_DISSOLVE_FRAMES = 12
SUMMARY_FILE_NAME = "summary.json"
# The start of the name of a part's directory or an analysis's file: first frame, last frame, input hash.
NAME_PATTERN = re.compile(r"(-?\d+)_(-?\d+)_([0-9a-f]+)")


@dataclass(frozen=True)
class AnalysisPart:
    """`frames`, analysed in `direction` from the adjoining frame of the part named `parent`, if there is one.

    `dissolve_target` names the part to which styles dissolve on the frames that both parts have.
    """

    frames: range
    input_hash: str
    direction: int = FORWARD
    parent: str = ""
    dissolve_target: str = ""

    @cached_property
    def name(self) -> str:
        return _format_name(self.frames, self.input_hash)

    @property
    def steps(self) -> range:
        """Each frame multiplied by `direction`, in ascending order, starting with the parent's frame."""
        first, last = sorted(self.direction * frame for frame in (self.frames[0], self.frames[-1]))
        return range(first - bool(self.parent), last + 1)

    @staticmethod
    def from_json(stored: Sequence[Any]) -> "AnalysisPart":
        first, last, *fields = stored
        return AnalysisPart(range(first, last + 1), *fields)

    def to_json(self) -> list[Any]:
        links = self.direction, self.parent, self.dissolve_target
        return [self.frames[0], self.frames[-1], self.input_hash, *links]


@dataclass(frozen=True)
class Analysis:
    """Contiguous `frames`, each of which belongs to the first of `parts` that contains it."""

    frames: range
    parts: tuple[AnalysisPart, ...]

    @cached_property
    def parts_by_name(self) -> dict[str, AnalysisPart]:
        return {part.name: part for part in self.parts}

    def covers_frames(self, frames: range) -> bool:
        return frames[0] in self.frames and frames[-1] in self.frames

    def has_dissolve_within(self, frames: range) -> bool:
        """Return whether a dissolve ends between two of `frames`. The region ids are discontinuous there."""
        return any(part.dissolve_target and part.frames.stop in frames[1:] for part in self.parts)

    def find_part(self, frame: int) -> AnalysisPart:
        return next(part for part in self.parts if frame in part.frames)

    def sort_parts(self) -> list[AnalysisPart]:
        """Return the parts with each one after its parent."""
        sorter = TopologicalSorter({part.name: [part.parent] for part in self.parts})
        return [self.parts_by_name[name] for name in sorter.static_order() if name]

    def sort_frames(self, frames: range) -> list[int]:
        """Return `frames` in the order of analysis: those analysed backward first, in descending order."""
        directions = {frame: self.find_part(frame).direction for frame in frames}
        return sorted(frames, key=lambda frame: (directions[frame], directions[frame] * frame))


def create_analysis(inputs: RegionInputs, frames: range) -> Analysis:
    """Return the analysis of exactly `frames`, which continues no other."""
    return Analysis(frames, (AnalysisPart(frames, inputs.compute_hash(frames)),))


def list_analyses(inputs: RegionInputs) -> list[Analysis]:
    """Return the finished analyses of `inputs`, the longest first. Their region ids may need recomputing."""
    analyses, compute_input_hash = [], cache(inputs.compute_hash)
    for path, frames, input_hash in list_entries(inputs.results):
        if input_hash != compute_input_hash(frames):
            continue
        if path.is_file():
            with suppress(OSError, ValueError, TypeError, KeyError):  # A damaged plan is planned again.
                parts = tuple(map(AnalysisPart.from_json, json.loads(path.read_bytes())["parts"]))
                if path.name == _format_file_name(analysis := Analysis(frames, parts), input_hash):
                    analyses.append(analysis)
        elif (path / SUMMARY_FILE_NAME).exists():
            analyses.append(Analysis(frames, (AnalysisPart(frames, input_hash),)))
    return sorted(analyses, key=lambda analysis: (-len(analysis.frames), len(analysis.parts)))


def plan_analysis(inputs: RegionInputs, frames: range, candidates: Sequence[Analysis]) -> Analysis:
    """Return the first of `candidates` that covers `frames`, or else continue those that adjoin it."""
    if covering := next((analysis for analysis in candidates if analysis.covers_frames(frames)), None):
        return covering
    earlier, later = (
        next((analysis for analysis in candidates if frame in analysis.frames), None)
        for frame in (frames.start - 1, frames.stop)
    )
    if earlier and later:
        new_frames = range(earlier.frames.stop, frames.stop)
        target = _create_continuation(inputs, later, new_frames[-MAX_DISSOLVE_FRAMES:], BACKWARD)
        part = _create_continuation(inputs, earlier, new_frames, FORWARD, target.name)
        all_parts = (*earlier.parts, part, target, *later.parts)
        return Analysis(range(earlier.frames.start, later.frames.stop), all_parts)
    if earlier:
        part = _create_continuation(inputs, earlier, range(earlier.frames.stop, frames.stop), FORWARD)
        return Analysis(range(earlier.frames.start, frames.stop), (*earlier.parts, part))
    if later:
        part = _create_continuation(inputs, later, range(frames.start, later.frames.start), BACKWARD)
        return Analysis(range(frames.start, later.frames.stop), (part, *later.parts))
    return create_analysis(inputs, frames)


def store_plan(inputs: RegionInputs, analysis: Analysis) -> None:
    """Record a finished `analysis` for `list_analyses`. A single part's directory is its own record."""
    if len(analysis.parts) > 1:
        file_name = _format_file_name(analysis, inputs.compute_hash(analysis.frames))
        with write_atomically(inputs.results.work_path("regions", file_name)) as temporary_path:
            temporary_path.write_text(json.dumps({"parts": [part.to_json() for part in analysis.parts]}))


def list_entries(results: ShotFolder) -> list[tuple[Path, range, str]]:
    """Return the path, frames and input hash of each part's directory and of each analysis's file."""
    matches = (
        (path, NAME_PATTERN.match(path.name)) for path in sorted(results.work_path("regions").glob("*"))
    )
    return [(path, range(int(match[1]), int(match[2]) + 1), match[3]) for path, match in matches if match]


def _create_continuation(
    inputs: RegionInputs, analysis: Analysis, frames: range, direction: int, dissolve_target: str = ""
) -> AnalysisPart:
    parent = analysis.find_part(frames[::direction][0] - direction).name
    input_hash = compute_hash(inputs.compute_hash(frames), parent, dissolve_target)
    return AnalysisPart(frames, input_hash, direction, parent, dissolve_target)


def _format_name(frames: range, input_hash: str) -> str:
    return f"{frames[0]}_{frames[-1]}_{input_hash}"


def _format_file_name(analysis: Analysis, input_hash: str) -> str:
    """Return a name that ends with a hash of the parts, so that it also verifies the file's content."""
    parts_hash = compute_hash([part.to_json() for part in analysis.parts])
    return f"{_format_name(analysis.frames, input_hash)}_{parts_hash}.json"
