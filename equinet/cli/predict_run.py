"""Execute `equinet predict`, saving a checkpoint after each batch."""

import logging
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from equinet.data.inputs import PredictionInputs
from equinet.errors import EquinetError
from equinet.io.extra_images import summarize_extra_images
from equinet.io.files import resolve_output_directory
from equinet.io.progress import track_progress
from equinet.io.video import DEFAULT_FPS, estimate_frame_count, is_video, validate_fps
from equinet.pipeline.checkpoint import RESUME_DIRECTORY_NAME, PredictionCheckpoint
from equinet.pipeline.pipeline import Pipeline
from equinet.pipeline.prediction_request import PredictionRequest
from equinet.reports.predictions import MAX_TERMINAL_IMAGE_COUNT, PredictionWriter
from equinet.results.prediction import PipelineResult, Prediction, PredictionStatus
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.prediction_origin import write_origin

_logger = logging.getLogger(__name__)

# A CPU grades this many photos in less time than importing torch for a GPU takes.
_MAX_CPU_IMAGE_COUNT = 50


def run_prediction(arguments: Namespace) -> int:
    """Predict on the inputs in the parsed command-line `arguments`, and write the results.

    Returns:
        The exit status: 1 if an input was unreadable, and otherwise 0.
    """
    output_directory = _resolve_run_directory(arguments.out, arguments.resume)
    fps = validate_fps(DEFAULT_FPS if arguments.fps is None else arguments.fps)
    model_directory = ModelDirectory.from_path(arguments.model)
    inputs = _collect_inputs(arguments.inputs, model_directory)
    pipeline = Pipeline(model_directory, _choose_device(arguments.device, inputs))
    pipeline.load_all_stages()
    writer = PredictionWriter(
        model_directory, inputs, output_directory, fps, arguments.report, arguments.overlays
    )
    checkpoint = PredictionCheckpoint(output_directory, model_directory, inputs.files)
    options = {
        "--report": arguments.report,
        "--overlays": arguments.overlays,
        "--device": arguments.device,
        "--fps": fps,
    }
    request = PredictionRequest.from_inputs(model_directory, inputs, options)
    csv_path = output_directory / "predictions.csv"

    with checkpoint.lock_for_request(request), writer:
        if (exit_status := checkpoint.exit_status) is not None:
            print(f"The run is already finished. Results: {csv_path}")
            return exit_status
        write_origin(csv_path, model_directory)
        try:
            writer.initialize_outputs(
                checkpoint.iter_predictions(), checkpoint.directory, checkpoint.start_date
            )
            _save_results(_predict_remaining(pipeline, fps, writer, checkpoint), writer, checkpoint)
            writer.finalize_outputs(checkpoint.iter_predictions)
        except KeyboardInterrupt, OSError:
            _logger.warning(
                "The rows so far are in %s. To finish, repeat the command with --resume --out %s",
                writer.partial_csv_path,
                output_directory,
            )
            raise
        exit_status = 1 if writer.status_counts[PredictionStatus.UNREADABLE] else 0
        checkpoint.mark_finished(exit_status)
    writer.print_summary()
    return exit_status


def _resolve_run_directory(out_argument: str | None, resume: bool) -> Path:
    if resume and out_argument is None:
        raise EquinetError("--resume requires the output directory of the run: add --out DIR.")
    has_checkpoint = out_argument is not None and Path(out_argument, RESUME_DIRECTORY_NAME).is_dir()
    if out_argument and has_checkpoint and resume:
        return Path(out_argument)
    # --resume without a checkpoint starts a run: a restartable job passes it on every start.
    resume_hint = ", or finish that run with --resume" if has_checkpoint else ""
    return resolve_output_directory(out_argument, "predict", resume_hint)


def _collect_inputs(paths: list[Path], model_directory: ModelDirectory) -> PredictionInputs:
    inputs = PredictionInputs.from_paths(paths, model_directory.scheme, model_directory.scale)
    for warning in summarize_extra_images(inputs.files):
        inputs.skipped.add_warning(warning)
    return inputs


def _choose_device(requested_device: str, inputs: PredictionInputs) -> str:
    is_small_run = len(inputs.files) <= _MAX_CPU_IMAGE_COUNT and not inputs.has_video
    return "cpu" if is_small_run and requested_device == "auto" else requested_device


def _predict_remaining(
    pipeline: Pipeline, fps: float, writer: PredictionWriter, checkpoint: PredictionCheckpoint
) -> Iterable[PipelineResult]:
    """Return the results that `checkpoint` lacks, with a progress bar if there are many."""
    all_paths, last_prediction = writer.inputs.files, writer.last_prediction
    start_index = 0
    previous_predictions: Iterable[Prediction] = ()
    if last_prediction:
        start_index = all_paths.index(Path(last_prediction.image))
        if last_prediction.time_s is None:
            start_index += 1
        else:  # The run stopped within a video, which is resumed from its saved frames.
            previous_predictions = checkpoint.iter_predictions(all_paths[start_index])
    results = pipeline.iter_results(
        all_paths[start_index:], fps, previous_predictions, writer.inputs.collect_labeled_heads()
    )
    total_count = sum(
        estimate_frame_count(path, fps) if is_video(path) else 1 for path in all_paths
    )
    remaining_count = total_count - writer.status_counts.total()
    if remaining_count > MAX_TERMINAL_IMAGE_COUNT:
        return track_progress(results, "grading", remaining_count)
    return results


def _save_results(
    results: Iterable[PipelineResult], writer: PredictionWriter, checkpoint: PredictionCheckpoint
) -> None:
    """Save each batch's overlays, then its checkpoint, then its CSV rows.

    In this order, a resumed run lacks no overlay, and every written row is in the checkpoint.
    """
    unsaved_predictions = []
    for result in results:
        writer.add_prediction(result.prediction, result.image)
        unsaved_predictions.append(result.prediction)
        if result.ends_batch and writer.flush_overlays():
            checkpoint.append_predictions(unsaved_predictions)
            writer.flush_rows()
            unsaved_predictions = []
    writer.finalize_overlays()
    checkpoint.append_predictions(unsaved_predictions)
    writer.flush_rows()
