"""Fine-tuning makes no item worse than in --init, and reports each item's change correctly."""

import re

import pytest

from equinet.storage.history import TrainingEffect
from tests.training.fine_tuning import (
    FAST_SCORER_OPTIONS,
    ITEM_NAMES,
    invert_grades,
    load_base_model,
    predict_head,
    read_effects,
    read_horse_rows,
    run_fine_tuning,
)

# With this learning rate, the new weights equal the old ones.
NO_LEARNING_OPTIONS = "--pain.network.lr 1e-9"
BASE_LABEL_SOURCES = dict.fromkeys(ITEM_NAMES, "drawn")


def assert_scores_unchanged(model, item_names):
    actual_scores = predict_head(model).scores
    expected_scores = predict_head(load_base_model()).scores
    for name in item_names:
        assert actual_scores[name] == pytest.approx(expected_scores[name], abs=0.01), name


@pytest.fixture(scope="module")
def horse_rows(synthetic_dataset):
    return read_horse_rows(synthetic_dataset)


@pytest.fixture(scope="module")
def inverted_ears_model(horse_rows, tmp_path_factory):
    """Fine-tuned on inverted ear grades, which only new weights can fit, and on no other item."""
    empty_grades = {name: "" for name in ITEM_NAMES if name != "ears"}
    rows = [invert_grades(row, ["ears"]) | empty_grades for row in horse_rows]
    return run_fine_tuning(
        rows,
        tmp_path_factory.mktemp("inverted_ears"),
        FAST_SCORER_OPTIONS,
        "--pain.network.epochs 60 --pain.network.penalty 0 --pain.network.lr 0.1",
    )


@pytest.fixture(scope="module")
def unchanged_model(horse_rows, tmp_path_factory):
    """Fine-tuned on observer grades that validate the old weights and do not change them."""
    directory = tmp_path_factory.mktemp("unchanged")
    return run_fine_tuning(horse_rows, directory, FAST_SCORER_OPTIONS, NO_LEARNING_OPTIONS)


def test_unlabelled_items_keep_scores(inverted_ears_model):
    assert_scores_unchanged(inverted_ears_model, [name for name in ITEM_NAMES if name != "ears"])


def test_retrained_item_is_reported_as_improved(inverted_ears_model):
    assert read_effects(inverted_ears_model)["ears"] == TrainingEffect.IMPROVED


def test_only_retrained_item_takes_new_label_source(inverted_ears_model):
    assert inverted_ears_model.label_sources == BASE_LABEL_SOURCES | {"ears": "observer"}


def test_only_retrained_item_counts_in_total(inverted_ears_model):
    prediction = predict_head(inverted_ears_model)
    assert prediction.total == prediction.grades["ears"]
    assert prediction.total_max == 2


def test_unchanged_item_is_validated_on_new_labels(unchanged_model, horse_rows):
    assert unchanged_model.item_calibrations["ears"].held_out_count == len(horse_rows)


def test_unchanged_items_keep_label_source(unchanged_model):
    assert unchanged_model.label_sources == BASE_LABEL_SOURCES
    assert predict_head(unchanged_model).total is None


def test_model_card_of_unchanged_items(unchanged_model):
    card_text = (unchanged_model.path / "card.md").read_text()
    assert "people gave" not in card_text
    # An item's validation kappa appears only in the card's table.
    assert not re.search(r"ears \(kappa", card_text)


def test_scale_change_keeps_shared_items(horse_rows, tmp_path):
    rows = [
        {
            "image": row["image"],
            "animal_id": row["animal_id"],
            "ears": row["ears"],
            "eye_tension": row["eyelid"],
            "chewing_muscles": "",
        }
        for row in horse_rows[:16]
    ]
    model = run_fine_tuning(rows, tmp_path, FAST_SCORER_OPTIONS, "--scale hgs")
    assert_scores_unchanged(model, ["ears", "orbital", "mouth", "nostrils"])


def test_lower_grades_raise_thresholds(horse_rows, tmp_path):
    lowered_grades = {"": "", "0": "0", "1": "0", "2": "1"}
    rows = [row | {"ears": lowered_grades[row["ears"]]} for row in horse_rows]
    model = run_fine_tuning(rows, tmp_path, FAST_SCORER_OPTIONS, NO_LEARNING_OPTIONS)

    assert read_effects(model)["ears"] == TrainingEffect.IMPROVED_BY_THRESHOLDS
    old_threshold = load_base_model().item_calibrations["ears"].thresholds[0]
    assert model.item_calibrations["ears"].thresholds[0] > old_threshold + 0.1
    assert_scores_unchanged(model, ["ears"])
