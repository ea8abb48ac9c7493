"""Native importance: a fitted model's gain, impurity decrease or coefficients."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from nbboruta.models.built_in_models import LightGBMModel
from nbboruta.models.design_matrix import FeatureMapping, Matrix, take_permuted_rows
from nbboruta.models.fitting import FittedModel
from nbboruta.models.introspection import (
    get_final_estimator,
    get_preprocessing_steps,
    infer_estimator_task,
    is_lightgbm_estimator,
    is_sampler,
    is_xgboost_estimator,
)

if TYPE_CHECKING:
    import xgboost

type TransformedMatrix = Matrix | sparse.csr_array | sparse.csr_matrix

_SAMPLE_ROW_COUNT = 2000  # enough to trace columns and to estimate standard deviations


class Transformer(Protocol):
    def transform(self, X: TransformedMatrix, /) -> TransformedMatrix: ...


@dataclass
class FinalEstimator(FeatureMapping):
    """The last step of a fitted model, with the feature that each of its inputs derives from."""

    estimator: Any  # its methods and attributes vary by library
    preprocessing_steps: list[Transformer]
    feature_indices: np.ndarray
    n_features: int

    def apply_preprocessing(self, X: TransformedMatrix) -> TransformedMatrix:
        for step in self.preprocessing_steps:
            X = step.transform(X)
        return X


def extract_final_estimator(fitted: FittedModel) -> FinalEstimator | None:
    """Return the final estimator, or None if a step combines features, as PCA does."""
    model = getattr(fitted.estimator, "best_estimator_", fitted.estimator)
    steps = [step for step in get_preprocessing_steps(model) if not is_sampler(step)]
    inputs = fitted.inputs
    final = FinalEstimator(
        get_final_estimator(model), steps, inputs.feature_indices, inputs.n_features
    )
    if not steps:
        return final
    feature_indices = _trace_feature_indices(final, _sample_rows(inputs.matrix))
    return None if feature_indices is None else replace(final, feature_indices=feature_indices)


def compute_native_importance(fitted: FittedModel, final: FinalEstimator) -> np.ndarray | None:
    """Return scores of shape (features,), or None if the estimator provides none."""
    estimator = final.estimator
    if isinstance(estimator, LightGBMModel) or is_lightgbm_estimator(estimator):
        return final.sum_by_feature(estimator.booster_.feature_importance("gain"))
    if is_xgboost_estimator(estimator) and estimator.booster != "gblinear":
        booster = get_best_xgboost_booster(estimator)
        gain_by_name = booster.get_score(importance_type="total_gain")
        default_names = [f"f{index}" for index in range(len(final.feature_indices))]
        gains = [gain_by_name.get(name, 0) for name in booster.feature_names or default_names]
        return final.sum_by_feature(np.array(gains))
    if (coefficients := get_coefficients(final)) is not None:
        X = convert_to_dense_array(final.apply_preprocessing(_sample_rows(fitted.inputs.matrix)))
        standardized_coefficients = coefficients * np.nanstd(X, axis=0)
        return np.sqrt(final.sum_by_feature((standardized_coefficients**2).sum(axis=0)))
    try:
        scores = getattr(estimator, "feature_importances_", None)
    except NotImplementedError:  # raised by scikit-survival's forests
        return None
    if scores is None or np.shape(scores) != final.feature_indices.shape:
        return None
    return final.sum_by_feature(np.asarray(scores, dtype=float))


def get_coefficients(final: FinalEstimator) -> np.ndarray | None:
    """Return `coef_` with shape (outputs, inputs), or None if there is none of that shape."""
    raw_coefficients = getattr(final.estimator, "coef_", None)
    if raw_coefficients is None:
        return None
    if is_xgboost_estimator(final.estimator):
        # gblinear stores its weights as (inputs, outputs); `coef_` reshapes without transposing.
        [dump] = final.estimator.get_booster().get_dump(dump_format="json")
        return np.reshape(json.loads(dump)["weight"], (len(final.feature_indices), -1)).T
    coefficients = convert_to_dense_array(raw_coefficients)
    if coefficients.ndim == 2 and infer_estimator_task(final.estimator) == "survival":
        # Coxnet's shape is (inputs, alphas), and it predicts with the last alpha.
        coefficients = coefficients[:, -1]
    coefficients = np.atleast_2d(coefficients)
    return coefficients if coefficients.shape[1] == len(final.feature_indices) else None


def get_best_xgboost_booster(estimator: xgboost.XGBModel) -> xgboost.Booster:
    """Return the booster without the trees after the best iteration of early stopping."""
    booster = estimator.get_booster()
    best_iteration = getattr(estimator, "best_iteration", None)
    return booster if best_iteration is None else booster[: best_iteration + 1]


def convert_to_dense_array(X: TransformedMatrix) -> np.ndarray:
    if isinstance(X, pd.DataFrame):
        return X.to_numpy(float, na_value=np.nan)
    return X.toarray() if sparse.issparse(X) else np.asarray(X, dtype=float)


def _trace_feature_indices(final: FinalEstimator, X: Matrix) -> np.ndarray | None:
    """Return the source feature of each preprocessed column, or None if one has several.

    For each bit of the feature index, the features with that bit clear are shifted by one row,
    and then those with it set. A column with one source changes in only one of the two cases,
    which gives that bit of its source's index.
    """
    rows = np.arange(len(X))
    baseline = final.apply_preprocessing(X)

    def find_dependent_columns(is_shifted: np.ndarray) -> np.ndarray:
        rows_by_column = dict.fromkeys(np.flatnonzero(is_shifted).tolist(), np.roll(rows, 1))
        shifted = final.apply_preprocessing(take_permuted_rows(X, rows, rows_by_column))
        return _find_changed_columns(baseline, shifted)

    source_indices = np.zeros(baseline.shape[1], dtype=int)
    has_source = np.zeros(baseline.shape[1], dtype=bool)
    for bit in range(final.n_features.bit_length()):
        is_bit_set = (final.feature_indices >> bit) % 2 == 1
        depends_on_clear = find_dependent_columns(~is_bit_set)
        depends_on_set = find_dependent_columns(is_bit_set)
        if (depends_on_clear & depends_on_set).any():
            return None
        source_indices |= depends_on_set.astype(int) << bit
        has_source |= depends_on_clear | depends_on_set
    return np.where(has_source, source_indices, final.n_features)


def _sample_rows(X: Matrix) -> Matrix:
    if len(X) <= _SAMPLE_ROW_COUNT:
        return X
    stride = len(X) // _SAMPLE_ROW_COUNT
    return take_permuted_rows(X, np.arange(0, len(X), stride))


def _find_changed_columns(before: TransformedMatrix, after: TransformedMatrix) -> np.ndarray:
    """Return a mask of the columns in which any value differs. Missing values compare equal."""
    if sparse.issparse(before):
        return np.asarray((before != after).sum(axis=0)).ravel() > 0
    before, after = np.asarray(before), np.asarray(after)
    before = np.where(pd.isna(before), np.inf, before)
    after = np.where(pd.isna(after), np.inf, after)
    return (before != after).any(axis=0)
