"""Measure the detection rate and the frame-to-frame grade stability of each clip in a directory."""

from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from equinet.io.discovery import find_images
from equinet.io.video import DEFAULT_FPS, VIDEO_SUFFIXES
from equinet.pipeline.pipeline import Pipeline
from equinet.reports.tables import Table
from equinet.results.prediction import Prediction
from equinet.storage.model_directory import STARTER


def count_frame_outcomes(predictions: Iterable[Prediction]) -> Counter[str]:
    """Count the frames and grade changes of one clip.

    Returns:
        The counts `frames`, `frames_with_head`, `frames_with_grade`, `grade_pairs` and
        `changed_pairs`. A pair is one item of one track that is graded in two consecutive frames.
    """
    counts = Counter[str]()
    previous_grades: dict[tuple[int | None, str], int] = {}
    for prediction in predictions:
        if not prediction.source:
            continue
        grades = {
            (head.track, item_name): grade
            for head in prediction.heads
            for item_name, grade in head.grades.items()
            if grade is not None
        }
        paired_keys = grades.keys() & previous_grades.keys()
        counts.update(
            frames=1,
            frames_with_head=1 if prediction.heads else 0,
            frames_with_grade=1 if grades else 0,
            grade_pairs=len(paired_keys),
            changed_pairs=sum(grades[key] != previous_grades[key] for key in paired_keys),
        )
        previous_grades = grades
    return counts


def _format_rate(count: int, total: int) -> str:
    return f"{count / total:.1%} of {total}" if total else "-"


def _format_row(clip_name: str, counts: Counter[str]) -> list[str]:
    return [
        clip_name,
        _format_rate(counts["frames_with_head"], counts["frames"]),
        _format_rate(counts["frames_with_grade"], counts["frames"]),
        _format_rate(counts["changed_pairs"], counts["grade_pairs"]),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("video_directory", type=Path, help="directory of videos")
    parser.add_argument("--model", default=STARTER)
    parser.add_argument("--fps", type=float, default=DEFAULT_FPS)
    arguments = parser.parse_args()

    pipeline = Pipeline.load(arguments.model)
    rows = []
    total_counts = Counter[str]()
    for clip_path in find_images(arguments.video_directory, VIDEO_SUFFIXES):
        predictions = (prediction for prediction, _ in pipeline.stream(clip_path, arguments.fps))
        counts = count_frame_outcomes(predictions)
        rows.append(_format_row(str(clip_path.relative_to(arguments.video_directory)), counts))
        total_counts += counts
    rows.append(_format_row("all", total_counts))
    header = ["clip", "frames with a head", "frames with a grade", "grades unlike the frame before"]
    print(Table("", header, rows).to_markdown())


if __name__ == "__main__":
    main()
