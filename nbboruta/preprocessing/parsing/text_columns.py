"""Infer whether a text column holds dates, durations, numbers, categories or identifiers."""

import re

from nbboruta.preprocessing.parsing.distinct_values import DistinctValues, ParsedColumn
from nbboruta.preprocessing.parsing.text_conversion import TextSample
from nbboruta.preprocessing.parsing.text_dates import (
    parse_duration_text,
    parse_iso_date_text,
    parse_local_date_text,
)
from nbboruta.preprocessing.parsing.text_numbers import parse_number_text

# In order of precedence. Each returns None if the text is not in its format.
_FORMAT_PARSERS = (
    parse_iso_date_text,
    parse_duration_text,
    parse_local_date_text,
    parse_number_text,
)
_DIGIT_PATTERN = re.compile(r"\d")
_MAX_SMALL_CATEGORY_LEVELS = 10  # in a short table, even so few levels can be mostly unique


def parse_text_column(distinct: DistinctValues) -> ParsedColumn:
    sample = TextSample(distinct)
    if any(map(_DIGIT_PATTERN.search, sample.text.tolist())):
        for parse_format in _FORMAT_PARSERS:
            if parsed := parse_format(distinct, sample):
                return parsed
    level_count, row_count = distinct.level_count, distinct.row_count
    is_small_category = level_count <= _MAX_SMALL_CATEGORY_LEVELS and level_count < row_count
    if distinct.is_mostly_unique and not is_small_category:
        note = f"an identifier: {level_count:,} values in {row_count:,} rows"
        return ParsedColumn(note=note, note_code="identifier")
    return distinct.parse_as_categories()
