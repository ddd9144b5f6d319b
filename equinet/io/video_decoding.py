"""Decoding a video stream to timed frames, tolerating corrupt packets and invalid timestamps."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from equinet.io.ffmpeg_filter import FilterGraph

if TYPE_CHECKING:
    import av

_DURATION_TOLERANCE_S = 0.3  # A stream may end this long before its declared duration.
_MIN_GAP_S = 0.5  # Shorter gaps are normal at a variable frame rate.
_MAX_DECODER_DELAY_PACKETS = 256  # The most that a decoder and its threads may buffer.
_MAX_REORDERED_FRAMES = 16  # The limit in H.264.
_FALLBACK_FPS = 25


class FramePosition(NamedTuple):
    """The state needed to find a frame again without decoding the video from its start.

    Attributes:
        packet_index: The index of the frame's packet among the stream's non-empty packets.
        keyframe_packet_index: The index of a packet that decoding can start from.
        time_s: Seconds since the first frame.
        offset_s: `time_s` minus the stream's timestamp; None until a frame has had a timestamp.
    """

    packet_index: int
    keyframe_packet_index: int
    time_s: float
    offset_s: float | None


class _PacketInfo(NamedTuple):
    packet_index: int
    keyframe_packet_index: int
    pts: int | None
    is_corrupt: bool


@dataclass(frozen=True)
class TimedFrame:
    """A decoded frame and its position.

    Attributes:
        frame: The frame, or None if it is corrupt.
        position: The frame's time and its location in the stream.
        gap_note: Describes a discontinuity in the stream at this frame, if there is one.
    """

    frame: av.VideoFrame | None
    position: FramePosition
    gap_note: str = ""


def compute_sample_index(time_s: float, fps: float) -> int:
    """Return the index of the sampling interval of 1 / `fps` seconds that contains `time_s`."""
    # Containers round timestamps, so a frame at the start of an interval may appear just before it.
    return math.floor((time_s + 0.001) * fps)


def decode_timed_frames(
    stream: Any, fps: float, start: FramePosition | None, on_error: Callable[[str], object]
) -> Iterator[TimedFrame]:
    """Yield the frames of a stream with non-decreasing times.

    A frame without a timestamp, or the first frame of a concatenated clip, is timed to follow the
    previous frame.

    Args:
        stream: A PyAV video stream.
        fps: The caller's sampling rate. A frame that is not the first of its sampling interval may
            be skipped without being decoded.
        start: The position of the frame to resume from, inclusive.
        on_error: Called with a message if the stream is truncated.
    """
    format_name = stream.container.format.name
    # These containers store only decoding timestamps, from which FFmpeg guesses the `pts`.
    uses_dts = format_name in ("avi", "asf")
    # Only MP4 guarantees continuous timestamps, and only H.264 flags its non-reference frames.
    can_skip_frames = "mp4" in format_name and stream.cctx.name == "h264"
    previous_time_s, expected_time_s = 0.0, 0.0
    offset_s: float | None = None

    def is_skippable(pts: int, recent_pts: list[int]) -> bool:
        if not can_skip_frames or offset_s is None:
            return False
        return _is_redundant_frame(stream, pts, recent_pts, offset_s, fps)

    first_packet_index = start.keyframe_packet_index if start else 0
    for frame, packet in _decode_packets(stream, first_packet_index, is_skippable, on_error):
        if start and (frame is None or packet.packet_index != start.packet_index):
            continue
        time_s, gap_note = expected_time_s, ""
        if frame is None:
            yield TimedFrame(None, _create_position(packet, time_s, offset_s))
            continue
        if frame.interlaced_frame:
            can_skip_frames = False  # Deinterlacing needs the previous and next frames.
        timestamp = frame.dts if uses_dts or packet.pts is None else packet.pts
        if start:
            time_s, offset_s, start = start.time_s, start.offset_s, None
        elif timestamp is not None:
            timestamp_s = float(timestamp * stream.time_base)
            if offset_s is None:
                offset_s = expected_time_s - timestamp_s
            elif timestamp_s + offset_s < expected_time_s - _MIN_GAP_S and frame.key_frame:
                offset_s = expected_time_s - timestamp_s
                gap_note = f"the video's clock starts again at {expected_time_s:.1f} s"
            if timestamp_s + offset_s > previous_time_s:
                time_s = timestamp_s + offset_s
            previous_duration_s = expected_time_s - previous_time_s
            min_gap_s = 1.5 * previous_duration_s if _is_mpeg(stream) else _MIN_GAP_S
            if time_s > expected_time_s + min_gap_s:
                gap_note = f"no frames from {expected_time_s:.1f} to {time_s:.1f} s"
        previous_time_s, expected_time_s = time_s, time_s + _get_frame_duration_s(frame, stream)
        is_corrupt = frame.is_corrupt or frame.decode_error_flags
        # FFmpeg also flags the packets of intact frames just before a concatenated clip.
        if packet.is_corrupt and not is_corrupt and not gap_note:
            gap_note = f"the stream is interrupted near {time_s:.1f} s"
        position = _create_position(packet, time_s, offset_s)
        yield TimedFrame(None if is_corrupt else frame, position, gap_note)


def _create_position(packet: _PacketInfo, time_s: float, offset_s: float | None) -> FramePosition:
    return FramePosition(packet.packet_index, packet.keyframe_packet_index, time_s, offset_s)


def _is_redundant_frame(
    stream: Any, pts: int, recent_pts: list[int], offset_s: float, fps: float
) -> bool:
    """Return whether skipping the frame at `pts` affects neither sampling nor gap detection.

    That is so if an earlier frame is in the same sampling interval, and the frames on either side
    of it are less than `_MIN_GAP_S` apart.
    """
    previous_pts = max((t for t in recent_pts if t < pts), default=None)
    next_pts = min((t for t in recent_pts if t > pts), default=None)
    if previous_pts is None or next_pts is None:
        return False
    previous_time_s, time_s, next_time_s = (
        float(t * stream.time_base) + offset_s for t in (previous_pts, pts, next_pts)
    )
    return (
        compute_sample_index(previous_time_s, fps) == compute_sample_index(time_s, fps)
        and next_time_s - previous_time_s < _MIN_GAP_S
    )


def _is_mpeg(stream: Any) -> bool:
    """Return whether the container is an MPEG program or transport stream.

    These have a constant frame rate, and no index from which lost frames could be detected.
    """
    return stream.container.format.name in ("mpeg", "mpegts")


def _get_frame_duration_s(frame: av.VideoFrame, stream: Any) -> float:
    duration_s = (frame.duration or 0) * stream.time_base
    return float(duration_s or 1 / (stream.guessed_rate or _FALLBACK_FPS))


def _decode_packets(
    stream: Any,
    first_packet_index: int,
    is_skippable: Callable[[int, list[int]], bool],
    on_error: Callable[[str], object],
) -> Iterator[tuple[av.VideoFrame | None, _PacketInfo]]:
    """Yield each frame with its packet, or None with a packet that the decoder rejects.

    Args:
        stream: A PyAV video stream.
        first_packet_index: The index of the packet to start decoding from.
        is_skippable: Takes the `pts` of a packet and those of the preceding packets. If it returns
            True, the frame is decoded only if other frames reference it.
        on_error: Called with a message if the stream is truncated.
    """
    import av

    recent_packets: dict[int, _PacketInfo] = {}

    def decode_packet(
        packet: av.Packet[Any] | None,
    ) -> list[tuple[av.VideoFrame | None, _PacketInfo]]:
        latest_packet = recent_packets[next(reversed(recent_packets))]
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            return [(None, latest_packet)]
        return [(frame, recent_packets.get(frame.pts, latest_packet)) for frame in frames]

    # ASF (WMV) declares one duration for video and audio together, so both are measured.
    is_asf = stream.container.format.name == "asf"
    demuxed_streams = list(stream.container.streams) if is_asf else [stream]
    # Decoding must start from the second most recent keyframe, because frames just after a keyframe
    # may reference frames before it (an open GOP).
    keyframe_indices = deque([first_packet_index], maxlen=2)
    recent_pts = deque[int](maxlen=_MAX_REORDERED_FRAMES)
    end_time_s, demuxing_failed, packet_index = 0.0, False, -1
    try:
        for packet in stream.container.demux(demuxed_streams):
            end_time_s = max(end_time_s, _get_packet_end_time_s(packet))
            if packet.stream is not stream or not packet.size:
                continue
            packet_index += 1
            if packet_index < first_packet_index:
                continue
            if packet.is_keyframe:
                keyframe_indices.append(packet_index)
            recent_packets[packet_index] = _PacketInfo(
                packet_index, keyframe_indices[0], packet.pts, packet.is_corrupt
            )
            recent_packets.pop(packet_index - _MAX_DECODER_DELAY_PACKETS, None)
            has_valid_pts = packet.pts is not None and not (packet.is_corrupt or packet.is_discard)
            should_skip = has_valid_pts and is_skippable(packet.pts, list(recent_pts))
            stream.cctx.skip_frame = "NONREF" if should_skip else "DEFAULT"
            if has_valid_pts:
                recent_pts.append(packet.pts)
            # The decoder copies `pts` to the frame, which identifies its packet. PyAV 19's
            # `opaque` is meant for that, but crashes when a frame is freed during an exception.
            packet.pts = packet_index
            yield from decode_packet(packet)
    except av.FFmpegError:
        demuxing_failed = True
    if recent_packets:
        yield from decode_packet(None)  # Flush the frames that the decoder has buffered.
    # An MPEG stream declares no duration; FFmpeg estimates one from its first and last timestamps.
    declared_duration_s = 0 if _is_mpeg(stream) else get_stream_duration_s(stream)
    if demuxing_failed or end_time_s < declared_duration_s - _DURATION_TOLERANCE_S:
        on_error(f"the video breaks off at {end_time_s:.1f} s")


def _get_packet_end_time_s(packet: Any) -> float:
    """Return the seconds from the stream's start to the packet's end; 0 without a timestamp."""
    timestamp = packet.dts if packet.pts is None else packet.pts
    if timestamp is None:
        return 0.0
    end_timestamp = timestamp + (packet.duration or 0) - (packet.stream.start_time or 0)
    return float(end_timestamp * packet.time_base)


def get_stream_duration_s(stream: Any) -> float:
    """Return the declared duration of a PyAV video stream in seconds, or 0 if it has none.

    The container's duration is not used, because the audio may be longer than the video.
    """
    if stream.duration:
        return float(stream.duration * stream.time_base)
    hours, minutes, seconds = map(float, stream.metadata.get("DURATION", "0:0:0").split(":"))
    start_time_s = float((stream.start_time or 0) * stream.time_base)
    return 3600 * hours + 60 * minutes + seconds - start_time_s


def deinterlace_frames(timed_frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    """Yield one frame for each input frame, with interlaced frames deinterlaced by bwdif."""
    for interlaced_format, group in groupby(timed_frames, _get_interlaced_format):
        if interlaced_format is None:
            yield from group
            continue
        first_frame = next(group)
        assert first_frame.frame
        deinterlacer = FilterGraph(first_frame.frame, ("bwdif", "mode=send_frame"))
        pending_frames: deque[TimedFrame] = deque()  # The filter's output lags behind its input.
        for timed_frame in chain([first_frame], group):
            pending_frames.append(timed_frame)
            for output_frame in deinterlacer.process_frame(timed_frame.frame):
                yield replace(pending_frames.popleft(), frame=output_frame)
        for output_frame in deinterlacer.process_frame(None):
            yield replace(pending_frames.popleft(), frame=output_frame)


def _get_interlaced_format(timed_frame: TimedFrame) -> tuple[int, int, str] | None:
    """Return the width, height and pixel format of an interlaced frame; None for any other."""
    frame = timed_frame.frame
    if frame is None or not frame.interlaced_frame:
        return None
    return frame.width, frame.height, frame.format.name
