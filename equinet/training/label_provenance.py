"""The provenance that a stage inherits from the models that made its training labels."""

from collections.abc import Sequence
from pathlib import Path

from equinet.annotations.records import Record, Stage
from equinet.evaluation.self_labels import has_confidences
from equinet.storage.model_directory import ModelDirectory
from equinet.storage.prediction_origin import find_origin_model
from equinet.storage.provenance import Provenance

GENERAL_MODEL = "general"
"""The value of --labelled_by for a model that was never fitted on labelled equines."""


def load_labeller_provenance(labelled_by: Sequence[str]) -> Provenance:
    """Return the provenance of the models in --labelled_by; of unknown origin if it is empty."""
    provenance = Provenance(has_unknown_origin=not labelled_by)
    for name in labelled_by:
        if name != GENERAL_MODEL:
            provenance |= ModelDirectory.from_path(name).read_combined_provenance()
    return provenance


def compute_label_provenance(
    records: Sequence[Record], stage: Stage, labeller: Provenance
) -> Provenance:
    """Return the provenance of the models that made the `stage` labels of `records`.

    Args:
        records: Rows as the sheets state them, before any missing labels are predicted.
        labeller: The provenance of model-made labels in sheets that do not name their model.
    """
    provenance = Provenance()
    sheet_paths = {record.sheet_path for record in records if _is_model_made(record, stage)}
    for sheet_path in sheet_paths:
        origin_model = find_origin_model(Path(sheet_path))
        provenance |= origin_model.read_combined_provenance() if origin_model else labeller
    return provenance


def _is_model_made(record: Record, stage: Stage) -> bool:
    """Return whether `record` has labels for `stage` that a model made."""
    # A person who confirms the grades of a predicted row leaves its geometry model-made.
    has_predicted_geometry = stage is not Stage.PAIN and has_confidences(record.head)
    is_model_made = record.label_source == "model" or has_predicted_geometry
    return is_model_made and record.has_labels_for(stage) and not record.is_background
