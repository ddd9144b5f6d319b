"""Reading and writing a model directory, whose layout docs/model.md describes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Any

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from equinet.data.target import Target
from equinet.errors import EquinetError
from equinet.io.files import write_json
from equinet.io.json_keys import from_json, to_json
from equinet.storage.checksums import compute_checksums, verify_checksums
from equinet.storage.history import RunSummary, TrainingChange
from equinet.storage.item_calibration import ItemCalibration
from equinet.storage.label_sources import describe_label_sources, get_weakest_source
from equinet.storage.migrations import (
    migrate_calibration,
    migrate_manifest,
    migrate_provenance,
    reconstruct_history,
)
from equinet.storage.provenance import Provenance
from equinet.storage.target_calibration import TARGET_DIRECTORY_NAME, TargetCalibration

FORMAT_VERSION = 3
STARTER = "starter"
STARTER_DIRECTORY = Path(__file__).parents[1] / "starter"


@dataclass(frozen=True)
class ModelDirectory:
    """A model's manifest, and access to its files. Each stage has a subdirectory of its name.

    Attributes:
        label_source: the weakest source of the grades behind the items that it grades.
        is_synthetic: whether any stage was trained on drawn heads.
        min_confidence: the confidence from which a detection counts as a head. None while the
            model is being trained.
    """

    path: Path
    scheme: Scheme
    scale: Scale
    label_source: str
    is_synthetic: bool = False
    min_confidence: float | None = None

    @classmethod
    def from_path(cls, model: str | Path) -> ModelDirectory:
        """Open "starter", a run directory or the `model` directory in one, and verify its files."""
        path = STARTER_DIRECTORY if model == STARTER else Path(model)
        path = path if (path / "model.json").exists() else path / "model"
        if not (path / "model.json").exists():
            advice = (
                "its training did not finish; continue it with --resume"
                if path.exists()
                else "give a training run's --out folder, or `starter`"
            )
            raise EquinetError(f"no model in {model}: {advice}")
        with wrap_load_errors(path):
            stored = json.loads((path / "model.json").read_bytes())
            if stored["format"] > FORMAT_VERSION:
                raise EquinetError(
                    f"{path} has model format {stored['format']}, and this equinet reads "
                    f"up to {FORMAT_VERSION}; upgrade it"
                )
            stored = migrate_manifest(stored, path)
            verify_checksums(path, stored["checksums"])
            return cls(
                path,
                Scheme.from_definition(stored["scheme"]),
                Scale.from_definition(stored["scale"]),
                stored["label_source"],
                stored["drawn"],
                stored["min_confidence"],
            )

    def write_manifest(self, history: Sequence[RunSummary] = ()) -> None:
        """Write model.json. This comes last, since it marks the model as complete."""
        stored = {
            "format": FORMAT_VERSION,
            "label_source": get_weakest_source(self.label_sources.values() or [self.label_source]),
            "min_confidence": self.min_confidence,
            "drawn": self.is_synthetic,
            "scheme": self.scheme.definition,
            "scale": self.scale.definition,
            "history": list(map(to_json, history)),
            "checksums": compute_checksums(self.path),
        }
        write_json(self.path / "model.json", stored)

    def has_stage(self, stage: str) -> bool:
        """Return whether a stage, or the target classifier, has been written."""
        return (self.path / stage).is_dir()

    def read_stage_kind(self, stage: Stage) -> str:
        """Return the stage's key in `METHODS`."""
        with wrap_load_errors(self.path):
            return str(self._read_json(stage, "stage.json")["kind"])

    def read_network_arguments(self, stage: Stage) -> dict[str, Any]:
        """Return the constructor arguments of the stage's main network; empty if it has none."""
        if not (self.path / stage / "network.json").exists():
            return {}
        with wrap_load_errors(self.path):
            return dict(self._read_json(stage, "network.json")["arguments"])

    @cached_property
    def predicts_readability(self) -> bool:
        """Whether the scorer's network predicts if a region is readable."""
        return bool(self.read_network_arguments(Stage.PAIN).get("readable"))

    def read_provenance(self, stage: str) -> Provenance:
        """Return what a stage, or the target classifier, has seen; nothing if it is absent."""
        if not self.has_stage(stage):
            return Provenance()
        with wrap_load_errors(self.path):
            stored = migrate_provenance(
                self._read_json(stage, "seen.json"), stage, self.label_source
            )
            return Provenance.from_dict(stored)

    def read_history(self) -> list[RunSummary]:
        """Return the training runs that the model was built on, from the first."""
        with wrap_load_errors(self.path):
            stored_runs = json.loads((self.path / "model.json").read_bytes()).get("history", [])
            history = [from_json(RunSummary, stored_run) for stored_run in stored_runs]
        return history or reconstruct_history(self.read_combined_provenance())

    def read_combined_provenance(self) -> Provenance:
        """Return what any of the four stages has seen."""
        return reduce(or_, map(self.read_provenance, Stage))

    def read_changes(self) -> list[TrainingChange]:
        """Return what the model's last run did to each stage, item and target."""
        parts = [
            part
            for part in (*Stage, TARGET_DIRECTORY_NAME)
            if (self.path / part / "changes.json").exists()
        ]
        with wrap_load_errors(self.path):
            return [
                TrainingChange(change["name"], change["effect"], change["detail"])
                for part in parts
                for change in self._read_json(part, "changes.json")
            ]

    @cached_property
    def target_calibration(self) -> TargetCalibration | None:
        if not self.has_stage(TARGET_DIRECTORY_NAME):
            return None
        with wrap_load_errors(self.path):
            stored = self._read_json(TARGET_DIRECTORY_NAME, "calibration.json")
            return from_json(
                TargetCalibration, stored | {"target": from_json(Target, stored["target"])}
            )

    @cached_property
    def item_calibrations(self) -> dict[str, ItemCalibration]:
        """By item name; empty if the model has no scorer."""
        if not self.has_stage(Stage.PAIN):
            return {}
        with wrap_load_errors(self.path):
            stored = self._read_json(Stage.PAIN, "calibration.json")
            calibrations = {
                item: from_json(ItemCalibration, stored[item.name]) for item in self.scale.items
            }
        return {
            item.name: migrate_calibration(calibration, item, self.label_source)
            for item, calibration in calibrations.items()
        }

    def get_label_source(self, item: str) -> str:
        """Return who gave the grades behind the weights of `item`."""
        calibration = self.item_calibrations.get(item)
        return (calibration.label_source if calibration else None) or self.label_source

    @property
    def label_sources(self) -> dict[str, str]:
        """The source of each item that it grades, or of all items if it grades none."""
        graded_items = [
            name for name, item in self.item_calibrations.items() if not item.withheld_reason
        ]
        return {
            name: self.get_label_source(name) for name in graded_items or self.item_calibrations
        }

    def describe_label_sources(self) -> str:
        """Return the sentences that say who gave the grades; empty if it has no scorer."""
        return describe_label_sources(self.label_sources)

    def find_unseen_grades(self) -> dict[str, list[int]]:
        """Return per item the grades of which training had no example."""
        return {
            name: [grade for grade, count in enumerate(item.total_grade_counts) if not count]
            for name, item in self.item_calibrations.items()
        }

    def list_warnings(self) -> list[str]:
        """Return what a reader of the model's grades must know about its training labels."""
        warnings = []
        if len(set(self.label_sources.values())) > 1:
            warnings.append(self.describe_label_sources())
        for name, grades in self.find_unseen_grades().items():
            if grades:
                grade_list = " or ".join(map(str, grades))
                warnings.append(f"The model never saw {name} grade {grade_list} in training.")
        return warnings

    def _read_json(self, stage: str, name: str) -> Any:
        return json.loads((self.path / stage / name).read_bytes())


def write_provenance(stage_directory: Path, provenance: Provenance) -> None:
    """Write a stage's seen.json."""
    write_json(stage_directory / "seen.json", provenance.to_dict())


def write_changes(stage_directory: Path, changes: Sequence[TrainingChange]) -> None:
    """Write a stage's changes.json, if there are any changes."""
    if changes:
        write_json(stage_directory / "changes.json", list(map(to_json, changes)))


def write_calibrations(stage_directory: Path, calibrations: Mapping[str, ItemCalibration]) -> None:
    """Write the scorer's calibration.json, from the calibrations by item name."""
    write_json(stage_directory / "calibration.json", to_json(calibrations))


@contextmanager
def wrap_load_errors(path: Path) -> Iterator[None]:
    """Convert any error from reading the model in `path` to an EquinetError."""
    try:
        yield
    except EquinetError:
        raise
    except Exception as error:  # ONNX Runtime, safetensors and dlib share no base class
        cause = " ".join(str(error).split())[:300]
        raise EquinetError(
            f"the model in {path} is damaged ({type(error).__name__}: {cause}); copy it again"
        ) from error
