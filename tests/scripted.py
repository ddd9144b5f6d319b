"""Run `equinet predict` with scripted heads in place of a model's. File I/O is not mocked."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from equinet import Pipeline
from equinet.anatomy.withheld_reason import WithheldKind, WithheldReason
from equinet.io.image import ImagePyramid
from equinet.io.image_source import ImageSource
from equinet.io.video import is_video, read_frames
from equinet.results.prediction import PipelineResult, Prediction
from tests.clips import render_head_image, write_clip
from tests.support import FORMAT_1_DIRECTORY, run_command, write_csv_rows


def make_head_prediction(track=0, x_offset=0, withheld_reason="", **grades):
    """Return a head whose scores equal its `grades`, which default to 0.

    Args:
        track: The track ID.
        x_offset: The horizontal shift of the box, in pixels.
        withheld_reason: If set, every item is withheld with this sentence.
        grades: The grade of each item, by name.
    """
    template = _predict_template_head()
    item_names = template.model_directory.scale.item_names
    values = np.array([grades.get(name, 0) for name in item_names], float)
    head = replace(
        template.head,
        box=template.box + np.array([x_offset, 0, x_offset, 0]),
        grades=values,
        scores=values,
        grade_conf=np.full(len(item_names), 0.8),
        withheld_reasons={},
    )
    prediction = replace(template, head=head, track=track)
    if not withheld_reason:
        return prediction
    reason = WithheldReason(WithheldKind.STORED_EXPLANATION, {"explanation": withheld_reason})
    return prediction.withhold_items(dict.fromkeys(item_names, reason))


def make_sheet_row(image, animal_id="", taken_at="", **cells):
    """Return a row for `run_scripted_prediction`."""
    return {"image": image, "animal_id": animal_id, "taken_at": taken_at, **cells}


def get_frame_gray_level(frame_index):
    """Return the gray level that fills a scripted video's frame, and so identifies it."""
    return 20 + 4 * (frame_index % 55)


def run_scripted_prediction(directory, script, rows=None, fps=5, options="--report"):
    """Write the inputs, run `equinet predict` on them, and return its output directory.

    Args:
        directory: Where the inputs and the output directory are created.
        script: By file name, a photo's list of heads, or a video's list of such lists.
        rows: If set, the input is a sheet with these rows.
        fps: The frame rate of the videos, and `--fps`.
        options: Further command-line options.
    """
    _write_input_files(directory, script, fps)
    if rows:
        empty_row = dict.fromkeys((column for row in rows for column in row), "")
        inputs = [write_csv_rows(directory / "sheet.csv", [empty_row | row for row in rows])]
    else:
        inputs = [directory / name for name in script]

    def iter_results(pipeline, paths, *_):
        for path in paths:
            heads = script[Path(path).relative_to(directory).as_posix()]
            yield from _iter_file_results(path, heads, fps, pipeline.model_directory)

    output_directory = directory / "out"
    arguments = ["--model", FORMAT_1_DIRECTORY, "--fps", fps, "--out", output_directory]
    with patch.object(Pipeline, "iter_results", iter_results):
        run_command("predict", inputs, arguments, options)
    return output_directory


@cache
def _predict_template_head():
    return Pipeline.load(FORMAT_1_DIRECTORY).predict(render_head_image())[0].heads[0]


def _write_input_files(directory, script, fps):
    for name, heads in script.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_video(path):
            indices = range(len(heads))
            frames = [np.full((48, 64, 3), get_frame_gray_level(i), np.uint8) for i in indices]
            write_clip(path, frames, [index / fps for index in indices])
        elif not path.exists():
            Image.new("RGB", (64, 48), "grey").save(path)


def _iter_file_results(path, scripted_heads, fps, model_directory):
    if is_video(path):
        frames = [(frame.image, frame.position, frame.time_s) for frame in read_frames(path, fps)]
        heads_by_frame = scripted_heads
    else:
        frames = [(ImagePyramid.from_file(path), None, None)]
        heads_by_frame = [[replace(head, track=None) for head in scripted_heads]]
    for (image, position, time_s), heads in zip(frames, heads_by_frame, strict=True):
        source = ImageSource(image.size, path, position)
        prediction = Prediction.from_heads(str(path), tuple(heads), model_directory, source, time_s)
        yield PipelineResult(prediction, image)
