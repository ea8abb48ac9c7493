"""Estimate a feature's effect in each period, and test whether it reverses or ends.

The rows are cut into consecutive blocks, and the feature and the target are centered in each, which
removes trends and seasons. One step function of the feature is fitted to all blocks, so a stable
nonlinear effect has the same slope on it wherever the feature's range moves. The test compares the
slopes of two sets of blocks. Its standard errors come from the variation between blocks, which
includes autocorrelation and seasonal changes of the effect.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy import stats

from nbboruta.data.problem import Problem

type ChangeKind = Literal["reverses", "ends"]

_MAX_PERIOD_COUNT = 10
_MIN_BLOCKS_PER_PERIOD, _BLOCK_COUNT = 4, 40
_MIN_BLOCK_ROWS = 8  # centering costs one row per block
_BIN_COUNT = 8  # enough for a U shape or a threshold
_MAX_LEVEL_COUNT = 24  # the other levels share one bin
_RIDGE_FRACTION = 1e-3  # of the mean information per bin; the centered indicators are collinear
_FALSE_ALARM_RATE = 0.01  # by Bonferroni's bound, over all features and all sets of periods
_MAX_REMAINING_FRACTION = 0.25  # an effect has ended if its slope falls to this fraction
_MIN_DEGREES_OF_FREEDOM = 3  # with fewer informative blocks, their variance is unknown
_MIN_INFORMATION_FRACTION = 1e-9  # of the total; less is the rounding error of a constant feature


@dataclass(frozen=True)
class EffectChange:
    """A feature's effect reverses or ends in the periods `first_period` to `last_period`."""

    kind: ChangeKind
    first_period: int
    last_period: int


@dataclass(frozen=True, eq=False)
class BlockEffects:
    """Sums by block for one feature. The slope on the fitted step function is their ratio."""

    scores: np.ndarray  # the cross products of the step function and the target
    information: np.ndarray  # the step function's sums of squares


class PeriodAnalysis:
    """The periods, the blocks and the centered target of a problem that is sorted by time."""

    def __init__(self, problem: Problem, period_ids: np.ndarray) -> None:
        self.period_count = int(period_ids[-1]) + 1
        self._block_ids, self._block_periods = _assign_blocks(problem, period_ids)
        self._block_count = len(self._block_periods)
        weights = np.ones(problem.n_rows) if problem.weights is None else problem.weights
        self._weights = weights / weights.mean()
        self._block_weights = self._sum_by_block(self._weights)
        has_counts = problem.target.task == "survival"
        outputs = [self._center_output(row, has_counts) for row in problem.target.to_matrix()]
        self._weighted_residuals = [self._weights * residuals for residuals, _ in outputs]
        self._variances = np.array([variances for _, variances in outputs])  # (outputs, blocks)

    def fit_effects(self, features: Iterable[tuple[np.ndarray, bool]]) -> BlockEffects:
        """Sum the effects of one column's features, given as (values, is_categorical)."""
        totals = np.zeros((2, self._block_count))
        for values, is_categorical in features:
            totals += self._fit_step_function(_assign_bins(values, is_categorical))
        scores, information = totals * (totals[1] > _MIN_INFORMATION_FRACTION * totals[1].sum())
        return BlockEffects(scores, information)

    def _fit_step_function(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bin_count = int(codes.max()) + 1
        cells, shape = self._block_ids * bin_count + codes, (self._block_count, bin_count)

        def sum_by_cell(row_values: np.ndarray) -> np.ndarray:
            return np.bincount(cells, row_values, shape[0] * shape[1]).reshape(shape)

        sizes = sum_by_cell(self._weights)
        shares = sizes / self._block_weights[:, None]
        # By block, the Gram matrix of the centered bin indicators.
        grams = sizes[:, :, None] * (np.eye(bin_count) - shares[:, None, :])
        scores, information = np.zeros(self._block_count), np.zeros(self._block_count)
        for residuals, variances in zip(self._weighted_residuals, self._variances, strict=True):
            cross_products, gram = sum_by_cell(residuals), np.tensordot(variances, grams, 1)
            ridge = _RIDGE_FRACTION * np.trace(gram) / bin_count
            if ridge > 0:
                steps = np.linalg.solve(gram + ridge * np.eye(bin_count), cross_products.sum(0))
                scores += cross_products @ steps
                information += variances * (grams @ steps @ steps)
        return scores, information

    def compute_correlations(self, effects: BlockEffects) -> np.ndarray:
        """Return, by period, the step function's correlation with the target, or NaN."""
        target_sizes = self._block_weights * np.count_nonzero(self._variances, axis=0)
        scores, information, sizes = (
            np.bincount(self._block_periods, values)
            for values in (effects.scores, effects.information, target_sizes)
        )
        scale = np.sqrt(information * sizes)
        return (scores / np.where(scale > 0, scale, np.nan)).clip(-1, 1)

    def detect_change(self, effects: BlockEffects, feature_count: int) -> EffectChange | None:
        """Compare each run of later periods with the others, and return the clearest change.

        An effect that is absent in a run and then returns has not ended, and is not reported.
        """
        bounds = np.array(list(combinations(range(1, self.period_count + 1), 2)))
        if not len(bounds) or not effects.information.any():
            return None
        is_inside = (self._block_periods >= bounds[:, :1]) & (self._block_periods < bounds[:, 1:])
        inside, outside = _RunSlopes(effects, is_inside), _RunSlopes(effects, ~is_inside)
        degrees = inside.effective_count + outside.effective_count - 2
        level = _FALSE_ALARM_RATE / (2 * len(bounds) * feature_count)
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN fails every comparison
            critical_values = stats.t.isf(level, degrees)
            block_count = np.count_nonzero(effects.information)
            dispersion = (inside.pearson_sum + outside.pearson_sum) / (block_count - 2)
            inside_error = inside.compute_standard_errors(dispersion)
            outside_error = outside.compute_standard_errors(dispersion)
            direction = np.sign(outside.slopes)
            decline = direction * (outside.slopes - inside.slopes)
            t_values = decline / np.hypot(inside_error, outside_error)
            has_changed = (
                (degrees >= _MIN_DEGREES_OF_FREEDOM)
                & (t_values > critical_values)
                & (np.abs(outside.slopes) > critical_values * outside_error)
                & (inside.slopes / outside.slopes <= _MAX_REMAINING_FRACTION)
            )
            is_reversed = -direction * inside.slopes > critical_values * inside_error
        is_reported = has_changed & is_reversed
        if not is_reported.any():
            is_reported = has_changed & (bounds[:, 1] == self.period_count)
        if not is_reported.any():
            return None
        best = int(np.argmax(np.where(is_reported, t_values, -np.inf)))
        start, stop = bounds[best].tolist()
        # A final run that is clearly weaker is named by its estimate, significant or not.
        is_opposite = inside.slopes[best] / outside.slopes[best] < -_MAX_REMAINING_FRACTION
        kind = "reverses" if is_reversed[best] or is_opposite else "ends"
        return EffectChange(kind, start, stop - 1)

    def _sum_by_block(self, row_values: np.ndarray) -> np.ndarray:
        return np.bincount(self._block_ids, row_values, self._block_count)

    def _center_output(self, values: np.ndarray, has_counts: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals, and their variance by block.

        For an indicator or an event count, a slope is then a log odds ratio or a log hazard ratio,
        which the base rate does not affect. Other values are standardized in each block, and
        ranked, so that neither their scale nor an outlier affects a slope.
        """
        is_continuous = not has_counts and len(np.unique(values)) > 2
        if is_continuous:
            ranks = stats.rankdata(values, "dense")
            values = stats.rankdata(self._block_ids * (len(values) + 1.0) + ranks)
        means = self._sum_by_block(self._weights * values) / self._block_weights
        residuals = values - means[self._block_ids]
        variances = self._sum_by_block(self._weights * residuals**2) / self._block_weights
        is_varying = variances > _MIN_INFORMATION_FRACTION * variances.max()
        if not is_continuous:
            return residuals, variances * is_varying
        scales = np.where(is_varying, np.sqrt(variances), np.inf)
        return residuals / scales[self._block_ids], is_varying.astype(float)


class _RunSlopes:
    """The slope in each set of blocks of a (sets, blocks) mask."""

    def __init__(self, effects: BlockEffects, mask: np.ndarray) -> None:
        scores, information = effects.scores * mask, effects.information * mask
        self._total = information.sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            self.slopes = scores.sum(axis=1) / self._total
            squares = (scores - self.slopes[:, None] * information) ** 2
            self.pearson_sum = (squares / np.where(information > 0, information, np.inf)).sum(1)
            self.effective_count = self._total**2 / (information**2).sum(axis=1)
            remainders = self._total[:, None] - information
            # The jackknife's variance, which is infinite if one block has all the information.
            self._robust_variance = (squares / remainders**2).sum(axis=1)

    def compute_standard_errors(self, dispersion: np.ndarray) -> np.ndarray:
        """The larger of the pooled estimate and that from the set's own, possibly few, blocks."""
        return np.sqrt(np.maximum(dispersion / self._total, self._robust_variance))


def assign_periods(sorted_time: np.ndarray) -> np.ndarray:
    """Return each row's period. Periods have similar row counts and split no time point."""
    row_count, min_rows = len(sorted_time), _MIN_BLOCKS_PER_PERIOD * _MIN_BLOCK_ROWS
    period_count = min(_MAX_PERIOD_COUNT, row_count // min_rows)
    quantile_rows = row_count * np.arange(1, period_count) // max(period_count, 1)
    starts = [0]
    for row in quantile_rows.tolist():
        bounds = [
            int(sorted_time.searchsorted(sorted_time[row], side)) for side in ("left", "right")
        ]
        start = min(bounds, key=lambda bound: abs(bound - row))
        if min(start - starts[-1], row_count - start) >= min_rows:
            starts.append(start)
    return np.searchsorted(starts, np.arange(row_count), side="right") - 1


def _assign_blocks(problem: Problem, period_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's block and each block's period. A group's simultaneous rows are adjacent."""
    assert problem.time is not None
    positions = np.arange(problem.n_rows)
    if problem.groups is not None:
        positions = np.argsort(np.lexsort((problem.groups, problem.time)))
    sizes = np.bincount(period_ids)
    block_counts = np.maximum(np.round(_BLOCK_COUNT * sizes / sizes.sum()), _MIN_BLOCKS_PER_PERIOD)
    block_counts = np.clip(sizes // _MIN_BLOCK_ROWS, 1, block_counts.astype(int))
    offsets = positions - (np.cumsum(sizes) - sizes)[period_ids]
    first_blocks = (np.cumsum(block_counts) - block_counts)[period_ids]
    block_ids = first_blocks + offsets * block_counts[period_ids] // sizes[period_ids]
    return block_ids, np.repeat(np.arange(len(sizes)), block_counts)


def _assign_bins(values: np.ndarray, is_categorical: bool) -> np.ndarray:
    """Return a small code for each row, with 0 for a missing value."""
    is_known, codes = ~np.isnan(values), np.zeros(len(values), dtype=int)
    _, value_ids, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    if is_categorical or len(counts) <= _BIN_COUNT:
        bins = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MAX_LEVEL_COUNT)
    else:
        bins = (_BIN_COUNT * (np.cumsum(counts) - counts / 2) / counts.sum()).astype(int)
    codes[is_known] = bins[value_ids] + 1
    return codes
