"""Run a method with and without inferred structure, so that a wrong inference drops no feature."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from nbboruta.data.problem import Problem
from nbboruta.methods.snapshot import CONFIRMED, TENTATIVE, RunStatus, Snapshot
from nbboruta.preprocessing.inferred_structure import remove_inferred_structure

type MethodRun = Callable[[Problem, Snapshot | None], Iterator[Snapshot]]


def run_with_row_level_fallback(
    run: MethodRun, problem: Problem, start: Snapshot | None
) -> Iterator[Snapshot]:
    """Advance both runs one round at a time, and yield their combined snapshots."""
    structured_start, row_level_start = None, None
    if start is not None and start.components:
        structured_start, row_level_start = start.components
    is_extension = _is_finished(structured_start) and _is_finished(row_level_start)

    def resume_run(variant: Problem, snapshot: Snapshot | None) -> Iterator[Snapshot]:
        # An interrupted run resumes only its unfinished component. A finished run extends both.
        if snapshot is not None and _is_finished(snapshot) and not is_extension:
            return iter([snapshot])
        return run(variant, snapshot)

    structured_run = resume_run(problem, structured_start)
    row_level_run = resume_run(remove_inferred_structure(problem), row_level_start)
    structured, row_level = next(structured_run), next(row_level_run)
    while True:
        combined = _combine_snapshots(problem, structured, row_level)
        yield combined
        if _is_finished(combined):
            return
        structured, row_level = next(structured_run, structured), next(row_level_run, row_level)


def _is_finished(snapshot: Snapshot | None) -> bool:
    return snapshot is not None and snapshot.status is RunStatus.FINISHED


def _combine_snapshots(problem: Problem, structured: Snapshot, row_level: Snapshot) -> Snapshot:
    """Make a feature tentative if it passes only at row level.

    A feature that defines the inferred groups takes its row-level results.
    """
    defines_groups = np.zeros(problem.n_columns, dtype=bool)
    if problem.defines_groups is not None:
        defines_groups = problem.defines_groups
    if problem.family_ids is not None:
        defines_groups = np.isin(problem.family_ids, problem.family_ids[defines_groups])

    def merge_values(structured_values: np.ndarray, row_level_values: np.ndarray) -> np.ndarray:
        return np.where(defines_groups, row_level_values, structured_values)

    decisions = merge_values(structured.decisions, row_level.decisions)
    passes_only_row_level = (row_level.decisions == CONFIRMED) & (decisions != CONFIRMED)
    round_pairs = zip(structured.history, row_level.history, strict=False)
    merged_rounds = [
        replace(
            structured_round,
            importance=merge_values(structured_round.importance, row_level_round.importance),
            hits=merge_values(structured_round.hits, row_level_round.hits),
        )
        for structured_round, row_level_round in round_pairs
    ]
    is_above_threshold = structured.is_above_threshold
    if is_above_threshold is not None and row_level.is_above_threshold is not None:
        is_above_threshold = merge_values(is_above_threshold, row_level.is_above_threshold)
    attribution = structured.target_attribution
    if attribution and row_level.target_attribution:
        is_row_level = defines_groups | passes_only_row_level
        attribution = attribution.replace_features(is_row_level, row_level.target_attribution)
    is_finished = _is_finished(structured) and _is_finished(row_level)
    return replace(
        structured,
        decisions=np.where(passes_only_row_level, TENTATIVE, decisions),
        importance=merge_values(structured.importance, row_level.importance),
        statistics={
            name: merge_values(values, row_level.statistics.get(name, values))
            for name, values in structured.statistics.items()
        },
        history=(*merged_rounds, *structured.history[len(merged_rounds) :]),
        is_above_threshold=is_above_threshold,
        completed_steps=max(structured.completed_steps, row_level.completed_steps),
        total_steps=max(structured.total_steps, row_level.total_steps),
        status=RunStatus.FINISHED if is_finished else RunStatus.RUNNING,
        passes_only_row_level=passes_only_row_level,
        components=(structured, row_level),
        target_attribution=attribution,
    )
