"""Compare a column with its training distribution by the population stability index (PSI).

A histogram discloses no row. An edge is rounded, or bounds a value that many rows share, and the
count of a small bin is not stored.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from nbboruta.data.encoders import ColumnEncoder
from nbboruta.explanation.value_formatting import ValueFormatter
from nbboruta.stats.binning import get_min_reportable_rows

_BIN_COUNT = 10  # the customary PSI thresholds of 0.1 and 0.25 assume deciles
_MAX_LEVEL_COUNT = 20  # the sampling error of PSI grows with the number of bins
_STEPS_PER_BIN = 8  # rounding moves an edge by a small fraction of the narrower adjacent bin
_TIE_TOLERANCE = 1e-6  # relative; a frequent value stays in its bin as float32 and as float64
_PSEUDOCOUNT_PER_BIN = 0.5  # Jeffreys' prior, which keeps the PSI of an empty bin finite


@dataclass(frozen=True)
class Histogram:
    """The training distribution of one encoded column."""

    edges: tuple[float, ...]  # inclusive lower bounds of all bins but the first
    counts: tuple[int, ...]  # by bin, then of missing values; 0 where the count is suppressed
    row_count: int

    def compare_values(self, values: np.ndarray) -> tuple[float, float]:
        """Return the PSI of `values`, and its p-value if all rows are independent.

        The bins with a suppressed or zero count are pooled into one.
        """
        stored_counts = np.array(self.counts)
        is_stored = stored_counts > 0

        def pool_counts(counts: np.ndarray, total: int) -> np.ndarray:
            return np.append(counts[is_stored], total - counts[is_stored].sum())

        return compute_psi(
            pool_counts(stored_counts, self.row_count),
            pool_counts(_count_values(values, np.array(self.edges)), len(values)),
        )


def build_histogram(values: np.ndarray, encoder: ColumnEncoder) -> Histogram:
    """Bin the output of `encoder.encode_column`."""
    min_rows = get_min_reportable_rows(len(values))
    finite_values = np.sort(values[np.isfinite(values)].astype(float))
    if encoder.kind == "category":
        edges = _compute_level_edges(finite_values)
    else:
        edges = _compute_quantile_edges(finite_values, ValueFormatter(encoder), min_rows)
    counts = _count_values(values, edges)
    counts[counts < min_rows] = 0
    return Histogram(tuple(edges.tolist()), tuple(counts.tolist()), len(values))


def compute_psi(reference_counts: np.ndarray, new_counts: np.ndarray) -> tuple[float, float]:
    """Return the PSI of two histograms with the same bins, and its chi-square p-value."""
    counts = np.array([reference_counts, new_counts], dtype=float)
    counts = counts[:, counts.any(axis=0)]
    totals, bin_count = counts.sum(axis=1, keepdims=True), counts.shape[1]
    if bin_count < 2:
        return 0.0, 1.0
    # Both are shrunk towards their mean, so that equal proportions have a PSI of exactly 0.
    prior_size = _PSEUDOCOUNT_PER_BIN * bin_count
    prior = prior_size * (counts / totals).mean(axis=0)
    reference, new = (counts + prior) / (totals + prior_size)
    psi = float((new - reference) @ np.log(new / reference))
    return psi, float(stats.chi2.sf(psi / (1 / totals).sum(), bin_count - 1))


def _count_values(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    codes = np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, side="right"))
    return np.bincount(codes, minlength=len(edges) + 2)


def _compute_level_edges(codes: np.ndarray) -> np.ndarray:
    """Give each of the most frequent levels its own bin."""
    frequent_codes = np.argsort(-np.bincount(codes.astype(int)), kind="stable")[:_MAX_LEVEL_COUNT]
    return np.union1d(frequent_codes - 0.5, frequent_codes + 0.5)


def _compute_quantile_edges(
    sorted_values: np.ndarray, formatter: ValueFormatter, min_rows: int
) -> np.ndarray:
    """Return rounded quantiles. A quantile that many rows share gets its own bin."""
    row_count = len(sorted_values)
    if row_count < min_rows:
        return np.empty(0)
    # A bin has twice the reportable minimum, so that rounding its edges does not suppress it.
    bin_count = int(np.clip(row_count // (2 * min_rows), 2, _BIN_COUNT))
    quantiles = sorted_values[(row_count - 1) * np.arange(bin_count + 1) // bin_count]
    min_tie_count = max(min_rows, row_count / (2 * bin_count))
    distinct, edges = np.unique(quantiles), []
    for index, value in enumerate(distinct.tolist()):
        spacings = np.diff(distinct[max(index - 1, 0) : index + 2])
        step = float(spacings.min(initial=math.inf)) / _STEPS_PER_BIN
        tie_count = sorted_values.searchsorted(value, "right") - sorted_values.searchsorted(value)
        if tie_count >= min_tie_count:
            margin = min(_TIE_TOLERANCE * abs(value), step)
            edges += [value - margin, math.nextafter(value + margin, math.inf)]
        elif 0 < index < len(distinct) - 1:  # the extremes are single rows
            edges.append(formatter.round_value(value, step))
    return np.unique(edges)
