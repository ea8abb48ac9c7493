"""Run fits in parallel: on threads, or on the joblib backend that the user has set."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from nbboruta.models.factory import is_parallel_forest
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.thread_limits import get_thread_limit, limit_blas_threads, limit_threads
from nbboruta.runtime.warning_filters import ignore_warnings, preserve_filter_list

# A small forest leaves a core idle while Python sets up each tree, so two fits can overlap.
_SMALL_FOREST_MAX_ROWS = 5000
_SMALL_FOREST_WORKER_COUNT = 2
_MAX_THREAD_WORKERS = 8  # bounds memory: each fit holds its own copy of the columns
# scikit-learn's warnings about the constant placeholders for excluded columns
_CONSTANT_COLUMN_WARNINGS = (
    r"(?s)Features? .* constant|Variables are collinear|invalid value .* divide"
)

type Task[Shared, Item, Result] = Callable[[Shared, Item, int, CancellationToken | None], Result]


class WorkerPool[Shared, Item, Result]:
    """Calls `task(shared, item, thread_count, stop)` for each item. `shared` is sent only once."""

    def __init__(
        self,
        task: Task[Shared, Item, Result],
        shared: Shared,
        options: Options,
        row_count: float = math.inf,
        requires_threads: bool = False,
    ) -> None:
        requirement = "sharedmem" if requires_threads else None
        backend, _ = get_active_backend(prefer="threads", require=requirement)
        self._task = task
        self._shared = shared
        self._core_count = options.n_jobs
        self._has_shared_memory = getattr(backend, "supports_sharedmem", False)
        self._dask_client = getattr(backend, "client", None)
        if self._has_shared_memory:
            self.n_workers = _count_thread_workers(options, row_count)
        elif self._dask_client is not None:
            self.n_workers = effective_n_jobs(-1)
        else:
            self.n_workers = options.n_jobs
        self._shared_reference = self._scatter_shared()

    def map(self, items: Sequence[Item], stop: CancellationToken | None) -> Iterator[Result]:
        """Yield the results in order. A task's exception is raised after the results before it."""
        raise_if_cancelled(stop)
        try:
            outcomes = self._run_tasks(items, stop)
        except CancelledError:
            # Dask evicts replicas, so a lost worker may have held the last copy of `shared`.
            self._shared_reference = self._scatter_shared()
            outcomes = self._run_tasks(items, stop)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome

    def _scatter_shared(self) -> object:
        """Return `shared`, or its future on a Dask cluster."""
        if self._dask_client is None:
            return self._shared
        return self._dask_client.scatter([self._shared], broadcast=True, hash=False)[0]

    def _run_tasks(
        self, items: Sequence[Item], stop: CancellationToken | None
    ) -> list[Result | Exception]:
        concurrency = min(self.n_workers, len(items))
        if self._has_shared_memory:
            job_count, thread_count = concurrency, max(1, self._core_count // concurrency)
        else:  # the cancellation token cannot cross processes
            job_count, thread_count, stop = self.n_workers, 1, None
        # scikit-learn's configuration and OpenMP's limit are per thread, so each task sets them.
        openmp_limit = get_thread_limit("openmp", thread_count)
        run_task = partial(_run_task, get_config(), openmp_limit, self._task)
        arguments = [(self._shared_reference, item, thread_count, stop) for item in items]
        with (
            limit_blas_threads(thread_count),
            ignore_warnings(_CONSTANT_COLUMN_WARNINGS, module="sklearn"),
            preserve_filter_list() if concurrency > 1 else nullcontext(),
        ):
            if self._has_shared_memory:
                return _run_on_threads([partial(run_task, *args) for args in arguments], job_count)
            calls = [delayed(run_task)(*args) for args in arguments]
            return Parallel(job_count, prefer="threads", batch_size=1)(calls)


def _run_on_threads[Result](calls: list[Callable[[], Result]], job_count: int) -> list[Result]:
    """Follow joblib's thread backend, which itself polls for results only every 10 ms."""
    backend, _ = get_active_backend(prefer="threads")
    worker_count = backend.effective_n_jobs(job_count)
    if worker_count == 1:
        return [call() for call in calls]

    def run_call(call: Callable[[], Result]) -> Result:
        # A backend owns one thread pool, and terminates it after use, so calls must not share it.
        nested_backend, nested_job_count = backend.get_nested_backend()
        with parallel_config(backend=nested_backend, n_jobs=nested_job_count):
            return call()

    executor = ThreadPoolExecutor(worker_count)
    try:
        return list(executor.map(run_call, calls))
    finally:
        executor.shutdown(wait=False, cancel_futures=True)  # an interrupt must not wait for a fit


def _count_thread_workers(options: Options, row_count: float) -> int:
    if not is_parallel_forest(options):
        return min(options.n_jobs, _MAX_THREAD_WORKERS)
    if row_count <= _SMALL_FOREST_MAX_ROWS:
        return min(options.n_jobs, _SMALL_FOREST_WORKER_COUNT)
    return 1  # one large forest saturates the cores and the memory


def _run_task[Shared, Item, Result](
    sklearn_config: Mapping[str, object],
    openmp_limit: int,
    task: Task[Shared, Item, Result],
    shared: Any,  # a `Shared`, or its Dask future
    item: Item,
    thread_count: int,
    stop: CancellationToken | None,
) -> Result | Exception:
    # On a single-threaded cluster joblib runs tasks in the caller, where futures are not resolved.
    if type(shared).__name__ == "Future":
        shared = shared.result()
    try:
        with limit_threads("openmp", openmp_limit), config_context(**sklearn_config):
            return task(shared, item, thread_count, stop)
    except Exception as error:
        return error
