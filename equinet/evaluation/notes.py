"""Notes on the protocol of an evaluation, and on the rows that its metrics exclude."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from equinet.annotations.records import Stage
from equinet.evaluation.agreement import MIN_BOOTSTRAP_ANIMALS
from equinet.evaluation.outcomes import GroundTruthLevel, RecordOutcome


def describe_protocol(
    groups: Sequence[str],
    ground_truth_level: GroundTruthLevel,
    fold_count: int,
    unused_row_count: int,
) -> Iterator[str]:
    """Yield notes on the sample size and the protocol. The arguments are those of `Evaluation`."""
    animal_count = len(set(groups))
    if ground_truth_level is GroundTruthLevel.NOTHING:
        input_description = "from the bare photo"
    else:
        input_description = f"with the labels given up to the {ground_truth_level}"
    cross_validation = f", by {fold_count}-fold cross-validation" if fold_count else ""
    yield (
        f"{len(groups)} rows of {animal_count} animals, {input_description}{cross_validation}. "
        "Intervals are 95%, from a bootstrap over animals."
    )
    if animal_count < MIN_BOOTSTRAP_ANIMALS:
        yield (
            "With so few animals the intervals are too narrow. The verdict rests on a "
            "significance test that holds at any number of animals."
        )
    if unused_row_count:
        yield (
            f"{unused_row_count} more row(s) that the model has not seen were not scored, "
            "because their `split` is not `test`. `equinet evaluate --split unseen` includes them."
        )


def describe_consensus(outcomes: Sequence[RecordOutcome]) -> Iterator[str]:
    """Yield a note if any row's labels are the consensus of several raters."""
    if any(len(outcome.record.ratings) > 1 for outcome in outcomes):
        yield "Where several raters graded a head, the reference is their median."


def describe_unmatched_rows(outcomes: Sequence[RecordOutcome]) -> Iterator[str]:
    """Yield a note for each reason why labelled heads got no prediction, most frequent first."""
    reason_counts = Counter(
        outcome.unmatched_reason for outcome in outcomes if not outcome.record.is_background
    )
    for reason, row_count in reason_counts.most_common():
        if reason:
            yield f"{row_count} row(s) got no landmarks or grades: {reason}."


def describe_seen_rows(excluded_row_counts: Mapping[str, int]) -> Iterator[str]:
    """Yield a note for each stage with rows that are excluded because the model has seen them."""
    for stage, row_count in excluded_row_counts.items():
        if row_count:
            yield (
                f"The {stage} figures leave out {row_count} rows whose photo or animal was seen "
                "by that stage or an earlier one."
            )


def describe_self_labelled_rows(row_counts: Mapping[Stage, int]) -> Iterator[str]:
    """Yield a note if `row_counts`, the rows per stage whose label is a prediction, has any."""
    if row_counts:
        counts_text = ", ".join(f"{stage} {count}" for stage, count in row_counts.items())
        yield (
            f"Labels that equinet predicted are left out (rows: {counts_text}), and so is each "
            "point that is known not to have been moved. People correct only what a model got "
            "wrong, so on corrections that model looks worse than it is, and a gain over it "
            "looks larger."
        )
