"""Keep numeric columns in a temporary file, and read them as ordinary arrays."""

import mmap
import shutil
import tempfile
from contextlib import suppress
from typing import Self

import numpy as np

from nbboruta.errors import InputError
from nbboruta.runtime.limits import BYTES_PER_GB

_MAX_READ_AROUND_BYTES = 2**21  # a huge page
_DISK_SPACE_REMEDY = (
    "Set the environment variable TMPDIR to a directory with more space, and restart Python."
)


class _SpillMap(mmap.mmap):
    """A read-only map of a spill file, whose pages can be dropped without losing data."""

    @property
    def address(self) -> int:
        return np.frombuffer(self, np.uint8, count=1).ctypes.data


class SpillFile:
    """The file has no name, and the system deletes it with the last array that maps it."""

    def __init__(self, row_count: int, expected_bytes: int) -> None:
        directory = tempfile.gettempdir()
        free_bytes = shutil.disk_usage(directory).free
        if expected_bytes > free_bytes:
            raise InputError(
                f"Reading this table needs about {expected_bytes / BYTES_PER_GB:.2f} GB in "
                f"{directory} and {free_bytes / BYTES_PER_GB:.2f} GB is free. {_DISK_SPACE_REMEDY}"
            )
        self._row_count = row_count
        self._file = tempfile.TemporaryFile(prefix="nbboruta-")  # noqa: SIM115 (see `__exit__`)
        self._layouts: dict[int, tuple[int, np.dtype]] = {}  # by column: its offset and dtype
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # `write_rows` has reported the failure to flush
            self._file.close()

    def accepts_dtype(self, column_index: int, dtype: object) -> bool:
        """A column keeps the dtype of its first rows."""
        if column_index in self._layouts:
            return self._layouts[column_index][1] == dtype
        return is_spillable_dtype(dtype)

    def write_rows(self, column_index: int, first_row: int, values: np.ndarray) -> None:
        if column_index not in self._layouts:
            self._layouts[column_index] = (self._size, values.dtype)
            page_count = -(-self._row_count * values.itemsize // mmap.PAGESIZE)
            self._size += page_count * mmap.PAGESIZE
        offset, _ = self._layouts[column_index]
        try:
            self._file.seek(offset + first_row * values.itemsize)
            self._file.write(np.ascontiguousarray(values).data)
            self._file.flush()
        except OSError as error:  # a quota, or another process, can take the space that was free
            raise InputError(
                f"Reading this table failed to write to {tempfile.gettempdir()}: {error}. "
                f"{_DISK_SPACE_REMEDY}"
            ) from error

    def map_columns(self) -> dict[int, np.ndarray]:
        """Return a read-only array for each column that has been written."""
        if not self._size:
            return {}
        self._file.truncate(self._size)
        mapping = _SpillMap(self._file.fileno(), self._size, access=mmap.ACCESS_READ)
        return {
            column_index: np.frombuffer(mapping, dtype, self._row_count, offset)
            for column_index, (offset, dtype) in self._layouts.items()
        }


def is_spillable_dtype(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def release_pages(column: object) -> None:
    """If `column` is in a spill file, remove the pages that were read from the resident set.

    The system would reclaim them anyway, but monitors that watch the resident set count them.
    """
    owner = column
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, memoryview) and isinstance(mapping := owner.obj, _SpillMap):
        assert isinstance(column, np.ndarray)
        start = column.ctypes.data - mapping.address
        # The system maps neighboring pages too, so the range has a margin on both sides.
        first = max(start // _MAX_READ_AROUND_BYTES - 1, 0) * _MAX_READ_AROUND_BYTES
        if hasattr(mmap, "MADV_DONTNEED"):  # Windows trims the working set by itself
            length = start - first + column.nbytes + _MAX_READ_AROUND_BYTES
            mapping.madvise(mmap.MADV_DONTNEED, first, length)
