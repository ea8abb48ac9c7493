"""Build X for the user's model: the original columns, preprocessed only as the model requires."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from sklearn.preprocessing import StandardScaler

from nbboruta.data.dataset import sanitize_feature_names
from nbboruta.data.derived.screening import choose_significant_features
from nbboruta.data.original_columns import (
    PROBE_INDEX,
    TEXT_AS_CATEGORIES,
    TEXT_AS_NUMBERS,
    OriginalColumns,
    PreprocessingRequirements,
    build_frame,
)
from nbboruta.data.problem import Problem
from nbboruta.models.design_matrix import (
    MAX_ENCODED_CLASSES,
    MAX_ONE_HOT_LEVELS,
    CategoryEncoding,
    FillValues,
    Matrix,
    ModelInputs,
    compute_fill_values,
    fit_one_hot_encoding,
    fit_target_encoding,
    get_level_codes,
    impute_values,
)

type ColumnValues = np.ndarray | ExtensionArray

_MISSING_LEVEL = "(missing)"
_NUMERIC_DTYPE_KINDS = "biuf"


class _InputColumn(NamedTuple):
    feature_index: int
    label: Hashable
    values: ColumnValues


class UserInputs(ModelInputs[Matrix]):
    """The table's columns in table order, then shadows, then columns added by preprocessing.

    With `requirements.has_fixed_columns`, a shadow replaces its source column, and a constant
    replaces each column that the problem lacks. Otherwise text and vectors are replaced with their
    significant derived features, and a converted date gains its significant calendar parts.
    """

    def __init__(self, train: Problem, requirements: PreprocessingRequirements) -> None:
        self.n_features = train.n_columns
        self._derived_features = {
            feature_index: choose_significant_features(block, train)
            for feature_index, block in train.derived_blocks.items()
            if not requirements.has_fixed_columns
            and (requirements.text_encoding or not block.includes_source)
        }
        self._requirements = requirements
        self._layout = _build_layout(train, requirements.has_fixed_columns)
        # Fitted state by feature index. The first pass, over the training rows, fills it.
        self._lookup_tables: dict[int, np.ndarray] = {}
        self._scalers: dict[int, StandardScaler] = {}
        self._fill_values: dict[int, FillValues] = {}
        self._constants_by_frame_index: dict[int, ColumnValues] = {}

        columns = self._build_columns(train)
        self.feature_indices = np.array([column.feature_index for column in columns])
        self._labels = self._build_labels(get_original_columns(train), columns)
        self.matrix = self._assemble_matrix(train, columns)

    def transform(self, problem: Problem) -> Matrix:
        return self._assemble_matrix(problem, self._build_columns(problem))

    def _build_columns(self, problem: Problem) -> list[_InputColumn]:
        originals = get_original_columns(problem)
        frame_labels = originals.frame.columns.tolist()
        columns, added_columns = [], []
        for frame_index, feature_index in self._layout:
            label = "probe" if frame_index == PROBE_INDEX else frame_labels[frame_index]
            if feature_index is None:
                placeholder = self._build_placeholder(problem, frame_index)
                columns.append(_InputColumn(self.n_features, label, placeholder))
                continue
            is_shadow = originals.shadow_row_indices[feature_index] is not None
            if is_shadow and not self._requirements.has_fixed_columns:
                label = f"shadow_{label}"
            values, *added_values = self._build_feature(problem, frame_index, feature_index)
            columns.append(_InputColumn(feature_index, label, values))
            for suffix, values in enumerate(added_values, start=1):
                added_columns.append(_InputColumn(feature_index, f"{label}_{suffix}", values))
        return columns + added_columns

    def _build_feature(
        self, problem: Problem, frame_index: int, feature_index: int
    ) -> Sequence[ColumnValues]:
        """Return the one or more columns of X that represent a feature."""
        block, constant = problem.derived_blocks.get(feature_index), np.zeros(problem.n_rows)
        if block is None:
            return self._preprocess_feature(problem, frame_index, feature_index)
        if feature_index not in self._derived_features:  # the model reads the source column
            if self._requirements.text_encoding and not block.includes_source:
                return [constant]
            return self._preprocess_feature(problem, frame_index, feature_index)
        columns = [
            np.asarray(column[problem.row_indices], dtype=float)
            for column in block.get_columns(self._derived_features[feature_index])
        ]
        if frame_index in self._requirements.imputed_columns:
            columns = [np.nan_to_num(column, posinf=0, neginf=0) for column in columns]
        if block.includes_source:
            return [*self._preprocess_feature(problem, frame_index, feature_index), *columns]
        return columns or [constant]

    def _preprocess_feature(
        self, problem: Problem, frame_index: int, feature_index: int
    ) -> Sequence[ColumnValues]:
        if frame_index == PROBE_INDEX:
            return list(problem.stack_columns([feature_index]))
        originals = get_original_columns(problem)
        is_text_encoded = bool(self._requirements.text_encoding)
        is_imputed = frame_index in self._requirements.imputed_columns

        if is_text_encoded and problem.level_counts[feature_index]:
            codes = get_level_codes(problem, feature_index)
            if self._requirements.text_encoding == TEXT_AS_NUMBERS:
                return list(self._encode_category(codes, problem, feature_index))
            categorical = _build_categorical(originals, frame_index, codes)
            return [_add_missing_level(categorical) if is_imputed else categorical]

        values = originals.get_feature_values(feature_index, problem.row_indices)
        requires_conversion = is_text_encoded and not has_numpy_numeric_dtype(values)
        requires_numeric_imputation = is_imputed and values.dtype.kind in _NUMERIC_DTYPE_KINDS
        if not (requires_conversion or requires_numeric_imputation):
            return [_add_missing_level(values) if is_imputed else values]

        [numbers] = problem.stack_columns([feature_index])
        encoder = originals.encoders[frame_index]
        if encoder is not None and encoder.kind in ("date", "duration"):
            numbers = self._standardize_seconds(numbers, feature_index)
        return self._impute_numbers(numbers, feature_index) if is_imputed else [numbers]

    def _encode_category(
        self, codes: np.ndarray, problem: Problem, feature_index: int
    ) -> np.ndarray:
        """Return one-hot or target-encoded columns, of shape (columns, rows)."""
        if feature_index in self._lookup_tables:
            return self._lookup_tables[feature_index][:, codes]
        encoding = self._fit_category_encoding(codes, problem, problem.level_counts[feature_index])
        self._lookup_tables[feature_index] = encoding.lookup_table
        return encoding.training_columns

    def _fit_category_encoding(
        self, codes: np.ndarray, train: Problem, level_count: int
    ) -> CategoryEncoding:
        is_single_column = self._requirements.has_fixed_columns
        if level_count <= (1 if is_single_column else MAX_ONE_HOT_LEVELS):
            return fit_one_hot_encoding(codes, level_count, drop_if_binary=is_single_column)
        targets = train.target.to_matrix(MAX_ENCODED_CLASSES)
        if is_single_column:
            targets = targets[:1]
        lookup_table, training_columns = fit_target_encoding(codes, level_count, targets)
        return CategoryEncoding(
            _restore_target_range(lookup_table, targets),
            _restore_target_range(training_columns, targets),
        )

    def _standardize_seconds(self, seconds: np.ndarray, feature_index: int) -> np.ndarray:
        """Rescale epoch seconds, whose magnitude would keep a solver from converging."""
        if feature_index not in self._scalers:
            scaler = StandardScaler().set_output(transform="default")
            self._scalers[feature_index] = scaler.fit(seconds[:, None])
        return self._scalers[feature_index].transform(seconds[:, None])[:, 0]

    def _impute_numbers(self, values: np.ndarray, feature_index: int) -> list[np.ndarray]:
        """Return the imputed column, and a missing indicator unless the columns are fixed."""
        if feature_index not in self._fill_values:
            self._fill_values[feature_index] = compute_fill_values(values)
        imputed = impute_values(values, self._fill_values[feature_index])
        if self._requirements.has_fixed_columns:
            return [imputed]
        return [imputed, np.isnan(values).astype(float)]

    def _build_placeholder(self, problem: Problem, frame_index: int) -> ColumnValues:
        """Return the values for a column that the model requires and the problem lacks."""
        originals = get_original_columns(problem)
        is_skipped_text = (
            frame_index in originals.skipped_indices
            and originals.frame.dtypes.iloc[frame_index].kind == "O"
        )
        encoder = originals.encoders[frame_index]
        is_derived_source = encoder is not None and encoder.kind == "derived"
        # Skipped text is not a candidate, but the model may vectorize it, so it is passed through.
        if (is_skipped_text or is_derived_source) and not self._requirements.text_encoding:
            frame_rows = originals.get_frame_rows(problem.row_indices)
            if not is_skipped_text:  # a vectorizer with `max_df` would reject a constant
                frame_rows = np.random.default_rng(0).permutation(len(originals.frame))[frame_rows]
            values = originals.get_frame_values(frame_index, frame_rows)
            is_imputed = frame_index in self._requirements.imputed_columns
            return _add_missing_level(values) if is_imputed else values
        constants = self._constants_by_frame_index
        if frame_index not in constants:
            constants[frame_index] = self._choose_constant(originals, frame_index)
        return constants[frame_index].take(np.zeros(problem.n_rows, dtype=int))

    def _choose_constant(self, originals: OriginalColumns, frame_index: int) -> ColumnValues:
        """Return one of the column's own values, which every step of the model accepts."""
        text_encoding, encoder = self._requirements.text_encoding, originals.encoders[frame_index]
        if text_encoding == TEXT_AS_CATEGORIES and encoder and encoder.kind == "category":
            return _build_categorical(originals, frame_index, np.zeros(1, dtype=int))
        column = originals.frame.iloc[:, frame_index]
        is_valid = np.asarray(column.notna() & ~column.isin([np.inf, -np.inf]))
        value = originals.get_frame_values(frame_index, is_valid.argmax(axis=0, keepdims=True))
        if text_encoding and not has_numpy_numeric_dtype(value):
            return np.zeros(1)
        if self._requirements.imputed_columns and not is_valid.any():
            return np.zeros(1)
        return value

    def _build_labels(
        self, originals: OriginalColumns, columns: Sequence[_InputColumn]
    ) -> pd.Index | list[Hashable]:
        if self._requirements.has_fixed_columns and not self._requirements.has_sanitized_labels:
            return originals.frame.columns[list(originals.encoders)]
        labels = [str(column.label) for column in columns]
        if self._requirements.has_sanitized_labels:
            # XGBoost also rejects "<".
            return sanitize_feature_names([label.replace("<", "_") for label in labels])
        unique_labels: dict[str, None] = {}
        for label in labels:  # the user's columns come first, so they keep their labels
            while label in unique_labels:
                label += "_"
            unique_labels[label] = None
        return list(unique_labels)

    def _assemble_matrix(self, problem: Problem, columns: Sequence[_InputColumn]) -> Matrix:
        originals = get_original_columns(problem)
        arrays = [column.values for column in columns]
        if originals.is_unnamed and all(isinstance(array, np.ndarray) for array in arrays):
            return np.column_stack([np.asarray(array) for array in arrays])
        index = originals.frame.index[originals.get_frame_rows(problem.row_indices)]
        return build_frame(arrays, self._labels, index)


def get_original_columns(problem: Problem) -> OriginalColumns:
    assert problem.original_columns is not None, (
        "only a loaded result has original_columns=None, and it uses DesignMatrix"
    )
    return problem.original_columns


def has_numpy_numeric_dtype(values: ColumnValues | pd.Series) -> bool:
    return isinstance(values.dtype, np.dtype) and values.dtype.kind in _NUMERIC_DTYPE_KINDS


def _build_layout(problem: Problem, has_fixed_columns: bool) -> list[tuple[int, int | None]]:
    """Return (frame index, feature index or None) for each column of X before preprocessing."""
    originals = get_original_columns(problem)
    frame_indices = originals.frame_indices.tolist()
    if has_fixed_columns:
        features = {frame_index: feature for feature, frame_index in enumerate(frame_indices)}
        return [(frame_index, features.get(frame_index)) for frame_index in originals.encoders]
    is_shadow = np.array([rows is not None for rows in originals.shadow_row_indices], dtype=bool)
    is_probe = originals.frame_indices == PROBE_INDEX
    feature_order = np.lexsort((frame_indices, is_shadow | is_probe))
    return [(frame_indices[feature], feature) for feature in feature_order.tolist()]


def _restore_target_range(centered_means: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Undo the centering, since a model such as MultinomialNB rejects negative inputs."""
    means = centered_means + targets.mean(axis=1, keepdims=True)
    return means.clip(targets.min(axis=1, keepdims=True), targets.max(axis=1, keepdims=True))


def _build_categorical(
    originals: OriginalColumns, frame_index: int, codes: np.ndarray
) -> pd.Categorical:
    encoder = originals.encoders[frame_index]
    assert encoder is not None
    levels = list(encoder.levels)
    if pd.to_numeric(pd.Series(levels), errors="coerce").notna().all():
        # The prefix keeps a model from converting the levels to numbers.
        levels = [f"level {level}" for level in levels]
    pandas_codes = np.where(codes == len(levels), -1, codes)
    return pd.Categorical.from_codes(pandas_codes, pd.Index(levels, dtype=object))


def _add_missing_level(values: ColumnValues) -> ColumnValues:
    """Replace the missing values of a text or categorical column with a level of their own."""
    if isinstance(values, pd.Categorical):
        renamed = values.rename_categories(str)
        categories = renamed.categories.union([_MISSING_LEVEL], sort=False)
        return renamed.set_categories(categories).fillna(_MISSING_LEVEL)
    objects = np.asarray(values, dtype=object)
    return np.where(pd.isna(objects), _MISSING_LEVEL, objects)
