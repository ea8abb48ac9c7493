"""Nested cross-validation: repeat the selection in each fold, and score it on the test rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd

from nbboruta.data.original_columns import OriginalColumns
from nbboruta.data.problem import Problem
from nbboruta.data.splits import Split, compute_test_train_ratio
from nbboruta.errors import InputError, format_count
from nbboruta.methods.subset_search.cross_validation import CrossValidationScorer
from nbboruta.methods.subset_search.pooled_scores import FoldOutcome
from nbboruta.methods.subset_search.subset_evaluator import (
    SubsetEvaluator,
    compute_effective_sample_size,
)
from nbboruta.models.binned_booster import BoosterParameters
from nbboruta.models.scoring import resolve_scoring_name
from nbboruta.models.worker_pool import WorkerPool
from nbboruta.preprocessing.pipeline import MIN_ROW_COUNT
from nbboruta.results.selection import Selection
from nbboruta.results.stability.assessment import count_selection_frequencies
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.fold_scores import average_defined_scores, compute_mean_and_std
from nbboruta.workflows.stability import repeat_selection

EVALUATION_OPTIONS = ("model", "scoring", "cv", "groups", "time", "rows", "weights")
_BOOSTER_PARAMETERS = BoosterParameters(n_trees=60, n_leaves=20, learning_rate=0.15)
_CURVE_POINT_COUNT = 8
# From this effective sample size, a third of the rows gives a precise score and the rest nearly the
# same model as four fifths. Three folds train on half as many rows in total as five.
_MIN_LARGE_SAMPLE_SIZE = 30_000
_LARGE_SAMPLE_FOLD_COUNT = 3
_LARGE_SAMPLE_CURVE_POINT_COUNT = 6  # the curve has little noise, so it needs fewer points
# Large subsets take most of the time and add little to the curve, so it covers this many features
# or 1 / _CURVE_SIZE_DIVISOR of them, whichever is more, and then all features.
_MIN_CURVE_SIZE, _CURVE_SIZE_DIVISOR = 32, 10


@dataclass(frozen=True, eq=False)
class _FoldSelection:
    """The selection on one fold's training rows."""

    split: Split
    selected_indices: list[int]
    ranked_indices: list[int]  # all features, best first


def check_evaluation_inputs(result: Selection) -> None:
    """Raise an `InputError` for a target, `scoring` or `cv` that an evaluation cannot use."""
    problem = result.required_dataset.problem
    if not problem.has_target:
        raise InputError("evaluate needs a target; got target=None. Pass the target's column name.")
    resolve_scoring_name(problem, result.settings.scoring)
    min_train_count = min(len(train_rows) for train_rows, _ in _make_splits(result))
    if min_train_count < MIN_ROW_COUNT:
        raise InputError(
            f"cv must leave at least {MIN_ROW_COUNT} training rows in every fold; got "
            f"{format_count(min_train_count, 'row')}. Use more rows or another cv."
        )


def score_folds(
    result: Selection, stop: CancellationToken, on_fold: Callable[[int, int], None]
) -> tuple[str, pd.DataFrame, pd.DataFrame, pd.Series, bool, pd.DataFrame | None]:
    """The fields of `FoldScores` after `result`. Calls `on_fold(fold_number, fold_count)`."""
    problem, options, splits = (
        result.required_dataset.problem,
        result.settings,
        _make_splits(result),
    )
    evaluator = SubsetEvaluator.from_problem(problem, options, _BOOSTER_PARAMETERS, splits, stop)
    suspect_indices = frozenset(result.leaks.suspect_indices)
    evaluate_fold = partial(_evaluate_fold, keep=options.keep, suspect_indices=suspect_indices)
    pool = WorkerPool(evaluate_fold, evaluator, evaluator.options)
    selections: list[_FoldSelection] = []
    outcomes: list[dict[str | int, FoldOutcome]] = []
    for batch in batched(enumerate(splits, 1), pool.n_workers, strict=False):
        for fold_number, split in batch:
            on_fold(fold_number, len(splits))
            if not problem.target.take_rows(split[0]).is_constant:
                selections.append(_select_in_fold(result, split, stop))
        if pending_selections := selections[len(outcomes) :]:
            outcomes += pool.map(pending_selections, stop)

    def collect_scores(key: str | int) -> np.ndarray:
        return np.array(evaluator.compute_fold_scores([fold[key] for fold in outcomes]), float)

    column_count = problem.n_columns
    scores_by_size = pd.DataFrame({size: collect_scores(size) for size in _get_sizes(problem)})
    all_feature_scores = scores_by_size[column_count].to_numpy()
    compute_mean_and_std(all_feature_scores)  # raises if no fold has a score
    fold_table = pd.DataFrame(
        {
            "baseline": collect_scores("baseline"),
            "all": all_feature_scores,
            "selected": collect_scores("selected"),
            "kept": [len(fold.selected_indices) / column_count for fold in selections],
            "gain": collect_scores("gain"),
            "overlap": [compute_test_train_ratio([fold.split]) for fold in selections],
        }
    )
    if len(problem.given_indices):
        fold_table["given"] = collect_scores("given")
    if suspect_indices:
        fold_table["without_leaks"] = collect_scores("without_leaks")
    scoring_name = resolve_scoring_name(problem, options.scoring)
    stability = _compute_stability(result, selections)
    by_target = _tabulate_targets(evaluator, outcomes) if problem.has_multiple_targets else None
    return scoring_name, fold_table, scores_by_size, stability, evaluator.is_pooled, by_target


def _tabulate_targets(
    evaluator: SubsetEvaluator, outcomes: Sequence[dict[str | int, FoldOutcome]]
) -> pd.DataFrame:
    """Each target's metric, and its scores averaged over the folds."""
    problems, scoring = evaluator.problem.split_by_target(), evaluator.options.scoring
    names = pd.Index([problem.target.name for problem in problems], tupleize_cols=False)
    scoring_names = [resolve_scoring_name(problem, scoring) for problem in problems]
    table = pd.DataFrame({"scoring": scoring_names}, index=names.rename("target"))
    outcome_keys = {
        "score_guessing": "baseline",
        "score_all": evaluator.problem.n_columns,
        "score_selected": "selected",
    }
    for column, key in outcome_keys.items():
        fold_scores = evaluator.compute_target_scores([fold[key] for fold in outcomes])
        table[column] = list(map(average_defined_scores, fold_scores))
    return table


def _is_large_sample(problem: Problem) -> bool:
    """Dependent rows never count as large, since a few groups or periods may hold all of them."""
    if problem.has_dependent_rows or problem.n_rows < _MIN_LARGE_SAMPLE_SIZE:
        return False
    return compute_effective_sample_size(problem) >= _MIN_LARGE_SAMPLE_SIZE


def _make_splits(result: Selection) -> list[Split]:
    problem, options = result.required_dataset.problem, result.settings
    if options.cv is None and _is_large_sample(problem):
        options = replace(options, cv=_LARGE_SAMPLE_FOLD_COUNT)
    return CrossValidationScorer.from_problem(problem, options).splits


def _get_sizes(problem: Problem) -> list[int]:
    """The subset sizes of the score curve, ascending up to the number of columns."""
    column_count = problem.n_columns
    point_count = (
        _LARGE_SAMPLE_CURVE_POINT_COUNT if _is_large_sample(problem) else _CURVE_POINT_COUNT
    )
    max_size = max(_MIN_CURVE_SIZE, column_count // _CURVE_SIZE_DIVISOR)
    if max_size > column_count / 2:  # it would almost repeat the fit on all columns
        max_size = column_count
    sizes = np.geomspace(1, max_size, point_count).round().astype(int)
    return sorted({*sizes.tolist(), column_count})


def _compute_stability(result: Selection, selections: Sequence[_FoldSelection]) -> pd.Series:
    """The fraction of the folds that select each feature, descending, with ties by rank."""
    labels = result.feature_labels
    selected_sets = [[labels[index] for index in fold.selected_indices] for fold in selections]
    ranked_labels = [labels[index] for index in result.ranked_indices]
    return count_selection_frequencies(selected_sets, ranked_labels).rename("stability")


def _select_in_fold(result: Selection, split: Split, stop: CancellationToken) -> _FoldSelection:
    train_rows, _ = split
    selection = repeat_selection(result, train_rows, stop)
    selected_labels = set(selection.selected)
    selected_indices = [
        index for index, label in enumerate(selection.feature_labels) if label in selected_labels
    ]
    return _FoldSelection(split, selected_indices, selection.table_order.tolist())


def _evaluate_fold(
    evaluator: SubsetEvaluator,
    fold: _FoldSelection,
    thread_count: int,
    stop: CancellationToken | None,
    keep: tuple[Hashable, ...],
    suspect_indices: frozenset[int],
) -> dict[str | int, FoldOutcome]:
    """The outcomes of the named subsets, and by size those of the top-ranked features."""
    problem = evaluator.problem
    all_indices = range(problem.n_columns)
    gains, booster_score = evaluator.compute_gain_and_score(all_indices, fold.split, stop)
    is_scalar_outcome = not (evaluator.is_pooled or problem.has_multiple_targets)
    if evaluator.has_built_in_scoring and is_scalar_outcome:
        all_feature_outcome = booster_score
    else:
        all_feature_outcome = evaluator.evaluate_fold((all_indices, fold.split), thread_count, stop)

    subsets: dict[str | int, list[int]] = {
        "baseline": [],  # the null model
        "selected": fold.selected_indices,
        "gain": np.argsort(-gains, kind="stable")[: len(fold.selected_indices)].tolist(),
        "given": problem.given_indices.tolist(),
    }
    if suspect_indices:
        subsets["without_leaks"] = [index for index in all_indices if index not in suspect_indices]
    for size in _get_sizes(problem)[:-1]:
        subsets[size] = fold.ranked_indices[:size]
    text_indices = _find_unselected_text(problem, keep)
    cache: dict[frozenset[int], FoldOutcome] = {}
    if not text_indices:
        cache[frozenset(all_indices)] = all_feature_outcome
    outcomes: dict[str | int, FoldOutcome] = {problem.n_columns: all_feature_outcome}
    for key, indices in subsets.items():
        subset = frozenset(indices)
        if subset not in cache:
            task = sorted(subset), fold.split
            cache[subset] = _evaluate_without_text(
                evaluator, text_indices, task, thread_count, stop
            )
        outcomes[key] = cache[subset]
    return outcomes


def _find_unselected_text(problem: Problem, keep: tuple[Hashable, ...]) -> frozenset[int]:
    """Frame indices of the skipped text columns outside `keep`, which a user's model may read."""
    original_columns = problem.original_columns
    if original_columns is None or original_columns.requirements is None:
        return frozenset()
    labels, dtypes = original_columns.frame.columns, original_columns.frame.dtypes
    return frozenset(
        index
        for index in original_columns.skipped_indices
        if dtypes.iloc[index].kind == "O" and labels[index] not in keep
    )


def _evaluate_without_text(
    evaluator: SubsetEvaluator,
    text_indices: frozenset[int],
    task: tuple[list[int], Split],
    thread_count: int,
    stop: CancellationToken | None,
) -> FoldOutcome:
    """Hold the columns `text_indices` constant, like every other unselected column."""
    original_columns = evaluator.problem.original_columns
    if original_columns is None or not text_indices:
        return evaluator.evaluate_fold(task, thread_count, stop)

    def evaluate_with_columns(columns: OriginalColumns) -> FoldOutcome:
        problem = replace(evaluator.problem, original_columns=columns)
        return replace(evaluator, problem=problem).evaluate_fold(task, thread_count, stop)

    skipped_indices = original_columns.skipped_indices - text_indices
    try:
        return evaluate_with_columns(replace(original_columns, skipped_indices=skipped_indices))
    except ValueError:  # a vectorizer with `max_df` finds no terms in a constant, so permute it
        frame = original_columns.frame.copy(deep=False)
        permutation = np.random.default_rng(evaluator.options.random_state).permutation(len(frame))
        for index in text_indices:
            frame.isetitem(index, frame.iloc[permutation, index].array)
        return evaluate_with_columns(replace(original_columns, frame=frame))
