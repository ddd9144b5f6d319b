"""Reading the capture time from the metadata of an image or a video."""

from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from equinet.io.image_decoding import PILLOW_FORMATS
from equinet.io.video import is_video, read_video_metadata

_MIN_VALID_YEAR = 1990  # A camera clock that was never set starts in 1904, 1970 or 1980.
# Pillow decodes a whole PNG to read its EXIF tags.
_EXIF_FORMATS = [name for name in PILLOW_FORMATS if name != "PNG"]


def read_capture_time(path: Path) -> datetime | None:
    """Return the naive local time at which a file was recorded, or None if it has no valid one.

    The time of a video that stores only UTC is converted to this computer's time zone.
    """
    try:
        capture_time = _read_video_time(path) if is_video(path) else _read_exif_time(path)
    except Exception:  # The tag is missing, or the file is corrupt and its parser raised any error.
        return None
    if capture_time.year < _MIN_VALID_YEAR:
        return None
    return capture_time.replace(tzinfo=None, microsecond=0)


def _read_video_time(path: Path) -> datetime:
    tags = read_video_metadata(path)
    if local_time := tags.get("com.apple.quicktime.creationdate"):
        return datetime.fromisoformat(local_time)
    # A file that FFmpeg remuxed may contain the time twice, separated by a semicolon.
    return datetime.fromisoformat(tags["creation_time"].partition(";")[0]).astimezone()


def _read_exif_time(path: Path) -> datetime:
    with Image.open(path, formats=_EXIF_FORMATS) as image:
        tag = image.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
    return datetime.strptime(tag[:19], "%Y:%m:%d %H:%M:%S")
