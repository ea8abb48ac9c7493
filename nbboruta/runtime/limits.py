"""Reject work that exceeds the size or memory limits, before the process is killed for it."""

import psutil

from nbboruta.errors import InputError
from nbboruta.runtime import cgroups

MAX_ROWS = 50_000_000
MAX_COLUMNS = 500_000
BYTES_PER_GB = 1e9
_THREAD_ADDRESS_SPACE_BYTES = 350_000_000  # mapped for thread stacks and heaps, but mostly unused

# Measured peak memory, in bytes, of preprocessing and of the default rule.
_PREPROCESSING_BYTES_PER_ROW = 110
_BYTES_PER_COLUMN = 4000
_BYTES_PER_ROW = 130
_BYTES_PER_FLOAT32, _BYTES_PER_FLOAT64 = 4, 8
_MAX_FLOAT32_ROWS_PER_COLUMN = 2500
_MAX_WORKSPACE_CELLS = 2**24
# Per row and target output. Permutations of independent rows are generated block by block; with
# groups, time or `given`, two rounds of them are in memory at once.
_BLOCKWISE_PERMUTATION_BYTES = 85
_FULL_PERMUTATION_BYTES = 2000
_MAX_TARGET_OUTPUTS = 12  # classes beyond this count are merged
_REGRESSION_OUTPUTS = 2  # location and spread


def check_table_size(row_count: int, column_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError(
            f"The table has {row_count:,} rows; the limit is {MAX_ROWS:,}. Use a sample."
        )
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"The table has {column_count:,} columns; the limit is {MAX_COLUMNS:,}. "
            "Select from one subset of them at a time."
        )
    check_available_memory(_PREPROCESSING_BYTES_PER_ROW * row_count, "Reading this table")


def check_available_memory(
    required_bytes: float,
    operation: str,
    remedy: str = "Use a sample of the rows, or fewer columns.",
) -> None:
    """Raise an `InputError` whose subject is `operation` if too little memory is free."""
    free_bytes = get_free_bytes()
    if required_bytes > free_bytes:
        raise InputError(
            f"{operation} needs about {required_bytes / BYTES_PER_GB:.2f} GB of memory and "
            f"{max(free_bytes, 0) / BYTES_PER_GB:.2f} GB is free. {remedy}"
        )


def estimate_fast_rule_bytes(
    row_count: int,
    column_count: int,
    n_classes: int = 2,
    has_exchangeable_rows: bool = True,
    sparse_column_count: int = 0,
    remote_column_count: int = 0,
) -> int:
    """Return the memory for the binned columns, their sums and the permuted targets.

    `n_classes` is 0 for regression. Rows are exchangeable if independent and without `given`.
    `column_count` counts only the dense columns, and includes those that are binned on a cluster.
    """
    if n_classes == 0:
        output_count = _REGRESSION_OUTPUTS
    elif n_classes <= 2:
        output_count = 1
    else:
        output_count = min(n_classes, _MAX_TARGET_OUTPUTS)
    permutation_bytes = (
        _BLOCKWISE_PERMUTATION_BYTES if has_exchangeable_rows else _FULL_PERMUTATION_BYTES
    )
    bytes_per_row = _BYTES_PER_ROW + output_count * permutation_bytes
    float32_bytes = _BYTES_PER_FLOAT32 * min(row_count, _MAX_FLOAT32_ROWS_PER_COLUMN)
    bytes_per_column = row_count + float32_bytes + _BYTES_PER_COLUMN  # one byte per bin code
    workspace_bytes = _BYTES_PER_FLOAT64 * min(row_count * column_count, _MAX_WORKSPACE_CELLS)
    column_bytes = column_count * bytes_per_column + sparse_column_count * _BYTES_PER_COLUMN
    column_bytes -= remote_column_count * row_count
    return column_bytes + row_count * bytes_per_row + workspace_bytes


def get_free_bytes() -> int:
    """Return the lowest headroom among system memory, cgroup limits and RLIMIT_AS."""
    free_bytes = [psutil.virtual_memory().available, *cgroups.iter_cgroup_free_bytes()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        soft_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if soft_limit > 0:
            mapped_bytes = process.memory_info().vms
            free_bytes.append(soft_limit - mapped_bytes - _THREAD_ADDRESS_SPACE_BYTES)
    return min(free_bytes)
