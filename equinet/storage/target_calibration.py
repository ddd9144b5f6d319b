"""The stored mapping from a target classifier's block scores to a probability."""

from dataclasses import dataclass

import numpy as np

from equinet.anatomy.withheld_reason import WithheldKind, WithheldReason
from equinet.data.target import Target
from equinet.geometry.arrays import FloatArray
from equinet.io.json_keys import declare_json_key

TARGET_DIRECTORY_NAME = "target"


@dataclass(frozen=True)
class TargetCalibration:
    """A logistic regression of the target on the sum of block scores, fitted on held-out animals.

    Attributes:
        target: The column and the value that are predicted.
        blocks: The feature blocks (face parts and geometry), in the order of `Head.target_scores`.
        slope: The weight of the sum of the block scores in the log odds.
        intercept: The bias of the log odds.
        withheld_reason: The sentence that training stored if the classifier failed validation;
            otherwise empty.
    """

    target: Target = declare_json_key("target")
    blocks: list[str] = declare_json_key("blocks")
    slope: float = declare_json_key("slope")
    intercept: float = declare_json_key("intercept")
    withheld_reason: str = declare_json_key("why_withheld")

    def get_withheld_reason(self, scores: FloatArray | None) -> WithheldReason | None:
        """Return why a head with the (blocks,) `scores` gets no probability, or None."""
        if self.withheld_reason:
            explanation = {"explanation": self.withheld_reason}
            return WithheldReason(WithheldKind.STORED_EXPLANATION, explanation)
        if scores is None or np.isnan(scores).all():
            return WithheldReason(WithheldKind.ALL_PARTS_HIDDEN)
        return None

    def compute_probability(self, scores: FloatArray) -> float:
        """Return the probability of the target's value from the (blocks,) `scores`, less NaNs."""
        return float(1 / (1 + np.exp(-self.intercept - self.slope * np.nansum(scores))))

    def compute_logit_contributions(self, scores: FloatArray) -> dict[str, float]:
        """Return each block's term of the log odds, for the (blocks,) `scores` that are not NaN."""
        contributions = zip(self.blocks, (self.slope * scores).tolist(), strict=True)
        return {block: logit for block, logit in contributions if not np.isnan(logit)}

    @property
    def probability_column(self) -> str:
        """The column of predictions.csv that holds the probability."""
        return f"{self.target.column}_probability"

    def get_contribution_column(self, block: str) -> str:
        """Return the column of predictions.csv that holds the contribution of `block`."""
        return f"{self.target.column}_{block}_share"

    @property
    def columns(self) -> list[str]:
        """All columns that the target adds to predictions.csv, from `probability_column`."""
        return [self.probability_column, *map(self.get_contribution_column, self.blocks)]
