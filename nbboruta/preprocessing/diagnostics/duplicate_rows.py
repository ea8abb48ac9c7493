"""Detect rows that oversampling or a join has duplicated, which inflate false positives."""

from itertools import compress

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import get_sparse_mask, read_rows

_MIN_DISTINCT_ROWS = 20  # fewer may be the cells of a contingency table, which repeat by design
_MIN_CONTINUOUS_VALUES = 4  # a column with fewer distinct values is a factor in any table
_MAX_EXPECTED_MATCHES = 0.01  # under independent columns, for a repeated row to be a duplicate
_NEGLIGIBLE_MATCHES = 1e-6  # far below `_MAX_EXPECTED_MATCHES`, so further columns are not read
_MIN_DUPLICATED_PATTERNS = 3  # one or two repeated rows may be coincidence
_MAX_MISMATCH_RATIO = 0.25  # of target mismatches, to their number among independent rows


def find_first_occurrences(problem: Problem) -> np.ndarray:
    """Return the index of the first row that each row duplicates, or else its own index.

    Equal rows are duplicates only if sampling is unlikely to produce them.
    """
    first_rows = np.arange(problem.n_rows)
    rows, pattern_ids = _find_repeated_rows(problem)
    if not len(rows):
        return first_rows
    is_first = ~pd.Series(pattern_ids).duplicated().to_numpy()
    is_distinct = np.ones(problem.n_rows, dtype=bool)
    is_distinct[rows[~is_first]] = False
    if _is_small_contingency_table(problem, is_distinct):
        return first_rows

    probabilities = _estimate_row_probabilities(problem, rows[is_first], is_distinct)
    is_unlikely_pattern = problem.n_rows * probabilities < _MAX_EXPECTED_MATCHES
    if np.count_nonzero(is_unlikely_pattern) < _MIN_DUPLICATED_PATTERNS:
        return first_rows
    repeated = pd.DataFrame({"pattern": pattern_ids, "y": problem.y[rows], "row": rows})
    if not _has_matching_targets(repeated, is_first, problem.y[is_distinct]):
        return first_rows

    is_duplicate = is_unlikely_pattern[pattern_ids]
    first_matches = repeated.groupby(["pattern", "y"])["row"].transform("first").to_numpy()
    first_rows[rows[is_duplicate]] = first_matches[is_duplicate]
    return first_rows


def _find_repeated_rows(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that equal another in every column, and an ID for each set of equal rows."""
    rows = np.arange(problem.n_rows)
    pattern_ids = np.zeros(problem.n_rows, dtype=np.int64)
    metadata = [values for values in (problem.groups, problem.time) if values is not None]
    is_sparse = get_sparse_mask(problem.columns)
    if is_sparse.any():
        metadata.append(_hash_sparse_rows(problem, np.flatnonzero(is_sparse)))
    for index, column in enumerate([*metadata, *compress(problem.columns, ~is_sparse)]):
        # Metadata are indexed by row of the problem, and columns by row of the table.
        values = read_rows(column, rows if index < len(metadata) else problem.row_indices[rows])
        codes, uniques = pd.factorize(values, use_na_sentinel=False)
        pattern_ids = pd.factorize(pattern_ids * len(uniques) + codes)[0]
        is_repeated = np.bincount(pattern_ids)[pattern_ids] > 1
        rows, pattern_ids = rows[is_repeated], pattern_ids[is_repeated]
        if not len(rows):
            break
    return rows, pd.factorize(pattern_ids)[0]


def _hash_sparse_rows(problem: Problem, sparse_indices: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row's values in these columns."""
    hashes = np.zeros(problem.n_rows, dtype=np.uint64)
    for batch in problem.iter_column_batches(sparse_indices):
        entries = problem.stack_sparse_columns(batch).tocoo()
        np.add.at(hashes, entries.col, _hash_cells(batch[entries.row], entries.data))
    return hashes


def _hash_cells(column_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(pd.util.hash_array(values) + column_indices.astype(np.uint64))


def _is_small_contingency_table(problem: Problem, is_distinct: np.ndarray) -> bool:
    """Whether there are few distinct rows, and the median column repeats its values among them."""
    distinct_count = int(np.count_nonzero(is_distinct))
    if distinct_count >= _MIN_DISTINCT_ROWS:
        return False
    columns = problem.take_rows(np.flatnonzero(is_distinct)).stack_columns()
    median_cardinality = np.median([len(np.unique(column)) for column in columns])
    return bool(median_cardinality < max(distinct_count / 2, _MIN_CONTINUOUS_VALUES))


def _estimate_row_probabilities(
    problem: Problem, rows: np.ndarray, is_distinct: np.ndarray
) -> np.ndarray:
    """Return an upper bound on the probability of each of `rows` under independent columns."""
    probabilities = np.ones(len(rows))
    is_sparse = get_sparse_mask(problem.columns)
    for batch in problem.iter_column_batches(np.flatnonzero(is_sparse)):
        probabilities *= _estimate_sparse_row_probabilities(problem, batch, is_distinct)[rows]
    for column in compress(problem.columns, ~is_sparse):
        codes = pd.factorize(read_rows(column, problem.row_indices), use_na_sentinel=False)[0]
        probabilities *= np.bincount(codes, weights=is_distinct)[codes[rows]] / is_distinct.sum()
        if probabilities.max() * problem.n_rows < _NEGLIGIBLE_MATCHES:
            break
    return probabilities


def _estimate_sparse_row_probabilities(
    problem: Problem, batch: np.ndarray, is_distinct: np.ndarray
) -> np.ndarray:
    """Start each row at the probability of only zeros, and correct it for each stored value."""
    entries = problem.stack_sparse_columns(batch).tocoo()
    distinct_count, weights = is_distinct.sum(), is_distinct[entries.col]
    # The count of a column without zeros cancels out, so any positive number serves.
    zero_counts = np.maximum(distinct_count - np.bincount(entries.row, weights, len(batch)), 1)
    value_codes = pd.factorize(_hash_cells(entries.row, entries.data))[0]
    log_ratios = np.log(np.bincount(value_codes, weights)[value_codes] / zero_counts[entries.row])
    corrections = np.bincount(entries.col, log_ratios, problem.n_rows)
    return np.exp(np.log(zero_counts / distinct_count).sum() + corrections)


def _has_matching_targets(
    repeated: pd.DataFrame, is_first: np.ndarray, distinct_targets: np.ndarray
) -> bool:
    """Whether equal rows share their target far more often than independent rows would.

    Correlated columns produce more equal rows than `_estimate_row_probabilities` predicts. Those
    are separate observations whose targets often differ, whereas duplicates always match. With
    imbalanced classes most independent rows match too, hence the comparison with the expectation.
    """
    first_targets = repeated.groupby("pattern")["y"].transform("first")[~is_first]
    mismatch_count = np.count_nonzero(repeated["y"][~is_first] != first_targets)
    frequencies = pd.Series(distinct_targets).value_counts(normalize=True)
    expected_mismatches = (1 - first_targets.map(frequencies)).sum()
    return bool(mismatch_count + 1 < _MAX_MISMATCH_RATIO * expected_mismatches)
