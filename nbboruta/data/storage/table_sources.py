"""One interface to the tables that are read on demand: Parquet, Arrow, polars lazy and Dask."""

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import narwhals as nw
import numpy as np
import pandas as pd

from nbboruta.data.frames import convert_to_pandas
from nbboruta.errors import InputError, truncate_text
from nbboruta.protocols import Frame
from nbboruta.runtime.batching import iter_batches

if TYPE_CHECKING:
    import dask.dataframe as dd
    import polars as pl
    import pyarrow as pa
    from dask.delayed import Delayed
    from distributed import Client

_MAX_CAUSE_LENGTH = 300  # of a library's message, which may include a whole query plan
_PANDAS_READER_BY_SUFFIX = {".csv": "read_csv", ".tsv": "read_table", ".xlsx": "read_excel"}


class TableBlock(NamedTuple):
    """Consecutive rows of some columns. Each column's blocks arrive in row order."""

    frame: pd.DataFrame
    column_indices: Sequence[int]
    first_row: int


class TableSource(ABC):
    description: str  # the subject of an error message
    _error_type: type[Exception] = OSError  # the base class of the reading library's errors

    @property
    @abstractmethod
    def empty_frame(self) -> pd.DataFrame:
        """The labels and the expected dtypes, without rows."""

    @abstractmethod
    def count_rows(self) -> int: ...

    @abstractmethod
    def iter_blocks(self, row_count: int, max_cells: int) -> Iterator[TableBlock]:
        """Read every cell once, in blocks of about `max_cells`."""

    @abstractmethod
    def project_columns(self, indices: Sequence[int]) -> TableSource:
        """Return a source of only these columns."""

    @abstractmethod
    def take_columns(self, indices: Sequence[int]) -> Frame:
        """Return these columns in the user's type of table. A lazy frame stays lazy."""

    @abstractmethod
    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame: ...

    @property
    def labels(self) -> list[Hashable]:
        return list(self.empty_frame.columns)

    def build_change_error(self) -> InputError:
        return InputError(
            f"{self.description} changed between two reads. Run the selection again when nothing "
            "is writing to it."
        )

    @contextmanager
    def report_read_errors(self) -> Generator[None]:
        try:
            yield
        except MemoryError, InputError:
            raise
        except (OSError, self._error_type) as error:
            cause = truncate_text(str(error), _MAX_CAUSE_LENGTH)
            raise InputError(f"{self.description} cannot be read: {cause}") from error


class _ArrowSource(TableSource):
    """Columnar data, which is read a block of whole columns at a time."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        index_fields = (schema.pandas_metadata or {}).get("index_columns", ())
        self._index_names = [name for name in schema.names if name in index_fields]
        self._field_names = [name for name in schema.names if name not in self._index_names]

    @cached_property
    def empty_frame(self) -> pd.DataFrame:
        return convert_to_pandas(self._schema.empty_table().to_pandas())

    def iter_blocks(self, row_count: int, max_cells: int) -> Iterator[TableBlock]:
        for indices in iter_batches(np.arange(len(self.labels)), row_count, max_cells):
            yield TableBlock(self.read_columns(indices.tolist()), indices.tolist(), first_row=0)
        _release_arrow_memory()

    def project_columns(self, indices: Sequence[int]) -> TableSource:
        projected = copy(self)
        projected._field_names = [self._field_names[index] for index in indices]
        projected.empty_frame = self.empty_frame.iloc[:, list(indices)]
        return projected

    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        names = [self._field_names[index] for index in indices]
        return self._read_fields(names + self._index_names).to_pandas(split_blocks=True)

    @abstractmethod
    def _read_fields(self, names: list[str]) -> pa.Table: ...


class ArrowTableSource(_ArrowSource):
    description = "The Arrow table"

    def __init__(self, table: pa.Table) -> None:
        super().__init__(table.schema)
        self._table = table

    def count_rows(self) -> int:
        return self._table.num_rows

    def take_columns(self, indices: Sequence[int]) -> Frame:
        return self._table.select([self._field_names[index] for index in indices])

    def _read_fields(self, names: list[str]) -> pa.Table:
        return self._table.select(names)


class ParquetSource(_ArrowSource):
    """A file, or a directory of files with optional Hive partitioning."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        self.description = f"The Parquet data at {str(self._path)!r}"
        if not self._path.exists():
            raise InputError(
                "A string or path for the data must name a local Parquet file or directory; "
                f"got {os.fspath(path)!r}, which does not exist."
            )
        if self._path.is_file() and (reader := _find_pandas_reader(self._path)):
            raise InputError(
                f"A string or path for the data must name Parquet data; got {os.fspath(path)!r}. "
                f"Read it with pd.{reader}, and pass the DataFrame."
            )
        if find_spec("pyarrow") is None:
            raise InputError(
                'Reading Parquet requires the package pyarrow: pip install "nbboruta[parquet]"'
            )
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._error_type = pa.ArrowException
        with self.report_read_errors():
            self._dataset = pq.ParquetDataset(self._path, page_checksum_verification=True)
            self._file_states = _get_file_states(self._dataset.files)
        if not self._file_states:
            raise InputError(f"The directory {str(self._path)!r} contains no Parquet file.")
        super().__init__(self._dataset.schema)

    def count_rows(self) -> int:
        with self._guard_read():
            return sum(fragment.metadata.num_rows for fragment in self._dataset.fragments)

    def take_columns(self, indices: Sequence[int]) -> Frame:
        return self.read_columns(indices).copy()  # Arrow's buffers are read-only

    def _read_fields(self, names: list[str]) -> pa.Table:
        with self._guard_read():
            return self._dataset.read(names, use_pandas_metadata=True)

    @contextmanager
    def _guard_read(self) -> Generator[None]:
        """Check the files afterwards too. A change takes precedence over the error it causes."""
        self._check_files_unchanged()
        try:
            with self.report_read_errors():
                yield
        except InputError:
            self._check_files_unchanged()
            raise
        self._check_files_unchanged()

    def _check_files_unchanged(self) -> None:
        try:
            is_unchanged = _get_file_states(list(self._file_states)) == self._file_states
        except FileNotFoundError:
            is_unchanged = False
        if not is_unchanged:
            raise self.build_change_error()


class PolarsLazySource(TableSource):
    """Read by rows in one execution, because a query's row order can differ between two."""

    description = "The polars LazyFrame"

    def __init__(self, frame: pl.LazyFrame) -> None:
        from polars.exceptions import PolarsError

        self._frame, self._error_type = frame, PolarsError

    @cached_property
    def empty_frame(self) -> pd.DataFrame:
        with self.report_read_errors():
            return convert_to_pandas(self._frame.collect_schema().to_frame())

    def count_rows(self) -> int:
        import polars as pl

        with self.report_read_errors():
            return self._frame.select(pl.len()).collect().item()

    def iter_blocks(self, row_count: int, max_cells: int) -> Iterator[TableBlock]:
        column_indices, first_row = range(len(self.labels)), 0
        chunk_size = max(max_cells // len(column_indices), 1)
        with self.report_read_errors():
            for batch in self._frame.collect_batches(chunk_size=chunk_size):
                yield TableBlock(convert_to_pandas(batch), column_indices, first_row)
                first_row += len(batch)

    def project_columns(self, indices: Sequence[int]) -> TableSource:
        return PolarsLazySource(self._select_columns(indices))

    def take_columns(self, indices: Sequence[int]) -> Frame:
        return cast("Frame", self._select_columns(indices))

    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        with self.report_read_errors():
            return convert_to_pandas(self._select_columns(indices).collect())

    def _select_columns(self, indices: Sequence[int]) -> pl.LazyFrame:
        import polars as pl

        return self._frame.select(pl.nth(indices))  # polars reads a name like "^a$" as a pattern


class DaskSource(TableSource):
    """Read a few partitions at a time, on whichever scheduler is active."""

    description = "The Dask DataFrame"

    def __init__(self, frame: dd.DataFrame) -> None:
        from pyarrow import ArrowException  # dask.dataframe requires pyarrow

        self._frame, self._error_type = frame.copy(), ArrowException

    @cached_property
    def empty_frame(self) -> pd.DataFrame:
        return convert_to_pandas(self._frame._meta)

    def count_rows(self) -> int:
        with self.report_read_errors():
            return len(self._frame)

    def find_client(self) -> Client | None:
        """Return the client that `compute` would use, or None for a local scheduler."""
        from dask.base import get_scheduler

        return getattr(get_scheduler(collections=[self._frame]), "__self__", None)

    def list_partitions(self) -> list[Delayed]:
        return self._frame.to_delayed()

    def iter_blocks(self, row_count: int, max_cells: int) -> Iterator[TableBlock]:
        import dask

        column_indices, first_row = range(len(self.labels)), 0
        with self.report_read_errors():
            partitions = self.list_partitions()
            partition_cells = row_count * len(column_indices) // len(partitions)
            for batch in iter_batches(np.arange(len(partitions)), partition_cells, max_cells):
                for frame in dask.compute(*(partitions[index] for index in batch)):
                    check_partition_labels(frame, self.labels)
                    yield TableBlock(frame, column_indices, first_row)
                    first_row += len(frame)
        _release_arrow_memory()

    def project_columns(self, indices: Sequence[int]) -> TableSource:
        return DaskSource(self._select_columns(indices))

    def take_columns(self, indices: Sequence[int]) -> Frame:
        return self._select_columns(indices)

    def read_columns(self, indices: Sequence[int]) -> pd.DataFrame:
        with self.report_read_errors():
            return self._select_columns(indices).compute()

    def _select_columns(self, indices: Sequence[int]) -> dd.DataFrame:
        return self._frame[list(self.empty_frame.columns[list(indices)])]


def check_partition_labels(partition: pd.DataFrame, labels: Sequence[object]) -> None:
    if list(partition.columns) != labels:
        raise InputError(
            f"{DaskSource.description} has a partition whose columns differ from its meta. "
            "Pass the correct meta to the step that produced it."
        )


def open_table_source(table: object) -> TableSource | None:
    """Return None for a table that is not read on demand, such as a pandas frame."""
    if isinstance(table, TableSource):
        return table
    if isinstance(table, str | os.PathLike):
        return ParquetSource(table)
    if nw.dependencies.is_pyarrow_table(table):
        return ArrowTableSource(table)
    if nw.dependencies.is_polars_lazyframe(table):
        return PolarsLazySource(table)
    if nw.dependencies.is_dask_dataframe(table):
        return DaskSource(table)
    return None


def get_column_labels(table: object) -> list[Hashable]:
    """Return the labels of any type of table without reading its rows, or none for a non-table."""
    if source := open_table_source(table):
        return source.labels
    shape = tuple(getattr(table, "shape", ()))
    return list(getattr(table, "columns", range(shape[1]))) if len(shape) == 2 else []


def _find_pandas_reader(path: Path) -> str | None:
    """Return the pandas function for a file whose suffix names another format than Parquet."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return _PANDAS_READER_BY_SUFFIX.get(suffix)


def _release_arrow_memory() -> None:
    """Arrow's allocator would keep the buffers of the blocks, which NumPy cannot reuse."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()


def _get_file_states(paths: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Return each file's size and modification time."""
    statuses = {path: os.stat(path) for path in paths}
    return {path: (status.st_size, status.st_mtime_ns) for path, status in statuses.items()}
