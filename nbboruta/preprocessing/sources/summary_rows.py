"""Detect spreadsheet rows that are not observations: empty rows and a final row of totals."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_count

_TOTAL_LABEL = re.compile(
    r"(?i)\W*((grand |sub)?totals?|totale|totaal|sum|summe|gesamt|合计|合計|итого)\W*"
)
_MAX_COLUMNS_CHECKED = 24  # evenly spaced, to bound the cost on a wide table
_PREVIEW_ROWS = 1000  # almost always enough to show that the last row is no total
_MIN_TERM_COUNT = 3  # a sum of fewer nonzero terms often equals the next value by coincidence
_SUM_TOLERANCE = 1e-4  # for rounding, relative to the sum of the absolute terms


class SummaryRows(NamedTuple):
    row_count: int  # without the trailing empty rows and the totals row
    empty_row_indices: np.ndarray  # all below `row_count`
    diagnostics: list[Diagnostic]


def find_summary_rows(frame: pd.DataFrame, targets: Iterable[pd.Series]) -> SummaryRows:
    row_count = len(frame)
    all_columns = chain(targets, (column for _, column in frame.items()))
    empty_rows = _find_empty_rows(row_count, all_columns)
    if len(empty_rows) == row_count:
        return SummaryRows(row_count, empty_rows[:0], [])

    diagnostics = []
    if len(empty_rows):
        message = f"Excluded {format_count(len(empty_rows), 'empty row')}."
        diagnostics.append(Diagnostic("empty_rows", "info", (), message))
    is_trailing = empty_rows == np.arange(row_count - len(empty_rows), row_count)
    row_count -= int(np.count_nonzero(is_trailing))

    if row_count > _MIN_TERM_COUNT:
        columns = _sample_columns(frame, row_count)
        if _has_total_label(columns, frame.index[:row_count]) or _has_column_sums(columns):
            row_count -= 1
            message = "Excluded the last row, which contains totals."
            diagnostics.append(Diagnostic("totals_row", "info", (), message))
    return SummaryRows(row_count, empty_rows[empty_rows < row_count], diagnostics)


def _find_empty_rows(row_count: int, columns: Iterable[pd.Series]) -> np.ndarray:
    row_indices = np.arange(row_count)
    for column in columns:
        cells = column if len(row_indices) == row_count else column.iloc[row_indices]
        is_empty = cells.isna().to_numpy(bool)
        if pd.api.types.is_string_dtype(cells.dtype):
            is_empty = is_empty | cells.astype(object).isin(["", " "]).to_numpy(bool)
        row_indices = row_indices[is_empty]
        if not len(row_indices):
            break
    return row_indices


def _sample_columns(frame: pd.DataFrame, row_count: int) -> list[pd.Series]:
    """Return the first `row_count` rows of evenly spaced columns."""
    if not frame.shape[1]:
        return []
    indices = np.unique(np.linspace(0, frame.shape[1] - 1, _MAX_COLUMNS_CHECKED).astype(int))
    columns = [frame.iloc[:, index] for index in indices.tolist()]
    if row_count == len(frame):
        return columns
    return [column.iloc[:row_count] for column in columns]


def _has_total_label(columns: list[pd.Series], index: pd.Index) -> bool:
    """Whether the index or a text column has a label such as "Total" in the last row only."""
    text_arrays = [column.array for column in columns if column.dtype.kind in "OU"]
    for cells in (index.get_level_values(0), *text_arrays):
        last_cell = cells[-1]
        is_total = isinstance(last_cell, str) and _TOTAL_LABEL.fullmatch(last_cell)
        if is_total and (pd.Series(cells) == last_cell).sum() == 1:
            return True
    return False


def _has_column_sums(columns: list[pd.Series]) -> bool:
    """Whether the last row is the sum of the others in most numeric columns."""
    numeric_columns = [column for column in columns if column.dtype.kind in "iuf"]
    # A total exceeds all its terms in some column, so the first rows allow an early exit.
    row_count = len(columns[0]) if columns else 0
    preview_rows = np.append(np.arange(min(row_count - 1, _PREVIEW_ROWS)), row_count - 1)
    previews = (_convert_to_floats(column.array[preview_rows]) for column in numeric_columns)
    if all((np.abs(values[:-1]) >= abs(values[-1])).any() for values in previews):
        return False
    checked_count = sum_count = 0
    has_sum_above_terms = False
    for column in numeric_columns:
        values = _convert_to_floats(column.array)
        terms, total = values[:-1][np.isfinite(values[:-1])], values[-1]
        if not np.isfinite(total) or np.count_nonzero(terms) < _MIN_TERM_COUNT:
            continue
        checked_count += 1
        with np.errstate(over="ignore", invalid="ignore"):
            is_sum = abs(terms.sum() - total) <= _SUM_TOLERANCE * np.abs(terms).sum()
        if is_sum:
            sum_count += 1
            has_sum_above_terms |= bool(abs(total) > np.abs(terms).max())
    return has_sum_above_terms and sum_count > checked_count / 2


def _convert_to_floats(values: ExtensionArray) -> np.ndarray:
    return values.to_numpy(na_value=np.nan, dtype=float)
