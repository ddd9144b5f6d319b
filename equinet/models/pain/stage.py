"""The scorer stage with ordinal heads on region crops."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self, cast

from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop
from equinet.models.pain.config import RegionSettings
from equinet.models.pain.predictor import RegionPredictor
from equinet.models.runtime import InferenceBackend
from equinet.models.stage import DeepMethod
from equinet.stage import Method, WeightedScorer

if TYPE_CHECKING:
    from equinet.models.module import NetworkModule
    from equinet.models.pain.module import PainModule
    from equinet.models.trainer_factory import TrainerFactory

# Keys of arrays.safetensors.
_MEAN_GEOMETRY_KEY = "usual_geometry"
_MIN_READABILITY_KEY = "min_readable"

_FOLD_COUNT = 5


@dataclass(kw_only=True)
class DeepScorer(DeepMethod, WeightedScorer):
    """Region heads.

    Args:
        from_init: Continue from the scorer of --init, item by item.
        empty_is_unreadable: On a graded row, an empty item could not be judged, and teaches that.
    """

    kind = "deep_pain"
    required_keys = (_MEAN_GEOMETRY_KEY,)
    rounds_scores = False
    must_grade = True
    network: RegionSettings = field(default_factory=RegionSettings)
    from_init: bool = True
    empty_is_unreadable: bool = False
    _excluded_items: Collection[str] = field(init=False, repr=False, compare=False, default=())

    def get_compatible_start(self, start: Method | None) -> Self | None:
        return super().get_compatible_start(start) if self.from_init else None

    def build_module(self, start: Self | None) -> NetworkModule:
        from equinet.models.pain.module import PainModule

        module = PainModule(
            **self.get_module_arguments(),
            grids=start.backend.network.arguments["grids"] if start else None,
            # A tuned backbone serves all the heads, so only the validation animals stay unseen.
            folds=1 if self.network.tune else _FOLD_COUNT,
            top_weight=self.top_weight,
            penalty=self.network.penalty,
            scheme=self.scheme.definition,
            scale=self.scale.definition,
        )
        if start:
            has_same_points = start.scheme.point_names == self.scheme.point_names
            mean_geometry = start.arrays[_MEAN_GEOMETRY_KEY] if has_same_points else None
            module.prepare_transfer(mean_geometry, start._excluded_items)
        return module

    def configure_datamodule(self, data: StageData) -> StageData:
        data = super().configure_datamodule(data)
        return data.replace_options(
            donkify=self.donkify, empty_is_unreadable=self.empty_is_unreadable
        )

    def finalize_fit(
        self, module: NetworkModule, data: StageData, trainers: TrainerFactory, start: Self | None
    ) -> None:
        from equinet.models.pain.fitting import build_item_transfer, evaluate_held_out

        module = cast("PainModule", module)
        if trainers.get_trained_module(self.stage):  # `data` was never attached to its Trainer.
            data = data.replace_options(size=module.size, copies=0, folds=module.folds)
        initial_module = module.copy_with_initial_weights() if module.source_indices else None
        held_out = evaluate_held_out(module, initial_module, data, trainers)
        self.arrays[_MEAN_GEOMETRY_KEY] = module.usual.cpu().numpy()
        self.arrays[_MIN_READABILITY_KEY] = held_out.min_readability

        item_transfer = None
        if start and initial_module:
            # With `empty_is_unreadable`, the new readability heads have labels of their own.
            thresholds = (
                None if self.empty_is_unreadable else start.arrays.get(_MIN_READABILITY_KEY)
            )
            item_transfer = build_item_transfer(
                module, initial_module.network, held_out, thresholds
            )
        self.fit_result = replace(
            self.fit_result,
            held_out_scores=held_out.scores,
            has_independent_heads=True,
            item_transfer=item_transfer,
        )

    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        return self.predict_with_degradations(head_crops)[0]

    def predict_with_degradations(
        self, head_crops: Sequence[HeadCrop]
    ) -> tuple[FloatArray, list[list[str]]]:
        predictor = RegionPredictor(
            self.backend,
            self.scheme,
            self.scale,
            self.arrays[_MEAN_GEOMETRY_KEY],
            self.arrays.get(_MIN_READABILITY_KEY),
        )
        return predictor.predict(head_crops)

    def exclude_items(self, item_names: Collection[str]) -> Self:
        scorer = copy(self)
        scorer._excluded_items = item_names
        return scorer

    def replace_backbone(self, backbone: str, size: int) -> Self:
        return replace(
            self, network=replace(self.network, tune=False, backbone=backbone, size=size)
        )

    @property
    def allows_init_fallback(self) -> bool:
        return self.from_init

    @property
    def encoder_backend(self) -> InferenceBackend:
        return self.backend

    @property
    def predicts_readability(self) -> bool:
        return _MIN_READABILITY_KEY in self.arrays
