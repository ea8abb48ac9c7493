"""Encode each feature as one byte per row: its quantile bin, or its level if it is categorical."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse

from nbboruta.data.encoders import MAX_CATEGORY_LEVELS
from nbboruta.data.problem import Problem
from nbboruta.data.storage.cluster import RemoteColumn
from nbboruta.data.storage.columns import (
    find_rare_columns,
    get_remote_mask,
    get_sparse_mask,
    pack_stored_values,
    stack_dense,
)
from nbboruta.methods.tuning import FAST_RULE_PARAMETERS
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.stats.binning import compute_quantile_codes, compute_quantile_levels

_CELLS_PER_BATCH = 2**17  # keeps the values being sorted in the CPU cache
# Writing a few bytes of every row is slow, so each task writes many adjacent columns at once.
_MIN_COLUMNS_PER_TASK = 32
_MIN_CELLS_PER_TASK = 2**17


@dataclass(frozen=True, eq=False)
class BinnedColumns:
    """Dense and sparse features are stored apart. `storage_indices` locates each in its array."""

    dense_codes: np.ndarray  # uint8, of shape (rows, dense features in this process)
    # Of shape (sparse features, rows). A stored entry is a code, which may be 0; a row without one
    # has the feature's entry of `zero_codes`.
    sparse_codes: sparse.csr_array
    zero_codes: np.ndarray
    remote_codes: Mapping[int, RemoteColumn]  # by feature, for those that were binned on a cluster
    # The remaining fields are by feature.
    storage_indices: np.ndarray
    bin_counts: np.ndarray  # the last bin holds the missing values
    is_categorical: np.ndarray
    is_sparse: np.ndarray
    is_rare: np.ndarray  # as `find_rare_columns` defines it

    @property
    def n_rows(self) -> int:
        return len(self.dense_codes)

    @property
    def dense_cell_count(self) -> int:
        """Includes the remote features, so a choice based on it is the same on a cluster."""
        return self.n_rows * int(np.count_nonzero(~self.is_sparse))

    def get_codes(self, feature_index: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        if feature_index in self.remote_codes:
            return self.remote_codes[feature_index][rows]
        index = self.storage_indices[feature_index]
        if not self.is_sparse[feature_index]:
            return np.ascontiguousarray(self.dense_codes[rows, index])
        entries = slice(*self.sparse_codes.indptr[index : index + 2])
        codes = np.full(self.n_rows, self.zero_codes[index])
        codes[self.sparse_codes.indices[entries]] = self.sparse_codes.data[entries]
        return codes[rows]

    def stack_codes(self, feature_indices: np.ndarray) -> np.ndarray:
        """Return dense codes of shape (rows, features)."""
        if self.remote_codes or self.is_sparse[feature_indices].any():
            return np.column_stack([self.get_codes(index) for index in feature_indices.tolist()])
        return self.dense_codes[:, self.storage_indices[feature_indices]]


def bin_columns(
    problem: Problem,
    stop: CancellationToken | None = None,
    thread_count: int = 1,
    use_cluster: bool = False,
) -> BinnedColumns:
    """With `use_cluster`, the workers bin the remote columns and keep their codes."""
    is_sparse = get_sparse_mask(problem.columns)
    is_remote = get_remote_mask(problem.columns) & use_cluster
    dense_indices = np.flatnonzero(~is_sparse & ~is_remote)
    storage_indices = np.cumsum(~is_sparse & ~is_remote) - 1
    dense_codes = np.empty((problem.n_rows, len(dense_indices)), dtype=np.uint8)
    bin_counts = np.empty_like(problem.level_counts)

    remote_codes: dict[int, RemoteColumn] = {}
    if is_remote.any():
        remote_codes, bin_counts[is_remote] = _bin_remote_columns(problem, is_remote, stop)

    def bin_adjacent_columns(feature_indices: np.ndarray) -> None:
        code_batches = []
        for batch in iter_batches(feature_indices, problem.n_rows, _CELLS_PER_BATCH):
            raise_if_cancelled(stop)
            block, level_counts = problem.stack_columns(batch), problem.level_counts[batch]
            codes, bin_counts[batch] = _bin_block(block, level_counts, problem.n_rows)
            code_batches.append(codes)
        first, last = storage_indices[feature_indices[[0, -1]]]
        dense_codes[:, first : last + 1] = np.vstack(code_batches).T

    cells_per_task = max(_MIN_COLUMNS_PER_TASK * problem.n_rows, _MIN_CELLS_PER_TASK)
    with ThreadPoolExecutor(thread_count) as pool:
        tasks = iter_batches(dense_indices, problem.n_rows, cells_per_task)
        list(pool.map(bin_adjacent_columns, tasks))

    matrices = [sparse.csr_array((0, problem.n_rows), dtype=np.uint8)]
    zero_codes = np.empty(0, dtype=np.uint8)
    for batch in problem.iter_column_batches(np.flatnonzero(is_sparse), _CELLS_PER_BATCH):
        raise_if_cancelled(stop)
        matrix = problem.stack_sparse_columns(batch)
        block, is_stored = pack_stored_values(matrix)
        codes, bin_counts[batch] = _bin_block(block, problem.level_counts[batch], problem.n_rows)
        structure = (codes[is_stored], matrix.indices, matrix.indptr)
        matrices.append(sparse.csr_array(structure, shape=matrix.shape))
        storage_indices[batch] = len(zero_codes) + np.arange(len(batch))
        zero_codes = np.append(zero_codes, codes[:, -1])  # padding, if the column has any zero
    return BinnedColumns(
        dense_codes,
        sparse.vstack(matrices, format="csr"),
        zero_codes,
        remote_codes,
        storage_indices,
        bin_counts,
        is_categorical=problem.level_counts > 0,
        is_sparse=is_sparse,
        is_rare=find_rare_columns(problem.columns),
    )


def _bin_remote_columns(
    problem: Problem, is_remote: np.ndarray, stop: CancellationToken | None
) -> tuple[dict[int, RemoteColumn], list[int]]:
    """Return the codes by feature, and the bin counts in feature order."""
    columns = {
        index: cast("RemoteColumn", problem.columns[index])
        for index in np.flatnonzero(is_remote).tolist()
    }
    table = next(iter(columns.values())).table
    keys = list({column.key for column in columns.values()})
    code_table, bin_counts = table.transform_columns(
        "bin", partial(_bin_numeric_column, problem.row_indices), keys, stop
    )
    codes = {
        index: RemoteColumn(code_table, column.key, np.dtype(np.uint8), problem.n_rows)
        for index, column in columns.items()
    }
    return codes, [bin_counts[column.key] for column in columns.values()]


def _bin_numeric_column(rows: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, int]:
    [codes], [bin_count] = _bin_block(stack_dense([column], rows), np.zeros(1, int), len(rows))
    return codes, int(bin_count)


def _bin_block(
    block: np.ndarray, level_counts: np.ndarray, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes of `block` and its bin counts. The rows that it omits are zeros."""
    max_bins, tail_ratio = FAST_RULE_PARAMETERS.bin_count, FAST_RULE_PARAMETERS.tail_bin_ratio
    codes, missing_codes = compute_quantile_codes(
        block,
        compute_quantile_levels(row_count, max_bins, tail_ratio),
        integer_bin_counts=range(max_bins + 1, MAX_CATEGORY_LEVELS),
        omitted_zero_count=row_count - block.shape[1],
    )
    for index in np.flatnonzero(level_counts):
        missing_codes[index] = level_counts[index]
        codes[index] = np.nan_to_num(block[index], nan=missing_codes[index])
    return codes, missing_codes + 1
