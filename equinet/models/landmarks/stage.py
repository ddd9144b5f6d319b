"""The landmark stage: a network that also says whether a box holds an equine's head."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop
from equinet.models.landmarks.config import LandmarkSettings
from equinet.models.landmarks.fitting import measure_peak_height, mine_hard_negatives
from equinet.models.landmarks.predictor import LandmarkPredictor, compute_flip_channels
from equinet.models.stage import DeepMethod
from equinet.stage import Capability, Landmarker

if TYPE_CHECKING:
    from equinet.models.module import NetworkModule
    from equinet.models.trainer_factory import TrainerFactory

# Keys of stage.json and arrays.safetensors.
VERIFIES_BOXES_KEY = "checks_boxes"
_PASS_COUNT_KEY = "passes"
_PEAK_HEIGHT_KEY = "usual_sharpness"
_ROTATES_UPRIGHT_KEY = "upright"
_FLIP_CHANNELS_KEY = "mirror_order"

_PASS_COUNT = 2
_AUGMENTATION_STRENGTH = 0.7
_MIN_EPOCH_EXAMPLE_COUNT = 120


@dataclass(kw_only=True)
class DeepLandmarker(DeepMethod, Landmarker):
    """A heatmap network for the points of all views."""

    kind = "deep_landmarks"
    required_keys = (_PASS_COUNT_KEY, _PEAK_HEIGHT_KEY, _FLIP_CHANNELS_KEY)
    provides = frozenset([Capability.LANDMARK_PREDICTION])
    uses_background_images = True
    inherits_thresholds = True
    network: LandmarkSettings = field(default_factory=LandmarkSettings)

    def build_module(self, start: Self | None) -> NetworkModule:
        from equinet.models.landmarks.module import LandmarkModule

        return LandmarkModule(**self.get_module_arguments(), scheme=self.scheme.definition)

    def configure_datamodule(self, data: StageData) -> StageData:
        data = super().configure_datamodule(data)
        return data.replace_options(
            donkify=self.donkify,
            proposals=mine_hard_negatives(data),
            min_examples=_MIN_EPOCH_EXAMPLE_COUNT,
            strength=_AUGMENTATION_STRENGTH,
        )

    def finalize_fit(
        self, module: NetworkModule, data: StageData, trainers: TrainerFactory, start: Self | None
    ) -> None:
        self.arrays[_FLIP_CHANNELS_KEY] = compute_flip_channels(self.scheme)
        if _PEAK_HEIGHT_KEY not in self.values:  # Otherwise it was inherited from `start`.
            peak_height = measure_peak_height(self.backend, data)
            self.values = {_PASS_COUNT_KEY: _PASS_COUNT, _PEAK_HEIGHT_KEY: peak_height}
        self.values |= {_ROTATES_UPRIGHT_KEY: True, VERIFIES_BOXES_KEY: True}

    def analyze_heads(self, head_crops: Sequence[HeadCrop]) -> list[HeadCrop]:
        predictions = self._create_predictor().predict_all_views(head_crops)
        return [
            replace(
                head_crop,
                rotation_degrees=prediction.rotation_degrees,
                landmark_prediction=prediction,
            )
            for head_crop, prediction in zip(head_crops, predictions, strict=True)
        ]

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        predictor = self._create_predictor()
        predictions = [crop.landmark_prediction for crop in head_crops if crop.landmark_prediction]
        if len(predictions) < len(head_crops):
            predictions = predictor.predict_all_views(head_crops)
        return np.stack(
            [
                predictor.select_pose_landmarks(prediction, head_crop.pose)
                for prediction, head_crop in zip(predictions, head_crops, strict=True)
            ]
        )

    @property
    def verifies_boxes(self) -> bool:
        return bool(self.values.get(VERIFIES_BOXES_KEY))

    def _create_predictor(self) -> LandmarkPredictor:
        return LandmarkPredictor(
            self.backend,
            self.scheme,
            flip_channels=self.arrays[_FLIP_CHANNELS_KEY],
            pass_count=self.get_value(_PASS_COUNT_KEY, int),
            reference_peak_height=self.get_value(_PEAK_HEIGHT_KEY, float),
            rotates_upright=bool(self.values.get(_ROTATES_UPRIGHT_KEY)),
        )
