"""The HTML report that `equinet predict --report` writes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

from equinet.annotations.records import Stage
from equinet.data.inputs import PredictionInputs
from equinet.io.image import ImagePyramid
from equinet.io.skipped import format_list
from equinet.reports.model_card import build_calibration_table
from equinet.reports.ownership import RecordMatcher, find_unmatched_records
from equinet.reports.pages import write_page
from equinet.reports.summaries import (
    build_gap_table,
    build_grade_count_table,
    build_moment_table,
    summarize_graded_inputs,
    summarize_timeline,
)
from equinet.reports.timeline import TimelinePlot, format_duration, format_elapsed_time
from equinet.reports.video_frames import HeadCard, ReportGallery
from equinet.results.moments import Moment
from equinet.results.prediction import Prediction
from equinet.storage.model_directory import STARTER, STARTER_DIRECTORY, ModelDirectory
from equinet.video.recordings import FileSummary
from equinet.video.timeline import Timeline

_MAX_TOP_CARDS = 6
_NO_SCORER_NOTE = "This model has no scorer, and gives no grades."


class PredictionPage:
    """Collects predictions for report.html. Their images are written at once, not kept in memory.

    Args:
        model: The model that makes the predictions.
        inputs: The run's input files and sheet records.
        output_directory: Receives the page and its images.
        start_date: The date on which the run started.
    """

    def __init__(
        self,
        model: ModelDirectory,
        inputs: PredictionInputs,
        output_directory: Path,
        start_date: date,
    ) -> None:
        self._model = model
        self._inputs = inputs
        self._page_path = output_directory / "report.html"
        self._start_date = start_date
        self._gallery = ReportGallery(model, output_directory / "pictures")
        self._unmatched_reason_by_path: dict[str, str] = {}

    def add_image_prediction(
        self,
        prediction: Prediction,
        image: ImagePyramid | None,
        file_summary: FileSummary,
        matcher: RecordMatcher,
    ) -> None:
        """Add a card for each head of a still image.

        Args:
            prediction: The image's prediction.
            image: The decoded image, or None if an interrupted run already wrote its crops.
            file_summary: The image's summary, which already includes `prediction`.
            matcher: Supplies each head's record, and so its `animal_id`.
        """
        if not prediction.source:
            return
        matched_records = matcher.match_records(prediction)
        titles = [
            _join_title(
                file_summary.name,
                f"head {head_index}" if len(matched_records) > 1 else None,
                record.animal_id if record else None,
            )
            for head_index, record in enumerate(matched_records)
        ]
        records = self._inputs.records_by_file.get(file_summary.path, [])
        unmatched_records = find_unmatched_records(records, matched_records)
        if unmatched_records and prediction.heads:
            reason = matcher.describe_unmatched_record(prediction, unmatched_records[0])
            self._unmatched_reason_by_path[prediction.image] = reason
        has_failure = bool(unmatched_records or file_summary.ungraded_reason)
        self._gallery.add_image_prediction(prediction, image, titles, write_full_image=has_failure)

    def write_report(
        self,
        files: Sequence[FileSummary],
        timelines: Sequence[Timeline],
        moments: Sequence[Moment],
        warnings: Sequence[str],
    ) -> None:
        """Extract the video frames that the page shows, and write report.html.

        Args:
            files: A summary of each input file.
            timelines: One per animal or video.
            moments: The combined grades of images that share a `moment_id`.
            warnings: Messages to list with the failures, at the top of the page.
        """
        model, gallery = self._model, self._gallery
        has_scorer = model.has_stage(Stage.PAIN)
        # The summary counts only heads in still images, so read them before frames add cards.
        image_heads = [card.head_prediction for card in gallery.cards]
        thresholds = [calibration.thresholds for calibration in model.item_calibrations.values()]
        plots = [
            TimelinePlot(timeline, model.scale.items, thresholds)
            for timeline in timelines
            if _should_plot(timeline)
        ]
        self._extract_frames(plots)
        self._assign_video_thumbnails(plots)
        input_names = [path.resolve().name for path in self._inputs.input_paths]
        write_page(
            self._page_path,
            "predictions.html",
            title=f"Grades for {format_list(input_names)}",
            notes=[],
            model_name=_get_model_name(model.path),
            start_date=self._start_date,
            summary=summarize_graded_inputs(files, image_heads),
            label_source_note=model.describe_label_sources() if has_scorer else _NO_SCORER_NOTE,
            files_by_failure=self._group_files_by_failure(files, timelines),
            input_warnings=[
                *(f"{file.name}: {file.error_summary}" for file in files if _is_partial(file)),
                *self._inputs.skipped.format_notes(),
                *warnings,
            ],
            top_cards=_select_top_cards(gallery.cards),
            plots=[p for p in plots if p.timeline.animal_id or p.timeline.coverage.graded_count],
            tables=[
                build_grade_count_table(image_heads, model.scale),
                build_moment_table(moments, model.scale),
            ],
            gallery=gallery,
            scale=model.scale,
            target=model.target_calibration.target if model.target_calibration else None,
            unseen_grades=model.find_unseen_grades(),
            model_warnings=model.list_warnings(),
            calibration_table=build_calibration_table(model) if has_scorer else None,
            # Functions that the templates call.
            format_list=format_list,
            format_duration=format_duration,
            format_elapsed_time=format_elapsed_time,
            build_gap_table=build_gap_table,
            summarize_timeline=summarize_timeline,
        )

    def _extract_frames(self, plots: Sequence[TimelinePlot]) -> None:
        """Write a preview of every plotted sample, and a card for the peak samples."""
        card_titles = {}
        for plot in plots:
            peaks = [panel.peak_samples[0] for panel in plot.panels if panel.peak_samples]
            card_samples = [sample for grade, sample in peaks if grade > 0]
            if peaks and not card_samples:  # Every peak has grade 0, so one card is enough.
                _, first_sample = peaks[0]
                card_samples = [first_sample]
            for sample in card_samples:
                card_titles[sample] = _join_title(
                    sample.recording.file.name,
                    plot.format_sample_time(sample),
                    plot.timeline.animal_id,
                )
        samples = (sample for plot in plots for sample in plot.sample_indices)
        self._gallery.add_frames(samples, card_titles)

    def _assign_video_thumbnails(self, plots: Sequence[TimelinePlot]) -> None:
        """Use the first preview of each per-video timeline as its thumbnail in the failure list."""
        for plot in plots:
            if plot.timeline.animal_id:
                continue
            previews = map(self._gallery.get_preview, plot.sample_indices)
            first_url = next((url for preview in previews for url in preview.image_urls), None)
            if first_url:
                video_path = plot.timeline.recordings[0].file.path
                self._gallery.full_image_urls[str(video_path)] = first_url

    def _group_files_by_failure(
        self, files: Sequence[FileSummary], timelines: Sequence[Timeline]
    ) -> Mapping[str, list[FileSummary]]:
        """Group the ungraded and unmatched files by failure message, largest group first."""
        unmatched_reason_by_path = self._unmatched_reason_by_path | {
            str(recording.file.path): recording.coverage.most_common_reason
            for timeline in timelines
            for recording in timeline.recordings
            if recording.animal_id
            and recording.file.is_video
            and not recording.coverage.graded_count
        }
        files_by_failure = defaultdict(list)
        for file in files:
            if file.ungraded_reason:
                files_by_failure[f"Not graded: {file.ungraded_reason}"].append(file)
            elif reason := unmatched_reason_by_path.get(str(file.path)):
                message = f"Graded, but not given to the sheet's animal: {reason}"
                files_by_failure[message].append(file)
        return dict(sorted(files_by_failure.items(), key=lambda entry: -len(entry[1])))


def _join_title(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _get_model_name(model_path: Path) -> str:
    """Return the model directory's name, or that of its run if the path is `<run>/model`."""
    if model_path == STARTER_DIRECTORY:
        return STARTER
    directory = model_path.resolve()
    return directory.parent.name if directory.name == "model" else directory.name


def _is_partial(file: FileSummary) -> bool:
    """Return whether `file` had decoding errors but still yielded frames."""
    return bool(file.error_summary and file.coverage.image_count)


def _should_plot(timeline: Timeline) -> bool:
    """Return False for a timeline of a single image, whose plot would add nothing to its card."""
    return (
        timeline.has_video or bool(timeline.excluded_recordings) or len(timeline.start_times_s) > 1
    )


def _select_top_cards(cards: Sequence[HeadCard]) -> list[HeadCard]:
    """Return up to `_MAX_TOP_CARDS` cards with a nonzero grade, highest grades first.

    Files are sampled round-robin: none contributes a second card until each has contributed one.
    """
    ranked_cards = [card for card in cards if any(card.sorted_grades)]
    ranked_cards.sort(key=lambda card: card.sorted_grades, reverse=True)
    card_counts_by_file: Counter[str] = Counter()
    priorities = []  # (rank within the card's file, overall rank)
    for rank, card in enumerate(ranked_cards):
        priorities.append((card_counts_by_file[card.source_path], rank))
        card_counts_by_file[card.source_path] += 1
    selected_ranks = sorted(rank for _, rank in sorted(priorities)[:_MAX_TOP_CARDS])
    return [ranked_cards[rank] for rank in selected_ranks]
