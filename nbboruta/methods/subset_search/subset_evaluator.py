"""Score feature subsets on a train/test split, with the built-in booster or the user's model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split, restrict_split
from nbboruta.importance.dispatch import compute_importance
from nbboruta.methods.subset_search.cross_validation import CrossValidationScorer
from nbboruta.methods.subset_search.pooled_scores import FoldOutcome, should_pool
from nbboruta.methods.subset_search.source_booster import SourceBooster
from nbboruta.models.binned_booster import BinnedBooster, BoosterParameters
from nbboruta.models.factory import is_built_in_booster
from nbboruta.options.definition import Options
from nbboruta.options.methods import MethodSpec
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.fold_scores import average_defined_scores


class PredictionOptions(Options):
    """The options of a fit that belongs to no selection method, and only predicts.

    A method that tests against null features regularizes and reseeds its model. The score of a
    subset must come from the model without those changes, whichever method selected the subset.
    """

    @classmethod
    def from_options(cls, options: Options) -> PredictionOptions:
        return cls(
            method="prediction",
            model=options.model,
            scoring=options.scoring,
            random_state=options.random_state,
            n_jobs=options.n_jobs,
        )

    @property
    def method_spec(self) -> MethodSpec:
        return MethodSpec("Prediction", module="", function_name="", option_names=frozenset())


@dataclass(frozen=True, eq=False)
class SubsetEvaluator:
    """The booster bins the table once, so its fits on many subsets are fast.

    With several targets, each is fitted on the rows that have it, and a score is their mean.
    """

    problem: Problem
    options: PredictionOptions
    booster: BinnedBooster
    booster_parameters: BoosterParameters
    is_pooled: bool = False  # whether `evaluate_fold` returns predictions rather than a score

    @classmethod
    def from_problem(
        cls,
        problem: Problem,
        options: Options,
        booster_parameters: BoosterParameters,
        splits: list[Split],
        stop: CancellationToken | None,
    ) -> SubsetEvaluator:
        fit_options = PredictionOptions.from_options(options)
        booster = SourceBooster.from_problem(problem, options.random_state, stop)
        return cls(problem, fit_options, booster, booster_parameters, should_pool(problem, splits))

    @property
    def has_custom_model(self) -> bool:
        return not is_built_in_booster(self.options.model)

    @property
    def has_built_in_scoring(self) -> bool:
        """Whether the booster computes the scores: `model` and `scoring` have their defaults."""
        return not self.has_custom_model and self.options.scoring is None

    def score_subset(
        self,
        feature_indices: Sequence[int],
        split: Split,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> float:
        """The test score, or NaN if there are no test rows or the training target is constant.

        No features means the null model.
        """
        if self.problem.has_multiple_targets:
            scores = [
                evaluator.score_subset(
                    feature_indices, restrict_split(split, is_labeled), thread_count, stop
                )
                for evaluator, is_labeled in self._iter_target_evaluators()
            ]
            return average_defined_scores(scores)
        train_rows, test_rows = split
        if not len(test_rows) or self._has_constant_target(train_rows):
            return np.nan
        if self.has_built_in_scoring and len(feature_indices):
            _, score = self.compute_gain_and_score(feature_indices, split, stop)
            return score
        scorer = CrossValidationScorer(self.problem, self.options, [split])
        outcome = scorer.evaluate_fold((0, tuple(feature_indices)), thread_count, stop)
        [score] = scorer.compute_fold_scores([outcome])
        return score

    def evaluate_fold(
        self, task: tuple[Sequence[int], Split], thread_count: int, stop: CancellationToken | None
    ) -> FoldOutcome:
        """One fold's input to `compute_fold_scores`. This is a `WorkerPool` task."""
        feature_indices, split = task
        if self.problem.has_multiple_targets:
            return tuple(
                evaluator.evaluate_fold(
                    (feature_indices, restrict_split(split, is_labeled)), thread_count, stop
                )
                for evaluator, is_labeled in self._iter_target_evaluators()
            )
        if not self.is_pooled:
            return self.score_subset(feature_indices, split, thread_count, stop)
        scorer = CrossValidationScorer(self.problem, self.options, [split], is_pooled=True)
        return scorer.evaluate_fold((0, tuple(feature_indices)), thread_count, stop)

    def compute_fold_scores(self, outcomes: Sequence[FoldOutcome]) -> list[float]:
        if self.problem.has_multiple_targets:
            scores_by_fold = zip(*self.compute_target_scores(outcomes), strict=True)
            return [average_defined_scores(scores) for scores in scores_by_fold]
        scorer = CrossValidationScorer(self.problem, self.options, [], self.is_pooled)
        return scorer.compute_fold_scores(outcomes)

    def compute_target_scores(self, outcomes: Sequence[FoldOutcome]) -> list[list[float]]:
        """For several targets: the fold scores of each."""
        outcome_tuples = cast("Sequence[tuple[FoldOutcome, ...]]", outcomes)
        return [
            evaluator.compute_fold_scores([fold[index] for fold in outcome_tuples])
            for index, (evaluator, _) in enumerate(self._iter_target_evaluators())
        ]

    def compute_gain_and_score(
        self,
        feature_indices: Sequence[int],
        split: Split,
        stop: CancellationToken | None,
        fixed_count: int = 0,
    ) -> tuple[np.ndarray, float]:
        """The booster's gain for each feature, and its default score on the test rows.

        The first `fixed_count` features are exempt from the first-split penalty.
        """
        if self._has_constant_target(split[0]):
            return np.zeros(len(feature_indices)), np.nan
        return self.booster.fit_and_score(
            feature_indices, split, self.booster_parameters, stop, fixed_count
        )

    def compute_model_importance(
        self,
        feature_indices: Sequence[int],
        rows: np.ndarray,
        thread_count: int,
        stop: CancellationToken | None,
    ) -> np.ndarray:
        """The importance of each feature to `options.model`, fitted on `rows`."""
        if self._has_constant_target(rows):
            return np.zeros(len(feature_indices))
        train = self.problem.select_columns(feature_indices).take_rows(rows)
        seed = self.options.random_state
        return compute_importance(train, self.options, "auto", seed, thread_count, stop).values

    def _iter_target_evaluators(self) -> Iterator[tuple[SubsetEvaluator, np.ndarray]]:
        """Yield each target's evaluator, and the mask of the rows that have that target."""
        for problem, is_labeled in self.problem.iter_padded_targets():
            booster = replace(self.booster, problem=problem)
            yield replace(self, problem=problem, booster=booster), is_labeled

    def _has_constant_target(self, rows: np.ndarray) -> bool:
        return self.problem.target.take_rows(rows).is_constant


def compute_effective_sample_size(problem: Problem) -> float:
    """Kish's effective sample size, which rare classes and uneven weights reduce."""
    if problem.has_multiple_targets:
        singles = [single for single in problem.split_by_target() if not single.target.is_constant]
        sizes = [compute_effective_sample_size(single) for single in singles]
        return float(np.median(sizes)) if sizes else problem.n_rows
    weights = problem.target.compute_balanced_weights(problem.weights)
    if weights is None:
        return problem.n_rows
    return weights.sum() ** 2 / (weights**2).sum()
