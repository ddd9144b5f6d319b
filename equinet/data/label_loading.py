"""Reading sheets into the labels that training and evaluation start from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import LabelSet, Split
from equinet.data.target import Target
from equinet.data.validation import build_missing_animal_id_issue, load_dataset
from equinet.errors import EquinetError
from equinet.geometry.procrustes import compute_mean_shape


def load_labels(
    paths: Sequence[Path],
    default_scheme: Scheme,
    default_scale: Scale,
    *,
    scale: Scale | None,
    target: str | None,
    one_photo_per_animal: bool,
) -> LabelSet:
    """Return the validated records of all `paths`, with the splits that the sheets state.

    Args:
        default_scheme, default_scale: Apply unless a sheet's columns or dataset.yaml name others.
        scale: If given, the grades are converted to this scale.
        target: `COLUMN=VALUE`, from which each record's `target` is set.
        one_photo_per_animal: Whether records without an `animal_id` are accepted.
    """
    labels = load_dataset(paths, one_photo_per_animal, default_scheme, scale or default_scale)
    if target:
        labels = Target.from_argument(target, labels).assign_targets(labels)
        unidentified_records = [
            record
            for record in labels.records
            if record.target is not None and not record.animal_id
        ]
        if unidentified_records and not one_photo_per_animal:
            raise EquinetError(str(build_missing_animal_id_issue(unidentified_records)))
    return _derive_mirror_pairs(labels.convert_to_scale(scale) if scale else labels)


def _derive_mirror_pairs(labels: LabelSet) -> LabelSet:
    """Fill in the mirror pairs that the scheme leaves open, from each view's mean shape."""
    scheme = labels.scheme
    heads = [record.head for record in labels.records if record.split is not Split.TEST]
    for view in scheme.unpaired_views:
        shapes = [
            head.landmarks
            for head in heads
            if head.landmarks is not None and head.pose is view.canonical_pose
        ]
        if shapes:
            scheme = scheme.derive_mirror_pairs(view, compute_mean_shape(np.stack(shapes)))
    return replace(labels, scheme=scheme)
