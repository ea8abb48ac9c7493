"""Parse a column through its distinct values, so that each is converted only once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nbboruta.data.derived.block import DerivedBlock
from nbboruta.data.encoders import (
    INTEGER_PATTERN,
    MAX_CATEGORY_LEVELS,
    MAX_EXACT_FLOAT_INTEGER,
    POOLED_LEVEL,
    ColumnEncoder,
)
from nbboruta.data.storage.columns import Column
from nbboruta.data.text_parsing import (
    convert_to_text,
    fold_case,
    is_missing_marker,
    normalize_number_text,
)
from nbboruta.diagnostics import Severity
from nbboruta.errors import format_list

# Distinct values per row. Above it, the average level has too few rows to estimate its effect.
MAX_DISTINCT_FRACTION = 0.5
EXAMPLE_COUNT = 3  # of values that a message quotes
_DECIMAL_PREVIEW_VALUES = 100  # if these all have a decimal mark, the column is not of integers


@dataclass(frozen=True)
class ParsedColumn:
    """A column's encoder and encoded values. A skipped column has neither; `note` says why."""

    encoder: ColumnEncoder | None = None
    values: Column | None = None
    note: str = ""
    note_code: str = ""  # the diagnostic code of `note`
    severity: Severity = "info"
    is_actionable: bool = False  # the user can fix it, so `note` also becomes a diagnostic
    is_categorical_fallback: bool = False  # numbers or dates that failed to parse as such
    derived_block: DerivedBlock | None = None

    @property
    def kind(self) -> str | None:
        return self.encoder.kind if self.encoder else None


class DistinctValues:
    """A factorized column. `codes` indexes `values` for each row, with -1 for a missing value."""

    def __init__(self, codes: np.ndarray, values: pd.Series) -> None:
        self.codes = codes
        self.values = values
        self.counts = count_codes(codes, len(values))

    @cached_property
    def text(self) -> pd.Series:
        return convert_to_text(self.values)

    @property
    def level_count(self) -> int:
        return len(self.values)

    @property
    def row_count(self) -> int:
        return len(self.codes)

    @property
    def is_mostly_unique(self) -> bool:
        return self.level_count > MAX_DISTINCT_FRACTION * self.row_count

    def expand_to_rows(self, encoded: np.ndarray) -> np.ndarray:
        """Map an array of shape (level_count,) to shape (row_count,), with NaN where missing."""
        return np.append(encoded, np.nan)[self.codes]

    def parse_with_encoder(self, encoder: ColumnEncoder) -> ParsedColumn:
        return ParsedColumn(encoder, self.expand_to_rows(encoder.encode_distinct_values(self.text)))

    def add_integer_offset(self, encoder: ColumnEncoder) -> ColumnEncoder:
        """Add the median as an offset if most values are integers too large for float64."""
        long_text = self.text[self.text.str.len() >= len(str(MAX_EXACT_FLOAT_INTEGER))]
        preview = long_text.head(_DECIMAL_PREVIEW_VALUES)
        if preview.empty or preview.str.contains(encoder.decimal_mark or ".", regex=False).all():
            return encoder
        if encoder.decimal_mark:
            long_text = normalize_number_text(long_text, encoder.decimal_mark, encoder.unit)
        integers = sorted(int(text) for text in long_text if INTEGER_PATTERN.fullmatch(text))
        is_majority = len(integers) > self.level_count / 2
        if is_majority and max(integers[-1], -integers[0]) >= MAX_EXACT_FLOAT_INTEGER:
            return replace(encoder, offset=integers[len(integers) // 2])
        return encoder

    def parse_as_categories(
        self, fallback_note: str = "", case_sensitive: bool = False
    ) -> ParsedColumn:
        """Encode as a category. `fallback_note` says why parsing numbers or dates failed."""
        notes_by_code = {"mixed_types": fallback_note} if fallback_note else {}
        counts = sum_counts_by_label(self.text.tolist(), self.counts.tolist())
        canonical = None if case_sensitive else find_canonical_labels(counts)
        if canonical is not None and has_merged_labels(canonical):
            counts = sum_counts_by_label(canonical.values(), counts.values())
            notes_by_code["merged_levels"] = describe_merged_labels(canonical)
        is_actionable = bool(notes_by_code)

        # Order by count, then by first appearance, so that renaming levels keeps their codes.
        levels = [level for level, _ in counts.most_common()]
        has_pooled_level = len(levels) > MAX_CATEGORY_LEVELS
        if has_pooled_level:
            retained_count = MAX_CATEGORY_LEVELS - 1
            notes_by_code["pooled_levels"] = (
                f"{len(levels):,} levels; all but the {retained_count} most frequent are pooled"
            )
            retained_levels = [level for level in levels if level != POOLED_LEVEL][:retained_count]
            levels = [*retained_levels, POOLED_LEVEL]
        encoder = ColumnEncoder(
            "category", tuple(levels), has_pooled_level, is_case_insensitive=canonical is not None
        )
        return replace(
            self.parse_with_encoder(encoder),
            note="; ".join(notes_by_code.values()),
            note_code=next(iter(notes_by_code), ""),
            is_actionable=is_actionable,
            is_categorical_fallback=bool(fallback_note),
        )


def count_codes(codes: np.ndarray, level_count: int) -> np.ndarray:
    """Count the rows of each level, ignoring the missing-value code -1."""
    return np.bincount(codes + 1, minlength=level_count + 1)[1:]


def sum_counts_by_label(labels: Iterable[str], counts: Iterable[int]) -> Counter[str]:
    """Return the total of each label but the empty one, in order of first appearance."""
    totals: Counter[str] = Counter()
    for label, count in zip(labels, counts, strict=True):
        totals[label] = totals.get(label, 0) + count
    del totals[""]
    return totals


def find_canonical_labels(counts: Counter[str]) -> dict[str, str] | None:
    """Map each label in `counts` to its most frequent case or typography variant.

    Return None if all labels would merge into one, as the genotypes AA, Aa and aa would.
    """
    key_by_label = {label: fold_case(label) for label in counts}
    label_by_key: dict[str, str] = {}
    for label, _ in counts.most_common():
        label_by_key.setdefault(key_by_label[label], label)
    if sum(not is_missing_marker(key) for key in label_by_key) < min(2, len(counts)):
        return None
    return {label: label_by_key[key] for label, key in key_by_label.items()}


def has_merged_labels(canonical_labels: dict[str, str]) -> bool:
    return any(label != canonical for label, canonical in canonical_labels.items())


def describe_merged_labels(canonical_labels: dict[str, str]) -> str:
    pairs = canonical_labels.items()
    example = next(canonical for label, canonical in pairs if label != canonical)
    variants = [label for label, canonical in pairs if canonical == example]
    examples = format_list(variants, EXAMPLE_COUNT)
    return f"levels that differ only in letter case or typography are merged, such as {examples}"
