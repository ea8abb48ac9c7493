"""The derived features of one source column, on every row of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from nbboruta.data.derived.calendar_parts import PART_RANGES, CalendarExtractor
from nbboruta.data.derived.tokens import TokenExtractor
from nbboruta.data.derived.vectors import VectorExtractor
from nbboruta.data.storage.columns import Column, SparseColumn
from nbboruta.stats.binning import get_min_reportable_rows

type Extractor = CalendarExtractor | TokenExtractor | VectorExtractor

MAX_VOCABULARY_SIZE = 1000  # rarer words add little to a model's score, and each costs a test


@dataclass(frozen=True, eq=False)
class DerivedBlock:
    """`values` has the shape (table rows, features), and is sparse for tokens.

    It holds every feature that any subset of the rows could have. `fit_features` chooses among
    them, which equals refitting the extractor on those rows without parsing the column again.
    """

    extractor: Extractor
    values: np.ndarray | sparse.csr_array
    includes_source: bool = False  # whether the encoded source column is a feature too

    @property
    def is_text(self) -> bool:
        return isinstance(self.extractor, TokenExtractor)

    @property
    def is_calendar(self) -> bool:
        return isinstance(self.extractor, CalendarExtractor)

    def fit_features(self, rows: np.ndarray) -> np.ndarray:
        """Return the ascending indices of the features that an extractor fitted on `rows` has."""
        if isinstance(self.values, sparse.csr_array):
            return _choose_vocabulary(self.values, np.unique(rows))
        if not self.is_calendar:
            return np.arange(self.values.shape[1])
        parts = self.values[rows]
        return np.flatnonzero(np.fmin.reduce(parts) < np.fmax.reduce(parts))

    def get_level_counts(self, feature_indices: np.ndarray) -> list[int]:
        """Return `Problem.level_counts`. Calendar parts are cyclic, so they are categorical."""
        if not self.is_calendar:
            return [0] * len(feature_indices)
        return [PART_RANGES[self.extractor.feature_names[index]][1] for index in feature_indices]

    def get_columns(self, feature_indices: np.ndarray) -> Sequence[Column]:
        """Return these features as `Problem.columns`. A calendar part is numbered from 0."""
        if isinstance(self.values, sparse.csr_array):
            return SparseColumn.list_from_matrix(self.values[:, feature_indices])
        columns = [self.values[:, index] for index in feature_indices]
        if not self.is_calendar:
            return columns
        first_values = [PART_RANGES[self.extractor.feature_names[i]][0] for i in feature_indices]
        return [column - first for column, first in zip(columns, first_values, strict=True)]

    def take_rows(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    def replace_source(self, column: pd.Series) -> Self:
        """Return the same features for the rows of `column`."""
        return replace(self, values=self.extractor.transform(column))


def _choose_vocabulary(indicators: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
    """Return the most frequent tokens, without any that is too rare to be named in a report."""
    if len(rows) < indicators.shape[0]:
        indicators = indicators[rows]
    row_counts = np.bincount(indicators.indices, minlength=indicators.shape[1])
    is_usable = (row_counts >= get_min_reportable_rows(len(rows))) & (row_counts < len(rows))
    usable_indices = np.flatnonzero(is_usable)
    ranking = np.argsort(-row_counts[usable_indices], kind="stable")
    return np.sort(usable_indices[ranking[:MAX_VOCABULARY_SIZE]])
