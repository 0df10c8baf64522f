"""A movie's timestamps, keyframes and metadata, read from the container without decoding."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av

from ..core.errors import InputError
from ..core.limits import MAX_FRAMES
from .plate import create_read_error

DEFAULT_FRAME_RATE = Fraction(24)
# These containers have no index to check against the file size, but do declare their duration.
DURATION_CHECKED_FORMATS = ("matroska,webm", "flv", "mxf", "asf")
# The longest stream may end this much before the declared duration without counting as truncated.
MAX_MISSING_SECONDS = 0.25
# Maps FFmpeg's AVFieldOrder values for interlaced video to the values of `Plate.field_mode`.
FIELD_MODES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}


class KeyframePacket(NamedTuple):
    """The presentation and decoding timestamps of a packet that decoding can start from."""

    pts: int
    dts: int


@dataclass(frozen=True)
class Timeline:
    """The mapping between frame offsets, which count from 0, and presentation timestamps.

    Timestamps are in ticks of the stream's time base. As in Blender, an image without a PTS is displayed at
    the DTS of the packet that makes the decoder output it. `has_exact_pts` is False if that applies to any.
    """

    frame_rate: Fraction
    frame_count: int
    start_pts: int
    ticks_per_frame: float
    timestamps: list[int]
    keyframes: list[KeyframePacket]
    has_exact_pts: bool
    pixel_aspect: Fraction
    field_mode: str
    start_timecode: str | None

    def get_timestamp(self, frame_offset: int) -> int:
        """Return the last of `timestamps` that is not after the time of `frame_offset`."""
        nominal_pts = self.start_pts + math.floor(frame_offset * self.ticks_per_frame + 0.5)
        return self.timestamps[max(0, bisect_right(self.timestamps, nominal_pts) - 1)]

    def find_frame_offset(self, pts: int) -> int:
        """Return the first frame offset that displays the image at `pts`, or a later image."""
        return bisect_left(range(self.frame_count - 1), pts, key=self.get_timestamp)

    def find_keyframe_index(self, pts: int) -> int:
        """Return the index of the keyframe that the image at `pts` is decoded from."""
        return max(0, bisect_right(self.keyframes, pts, key=lambda keyframe: keyframe.pts) - 1)


def open_movie(path: Path) -> tuple[Any, Any]:
    """Return the open container, and the video stream that Blender would select."""
    try:
        # By default PyAV generates timestamps for a stream that has none, and Blender does not.
        container = av.open(path, container_options={"fflags": "-genpts"})
    except av.FFmpegError as error:
        is_os_error = isinstance(error, OSError)
        cause = error.strerror if is_os_error else "the file is truncated, corrupt or not a movie"
        raise create_read_error(path, cause) from error
    cover_art_flag = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art_flag]
    if not streams or container.format.name == "tty" or not streams[0].codec_context:
        container.close()
        raise InputError(f"{path} has no decodable video stream: specify a movie or an image sequence")
    return container, streams[0]


def find_metadata(key: str, *owners: Any) -> str | None:
    """Return the first value of the lower-case `key` in `owners`, which are streams or containers."""
    items = (item for owner in owners for item in owner.metadata.items())
    return next((value for name, value in items if name.lower() == key), None)


def get_packet_timestamp(packet: av.Packet) -> int | None:
    return packet.dts if packet.pts is None else packet.pts


def read_timeline(path: Path) -> Timeline:
    """Return the timeline of the movie `path`. Raise InputError if it is truncated or unreadable."""
    container, stream = open_movie(path)
    with container:
        try:
            return _build_timeline(path, container, stream)
        except av.FFmpegError as error:
            raise create_read_error(path, error.strerror) from error


def _build_timeline(path: Path, container: Any, stream: Any) -> Timeline:
    frame_rate = _convert_to_fraction(stream.guessed_rate) or DEFAULT_FRAME_RATE
    time_base = _convert_to_fraction(stream.time_base)
    ticks_per_frame = float(1 / (frame_rate * time_base))
    _check_file_size(path, container, stream)
    timestamps, keyframes, has_exact_pts = _list_timestamps(path, container, stream, ticks_per_frame)
    if not timestamps or not keyframes:
        raise create_read_error(path, "the video stream has no decodable frames")
    start_pts = stream.start_time or 0
    actual_seconds = (timestamps[-1] - start_pts) * time_base + 1 / frame_rate
    duration_seconds = _get_duration(container, stream) or actual_seconds
    frame_count = max(1, math.floor(duration_seconds * frame_rate + 0.5))
    if frame_count > MAX_FRAMES:
        raise InputError(f"{path} declares {frame_count:,} frames: trim it to at most {MAX_FRAMES:,}")
    return Timeline(
        frame_rate,
        frame_count,
        start_pts,
        ticks_per_frame,
        timestamps,
        keyframes,
        has_exact_pts,
        _convert_to_fraction(stream.sample_aspect_ratio) or Fraction(1),
        FIELD_MODES.get(stream.codec_context.field_order, "prog"),
        find_metadata("timecode", stream, container, *container.streams),
    )


def _check_file_size(path: Path, container: Any, stream: Any) -> None:
    """Raise InputError if the file `path` is shorter than its index or its header declares."""
    file_size = path.stat().st_size
    # FFmpeg shortens the duration of an AVI in proportion to the missing bytes.
    is_short_avi = container.format.name == "avi" and (stream.duration or 0) < stream.frames
    if is_short_avi or any(entry.pos + entry.size > file_size for entry in stream.index_entries):
        raise create_read_error(path, f"the file is truncated at {file_size:,} bytes")


def _list_timestamps(
    path: Path, container: Any, stream: Any, ticks_per_frame: float
) -> tuple[list[int], list[KeyframePacket], bool]:
    """Return the `timestamps`, `keyframes` and `has_exact_pts` of a `Timeline`. Both lists are sorted."""
    entries = stream.index_entries
    if stream.codec_context.codec.intra_only and 0 < stream.frames == len(entries):
        # Intra-only movies such as ProRes are very large, and their index lists every frame.
        timestamps = [entry.timestamp for entry in entries if not entry.is_discard]
        return timestamps, [KeyframePacket(timestamp, timestamp) for timestamp in timestamps], True
    timestamps, decoding_timestamps, keyframes = [], [], []
    is_pts_missing = False
    for packet in _demux_video(path, container, stream):
        pts = get_packet_timestamp(packet)
        is_pts_missing |= packet.pts is None
        if packet.dts is not None:
            decoding_timestamps.append(packet.dts)
        elif decoding_timestamps:
            decoding_timestamps.append(decoding_timestamps[-1] + round(ticks_per_frame))
        if pts is None:
            if not timestamps:
                raise InputError(f"{path} has no timestamps: remux the stream into a container such as MP4")
            continue
        if packet.is_keyframe:
            keyframes.append(KeyframePacket(pts, pts if packet.dts is None else packet.dts))
        # A recording may start mid-stream. Frames before its first keyframe cannot be decoded.
        if keyframes and pts >= keyframes[0].pts and not packet.is_discard:
            timestamps.append(pts)
    # Some muxers store the DTS as the PTS, which cannot be right if the decoder reorders frames.
    is_pts_missing |= stream.codec_context.reorder_depth > 0 and timestamps == decoding_timestamps
    if is_pts_missing and timestamps and decoding_timestamps:
        # The decoder outputs its delayed frames after the last packet.
        delays = range(1, stream.codec_context.reorder_depth + 1)
        decoding_timestamps += [decoding_timestamps[-1] + round(delay * ticks_per_frame) for delay in delays]
        timestamps += [dts for dts in decoding_timestamps if dts >= keyframes[0].pts]
    return sorted(set(timestamps)), sorted(keyframes), not is_pts_missing


def _demux_video(path: Path, container: Any, stream: Any) -> Iterator[av.Packet]:
    """Yield the packets of `stream`. Then raise InputError if no stream reaches the declared duration."""
    is_duration_checked = container.format.name in DURATION_CHECKED_FORMATS and container.duration
    is_last_packet_corrupt = False
    last_timestamps: dict[int, int] = {}
    max_durations: dict[int, int] = {}  # By stream index. A packet's own duration can be unknown.
    for packet in container.demux() if is_duration_checked else container.demux(stream):
        if not packet.size:
            continue
        index, pts = packet.stream_index, get_packet_timestamp(packet)
        if pts is not None:
            last_pts = last_timestamps.get(index, pts)
            max_durations[index] = max(max_durations.get(index, 0), packet.duration or 0, pts - last_pts)
            last_timestamps[index] = max(last_pts, pts)
        if index == stream.index:
            is_last_packet_corrupt = packet.is_corrupt
            yield packet
    if is_last_packet_corrupt:
        raise create_read_error(path, "the file is truncated: its last video packet is incomplete")
    if is_duration_checked and last_timestamps:
        declared_seconds = container.duration / av.time_base
        end_seconds = max(
            (pts + max_durations[index]) * _convert_to_fraction(container.streams[index].time_base)
            for index, pts in last_timestamps.items()
        )
        if declared_seconds > end_seconds + MAX_MISSING_SECONDS:
            raise create_read_error(
                path,
                f"the file is truncated: the header declares {declared_seconds:.1f} s, "
                f"but the last stream ends at {float(end_seconds):.1f} s",
            )


def _get_duration(container: Any, stream: Any) -> Fraction:
    """Return the duration of `stream` in seconds as Blender computes it, or 0 if it is unknown."""
    if stream.duration is not None:
        return stream.duration * _convert_to_fraction(stream.time_base)
    if container.duration is None:
        return Fraction(0)
    audio_starts = [_get_start_seconds(audio_stream) for audio_stream in container.streams.audio]
    video_delay = _get_start_seconds(stream) - (audio_starts[0] if audio_starts else Fraction(0))
    return Fraction(container.duration, av.time_base) - max(Fraction(0), video_delay)


def _get_start_seconds(stream: Any) -> Fraction:
    return (stream.start_time or 0) * _convert_to_fraction(stream.time_base)


def _convert_to_fraction(value: Any) -> Fraction:
    return Fraction(value.numerator, value.denominator) if value and value.denominator else Fraction(0)
