"""The fitted parameters of the SVR scorer, and their layout in a stage's files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from equinet.anatomy.scheme import Scheme
from equinet.baseline.alignment import Aligner
from equinet.geometry.arrays import FloatArray

ALL_VIEWS = "all"
"""The name of the single model for all views. Any other model is named after its view."""

_CODEBOOK_KEY = "codebook"


class MemberHyperparameters(TypedDict):
    """The part of a `SvrMember` that is stored in stage.json.

    Attributes:
        kernels, costs: Per item, what the grid search selected; None if the item has no SVR.
        lengths: The `part_lengths` of `build_feature_vector`.
    """

    kernels: list[str | None]
    costs: list[float | None]
    lengths: list[int] | None


@dataclass(frozen=True, eq=False)
class SvrMember:
    """The SVRs of all items on one descriptor.

    Attributes:
        training_vectors: (faces, features), in half precision.
        coefficients: (faces, items) dual coefficients.
        bias: (items,).
    """

    hyperparameters: MemberHyperparameters
    training_vectors: NDArray[np.float16]
    coefficients: FloatArray
    bias: FloatArray


@dataclass(frozen=True, eq=False)
class ViewModel:
    """The model of one view, or of all views.

    Attributes:
        members: By descriptor name. The deep member is not among them.
        fusion_weights: (items, members), including the deep member.
    """

    members: dict[str, SvrMember]
    fusion_weights: FloatArray


@dataclass(frozen=True, eq=False)
class SvrEnsemble:
    """All fitted parameters of the SVR scorer, except those of its networks.

    Attributes:
        codebook: (words, 128) if `sift` is a member.
        view_models: By view name, or under `ALL_VIEWS`.
    """

    aligner: Aligner
    codebook: FloatArray | None
    view_models: dict[str, ViewModel]

    @classmethod
    def from_arrays(
        cls,
        scheme: Scheme,
        arrays: Mapping[str, np.ndarray],
        hyperparameters: Mapping[str, Mapping[str, MemberHyperparameters]],
    ) -> SvrEnsemble:
        """Restore an ensemble from the results of `to_arrays` and `get_hyperparameters`."""
        view_models = {}
        for model_name, hyperparameters_by_member in hyperparameters.items():
            members = {
                member_name: SvrMember(
                    member_hyperparameters,
                    training_vectors=arrays[f"{model_name}/{member_name}/vectors"],
                    coefficients=arrays[f"{model_name}/{member_name}/coefficients"],
                    bias=arrays[f"{model_name}/{member_name}/bias"],
                )
                for member_name, member_hyperparameters in hyperparameters_by_member.items()
            }
            view_models[model_name] = ViewModel(members, arrays[f"{model_name}/fusion"])
        return cls(Aligner.from_arrays(scheme, arrays), arrays.get(_CODEBOOK_KEY), view_models)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the contents of arrays.safetensors."""
        arrays: dict[str, np.ndarray] = dict(self.aligner.to_arrays())
        if self.codebook is not None:
            arrays[_CODEBOOK_KEY] = self.codebook
        for model_name, model in self.view_models.items():
            for member_name, member in model.members.items():
                arrays[f"{model_name}/{member_name}/vectors"] = member.training_vectors
                arrays[f"{model_name}/{member_name}/coefficients"] = member.coefficients
                arrays[f"{model_name}/{member_name}/bias"] = member.bias
            arrays[f"{model_name}/fusion"] = model.fusion_weights
        return arrays

    def get_hyperparameters(self) -> dict[str, dict[str, MemberHyperparameters]]:
        """Return the hyperparameters by model name and member name, for stage.json."""
        return {
            model_name: {name: member.hyperparameters for name, member in model.members.items()}
            for model_name, model in self.view_models.items()
        }
