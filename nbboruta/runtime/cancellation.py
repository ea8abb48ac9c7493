"""Cooperative cancellation of a run."""

from typing import Protocol


class CancellationToken(Protocol):
    """A `threading.Event`, or any object with its `is_set` method."""

    def is_set(self) -> bool: ...


class RunCancelledError(Exception):
    """The run was cancelled, and its current step is discarded."""


def raise_if_cancelled(stop: CancellationToken | None) -> None:
    if stop is not None and stop.is_set():
        raise RunCancelledError
