"""The folds and the model that score each subset size."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split, make_cv_splits, sample_row_indices
from nbboruta.methods.subset_search.pooled_scores import FoldOutcome, should_pool
from nbboruta.methods.subset_search.subset_evaluator import (
    SubsetEvaluator,
    compute_effective_sample_size,
)
from nbboruta.models.factory import is_built_in_booster
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken

SEARCH_FOLD_COUNT = 3  # the default for `cv`
_MAX_SEARCH_ROWS = 20_000  # bounds the time of the search's many fits
# The folds are repeated until about this many effective rows are tested. Repeats average out the
# variance of the fits, and further ones would leave mostly that of the rows.
_TARGET_TEST_ROWS, _MAX_REPEAT_COUNT = 3000, 3
# The limits of the repeats times the columns and times the outputs (classes or targets), to which a
# fit's time on few rows is proportional.
_MAX_REPEATED_COLUMNS, _MAX_REPEATED_OUTPUTS = 4000, 8

# Slower and wider than the booster that orders the features. Each tree samples the features, as in
# a forest, so the score has less variance and gains from weak features as a full-size model does.
# A larger sample needs less sampling.
_MIN_TREES, _MIN_LEAVES = 40, 12
# The folds choose one. An underfitted model cannot use the weaker features, and an overfitted one
# is harmed by them, so either curve would level off at too small a size.
CURVE_LEARNING_RATES = (0.1, 0.25)
_SAMPLED_FEATURES_PER_ROOT = 2  # times the square root of the feature count
_ROWS_PER_SAMPLED_FEATURE = 200
_MIN_FEATURE_FRACTION = 0.2  # with fewer, too few trees would see a dominant feature


def make_search_splits(problem: Problem, options: Options) -> tuple[Problem, list[Split]]:
    """A sample and its folds. They are split first, as a user's `cv` may need the whole table."""
    splits = make_cv_splits(problem, options.cv or SEARCH_FOLD_COUNT, options.random_state)
    if problem.n_rows <= _MAX_SEARCH_ROWS:
        return problem, _repeat_splits(problem, options, splits)
    rng = np.random.default_rng(options.random_state)
    # The default metric, ROC AUC, does not depend on the class proportions. Another one may.
    rows = sample_row_indices(
        problem, rng, _MAX_SEARCH_ROWS, keep_rare_classes=options.scoring is None
    )
    sample_splits = [
        (np.flatnonzero(np.isin(rows, train_rows)), np.flatnonzero(np.isin(rows, test_rows)))
        for train_rows, test_rows in splits
    ]
    return problem.take_rows(rows), sample_splits


def _repeat_splits(problem: Problem, options: Options, splits: list[Split]) -> list[Split]:
    """Repeated shuffled folds for a small sample, and otherwise `splits`.

    Time splits are unique, a jackknife needs disjoint folds, and a user's model may be slow.
    """
    output_count = sum(max(single.target.n_classes, 1) for single in problem.split_by_target())
    repeat_count = min(
        round(_TARGET_TEST_ROWS / compute_effective_sample_size(problem)),
        _MAX_REPEATED_COLUMNS // problem.n_columns,
        _MAX_REPEATED_OUTPUTS // output_count,
        _MAX_REPEAT_COUNT,
    )
    if (
        repeat_count <= 1
        or options.cv is not None
        or problem.has_time_splits
        or not is_built_in_booster(options.model)
    ):
        return splits
    shuffled = replace(problem, is_sorted=True)  # makes `make_cv_splits` shuffle
    seeds = np.random.SeedSequence(options.random_state).generate_state(repeat_count).tolist()
    splits_by_test_rows = {  # a few groups have only a few distinct folds
        split[1].tobytes(): split
        for seed in seeds
        for split in make_cv_splits(shuffled, SEARCH_FOLD_COUNT, seed)
    }
    repeated_splits = list(splits_by_test_rows.values())
    is_pooled = should_pool(problem, splits) or should_pool(problem, repeated_splits)
    return splits if is_pooled else repeated_splits


def evaluate_curve_point(
    evaluator: SubsetEvaluator,
    task: tuple[Sequence[int], Split, float],
    thread_count: int,
    stop: CancellationToken | None,
) -> FoldOutcome:
    """`evaluator.evaluate_fold` with the curve's booster. This is a `WorkerPool` task."""
    feature_indices, split, learning_rate = task
    _, test_rows = split
    feature_count = max(len(feature_indices), 1)
    sample_size = compute_effective_sample_size(evaluator.problem)
    sampled_count = max(
        _SAMPLED_FEATURES_PER_ROOT * math.sqrt(feature_count),
        sample_size / _ROWS_PER_SAMPLED_FEATURE,
    )
    parameters = evaluator.booster_parameters
    curve_parameters = replace(
        parameters,
        n_trees=max(parameters.n_trees, _MIN_TREES),
        n_leaves=max(parameters.n_leaves, _MIN_LEAVES),
        learning_rate=learning_rate,
        first_split_penalty=0.0,
        feature_fraction=float(np.clip(sampled_count / feature_count, _MIN_FEATURE_FRACTION, 1)),
    )
    # With one seed, every fold would sample the same ranks, and that error would not average out.
    booster = replace(evaluator.booster, seed=evaluator.booster.seed + int(test_rows.sum()))
    curve_evaluator = replace(evaluator, booster=booster, booster_parameters=curve_parameters)
    return curve_evaluator.evaluate_fold((feature_indices, split), thread_count, stop)
