"""Regroup the partitions of a Dask DataFrame into blocks of whole columns, on its cluster.

All blocks come from one execution of each partition, because a query's row order can differ between
two. The numeric columns stay on the workers, and the others go to the calling process.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import pandas as pd

from nbboruta.data.storage.cluster import (
    ColumnBlock,
    RemoteColumn,
    RemoteTable,
    build_recomputation_error,
    submit_tasks,
    wait_for_result,
)
from nbboruta.data.storage.remote_array import RemoteArray
from nbboruta.data.storage.spill_file import release_pages
from nbboruta.data.storage.table_sources import DaskSource, check_partition_labels
from nbboruta.preprocessing.parsing.columns import has_inexact_integers, is_plain_numeric_dtype
from nbboruta.preprocessing.sources.frame_builder import assemble_frame, concatenate_pieces
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.runtime.limits import check_available_memory

if TYPE_CHECKING:
    from distributed import Client, Future

type _Values = np.ndarray | pd.Series  # an array if the column needs no parsing


class _Tile(NamedTuple):
    """The columns of one block in one partition, and the checksum of the whole partition."""

    columns: list[_Values]
    checksum: int


class _ColumnSummary(NamedTuple):
    dtype: np.dtype | None  # None if the column is parsed in the calling process
    checksum: int
    byte_count: int


def load_on_cluster(
    source: DaskSource,
    client: Client,
    row_count: int,
    max_cells: int,
    read_locally: Callable[[], pd.DataFrame],
    stop: CancellationToken | None,
    report_progress: Callable[[float], object],
) -> pd.DataFrame:
    """Return a frame whose numeric columns are `RemoteArray`s, in blocks of about `max_cells`."""
    batches = list(iter_batches(np.arange(len(source.labels)), row_count, max_cells))
    with source.report_read_errors():
        index_futures, blocks = _submit_blocks(source, client, batches)
        summary_futures = submit_tasks(
            client, "summarize", _summarize_block, ([block] for block in blocks)
        )
        index_pieces = []
        for future in index_futures:
            index_pieces.append(wait_for_result(future, stop))
            report_progress(len(index_pieces) / len(index_futures))
        if sum(map(len, index_pieces)) != row_count:
            raise source.build_change_error()
        checksums, summaries_by_block = zip(
            *(wait_for_result(future, stop) for future in summary_futures), strict=True
        )
    if len(set(checksums)) > 1:
        raise build_recomputation_error()

    summaries = [summary for summaries in summaries_by_block for summary in summaries]
    locations = {
        index: (block_index, offset)
        for block_index, batch in enumerate(batches)
        for offset, index in enumerate(batch.tolist())
    }

    def create_table(indices: Iterable[int]) -> RemoteTable:
        column_checksums = {index: summaries[index].checksum for index in indices}
        read_columns = partial(_read_verified_columns, read_locally, column_checksums)
        table_locations = {index: locations[index] for index in column_checksums}
        return RemoteTable(client, blocks, table_locations, checksums[0], read_columns)

    local_indices = [index for index, summary in enumerate(summaries) if summary.dtype is None]
    local_bytes = sum(summaries[index].byte_count for index in local_indices)
    check_available_memory(local_bytes, "Reading the columns that are not plain numbers")
    local_columns = create_table(local_indices).read_columns(local_indices, slice(None))
    table = create_table(locations.keys() - local_indices)
    columns = {
        index: pd.Series(
            local_columns[index]
            if summary.dtype is None
            else RemoteArray(RemoteColumn(table, index, summary.dtype, row_count)),
            dtype=local_columns[index].dtype if summary.dtype is None else None,
            copy=False,
        )
        for index, summary in enumerate(summaries)
    }
    index_pieces = [piece for piece in index_pieces if len(piece)]
    return assemble_frame(columns, source.empty_frame.columns, index_pieces)


def _submit_blocks(
    source: DaskSource, client: Client, batches: Sequence[np.ndarray]
) -> tuple[list[Future[pd.Index]], list[Future[ColumnBlock]]]:
    """Return the index of each partition, and a block for each batch of column indices."""
    from dask import delayed

    split = delayed(partial(_split_partition, source.labels, batches), nout=len(batches) + 1)
    indices, *tiles_by_block = zip(*map(split, source.list_partitions()), strict=True)
    blocks = [delayed(_join_tiles)(*tiles) for tiles in tiles_by_block]
    futures = client.compute([*indices, *blocks], optimize_graph=False)
    return futures[: len(indices)], futures[len(indices) :]


def _split_partition(
    labels: Sequence[object], batches: Sequence[np.ndarray], partition: pd.DataFrame
) -> tuple[pd.Index | _Tile, ...]:
    check_partition_labels(partition, labels)
    # Each column is copied, so that a tile does not keep the whole partition in memory.
    columns = [
        column.to_numpy(copy=True) if is_plain_numeric_dtype(column.dtype) else column.copy()
        for _, column in partition.items()
    ]
    checksum = _combine_checksums(map(_compute_checksum, columns))
    tiles = (_Tile([columns[index] for index in batch], checksum) for batch in batches)
    return partition.index, *tiles


def _join_tiles(*tiles: _Tile) -> ColumnBlock:
    pieces_by_column = zip(*(tile.columns for tile in tiles), strict=True)
    columns = [_join_pieces(pieces) for pieces in pieces_by_column]
    checksum = _combine_checksums(tile.checksum for tile in tiles)
    return ColumnBlock(cast("list[np.ndarray]", columns), checksum)


def _join_pieces(pieces: Sequence[_Values]) -> _Values:
    nonempty = [pd.Series(piece, dtype=piece.dtype, copy=False) for piece in pieces if len(piece)]
    column = concatenate_pieces(nonempty) if nonempty else pd.Series(pieces[0])
    if is_plain_numeric_dtype(column.dtype) and not has_inexact_integers(column.to_numpy()):
        return column.to_numpy()
    return column


def _summarize_block(block: ColumnBlock) -> tuple[int, list[_ColumnSummary]]:
    return block.checksum, [
        _ColumnSummary(column.dtype, _compute_checksum(column), column.nbytes)
        if isinstance(column, np.ndarray)
        else _ColumnSummary(None, 0, column.memory_usage(deep=True))
        for column in cast("list[_Values]", block.columns)
    ]


def _read_verified_columns(
    read_locally: Callable[[], pd.DataFrame], checksums: dict[int, int]
) -> dict[int, np.ndarray]:
    frame, columns = read_locally(), {}
    for index, checksum in checksums.items():
        columns[index] = frame.iloc[:, index].to_numpy()
        if _compute_checksum(columns[index]) != checksum:
            raise build_recomputation_error()
        release_pages(columns[index])
    return columns


def _compute_checksum(column: _Values) -> int:
    """Only the columns that stay on the workers are ever computed again."""
    return zlib.crc32(np.ascontiguousarray(column).data) if isinstance(column, np.ndarray) else 0


def _combine_checksums(checksums: Iterable[int]) -> int:
    return zlib.crc32(np.fromiter(checksums, np.uint32).data)
