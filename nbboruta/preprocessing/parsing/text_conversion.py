"""Sample a text column to infer its format, then convert it and account for unparsed values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from nbboruta.data.encoders import MAX_CLOSED_SET_LEVELS, ColumnEncoder
from nbboruta.data.text_parsing import convert_to_text, is_missing_text
from nbboruta.errors import format_count, format_list, format_value
from nbboruta.preprocessing.parsing.distinct_values import (
    EXAMPLE_COUNT,
    DistinctValues,
    ParsedColumn,
)

MAX_TYPO_FRACTION = 0.01  # of the rows; more unparsed values than this carry information
MAX_RATING_LEVELS = 10  # so few numbers, with words among them, are a rating scale
_SAMPLE_SIZE = 2000  # enough distinct values to infer a format; the encoder then checks them all
_MAX_MISSING_MARKERS = 5  # distinct words, such as "LOW", that may replace a measurement
_PANDAS_CONVERTERS = {"number": "to_numeric", "date": "to_datetime", "duration": "to_timedelta"}


class TextSample:
    """Evenly spaced distinct values of a column, without missing values, and their row counts."""

    def __init__(self, distinct: DistinctValues) -> None:
        step = distinct.level_count // _SAMPLE_SIZE + 1
        text = convert_to_text(distinct.values[::step])
        is_present = ~is_missing_text(text)
        self.text = pd.Series(text.to_numpy()[is_present], dtype=object)
        self.counts = distinct.counts[::step][is_present]

    def match_values(self, match: Callable[[str], object]) -> np.ndarray:
        """Return a mask of the values for which `match` is truthy.

        Most samples are short, and one call of a pandas string method costs as much as 100 matches.
        """
        return np.fromiter(map(bool, map(match, self.text.tolist())), bool, len(self.text))

    def compute_match_fraction(self, is_match: np.ndarray) -> float:
        """Return the larger of the fractions by distinct value and by row.

        A single marker, such as "LOW", may fill many rows.
        """
        return float(max(is_match.mean(), self.counts[is_match].sum() / self.counts.sum()))


def convert_text(
    distinct: DistinctValues, encoder: ColumnEncoder, note: str, is_actionable: bool = False
) -> ParsedColumn:
    """Encode the text with `encoder`, unless the unparsed values would lose information."""
    encoded = encoder.encode_distinct_values(distinct.text)
    is_unparsed = np.isnan(encoded)
    unparsed_text, unparsed_counts = distinct.text[is_unparsed], distinct.counts[is_unparsed]
    is_invalid = ~is_missing_text(unparsed_text)
    invalid_counts = pd.Series(unparsed_counts[is_invalid], unparsed_text[is_invalid], dtype=int)
    invalid_counts = invalid_counts.sort_values(ascending=False, kind="stable")

    # The most frequent words without a digit are missing-value markers; the rest are typos.
    has_digit = invalid_counts.index.astype(object).str.contains(r"\d")
    marker_counts = invalid_counts[~has_digit].head(_MAX_MISSING_MARKERS)
    typo_counts = invalid_counts.drop(marker_counts.index)
    max_typo_count = MAX_TYPO_FRACTION * distinct.row_count
    is_rating_scale = distinct.level_count <= MAX_RATING_LEVELS
    if is_rating_scale and marker_counts.to_numpy().sum() > max(max_typo_count, 1):
        return _parse_mixed_text(distinct, encoder, marker_counts.index[0])
    if typo_counts.to_numpy().sum() > max_typo_count:
        return _parse_mixed_text(distinct, encoder, typo_counts.index[0])

    if len(typo_counts):
        encoder = replace(encoder, max_unparsed_fraction=MAX_TYPO_FRACTION)
    encoder = replace(encoder, missing_markers=tuple(marker_counts.index))
    if len(unparsed_text):
        examples = format_list(list(dict.fromkeys(unparsed_text)), EXAMPLE_COUNT)
        examples = examples.replace("''", "blank")
        missing_count = format_count(int(unparsed_counts.sum()), "value")
        note += f"; {missing_count} ({examples}) taken as missing"
        is_actionable = True
    values = distinct.expand_to_rows(encoded)
    return ParsedColumn(encoder, values, note, "parsed_text", is_actionable=is_actionable)


def _parse_mixed_text(
    distinct: DistinctValues, encoder: ColumnEncoder, unparsed_example: str
) -> ParsedColumn:
    """Text that parses only in part may be codes, so it is a category if its levels repeat."""
    if distinct.level_count <= MAX_CLOSED_SET_LEVELS:
        return distinct.parse_as_categories()
    content = f"{encoder.kind}s mixed with other text, such as {format_value(unparsed_example)}"
    remedy = f'pd.{_PANDAS_CONVERTERS[encoder.kind]}(..., errors="coerce")'
    if distinct.is_mostly_unique:
        note = f"{content}; convert it, as with {remedy}"
        return ParsedColumn(note=note, note_code="mixed_types", is_actionable=True)
    return distinct.parse_as_categories(
        f"{content}, treated as categories; to keep their order, use {remedy}"
    )
