"""Fitting a target classifier on frozen features, and validating it on held-out animals."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

from equinet.annotations.records import Record, Stage
from equinet.data.image_cache import load_head_crop, load_scene
from equinet.data.splits import assign_folds
from equinet.data.target import Target
from equinet.evaluation.target import compute_auc_significance
from equinet.geometry.arrays import FloatArray, compute_nanmean
from equinet.io.batches import map_batched
from equinet.io.files import write_atomically, write_json
from equinet.io.image import HeadCrop
from equinet.io.json_keys import to_json
from equinet.io.progress import track_progress
from equinet.models.config import MOBILENET
from equinet.models.runtime import Runtime
from equinet.models.target.classifier import (
    BACKGROUND_BLOCK,
    BlockFeatures,
    TargetClassifier,
    list_face_blocks,
    standardize_features,
)
from equinet.models.target.network import FeatureNet
from equinet.pipeline.auto_labelling import fill_pose_and_landmarks
from equinet.pipeline.model import InferenceModel
from equinet.storage.history import TrainingChange, TrainingEffect
from equinet.storage.model_directory import write_changes, write_provenance
from equinet.storage.provenance import Provenance
from equinet.storage.target_calibration import TARGET_DIRECTORY_NAME, TargetCalibration
from equinet.training.model_selection import MIN_SELECTION_ANIMALS

log = logging.getLogger(__name__)

_FOLD_COUNT = 10
_RIDGE_PENALTY = 3000.0  # With 60 to 500 images, weaker penalties did worse on validation animals.
_MIN_RECORDS_PER_CLASS = 4


def fit_target(
    target: Target,
    records: Sequence[Record],
    model: InferenceModel,
    base: InferenceModel,
    runtime: Runtime,
) -> None:
    """Fit `target`, and write its directory in `model`.

    Args:
        records: Training and validation records with boxes. Those without a target are ignored.
        model: Has its four stages, which locate the regions and flag unreadable ones.
        base: Its scorer's encoder gives the features.
    """
    network, network_provenance = _build_feature_network(base)
    classifier = TargetClassifier(model.model_directory.scheme, runtime.create_backend(network), {})
    records = [record for record in records if record.target is not None]
    records = fill_pose_and_landmarks(records, model, keep_labelled=False)
    feature_stream = map_batched(partial(_extract_features, classifier, model), records)
    features = list(track_progress(feature_stream, f"{target}: features", len(records)))

    blocks = list_face_blocks(classifier.scheme)
    has_face = [not head_features.keys().isdisjoint(blocks) for head_features in features]
    records, features = list(compress(records, has_face)), list(compress(features, has_face))
    labels = np.array([record.target for record in records], float)
    scores = _score_out_of_fold(classifier, records, features, labels, blocks)
    classifier.linear_models = _fit_linear_models(features, labels, [*blocks, BACKGROUND_BLOCK])
    groups = [record.group for record in records]
    calibration, change = _calibrate_target(target, blocks, scores, labels, groups)
    with write_atomically(model.model_directory.path / TARGET_DIRECTORY_NAME) as temporary_path:
        write_json(temporary_path / "calibration.json", to_json(calibration))
        classifier.save(temporary_path)
        write_provenance(temporary_path, Provenance.from_records(records) | network_provenance)
        write_changes(temporary_path, [change])
    log.info("%s: fitted on %d rows", target, len(records))


def _build_feature_network(base: InferenceModel) -> tuple[FeatureNet, Provenance]:
    """Return the encoder of `base`'s scorer and what it has seen, or else an ImageNet encoder."""
    backend = base.scorer.encoder_backend if base.model_directory.has_stage(Stage.PAIN) else None
    if backend is None:
        return FeatureNet(MOBILENET, 112, [4, 2], pretrained=True).eval(), Provenance()
    source = backend.network
    with torch.random.fork_rng(devices=[]):
        network = FeatureNet(*(source.arguments[name] for name in ("backbone", "size", "grids")))
    network.encoder.load_state_dict(source.get_submodule("encoder").state_dict())
    return network.eval(), base.model_directory.read_provenance(Stage.PAIN)


def _extract_features(
    classifier: TargetClassifier, model: InferenceModel, records: list[Record]
) -> list[BlockFeatures]:
    """Return each record's features of its readable parts, its geometry and its background."""
    head_crops = [load_head_crop(record) for record in records]
    graded_heads = model.grade_heads(head_crops, score_target=False)
    unreadable_parts = [model.find_unreadable_parts(head) for head in graded_heads]
    scenes = [HeadCrop(load_scene(record), record.head) for record in records]
    backgrounds = classifier.extract_background_features(scenes)
    faces = classifier.extract_face_features(head_crops, unreadable_parts)
    return [face | background for face, background in zip(faces, backgrounds, strict=True)]


def _score_out_of_fold(
    classifier: TargetClassifier,
    records: Sequence[Record],
    features: Sequence[BlockFeatures],
    labels: FloatArray,
    blocks: Sequence[str],
) -> FloatArray:
    """Return (records,) scores, each from a fit without that record's animal."""
    scores = np.zeros(len(records))
    folds = assign_folds(records, _FOLD_COUNT, seed=0) if records else np.zeros(0, int)
    for fold in np.unique(folds):
        is_held_out = folds == fold
        training_features = list(compress(features, ~is_held_out))
        linear_models = _fit_linear_models(training_features, labels[~is_held_out], blocks)
        block_scores = replace(classifier, linear_models=linear_models).compute_block_scores(
            list(compress(features, is_held_out)), blocks
        )
        scores[is_held_out] = np.nansum(block_scores, axis=1)
    return scores


def _fit_linear_models(
    features: Sequence[BlockFeatures], labels: FloatArray, blocks: Sequence[str]
) -> dict[str, FloatArray]:
    """Return `_fit_ridge` for each block that is visible in heads of both classes."""
    linear_models = {}
    for block in blocks:
        is_visible = np.array([block in head_features for head_features in features], bool)
        if len(set(labels[is_visible])) == 2:
            block_features = np.stack([head[block] for head in compress(features, is_visible)])
            linear_models[block] = _fit_ridge(block_features, labels[is_visible])
    return linear_models


def _fit_ridge(features: FloatArray, labels: FloatArray) -> FloatArray:
    """Return (3, features) means, standard deviations and weights.

    Both classes weigh the same, so a score of 0 means even odds.
    """
    class_means = [compute_nanmean(features[labels == label]) for label in (0, 1)]
    mean = np.nan_to_num(compute_nanmean(np.stack(class_means)))
    std = np.sqrt(np.nan_to_num(compute_nanmean((features - mean) ** 2)) + 1e-3)
    ridge = Ridge(_RIDGE_PENALTY * len(mean) ** 0.5, fit_intercept=False)
    sample_weights = compute_sample_weight("balanced", labels)
    ridge.fit(standardize_features(features, mean, std), 2 * labels - 1, sample_weights)
    return np.stack([mean, std, ridge.coef_]).astype(np.float32)


def _calibrate_target(
    target: Target, blocks: list[str], scores: FloatArray, labels: FloatArray, groups: list[str]
) -> tuple[TargetCalibration, TrainingChange]:
    """Fit Platt scaling on held-out `scores`, and withhold the target unless it beats chance."""
    slope, intercept, failure = 0.0, 0.0, "too few labels or animals to validate it"
    minority_count = min(labels.sum(), (1 - labels).sum())
    if minority_count >= _MIN_RECORDS_PER_CLASS and len(set(groups)) >= MIN_SELECTION_ANIMALS:
        std = float(scores.std()) + 1e-9
        platt = LogisticRegression().fit(scores[:, None] / std, labels)
        slope, intercept = float(platt.coef_[0, 0]) / std, float(platt.intercept_[0])
        significance = compute_auc_significance(labels, scores, groups, cross_validated=True)
        auc_detail = f"AUC {roc_auc_score(labels, scores):.2f} on animals set aside"
        if significance.sign > 0:
            calibration = TargetCalibration(target, blocks, slope, intercept, "")
            return calibration, TrainingChange(str(target), TrainingEffect.LEARNED, auc_detail)
        cause = (
            "too few animals to tell" if significance.is_underpowered else "no better than chance"
        )
        failure = f"{cause}, with {auc_detail}"
    calibration = TargetCalibration(target, blocks, slope, intercept, failure)
    return calibration, TrainingChange(str(target), TrainingEffect.WITHHELD, failure)
