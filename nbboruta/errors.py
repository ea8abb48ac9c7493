"""User-facing exceptions, and the formatting helpers for their messages and for diagnostics."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """The data or the options are invalid. The message names the cause and the remedy."""


class ColumnError(InputError):
    """Raised where columns have only indices. A caller replaces `{}` with their labels."""

    def __init__(self, message: str, column_indices: Sequence[int]) -> None:
        super().__init__(message)
        self.column_indices = column_indices


def truncate_text(text: str, max_length: int = 60) -> str:
    """Return one line of at most `max_length` characters.

    The middle is elided, because long names can differ at either end.
    """
    line = " ".join(text.splitlines())
    if len(line) <= max_length:
        return line
    tail_length = max_length // 3
    head_length = max_length - tail_length - 1
    return f"{line[:head_length]}…{line[-tail_length:]}"


def format_value(value: object) -> str:
    """Return a truncated repr, showing a NumPy scalar as the equivalent Python value."""
    to_python_scalar = getattr(value, "item", None)
    if getattr(value, "shape", None) == () and callable(to_python_scalar):
        value = to_python_scalar()
    return truncate_text(repr(value))


def format_list(values: Sequence[object], max_items: int = 5) -> str:
    """Return `'a', 'b' and 'c'`, with a count in place of the values beyond `max_items`."""
    items = [format_value(value) for value in values[:max_items]]
    if len(values) > max_items:
        items.append(f"{len(values) - max_items:,} more")
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggest_close_match(name: object, candidates: Iterable[object]) -> str:
    """Return " Did you mean ...?" to append to a message, or "" if no candidate is similar."""
    candidate_by_key = {str(candidate).strip().casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(str(name).strip().casefold(), candidate_by_key, n=1)
    return f" Did you mean {format_value(candidate_by_key[matches[0]])}?" if matches else ""
