"""Assign one `clip_id` to all frames of a video, which keeps them on one side of a split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from equinet.annotations.deeplabcut import get_video_name
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.sheets.columns import CLIP_ID_COLUMN
from equinet.io.table import normalize_header


def assign_clip_ids(
    annotations: Sequence[HeadAnnotation],
    rename_map: Mapping[str, str],
    diagnostics: ImportDiagnostics,
) -> None:
    """Set the empty `clip_id` cells of video frames, in place.

    A frame gets the first `clip_id` that the user set in its video, or else the video's name.

    Args:
        annotations: The rows to write, with absolute image paths and native column names.
        rename_map: The `--rename` options, which may rename or drop the column.
        diagnostics: Receives a note that lists the assigned ids.
    """
    column = rename_map.get(CLIP_ID_COLUMN, CLIP_ID_COLUMN)
    if not column:
        return
    column = _find_column_spelling(annotations, column)
    for video_name, frames in _group_by_video(annotations).items():
        user_clip_ids = (frame.cells[column] for frame in frames if frame.cells.get(column))
        clip_id = next(user_clip_ids, video_name)
        for frame in frames:
            if not frame.cells.get(column):
                frame.cells = frame.cells | {column: clip_id}
                diagnostics.add_note(
                    f"The frames of each video share a `{column}`; if they are unrelated photos, "
                    f"give --rename {CLIP_ID_COLUMN}=",
                    clip_id,
                )


def _find_column_spelling(annotations: Sequence[HeadAnnotation], column: str) -> str:
    """Return the user's spelling of `column`, if any, so that the sheet does not get it twice."""
    cell_names = dict.fromkeys(name for annotation in annotations for name in annotation.cells)
    spellings = (name for name in cell_names if normalize_header(name) == normalize_header(column))
    return next(spellings, column)


def _group_by_video(annotations: Sequence[HeadAnnotation]) -> dict[str, list[HeadAnnotation]]:
    # A score row that matches no head has no `video_name`, but other rows of its image do.
    video_names = {
        annotation.image_path: annotation.video_name
        for annotation in annotations
        if annotation.video_name
    }
    frames_by_video = defaultdict(list)
    for annotation in annotations:
        image_path = annotation.image_path
        if video_name := video_names.get(image_path) or get_video_name(Path(image_path)):
            frames_by_video[video_name].append(annotation)
    return frames_by_video
