"""The scene frames of a clip's strokes after its start frame, offset or first file has changed.

Blender stores strokes on scene frames and has no event for such a change. So the clip stores an anchor, the
timing for which those frames are right, and readers apply the difference until the strokes are moved.
"""

from dataclasses import replace

from bpy.types import MovieClip

from .clip_info import ClipInfo, get_clip_info, get_start_frame


def get_pending_shift(clip: MovieClip) -> int:
    """Return how many scene frames later each source frame is displayed than at the anchor."""
    settings = clip.vidseg
    if not settings.version:
        return 0
    old_frames, new_frames = range(*settings.anchor_frames), _get_numbered_frames(clip)
    # Sequences with no frame number in common are numbered differently, so their first frames correspond.
    has_same_numbering = max(old_frames.start, new_frames.start) < min(old_frames.stop, new_frames.stop)
    skipped_count = new_frames.start - old_frames.start if has_same_numbering else 0
    return get_start_frame(clip) - settings.anchor - skipped_count


def get_anchored_clip_info(clip: MovieClip) -> ClipInfo:
    """Return the ClipInfo that converts the frame numbers of the clip's annotation."""
    clip_info = get_clip_info(clip)
    return replace(clip_info, frame_offset=clip_info.frame_offset + get_pending_shift(clip))


def update_anchor(clip: MovieClip) -> None:
    settings, frames = clip.vidseg, _get_numbered_frames(clip)
    anchor = get_start_frame(clip), (frames.start, frames.stop)
    if (settings.anchor, tuple(settings.anchor_frames)) != anchor:
        settings.anchor, settings.anchor_frames = anchor


def _get_numbered_frames(clip: MovieClip) -> range:
    return get_clip_info(clip).frames if clip.source == "SEQUENCE" else range(0)
