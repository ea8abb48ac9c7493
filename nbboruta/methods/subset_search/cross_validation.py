"""Cross-validated scores of feature subsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from nbboruta.data.memory_checks import check_fit_memory
from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split, make_cv_splits
from nbboruta.importance.dispatch import ImportanceScores, compute_importance
from nbboruta.methods.snapshot import SearchStep
from nbboruta.methods.subset_search.pooled_scores import (
    FoldOutcome,
    pool_scores,
    predict_fold,
    should_pool,
)
from nbboruta.models.factory import create_model
from nbboruta.models.fitting import FittedModel
from nbboruta.models.scoring import fit_for_scoring, score_model
from nbboruta.options.definition import Options
from nbboruta.options.methods import DEFAULT_FOLD_COUNT
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.fold_scores import compute_mean_and_std

type FeatureIndices = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class CrossValidationScorer:
    """Scores subsets with `options.model` and `options.scoring`. Its methods are worker tasks."""

    problem: Problem
    options: Options
    splits: list[Split]
    is_pooled: bool = False  # whether a fold's outcome is its predictions rather than a score

    @classmethod
    def from_problem(cls, problem: Problem, options: Options) -> CrossValidationScorer:
        check_fit_memory(problem, "Cross-validation")
        splits = make_cv_splits(problem, options.cv or DEFAULT_FOLD_COUNT, options.random_state)
        return cls(problem, options, splits, should_pool(problem, splits))

    def evaluate_fold(
        self, task: tuple[int, FeatureIndices], thread_count: int, stop: CancellationToken | None
    ) -> FoldOutcome:
        """Fit on a fold's training rows and test on the rest. No features means the null model."""
        fold_index, feature_indices = task
        train_rows, test_rows = self.splits[fold_index]
        # A problem needs at least one column, which the null model ignores.
        problem = self.problem.select_columns(feature_indices or (0,))
        train = problem.take_rows(train_rows)
        if train.target.is_constant:
            return np.nan
        if feature_indices:
            model = create_model(train, self.options, self.options.random_state, thread_count)
        else:
            model = DummyClassifier() if train.target.n_classes else DummyRegressor()
            # A training mean is negatively correlated with its held-out rows: pooled, ROC AUC is 0.
            if self.is_pooled:
                train = problem
        return self._test_model(fit_for_scoring(model, train, stop), problem, test_rows)

    def compute_fold_scores(self, outcomes: Sequence[FoldOutcome]) -> list[float]:
        if self.is_pooled:
            return pool_scores(self.problem, outcomes, self.options.scoring)
        return cast(list[float], list(outcomes))

    def score_subset(
        self, feature_indices: FeatureIndices, thread_count: int, stop: CancellationToken | None
    ) -> SearchStep:
        outcomes = [
            self.evaluate_fold((fold_index, feature_indices), thread_count, stop)
            for fold_index in range(len(self.splits))
        ]
        mean, std = compute_mean_and_std(self.compute_fold_scores(outcomes))
        return SearchStep(feature_indices, mean, std)

    def compute_fold_importance(
        self,
        task: tuple[int | None, FeatureIndices],
        thread_count: int,
        stop: CancellationToken | None,
    ) -> tuple[ImportanceScores, FoldOutcome]:
        """The importance on a fold's training rows, and the fold's outcome.

        A fold index of None means all rows, and has the outcome NaN.
        """
        fold_index, feature_indices = task
        options = self.options
        problem = self.problem.select_columns(feature_indices)
        train = problem if fold_index is None else problem.take_rows(self.splits[fold_index][0])
        scores = compute_importance(
            train, options, options.importance, options.random_state, thread_count, stop
        )
        if fold_index is None:
            outcome = np.nan
        elif scores.fitted_model is not None:
            outcome = self._test_model(scores.fitted_model, problem, self.splits[fold_index][1])
        else:
            outcome = self.evaluate_fold((fold_index, feature_indices), thread_count, stop)
        return replace(scores, fitted_model=None), outcome

    def _test_model(
        self, model: FittedModel, problem: Problem, test_rows: np.ndarray
    ) -> FoldOutcome:
        if self.is_pooled:
            return predict_fold(model, problem, test_rows, self.options.scoring)
        return score_model(model, problem.take_rows(test_rows), self.options.scoring)
