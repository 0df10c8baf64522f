"""Updates a node's preview when its settings change."""

from contextlib import suppress

import bpy
from bpy.types import Node

from ...engine.core.errors import VidSegError
from ...engine.core.hashing import compute_hash
from ...engine.styles.bake_status import BakeState
from ..registration import handle_events
from . import bake, group, status
from .settings import get_region_settings, get_style_settings

# By the session_uid of a node group: the hash of its settings at the last poll, and whether its preview
# predates them.
_settings_hashes: dict[int, str] = {}
_outdated_uids: set[int] = set()


def update_preview(node: Node, bake_state: BakeState | None) -> None:
    """Preview the settings of `node` once they have been constant for one poll.

    A preview is removed if it would hide a current bake, except while the user looks at one they started.
    """
    tree, scene_frame = node.node_tree, bpy.context.scene.frame_current
    uid, settings_hash = tree.session_uid, _hash_settings(node)
    if _settings_hashes.setdefault(uid, settings_hash) != settings_hash:
        _settings_hashes[uid] = settings_hash
        _outdated_uids.add(uid)
        return
    if bake_state is None or bake.find_jobs(node):
        return
    is_outdated, preview_frame = uid in _outdated_uids, group.get_preview_frame(tree)
    _outdated_uids.discard(uid)
    if bake_state == BakeState.BAKED:
        if preview_frame is not None and (is_outdated or preview_frame != scene_frame):
            group.remove_preview(tree)
    elif (
        is_outdated and (frame := scene_frame if group.find_source_clip(node) else preview_frame) is not None
    ):
        options = bake.BakeOptions(preview=True, is_automatic=True)
        with suppress(VidSegError):  # For example, the frame is outside the clip.
            bake.bake_node(node, options, range(frame, frame + 1), background=True)


def _hash_settings(node: Node) -> str:
    settings, source = node.node_tree.vidseg, None
    if clip := group.find_source_clip(node):
        with suppress(VidSegError):
            source = repr(status.read_clip_source(clip, settings)), clip.frame_start, clip.frame_offset
    return compute_hash(get_style_settings(settings), get_region_settings(settings), source)


@handle_events("load_post")
def _reset_state(*_: object) -> None:
    _settings_hashes.clear()
    _outdated_uids.clear()
