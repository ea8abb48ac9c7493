"""Weighted analysis of variance over binned values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

# These keep ratios and logarithms finite for empty bins, constant values and perfect fits.
_EPSILON, _WEIGHT_EPSILON, _MIN_P_VALUE = 1e-9, 1e-12, 1e-300


class BinSums(NamedTuple):
    weights: np.ndarray  # (columns, bins)
    squared_weights: np.ndarray  # (columns, bins)
    weighted_values: np.ndarray  # (outputs, columns, bins)


class GroupingTest(NamedTuple):
    fraction: float  # of the variance, corrected for bias
    p_value: float


@dataclass(frozen=True, eq=False)
class ExplainedVariance:
    """For each column, the fraction of the variance that it explains, and its p-value."""

    fraction: np.ndarray
    p_value: np.ndarray

    @classmethod
    def from_raw_fraction(
        cls, raw_fraction: np.ndarray, null_fraction: np.ndarray, degrees_of_freedom: np.ndarray
    ) -> ExplainedVariance:
        """Compute epsilon squared (Kelley 1935) and the F-test.

        `null_fraction` is the expectation of `raw_fraction` under the null hypothesis.
        """
        raw_fraction = raw_fraction.clip(0, 1)
        null_fraction = null_fraction.clip(_WEIGHT_EPSILON, 1 - _EPSILON)
        # Under the null, the raw fraction is Beta(alpha, beta) with mean `null_fraction`.
        alpha = np.maximum(degrees_of_freedom, 1) / 2
        beta = alpha / null_fraction - alpha
        p_value = special.betainc(beta, alpha, 1 - raw_fraction)
        return cls(((raw_fraction - null_fraction) / (1 - null_fraction)).clip(0), p_value)

    def shrink_fraction(self, level: np.ndarray | float) -> np.ndarray:
        """Shrink the fraction: to 0 at a p-value of `level` or more, and less the lower it is."""
        log_p_value = np.log(self.p_value.clip(_MIN_P_VALUE, 1 - _EPSILON))
        return self.fraction * (1 - (np.log(level) / log_p_value) ** 2).clip(0)


class VarianceDecomposition:
    """Tests how much of (rows, outputs) `values` bins explain. A class indicator is one output."""

    def __init__(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        row_count = len(values)
        self.is_weighted = weights is not None
        self.weights = np.ones(row_count) if weights is None else weights / weights.mean()
        outputs = values.reshape(row_count, -1)
        centered = outputs - self.weights @ outputs / row_count
        self.weighted_values = np.ascontiguousarray(centered.T * self.weights)
        self.total_sum_of_squares = float((self.weighted_values * centered.T).sum()) or 1.0
        self._design_effect = self.weights @ self.weights / row_count  # Kish's; 1 if unweighted
        self._output_dof = max(len(self.weighted_values) - 1, 1)  # class indicators sum to 1

    def compute_bin_sums(self, codes: np.ndarray) -> BinSums:
        """Sum over the bins of (columns, rows) `codes`."""
        column_count, bin_count = len(codes), int(codes.max()) + 1
        cells = (codes + bin_count * np.arange(column_count)[:, None]).ravel()

        def sum_by_cell(values: np.ndarray | None) -> np.ndarray:
            if values is not None and column_count > 1:
                values = np.tile(values, column_count)
            sums = np.bincount(cells, values, column_count * bin_count)
            return sums.reshape(column_count, bin_count)

        value_sums = np.array([sum_by_cell(output) for output in self.weighted_values])
        if self.is_weighted:
            return BinSums(sum_by_cell(self.weights), sum_by_cell(self.weights**2), value_sums)
        row_counts = sum_by_cell(None)
        return BinSums(row_counts, row_counts, value_sums)

    def test_bin_means(self, sums: BinSums) -> ExplainedVariance:
        """Run a one-way ANOVA for each column."""
        inverse_weights = 1 / np.where(sums.weights > 0, sums.weights, np.inf)
        explained_squares = (sums.weighted_values**2 * inverse_weights).sum(axis=(0, 2))
        null_squares = (sums.squared_weights * inverse_weights).sum(axis=1) - self._design_effect
        bin_dof = np.count_nonzero(sums.weights, axis=1) - 1
        return self._compute_explained_variance(explained_squares, null_squares, bin_dof)

    def test_linear_trend(self, scores: np.ndarray, sums: BinSums) -> ExplainedVariance:
        """Test a linear contrast. (columns, bins) `scores` have a weighted mean of 0."""
        squared_norms = np.maximum((scores**2 * sums.weights).sum(axis=1), _WEIGHT_EPSILON)
        contrasts = (sums.weighted_values * scores).sum(axis=2)
        explained_squares = (contrasts**2).sum(axis=0) / squared_norms
        null_squares = (scores**2 * sums.squared_weights).sum(axis=1) / squared_norms
        return self._compute_explained_variance(explained_squares, null_squares, np.ones(1))

    def test_grouping(self, codes: np.ndarray) -> GroupingTest:
        """Run a one-way ANOVA for the bin `codes` of a single column."""
        explained = self.test_bin_means(self.compute_bin_sums(codes[None]))
        return GroupingTest(float(explained.fraction[0]), float(explained.p_value[0]))

    def test_interaction(self, first_codes: np.ndarray, second_codes: np.ndarray) -> float:
        """Return the p-value of the interaction in a two-way ANOVA."""
        first_count, second_count = int(first_codes.max()) + 1, int(second_codes.max()) + 1
        cells = first_codes * second_count + second_codes
        sums = self.compute_bin_sums(cells[None])
        occupied = np.flatnonzero(sums.weights[0])
        root_weights = np.sqrt(sums.weights[0, occupied])[:, None]
        scaled_means = sums.weighted_values[:, 0, occupied].T / root_weights

        first_bins, second_bins = divmod(occupied, second_count)
        indicators = [np.eye(first_count)[first_bins], np.eye(second_count)[second_bins]]
        additive_design = np.hstack(indicators) * root_weights
        # The degrees of freedom need the exact rank, which a ridge solution does not give.
        coefficients, _, rank, _ = np.linalg.lstsq(additive_design, scaled_means)
        degrees_of_freedom = (len(occupied) - rank) * self._output_dof
        if not degrees_of_freedom:
            return 1.0
        interaction_squares = ((scaled_means - additive_design @ coefficients) ** 2).sum()
        within_squares = max(self.total_sum_of_squares - (scaled_means**2).sum(), _EPSILON)
        within_variance = within_squares / max(len(cells) - len(occupied), 1)
        chi_square = interaction_squares / within_variance / self._design_effect * self._output_dof
        return float(special.chdtrc(degrees_of_freedom, chi_square))

    def _compute_explained_variance(
        self, explained_squares: np.ndarray, null_squares: np.ndarray, bin_dof: np.ndarray
    ) -> ExplainedVariance:
        """`null_squares` is the null expectation of `explained_squares` at unit variance."""
        total_null_squares = max(len(self.weights) - self._design_effect, _EPSILON)
        return ExplainedVariance.from_raw_fraction(
            explained_squares / self.total_sum_of_squares,
            null_squares / total_null_squares,
            bin_dof * self._output_dof,
        )
