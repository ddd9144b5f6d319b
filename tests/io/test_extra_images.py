import json

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from equinet import Pipeline
from equinet.io.extra_images import describe_extra_images
from equinet.io.video import read_frames
from equinet.reports.predictions import MAX_TERMINAL_IMAGE_COUNT
from tests.clips import NOISE_TEXTURE
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command

PAGES_NOTE = "only 1 of its 3 pages or frames is read"
STREAMS_NOTE = "only the first of its 2 video streams is read"


def write_pages(path, page_count=3, **options):
    pages = [Image.new("RGB", (64, 48), (80 * index, 0, 0)) for index in range(page_count)]
    pages[0].save(path, save_all=True, append_images=pages[1:], **options)
    return path


def write_two_streams(path, second_is_cover=False):
    with av.open(str(path), "w") as container:
        streams = [
            container.add_stream(codec, 5)
            for codec in ("libx264", "png" if second_is_cover else "libx264")
        ]
        for stream in streams:
            stream.cctx.height, stream.cctx.width = NOISE_TEXTURE.shape[:2]
        if second_is_cover:
            streams[1].cctx.pix_fmt = "rgb24"
            streams[1].disposition = av.stream.Disposition.attached_pic
        for stream, frame_count in zip(streams, (3, 1), strict=True):
            for index in range(frame_count):
                frame = av.VideoFrame.from_ndarray(np.roll(NOISE_TEXTURE, index, 1), "rgb24")
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline.load(FORMAT_1_DIRECTORY, "cpu")


@pytest.mark.parametrize("suffix", ["tif", "png", "webp", "avif", "heic"])
@pytest.mark.parametrize(("page_count", "expected_note"), [(1, ""), (3, PAGES_NOTE)])
def test_images_are_counted(tmp_path, suffix, page_count, expected_note):
    assert describe_extra_images(write_pages(tmp_path / f"a.{suffix}", page_count)) == expected_note


def test_jpeg_preview_is_not_counted(tmp_path):
    with Image.open(write_pages(tmp_path / "a.jpg", format="MPO")) as image:
        assert image.n_frames == 3
        assert describe_extra_images(image) == ""


def test_unreadable_file_has_no_note(tmp_path):
    (tmp_path / "a.tif").write_bytes(b"II*\0")
    assert describe_extra_images(tmp_path / "a.tif") == ""


def test_video_streams_are_counted_on_first_frame(tmp_path):
    frames = read_frames(write_two_streams(tmp_path / "a.mkv"), 5)
    assert [frame.gap_note for frame in frames] == [STREAMS_NOTE, "", ""]


def test_cover_art_is_not_counted(tmp_path):
    path = write_two_streams(tmp_path / "a.mp4", second_is_cover=True)
    with av.open(str(path)) as container:
        assert len(container.streams.video) == 2
    assert [frame.gap_note for frame in read_frames(path, 5)] == ["", "", ""]


def test_pipeline_notes_and_logs_unread_content(pipeline, tmp_path, caplog):
    paths = [write_pages(tmp_path / "a.tif"), write_two_streams(tmp_path / "a.mkv")]
    predictions = pipeline.predict(paths)
    assert [prediction.note for prediction in predictions] == [PAGES_NOTE, STREAMS_NOTE, "", ""]
    assert caplog.messages == [f"{paths[0]}: {PAGES_NOTE}", f"{paths[1]}: {STREAMS_NOTE}"]


def test_pipeline_logs_animated_pillow_image_once(pipeline, tmp_path, caplog):
    with Image.open(write_pages(tmp_path / "a.gif")) as image:
        assert len(pipeline.predict(ImageSequence.Iterator(image))) == 3
    assert caplog.messages == [f"image 0: {PAGES_NOTE}"]


def test_check_counts_multi_image_files(tmp_path, capsys):
    path = write_pages(tmp_path / "a.tif")
    (tmp_path / "labels.csv").write_text("image,animal_id\na.tif,Bella\n")
    run_command("check", tmp_path, "--json")
    notes = json.loads(capsys.readouterr().out)["notes"]
    assert f"1 file holds several images: {path} ({PAGES_NOTE})." in " ".join(notes)


def test_predict_counts_multi_image_files_in_large_batch(tmp_path, capsys):
    for index in range(MAX_TERMINAL_IMAGE_COUNT + 1):
        write_pages(tmp_path / f"{index}.tif")
    run_command(
        "predict", tmp_path, "--device cpu --model", FORMAT_1_DIRECTORY, "--out", tmp_path / "out"
    )
    assert f"{MAX_TERMINAL_IMAGE_COUNT + 1} files hold several images" in capsys.readouterr().out
    assert all(PAGES_NOTE in row["note"] for row in read_csv_rows(tmp_path / "out/predictions.csv"))
