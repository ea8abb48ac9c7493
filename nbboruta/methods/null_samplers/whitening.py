"""Whiten a series with an autoregressive model, and resample its innovations.

Unrelated series that drift are spuriously correlated (Granger and Newbold 1974). As in generalized
least squares, the test therefore uses the innovations, which have little autocorrelation.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, sparse

from nbboruta.methods.null_samplers.row_permutation import GroupIndex, shift_blocks

_MIN_BLOCK_LENGTH = 4  # keeps the short-range dependence that whitening leaves
_VOLATILITY_WINDOW_BLOCKS = 4  # volatility that changes faster is preserved by the blocks
_STD_EPSILON, _VARIANCE_EPSILON = 1e-12, 1e-30  # for a constant series


class _WhitenedOutput(NamedTuple):
    innovations: np.ndarray  # (rows,)
    row_scales: np.ndarray  # (rows, 1); below 1 for a series' first row
    transposed_predictor: sparse.csc_array | None  # None if no lag is significant


class WhitenedSeries:
    """One series for each group. A value is predicted from the means of its last 1, 2, 4... values.

    `values` has shape (rows, outputs). `clip_at` winsorizes the innovations, in standard
    deviations. Rows are stored sorted by group, and returned in their original order.
    """

    def __init__(self, values: np.ndarray, groups: GroupIndex, clip_at: float = np.inf) -> None:
        self._groups, self._clip_at = groups, clip_at
        self._positions = groups.index_in_group[groups.row_order]
        mean_length = np.average(groups.sizes, weights=groups.sizes)
        self._block_length = max(int(np.sqrt(mean_length)), _MIN_BLOCK_LENGTH)
        window_count = max(int(np.log2(mean_length / 2)), 1)  # windows shorter than half a series
        lag_operators = [self._build_lag_operator(2**power) for power in range(window_count)]
        self._outputs = [
            self._whiten_output(output, lag_operators) for output in values[groups.row_order].T
        ]

    def compute_observed_values(self) -> np.ndarray:
        """Return the transformed target, of shape (rows, outputs)."""
        return self._apply_transposed_filter(np.arange(len(self._positions))[:, None])[:, :, 0]

    def sample_permutations(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return a circular block bootstrap within each group, as (rows, outputs, count)."""
        groups, row_count = self._groups, len(self._positions)
        block_ids = np.cumsum(self._positions % self._block_length == 0) - 1
        # int32 halves the memory traffic of the (rows, count) index arrays.
        shifted = shift_blocks(rng, self._positions.astype(np.int32), block_ids, row_count, count)
        starts = np.repeat(groups.start_offsets, groups.sizes).astype(np.int32)[:, None]
        sizes = np.repeat(groups.sizes, groups.sizes).astype(np.int32)[:, None]
        return self._apply_transposed_filter(starts + shifted % sizes)

    def sample_sign_flips(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Multiply each innovation by a standard normal value (a wild bootstrap).

        Multipliers of -1 and 1 give too light a tail when a few shared jumps dominate the sum.
        """
        multipliers = rng.standard_normal((len(self._positions), count), dtype=np.float32)
        return self._apply_transposed_filter(np.arange(len(multipliers))[:, None], multipliers)

    def _build_lag_operator(self, window: int) -> sparse.csr_array:
        """Return the matrix from cumulative sums (starting at 0) to the mean of the last values."""
        row_count = len(self._positions)
        rows, lag_counts = np.arange(row_count), np.minimum(self._positions, window)
        entries = np.outer(1 / np.maximum(lag_counts, 1), [-1, 1]).ravel()
        columns = np.column_stack([rows - lag_counts, rows]).ravel()
        row_pointers = 2 * np.arange(row_count + 1)
        return sparse.csr_array((entries, columns, row_pointers), shape=(row_count, row_count + 1))

    def _whiten_output(
        self, values: np.ndarray, lag_operators: list[sparse.csr_array]
    ) -> _WhitenedOutput:
        cumulative_sums = np.append(0, values.cumsum(dtype=float))
        lag_means = np.column_stack([operator @ cumulative_sums for operator in lag_operators])
        coefficients = _fit_forward_stepwise(lag_means, values.astype(float))
        innovations = values - lag_means @ coefficients

        # A first value has no lags, so it has the variance of the series (Prais and Winsten 1954).
        has_lags = self._positions > 0
        row_scales = np.ones(len(values))
        if has_lags.any():
            std_ratio = innovations[has_lags].std() / (values.std() + _STD_EPSILON)
            row_scales[~has_lags] = min(std_ratio, 1)
        innovations = self._stabilize_variance(innovations * row_scales)

        terms = [lag_operators[lag] * coefficients[lag] for lag in np.flatnonzero(coefficients)]
        predictor = sum(terms[1:], terms[0]).T.astype(np.float32) if terms else None
        return _WhitenedOutput(
            (innovations - innovations.mean()).astype(np.float32),
            row_scales.astype(np.float32)[:, None],
            predictor,
        )

    def _stabilize_variance(self, innovations: np.ndarray) -> np.ndarray:
        """Scale down the volatile periods, so that the blocks are exchangeable, then winsorize."""
        squares = innovations**2
        window = _VOLATILITY_WINDOW_BLOCKS * self._block_length
        local_variances = ndimage.uniform_filter1d(squares, window)
        variance_ratios = local_variances / (squares.mean() + _VARIANCE_EPSILON)
        innovations = innovations / np.sqrt(np.maximum(variance_ratios, 1))
        limit = self._clip_at * (innovations.std() + _VARIANCE_EPSILON)
        return innovations.clip(-limit, limit)

    def _apply_transposed_filter(
        self, source_rows: np.ndarray, multipliers: np.ndarray | int = 1
    ) -> np.ndarray:
        """Return W'e for the whitening filter W and the innovations e at `source_rows`.

        Since x'(W'e) = (Wx)'e, this is equivalent to whitening every feature x.
        """
        filtered = []
        for output in self._outputs:
            values = output.innovations[source_rows] * output.row_scales * multipliers
            if output.transposed_predictor is not None:
                # The transpose of a cumulative sum is a reversed cumulative sum.
                values -= (output.transposed_predictor @ values)[:0:-1].cumsum(axis=0)[::-1]
            filtered.append(values[self._groups.inverse_order])
        return np.stack(filtered, axis=1)


def _fit_forward_stepwise(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return least-squares coefficients, with columns added while BIC improves (Schwarz 1978)."""
    row_count, column_count = X.shape
    gram, moments, total_squares = X.T @ X, X.T @ y, float(y @ y)
    max_error_ratio = row_count ** (-1 / row_count)  # at which one more parameter leaves BIC equal
    selected: list[int] = []
    coefficients, squared_error = np.zeros(column_count), total_squares
    while len(selected) < column_count:
        subsets = [[*selected, column] for column in range(column_count) if column not in selected]
        fits = [
            np.linalg.lstsq(gram[np.ix_(subset, subset)], moments[subset])[0] for subset in subsets
        ]
        errors = [
            total_squares - fit @ moments[subset] for subset, fit in zip(subsets, fits, strict=True)
        ]
        best = int(np.argmin(errors))
        if errors[best] >= squared_error * max_error_ratio:
            break
        selected, squared_error = subsets[best], errors[best]
        coefficients[selected] = fits[best]
    return coefficients
