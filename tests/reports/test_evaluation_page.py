from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from equinet.data.validation import load_dataset
from equinet.evaluation.baseline import BaselineVerdict, compare_with_baseline
from equinet.evaluation.evaluator import evaluate_pipeline
from equinet.evaluation.outcomes import GroundTruthLevel
from equinet.pipeline.pipeline import Pipeline
from equinet.reports.evaluation import write_comparison, write_evaluation
from equinet.reports.verdict import summarize_evaluation
from tests.support import FORMAT_1_DIRECTORY, read_dataset_rows, write_csv_rows

PHONE_VIEWPORT = {"width": 375, "height": 700}
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def evaluation(small_dataset, tmp_path_factory):
    """An evaluation on 20 synthetic heads, with two raters who agree on every grade."""
    common_cells = {"split": "", "label_source": "drawn"}
    rows = [
        row | common_cells | {"rater": rater, "animal_id": f"new {row['animal_id']}"}
        for row in read_dataset_rows(small_dataset)[:40:2]
        for rater in "AB"
    ]
    sheet_path = write_csv_rows(tmp_path_factory.mktemp("data") / "graded.csv", rows)
    pipeline = Pipeline.load(FORMAT_1_DIRECTORY)
    return evaluate_pipeline(pipeline, load_dataset([sheet_path]), GroundTruthLevel.BOX)


@pytest.fixture(scope="module")
def scripted_evaluation(evaluation):
    """Four labelled items: always right, always wrong, the baseline, and one head above it."""
    outcomes = []
    for index, outcome in enumerate(evaluation.outcomes):
        label = float(index % 5 < 2)
        head = replace(outcome.record.head, grades=np.array([*[label] * 4, np.nan, np.nan]))
        ratings = (("A", head.grades), ("B", head.grades))
        record = replace(outcome.record, head=head, ratings=ratings, group=str(index))
        grades = np.array([label, 1 - label, 0, index == 0, 0, 0])
        outcomes.append(
            replace(outcome, record=record, forced_grades=grades, train_majority_grades=np.zeros(6))
        )
    return replace(evaluation, outcomes=outcomes)


@pytest.fixture(scope="module")
def report_directory(scripted_evaluation, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    write_evaluation(scripted_evaluation, "mine", directory)
    return directory


@pytest.fixture
def desktop_report(page, report_directory):
    """The report of `scripted_evaluation`, open at a desktop's width."""
    page.set_viewport_size(DESKTOP_VIEWPORT)
    open_report(page, report_directory)
    yield page
    page.set_viewport_size(PHONE_VIEWPORT)  # The teardown of `page` checks the layout on a phone.


@pytest.fixture(scope="module")
def before_after_directory(evaluation, tmp_path_factory):
    directory = tmp_path_factory.mktemp("before_after")
    write_evaluation(evaluation, "mine", directory, initial_evaluation=evaluation)
    return directory


def open_report(page, directory):
    page.goto((directory / "report.html").as_uri())


def get_bounding_box(parent, selector):
    return parent.locator(selector).first.bounding_box()


def test_baseline_verdicts(scripted_evaluation):
    comparisons = compare_with_baseline(scripted_evaluation)
    assert {comparison.item.name: comparison.verdict for comparison in comparisons} == {
        "ears": BaselineVerdict.BETTER,
        "orbital": BaselineVerdict.WORSE,
        "eyelid": BaselineVerdict.EQUAL,
        "sclera": BaselineVerdict.INSIGNIFICANTLY_BETTER,
    }


def test_summary_paragraphs(scripted_evaluation):
    summary, baseline_paragraph, metric_paragraph = summarize_evaluation(scripted_evaluation)
    assert summary.startswith("On 1 of 4 items")
    assert "Worse: Orbital tightening (0% against 60% for always 0)." in baseline_paragraph
    assert "agrees with a rater less than the raters" in metric_paragraph


def test_provenance_and_warning(desktop_report):
    expected_line = f"graded.csv · Model: mine · Date: {date.today()}"
    assert expected_line in desktop_report.inner_text("#origin")
    assert "These heads are drawings" in desktop_report.inner_text("#verdict")


def test_section_order(desktop_report):
    selectors = "#verdict", "#plot", ".grade-errors", "table"
    offsets = [get_bounding_box(desktop_report, selector)["y"] for selector in selectors]
    assert offsets == sorted(offsets)
    assert offsets[1] < 500


def test_accuracy_bars(desktop_report):
    group = desktop_report.locator(".item-bars", has=desktop_report.locator(".worse"))
    assert group.locator("p").inner_text() == "Orbital tightening 20 labels worse"
    assert group.locator(".bar-value").all_inner_texts() == ["0%", "60%", "100%", "0%"]
    bar, axis = get_bounding_box(group, ".majority"), get_bounding_box(group, ".axis")
    assert bar["width"] == pytest.approx(0.6 * axis["width"], abs=1)


def test_metrics_json_has_no_path_or_date(report_directory):
    text = (report_directory / "metrics.json").read_text()
    assert "graded.csv" not in text
    assert str(date.today()) not in text


def test_grade_error_shows_region(page, evaluation, tmp_path):
    write_evaluation(evaluation, "mine", tmp_path)
    open_report(page, tmp_path)
    case = page.locator(".grade-errors figure").first
    (outcome,) = (o for o in evaluation.outcomes if o.record.name in case.text_content())
    pairs = zip(outcome.record.head.grades, outcome.head_prediction.grades.values(), strict=True)
    expected_labels = [
        f"Labelled {label:.0f}:"
        for label, grade in pairs
        if grade is not None and abs(label - grade) > 0
    ]
    lines = case.locator(".misgraded-part p").all_text_contents()
    assert [line[line.index("Labelled") :][:11] for line in lines] == expected_labels
    case.locator(".misgraded-part img").first.click()
    assert page.locator("#enlarged img").bounding_box()["width"] > 300


def test_tables_fit_phone_with_counts(page, before_after_directory):
    open_report(page, before_after_directory)
    page.locator("details").evaluate_all(
        "sections => sections.forEach(section => { section.open = true; })"
    )
    right_edges = page.locator("td:not(:empty)").evaluate_all(
        "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    )
    assert 0 < min(right_edges) < max(right_edges) <= PHONE_VIEWPORT["width"]
    assert page.locator("[data-name=labels]").first.inner_text().strip() == "20"
    assert "n=20" in page.locator("[data-name=after]").first.inner_text()


def test_before_after_summary(page, before_after_directory):
    open_report(page, before_after_directory)
    assert "no clear difference in grade kappa (+0.000)" in page.inner_text("#verdict")


def test_comparison_report(page, scripted_evaluation, tmp_path):
    perfect_outcomes = [
        replace(outcome, forced_grades=np.nan_to_num(outcome.record.head.grades))
        for outcome in scripted_evaluation.outcomes
    ]
    perfect_evaluation = replace(scripted_evaluation, outcomes=perfect_outcomes)
    write_comparison({"old": scripted_evaluation, "<b>new": perfect_evaluation}, tmp_path)
    open_report(page, tmp_path)
    assert "<b>new, compared with old, is better in grade kappa" in page.inner_text("#verdict")
    accuracies = page.locator(".item-bars").nth(1).locator(".bar-value").all_inner_texts()
    assert accuracies == ["0%", "100%", "60%", "100%"]
    page.click("#models >> text=new")
    assert page.inner_text("#verdict").startswith("On 4 of 4 items")
