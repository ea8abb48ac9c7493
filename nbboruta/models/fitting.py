"""Fit any supported estimator on a problem, and normalize its predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn import config_context
from sklearn.pipeline import Pipeline

from nbboruta.data.problem import Problem
from nbboruta.data.splits import make_holdout_split
from nbboruta.models.built_in_models import BaggedForest, LightGBMModel, ValidationSet
from nbboruta.models.design_matrix import DesignMatrix, Matrix, ModelInputs
from nbboruta.models.factory import UserModel, unwrap_estimator
from nbboruta.models.introspection import (
    get_final_estimator,
    get_preprocessing_steps,
    get_shallow_params,
    has_early_stopping,
    has_variance_output,
    is_catboost_estimator,
    is_lightgbm_estimator,
    is_sampler,
    is_xgboost_estimator,
    iter_nested_estimators,
)
from nbboruta.models.nested_splitters import bind_groups
from nbboruta.models.user_inputs import UserInputs
from nbboruta.protocols import Estimator
from nbboruta.runtime.cancellation import CancellationToken, raise_if_cancelled


@dataclass(frozen=True, eq=False)
class FittedModel:
    estimator: Any  # its methods and attributes vary by library
    inputs: ModelInputs[Matrix] | DesignMatrix
    train_problem: Problem

    @property
    def has_user_inputs(self) -> bool:
        return isinstance(self.inputs, UserInputs)

    @cached_property
    def class_codes(self) -> np.ndarray | None:
        """The codes of the classes in the training rows; None unless the task is classification."""
        return np.unique(self.train_problem.y) if self.train_problem.target.n_classes else None

    @property
    def class_labels(self) -> np.ndarray:
        """The user's label for each of `class_codes`."""
        _, first_rows = np.unique(self.train_problem.y, return_index=True)
        return self.train_problem.target.take_rows(first_rows).decode_values()

    @cached_property
    def target_mean_and_scale(self) -> tuple[float, float]:
        """The parameters that standardize a regression target."""
        return self.train_problem.y.mean(), self.train_problem.y.std() or 1.0

    @cached_property
    def has_original_labels(self) -> bool:
        """Whether the estimator is fitted on the user's target values, not on encoded ones."""
        if not self.has_user_inputs:
            return False
        return self.class_codes is None or not has_integer_class_requirement(self.estimator)

    def encode_target(self, problem: Problem) -> np.ndarray:
        """Return the target on the scale of `predict_outputs`. An unseen class is -1."""
        if self.class_codes is None:
            return self._standardize_target(problem.y)
        return pd.Index(self.class_codes).get_indexer(pd.Index(problem.y))

    def get_fit_target(self, problem: Problem, X: Matrix) -> np.ndarray | pd.Series:
        """Return the `y` to pass to the estimator with `X`."""
        if self.has_original_labels:
            return align_target(X, problem.target.decode_values(), problem)
        return self.encode_target(problem)

    def drop_unseen_classes(self, problem: Problem) -> Problem:
        if self.class_codes is None:
            return problem
        return problem.take_rows(np.flatnonzero(self.encode_target(problem) >= 0))

    def convert_input(self, X: Matrix) -> Matrix:
        """Name an array's columns for LightGBM's wrapper, which always records feature names."""
        if isinstance(X, np.ndarray) and is_lightgbm_estimator(self.estimator):
            return pd.DataFrame(X, columns=[f"x{index}" for index in range(X.shape[1])], copy=False)
        return X

    def predict_outputs(self, X: Matrix) -> np.ndarray:
        """Return standardized predictions (rows, 1), or class probabilities (rows, classes).

        Without `predict_proba`, they are the softmax of the margins, or else one-hot predictions.
        """
        X = self.convert_input(X)
        if self.class_codes is None:
            return self._predict_regression_outputs(X)
        if hasattr(self.estimator, "predict_proba") and not self._has_raw_scores_only:
            return np.asarray(self.estimator.predict_proba(X))
        if (margins := self.predict_margins(X)) is not None:
            if margins.ndim == 1:
                margins = np.column_stack([-margins, margins])
            return special.softmax(margins, axis=1)
        labels = self.class_labels if self.has_original_labels else np.arange(len(self.class_codes))
        predictions = np.asarray(self.estimator.predict(X)).reshape(-1, 1)
        return (predictions == labels).astype(float)

    def predict_margins(self, X: Matrix) -> np.ndarray | None:
        """Return decision scores, (rows, classes) or (rows,) if binary; None if there are none."""
        assert self.class_codes is not None
        if self._has_raw_scores_only:
            return np.asarray(self.estimator.predict(self.convert_input(X), raw_score=True))
        if not hasattr(self.estimator, "decision_function"):
            return None
        margins = np.asarray(self.estimator.decision_function(self.convert_input(X)))
        # One-vs-one scores have a column per pair of classes.
        return margins if margins.shape[1:] in ((), self.class_codes.shape) else None

    @property
    def _has_raw_scores_only(self) -> bool:
        """LightGBM cannot compute probabilities under a custom objective."""
        final = get_final_estimator(self.estimator)
        return is_lightgbm_estimator(final) and callable(final.objective)

    def _standardize_target(self, values: np.ndarray) -> np.ndarray:
        mean, scale = self.target_mean_and_scale
        return (values - mean) / scale

    def _predict_regression_outputs(self, X: Matrix) -> np.ndarray:
        outputs = np.asarray(self.estimator.predict(X)).reshape(len(X), -1)
        if outputs.shape[1] == 1 or has_variance_output(self.estimator):
            predictions = outputs[:, :1]
        else:  # several quantiles
            predictions = np.median(outputs, axis=1, keepdims=True)
        is_risk_score = getattr(get_final_estimator(self.estimator), "_predict_risk_score", True)
        if not is_risk_score:  # this scikit-survival model predicts durations
            return -predictions
        return self._standardize_target(predictions) if self.has_original_labels else predictions


def has_integer_class_requirement(model: object) -> bool:
    """Whether the classes must be 0, 1, 2 and so on: for XGBoost, and for LightGBM's `eval_y`."""
    final = get_final_estimator(model)
    if has_early_stopping(final) and is_lightgbm_estimator(final):
        return True
    return any(is_xgboost_estimator(estimator) for estimator in iter_nested_estimators(model))


def align_target(X: object, y: np.ndarray, problem: Problem) -> np.ndarray | pd.Series:
    """Return `y` as a Series with the index of `X` if `X` is a frame and `y` is not structured."""
    if isinstance(X, pd.DataFrame) and not y.dtype.names:
        return pd.Series(y, X.index, name=problem.target.name)
    return y


def fit_model(
    model: object,
    train: Problem,
    stop: CancellationToken | None = None,
    validation: Problem | None = None,
) -> FittedModel:
    """Fit `model` in place. A booster that supports it stops early on `validation`.

    If the booster requires a validation set and `validation` is None, it is split from `train`.
    """
    raise_if_cancelled(stop)
    estimator = unwrap_estimator(model)
    final = get_final_estimator(estimator)
    if has_early_stopping(final):
        if validation is None:
            train_rows, validation_rows = make_holdout_split(train, np.random.default_rng(0))
            train, validation = train.take_rows(train_rows), train.take_rows(validation_rows)
    elif isinstance(model, UserModel) and not is_catboost_estimator(final):
        validation = None
    if isinstance(estimator, BaggedForest):
        # As one ordinal column, a category is sampled for a split as often as any other feature.
        train = replace(train, level_counts=np.zeros_like(train.level_counts))

    weights = train.weights
    if isinstance(model, UserModel):
        fitted = FittedModel(estimator, UserInputs(train, model.requirements), train)
        bind_groups(estimator, train.groups)
    else:
        fitted = FittedModel(estimator, DesignMatrix(train), train)
        if weights is not None:
            weights = weights / weights.mean()
    if validation is not None:
        validation = fitted.drop_unseen_classes(validation)
        if not validation.n_rows:
            validation = None

    if isinstance(estimator, BaggedForest):
        X = np.asarray(fitted.inputs.matrix)
        estimator.fit_trees(X, fitted.encode_target(train), weights, stop)
    elif isinstance(estimator, LightGBMModel):
        X = np.asarray(fitted.inputs.matrix)
        validation_set = None if validation is None else _build_validation_set(fitted, validation)
        estimator.fit_trees(X, train.target, weights, stop, validation_set)
    else:
        _fit_estimator(fitted, weights, stop, validation)
    return fitted


def _build_validation_set(fitted: FittedModel, validation: Problem) -> ValidationSet:
    X = np.asarray(fitted.inputs.transform(validation))
    return ValidationSet(X, fitted.encode_target(validation), validation.weights)


def _fit_estimator(
    fitted: FittedModel,
    weights: np.ndarray | None,
    stop: CancellationToken | None,
    validation: Problem | None,
) -> None:
    """Fit `fitted.estimator` through the scikit-learn interface."""
    estimator = fitted.estimator
    final = get_final_estimator(estimator)
    X = fitted.convert_input(fitted.inputs.matrix)
    y = fitted.get_fit_target(fitted.train_problem, X)
    fit_parameters: dict[str, object] = {}
    if weights is not None:
        fit_parameters["sample_weight"] = weights.astype(float)  # a copy: `fit` may modify it
    if is_lightgbm_estimator(final):
        fit_parameters["callbacks"] = [lambda _: raise_if_cancelled(stop)]
        if fitted.has_user_inputs and not fitted.has_original_labels:
            _renumber_class_weight(get_final_estimator(estimator), fitted.class_labels)

    if validation is None:
        prefix = _get_final_step_prefix(estimator)
        prefixed_parameters = {prefix + name: value for name, value in fit_parameters.items()}
        with config_context(enable_metadata_routing=False if fit_parameters else None):
            estimator.fit(X, y, **prefixed_parameters)
        return

    X_validation = fitted.convert_input(fitted.inputs.transform(validation))
    y_validation = fitted.get_fit_target(validation, X_validation)
    # Pipeline.fit would not transform the validation set, so the steps are fitted here.
    for step in get_preprocessing_steps(estimator):
        if is_sampler(step):
            X, y = step.fit_resample(X, y)
        else:
            X = step.fit_transform(X, y)
            X_validation = step.transform(X_validation)
    fit_parameters |= _build_eval_set_kwargs(final, X_validation, y_validation, validation.weights)
    get_final_estimator(estimator).fit(X, y, **fit_parameters)


def _renumber_class_weight(estimator: Estimator, class_labels: np.ndarray) -> None:
    """Key a `class_weight` dictionary by the class numbers that replace the labels."""
    weight_by_label = get_shallow_params(estimator).get("class_weight")
    if isinstance(weight_by_label, dict):
        weights = [weight_by_label.get(label, 1) for label in class_labels]
        estimator.set_params(class_weight=dict(enumerate(weights)))


def _build_eval_set_kwargs(
    booster: object, X: Matrix, y: np.ndarray | pd.Series, weights: np.ndarray | None
) -> dict[str, object]:
    """Return the arguments to `booster.fit` that make (X, y) its validation set."""
    if is_catboost_estimator(booster):
        return {"eval_set": (X, y)}
    if is_xgboost_estimator(booster):
        weights_by_set = None if weights is None else [weights]
        return {"eval_set": [(X, y)], "sample_weight_eval_set": weights_by_set, "verbose": False}
    return {"eval_X": X, "eval_y": y, "eval_sample_weight": [weights]}


def _get_final_step_prefix(model: object) -> str:
    """Return the "step__" prefix that routes a fit parameter to the final estimator."""
    if not isinstance(model, Pipeline):
        return ""
    step_name, step = model.steps[-1]
    return f"{step_name}__{_get_final_step_prefix(step)}"
