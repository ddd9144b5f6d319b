"""Format inter-rater agreement as the tables and the JSON of `equinet check`."""

from dataclasses import replace

import numpy as np

from equinet.anatomy.scale import Scale
from equinet.annotations.sheets.raters import NO_RATER
from equinet.evaluation.agreement import (
    MIN_BOOTSTRAP_ANIMALS,
    InterRaterAgreement,
    ItemAgreement,
    RaterDisagreement,
)
from equinet.evaluation.bootstrap import Estimate
from equinet.geometry.arrays import FloatArray
from equinet.io.json_keys import to_json
from equinet.reports.tables import Table

MAX_LISTED_DISAGREEMENTS = 10


def build_agreement_tables(agreement: InterRaterAgreement, scale: Scale) -> list[Table]:
    """Return the tables by item and by rater and, if there are any, of the disagreements."""
    tables = [_build_item_table(agreement), _build_rater_table(agreement)]
    if agreement.disagreements:
        tables.append(_build_disagreement_table(agreement, scale))
    return tables


def serialize_agreement(
    agreement: InterRaterAgreement, scale: Scale, max_disagreement_count: int
) -> dict[str, object]:
    """Return `agreement` as a JSON object, with at most `max_disagreement_count` disagreements."""
    disagreements = [
        {
            "image": disagreement.record.name,
            "animal_id": disagreement.record.animal_id,
            "place": disagreement.record.source_location,
            "gap": disagreement.grade_distance,
            "ratings": [
                {"rater": rater, "grades": grades}
                for rater, grades in _list_ratings(disagreement, scale)
            ],
        }
        for disagreement in agreement.disagreements[:max_disagreement_count]
    ]
    return {**to_json(replace(agreement, disagreements=[])), "disputes": disagreements}


def format_grade_disagreements(disagreement: RaterDisagreement, scale: Scale) -> list[str]:
    """Return a line such as `ears: Anna 0, Ben 2` for each item on which the raters differ."""
    ratings = _list_ratings(disagreement, scale)
    lines = []
    for item in scale.item_names:
        item_ratings = [(rater, grades[item]) for rater, grades in ratings if item in grades]
        if len({grade for _, grade in item_ratings}) > 1:
            text = ", ".join(f"{rater or NO_RATER} {grade}" for rater, grade in item_ratings)
            lines.append(f"{item}: {text}")
    return lines


def _build_item_table(agreement: InterRaterAgreement) -> Table:
    def build_row(name: str, item: ItemAgreement) -> list[str]:
        estimates = item.exact_agreement, item.kappa, item.icc
        return [name, str(item.head_count), *map(_format_estimate, estimates)]

    rows = [build_row(name, item) for name, item in agreement.items.items()]
    sentences = [
        "Kappa (quadratic) and ICC(2,1) are 1 where raters always agree and 0 where they agree by "
        "chance. They are empty where the grades do not vary."
    ]
    if len(rows) > 1:
        rows.append(build_row("mean", agreement.mean))
        if total_icc := agreement.total_icc:
            rows.append(["total", str(total_icc.n), "", "", _format_estimate(total_icc)])
            sentences.append("The total counts where a rater graded all of these items.")
    sentences.append(_describe_intervals(agreement.animal_count))
    header = ["item", "heads", "same grade", "kappa", "ICC"]
    return Table("Agreement between raters", header, rows, " ".join(sentences))


def _describe_intervals(animal_count: int) -> str:
    if animal_count == 1:
        return "One animal gives no intervals."
    description = f"In brackets are 95% intervals from a bootstrap over {animal_count} animals."
    if animal_count < MIN_BOOTSTRAP_ANIMALS:
        description += " With so few animals they are too narrow."
    return description


def _build_rater_table(agreement: InterRaterAgreement) -> Table:
    rows = [
        [
            name or NO_RATER,
            str(rater.head_count),
            _format_estimate(rater.kappa),
            _format_estimate(rater.mean_difference),
            rater.tendency or "",
        ]
        for name, rater in agreement.raters.items()
    ]
    note = (
        "Kappa is the mean over the items. The difference is the rater's grade minus the others', "
        "on average, so one rater who grades high makes the others low. A tendency is named where "
        "the difference is significant, which takes six or more animals."
    )
    header = ["rater", "heads", "kappa", "difference", "tendency"]
    return Table("Each rater against the others", header, rows, note)


def _build_disagreement_table(agreement: InterRaterAgreement, scale: Scale) -> Table:
    rows = []
    for disagreement in agreement.disagreements[:MAX_LISTED_DISAGREEMENTS]:
        for rater, grades in _list_ratings(disagreement, scale):
            grade_cells = [str(grades.get(item, "")) for item in agreement.items]
            rows.append([disagreement.record.name, rater or NO_RATER, *grade_cells])
    note = (
        f"Raters differ on {len(agreement.disagreements):,} of {agreement.head_count:,} heads. "
        "Those on which their grades lie furthest apart come first."
    )
    return Table("Most disputed photos", ["photo", "rater", *agreement.items], rows, note)


def _list_ratings(
    disagreement: RaterDisagreement, scale: Scale
) -> list[tuple[str, dict[str, int]]]:
    """Return each rater's name, and their grades by item name without the missing ones."""

    def map_items_to_grades(grades: FloatArray) -> dict[str, int]:
        pairs = zip(scale.item_names, grades, strict=True)
        return {item: int(grade) for item, grade in pairs if np.isfinite(grade)}

    return [(rater, map_items_to_grades(grades)) for rater, grades in disagreement.record.ratings]


def _format_estimate(estimate: Estimate | None) -> str:
    return "" if estimate is None else str(estimate).replace("-0.000", "0.000")
