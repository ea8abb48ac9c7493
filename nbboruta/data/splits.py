"""Holdout splits, cross-validation folds and training samples that respect groups and time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import model_selection

from nbboruta.data.problem import Problem
from nbboruta.data.sampling import sample_rows
from nbboruta.errors import InputError, format_count
from nbboruta.protocols import CrossValidation, SplitList, Splitter

type Split = tuple[np.ndarray, np.ndarray]  # the train and test row indices

_DEFAULT_TEST_FRACTION = 0.2  # the size of one of five folds


def make_holdout_split(
    problem: Problem, rng: np.random.Generator, test_fraction: float = _DEFAULT_TEST_FRACTION
) -> Split:
    """Return a random split by time, by group or, for independent rows, by stratum."""
    rows = np.arange(problem.n_rows)
    if problem.time is not None and problem.has_time_splits:
        train_fraction = rng.uniform(1 - 2 * test_fraction, 1 - test_fraction)
        boundary = _find_time_boundary(problem.time, int(train_fraction * problem.n_rows))
        return rows[:boundary], rows[boundary:]
    if problem.groups is not None:
        groups = rng.permutation(np.unique(problem.groups))
        test_group_count = max(1, round(test_fraction * len(groups)))
        is_test = np.isin(problem.groups, groups[:test_group_count])
    else:
        fold_count = round(1 / test_fraction)
        is_test = _assign_stratified_folds(problem.target.strata, fold_count, rng) == fold_count - 1
    return rows[~is_test], rows[is_test]


def sample_row_indices(
    problem: Problem, rng: np.random.Generator, max_rows: int, *, keep_rare_classes: bool = True
) -> np.ndarray:
    """Return the ascending indices of about `max_rows` training rows at most.

    `keep_rare_classes` undersamples the large classes. Pass False for a uniform sample, which a
    metric that depends on the class proportions requires.
    """
    strata = None
    if keep_rare_classes:
        strata = problem.y if problem.target.n_classes else np.zeros(problem.n_rows, dtype=int)
    return sample_rows(problem.n_rows, max_rows, rng, strata=strata, limit_imbalance=True).indices


def make_cv_splits(problem: Problem, cv: CrossValidation, seed: int) -> list[Split]:
    """Return `cv` folds that suit the row structure, or the folds of the user's splitter."""
    if not isinstance(cv, int):
        return _make_custom_splits(problem, cv)
    if problem.time is not None and problem.has_time_splits:
        return _make_time_splits(problem.time, cv)
    rows = np.arange(problem.n_rows)
    if problem.groups is not None:
        _check_fold_count(cv, len(np.unique(problem.groups)), "group")
        splitter = model_selection.GroupKFold(cv, shuffle=True, random_state=seed)
        return list(splitter.split(rows, groups=problem.groups))

    # The folds equal scikit-learn's defaults, unless the table is sorted or a class is too small.
    _check_fold_count(cv, problem.n_rows, "row")
    strata = problem.target.strata
    random_state = seed if problem.is_sorted else None
    if not strata.any():
        splitter = model_selection.KFold(cv, shuffle=problem.is_sorted, random_state=random_state)
        return list(splitter.split(rows))
    if np.bincount(strata).min() >= cv:
        splitter = model_selection.StratifiedKFold(
            cv, shuffle=problem.is_sorted, random_state=random_state
        )
        return list(splitter.split(rows, strata))
    folds = _assign_stratified_folds(strata, cv, np.random.default_rng(seed))
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(cv)]


def restrict_split(split: Split, is_included: np.ndarray) -> Split:
    """Keep only the rows that are set in the mask `is_included`."""
    train_rows, test_rows = split
    return train_rows[is_included[train_rows]], test_rows[is_included[test_rows]]


def compute_test_train_ratio(splits: Sequence[Split]) -> float:
    """Return the number of test rows per training row, over all splits."""
    return sum(len(test) for _, test in splits) / sum(len(train) for train, _ in splits)


def _make_time_splits(time: np.ndarray, fold_count: int) -> list[Split]:
    """Split the distinct times, so that rows with equal times stay on one side."""
    distinct_times, ranks = np.unique(time, return_inverse=True)
    _check_fold_count(fold_count, len(distinct_times) - 1, "later time point")
    splits = model_selection.TimeSeriesSplit(fold_count).split(distinct_times)
    return [
        (np.flatnonzero(ranks <= train_ranks[-1]), np.flatnonzero(np.isin(ranks, test_ranks)))
        for train_ranks, test_ranks in splits
    ]


def _make_custom_splits(problem: Problem, cv: Splitter | SplitList) -> list[Split]:
    table_row_count = len(problem.columns[0])
    if isinstance(cv, model_selection.PredefinedSplit):
        if len(cv.test_fold) != table_row_count:
            raise InputError(
                f"cv gives a fold to {format_count(len(cv.test_fold), 'row')}, but the table has "
                f"{table_row_count:,}. Build cv from the same table."
            )
        cv = list(cv.split())
    try:
        if not isinstance(cv, list | tuple):
            return _run_splitter(problem, cv)
        splits = [
            (_map_table_rows(problem, train), _map_table_rows(problem, test)) for train, test in cv
        ]
    except (ValueError, IndexError) as error:
        raise InputError(f"cv cannot split these rows: {error}") from None
    nonempty_splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if not nonempty_splits:
        raise InputError(
            "No fold of cv has rows with a target in both its train and test sets. Use other folds."
        )
    return nonempty_splits


def _map_table_rows(problem: Problem, table_rows: ArrayLike) -> np.ndarray:
    """Convert indices or a mask over the user's table to row indices of `problem`.

    A table row can be absent from `problem` or, with the option `counts`, repeated in it.
    """
    all_table_rows = np.arange(len(problem.columns[0]))
    requested = pd.DataFrame({"table_row": all_table_rows[np.asarray(table_rows)]})
    available = pd.DataFrame({"table_row": problem.row_indices, "row": np.arange(problem.n_rows)})
    return requested.merge(available, on="table_row")["row"].to_numpy()


def _run_splitter(problem: Problem, splitter: Splitter) -> list[Split]:
    """Call `splitter` on the rows in table order, or in the order of a declared `time`."""
    sort_keys = [problem.row_indices]
    if problem.time is not None and "time" not in problem.inferred:
        sort_keys.append(problem.time)
    order = np.lexsort(sort_keys)
    ordered = problem.take_rows(order)
    if ordered.original_columns is None:
        X = ordered.row_indices[:, None]
    else:  # a custom splitter may read the table's own columns, such as its dates
        X = ordered.original_columns.get_table(ordered.row_indices)
    splits = splitter.split(X, ordered.target.decode_values(), ordered.groups)
    return [(np.sort(order[train]), np.sort(order[test])) for train, test in splits]


def _assign_stratified_folds(
    strata: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a random fold per row. Unlike StratifiedKFold, this accepts a class of one row."""
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(len(strata), dtype=int)
    folds[order] = np.arange(len(strata)) % fold_count
    return folds


def _find_time_boundary(sorted_time: np.ndarray, row: int) -> int:
    """Return the first row with the time of `row` or, if that is row 0, the first later row."""
    boundary = np.searchsorted(sorted_time, sorted_time[row])
    if boundary == 0:
        boundary = np.searchsorted(sorted_time, sorted_time[row], side="right")
    return int(boundary)


def _check_fold_count(cv: int, unit_count: int, unit_name: str) -> None:
    if unit_count < cv:
        raise InputError(
            f"cv is {cv}, but the table has only {format_count(unit_count, unit_name)}. Lower cv."
        )
