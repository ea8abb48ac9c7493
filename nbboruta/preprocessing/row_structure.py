"""Decide which rows the problem has, and apply their declared groups, time, weights and counts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from nbboruta.data.problem import Problem
from nbboruta.diagnostics import Diagnostic
from nbboruta.errors import format_count
from nbboruta.preprocessing.diagnostics.duplicate_rows import find_first_occurrences
from nbboruta.preprocessing.diagnostics.row_dependence import (
    has_autocorrelated_target,
    sort_by_time,
)
from nbboruta.preprocessing.inferred_structure import INDEPENDENT_ROWS_REMEDY
from nbboruta.preprocessing.observation_sampling import expand_counts
from nbboruta.preprocessing.parsing.row_metadata import (
    ROW_METADATA_PARSERS,
    check_no_missing_values,
)
from nbboruta.preprocessing.parsing.target_column import ParsedTarget


def apply_declared_structure(
    row_count: int,
    empty_row_indices: np.ndarray,
    target: ParsedTarget | None,
    row_metadata: Mapping[str, pd.Series],
    supports_weights: bool,
) -> tuple[Problem, np.ndarray, list[Diagnostic]]:
    """Return a problem without columns, the indices of the labeled rows, and diagnostics."""
    if target:
        labeled_rows, diagnostics = target.row_indices, list(target.diagnostics)
    else:
        labeled_rows, diagnostics = np.delete(np.arange(row_count), empty_row_indices), []
    if unlabeled_count := row_count - len(empty_row_indices) - len(labeled_rows):
        message = f"Excluded {format_count(unlabeled_count, 'row')} with a missing target."
        diagnostics.append(Diagnostic("missing_target", "info", (), message))

    metadata: dict[str, np.ndarray] = {}
    for option_name, column in row_metadata.items():
        metadata[option_name] = ROW_METADATA_PARSERS[option_name](column)[labeled_rows]
        check_no_missing_values(metadata[option_name], column, option_name)
    problem = Problem(
        columns=(),
        row_indices=labeled_rows,
        level_counts=np.empty(0, dtype=int),
        optional_target=target.target if target else None,
        weights=metadata.get("weights"),
        groups=metadata.get("groups"),
        time=metadata.get("time"),
    )

    if (counts := metadata.get("counts")) is not None:
        problem, sampling_diagnostics = expand_counts(problem, counts, supports_weights)
        diagnostics += sampling_diagnostics
    if problem.weights is not None and not problem.weights.all():
        zero_weight_count = int((problem.weights == 0).sum())
        message = f"Excluded {format_count(zero_weight_count, 'row')} of weight zero."
        diagnostics.append(Diagnostic("zero_weights", "info", (), message))
        problem = problem.take_rows(np.flatnonzero(problem.weights))
    if problem.time is not None:
        problem = sort_by_time(problem)
    if target:
        problem = replace(problem, optional_target=problem.target.drop_empty_classes())
    return problem, labeled_rows, diagnostics


def merge_duplicate_rows(problem: Problem) -> tuple[Problem, list[Diagnostic]]:
    """Keep one copy of each duplicated row for tests and splits, and record its multiplicity."""
    first_rows = find_first_occurrences(problem)
    distinct_rows = np.flatnonzero(first_rows == np.arange(problem.n_rows))
    duplicate_count = problem.n_rows - len(distinct_rows)
    if not duplicate_count:
        return problem, []
    multiplicity = np.bincount(first_rows, problem.weights, problem.n_rows)
    if problem.weights is not None:
        multiplicity = multiplicity / problem.weights
    message = (
        f"Duplicate rows count once: {format_count(duplicate_count, 'row')} equal an earlier one "
        "more often than sampling explains, as after oversampling or a join. "
        f"{INDEPENDENT_ROWS_REMEDY}"
    )
    merged = replace(problem, multiplicity=multiplicity).take_rows(distinct_rows)
    return merged, [Diagnostic("duplicate_rows", "info", (), message)]


def neutralize_sorting(problem: Problem) -> Problem:
    """Without `time`, keep a row order that follows the target from affecting folds or shadows."""
    if problem.time is not None:
        return problem
    if problem.groups is None:
        # A target that only consecutive rows have could fall entirely into one unshuffled fold.
        is_incomplete = not all(is_labeled.all() for _, is_labeled in problem.iter_padded_targets())
        return replace(problem, is_sorted=is_incomplete or has_autocorrelated_target(problem))
    # The group sampler treats each group as a series in row order, so shuffle a sorted table.
    targets = (single.target for single in problem.split_by_target())
    all_steps = (np.diff(target.values) for target in targets if not target.is_constant)
    if any((steps >= 0).all() or (steps <= 0).all() for steps in all_steps):
        return problem.take_rows(np.random.default_rng(0).permutation(problem.n_rows))
    return problem
