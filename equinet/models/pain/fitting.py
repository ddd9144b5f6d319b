"""The steps after the region heads' training loop. They run on the held-out animals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from equinet.annotations.records import Split
from equinet.data.datasets.regions import RegionDataset
from equinet.data.protocols import StageData
from equinet.geometry.arrays import FloatArray
from equinet.models.pain.module import PainModule
from equinet.models.pain.network import PainNet
from equinet.models.pain.predictor import RegionOutputs
from equinet.models.trainer_factory import TrainerFactory
from equinet.stage import ItemTransfer

_FALSE_UNREADABLE_RATE = 0.04  # Of the labelled items of held-out animals.
_MAX_READABILITY_THRESHOLD = 0.7


@dataclass(frozen=True)
class HeldOutResult:
    """What the held-out animals show about a trained module.

    Attributes:
        min_readability: (items,) the probability from which a region counts as readable.
        scores: As `FitResult.held_out_scores`.
        initial_scores: The same with the module's initial weights, if it continued any item.
    """

    min_readability: FloatArray
    scores: FloatArray
    initial_scores: FloatArray


def evaluate_held_out(
    module: PainModule, initial_module: PainModule | None, data: StageData, trainers: TrainerFactory
) -> HeldOutResult:
    """Fit the readability thresholds, and score every record that some head did not train on."""
    records, dataset = data.records(), data.build_dataset(Split.VAL)
    assert isinstance(dataset, RegionDataset)
    item_count = len(data.labels.scale.items)
    missing_scores = np.full((len(records), item_count), np.nan)
    if not len(dataset):
        return HeldOutResult(np.zeros(item_count), missing_scores, missing_scores)

    loader = data.val_dataloader()
    index_by_record = {record: index for index, record in enumerate(records)}
    head_indices = [index_by_record[dataset.records[index]] for index in dataset.record_indices]

    def predict_regions(predicting_module: PainModule) -> RegionOutputs:
        values = np.concatenate(trainers.predict(predicting_module, loader))
        return RegionOutputs(values, np.stack(dataset.item_masks), head_indices, len(records))

    outputs = predict_regions(module)
    grades = np.array([record.head.grades for record in records])
    min_readability = _fit_readability_thresholds(outputs, grades)
    scores, _ = outputs.aggregate_by_head(min_readability)
    initial_scores = missing_scores
    if initial_module:
        initial_scores, _ = predict_regions(initial_module).aggregate_by_head(min_readability)
    return HeldOutResult(min_readability, scores, initial_scores)


def build_item_transfer(
    module: PainModule,
    initial_network: PainNet,
    held_out: HeldOutResult,
    initial_min_readability: FloatArray | None,
) -> ItemTransfer:
    """Describe the items that `module` continued, and how to restore each one.

    Args:
        initial_network: The network before training.
        initial_min_readability: The earlier scorer's thresholds, in the order of its scale. With
            them, restoring an item also restores its readability head, and its entry of
            `held_out.min_readability`.
    """
    source_indices, network = module.source_indices, module.network

    def restore_items(item_indices: Sequence[int]) -> None:
        head_pairs = [(network.head, initial_network.head)]
        if initial_min_readability is not None and network.readable and initial_network.readable:
            head_pairs.append((network.readable, initial_network.readable))
            for index in item_indices:
                held_out.min_readability[index] = initial_min_readability[source_indices[index]]
        for heads, initial_heads in head_pairs:
            for index in item_indices:
                initial_weights = initial_heads.get_output_weights(index)
                for weight, initial_weight in zip(
                    heads.get_output_weights(index), initial_weights, strict=True
                ):
                    weight.copy_(initial_weight)

    return ItemTransfer(source_indices, held_out.initial_scores, module.hparams.tune, restore_items)


def _fit_readability_thresholds(outputs: RegionOutputs, grades: FloatArray) -> FloatArray:
    """Return (items,) thresholds that nearly every labelled item's most readable region passes."""
    item_count = grades.shape[1]
    readability = outputs.values[:, item_count : 2 * item_count]
    max_readability = np.full(grades.shape, np.nan)
    np.fmax.at(
        max_readability, outputs.head_indices, np.where(outputs.item_masks, readability, np.nan)
    )
    thresholds = np.zeros(item_count)
    for item_index in range(item_count):
        is_labelled = np.isfinite(max_readability[:, item_index] + grades[:, item_index])
        if is_labelled.any():
            probabilities = max_readability[is_labelled, item_index]
            quantile = np.quantile(probabilities, _FALSE_UNREADABLE_RATE, method="lower")
            thresholds[item_index] = min(quantile, _MAX_READABILITY_THRESHOLD)
    return thresholds
