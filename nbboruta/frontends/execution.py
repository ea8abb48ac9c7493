"""Run or resume a selection with a progress display, and keep its partial result on failure."""

from __future__ import annotations  # `inspect` would fail on the TYPE_CHECKING imports

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nbboruta.errors import InputError, format_value
from nbboruta.frontends.interrupts import defer_interrupts, propagate_interrupts
from nbboruta.frontends.progress_display import ProgressDisplay
from nbboruta.methods.snapshot import RunStatus
from nbboruta.options.kinds import NumberKind
from nbboruta.results.sizing import replace_status
from nbboruta.workflows.runner import iter_selections
from nbboruta.workflows.sanity_check import run_sanity_check, start_sanity_check

if TYPE_CHECKING:
    from nbboruta.frontends.result import Result
    from nbboruta.frontends.studies import Comparison

# What `resume()` adds to a finished run: a fifth of the default `max_rounds`.
_DEFAULT_EXTRA_ROUNDS = 20


@dataclass
class _LatestCall:
    partial_result: Result | Comparison | None = None


# Process-wide because `partial_result()` is called after the exception, with no arguments.
_latest_call = _LatestCall()


def partial_result() -> Result | Comparison | None:
    """Return the completed part of the latest call if it was interrupted or failed, else None.

    This is a Result or, after `compare`, the Comparison of the methods that completed.
    """
    return _latest_call.partial_result


def set_partial_result(result: Result | Comparison | None) -> None:
    _latest_call.partial_result = result


def run_with_display(
    result: Result,
    display: ProgressDisplay,
    with_sanity_check: bool = False,
    stop: threading.Event | None = None,
    on_partial_result: Callable[[Result | None], None] = set_partial_result,
) -> Result:
    """Run from the state in `result` until the method ends or `stop` is set.

    If the run raises, `on_partial_result` has received the latest resumable state, or None.
    """
    on_partial_result(None)
    stop = stop or threading.Event()
    updates = iter_selections(result, stop)
    # A result that has a message needs another only if the method runs further rounds.
    is_check_due = with_sanity_check and not result.sanity_message
    sanity_check = start_sanity_check(result) if is_check_due else nullcontext(run_sanity_check)
    try:
        with propagate_interrupts(stop), sanity_check as finish_sanity_check:
            for result in updates:
                if result.snapshot.status is RunStatus.RUNNING:
                    display.update(result)
            if with_sanity_check and not (result.sanity_message or stop.is_set()):
                display.prerender_result(result)  # while the sanity fit may still be running
                result = replace(result, sanity_message=finish_sanity_check(result))
    except BaseException as error:
        with defer_interrupts():  # a second interrupt would leave the display on a running state
            stop.set()  # an interrupt reaches only this thread, not the workers
            resumable_result = _get_resumable_result(result, error)
            on_partial_result(resumable_result)
            display.close(resumable_result, is_interrupted=True)
        raise
    with defer_interrupts():
        on_partial_result(result)  # rendering the plots is slow enough to be interrupted
        display.close(result)
    on_partial_result(None)
    return result


def _get_resumable_result(result: Result, error: BaseException) -> Result | None:
    """Record `error` in the status. A run that failed in its first step cannot be resumed."""
    status = result.snapshot.status
    if isinstance(error, KeyboardInterrupt):
        # STOPPED results from an interrupt that was swallowed and only set the stop event.
        if status in (RunStatus.RUNNING, RunStatus.STOPPED):
            return replace_status(result, RunStatus.INTERRUPTED)
        return result
    if not result.snapshot.completed_steps:
        return None
    return replace_status(result, RunStatus.FAILED) if status is RunStatus.RUNNING else result


def extend_round_budget(result: Result, rounds: int | None) -> Result:
    """Mark `result` as running, with `rounds` additional rounds or its remaining budget."""
    settings = result.settings
    if rounds is not None and settings.method_spec.progress_unit != "round":
        raise InputError(
            f"rounds must be None because the method {settings.method!r} has no rounds; "
            f"got {format_value(rounds)}. Call resume() without arguments."
        )
    if rounds is None and result.snapshot.status is RunStatus.FINISHED:
        rounds = _DEFAULT_EXTRA_ROUNDS
    if rounds is not None:
        total_rounds = result.snapshot.completed_steps + validate_positive_integer("rounds", rounds)
        settings = replace(settings, max_rounds=total_rounds, min_rounds=total_rounds)
    return replace_status(replace(result, settings=settings), RunStatus.RUNNING)


def validate_positive_integer(name: str, value: object) -> int:
    """Return `value` as an int, or raise an InputError that names the parameter `name`."""
    kind = NumberKind(1, is_integer=True)
    try:
        return int(kind.normalize_value(value))
    except ValueError:
        raise InputError(
            f"{name} takes {kind.describe_values()}; got {format_value(value)}."
        ) from None
