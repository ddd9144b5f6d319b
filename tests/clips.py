"""Writing test videos of synthetic heads or of a moving noise texture."""

from fractions import Fraction

import av
import numpy as np

from equinet.anatomy.pose import Pose
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.data.synthetic.dataset import render_random_head
from equinet.data.synthetic.rendering import sample_coat_color

NOISE_TEXTURE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
_TS_PACKET_BYTES = 188
_TS_VIDEO_CONTINUATION_ID = b"\x01\x00"  # Packet ID 0x100, without the start-of-frame flag.


def render_head_image(pose=Pose.PROFILE_LEFT, seed=3, **grades):
    """Render a synthetic head. Its appearance and position depend on `seed`, not on `grades`."""
    rng = np.random.default_rng(seed)
    grades = dict.fromkeys(Scale.load("utrecht").item_names, 0) | grades
    return render_random_head(
        pose, grades, False, sample_coat_color(False, rng), Scheme.load("face28"), rng
    )[0]


def write_clip(path, frames, times_s=None, rotation=0, tags=None):
    """Write `frames` as H.264 and return `path`.

    Args:
        times_s: The time of each frame. The default is 10 frames per second.
        rotation: Degrees of rotation to store as display metadata, as phones do.
        tags: Additional container metadata.
    """
    options = {"movflags": "faststart+use_metadata_tags"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream("libx264", 10, options={"crf": "14", "g": "5"})
        stream.cctx.height, stream.cctx.width = np.rot90(frames[0], -rotation // 90).shape[:2]
        stream.cctx.time_base = Fraction(1, 1000)
        stream.set_display_rotation(rotation)
        container.metadata["title"] = stream.metadata["title"] = "Zoe in the stable"
        container.metadata.update(tags or {})
        for time_s, pixels in zip(times_s or np.arange(len(frames)) / 10, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.rot90(pixels, -rotation // 90).copy(), "rgb24")
            frame.pts, frame.time_base = round(1000 * time_s), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_moving_frames(frame_count):
    """Return frames in which `NOISE_TEXTURE` moves one pixel to the right per frame."""
    return [np.roll(NOISE_TEXTURE, shift, 1) for shift in range(frame_count)]


def write_stream(
    path,
    frames,
    codec="libx264",
    options=None,
    configure_stream=None,
    audio_duration_s=0,
    frame_pts=None,
):
    """Write `frames` at 25 frames per second and return `path`.

    Args:
        options: Encoder options.
        configure_stream: Called with the video stream before the first frame is encoded.
        audio_duration_s: The duration of a silent WMA stream to add, or 0 for none.
        frame_pts: The timestamp of each frame, in units of 1/25 s. The default is consecutive.
    """
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options={"g": "10"} | (options or {}))
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        if audio_duration_s:
            audio_stream = container.add_stream("wmav2", 8000, layout="mono", bit_rate=24000)
        if configure_stream:
            configure_stream(stream)
        for pts, pixels in zip(frame_pts or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = pts, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio_duration_s:
            samples = np.zeros((1, int(8000 * audio_duration_s)), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio_stream.encode(silence), *audio_stream.encode()])
    return path


def write_concatenated_stream(directory):
    """Write two copies of a 30-frame transport stream to one file, so its timestamps restart."""
    path = write_stream(directory / "joined.mts", make_moving_frames(30))
    path.write_bytes(2 * path.read_bytes())
    return path


def write_stream_with_lost_packet(directory):
    """Write a 60-frame transport stream that lacks one packet from the middle of a frame."""
    path = write_stream(directory / "lost.ts", make_moving_frames(60), options={"crf": "5"})
    content = path.read_bytes()
    continuation_offsets = [
        offset
        for offset in range(0, len(content), _TS_PACKET_BYTES)
        if content[offset + 1 : offset + 3] == _TS_VIDEO_CONTINUATION_ID
    ]
    lost_offset = continuation_offsets[len(continuation_offsets) // 4]
    path.write_bytes(content[:lost_offset] + content[lost_offset + _TS_PACKET_BYTES :])
    return path
