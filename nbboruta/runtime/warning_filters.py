"""Temporary warning filters for code that runs on a background thread.

`warnings.catch_warnings` restores a copy of the process-wide filter list, which would discard
every filter that the user adds in the meantime.
"""

import re
import warnings
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import cast


@contextmanager
def ignore_warnings(
    message: str = "", category: type[Warning] = Warning, module: str = ""
) -> Generator[None]:
    """Add one "ignore" filter, and remove only that filter on exit."""
    filters = cast("list[object]", warnings.filters)
    entry = ("ignore", re.compile(message, re.IGNORECASE), category, re.compile(module), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # `resetwarnings` has removed it
            filters.remove(entry)


@contextmanager
def preserve_filter_list() -> Generator[None]:
    """Reinstate the current list object on exit, with whatever was added to it.

    Libraries call `catch_warnings` while they fit. If two threads exit it in the order in which
    they entered, one thread's temporary list stays installed.
    """
    filters = warnings.filters
    try:
        yield
    finally:
        warnings.filters = filters
