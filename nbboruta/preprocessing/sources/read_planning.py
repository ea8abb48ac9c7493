"""Choose the columns of a table to read, and check that the runs will fit in memory."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from nbboruta.data.frames import LabelIndex
from nbboruta.data.memory_checks import estimate_fit_bytes
from nbboruta.data.storage.spill_file import is_spillable_dtype
from nbboruta.data.storage.table_sources import TableBlock
from nbboruta.options.definition import OPTIONS, Options
from nbboruta.options.kinds import ColumnOrArrayKind
from nbboruta.runtime.limits import check_available_memory, estimate_fast_rule_bytes

# A date, a nullable number or the offset of a string, and its float64 encoding.
_BYTES_PER_PARSED_CELL = 16
_CORRELATION_BYTES_PER_CELL = 9  # a float64 and a mask, at least


def find_unused_columns(labels: LabelIndex, target: object, runs: Collection[Options]) -> set[int]:
    """Return the columns that every run excludes, and that are not a target or row metadata."""
    if not runs:
        return set()
    excluded = set.intersection(*(labels.get_indices(run.exclude, "exclude") for run in runs))
    role_names = [
        name for name, option in OPTIONS.items() if isinstance(option.kind, ColumnOrArrayKind)
    ]
    for argument in (target, *(getattr(run, name) for run in runs for name in role_names)):
        excluded -= set(map(labels.find_index, _iter_possible_labels(argument, labels)))
    return excluded if len(excluded) < len(labels.labels) else set()


def check_memory_for_runs(
    row_count: int, dtypes: Sequence[object], runs: Collection[Options], is_remote: bool
) -> None:
    """Check a lower bound of each run's own estimate, plus the columns that stay in memory."""
    numeric_count = sum(map(is_spillable_dtype, dtypes))
    parsed_bytes = _BYTES_PER_PARSED_CELL * row_count * (len(dtypes) - numeric_count)
    check_available_memory(parsed_bytes, "Reading this table")
    for options in runs:
        run_bytes = _estimate_method_bytes(row_count * len(dtypes), options)
        if options.is_fast_rule:
            run_bytes += estimate_fast_rule_bytes(
                row_count, len(dtypes), remote_column_count=numeric_count if is_remote else 0
            )
        check_available_memory(parsed_bytes + run_bytes, f"The method {options.method!r}")


def check_memory_for_unread_rows(block: TableBlock, row_count: int) -> None:
    """Extrapolate from `block`, since the length of text is unknown until some has been read."""
    frame = block.frame
    is_parsed = [not is_spillable_dtype(dtype) for dtype in frame.dtypes.tolist()]
    block_bytes = frame.loc[:, is_parsed].memory_usage(index=False, deep=True).sum()
    unread_row_count = row_count - block.first_row - len(frame)
    check_available_memory(
        block_bytes * unread_row_count / len(frame),
        "Reading the rest of the columns that are not plain numbers",
        "Name the largest in exclude, or use a sample of the rows.",
    )


def _estimate_method_bytes(cell_count: int, options: Options) -> int:
    """Return 0 for a method that needs only a sample of the rows, or a few columns, at a time."""
    has_user_model = not isinstance(options.model, str)
    if options.method == "boruta" and (options.rule != "fast" or has_user_model):
        return estimate_fit_bytes(2 * cell_count)  # with the shadows
    if options.method_spec.fits_all_cells or (options.method == "powershap" and has_user_model):
        return estimate_fit_bytes(cell_count)
    return _CORRELATION_BYTES_PER_CELL * cell_count if options.method == "correlation" else 0


def _iter_possible_labels(argument: object, labels: LabelIndex) -> Iterator[object]:
    """Yield whatever may name a column in a label, a named series, a frame or a collection."""
    yield argument
    yield getattr(argument, "name", None)
    yield from getattr(argument, "columns", ())
    is_collection = isinstance(argument, list | tuple | set | dict | pd.Index | np.ndarray)
    if is_collection and np.iterable(argument) and len(argument) <= len(labels.labels):
        for item in argument.values() if isinstance(argument, dict) else argument:
            yield from (item, getattr(item, "name", None))
