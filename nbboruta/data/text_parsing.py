"""Normalize locale-formatted numbers, dates and labels into text that pandas can parse."""

import re
import unicodedata

import numpy as np
import pandas as pd
from pandas.api import types

_MISSING_MARKERS = frozenset().union(
    ("", "?", "-", "--", "\u2013", "\u2014", "."),
    ("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "missing", "unknown"),
    ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),  # spreadsheet errors
)
_ASCII_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")

CURRENCY_PATTERN = (
    r"[A-Z]{0,3}[$¢-¥\u20a0-\u20bf฿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|[SND][EOK]K"
    r"|PLN|ZAR|Rs\.?|Rp|kr\.?"
)
# For example "<= -$1,234.5e3", "(12,50 EUR)", "3+" and "70 km/h".
_FORMATTED_NUMBER = re.compile(
    rf"(?P<comparator>[<>≤≥]=?)? ?(?P<sign>[-+(])? ?(?P<before>{CURRENCY_PATTERN}|%)? ?"
    r"(?P<inner_sign>[-(])?(?P<digits>[.,]?[0-9]+(?:[.,' ][0-9]+)*\.?)"
    r"(?P<exponent>[eE][-+]?[0-9]+)?(?P<plus>\+)? ?"
    rf"(?P<after>{CURRENCY_PATTERN}|[%‰°]|(?:[°/]?[^\W\d_]+[23]?\.?[/ ]?){{1,3}}+)?"
    r"(?P<trailing_sign>[-)])?"
)
# G is a placeholder for the thousands separators, and D for the decimal mark.
_DIGITS_TEMPLATE = r"(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:G[0-9]{2,3})*G[0-9]{3})(?:D[0-9]*)?|D[0-9]+)"
_DIGITS_BY_DECIMAL_MARK = {
    ".": _DIGITS_TEMPLATE.replace("G", "[,' ]").replace("D", r"\."),
    ",": _DIGITS_TEMPLATE.replace("G", "[.' ]").replace("D", ","),
}
# Units that a bare number cannot be assumed to share: "70" and "70 kg" are comparable, but
# "1.2k" has another scale than "950", and "12a" is a code.
_EXPLICIT_ONLY_UNIT = re.compile(r"[%‰a-z]|bn|mn|mio|[bm]illion|thousand")
_MAX_UNIT_SYMBOL_LENGTH = 2  # the "s" of a symbol such as "ms" is not a plural

_MONTH = (
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|ust|tember|ober|ember|e|y|t)?"
)
# A time with periods, such as 11.35, must follow a date: "Mon 25.04.21" has no time.
_TIME_OF_DAY = (
    r"(?:\d\d?:\d\d(?::\d\d(?:\.\d+)?)?|(?:(?<=\d[ t])|(?<=\d, ))\d\d?\.\d\d(?:\.\d\d)?)"
    r"(?: ?[ap]m)?(?: ?(?:z|utc|[-+]\d\d:?\d\d))?"
)
# A time without a date, such as "9:05", "21:05:30" or "9:05 PM".
CLOCK_PATTERN = re.compile(r"(?i)([01]?\d|2[0-3]):([0-5]\d)(:[0-5]\d(?:\.\d+)?)?\s?([ap]m)?")
_HOURS_PER_HALF_DAY = 12
DAY_FIRST_TO_MONTH_FIRST = {"%d %m %Y": "%m %d %Y", "%d %m %y": "%m %d %y"}
DATE_FORMATS = (
    *DAY_FIRST_TO_MONTH_FIRST,
    *DAY_FIRST_TO_MONTH_FIRST.values(),
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y", "%b %Y", "%m %Y"),
)
LOCAL_DATE_PATTERN = (
    r"(?i)(?:[a-z]+,? )?(?:\d\d?[-/. ] ?\d\d?[-/. ] ?\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    r"|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d{4}"
    rf"|(?:\d+[a-z]{{0,2}}[-/. ]*)?{_MONTH}[-/., ]*(?:\d\d?[a-z]{{0,2}}[-/, ]+)?\d{{2,4}})"
    rf"(?:[ t,]+{_TIME_OF_DAY})?"
)
_DATE_SUBSTITUTIONS = (
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", ""),  # weekdays and ordinals
    (_MONTH, r" \1 "),
    (r"[-/., ]+", " "),
)


def convert_to_text(values: pd.Series) -> pd.Series:
    """Return stripped strings, so that 1, 1.0 and " 1" are the same level in every frame."""
    return pd.Series([_format_scalar(value) for value in values.tolist()], dtype=object)


def _format_scalar(value: object) -> str:
    if type(value) is str:
        return value.strip()
    if isinstance(value, pd.Period):
        return str(value.to_timestamp())
    if types.is_float(value) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def is_missing_marker(text: str) -> bool:
    return text.lower() in _MISSING_MARKERS


def is_missing_text(text: pd.Series) -> np.ndarray:
    return np.fromiter(map(is_missing_marker, text.tolist()), bool, len(text))


def normalize_typography(text: str) -> str:
    """Apply NFKC, replace curly quotes and dashes with ASCII, and collapse whitespace."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_ASCII_PUNCTUATION)
    return " ".join(text.split())


def fold_case(text: str) -> str:
    """Return a comparison key that ignores case, typography and a trailing period."""
    return normalize_typography(text).casefold().removesuffix(".") or text


def match_formatted_number(text: str) -> re.Match[str] | None:
    return _FORMATTED_NUMBER.fullmatch(normalize_typography(text))


def split_number_parts(text: pd.Series) -> pd.DataFrame:
    """Return the groups of `_FORMATTED_NUMBER`, `unit`, `is_negative` and `is_limit` per value.

    All groups are empty for a value that is not a number.
    """
    matches = map(match_formatted_number, text)
    empty_groups = ("",) * _FORMATTED_NUMBER.groups
    parts = pd.DataFrame(
        [match.groups("") if match else empty_groups for match in matches],
        columns=list(_FORMATTED_NUMBER.groupindex),
        dtype=object,
    )
    units = parts.before + parts.after
    normalized_units = {unit: _normalize_unit(unit) for unit in units.unique()}
    return parts.assign(
        unit=units.map(normalized_units).astype(object),
        is_negative=parts.sign.isin(["-", "("]) | (parts.inner_sign + parts.trailing_sign != ""),
        is_limit=parts.comparator + parts.plus != "",
    )


def _normalize_unit(unit: str) -> str:
    unit = fold_case(unit)
    return unit.removesuffix("s") if len(unit) > _MAX_UNIT_SYMBOL_LENGTH else unit


def has_decimal_mark_format(parts: pd.DataFrame, decimal_mark: str) -> np.ndarray:
    """Per value: whether its digits are valid with `decimal_mark` and thousands separators."""
    return parts.digits.str.fullmatch(_DIGITS_BY_DECIMAL_MARK[decimal_mark]).to_numpy(bool)


def has_compatible_unit(parts: pd.DataFrame, unit: str) -> np.ndarray:
    """Per value: whether it has `unit`, or has none and can be assumed to be in `unit`."""
    is_unit_optional = not _EXPLICIT_ONLY_UNIT.fullmatch(unit)
    is_zero = parts.digits.str.strip("0.,") == ""
    has_implied_unit = (parts.unit == "") & (is_zero | is_unit_optional)
    return ((parts.unit == unit) | has_implied_unit).to_numpy()


def normalize_number_text(text: pd.Series, decimal_mark: str, unit: str) -> pd.Series:
    """Return Python float literals, or "" for values with another decimal mark or unit."""
    parts = split_number_parts(text)
    separator_table = str.maketrans(dict.fromkeys(".,' ") | {decimal_mark: "."})
    signs = parts.is_negative.map({True: "-", False: ""}).astype(object)
    literals = signs + parts.digits.str.translate(separator_table) + parts.exponent
    is_valid = has_decimal_mark_format(parts, decimal_mark) & has_compatible_unit(parts, unit)
    return literals.where(is_valid, "")


def normalize_clock_text(text: pd.Series) -> pd.Series:
    """Rewrite each match of `CLOCK_PATTERN` as H:MM:SS, which pandas parses as a duration."""
    return pd.Series([_normalize_clock(value) for value in text], text.index, dtype=object)


def _normalize_clock(text: str) -> str:
    match = CLOCK_PATTERN.fullmatch(text)
    if match is None:
        return text
    hour, minutes, seconds, half_day = int(match[1]), match[2], match[3] or ":00", match[4]
    if half_day:
        hour = hour % _HOURS_PER_HALF_DAY + _HOURS_PER_HALF_DAY * (half_day.lower() == "pm")
    return f"{hour}:{minutes}{seconds}"


def split_date_parts(text: pd.Series) -> pd.DataFrame:
    """Return each value's date as `day`, normalized for `DATE_FORMATS`, and its time as `clock`."""
    lowercase = pd.Series([normalize_typography(value).lower() for value in text], dtype=object)
    parts = lowercase.str.extract(rf"^(?P<day>.*?)(?:[ t,]+(?P<clock>{_TIME_OF_DAY}))?$")
    codes, dates = pd.factorize(parts.day)
    for pattern, replacement in _DATE_SUBSTITUTIONS:
        dates = dates.str.replace(pattern, replacement, regex=True)
    return parts.assign(day=dates.str.strip()[codes])


def parse_local_dates(parts: pd.DataFrame, date_format: str) -> pd.Series:
    """Parse the output of `split_date_parts`, with NaT where `date_format` does not match."""
    dates = pd.to_datetime(parts.day, format=date_format, errors="coerce")
    codes, times = pd.factorize(parts.clock)
    if not len(times):
        return dates
    times = times.where(times.str.match(r"\d+:"), times.str.replace(".", ":"))
    epoch_timestamps = pd.to_datetime(
        "1970-01-01 " + times.str.upper(), format="mixed", utc=True, errors="coerce"
    )
    since_midnight = (epoch_timestamps - pd.Timestamp(0, tz="UTC")).as_unit("us")
    return dates + since_midnight.take(codes).where(codes >= 0, pd.Timedelta(0))
