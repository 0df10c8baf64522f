"""Gathers what the engine needs to decide whether a node's bake is stale, and caches its answers."""

import threading
import time

import bpy
from bpy.types import MovieClip, Node

from ...engine.core.errors import VidSegError
from ...engine.styles.bake_status import (
    BakeInputs,
    BakeStatus,
    ClipSource,
    LoadedSequence,
    check_bake,
)
from ...engine.styles.rendered_input import RenderInputs
from ..clip.annotations import read_layer_strokes
from ..clip.clip_info import get_clip_info, get_scene_frames
from ..registration import handle_events
from ..results.directories import find_result_directory
from . import group, upstream
from .settings import VidSegNode, get_region_settings, get_style_settings

# A check that takes longer finishes in the background, and its answer is displayed on a later poll.
CHECK_TIMEOUT_SECONDS = 0.02
# Unchanged inputs are checked again after this multiple of the last check's duration: a clip can have
# thousands of files on a network drive.
RECHECK_INTERVAL_FACTOR = 10

CheckArguments = tuple[BakeInputs | VidSegError, list[LoadedSequence]]


class _Check(threading.Thread):
    """One call of `check_bake`, which reads files and no Blender data."""

    def __init__(self, arguments: CheckArguments, previous_status: BakeStatus | None) -> None:
        super().__init__(daemon=True)
        self.arguments = arguments
        self.status = previous_status
        self.expires_at = 0.0

    def run(self) -> None:
        start_time = time.monotonic()
        self.status = check_bake(*self.arguments)
        self.expires_at = time.monotonic() + RECHECK_INTERVAL_FACTOR * (time.monotonic() - start_time)


_checks: dict[tuple[int, str], _Check] = {}  # By the session_uid of a node's tree and the node's name.


def read_inputs(node: Node, scene_frames: range | None = None) -> BakeInputs:
    """Return the inputs of a bake of `scene_frames`, by default the scene's or its preview range.

    A range that misses the clip selects the whole clip. Raise InputError if `node` cannot be baked.
    """
    settings, clip = node.node_tree.vidseg, group.find_source_clip(node)
    frames = scene_frames or get_scene_frames(upstream.find_scene(node))
    source: ClipSource | RenderInputs
    if clip:
        clip_info = get_clip_info(clip)
        frame_offset, frames = clip_info.frame_offset, clip_info.clamp_frames(frames) or clip_info.frames
        source = read_clip_source(clip, settings)
    else:
        source, frame_offset = upstream.read_render_inputs(node), 0
    results = find_result_directory(clip or node.node_tree)
    return BakeInputs(
        output_directory=results.root if results else None,
        layer=group.get_layer(node.node_tree),
        source=source,
        frames=frames,
        frame_offset=frame_offset,
        style=get_style_settings(settings),
        regions=get_region_settings(settings),
    )


def read_clip_source(clip: MovieClip, settings: VidSegNode) -> ClipSource:
    clip_info, layer = (
        get_clip_info(clip),
        clip.annotation and clip.annotation.layers.get(settings.merge_layer),
    )
    merge_strokes = tuple(read_layer_strokes(clip, layer)) if layer else ()
    return ClipSource(clip_info.path, clip_info.colorspace, merge_strokes)


def get_status(node: Node, scene_frames: range | None = None) -> BakeStatus:
    """Return the status of the bake of `node` on `scene_frames`, however long the files take to read."""
    return check_bake(*_read_check_arguments(node, scene_frames))


def poll_status(node: Node) -> BakeStatus | None:
    """Return the status of `node` without blocking the interface, or None while it is being determined."""
    key, arguments = _get_key(node), _read_check_arguments(node)
    check = _checks.get(key)
    has_same_arguments = check is not None and repr(check.arguments) == repr(arguments)
    if check and check.is_alive():
        return check.status if has_same_arguments else None
    if not (check and has_same_arguments) or time.monotonic() > check.expires_at:
        check = _checks[key] = _Check(arguments, check.status if check and has_same_arguments else None)
        check.start()
        check.join(None if bpy.app.background else CHECK_TIMEOUT_SECONDS)
    return check.status


def get_polled_status(node: Node) -> BakeStatus | None:
    """Return the latest answer for `node`. Safe to call while drawing."""
    check = _checks.get(_get_key(node))
    return check.status if check else None


@handle_events("load_post")
def clear_checks(*_: object) -> None:
    _checks.clear()


def _get_key(node: Node) -> tuple[int, str]:
    return node.id_data.session_uid, node.name


def _read_check_arguments(node: Node, scene_frames: range | None = None) -> CheckArguments:
    sequences = group.list_baked_sequences(node.node_tree)
    try:
        return read_inputs(node, scene_frames), sequences
    except VidSegError as error:
        return error, sequences
