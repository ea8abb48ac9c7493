"""Train and test sets share no rows or groups, and training rows precede test rows in time."""

import numpy as np
import pytest
from scipy.stats import binom

from nbboruta.data.problem import Problem
from nbboruta.data.splits import make_cv_splits, make_holdout_split, sample_row_indices
from nbboruta.data.target import ClassificationTarget, RegressionTarget

ROW_COUNT = 210


def make_problem(y, **structure):
    y = np.asarray(y)
    target = RegressionTarget(values=y, name="y")
    if y.dtype.kind == "i":
        target = ClassificationTarget(values=y, class_labels=np.unique(y), name="y")
    return Problem((np.zeros(len(y)),), np.arange(len(y)), np.zeros(1, int), target, **structure)


def make_all_splits(problem):
    return [
        *(make_holdout_split(problem, np.random.default_rng(seed)) for seed in range(10)),
        *make_cv_splits(problem, 5, 0),
    ]


@pytest.mark.parametrize("y", [np.arange(ROW_COUNT) % 2, np.linspace(0, 1, ROW_COUNT)])
def test_splits_partition_rows_with_one_fifth_in_test_set(y):
    for train, test in make_all_splits(make_problem(y)):
        assert sorted([*train, *test]) == list(range(ROW_COUNT))
        assert len(test) == ROW_COUNT / 5


def test_train_and_test_sets_have_disjoint_groups():
    groups = np.arange(ROW_COUNT) % 30
    for train, test in make_all_splits(make_problem(np.linspace(0, 1, ROW_COUNT), groups=groups)):
        assert (len(set(groups[train])), len(set(groups[test]))) == (24, 6)


def test_train_set_ends_immediately_before_first_test_time():
    time = np.arange(ROW_COUNT) // 7
    for train, test in make_all_splits(make_problem(np.linspace(0, 1, ROW_COUNT), time=time)):
        assert time[train].max() + 1 == time[test].min()


@pytest.mark.parametrize("sizes", [(200, 10), (199, 10, 1)])
def test_rare_class_is_stratified_across_test_sets(sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    assert [np.sum(y[test] == 1) for _, test in make_all_splits(make_problem(y))] == [2] * 15


def test_training_sample_keeps_all_rows_of_rare_class():
    y = np.repeat([0, 1], [20_000, 50])
    rows = sample_row_indices(make_problem(y), np.random.default_rng(0), 2000)
    assert y[rows].sum() == 50
    assert 400 < len(rows) <= 2000


def test_custom_folds_index_rows_of_original_table():
    problem = make_problem(np.zeros(10)).take_rows(np.array([2, 3, 7, 7, 9]))
    [(train, test)] = make_cv_splits(problem, [(range(5), range(5, 10))], 0)
    assert problem.row_indices[train].tolist() == [2, 3]
    assert problem.row_indices[test].tolist() == [7, 7, 9]


def test_uniform_training_sample_has_exact_size_and_ascending_distinct_rows():
    problem = make_problem(np.repeat([0, 1], [20_000, 50]))
    rows = sample_row_indices(problem, np.random.default_rng(0), 2000, keep_rare_classes=False)
    assert len(rows) == 2000
    assert (np.diff(rows) > 0).all()
    assert problem.y[rows].sum() < 50


def test_weighted_sample_restores_class_totals():
    problem = make_problem(np.repeat([0, 1], [20_000, 50]), multiplicity=np.full(20_050, 3))
    sample = problem.subsample_with_weights(2000)
    majority_total, minority_total = np.bincount(sample.y, sample.weights)
    assert minority_total == 3 * 50
    # The majority's quota is 1,000 rows, so each is included with probability 1/20.
    low, high = binom.interval(0.9999, 20_000, 1 / 20)
    assert low <= majority_total / (3 * 20) <= high
    assert sample.n_rows <= high + 50
