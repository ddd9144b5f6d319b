"""The annotated images and videos that `--overlays` writes."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from equinet.geometry.arrays import ImageArray
from equinet.io.image import ImagePyramid
from equinet.io.image_source import ImageSource
from equinet.io.video import concatenate_videos, open_video_writer
from equinet.reports.images import ImageWriter
from equinet.results.prediction import Prediction
from equinet.visualization.overlay import draw_predictions

_MAX_VIDEO_SIZE_PX = 1280
_MIN_SEGMENT_FRAMES = 32  # Each segment starts with a keyframe, which is large.
_MAX_STEM_BYTES = 240  # Leaves room for a counter and a suffix in a 255-byte file name.


@dataclass
class _SegmentedVideo:
    """An overlay video in progress. Its closed segments stay valid if the process is killed."""

    source_path: str
    output_path: Path
    segment_directory: Path
    frame_size: tuple[int, int]  # (width, height) in pixels
    frame_count: int = 0


class OverlayWriter(ExitStack):
    """Draws predictions on their images and video frames, and writes the results.

    Exiting the context without `finalize_video` drops only the frames added since the last
    successful `flush_segment`.

    Args:
        output_directory: Receives the overlay files.
        temporary_directory: Holds video segments until they are concatenated.
    """

    def __init__(self, output_directory: Path, temporary_directory: Path) -> None:
        super().__init__()
        self._image_writer = ImageWriter(output_directory)
        self._temporary_directory = temporary_directory
        self._video: _SegmentedVideo | None = None
        self._write_frame: Callable[[float, ImageArray], None] | None = None
        self._segment_frame_count = 0

    def add_prediction(self, prediction: Prediction, image: ImagePyramid | None) -> None:
        """Write the overlay of one image or frame.

        Args:
            prediction: The next prediction, in input order.
            image: The decoded image, or None if an interrupted run already wrote its overlay.
        """
        if self._video and self._video.source_path != prediction.image:
            self.finalize_video()
        if not prediction.source:
            return
        if prediction.time_s is None:
            file_name = self._allocate_file_name(prediction.image, ".jpg")
            if image:
                self._image_writer.write_image(file_name, draw_predictions(image, prediction.heads))
            return
        if not self._video:
            self._video = self._create_video(prediction.image, prediction.source)
        if image:
            if not self._write_frame:
                self._write_frame = self._open_segment(self._video)
            frame = draw_predictions(image, prediction.heads, _MAX_VIDEO_SIZE_PX)
            self._write_frame(prediction.time_s, frame)
            self._segment_frame_count += 1
        self._video.frame_count += 1

    def flush_segment(self) -> bool:
        """Close the open segment, unless it has fewer than `_MIN_SEGMENT_FRAMES` frames.

        Returns:
            Whether every overlay added so far is on disk.
        """
        if self._write_frame and self._segment_frame_count < _MIN_SEGMENT_FRAMES:
            return False
        self.close()
        self._write_frame = None
        self._segment_frame_count = 0
        return True

    def finalize_video(self) -> None:
        """Concatenate the segments of the current video, and delete them."""
        self.close()
        if video := self._video:
            if not video.output_path.exists():  # An interrupted run may have written it.
                concatenate_videos(sorted(video.segment_directory.iterdir()), video.output_path)
            shutil.rmtree(video.segment_directory, ignore_errors=True)
        self._video = None
        self._write_frame = None

    def _create_video(self, source_path: str, source: ImageSource) -> _SegmentedVideo:
        file_name = self._allocate_file_name(source_path, ".mp4")
        blank_frame = draw_predictions(source.create_blank_image(), (), _MAX_VIDEO_SIZE_PX)
        height, width, _ = blank_frame.shape
        return _SegmentedVideo(
            source_path=source_path,
            output_path=self._image_writer.directory / file_name,
            segment_directory=self._temporary_directory / file_name,
            frame_size=(width, height),
        )

    def _open_segment(self, video: _SegmentedVideo) -> Callable[[float, ImageArray], None]:
        # Segments are named by their first frame's index, so that they sort in playback order.
        segment_path = video.segment_directory / f"{video.frame_count:09}.mp4"
        return self.enter_context(open_video_writer(segment_path, video.frame_size))

    def _allocate_file_name(self, source_path: str, suffix: str) -> str:
        stem = Path(source_path).stem
        while len(os.fsencode(stem)) > _MAX_STEM_BYTES:
            stem = stem[:-1]
        return self._image_writer.allocate_file_name(stem, suffix)
