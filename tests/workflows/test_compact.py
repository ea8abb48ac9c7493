import json
import pickle
import threading
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit
from synthetic_tables import (
    SIGNAL_COLUMNS,
    get_codes,
    get_decisions_and_hits,
    make_grouped_table,
    make_signal_table,
)

from nbboruta import BorutaSelector, InputError, PowerShapSelector, select
from nbboruta.datasets import customers
from nbboruta.methods.subset_search import size_curve
from nbboruta.results import sizing
from nbboruta.workflows import runner
from nbboruta.workflows.runner import iter_selections

pytestmark = pytest.mark.filterwarnings("error")


def make_redundant_table(seed=0, row_count=800, copy_count=4):
    """Noisy copies of the signals a, b and c. Marginally, all copies of `a` rank first."""
    rng = np.random.default_rng(seed)
    signals = dict(zip("abc", rng.normal(size=(3, row_count)), strict=True))
    table = pd.DataFrame(
        {
            f"{name}{index}": values + 0.02 * rng.normal(size=row_count)
            for name, values in signals.items()
            for index in range(copy_count)
        }
    )
    y = 3 * signals["a"] + 2 * signals["b"] + signals["c"] + 0.3 * rng.normal(size=row_count)
    return table.assign(noise=rng.normal(size=row_count), y=y)


def get_selected_signals(result):
    return [label[0] for label in result.selected]


@pytest.fixture(scope="module")
def result():
    return select(make_redundant_table(), "y")


@pytest.fixture(scope="module")
def reduced(result):
    return result.compact()


def test_compact_selects_one_copy_per_signal_and_names_representatives(result, reduced):
    assert get_selected_signals(reduced) == ["a", "b", "c"]
    assert (reduced.confirmed, len(result.selected)) == (result.confirmed, 12)
    assert set(reduced.table.index[:3]) == set(reduced.selected)
    redundant_labels = set(reduced.confirmed) - set(reduced.selected)
    assert len(redundant_labels) == 9
    for label in redundant_labels:
        assert f"redundant with '{label[0]}" in reduced.table.note[label]
    assert reduced.copy_without_rows().table.note.equals(reduced.table.note)


def test_exact_duplicate_is_not_selected_at_zero_tolerance():
    table = customers().assign(
        yearly_fee=lambda frame: 12 * frame.monthly_fee, sqrt_months=lambda frame: frame.months**0.5
    )
    result = select(table, "churn", compact=True, tolerance=0)
    for pair in ({"monthly_fee", "yearly_fee"}, {"months", "sqrt_months"}):
        assert pair <= set(result.confirmed)
        assert len(pair & set(result.selected)) == 1
    assert "compact_size" in get_codes(result)


def test_column_with_different_missing_values_is_not_a_duplicate():
    table = make_signal_table(row_count=600, task="regression")
    is_missing = (table.index % 4 == 0) & (table.a > 0)
    table = table.assign(
        flag=(table.a > 0) * 1.0, y=3 * is_missing + (table.a > 0) + 0.1 * table.n0
    )
    table = table.assign(partial_flag=table.flag.mask(is_missing))[["flag", "partial_flag", "y"]]
    result = select(table, "y", compact=True)
    assert result.confirmed == ["flag", "partial_flag"]
    assert result.search_result.duplicate_count == 0


def test_only_large_selection_gets_the_compact_hint(result, reduced):
    assert "large_selection" in get_codes(result)
    assert "large_selection" not in get_codes(reduced)
    assert "large_selection" not in get_codes(select(make_signal_table(), "y"))


def test_k_and_compact_options_match_result_methods(result, reduced):
    top_two = result.top(2)
    assert get_selected_signals(top_two) == ["a", "b"]
    assert "not in the top 2" in top_two.table.note["c0"]
    assert select(make_redundant_table(), "y", k=2).selected == top_two.selected
    serial = select(make_redundant_table(), "y", compact=True, n_jobs=1)
    assert serial.selected == reduced.selected
    assert get_selected_signals(reduced.compact(tolerance=0.15)) == ["a", "b"]
    assert len(reduced.top(99).selected) == 13
    assert "noise" not in reduced.top(12).selected


def test_search_result_is_reused(monkeypatch):
    result = select(make_signal_table(), "y").top(1)
    monkeypatch.setattr(runner, "run_subset_search", None)
    assert result.compact().selected == result.top(2).selected == SIGNAL_COLUMNS
    assert list(result.curve) == ["score", "low", "high"]
    assert (result.curve.index[0], result.curve.index[-1]) == (1, 8)
    assert (result.curve.low < result.curve.score).all()
    assert pickle.loads(pickle.dumps(result.copy_without_rows())).top(2).selected == SIGNAL_COLUMNS
    assert json.dumps(asdict(result.search_result))
    assert result.plot("size").render_png()


def test_curve_has_no_lift_for_random_target():
    table = make_signal_table(row_count=200, noise_count=600).drop(columns=SIGNAL_COLUMNS)
    result = select(table, "y", k=5, cv=3)
    assert result.curve.score.mean() == pytest.approx(0.5, abs=0.08)
    assert set(result.compact().selected) <= set(result.confirmed)


def test_keep_is_in_every_fit_and_drop_in_none():
    dropped = ["b0", "b1", "b2"]
    result = select(make_redundant_table(), "y", compact=True, keep=["a3", "noise"], drop=dropped)
    assert get_selected_signals(result) == ["a", "b", "c", "n"]
    assert {"a3", "b3"} < set(result.selected)
    assert result.top(3).selected == ["a3", "b3", "noise"]
    assert (result.curve.index[0], result.curve.index[-1]) == (2, 10)


def test_choose_repeats_the_search(result):
    for reduced in (result.compact(), result.top(3)):
        replaced = reduced.choose(drop=reduced.selected)
        assert get_selected_signals(replaced) == ["a", "b", "c"]
        assert set(replaced.selected).isdisjoint(reduced.selected)


def test_search_uses_custom_model_and_scoring():
    table = make_signal_table(row_count=600, task="regression").assign(
        y=lambda frame: 100 * (frame.a + frame.b**2)
    )
    options = {"compact": True, "scoring": "neg_mean_absolute_error", "cv": 3}
    result = select(table, "y", **options)
    assert result.selected == SIGNAL_COLUMNS
    assert -40 < result.curve.score[2] < -1
    assert select(table, "y", model=LinearRegression(), **options).selected == ["a"]


def test_groups_are_held_out():
    table = make_grouped_table(0).drop(columns="signal")
    assert select(table, "y", k=3, groups="subject").curve.score.max() < 0.85


def test_time_folds_test_on_later_rows():
    table = make_signal_table(task="regression").assign(
        t=range(400), y=lambda frame: frame.t + frame.a, clock=range(400)
    )
    assert select(table, "y", k=1, time="t").curve.score.max() < 0


def test_search_uses_sample_weights():
    table = make_signal_table(row_count=900, task="regression")
    is_minority = table.index % 3 == 0
    table["y"] = table.a.where(is_minority, table.b)
    assert select(table, "y", k=1).selected == ["b"]
    assert select(table, "y", k=1, weights=np.where(is_minority, 6, 1)).selected == ["a"]


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_large_table_is_sampled_within_custom_folds(monkeypatch, scoring):
    monkeypatch.setattr(size_curve, "_MAX_SEARCH_ROWS", 300)
    cv = PredefinedSplit(np.arange(900) % 2)
    result = select(make_signal_table(row_count=900), "y", compact=True, cv=cv, scoring=scoring)
    assert result.selected == SIGNAL_COLUMNS


def test_cancelled_search_keeps_selection_and_resumes():
    original, stop = select(make_redundant_table(), "y"), threading.Event()
    for selection in iter_selections(sizing.request_compact_subset(original), stop):
        if selection.search_progress:
            stop.set()
    assert (selection.status, selection.selected) == ("stopped", original.selected)
    assert "search_incomplete" in get_codes(selection)
    resumed = selection.resume()
    assert resumed.status == "finished"
    assert get_decisions_and_hits(resumed) == get_decisions_and_hits(original)
    assert resumed.curve.equals(original.compact().curve)


def test_repeated_resume_finishes_under_any_timeout():
    result = select(make_signal_table(), "y", compact=True, max_seconds=1e-9)
    for _ in range(120):
        result = result if result.status == "finished" else result.resume()
    assert (result.status, result.selected) == ("finished", SIGNAL_COLUMNS)
    assert result.curve is not None


@pytest.mark.parametrize("selector_type", [BorutaSelector, PowerShapSelector])
def test_selectors_support_compact(selector_type):
    table = make_redundant_table(row_count=400, copy_count=2)
    selector = selector_type(compact=True, cv=3).fit(table.drop(columns="y"), table.y)
    assert [name[0] for name in selector.get_feature_names_out()] == ["a", "b", "c"]
    assert get_selected_signals(selector.result_.top(1)) == ["a"]


def test_other_methods_and_results_without_rows_use_the_ranking():
    for result in (
        select(make_redundant_table(), "y", method="f-test"),
        select(make_redundant_table(), "y").copy_without_rows(),
    ):
        assert result.top(2).selected == sorted(result.table.index[:2])
        with pytest.raises(InputError, match="compact"):
            result.compact()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2}, "k or compact, not both"),
        ({"tolerance": 1}, "tolerance takes"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"cv": 500}, "Lower cv"),
    ],
)
def test_invalid_search_options_raise(options, message):
    with pytest.raises(InputError, match=message):
        select(make_signal_table(), "y", compact=True, **options)
