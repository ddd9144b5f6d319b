"""JPEG encoding, and the directory that holds a report's images."""

from collections import Counter
from pathlib import Path

import cv2

from equinet.geometry.arrays import ImageArray
from equinet.io.discovery import OUTPUT_MARKER_FILE_NAME
from equinet.io.files import write_bytes

_JPEG_QUALITY = 85


def encode_jpeg(image: ImageArray) -> bytes:
    """Encode an RGB array of shape (height, width, 3) as JPEG."""
    bgr_image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    _, buffer = cv2.imencode(".jpg", bgr_image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return buffer.tobytes()


class ImageWriter:
    """Writes each image to its own file, so that a large page needs no memory and loads lazily.

    Args:
        directory: The target directory. It gets a marker file, which excludes it from the search
            for input images.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._name_counts: Counter[str] = Counter()
        write_bytes(directory / OUTPUT_MARKER_FILE_NAME, b"")

    def write_image(self, file_name: str, content: ImageArray | bytes) -> str:
        """Write encoded bytes, or an RGB array as JPEG, and return the file's URL."""
        encoded_image = content if isinstance(content, bytes) else encode_jpeg(content)
        write_bytes(self.directory / file_name, encoded_image)
        return self.get_url(file_name)

    def get_url(self, file_name: str) -> str:
        """Return the URL of `file_name`, relative to a page in the parent of `directory`."""
        return f"{self.directory.name}/{file_name}"

    def allocate_file_name(self, stem: str, suffix: str) -> str:
        """Reserve `<stem><suffix>`, or `<stem>_<n><suffix>` if that is in use, ignoring case."""
        file_name = f"{stem}{suffix}"
        requested_key = file_name.casefold()
        while self._name_counts[file_name.casefold()]:
            self._name_counts[requested_key] += 1
            file_name = f"{stem}_{self._name_counts[requested_key]}{suffix}"
        self._name_counts[file_name.casefold()] += 1
        return file_name
