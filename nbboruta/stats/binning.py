"""Quantile binning. An edge is the inclusive lower bound of a bin; the first bin has none."""

import numpy as np

_MIN_ROWS_PER_BIN = 4  # the mean of a smaller bin is mostly sampling error
_MIN_BINS = 4  # the minimum that shows a non-monotonic effect
_MAX_TAIL_BINS = 11  # in each tail; at a ratio of 4, enough for 2e8 rows
_MIN_ROWS_PER_INTEGER = 50  # to estimate a separate mean for each value of an integer column
# The privacy limit. A reported bin or token has 10 rows or, in a short table, a tenth of the rows
# but at least 3.
_REPORTABLE_ROWS_RANGE, _MAX_SHORT_TABLE_BINS = (3, 10), 10
MIN_REPORTABLE_ROWS = _REPORTABLE_ROWS_RANGE[0]


def get_min_reportable_rows(row_count: int) -> int:
    """Return the minimum size of a bin whose statistics may be shown."""
    lower, upper = _REPORTABLE_ROWS_RANGE
    return min(max(row_count // _MAX_SHORT_TABLE_BINS, lower), upper)


def compute_quantile_levels(row_count: int, max_bins: int, tail_ratio: int) -> np.ndarray:
    """Return the quantile level at which each bin starts.

    Up to `max_bins` levels are evenly spaced. The two outer bins are then subdivided, and each bin
    further out has `tail_ratio` times fewer rows.
    """
    bin_count = int(np.clip(row_count // _MIN_ROWS_PER_BIN, _MIN_BINS, max_bins))
    tails = 1 / bin_count / float(tail_ratio) ** np.arange(1, _MAX_TAIL_BINS + 1)
    tails = tails[tails * row_count >= _MIN_ROWS_PER_BIN]
    return np.concatenate([[0], tails[::-1], np.arange(1, bin_count) / bin_count, 1 - tails])


def compute_quantile_codes(
    block: np.ndarray,
    quantile_levels: np.ndarray,
    integer_bin_counts: range = range(0),
    omitted_zero_count: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Bin a (columns, rows) block. Return uint8 codes, and each column's code for NaN (its last).

    A column of consecutive integers, such as the hour, gets one bin for each value if the number
    of values is in `integer_bin_counts`, since its effect need not be smooth.

    Every column has `omitted_zero_count` further zeros. If that is positive, each must also have a
    zero in `block`.
    """
    sorted_block, is_missing = np.sort(block, axis=1), np.isnan(block)
    known_counts = block.shape[1] - np.count_nonzero(is_missing, axis=1, keepdims=True)
    maxima = np.take_along_axis(sorted_block, np.maximum(known_counts - 1, 0), axis=1)
    ranks = ((known_counts + omitted_zero_count) * quantile_levels).astype(int)
    if omitted_zero_count:
        first_zero_ranks = np.count_nonzero(block < 0, axis=1, keepdims=True)
        ranks -= np.clip(ranks - first_zero_ranks, 0, omitted_zero_count)
    quantiles = _separate_ties(np.take_along_axis(sorted_block, ranks, axis=1))
    edges = _select_edges(quantiles, maxima)
    codes = assign_bins(block, edges)
    missing_codes = np.count_nonzero(~np.isnan(edges), axis=1) + 1

    with np.errstate(over="ignore", invalid="ignore"):
        spans = maxima[:, 0] - sorted_block[:, 0] + 1
    is_candidate = (spans >= integer_bin_counts.start) & (spans < integer_bin_counts.stop)
    is_candidate &= spans <= (known_counts[:, 0] + omitted_zero_count) / _MIN_ROWS_PER_INTEGER
    for column in np.flatnonzero(is_candidate):
        steps = np.diff(sorted_block[column, : known_counts[column, 0]])
        if np.count_nonzero(steps == 1) + 1 == spans[column]:
            codes[column] = np.nan_to_num(block[column] - sorted_block[column, 0])
            missing_codes[column] = spans[column]
    if known_counts.min() < block.shape[1]:
        np.copyto(codes, missing_codes.astype(np.uint8)[:, None], where=is_missing)
    return codes, missing_codes


def compute_sample_edges(values: np.ndarray, sample_rows: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the edges of at most `bin_count` bins of one column, estimated from `sample_rows`.

    A frequent value counts for one bin at most, so the other values keep their resolution.
    """
    extremes = [np.fmin.reduce(values), np.fmax.reduce(values)]
    sample = np.sort(np.append(values[sample_rows], extremes))
    sample = sample[~np.isnan(sample)]
    edges = sample[1:][sample[1:] != sample[:-1]]
    if len(edges) < bin_count:
        return edges
    max_ties = max(1, len(sample) // bin_count)
    is_kept = np.append(np.ones(max_ties, dtype=bool), sample[max_ties:] != sample[:-max_ties])
    sample = sample[is_kept]
    quantiles = sample[len(sample) * np.arange(bin_count) // bin_count]
    return _select_edges(quantiles[None], sample[-1:])[0]


def assign_bins(block: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the uint8 bin of each value in a (columns, rows) block, or 0 for NaN.

    `edges` has shape (columns, edges) and may be padded with NaN.
    """
    # For the few edges of a column, vectorized comparisons are faster than a binary search.
    codes = np.zeros(block.shape, dtype=np.uint8)
    for edge in edges.T:
        codes += (block >= edge[:, None]).view(np.uint8)
    return codes


def _separate_ties(quantiles: np.ndarray) -> np.ndarray:
    """Give its own bin to a value that spans two quantiles, such as a sparse column's zero."""
    with np.errstate(over="ignore"):
        successors = np.nextafter(quantiles[:, 1:], np.inf, dtype=quantiles.dtype)
    is_tied = quantiles[:, 1:] == quantiles[:, :-1]
    return np.hstack([quantiles[:, :1], np.where(is_tied, successors, quantiles[:, 1:])])


def _select_edges(quantiles: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """Return each column's distinct quantiles above the first and up to its maximum, NaN-padded."""
    is_edge = (quantiles[:, 1:] > quantiles[:, :-1]) & (quantiles[:, 1:] <= maxima)
    edges = np.sort(np.where(is_edge, quantiles[:, 1:], np.nan))
    return edges[:, : is_edge.sum(axis=1).max()]
