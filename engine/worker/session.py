"""The tracking operations of a host. One Segmenter stays open between calls to avoid start-up cost."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from ..core.arrays import Grey
from ..core.frame_ranges import group_into_ranges
from ..core.progress import Progress
from ..media.footage_files import FootageFiles
from ..tracking.segmenter import Segmenter
from .request import Request
from .stored_results import rename_objects


@dataclass
class _Session:
    key: object = None
    segmenter: Any = None
    stack: ExitStack = field(default_factory=ExitStack)


_session = _Session()


def precompute_frame(request: Request, frame: int, progress: Progress) -> None:
    segmenter = _ensure_segmenter(request)
    segmenter.warm(frame, request.strokes, request.mask_keys, progress)


def preview_frame(request: Request, frame: int, progress: Progress) -> dict[str, Grey]:
    """Return the mattes of source frame `frame`, by object UID."""
    segmenter = _ensure_segmenter(request)
    mattes = segmenter.preview(frame, request.strokes, request.mask_keys, progress)
    return {uid: mattes[name] for uid, name in request.record.names.items() if name in mattes}


def compute_trajectories(request: Request, frame: int, progress: Progress) -> Any:
    segmenter = _ensure_segmenter(request)
    return segmenter.trajectories(frame, request.strokes, request.mask_keys)


def track_ranges(
    request: Request,
    spans: list[range],
    locked: Collection[int],
    overwrite: bool,
    retrack: bool,
    progress: Progress,
) -> None:
    """Update the source frame ranges `spans`. The other parameters are those of `Segmenter.run`."""
    segmenter = _ensure_segmenter(request)
    rename_objects(request.output_directory, request.record, progress)
    manifest = segmenter.folder.read_manifest()
    # The host owns the directory, so it may delete its own objects and give its clip other footage.
    host_names = manifest.segmentation.record.names.values()
    has_only_host_objects = all(entry.name in host_names for entry in manifest.objects)
    # Replaced footage may lack some of the frames that have mattes, or all of them.
    plate_frames = segmenter.plate.frames
    spans = group_into_ranges(frame for frame in chain(*spans) if frame in plate_frames) or [plate_frames]
    for frames in spans:
        segmenter.run(
            request.strokes,
            request.mask_keys,
            frames=frames,
            locked=locked,
            overwrite=overwrite or has_only_host_objects,
            retrack=retrack and frames is spans[0],
            record=request.record,
            progress=progress,
        )


def _ensure_segmenter(request: Request) -> Segmenter:
    """Return the session's Segmenter, reopened if the clip or the settings of `request` changed."""
    key = (
        request.clip,
        FootageFiles(request.clip).version_hash,
        request.colorspace,
        request.output_directory,
        request.track_settings,
        request.resources,
    )
    if key != _session.key:
        _session.stack.close()
        _session.key = None
        _session.segmenter = _session.stack.enter_context(
            Segmenter(
                request.clip,
                request.output_directory,
                colorspace=request.colorspace,
                settings=request.track_settings,
                resources=request.resources,
            )
        )
        _session.key = key
    _session.segmenter.edges = request.edge_settings
    _session.segmenter.object_edges = request.object_edges
    return _session.segmenter
