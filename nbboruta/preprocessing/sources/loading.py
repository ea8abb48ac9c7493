"""Read a `TableSource` into a pandas frame. The numeric columns of a large one stay on disk."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from nbboruta.data.frames import LabelIndex
from nbboruta.data.storage.spill_file import SpillFile, is_spillable_dtype
from nbboruta.data.storage.table_sources import (
    DaskSource,
    TableBlock,
    TableSource,
    open_table_source,
)
from nbboruta.options.definition import Options
from nbboruta.preprocessing.sources.cluster_loading import load_on_cluster
from nbboruta.preprocessing.sources.frame_builder import FrameBuilder, assemble_frame
from nbboruta.preprocessing.sources.read_planning import (
    check_memory_for_runs,
    check_memory_for_unread_rows,
    find_unused_columns,
)
from nbboruta.protocols import Table
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.limits import check_table_size

MAX_RESIDENT_BYTES = 2**28  # of numeric columns; a larger table is spilled to a temporary file
CELLS_PER_BLOCK = 2**24  # 128 MB of float64, which a reader holds about three times over


@dataclass(frozen=True, eq=False)
class LoadedTable:
    """A source and its rows, so that several runs can share one read."""

    source: TableSource
    frame: pd.DataFrame


def load_table(
    table: Table | TableSource | LoadedTable,
    runs: Collection[Options],
    stop: CancellationToken | None = None,
    show_status: Callable[[str], object] | None = None,
    target: object = None,
) -> Table | LoadedTable:
    """Read `table` if it is a source, unless one of `runs` would lack the memory for it.

    A column that no run uses is not read, and is missing in every row of the frame.
    """
    source = open_table_source(table)
    if source is None:
        return cast("Table | LoadedTable", table)
    row_count, labels = source.count_rows(), source.empty_frame.columns
    if not row_count or labels.empty:
        return LoadedTable(source, source.empty_frame)
    check_table_size(row_count, len(labels))
    unused_indices = find_unused_columns(LabelIndex(labels), target, runs)
    if not unused_indices:
        return LoadedTable(source, _load_frame(source, row_count, runs, stop, show_status))

    indices = [index for index in range(len(labels)) if index not in unused_indices]
    frame = _load_frame(source.project_columns(indices), row_count, runs, stop, show_status)
    placeholder = pd.Series(np.broadcast_to(np.float32(np.nan), row_count), copy=False)
    columns = dict.fromkeys(range(len(labels)), placeholder)
    for index, (_, column) in zip(indices, frame.reset_index(drop=True).items(), strict=True):
        columns[index] = column
    return LoadedTable(source, assemble_frame(columns, labels, [frame.index]))


def _load_frame(
    source: TableSource,
    row_count: int,
    runs: Collection[Options],
    stop: CancellationToken | None,
    show_status: Callable[[str], object] | None,
) -> pd.DataFrame:
    client = None
    if isinstance(source, DaskSource) and all(options.is_default_rule for options in runs):
        client = source.find_client()
    check_memory_for_runs(row_count, source.empty_frame.dtypes.tolist(), runs, client is not None)

    def report_progress(fraction: float) -> None:
        if show_status:
            show_status(f"Reading {row_count:,} rows: {fraction:.0%}…")

    if show_status:
        show_status(f"Reading {row_count:,} rows…")
    read_locally = partial(_read_frame, source, row_count)
    if client is None:
        return read_locally(stop, report_progress)
    return load_on_cluster(
        cast("DaskSource", source),
        client,
        row_count,
        CELLS_PER_BLOCK,
        read_locally,
        stop,
        report_progress,
    )


def _read_frame(
    source: TableSource,
    row_count: int,
    stop: CancellationToken | None = None,
    report_progress: Callable[[float], object] | None = None,
) -> pd.DataFrame:
    dtypes = source.empty_frame.dtypes.tolist()
    numeric_bytes = row_count * sum(dtype.itemsize for dtype in dtypes if is_spillable_dtype(dtype))
    with ExitStack() as stack:
        spill_file = None
        if numeric_bytes > MAX_RESIDENT_BYTES:
            spill_file = stack.enter_context(SpillFile(row_count, numeric_bytes))
        builder = FrameBuilder(len(dtypes), spill_file)
        for block in _iter_checked_blocks(source, row_count, stop, report_progress):
            builder.add_block(block)
            check_memory_for_unread_rows(block, row_count)
        return builder.build_frame(source.empty_frame.columns)


def _iter_checked_blocks(
    source: TableSource,
    row_count: int,
    stop: CancellationToken | None,
    report_progress: Callable[[float], object] | None,
) -> Iterator[TableBlock]:
    """Yield the blocks that have rows, and check that they add up to `row_count`."""
    total_cells, read_cells = row_count * len(source.labels), 0
    for block in source.iter_blocks(row_count, CELLS_PER_BLOCK):
        raise_if_cancelled(stop)
        if block.first_row + len(block.frame) > row_count:
            raise source.build_change_error()
        if len(block.frame):
            yield block
        read_cells += block.frame.size
        if report_progress:
            report_progress(read_cells / total_cells)
    if read_cells != total_cells:
        raise source.build_change_error()
