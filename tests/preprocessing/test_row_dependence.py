"""Inference of undeclared groups and time, and invariance to sorting."""

import itertools
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hard_effect_tables import make_autocorrelated_values, make_noise_table
from scipy import stats
from sklearn import datasets
from sklearn.model_selection import TimeSeriesSplit
from synthetic_tables import (
    SIGNAL_COLUMNS,
    get_codes,
    get_columns,
    make_random_walk_table,
    make_signal_table,
)

from nbboruta import InputError, evaluate, load, select
from nbboruta.data.splits import make_cv_splits
from nbboruta.options.validation import resolve_options
from nbboruta.preprocessing.pipeline import prepare_dataset

pytestmark = pytest.mark.filterwarnings("error")


def make_visits(seed, subject_count=40, visit_count=25, noise_scale=0.3):
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(subject_count), visit_count)
    frame = (
        make_noise_table(rng, len(subject), 12) * noise_scale
        + rng.normal(size=(subject_count, 12))[subject]
    )
    frame = frame.assign(signal=rng.normal(size=len(subject)))
    y = frame.signal + 2 * rng.normal(size=subject_count)[subject] + rng.normal(size=len(subject))
    return frame.assign(y=y), subject


def make_subjects_with_id(seed):
    frame, subject = make_visits(seed, noise_scale=1)
    return frame.assign(patient_id=subject).sample(frac=1, random_state=seed)


def make_subjects_with_surname(seed):
    frame, subject = make_visits(seed)
    names = np.array([f"{initial}{vowel}son" for initial in "ABCDEFGH" for vowel in "aeiou"])
    return frame.assign(surname=names[subject]).sample(frac=1, random_state=seed)


def make_small_households(seed):
    frame, subject = make_visits(seed, 700, 3)
    return frame.assign(home=[f"H-{subject_index}" for subject_index in subject]).sample(
        frac=1, random_state=seed
    )


def make_contiguous_subjects(seed):
    return make_visits(seed)[0]


def make_contiguous_diagnoses(seed):
    frame, subject = make_visits(seed)
    y = np.random.default_rng(seed).integers(2, size=40)[subject]
    return frame.assign(y=y, signal=frame.signal + 3 * y)


def make_walks_in_row_order(seed):
    return make_random_walk_table(seed).drop(columns="t")


def make_shuffled_days(seed):
    frame = make_random_walk_table(seed)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.pop("t"), "D")
    return frame.assign(day=days).sample(frac=1, random_state=seed)


def make_autoregressive_table(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(make_autocorrelated_values(rng, 2000, 21, 0.8)).add_prefix("n")
    frame = frame.assign(signal=rng.normal(size=2000), t=range(2000))
    return frame.assign(y=frame.pop("n0") + frame.signal)


def make_panel(seed, name="branch"):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(25, 1, 13)) + 0.4 * rng.normal(size=(25, 36, 13)).cumsum(axis=1)
    values += 0.3 * rng.normal(size=(36, 13)).cumsum(axis=0)
    frame = pd.DataFrame(values.reshape(-1, 13)).add_prefix("n")
    frame["signal"] = rng.normal(size=len(frame))
    frame[name] = np.repeat([letter * 2 for letter in "abcdefghijklmnopqrstuvwxy"], 36)
    frame["month"] = np.tile(pd.date_range("2020", periods=36, freq="MS"), 25)
    return frame.assign(y=frame.pop("n0") + frame.signal)


def make_weekly_trends(seed):
    rng = np.random.default_rng(seed)
    trend = np.linspace(0, 3, 300)
    frame = make_noise_table(rng, 300, 13) + trend[:, None] * rng.normal(1, 1, size=13)
    frame["signal"] = rng.normal(size=300)
    frame["week"] = pd.date_range("2020", periods=300, freq="W")
    return frame.assign(y=trend + frame.signal + frame.pop("n0") / 3)


def make_few_walks_in_wide_table(seed):
    noise = make_noise_table(np.random.default_rng(seed), 1000, 150, "m")
    return make_walks_in_row_order(seed).iloc[:, 17:].join(noise)


def make_few_unbalanced_subjects(seed):
    rng = np.random.default_rng(seed)
    subject = rng.choice(6, 600, p=np.array([8, 4, 3, 2, 2, 1]) / 20)
    frame = make_noise_table(rng, 600, 13) + rng.normal(size=(6, 13))[subject]
    frame = frame.assign(signal=rng.normal(size=600), **{"Subject #": subject})
    return frame.assign(y=frame.pop("n0") + frame.signal + subject)


def make_unnamed_integer_subjects(seed):
    frame, subject = make_visits(seed)
    return frame.assign(code=subject).sample(frac=1, random_state=seed)


STRUCTURE_CODES = {"inferred_groups", "inferred_time"}


@pytest.mark.parametrize(
    ("make_table", "options", "expected"),
    [
        (make_subjects_with_id, {}, {"inferred_groups": ("patient_id",)}),
        (make_subjects_with_surname, {}, {"inferred_groups": ("surname",)}),
        (make_small_households, {}, {"inferred_groups": ("home",)}),
        (make_few_unbalanced_subjects, {}, {"inferred_groups": ("Subject #",)}),
        (make_unnamed_integer_subjects, {}, {"inferred_groups": ("code",)}),
        (make_contiguous_subjects, {}, {"inferred_groups": ()}),
        (make_contiguous_diagnoses, {}, {"inferred_groups": ()}),
        (make_walks_in_row_order, {}, {"inferred_time": ()}),
        (make_few_walks_in_wide_table, {}, {"inferred_time": ()}),
        (make_shuffled_days, {}, {"inferred_time": ("day",)}),
        (make_weekly_trends, {}, {"inferred_time": ("week",)}),
        (make_autoregressive_table, {}, {"inferred_time": ()}),
        (make_panel, {}, {"inferred_groups": ("branch",), "inferred_time": ("month",)}),
        (make_panel, {"time": "month"}, {"inferred_groups": ("branch",)}),
        (make_panel, {"groups": "branch"}, {"inferred_time": ("month",)}),
    ],
)
@pytest.mark.slow
def test_undeclared_dependence_keeps_the_error_rate(make_table, options, expected):
    # Undetected dependence gives false positives in nearly every run.
    run_count, error_count = 3, 0
    for seed in range(run_count):
        result = select(make_table(seed), "y", **options)
        inferred = {
            diagnostic.code: diagnostic.columns
            for diagnostic in result.diagnostics
            if diagnostic.code in STRUCTURE_CODES
        }
        assert inferred == expected
        assert "signal" in result.confirmed
        error_count += any(re.fullmatch(r"[nm]\d+", label) for label in result.confirmed)
    assert error_count <= stats.binom.ppf(0.99, run_count, 0.05)


def test_rows_independent_disables_detection():
    result = select(make_subjects_with_id(0), "y", rows="independent")
    assert len(result.confirmed) > 4
    assert not get_codes(result) & STRUCTURE_CODES


@pytest.mark.parametrize(
    ("make_table", "options"),
    [
        (make_subjects_with_id, {}),
        (make_walks_in_row_order, {}),
        (make_panel, {}),
        (make_subjects_with_id, {"model": "lightgbm"}),
        (make_walks_in_row_order, {"method": "powershap"}),
    ],
)
def test_inferred_structure_keeps_row_level_discoveries_selected(make_table, options):
    table = make_table(0)
    result = select(table, "y", **options)
    row_level = set(select(table, "y", rows="independent", **options).confirmed)
    undecided = row_level - set(result.confirmed)
    assert undecided
    assert undecided <= set(result.tentative) & set(result.selected)
    assert get_columns(result, "row_dependence") == undecided


def test_declared_structure_drops_row_level_discoveries():
    result = select(make_subjects_with_id(0), "y", groups="patient_id")
    assert result.selected == ["signal"]
    assert "row_dependence" not in get_codes(result)


def test_inferred_group_column_is_confirmed_at_row_level():
    result = select(make_subjects_with_surname(0), "y")
    assert "surname" in result.confirmed
    assert result.table.p_value["surname"] < 1e-6
    assert result.table.hits["surname"] == result.table.rounds["surname"]


def test_interrupted_run_under_inferred_structure_resumes_to_the_same_result():
    table = make_subjects_with_id(0)
    result = select(table, "y", max_seconds=1e-9)
    assert result.status == "out of time"
    while result.status != "finished":
        result = result.resume()
    assert result.table.equals(select(table, "y").table)


def test_saved_result_keeps_row_level_discoveries(tmp_path):
    result = select(make_subjects_with_id(0), "y")
    result.save(tmp_path / "result.json")
    for restored in (load(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
        assert restored.selected == result.selected != result.confirmed
        assert restored.diagnostics[0] == result.diagnostics[0]


@pytest.mark.parametrize(
    "make_table",
    [make_shuffled_days, lambda seed: make_signal_table(task="regression").sort_values("y")],
)
def test_splitter_receives_the_users_row_order(make_table):
    table = make_table(0)
    problem = prepare_dataset(table, "y", resolve_options({})).problem
    expected_splits = TimeSeriesSplit(3).split(table)
    splits = make_cv_splits(problem, TimeSeriesSplit(3), 0)
    for split, expected in zip(splits, expected_splits, strict=True):
        actual = [sorted(problem.row_indices[rows]) for rows in split]
        assert actual == [list(rows) for rows in expected]


def test_folds_keep_declared_groups_whole_under_inferred_time():
    problem = prepare_dataset(make_panel(0), "y", resolve_options({"groups": "branch"})).problem
    assert problem.time is not None
    for train, test in make_cv_splits(problem, 3, 0):
        assert not set(problem.groups[train]) & set(problem.groups[test])


@pytest.mark.parametrize(("level_count", "replicate_count"), [(2, 6), (3, 2), (4, 1)])
def test_factorial_design_in_standard_order_is_independent(level_count, replicate_count):
    design = np.repeat(
        list(itertools.product(range(level_count), repeat=3)), replicate_count, axis=0
    )
    y = design.sum(axis=1) + 0.3 * np.random.default_rng(0).normal(size=len(design))
    result = select(design, y)
    assert len(result.confirmed) == 3
    assert not get_codes(result) & STRUCTURE_CODES


def test_graded_category_of_correlated_features_is_not_a_grouping():
    rng = np.random.default_rng(0)
    size = rng.normal(size=1000)
    frame = 0.4 * make_noise_table(rng, 1000, 8) + size[:, None]
    frame["band"] = pd.qcut(size, 10, labels=list("abcdefghij")).astype(str)
    assert not get_codes(select(frame, size + rng.normal(size=1000))) & STRUCTURE_CODES


def test_duplicates_count_once_but_reasons_describe_all_rows():
    frame = make_signal_table(row_count=600).assign(flag=lambda table: table.pop("a") > 0)
    frame = pd.concat([frame, *[frame[frame.y == 1].head(150)] * 4])
    result = select(frame, "y")
    assert "duplicate_rows" in get_codes(result)
    for rate in frame.groupby("flag").y.mean():
        assert f"{rate:.0%}" in result.table.reason["flag"]
    assert "duplicate_rows" not in get_codes(select(frame, "y", rows="independent"))


def test_evaluate_holds_out_whole_subjects():
    frame = make_subjects_with_surname(0).drop(columns="signal")
    assert evaluate(frame, "y", cv=3, method="f-test").score_all < 0.1
    assert evaluate(frame, "y", cv=3, method="f-test", rows="independent").score_all > 0.4


@pytest.mark.parametrize(
    ("sort_key", "task"),
    [
        ("y", "binary"),
        ("y", "regression"),
        ("a", "regression"),
        ("band", "binary"),
        (["band", "a"], "regression"),
    ],
)
def test_sorted_table_gives_the_result_of_the_shuffled_table(sort_key, task):
    frame = make_signal_table(row_count=1200, task=task)
    frame = frame.assign(
        correlated=frame.a + 0.1 * frame.pop("n0"), band=pd.qcut(frame.b, 5).astype(str)
    )
    scores = evaluate(frame.sort_values(sort_key), "y", cv=3)
    assert scores.result.confirmed == [*SIGNAL_COLUMNS, "correlated", "band"]
    assert not get_codes(scores) & STRUCTURE_CODES
    expected = evaluate(frame, "y", cv=3, method="f-test")
    assert scores.score_all == pytest.approx(expected.score_all, abs=0.02)


def test_inconclusive_grouping_is_reported_with_its_column():
    frame, subject = make_visits(0)
    frame = frame.iloc[:, 10:].join(make_noise_table(np.random.default_rng(1), 1000, 10, "m"))
    frame = frame.assign(street=[f"elm{subject_index}lane" for subject_index in subject]).sample(
        frac=1, random_state=0
    )
    assert get_columns(select(frame, "y"), "possible_groups") == {"street"}


def make_contingency_table():
    observations = (make_signal_table(row_count=3000, noise_count=2) > 0).astype(int)
    return observations, observations.value_counts().reset_index()


@pytest.mark.parametrize(
    "options", [{}, {"method": "f-test", "k": 2}, {"method": "lasso", "penalty": 0.02}]
)
def test_counts_give_the_decisions_of_the_expanded_table(options):
    observations, frequency_table = make_contingency_table()
    result = select(frequency_table, "y", counts="count", **options)
    assert result.confirmed == select(observations, "y", **options).confirmed == SIGNAL_COLUMNS
    assert list(result.data) == [*SIGNAL_COLUMNS, "y", "count"]
    assert len(result.data) == len(frequency_table)


def test_frequency_weights_keep_the_sample_size_and_are_reported():
    result = select(make_contingency_table()[1], "y", weights="count")
    assert result.table.p_value.min() > 1e-4
    assert "frequency_weights" in get_codes(result)
    assert any("pass them as counts" in note for note in result.notes)


@pytest.mark.parametrize(
    ("counts", "message"), [(1.5, "whole numbers"), (-1, "negative"), (10**17, "limit")]
)
def test_invalid_counts_raise_input_error(counts, message):
    with pytest.raises(InputError, match=message):
        select(make_signal_table().assign(n=counts), "y", counts="n")


@pytest.mark.parametrize(
    ("class_count", "cluster_count", "flip_fraction"), [(2, 2, 0.01), (3, 3, 0.1), (5, 2, 0)]
)
def test_concatenated_class_batches_are_independent(class_count, cluster_count, flip_fraction):
    for seed in range(6):
        parameters = {
            "n_classes": class_count,
            "n_clusters_per_class": cluster_count,
            "flip_y": flip_fraction,
        }
        X, y = datasets.make_classification(
            600, 12, n_informative=4, shuffle=False, random_state=seed, **parameters
        )
        assert not get_codes(select(X, y, max_rounds=1)) & STRUCTURE_CODES


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "iris", "digits", "diabetes"])
def test_scikit_learn_datasets_are_independent(name):
    result = select(*getattr(datasets, f"load_{name}")(return_X_y=True), max_rounds=1)
    assert not get_codes(result) & STRUCTURE_CODES


def test_random_walks_with_piecewise_constant_target_are_a_time_series():
    frame = make_random_walk_table(0).drop(columns="t").assign(y=np.arange(1000) // 170 % 2)
    result = select(frame, "y")
    assert "time series" in repr(result)
    assert not result.confirmed


@pytest.mark.parametrize("trend_size", [0.7, 10])
def test_weak_or_dominant_trend_along_evenly_spaced_dates_is_a_time_series(trend_size):
    rng, trend = np.random.default_rng(0), np.linspace(0, 1, 1000)
    table = pd.DataFrame(rng.normal(size=(1000, 10)) + 2 * trend[:, None]).add_prefix("n")
    table["day"] = pd.date_range("2020", periods=1000)
    result = select(table, trend_size * trend + rng.normal(size=1000))
    assert get_columns(result, "inferred_time") == {"day"}
