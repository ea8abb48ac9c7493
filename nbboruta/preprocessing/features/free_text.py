"""Distinguish free text from identifiers, names and categories."""

from collections import Counter

import numpy as np
import pandas as pd

from nbboruta.data.derived.tokens import split_tokens
from nbboruta.data.encoders import factorize_column, unwrap_dtype
from nbboruta.preprocessing.parsing.distinct_values import MAX_DISTINCT_FRACTION, count_codes
from nbboruta.stats.binning import get_min_reportable_rows

_SAMPLE_SIZE = 2000  # distinct values; enough to estimate the fractions below
_MIN_MEAN_WORDS = 2.5  # a code has one word and a person's name two
_MIN_SENTENCE_WORDS = 6  # on average; no identifier is this long
# The fraction of rows whose value occurs once estimates the probability that a new row has an
# unseen value (Good, 1953). Above this, a category would generalize poorly.
_MIN_SINGLETON_FRACTION = 0.25
# In short text most words are shared between values, whereas a name has a rare surname.
_MIN_SHARED_WORD_FRACTION = 0.5
_MAX_WORD_FREQUENCY = 0.95  # of the values; a more frequent word is a template, such as "Order no"


def can_have_open_value_set(level_count: int, present_count: int) -> bool:
    """Whether a column has enough distinct values for `is_free_text` to be worth its cost."""
    return level_count > min(MAX_DISTINCT_FRACTION, _MIN_SINGLETON_FRACTION) * present_count


def is_free_text(column: pd.Series) -> bool:
    """Whether the values have several words, rarely repeat, and share a vocabulary."""
    preview = column.iloc[:: len(column) // _SAMPLE_SIZE + 1]
    if not any(isinstance(value, str) and " " in value for value in preview.tolist()):
        return False  # most identifiers end here, without a pass over the rows
    codes, distinct = factorize_column(unwrap_dtype(column))
    counts = count_codes(codes, len(distinct))
    has_open_value_set = (
        len(distinct) > MAX_DISTINCT_FRACTION * counts.sum()
        or np.count_nonzero(counts == 1) > _MIN_SINGLETON_FRACTION * counts.sum()
    )
    if not has_open_value_set:
        return False
    sample = distinct[:: len(distinct) // _SAMPLE_SIZE + 1]
    texts = [value if isinstance(value, str) else "" for value in sample]
    mean_word_count = np.mean([len(text.split()) for text in texts])
    if mean_word_count < _MIN_MEAN_WORDS:
        return False
    if mean_word_count >= _MIN_SENTENCE_WORDS:
        return True
    return _compute_shared_word_fraction(texts) >= _MIN_SHARED_WORD_FRACTION


def _compute_shared_word_fraction(texts: list[str]) -> float:
    frequencies = Counter(token for text in texts for token in set(split_tokens(text)))
    min_frequency = get_min_reportable_rows(len(texts))
    shared_count = sum(
        frequency
        for token, frequency in frequencies.items()
        if min_frequency <= frequency <= _MAX_WORD_FREQUENCY * len(texts)
        and not any(map(str.isdigit, token))
    )
    return shared_count / frequencies.total()
