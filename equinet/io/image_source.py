"""A reloadable reference to an image or video frame, so that results need not store pixels."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from equinet.errors import EquinetError
from equinet.io.image import ImagePyramid
from equinet.io.video import DEFAULT_FPS, read_frames
from equinet.io.video_decoding import FramePosition

_MAX_THUMBNAIL_SIZE_PX = 1024


@dataclass(frozen=True)
class ImageSource:
    """The information needed to load an image again.

    Attributes:
        size: Width and height of the original image.
        content: The path of the file or, for an in-memory image, the bytes of a JPEG thumbnail.
        position: The frame, if `content` is the path of a video.
    """

    size: tuple[int, int]
    content: Path | bytes = field(repr=False)
    position: FramePosition | None = None

    @classmethod
    def from_image(cls, image: ImagePyramid) -> ImageSource:
        """Store an in-memory image as a JPEG thumbnail.

        A reference to the array is not kept: the caller may overwrite it, or pass thousands.
        """
        scale = min(_MAX_THUMBNAIL_SIZE_PX / max(image.size), 1)
        # Area interpolation would alias less, but adds a third to the prediction time.
        pixels = cv2.resize(image.pixels, None, fx=scale, fy=scale)
        # OpenCV treats the RGB channels as BGR, but decoding returns them in the same order.
        _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])
        return cls(image.size, jpeg.tobytes())

    def load_image(self) -> ImagePyramid:
        """Decode the image.

        Raises:
            EquinetError: If the file is no longer readable, or its image size has changed.
        """
        if isinstance(self.content, bytes):
            pixels = cv2.imdecode(np.frombuffer(self.content, np.uint8), cv2.IMREAD_COLOR)
            return ImagePyramid.from_resized_array(np.asarray(pixels, np.uint8), self.size)
        try:
            if self.position is None:
                image = ImagePyramid.from_file(self.content)
            else:
                with closing(read_frames(self.content, DEFAULT_FPS, self.position)) as frames:
                    image = next(frames).image
        except EquinetError as error:
            raise EquinetError(f"{self.content} can no longer be read: {error}") from error
        if image.size != self.size:
            raise EquinetError(f"{self.content} has changed since it was graded")
        return image

    def create_blank_image(self) -> ImagePyramid:
        """Return a black image of the same size, without reading `content`."""
        return ImagePyramid.from_resized_array(np.zeros((1, 1, 3), np.uint8), self.size)
