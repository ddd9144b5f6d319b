"""The typed settings of a training run. Importing this loads no torch."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Le

from equinet.annotations.records import Stage
from equinet.annotations.sheets.reader import resolve_sheet_path
from equinet.errors import EquinetError
from equinet.models.config import LearningRate
from equinet.models.detector.stage import DeepDetector
from equinet.models.landmarks.stage import DeepLandmarker
from equinet.models.pain.stage import DeepScorer
from equinet.models.pose.stage import DeepPoseClassifier
from equinet.stage import Method

StageName = Literal["detector", "pose", "landmarks", "pain"]
_SplitFraction = Annotated[float, Ge(0), Le(0.9)]
_Seed = Annotated[int, Ge(0), Le(2**32 - 1)]


@dataclass
class SplitConfig:
    """How animals are assigned to splits when the sheet has no `split` column.

    Args:
        test: Fraction of the animals for testing.
        val: Fraction of the remaining animals for validation.
        folds: With 2 or more, cross-validate by animal instead of holding out one test set.
            `animals` leaves out one at a time. By default 5 if there are under 30 animals and the
            sheet states no split.
        seed: Selects the test and validation animals, and the folds.
    """

    test: _SplitFraction = 0.2
    val: _SplitFraction = 0.15
    folds: Annotated[int, Ge(0)] | Literal["animals"] | None = None
    seed: _Seed = 0


@dataclass
class WandbConfig:
    """Logging to Weights & Biases, which is off unless `project` is set.

    Args:
        project: The W&B project to log to.
        entity: The team or user that owns it.
        offline: Keep the run on disk, to `wandb sync` later.
        log_images: Also upload the test photos with the largest errors.
    """

    project: str | None = None
    entity: str | None = None
    offline: bool = False
    log_images: bool = False


@dataclass
class Config:
    """The settings of a training run.

    `detector`, `pose`, `landmarks` and `pain` hold the unfitted method of each stage. A method's
    field that has the name of a field of this class, such as `pretrained`, takes the run's value.

    Args:
        data: A sheet, or a folder with labels.csv. May be repeated.
        out: The run's folder. By default a new one under runs/.
        init: A model to continue from, and to take untrained stages from.
        resume: Continue the interrupted run in --out.
        species: Use only the rows of this species.
        one_photo_per_animal: State that each photo or clip without an animal_id shows a different
            animal.
        labelled_by: The model that made the model-made labels: a run's directory, `starter`, or
            `general` for one that was never fitted on labelled equines. May be repeated.
        stages: The stages that may be trained; the others come from --init or the starter.
        target: COLUMN=VALUE. Also learn this column, which has two values, from the whole face.
        scale: Grade on this scale, taking its items from the columns of the same name.
        seed: Seeds weights and augmentation. It does not change the split.
        device: auto, cpu, cuda or mps.
        precision: 32-true, 16-mixed or bf16-mixed. On a CPU, 16-mixed runs as 32-true.
        workers: Processes that load examples. By default none on a CPU and up to 12 with a GPU.
        pretrained: Start backbones from their published weights.
        init_lr_factor: Scales the rates of a tuned network that continues whole from --init.
        description: A paragraph for the model card.
        trainer: Arguments of Lightning's Trainer, as `parse_trainer_arguments` returns them.
    """

    data: list[str] = field(default_factory=list)
    out: str | None = None
    init: str | None = None
    resume: bool = False
    species: str | None = None
    one_photo_per_animal: bool = False
    labelled_by: list[str] = field(default_factory=list)
    stages: list[StageName] = field(
        default_factory=lambda: ["detector", "pose", "landmarks", "pain"]
    )
    target: str | None = None
    scale: str | None = None
    seed: _Seed = 0
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["32-true", "16-mixed", "bf16-mixed"] = "32-true"
    workers: Annotated[int, Ge(0), Le(256)] | None = None
    pretrained: bool = True
    init_lr_factor: LearningRate = 0.33
    description: str = ""
    trainer: dict[str, Any] = field(default_factory=dict)
    split: SplitConfig = field(default_factory=SplitConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)
    detector: Method = field(default_factory=DeepDetector)
    pose: Method = field(default_factory=DeepPoseClassifier)
    landmarks: Method = field(default_factory=DeepLandmarker)
    pain: Method = field(default_factory=DeepScorer)
    command_line_settings: tuple[str, ...] = field(
        default=(), init=False, repr=False, compare=False
    )
    """The dotted names of the settings that were given as flags."""

    def require_data(self) -> None:
        """Raise `EquinetError` unless `data` is set and each of its paths leads to a sheet."""
        if not self.data:
            raise EquinetError("--data is required: pass a sheet, or a directory with labels.csv")
        for path in self.data:
            resolve_sheet_path(Path(path))

    def configure_method(self, method: Method) -> Method:
        """Return an unfitted copy of `method` with the run's value for each shared setting."""
        shared_values = {
            name: getattr(self, name)
            for name in flatten_settings(method)
            if name in SHARED_SETTING_NAMES
        }
        return replace(method, **shared_values)

    def get_effective_settings(self, methods: Iterable[Method] | None = None) -> dict[str, Any]:
        """Return the values of the settings that affect the run, by dotted name.

        Args:
            methods: The methods that are trained. Defaults to the method of each of `stages`.
        """
        if methods is None:
            methods = [getattr(self, stage) for stage in self.stages]
        methods = list(methods)

        values = {
            name: value
            for name, value in flatten_settings(self).items()
            if get_stage_of_setting(name) is None
        }
        for method in methods:
            values[f"{method.stage}.method"] = getattr(self, method.stage).method_name
            for name, value in flatten_settings(method).items():
                if name not in SHARED_SETTING_NAMES:
                    values[f"{method.stage}.{name}"] = value

        # The trailing dot lets one prefix match either a setting or a whole group.
        unused_prefixes = tuple(f"{name}." for name in self._list_unused_settings(methods))
        return {
            name: value
            for name, value in values.items()
            if not f"{name}.".startswith(unused_prefixes)
        }

    def _list_unused_settings(self, methods: list[Method]) -> list[str]:
        """Return the dotted names of the settings and groups that other settings disable."""
        unused_names = []
        if not self.init:
            unused_names.append("init_lr_factor")
        if not self.wandb.project:
            unused_names += ["wandb.entity", "wandb.offline", "wandb.log_images"]
        if self.split.folds:
            unused_names.append("split.test")
        if "precision" in self.trainer:
            unused_names.append("precision")

        for method in methods:
            unused_names += [f"{method.stage}.{name}" for name in method.list_unused_settings()]
            if "max_epochs" in self.trainer:
                unused_names.append(f"{method.stage}.network.epochs")

        # These two act only through the methods that declare them.
        declared_names = {name for method in methods for name in flatten_settings(method)}
        unused_names += {"pretrained", "init_lr_factor"} - declared_names
        return unused_names


SHARED_SETTING_NAMES = frozenset(config_field.name for config_field in fields(Config))
"""A method's field with one of these names is set from the run, and has no flag of its own."""


def get_stage_of_setting(name: str) -> Stage | None:
    """Return the stage that a dotted name starts with, or None for a setting of the whole run."""
    group = name.partition(".")[0]
    return Stage(group) if group in tuple(Stage) else None


def get_init_values(settings: Any) -> dict[str, Any]:
    """Return the values of the constructor arguments of the dataclass instance `settings`."""
    return {f.name: getattr(settings, f.name) for f in fields(settings) if f.init}


def flatten_settings(settings: Any, prefix: str = "") -> dict[str, Any]:
    """Return the constructor arguments of a dataclass and its nested ones, by dotted name."""
    values: dict[str, Any] = {}
    for name, value in get_init_values(settings).items():
        if is_dataclass(value):
            values |= flatten_settings(value, f"{prefix}{name}.")
        else:
            values[prefix + name] = value
    return values


def reject_unused_settings(
    names: Iterable[str], effective_names: Iterable[str], error_prefix: str = ""
) -> None:
    """Raise `EquinetError` if any of `names` is not among `effective_names`.

    Args:
        names: The dotted names of the settings that the user gave.
        effective_names: The keys of `Config.get_effective_settings`.
        error_prefix: Starts the message, and names the config file that `names` came from.
    """
    if unused_names := sorted(set(names) - set(effective_names)):
        raise EquinetError(
            f"{error_prefix}{', '.join(unused_names)} would have no effect with this run's "
            "methods, stages and other settings; remove it. A stage is trained only if the data "
            "has its labels"
        )
