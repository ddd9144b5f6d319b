"""The scorer stage with Hummel's ensemble. Importing this loads no torch or scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from equinet.anatomy.pose import View
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.baseline.svr.config import DEEP_MEMBER, SvrSettings
from equinet.baseline.svr.ensemble import SvrEnsemble
from equinet.baseline.svr.features import DescriptorExtractor
from equinet.baseline.svr.predictor import SvrPredictor
from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop
from equinet.models.config import VGG16
from equinet.models.pain.config import RegionSettings
from equinet.models.pain.stage import DeepScorer
from equinet.models.runtime import Runtime
from equinet.stage import FitResult, Method, WeightedScorer

if TYPE_CHECKING:
    from equinet.models.trainer_factory import TrainerFactory

# Keys of stage.json.
_MEMBER_NAMES_KEY = "members"
_FUSION_METHOD_KEY = "fusion"
_HYPERPARAMETERS_KEY = "models"
_BACKEND_CACHE_KEY = "network_key"

_VGG16_MEMBER = "vgg16"
_VGG16_INPUT_SIZE_PX = 224


@dataclass(kw_only=True)
class SvrScorer(WeightedScorer):
    """Support vector regressors on several descriptors, with late fusion of their scores."""

    kind = "svr"
    required_keys = (_MEMBER_NAMES_KEY, _FUSION_METHOD_KEY, _HYPERPARAMETERS_KEY)
    downscaled_head_count = 16  # The descriptors take about a second per head.
    validation_species: ClassVar[str | None] = None
    """See `SvrFitter`."""

    svr: SvrSettings = field(default_factory=SvrSettings)
    network: RegionSettings = field(default_factory=RegionSettings)
    pretrained: bool = True
    _predictor: SvrPredictor = field(init=False, repr=False, compare=False)

    def fit(
        self, data: StageData, trainers: TrainerFactory | None = None, start: Method | None = None
    ) -> Self:
        from equinet.baseline.svr.fitting import SvrFitter

        super().fit(data)
        extractor = self._create_descriptor_extractor(trainers, data.seed)
        deep_scorer = self._fit_deep_scorer(data, trainers, start)
        deep_result = deep_scorer.fit_result if deep_scorer else FitResult()
        fitter = SvrFitter(
            data=data,
            settings=self.svr,
            descriptor_extractor=extractor,
            top_weight=self.top_weight,
            donkify=self.donkify,
            validation_species=self.validation_species,
        )
        svr_fit = fitter.fit(deep_result.held_out_scores)

        self.values = {
            _MEMBER_NAMES_KEY: list(self.svr.descriptors),
            _FUSION_METHOD_KEY: self.svr.fusion,
            _HYPERPARAMETERS_KEY: svr_fit.ensemble.get_hyperparameters(),
            _BACKEND_CACHE_KEY: list(extractor.backend_cache_key),
        }
        self.arrays = svr_fit.ensemble.to_arrays()
        self.fit_result = FitResult(
            is_continued=deep_result.is_continued, held_out_scores=svr_fit.held_out_scores
        )
        self._predictor = self._create_predictor(extractor, deep_scorer)
        return self

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        views = [head_crop.pose.view for head_crop in head_crops]
        fusion_method = self.get_value(_FUSION_METHOD_KEY, str)
        return self.fuse_member_scores(views, self.predict_member_scores(head_crops), fusion_method)

    @property
    def member_names(self) -> list[str]:
        """The `svr.descriptors` that it was fitted with."""
        return list(self.get_value(_MEMBER_NAMES_KEY, list))

    def predict_member_scores(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        """Return (heads, items, members) scores before fusion, in the order of `member_names`."""
        return self._predictor.predict_member_scores(head_crops)

    def fuse_member_scores(
        self, views: Sequence[View], scores: FloatArray, method: str
    ) -> FloatArray:
        """Fuse the `predict_member_scores` of heads in `views` to (heads, items) by `method`."""
        return self._predictor.fuse_member_scores(views, scores, method)

    def save(self, directory: Path) -> None:
        super().save(directory)
        if backend := self._predictor.descriptor_extractor.backend:
            backend.save(directory / _VGG16_MEMBER)
        if deep_scorer := self._predictor.deep_scorer:
            deep_scorer.save(directory / DEEP_MEMBER)

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, scale: Scale, runtime: Runtime) -> Self:
        scorer = super().load(directory, scheme, scale, runtime)
        backend, deep_scorer = None, None
        if _VGG16_MEMBER in scorer.member_names:
            backend = runtime.load_backend(directory / _VGG16_MEMBER)
        if DEEP_MEMBER in scorer.member_names:
            deep_scorer = DeepScorer.load(directory / DEEP_MEMBER, scheme, scale, runtime)
        cache_key = [*scorer.get_value(_BACKEND_CACHE_KEY, list), runtime.precision]
        extractor = DescriptorExtractor(runtime.cache_descriptors, backend, cache_key)
        scorer._predictor = scorer._create_predictor(extractor, deep_scorer)
        return scorer

    def list_unused_settings(self) -> list[str]:
        if DEEP_MEMBER in self.svr.descriptors:
            return self._create_deep_scorer().list_unused_settings()
        return ["network"]

    def _create_descriptor_extractor(
        self, trainers: TrainerFactory | None, seed: int
    ) -> DescriptorExtractor:
        if _VGG16_MEMBER not in self.svr.descriptors:
            return DescriptorExtractor()
        from equinet.models.descriptor import DescriptorNet

        network = DescriptorNet(VGG16, _VGG16_INPUT_SIZE_PX, self.pretrained)
        runtime = (trainers.runtime if trainers else Runtime()).select_fastest_precision()
        if runtime.precision == "bf16-mixed":
            network.round_to_bfloat16()
        weights_id = self.pretrained or f"seed {seed}"  # The seed identifies random weights.
        return DescriptorExtractor(
            backend=runtime.create_backend(network),
            backend_cache_key=[VGG16, weights_id, runtime.precision],
        )

    def _create_deep_scorer(self) -> DeepScorer:
        return DeepScorer(
            labelled_landmarks=self.labelled_landmarks,
            top_weight=self.top_weight,
            donkify=self.donkify,
            network=self.network,
            pretrained=self.pretrained,
        )

    def _fit_deep_scorer(
        self, data: StageData, trainers: TrainerFactory | None, start: Method | None
    ) -> DeepScorer | None:
        """Fit the deep member, if any, from `start` or from the deep member of `start`."""
        if DEEP_MEMBER not in self.svr.descriptors:
            return None
        deep_start = start._predictor.deep_scorer if isinstance(start, SvrScorer) else start
        return self._create_deep_scorer().fit(data, trainers, deep_start)

    def _create_predictor(
        self, extractor: DescriptorExtractor, deep_scorer: DeepScorer | None
    ) -> SvrPredictor:
        hyperparameters = self.get_value(_HYPERPARAMETERS_KEY, dict)
        ensemble = SvrEnsemble.from_arrays(self.scheme, self.arrays, hyperparameters)
        return SvrPredictor(
            ensemble, self.member_names, len(self.scale.items), extractor, deep_scorer
        )
