"""Encode a column as numbers, consistently across the training table and later tables."""

import re
import warnings
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import numpy as np
import pandas as pd

from nbboruta.data.storage.remote_array import collect_column
from nbboruta.data.text_parsing import (
    convert_to_text,
    fold_case,
    is_missing_text,
    normalize_clock_text,
    normalize_number_text,
    parse_local_dates,
    split_date_parts,
)
from nbboruta.errors import InputError, format_list, format_value

# A "derived" column is text or vectors, which only its extractor can encode.
ColumnKind = Literal["number", "date", "duration", "ordered", "category", "derived"]

MAX_CATEGORY_LEVELS = 255  # HistGradientBoosting's limit, which includes the pooled level
MAX_CLOSED_SET_LEVELS = 20  # a column with no more levels than this is unlikely to gain new ones
POOLED_LEVEL = "(other)"
MAX_EXACT_FLOAT_INTEGER = 2**53
INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,300}")  # longer integers overflow a float
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_NATIVE_DTYPE_KINDS = {"number": "biuf", "date": "M", "duration": "m"}  # values of `dtype.kind`
_EXAMPLE_COUNT = 3  # values quoted in a message


@dataclass(frozen=True)
class ColumnEncoder:
    kind: ColumnKind
    levels: tuple[str, ...] = ()
    has_pooled_level: bool = False  # the last level represents all rare levels
    offset: int = 0  # subtracted from large integers, whose last digits a float would lose
    is_case_insensitive: bool = False
    decimal_mark: str = ""  # of numbers stored as text
    unit: str = ""  # the unit or currency of numbers stored as text
    date_format: str = ""  # of dates that are not ISO 8601
    missing_markers: tuple[str, ...] = ()  # strings that denote a missing value
    max_unparsed_fraction: float = 0.0  # of rows, for other strings to be treated as missing

    def encode_column(self, column: pd.Series) -> np.ndarray:
        """Return numbers, with NaN for missing values and an index into `levels` for categories."""
        column = unwrap_dtype(column)
        if not self._has_native_dtype(column):
            codes, distinct = factorize_column(column)
            return np.append(self.encode_distinct_values(distinct), np.nan)[codes]
        if self.kind == "number":
            return _convert_to_numbers(column, self.offset)
        return _convert_to_seconds(column)

    def encode_distinct_values(self, values: pd.Series) -> np.ndarray:
        match self.kind:
            case "number":
                return self._parse_numbers(convert_to_text(values))
            case "date":
                return self._parse_dates(convert_to_text(values))
            case "duration":
                text = normalize_clock_text(convert_to_text(values))
                return _convert_to_seconds(pd.to_timedelta(text, errors="coerce"))
            case "derived":
                return np.zeros(len(values))
            case "ordered" | "category":
                return self._encode_levels(values)

    def encode_for_model(self, column: pd.Series) -> np.ndarray | pd.Categorical:
        """Validate `column` and encode it for LightGBM and scikit-learn's boosters."""
        column = unwrap_dtype(column)
        values = self.encode_column(column)
        if not self._has_native_dtype(column):
            self._check_unparsed_values(column, values)
        if self.kind == "category":
            codes = np.nan_to_num(values, nan=-1).astype(int)
            return pd.Categorical.from_codes(codes, pd.Index(self.levels, dtype=object))
        return values

    def _has_native_dtype(self, column: pd.Series) -> bool:
        return column.dtype.kind in _NATIVE_DTYPE_KINDS.get(self.kind, "")

    def _encode_levels(self, values: pd.Series) -> np.ndarray:
        text = convert_to_text(values)
        normalize = fold_case if self.is_case_insensitive else str
        code_by_level = {normalize(level): code for code, level in enumerate(self.levels)}
        codes = np.array(
            [
                code_by_level.get(normalize(value), np.nan) if value else np.nan
                for value in text.tolist()
            ],
            dtype=float,
        )
        unmatched = np.flatnonzero(np.isnan(codes) & (text.to_numpy() != ""))
        if len(unmatched):
            codes[unmatched] = self._match_by_numeric_value(values.iloc[unmatched])
        if self.has_pooled_level:
            codes[unmatched] = np.nan_to_num(codes[unmatched], nan=len(self.levels) - 1)
        return codes

    def _match_by_numeric_value(self, values: pd.Series) -> list[float]:
        """Return the code of the only level with each value's number, or NaN.

        A CSV reader turns the code "01234" into 1234, in the training table or in a later one.
        Where both sides kept their text, "01" and "1" are different codes.
        """
        code_by_number: dict[Decimal, float] = {}
        for code, level in enumerate(self.levels):
            if _PLAIN_NUMBER.fullmatch(level):
                is_ambiguous = Decimal(level) in code_by_number
                code_by_number[Decimal(level)] = np.nan if is_ambiguous else code
        has_integer_levels = all(
            level == POOLED_LEVEL or _CANONICAL_INTEGER.fullmatch(level) for level in self.levels
        )
        codes = []
        for value, text in zip(values, convert_to_text(values), strict=True):
            may_have_lost_format = has_integer_levels or not isinstance(value, str)
            if may_have_lost_format and _PLAIN_NUMBER.fullmatch(text):
                codes.append(code_by_number.get(Decimal(text), np.nan))
            else:
                codes.append(np.nan)
        return codes

    def _parse_numbers(self, text: pd.Series) -> np.ndarray:
        numbers = self._parse_plain_numbers(text.replace({"True": "1", "False": "0"}))
        if not self.decimal_mark:
            return numbers
        # With a unit or a decimal comma, even a value that parsed may have parsed incorrectly.
        is_formatted = np.isnan(numbers) | bool(self.unit or self.decimal_mark == ",")
        if is_formatted.any():
            normalized = normalize_number_text(text[is_formatted], self.decimal_mark, self.unit)
            numbers[is_formatted] = self._parse_plain_numbers(normalized)
        return numbers

    def _parse_plain_numbers(self, text: pd.Series) -> np.ndarray:
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(float) - float(self.offset)
        if self.offset:
            is_integer = text.str.fullmatch(INTEGER_PATTERN).to_numpy(bool)
            numbers[is_integer] = [float(int(digits) - self.offset) for digits in text[is_integer]]
        return numbers

    def _parse_dates(self, text: pd.Series) -> np.ndarray:
        if not self.date_format:
            return _parse_iso_dates(text)
        seconds = _convert_to_seconds(parse_local_dates(split_date_parts(text), self.date_format))
        is_iso = np.isnan(seconds) & text.str.match(r"\d{4}-\d\d-\d\d").to_numpy(bool)
        seconds[is_iso] = _parse_iso_dates(text[is_iso])
        return seconds

    def _check_unparsed_values(self, column: pd.Series, encoded: np.ndarray) -> None:
        """Raise if `column` has another type than at selection; warn if most levels are new."""
        has_levels = self.kind in ("category", "ordered")
        # pandas would parse a plain number as a year, or as nanoseconds.
        has_wrong_dtype = not has_levels and column.dtype.kind in "biufmM"
        is_unparsed = np.isnan(encoded) | has_wrong_dtype
        text = convert_to_text(column[is_unparsed].dropna())
        unparsed = text[~is_missing_text(text) & ~text.isin(self.missing_markers)]
        if len(unparsed) <= self.max_unparsed_fraction * len(column):
            return
        message = (
            f"The column {format_value(column.name)} held {self._describe_values()} when it was "
            f"selected, but here it holds {format_list(list(unparsed.unique()), _EXAMPLE_COUNT)}."
        )
        parsed_count = np.count_nonzero(~is_unparsed)
        if not has_levels or (parsed_count == 0 and self._is_recoded(unparsed)):
            raise InputError(f"{message} Convert it first.")
        if len(unparsed) > parsed_count:
            warnings.warn(f"{message} A level that was not seen is missing.", stacklevel=2)

    def _is_recoded(self, unseen: pd.Series) -> bool:
        """Whether `unseen` indicates a different coding of the column rather than new levels."""
        levels = pd.Series(self.levels, dtype=object)
        has_changed_type = _is_numeric_text(levels) != _is_numeric_text(unseen)
        is_closed_set = len(self.levels) <= MAX_CLOSED_SET_LEVELS
        has_many_unseen = len(unseen) >= MAX_CLOSED_SET_LEVELS and unseen.nunique() > 1
        return has_changed_type or (is_closed_set and has_many_unseen)

    def _describe_values(self) -> str:
        if self.kind in ("category", "ordered"):
            return f"the levels {format_list(self.levels, _EXAMPLE_COUNT)}"
        if self.date_format:
            return f"dates of the form {self.date_format!r}"
        description = f"{self.kind}s"
        if self.unit:
            description += f" in {format_value(self.unit)}"
        if self.decimal_mark == ",":
            description += " with a decimal comma"
        return description


def unwrap_dtype(column: pd.Series) -> pd.Series:
    """Convert sparse, remote, period and non-numeric Arrow columns to ordinary pandas dtypes."""
    column = collect_column(column)
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if not isinstance(dtype, pd.ArrowDtype):
        return column
    if hasattr(dtype.pyarrow_dtype, "index_type"):  # dictionary-encoded
        categorical = column.array.__arrow_array__().to_pandas()
        return categorical.set_axis(column.index).rename(column.name)
    if dtype.kind not in "biuf":
        return pd.Series(column.tolist(), index=column.index, name=column.name)
    return column


def factorize_column(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return a code per row and the distinct values. Unhashable values are compared as text."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
    return codes, pd.Series(distinct, dtype=object)


def _is_numeric_text(text: pd.Series) -> bool:
    return bool(pd.to_numeric(text, errors="coerce").notna().all())


def _parse_iso_dates(text: pd.Series) -> np.ndarray:
    return _convert_to_seconds(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))


def _convert_to_numbers(column: pd.Series, offset: int) -> np.ndarray:
    if offset:
        return (column.astype(object) - offset).to_numpy(float, na_value=np.nan)
    if isinstance(column.dtype, np.dtype) and column.dtype.type not in (np.half, np.longdouble):
        return np.asarray(column.values)  # no copy
    return column.to_numpy(float, na_value=np.nan)


def _convert_to_seconds(column: pd.Series) -> np.ndarray:
    """Convert durations to seconds, and timestamps to seconds since the Unix epoch."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    values = column.to_numpy()
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(1, "s")
