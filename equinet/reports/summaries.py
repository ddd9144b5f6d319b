"""Summary tables and sentences for predictions, timelines and moments."""

from collections import Counter
from collections.abc import Mapping, Sequence

from equinet.anatomy.scale import Scale
from equinet.reports.tables import Table
from equinet.reports.timeline import format_duration, format_time_range
from equinet.results.head_prediction import HeadPrediction
from equinet.results.moments import Moment
from equinet.results.prediction import Prediction
from equinet.video.recordings import FileSummary, find_most_common_reason
from equinet.video.timeline import Timeline


def build_image_table(predictions_by_name: Mapping[str, Prediction], scale: Scale) -> Table:
    """Build a table with the grades of each head, and the status of each image without one."""
    rows = []
    for file_name, prediction in predictions_by_name.items():
        for head_index, head in enumerate(prediction.heads):
            rows.append([file_name, str(head_index), head.pose, *_format_grade_cells(head)])
        if not prediction.heads:
            empty_cells = [""] * (len(scale.items) + 1)
            rows.append([file_name, "", prediction.status, *empty_cells])
    header = ["photo", "head", "pose", *scale.item_names, "total"]
    return _build_compact_table("", header, rows)


def summarize_graded_inputs(
    files: Sequence[FileSummary], image_heads: Sequence[HeadPrediction]
) -> str:
    """Describe how many heads, images and videos were graded.

    Args:
        files: A summary of each input file.
        image_heads: The heads in still images, excluding those in videos.
    """
    images = [file for file in files if not file.is_video]
    videos = [file for file in files if file.is_video]
    clauses = []
    if images:
        head_count = _format_count(sum(head.is_graded for head in image_heads), "head")
        clauses.append(f"{head_count} in {_format_graded_count(images, 'photo')}")
    if videos:
        duration = format_duration(sum(video.duration_s for video in videos))
        clauses.append(f"{_format_graded_count(videos, 'video')} ({duration})")
    summary = f"Graded {', and '.join(clauses)}."
    if frame_count := sum(video.coverage.image_count for video in videos):
        graded_fraction = sum(video.coverage.graded_count for video in videos) / frame_count
        summary += f" A head could be read in {graded_fraction:.0%} of the frames."
    return summary


def _format_graded_count(files: Sequence[FileSummary], noun: str) -> str:
    graded_count = sum(not file.ungraded_reason for file in files)
    return f"{graded_count:,} of {_format_count(len(files), noun)}"


def _format_count(count: int, noun: str) -> str:
    plural_suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural_suffix}"


def build_grade_count_table(heads: Sequence[HeadPrediction], scale: Scale) -> Table:
    """Build a table of head counts per item and grade. It has no rows if no head was graded."""
    grade_levels = range(scale.max_grade + 1)
    rows = []
    if any(head.is_graded for head in heads):
        grades_per_head = [head.grades for head in heads]
        for item in scale.items:
            grade_counts = Counter(grades[item.name] for grades in grades_per_head)
            withheld_reasons = [
                head.head.withheld_reasons[item.name]
                for head, grades in zip(heads, grades_per_head, strict=True)
                if grades[item.name] is None
            ]
            reason = find_most_common_reason(withheld_reasons) if withheld_reasons else ""
            count_cells = [str(grade_counts[grade]) for grade in [*grade_levels, None]]
            rows.append([item.title, *count_cells, reason])
    grade_columns = [f"grade {grade}" for grade in grade_levels]
    header = ["item", *grade_columns, "not graded", "most often because"]
    return Table("Heads in the photos, by grade", header, rows)


def summarize_timeline(timeline: Timeline) -> str:
    """Describe the time range of `timeline` and how many of its images or frames were graded."""
    if not timeline.bins:
        return "none of its files has a place in time"
    time_range = format_time_range(timeline, timeline.bins[0].start_s, timeline.bins[-1].end_s)
    if not timeline.is_dated:
        time_range += " of video"
    graded_count, image_count = timeline.coverage.graded_count, timeline.coverage.image_count
    if timeline.has_video:
        return f"{time_range}; readable in {graded_count / image_count:.0%} of the frames"
    return f"{time_range}; graded in {graded_count} of {_format_count(image_count, 'photo')}"


def build_gap_table(timeline: Timeline) -> Table:
    """Build a table with the time range, duration and reason of each interval without a score."""
    rows = [
        [format_time_range(timeline, start_s, end_s), format_duration(end_s - start_s), reason]
        for start_s, end_s, reason in timeline.iter_gaps()
    ]
    return Table("Gaps", ["when", "length", "why"], rows)


def build_timeline_table(timelines: Sequence[Timeline], scale: Scale) -> Table:
    """Build a table with one row for each timeline that includes video."""
    rows = [
        [
            timeline.name,
            format_duration(sum(recording.file.duration_s for recording in timeline.start_times_s)),
            f"{timeline.coverage.graded_count / timeline.coverage.image_count:.0%}",
            *(_format_mean_and_peak(timeline, item_name) for item_name in scale.item_names),
        ]
        for timeline in timelines
        if timeline.has_video
    ]
    header = ["animal or video", "length", "readable", *scale.item_names]
    note = "Each item's mean score and, in brackets, its highest grade."
    return Table("Timelines", header, rows, note)


def _format_mean_and_peak(timeline: Timeline, item_name: str) -> str:
    item_bins = [b.item_bins[item_name] for b in timeline.bins if item_name in b.item_bins]
    if not item_bins:
        return "-"
    score_sum = sum(item_bin.score_sum for item_bin in item_bins)
    sample_count = sum(item_bin.grade_counts.total() for item_bin in item_bins)
    peak_grade = max(item_bin.peak_grade_and_score[0] for item_bin in item_bins)
    return f"{score_sum / sample_count:.2f} ({peak_grade})"


def build_moment_table(moments: Sequence[Moment], scale: Scale) -> Table:
    """Build a table with the combined grades of each moment."""
    rows = [
        [
            moment.records[0].animal_id or "",
            moment.records[0].moment_id or "",
            moment.taken_at,
            *_format_grade_cells(moment.head_prediction),
        ]
        for moment in moments
    ]
    header = ["animal", "moment", "taken at", *scale.item_names, "total"]
    return _build_compact_table("Moments", header, rows)


def _format_grade_cells(head: HeadPrediction) -> list[str]:
    """Return one cell per item, followed by the total."""
    grade_cells = ["-" if grade is None else str(grade) for grade in head.grades.values()]
    total_cell = "" if head.total is None else f"{head.total}/{head.total_max}"
    return [*grade_cells, total_cell]


def _build_compact_table(title: str, header: list[str], rows: list[list[str]]) -> Table:
    """Build a table without the columns that are empty in every row."""
    column_indices = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return Table(
        title,
        [header[index] for index in column_indices],
        [[row[index] for index in column_indices] for row in rows],
    )
