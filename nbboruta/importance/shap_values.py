"""Absolute SHAP values on held-out rows (Lundberg and Lee, 2017)."""

import numpy as np
import pandas as pd
from scipy import sparse

from nbboruta.data.problem import Problem
from nbboruta.importance.native import (
    FinalEstimator,
    TransformedMatrix,
    convert_to_dense_array,
    get_best_xgboost_booster,
    get_coefficients,
)
from nbboruta.models.built_in_models import LightGBMModel
from nbboruta.models.design_matrix import Matrix, take_permuted_rows
from nbboruta.models.fitting import FittedModel
from nbboruta.models.introspection import (
    FOREST_TYPES,
    get_booster_library,
    get_shallow_params,
    has_categorical_splits,
    has_variance_output,
    is_lightgbm_estimator,
    is_xgboost_estimator,
)
from nbboruta.protocols import Estimator
from nbboruta.runtime.batching import iter_batches
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled
from nbboruta.runtime.thread_limits import get_thread_limit

_MAX_EXPLAINED_ROWS = 250  # enough for a mean; the cost is linear in the rows
_PERMUTATIONS_PER_ROW = 2  # few suffice, since the estimates are averaged over rows
_MAX_CELLS_PER_PREDICTION = 2**22  # 32 MB of float64


def compute_absolute_shap_values(
    fitted: FittedModel,
    final: FinalEstimator | None,
    test: Problem,
    rng: np.random.Generator,
    thread_count: int,
    stop: CancellationToken | None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return |SHAP| of shape (rows, outputs, features) for a row sample, and the rows' weights.

    Outputs are kept separate because the signed values of different classes would cancel.
    """
    test = test.take_rows(rng.permutation(test.n_rows)[:_MAX_EXPLAINED_ROWS])
    X = fitted.inputs.transform(test)
    if final is not None:
        values = _compute_exact_values(final, final.apply_preprocessing(X), thread_count)
        if values is not None:
            return np.abs(final.sum_by_feature(values)), test.weights
    return np.abs(_estimate_values_by_sampling(fitted, X, rng, stop)), test.weights


def _compute_exact_values(
    final: FinalEstimator, X: TransformedMatrix, thread_count: int
) -> np.ndarray | None:
    """Return values of shape (rows, outputs, columns) for a tree or linear model, else None."""
    estimator = final.estimator
    row_count, column_count = X.shape
    if _has_builtin_tree_shap(estimator):
        contributions = _predict_booster_contributions(final, X, thread_count)
        # The last column of each output is the expected value.
        values = contributions.reshape(row_count, -1, column_count + 1)[:, :, :-1]
        return values[:, :1] if has_variance_output(estimator) else values
    if (coefficients := get_coefficients(final)) is not None:
        dense = convert_to_dense_array(X)
        centered = np.nan_to_num(dense - np.nanmean(dense, axis=0))
        return centered[:, None, :] * coefficients
    if _has_tree_explainer_support(estimator):
        import shap  # deferred: the import takes seconds, and boosters do not need it

        explainer = shap.TreeExplainer(estimator)
        values = explainer.shap_values(convert_to_dense_array(X), check_additivity=False)
        return np.reshape(values, (row_count, column_count, -1)).transpose(0, 2, 1)
    return None


def _has_builtin_tree_shap(estimator: Estimator) -> bool:
    """Whether `estimator` is a booster whose trees have constant, scalar leaves."""
    if get_booster_library(estimator) is None:
        return isinstance(estimator, LightGBMModel)
    parameters = get_shallow_params(estimator)
    return not (
        parameters.get("linear_tree")
        or parameters.get("linear_trees")
        or parameters.get("booster") == "gblinear"
        or parameters.get("multi_strategy") == "multi_output_tree"
    )


def _has_tree_explainer_support(estimator: object) -> bool:
    if has_categorical_splits(estimator):  # shap would read them as thresholds
        return False
    class_name = type(estimator).__name__
    if class_name.startswith("GradientBoosting"):
        is_multiclass = len(getattr(estimator, "classes_", ())) > 2
        return not is_multiclass and getattr(estimator, "init", None) is None
    return isinstance(estimator, FOREST_TYPES) or class_name.startswith(
        ("DecisionTree", "HistGradientBoosting")
    )


def _predict_booster_contributions(
    final: FinalEstimator, X: TransformedMatrix, thread_count: int
) -> np.ndarray:
    estimator = final.estimator
    if isinstance(estimator, LightGBMModel) or is_lightgbm_estimator(estimator):
        dense = X.toarray() if sparse.issparse(X) else X
        return np.asarray(estimator.booster_.predict(dense, pred_contrib=True))
    if is_xgboost_estimator(estimator):
        from xgboost import DMatrix

        thread_limit = get_thread_limit("openmp", thread_count)
        data = DMatrix(X, missing=estimator.missing, nthread=thread_limit, enable_categorical=True)
        return get_best_xgboost_booster(estimator).predict(data, pred_contribs=True)
    from catboost import Pool  # ty: ignore[import-not-found]

    pool = Pool(
        X,
        cat_features=estimator.get_cat_feature_indices(),
        text_features=estimator.get_text_feature_indices() or None,
    )
    return estimator.get_feature_importance(pool, type="ShapValues", thread_count=thread_count)


def _estimate_values_by_sampling(
    fitted: FittedModel, X: Matrix, rng: np.random.Generator, stop: CancellationToken | None
) -> np.ndarray:
    """Estimate values of shape (rows, outputs, features) (Štrumbelj and Kononenko, 2014).

    Each path starts at a background row and takes the explained row's features one at a time,
    in random order. shap's model-agnostic explainers are not used: they reseed NumPy's global
    generator, which changes the user's random state and makes parallel rounds irreproducible.
    """
    inputs, row_count = fitted.inputs, len(X)
    feature_count = inputs.n_features
    step_count = feature_count + 1
    background_rows = rng.integers(len(inputs.matrix), size=row_count * _PERMUTATIONS_PER_ROW)
    stacked = _concatenate_rows(X, take_permuted_rows(inputs.matrix, background_rows))
    cells_per_row = _PERMUTATIONS_PER_ROW * step_count * X.shape[1]

    batch_values = []
    for rows in iter_batches(np.arange(row_count), cells_per_row, _MAX_CELLS_PER_PREDICTION):
        raise_if_cancelled(stop)
        path_shape = (len(rows), _PERMUTATIONS_PER_ROW)
        # (rows, permutations, features): the step after which each feature is switched
        switch_steps = rng.permuted(
            np.broadcast_to(np.arange(feature_count), (*path_shape, feature_count)), axis=2
        )
        # (rows, permutations, steps): the rows of `stacked` at the two ends of each path
        end_rows = np.broadcast_to(rows[:, None, None], (*path_shape, step_count))
        permutation_offsets = np.arange(_PERMUTATIONS_PER_ROW)[:, None]
        start_rows = row_count + _PERMUTATIONS_PER_ROW * end_rows + permutation_offsets
        rows_by_column = {}
        for column_index, feature_index in enumerate(inputs.feature_indices.tolist()):
            if feature_index < feature_count:
                is_switched = switch_steps[:, :, feature_index, None] < np.arange(step_count)
                rows_by_column[column_index] = np.where(is_switched, end_rows, start_rows).ravel()
        paths = take_permuted_rows(stacked, end_rows.ravel(), rows_by_column)
        outputs = fitted.predict_outputs(paths).reshape(*path_shape, step_count, -1)
        step_changes = np.diff(outputs, axis=2)
        contributions = np.take_along_axis(step_changes, switch_steps[..., None], axis=2)
        batch_values.append(contributions.mean(axis=1).transpose(0, 2, 1))

    values = np.concatenate(batch_values)
    if fitted.class_codes is not None:
        return values
    _, target_scale = fitted.target_mean_and_scale
    return values * target_scale


def _concatenate_rows(first: Matrix, second: Matrix) -> Matrix:
    if isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame):
        return pd.concat([first, second])
    return np.vstack([first, second])
