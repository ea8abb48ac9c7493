import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from synthetic_tables import SIGNAL_COLUMNS, make_grouped_table, make_signal_table

from nbboruta import select
from nbboruta.stats.power_analysis import compute_powershap_statistics, compute_required_rounds

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_signal_columns_are_confirmed(task):
    result = select(make_signal_table(task=task), "y", method="powershap")
    assert set(result.table.index[:2]) == set(SIGNAL_COLUMNS) <= set(result.confirmed)
    assert len(result.confirmed) <= 3
    assert (result.table.power[SIGNAL_COLUMNS] > 0.99).all()


@pytest.mark.slow
def test_false_positives_are_rare_for_pure_noise():
    tables = (make_signal_table(seed, 1000, 100).drop(columns=SIGNAL_COLUMNS) for seed in range(5))
    assert sum(len(select(table, "y", method="powershap").selected) for table in tables) <= 1


def test_row_level_signal_is_selected_among_group_level_noise():
    results = [
        select(make_grouped_table(seed), "y", method="powershap", groups="subject")
        for seed in range(5)
    ]
    assert sum("signal" in result.selected for result in results) >= 4
    assert sum(len(set(result.selected) - {"signal"}) for result in results) <= 3


def test_weights_work_with_singleton_class():
    table = make_signal_table(task="multiclass")
    table.loc[0, "y"] = "singleton"
    result = select(table, "y", method="powershap", weights=1 + table.index.to_numpy() % 3)
    assert set(SIGNAL_COLUMNS) <= set(result.selected)


def test_statistics_match_their_definitions():
    impacts = np.array([[3, 1.0, 0], [4, 2.5, 0], [5, 3.0, 0], [4, 0.5, 0]])
    probes = np.tile([[1.0], [2], [1], [2]], 3)
    statistics = compute_powershap_statistics(impacts, probes, 0.01, 0.99)
    assert statistics["p_value"].tolist() == [0, 0.5, 1]
    assert statistics["effect_size"][0] == pytest.approx(2.5 / np.sqrt((2 / 3 + 1 / 3) / 2))
    assert statistics["power"][0] == pytest.approx(
        stats.nct.sf(stats.t.isf(0.01, 3), 3, 2 * statistics["effect_size"][0])
    )


def test_required_rounds_match_the_power_tables():
    # A one-sided test at 0.05 has power 0.8 for a medium effect from 27 observations.
    assert compute_required_rounds(np.array([0.5, 0.8]), 0.05, 0.8).tolist() == [27, 12]


def test_automatic_mode_adds_rounds_within_its_limits():
    options = {
        "method": "powershap",
        "model": LogisticRegression(),
        "alpha": 0.45,
        "power": 0.999999,
    }
    round_counts = [
        len(
            select(make_signal_table(noise_count=30), "y", limit_automatic=limit, **options).history
        )
        for limit in (0, 2)
    ]
    assert round_counts == [10, 16]


def test_convergence_repeats_without_confirmed_columns():
    result = select(make_signal_table(), "y", method="powershap", convergence=True)
    assert len(result.history) >= 20
    assert result.history[SIGNAL_COLUMNS].iloc[-1].isna().all()
    assert set(SIGNAL_COLUMNS) <= set(result.confirmed)


def test_resumed_run_matches_uninterrupted_run():
    uninterrupted = select(make_signal_table(), "y", method="powershap")
    resumed = select(make_signal_table(), "y", method="powershap", max_rounds=3).resume(rounds=97)
    assert resumed.table.equals(uninterrupted.table)
