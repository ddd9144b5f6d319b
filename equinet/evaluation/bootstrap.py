"""Metrics with 95% confidence intervals, from a cluster bootstrap that resamples animals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from equinet.geometry.arrays import BoolArray, FloatArray, compute_nanmean

MetricFunction = Callable[[FloatArray], FloatArray]
"""Maps sums over rows to a metric, and keeps any leading batch axes."""

_RESAMPLE_COUNT = 1000
_INTERVAL_QUANTILES = (0.025, 0.975)


@dataclass(frozen=True, eq=False)
class Statistic:
    """A metric in additive form: its value is `reduce(rows.sum(axis=0))`.

    Attributes:
        rows: (rows, ...) the terms of each evaluated row, all 0 for a row that does not count.
        reduce: Computes the metric from the summed terms.
    """

    rows: FloatArray
    reduce: MetricFunction

    @cached_property
    def row_mask(self) -> BoolArray:
        """(rows,) whether each row has a nonzero term."""
        return np.asarray(self.rows.reshape(len(self.rows), -1).any(axis=1))


def build_item_mean_statistic(rows: FloatArray, metric: MetricFunction) -> Statistic:
    """Average `metric` over the items where it is defined. `rows` is (rows, items, ...)."""
    return Statistic(rows, partial(_average_over_items, metric))


def _average_over_items(metric: MetricFunction, sums: FloatArray) -> FloatArray:
    return compute_nanmean(metric(sums), axis=-1)


@dataclass(frozen=True)
class Estimate:
    """A metric with its confidence interval. The field names are keys of metrics.json.

    Attributes:
        value: The point estimate.
        low: The lower bound of the 95% interval, or None if all rows are of one animal.
        high: The upper bound, or None likewise.
        n: The number of rows that `value` was computed from.
    """

    value: float
    low: float | None
    high: float | None
    n: int

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.value:.3f}{interval}"


@dataclass(frozen=True)
class PairedEstimate:
    """One metric of two models on the same rows. `difference` is `second` minus `first`."""

    first: Estimate
    second: Estimate
    difference: Estimate


class Bootstrap:
    """A fixed set of resamples. Every statistic uses the same ones, so differences are paired.

    Args:
        groups: (rows,) each row's animal.
        seed: The seed of the resamples.
    """

    def __init__(self, groups: Sequence[str], seed: int = 0) -> None:
        group_names, self._group_indices = np.unique(groups, return_inverse=True)
        group_count = len(group_names)
        resample_weights = np.random.default_rng(seed).multinomial(
            group_count, np.full(group_count, 1 / group_count), _RESAMPLE_COUNT
        )
        # (1 + resamples, groups). Row 0 is the original sample.
        self._weights = np.vstack([np.ones(group_count), resample_weights])

    def estimate_metric(
        self, statistic: Statistic, row_mask: BoolArray | None = None
    ) -> Estimate | None:
        """Estimate `statistic` on the rows in `row_mask`, or on all. Return None if undefined."""
        mask = statistic.row_mask if row_mask is None else statistic.row_mask & row_mask
        return self._build_estimate(self._compute_replicates(statistic, mask), mask)

    def estimate_difference(
        self, first: Statistic, second: Statistic, row_mask: BoolArray | None = None
    ) -> PairedEstimate | None:
        """Estimate both statistics and their difference, on the rows that count for both.

        `row_mask` restricts the rows further. The result is None if either is undefined.
        """
        mask = first.row_mask & second.row_mask & (True if row_mask is None else row_mask)
        first_replicates = self._compute_replicates(first, mask)
        second_replicates = self._compute_replicates(second, mask)
        first_estimate = self._build_estimate(first_replicates, mask)
        second_estimate = self._build_estimate(second_replicates, mask)
        difference = self._build_estimate(second_replicates - first_replicates, mask)
        if first_estimate and second_estimate and difference:
            return PairedEstimate(first_estimate, second_estimate, difference)
        return None

    def compute_win_fraction(self, first: Statistic, second: Statistic) -> float:
        """Return the fraction of the resamples in which `first` is greater than `second`."""
        mask = first.row_mask & second.row_mask
        is_greater = self._compute_replicates(first, mask) > self._compute_replicates(second, mask)
        return float(np.mean(is_greater[1:]))

    def _compute_replicates(self, statistic: Statistic, row_mask: BoolArray) -> FloatArray:
        """Return the (1 + resamples,) values of `statistic`, first on the original sample."""
        group_sums = np.zeros((self._weights.shape[1], *statistic.rows.shape[1:]))
        np.add.at(group_sums, self._group_indices[row_mask], statistic.rows[row_mask])
        return statistic.reduce(np.tensordot(self._weights, group_sums, axes=1))

    def _build_estimate(self, replicates: FloatArray, row_mask: BoolArray) -> Estimate | None:
        value, row_count = float(replicates[0]), int(row_mask.sum())
        if np.isnan(value):
            return None
        if len(set(self._group_indices[row_mask])) < 2:
            return Estimate(value, None, None, row_count)
        low, high = np.nanquantile(replicates[1:], _INTERVAL_QUANTILES).tolist()
        return Estimate(value, low, high, row_count)
