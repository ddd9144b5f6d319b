"""Select the rows and stages that a model can be evaluated on without data leakage."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from equinet.annotations.records import LabelSet, Record, Split, Stage
from equinet.errors import EquinetError
from equinet.evaluation.outcomes import GroundTruthLevel
from equinet.geometry.arrays import BoolArray
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.target_calibration import TARGET_DIRECTORY_NAME


@dataclass(frozen=True)
class RowSelection:
    """The result of `select_rows`.

    Attributes:
        records: The rows to evaluate. `target` is None where the model has seen the row.
        evaluated_stages: For each of `records`, the stages whose metrics count it.
        excluded_row_counts: Per stage, and for the target, the number of labelled rows that are
            excluded because that stage or an earlier one has seen them.
        unused_row_count: The number of unseen, labelled rows outside the `test` split.
        is_test_split_empty: Whether there are usable rows, but none in the `test` split.
    """

    records: list[Record]
    evaluated_stages: list[frozenset[Stage]]
    excluded_row_counts: dict[str, int]
    unused_row_count: int
    is_test_split_empty: bool


def convert_labels_for_model(
    model: ModelDirectory, dataset: LabelSet, ground_truth_level: GroundTruthLevel
) -> LabelSet:
    """Return `dataset` with the scale, target and landmark scheme of `model`.

    Landmarks are dropped if the two schemes have different points.

    Raises:
        EquinetError: The points differ, and `ground_truth_level` needs the labelled landmarks.
    """
    dataset = dataset.convert_to_scale(model.scale)
    if model.target_calibration:
        dataset = model.target_calibration.target.assign_targets(dataset)
    else:
        records = tuple(replace(record, target=None) for record in dataset.records)
        dataset = replace(dataset, records=records)
    if dataset.scheme.point_names == model.scheme.point_names:
        return replace(dataset, scheme=model.scheme)
    if ground_truth_level is GroundTruthLevel.LANDMARKS:
        raise EquinetError(
            f"--given landmarks needs the model's landmark scheme ({model.scheme.name}), but the "
            f"data's scheme ({dataset.scheme.name}) has other points. Use --given pose."
        )
    records = tuple(
        replace(record, head=replace(record.head, landmarks=None)) for record in dataset.records
    )
    return LabelSet(records, model.scheme, model.scale)


def select_rows(
    model: ModelDirectory,
    dataset: LabelSet,
    ground_truth_level: GroundTruthLevel,
    species: str | None,
    ignore_split: bool,
) -> RowSelection:
    """Select, for each stage, the labelled rows that neither it nor an earlier stage has seen.

    Args:
        model: The model to evaluate.
        dataset: The result of `convert_labels_for_model`.
        ground_truth_level: The last stage whose labels replace predictions.
        species: The only species to select, or None for all.
        ignore_split: Whether to select rows outside the `test` split too.
    """
    records = [
        record
        for record in dataset.filter_by_species(species).records
        if _has_ground_truth(record, ground_truth_level)
    ]
    split_mask = _compute_test_mask(records, dataset) | ignore_split

    # The mask is cumulative: each stage consumes the output of the earlier ones, which is
    # optimistic on the rows that they were fitted on.
    seen_mask = np.zeros(len(records), bool)
    seen_masks: dict[Stage, BoolArray] = {}
    excluded_row_counts: dict[str, int] = {}
    for stage in filter(model.has_stage, ground_truth_level.predicted_stages):
        provenance = model.read_provenance(stage)
        seen_mask = seen_mask | provenance.compute_seen_mask(records, dataset.records)
        seen_masks[stage] = seen_mask
        excluded_row_counts[stage] = sum(
            record.has_labels_for(stage) for record in compress(records, seen_mask & split_mask)
        )
    evaluated_stages = [
        frozenset(
            stage
            for stage, stage_seen_mask in seen_masks.items()
            if not stage_seen_mask[row_index] and record.has_labels_for(stage)
        )
        for row_index, record in enumerate(records)
    ]

    if model.target_calibration:
        provenance = model.read_provenance(TARGET_DIRECTORY_NAME)
        seen_mask = seen_mask | provenance.compute_seen_mask(records, dataset.records)
        excluded_row_counts[TARGET_DIRECTORY_NAME] = sum(
            record.target is not None for record in compress(records, seen_mask & split_mask)
        )
        records = [
            replace(record, target=None) if is_seen else record
            for record, is_seen in zip(records, seen_mask.tolist(), strict=True)
        ]

    has_stage = np.array([bool(stages) for stages in evaluated_stages], bool)
    has_target = np.array([record.target is not None for record in records], bool)
    evaluable_mask = has_stage | has_target
    return RowSelection(
        records=list(compress(records, evaluable_mask & split_mask)),
        evaluated_stages=list(compress(evaluated_stages, evaluable_mask & split_mask)),
        excluded_row_counts=excluded_row_counts,
        unused_row_count=int((evaluable_mask & ~split_mask & ~seen_mask).sum()),
        is_test_split_empty=bool(records) and not split_mask.any(),
    )


def _has_ground_truth(record: Record, ground_truth_level: GroundTruthLevel) -> bool:
    """Return whether `record` has every label that replaces a prediction at this level."""
    stages = ground_truth_level.ground_truth_stages
    if stages and record.is_background:
        return False
    return all(map(record.has_labels_for, stages))


def _compute_test_mask(records: list[Record], dataset: LabelSet) -> BoolArray:
    """Return which of `records` are `test` rows, or have no split where `dataset` has none."""
    # Background rows and head rows are considered separately: they may come from different sheets,
    # of which only one has a split.
    kinds_with_test_split = {
        record.is_background for record in dataset.records if record.split is Split.TEST
    }

    def is_test_row(record: Record) -> bool:
        if record.split is None:
            return record.is_background not in kinds_with_test_split
        return record.split is Split.TEST

    return np.array(list(map(is_test_row, records)), bool)
