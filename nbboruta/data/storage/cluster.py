"""Numeric columns that stay on a Dask cluster, and the tasks that read them.

Every input of a task is another task or is part of the graph, and nothing is scattered. So the
scheduler can recompute whatever a lost worker held.
"""

import gc
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike

from nbboruta.data.storage.spill_file import release_pages
from nbboruta.errors import InputError
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.warning_filters import ignore_warnings

if TYPE_CHECKING:
    from distributed import Client, Future

type Rows = np.ndarray | slice

MAX_SAMPLE_CELLS = 2**25  # 134 MB of float32, in the calling process
_LARGE_PAYLOAD_BYTES = 2**22  # the tasks then take far longer than a garbage collection
_POLL_SECONDS = 0.2  # between two checks of the cancellation token


class ColumnBlock(NamedTuple):
    """Whole columns, on a worker. `checksum` identifies the execution of the query."""

    columns: list[np.ndarray]
    checksum: int
    summaries: dict[int, object] | None = None  # by key, from `transform_columns`


def submit_tasks(
    client: Client,
    task_name: str,
    function: Callable[..., object],
    task_arguments: Iterable[Sequence[object]],
) -> list[Future]:
    """Start `function(*arguments)` for each task. The data in `function` is sent only once.

    `task_name` labels the tasks in Dask's dashboard, and groups them for its duration estimates.
    """
    import cloudpickle

    with ignore_warnings("Sending large graph"):  # its remedy, to scatter, cannot be recomputed
        # Unlike `bytes`, an array is not copied each time that Dask serializes the task.
        pickled = np.frombuffer(cloudpickle.dumps(function), np.uint8)
        if pickled.nbytes > _LARGE_PAYLOAD_BYTES:
            # A scheduler in this process leaves finished tasks in reference cycles, and automatic
            # collection counts objects, not bytes. Earlier payloads would accumulate.
            gc.collect()
        payload = client.submit(np.asarray, pickled, key=_create_key("send"))
        return [
            client.submit(_call_pickled, payload, *arguments, key=_create_key(task_name))
            for arguments in task_arguments
        ]


def wait_for_result[Result](future: Future[Result], stop: CancellationToken | None) -> Result:
    from distributed import wait

    raise_if_cancelled(stop)
    while stop is not None and not future.done():
        with suppress(TimeoutError), future.client.as_current():
            wait(future, _POLL_SECONDS)
        raise_if_cancelled(stop)
    return future.result()


class RemoteTable:
    """Futures of `ColumnBlock`s. `locations` has the block and the offset of each column.

    A result outlives a `with Client()` block, after which `read_locally` supplies the columns.
    """

    def __init__(
        self,
        client: Client,
        blocks: Sequence[Future[ColumnBlock]],
        locations: dict[int, tuple[int, int]],
        checksum: int,
        read_locally: Callable[[], dict[int, np.ndarray]],
    ) -> None:
        self.client = client
        self._blocks, self._locations, self._checksum = blocks, locations, checksum
        self._read_locally = read_locally
        self._previous_rows = np.empty(0, dtype=int)
        self._sample: tuple[np.ndarray, dict[int, np.ndarray]] | None = None

    @property
    def is_connected(self) -> bool:
        return self.client.status == "running" and not self._blocks[0].cancelled()

    def read_columns(self, keys: Sequence[int], rows: Rows) -> dict[int, np.ndarray]:
        """A second request for the same few rows fetches them for all columns, as a loop needs."""
        if not self.is_connected:
            return {key: _copy_rows(self._local_columns[key], rows) for key in keys}
        if isinstance(rows, slice) or len(rows) * len(self._locations) > MAX_SAMPLE_CELLS:
            return self._fetch_columns(keys, rows)
        sample = self._sample
        if sample is None or not np.array_equal(rows, sample[0]):
            previous_rows, self._previous_rows = self._previous_rows, rows.copy()
            if not np.array_equal(rows, previous_rows):
                return self._fetch_columns(keys, rows)
            sample = self._sample = previous_rows, self._fetch_columns(list(self._locations), rows)
        return {key: sample[1][key].copy() for key in keys}

    def map_blocks[Result](
        self,
        task_name: str,
        function: Callable[[dict[int, np.ndarray]], Result],
        keys: Sequence[int],
    ) -> list[tuple[list[int], Future[Result]]]:
        """Call `function` on the columns `keys` of each block, on a worker that holds it."""
        offsets_by_block: dict[int, dict[int, int]] = defaultdict(dict)
        for key in keys:
            block_index, offset = self._locations[key]
            offsets_by_block[block_index][key] = offset
        futures = submit_tasks(
            self.client,
            task_name,
            partial(_apply_to_block, function, self._checksum),
            (
                (self._blocks[block_index], np.array(list(offsets.items())))
                for block_index, offsets in offsets_by_block.items()
            ),
        )
        return list(zip(map(list, offsets_by_block.values()), futures, strict=True))

    def transform_columns[Summary](
        self,
        task_name: str,
        function: Callable[[np.ndarray], tuple[np.ndarray, Summary]],
        keys: Sequence[int],
        stop: CancellationToken | None,
    ) -> tuple[RemoteTable, dict[int, Summary]]:
        """`function` returns a new column, which stays on the cluster, and a summary of it."""
        results = self.map_blocks(
            task_name, partial(_transform_block, function, self._checksum), keys
        )
        locations = {
            key: (block_index, offset)
            for block_index, (block_keys, _) in enumerate(results)
            for offset, key in enumerate(block_keys)
        }

        def transform_locally() -> dict[int, np.ndarray]:
            return {key: function(self.read_columns([key], slice(None))[key])[0] for key in keys}

        blocks = [future for _, future in results]
        summaries: dict[int, Summary] = {}
        for future in submit_tasks(self.client, "fetch", attrgetter("summaries"), zip(blocks)):
            summaries |= wait_for_result(future, stop)
        table = RemoteTable(self.client, blocks, locations, self._checksum, transform_locally)
        return table, summaries

    @cached_property
    def _local_columns(self) -> dict[int, np.ndarray]:
        return self._read_locally()

    def _fetch_columns(self, keys: Sequence[int], rows: Rows) -> dict[int, np.ndarray]:
        futures = [
            future for _, future in self.map_blocks("fetch", partial(_take_rows, rows), keys)
        ]
        return {key: values for part in self.client.gather(futures) for key, values in part.items()}


@dataclass(frozen=True, eq=False, slots=True)
class RemoteColumn:
    """The first `row_count` rows of the column `key` of `table`."""

    table: RemoteTable
    key: int
    dtype: np.dtype
    row_count: int

    def truncate_rows(self, row_count: int) -> RemoteColumn:
        return replace(self, row_count=row_count)

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, rows: Rows) -> np.ndarray:
        [values] = read_remote_columns([self], rows)
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[object, ...]:
        return np.asarray, (self[:],)  # the cluster may not exist where a pickle is loaded


def read_remote_columns(columns: Sequence[RemoteColumn], rows: Rows) -> Iterator[np.ndarray]:
    """Yield `rows` of each of `columns`, which belong to one table, after one round trip."""
    table, row_count = columns[0].table, len(columns[0])
    keys = [column.key for column in columns]
    # With few columns, a long array of indices is larger than the values that it selects.
    is_sample = isinstance(rows, np.ndarray) and rows.dtype.kind in "iu" and rows.ndim == 1
    if is_sample and len(rows) < row_count:
        values = table.read_columns(keys, rows)
        return (values[key] for key in keys)
    values = table.read_columns(keys, slice(row_count))
    return (values[key][rows] for key in keys)


def build_recomputation_error() -> InputError:
    return InputError(
        "The Dask DataFrame returned other rows, or another row order, when it was computed again. "
        "Write it to Parquet first, and do not change its files while the result is in use."
    )


def _create_key(task_name: str) -> str:
    return f"{task_name}-{uuid4().hex}"


def _call_pickled(payload: np.ndarray, *arguments: object) -> object:
    return pickle.loads(payload.data)(*arguments)


def _apply_to_block[Result](
    function: Callable[[dict[int, np.ndarray]], Result],
    expected_checksum: int,
    block: ColumnBlock,
    keys_and_offsets: np.ndarray,
) -> Result:
    if block.checksum != expected_checksum:
        raise build_recomputation_error()
    return function({key: block.columns[offset] for key, offset in keys_and_offsets.tolist()})


def _transform_block(
    function: Callable[[np.ndarray], tuple[np.ndarray, object]],
    checksum: int,
    columns: dict[int, np.ndarray],
) -> ColumnBlock:
    results, summaries = zip(*map(function, columns.values()), strict=True)
    return ColumnBlock(list(results), checksum, dict(zip(columns, summaries, strict=True)))


def _take_rows(rows: Rows, columns: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
    return {key: values[rows] for key, values in columns.items()}


def _copy_rows(column: np.ndarray, rows: Rows) -> np.ndarray:
    values = np.array(column[rows])
    release_pages(column)
    return values
