"""Sparse input gives the answers of the same dense table, without becoming dense."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from nbboruta import InputError, Selector, evaluate, select
from nbboruta.data.problem import Problem
from nbboruta.data.storage.columns import SparseColumn
from nbboruta.methods.binning import bin_columns


def make_sparse_table(row_count=1500, column_count=30, density=0.1):
    """Return counts whose first three columns are relevant, and a regression target."""
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((row_count, column_count), density=density, rng=rng, format="csr")
    matrix.data = np.ceil(5 * matrix.data)
    return matrix, matrix[:, :3].sum(axis=1) + rng.normal(size=row_count)


def assert_same_answer(matrix, y, **options):
    result, expected = select(matrix, y, **options), select(matrix.toarray(), y, **options)
    assert result.selected == expected.selected
    assert result.skipped == expected.skipped
    assert result.notes == expected.notes
    columns = ["importance", "effect"]
    pd.testing.assert_frame_equal(
        result.table[columns].sort_index(), expected.table[columns].sort_index(), atol=2e-3
    )
    return result


@pytest.mark.parametrize("rows", [np.arange(3000), np.arange(0, 3000, 7).repeat(2), np.arange(9)])
def test_sparse_and_dense_columns_get_equal_bins(rows):
    rng = np.random.default_rng(0)
    values = np.column_stack(
        [rng.normal(size=(3000, 6)), rng.integers(-7, 8, (3000, 6)), np.ones((3000, 6))]
    )
    values[rng.random(values.shape) < 0.02] = np.nan
    values[:5, ::2] = np.inf
    values[rng.random(values.shape) >= np.tile([0, 0.001, 0.02, 0.2, 0.9, 1], 3)] = 0
    columns = SparseColumn.list_from_matrix(sparse.csr_array(values))
    columns[4] = values[:, 4]  # a problem can mix both types
    level_counts, indices = np.zeros(18, int), np.arange(18)
    binned = bin_columns(Problem(tuple(columns), rows, level_counts))
    expected = bin_columns(Problem(tuple(values.T), rows, level_counts))
    np.testing.assert_array_equal(binned.bin_counts, expected.bin_counts)
    np.testing.assert_array_equal(binned.stack_codes(indices), expected.stack_codes(indices))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"given": [0]},
        {"families": {"pair": [1, 7]}},
        {"groups": np.arange(1500) // 10},
        {"time": np.arange(1500)},
        {"counts": np.arange(1500) % 3},
        {"weights": 1.5 + np.arange(1500) % 3},
        {"k": 2, "cv": 2},
    ],
    ids=lambda options: next(iter(options), "default"),
)
def test_default_rule_matches_dense_table(options):
    assert assert_same_answer(*make_sparse_table(), **options).selected


@pytest.mark.parametrize(
    ("method", "is_regression"),
    [
        ("variance", True),
        ("chi2", False),
        ("f-test", False),
        ("f-test", True),
        ("mutual-info", False),
    ],
)
def test_other_methods_match_dense_table(method, is_regression):
    matrix, y = make_sparse_table()
    matrix = matrix.tolil()
    matrix[:20, 5], matrix[:, 6] = np.nan, 0
    assert_same_answer(matrix.tocsr(), y if is_regression else y > 1, method=method, k=3)


def test_duplicate_sparse_rows_count_once():
    matrix, y = make_sparse_table(500, 60)
    rows = np.arange(800) % 500
    result = assert_same_answer(matrix[rows], y[rows])
    assert "duplicate_rows" in [diagnostic.code for diagnostic in result.diagnostics]


def test_chi2_names_sparse_column_with_negative_values():
    matrix, y = make_sparse_table()
    with pytest.raises(InputError, match="negative values in 4"):
        select(matrix * np.where(np.arange(30) == 4, -1, 1), y > 1, method="chi2")


def test_wide_matrix_uses_less_memory_than_its_dense_bins():
    rng = np.random.default_rng(0)
    y = np.arange(60_000) >= 30_000  # sorted, so the detectors of row dependence run
    informative = sparse.csr_array(rng.random((60_000, 2)) < np.where(y, 0.02, 0.005)[:, None])
    noise = sparse.random_array((60_000, 6000), density=2e-4, rng=rng)
    matrix = sparse.hstack([informative, noise], format="csr")
    tracemalloc.start()
    selector = Selector().fit(matrix, y)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < matrix.shape[0] * matrix.shape[1]
    assert selector.support_[:2].all()
    assert selector.support_.sum() <= 3
    assert sparse.issparse(selector.transform(matrix))


def test_result_stays_sparse_through_pickling():
    matrix, y = make_sparse_table()
    result = pickle.loads(pickle.dumps(select(matrix, y)))
    assert list(result.data.columns) == [0, 1, 2]
    assert (result.data.sparse.to_coo() != matrix[:, :3]).nnz == 0
    np.testing.assert_array_equal(result.X, matrix[:, :3].toarray())
    assert result.resume(2).confirmed == [0, 1, 2]


def test_evaluate_fits_user_model_to_sparse_input():
    matrix, y = make_sparse_table()
    options = {"method": "f-test", "k": 3, "model": LogisticRegression(), "cv": 3}
    evaluation = evaluate(matrix, y > 1, **options)
    expected = evaluate(matrix.toarray(), y > 1, **options)
    pd.testing.assert_frame_equal(evaluation.folds, expected.folds)
