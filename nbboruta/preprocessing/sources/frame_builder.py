"""Join the blocks of a table into one pandas frame."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from nbboruta.data.storage.spill_file import SpillFile
from nbboruta.data.storage.table_sources import TableBlock


class FrameBuilder:
    """A column's rows go to the spill file until their dtype changes, and then to memory."""

    def __init__(self, column_count: int, spill_file: SpillFile | None) -> None:
        self._spill_file = spill_file
        self._spilled_row_counts = [0] * column_count
        self._pieces: list[list[pd.Series]] = [[] for _ in range(column_count)]
        self._index_pieces: list[pd.Index] = []

    def add_block(self, block: TableBlock) -> None:
        if block.column_indices[0] == 0:
            self._index_pieces.append(block.frame.index)
        spill_file = self._spill_file
        for index, (_, column) in zip(block.column_indices, block.frame.items(), strict=True):
            pieces = self._pieces[index]
            if spill_file and not pieces and spill_file.accepts_dtype(index, column.dtype):
                spill_file.write_rows(index, block.first_row, column.to_numpy())
                self._spilled_row_counts[index] += len(column)
            else:
                # A view would keep the spilled columns of the same 2-D block in memory.
                pieces.append(column.copy() if spill_file else column)

    def build_frame(self, labels: pd.Index) -> pd.DataFrame:
        spilled_columns = self._spill_file.map_columns() if self._spill_file else {}
        columns = {}
        for index, pieces in enumerate(self._pieces):
            if index in spilled_columns:
                values = spilled_columns[index][: self._spilled_row_counts[index]]
                pieces.insert(0, pd.Series(values, copy=False))
            columns[index] = concatenate_pieces(pieces)
            pieces.clear()
        return assemble_frame(columns, labels, self._index_pieces)


def assemble_frame(
    columns: Mapping[int, pd.Series], labels: pd.Index, index_pieces: Sequence[pd.Index]
) -> pd.DataFrame:
    """`columns` are in table order, and have the default index."""
    frame = pd.DataFrame(dict(columns), copy=False)
    frame.columns = labels
    frame.index = index_pieces[0].append(list(index_pieces[1:]))
    return frame


def concatenate_pieces(pieces: list[pd.Series]) -> pd.Series:
    if len(pieces) == 1:
        return pieces[0].reset_index(drop=True)
    dtypes = {piece.dtype for piece in pieces}
    if len(dtypes) > 1 and all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
        # Each block has its own categories, for which `concat` would return text.
        categories = pd.Index(np.concatenate([piece.cat.categories for piece in pieces])).unique()
        pieces = [piece.cat.set_categories(categories) for piece in pieces]
    return pd.concat(pieces, ignore_index=True)
