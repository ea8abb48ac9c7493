"""Infer an estimator's library, task and capabilities from its type and parameters."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from enum import StrEnum
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, TypeGuard

import numpy as np
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from nbboruta.protocols import Estimator

if TYPE_CHECKING:
    from lightgbm import LGBMModel
    from xgboost import XGBModel


class BoosterLibrary(StrEnum):
    """A gradient boosting library. The value is the name of its package."""

    LIGHTGBM = "lightgbm"
    XGBOOST = "xgboost"
    CATBOOST = "catboost"


FOREST_TYPES = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)
_KNOWN_PACKAGES = frozenset({"sklearn", "imblearn", "sksurv", *BoosterLibrary})
# Third-party estimators inherit from these subpackages too, so they identify nothing.
_BASE_CLASS_SUBPACKAGES = ("base", "utils")
# Parameters that hold a list or a function but refer to no column.
_COLUMN_INDEPENDENT_PARAMETER = re.compile(
    "class_weights?|class_prior|priors|weights|sampling_strategy|hidden_layer_sizes|alphas|Cs"
    "|l1_ratios?|.*_range|.*_bounds|objective|(eval_)?metric|scoring|score_func|callbacks|cv"
    "|random_state|max_features|transform_input"
)
_COLUMN_COUNT_OR_INDEX_PARAMETER = re.compile(
    "k|n_components|n_nonzero_coefs|.*features?(_to_select)?"
)
# Strings such as "name:age", "(0,-1,1)", "3" and "splits.json".
_COLUMN_REFERENCE_STRING = re.compile(r"^name:|\d\s*[,:]|^\W*\d+\W*$|\.json$")
_ESTIMATOR_LIST_PARAMETERS = ("steps", "estimators", "transformer_list")
_SEARCH_SPACE_PARAMETERS = ("param_grid", "param_distributions")
_EARLY_STOPPING_PARAMETERS = (
    "early_stopping_rounds",
    "early_stopping_round",
    "early_stopping",
    "n_iter_no_change",
)


def get_final_estimator(model: object) -> Any:
    """Return the last step of a possibly nested Pipeline, or else `model` itself."""
    return get_final_estimator(model[-1]) if isinstance(model, Pipeline) else model


def get_preprocessing_steps(model: object) -> list[Any]:
    """Return the transformers and samplers before the last step of a possibly nested Pipeline."""
    if not isinstance(model, Pipeline):
        return []
    steps = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    return steps + get_preprocessing_steps(model[-1])


def is_sampler(step: object) -> bool:
    """Whether a Pipeline step resamples the rows, as imbalanced-learn's samplers do."""
    return hasattr(step, "fit_resample")


def get_booster_library(model: object) -> BoosterLibrary | None:
    """Identify a booster by its base classes, without importing an optional library."""
    packages = {module.partition(".")[0] for module in _get_base_modules(model)}
    return next((library for library in BoosterLibrary if library in packages), None)


def is_lightgbm_estimator(model: object) -> TypeGuard[LGBMModel]:
    return get_booster_library(model) is BoosterLibrary.LIGHTGBM


def is_xgboost_estimator(model: object) -> TypeGuard[XGBModel]:
    return get_booster_library(model) is BoosterLibrary.XGBOOST


def is_catboost_estimator(model: object) -> bool:
    return get_booster_library(model) is BoosterLibrary.CATBOOST


def infer_estimator_task(
    model: object,
) -> Literal["classification", "regression", "survival", "auto"]:
    """Return the task that `model` declares, or "auto" if it declares none."""
    final = get_final_estimator(model)
    if any(module.startswith("sksurv.") for module in _get_base_modules(final)):
        return "survival"
    estimator_type = getattr(final, "_estimator_type", None)
    if estimator_type is None and hasattr(final, "__sklearn_tags__"):
        estimator_type = final.__sklearn_tags__().estimator_type
    if estimator_type == "classifier":
        return "classification"
    return "regression" if estimator_type == "regressor" else "auto"


def iter_nested_estimators(value: object) -> Iterator[Estimator]:
    """Yield every estimator in `value`, outermost first.

    A FrozenEstimator is not entered: its clone is the user's own object, which must not change.
    """
    if _is_estimator(value):
        yield value
        if not isinstance(value, FrozenEstimator):
            yield from iter_nested_estimators(list(get_shallow_params(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iter_nested_estimators(item)


def get_shallow_params(estimator: Estimator) -> Mapping[str, Any]:
    return estimator.get_params(deep=False)


def has_native_importance(estimator: object) -> bool:
    """Whether `estimator` is a tree or linear model. Other types reveal it only once fitted."""
    modules = _get_base_modules(estimator)
    if modules[0].startswith("sklearn.svm"):
        return getattr(estimator, "kernel", "linear") == "linear"
    return (
        any(module.startswith("sklearn.linear_model") for module in modules)
        or get_booster_library(estimator) is not None
        or hasattr(type(estimator), "feature_importances_")
    )


def has_categorical_splits(estimator: object) -> bool:
    """Whether a fitted scikit-learn tree model splits on sets of levels, not only on thresholds."""
    return getattr(estimator, "is_categorical_", None) is not None


def has_variance_output(model: object) -> bool:
    """Whether CatBoost predicts a variance as a second output, after the mean."""
    return any(
        get_shallow_params(estimator).get(name) == "RMSEWithUncertainty"
        for estimator in iter_nested_estimators(model)
        if is_catboost_estimator(estimator)
        for name in ("loss_function", "objective")
    )


def has_early_stopping(estimator: Estimator) -> bool:
    """Whether `estimator` is a booster that cannot be fitted without a validation set."""
    library = get_booster_library(estimator)
    if library is None:
        return False
    parameters = get_shallow_params(estimator)
    if library is BoosterLibrary.CATBOOST:
        # CatBoost ignores `early_stopping_rounds` when there is no validation set.
        return bool(parameters.get("use_best_model"))
    callbacks = parameters.get("callbacks") or ()
    if any(type(callback).__name__ == "EarlyStopping" for callback in callbacks):
        return True
    return any((parameters.get(name) or 0) > 0 for name in _EARLY_STOPPING_PARAMETERS)


def find_column_dependencies(
    model: object, labels: Collection[Hashable]
) -> tuple[list[str], list[str]]:
    """Return the parameters, and the unknown classes, that may depend on the set of columns.

    A false positive costs only time (see `methods/shadow_substitution.py`), so this errs that way.
    """
    parameter_names, unknown_class_names = [], []
    for estimator in iter_nested_estimators(model):
        if not _is_from_known_package(estimator) or isinstance(estimator, FrozenEstimator):
            unknown_class_names.append(type(estimator).__name__)
        for name, value in get_shallow_params(estimator).items():
            if _is_possible_column_reference(name, value, labels):
                parameter_names.append(name)
        parameter_names += _find_distance_parameters(estimator)
    return parameter_names, unknown_class_names


def _get_base_modules(instance: object) -> list[str]:
    """Return the module of each class in the method resolution order."""
    return [base.__module__ for base in type(instance).__mro__]


def _is_from_known_package(estimator: object) -> bool:
    for module in _get_base_modules(estimator):
        package, _, submodule = module.partition(".")
        subpackage = submodule.partition(".")[0]
        if package in _KNOWN_PACKAGES and subpackage not in _BASE_CLASS_SUBPACKAGES:
            return True
    return False


def _find_distance_parameters(estimator: Estimator) -> list[str]:
    """Return the parameters that fix a distance scale, which each added column would distort."""
    parameters = get_shallow_params(estimator)
    if type(estimator).__module__.startswith("sklearn.gaussian_process") and "kernel" in parameters:
        return ["kernel"]
    names = []
    if type(estimator).__name__.startswith("Radius"):
        names.append("radius")
    # In XGBoost, `gamma` is the minimum split gain.
    if get_booster_library(estimator) is None and isinstance(parameters.get("gamma"), Real):
        names.append("gamma")
    return names


def _is_possible_column_reference(name: str, value: object, labels: Collection[Hashable]) -> bool:
    if value is None or _is_estimator(value) or _COLUMN_INDEPENDENT_PARAMETER.fullmatch(name):
        return False
    if isinstance(value, str):
        return value in labels or bool(_COLUMN_REFERENCE_STRING.search(value))
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value) <= len(labels) and bool(_COLUMN_COUNT_OR_INDEX_PARAMETER.fullmatch(name))
    if isinstance(value, Real | np.bool_ | np.ufunc | type):
        return False
    if name in _ESTIMATOR_LIST_PARAMETERS:  # `iter_nested_estimators` visits their items
        return False
    if name in _SEARCH_SPACE_PARAMETERS:
        return any(
            _is_estimator(candidate) or _is_possible_column_reference(key, candidate, labels)
            for key, candidate in _iter_search_candidates(value)
        )
    return True


def _iter_search_candidates(search_space: object) -> Iterator[tuple[str, object]]:
    """Yield (parameter name without its step prefix, value) from a grid or a list of grids."""
    if isinstance(search_space, Mapping):
        for key, candidates in search_space.items():
            if isinstance(candidates, Collection):  # otherwise a distribution
                for candidate in candidates:
                    yield str(key).split("__")[-1], candidate
    elif isinstance(search_space, list | tuple):
        for grid in search_space:
            yield from _iter_search_candidates(grid)


def _is_estimator(value: object) -> TypeGuard[Estimator]:
    return hasattr(type(value), "get_params")
