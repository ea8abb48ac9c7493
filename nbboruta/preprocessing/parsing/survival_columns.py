"""Parse a survival target: a duration column and an event indicator."""

import numpy as np
import pandas as pd

from nbboruta.data.encoders import unwrap_dtype
from nbboruta.data.survival import SurvivalTarget
from nbboruta.data.text_parsing import convert_to_text
from nbboruta.errors import InputError, format_list, format_value
from nbboruta.preprocessing.parsing.columns import parse_column
from nbboruta.preprocessing.parsing.distinct_values import EXAMPLE_COUNT
from nbboruta.preprocessing.parsing.row_metadata import format_examples, format_first_invalid
from nbboruta.preprocessing.parsing.target_column import ParsedTarget, describe_target

_INDICATOR_BY_TEXT = {
    **dict.fromkeys(("1", "true", "yes", "y", "t"), 1.0),
    **dict.fromkeys(("0", "false", "no", "n", "f"), 0.0),
    "": np.nan,
}


def unpack_structured_target(target: object, event: object) -> tuple[object, object]:
    """Split scikit-survival's structured array into (duration, event). Pass others through."""
    if not isinstance(target, np.ndarray):
        return target, event
    fields = target.dtype.names or ()
    event_fields = [field for field in fields if target[field].dtype.kind == "b"]
    duration_fields = [field for field in fields if field not in event_fields]
    if len(event_fields) != 1 or len(duration_fields) != 1:
        return target, event
    if event is not None:
        raise InputError(
            f"The target already has the event field {format_value(event_fields[0])}. Remove event."
        )
    return target[duration_fields[0]], target[event_fields[0]]


def parse_survival_target(duration: pd.Series, event: pd.Series | None, task: str) -> ParsedTarget:
    if event is None:
        raise InputError(
            "Survival needs event: a column that is True where the event was observed, and False "
            "where the duration is censored."
        )
    if task not in ("auto", "survival"):
        raise InputError(
            f"With event, the task is survival; got task={task!r}. Remove task, and use a built-in "
            "model or one of scikit-survival's."
        )
    durations = _parse_durations(duration)
    indicators = _parse_event_indicators(event)
    row_indices = np.flatnonzero(~np.isnan(durations + indicators))
    is_observed = indicators[row_indices] == 1
    if not is_observed.any():
        raise InputError(
            "event must be True in at least one row that has a duration; every row is censored."
        )
    target = SurvivalTarget.from_durations(
        durations[row_indices],
        is_observed,
        name=duration.name,
        event_name=str(event.name or "event"),
    )
    return ParsedTarget(target, row_indices)


def _parse_durations(column: pd.Series) -> np.ndarray:
    subject = describe_target(column.name)
    parsed = parse_column(column)
    if parsed.values is None or parsed.kind not in ("number", "duration"):
        raise InputError(
            f"{subject} must hold durations; got {format_examples(column)}. "
            "If it holds dates, subtract the start date."
        )
    durations = np.array(parsed.values, float)
    is_invalid = (durations < 0) | np.isinf(durations)
    if is_invalid.any():
        raise InputError(
            f"{subject} must hold finite, non-negative durations; got "
            f"{format_first_invalid(durations, is_invalid)}. Replace or drop those rows."
        )
    return durations


def _parse_event_indicators(column: pd.Series) -> np.ndarray:
    """Return 1.0 for an observed event, 0.0 for a censored row and NaN for a missing value."""
    subject = "The event" if column.name is None else f"The event {format_value(column.name)}"
    requirement = f"{subject} must be binary"
    remedy = "Give True and False, or 1 and 0, where True marks an observed event."
    try:
        codes, uniques = pd.factorize(unwrap_dtype(column))
    except TypeError:
        raise InputError(f"{requirement}; got nested values. {remedy}") from None
    text = convert_to_text(pd.Series(uniques, dtype=object)).str.casefold()
    if not text.isin(list(_INDICATOR_BY_TEXT)).all():
        raise InputError(
            f"{requirement}; got {format_list(list(uniques), EXAMPLE_COUNT)}. {remedy}"
        )
    return np.append(text.map(_INDICATOR_BY_TEXT).to_numpy(float), np.nan)[codes]
