"""Detect groups and time order that the user has not declared. Every function is pure.

Dependent rows inflate false positives only if both the target and a feature have an intraclass
correlation: in a group, or in a block of consecutive rows. Ordinary categories and sorted tables
have one too, so a finding is conclusive only with further evidence: the column is an identifier or
a date, or the correlation is strong in many features.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from nbboruta.data.problem import Problem
from nbboruta.options.definition import DEFAULT_ERROR_RATE
from nbboruta.stats.clustering import (
    compute_cluster_means,
    compute_intraclass_correlation,
    compute_mean_cluster_size,
    winsorize_and_center,
)
from nbboruta.stats.regression import build_spline_basis, compute_residuals
from nbboruta.stats.sort_keys import find_class_batches, find_sort_keys

MIN_GROUP_COUNT = 4  # fewer have too few permutations for a test
MIN_DISTINCT_VALUES = 8  # a column with fewer is an ordinary category, unless it is an identifier
_SAMPLE_ROWS = 2000  # bounds the cost of each test
_SAMPLE_SEGMENTS = 20  # of consecutive rows, so that a sample keeps its autocorrelation
_BIRTHDAY_FACTOR = 40  # this times sqrt(n_rows) rows include about 800 pairs from groups of two
_MAX_SVD_GROUPS = 200  # enough group means to estimate their first principal direction
_MAX_TARGET_CLASSES = 4  # further classes are merged, since each adds a column to every test
_MAX_GROUPINGS = 8  # each costs a pass over all the features
_MAX_STEP_FEATURES = 40  # read on every row; groups without an identifier show in most features
_MAX_INFLATION = 2  # of the error rate; the default rule is conservative by about this factor
_TREND_BLOCK_COUNT = 3  # so few blocks have nearly the power of a test for a linear trend
_SHORT_BLOCK_ROWS = 4  # short enough to detect autocorrelation that decays quickly
_MIN_SERIES_ROWS = _SHORT_BLOCK_ROWS**2  # enough blocks to compare
_LEVELS_PER_SPLINE_TERM = 4  # so that a spline fits a smooth effect, but not every level's mean
_STRONG_CORRELATION = 0.4  # intraclass; sorting or an ordinary category rarely causes more
_MIN_STRONG_FEATURES = 3  # an ordinary category determines only a few features,
_MIN_STRONG_FRACTION = 1 / 3  # and only a small fraction of them
_MIN_INDEPENDENT_STEP = 0.7  # the mean step is 1 - autocorrelation, so this allows up to 0.3
_DATE_STEP_TOLERANCE = 0.11  # months differ in length by a tenth
_MIN_REGULAR_STEP_FRACTION = 0.75  # a trading week has one long step in five
_VARIANCE_EPSILON = 1e-9  # avoids dividing by zero for a constant column


@dataclass(frozen=True, eq=False)
class StructureCandidate:
    """A column that may identify each row's group or time."""

    label: Hashable
    kind: Literal["category", "number", "date"]
    values: np.ndarray  # by row of the table; integer codes for a category
    feature_index: int | None  # None for a skipped column
    is_identifier: bool  # by its name, or by levels such as P01 and P02


@dataclass(frozen=True, eq=False)
class StructureFinding:
    values: np.ndarray  # each row's group or time
    column: StructureCandidate | None  # None where the row order shows the structure
    is_conclusive: bool


class _SeriesOutcome(Enum):
    SERIES = auto()
    AMBIGUOUS = auto()  # sorting may explain the autocorrelation
    INDEPENDENT = auto()


class _Grouping(NamedTuple):
    """A candidate within whose levels the target is correlated, on a sample of the rows."""

    candidate: StructureCandidate
    codes: np.ndarray
    basis: np.ndarray  # of the candidate's smooth effect, if it may be a measurement
    residual_target: np.ndarray
    priority: tuple[bool, float]


def detect_groups(
    problem: Problem, candidates: Sequence[StructureCandidate]
) -> list[StructureFinding]:
    """Return the columns whose levels may be groups: conclusive ones first, then by inflation."""
    if not candidates:
        return []
    sample_size = max(_SAMPLE_ROWS, _BIRTHDAY_FACTOR * int(np.sqrt(problem.n_rows)))
    sample = problem.subsample_rows(sample_size)
    target = _encode_target(sample)
    screened = (_screen_candidate(column, sample.row_indices, target) for column in candidates)
    groupings = sorted(filter(None, screened), key=lambda grouping: grouping.priority, reverse=True)
    all_features = _encode_features(sample) if groupings else np.empty((0, 0))
    findings = []
    for candidate, codes, basis, residual_target, _ in groupings[:_MAX_GROUPINGS]:
        features = all_features[:, np.arange(sample.n_columns) != candidate.feature_index]
        residuals = compute_residuals(features, basis)
        inflation = _estimate_error_inflation(residual_target, residuals, codes)
        if inflation < _MAX_INFLATION:
            continue
        is_conclusive = candidate.is_identifier or _has_strong_correlation(
            _remove_main_direction(residuals, codes), codes, features
        )
        groups, _ = _factorize_groups(candidate.values[problem.row_indices])
        priority = (is_conclusive, candidate.is_identifier, inflation)
        findings.append((priority, StructureFinding(groups, candidate, is_conclusive)))
    return [finding for _, finding in sorted(findings, key=lambda item: item[0], reverse=True)]


def detect_contiguous_groups(problem: Problem) -> StructureFinding | None:
    """Find groups without an identifier, from change points that the features have in common."""
    if not has_autocorrelated_target(problem):
        return None
    batches = find_class_batches(problem.target.strata)
    features = _encode_features(
        problem.select_columns(range(min(problem.n_columns, _MAX_STEP_FEATURES)))
    )
    residuals = compute_residuals(features, _build_target_basis(problem, batches))
    blocks = np.arange(problem.n_rows) // _SHORT_BLOCK_ROWS
    is_clustered = compute_intraclass_correlation(residuals, blocks) > _STRONG_CORRELATION
    if not is_clustered.any():
        return None
    clustered = features[:, is_clustered]
    steps = _compute_step_sizes(clustered)
    # The geometric mean of a step inside a group and a step between two independent rows.
    groups = np.append(0, np.cumsum(steps > np.sqrt(np.median(steps))))
    group_count = groups[-1] + 1
    if (
        MIN_DISTINCT_VALUES <= group_count <= problem.n_rows / 2
        and _has_independent_levels(clustered, groups)
        and _has_strong_correlation(residuals, groups, features)
    ):
        return StructureFinding(groups, None, is_conclusive=True)
    return None


def detect_time(problem: Problem, dates: Sequence[StructureCandidate]) -> StructureFinding | None:
    """Find a date column or row order with autocorrelation that groups do not explain."""
    columns = {date: date.values[problem.row_indices] for date in dates}
    row_order = np.arange(problem.n_rows, dtype=float)
    # A table is often newest first, and a forward split must not then train on the future.
    is_reversed = any((np.diff(values) <= 0).all() for values in columns.values())
    orders: list[tuple[StructureCandidate | None, np.ndarray]] = list(columns.items())
    if not _has_contiguous_groups(problem):  # the group sampler already respects their row order
        orders.append((None, -row_order if is_reversed else row_order))
    if problem.groups is None:  # the row order may resolve the ties of a date
        orders.sort(key=lambda item: len(pd.unique(item[1])) < problem.n_rows)
    date_indices = {date.feature_index for date in dates}
    findings = []
    for column, time in orders:
        ordered = sort_by_time(replace(problem, time=time))
        outcomes = [_test_series(ordered, date_indices, column is not None)]
        if ordered.groups is not None:
            by_group = ordered.take_rows(np.argsort(ordered.groups, kind="stable"))
            outcomes.append(_test_series(by_group, date_indices, column is not None))
        if _SeriesOutcome.SERIES in outcomes:
            return StructureFinding(time, column, is_conclusive=True)
        if _SeriesOutcome.AMBIGUOUS in outcomes:
            findings.append(StructureFinding(time, column, is_conclusive=False))
    return findings[0] if findings else None


def sort_by_time(problem: Problem) -> Problem:
    """Ties are in random order: how the table was sorted within a timestamp must not matter."""
    assert problem.time is not None
    tie_breaker = np.random.default_rng(0).permutation(problem.n_rows)
    return problem.take_rows(np.lexsort((tie_breaker, problem.time)))


def has_autocorrelated_target(problem: Problem) -> bool:
    target = _encode_target(_sample_segments(problem))
    return any(
        compute_intraclass_correlation(target, blocks).any() for blocks in _list_blocks(len(target))
    )


def _screen_candidate(
    candidate: StructureCandidate, row_indices: np.ndarray, target: np.ndarray
) -> _Grouping | None:
    values = candidate.values[row_indices]
    codes, level_count = _factorize_groups(values)
    if level_count < (MIN_GROUP_COUNT if candidate.is_identifier else MIN_DISTINCT_VALUES):
        return None
    if not compute_intraclass_correlation(target, codes).any():
        return None
    basis = np.ones((len(values), 1), dtype=np.float32)
    if candidate.kind == "number" and not candidate.is_identifier:
        basis = build_spline_basis(values, level_count // _LEVELS_PER_SPLINE_TERM)
    residual_target = compute_residuals(target, basis)
    correlation = compute_intraclass_correlation(residual_target, codes).max()
    priority = (candidate.is_identifier, correlation)
    return _Grouping(candidate, codes, basis, residual_target, priority) if correlation else None


def _test_series(
    problem: Problem, date_indices: set[int | None], is_in_date_order: bool
) -> _SeriesOutcome:
    """Test for autocorrelation after removing the smooth effects of the sort keys."""
    segments = _sample_segments(problem)
    # One row for each evenly spaced date is a time series, so even a weak trend in it counts.
    has_date_grid = any(
        _is_time_grid(segments, index, is_date=True) for index in date_indices if index is not None
    )
    if not (has_date_grid or has_autocorrelated_target(problem)):
        return _SeriesOutcome.INDEPENDENT
    sample = _sample_segments(_choose_most_autocorrelated_target(problem))
    target, raw_features = _encode_target(sample), _encode_features(sample)
    class_count = sample.target.n_classes
    keys = find_sort_keys(
        np.vstack([sample.stack_columns(), sample.y]),
        np.append(sample.level_counts, class_count) > 0,
    )
    is_sorted_by_target = sample.n_columns in keys
    keys = [key for key in keys if key != sample.n_columns]
    # A trend along evenly spaced dates or a row counter is a time series, not a sorting effect.
    effects = [key for key in keys if not _is_time_grid(sample, key, key in date_indices)]
    bases = [
        _build_effect_basis(sample.stack_columns([key])[0], sample.level_counts[key])
        for key in effects
    ]
    features = raw_features = np.delete(raw_features, keys, axis=1)
    if sample.groups is not None:
        groups, _ = _factorize_groups(sample.groups)
        target = target - compute_cluster_means(target, groups)[groups]
        features = features - compute_cluster_means(features, groups)[groups]
    if bases and not is_sorted_by_target:
        target = compute_residuals(target, np.hstack(bases))

    batches = find_class_batches(sample.target.strata)
    all_blocks = _list_blocks(sample.n_rows)
    if has_date_grid:  # regressing on a target that trends would remove the features' trends too
        all_blocks.append(np.arange(sample.n_rows) * _TREND_BLOCK_COUNT // sample.n_rows)
    else:
        bases.append(_build_target_basis(sample, batches))
    if bases:
        features = compute_residuals(features, np.hstack(bases))
    inflation = max(_estimate_error_inflation(target, features, blocks) for blocks in all_blocks)
    if inflation < _MAX_INFLATION:
        return _SeriesOutcome.INDEPENDENT

    is_sorted_by_feature = bool(keys) and keys[-1] in effects and keys[-1] not in date_indices
    is_sorted = is_sorted_by_feature or is_sorted_by_target or batches is not None
    if is_in_date_order or not is_sorted:
        return _SeriesOutcome.SERIES
    can_split_forward = not (is_sorted_by_target and class_count)
    is_strong = _has_strong_correlation(features, all_blocks[0], raw_features)
    return _SeriesOutcome.SERIES if is_strong and can_split_forward else _SeriesOutcome.AMBIGUOUS


def _choose_most_autocorrelated_target(problem: Problem) -> Problem:
    """Of several targets, it inflates errors the most, and it is the sort key if any is."""
    if not problem.has_multiple_targets:
        return problem

    def compute_autocorrelation(single: Problem) -> float:
        if single.target.is_constant or single.n_rows < _MIN_SERIES_ROWS:
            return -np.inf
        target = _encode_target(_sample_segments(single))
        all_blocks = _list_blocks(len(target))
        return max(compute_intraclass_correlation(target, blocks).max() for blocks in all_blocks)

    singles = problem.split_by_target()
    autocorrelations = [compute_autocorrelation(single) for single in singles]
    return singles[np.argmax(autocorrelations)] if max(autocorrelations) > 0 else problem


def _estimate_error_inflation(target: np.ndarray, features: np.ndarray, codes: np.ndarray) -> float:
    """Return the factor on the error rate of a Bonferroni test that ignores these clusters."""
    if not features.size:
        return 1.0
    target_correlation = compute_intraclass_correlation(target, codes).max()
    feature_correlation = compute_intraclass_correlation(features, codes)
    extra_rows = compute_mean_cluster_size(codes) - 1
    design_effects = 1 + extra_rows * target_correlation * feature_correlation  # Moulton (1986)
    tail = np.float64(DEFAULT_ERROR_RATE / 2 / len(design_effects))
    critical_values = special.ndtri(tail) / np.sqrt(design_effects)
    return float(special.ndtr(critical_values).mean() / tail)


def _has_strong_correlation(residuals: np.ndarray, codes: np.ndarray, features: np.ndarray) -> bool:
    """Only fine-grained `features` count: coarse ones often follow an ordinary category."""
    is_strong = compute_intraclass_correlation(residuals, codes) > _STRONG_CORRELATION
    changes = np.diff(np.sort(features[:, is_strong], axis=0), axis=0)
    strong_count = np.count_nonzero(np.count_nonzero(changes, axis=0) >= MIN_DISTINCT_VALUES)
    return int(strong_count) >= max(_MIN_STRONG_FEATURES, _MIN_STRONG_FRACTION * len(is_strong))


def _remove_main_direction(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The levels of a graded category differ along one direction; those of groups, along many."""
    means = compute_cluster_means(features, codes)
    direction = np.linalg.svd(means[:_MAX_SVD_GROUPS], full_matrices=False).Vh[0]
    return compute_residuals(features, (means @ direction)[codes, None])


def _has_contiguous_groups(problem: Problem) -> bool:
    """Whether each group is one run of rows, and not just a period of a longer series."""
    if problem.groups is None:
        return False
    groups, _ = _factorize_groups(problem.groups)
    is_contiguous = bool((np.diff(groups) >= 0).all())
    return is_contiguous and _has_independent_levels(_encode_target(problem), groups)


def _has_independent_levels(values: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the means of adjacent groups differ about as much as those of any two groups."""
    steps = _compute_step_sizes(compute_cluster_means(values, groups))
    return bool(steps.mean() > _MIN_INDEPENDENT_STEP)


def _compute_step_sizes(values: np.ndarray) -> np.ndarray:
    """Return the squared distances between adjacent rows, with mean 1 for independent rows."""
    expected_squares = 2 * values.var(axis=0) + _VARIANCE_EPSILON
    return (np.diff(values, axis=0) ** 2 / expected_squares).mean(axis=1)


def _is_time_grid(sample: Problem, feature_index: int, is_date: bool) -> bool:
    column = sample.stack_columns([feature_index])[0]
    steps = np.abs(np.diff(np.where(np.isfinite(column), column, np.nan)))
    median_step = np.median(steps)
    if not is_date:
        return bool(median_step == 1)
    is_regular = np.isclose(steps, median_step, rtol=_DATE_STEP_TOLERANCE)
    return bool(median_step > 0 and is_regular.mean() > _MIN_REGULAR_STEP_FRACTION)


def _build_target_basis(problem: Problem, batches: np.ndarray | None) -> np.ndarray:
    """Model the target's effect: a feature that it makes autocorrelated is a true positive."""
    basis = build_spline_basis(problem.y)
    if batches is None:
        return basis
    return np.hstack([basis, _build_effect_basis(batches, batches[-1] + 1)])


def _build_effect_basis(column: np.ndarray, level_count: int) -> np.ndarray:
    if level_count:  # an indicator for each level, and one for missing values
        return build_spline_basis(column, level_count + 1)
    return build_spline_basis(column)


def _list_blocks(row_count: int) -> list[np.ndarray]:
    """Short blocks of consecutive rows show fast autocorrelation, and long ones a weak trend."""
    return [np.arange(row_count) // size for size in (_SHORT_BLOCK_ROWS, int(np.sqrt(row_count)))]


def _sample_segments(problem: Problem) -> Problem:
    """Sample evenly spaced segments of consecutive rows."""
    if problem.n_rows <= _SAMPLE_ROWS:
        return problem
    length = _SAMPLE_ROWS // _SAMPLE_SEGMENTS
    starts = np.linspace(0, problem.n_rows - length, _SAMPLE_SEGMENTS).astype(int)
    return problem.take_rows((starts[:, None] + np.arange(length)).ravel())


def _factorize_groups(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return group codes from 0, and the number of distinct values.

    Each row with a missing value is a separate group.
    """
    codes, levels = pd.factorize(values)
    missing_rows = np.flatnonzero(codes < 0)
    codes[missing_rows] = len(levels) + np.arange(len(missing_rows))
    return codes, len(levels)


def _encode_target(problem: Problem) -> np.ndarray:
    matrix = problem.target.to_matrix(_MAX_TARGET_CLASSES).T
    if problem.target.n_classes:
        return matrix - matrix.mean(axis=0)
    return winsorize_and_center(matrix)


def _encode_features(problem: Problem) -> np.ndarray:
    return winsorize_and_center(problem.stack_columns().T)
