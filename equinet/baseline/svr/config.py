"""The SVR scorer's settings."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import MinLen

DescriptorName = Literal["sift", "hog", "lbp", "vgg16", "landmark_sift", "resized_lbp", "deep"]
KernelName = Literal["linear", "intersection", "generalized_intersection"]
FusionMethod = Literal["min", "mean", "weighted"]

DEEP_MEMBER = "deep"
"""The member of the ensemble that is a `DeepScorer`, not an SVR on a descriptor."""


@dataclass(frozen=True)
class SvrSettings:
    """Hummel's support vector regressors.

    Args:
        descriptors: The members that are fused. `deep` is the scorer of `pain.network`.
        kernels: The kernels that the grid search chooses from.
        fusion: How the members' scores are combined.
        per_view: One model per view; otherwise a single one for all views.
    """

    descriptors: Annotated[list[DescriptorName], MinLen(1)] = field(
        default_factory=lambda: ["sift", "hog", "lbp", "vgg16"]
    )
    kernels: Annotated[list[KernelName], MinLen(1)] = field(
        default_factory=lambda: ["linear", "intersection", "generalized_intersection"]
    )
    fusion: FusionMethod = "weighted"
    per_view: bool = True
