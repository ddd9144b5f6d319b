"""The pain network: ordinal regression heads on a region's appearance and the head's geometry."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from equinet.anatomy.scale import DegradationType
from equinet.models.encoder import Encoder
from equinet.models.network import Network


class OrdinalHeads(nn.Module):
    """One cumulative-link model for each feature block, cross-validation fold and output.

    The blocks are fitted separately and averaged. In a joint fit the largest would dominate.

    Args:
        block_sizes: the number of features in each block.
        fold_count: the number of cross-validation folds.
        output_count: the number of ordinal outputs, such as the items of a scale.
        max_grade: the highest grade, which is also the number of thresholds.
    """

    def __init__(
        self, block_sizes: list[int], fold_count: int, output_count: int, max_grade: int
    ) -> None:
        super().__init__()
        self.block_sizes, self.shape = block_sizes, (fold_count, output_count)
        self.has_frozen_statistics = False
        self.standardise = nn.BatchNorm1d(sum(block_sizes), eps=1e-3, momentum=0.02, affine=False)
        self.weights = nn.ParameterList(
            torch.zeros(block_size, fold_count * output_count) for block_size in block_sizes
        )
        initial_thresholds = torch.arange(max_grade) * 2.0 + 0.5
        self.thresholds = nn.Parameter(
            initial_thresholds.repeat(len(block_sizes), fold_count, output_count, 1)
        )

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but keep the BatchNorm layer in eval if `has_frozen_statistics`."""
        super().train(mode)
        self.standardise.train(mode and not self.has_frozen_statistics)
        return self

    def get_output_weights(self, output_index: int) -> list[Tensor]:
        """Return writable views of one output's thresholds and weights, with folds on axis 1."""
        weights = (weight.view(-1, *self.shape) for weight in self.weights)
        return [tensor.detach()[:, :, output_index] for tensor in (self.thresholds, *weights)]

    def forward(self, *inputs: Tensor, dropout: float = 0.0) -> Tensor:
        """Return (batch, blocks, folds, outputs, max_grade) logits of grade > 0, grade > 1, ...

        Args:
            inputs: (batch, features) tensors, which are concatenated and split into the blocks.
            dropout: the dropout probability of the standardized features, in training mode.
        """
        features = torch.cat([tensor.float() for tensor in inputs], dim=1)
        features = self.standardise(features).clamp(-6, 6)
        features = functional.dropout(features, dropout, self.training)
        blocks = torch.split(features, self.block_sizes, dim=1)
        block_scores = [
            block @ weight / block_size**0.5
            for block, weight, block_size in zip(
                blocks, self.weights, self.block_sizes, strict=True
            )
        ]
        scores = torch.stack(block_scores, dim=1).reshape(-1, len(self.block_sizes), *self.shape, 1)
        return scores - self.thresholds


def compute_expected_grades(logits: Tensor) -> Tensor:
    """Convert `OrdinalHeads` logits to (batch, folds, outputs) grades, averaged over the blocks."""
    return logits.sigmoid().sum(dim=-1).mean(dim=1)


class PainNet(Network):
    """Grades all items of a scale from the crop of one facial region.

    Args:
        backbone: a timm model name.
        size: the side length of the input, in pixels.
        grids: the pooling grid sizes of the `Encoder`.
        geometry: the number of geometry features.
        folds: the number of cross-validation folds. Their predictions are averaged.
        items: the number of items in the scale.
        top_grade: the highest grade of any item.
        readable: whether to add heads that predict whether each item is gradable.
        pretrained: whether to load the backbone's pretrained weights.
    """

    kind = "pain"

    def __init__(
        self,
        backbone: str,
        size: int,
        grids: list[int],
        geometry: int,
        folds: int,
        items: int,
        top_grade: int,
        readable: bool = False,
        pretrained: bool = False,
    ) -> None:
        super().__init__(
            backbone=backbone,
            size=size,
            grids=grids,
            geometry=geometry,
            folds=folds,
            items=items,
            top_grade=top_grade,
            readable=readable,
        )
        self.encoder = Encoder(backbone, pretrained, size, grids)
        self.head = OrdinalHeads([*self.encoder.feature_counts, geometry], folds, items, top_grade)
        # Binary outputs: whether each item is gradable, then one for each type of degradation.
        output_count = items + len(DegradationType)
        self.readable = (
            OrdinalHeads([self.encoder.feature_count], folds, output_count, 1) if readable else None
        )

    def create_example_inputs(self) -> tuple[Tensor, ...]:
        return (*super().create_example_inputs(), torch.zeros(2, self.arguments["geometry"]))

    def forward(self, pixels: Tensor, geometry: Tensor) -> tuple[Tensor, ...]:
        """Predict from (batch, size, size, 3) uint8 crops and (batch, geometry) features.

        Returns:
            The (batch, items) expected grades and, with `readable`, the (batch, items +
            degradation types) probabilities. Only the items of a crop's facial part are valid.
        """
        features = self.encoder(pixels)
        head_logits = [self.head(features, geometry)]
        if self.readable:
            head_logits.append(self.readable(features))
        return tuple(compute_expected_grades(logits).mean(dim=1) for logits in head_logits)
