"""A style's state on any frame. It is computed from the scene's start, so chunked runs match a single run.

A state is a dictionary of arrays. The disk cache stores it, so its keys must not change. For R regions:

    "picture"   (H, W, 3) on the canvas: the temporally filtered source image
    "guide"     that image, slightly blurred and as uint8, to guide the mode filter
    "regions"   (H, W) on the grid: each pixel's region index, from 0 to R - 1
    "ids"       (R,) region ids
    "colours"   (R, 3) temporally filtered mean colours
    "lines"     the field from `compute_line_field`, if edges are inked
    "calm"      the rendered canvas after `FrameContext.filter_output`, if the style is temporally filtered
    "calming"   the filtered minus the unfiltered canvas, which is added to renders at other sizes

Each style's module lists the keys that it adds.
"""

from collections.abc import Callable
from typing import NamedTuple

from ..core.arrays import Floats, Labels
from ..core.geometry import get_size
from ..regions.analysis import RegionAnalyser
from ..regions.analysis_plan import FORWARD, Analysis, AnalysisPart
from ..storage.disk_cache import Arrays
from .ink import composite_ink, compute_line_field, render_ink
from .layer_files import compute_state_hash
from .render_context import RenderContext
from .settings import StyleSettings
from .style_table import STYLES, StyleRenderer
from .temporal_filter import FrameContext

# Increment when a state's keys or their meaning change. It expires cached states and makes no result stale.
STATE_CACHE_VERSION = 1
# Once any run has passed a chunk's start, that chunk recomputes at most this many earlier frames.
CHECKPOINT_INTERVAL_FRAMES = 24
FILTERED_OUTPUT_KEY = "calm"
FILTER_RESIDUAL_KEY = "calming"


class WeightedState(NamedTuple):
    """A state and its share of a frame's image. The weights of a frame sum to 1."""

    state: Arrays
    weight: float = 1.0


class _Position(NamedTuple):
    part: AnalysisPart
    frame: int


def load_renderer(settings: StyleSettings) -> StyleRenderer:
    return STYLES[settings.style].load_renderer()


class StateSequence:
    """Computes states, fastest in the order of `Analysis.sort_frames`, and calls `on_step` after each.

    Without an `analysis`, each frame is treated as a scene's first.
    """

    def __init__(
        self,
        analyser: RegionAnalyser,
        analysis: Analysis | None,
        settings: StyleSettings,
        needs_ink: bool,
        on_step: Callable[[], None],
    ) -> None:
        self._analyser = analyser
        self._analysis = analysis
        self._parts = analysis.parts_by_name if analysis else {}
        self._settings = settings
        self._has_line_field = needs_ink and settings.lines != "borders"
        self._on_step = on_step
        self._disk_cache = analyser.motion_cache.disk_cache
        self._latest_states: dict[_Position, Arrays] = {}  # The result of the last call for each direction.
        self._dissolve_states: dict[_Position, Arrays] = {}

    def compute_states(self, frame: int) -> list[WeightedState]:
        """Return the state of `frame`, and within a dissolve also the state of its target."""
        if self._analysis is None:
            ids = self._analyser.segment_single_frame(frame)
            return [WeightedState(self._compute_next_state(FORWARD, frame, ids, {}))]
        part = self._analysis.find_part(frame)
        state = self._compute_state(_Position(part, frame))
        target = self._parts.get(part.dissolve_target)
        if target is None or frame not in target.frames:
            return [WeightedState(state)]
        if _Position(target, frame) not in self._dissolve_states:
            positions = (_Position(target, later) for later in reversed(range(frame, target.frames.stop)))
            self._dissolve_states = {position: self._compute_state(position) for position in positions}
        target_state = self._dissolve_states.pop(_Position(target, frame))
        weight = (target.frames.index(frame) + 1) / (len(target.frames) + 1)
        return [WeightedState(state, 1 - weight), WeightedState(target_state, weight)]

    def _compute_state(self, requested: _Position) -> Arrays:
        """Advance to `requested` from the nearest known state before it, or else from its scene's start."""
        pending: list[_Position] = []
        position: _Position | None = requested
        state: Arrays = {}
        while position and not (state := self._find_state(position)):
            pending.append(position)
            position = self._find_predecessor(position)
        for position in reversed(pending):
            part, frame = position
            state = self._compute_next_state(
                part.direction, frame, self._analyser.read_ids(part, frame), state
            )
            if frame % CHECKPOINT_INTERVAL_FRAMES == 0:
                self._disk_cache.store_arrays(self._get_cache_key(position), state)
            self._on_step()
        self._latest_states = {
            position: latest_state
            for position, latest_state in self._latest_states.items()
            if position.part.direction != requested.part.direction
        } | {requested: state}
        return state

    def _find_state(self, position: _Position) -> Arrays:
        """Return the state at `position` if it is in memory or has a checkpoint, or else an empty one."""
        if position in self._latest_states or position.frame % CHECKPOINT_INTERVAL_FRAMES:
            return self._latest_states.get(position, {})
        return self._disk_cache.load_arrays(self._get_cache_key(position)) or {}

    def _find_predecessor(self, position: _Position) -> _Position | None:
        part, frame = position
        if self._analyser.is_scene_start(part, frame):
            return None
        previous_frame = frame - part.direction
        return _Position(part if previous_frame in part.frames else self._parts[part.parent], previous_frame)

    def _get_cache_key(self, position: _Position) -> str:
        state_hash = compute_state_hash(position.part.name, self._settings)
        return f"state {STATE_CACHE_VERSION} {state_hash} {self._has_line_field} {position.frame}"

    def _compute_next_state(self, direction: int, frame: int, ids: Labels, previous_state: Arrays) -> Arrays:
        motion_cache, step = self._analyser.get_motion_cache(direction), direction * frame
        if previous_state and motion_cache.is_duplicate_frame(step):
            return previous_state
        motion = motion_cache.get_motion(step) if previous_state else None
        frame_context = FrameContext(motion_cache, step, ids, motion, previous_state)
        state = frame_context.create_base_state()
        if self._has_line_field:
            state["lines"] = compute_line_field(frame_context, self._settings)
        renderer = load_renderer(self._settings)
        render_context = RenderContext(state, motion_cache.canvas_size)
        state |= renderer.advance_state(frame_context, render_context, self._settings)
        if renderer.is_temporally_filtered:
            unfiltered_image = _render_unfiltered_image(render_context, self._settings)
            state[FILTERED_OUTPUT_KEY] = frame_context.filter_output(FILTERED_OUTPUT_KEY, unfiltered_image)
            state[FILTER_RESIDUAL_KEY] = state[FILTERED_OUTPUT_KEY] - unfiltered_image
        return state


def render_image(context: RenderContext, settings: StyleSettings) -> Floats:
    """Return the final (H, W, 3) image at `context.size`, with values from 0 to 1."""
    if FILTERED_OUTPUT_KEY not in context.state:
        return _render_unfiltered_image(context, settings)
    if get_size(context[FILTERED_OUTPUT_KEY]) == context.size:
        return context[FILTERED_OUTPUT_KEY].clip(0, 1)
    image = _render_unfiltered_image(context, settings)
    image += context.resize_field(FILTER_RESIDUAL_KEY)
    return image.clip(0, 1, out=image)


def _render_unfiltered_image(context: RenderContext, settings: StyleSettings) -> Floats:
    image = load_renderer(settings).draw_image(context, settings)
    if settings.ink:
        composite_ink(image, render_ink(context, settings), float(settings.ink))
    return image.clip(0, 1, out=image)
