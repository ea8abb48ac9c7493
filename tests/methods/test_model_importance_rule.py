"""The fast rule with an explicit `model` or `importance`."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import select

pytestmark = pytest.mark.filterwarnings("error")


def test_strong_signal_is_decided_in_six_rounds_and_reproduced_by_its_options():
    result = select(make_signal_table(), "y", importance="shap")
    assert result.confirmed == SIGNAL_COLUMNS
    assert result.table.rounds[SIGNAL_COLUMNS].min() >= 6 == result.table.rounds.min()
    assert select(make_signal_table(), "y", **result.options).table.equals(result.table)


def test_only_effects_that_the_model_can_fit_are_confirmed():
    frame = make_signal_table(row_count=1000)
    frame["y"] = (frame.a.abs() + frame.b > 0.8).astype(int)
    assert select(frame, "y", model=LogisticRegression()).confirmed == ["b"]
    assert select(frame, "y", model="lightgbm").confirmed == SIGNAL_COLUMNS


@pytest.mark.parametrize("noise_count", [5, 80])
@pytest.mark.slow
def test_threshold_stays_above_the_best_noise_feature(noise_count):
    tables = (
        make_signal_table(seed, 200, noise_count).drop(columns=SIGNAL_COLUMNS) for seed in range(6)
    )
    results = [select(table, "y", model=LogisticRegression()) for table in tables]
    assert sum(len(result.confirmed) for result in results) <= 2  # P(Poisson(0.3) > 2) = 0.004


def test_feature_masked_by_a_correlated_one_is_confirmed_by_a_refit():
    frame = make_signal_table(row_count=1000)
    frame["y"] = (frame.a > 0).astype(int)
    frame["noisy_copy"] = frame.a + 0.5 * np.random.default_rng(1).normal(size=1000)
    result = select(frame, "y", model=DecisionTreeClassifier(max_depth=2))
    assert result.confirmed == ["a", "noisy_copy"]
    assert (result.history.noisy_copy > result.history.shadow_max).all()
