"""The rule that decides which mattes are stale. Standard library only, so Blender imports it.

A change to any input makes every unlocked tracked frame stale, until a segmentation run has checked it. The
version of VidSeg is not an input.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from ..core.settings import EdgeSettings, TrackSettings
from ..media.footage_files import FootageFiles
from ..storage.manifest import Manifest, ShotObject
from ..storage.prompt_record import PromptRecord


class Change(Enum):
    FOOTAGE = "the footage or its colour space"
    SETTINGS = "the settings"
    PROMPTS = "the strokes"


@dataclass(frozen=True)
class SegmentationInputs:
    """The current inputs of a shot. An input that is None is not known to the caller, and is not compared.

    `fingerprint` is that of the footage. The engine describes the prompts by `objects` and `prompt_hash`,
    and a host by `record`. `has_version_1_prompts` is for a manifest that has neither. `object_edges` are
    the edge settings that replace `edge_settings`, by object name.
    """

    fingerprint: str | None = None
    track_settings: TrackSettings | None = None
    edge_settings: EdgeSettings | None = None
    objects: Sequence[ShotObject] | None = None
    prompt_hash: str | None = None
    record: PromptRecord | None = None
    has_version_1_prompts: bool = False
    object_edges: Mapping[str, EdgeSettings] = field(default_factory=dict)


def find_change(manifest: Manifest, inputs: SegmentationInputs) -> Change | None:
    """Return the first of `inputs` that differs from those of the stored mattes, if there is one."""
    if not (manifest.source and manifest.segmentation.tracked):
        return None
    if inputs.fingerprint not in (None, manifest.segmentation.fingerprint or manifest.source.fingerprint):
        return Change.FOOTAGE
    if not _has_same_settings(manifest, inputs):
        return Change.SETTINGS
    return None if _has_same_prompts(manifest, inputs) else Change.PROMPTS


def find_stale_frames(
    manifest: Manifest, change: Change | None, pending_locks: Collection[int] = ()
) -> frozenset[int]:
    """Return the source frames that must be checked before their mattes are used.

    `pending_locks` are locked frames that the manifest does not have yet.
    """
    state = manifest.segmentation
    if change is Change.FOOTAGE:  # Even a locked matte may no longer have the clip's size.
        return state.tracked
    return state.stale | state.tracked.difference(state.locked, pending_locks) if change else state.stale


def get_host_fingerprint(manifest: Manifest, files: FootageFiles, colorspace: str) -> str:
    """Return the fingerprint of `files` in a host's `colorspace` if it is the stored one, else "".

    This decodes nothing, and usually reads no file.
    """
    source = manifest.source
    if source is None or colorspace != (manifest.segmentation.record.colorspace or source.colorspace):
        return ""
    return source.fingerprint if files.matches_source(source, is_quick=True) else ""


def _has_same_settings(manifest: Manifest, inputs: SegmentationInputs) -> bool:
    track_settings, stored_record = inputs.track_settings, manifest.segmentation.record
    if inputs.edge_settings not in (None, manifest.edge_settings):
        return False
    if track_settings is None:
        return True
    renames = inputs.record.find_renames(stored_record) if inputs.record else {}
    names = inputs.record.names.values() if inputs.record else [entry.name for entry in inputs.objects or ()]
    return manifest.track_settings == replace(track_settings, independent=()) and all(
        entry.independent == (name in track_settings.independent)
        and inputs.object_edges.get(name, inputs.edge_settings)
        in (None, entry.edges or manifest.edge_settings)
        for entry in manifest.objects
        if (name := renames.get(entry.name, entry.name)) in names
    )


def _has_same_prompts(manifest: Manifest, inputs: SegmentationInputs) -> bool:
    state = manifest.segmentation
    if inputs.objects is not None and list(inputs.objects) != manifest.objects:
        return False
    if inputs.prompt_hash and state.prompt_hash:
        return inputs.prompt_hash == state.prompt_hash
    if inputs.record:
        return inputs.record.has_same_prompts(state.record)
    return inputs.prompt_hash is None or inputs.has_version_1_prompts
