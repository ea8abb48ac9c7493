"""Convert tables to pandas, and look up their columns by label."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoSeries
from scipy import sparse

from nbboruta.data.storage.remote_array import collect_column
from nbboruta.errors import InputError, format_list, format_value, suggest_close_match
from nbboruta.protocols import Frame
from nbboruta.runtime.limits import check_available_memory


def is_polars(table: object) -> bool:
    return nw.dependencies.is_polars_dataframe(table)


def copy_table(table: object) -> Frame:
    """Return a pandas or polars frame that is isolated from later changes to `table`."""
    if nw.dependencies.is_polars_dataframe(table):
        return nw.from_native(table, eager_only=True).clone().to_native()
    if isinstance(table, pd.DataFrame):
        return table.copy(deep=False)  # copy-on-write
    if sparse.issparse(table):
        matrix = sparse.csc_array(cast("sparse.csr_array", table), copy=True)
        matrix.sum_duplicates()
        return pd.DataFrame.sparse.from_spmatrix(matrix)
    received = type(table).__name__
    if isinstance(table, np.ndarray):
        if table.ndim == 2 or table.dtype.names:
            return pd.DataFrame(np.array(table, order="F"), copy=False)
        received = f"an array of shape {table.shape}"
    raise InputError(
        "The data must be a pandas or polars DataFrame, a 2-D array, a sparse matrix, a Parquet "
        f"path, a polars LazyFrame, an Arrow table or a Dask DataFrame; got {received}."
    )


def convert_to_pandas(table: Frame) -> pd.DataFrame:
    """Return `table` as a pandas frame, without copying where possible."""
    if not isinstance(table, pd.DataFrame):
        frame = nw.from_native(table, eager_only=True)
        columns = {column.name: _convert_series(column) for column in frame.iter_columns()}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)), copy=False)
    if table.columns.has_duplicates:
        duplicates = list(table.columns[table.columns.duplicated()].unique())
        raise InputError(
            f"More than one column is labelled {format_list(duplicates)}. Rename or drop one."
        )
    return table


def densify_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert a frame of only sparse columns, as `copy_table` makes of a sparse matrix."""
    dtypes = frame.dtypes.tolist()
    if not dtypes or not all(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return frame
    dense_bytes = len(frame) * sum(dtype.subtype.itemsize for dtype in dtypes)
    remedy = 'The default rule and the methods "variance", "chi2" and "f-test" keep it sparse.'
    check_available_memory(dense_bytes, "Making this sparse matrix dense", remedy)
    return frame.sparse.to_dense()


def count_sparse_columns(frame: pd.DataFrame) -> int:
    return sum(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes.tolist())


def _convert_series[NativeSeries: IntoSeries](column: nw.Series[NativeSeries]) -> pd.Series:
    """Convert without `to_pandas`, which requires pyarrow and makes nullable integers floats."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (nw.Int128, nw.UInt128):  # NumPy has no such dtype
        return pd.Series(column.to_list(), dtype=object)
    if dtype.is_integer() and column.null_count():
        return pd.Series(pd.array(column.to_list()))
    values = pd.Series(column.to_numpy(), copy=False)
    if isinstance(dtype, nw.Enum):
        return values.astype(pd.CategoricalDtype(list(dtype.categories), ordered=True))
    if isinstance(dtype, nw.Categorical):
        return values.astype("category")
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.Series(pd.DatetimeIndex(values, tz="UTC").tz_convert(dtype.time_zone))
    return values


def take_columns(table: Frame, indices: Sequence[int]) -> Frame:
    """Return the columns at `indices`, in a frame of the same library."""
    if isinstance(table, pd.DataFrame):  # narwhals does not support every pandas label type
        return table.take(list(indices), axis=1)
    frame = nw.from_native(table, eager_only=True)
    # Selecting no columns loses the row count; dropping all of them keeps it.
    selected = frame[:, list(indices)] if len(indices) else frame.drop(frame.columns)
    return selected.to_native()


class LabelIndex:
    """Maps column labels to indices. Unlike pandas, it never matches part of a tuple or date."""

    def __init__(self, labels: Iterable[Hashable]) -> None:
        # Iterating over an index of Arrow strings is slow.
        self.labels: list[Hashable] = list(
            labels.tolist() if isinstance(labels, pd.Index) else labels
        )
        self._index_by_label = {label: index for index, label in enumerate(self.labels)}

    def find_index(self, label: object) -> int | None:
        try:
            return self._index_by_label.get(label)
        except TypeError:  # unhashable, such as an array
            return None

    def get_index(self, label: object, role: str) -> int:
        """Return the index of `label`, or raise an `InputError` that names `role`."""
        index = self.find_index(label)
        if index is None:
            hint = suggest_close_match(label, self.labels)
            if not hint:
                hint = f" The columns are {format_list(self.labels)}."
            raise InputError(f"There is no column {format_value(label)} for {role}.{hint}")
        return index

    def get_indices(self, labels: Iterable[object], role: str) -> set[int]:
        return {self.get_index(label, role) for label in labels}


def resolve_row_values(
    frame: pd.DataFrame, labels: LabelIndex, source: object, role: str
) -> tuple[pd.Series, int | None]:
    """Resolve `source`, a column label or an array with one value per row.

    Return the values aligned with `frame`, and the index of the column that they come from, or
    None. `role` names the argument in error messages.
    """
    if labels.find_index(source) is not None or not pd.api.types.is_list_like(source):
        index = labels.get_index(source, role)
        return collect_column(frame.iloc[:, index]), index
    if isinstance(source, list | tuple | set | pd.Index) and len(source) != len(frame):
        items = list(source)
        if items and all(labels.find_index(item) is not None for item in items):
            if len(items) > 1:
                raise _build_multiple_columns_error(role, format_list(items))
            return resolve_row_values(frame, labels, items[0], role)
        if isinstance(source, tuple):  # a MultiIndex label that does not exist: raises
            labels.get_index(source, role)

    values = _coerce_to_series(source, role)
    series = _align_with_frame(values, frame, isinstance(source, pd.Series | pd.DataFrame))
    if series is None:
        raise InputError(
            f"The {len(values):,} values of {role} do not line up with the table's {len(frame):,} "
            "rows: their length or their index differs. Take both from the same rows."
        )
    index = None if series.name is None else labels.find_index(series.name)
    if index is None or _is_recoding(series, collect_column(frame.iloc[:, index])):
        return series, index
    return series.rename(None), None  # the name was inherited from arithmetic on that column


def _coerce_to_series(source: object, role: str) -> pd.Series:
    if isinstance(source, pd.Series):
        return source.copy()
    if isinstance(source, pd.api.extensions.ExtensionArray | pd.Index):
        return pd.Series(source, copy=True)
    if nw.dependencies.is_into_series(source):
        column = nw.from_native(source, series_only=True)
        return _convert_series(column).rename(column.name)
    if nw.dependencies.is_polars_dataframe(source):
        source = convert_to_pandas(source)
    if isinstance(source, pd.DataFrame) and source.shape[1] == 1:
        return source.iloc[:, 0].copy()
    values = np.array(source, dtype=object if isinstance(source, list | tuple) else None)
    if values.ndim == 0 or values.size != len(values):
        raise _build_multiple_columns_error(role, f"an array of shape {values.shape}")
    return pd.Series(values.ravel()).infer_objects()


def _build_multiple_columns_error(role: str, received: str) -> InputError:
    return InputError(f"Give one column for {role}; got {received}.")


def _align_with_frame(series: pd.Series, frame: pd.DataFrame, use_index: bool) -> pd.Series | None:
    """Return `series` with the index of `frame`, or None if their rows do not correspond."""
    if len(series) != len(frame):
        return None
    if not use_index or series.index.equals(frame.index):
        return series.set_axis(frame.index)
    if series.index.is_unique and frame.index.is_unique and series.index.isin(frame.index).all():
        return series.reindex(frame.index)
    return None


def _is_recoding(series: pd.Series, column: pd.Series) -> bool:
    """Whether `series` is a one-to-one recoding of `column`, like `churn == "Yes"` or a log."""
    try:
        has_same_codes = np.array_equal(pd.factorize(series)[0], pd.factorize(column)[0])
    except TypeError, NotImplementedError:
        return False
    if not has_same_codes:
        return False
    if not (pd.api.types.is_numeric_dtype(series) and pd.api.types.is_numeric_dtype(column)):
        return True
    # All columns of distinct numbers have the same codes, so the mapping must also be monotonic.
    ranks = series.astype(float).rank()
    return any(
        np.array_equal(ranks, column.astype(float).rank(ascending=ascending), equal_nan=True)
        for ascending in (True, False)
    )
