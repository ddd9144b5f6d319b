"""A model is never evaluated against its own predictions."""

import json
from dataclasses import replace

import numpy as np
import pytest

from equinet import Pipeline
from equinet.anatomy.head import Head
from equinet.anatomy.regions import compute_eye_nostril_distance
from equinet.annotations.records import Stage
from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.data.validation import load_dataset
from equinet.evaluation.comparison import compute_paired_estimates, exclude_init_predictions
from equinet.evaluation.evaluator import ALL_SUBSET, NothingToEvaluateError, evaluate_pipeline
from equinet.evaluation.outcomes import GroundTruthLevel
from tests.support import FORMAT_1_DIRECTORY, read_metric_values, read_metrics, run_command

MODEL_ARGS = ["--model", FORMAT_1_DIRECTORY]
EVALUATE_ARGS = ["evaluate", "--one-photo-per-animal", *MODEL_ARGS]


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline.load(FORMAT_1_DIRECTORY, "cpu")


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """A synthetic dataset that the model has not seen."""
    directory = tmp_path_factory.mktemp("dataset")
    write_synthetic_dataset(directory, horse_count=4, donkey_count=0, background_count=2, seed=7)
    return directory


@pytest.fixture(scope="module")
def prediction_directory(dataset_directory, tmp_path_factory):
    """The output of `predict` on the images of `dataset_directory`."""
    directory = tmp_path_factory.mktemp("predictions")
    run_command("predict", dataset_directory / "images", MODEL_ARGS, "--out", directory)
    return directory


@pytest.fixture(scope="module")
def predictions(prediction_directory):
    return load_dataset([prediction_directory / "predictions.csv"], one_photo_per_animal=True)


def transform_heads(dataset, transform=lambda head: head, **record_fields):
    """Return the rows with a box, with confidences removed and then `transform` applied."""
    records = []
    for record in dataset.records:
        if (head := record.head).box is not None:
            head = transform(Head(head.box, head.pose, head.landmarks, head.grades))
            records.append(replace(record, head=head, **record_fields))
    return replace(dataset, records=tuple(records))


def shift_head(head):
    return replace(head, box=head.box + 2, landmarks=head.landmarks + 2)


def select_background_rows(dataset, label_source):
    records = [record for record in dataset.records if record.is_background]
    return replace(dataset, records=tuple(replace(r, label_source=label_source) for r in records))


def collect_evaluated_stages(evaluation):
    return {outcome.evaluated_stages for outcome in evaluation.outcomes}


def write_corrected_export(export_path, output_path, shift_px):
    """Write the Label Studio tasks as annotations, with the lips moved right by `shift_px`."""
    tasks = json.loads(export_path.read_text())
    for task in tasks:
        task["annotations"] = task.pop("predictions")
        for result in task["annotations"][0]["result"]:
            if result["value"].get("keypointlabels") == ["lips"]:
                result["value"]["x"] += shift_px * 100 / result["original_width"]
    output_path.write_text(json.dumps(tasks))


@pytest.mark.parametrize("ground_truth_level", list(GroundTruthLevel))
def test_own_predictions_rejected(prediction_directory, tmp_path, capsys, ground_truth_level):
    options = ["--data", prediction_directory / "predictions.csv", "--given", ground_truth_level]
    run_command(EVALUATE_ARGS, options, "--out", tmp_path, expected_status=2)
    assert "equinet's own predictions" in capsys.readouterr().err


def test_only_corrected_points_count(
    dataset_directory, prediction_directory, pipeline, predictions, tmp_path
):
    corrected_path, shift_px = tmp_path / "corrected.json", 4
    import_directory, output_directory = tmp_path / "data", tmp_path / "out"
    run_command("export", prediction_directory, MODEL_ARGS, "--out", tmp_path / "exported")
    write_corrected_export(tmp_path / "exported/label_studio.json", corrected_path, shift_px)
    run_command("import", corrected_path, "--photos", dataset_directory, "--out", import_directory)
    run_command(EVALUATE_ARGS, "--data", import_directory, "--out", output_directory)

    scheme = pipeline.model_directory.scheme
    lips_index = scheme.point_names.index("lips")
    records = load_dataset([import_directory], one_photo_per_animal=True).records
    expected_errors = [
        shift_px / compute_eye_nostril_distance(scheme.get_layout(head.pose), head.landmarks)
        for head in (record.head for record in records)
        if head.landmarks is not None and np.isfinite(head.landmarks[lips_index]).all()
    ]
    values = read_metric_values(output_directory)
    assert values["landmarks.error"] == pytest.approx(np.mean(expected_errors), rel=0.01)
    assert {name.partition(".")[0] for name in values} == {"landmarks"}
    assert read_metrics(output_directory)["own_output"]["detector"] == len(predictions.records)


def test_observer_grades_count_on_predicted_head(pipeline, predictions):
    evaluation = evaluate_pipeline(pipeline, transform_heads(predictions, label_source="observer"))
    assert collect_evaluated_stages(evaluation) == {frozenset([Stage.PAIN])}


@pytest.mark.parametrize(
    ("record_fields", "expected_stages"),
    [({}, {Stage.LANDMARKS}), ({"sheet_path": "other.csv"}, set(Stage))],
)
def test_redrawn_row_depends_on_sheet(pipeline, predictions, record_fields, expected_stages):
    redrawn_record = transform_heads(predictions, shift_head, **record_fields).records[0]
    dataset = replace(predictions, records=(redrawn_record, *predictions.records))
    assert evaluate_pipeline(pipeline, dataset).outcomes[0].evaluated_stages == expected_stages


def test_observer_background_sheet_counts(pipeline, predictions):
    dataset = select_background_rows(predictions, "observer")
    metrics = evaluate_pipeline(pipeline, dataset).metrics[ALL_SUBSET]
    assert metrics["detection.false_heads"].n == len(dataset.records)


def test_model_labelled_background_sheet_rejected(pipeline, predictions):
    with pytest.raises(NothingToEvaluateError):
        evaluate_pipeline(pipeline, select_background_rows(predictions, "model"))


def test_prediction_detected_from_box(pipeline, predictions):
    dataset = transform_heads(predictions, lambda head: replace(head, landmarks=None))
    with pytest.raises(NothingToEvaluateError):
        evaluate_pipeline(pipeline, dataset)


def test_prediction_detected_from_confidence(pipeline, predictions):
    dataset = transform_heads(predictions, lambda head: replace(shift_head(head), box_conf=0.9))
    evaluation = evaluate_pipeline(pipeline, dataset)
    assert collect_evaluated_stages(evaluation) == {frozenset([Stage.LANDMARKS])}


@pytest.mark.parametrize(
    "ground_truth_level", [GroundTruthLevel.BOX, GroundTruthLevel.POSE, GroundTruthLevel.LANDMARKS]
)
def test_prediction_detected_with_ground_truth(pipeline, predictions, ground_truth_level):
    dataset = transform_heads(predictions, lambda head: replace(head, box_conf=0.9))
    with pytest.raises(NothingToEvaluateError):
        evaluate_pipeline(pipeline, dataset, ground_truth_level)


def test_labels_of_other_model_count(pipeline, dataset_directory):
    dataset = transform_heads(load_dataset([dataset_directory]), label_source="model", split=None)
    assert collect_evaluated_stages(evaluate_pipeline(pipeline, dataset)) == {frozenset(Stage)}


@pytest.fixture(scope="module")
def init_evaluation(pipeline, predictions):
    """The model's evaluation on its own predictions, with only the lips corrected."""
    shift = np.array([[3 if name == "lips" else 0, 0] for name in predictions.scheme.point_names])
    dataset = transform_heads(
        predictions, lambda head: replace(head, landmarks=head.landmarks + shift)
    )
    return evaluate_pipeline(pipeline, dataset)


@pytest.fixture(scope="module")
def tuned_evaluation(init_evaluation):
    """The same outcomes, as if from a model that cannot detect that the labels are predictions."""
    outcomes = [
        replace(
            outcome,
            evaluated_stages=frozenset(Stage),
            self_labelled_stages=frozenset(),
            excluded_point_mask=None,
        )
        for outcome in init_evaluation.outcomes
    ]
    return replace(init_evaluation, outcomes=outcomes)


def test_comparison_excludes_init_predictions(init_evaluation, tuned_evaluation):
    pairs = compute_paired_estimates(init_evaluation, tuned_evaluation)
    unpaired_metrics, error = tuned_evaluation.metrics[ALL_SUBSET], pairs["landmarks.error"]
    assert unpaired_metrics["landmarks.error"].value < error.first.value / 5
    assert error.second == error.first
    assert "grades.kappa" in unpaired_metrics.keys() - pairs.keys()


def test_exclude_init_predictions(init_evaluation, tuned_evaluation):
    evaluation = exclude_init_predictions(init_evaluation, tuned_evaluation)
    assert evaluation.metrics[ALL_SUBSET] == init_evaluation.metrics[ALL_SUBSET]
