"""The column types of a `Problem`, and the functions that read many columns at once.

Every `Column` has `dtype` and `len`, `column[rows]` is a dense array, and so is
`np.asarray(column)`. Those cost time in proportion to the rows, so code that visits every column
of a problem uses `iter_column_batches`, whose cost follows the stored values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from scipy import sparse

from nbboruta.data.storage.cluster import RemoteColumn, read_remote_columns
from nbboruta.data.storage.spill_file import release_pages
from nbboruta.runtime.batching import DEFAULT_MAX_CELLS, iter_batches

# Above this fraction of stored values, dense arrays are faster and at most three times as large.
MAX_SPARSE_DENSITY = 0.25
# A dense sample of 2,500 rows of this many columns takes 30 MB of float32.
_MAX_FREQUENT_SPARSE_COLUMNS = 3000


@dataclass(frozen=True, eq=False, slots=True)
class SparseColumn:
    """A numeric column that is 0 outside `row_indices`."""

    row_indices: np.ndarray  # ascending and distinct
    values: np.ndarray  # one per row index
    row_count: int

    @classmethod
    def list_from_matrix(cls, matrix: sparse.csc_array | sparse.csr_array) -> list[Self]:
        """Return the columns of `matrix`, of shape (rows, columns)."""
        by_column = sparse.csc_array(matrix, copy=True)
        by_column.sum_duplicates()
        offsets, row_count = by_column.indptr.tolist(), by_column.shape[0]
        return [
            cls(by_column.indices[start:stop], by_column.data[start:stop], row_count)
            for start, stop in pairwise(offsets)
        ]

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self)[rows]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        dense = np.zeros(self.row_count, dtype or self.dtype)
        dense[self.row_indices] = self.values
        return dense


type Column = np.ndarray | SparseColumn | RemoteColumn


def iter_sparse_arrays(frame: pd.DataFrame) -> Iterator[tuple[int, pd.arrays.SparseArray]]:
    """Yield each sparse column's index and array. On a wide table, `frame.items()` is slow."""
    for index, array in enumerate(frame._iter_column_arrays()):  # ty: ignore[not-callable]
        if isinstance(array, pd.arrays.SparseArray):
            yield index, array


def get_sparse_mask(columns: Sequence[Column]) -> np.ndarray:
    return np.array([isinstance(column, SparseColumn) for column in columns], dtype=bool)


def get_remote_mask(columns: Sequence[Column]) -> np.ndarray:
    """Return a mask of the columns that are on a cluster whose client is still connected."""
    return np.array(
        [isinstance(column, RemoteColumn) and column.table.is_connected for column in columns],
        dtype=bool,
    )


def find_rare_columns(columns: Sequence[Column]) -> np.ndarray:
    """Return a mask of the sparse columns that a dense sample of the rows omits.

    These have the fewest stored values, so a sample would hold almost only their zeros.
    """
    sparse_indices = np.flatnonzero(get_sparse_mask(columns))
    by_frequency = np.argsort(-_count_stored_values(columns, sparse_indices), kind="stable")
    is_rare = np.zeros(len(columns), dtype=bool)
    is_rare[sparse_indices[by_frequency[_MAX_FREQUENT_SPARSE_COLUMNS:]]] = True
    return is_rare


def iter_column_batches(
    columns: Sequence[Column],
    indices: np.ndarray,
    row_count: int,
    max_cells: int = DEFAULT_MAX_CELLS,
) -> Iterator[np.ndarray]:
    """Split `indices` into batches of about `max_cells` stored values on `row_count` rows.

    The dense columns come first. The sparse columns of a batch have similar numbers of values.
    """
    is_sparse = get_sparse_mask([columns[index] for index in indices.tolist()])
    yield from iter_batches(indices[~is_sparse], row_count, max_cells)
    sparse_indices = indices[is_sparse]
    if not len(sparse_indices):
        return
    repetition = max(row_count / len(columns[sparse_indices[0]]), 1)  # `counts` repeats rows
    stored_counts = repetition * _count_stored_values(columns, sparse_indices)
    size_classes = np.ceil(np.log2(stored_counts + 1)).astype(int)
    for size_class in np.unique(size_classes).tolist():
        yield from iter_batches(
            sparse_indices[size_classes == size_class], 2**size_class, max_cells
        )


def stack_dense(columns: Sequence[Column], rows: np.ndarray) -> np.ndarray:
    """Return `rows` of `columns` as floats of shape (columns, rows)."""
    if not columns:
        return np.empty((0, len(rows)))
    is_sparse = get_sparse_mask(columns)
    if is_sparse.all():
        return stack_sparse(columns, rows).toarray()
    dtype = _get_float_dtype(columns)
    if is_sparse.any():
        block = np.empty((len(columns), len(rows)), dtype)
        for mask in (is_sparse, ~is_sparse):
            block[mask] = stack_dense(list(compress(columns, mask)), rows)
        return block
    is_remote = get_remote_mask(columns)
    uses_all_rows = len(rows) == len(columns[0]) and (rows[1:] > rows[:-1]).all()
    block = np.empty((len(columns), len(rows)), dtype)
    for index in np.flatnonzero(~is_remote).tolist():
        block[index] = columns[index] if uses_all_rows else columns[index][rows]
        release_pages(columns[index])
    if is_remote.any():
        remote_columns = cast("list[RemoteColumn]", list(compress(columns, is_remote)))
        fetched = read_remote_columns(remote_columns, rows)
        for index, values in zip(np.flatnonzero(is_remote), fetched, strict=True):
            block[index] = values
    return block


def read_rows(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return `column[rows]`. A loop over all columns uses this to keep a spilled table on disk."""
    values = column[rows]
    release_pages(column)
    return values


def stack_sparse(columns: Sequence[Column], rows: np.ndarray) -> sparse.csr_array:
    """Return `rows` of sparse `columns` as floats of shape (columns, rows), with no stored 0."""
    sparse_columns = cast("Sequence[SparseColumn]", columns)
    values = [column.values for column in sparse_columns]
    matrix = sparse.csr_array(
        (
            np.concatenate(values, dtype=_get_float_dtype(columns)),
            np.concatenate([column.row_indices for column in sparse_columns]),
            np.cumsum([0, *map(len, values)]),
        ),
        shape=(len(columns), len(columns[0])),
    )[:, rows]
    matrix.eliminate_zeros()
    return matrix


def pack_stored_values(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Left-align the stored values of each row of `matrix`, and pad them with zeros.

    Return the block, and the mask of its stored values. Each row of the block has the distinct
    values of that row of `matrix`, and lacks only `matrix.shape[1] - block.shape[1]` zeros.
    """
    stored_counts = np.diff(matrix.indptr)
    width = min(int(stored_counts.max()) + 1, matrix.shape[1])
    is_stored = np.arange(width) < stored_counts[:, None]
    block = np.zeros(is_stored.shape, matrix.dtype)
    block[is_stored] = matrix.data
    return block, is_stored


def _count_stored_values(columns: Sequence[Column], sparse_indices: np.ndarray) -> np.ndarray:
    sparse_columns = cast("Sequence[SparseColumn]", columns)
    return np.array([len(sparse_columns[index].values) for index in sparse_indices.tolist()], int)


def _get_float_dtype(columns: Sequence[Column]) -> np.dtype:
    return np.result_type(np.float32, *{column.dtype for column in columns})
