"""Wrapper methods: forward selection, backward elimination and recursive feature elimination."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.errors import InputError
from nbboruta.methods.snapshot import (
    CONFIRMED,
    REJECTED,
    TENTATIVE,
    RunStatus,
    SearchStep,
    Snapshot,
)
from nbboruta.methods.subset_search.cross_validation import CrossValidationScorer, FeatureIndices
from nbboruta.methods.subset_search.greedy_search import (
    FeatureUnit,
    Subset,
    iter_sequential_search,
    rank_units,
)
from nbboruta.models.scoring import resolve_scoring_name
from nbboruta.models.worker_pool import WorkerPool
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken
from nbboruta.stats.fold_scores import compute_mean_and_std

_MAX_ESTIMATED_HOURS = 12  # a longer search is probably unintended, so it requires `max_seconds`
_SECONDS_PER_HOUR = 3600
_SCORE_TOLERANCE = 1e-4  # without `k`, a smaller relative change of the score counts as none
_TYPICAL_FORWARD_STEP_COUNT = 20  # without `k`, for the estimate of the run time
_TRIALS_PER_WORKER = 2  # between two snapshots
# Above this many columns, each step of recursive elimination removes 1 / _ELIMINATION_DIVISOR of
# them, so that the number of steps grows logarithmically.
_MAX_SIZE_FOR_SINGLE_STEPS = 100
_ELIMINATION_DIVISOR = 10


def run_forward_selection(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Add the column that gives the best cross-validated score, one at a time."""
    return _run_sequential_search(problem, options, start, stop, is_forward=True)


def run_backward_elimination(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Remove the column whose removal gives the best cross-validated score, one at a time."""
    return _run_sequential_search(problem, options, start, stop, is_forward=False)


def _run_sequential_search(
    problem: Problem,
    options: Options,
    start: Snapshot | None,
    stop: CancellationToken | None,
    is_forward: bool,
) -> Iterator[Snapshot]:
    column_count, fixed_indices = problem.n_columns, tuple(problem.given_indices.tolist())
    if is_forward:
        initial_indices = fixed_indices
        final_size = min(options.k or column_count, column_count)
        step_count = final_size - len(fixed_indices)
    else:
        initial_indices = tuple(range(column_count))
        final_size = min(_get_min_size(problem, options.k), column_count)
        step_count = column_count - final_size
    score_name = f"gain in {resolve_scoring_name(problem, options.scoring)}"
    snapshot = start or Snapshot.create_initial(
        column_count, score_name=score_name, ranking_scores=np.zeros(column_count)
    )
    snapshot = replace(snapshot, status=RunStatus.RUNNING, total_steps=max(step_count, 1))
    yield snapshot

    scorer = CrossValidationScorer.from_problem(problem, options)
    pool = WorkerPool(CrossValidationScorer.score_subset, scorer, options)
    if not snapshot.search_steps:
        _check_sequential_runtime(scorer, step_count, is_forward, stop)
        snapshot = replace(snapshot, search_steps=tuple(pool.map([initial_indices], stop)))
    free_units = _to_units(index for index in range(column_count) if index not in fixed_indices)

    def propose_units(subset: Subset) -> list[FeatureUnit]:
        members = set(subset)
        if is_forward:
            units = [unit for unit in free_units if unit not in members]
            return units if len(subset) < final_size else []
        units = [unit for unit in free_units if unit in members]
        return units if len(subset) > final_size else []

    def score_subsets(subsets: list[Subset]) -> Iterator[SearchStep]:
        return pool.map([_to_indices(subset) for subset in subsets], stop)

    current_subset = _to_units(snapshot.search_steps[-1].feature_indices)
    batch_size = _TRIALS_PER_WORKER * pool.n_workers
    for step in iter_sequential_search(current_subset, propose_units, score_subsets, batch_size):
        if step is not None:
            changes = np.array([trial.score for trial in step.trials])
            changes -= snapshot.search_steps[-1].score
            importance = snapshot.importance.copy()
            importance[list(_to_indices(step.proposed_units))] = changes if is_forward else -changes
            snapshot = replace(snapshot, importance=importance)
            if not options.k and _has_converged(snapshot, step.best_trial.score, is_forward):
                break
            snapshot = _record_step(snapshot, step.best_unit, step.best_trial, is_forward)
        yield snapshot
    yield _finish_search(snapshot, snapshot.search_steps[-1].feature_indices)


def _has_converged(snapshot: Snapshot, next_score: float, is_forward: bool) -> bool:
    """Whether an addition would not raise the best score so far, or a removal would lower it."""
    best_score = max(step.score for step in snapshot.search_steps)
    tolerance = _SCORE_TOLERANCE * abs(best_score)
    return next_score <= (best_score + tolerance if is_forward else best_score - tolerance)


def run_recursive_elimination(
    problem: Problem, options: Options, start: Snapshot | None, stop: CancellationToken | None
) -> Iterator[Snapshot]:
    """Repeatedly refit and remove the least important columns (Guyon et al., 2002).

    Each fold runs its own elimination, so the score of each size is free of selection bias.
    """
    column_count = problem.n_columns
    resolve_scoring_name(problem, options.scoring)  # raises for an invalid `scoring`
    sizes = _get_elimination_sizes(column_count, _get_min_size(problem, options.k))
    snapshot = start or Snapshot.create_initial(column_count, ranking_scores=np.zeros(column_count))
    snapshot = replace(snapshot, status=RunStatus.RUNNING, total_steps=len(sizes))
    yield snapshot

    scorer = CrossValidationScorer.from_problem(problem, options)
    pool = WorkerPool(CrossValidationScorer.compute_fold_importance, scorer, options)
    all_indices = tuple(range(column_count))
    # The fits on all rows take about as long as one more cross-validation.
    _check_estimated_runtime(scorer, all_indices, 2 * sum(sizes) / column_count, stop)
    fold_indices = [None, *range(len(scorer.splits))]  # None is the elimination on all rows
    fixed_units = set(_to_units(problem.given_indices.tolist()))
    subsets = (all_indices,) * len(fold_indices)
    if snapshot.search_steps:
        subsets = snapshot.search_steps[-1].feature_indices_by_fold
    next_sizes = [*sizes[1:], sizes[-1]]  # the last step only scores the smallest size
    for next_size in next_sizes[snapshot.completed_steps :]:
        results = list(pool.map(list(zip(fold_indices, subsets, strict=True)), stop))
        rankings = [
            rank_units(_to_units(subset), scores.values, fixed_units)
            for subset, (scores, _) in zip(subsets, results, strict=True)
        ]
        next_subsets = tuple(_to_indices(list(ranking)[:next_size]) for ranking in rankings)
        fold_scores = scorer.compute_fold_scores([outcome for _, outcome in results])
        mean, std = compute_mean_and_std(fold_scores)
        step = SearchStep(subsets[0], mean, std, next_subsets)

        all_row_scores, _ = results[0]
        importance = snapshot.importance.copy()
        importance[list(subsets[0])] = all_row_scores.values
        snapshot = replace(
            snapshot, importance=importance, resolved_options={"importance": all_row_scores.kind}
        )
        removed_indices = sorted(set(subsets[0]) - set(next_subsets[0]))
        snapshot = _record_step(snapshot, removed_indices, step, is_forward=False)
        subsets = next_subsets
        if options.k:
            yield snapshot
        else:  # a removed column is still selected if a larger subset has the best score
            yield replace(snapshot, decisions=np.full(column_count, TENTATIVE))

    if options.k:
        final_step = snapshot.search_steps[-1]
    else:  # the smaller subset wins a tie
        final_step = max(reversed(snapshot.search_steps), key=lambda step: step.score)
    yield _finish_search(snapshot, final_step.feature_indices)


def _get_min_size(problem: Problem, k: int | None) -> int:
    return k or max(len(problem.given_indices), 1)


def _get_elimination_sizes(column_count: int, min_size: int) -> list[int]:
    sizes = [column_count]
    while (size := sizes[-1]) > min_size:
        removed_count = size // _ELIMINATION_DIVISOR if size > _MAX_SIZE_FOR_SINGLE_STEPS else 1
        sizes.append(max(size - removed_count, min_size))
    return sizes


def _to_units(indices: Iterable[int]) -> Subset:
    return tuple((index,) for index in indices)


def _to_indices(units: Iterable[FeatureUnit]) -> FeatureIndices:
    return tuple(sorted(chain.from_iterable(units)))


def _record_step(
    snapshot: Snapshot, changed_indices: Sequence[int], step: SearchStep, is_forward: bool
) -> Snapshot:
    """A column ranks higher the earlier it is added, or the later it is removed."""
    assert snapshot.ranking_scores is not None
    indices = list(changed_indices)
    decisions, ranking_scores = snapshot.decisions.copy(), snapshot.ranking_scores.copy()
    decisions[indices] = CONFIRMED if is_forward else REJECTED
    remaining_count = len(ranking_scores) - snapshot.completed_steps
    ranking_scores[indices] = remaining_count if is_forward else -remaining_count
    return replace(
        snapshot,
        decisions=decisions,
        ranking_scores=ranking_scores,
        search_steps=(*snapshot.search_steps, step),
        completed_steps=snapshot.completed_steps + 1,
    )


def _finish_search(snapshot: Snapshot, selected_indices: FeatureIndices) -> Snapshot:
    is_selected = np.isin(np.arange(len(snapshot.decisions)), selected_indices)
    decisions = np.where(is_selected, CONFIRMED, REJECTED)
    return replace(snapshot, decisions=decisions, status=RunStatus.FINISHED)


def _check_sequential_runtime(
    scorer: CrossValidationScorer,
    max_step_count: int,
    is_forward: bool,
    stop: CancellationToken | None,
) -> None:
    """Estimate the run time from the subset and the number of trials at the middle step."""
    column_count = scorer.problem.n_columns
    if scorer.options.k:
        step_count = max_step_count
    elif is_forward:
        step_count = min(max_step_count, _TYPICAL_FORWARD_STEP_COUNT)
    else:
        step_count = max_step_count // 2
    if is_forward:
        typical_size = min(column_count, step_count // 2 + 1)
    else:
        typical_size = column_count - step_count // 2
    trial_count = step_count * (column_count - step_count / 2)
    _check_estimated_runtime(scorer, tuple(range(typical_size)), trial_count, stop)


def _check_estimated_runtime(
    scorer: CrossValidationScorer,
    typical_indices: FeatureIndices,
    trial_count: float,
    stop: CancellationToken | None,
) -> None:
    """Time one fit, and raise if cross-validating `trial_count` such subsets would be too slow."""
    options = scorer.options
    if options.max_seconds:
        return
    start_time = time.perf_counter()
    pool = WorkerPool(CrossValidationScorer.evaluate_fold, scorer, replace(options, n_jobs=1))
    next(pool.map([(0, typical_indices)], stop))
    seconds_per_fit = time.perf_counter() - start_time
    fit_count = trial_count * len(scorer.splits)
    hours = seconds_per_fit * fit_count / options.n_jobs / _SECONDS_PER_HOUR
    if hours > _MAX_ESTIMATED_HOURS:
        raise InputError(
            f"method={options.method!r} would take about {hours:,.0f} hours ({fit_count:,.0f} "
            f"fits), and the limit is {_MAX_ESTIMATED_HOURS}. Reduce the columns with "
            "method='boruta' first, or set max_seconds."
        )
