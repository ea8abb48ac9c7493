"""The size of a compact selection where the curve is noisy or the confirmed columns fall short."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from synthetic_tables import get_codes, make_signal_table

from nbboruta import load, select
from nbboruta.datasets import customers
from nbboruta.methods.snapshot import REJECTED
from nbboruta.methods.subset_search.size_curve import make_search_splits

pytestmark = pytest.mark.filterwarnings("error")


def make_features(rng, row_count, column_count):
    return pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")


def test_one_column_beats_its_noisy_proxies():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=3000)
    X = make_features(rng, 3000, 15).add(signal, axis=0).assign(signal=signal)
    result = select(X, signal + rng.logistic(size=3000) > 0, compact=True)
    assert len(result.confirmed) == 16
    assert result.selected == ["signal"]


def test_top_two_is_dominant_interaction_and_top_one_is_not(tmp_path):
    rng = np.random.default_rng(0)
    X = make_features(rng, 2000, 30)
    y = 2 * np.sign(X.x0 * X.x1) + X.x2 + 0.5 * X.x3 + 0.5 * rng.normal(size=2000)
    result = select(X, y, k=2)
    result.save(tmp_path / "result.json")
    for pair in (result, load(tmp_path / "result.json")):
        assert pair.selected == sorted(pair.table.index[:2]) == ["x0", "x1"]
        assert pair.top(1).selected == ["x2"]
        assert {"x0", "x1", "x2"} <= set(pair.compact().selected)


def test_curve_of_tiny_wide_table_is_near_forest_and_within_range():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = make_features(rng, 60, 400)
    X.iloc[:, :30] += 1.0 * y[:, None]
    result = select(X, y, compact=True, rows="independent")
    forest = RandomForestClassifier(random_state=0)
    forest_score = cross_val_score(forest, X, y, cv=3, scoring="roc_auc").mean()
    assert result.curve.score.max() > forest_score - 0.05
    assert result.curve.low.min() >= 0
    assert result.curve.high.max() == 1


def test_only_noisy_curve_is_reported():
    result = select(make_signal_table(task="regression"), "y", compact=True)
    assert "compact_size" in get_codes(result)
    search = result.search_result
    noisy_search = replace(search, standard_errors=(0.5,) * len(search.sizes))
    assert "compact_uncertain" in get_codes(replace(result, search_result=noisy_search))


def test_needed_unconfirmed_columns_are_selected_and_marked(tmp_path):
    rng = np.random.default_rng(0)
    X = make_features(rng, 400, 60)
    y = 3 * X.x0 + X.iloc[:, 1:].sum(axis=1)
    result = select(X, y, compact=True, error_rate=0.001)
    unconfirmed = set(result.selected) - set(result.confirmed)
    [diagnostic] = [item for item in result.diagnostics if item.code == "compact_unconfirmed"]
    assert set(diagnostic.columns) == unconfirmed
    assert set(result.table.index[result.table.note.str.contains("not confirmed")]) == unconfirmed
    result.save(tmp_path / "result.json")
    assert load(tmp_path / "result.json").selected == result.selected
    assert set(result.copy_without_rows().choose(drop=unconfirmed).selected) == set(
        result.confirmed
    )


def test_rejected_column_that_the_folds_depend_on_is_selected():
    rng = np.random.default_rng(0)
    X = make_features(rng, 1500, 12)
    y = X.iloc[:, :6].sum(axis=1) + 2 * X.x6
    result = select(X, y)
    decisions = result.snapshot.decisions.copy()
    decisions[result.feature_labels.index("x6")] = REJECTED
    small = replace(result, snapshot=replace(result.snapshot, decisions=decisions)).compact()
    assert small.selected == [f"x{index}" for index in range(7)]
    assert "compact_unconfirmed" in get_codes(small)


def test_continuous_noise_is_not_added_with_weak_flags():
    rng = np.random.default_rng(0)
    flags, noise = make_features(rng, 600, 40) > 0, make_features(rng, 600, 5).add_prefix("noise_")
    y = 3 * flags.x0 + flags.sum(axis=1)
    result = select(flags.join(noise), y, compact=True, error_rate=0.001)
    assert "compact_unconfirmed" in get_codes(result)
    assert len(set(result.selected) & set(noise)) <= 1  # each has a probability of at most 0.05


@pytest.mark.parametrize("seed", range(3))
def test_continuous_noise_with_more_gain_than_a_relevant_flag_is_not_added(seed):
    result = select(customers(seed=seed), "churn", compact=True)
    assert set(result.selected) <= set(result.confirmed)


@pytest.mark.parametrize(
    ("row_count", "options", "expected_count"),
    [(300, {}, 9), (4000, {}, 3), (300, {"cv": 4}, 4), (300, {"time": "day"}, 3)],
)
def test_only_default_folds_of_small_table_are_repeated(row_count, options, expected_count):
    table = make_signal_table(row_count=row_count).assign(day=range(row_count))
    result = select(table, "y", **options)
    _, splits = make_search_splits(result.dataset.problem, result.settings)
    assert len({test_rows.tobytes() for _, test_rows in splits}) == expected_count


def test_folds_are_not_repeated_for_many_targets():
    X = make_features(np.random.default_rng(0), 300, 6)
    result = select(X, (X.to_numpy() + X.to_numpy()[::-1]) > 0)
    _, splits = make_search_splits(result.dataset.problem, result.settings)
    assert len(splits) == 3


def test_many_classes_share_trees_and_keep_relevant_columns():
    rng = np.random.default_rng(0)
    X, codes = make_features(rng, 900, 8), np.arange(900) % 30
    X.iloc[:, :3] += 1.5 * rng.normal(size=(30, 3))[codes]
    result = select(X, [f"class {code}" for code in codes], compact=True, rows="independent")
    assert result.selected == ["x0", "x1", "x2"]
    assert result.curve.score[3] > 0.8
