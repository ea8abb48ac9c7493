"""Fit the run's model once and compute the requested importance of every feature."""

from dataclasses import dataclass

import numpy as np

from nbboruta.data.original_columns import TEXT_AS_NUMBERS, PreprocessingRequirements
from nbboruta.data.problem import Problem
from nbboruta.data.splits import make_holdout_split
from nbboruta.errors import InputError
from nbboruta.importance.native import compute_native_importance, extract_final_estimator
from nbboruta.importance.out_of_bag import compute_out_of_bag_importance
from nbboruta.importance.permutation import compute_permutation_importance
from nbboruta.importance.screening import screen_columns, should_screen
from nbboruta.importance.shap_values import compute_absolute_shap_values
from nbboruta.models.built_in_models import LightGBMModel
from nbboruta.models.factory import (
    create_model,
    get_preprocessing_requirements,
    is_built_in_booster,
    unwrap_estimator,
)
from nbboruta.models.fitting import FittedModel, fit_model
from nbboruta.models.introspection import (
    BoosterLibrary,
    get_booster_library,
    get_final_estimator,
    has_native_importance,
)
from nbboruta.options.definition import Options
from nbboruta.protocols import ImportanceFunction
from nbboruta.runtime.cancellation import CancellationToken

# Under the null, a split on k levels gains about k times as much as a split on a binary feature,
# and a split on a numeric feature about ten times as much.
_MAX_LEVELS_FOR_GAIN = 16
# Test rows with unseen levels are dropped only if more than this fraction of the rows remains.
_MIN_RETAINED_TEST_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class ImportanceScores:
    values: np.ndarray  # (features,)
    kind: str | ImportanceFunction  # the importance that was used, with "auto" resolved
    fitted_model: FittedModel | None = None  # set if fitted on all rows, for reuse in scoring


def compute_importance(
    problem: Problem,
    options: Options,
    kind: str | ImportanceFunction,
    seed: int,
    thread_count: int,
    stop: CancellationToken | None,
) -> ImportanceScores:
    """Fit a model and score each feature. `kind` is a value of the `importance` option."""
    rng = np.random.default_rng(seed)
    has_rounds = bool(options.method_spec.null_feature_kind)
    model = create_model(problem, options, seed, thread_count, reseed=has_rounds)
    estimator = get_final_estimator(unwrap_estimator(model))
    requirements = get_preprocessing_requirements(problem, options)
    if kind == "auto" and _has_cardinality_bias(estimator, problem, requirements):
        kind = "permutation"

    has_native_scores = isinstance(estimator, LightGBMModel) or has_native_importance(estimator)
    train = test = problem
    if kind in ("shap", "permutation") or (kind == "auto" and not has_native_scores):
        train, test = _split_train_test(problem, requirements, rng)
    if train.target.is_constant:
        return ImportanceScores(np.zeros(problem.n_columns), kind)

    column_indices = np.arange(problem.n_columns)
    is_default_booster = isinstance(model, LightGBMModel) and is_built_in_booster(options.model)
    if options.is_fast_rule and is_default_booster and should_screen(train):
        column_indices = screen_columns(train)
        train, test = train.select_columns(column_indices), test.select_columns(column_indices)

    def expand_scores(scores: np.ndarray) -> np.ndarray:
        """A column that was screened out scores 0, like one that the model does not use."""
        expanded = np.zeros(problem.n_columns, dtype=scores.dtype)
        expanded[column_indices] = scores
        return expanded

    # PowerShap stops early: an overfitted noise feature would beat a new probe in every round.
    # With dependent rows, the validation loss can rise from the first tree, so it is not used.
    is_powershap = options.method == "powershap"
    is_booster = is_built_in_booster(options.model) or get_booster_library(estimator) is not None
    should_stop_early = is_powershap and is_booster and not test.has_dependent_rows
    fitted = fit_model(model, train, stop, validation=test if should_stop_early else None)

    if not isinstance(kind, str):
        return ImportanceScores(_call_importance_function(kind, fitted), kind)
    if kind == "oob":
        return ImportanceScores(compute_out_of_bag_importance(fitted, rng, stop), kind)
    final = extract_final_estimator(fitted)
    if kind == "shap":
        magnitudes, weights = compute_absolute_shap_values(
            fitted, final, test, rng, thread_count, stop
        )
        by_row = magnitudes.max(axis=1) if is_powershap else magnitudes.mean(axis=1)
        return ImportanceScores(expand_scores(np.average(by_row, axis=0, weights=weights)), kind)

    native_scores = None if final is None else compute_native_importance(fitted, final)
    if kind != "permutation" and native_scores is not None:
        return ImportanceScores(
            expand_scores(native_scores), "native", fitted if train is problem else None
        )
    if kind == "native":
        raise InputError(
            'importance="native" requires `feature_importances_` or `coef_` for the columns of X; '
            f'{type(estimator).__name__} provides neither. Use importance="permutation" or "shap".'
        )
    if test is train:  # the expected native scores are unavailable, and no rows were held out
        return compute_importance(problem, options, "permutation", seed, thread_count, stop)
    used_features = (
        np.arange(test.n_columns) if native_scores is None else np.flatnonzero(native_scores)
    )
    scores = compute_permutation_importance(fitted, test, used_features, rng, stop)
    return ImportanceScores(expand_scores(scores), "permutation")


def _has_cardinality_bias(
    estimator: object, problem: Problem, requirements: PreprocessingRequirements | None
) -> bool:
    """Whether the shadow of a high-cardinality category would dominate the gain.

    LightGBM and XGBoost sort a category's levels by the target. All of the table's columns are
    checked, so that the importance does not change as features are rejected.
    """
    originals = problem.original_columns
    if originals is None or requirements is None or requirements.text_encoding == TEXT_AS_NUMBERS:
        return False
    if get_booster_library(estimator) not in (BoosterLibrary.LIGHTGBM, BoosterLibrary.XGBOOST):
        return False
    return any(
        encoder is not None and len(encoder.levels) > _MAX_LEVELS_FOR_GAIN
        for encoder in originals.encoders.values()
    )


def _split_train_test(
    problem: Problem, requirements: PreprocessingRequirements | None, rng: np.random.Generator
) -> tuple[Problem, Problem]:
    train_rows, test_rows = make_holdout_split(problem, rng)
    train, test = problem.take_rows(train_rows), problem.take_rows(test_rows)
    if requirements is None or requirements.text_encoding:
        return train, test
    # The model encodes the categories itself, and its encoder may reject an unseen level.
    category_indices = np.flatnonzero(problem.level_counts)
    has_known_levels = np.ones(test.n_rows, dtype=bool)
    for train_codes, test_codes in zip(
        train.stack_columns(category_indices), test.stack_columns(category_indices), strict=True
    ):
        has_known_levels &= np.isin(test_codes, train_codes) | np.isnan(test_codes)
    if _MIN_RETAINED_TEST_FRACTION * test.n_rows < has_known_levels.sum() < test.n_rows:
        test = test.take_rows(np.flatnonzero(has_known_levels))
    return train, test


def _call_importance_function(function: ImportanceFunction, fitted: FittedModel) -> np.ndarray:
    X = fitted.convert_input(fitted.inputs.matrix)
    output = function(fitted.estimator, X, fitted.get_fit_target(fitted.train_problem, X))
    try:
        scores = np.asarray(output, dtype=float)
    except TypeError, ValueError:
        raise InputError(
            f"The importance function must return numbers; got {type(output).__name__}."
        ) from None
    if scores.shape != (X.shape[1],):
        raise InputError(
            f"The importance function must return one score for each of X's {X.shape[1]} "
            f"columns, shadows included; got shape {scores.shape}."
        )
    if not np.isfinite(scores).all():
        raise InputError("The importance function must return finite scores; got NaN or infinity.")
    return fitted.inputs.sum_by_feature(scores)
