"""Before a run, validate the model and find the minimal preprocessing with which it fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from inspect import Parameter, signature
from itertools import product

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from nbboruta.data.original_columns import (
    TEXT_AS_CATEGORIES,
    TEXT_AS_NUMBERS,
    TEXT_UNCHANGED,
    PreprocessingRequirements,
)
from nbboruta.data.problem import Problem
from nbboruta.data.splits import sample_row_indices
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import InputError, format_list
from nbboruta.models.factory import FOREST_CLASSES_BY_NAME, create_model, has_original_inputs
from nbboruta.models.fitting import fit_model, has_integer_class_requirement
from nbboruta.models.introspection import (
    FOREST_TYPES,
    find_column_dependencies,
    get_final_estimator,
    get_preprocessing_steps,
    get_shallow_params,
    has_early_stopping,
    infer_estimator_task,
    is_sampler,
    iter_nested_estimators,
)
from nbboruta.models.nested_splitters import find_group_splitters
from nbboruta.models.user_inputs import get_original_columns, has_numpy_numeric_dtype
from nbboruta.options.definition import Options
from nbboruta.protocols import Estimator
from nbboruta.runtime.thread_limits import limit_threads
from nbboruta.runtime.warning_filters import ignore_warnings

_TRIAL_ROW_COUNT = 2000  # keeps a trial fit fast
_MAX_NON_FINITE_EXAMPLES = 10  # distinct missing or infinite values per column in a trial fit
_MAX_QUOTED_ERROR_LENGTH = 300  # some libraries append pages of advice
_UNSUPERVISED_MIXINS = frozenset({"ClusterMixin", "OutlierMixin", "DensityMixin"})


def validate_estimator(problem: Problem, options: Options) -> tuple[Problem, list[Diagnostic]]:
    """Return `problem` with the model's preprocessing requirements, and diagnostics about them."""
    model = options.model
    _check_task(model, problem.target.task)
    if not isinstance(model, str):
        _check_refittable(model)
        _check_supported_estimator(get_final_estimator(model))
        if problem.weights is not None:
            _check_weight_support(model)
    if options.importance == "oob":
        _check_out_of_bag_support(model)
    if not has_original_inputs(options):
        return problem, []

    labels = set(get_original_columns(problem).labels)
    column_parameters, unknown_classes = find_column_dependencies(model, labels)
    _check_referenced_columns(problem, model)
    column_dependencies = column_parameters or unknown_classes
    candidates = _list_candidate_requirements(problem, has_fixed_columns=bool(column_dependencies))
    requirements = candidates[0]
    if len(candidates) > 1 or column_parameters or _has_unverified_fit_arguments(problem, model):
        requirements = _find_requirements_by_trial(problem, options, candidates, column_parameters)

    diagnostics = _describe_preprocessing(problem, model, requirements)
    if requirements.has_fixed_columns:
        message = (
            f"The model may rely on its exact columns ({format_list(column_dependencies)}), so it "
            "receives all of them in every fit: a shadow replaces its column, and an excluded "
            "column is held constant."
        )
        diagnostics.append(Diagnostic("fixed_model_columns", "info", (), message))
    return _attach_requirements(problem, requirements), diagnostics


def _format_model_name(model: object) -> str:
    return repr(model) if isinstance(model, str) else type(get_final_estimator(model)).__name__


def _check_task(model: object, task: str) -> None:
    model_task = infer_estimator_task(model)
    if model_task not in ("auto", task):
        raise InputError(
            f"`model` must support the {task} task, but {_format_model_name(model)} is for "
            f"{model_task}. Change `model` or `task`."
        )


def _check_out_of_bag_support(model: object) -> None:
    if isinstance(model, str):
        is_bagged = model in FOREST_CLASSES_BY_NAME
    else:
        is_bagged = isinstance(model, FOREST_TYPES) and model.bootstrap
    if not is_bagged:
        raise InputError(
            'importance="oob" requires a forest with bootstrap=True; got '
            f'model={_format_model_name(model)}. Use model="random-forest" or '
            'importance="permutation".'
        )


def _check_refittable(model: object) -> None:
    for estimator in iter_nested_estimators(model):
        if not isinstance(estimator, FrozenEstimator):
            continue
        if infer_estimator_task(estimator.estimator) != "auto":  # a frozen transformer is fine
            raise InputError(
                "`model` must be refitted on other columns and rows, which FrozenEstimator "
                f"prevents. Pass the {type(estimator.estimator).__name__} itself."
            )


def _check_supported_estimator(estimator: Estimator) -> None:
    name = type(estimator).__name__
    requirement = "`model` must be a single-output classifier or regressor"
    base_names = {base.__name__ for base in type(estimator).__mro__}
    if any(base_name.endswith("Ranker") for base_name in base_names):
        raise InputError(f"{requirement}; got {name}, a ranking model.")
    # A meta-estimator may hide `predict` on the instance until it is fitted.
    has_predict = hasattr(type(estimator), "predict") or hasattr(estimator, "predict")
    if base_names & _UNSUPERVISED_MIXINS or not has_predict:
        raise InputError(f"{requirement}; got {name}, which does not predict a target.")
    if type(estimator).__module__.startswith("sklearn."):
        tags = get_tags(estimator)
        if not tags.target_tags.single_output:
            raise InputError(f"{requirement}; got {name}, which requires several targets.")
        if not tags.input_tags.two_d_array:
            raise InputError(f"`model` must accept a 2D X; got {name}, which does not.")
    parameters = get_shallow_params(estimator)
    for parameter in ("kernel", "metric"):
        value = parameters.get(parameter)
        if isinstance(value, str) and value == "precomputed":
            raise InputError(
                f'{name} has {parameter}="precomputed", so the columns of X are samples, not '
                f"features. Pass the features and set another `{parameter}`."
            )


def _check_weight_support(model: object) -> None:
    final = get_final_estimator(model)
    fit_parameters = signature(final.fit).parameters.values()
    has_kwargs = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in fit_parameters)
    if not (_has_sample_weight_parameter(final) or has_kwargs):
        raise InputError(
            f"{type(final).__name__} takes no weights: its `fit` has no `sample_weight`. "
            "Remove `weights` or use another `model`."
        )
    for step in get_preprocessing_steps(model):
        if is_sampler(step):
            raise InputError(
                f"`weights` cannot be used with {type(step).__name__}, which resamples the rows. "
                "Remove `weights` or the sampler."
            )


def _has_sample_weight_parameter(estimator: Estimator) -> bool:
    return "sample_weight" in signature(estimator.fit).parameters


def _has_unverified_fit_arguments(problem: Problem, model: object) -> bool:
    """Whether a validation set, weights or groups must reach an estimator nested in `model`."""
    final = get_final_estimator(model)
    for estimator in iter_nested_estimators(model):
        if estimator is not final and has_early_stopping(estimator):
            return True
    is_weighted_user_model = problem.weights is not None and not isinstance(model, str)
    if is_weighted_user_model and not _has_sample_weight_parameter(final):
        return True
    return bool(find_group_splitters(model))


def _check_referenced_columns(problem: Problem, model: object) -> None:
    """Reject a parameter that lists a column which the model will not receive."""
    originals = get_original_columns(problem)
    withheld_labels = set(originals.frame.columns) - set(originals.labels)
    for estimator in iter_nested_estimators(model):
        for parameter, value in get_shallow_params(estimator).items():
            labels = [label for label in _iter_listed_strings(value) if label in withheld_labels]
            if labels and parameter in find_column_dependencies(estimator, ())[0]:
                raise InputError(
                    f"The model's {parameter} names {format_list(labels)}, which is not in X: it "
                    "is the target, an excluded column, or the groups, time or weights. Remove it "
                    f"from `{parameter}`."
                )


def _iter_listed_strings(value: object) -> Iterator[str]:
    """Yield the strings in nested lists, tuples and dictionary keys."""
    if not isinstance(value, list | tuple | dict):
        return
    items = list(value)
    # In a ColumnTransformer's (name, transformer, columns), the name is not a column label.
    if isinstance(value, tuple) and len(items) == 3 and list(iter_nested_estimators(value)):
        items = items[-1:]
    for item in items:
        if isinstance(item, str):
            yield item
        else:
            yield from _iter_listed_strings(item)


def _list_candidate_requirements(
    problem: Problem, has_fixed_columns: bool
) -> list[PreprocessingRequirements]:
    """Return the preprocessing that this table may require, from least to most invasive."""
    originals = get_original_columns(problem)
    empty_columns = [column for _, column in originals.frame.iloc[:0].items()]

    input_indices = originals.encoders if has_fixed_columns else originals.frame_indices.tolist()
    category_indices = originals.frame_indices[problem.level_counts > 0]
    has_numeric_categories = any(
        empty_columns[index].dtype.kind in "iuf" for index in category_indices
    )
    if has_numeric_categories and not has_fixed_columns:
        # Unchanged, the codes in a `categorical` column would be treated as numeric values.
        text_encodings = [TEXT_AS_CATEGORIES, TEXT_AS_NUMBERS]
    elif all(has_numpy_numeric_dtype(empty_columns[index]) for index in input_indices):
        text_encodings = [TEXT_UNCHANGED]
    else:
        text_encodings = [TEXT_UNCHANGED, TEXT_AS_CATEGORIES, TEXT_AS_NUMBERS]

    non_finite_indices = _find_non_finite_columns(problem, has_fixed_columns)
    non_finite_text_indices = frozenset(
        index for index in non_finite_indices if empty_columns[index].dtype.kind == "O"
    )
    imputations = dict.fromkeys([frozenset[int](), non_finite_text_indices, non_finite_indices])

    has_safe_labels = originals.is_unnamed or all(
        isinstance(label, str) and label.isidentifier() for label in originals.labels
    )
    sanitizations = [False] if has_safe_labels else [False, True]
    return [
        PreprocessingRequirements(has_fixed_columns, text_encoding, imputed, is_sanitized)
        for text_encoding, imputed, is_sanitized in product(
            text_encodings, imputations, sanitizations
        )
    ]


def _find_non_finite_columns(problem: Problem, has_fixed_columns: bool) -> frozenset[int]:
    """Return the frame indices of the model's columns that have missing or infinite values."""
    originals = get_original_columns(problem)
    frame_indices = {
        index
        for index, values in zip(originals.frame_indices.tolist(), problem.columns, strict=True)
        if not np.isfinite(values[problem.row_indices]).all()
    }
    if has_fixed_columns:
        frame_indices.update(
            index for index in originals.skipped_indices if originals.frame.iloc[:, index].hasnans
        )
    return frozenset(frame_indices)


def _find_requirements_by_trial(
    problem: Problem,
    options: Options,
    candidates: Sequence[PreprocessingRequirements],
    column_parameters: Sequence[str],
) -> PreprocessingRequirements:
    """Return the first candidate with which the model fits on a sample of the rows."""
    sample = problem.take_rows(_sample_trial_rows(problem))
    errors = []
    for requirements in candidates:
        trial = _attach_requirements(sample, requirements)
        # Some models accept an infinity and silently compute NaN from it.
        is_fully_imputed = requirements.imputed_columns == candidates[-1].imputed_columns
        try:
            with (
                ignore_warnings(),
                np.errstate(invalid=None if is_fully_imputed else "raise"),
                limit_threads("openmp", options.n_jobs),
            ):
                fit_model(create_model(trial, options, seed=0, thread_count=options.n_jobs), trial)
        except Exception as error:
            errors.append(error)
        else:
            return requirements
    # A model that refers to columns expects the table unchanged, so its first error is the cause.
    cause = errors[0] if column_parameters else errors[-1]
    if isinstance(cause, MemoryError | InputError):
        raise cause
    message = _describe_fit_failure(problem, options.model, cause, column_parameters)
    raise InputError(message) from cause


def _describe_fit_failure(
    problem: Problem, model: object, cause: Exception, column_parameters: Sequence[str]
) -> str:
    data_description = "this table" if problem.weights is None else "this table with `weights`"
    reason = " ".join(str(cause).split())[:_MAX_QUOTED_ERROR_LENGTH].rstrip(".")
    remedy = "Check its parameters."
    if column_parameters:
        remedy = (
            f"Check {format_list(column_parameters)} against the model's columns, which are "
            f"{format_list(get_original_columns(problem).labels)}."
        )
    return f"{_format_model_name(model)} cannot be fitted on {data_description}: {reason}. {remedy}"


def _sample_trial_rows(problem: Problem) -> np.ndarray:
    """Return a row sample that includes each column's distinct missing and infinite values."""
    row_sets = [sample_row_indices(problem, np.random.default_rng(0), _TRIAL_ROW_COUNT)]
    if problem.n_rows > _TRIAL_ROW_COUNT:
        originals = get_original_columns(problem)
        for feature_index, values in enumerate(problem.columns):
            rows = np.flatnonzero(~np.isfinite(values[problem.row_indices]))
            if len(rows):
                raw_values = originals.get_feature_values(feature_index, problem.row_indices[rows])
                is_repeated = pd.Series(raw_values).duplicated().to_numpy()
                row_sets.append(rows[~is_repeated][:_MAX_NON_FINITE_EXAMPLES])
    return np.unique(np.concatenate(row_sets))


def _attach_requirements(problem: Problem, requirements: PreprocessingRequirements) -> Problem:
    originals = replace(get_original_columns(problem), requirements=requirements)
    return replace(problem, original_columns=originals)


def _describe_preprocessing(
    problem: Problem, model: object, requirements: PreprocessingRequirements
) -> list[Diagnostic]:
    """Return a diagnostic that lists every change to the model's inputs, if there is any."""
    originals = get_original_columns(problem)
    frame = originals.frame
    encoded_indices, converted_indices = [], []
    if requirements.text_encoding:
        is_category = problem.level_counts > 0
        encoded_indices = sorted(originals.frame_indices[is_category].tolist())
        converted_indices = [
            index
            for index in sorted(originals.frame_indices[~is_category].tolist())
            if not has_numpy_numeric_dtype(frame.iloc[:0, index])
        ]
    imputed_indices = sorted(requirements.imputed_columns.difference(encoded_indices))
    if requirements.text_encoding == TEXT_AS_CATEGORIES:
        encoding = "as pandas categories"
    else:
        encoding = "as one-hot columns or target means"
    column_changes = (
        (encoded_indices, encoding),
        (converted_indices, "as numbers, standardised if they are dates or durations"),
        (imputed_indices, "with missing and infinite values imputed"),
    )
    changes = [
        f"{format_list(frame.columns[indices].tolist())} {change}"
        for indices, change in column_changes
        if indices
    ]
    if requirements.has_sanitized_labels:
        changes.append("column labels without special characters")
    if _has_renumbered_classes(problem, model):
        changes.append("the classes numbered from 0")
    if has_early_stopping(get_final_estimator(model)):
        changes.append("held-out rows of each fit as a validation set, for early stopping")
    if not changes:
        return []
    changed_indices = sorted({*encoded_indices, *converted_indices, *imputed_indices})
    labels = tuple(frame.columns[changed_indices].tolist())
    message = f"To fit this table, {_format_model_name(model)} was given {'; '.join(changes)}."
    return [Diagnostic("model_preprocessing", "info", labels, message)]


def _has_renumbered_classes(problem: Problem, model: object) -> bool:
    target = problem.target
    if not target.n_classes or not has_integer_class_requirement(model):
        return False
    return bool((target.decode_values() != target.values).any())
