"""Random access to a movie's decoded frames."""

import threading
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import av

from ..core.limits import check_image_size
from .plate import create_read_error
from .timeline import Timeline, find_metadata, get_packet_timestamp, open_movie

# When reading backwards, each cache miss decodes from a keyframe again. The cache therefore holds a whole
# group of pictures (GOP) if that fits, and large frames have a higher byte limit.
MAX_CACHE_BYTES = 200 * 2**20
MAX_LARGE_CACHE_FRAMES = 24
MAX_LARGE_CACHE_BYTES = 600 * 2**20
# Frames cached beyond the longest GOP. Decoding this many extra frames is also preferred to a seek.
MARGIN_FRAMES = 4
# Frames just before the requested one are the most expensive to decode again, so eviction multiplies the
# distance of later frames by this.
LATER_FRAME_EVICTION_WEIGHT = 4
# FFmpeg's own VP8 and VP9 decoders ignore the alpha channel.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# In these codecs each packet of progressive video has a frame, so a missing frame means corruption.
FRAME_PER_PACKET_CODECS = ("h264", "hevc")
# Blender takes these from the stream, even if a frame has other values.
COLOUR_PROPERTIES = ("color_primaries", "color_trc", "colorspace", "color_range")

TimedFrames = Iterator[tuple[int, av.VideoFrame]]


class MovieDecoder:
    """Thread-safe random access to a movie's decoded frames by presentation timestamp (`pts`)."""

    def __init__(self, path: Path, timeline: Timeline) -> None:
        self._lock = threading.Lock()
        self._path = path
        self._timeline = timeline
        self._container: Any = None
        self._codec: Any = None
        self._cache: dict[int, av.VideoFrame] = {}
        self._frame_iterator: TimedFrames | None = None
        self._current_pts = 0
        self._open_container()
        codec = self._stream.codec_context
        self._colour_properties = {name: getattr(codec, name) for name in COLOUR_PROPERTIES}
        gop_starts = [bisect_left(timeline.timestamps, keyframe.pts) for keyframe in timeline.keyframes]
        gop_bounds = pairwise([*gop_starts, len(timeline.timestamps)])
        self._max_gop_length = max(stop - start for start, stop in gop_bounds)

    def decode_frame(self, pts: int) -> av.VideoFrame:
        """Return the frame that is displayed at `pts`, one of the timeline's timestamps. Do not modify it."""
        with self._lock:
            if pts not in self._cache:
                try:
                    self._decode_until(pts)
                except BaseException:
                    self._frame_iterator = None
                    raise
            return self._cache[pts]

    def close(self) -> None:
        with self._lock:
            self._cache.clear()
            self._close_container()

    def _close_container(self) -> None:
        if self._container is not None:
            self._container.close()
        self._container = self._codec = self._frame_iterator = None

    def _open_container(self) -> None:
        self._close_container()
        self._container, self._stream = open_movie(self._path)
        self._codec = codec = _create_codec_context(self._stream)
        check_image_size(self._stream.codec_context.width, self._stream.codec_context.height, self._path)
        codec.thread_type = "AUTO"
        if codec.name == "hevc":  # By default this decoder silently skips data that it cannot parse.
            codec.options = {"err_detect": "explode"}
        self._is_at_start = True

    def _decode_until(self, target_pts: int) -> None:
        """Decode and cache frames up to `target_pts`. Raise InputError if that frame cannot be decoded."""
        keyframe_index = self._timeline.find_keyframe_index(target_pts)
        try:
            is_past_target = self._current_pts >= target_pts
            if self._frame_iterator is None or is_past_target or self._is_seek_faster(keyframe_index):
                self._frame_iterator = self._start_decoding(keyframe_index, target_pts)
            for pts, video_frame in self._frame_iterator:
                self._current_pts = pts
                is_in_target_gop = self._current_pts >= self._timeline.keyframes[keyframe_index].pts
                if video_frame.is_corrupt or video_frame.decode_error_flags:
                    if is_in_target_gop:
                        break
                    continue
                self._cache_frame(self._current_pts, video_frame, target_pts)
                if self._current_pts >= target_pts:
                    break
        except av.FFmpegError as error:
            raise self._create_decode_error(target_pts) from error
        if target_pts not in self._cache:
            raise self._create_decode_error(target_pts)

    def _start_decoding(self, keyframe_index: int, target_pts: int) -> TimedFrames:
        """Return (timestamp, frame) for each of the timeline's timestamps, from `target_pts` or earlier."""
        # If the first frame has no timestamp, it is the movie's first, or decoding must start earlier.
        default_pts = target_pts + 1 if keyframe_index else self._timeline.timestamps[0]
        frames = self._decode_packets(self._seek_to_keyframe(keyframe_index), default_pts)
        first = next(frames, None)
        if first is None:
            return iter(())
        pts, video_frame = first
        if pts > target_pts and keyframe_index:  # A keyframe without a PTS is displayed after its DTS.
            return self._start_decoding(keyframe_index - 1, target_pts)
        if not keyframe_index:  # Blender displays the first image on all earlier frames too.
            pts = min(pts, self._timeline.timestamps[0])
        return self._hold_frames(pts, video_frame, frames)

    def _hold_frames(self, first_pts: int, held_frame: av.VideoFrame, frames: TimedFrames) -> TimedFrames:
        """Yield each timestamp from `first_pts` with the last frame that is not later.

        A packet can have no frame of its own: a second field, or a repeat of the previous image.
        """
        timestamps = self._timeline.timestamps
        index = bisect_left(timestamps, first_pts)
        is_frame_required = self._timeline.has_exact_pts and self._codec.name in FRAME_PER_PACKET_CODECS
        may_hold = not is_frame_required or held_frame.interlaced_frame
        for pts, video_frame in chain([(first_pts, held_frame)], frames):
            while index < len(timestamps) and timestamps[index] <= pts:
                if timestamps[index] == pts or may_hold:
                    yield timestamps[index], video_frame if timestamps[index] == pts else held_frame
                index += 1
            held_frame = video_frame
        if may_hold:
            yield from ((pts, held_frame) for pts in timestamps[index:])

    def _is_seek_faster(self, keyframe_index: int) -> bool:
        """Return whether seeking to the keyframe is faster than decoding forward to it."""
        timestamps = self._timeline.timestamps
        keyframe_position = bisect_left(timestamps, self._timeline.keyframes[keyframe_index].pts)
        return keyframe_position - bisect_left(timestamps, self._current_pts) > MARGIN_FRAMES

    def _seek_to_keyframe(self, keyframe_index: int) -> Iterator[av.Packet]:
        """Return the packets that start at the keyframe, or no packets if it is not found.

        Some containers seek by PTS, some by DTS, and some overshoot, so each attempt is verified.
        The last attempt reads from the start of the file.
        """
        target = self._timeline.keyframes[keyframe_index]
        previous = self._timeline.keyframes[max(0, keyframe_index - 1)]
        if self._container is None:
            self._open_container()
        is_at_target = self._is_at_start and not keyframe_index
        seek_timestamps = () if is_at_target else (target.pts, target.dts, previous.dts)
        for timestamp in (*seek_timestamps, None):
            if timestamp is not None:
                self._container.seek(timestamp, stream=self._stream)
            elif not self._is_at_start:
                self._open_container()
            self._codec.flush_buffers()
            self._is_at_start = False
            packets = self._container.demux(self._stream)
            for packet in packets:
                pts = get_packet_timestamp(packet)
                if packet.size and packet.is_keyframe and pts is not None and pts >= target.pts:
                    if pts == target.pts:
                        return chain([packet], packets)
                    break
        return iter(())

    def _decode_packets(self, packets: Iterator[av.Packet], default_pts: int) -> TimedFrames:
        """Yield each frame with its PTS, or else its DTS, or else the time after the previous frame."""
        for packet in packets:
            for video_frame in self._codec.decode(packet):
                for name, value in self._colour_properties.items():
                    setattr(video_frame, name, value)
                pts = next(
                    time for time in (video_frame.pts, video_frame.dts, default_pts) if time is not None
                )
                default_pts = pts + round(self._timeline.ticks_per_frame)
                yield pts, video_frame

    def _cache_frame(self, pts: int, video_frame: av.VideoFrame, target_pts: int) -> None:
        """Add `video_frame` to the cache. If that is full, evict the frame farthest from `target_pts`."""

        def compute_distance(cached_pts: int) -> int:
            return max(target_pts - cached_pts, LATER_FRAME_EVICTION_WEIGHT * (cached_pts - target_pts))

        self._cache[pts] = video_frame
        frame_bytes = sum(plane.buffer_size for plane in video_frame.planes)
        large_frame_capacity = min(MAX_LARGE_CACHE_FRAMES, MAX_LARGE_CACHE_BYTES // frame_bytes)
        capacity = max(MAX_CACHE_BYTES // frame_bytes, large_frame_capacity, 2)
        if len(self._cache) > min(capacity, self._max_gop_length + MARGIN_FRAMES):
            del self._cache[max(self._cache, key=compute_distance)]

    def _create_decode_error(self, pts: int) -> Exception:
        frame = 1 + self._timeline.find_frame_offset(pts)
        return create_read_error(self._path, f"the video stream is corrupt at or just before frame {frame}")


def _create_codec_context(stream: Any) -> Any:
    """Return the decoder that Blender uses for `stream`."""
    alpha_decoder = ALPHA_DECODERS.get(stream.codec_context.name)
    if alpha_decoder and find_metadata("alpha_mode", stream) == "1":
        return av.CodecContext.create(alpha_decoder, "r")
    return stream.codec_context
