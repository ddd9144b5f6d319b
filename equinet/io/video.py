"""Reading upright sRGB frames from a video file, and writing H.264 files."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from equinet.errors import EquinetError
from equinet.geometry.arrays import ImageArray
from equinet.io.color import create_srgb_filter, is_hdr_or_wide_gamut
from equinet.io.cores import get_thread_count
from equinet.io.ffmpeg_filter import FilterGraph
from equinet.io.files import write_atomically
from equinet.io.image import ImagePyramid
from equinet.io.skipped import SkipLog
from equinet.io.video_decoding import (
    FramePosition,
    TimedFrame,
    compute_sample_index,
    decode_timed_frames,
    deinterlace_frames,
    get_stream_duration_s,
)

if TYPE_CHECKING:
    import av

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"}
    | {".ts", ".mts", ".m2t", ".m2ts", ".mpg", ".mpeg", ".vob"}
    | {".h264", ".264", ".h265", ".265", ".hevc"}
)
DEFAULT_FPS = 5.0
MAX_FPS = 240
MAX_FRAME_PIXELS = 36_000_000  # 8K
# Without the whitelist, FFmpeg would open the files and URLs in a playlist with a video suffix.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,asf,flv,h264,hevc"}
_OUTPUT_TIME_BASE_S = Fraction(1, 1000)
# Deinterlacing a frame needs the next frame, whose packet is within this distance.
_LOOKAHEAD_PACKET_COUNT = 8
_FRAME_SIZE_MESSAGE = "its frames are larger than 8K; save a smaller copy"


class UnreadableVideoError(EquinetError):
    """A video cannot be opened, or cannot be decoded to its end."""


class VideoFrame(NamedTuple):
    """A sampled frame, with notes on the part of the stream since the previous sampled frame.

    Attributes:
        image: The upright sRGB frame.
        position: The frame's time and its location in the stream.
        gap_note: Describes discontinuities, such as a pause or the start of a concatenated clip.
            On the first frame, it also counts the file's video streams if there are several.
        corruption_note: Lists the frames that could not be decoded.
    """

    image: ImagePyramid
    position: FramePosition
    gap_note: str = ""
    corruption_note: str = ""

    @property
    def time_s(self) -> float:
        """Seconds since the first frame, rounded to milliseconds."""
        return round(self.position.time_s, 3)


def is_video(source: object) -> bool:
    """Return whether `source` is a path with a video suffix."""
    return isinstance(source, Path) and source.suffix.lower() in VIDEO_SUFFIXES


def validate_fps(fps: float) -> float:
    """Return `fps`, or raise EquinetError if it is not in (0, `MAX_FPS`]."""
    if not 0 < fps <= MAX_FPS:
        raise EquinetError(f"fps is {fps}, and must be above 0 and at most {MAX_FPS}")
    return fps


def read_frames(
    path: Path, fps: float, start: FramePosition | None = None
) -> Generator[VideoFrame]:
    """Yield the first frame of every interval of 1 / `fps` seconds.

    Args:
        path: The video file.
        fps: The sampling rate, in frames per second.
        start: The position of a previously yielded frame to resume from, inclusive.

    Raises:
        UnreadableVideoError: If the file cannot be opened or, after the readable frames have been
            yielded, if its end is corrupt or truncated.
    """
    last_sample_index = -1
    gap_notes: list[str] = []
    error_messages: list[str] = []
    corrupt_frames = SkipLog()
    with _open_video_stream(path) as stream:
        converter = _FrameConverter(stream)
        if start is None and (stream_count := _count_video_streams(stream)) > 1:
            gap_notes.append(f"only the first of its {stream_count} video streams is read")
        timed_frames = decode_timed_frames(stream, fps, start, error_messages.append)
        for timed_frame in deinterlace_frames(timed_frames):
            time_s = timed_frame.position.time_s
            if timed_frame.gap_note:
                gap_notes.append(timed_frame.gap_note)
            if timed_frame.frame is None:
                corrupt_frames.record_skip("frame", f"{time_s:.2f} s", "damaged")
            elif (sample_index := compute_sample_index(time_s, fps)) > last_sample_index:
                yield VideoFrame(
                    image=converter.convert_frame(timed_frame.frame),
                    position=timed_frame.position,
                    gap_note="; ".join(gap_notes),
                    corruption_note=" ".join(corrupt_frames.format_notes()),
                )
                last_sample_index, gap_notes, corrupt_frames = sample_index, [], SkipLog()
    error_messages += corrupt_frames.format_notes()
    if error_messages:
        raise UnreadableVideoError(error_messages[0])
    if last_sample_index < 0:
        raise UnreadableVideoError("the video has no frames")


def _count_video_streams(stream: av.VideoStream) -> int:
    """Return the number of video streams in the container of `stream`, without cover art."""
    from av.stream import Disposition

    streams = stream.container.streams.video
    return sum(Disposition.attached_pic not in candidate.disposition for candidate in streams)


def read_frames_at(
    path: Path, positions: Iterable[FramePosition]
) -> Iterator[tuple[FramePosition, ImagePyramid]]:
    """Yield the frames at `positions` in stream order, decoding only the packets that they need.

    Args:
        path: The video file.
        positions: Positions of frames that `read_frames` yielded for the same file.
    """
    positions_by_packet = {position.packet_index: position for position in positions}
    required_packet_indices = {
        packet_index
        for position in positions_by_packet.values()
        for packet_index in range(
            position.keyframe_packet_index, position.packet_index + _LOOKAHEAD_PACKET_COUNT
        )
    }
    unrequested = FramePosition(-1, -1, 0, None)  # Marks frames decoded only as dependencies.
    with _open_video_stream(path) as stream:
        converter = _FrameConverter(stream)
        timed_frames = (
            TimedFrame(frame, positions_by_packet.get(frame.pts, unrequested))
            for frame in _decode_selected_packets(stream, required_packet_indices)
        )
        for timed_frame in deinterlace_frames(timed_frames):
            if timed_frame.frame and timed_frame.position is not unrequested:
                yield timed_frame.position, converter.convert_frame(timed_frame.frame)


def _decode_selected_packets(stream: Any, packet_indices: set[int]) -> Iterator[Any]:
    """Yield the frames of the packets at `packet_indices`, with the packet index as their `pts`."""
    import av

    packets = (packet for packet in stream.container.demux(stream) if packet.size)
    with suppress(av.FFmpegError):  # The file is truncated, which `read_frames` has reported.
        for packet_index, packet in enumerate(islice(packets, max(packet_indices, default=-1) + 1)):
            if packet_index in packet_indices:
                packet.pts = packet_index
                with suppress(av.FFmpegError):
                    yield from stream.decode(packet)
            elif packet_index - 1 in packet_indices:
                # Drain and reset the decoder at the end of each run of selected packets.
                yield from stream.decode(None)
                stream.cctx.flush_buffers()
    yield from stream.decode(None)


def read_video_metadata(path: Path) -> dict[str, str]:
    """Return the container's metadata tags."""
    with _open_video_stream(path) as stream:
        return dict(stream.container.metadata)


def estimate_frame_count(path: Path, fps: float) -> int:
    """Estimate from the header how many frames `read_frames` yields; 1 if that is unknown."""
    try:
        with _open_video_stream(path) as stream:
            sampled_fps = min(fps, stream.average_rate or fps)
            return math.ceil(get_stream_duration_s(stream) * sampled_fps) or 1
    except UnreadableVideoError:
        return 1


@contextmanager
def _open_video_stream(path: Path) -> Iterator[av.VideoStream]:
    """Yield the file's first video stream, and re-raise any error as `UnreadableVideoError`."""
    import av

    try:
        with av.open(f"file:{path}", container_options=_CONTAINER_OPTIONS) as container:
            if not container.streams.video or not container.streams.video[0].cctx:
                raise UnreadableVideoError("the file holds no video that can be decoded")
            stream = container.streams.video[0]
            if stream.cctx.width * stream.cctx.height > MAX_FRAME_PIXELS:
                raise UnreadableVideoError(_FRAME_SIZE_MESSAGE)
            stream.cctx.thread_type, stream.cctx.thread_count = "AUTO", get_thread_count()
            yield stream
    except UnreadableVideoError:
        raise
    except Exception as error:  # A corrupt header can have any value where a number is expected.
        cause = getattr(error, "strerror", None) or error
        raise UnreadableVideoError(f"not readable as a video ({cause})") from error


class _FrameConverter:
    """Converts the frames of a stream to upright sRGB images with square pixels."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._pixel_aspect_ratio = stream.sample_aspect_ratio or 1
        # The filter for the most recent frame format. A stream may change its format.
        self._srgb_filter_cache: dict[tuple[int, int, str, int], FilterGraph] = {}

    def convert_frame(self, frame: av.VideoFrame) -> ImagePyramid:
        matrix = frame.side_data.get("DISPLAYMATRIX")
        entries = np.frombuffer(bytes(matrix), np.int32).tolist() if matrix else [1, 0, 0, 0, 1]
        a, b, _, c, d = entries[:5]
        width = round(frame.width * self._pixel_aspect_ratio)
        if width * frame.height > MAX_FRAME_PIXELS:
            raise UnreadableVideoError(_FRAME_SIZE_MESSAGE)
        srgb_frame = self._convert_to_srgb(frame)
        pixels = srgb_frame.to_ndarray(format="rgb24", width=width, height=frame.height)
        return ImagePyramid.from_array(_apply_display_matrix(pixels, a, b, c, d))

    def _convert_to_srgb(self, frame: av.VideoFrame) -> av.VideoFrame:
        if not is_hdr_or_wide_gamut(frame.color_trc, frame.color_primaries):
            return frame
        frame_format = frame.width, frame.height, frame.format.name, frame.color_trc
        if frame_format not in self._srgb_filter_cache:
            self._srgb_filter_cache = {frame_format: create_srgb_filter(frame)}
        return self._srgb_filter_cache[frame_format].process_frame(frame)[0]


def _apply_display_matrix(pixels: Any, a: int, b: int, c: int, d: int) -> ImageArray:
    """Apply the transpose and flips nearest to the transform (x, y) -> (ax + cy, bx + dy)."""
    if abs(b) > abs(a):
        pixels = cv2.transpose(pixels)
        flip_x, flip_y = c < 0, b < 0
    else:
        flip_x, flip_y = a < 0, d < 0
    if flip_x or flip_y:
        flip_code = -1 if flip_x and flip_y else int(flip_x)
        pixels = cv2.flip(pixels, flip_code)
    return np.asarray(pixels, np.uint8)


@contextmanager
def open_video_writer(
    path: Path, size: tuple[int, int]
) -> Iterator[Callable[[float, ImageArray], None]]:
    """Yield a function `write_frame(time_s, pixels)` that appends a frame to an H.264 MP4 file.

    Args:
        path: The file to write atomically.
        size: Width and height of the frames. Each is rounded up to an even number, for YUV 4:2:0.
    """
    import av

    with (
        write_atomically(path) as temporary_path,
        av.open(f"file:{temporary_path}", "w", format="mp4") as container,
    ):
        stream = container.add_stream("libx264", options={"preset": "ultrafast", "crf": "26"})
        stream.cctx.width, stream.cctx.height = (length + length % 2 for length in size)
        stream.cctx.pix_fmt, stream.cctx.time_base = "yuv420p", _OUTPUT_TIME_BASE_S

        def write_frame(time_s: float, pixels: ImageArray) -> None:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(time_s / _OUTPUT_TIME_BASE_S), _OUTPUT_TIME_BASE_S
            container.mux(stream.encode(frame))

        yield write_frame
        container.mux(stream.encode())


def concatenate_videos(input_paths: Sequence[Path], output_path: Path) -> None:
    """Concatenate files that `open_video_writer` wrote, without re-encoding them."""
    import av

    with (
        write_atomically(output_path) as temporary_path,
        av.open(f"file:{temporary_path}", "w", format="mp4") as output_container,
    ):
        for input_path in input_paths:
            with av.open(f"file:{input_path}") as input_container:
                if not output_container.streams:
                    template = input_container.streams.video[0]
                    output_stream = output_container.add_stream_from_template(template)
                for packet in input_container.demux():
                    if packet.size:
                        packet.stream = output_stream
                        output_container.mux(packet)
