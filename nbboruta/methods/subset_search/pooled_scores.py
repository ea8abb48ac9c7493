"""One score from the pooled predictions of folds that are too small to score separately."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split
from nbboruta.errors import InputError
from nbboruta.models.fitting import FittedModel
from nbboruta.models.scoring import (
    DEFAULT_RESPONSE,
    call_scorer,
    predict_responses,
    score_own_predictions,
    translate_scorer_errors,
)
from nbboruta.protocols import Scorer, Table

# With fewer rows, R2 divides by a variance that is mostly sampling error, and has no finite mean
# below four rows. ROC AUC takes only a few values.
MIN_FOLD_ROWS = 5


@dataclass(frozen=True, eq=False)
class FoldPredictions:
    rows: np.ndarray  # row indices in the problem
    responses: dict[str, np.ndarray]  # by the name of the model's method


# NaN if the fold has neither a score nor predictions. Several targets give a tuple, by target.
type FoldOutcome = float | FoldPredictions | tuple[FoldOutcome, ...]


def should_pool(problem: Problem, splits: Sequence[Split]) -> bool:
    """Whether at least half of several folds have too few test rows, or a constant test target."""
    too_small_count = sum(
        len(test_rows) < MIN_FOLD_ROWS or problem.target.take_rows(test_rows).is_constant
        for _, test_rows in splits
    )
    return len(splits) > 1 and 2 * too_small_count >= len(splits)


def predict_fold(
    model: FittedModel, problem: Problem, rows: np.ndarray, scoring: str | Scorer | None
) -> FoldOutcome:
    """Predict `rows`, except those of a class that is absent from the training rows."""
    if model.class_codes is not None:
        rows = rows[np.isin(problem.y[rows], model.class_codes)]
    if not len(rows):
        return np.nan
    return FoldPredictions(rows, predict_responses(model, problem.take_rows(rows), scoring))


def pool_scores(
    problem: Problem, outcomes: Sequence[FoldOutcome], scoring: str | Scorer | None
) -> list[float]:
    """A jackknife pseudo-value for each fold, centered so that their mean is the pooled score.

    Their standard error is the pooled score's, so they are used like the scores of large folds.
    """
    folds = {
        index: outcome
        for index, outcome in enumerate(outcomes)
        if isinstance(outcome, FoldPredictions)
    }
    pseudo_values = np.full(len(outcomes), np.nan)
    if not folds:
        return pseudo_values.tolist()
    rows = np.concatenate([fold.rows for fold in folds.values()])
    fold_indices = np.repeat(list(folds), [len(fold.rows) for fold in folds.values()])
    shared_names = set.intersection(*(set(fold.responses) for fold in folds.values()))
    responses = {
        name: np.concatenate([fold.responses[name] for fold in folds.values()])
        for name in shared_names
    }

    def score_rows(is_included: np.ndarray) -> float:
        subset = {name: response[is_included] for name, response in responses.items()}
        return _score_responses(problem, rows[is_included], subset, scoring)

    pooled_score = score_rows(np.ones(len(rows), dtype=bool))
    deletion_scores = np.array([score_rows(fold_indices != index) for index in folds])
    influences = np.zeros(len(folds))
    is_defined = np.isfinite(deletion_scores)
    if is_defined.any():
        influences[is_defined] = deletion_scores[is_defined].mean() - deletion_scores[is_defined]
    pseudo_values[list(folds)] = pooled_score + (len(folds) - 1) * influences
    return pseudo_values.tolist()


def _score_responses(
    problem: Problem,
    rows: np.ndarray,
    responses: Mapping[str, np.ndarray],
    scoring: str | Scorer | None,
) -> float:
    test, target = problem.take_rows(rows), problem.target
    if test.target.is_constant:
        return np.nan
    if scoring is None:
        predictions = responses[DEFAULT_RESPONSE]
        if not target.n_classes:  # `score_predictions` takes standardized predictions
            predictions = (predictions - target.values.mean()) / target.values.std()
        return test.target.score_predictions(predictions, target, test.weights)
    class_labels = None
    if target.n_classes:
        # A scorer expects exactly one response column for each class in `y`.
        classes, first_rows = np.unique(test.y, return_index=True)
        class_labels = test.target.take_rows(first_rows).decode_values()
        responses = {
            name: _select_classes(name, response, classes) for name, response in responses.items()
        }
    if callable(scoring) and test.original_columns is not None:  # it may read the features
        X = test.original_columns.get_table(test.row_indices)
    else:
        X = test.row_indices[:, None]
    with translate_scorer_errors(scoring):
        return call_scorer(scoring, _PooledModel(responses, class_labels, X), X, test)


def _select_classes(method_name: str, response: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if response.ndim == 1 or response.shape[1] == len(classes):
        return response
    response = response[:, classes]
    if method_name != "predict_proba":
        return response
    smoothed = response + np.finfo(float).eps  # all of a row's mass may be on an absent class
    return smoothed / smoothed.sum(axis=1, keepdims=True)


class _PooledModel(BaseEstimator):
    """An estimator for a scorer to call, which returns each row's out-of-fold prediction."""

    def __init__(
        self, responses: Mapping[str, np.ndarray], class_labels: np.ndarray | None, X: Table
    ) -> None:
        self.responses = responses
        self.class_labels = class_labels
        self.X = X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.class_labels is None:
            return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())
        return replace(tags, estimator_type="classifier", classifier_tags=ClassifierTags())

    @property
    def classes_(self) -> np.ndarray | None:
        return self.class_labels

    def predict(self, X: Table) -> np.ndarray:
        return self._get_response("predict", X)

    @available_if(lambda model: "predict_proba" in model.responses)
    def predict_proba(self, X: Table) -> np.ndarray:
        return self._get_response("predict_proba", X)

    @available_if(lambda model: "decision_function" in model.responses)
    def decision_function(self, X: Table) -> np.ndarray:
        return self._get_response("decision_function", X)

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        return score_own_predictions(self, X, y, sample_weight)

    def _get_response(self, method_name: str, X: Table) -> np.ndarray:
        if X is not self.X:
            raise InputError(
                "cv has folds that are too small to score separately, so their predictions are "
                f"pooled, and scoring must pass X to {method_name} unchanged. Use larger folds."
            )
        return self.responses[method_name]
