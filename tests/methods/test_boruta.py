"""Boruta end to end: recall, decision rules, stopping and reproducibility."""

import subprocess
import sys
import warnings

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from synthetic_tables import (
    SIGNAL_COLUMNS,
    compute_random_importance,
    get_decisions_and_hits,
    make_signal_table,
)

import nbboruta
from nbboruta import select
from nbboruta.methods.boruta.binomial_tests import update_decisions
from nbboruta.methods.boruta.classic_rule import get_shadow_source_indices
from nbboruta.methods.snapshot import CONFIRMED, REJECTED, TENTATIVE

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.all_cores]
MADELON_RELEVANT = {f"V{i}" for i in (29, 49, 65, 106, 129, 154, 242, 282, 319, 337)}
MADELON_RELEVANT |= {f"V{i}" for i in (339, 379, 434, 443, 452, 454, 456, 473, 476, 494)}


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_signal_is_confirmed_for_several_seeds(task):
    tables = [make_signal_table(seed, noise_count=40, task=task) for seed in range(5)]
    selections = [set(select(table, "y").confirmed) for table in tables]
    assert all(set(SIGNAL_COLUMNS) <= confirmed for confirmed in selections)
    assert sum(map(len, selections)) <= 5 * len(SIGNAL_COLUMNS) + 1


def test_interaction_nonmonotonic_effect_and_rare_flag_are_confirmed():
    frame = make_signal_table(row_count=2000, noise_count=60)
    rng = np.random.default_rng(1)
    frame["n1"] = rng.random(2000) < 0.01
    frame["y"] = (
        np.sign(frame.a * frame.b) + 0.6 * frame.n0.abs() + 3 * frame.n1 + rng.normal(size=2000)
    )
    assert select(frame, "y").confirmed == [*SIGNAL_COLUMNS, "n0", "n1"]


def test_rare_flags_without_cooccurrence_are_not_an_interaction():
    false_positives = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        industry = pd.get_dummies(rng.integers(25, size=2000), prefix="industry")
        flags = pd.DataFrame(rng.random((2000, 30)) < 0.03).add_prefix("flag")
        confirmed = select(industry.join(flags), "industry_0").confirmed
        false_positives += [label for label in confirmed if label in flags]
    assert len(false_positives) <= 2


def test_noisy_copies_are_confirmed_in_a_wide_table():
    frame, rng = make_signal_table(row_count=100, noise_count=2000), np.random.default_rng(1)
    copies = {f"copy{i}": frame.a + 0.6 * rng.normal(size=100) for i in range(10)}
    confirmed = set(select(frame.assign(**copies), "y").confirmed)
    assert len(confirmed ^ {*SIGNAL_COLUMNS, *copies}) <= 1


@pytest.mark.slow
def test_unrelated_target_seldom_selects_features():
    results = [
        select(make_signal_table(seed, 300, 40).drop(columns=SIGNAL_COLUMNS), "y")
        for seed in range(30)
    ]
    assert np.mean([len(result.confirmed) for result in results]) <= 0.1
    assert np.mean([len(result.choose(tentative="resolve").selected) for result in results]) <= 0.2


@pytest.mark.slow
@pytest.mark.parametrize(("importance", "min_true_positives"), [("auto", 19), ("shap", 18)])
def test_madelon_relevant_features_are_selected(public_table, importance, min_true_positives):
    selected = set(select(public_table("madelon"), "decision", importance=importance).selected)
    assert len(selected & MADELON_RELEVANT) >= min_true_positives
    assert len(selected - MADELON_RELEVANT) <= 1


@pytest.mark.parametrize(
    ("rule", "feature_count", "first_round"),
    [("classic", 12, 11), ("classic", 500, 16), ("two-step", 12, 8), ("fast", 12, 6)],
)
def test_rule_first_decides_in_the_expected_round(rule, feature_count, first_round):
    alpha = 0.01 if rule == "classic" else 0.05
    always_hits = np.arange(feature_count) < feature_count // 2

    def get_decisions(round_count):
        initial = np.full(feature_count, TENTATIVE)
        return update_decisions(rule, alpha, initial, always_hits * round_count, round_count)

    assert (get_decisions(first_round - 1) == TENTATIVE).all()
    assert (get_decisions(first_round) == np.where(always_hits, CONFIRMED, REJECTED)).all()


def test_two_step_rule_also_applies_benjamini_hochberg():
    hits = np.r_[8, np.full(99, 4)]
    decisions = update_decisions("two-step", 0.05, np.full(100, TENTATIVE), hits, 8)
    assert (decisions == TENTATIVE).all()


def test_shadows_are_doubled_until_there_are_five():
    shadow_counts = [
        len(get_shadow_source_indices(np.arange(count))) for count in (1, 2, 3, 4, 5, 9)
    ]
    assert shadow_counts == [8, 8, 6, 8, 5, 9]


@pytest.mark.parametrize(("rule", "first_round"), [("classic", 10), ("two-step", 8)])
def test_classic_rules_remove_rejected_features_from_the_next_round(rule, first_round):
    column_counts = []

    def compute_importance(model, X, y):
        column_counts.append(X.shape[1])
        return np.abs(model.coef_[0])

    options = {"rule": rule, "model": LogisticRegression(), "importance": compute_importance}
    result = select(make_signal_table(), "y", n_jobs=1, **options)
    assert result.confirmed == SIGNAL_COLUMNS
    assert result.table.rounds.min() == first_round
    active_counts = result.history.iloc[:, :8].notna().sum(axis=1)
    assert column_counts == [
        count + len(get_shadow_source_indices(np.arange(count))) for count in active_counts
    ]
    parallel = select(make_signal_table(), "y", n_jobs=2, **options)
    assert get_decisions_and_hits(parallel) == get_decisions_and_hits(result)


@pytest.mark.slow
def test_ozone_selection_matches_the_published_result(public_table):
    options = {"rule": "classic", "importance": "oob", "tentative": "resolve", "max_rounds": 15}
    frame = public_table("ozone").dropna()
    result = select(frame, "V4", categorical=["V1", "V2", "V3"], **options)
    assert len(set(result.selected) ^ (set(frame) - {"V2", "V3", "V4", "V6"})) <= 1


def test_hit_counts_match_the_history():
    result = select(make_signal_table(noise_count=30), "y")
    history = result.history
    assert list(history.columns[-3:]) == ["shadow_min", "shadow_mean", "shadow_max"]
    hits = history.iloc[:, :-3].gt(history.shadow_max, axis=0).sum()
    assert hits.to_dict() == result.table.hits.to_dict()


def test_lower_percentile_confirms_more_features():
    frame = make_signal_table(noise_count=60)
    assert len(select(frame, "y", percentile=60).confirmed) > len(select(frame, "y").confirmed)


def test_max_rounds_leaves_features_tentative_and_resume_decides_them():
    frame = make_signal_table(noise_count=30)
    truncated = select(frame, "y", max_rounds=3)
    assert set(SIGNAL_COLUMNS) <= set(truncated.tentative)
    assert truncated.selected == []
    assert "Tentative, and left out: 'a'" in repr(truncated)
    assert len(truncated.tentative + truncated.rejected) == 32
    assert select(frame, "y", max_rounds=3, tentative="keep").selected == truncated.tentative
    resolved = select(frame, "y", max_rounds=3, tentative="resolve").selected
    assert set(SIGNAL_COLUMNS) <= set(resolved) < set(truncated.tentative)
    resumed = truncated.resume(rounds=9)
    assert resumed.confirmed == SIGNAL_COLUMNS
    assert resumed.history.equals(select(frame, "y", max_rounds=12, min_rounds=12).history)


def test_max_seconds_ends_the_run_after_at_least_one_round():
    result = select(make_signal_table(), "y", max_seconds=1e-9)
    assert result.status == "out of time"
    assert 1 <= len(result.history) < 6


@pytest.mark.parametrize("options", [{}, {"importance": "shap"}, {"method": "powershap"}])
def test_result_is_independent_of_n_jobs(options):
    serial, parallel = (
        select(make_signal_table(noise_count=30), "y", n_jobs=n_jobs, max_rounds=7, **options)
        for n_jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(serial.history, parallel.history)


def test_result_is_reproducible_in_another_process(tmp_path):
    frame = make_signal_table(noise_count=30).assign(text=list("abcd") * 100)
    frame.to_pickle(tmp_path / "frame")
    program = """import nbboruta, pandas
print(nbboruta.select(pandas.read_pickle("frame"), "y").table.to_csv())"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output.strip() == select(frame, "y").table.to_csv(lineterminator="\n").strip()


def test_selection_mutates_no_argument_or_global_state():
    frame, model = make_signal_table(), RandomForestClassifier(10, random_state=3)
    select(frame, "y").plot().render_png()  # imports may add filters of their own

    def capture_state():
        random_state = np.random.get_state()[1].tolist()
        return model.get_params(), random_state, list(warnings.filters), dict.copy(mpl.rcParams)

    initial_state = capture_state()
    select(frame, "y", model=model, max_rounds=4).plot().render_png()
    assert capture_state() == initial_state
    assert not hasattr(model, "estimators_")
    assert frame.equals(make_signal_table())


def test_result_is_isolated_from_later_changes_to_the_frame():
    frame = make_signal_table()
    result = select(frame, "y")
    frame.loc[:, "a"] = 0.0
    assert result.data.equals(make_signal_table()[[*SIGNAL_COLUMNS, "y"]])


def test_failure_keeps_the_completed_rounds():
    calls = []

    def fail_on_seventh_call(*arguments):
        calls.append(1)
        if len(calls) >= 7:
            raise ZeroDivisionError
        return compute_random_importance(*arguments)

    with pytest.raises(ZeroDivisionError):
        select(
            make_signal_table(),
            "y",
            rule="classic",
            model=LogisticRegression(),
            importance=fail_on_seventh_call,
        )
    partial_result = nbboruta.partial_result()
    assert (len(partial_result.history), partial_result.status) == (6, "failed")
