"""Rerunning the experiments of both papers on a dataset."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from equinet.anatomy.pose import Pose, View
from equinet.anatomy.scale import Scale
from equinet.annotations.records import LabelSet, Record, Split, Stage
from equinet.baseline.arfap.fitting import extract_dataset_features
from equinet.baseline.mean_shape import MeanShapeLandmarker
from equinet.baseline.sdm import SdmLandmarker
from equinet.baseline.svr.stage import SvrScorer
from equinet.data.splits import assign_splits
from equinet.errors import EquinetError
from equinet.evaluation.evaluator import Evaluation, describe_reference_labels, evaluate_pipeline
from equinet.evaluation.outcomes import GroundTruthLevel
from equinet.experiments import hummel, jonkers, published
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.pipeline.batches import map_in_batches
from equinet.pipeline.pipeline import Pipeline
from equinet.reports.tables import Table
from equinet.training.config import Config, get_init_values
from equinet.training.run import build_datamodule, train_without_evaluation

log = logging.getLogger(__name__)

_HORSE_RUN_NAME = "hummel2020"
_DONKEY_RUN_NAME = "donkeys"
_DONKEY_TEST_FRACTION = 0.2
_LANDMARK_TABLE_METHODS = ("ert", "sdm", "mean_shape")
_FUSION_METHODS = ("min", "mean", "weighted")


@runtime_checkable
class _EnsembleScorer(Protocol):
    """A scorer that exposes its members' scores. See `SvrScorer`."""

    @property
    def member_names(self) -> list[str]: ...

    def predict_member_scores(self, head_crops: Sequence[HeadCrop]) -> FloatArray: ...

    def fuse_member_scores(
        self, views: Sequence[View], scores: FloatArray, method: str
    ) -> FloatArray: ...


class _DonkeyValidatedSvrScorer(SvrScorer):
    """Section IV-F's scorer, whose grid search trains on horses and validates on donkeys."""

    validation_species = "donkey"


@dataclass(frozen=True)
class _EnsembleEvaluation:
    """An evaluation, with (outcomes, items) scores by member name and by fusion method."""

    evaluation: Evaluation
    member_scores: dict[str, FloatArray]
    fused_scores: dict[str, FloatArray]


@dataclass(frozen=True)
class ExperimentRunner:
    """Trains the papers' systems, and measures their tables.

    Attributes:
        config: The settings of Hummel's system.
        dataset: Records with splits, and with labels for every stage.
        output_directory: Gets an ordinary run directory for each model.
    """

    config: Config
    dataset: LabelSet
    output_directory: Path

    @classmethod
    def from_config(cls, config: Config, output_directory: Path) -> ExperimentRunner:
        """Load `config.data`, and raise EquinetError if it has no labels for some stage."""
        data = build_datamodule(config)
        data.setup()
        dataset = data.labels
        unlabelled_stages = [
            stage for stage in Stage if not any(r.has_labels_for(stage) for r in dataset.records)
        ]
        if unlabelled_stages:
            raise EquinetError(
                "the papers' experiments need labels for every stage; the data has none "
                f"for {', '.join(unlabelled_stages)}"
            )
        return cls(config, dataset, output_directory)

    @property
    def notes(self) -> list[str]:
        """The caveats to print with the tables."""
        notes = [published.PUBLISHED_METRICS_NOTE, *describe_reference_labels(self.dataset)]
        if not self._get_donkey_records():
            notes.append("There are no donkeys, so Tables VI to IX are left out.")
        return notes

    def generate_tables(self) -> Iterator[Table]:
        """Yield each table as soon as it is measured."""
        horses = self._build_label_set(
            r for r in self.dataset.records if r.species != "donkey" and not r.is_background
        )
        yield from self._build_thesis_tables(horses)
        pipeline = self._train_pipeline(self.config, horses, _HORSE_RUN_NAME)
        yield from self._generate_horse_tables(pipeline, horses)
        if donkey_records := self._get_donkey_records():
            yield from self._generate_transfer_tables(pipeline, donkey_records)
            yield self._build_mixed_training_table(horses.records, donkey_records)

    def _build_thesis_tables(self, horses: LabelSet) -> list[Table]:
        """The thesis has no test set: it cross-validates on all its images."""
        log.info("extracting the five ARFAP measures")
        labels = self._build_label_set(_set_split(horses.records, Split.TRAIN))
        labels = labels.convert_to_scale(Scale.load("arfap"))
        records = [record for record in labels.records if record.has_labels_for(Stage.PAIN)]
        if not records:
            return []
        _, item_features = extract_dataset_features(labels, records, prune_lips=False)
        seed = self.config.split.seed
        return jonkers.build_thesis_tables(records, item_features, labels.scale, seed)

    def _generate_horse_tables(self, pipeline: Pipeline, horses: LabelSet) -> Iterator[Table]:
        """Yield Tables I to V."""
        pose_evaluation = _evaluate_without_grades(pipeline, horses, GroundTruthLevel.BOX)
        yield hummel.build_pose_table("I", "horses", pose_evaluation)

        method_name = self.config.landmarks.method_name
        landmark_evaluation = _evaluate_without_grades(pipeline, horses, GroundTruthLevel.POSE)
        evaluations = {method_name: landmark_evaluation} | self._evaluate_other_landmarkers(horses)
        yield hummel.build_landmark_method_table(
            {name: evaluations.get(name) for name in _LANDMARK_TABLE_METHODS}
        )
        yield hummel.build_region_error_table("III", "horses", method_name, landmark_evaluation)

        result = _evaluate_ensemble(pipeline, horses)
        yield hummel.build_grade_f1_table(
            "IV", "each descriptor on horses", result.evaluation, result.member_scores
        )
        yield hummel.build_grade_f1_table(
            "V", "fusion on horses", result.evaluation, result.fused_scores
        )

    def _evaluate_other_landmarkers(self, horses: LabelSet) -> dict[str, Evaluation]:
        """Train and evaluate SDM and the mean shape, unless `config` already selects them."""
        evaluations = {}
        for landmarker in (SdmLandmarker(donkify=0), MeanShapeLandmarker(donkify=0)):
            name = landmarker.method_name
            if name != self.config.landmarks.method_name:
                config = replace(
                    self._get_init_config(), stages=["landmarks"], landmarks=landmarker
                )
                pipeline = self._train_pipeline(config, horses, name)
                evaluations[name] = _evaluate_without_grades(
                    pipeline, horses, GroundTruthLevel.POSE
                )
        return evaluations

    def _generate_transfer_tables(
        self, pipeline: Pipeline, donkey_records: list[Record]
    ) -> Iterator[Table]:
        """Yield Tables VI to VIII. `pipeline` has seen no donkey, so all are test data."""
        donkeys = self._build_label_set(_set_split(donkey_records, Split.TEST))
        landmark_evaluation = _evaluate_without_grades(pipeline, donkeys, GroundTruthLevel.POSE)
        pose_evaluation = _evaluate_without_grades(pipeline, donkeys, GroundTruthLevel.BOX)
        method_name = self.config.landmarks.method_name
        yield hummel.build_pose_table("VI", "donkeys", pose_evaluation)
        yield hummel.build_donkey_landmark_table(method_name, landmark_evaluation)
        yield hummel.build_region_error_table("VIII", "donkeys", method_name, landmark_evaluation)

    def _build_mixed_training_table(
        self, horse_records: Iterable[Record], donkey_records: Iterable[Record]
    ) -> Table:
        """Return Table IX. Section IV-F splits the donkeys anew, and uses no frontal heads."""
        donkeys = self._build_label_set(_set_split(donkey_records, None))
        donkeys = assign_splits(donkeys, 0, _DONKEY_TEST_FRACTION, self.config.split.seed)
        records = [*_set_split(horse_records, Split.TRAIN), *donkeys.records]
        labels = self._build_label_set(r for r in records if r.head.pose is not Pose.FRONTAL)

        scorer = _DonkeyValidatedSvrScorer(**get_init_values(self.config.pain))
        config = replace(self._get_init_config(), stages=["pain"], pain=scorer)
        result = _evaluate_ensemble(self._train_pipeline(config, labels, _DONKEY_RUN_NAME), labels)
        title = "trained on all horses and most donkeys, tested on the other donkeys"
        return hummel.build_grade_f1_table("IX", title, result.evaluation, result.member_scores)

    def _get_donkey_records(self) -> list[Record]:
        return [record for record in self.dataset.records if record.species == "donkey"]

    def _build_label_set(self, records: Iterable[Record]) -> LabelSet:
        return replace(self.dataset, records=tuple(records))

    def _get_init_config(self) -> Config:
        """Return `config` with the run on horses as its `init`."""
        return replace(self.config, init=str(self.output_directory / _HORSE_RUN_NAME))

    def _train_pipeline(self, config: Config, labels: LabelSet, run_name: str) -> Pipeline:
        return train_without_evaluation(config, labels, self.output_directory / run_name)


def _set_split(records: Iterable[Record], split: Split | None) -> list[Record]:
    return [replace(record, split=split) for record in records]


def _evaluate_without_grades(
    pipeline: Pipeline, dataset: LabelSet, ground_truth_level: GroundTruthLevel
) -> Evaluation:
    """Evaluate on `dataset` with its grades removed, so that the slow scorer does not run."""
    records = tuple(replace(r, head=replace(r.head, grades=None)) for r in dataset.records)
    return evaluate_pipeline(pipeline, replace(dataset, records=records), ground_truth_level)


def _evaluate_ensemble(pipeline: Pipeline, dataset: LabelSet) -> _EnsembleEvaluation:
    """Evaluate the scorer on labelled landmarks, and score with each member and each fusion."""
    evaluation = evaluate_pipeline(pipeline, dataset, GroundTruthLevel.LANDMARKS)
    scorer = pipeline.scorer
    if not isinstance(scorer, _EnsembleScorer):
        raise EquinetError("the paper's tables need pain.method svr, and graded training rows")
    records = [outcome.record for outcome in evaluation.outcomes]
    scores_per_record = map_in_batches(
        records,
        lambda record: ImagePyramid.from_file(record.image_path),
        lambda batch: scorer.predict_member_scores(
            [HeadCrop(image, record.head, record.mask_path) for record, image in batch]
        ),
    )
    scores = np.stack(list(scores_per_record))  # (records, items, members)
    views = [record.head.pose.view for record in records if record.head.pose]
    return _EnsembleEvaluation(
        evaluation,
        member_scores={name: scores[..., i] for i, name in enumerate(scorer.member_names)},
        fused_scores={
            method: scorer.fuse_member_scores(views, scores, method) for method in _FUSION_METHODS
        },
    )
