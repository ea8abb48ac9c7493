"""Extract the hour, weekday, day and month of a timestamp, in its own time zone."""

import re
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from nbboruta.data.encoders import ColumnEncoder, factorize_column, unwrap_dtype
from nbboruta.data.text_parsing import convert_to_text

SECONDS_PER_HOUR, SECONDS_PER_DAY = 3600, 86400
# The first value and the number of values of each part. Monday is 0, as in pandas.
PART_RANGES = {"hour": (0, 24), "weekday": (0, 7), "day": (1, 31), "month": (1, 12)}
_CYCLE_DAYS = {"hour": 1, "weekday": 7, "day": 31, "month": 366}
_MIN_CYCLE_COUNT = 2  # with fewer, a part's distribution depends on where the rows start and end
_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday
_UTC_OFFSET = re.compile(r"(?i)\d[:.]\d\d(?: ?[ap]m)?(?:\.\d+)? ?(?:z|utc|([-+])(\d\d):?(\d\d)?)$")
_OFFSET_PREVIEW_VALUES = 100  # if none of these has a UTC offset, the column has no time zone


@dataclass(frozen=True)
class CalendarExtractor:
    encoder: ColumnEncoder  # of the kind "date", or "duration" for a time of day
    feature_names: tuple[str, ...]
    time_zone: str = ""  # the IANA name, to which later timestamps are converted

    @classmethod
    def fit(cls, column: pd.Series, encoder: ColumnEncoder) -> Self:
        if encoder.kind == "duration":
            return cls(encoder, ("hour",))
        time_zone = getattr(unwrap_dtype(column).dtype, "tz", None)
        name = time_zone.key if isinstance(time_zone, ZoneInfo) else ""
        return cls(encoder, tuple(PART_RANGES), name or "")

    def transform(self, column: pd.Series, seconds: np.ndarray | None = None) -> np.ndarray:
        """Return shape (rows, parts), with NaN where missing. `seconds` is the encoded column."""
        if seconds is None:
            seconds = np.asarray(self.encoder.encode_for_model(column))
        is_missing = ~np.isfinite(seconds)
        local_seconds = np.floor(np.where(is_missing, 0, seconds)).astype(np.int64)
        if self.encoder.kind == "date":
            local_seconds += self._compute_utc_offsets(unwrap_dtype(column), local_seconds)
        parts = np.empty((len(seconds), len(self.feature_names)), dtype=np.float32, order="F")
        for index, name in enumerate(self.feature_names):
            parts[:, index] = _compute_part(local_seconds, name)
        parts[is_missing] = np.nan
        return parts

    def select_features(self, indices: np.ndarray) -> Self:
        return replace(self, feature_names=tuple(self.feature_names[index] for index in indices))

    def find_undersampled_parts(self, column: pd.Series) -> set[str]:
        """Return the parts whose cycle is too long for the time span of `column`."""
        if self.encoder.kind == "duration":
            return set()
        seconds = pd.Series(self.encoder.encode_column(column))
        day_count = (seconds.max() - seconds.min()) / SECONDS_PER_DAY
        return {
            name for name in self.feature_names if day_count < _MIN_CYCLE_COUNT * _CYCLE_DAYS[name]
        }

    def _compute_utc_offsets(self, column: pd.Series, utc_seconds: np.ndarray) -> np.ndarray | int:
        """Return local time minus UTC in seconds. A timestamp without a zone is already local."""
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            return _compute_zone_offsets(utc_seconds, self.time_zone or column.dtype.tz)
        if column.dtype.kind == "M":
            return 0
        preview = convert_to_text(column.dropna().head(_OFFSET_PREVIEW_VALUES))
        if not any(map(_UTC_OFFSET.search, preview)):
            return 0
        if self.time_zone:
            return _compute_zone_offsets(utc_seconds, self.time_zone)
        codes, distinct = factorize_column(column)
        return np.array([*map(_parse_utc_offset, convert_to_text(distinct)), 0])[codes]


def _compute_zone_offsets(utc_seconds: np.ndarray, time_zone: str | tzinfo) -> np.ndarray:
    utc_times = pd.DatetimeIndex(utc_seconds.astype("M8[s]"), tz="UTC")
    local_times = utc_times.tz_convert(time_zone).tz_localize(None)
    return local_times.to_numpy().astype(np.int64) - utc_seconds


def _parse_utc_offset(text: str) -> int:
    match = _UTC_OFFSET.search(text)
    if match is None or match[1] is None:
        return 0
    sign, hours, minutes = match.groups("0")
    return int(f"{sign}1") * (int(hours) * SECONDS_PER_HOUR + int(minutes) * 60)


def _compute_part(local_seconds: np.ndarray, name: str) -> np.ndarray:
    if name == "hour":
        return local_seconds % SECONDS_PER_DAY // SECONDS_PER_HOUR
    days = local_seconds // SECONDS_PER_DAY
    first_value, value_count = PART_RANGES[name]
    if name == "weekday":
        return (days + _EPOCH_WEEKDAY) % value_count
    months = days.astype("M8[D]").astype("M8[M]")
    if name == "month":
        return months.astype(np.int64) % value_count + first_value
    return days - months.astype("M8[D]").astype(np.int64) + first_value
