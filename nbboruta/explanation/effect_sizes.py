"""Estimate marginal effect sizes: the squared correlation ratio, corrected for bias."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from nbboruta.data.problem import Problem
from nbboruta.methods.binning import BinnedColumns, bin_columns
from nbboruta.methods.permutation_test.bin_aggregator import SparseBinAggregator
from nbboruta.runtime.batching import iter_batches
from nbboruta.stats.anova import BinSums, VarianceDecomposition

NOMINAL_LEVEL = 0.05  # for a feature that has already passed a test with multiplicity correction
_MIN_TREND_FRACTION = 0.6  # of the explained variance, for an effect to count as a trend
_CELLS_PER_BATCH = 2**17  # keeps a batch in the CPU cache
_WEIGHT_EPSILON, _MIN_QUANTILE = 1e-12, 1e-9  # keep the normal scores of empty bins finite


@dataclass(frozen=True, eq=False)
class MarginalEffects:
    """The association of each column with the target, ignoring the other columns."""

    explained_fraction: np.ndarray  # 0 if it is not significant
    p_value: np.ndarray
    trend_sign: np.ndarray  # 0 unless a linear trend explains most of the effect


def compute_marginal_effects(
    problem: Problem, decomposition: VarianceDecomposition, significance_levels: np.ndarray
) -> MarginalEffects:
    """Take the larger estimate of a one-way ANOVA and a linear trend, which has less variance."""
    binned = bin_columns(problem)
    fractions, p_values, trend_signs = np.zeros((3, problem.n_columns))
    for columns, sums in _iter_bin_sums(binned, decomposition):
        is_value_bin = np.arange(sums.weights.shape[1]) < binned.bin_counts[columns, None] - 1
        is_ordered_bin = is_value_bin & ~binned.is_categorical[columns, None]
        scores = _compute_normal_scores(sums.weights * is_ordered_bin)
        anova = decomposition.test_bin_means(sums)
        trend = decomposition.test_linear_trend(scores, sums)
        levels = significance_levels[columns]
        fractions[columns] = np.maximum(
            anova.shrink_fraction(levels), trend.shrink_fraction(levels)
        )
        p_values[columns] = np.minimum(anova.p_value, trend.p_value)
        if len(sums.weighted_values) == 1:  # a multiclass target has no direction
            slopes = (sums.weighted_values[0] * scores).sum(axis=1)
            is_trend = trend.fraction > _MIN_TREND_FRACTION * fractions[columns]
            trend_signs[columns] = np.sign(slopes) * is_trend
    return MarginalEffects(fractions, p_values, trend_signs)


def _iter_bin_sums(
    binned: BinnedColumns, decomposition: VarianceDecomposition
) -> Iterator[tuple[np.ndarray, BinSums]]:
    for columns in iter_batches(np.flatnonzero(~binned.is_sparse), binned.n_rows, _CELLS_PER_BATCH):
        codes = np.ascontiguousarray(binned.stack_codes(columns).T)
        yield columns, decomposition.compute_bin_sums(codes)
    if not binned.is_sparse.any():
        return
    weights = decomposition.weights
    row_values = np.column_stack([weights, weights**2, decomposition.weighted_values.T])
    max_bin_count = int(binned.bin_counts.max())
    for columns in iter_batches(np.flatnonzero(binned.is_sparse), max_bin_count, _CELLS_PER_BATCH):
        aggregator = SparseBinAggregator(binned, columns)
        sums = aggregator.sum_by_bin(lambda rows: row_values[rows]).transpose(2, 0, 1)
        sums *= aggregator.row_counts > 0  # an empty bin of zeros has only rounding error
        yield columns, BinSums(sums[0], sums[1], sums[2:])


def _compute_normal_scores(bin_weights: np.ndarray) -> np.ndarray:
    """Return the centered normal score of each bin's midrank, or 0 for a bin of weight 0."""
    fractions = bin_weights / np.maximum(bin_weights.sum(axis=1, keepdims=True), _WEIGHT_EPSILON)
    midranks = fractions.cumsum(axis=1) - fractions / 2
    scores = special.ndtri(midranks.clip(_MIN_QUANTILE, 1 - _MIN_QUANTILE))
    return (scores - (scores * fractions).sum(axis=1, keepdims=True)) * (fractions > 0)
