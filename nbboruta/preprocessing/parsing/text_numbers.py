"""Infer the decimal mark and unit of numbers that are stored as text."""

import numpy as np
import pandas as pd

from nbboruta.data.encoders import MAX_CLOSED_SET_LEVELS, ColumnEncoder
from nbboruta.data.text_parsing import (
    CURRENCY_PATTERN,
    has_compatible_unit,
    has_decimal_mark_format,
    match_formatted_number,
    normalize_number_text,
    split_number_parts,
)
from nbboruta.errors import format_list, format_value
from nbboruta.preprocessing.parsing.distinct_values import (
    EXAMPLE_COUNT,
    DistinctValues,
    ParsedColumn,
)
from nbboruta.preprocessing.parsing.text_conversion import (
    MAX_RATING_LEVELS,
    MAX_TYPO_FRACTION,
    TextSample,
    convert_text,
)

_CODE_SUFFIX_PATTERN = r"[a-z]?|st|nd|rd|th"  # as in the seat 12A or the ordinal 2nd
_IP_ADDRESS_PATTERN = r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){4}"
_MIN_MATCH_FRACTION = 0.8  # lower than for dates: markers such as "LOW" are common in measurements
_MAX_UNIT_COUNT = 5  # more distinct suffixes are parts of codes
_MIN_FORMAT_COUNT = 3  # fewer values with a point, or without one, may be coincidence
_UNIT_PRICE_LENGTH = len("1.999")  # a price this short may have three decimals, as fuel does


def parse_number_text(distinct: DistinctValues, sample: TextSample) -> ParsedColumn | None:
    """Parse numbers such as "1.234,50 €". The column is skipped if it mixes units."""
    may_be_number = sample.match_values(match_formatted_number)
    if sample.compute_match_fraction(may_be_number) < _MIN_MATCH_FRACTION:
        return None
    if _has_numeric_codes(sample.text):
        return None
    parts = split_number_parts(sample.text)
    matches_by_mark = {mark: has_decimal_mark_format(parts, mark) for mark in ".,"}
    is_number = matches_by_mark["."] | matches_by_mark[","]
    if sample.compute_match_fraction(is_number) < _MIN_MATCH_FRACTION:
        return None

    units = _list_units(parts[is_number], sample.counts[is_number])
    unit = units[0] if len(units) else ""
    if unit and (len(units) > 1 or not has_compatible_unit(parts[is_number], unit).all()):
        is_closed_set = distinct.level_count <= MAX_CLOSED_SET_LEVELS
        if is_closed_set or _has_code_suffixes(sample.text, parts, units):
            return None
        return _skip_mixed_units(sample.text[is_number], parts)
    if distinct.level_count <= MAX_RATING_LEVELS and parts.is_limit.any():  # "3+" beside "3"
        return None

    decimal_mark = _infer_decimal_mark(parts, matches_by_mark)
    encoder = ColumnEncoder("number", decimal_mark=decimal_mark, unit=unit)
    note = _describe_number_format(sample.text, parts, matches_by_mark[decimal_mark], encoder)
    return convert_text(distinct, distinct.add_integer_offset(encoder), note, is_actionable=True)


def _has_numeric_codes(text: pd.Series) -> bool:
    """Whether the values are postcodes, IP addresses or version numbers."""
    has_leading_zeros = text.str.match(r"0\d+$").any()
    if has_leading_zeros or text.str.fullmatch(_IP_ADDRESS_PATTERN).all():
        return True
    # Versions have 4.10 beside 4.1, and none has the form -4.1 or 4.05, as measurements would.
    without_trailing_zeros = text[text.str.fullmatch(r"\d+\.[1-9]\d*0")].str.rstrip("0")
    if not without_trailing_zeros.isin(text).any():
        return False
    return not text.str.match(r"-|\d+\.0\d").any()


def _list_units(parts: pd.DataFrame, row_counts: np.ndarray) -> pd.Index:
    """Return the units by descending frequency, or none if they are rare enough to be typos."""
    counts_by_unit = pd.Series(row_counts, dtype=int).groupby(parts.unit.to_numpy()).sum()
    counts_by_unit = counts_by_unit.drop("", errors="ignore")
    if counts_by_unit.to_numpy().sum() <= MAX_TYPO_FRACTION * row_counts.sum():
        return pd.Index([])
    return counts_by_unit.sort_values(ascending=False, kind="stable").index


def _has_code_suffixes(text: pd.Series, parts: pd.DataFrame, units: pd.Index) -> bool:
    if len(units) > _MAX_UNIT_COUNT:
        return True
    if parts.digits.str.contains("[.,]").any() or text.str.contains(" ").any():
        return False
    return bool(units.str.fullmatch(_CODE_SUFFIX_PATTERN).all())


def _skip_mixed_units(number_text: pd.Series, parts: pd.DataFrame) -> ParsedColumn:
    example_by_unit = number_text.groupby(parts.unit, sort=False).first()
    examples = format_list(list(example_by_unit), EXAMPLE_COUNT)
    note = f"numbers in more than one unit or currency, such as {examples}; convert them to one"
    return ParsedColumn(note=note, note_code="mixed_units", severity="warning", is_actionable=True)


def _infer_decimal_mark(parts: pd.DataFrame, matches_by_mark: dict[str, np.ndarray]) -> str:
    point_count, comma_count = matches_by_mark["."].sum(), matches_by_mark[","].sum()
    if point_count != comma_count:
        return "." if point_count > comma_count else ","
    # Three digits follow every mark, so a comma is a thousands separator. So is a point, if many
    # values have no point at all or if the values are prices.
    digits = parts.digits[matches_by_mark["."]]
    has_point = digits.str.contains(".", regex=False)
    has_both_formats = min(has_point.sum(), (~has_point).sum()) >= _MIN_FORMAT_COUNT
    if has_both_formats and point_count > MAX_CLOSED_SET_LEVELS:
        return ","
    is_currency = (parts.before + parts.after).str.fullmatch(CURRENCY_PATTERN).any()
    if is_currency and has_point.any() and digits.str.len().max() > _UNIT_PRICE_LENGTH:
        return ","
    return "."


def _describe_number_format(
    text: pd.Series, parts: pd.DataFrame, is_match: np.ndarray, encoder: ColumnEncoder
) -> str:
    note = "numbers held as text"
    is_example = is_match & (parts.unit == encoder.unit) & ~parts.is_limit
    if not encoder.unit:  # a plain number needs no example
        is_example &= parts.digits.str.contains("[,' ]")
    if is_example.any():
        example = text[is_example].iloc[0]
        normalized = normalize_number_text(pd.Series([example]), encoder.decimal_mark, encoder.unit)
        note += f", such as {format_value(example)} for {format_value(normalized.iloc[0])}"
    if parts.is_limit.any():
        bound = format_value(text[parts.is_limit].iloc[0])
        note += f"; a censored value such as {bound} is replaced by its bound"
    return note
