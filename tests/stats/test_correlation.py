import numpy as np
import pytest
from scipy import stats

from nbboruta.stats.correlation import (
    CorrelationBasis,
    compute_absolute_correlations,
    rank_columns,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_correlations_match_pearson_and_spearman():
    columns = np.random.default_rng(0).normal(size=(4, 50))
    pearson = np.abs(np.corrcoef(columns))
    np.testing.assert_allclose(compute_absolute_correlations(columns, columns), pearson)
    centered = columns - columns.mean(axis=1, keepdims=True)
    correlations = compute_absolute_correlations(centered, centered, is_centered=True)
    np.testing.assert_allclose(correlations, pearson)
    ranks = rank_columns(columns)
    spearman = np.abs(stats.spearmanr(columns, axis=1).statistic)
    np.testing.assert_allclose(compute_absolute_correlations(ranks, ranks), spearman)


@pytest.mark.parametrize("row_count", [7, 50, 333, 500])
def test_constant_columns_are_uncorrelated(row_count):
    columns = np.full((2, row_count), 0.1)
    assert not compute_absolute_correlations(columns, columns).any()
    basis = CorrelationBasis.from_columns(columns, np.zeros(2, bool), use_ranks=True)
    assert not basis.compute_similarity(basis).any()


def test_categorical_similarity_is_cramers_v():
    codes = np.random.default_rng(0).integers(3, size=(2, 200))
    basis = CorrelationBasis.from_columns(codes, np.ones(2, bool))
    expected = stats.contingency.association(stats.contingency.crosstab(*codes).count)
    assert basis.compute_similarity(basis)[0, 1] == pytest.approx(expected)
