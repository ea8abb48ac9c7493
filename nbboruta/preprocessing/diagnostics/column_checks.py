"""Detect constant, empty, identifier and misparsed columns among the encoded columns."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.diagnostics import Severity

_IDENTIFIER_LABEL = re.compile(
    r"(?i:^(unnamed: ?\d+|level_\d|index|idx|row|row.?(no|num|number)|order|rownames|#|pid)$"
    r"|(^|[\W_])(id|uuid|key)$)|[a-z]I[dD]$"
)
_PREVIEW_ROWS = 50  # enough to show that a column is not of integers
_MIN_ROWS_FOR_PREVIEW = 2500  # on a shorter table, the preview saves no time
_MAX_PREVIEW_MAGNITUDE = 1e9  # above it, float error exceeds `_ROUNDING_TOLERANCE`
_ROUNDING_TOLERANCE = 1e-9
_MAX_COUNTER_STEP = 1.1  # on average: a row counter may skip a few deleted rows
_THOUSANDS_DIGITS = 3  # between two thousands separators
_MIN_UNSEPARATED_VALUES = 10  # fewer distinct integers may be missing-value codes, such as 999


@dataclass(frozen=True)
class ColumnIssue:
    code: str
    note: str
    is_skipped: bool
    severity: Severity = "info"


_ALL_MISSING = ColumnIssue("all_missing", "missing in every row", is_skipped=True)
_CONSTANT = ColumnIssue("constant", "constant", is_skipped=True)
_UNIQUE_INTEGERS = ColumnIssue(
    "identifier", "an identifier: a different integer in every row", is_skipped=True
)
_ROW_COUNTER = ColumnIssue(
    "row_counter",
    "distinct integers in row order; exclude it if it is a row index",
    is_skipped=False,
)
_THOUSANDS_SEPARATOR = ColumnIssue(
    "thousands_separator",
    "integers below 1,000 mixed with smaller values of three decimals, such as 1.234; if the "
    'point is a thousands separator, read the file with pd.read_csv(..., thousands=".", '
    'decimal=",")',
    is_skipped=False,
    severity="warning",
)


def find_column_issues(
    problem: Problem, labels: Sequence[Hashable], numeric_indices: set[int]
) -> dict[int, ColumnIssue]:
    """Return the issue of each column that has one, by its index in `problem`.

    Only a column in `numeric_indices` can be an identifier: dates are distinct integers too.
    """
    issues: dict[int, ColumnIssue] = {}
    for indices in problem.iter_column_batches(_get_indices_to_check(problem)):
        block = problem.stack_distinct_values(indices)
        minima, maxima = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
        is_complete = ~np.isnan(block).any(axis=1)
        issues |= dict.fromkeys(indices[np.isnan(minima)].tolist(), _ALL_MISSING)
        issues |= dict.fromkeys(indices[(minima == maxima) & is_complete].tolist(), _CONSTANT)

        # Vectorized screens select the few columns that need a check of their own.
        has_three_digit_maximum = (maxima >= 100) & (maxima < 1000) & (maxima == np.round(maxima))
        for offset in np.flatnonzero(has_three_digit_maximum).tolist():
            index = int(indices[offset])
            if index in numeric_indices and _has_misparsed_thousands(block[offset]):
                issues[index] = _THOUSANDS_SEPARATOR

        if block.shape[1] < problem.n_rows:  # repeated zeros, so no column is an identifier
            continue
        preview = block[:, :_PREVIEW_ROWS]
        is_integer = (preview == np.round(preview)).all(axis=1)
        is_finite = is_complete & np.isfinite(minima) & np.isfinite(maxima)
        has_wide_range = maxima >= minima.astype(float) + problem.n_rows - 1
        for offset in np.flatnonzero(is_integer & is_finite & has_wide_range).tolist():
            index = int(indices[offset])
            if index not in numeric_indices:
                continue
            if issue := _find_identifier_issue(problem, index, block[offset], labels[index]):
                issues[index] = issue
    return issues


def _get_indices_to_check(problem: Problem) -> np.ndarray:
    """In a tall table, omit the columns whose first rows show them to be continuous."""
    if problem.n_rows < _MIN_ROWS_FOR_PREVIEW:
        return np.arange(problem.n_columns)
    preview = problem.take_rows(np.arange(_PREVIEW_ROWS)).stack_columns().astype(float)
    preview = np.where(np.abs(preview) < _MAX_PREVIEW_MAGNITUDE, preview, np.nan)
    is_varying = np.fmin.reduce(preview, axis=1) < np.fmax.reduce(preview, axis=1)
    rounding_errors = np.abs(preview - preview.round(_THOUSANDS_DIGITS))
    has_many_decimals = (rounding_errors > _ROUNDING_TOLERANCE).any(axis=1)
    return np.flatnonzero(~(is_varying & has_many_decimals))


def _has_misparsed_thousands(values: np.ndarray) -> bool:
    """Whether values such as 987 and 1.234 are integers whose separator was read as a point."""
    magnitudes = np.abs(values[np.isfinite(values)]).astype(float)
    non_integers = magnitudes[magnitudes != np.round(magnitudes)]
    if not len(non_integers) or non_integers.min() < 1:
        return False
    if not _is_rounded(non_integers, _THOUSANDS_DIGITS):
        return False
    if _is_rounded(non_integers, _THOUSANDS_DIGITS - 1):
        return False
    larger_integers = np.unique(magnitudes[magnitudes > non_integers.max()])
    return len(larger_integers) >= _MIN_UNSEPARATED_VALUES


def _is_rounded(values: np.ndarray, decimals: int) -> bool:
    return np.allclose(values, values.round(decimals), rtol=0, atol=_ROUNDING_TOLERANCE)


def _find_identifier_issue(
    problem: Problem, index: int, values: np.ndarray, label: Hashable
) -> ColumnIssue | None:
    order = np.argsort(values)
    steps = np.diff(values[order])
    if not (steps >= 1).all():
        return None
    first_value = np.nanmin(np.asarray(problem.columns[index]))  # including the excluded rows
    is_counter = first_value in (0, 1) and steps.mean() < _MAX_COUNTER_STEP
    if (is_counter and _is_target_sorted(problem, order)) or _IDENTIFIER_LABEL.search(str(label)):
        return _UNIQUE_INTEGERS
    if (np.diff(values) > 0).all():
        return _ROW_COUNTER
    return None


def _is_target_sorted(problem: Problem, order: np.ndarray) -> bool:
    """Whether, in this row order, the target is monotonic or each class is contiguous."""
    if not problem.has_target:
        return False
    if problem.has_multiple_targets:
        singles = problem.take_rows(order).split_by_target()
        return any(
            _is_target_sorted(single, np.arange(single.n_rows))
            for single in singles
            if not single.target.is_constant
        )
    steps = np.diff(problem.y[order])
    if problem.target.n_classes:
        return int(np.count_nonzero(steps)) < problem.target.n_classes
    return bool((steps >= 0).all() or (steps <= 0).all())
