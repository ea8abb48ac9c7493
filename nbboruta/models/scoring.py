"""Score a fitted model on held-out rows, with the default metric or a scikit-learn scorer."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import config_context, metrics
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from nbboruta.data.original_columns import PreprocessingRequirements
from nbboruta.data.problem import Problem
from nbboruta.errors import InputError, format_value, suggest_close_match
from nbboruta.models.design_matrix import Matrix
from nbboruta.models.factory import UserModel
from nbboruta.models.fitting import FittedModel, align_target, fit_model
from nbboruta.models.user_inputs import UserInputs, get_original_columns
from nbboruta.protocols import Scorer
from nbboruta.runtime.cancellation import CancellationToken

DEFAULT_RESPONSE = "outputs"  # the key of the response that `Target.score_predictions` takes
_MIN_DEFAULT_METRIC_ROWS = 2  # R2, ROC AUC and concordance are undefined for one row


class Predictor[Input](Protocol):
    def predict(self, X: Input, /) -> np.ndarray: ...


def _resolve_mean_scoring_name(problems: list[Problem], scoring: str | Scorer | None) -> str:
    """Reject a `scoring` whose mean over the targets of `problems` would be meaningless."""
    names = sorted({resolve_scoring_name(problem, scoring) for problem in problems})
    tasks = {problem.target.task for problem in problems if not problem.target.is_constant}
    if scoring is not None and len(tasks) > 1:
        raise InputError(
            "scoring must be None for a mix of classification and regression targets; got "
            f"{names[0]!r}. Remove scoring, or select for each target in turn."
        )
    if tasks == {"regression"} and isinstance(scoring, str) and scoring.startswith("neg_"):
        raise InputError(
            "scoring must not be a loss for several regression targets, since their units would "
            f"weight its mean; got {scoring!r}. Use 'r2', or select for each target in turn."
        )
    return f"mean {'of ' if len(names) > 1 else ''}{' and '.join(names)}"


def resolve_scoring_name(problem: Problem, scoring: str | Scorer | None) -> str:
    """Validate `scoring` and return the name to display for it."""
    if problem.has_multiple_targets:
        return _resolve_mean_scoring_name(problem.split_by_target(), scoring)
    if scoring is None:
        return problem.target.default_metric
    if not isinstance(scoring, str):
        return getattr(scoring, "__name__", "score")
    if problem.target.has_rank_metric:
        raise InputError(
            f"With `event`, `scoring` must be None or a callable that handles censoring; "
            f"got {scoring!r}."
        )
    scorer_names = metrics.get_scorer_names()
    if scoring not in scorer_names:
        raise InputError(
            "`scoring` must be a callable or a name in sklearn.metrics.get_scorer_names(); "
            f"got {format_value(scoring)}.{suggest_close_match(scoring, scorer_names)}"
        )
    return scoring


def fit_for_scoring(
    model: object, train: Problem, stop: CancellationToken | None = None
) -> FittedModel:
    """Fit `model` on a subset of features, padded with constants if it rejects so few columns."""
    try:
        return fit_model(model, train, stop)
    except ValueError:
        if not isinstance(model, UserModel) or model.requirements.has_fixed_columns:
            raise
        requirements = replace(model.requirements, has_fixed_columns=True)
        return fit_model(replace(model, requirements=requirements), train, stop)


def score_model(fitted: FittedModel, test: Problem, scoring: str | Scorer | None) -> float:
    """Return the score on the rows of `test` whose class was seen in training, or NaN."""
    test = fitted.drop_unseen_classes(test)
    if test.n_rows < (_MIN_DEFAULT_METRIC_ROWS if scoring is None else 1):
        return np.nan
    X = fitted.inputs.transform(test)
    if scoring is None:
        outputs = _predict_default_response(fitted, X)
        return test.target.score_predictions(outputs, fitted.train_problem.target, test.weights)
    if isinstance(scoring, str) or test.original_columns is None:
        with translate_scorer_errors(scoring):
            return _apply_scorer(scoring, fitted, _ScorerInputs(test, X, fitted.convert_input(X)))
    return _apply_user_scorer(scoring, fitted, test, X)


def call_scorer(scoring: str | Scorer, model: object, X: Matrix, test: Problem) -> float:
    """Call the scorer with the user's target values and the weights of `test`."""
    score_parameters = {} if test.weights is None else {"sample_weight": test.weights}
    y = align_target(X, test.target.decode_values(), test)
    with config_context(enable_metadata_routing=False):
        return float(metrics.get_scorer(scoring)(model, X, y, **score_parameters))


@contextmanager
def translate_scorer_errors(scoring: str | Scorer) -> Generator[None]:
    """Convert an error in a named scorer to InputError. One in the user's function propagates."""
    try:
        yield
    except (ValueError, AttributeError) as error:
        if not isinstance(scoring, str):
            raise
        message = f"scoring={scoring!r} does not suit this target: {str(error).rstrip('.')}."
        if "pos_label" in str(error):  # scikit-learn has no exception type for this
            message += " Pass a boolean target that is True for the positive class."
        raise InputError(message) from None


def score_own_predictions[Input](
    model: Predictor[Input], X: Input, y: ArrayLike, sample_weight: ArrayLike | None
) -> float:
    """Return accuracy or R2, as the `score` method of a scikit-learn estimator does."""
    metric = metrics.accuracy_score if is_classifier(model) else metrics.r2_score
    return metric(y, model.predict(X), sample_weight=sample_weight)


def predict_responses(
    fitted: FittedModel, test: Problem, scoring: str | Scorer | None
) -> dict[str, np.ndarray]:
    """Return each response that `scoring` may read, in units and class columns common to folds."""
    X, class_count = fitted.inputs.transform(test), test.target.n_classes
    if scoring is None:
        outputs = _predict_default_response(fitted, X)
        return {
            DEFAULT_RESPONSE: outputs if class_count else _restore_target_scale(fitted, outputs)
        }
    model = _ScorerAdapter(fitted, _ScorerInputs(test, X, X))
    responses = {"predict": model.predict(X)}
    if fitted.class_codes is None:
        return responses
    if hasattr(model, "predict_proba"):
        probabilities = np.zeros((test.n_rows, class_count))
        probabilities[:, fitted.class_codes] = model.predict_proba(X)
        responses["predict_proba"] = probabilities
    if hasattr(model, "decision_function") and len(fitted.class_codes) == class_count:
        responses["decision_function"] = model.decision_function(X)
    return responses


def _predict_default_response(fitted: FittedModel, X: Matrix) -> np.ndarray:
    """Return the default metric's input: (rows, classes) if multiclass, else (rows,)."""
    if fitted.class_codes is None:
        return fitted.predict_outputs(X)[:, 0]
    class_count = fitted.train_problem.target.n_classes
    if class_count == 2:
        # Margins rank better than probabilities, which can round to 0 or 1 and tie.
        margins = fitted.predict_margins(X)
        if margins is not None and margins.ndim == 1:
            return margins
        return fitted.predict_outputs(X)[:, 1]
    outputs = np.zeros((len(X), class_count))
    outputs[:, fitted.class_codes] = fitted.predict_outputs(X)
    return outputs


def _restore_target_scale(fitted: FittedModel, predictions: np.ndarray) -> np.ndarray:
    mean, scale = fitted.target_mean_and_scale
    return predictions * scale + mean


@dataclass(frozen=True, eq=False)
class _ScorerInputs:
    """The test rows in the two forms that the model and the scorer receive."""

    test: Problem
    model_matrix: Matrix
    scorer_matrix: Matrix
    # The frame index of each column of `scorer_matrix`; None if it has the model's columns.
    frame_indices: Sequence[int] | None = None


def _apply_user_scorer(scorer: Scorer, fitted: FittedModel, test: Problem, X: Matrix) -> float:
    """Pass the scorer the subset's original columns, or the whole table if it reads others."""
    originals = get_original_columns(test)
    no_preprocessing = PreprocessingRequirements()
    requirements = originals.requirements or no_preprocessing
    if not requirements.has_fixed_columns:
        with suppress(KeyError, AttributeError):  # it read an absent column, such as a cost
            is_unchanged = (
                fitted.has_user_inputs
                and requirements == no_preprocessing
                and X.shape[1] == test.n_columns
                and not test.derived_blocks
            )
            sources = replace(test, derived_blocks={})
            subset = X if is_unchanged else UserInputs(sources, no_preprocessing).matrix
            inputs = _ScorerInputs(test, X, subset, sorted(originals.frame_indices))
            return _apply_scorer(scorer, fitted, inputs)
    table = originals.get_table(test.row_indices)
    return _apply_scorer(scorer, fitted, _ScorerInputs(test, X, table, list(originals.encoders)))


def _apply_scorer(scoring: str | Scorer, fitted: FittedModel, inputs: _ScorerInputs) -> float:
    if fitted.has_original_labels and inputs.scorer_matrix is inputs.model_matrix:
        model = fitted.estimator
    else:
        model = _ScorerAdapter(fitted, inputs)
    return call_scorer(scoring, model, inputs.scorer_matrix, inputs.test)


class _ScorerAdapter(BaseEstimator):
    """Presents a fitted model as one that takes the scorer's X and predicts the user's labels."""

    def __init__(self, fitted: FittedModel, inputs: _ScorerInputs) -> None:
        self.fitted = fitted
        self.inputs = inputs

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name == "fitted":  # `fitted` is unset during unpickling
            raise AttributeError(name)
        return getattr(self.fitted.estimator, name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.fitted.class_codes is None:
            return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())
        return replace(tags, estimator_type="classifier", classifier_tags=ClassifierTags())

    @property
    def classes_(self) -> np.ndarray:
        return self.fitted.class_labels

    def predict(self, X: Matrix) -> np.ndarray:
        predictions = np.ravel(self.fitted.estimator.predict(self._convert_input(X)))
        if self.fitted.has_original_labels:
            return predictions
        if self.fitted.class_codes is None:
            return _restore_target_scale(self.fitted, predictions)
        return self.classes_[predictions.astype(int)]

    @available_if(lambda self: hasattr(self.fitted.estimator, "predict_proba"))
    def predict_proba(self, X: Matrix) -> np.ndarray:
        return self.fitted.estimator.predict_proba(self._convert_input(X))

    @available_if(lambda self: hasattr(self.fitted.estimator, "decision_function"))
    def decision_function(self, X: Matrix) -> np.ndarray:
        return self.fitted.estimator.decision_function(self._convert_input(X))

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        return score_own_predictions(self, X, y, sample_weight)

    def _convert_input(self, X: Matrix) -> Matrix:
        if X is self.inputs.scorer_matrix:
            X = self.inputs.model_matrix
        elif self.inputs.frame_indices is not None:  # the scorer subset or modified the rows
            X = self._preprocess_table(pd.DataFrame(X), self.inputs.frame_indices)
        return self.fitted.convert_input(X)

    def _preprocess_table(self, table: pd.DataFrame, frame_indices: Sequence[int]) -> Matrix:
        """Encode and transform `table`, whose columns are `frame_indices` of the user's frame."""
        test = self.inputs.test
        originals = get_original_columns(test)
        # Columns that `table` lacks repeat the first row of the user's frame.
        frame = originals.frame.iloc[np.zeros(len(table), dtype=int)].set_axis(table.index)
        for column_index, frame_index in enumerate(frame_indices):
            frame.isetitem(frame_index, table.iloc[:, column_index])  # ty: ignore[invalid-argument-type]
        columns = tuple(
            encoder.encode_column(frame.iloc[:, frame_index])
            for frame_index in originals.frame_indices.tolist()
            if (encoder := originals.encoders[frame_index])
        )
        problem = Problem(
            columns,
            np.arange(len(table)),
            test.level_counts,
            original_columns=replace(originals, frame=frame, frame_row_indices=None),
            derived_blocks={
                index: block.replace_source(frame.iloc[:, originals.frame_indices[index]])
                for index, block in test.derived_blocks.items()
            },
        )
        return self.fitted.inputs.transform(problem)
