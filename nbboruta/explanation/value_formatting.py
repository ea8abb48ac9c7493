"""Format encoded values in the user's units. A `step` is the smallest difference to resolve."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from nbboruta.data.encoders import ColumnEncoder
from nbboruta.errors import format_value, truncate_text
from nbboruta.formatting import compute_decimal_places, format_rounded_number

_SECONDS_PER_DAY = 86400
# In seconds, longest first. The calendar units are NumPy's: month, day, minute and second.
_DURATION_UNITS = {"days": _SECONDS_PER_DAY, "hours": 3600, "minutes": 60, "seconds": 1}
_CALENDAR_UNITS = {"M": 31 * _SECONDS_PER_DAY, "D": _SECONDS_PER_DAY, "m": 60, "s": 1}
_MAX_STEPS_PER_UNIT = 10  # a duration has at most one decimal place
# Percentages and ratios read better with fewer digits than other values.
_PERCENT_STEP_FACTOR, _RATIO_STEP_FACTOR = 8, 3


@dataclass(frozen=True)
class ValueFormatter:
    """Formats the values of one column."""

    encoder: ColumnEncoder
    is_boolean: bool = False

    def round_value(self, value: float, step: float) -> float:
        """Return the encoded value that `format_value` displays for `value`."""
        if self.encoder.kind == "ordered":
            return value
        if self.encoder.kind == "date":
            return float(_truncate_timestamp(value, step).astype("M8[s]").astype(int))
        unit_size = 1
        if self.encoder.kind == "duration":
            unit_size = _DURATION_UNITS[_choose_duration_unit(step)]
        return round(value / unit_size, compute_decimal_places(step / unit_size)) * unit_size

    def format_value(self, value: float, step: float = 0) -> str:
        """Format `value`, without rounding if `step` is 0."""
        if not math.isfinite(value):
            return str(value)
        if self.is_boolean:
            return str(bool(value))
        if self.encoder.kind in ("category", "ordered"):
            return format_value(self.encoder.levels[round(value)])
        if self.encoder.kind == "date":
            return _format_timestamp(value, step)
        if self.encoder.offset:
            return f"{self.encoder.offset + round(value):,}"
        return self.format_difference(value, step)

    def format_difference(self, difference: float, step: float) -> str:
        if self.encoder.kind in ("date", "duration"):
            return _format_duration(difference, step)
        return f"{format_rounded_number(difference, step)} {self.encoder.unit}".rstrip()


def format_label(label: Hashable) -> str:
    """Format a column label for a sentence, with "column" before one that is not text."""
    if isinstance(label, str) and label.strip():
        return truncate_text(label)
    return f"column {format_value(label)}"


def format_percent(fraction: float, step: float) -> str:
    """Format a fraction as a percentage, to whole percentage points or finer."""
    percent_step = min(100 * _PERCENT_STEP_FACTOR * step, 1)
    return f"{format_rounded_number(100 * fraction, percent_step)}%"


def format_ratio(ratio: float, step: float) -> str:
    return f"{format_rounded_number(ratio, _RATIO_STEP_FACTOR * step)}\N{MULTIPLICATION SIGN}"


def _format_duration(seconds: float, step: float) -> str:
    unit = _choose_duration_unit(step or abs(seconds) / _MAX_STEPS_PER_UNIT)
    number = format_rounded_number(seconds / _DURATION_UNITS[unit], step / _DURATION_UNITS[unit])
    return f"{number} {unit.removesuffix('s') if number == '1' else unit}"


def _format_timestamp(seconds: float, step: float) -> str:
    if not step:
        step = _SECONDS_PER_DAY if seconds % _SECONDS_PER_DAY == 0 else 1
    timestamp = _truncate_timestamp(seconds, step)
    display_dtype = np.result_type(timestamp, "M8[D]")  # a month is shown as its first day
    return str(timestamp.astype(display_dtype)).replace("T", " ")


def _choose_duration_unit(step: float) -> str:
    units = (unit for unit, size in _DURATION_UNITS.items() if _MAX_STEPS_PER_UNIT * step >= size)
    return next(units, "seconds")


def _truncate_timestamp(seconds: float, step: float) -> np.datetime64:
    unit = next((unit for unit, size in _CALENDAR_UNITS.items() if step >= size), "s")
    return np.datetime64(math.floor(seconds), "s").astype(f"M8[{unit}]")
