"""Hummel's Figure 3: fitting an SVR for every view, descriptor and item, and their fusion."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans

from equinet.anatomy.pose import View
from equinet.anatomy.regions import LANDMARK_NOISE_LEVELS
from equinet.anatomy.scheme import Region
from equinet.annotations.records import Record
from equinet.baseline.alignment import MIN_IMAGES_PER_VIEW, Aligner, perturb_head_crop
from equinet.baseline.descriptors import SIFT_LENGTH
from equinet.baseline.parallel import map_in_threads
from equinet.baseline.svr.config import DEEP_MEMBER, SvrSettings
from equinet.baseline.svr.ensemble import (
    ALL_VIEWS,
    MemberHyperparameters,
    SvrEnsemble,
    SvrMember,
    ViewModel,
)
from equinet.baseline.svr.features import (
    DescriptorExtractor,
    build_feature_vector,
    select_first_region_per_part,
)
from equinet.baseline.svr.fusion import fit_fusion_weights, fuse_scores
from equinet.baseline.svr.grid_search import TRAIN_ONLY_FOLD, SvrSamples, run_grid_search
from equinet.baseline.svr.kernels import KERNELS
from equinet.data.image_cache import load_head_crop
from equinet.data.protocols import StageData
from equinet.data.splits import assign_folds
from equinet.geometry.arrays import FloatArray, IntArray
from equinet.io.cache import compute_cache_key, load_or_compute_arrays

log = logging.getLogger(__name__)

_FOLD_COUNT = 5
_MAX_CODEBOOK_SIZE = 3000
_SVR_COSTS = (0.1, 1.0, 10.0)


@dataclass(frozen=True, eq=False)
class SvrFit:
    """The result of `SvrFitter.fit`.

    Attributes:
        held_out_scores: (records, items) fused out-of-fold scores of `data.records()`, or NaN.
    """

    ensemble: SvrEnsemble
    held_out_scores: FloatArray


@dataclass(frozen=True, eq=False)
class _TrainingFace:
    """The descriptors of one record's face, or of an augmented copy of it.

    Attributes:
        descriptors: By descriptor name, an array for each of `regions`.
    """

    record_index: int
    is_original: bool
    view: View
    regions: tuple[Region, ...]
    descriptors: dict[str, list[FloatArray]]


@dataclass(frozen=True, kw_only=True)
class SvrFitter:
    """Fits an `SvrEnsemble` on the training and validation records of `data`.

    Attributes:
        top_weight: Sample weight of the highest grade, against 1 for the others.
        donkify: Fraction of the horses that get a further copy with a donkey's proportions.
        validation_species: If set, the grid search validates on this species and trains on the
            other records, instead of cross-validating.
    """

    data: StageData
    settings: SvrSettings
    descriptor_extractor: DescriptorExtractor
    top_weight: float
    donkify: float
    validation_species: str | None = None

    def fit(self, deep_scores: FloatArray | None = None) -> SvrFit:
        """Return the fitted ensemble and its held-out scores.

        Args:
            deep_scores: (records, items) held-out scores of the deep member, if there is one.
        """
        records = self.data.records()
        aligner = self._fit_aligner(records)
        log.info("extracting descriptors of %d faces and their augmented copies", len(records))
        faces_per_record = map_in_threads(
            lambda i: self._build_training_faces(aligner, records[i], i), range(len(records))
        )
        faces = [face for record_faces in faces_per_record for face in record_faces]
        has_sift = "sift" in self.settings.descriptors
        codebook = _fit_codebook(faces, self.data.seed) if has_sift else None

        grades = np.array([record.head.grades for record in records])
        fold_indices = self._assign_folds(records)
        view_models = {}
        held_out_scores = np.full(grades.shape, np.nan)
        for model_name, model_faces in self._group_faces_by_model(faces, aligner).items():
            item_samples = self._build_item_samples(model_name, model_faces, grades, fold_indices)
            record_indices = [face.record_index for face in model_faces if face.is_original]
            view_models[model_name], held_out_scores[record_indices] = self._fit_view_model(
                model_name,
                model_faces,
                item_samples,
                codebook,
                grades[record_indices],
                None if deep_scores is None else deep_scores[record_indices],
            )
        return SvrFit(SvrEnsemble(aligner, codebook, view_models), held_out_scores)

    def _fit_aligner(self, records: list[Record]) -> Aligner:
        aligner = Aligner.fit([record.head for record in records], self.data.labels.scheme)
        for view in aligner.scheme.views:
            if view not in aligner.consensus_shapes:
                log.warning(
                    "the %s view has fewer than %d graded images, so it gets no SVRs and no grades",
                    view,
                    MIN_IMAGES_PER_VIEW,
                )
        return aligner

    def _build_training_faces(
        self, aligner: Aligner, record: Record, record_index: int
    ) -> list[_TrainingFace]:
        """Return the record's face and then its augmented copies; none if it cannot be aligned."""
        if not aligner.can_align(record.head):
            return []
        original_crop = load_head_crop(record)
        rng = np.random.default_rng([self.data.seed, int(record.fingerprint, 16)])
        perturb_landmarks = partial(perturb_head_crop, original_crop, aligner.scheme, rng=rng)
        noisy_crops = [perturb_landmarks(noise_level) for noise_level in LANDMARK_NOISE_LEVELS]
        donkified_crops = self.data.sample_donkified_crops(record, self.donkify)

        training_faces = []
        for copy_index, head_crop in enumerate([original_crop, *noisy_crops, *donkified_crops]):
            face = aligner.align_face(head_crop)
            descriptors: dict[str, list[FloatArray]] = {
                name: self.descriptor_extractor.extract_descriptors(name, face)
                for name in self.settings.descriptors
                if name != DEEP_MEMBER
            }
            is_original = copy_index == 0
            training_faces.append(
                _TrainingFace(record_index, is_original, face.view, face.regions, descriptors)
            )
        return training_faces

    def _assign_folds(self, records: list[Record]) -> IntArray:
        if self.validation_species:
            is_validated = [record.species == self.validation_species for record in records]
            return np.where(is_validated, 0, TRAIN_ONLY_FOLD)
        return assign_folds(records, _FOLD_COUNT, self.data.seed)

    def _group_faces_by_model(
        self, faces: list[_TrainingFace], aligner: Aligner
    ) -> dict[str, list[_TrainingFace]]:
        if not self.settings.per_view:
            return {ALL_VIEWS: faces} if faces else {}
        return {
            str(view): [face for face in faces if face.view == view]
            for view in aligner.consensus_shapes
        }

    def _build_item_samples(
        self,
        model_name: str,
        faces: list[_TrainingFace],
        record_grades: FloatArray,
        record_folds: IntArray,
    ) -> list[SvrSamples | None]:
        """Return each item's training targets, or None if it has under two distinct grades."""
        scale = self.data.labels.scale
        record_indices = [face.record_index for face in faces]
        is_original = np.array([face.is_original for face in faces])
        item_samples: list[SvrSamples | None] = []
        for item, item_grades in zip(scale.items, record_grades[record_indices].T, strict=True):
            is_visible = np.array([face.view in item.views for face in faces])
            grades = np.where(is_visible, item_grades, np.nan)
            if len(set(grades[np.isfinite(grades)])) > 1:
                weights = np.where(grades == scale.max_grade, self.top_weight, 1.0)
                fold_indices = record_folds[record_indices]
                item_samples.append(SvrSamples(grades, weights, fold_indices, is_original))
                continue
            item_samples.append(None)
            if is_visible.any():
                log.warning(
                    "item %s has fewer than two distinct grades in the %s view, so it is not "
                    "graded in that view",
                    item.name,
                    model_name,
                )
        return item_samples

    def _fit_view_model(
        self,
        model_name: str,
        faces: list[_TrainingFace],
        item_samples: list[SvrSamples | None],
        codebook: FloatArray | None,
        grades: FloatArray,
        deep_scores: FloatArray | None,
    ) -> tuple[ViewModel, FloatArray]:
        """Return the model of `faces`, and its fused out-of-fold scores.

        These scores, `grades` and `deep_scores` are (original faces, items).
        """
        member_names = self.settings.descriptors
        member_scores = np.full((*grades.shape, len(member_names)), np.nan)
        if deep_scores is not None:
            member_scores[..., member_names.index("deep")] = deep_scores
        members: dict[str, SvrMember] = {}
        for member_index, member_name in enumerate(member_names):
            if member_name != DEEP_MEMBER:
                log.info("fitting the SVRs of the %s view on %s", model_name, member_name)
                members[member_name], member_scores[..., member_index] = self._fit_member(
                    member_name, faces, item_samples, codebook
                )
        fusion_weights = np.stack(
            [fit_fusion_weights(member_scores[:, i], grades[:, i]) for i in range(grades.shape[1])]
        )
        fused_scores = fuse_scores(member_scores, self.settings.fusion, fusion_weights)
        return ViewModel(members, fusion_weights), fused_scores

    def _fit_member(
        self,
        descriptor_name: str,
        faces: list[_TrainingFace],
        item_samples: list[SvrSamples | None],
        codebook: FloatArray | None,
    ) -> tuple[SvrMember, FloatArray]:
        """Return the SVRs on one descriptor, and (original faces, items) out-of-fold scores."""
        part_lengths = None
        if not self.settings.per_view:
            part_lengths = _compute_max_part_lengths(descriptor_name, faces)
        vectors = [
            build_feature_vector(
                descriptor_name,
                face.descriptors[descriptor_name],
                face.regions,
                codebook,
                part_lengths,
            )
            for face in faces
        ]
        # Round to the stored precision first, so that prediction uses the vectors of the fit.
        training_vectors = np.stack(vectors).astype(np.float16)
        gram_matrices = _load_or_compute_gram_matrices(training_vectors, self.settings.kernels)
        svrs = [
            run_grid_search(gram_matrices, _SVR_COSTS, samples) if samples else None
            for samples in item_samples
        ]

        coefficients = np.zeros((len(faces), len(svrs)))
        bias = np.zeros(len(svrs))
        out_of_fold_scores = np.full((len(faces), len(svrs)), np.nan)
        for item_index, svr in enumerate(svrs):
            if svr:
                coefficients[:, item_index] = svr.coefficients
                bias[item_index] = svr.bias
                out_of_fold_scores[:, item_index] = svr.out_of_fold_scores
        hyperparameters = MemberHyperparameters(
            kernels=[svr.kernel if svr else None for svr in svrs],
            costs=[svr.cost if svr else None for svr in svrs],
            lengths=part_lengths,
        )
        member = SvrMember(hyperparameters, training_vectors, coefficients, bias)
        return member, out_of_fold_scores[[face.is_original for face in faces]]


def _fit_codebook(faces: list[_TrainingFace], seed: int) -> FloatArray:
    """Return (words, 128) k-means centroids of the SIFT descriptors of `faces`."""
    # A row of zeros keeps k-means defined if SIFT detects no keypoint at all.
    zero_row = np.zeros((1, SIFT_LENGTH), np.float32)
    region_descriptors = [array for face in faces for array in face.descriptors["sift"]]
    descriptors = np.concatenate([zero_row, *region_descriptors])
    word_count = min(_MAX_CODEBOOK_SIZE, len(descriptors))
    kmeans = MiniBatchKMeans(
        word_count, init="random", n_init=1, batch_size=4096, max_iter=20, random_state=seed
    )
    cache_key = compute_cache_key("codebook", word_count, seed, descriptors)
    (codebook,) = load_or_compute_arrays(
        [cache_key], lambda _: [kmeans.fit(descriptors).cluster_centers_]
    )
    return codebook


def _compute_max_part_lengths(descriptor_name: str, faces: list[_TrainingFace]) -> list[int]:
    """Return for each of `FACE_PARTS` the length of its longest descriptor among `faces`."""
    lengths_per_face = []
    for face in faces:
        descriptors = select_first_region_per_part(face.descriptors[descriptor_name], face.regions)
        lengths_per_face.append([len(descriptor) for descriptor in descriptors])
    return [max(lengths) for lengths in zip(*lengths_per_face, strict=True)]


def _load_or_compute_gram_matrices(
    training_vectors: NDArray[np.float16], kernels: Sequence[str]
) -> dict[str, FloatArray]:
    """Return the (faces, faces) Gram matrix of each of `kernels`, from the cache if possible."""
    vectors = training_vectors.astype(np.float32)

    def compute_gram_matrix(kernel_index: int) -> FloatArray:
        return KERNELS[kernels[kernel_index]](vectors, vectors)

    gram_matrices = load_or_compute_arrays(
        [compute_cache_key(kernel, training_vectors) for kernel in kernels],
        lambda missing_indices: map_in_threads(compute_gram_matrix, missing_indices),
    )
    return dict(zip(kernels, gram_matrices, strict=True))
