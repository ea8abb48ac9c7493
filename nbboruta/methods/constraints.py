"""Apply `keep` and `drop` to methods whose decision on one column depends on the other columns.

Such a method runs without the dropped columns and reads the kept ones from `given_indices`.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from nbboruta.data.problem import GIVEN_FAMILY_ID, Problem
from nbboruta.errors import ColumnError
from nbboruta.methods.snapshot import CONFIRMED, REJECTED, RunStatus, Snapshot
from nbboruta.options.definition import Options
from nbboruta.runtime.cancellation import CancellationToken

type MethodRunner = Callable[
    [Problem, Options, Snapshot | None, CancellationToken | None], Iterator[Snapshot]
]


def run_with_constraints(
    run: MethodRunner,
    problem: Problem,
    options: Options,
    start: Snapshot | None,
    stop: CancellationToken | None,
) -> Iterator[Snapshot]:
    """Run the method. `start` and the yielded snapshots cover every column of `problem`."""
    is_kept = _match_labels(problem, options.keep)
    all_indices = np.arange(problem.n_columns)
    active_indices = all_indices[~_match_labels(problem, options.drop)]
    if not len(active_indices):
        is_selected = np.zeros(problem.n_columns, dtype=bool)
        yield Snapshot.create_final(is_selected, np.full(problem.n_columns, np.nan))
        return

    family_ids = np.where(is_kept, GIVEN_FAMILY_ID, all_indices)
    reduced_problem = replace(problem, family_ids=family_ids).select_columns(active_indices)
    free_count = None
    if options.k is not None:
        # A kept column counts towards `k` even if preprocessing skipped it.
        free_count = max(options.k - len(set(options.keep)), 0)
        options = replace(options, k=max(free_count + len(reduced_problem.given_indices), 1))
    full_indices = dict(enumerate(active_indices.tolist()))
    if start is not None:
        reduced_indices = {full: reduced for reduced, full in full_indices.items()}
        start = _reindex_snapshot(start, reduced_indices, len(active_indices))

    try:
        for reduced_snapshot in run(reduced_problem, options, start, stop):
            snapshot = _reindex_snapshot(reduced_snapshot, full_indices, problem.n_columns)
            if free_count is not None and snapshot.status is RunStatus.FINISHED:
                snapshot = _limit_confirmed(snapshot, is_kept, free_count)
            yield snapshot
    except ColumnError as error:
        column_indices = [full_indices[index] for index in error.column_indices]
        raise ColumnError(str(error), column_indices) from None


def _match_labels(problem: Problem, labels: Iterable[Hashable]) -> np.ndarray:
    """A mask (n_columns,) of the columns whose label is in `labels`."""
    original_columns = problem.original_columns
    if original_columns is None:
        return np.zeros(problem.n_columns, dtype=bool)
    label_set = set(labels)
    column_labels = original_columns.frame.columns[original_columns.frame_indices]
    return np.array([label in label_set for label in column_labels])


def _reindex_snapshot(
    snapshot: Snapshot, new_indices: Mapping[int, int], column_count: int
) -> Snapshot:
    """Move each column to its new index. An index that receives no column is rejected."""
    sources, destinations = list(new_indices), list(new_indices.values())

    def move_values(values: np.ndarray, fill_value: float) -> np.ndarray:
        moved_values = np.full(column_count, fill_value, dtype=values.dtype)
        moved_values[destinations] = values[sources]
        return moved_values

    def map_indices(indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(new_indices[index] for index in indices if index in new_indices)

    search_steps = tuple(
        replace(
            step,
            feature_indices=map_indices(step.feature_indices),
            feature_indices_by_fold=tuple(map(map_indices, step.feature_indices_by_fold)),
        )
        for step in snapshot.search_steps
    )
    ranking_scores = snapshot.ranking_scores
    if ranking_scores is not None:
        ranking_scores = move_values(ranking_scores, -np.inf)
    return replace(
        snapshot,
        decisions=move_values(snapshot.decisions, REJECTED),
        importance=move_values(snapshot.importance, np.nan),
        ranking_scores=ranking_scores,
        statistics={
            name: move_values(values, np.nan) for name, values in snapshot.statistics.items()
        },
        search_steps=search_steps,
        representative_indices={
            new_indices[redundant]: new_indices[representative]
            for redundant, representative in snapshot.representative_indices.items()
        },
    )


def _limit_confirmed(snapshot: Snapshot, is_kept: np.ndarray, free_count: int) -> Snapshot:
    """Reject all but the top `free_count` of the confirmed columns that are not kept."""
    ranking = np.argsort(-snapshot.importance, kind="stable")
    is_free = (snapshot.decisions == CONFIRMED) & ~is_kept
    free_ranking = ranking[is_free[ranking]]
    decisions = snapshot.decisions.copy()
    decisions[free_ranking[free_count:]] = REJECTED
    return replace(snapshot, decisions=decisions)
