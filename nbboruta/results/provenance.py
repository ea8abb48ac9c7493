"""What a reviewer needs to reproduce a result, in addition to its target and options."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain

import numpy as np
import pandas as pd

from nbboruta.data.dataset import Dataset
from nbboruta.data.encoders import factorize_column
from nbboruta.data.frames import LabelIndex, convert_to_pandas, count_sparse_columns
from nbboruta.data.storage.columns import iter_sparse_arrays
from nbboruta.data.storage.remote_array import collect_column
from nbboruta.data.storage.spill_file import release_pages

_FINGERPRINT_LENGTH = 16  # hexadecimal digits: 64 bits rule out an accidental collision


@dataclass(frozen=True)
class Provenance:
    version: str
    date: str  # ISO 8601, in UTC
    # None for a result that an earlier release stored without its rows.
    table_shape: tuple[int, int] | None = None
    fingerprint: str | None = None


def record_provenance(dataset: Dataset | None) -> Provenance:
    package_version, today = version("nbboruta"), datetime.now(UTC).date().isoformat()
    if dataset is None:
        return Provenance(package_version, today)
    frame = convert_to_pandas(dataset.table)
    digest = hashlib.sha256(repr([str(label) for label in frame.columns]).encode())
    if count_sparse_columns(frame) == frame.shape[1]:
        columns = (array for _, array in iter_sparse_arrays(frame))
    else:
        columns = (collect_column(column) for _, column in frame.items())
    for column in chain(columns, _iter_array_targets(dataset, frame)):
        for array in _convert_to_hashable_arrays(column):
            digest.update(np.ascontiguousarray(array).data)
            release_pages(array)
    return Provenance(package_version, today, frame.shape, digest.hexdigest()[:_FINGERPRINT_LENGTH])


def _iter_array_targets(dataset: Dataset, frame: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield the target if the table does not contain it."""
    target, labels = dataset.target, LabelIndex(frame.columns)
    names = dataset.schema.target_labels or (dataset.schema.target_label,)
    if target is not None and any(labels.find_index(name) is None for name in names):
        yield from map(pd.Series, (dataset.labeled_row_indices, target.values))


def _convert_to_hashable_arrays(column: pd.Series | pd.arrays.SparseArray) -> list[np.ndarray]:
    values = column.array if isinstance(column, pd.Series) else column
    if isinstance(values, pd.arrays.SparseArray) and values.dtype.kind in "biuf":
        rows = values.sp_index.to_int_index().indices  # ty: ignore[missing-attribute]
        return [rows, values.sp_values, np.array([values.fill_value], dtype=float)]
    column = column if isinstance(column, pd.Series) else pd.Series(column)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return [column.to_numpy()]
    if column.dtype.kind != "O":
        return [pd.util.hash_pandas_object(column, index=False).to_numpy()]
    codes, distinct_values = factorize_column(column)  # also accepts lists and arrays
    text = "\0".join(map(str, distinct_values)).encode(errors="surrogatepass")
    return [codes.astype(np.int64), np.frombuffer(text, dtype=np.uint8)]
