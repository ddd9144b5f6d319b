import time
from datetime import datetime

import pytest
from PIL import ExifTags, Image

from equinet.io.capture_time import read_capture_time
from tests.clips import make_moving_frames, write_clip


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("2026:03:01 22:30:05", datetime(2026, 3, 1, 22, 30, 5)), ("0000:00:00 00:00:00", None)],
)
def test_image_time_is_read_from_exif(tmp_path, tag, expected):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = tag
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert read_capture_time(tmp_path / "a.jpg") == expected


@pytest.fixture
def utc_plus_2_timezone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("utc_plus_2_timezone")
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"creation_time": "2026-03-01T23:00:00Z"}, datetime(2026, 3, 2, 1)),
        (
            {"com.apple.quicktime.creationdate": "2026-03-01T18:00:00-0500"},
            datetime(2026, 3, 1, 18),
        ),
        ({"creation_time": "1970-01-01T00:10:00Z"}, None),
        ({}, None),
    ],
)
def test_video_time_is_local(tmp_path, tags, expected):
    path = write_clip(tmp_path / "a.mp4", make_moving_frames(2), tags=tags)
    assert read_capture_time(path) == expected
