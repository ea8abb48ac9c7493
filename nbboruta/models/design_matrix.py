"""Impute and encode a problem's columns as a finite numeric matrix.

scikit-learn's transformers would take two to five times as long, in each of thousands of fits.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from nbboruta.data.derived.expansion import Expansion
from nbboruta.data.derived.screening import choose_significant_features
from nbboruta.data.original_columns import build_frame
from nbboruta.data.problem import Problem

type Matrix = np.ndarray | pd.DataFrame

MAX_ONE_HOT_LEVELS = 12  # more levels are target encoded, to bound the width of the matrix
MAX_ENCODED_CLASSES = 4  # target encoding adds one column per class, up to this count
_CROSS_FIT_FOLD_COUNT = 5  # as in scikit-learn's TargetEncoder
_PRIOR_ROW_COUNT = 10  # shrinks the mean of a rare level towards the overall mean
_MAX_Z_SCORE = 1e15  # its square still fits the 32-bit floats that trees use
_MIN_MAGNITUDE = 1e-300  # avoids dividing an all-zero column by zero
_INFINITY_MARGIN_DIVISOR = 10  # an infinity lies 10% of the range beyond the finite values


class FeatureMapping:
    """Maps the columns of a model's X to the problem's features."""

    # By column of X. The value `n_features` marks a column that belongs to no feature.
    feature_indices: np.ndarray
    n_features: int

    def sum_by_feature(self, scores: np.ndarray) -> np.ndarray:
        """Reduce `scores` of shape (..., X columns) to shape (..., n_features)."""
        totals = np.zeros((*scores.shape[:-1], self.n_features + 1))
        np.add.at(totals.T, self.feature_indices, scores.T)
        return totals[..., :-1]


class ModelInputs[M: Matrix](FeatureMapping, ABC):
    """The transformation from a problem to a model's X, fitted on the training rows."""

    matrix: M  # X for the training rows

    @abstractmethod
    def transform(self, problem: Problem) -> M:
        """Return X for other rows of the same columns."""


def take_permuted_rows(
    X: Matrix, rows: np.ndarray, rows_by_column: Mapping[int, np.ndarray] | None = None
) -> Matrix:
    """Return `rows` of `X`, except that each column in `rows_by_column` uses its own rows."""
    rows_by_column = rows_by_column or {}
    if isinstance(X, np.ndarray):
        permuted = X[rows]
        for column_index, column_rows in rows_by_column.items():
            permuted[:, column_index] = X[column_rows, column_index]
        return permuted
    columns = []
    for column_index, (_, column) in enumerate(X.items()):
        values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        columns.append(values.take(rows_by_column.get(column_index, rows)))
    return build_frame(columns, X.columns)


class FillValues(NamedTuple):
    """The replacements for one column's non-finite values."""

    negative_infinity: float
    missing: float
    positive_infinity: float


def compute_fill_values(values: np.ndarray) -> FillValues:
    """Return the minimum, median and maximum of the finite values, or zeros if there are none."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return FillValues(0.0, 0.0, 0.0)
    return FillValues(float(finite.min()), float(np.median(finite)), float(finite.max()))


def impute_values(values: np.ndarray, fill_values: FillValues) -> np.ndarray:
    return np.nan_to_num(
        values,
        nan=fill_values.missing,
        neginf=fill_values.negative_infinity,
        posinf=fill_values.positive_infinity,
    )


def get_level_codes(problem: Problem, feature_index: int) -> np.ndarray:
    """Return a category's integer codes. A missing value has the code after the last level."""
    [values] = problem.stack_columns([feature_index])
    return np.nan_to_num(values, nan=problem.level_counts[feature_index]).astype(int)


class CategoryEncoding(NamedTuple):
    lookup_table: np.ndarray  # (output columns, levels + 1), to encode other rows
    training_columns: np.ndarray  # (output columns, training rows)


def fit_one_hot_encoding(
    codes: np.ndarray, level_count: int, drop_if_binary: bool
) -> CategoryEncoding:
    """Encode each level in `codes` as an indicator. Any other level becomes all zeros."""
    encoded_levels = np.unique(codes)
    if drop_if_binary and len(encoded_levels) == 2:
        encoded_levels = encoded_levels[1:]
    lookup_table = np.eye(level_count + 1)[encoded_levels]
    return CategoryEncoding(lookup_table, lookup_table[:, codes])


def fit_target_encoding(
    codes: np.ndarray, level_count: int, targets: np.ndarray
) -> CategoryEncoding:
    """Encode each level as its smoothed mean of the centered `targets` (Micci-Barreca, 2001).

    `targets` has shape (outputs, rows). The training rows are cross-fitted, so that a category
    with many levels cannot memorize the target.
    """

    def compute_level_means(is_included: np.ndarray) -> np.ndarray:
        included_codes, included_targets = codes[is_included], targets[:, is_included]
        centered = included_targets - included_targets.mean(axis=1, keepdims=True)
        sums = [np.bincount(included_codes, output, level_count + 1) for output in centered]
        row_counts = np.bincount(included_codes, minlength=level_count + 1)
        return np.array(sums) / (row_counts + _PRIOR_ROW_COUNT)

    fold_count = min(_CROSS_FIT_FOLD_COUNT, len(codes))
    folds = np.random.default_rng(0).permutation(len(codes)) % fold_count
    means_by_fold = np.array([compute_level_means(folds != fold) for fold in range(fold_count)])
    lookup_table = compute_level_means(np.ones(len(codes), dtype=bool))
    return CategoryEncoding(lookup_table, means_by_fold[folds, :, codes].T)


class DesignMatrix(ModelInputs[np.ndarray]):
    """X for the built-in models: numeric features, missing indicators, then encoded categories.

    A source column is replaced with those of its derived features that are significant in `train`.
    Intermediate blocks have shape (columns, rows), so that each column is contiguous.
    """

    def __init__(self, train: Problem, scaled: bool = True) -> None:
        self.n_features = train.n_columns
        self._expansion = Expansion.fit(train, choose_significant_features)
        train = self._expansion.transform(train)
        self._numeric_indices = np.flatnonzero(train.level_counts == 0)
        numeric_block = self._stack_numeric_features(train)
        self._fit_imputation(numeric_block)
        blocks = [self._impute(numeric_block)]
        feature_indices = [self._numeric_indices, self._numeric_indices[self._indicator_indices]]

        self._lookup_tables: dict[int, np.ndarray] = {}
        for feature_index in np.flatnonzero(train.level_counts).tolist():
            encoding = _fit_category_encoding(train, feature_index)
            self._lookup_tables[feature_index] = encoding.lookup_table
            blocks.append(encoding.training_columns)
            feature_indices.append(np.full(len(encoding.lookup_table), feature_index))
        self.feature_indices = self._expansion.source_indices[np.concatenate(feature_indices)]

        columns = np.vstack(blocks) if len(blocks) > 1 else blocks[0]
        self._scaling = _standardize_in_place(columns) if scaled else _Scaling()
        self.matrix = columns.T

    def transform(self, problem: Problem) -> np.ndarray:
        problem = self._expansion.transform(problem)
        blocks = [self._impute(self._stack_numeric_features(problem))]
        for feature_index, lookup_table in self._lookup_tables.items():
            blocks.append(lookup_table[:, get_level_codes(problem, feature_index)])
        magnitude, mean, standard_deviation = self._scaling
        with np.errstate(over="ignore"):
            columns = (np.vstack(blocks) / magnitude - mean) / standard_deviation
        return columns.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE, out=columns).T

    def _stack_numeric_features(self, problem: Problem) -> np.ndarray:
        return problem.stack_columns(self._numeric_indices).astype(float, copy=False)

    def _fit_imputation(self, block: np.ndarray) -> None:
        # A column that is finite in the training rows uses its midrange, which needs no sort.
        minima, maxima = block.min(axis=1), block.max(axis=1)
        midranges = np.nan_to_num(minima) / 2 + np.nan_to_num(maxima) / 2
        self._fill_values = np.column_stack([minima, midranges, maxima])
        non_finite_indices = np.flatnonzero(~np.isfinite(self._fill_values).all(axis=1))
        for index in non_finite_indices:
            self._fill_values[index] = _separate_infinities(compute_fill_values(block[index]))
        has_missing = np.isnan(block[non_finite_indices]).any(axis=1)
        self._indicator_indices = non_finite_indices[has_missing]

    def _impute(self, block: np.ndarray) -> np.ndarray:
        """Impute `block` in place, and return it with the missing indicators appended."""
        indicators = np.isnan(block[self._indicator_indices])
        for index in np.flatnonzero(~np.isfinite(block).all(axis=1)):
            block[index] = impute_values(block[index], FillValues(*self._fill_values[index]))
        return np.vstack([block, indicators]) if len(indicators) else block


def _separate_infinities(fill_values: FillValues) -> FillValues:
    """Move the replacements for infinities out of the finite range, so a tree can split there."""
    minimum, median, maximum = fill_values
    # Dividing first avoids overflow.
    margin = (maximum / _INFINITY_MARGIN_DIVISOR - minimum / _INFINITY_MARGIN_DIVISOR) or 1.0
    return FillValues(minimum - margin, median, maximum + margin)


def _fit_category_encoding(train: Problem, feature_index: int) -> CategoryEncoding:
    codes, level_count = get_level_codes(train, feature_index), train.level_counts[feature_index]
    if level_count <= MAX_ONE_HOT_LEVELS:
        return fit_one_hot_encoding(codes, level_count, drop_if_binary=True)
    return fit_target_encoding(codes, level_count, train.target.to_matrix(MAX_ENCODED_CLASSES))


class _Scaling(NamedTuple):
    """z = (value / magnitude - mean) / standard_deviation. The default is the identity."""

    magnitude: np.ndarray | float = 1.0
    mean: np.ndarray | float = 0.0
    standard_deviation: np.ndarray | float = 1.0


def _standardize_in_place(columns: np.ndarray) -> _Scaling:
    """Standardize `columns`, of shape (columns, rows), without copying it."""
    magnitude = np.maximum(columns.max(axis=1), -columns.min(axis=1)).clip(_MIN_MAGNITUDE)[:, None]
    columns /= magnitude  # otherwise the squares could overflow
    mean = columns.mean(axis=1, keepdims=True)
    columns -= mean
    variance = np.einsum("ij,ij->i", columns, columns) / columns.shape[1]
    standard_deviation = np.sqrt(variance)[:, None]
    # A column that is constant in training must be zero in all other rows too.
    is_constant = standard_deviation == 0
    magnitude[is_constant] = np.inf
    mean[is_constant] = 0
    standard_deviation[is_constant] = 1
    columns /= standard_deviation
    return _Scaling(magnitude, mean, standard_deviation)
