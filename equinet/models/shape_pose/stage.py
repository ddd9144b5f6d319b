"""The pose stage that classifies the landmark network's output, without a network of its own."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from equinet.anatomy.landmark_prediction import LandmarkPrediction
from equinet.anatomy.pose import POSES
from equinet.annotations.records import Split
from equinet.data.image_cache import load_head_crop
from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.batches import map_batched
from equinet.io.image import HeadCrop
from equinet.models.shape_pose.fitting import choose_network_weight, fit_shape_regression
from equinet.models.shape_pose.predictor import ShapePosePredictor, compute_shape_features
from equinet.stage import Capability, FitResult, Method, PoseClassifier

if TYPE_CHECKING:
    from equinet.models.trainer_factory import TrainerFactory

log = logging.getLogger(__name__)

# Keys of stage.json and arrays.safetensors.
IMAGE_COUNT_KEY = "photos"
NETWORK_WEIGHT_KEY = "network_weight"
_WEIGHTS_KEY = "weights"
_BIAS_KEY = "bias"


@dataclass(kw_only=True)
class ShapePoseClassifier(PoseClassifier):
    """Classifies the points of any landmark network that has its scheme."""

    kind = "shared_pose"
    required_keys = (_WEIGHTS_KEY, _BIAS_KEY)
    requires = frozenset([Capability.LANDMARK_PREDICTION])

    def fit(
        self, data: StageData, trainers: TrainerFactory | None = None, start: Method | None = None
    ) -> Self:
        super().fit(data)
        # With `start`, the validation records are kept for choosing between it and this fit.
        records = data.records(Split.TRAIN if start else None)
        head_crops = map_batched(data.auto_labeller.analyze_heads, map(load_head_crop, records))
        predictions = [_get_landmark_prediction(head_crop) for head_crop in head_crops]
        labels = [POSES.index(record.head.pose) for record in records if record.head.pose]
        features = compute_shape_features(predictions, self.scheme)
        weights, bias = fit_shape_regression(features, labels)
        self.arrays = {_WEIGHTS_KEY: weights, _BIAS_KEY: bias}
        self.values = {
            IMAGE_COUNT_KEY: len(records),
            NETWORK_WEIGHT_KEY: choose_network_weight(predictions, labels),
        }
        earlier_stage = self.get_compatible_start(start)
        if earlier_stage and earlier_stage.scheme.point_names == self.scheme.point_names:
            self._average_with(earlier_stage)
        return self

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        predictor = ShapePosePredictor(
            self.scheme,
            self.arrays[_WEIGHTS_KEY],
            self.arrays[_BIAS_KEY],
            self.get_value(NETWORK_WEIGHT_KEY, float),
        )
        return predictor.predict([_get_landmark_prediction(crop) for crop in head_crops])

    def adapt_to_new_inputs(self) -> Self:
        """Ignore the new landmark network's pose output, which may have had no pose labels."""
        adapted = copy(self)
        adapted.values = self.values | {NETWORK_WEIGHT_KEY: 0.0}
        return adapted

    @property
    def allows_init_fallback(self) -> bool:
        return True

    def _average_with(self, start: Self) -> None:
        """Weight both regressions by their image counts, so that few images change little."""
        start_count = start.get_value(IMAGE_COUNT_KEY, int)
        total_count = start_count + self.get_value(IMAGE_COUNT_KEY, int)
        start_weight = start_count / total_count
        self.arrays = {
            name: array + start_weight * (start.arrays[name] - array)
            for name, array in self.arrays.items()
        }
        self.values[IMAGE_COUNT_KEY] = total_count
        self.fit_result = FitResult(is_continued=True)
        log.info("pose: averaged with --init's, which counts for %.0f%%", 100 * start_weight)


def _get_landmark_prediction(head_crop: HeadCrop) -> LandmarkPrediction:
    if head_crop.landmark_prediction is None:
        raise ValueError("The shared pose needs head crops from `Landmarker.analyze_heads`.")
    return head_crop.landmark_prediction
