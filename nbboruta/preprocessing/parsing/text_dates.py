"""Infer the format of dates and durations that are stored as text."""

import re

import pandas as pd

from nbboruta.data.encoders import ColumnEncoder
from nbboruta.data.text_parsing import (
    CLOCK_PATTERN,
    DATE_FORMATS,
    DAY_FIRST_TO_MONTH_FIRST,
    LOCAL_DATE_PATTERN,
    normalize_typography,
    parse_local_dates,
    split_date_parts,
)
from nbboruta.errors import format_value
from nbboruta.preprocessing.parsing.distinct_values import DistinctValues, ParsedColumn
from nbboruta.preprocessing.parsing.text_conversion import TextSample, convert_text

_ISO_DATE_PATTERN = re.compile(r"\d{4}[-/]\d\d(?:[-/]\d\d(?:[T ]\d\d:\d\d.*)?)?")
_DURATION_PATTERN = re.compile(r"\d\d?:\d\d:\d\d(?:\.\d+)?")
_SWAPPED_FORMATS = DAY_FIRST_TO_MONTH_FIRST | {
    month_first: day_first for day_first, month_first in DAY_FIRST_TO_MONTH_FIRST.items()
}
_FIELD_BY_DIRECTIVE = {"%d": "day", "%y": "year"}  # every other directive is a month
_MIN_MATCH_FRACTION = 0.9  # the rest may be typos or missing-value markers
_MIN_ORDER_RATIO = 10  # of dates for one day-month order to dates against it, which are typos
_MAX_SPAN_RATIO = 3  # days parsed as two-digit years scatter the dates over three decades


def parse_iso_date_text(distinct: DistinctValues, sample: TextSample) -> ParsedColumn | None:
    is_date = sample.match_values(_ISO_DATE_PATTERN.fullmatch)
    if sample.compute_match_fraction(is_date) < _MIN_MATCH_FRACTION:
        return None
    return convert_text(distinct, ColumnEncoder("date"), "dates held as text")


def parse_duration_text(distinct: DistinctValues, sample: TextSample) -> ParsedColumn | None:
    is_duration = sample.match_values(_DURATION_PATTERN.fullmatch)
    is_duration |= sample.match_values(CLOCK_PATTERN.fullmatch)
    if sample.compute_match_fraction(is_duration) < _MIN_MATCH_FRACTION:
        return None
    return convert_text(distinct, ColumnEncoder("duration"), "times or durations held as text")


def parse_local_date_text(distinct: DistinctValues, sample: TextSample) -> ParsedColumn | None:
    """Parse dates such as 31/01/2024. The column is skipped if its field order is ambiguous."""
    is_date = sample.match_values(
        lambda text: re.fullmatch(LOCAL_DATE_PATTERN, normalize_typography(text))
    )
    if sample.compute_match_fraction(is_date) < _MIN_MATCH_FRACTION:
        return None
    # Use every distinct day, not the sample: a single day above 12 determines the order.
    days = split_date_parts(distinct.text).drop_duplicates("day").assign(clock=None)
    dates_by_format = {
        date_format: parse_local_dates(days, date_format) for date_format in DATE_FORMATS
    }
    best_format = max(dates_by_format, key=lambda name: dates_by_format[name].count())
    if not dates_by_format[best_format].count():
        return None
    if ambiguity := _describe_order_ambiguity(days, dates_by_format, best_format):
        example = format_value(sample.text[is_date].iloc[0])
        remedy = "convert it, as with pd.to_datetime(..., format=...)"
        note = f"dates such as {example}, where {ambiguity}; {remedy}"
        return ParsedColumn(
            note=note, note_code="ambiguous_dates", severity="warning", is_actionable=True
        )
    directives = best_format.lower().split()
    fields = ", ".join(_FIELD_BY_DIRECTIVE.get(directive, "month") for directive in directives)
    encoder = ColumnEncoder("date", date_format=best_format)
    return convert_text(distinct, encoder, f"dates held as text ({fields})", is_actionable=True)


def _describe_order_ambiguity(
    days: pd.DataFrame, dates_by_format: dict[str, pd.Series], best_format: str
) -> str | None:
    dates = dates_by_format[best_format]
    swapped = dates_by_format[_SWAPPED_FORMATS.get(best_format, best_format)]
    if not dates.equals(swapped):
        supporting_count = (dates.notna() & swapped.isna()).sum()
        opposing_count = (dates.isna() & swapped.notna()).sum()
        if not supporting_count and not opposing_count:
            return "the day and month could be in either order"
        if supporting_count <= _MIN_ORDER_RATIO * opposing_count:
            return "some have the day first and some the month"
    if best_format == "%d %m %y":
        year_first = parse_local_dates(days, "%y %m %d")
        max_span = (dates.max() - dates.min()) / _MAX_SPAN_RATIO
        if year_first.count() >= dates.count() and year_first.max() - year_first.min() < max_span:
            return "the year may come first or last"
    return None
