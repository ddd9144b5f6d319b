"""The base class of the methods with a network. Importing this module loads no torch."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self, TypedDict

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import LabelSet, Split, compute_new_data_weight
from equinet.data.protocols import StageData
from equinet.models.config import NetworkSettings
from equinet.models.runtime import InferenceBackend, Runtime
from equinet.models.weight_transfer import WeightTransfer, transfer_weights
from equinet.stage import MIN_VALIDATION_ROWS, FitResult, Method

if TYPE_CHECKING:
    from equinet.models.module import NetworkModule
    from equinet.models.network import Network
    from equinet.models.trainer_factory import TrainerFactory

_HALF_WEIGHT_ANIMAL_COUNT = 40  # With this many, interpolation keeps half of the weight update.


class ModuleArguments(TypedDict):
    """The constructor arguments that every Lightning module takes from the settings."""

    backbone: str
    pretrained: bool
    size: int
    tune: bool
    lr: float
    backbone_lr: float


@dataclass(kw_only=True)
class DeepMethod(Method):
    """A method whose `fit` trains a Lightning module.

    Subclasses implement `build_module` and `predict`, and may extend `configure_datamodule` and
    `finalize_fit`. They import their module inside `build_module`, so that prediction on a CPU
    needs no torch.

    Attributes:
        inherits_thresholds: Whether the method, if it continues from `start` with too few
            validation rows, trains on those rows too and keeps the `values` of `start`.
        backend: Runs the fitted network.
    """

    inherits_thresholds: ClassVar[bool] = False

    network: NetworkSettings
    pretrained: bool = True
    init_lr_factor: float = 0.33
    backend: InferenceBackend = field(init=False, repr=False, compare=False)

    @abstractmethod
    def build_module(self, start: Self | None) -> NetworkModule:
        """Return the untrained module. `start` is the earlier stage if it has the same backbone."""

    def configure_datamodule(self, data: StageData) -> StageData:
        """Return `data` with the loader options that this network is trained with."""
        return data.replace_options(
            batch_size=self.network.batch_size, size=None, copies=self.network.cached_copy_count
        )

    def finalize_fit(
        self, module: NetworkModule, data: StageData, trainers: TrainerFactory, start: Self | None
    ) -> None:
        """Set the `values` and `arrays` that prediction needs. Only rank zero calls this."""

    def fit(
        self, data: StageData, trainers: TrainerFactory | None = None, start: Method | None = None
    ) -> Self:
        from equinet.models.trainer_factory import TrainerFactory

        super().fit(data)
        trainers = trainers or TrainerFactory()
        data = self.configure_datamodule(data)
        earlier_stage = self.get_compatible_start(start)
        if (module := trainers.get_trained_module(self.stage)) is None:
            module, data = self._train_module(data, trainers, earlier_stage)
        self.backend = trainers.runtime.create_backend(module.network)
        if trainers.is_global_zero:
            self.finalize_fit(module, data, trainers, earlier_stage)
        return self

    def save(self, directory: Path) -> None:
        super().save(directory)
        self.backend.save(directory / "network")

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, scale: Scale, runtime: Runtime) -> Self:
        method = super().load(directory, scheme, scale, runtime)
        method.backend = runtime.load_backend(directory / "network")
        return method

    def get_module_arguments(self) -> ModuleArguments:
        """Return the settings that are arguments of every Lightning module."""
        return ModuleArguments(
            backbone=self.network.backbone,
            pretrained=self.pretrained,
            size=self.network.size,
            tune=self.network.tune,
            lr=self.network.lr,
            backbone_lr=self.network.backbone_lr,
        )

    def list_unused_settings(self) -> list[str]:
        return ["network.copies" if self.network.tune else "network.backbone_lr"]

    @property
    def is_distributed(self) -> bool:
        """Heads on a frozen backbone train faster on one rank than they can exchange gradients."""
        return self.network.tune

    @property
    def allows_init_fallback(self) -> bool:
        return True

    def _train_module(
        self, data: StageData, trainers: TrainerFactory, start: Self | None
    ) -> tuple[NetworkModule, StageData]:
        """Return the trained module, and the data with the split that it was trained on."""
        source_network: Network | None = None
        if start and start.backend.network.arguments["backbone"] == self.network.backbone:
            source_network = start.backend.network
        module = self.build_module(start if source_network else None)
        transfer = WeightTransfer.NONE
        if start:
            transfer = transfer_weights(
                module, source_network, start.scheme, start.scale, self.init_lr_factor
            )
        self.fit_result = FitResult(is_continued=transfer is not WeightTransfer.NONE)

        is_complete = transfer is WeightTransfer.COMPLETE
        has_validation = len(data.records(Split.VAL)) >= MIN_VALIDATION_ROWS
        if start and is_complete and self.inherits_thresholds and not has_validation:
            self.values = dict(start.values)
            data = data.replace_labels(_merge_validation_into_training(data.labels))
        trainers.fit(module, data, self.network.epochs)
        if is_complete:
            groups = [record.group for record in data.records(Split.TRAIN)]
            module.interpolate_weights(compute_new_data_weight(groups, _HALF_WEIGHT_ANIMAL_COUNT))
        return module, data


def _merge_validation_into_training(labels: LabelSet) -> LabelSet:
    records = (
        replace(record, split=Split.TRAIN) if record.split is Split.VAL else record
        for record in labels.records
    )
    return replace(labels, records=tuple(records))
