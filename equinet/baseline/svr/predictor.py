"""Scoring heads with a fitted SVR ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from equinet.anatomy.pose import View
from equinet.baseline.alignment import AlignedFace
from equinet.baseline.svr.config import DEEP_MEMBER
from equinet.baseline.svr.ensemble import ALL_VIEWS, SvrEnsemble, SvrMember
from equinet.baseline.svr.features import DescriptorExtractor, build_feature_vector
from equinet.baseline.svr.fusion import fuse_scores
from equinet.baseline.svr.kernels import KERNELS
from equinet.geometry.arrays import FloatArray
from equinet.io.image import HeadCrop
from equinet.stage import Scorer


@dataclass(frozen=True, eq=False)
class SvrPredictor:
    """Computes the score of each member of the ensemble, and fuses them.

    Attributes:
        member_names: In the order of the members axis of scores and fusion weights.
        deep_scorer: The deep member, if `member_names` has it.
    """

    ensemble: SvrEnsemble
    member_names: Sequence[str]
    item_count: int
    descriptor_extractor: DescriptorExtractor
    deep_scorer: Scorer | None

    def predict_member_scores(self, head_crops: Sequence[HeadCrop]) -> FloatArray:
        """Return (heads, items, members) scores; NaN where a member has no model."""
        aligner = self.ensemble.aligner
        face_by_index = {
            head_index: aligner.align_face(head_crop)
            for head_index, head_crop in enumerate(head_crops)
            if aligner.can_align(head_crop.head)
        }
        scores = np.full((len(head_crops), self.item_count, len(self.member_names)), np.nan)
        for member_index, member_name in enumerate(self.member_names):
            if self.deep_scorer and member_name == DEEP_MEMBER:
                scores[..., member_index] = self.deep_scorer.predict(head_crops)
                continue
            for model_name, model in self.ensemble.view_models.items():
                head_indices = [
                    i for i, face in face_by_index.items() if model_name in (ALL_VIEWS, face.view)
                ]
                if head_indices:
                    faces = [face_by_index[i] for i in head_indices]
                    scores[head_indices, :, member_index] = self._predict_svr_scores(
                        member_name, model.members[member_name], faces
                    )
        return scores

    def fuse_member_scores(
        self, views: Sequence[View], scores: FloatArray, method: str
    ) -> FloatArray:
        """Fuse (heads, items, members) `scores` to (heads, items), with each view's weights."""
        view_models = self.ensemble.view_models
        weights = []
        for view in views:
            model = view_models.get(ALL_VIEWS) or view_models.get(view)
            weights.append(model.fusion_weights if model else np.ones(scores.shape[1:]))
        return fuse_scores(scores, method, np.stack(weights))

    def _predict_svr_scores(
        self, descriptor_name: str, member: SvrMember, faces: list[AlignedFace]
    ) -> FloatArray:
        """Return (faces, items) scores; NaN for an item without an SVR."""
        vectors = np.stack(
            [
                build_feature_vector(
                    descriptor_name,
                    self.descriptor_extractor.extract_descriptors(descriptor_name, face),
                    face.regions,
                    self.ensemble.codebook,
                    member.hyperparameters["lengths"],
                )
                for face in faces
            ]
        )
        item_kernels = member.hyperparameters["kernels"]
        scores = np.full((len(faces), self.item_count), np.nan)
        for kernel in {name for name in item_kernels if name is not None}:
            item_indices = [i for i, name in enumerate(item_kernels) if name == kernel]
            gram_matrix = KERNELS[kernel](vectors, member.training_vectors.astype(np.float32))
            scores[:, item_indices] = (
                gram_matrix @ member.coefficients[:, item_indices] + member.bias[item_indices]
            )
        return scores
