"""Create the unfitted estimator for one fit: a built-in model, or a clone of the user's."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from types import MappingProxyType

from sklearn import ensemble
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from nbboruta.data.original_columns import PreprocessingRequirements
from nbboruta.data.problem import Problem
from nbboruta.models.built_in_models import (
    BaggedForest,
    LightGBMClassificationModel,
    LightGBMRegressionModel,
)
from nbboruta.models.introspection import (
    FOREST_TYPES,
    BoosterLibrary,
    get_booster_library,
    get_final_estimator,
    get_shallow_params,
    is_catboost_estimator,
    iter_nested_estimators,
)
from nbboruta.models.lightgbm_parameters import (
    CONFIGURERS_BY_METHOD,
    FOREST_MAX_DEPTH,
    FOREST_TREE_COUNT,
    SEED_MODULUS,
    configure_for_prediction,
    configure_random_forest,
    create_lightgbm_estimator,
)
from nbboruta.options.definition import Options
from nbboruta.protocols import Estimator
from nbboruta.runtime.thread_limits import LIGHTGBM_NUM_THREADS, get_thread_limit

FOREST_CLASSES_BY_NAME = MappingProxyType(
    {
        "random-forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
        "extra-trees": (ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier),
    }
)
_MAX_LEAVES_PER_TREE = 50_000  # an unpruned forest on a million rows takes over 10 GB
# `min_samples_split` that matches the minimum node sizes of R's Boruta package
_BAGGED_CLASSIFIER_MIN_SPLIT = 2
_BAGGED_REGRESSOR_MIN_SPLIT = 6
_SEED_PARAMETERS = ("random_state", "random_seed", "seed")
_THREAD_PARAMETERS = ("n_jobs", "thread_count", "nthread", "nthreads", "num_thread", "num_threads")


@dataclass(frozen=True)
class UserModel:
    """An estimator that receives the user's original columns and labels."""

    estimator: object
    requirements: PreprocessingRequirements


def is_built_in_booster(model: object) -> bool:
    return isinstance(model, str) and model in ("auto", "lightgbm")


def has_original_inputs(options: Options) -> bool:
    """Whether user code receives X: a custom model, or an importance function."""
    return not isinstance(options.model, str) or callable(options.importance)


def get_preprocessing_requirements(
    problem: Problem, options: Options
) -> PreprocessingRequirements | None:
    """Return the preprocessing of the original columns, or None if the model uses DesignMatrix."""
    if not has_original_inputs(options) or problem.original_columns is None:
        return None
    return problem.original_columns.requirements or PreprocessingRequirements()


def create_model(
    problem: Problem, options: Options, seed: int, thread_count: int, reseed: bool = False
) -> object:
    """Return an unfitted model for `fit_model`. The user's seeds are kept unless `reseed` is set.

    LightGBM ignores `thread_count` and follows the OpenMP limit of the thread that fits it.
    """
    seed %= SEED_MODULUS
    if not isinstance(options.model, str):
        model = _clone_estimator(options.model)
    elif is_built_in_booster(options.model) or _is_lightgbm_forest(options):
        model, reseed = _create_lightgbm_model(problem, options, seed), True
    else:
        model, reseed = _create_forest(problem, options.model, options, seed), True
    for estimator in iter_nested_estimators(model):
        _configure_estimator(estimator, seed, thread_count, reseed)
    requirements = get_preprocessing_requirements(problem, options)
    return model if requirements is None else UserModel(model, requirements)


def unwrap_estimator(model: object) -> object:
    return model.estimator if isinstance(model, UserModel) else model


def is_parallel_forest(options: Options) -> bool:
    """Whether the model is a scikit-learn forest, which uses several cores for one fit."""
    if not isinstance(options.model, str):
        return isinstance(get_final_estimator(options.model), FOREST_TYPES)
    return (
        options.model in FOREST_CLASSES_BY_NAME
        and options.importance != "oob"
        and not _is_lightgbm_forest(options)
    )


def _is_lightgbm_forest(options: Options) -> bool:
    """Whether LightGBM's faster forest is used, because the method refits it in every round."""
    return (
        options.model == "random-forest"
        and bool(options.method_spec.null_feature_kind)
        and not callable(options.importance)
        and options.importance != "oob"
    )


def _create_lightgbm_model(problem: Problem, options: Options, seed: int) -> object:
    if _is_lightgbm_forest(options):
        configure = configure_random_forest
    else:
        configure = CONFIGURERS_BY_METHOD.get(options.method, configure_for_prediction)
    configuration = configure(problem)
    is_classification = problem.target.n_classes > 0
    if callable(options.importance):  # the function expects a scikit-learn estimator
        return create_lightgbm_estimator(
            is_classification,
            n_estimators=configuration.tree_count,
            max_bin=configuration.max_bin_count,
            **configuration.parameters,
        )
    model_type = LightGBMClassificationModel if is_classification else LightGBMRegressionModel
    parameters = configuration.parameters | {"num_threads": LIGHTGBM_NUM_THREADS}
    return model_type(configuration.tree_count, parameters, seed, configuration.max_bin_count)


def _create_forest(problem: Problem, name: str, options: Options, seed: int) -> object:
    is_classification = problem.target.n_classes > 0
    regressor_type, classifier_type = FOREST_CLASSES_BY_NAME[name]
    forest_type = classifier_type if is_classification else regressor_type
    if options.importance == "oob":
        min_split = (
            _BAGGED_CLASSIFIER_MIN_SPLIT if is_classification else _BAGGED_REGRESSOR_MIN_SPLIT
        )
        tree = clone(forest_type().estimator)
        tree.set_params(max_features="sqrt", min_samples_split=min_split)
        return BaggedForest(tree, seed)
    if options.method_spec.null_feature_kind:
        return forest_type(FOREST_TREE_COUNT, max_features="sqrt", max_depth=FOREST_MAX_DEPTH)
    return forest_type(min_samples_leaf=problem.n_rows // _MAX_LEAVES_PER_TREE + 1)


def _clone_estimator(model: Estimator) -> object:
    # CatBoost copies list parameters such as `cat_features`, which fails the check in `clone`.
    if is_catboost_estimator(model):
        return type(model)(**model.get_params())
    # Clones share a frozen step, and a Pipeline sets attributes on it during each concurrent fit.
    has_frozen_step = any(
        isinstance(estimator, FrozenEstimator) for estimator in iter_nested_estimators(model)
    )
    return deepcopy(clone(model)) if has_frozen_step else clone(model)


def _configure_estimator(estimator: Estimator, seed: int, thread_count: int, reseed: bool) -> None:
    """Set the seed, thread count and verbosity in place, under the names that `estimator` uses."""
    parameters, library = get_shallow_params(estimator), get_booster_library(estimator)
    overrides = _build_library_defaults(parameters, library)

    seed_names = [name for name in _SEED_PARAMETERS if name in parameters]
    if not seed_names and library is BoosterLibrary.CATBOOST:  # it omits unset parameters
        seed_names = ["random_seed"]
    # A booster's default seed is a constant.
    is_seeded = library is not None or any(parameters[name] is not None for name in seed_names)
    if reseed or not is_seeded:
        overrides.update(dict.fromkeys(seed_names, seed))

    if library is BoosterLibrary.LIGHTGBM:
        thread_count = LIGHTGBM_NUM_THREADS
    elif library is BoosterLibrary.XGBOOST:  # an explicit count would override the OpenMP limit
        thread_count = get_thread_limit("openmp", thread_count)
    if library is not None or isinstance(estimator, FOREST_TYPES):
        thread_names = [name for name in _THREAD_PARAMETERS if name in parameters]
        overrides.update(dict.fromkeys(thread_names or ["thread_count"], thread_count))

    if overrides:
        estimator.set_params(**overrides)


def _build_library_defaults(
    parameters: Mapping[str, object], library: BoosterLibrary | None
) -> dict[str, object]:
    """Return the parameters that make a booster silent and deterministic, unless already set."""
    defaults: dict[str, object] = {}
    if library is BoosterLibrary.CATBOOST:
        defaults["allow_writing_files"] = False
        if not parameters.keys() & {"verbose", "silent", "logging_level"}:
            defaults["silent"] = True
    elif library is BoosterLibrary.LIGHTGBM:
        if not parameters.keys() & {"verbose", "verbosity"}:
            defaults["verbose"] = -1
        if not parameters.keys() & {"deterministic", "force_col_wise", "force_row_wise"}:
            defaults.update(deterministic=True, force_col_wise=True)
    return defaults
