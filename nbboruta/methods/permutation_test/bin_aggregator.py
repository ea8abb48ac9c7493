"""Sum row values over the bins of several features with one sparse matrix product."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from nbboruta.data.storage.cluster import submit_tasks, wait_for_result
from nbboruta.methods.binning import BinnedColumns
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled

_CELLS_PER_BATCH = 2**18  # keeps a batch's indicator matrix in the CPU cache
_CELLS_PER_LOOKUP = 2**15  # `take` converts its indices to 64 bits, which should stay in the cache
_SIMD_WIDTH = 4  # float32 values that SciPy adds at once; it adds a remainder one by one
_MIN_CELLS_PER_ROW = 16  # the summed values need cache space too, however few the features
# Up to this table size, the indicator matrix is built once and cached.
_MAX_CACHED_CELLS = 2**24
_MAX_CACHED_ROWS = 2**16
_CELLS_PER_TRANSPOSITION = 2**20  # bytes, which stay in the CPU cache
_SPARSE_MODE_FRACTION = 0.5  # omitting the modal bins then at least halves the additions


class DenseBinAggregator:
    """`row_counts` has shape (features, bins). A flat bin index addresses its raveled form."""

    def __init__(self, binned: BinnedColumns, feature_indices: np.ndarray) -> None:
        self.feature_indices = feature_indices
        self.n_rows = binned.n_rows
        self.bin_count = int(binned.bin_counts[feature_indices].max())
        self._codes = binned.dense_codes
        storage_indices = binned.storage_indices[feature_indices]
        self._column_indexer = convert_to_slice_if_contiguous(storage_indices)
        self._bin_offsets = np.arange(len(feature_indices), dtype=np.int32) * self.bin_count
        self.row_counts = np.zeros((len(feature_indices), self.bin_count), dtype=int)
        for rows in self._iter_row_batches(self.n_rows):
            counts = np.bincount(self._get_flat_bins(rows).ravel(), minlength=self.row_counts.size)
            self.row_counts += counts.reshape(self.row_counts.shape)
        self._cached_matrix: sparse.csc_array | None = None
        self._omitted_bins: np.ndarray | None = None
        if binned.dense_cell_count <= _MAX_CACHED_CELLS and self.n_rows <= _MAX_CACHED_ROWS:
            self._cache_indicator_matrix()

    @property
    def operation_count(self) -> int:
        """The number of additions needed to sum one column of values."""
        if self._cached_matrix is None:
            return self.n_rows * len(self.feature_indices)
        return self._cached_matrix.nnz

    def sum_by_bin(
        self, get_values: Callable[[slice], np.ndarray], stop: CancellationToken | None = None
    ) -> np.ndarray:
        """Return sums of shape (features, bins, k), where `get_values` returns (rows, k)."""
        if self._cached_matrix is None:
            total = 0
            for rows in self._iter_row_batches(self.n_rows):
                raise_if_cancelled(stop)
                indicators = self._build_indicator_matrix(self._get_flat_bins(rows))
                total += _multiply_padded(indicators, get_values(rows))
            return np.reshape(total, (*self.row_counts.shape, -1))
        raise_if_cancelled(stop)
        values = get_values(slice(None))
        return _sum_with_omitted_bins(
            self._cached_matrix, values, self.bin_count, self._omitted_bins
        )

    def lookup_bin_values(self, bin_values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Expand `bin_values` from shape (features, bins) to (rows, features)."""
        values = np.empty((len(rows), len(self.feature_indices)), dtype=bin_values.dtype)
        for batch in self._iter_row_batches(len(rows), _CELLS_PER_LOOKUP):
            # Every index is in range, and any mode but "raise" writes to `out` without a buffer.
            bin_values.take(self._get_flat_bins(rows[batch]), out=values[batch], mode="clip")
        return values

    def _iter_row_batches(
        self, row_count: int, max_cells: int = _CELLS_PER_BATCH
    ) -> Iterator[slice]:
        cells_per_row = max(len(self.feature_indices), _MIN_CELLS_PER_ROW)
        batch_size = max(1, max_cells // cells_per_row)
        for start in range(0, row_count, batch_size):
            yield slice(start, start + batch_size)

    def _get_flat_bins(self, rows: np.ndarray | slice) -> np.ndarray:
        if isinstance(self._column_indexer, slice):
            codes = np.ascontiguousarray(self._codes[rows, self._column_indexer])
        else:
            codes = self._codes[rows].take(self._column_indexer, axis=1)
        flat_bins = codes.astype(np.int32)  # twice as fast as a cast of strided codes in `add`
        flat_bins += self._bin_offsets
        return flat_bins

    def _build_indicator_matrix(
        self, flat_bins: np.ndarray, row_offsets: np.ndarray | None = None
    ) -> sparse.csc_array:
        """Return a matrix of shape (flat bins, rows) that is 1 where the row is in the bin."""
        if row_offsets is None:
            feature_count = len(self.feature_indices)
            row_offsets = np.arange(0, flat_bins.size + 1, feature_count, dtype=np.int32)
        ones = np.ones(flat_bins.size, dtype=np.float32)
        shape = (self.row_counts.size, len(row_offsets) - 1)
        return sparse.csc_array((ones, flat_bins.ravel(), row_offsets), shape=shape)

    def _cache_indicator_matrix(self) -> None:
        flat_bins = self._get_flat_bins(slice(None))
        if self.row_counts.max(axis=1).mean() < _SPARSE_MODE_FRACTION * self.n_rows:
            self._cached_matrix = self._build_indicator_matrix(flat_bins)
            return
        self._omitted_bins = self.row_counts.argmax(axis=1)
        is_stored = flat_bins != (self._omitted_bins + self._bin_offsets).astype(np.int32)
        row_offsets = np.append(0, np.count_nonzero(is_stored, axis=1).cumsum()).astype(np.int32)
        self._cached_matrix = self._build_indicator_matrix(flat_bins[is_stored], row_offsets)


class SparseBinAggregator:
    """The interface of `DenseBinAggregator`, at a cost that follows the stored values."""

    def __init__(self, binned: BinnedColumns, feature_indices: np.ndarray) -> None:
        self.bin_count = int(binned.bin_counts[feature_indices].max())
        storage_indices = binned.storage_indices[feature_indices]
        self._codes = binned.sparse_codes[storage_indices]
        self._zero_codes = binned.zero_codes[storage_indices]
        entries = self._codes.tocoo()
        # A small value can share the bin of the zeros.
        is_kept = entries.data != self._zero_codes[entries.row]
        flat_bins = (entries.row * self.bin_count + entries.data)[is_kept]
        self._matrix = sparse.csr_array(
            (np.ones(len(flat_bins), dtype=np.float32), (flat_bins, entries.col[is_kept])),
            shape=(len(feature_indices) * self.bin_count, binned.n_rows),
        )
        self.row_counts = np.diff(self._matrix.indptr).astype(int).reshape(-1, self.bin_count)
        zero_counts = binned.n_rows - self.row_counts.sum(axis=1)
        self.row_counts[np.arange(len(feature_indices)), self._zero_codes] = zero_counts

    @property
    def operation_count(self) -> int:
        return self._matrix.nnz

    def sum_by_bin(
        self, get_values: Callable[[slice], np.ndarray], stop: CancellationToken | None = None
    ) -> np.ndarray:
        raise_if_cancelled(stop)
        values = get_values(slice(None))
        return _sum_with_omitted_bins(self._matrix, values, self.bin_count, self._zero_codes)

    def lookup_bin_values(self, bin_values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        zero_values = bin_values[np.arange(len(bin_values)), self._zero_codes]
        values = np.tile(zero_values, (len(rows), 1))
        entries = self._codes[:, rows].tocoo()
        values[entries.col, entries.row] = bin_values[entries.row, entries.data]
        return values


class RemoteBinAggregator:
    """The interface of `DenseBinAggregator`, for one that is built and kept on a Dask worker."""

    def __init__(self, binned: BinnedColumns, feature_indices: np.ndarray) -> None:
        is_remote = np.isin(feature_indices, list(binned.remote_codes))
        remote_columns = [binned.remote_codes[index] for index in feature_indices[is_remote]]
        keys, table = [column.key for column in remote_columns], remote_columns[0].table
        storage_indices = binned.storage_indices.copy()
        storage_indices[feature_indices] = np.arange(len(feature_indices))
        local_part = replace(
            binned,
            dense_codes=binned.dense_codes[:, binned.storage_indices[feature_indices[~is_remote]]],
            sparse_codes=binned.sparse_codes[:0],
            remote_codes={},
            storage_indices=storage_indices,
        )
        build = partial(_build_dense_aggregator, local_part, feature_indices, is_remote, keys)
        remote_parts = [future for _, future in table.map_blocks("regroup", dict, keys)]
        [self.future] = submit_tasks(table.client, "regroup", build, [remote_parts])
        self.bin_count, self.row_counts, self.operation_count = self._call_remotely(
            lambda dense: (dense.bin_count, dense.row_counts, dense.operation_count)
        )

    def lookup_bin_values(self, bin_values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._call_remotely(lambda dense: dense.lookup_bin_values(bin_values, rows))

    def _call_remotely[Result](self, function: Callable[[DenseBinAggregator], Result]) -> Result:
        [future] = submit_tasks(
            self.future.client, "fetch", lambda pair: function(pair[0]), [[self.future]]
        )
        return future.result()


type BinAggregator = DenseBinAggregator | SparseBinAggregator | RemoteBinAggregator


def create_bin_aggregator(binned: BinnedColumns, feature_indices: np.ndarray) -> BinAggregator:
    if binned.is_sparse[feature_indices[0]]:
        return SparseBinAggregator(binned, feature_indices)
    if binned.remote_codes.keys().isdisjoint(feature_indices.tolist()):
        return DenseBinAggregator(binned, feature_indices)
    return RemoteBinAggregator(binned, feature_indices)


def start_bin_sums(
    aggregators: Sequence[BinAggregator],
    get_values: Callable[[slice], np.ndarray],
    stop: CancellationToken | None,
) -> list[Callable[[], np.ndarray]]:
    """Return, for each aggregator, a function that returns its `sum_by_bin(get_values)`.

    The remote sums start now. `get_values` is pickled for them, with all that it refers to.
    """
    remote = [item for item in aggregators if isinstance(item, RemoteBinAggregator)]
    futures = iter(
        submit_tasks(
            remote[0].future.client,
            "sum",
            lambda pair: pair[0].sum_by_bin(get_values),
            ([item.future] for item in remote),
        )
        if remote
        else ()
    )
    return [
        partial(wait_for_result, next(futures), stop)
        if isinstance(item, RemoteBinAggregator)
        else partial(item.sum_by_bin, get_values, stop)
        for item in aggregators
    ]


def _build_dense_aggregator(
    local_part: BinnedColumns,
    feature_indices: np.ndarray,
    is_remote: np.ndarray,
    keys: Sequence[int],
    *remote_parts: dict[int, np.ndarray],
) -> tuple[DenseBinAggregator, np.ndarray]:
    """Return the codes too: Dask measures their size, to schedule tasks near them and to spill."""
    codes_by_key = {key: codes for part in remote_parts for key, codes in part.items()}
    codes = np.empty((local_part.n_rows, len(feature_indices)), dtype=np.uint8)
    codes[:, ~is_remote] = local_part.dense_codes
    offsets = np.flatnonzero(is_remote)
    for rows in iter_batches(np.arange(len(codes)), len(keys), _CELLS_PER_TRANSPOSITION):
        span = slice(rows[0], rows[-1] + 1)
        codes[span, convert_to_slice_if_contiguous(offsets)] = np.array(
            [codes_by_key[key][span] for key in keys]
        ).T
    return DenseBinAggregator(replace(local_part, dense_codes=codes), feature_indices), codes


def convert_to_slice_if_contiguous(indices: np.ndarray) -> np.ndarray | slice:
    """`indices` must be ascending. A slice indexes an array without copying it."""
    first, last = indices[0], indices[-1]
    return slice(first, last + 1) if last - first + 1 == len(indices) else indices


def _multiply_padded(
    indicators: sparse.csc_array | sparse.csr_array, values: np.ndarray
) -> np.ndarray:
    """Return `indicators @ values`, computed on a multiple of `_SIMD_WIDTH` columns."""
    row_count, width = values.shape
    padding_width = -width % _SIMD_WIDTH
    if width == 1 or not padding_width:  # SciPy has a faster kernel for a single column
        return indicators @ values
    padding = np.zeros((row_count, padding_width), dtype=values.dtype)
    return (indicators @ np.hstack([values, padding]))[:, :width]


def _sum_with_omitted_bins(
    indicators: sparse.csc_array | sparse.csr_array,
    values: np.ndarray,
    bin_count: int,
    omitted_bins: np.ndarray | None,
) -> np.ndarray:
    """The sum of a feature's omitted bin is the grand total minus those of its other bins."""
    sums = _multiply_padded(indicators, values).reshape(-1, bin_count, values.shape[1])
    if omitted_bins is not None:
        grand_totals = np.ones(len(values), dtype=np.float32) @ values
        sums[np.arange(len(sums)), omitted_bins] = grand_totals - sums.sum(axis=1)
    return sums
