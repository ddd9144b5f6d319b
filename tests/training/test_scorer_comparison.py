"""Comparing a scorer that was trained from scratch with the scorer of --init."""

from equinet.annotations.records import Stage
from equinet.storage.history import RETAINED_EFFECTS, TrainingEffect
from tests.training.fine_tuning import (
    FAST_SCORER_OPTIONS,
    ITEM_NAMES,
    invert_grades,
    read_effects,
    read_horse_rows,
    run_fine_tuning,
)


def test_worse_backbone_is_rejected(synthetic_dataset, tmp_path):
    model = run_fine_tuning(
        read_horse_rows(synthetic_dataset),
        tmp_path,
        FAST_SCORER_OPTIONS,
        "--pain.network.backbone test_efficientnet --pain.network.lr 1e-9",
    )
    assert read_effects(model)["the scorer's backbone"] in RETAINED_EFFECTS
    assert model.read_network_arguments(Stage.PAIN)["backbone"] == "test_resnet"
    assert not any(calibration.withheld_reason for calibration in model.item_calibrations.values())


def test_worse_scorer_from_scratch_is_used_and_reported(synthetic_dataset, tmp_path):
    rows = read_horse_rows(synthetic_dataset)
    # Only the validation grades are correct, so the new scorer withholds every item.
    training_rows = [invert_grades(row, ITEM_NAMES) | {"split": "train"} for row in rows[:80]]
    validation_rows = [row | {"split": "val"} for row in rows[80:]]
    model = run_fine_tuning(
        training_rows + validation_rows,
        tmp_path,
        "--stages pain --pain.from_init false --pretrained false",
        "--pain.network.tune true --pain.network.epochs 3",
        expected_status=2,
    )
    assert read_effects(model)["the scorer"] == TrainingEffect.REPLACED_BY_WORSE
