"""Detect a table that was read from a CSV file with the wrong separator or header row."""

import re
from collections.abc import Hashable, Sequence

import pandas as pd

from nbboruta.data.frames import LabelIndex
from nbboruta.errors import InputError, format_value

type _Row = Sequence[object]

_SEP_ARGUMENTS = {";": ";", "\t": r"\t", "|": "|", ",": ",", " ": r"\s+"}  # for `pd.read_csv`
_PLACEHOLDER_LABEL = re.compile(r"Unnamed: \d+|_duplicated_\d+|")  # from pandas and polars
_PREVIEW_ROWS = 30  # longer than a title block above the header
_TRAILING_LABELS_CHECKED = 2  # a title fills the first cells of its line, and not the last
_MIN_HEADER_NAMES = 2  # the target and one feature
_MAX_UNNAMED_CELLS = 2  # in a header row: the frame's index and a saved index column


def check_separator_and_header(frame: pd.DataFrame, labels: LabelIndex, target: object) -> None:
    """Raise `InputError` if the labels are an unsplit line, or the real header is in a row.

    The check runs only if the target's label is absent or the last labels are placeholders.
    """
    absent_target = None
    if isinstance(target, str) and labels.find_index(target) is None:
        absent_target = target
    if absent_target is None and not _has_placeholder_labels(labels.labels):
        return
    rows = _get_preview_rows(frame)
    first_label = labels.labels[0] if labels.labels else None
    if separator := _find_separator(labels.labels, rows, absent_target):
        raise InputError(
            f"The label {format_value(first_label)} looks like a whole line of a file. Read the "
            f'file again with its separator, as in pd.read_csv(..., sep="{separator}").'
        )
    for row_index, row in enumerate(rows):
        if absent_target:
            is_header = _has_target_label(row, absent_target)
        else:
            is_header = _is_header_row(row, len(labels.labels))
        if is_header:
            has_default_labels = labels.labels == list(range(len(labels.labels)))  # header=None
            line_index = row_index if has_default_labels else row_index + 1
            raise InputError(
                f"The column names seem to be in row {row_index + 1} of the table, below "
                f"{format_value(first_label)}. Read the file again with its header, as in "
                f"pd.read_csv(..., header={line_index})."
            )


def _has_placeholder_labels(labels: list[Hashable]) -> bool:
    """Whether the last labels after the first are placeholders. True for a single column."""
    return all(
        isinstance(label, str) and _PLACEHOLDER_LABEL.fullmatch(label)
        for label in labels[1:][-_TRAILING_LABELS_CHECKED:]
    )


def _get_preview_rows(frame: pd.DataFrame) -> list[_Row]:
    """Include the index: given more fields than names, pandas moves the first fields into it."""
    preview = frame.head(_PREVIEW_ROWS)
    rows: list[_Row] = []
    for index, cells in zip(preview.index, preview.to_numpy(object), strict=True):
        index_cells = index if isinstance(index, tuple) else (index,)
        rows.append([*index_cells, *cells])
    return rows


def _find_separator(
    labels: list[Hashable], rows: list[_Row], absent_target: str | None
) -> str | None:
    """Return the `sep` argument that splits the labels and every row consistently, if any."""
    if not absent_target and len(labels) > 1:
        return None
    header = ",".join(map(str, labels))
    lines = [",".join(map(str, row)) for row in rows]
    for separator, argument in _SEP_ARGUMENTS.items():
        if not any(separator in str(label) for label in labels):
            continue
        names = [name.strip(' "') for name in header.split(separator)]
        has_enough_fields = all(line.count(separator) >= len(names) - 1 for line in lines)
        is_in_cells = any(separator in str(cell) for row in rows for cell in row)
        # Spaces are common in labels, so they count only if the split produces the target.
        is_plausible = absent_target in names if absent_target else separator != " "
        if has_enough_fields and is_in_cells and is_plausible:
            return argument
    return None


def _has_target_label(row: _Row, target: str) -> bool:
    """Whether the row consists of names, one of which is `target`."""
    text_cells = [cell for cell in row if isinstance(cell, str)]
    names = [name.strip(' "') for cell in text_cells for name in re.split("[;\t|,]", cell)]
    return target in names and len(names) >= max(_MIN_HEADER_NAMES, len(row) - _MAX_UNNAMED_CELLS)


def _is_header_row(row: _Row, column_count: int) -> bool:
    """Whether all columns but the first, which may be a saved index, hold distinct names."""
    if column_count <= _MIN_HEADER_NAMES:
        return False
    cells = row[-column_count:][1:]
    is_all_text = all(isinstance(cell, str) and any(map(str.isalpha, cell)) for cell in cells)
    return is_all_text and len(set(cells)) == len(cells)
