"""Infer the type of each column, and encode its values as numbers."""

from collections.abc import Collection, Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from nbboruta.data.encoders import (
    MAX_CATEGORY_LEVELS,
    MAX_EXACT_FLOAT_INTEGER,
    ColumnEncoder,
    ColumnKind,
    factorize_column,
    unwrap_dtype,
)
from nbboruta.data.frames import count_sparse_columns
from nbboruta.data.storage.columns import (
    MAX_SPARSE_DENSITY,
    Column,
    SparseColumn,
    iter_sparse_arrays,
)
from nbboruta.data.storage.remote_array import RemoteArray
from nbboruta.data.storage.spill_file import release_pages
from nbboruta.data.text_parsing import convert_to_text
from nbboruta.preprocessing.parsing.distinct_values import (
    MAX_DISTINCT_FRACTION,
    DistinctValues,
    ParsedColumn,
)
from nbboruta.preprocessing.parsing.text_columns import parse_text_column

# The keys are results of `pd.api.types.infer_dtype`.
_KIND_BY_INFERRED_DTYPE: dict[str, ColumnKind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "boolean"), "number"),
    **dict.fromkeys(("datetime", "datetime64", "date", "period"), "date"),
    **dict.fromkeys(("timedelta", "timedelta64", "time"), "duration"),
}
_NUMBER_ENCODER = ColumnEncoder("number")
_MIN_BLOCK_COLUMNS = 8  # fewer adjacent columns are faster to parse one at a time
_MIN_BLOCK_FRACTION = 0.5  # of the columns; below it, `frame.items()` is faster than `iloc`


def parse_columns(
    frame: pd.DataFrame, ignored_indices: Collection[int], categorical_indices: Collection[int]
) -> dict[int, ParsedColumn]:
    """Parse every column that is not ignored, and return the results by column index."""
    column_indices = range(frame.shape[1])
    numeric_views: dict[int, Column] = dict(_iter_numeric_views(frame))
    if count_sparse_columns(frame):
        for index, array in iter_sparse_arrays(frame):
            if (sparse_column := _convert_to_sparse_column(array)) is not None:
                numeric_views[index] = sparse_column
    # Each Series is discarded at once: on a wide table, keeping them slows the garbage collector.
    if len(numeric_views) > _MIN_BLOCK_FRACTION * len(column_indices):
        columns = (
            None
            if index in numeric_views and index not in categorical_indices
            else frame.iloc[:, index]
            for index in column_indices
        )
    else:
        columns = (column for _, column in frame.items())

    parsed_columns = {}
    for index, column in enumerate(columns):
        if index in ignored_indices:
            continue
        if column is None:
            parsed_columns[index] = ParsedColumn(_NUMBER_ENCODER, numeric_views[index])
        else:
            parsed_columns[index] = parse_column(column, index in categorical_indices)
            release_pages(parsed_columns[index].values)  # an integer column was read in full
    return parsed_columns


def parse_column(column: pd.Series, categorical: bool = False) -> ParsedColumn:
    """Infer the type of `column`, unless it is declared `categorical`, and encode it."""
    if not categorical and (sparse_column := _convert_to_sparse_column(column.array)) is not None:
        return ParsedColumn(_NUMBER_ENCODER, sparse_column)
    if not categorical and isinstance(column.array, RemoteArray):
        return ParsedColumn(_NUMBER_ENCODER, column.array.column)
    column = unwrap_dtype(column)
    if categorical:
        return DistinctValues(*factorize_column(column)).parse_as_categories(case_sensitive=True)
    match column.dtype.kind:
        case "c":
            note = "complex numbers, which have no order"
            return ParsedColumn(note=note, note_code="unsupported_dtype")
        case "b" | "f":
            encoder = _NUMBER_ENCODER
        case "i" | "u":
            encoder = ColumnEncoder("number", offset=_compute_integer_offset(column))
        case "M":
            encoder = ColumnEncoder("date")
        case "m":
            encoder = ColumnEncoder("duration")
        case _:
            return _parse_object_column(column)
    return ParsedColumn(encoder, encoder.encode_column(column))


def _convert_to_sparse_column(array: object) -> SparseColumn | None:
    """Return a view of `array` if it has a sparse dtype, plain numbers and mostly zeros."""
    if not isinstance(array, pd.arrays.SparseArray):
        return None
    values, fill_value, row_count = array.sp_values, array.fill_value, len(array)
    if not is_plain_numeric_dtype(values.dtype) or has_inexact_integers(values):
        return None
    if fill_value is pd.NA or fill_value != 0 or len(values) > MAX_SPARSE_DENSITY * row_count:
        return None
    row_indices = array.sp_index.to_int_index().indices  # ty: ignore[missing-attribute]
    return SparseColumn(row_indices, values, row_count)


def _parse_object_column(column: pd.Series) -> ParsedColumn:
    """Parse a column of strings, categories or Python objects through its distinct values."""
    try:
        codes, uniques = pd.factorize(column)
    except TypeError:  # unhashable values
        note = "lists, dicts or other nested values"
        return ParsedColumn(note=note, note_code="unsupported_dtype")
    distinct = DistinctValues(codes, pd.Series(uniques, dtype=object))
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.dtype.ordered:
            levels = convert_to_text(pd.Series(column.dtype.categories, dtype=object))
            encoder = ColumnEncoder("ordered", tuple(dict.fromkeys(levels)))
            return distinct.parse_with_encoder(encoder)
        if len(uniques) < min(MAX_CATEGORY_LEVELS, MAX_DISTINCT_FRACTION * len(column)):
            return distinct.parse_as_categories()
    kind = _KIND_BY_INFERRED_DTYPE.get(pd.api.types.infer_dtype(distinct.values))
    if kind is None:
        return parse_text_column(distinct)
    if kind == "number":
        return distinct.parse_with_encoder(distinct.add_integer_offset(_NUMBER_ENCODER))
    return distinct.parse_with_encoder(ColumnEncoder(kind))


def _iter_numeric_views(frame: pd.DataFrame) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index and a view of each numeric column that is stored in a 2-D block.

    On a wide table, building a Series for each column would dominate the parsing time.
    """
    stop = 0
    for dtype, run in groupby(frame.dtypes.tolist()):
        start, stop = stop, stop + len(list(run))
        if stop - start < _MIN_BLOCK_COLUMNS or not is_plain_numeric_dtype(dtype):
            continue
        first_row = frame.iloc[:1, start:stop].to_numpy()
        is_single_block = np.may_share_memory(first_row, frame.iloc[:1, start].to_numpy())
        if is_single_block:  # otherwise `to_numpy` would copy
            block = frame.iloc[:, start:stop].to_numpy()
            if not has_inexact_integers(block):
                yield from enumerate(block.T, start)


def is_plain_numeric_dtype(dtype: object) -> bool:
    """Whether values of this dtype need no conversion, as float16 and longdouble do."""
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.char not in "eg"


def _compute_integer_offset(column: pd.Series) -> int:
    """Return the median if float64 cannot represent the integers exactly, and 0 otherwise."""
    values = (column.dropna() if column.hasnans else column).to_numpy()
    if not has_inexact_integers(values):
        return 0
    return int(np.sort(values)[len(values) // 2])


def has_inexact_integers(values: np.ndarray) -> bool:
    if values.dtype.kind not in "iu" or values.itemsize < np.int64().itemsize or not values.size:
        return False
    return max(int(values.max()), -int(values.min())) >= MAX_EXACT_FLOAT_INTEGER
