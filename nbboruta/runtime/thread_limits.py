"""Limits on the native thread pools. None of them raises a limit that the user has set."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

# LightGBM stores a positive `num_threads` in one variable for the whole process, so concurrent
# fits would overwrite each other's count. With 0 it reads OpenMP's limit, which is per thread.
LIGHTGBM_NUM_THREADS = 0


def get_thread_limit(user_api: str, max_threads: int) -> int:
    """Return `max_threads`, or the lowest current limit among the pools of `user_api`."""
    return min([max_threads, *(pool["num_threads"] for pool in _get_pools(user_api).info())])


def limit_threads(user_api: str, max_threads: int) -> AbstractContextManager[object]:
    """Limit the "blas" pools of the process, or the "openmp" pools of the calling thread."""
    return _get_pools(user_api).limit(limits=get_thread_limit(user_api, max_threads))


def _get_pools(user_api: str) -> ThreadpoolController:
    return _scan_libraries(len(sys.modules)).select(user_api=user_api)


@lru_cache(maxsize=1)
def _scan_libraries(module_count: int) -> ThreadpoolController:
    """A scan is slow, so it is repeated only after an import, which may load another pool."""
    return ThreadpoolController()


def limit_blas_threads(max_threads: int) -> AbstractContextManager[object]:
    return limit_threads("blas", max_threads)
