"""Evaluate a model on the rows of a dataset that it has not seen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from equinet.anatomy.pose import POSES, VIEWS
from equinet.annotations.records import LabelSet, Record, Stage
from equinet.errors import EquinetError
from equinet.evaluation import notes, statistics
from equinet.evaluation.bootstrap import Bootstrap, Estimate, Statistic
from equinet.evaluation.outcomes import GroundTruthLevel, RecordOutcome
from equinet.evaluation.prediction import predict_outcomes
from equinet.evaluation.row_selection import RowSelection, convert_labels_for_model, select_rows
from equinet.evaluation.significance import Significance, compute_paired_significance
from equinet.evaluation.target import build_target_statistics
from equinet.evaluation.transfer import (
    ProvenanceByStage,
    accumulate_provenance,
    describe_transfer,
    find_transfer_stages,
)
from equinet.geometry.arrays import BoolArray, FloatArray
from equinet.io.json_keys import to_json
from equinet.pipeline.pipeline import Pipeline
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.provenance import UNKNOWN_SPECIES
from equinet.storage.target_calibration import TARGET_DIRECTORY_NAME

ALL_SUBSET = "all"
"""The key of `Evaluation.subsets` that selects every row."""
SYNTHETIC_DATA_NOTE = (
    "These heads are drawings. The figures show that the software works; they are not "
    "accuracy on animals."
)
_MODEL_LABELLED_NOTE = (
    "The reference is model-labelled: these figures are agreement with another model, not with a "
    "veterinary assessment."
)


class NothingToEvaluateError(EquinetError):
    """No row has a label that the model can be evaluated on."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's outcome on each evaluated row, and the metrics computed from them.

    Attributes:
        model_directory: The evaluated model, or that of the first fold.
        dataset: The labels, converted to the model's scale and scheme.
        ground_truth_level: The last stage whose labels replaced predictions.
        outcomes: One for each evaluated row.
        excluded_row_counts: Per stage, the number of labelled rows that are excluded because that
            stage or an earlier one has seen them.
        fold_count: The number of cross-validation folds, or 0 for a single model.
        unused_row_count: The number of unseen rows outside the `test` split.
    """

    model_directory: ModelDirectory
    dataset: LabelSet
    ground_truth_level: GroundTruthLevel
    outcomes: list[RecordOutcome]
    excluded_row_counts: dict[str, int]
    fold_count: int = 0
    unused_row_count: int = 0

    @property
    def is_cross_validated(self) -> bool:
        return self.fold_count > 0

    @cached_property
    def statistics(self) -> statistics.Statistics:
        """The per-row terms of each metric, by metric name."""
        outcomes, model = self.outcomes, self.model_directory
        return (
            statistics.build_detection_statistics(outcomes)
            | statistics.build_pose_statistics(outcomes)
            | statistics.build_landmark_statistics(outcomes, model.scheme)
            | statistics.build_grade_statistics(outcomes, model.scale)
            | statistics.build_rater_statistics(outcomes, model.scale)
            | build_target_statistics(outcomes)
        )

    @cached_property
    def groups(self) -> list[str]:
        """Each row's animal."""
        return [outcome.record.group for outcome in self.outcomes]

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.groups)

    def compute_significance(
        self, first: Statistic, second: Statistic, subset: str = ALL_SUBSET
    ) -> Significance:
        """Test `second` minus `first` on the rows of `subset`, which is a key of `subsets`."""
        return compute_paired_significance(
            first, second, self.groups, self.subsets[subset], self.is_cross_validated
        )

    @cached_property
    def subsets(self) -> dict[str, BoolArray]:
        """The (rows,) mask of `ALL_SUBSET` and of each species, view and pose that has rows."""
        records = [outcome.record for outcome in self.outcomes]
        poses = [record.head.pose for record in records]
        masks = {ALL_SUBSET: [True] * len(records)}
        if self.species != [UNKNOWN_SPECIES]:
            for species in self.species:
                masks[f"species {species}"] = [_has_species(record, species) for record in records]
        for view in VIEWS:
            masks[f"view {view}"] = [pose is not None and pose.view is view for pose in poses]
        for pose in POSES:
            masks[f"pose {pose}"] = [labelled_pose is pose for labelled_pose in poses]
        return {name: np.array(mask) for name, mask in masks.items() if any(mask)}

    @cached_property
    def metrics(self) -> dict[str, dict[str, Estimate]]:
        """The estimates by subset, then by metric name. An undefined metric is absent."""
        return {
            subset: {
                name: estimate
                for name, statistic in self.statistics.items()
                if (estimate := self.bootstrap.estimate_metric(statistic, row_mask))
            }
            for subset, row_mask in self.subsets.items()
        }

    @property
    def species(self) -> list[str]:
        """The sorted species of the evaluated heads, with `UNKNOWN_SPECIES` for a missing one."""
        records = [outcome.record for outcome in self.outcomes if not outcome.record.is_background]
        return sorted({record.species or UNKNOWN_SPECIES for record in records})

    @property
    def species_subsets(self) -> dict[str, str]:
        """Each species' key in `subsets`, or `{"": ALL_SUBSET}` if no row has a species."""
        if self.species in ([], [UNKNOWN_SPECIES]):
            return {"": ALL_SUBSET}
        return {species: f"species {species}" for species in self.species}

    @cached_property
    def transfer_stages_by_species(self) -> dict[str, list[Stage]]:
        """Per species, the stages that have not seen it, directly or through an earlier stage."""
        provenances = self._read_provenances()
        return {
            species: find_transfer_stages(species, provenances)
            for species in self.species
            if species != UNKNOWN_SPECIES
        }

    @property
    def self_labelled_row_counts(self) -> dict[Stage, int]:
        """Per stage, the number of rows that are excluded because their label is a prediction."""
        row_counts = {
            stage: sum(stage in outcome.self_labelled_stages for outcome in self.outcomes)
            for stage in Stage
        }
        return {stage: count for stage, count in row_counts.items() if count}

    @cached_property
    def notes(self) -> list[str]:
        """The protocol and the caveats of the metrics, as sentences."""
        return [
            *notes.describe_protocol(
                self.groups, self.ground_truth_level, self.fold_count, self.unused_row_count
            ),
            *describe_reference_labels(self.dataset),
            *notes.describe_consensus(self.outcomes),
            *notes.describe_unmatched_rows(self.outcomes),
            *self._describe_transfers(),
            *notes.describe_seen_rows(self.excluded_row_counts),
            *notes.describe_self_labelled_rows(self.self_labelled_row_counts),
            *self.model_directory.list_warnings(),
        ]

    def _read_provenances(self) -> ProvenanceByStage:
        return accumulate_provenance(self.model_directory, self.ground_truth_level.predicted_stages)

    def _describe_transfers(self) -> Iterator[str]:
        provenances = self._read_provenances()
        for species, transfer_stages in self.transfer_stages_by_species.items():
            # An evaluation on only donkeys could be mistaken for transfer, so it always has a note.
            if transfer_stages or (species != "horse" and len(self.species) == 1):
                yield describe_transfer(species, provenances)

    def assign_fold(self, fold_number: int) -> Evaluation:
        """Return a copy whose outcomes have `fold_number`, which counts from 1."""
        outcomes = [replace(outcome, fold_number=fold_number) for outcome in self.outcomes]
        return replace(self, outcomes=outcomes)

    def compute_confusion_matrices(self) -> dict[str, tuple[list[str], FloatArray]]:
        """Return the class names and (labelled, predicted) counts of the pose and of each item.

        The pose matrix has an extra last column for missed heads. Empty matrices are omitted.
        """
        scale = self.model_directory.scale
        pose_counts = self.statistics["pose.f1"].rows.sum(axis=0)[:-1]
        matrices = {"pose": ([*map(str, POSES), "missed"], pose_counts)}
        grade_names = [str(grade) for grade in range(scale.max_grade + 1)]
        for item in scale.item_names:
            matrices[item] = grade_names, self.statistics[f"ungated.{item}.kappa"].rows.sum(axis=0)
        return {
            name: (class_names, counts)
            for name, (class_names, counts) in matrices.items()
            if counts.any()
        }

    def to_dict(self) -> dict[str, object]:
        """Return the content of metrics.json."""
        return {
            "given": self.ground_truth_level,
            "rows": len(self.outcomes),
            "unused_rows": self.unused_row_count,
            "drawn": self.dataset.is_synthetic,
            "label_source": self.dataset.label_source,
            "transfer": self.transfer_stages_by_species,
            "left_out": self.excluded_row_counts,
            "own_output": self.self_labelled_row_counts,
            "notes": self.notes,
            "figures": to_json(self.metrics),
        }


def _has_species(record: Record, species: str) -> bool:
    if record.species or record.is_background:
        return record.species == species
    return species == UNKNOWN_SPECIES


def describe_reference_labels(dataset: LabelSet) -> list[str]:
    """Return a warning if `dataset` is synthetic or model-labelled, and otherwise []."""
    if dataset.is_synthetic:
        return [SYNTHETIC_DATA_NOTE]
    return [_MODEL_LABELLED_NOTE] if dataset.label_source == "model" else []


def evaluate_pipeline(
    pipeline: Pipeline,
    dataset: LabelSet,
    ground_truth_level: GroundTruthLevel = GroundTruthLevel.NOTHING,
    species: str | None = None,
    split: Literal["test", "unseen"] = "test",
) -> Evaluation:
    """Evaluate each stage on the rows that neither it nor an earlier stage has seen.

    Args:
        pipeline: The model to evaluate.
        dataset: The labelled rows.
        ground_truth_level: The last stage whose labels replace predictions.
        species: The only species to evaluate, or None for all.
        split: "test" uses only the `test` rows, if the data have a split. "unseen" ignores it.

    Raises:
        NothingToEvaluateError: No row remains.
    """
    model = pipeline.model_directory
    dataset = convert_labels_for_model(model, dataset, ground_truth_level)
    selection = select_rows(model, dataset, ground_truth_level, species, split == "unseen")
    if not selection.records:
        reason = _describe_empty_selection(selection, ground_truth_level, species)
        raise NothingToEvaluateError(f"nothing to evaluate in these rows: {reason}")
    outcomes = predict_outcomes(
        pipeline.load_all_stages(),
        selection.records,
        selection.evaluated_stages,
        ground_truth_level,
    )
    if not any(
        outcome.evaluated_stages or outcome.record.target is not None for outcome in outcomes
    ):
        raise NothingToEvaluateError(
            "nothing to evaluate in these rows: their labels are equinet's own predictions. "
            "Correct the points, or set `label_source` to `observer` where a person gave the grades"
        )
    return Evaluation(
        model,
        dataset,
        ground_truth_level,
        outcomes,
        selection.excluded_row_counts,
        unused_row_count=selection.unused_row_count,
    )


def _describe_empty_selection(
    selection: RowSelection, ground_truth_level: GroundTruthLevel, species: str | None
) -> str:
    if selection.unused_row_count or selection.is_test_split_empty:
        row_description = f"{species} row" if species else "row"
        reason = f"there is no unseen {row_description} with split `test`"
        if selection.unused_row_count:
            reason += f"; --split unseen scores {selection.unused_row_count} others"
        return reason
    if any(selection.excluded_row_counts.values()):
        return "the model has seen every photo or animal_id in them"
    if not ground_truth_level.ground_truth_stages:
        return "no row has a box, pose, landmarks or grades for a stage of this model"
    return (
        f"no row has both the labels that --given {ground_truth_level} uses as input and a label "
        "for a later stage of this model"
    )


def merge_fold_evaluations(folds: list[Evaluation]) -> Evaluation:
    """Return one evaluation with the outcomes of all `folds` of a cross-validation."""
    excluded_row_counts = {
        stage: sum(fold.excluded_row_counts.get(stage, 0) for fold in folds)
        for stage in (*Stage, TARGET_DIRECTORY_NAME)
    }
    return replace(
        folds[0],
        outcomes=[outcome for fold in folds for outcome in fold.outcomes],
        excluded_row_counts=excluded_row_counts,
        fold_count=len(folds),
        unused_row_count=0,  # One fold's other rows are the test rows of the other folds.
    )
