"""The label counts that `equinet check` reports, as JSON values and as tables."""

from collections import Counter
from typing import Any

import numpy as np

from equinet.annotations.records import LabelSet, Stage
from equinet.evaluation.metrics import compute_quadratic_kappa
from equinet.evaluation.raters import compute_rater_confusions
from equinet.geometry.arrays import compute_nanmean
from equinet.reports.tables import Table


def count_labels(dataset: LabelSet, one_photo_per_animal: bool = False) -> dict[str, Any]:
    """Count the rows, animals and labels of `dataset`.

    Args:
        dataset: The dataset to count.
        one_photo_per_animal: Whether rows without an `animal_id` also count towards `animals`.

    Returns:
        The `counts` object of `equinet check --json`.
    """
    records = dataset.records
    head_records = [record for record in records if not record.is_background]
    animal_keys = {
        record.animal_id or record.group
        for record in head_records
        if record.animal_id or one_photo_per_animal
    }
    return {
        "rows": len(records),
        "photos": len({record.image_path for record in records}),
        "animals": len(animal_keys),
        "rows_without_animal_id": sum(not record.animal_id for record in head_records),
        "clips": len({record.clip_id for record in records if record.clip_id}),
        "no_head": sum(record.is_background for record in records),
        "species": dict(Counter(r.species for r in records if r.species)),
        "poses": dict(Counter(r.head.pose for r in records if r.head.pose)),
        "splits": dict(Counter(r.split for r in records if r.split)),
        "labelled": {stage: sum(r.has_labels_for(stage) for r in records) for stage in Stage},
        "raters": dict(Counter(rater for r in records for rater, _ in r.ratings if rater)),
        "kappa_between_raters": _compute_rater_kappas(dataset),
        "grades": _count_grades(dataset),
    }


def _compute_rater_kappas(dataset: LabelSet) -> dict[str, float]:
    """Return the inter-rater quadratic kappa per item and its "mean", omitting undefined values."""
    confusions = compute_rater_confusions(dataset.records, dataset.scale).sum(axis=0)
    kappas = compute_quadratic_kappa(confusions)
    names = (*dataset.scale.item_names, "mean")
    values = (*kappas, compute_nanmean(kappas))
    return {
        name: round(float(kappa), 3)
        for name, kappa in zip(names, values, strict=True)
        if np.isfinite(kappa)
    }


def _count_grades(dataset: LabelSet) -> dict[str, list[int]]:
    """Return, per item, the number of heads at each grade from 0 to `scale.max_grade`."""
    scale = dataset.scale
    grades = np.array([r.head.grades for r in dataset.records if r.head.grades is not None])
    grades = grades.reshape(-1, len(scale.items))  # (heads, items), also for zero heads
    return {
        item_name: [int((item_grades == grade).sum()) for grade in range(scale.max_grade + 1)]
        for item_name, item_grades in zip(scale.item_names, grades.T, strict=True)
    }


def build_count_tables(dataset: LabelSet, counts: dict[str, Any]) -> list[Table]:
    """Build the overview table and the grade table from `counts`, the result of `count_labels`."""
    overview_rows = [
        ["scheme", dataset.scheme.name],
        ["scale", dataset.scale.name],
        ["grades given by", dataset.label_source],
    ]
    for name, count in counts.items():
        if count and name not in ("grades", "kappa_between_raters"):
            overview_rows.append([name.replace("_", " "), _format_count(count)])
    user_columns = dict.fromkeys(name for r in dataset.records for name in r.user_columns)
    if user_columns:
        overview_rows.append(["your own columns", ", ".join(user_columns)])
    grade_rows = [
        [item_name, *map(str, grade_counts)] for item_name, grade_counts in counts["grades"].items()
    ]
    grade_header = ["item", *(f"grade {grade}" for grade in range(dataset.scale.max_grade + 1))]
    return [Table("Data set", ["", ""], overview_rows), Table("Grades", grade_header, grade_rows)]


def _format_count(count: int | dict[str, int]) -> str:
    if isinstance(count, dict):
        return ", ".join(f"{key} {value}" for key, value in count.items())
    return str(count)
