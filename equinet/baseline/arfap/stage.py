"""The scorer stage with Jonkers' SVMs. Importing this loads no scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.baseline.alignment import Aligner
from equinet.baseline.arfap.config import ArfapSettings
from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop
from equinet.models.runtime import Runtime
from equinet.stage import FitResult, Method, Scorer

if TYPE_CHECKING:
    from equinet.baseline.arfap.predictor import ArfapPredictor
    from equinet.models.trainer_factory import TrainerFactory

_PRUNE_LIPS_KEY = "prune_lips"  # In stage.json.
# In arrays.safetensors, each followed by `/<facing>/<item>`.
_FEATURES_PREFIX = "values"
_GRADES_PREFIX = "grades"

_IMAGE_DIRECTORY_NAME = "measures"


@dataclass(kw_only=True)
class ArfapScorer(Scorer):
    """An SVM for each facing and item, on a hand-crafted measure of that item.

    Fitting an SVM is deterministic and takes milliseconds, so the stage stores the training sets
    and refits on loading.
    """

    kind = "arfap"
    required_keys = (_PRUNE_LIPS_KEY,)
    arfap: ArfapSettings = field(default_factory=ArfapSettings)
    out: str | None = None  # Set to the run's directory, like every field of `Config`.
    _predictor: ArfapPredictor = field(init=False, repr=False, compare=False)

    def fit(
        self, data: StageData, trainers: TrainerFactory | None = None, start: Method | None = None
    ) -> Self:
        from equinet.baseline.arfap.fitting import extract_dataset_features, predict_held_out_grades

        super().fit(data)
        records = data.records()
        image_directory = None
        if self.arfap.save_pictures:
            image_directory = Path(self.out or "", _IMAGE_DIRECTORY_NAME)
        aligner, training_sets = extract_dataset_features(
            data.labels, records, self.arfap.prune_lips, image_directory
        )

        self.values = {_PRUNE_LIPS_KEY: self.arfap.prune_lips}
        self.arrays = aligner.to_arrays()
        for (facing, item_name), training_set in training_sets.items():
            self.arrays[f"{_FEATURES_PREFIX}/{facing}/{item_name}"] = training_set.features
            self.arrays[f"{_GRADES_PREFIX}/{facing}/{item_name}"] = training_set.grades
        held_out_grades = predict_held_out_grades(
            training_sets, records, self.scale.item_names, data.seed
        )
        self.fit_result = FitResult(held_out_scores=held_out_grades)
        self._predictor = self._create_predictor()
        return self

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        return self._predictor.predict(head_crops)

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, scale: Scale, runtime: Runtime) -> Self:
        scorer = super().load(directory, scheme, scale, runtime)
        scorer._predictor = scorer._create_predictor()
        return scorer

    def _create_predictor(self) -> ArfapPredictor:
        from equinet.baseline.arfap.predictor import ArfapPredictor
        from equinet.baseline.arfap.svm import GradeSvm

        grades_by_key = self.get_arrays_with_prefix(_GRADES_PREFIX)
        svms = {
            key: GradeSvm().fit(features, grades_by_key[key])
            for key, features in self.get_arrays_with_prefix(_FEATURES_PREFIX).items()
        }
        return ArfapPredictor(
            Aligner.from_arrays(self.scheme, self.arrays),
            svms,
            self.scale.item_names,
            self.get_value(_PRUNE_LIPS_KEY, bool),
        )
