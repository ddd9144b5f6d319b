"""The validation metrics that torchmetrics lacks. All of them ignore labels that are NaN.

The means keep every error until `compute`. A running float32 sum would round differently for
each batch size, and these values select the best checkpoint.
"""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_cohen_kappa
from torchmetrics.utilities.data import dim_zero_cat
from torchvision.ops import box_iou

from equinet.geometry.boxes import MIN_MATCH_IOU

_MISSING_GRADE = -1


class BoxRecall(Metric):
    """The fraction of labelled boxes that their predicted box matches; 0 without labels."""

    match_count: Tensor
    label_count: Tensor

    def __init__(self, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("match_count", torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("label_count", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Add (batch, 4) pairs of boxes."""
        iou = box_iou(predictions[:, None], targets[:, None]).flatten()
        is_labelled = targets[:, 0].isfinite()
        self.match_count += (is_labelled & (iou >= MIN_MATCH_IOU)).sum()
        self.label_count += is_labelled.sum()

    def compute(self) -> Tensor:
        return self.match_count / self.label_count.clamp(min=1)


class _MeanError(Metric):
    """The mean of the `errors` that are not NaN. Subclasses append to them in `update`."""

    errors: list[Tensor]

    def __init__(self, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.add_state("errors", [], dist_reduce_fx="cat")

    def compute(self) -> Tensor:
        return dim_zero_cat(self.errors).nanmean()


class MeanPointDistance(_MeanError):
    """The mean Euclidean distance between predicted and labelled points."""

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Add (batch, points, 2) positions."""
        self.errors.append((predictions - targets).norm(dim=-1))


class MeanSquaredGradeError(_MeanError):
    """The mean squared difference between expected and labelled grades."""

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Add (regions, items) grades."""
        self.errors.append((predictions - targets).square())


class MeanItemKappa(Metric):
    """The quadratic weighted kappa of the rounded grades, averaged over the items that have one.

    Args:
        max_grade: The highest grade of the scale.
    """

    predicted_grades: list[Tensor]
    target_grades: list[Tensor]

    def __init__(self, max_grade: int, sync_on_compute: bool = True) -> None:
        super().__init__(sync_on_compute=sync_on_compute)
        self.class_count = max_grade + 1
        self.add_state("predicted_grades", [], dist_reduce_fx="cat")
        self.add_state("target_grades", [], dist_reduce_fx="cat")

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        """Add (regions, items) grades."""
        self.predicted_grades.append(predictions.nan_to_num().round().long())
        self.target_grades.append(targets.nan_to_num(_MISSING_GRADE).long())

    def compute(self) -> Tensor:
        item_columns = zip(
            dim_zero_cat(self.predicted_grades).T, dim_zero_cat(self.target_grades).T, strict=True
        )
        kappas = [
            multiclass_cohen_kappa(
                predictions, targets, self.class_count, "quadratic", ignore_index=_MISSING_GRADE
            )
            for predictions, targets in item_columns
        ]
        return torch.stack(kappas).nanmean()
