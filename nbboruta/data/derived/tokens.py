"""Extract the words of free text, as indicators of their presence."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from nbboruta.data.encoders import unwrap_dtype
from nbboruta.errors import InputError, format_value
from nbboruta.stats.binning import MIN_REPORTABLE_ROWS

MISSING_TOKEN = "(missing)"  # the only token of a missing or blank text; no word has parentheses
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"  # inside Persian and Indic words


class _SeparatorTable(dict[int, str]):
    """A table for `str.translate` that turns every separator into a space.

    A regular expression's word class omits combining marks, and would split Hindi or Tamil words.
    """

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        category = unicodedata.category(character)
        if category[0] in "LMN" or character in _JOINERS:
            replacement = character
        elif character in _APOSTROPHES:
            replacement = "'"
        else:  # an emoji is a token
            replacement = f" {character} " if category == "So" else " "
        self[code_point] = replacement
        return replacement


_SEPARATOR_TABLE = _SeparatorTable()


def split_tokens(text: str) -> list[str]:
    """Return the lowercase words of `text`. An apostrophe is kept only inside a word."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    padded = f" {text.lower().translate(_SEPARATOR_TABLE)} "
    return padded.replace(" '", " ").replace("' ", " ").split() or [MISSING_TOKEN]


@dataclass(frozen=True)
class TokenExtractor:
    feature_names: tuple[str, ...]  # the vocabulary

    @classmethod
    def fit_transform(cls, column: pd.Series) -> tuple[Self, sparse.csr_array]:
        """Learn, in alphabetical order, every token that some subset of the rows could use."""
        vectorizer = _create_vectorizer(None)
        indicators = sparse.csr_array(vectorizer.fit_transform(_list_texts(column)))
        is_repeated = np.bincount(indicators.indices) >= MIN_REPORTABLE_ROWS
        vocabulary = vectorizer.get_feature_names_out()[is_repeated]
        return cls(tuple(vocabulary)), indicators[:, is_repeated]

    def transform(self, column: pd.Series) -> sparse.csr_array:
        """Return 0 or 1 in shape (rows, tokens)."""
        if column.dtype.kind in "biufmM" and column.notna().any():
            raise InputError(
                f"The column {format_value(column.name)} held free text when it was selected, but "
                f"here it has the dtype {column.dtype}. Convert it first."
            )
        vectorizer = _create_vectorizer(self.feature_names)
        return sparse.csr_array(vectorizer.transform(_list_texts(column)))

    def select_features(self, indices: np.ndarray) -> Self:
        return replace(self, feature_names=tuple(self.feature_names[index] for index in indices))


def _create_vectorizer(vocabulary: tuple[str, ...] | None) -> CountVectorizer:
    return CountVectorizer(
        analyzer=split_tokens, vocabulary=vocabulary, binary=True, dtype=np.uint8
    )


def _list_texts(column: pd.Series) -> list[str]:
    return list(map(str, unwrap_dtype(column).astype(object).fillna("").tolist()))
