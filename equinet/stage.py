"""The base classes of the four stages, which the methods of both families implement.

Code that runs or trains stages uses only these classes. A stage never holds another stage. What
it needs from one arrives as data: on each `HeadCrop` when predicting, and through
`StageData.auto_labeller` when fitting.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

import numpy as np
from annotated_types import Ge, Gt, Le
from safetensors import numpy as safetensors_numpy

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.io.files import write_json
from equinet.io.image import HeadCrop, ImagePyramid

if TYPE_CHECKING:
    from equinet.models.runtime import InferenceBackend, Runtime
    from equinet.models.trainer_factory import TrainerFactory

UnitInterval = Annotated[float, Ge(0), Le(1)]
MIN_VALIDATION_ROWS = 20  # With fewer, an epoch, a threshold or a model is selected by chance.
TILED_CONFIDENCE_MARGIN = 0.1
"""Added to confidence thresholds in a tiled search, where every tile can give a false positive."""


class Capability(Enum):
    """An intermediate result that one stage `provides` and another `requires`."""

    LANDMARK_PREDICTION = auto()
    """`HeadCrop.landmark_prediction`, which `Landmarker.analyze_heads` attaches."""


@dataclass(frozen=True)
class ItemTransfer:
    """The items that a scorer continued from the scorer of --init.

    Attributes:
        source_indices: Maps each such item's index to its index in the earlier scale.
        initial_scores: (records, items) the earlier scorer's counterpart of `held_out_scores`.
        is_backbone_tuned: Whether the backbone changed, so that no item can be restored alone.
        restore_items: Gives the items with these indices their earlier weights back.
    """

    source_indices: Mapping[int, int]
    initial_scores: FloatArray
    is_backbone_tuned: bool
    restore_items: Callable[[Sequence[int]], None]


@dataclass(frozen=True)
class FitResult:
    """What `fit` reports for calibration and model selection. It is not saved.

    Attributes:
        is_continued: Whether `fit` took any weights from `start`.
        held_out_scores: For a scorer, (records, items) scores of `data.records()`, each from a fit
            without that record's animal, or NaN.
        has_independent_heads: Whether items that are not in `item_transfer` started from scratch,
            so that animals which `start` has seen can still validate them.
        item_transfer: None unless a scorer continued items from `start`.
    """

    is_continued: bool = False
    held_out_scores: FloatArray | None = None
    has_independent_heads: bool = False
    item_transfer: ItemTransfer | None = None


@dataclass(kw_only=True)
class Method(ABC):
    """One implementation of one stage. Its constructor's arguments are its settings.

    Attributes:
        stage: The stage that it implements.
        kind: Its name in a model directory and in `METHODS`.
        required_keys: Keys of `values` and `arrays` without which a stored stage is damaged.
        requires: What it needs from the other stages.
        provides: What it offers to the other stages.
        uses_background_images: Whether it also trains on images without an equine, although they
            lack its stage's labels.
        must_grade: Whether a run fails if this scorer ends up withholding every item. The papers'
            scorers exist for comparisons, which use withheld grades too.
        values: JSON values that `fit` sets, and that `save` and `load` preserve.
        arrays: The same for NumPy arrays.
        fit_result: Set by `fit`; the default after `load`.
    """

    stage: ClassVar[Stage]
    kind: ClassVar[str]
    required_keys: ClassVar[tuple[str, ...]] = ()
    requires: ClassVar[frozenset[Capability]] = frozenset()
    provides: ClassVar[frozenset[Capability]] = frozenset()
    uses_background_images: ClassVar[bool] = False
    must_grade: ClassVar[bool] = False

    scheme: Scheme = field(init=False, repr=False, compare=False)
    scale: Scale = field(init=False, repr=False, compare=False)
    values: dict[str, object] = field(init=False, repr=False, compare=False, default_factory=dict)
    arrays: dict[str, np.ndarray] = field(
        init=False, repr=False, compare=False, default_factory=dict
    )
    fit_result: FitResult = field(init=False, repr=False, compare=False, default=FitResult())

    def fit(
        self, data: StageData, trainers: TrainerFactory | None = None, start: Method | None = None
    ) -> Self:
        """Learn from the training and validation records. Subclasses call this first.

        Args:
            data: The DataModule, set up for this stage.
            trainers: Runs Lightning, for a method with a network.
            start: This stage of an earlier model, which the method may continue from.
        """
        self.scheme, self.scale = data.labels.scheme, data.labels.scale
        self.values, self.arrays, self.fit_result = {}, {}, FitResult()
        return self

    def save(self, directory: Path) -> None:
        """Write `values` and `arrays` to the stage's `directory`."""
        write_json(directory / "stage.json", {**self.values, "kind": self.kind})
        if self.arrays:
            arrays = {str(name): np.ascontiguousarray(array) for name, array in self.arrays.items()}
            (directory / "arrays.safetensors").write_bytes(safetensors_numpy.save(arrays))

    @classmethod
    def load(cls, directory: Path, scheme: Scheme, scale: Scale, runtime: Runtime) -> Self:
        """Return the fitted method that `save` wrote to `directory`.

        Args:
            scheme, scale: Those of the model.
            runtime: Selects the device and precision of any network.
        """
        method, arrays_path = cls(), directory / "arrays.safetensors"
        method.scheme, method.scale = scheme, scale
        method.values = json.loads((directory / "stage.json").read_bytes())
        method.arrays = safetensors_numpy.load_file(arrays_path) if arrays_path.exists() else {}
        array_keys = {part for name in method.arrays for part in name.split("/")}
        if missing_keys := set(cls.required_keys) - method.values.keys() - array_keys:
            raise ValueError(f"{directory.name} lacks {', '.join(sorted(missing_keys))}")
        return method

    def get_value[Value](self, key: str, value_type: type[Value]) -> Value:
        """Return `values[key]`, and raise TypeError unless it is a `value_type`."""
        value = self.values[key]
        if not isinstance(value, value_type):
            raise TypeError(f"{self.kind}: expected {value_type.__name__} for {key}, got {value!r}")
        return value

    def get_arrays_with_prefix(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the arrays named `prefix/...`, keyed by the rest of their names."""
        return {
            name.removeprefix(f"{prefix}/"): array
            for name, array in self.arrays.items()
            if name.startswith(f"{prefix}/")
        }

    def get_compatible_start(self, start: Method | None) -> Self | None:
        """Return `start` if it is the same method, whose fitted state this one can interpret."""
        return start if isinstance(start, type(self)) else None

    def adapt_to_new_inputs(self) -> Self:
        """Return this fitted method for a model in which the stage it `requires` was retrained."""
        return self

    def check_dependencies(self) -> None:  # noqa: B027  Most methods have no optional dependency.
        """Raise EquinetError if an optional library that `fit` needs is missing."""

    def list_unused_settings(self) -> list[str]:
        """Return the settings, or groups of them, that its other settings leave without effect."""
        return []

    @property
    def method_name(self) -> str:
        """Its value of `--<stage>.method`."""
        return self.kind.removesuffix(f"_{self.stage}")

    @property
    def is_distributed(self) -> bool:
        """Whether all ranks take part in `fit`. Otherwise only rank zero calls it."""
        return False

    @property
    def allows_init_fallback(self) -> bool:
        """Whether the stage of --init is used instead if validation shows that to be better."""
        return False

    @property
    def donkified_fraction(self) -> float:
        """The fraction of training horses that `fit` warps to a donkey's proportions."""
        return 0.0


class Detector(Method):
    """Finds heads in images."""

    stage = Stage.DETECTOR

    @abstractmethod
    def predict(self, images: Sequence[ImagePyramid], zoom: int = 1) -> list[FloatArray]:
        """Return per image (proposals, 5): x0, y0, x1, y1 in pixels, and the confidence.

        The pipeline applies the model's confidence threshold afterwards.

        Args:
            zoom: Above 1, search for small heads in tiles of 1 / `zoom` of the image's long side.
        """

    def predict_proposals(
        self, images: Sequence[ImagePyramid], min_confidence: float
    ) -> list[FloatArray]:
        """As `predict`, but down to `min_confidence` if possible, and most confident first."""
        return self.predict(images)

    @property
    def has_verifier(self) -> bool:
        """Whether a classifier rescores its boxes, which changes the scale of its confidences."""
        return False


class PoseClassifier(Method):
    """Classifies heads into the five poses."""

    stage = Stage.POSE

    @abstractmethod
    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        """Return (heads, 5) probabilities in the order of `POSES`. Each head has a box."""


@dataclass(kw_only=True)
class Landmarker(Method):
    """Predicts the points of the scheme.

    Args:
        donkify: Fraction of training horses that are warped to a donkey's proportions.
    """

    stage = Stage.LANDMARKS
    donkify: UnitInterval = 0.3

    @abstractmethod
    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        """Return (heads, points, 3): x and y in image pixels, and the confidence.

        Each head has a box and a pose. Points that the pose's view lacks are NaN.
        """

    def analyze_heads(self, head_crops: Sequence[HeadCrop]) -> list[HeadCrop]:
        """Return the crops with what this stage `provides` attached. Each head has a box.

        The pipeline calls this once per box, before it classifies the pose and calls `predict`.
        """
        return list(head_crops)

    @property
    def verifies_boxes(self) -> bool:
        """Whether `analyze_heads` gives the probability that a box holds an equine's head."""
        return False

    @property
    def donkified_fraction(self) -> float:
        return self.donkify


@dataclass(kw_only=True)
class Scorer(Method):
    """Scores the items of the scale. `fit` reports `FitResult.held_out_scores`.

    Args:
        labelled_landmarks: Train on labelled landmarks where there are any, not on predicted ones.
    """

    stage = Stage.PAIN
    rounds_scores: ClassVar[bool] = True
    """Whether a grade is the rounded score, as in the papers. Otherwise thresholds are fitted."""
    downscaled_head_count: ClassVar[int] = 128
    """How many heads are scored at several sizes to measure each item's minimum head size."""

    labelled_landmarks: bool = False

    @abstractmethod
    def predict(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        """Return (heads, items) scores that rise with the grade; NaN where no region shows one.

        Each head has a box, a pose and landmarks.
        """

    def predict_with_degradations(
        self, head_crops: Sequence[HeadCrop]
    ) -> tuple[FloatArray, list[list[str]]]:
        """Return the scores, and per head and item a `DegradationType` or "" if it is readable.

        A scorer that does not predict readability gives an empty list for each head.
        """
        return self.predict(head_crops), [[] for _ in head_crops]

    def exclude_items(self, item_names: Collection[str]) -> Self:
        """Return this fitted scorer as a `start` from which `item_names` are not continued."""
        return self

    def replace_backbone(self, backbone: str, size: int) -> Self:
        """Return an unfitted copy on this frozen backbone; for `allows_init_fallback` only."""
        raise NotImplementedError

    @property
    def encoder_backend(self) -> InferenceBackend | None:
        """The network whose `encoder` gives region features that a target can reuse, if any."""
        return None

    @property
    def predicts_readability(self) -> bool:
        """Whether `predict_with_degradations` reports unreadable regions."""
        return False


@dataclass(kw_only=True)
class WeightedScorer(Scorer):
    """A scorer that learns from augmented and weighted examples.

    Args:
        top_weight: Weight of an example of the highest grade, against 1 for the others.
        donkify: Fraction of training horses that are warped to a donkey's proportions.
    """

    top_weight: Annotated[float, Gt(0), Le(1000)] = 2.0
    donkify: UnitInterval = 0.0

    @property
    def donkified_fraction(self) -> float:
        return self.donkify
