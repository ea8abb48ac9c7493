"""Selection with groups, time, duplicate rows and weights."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from synthetic_tables import (
    SIGNAL_COLUMNS,
    get_codes,
    make_grouped_table,
    make_random_walk_table,
    make_signal_table,
)

from nbboruta import InputError, select
from nbboruta.data.splits import make_cv_splits, make_holdout_split
from nbboruta.options.validation import resolve_options
from nbboruta.preprocessing.pipeline import prepare_dataset

pytestmark = pytest.mark.filterwarnings("error")


def make_unequal_groups_table(seed):
    return make_grouped_table(seed, np.random.default_rng(seed).integers(3, 60, 40))


def make_panel_table(seed):
    return pd.concat(
        make_random_walk_table([seed, subject], 100).assign(subject=subject)
        for subject in range(10)
    )


def make_oversampled_table(seed):
    frame = make_signal_table(seed, 1000, 10).drop(columns="b").rename(columns={"a": "signal"})
    frame["y"] = frame.signal + np.random.default_rng(seed).normal(size=1000) > 2
    return pd.concat([frame, *[frame[frame.y]] * 4])


@pytest.mark.parametrize(
    ("make_table", "options"),
    [
        (make_grouped_table, {"groups": "subject"}),
        (make_unequal_groups_table, {"groups": "subject"}),
        (make_random_walk_table, {"time": "t"}),
        (make_panel_table, {"groups": "subject", "time": "t"}),
        (make_oversampled_table, {}),
    ],
)
@pytest.mark.slow
def test_noise_is_rejected_and_the_signal_confirmed(make_table, options):
    run_count = 4  # ignoring the dependence gives false positives in nearly every run
    selections = [select(make_table(seed), "y", **options).confirmed for seed in range(run_count)]
    assert all("signal" in confirmed for confirmed in selections)
    error_count = sum(len(confirmed) > 1 for confirmed in selections)
    assert error_count <= stats.binom.ppf(0.999, run_count, 0.05)


@pytest.mark.parametrize(
    "options",
    [{"method": "powershap"}, {"rule": "two-step", "model": "lightgbm", "max_rounds": 12}],
)
def test_model_based_methods_permute_whole_groups(options):
    frame = make_grouped_table(0)
    row_level = select(frame.drop(columns="subject"), "y", rows="independent", **options)
    assert (
        len(select(frame, "y", groups="subject", **options).confirmed)
        < len(row_level.confirmed) / 2
    )


def test_summary_counts_the_groups_and_data_keeps_their_column():
    result = select(make_unequal_groups_table(0), "y", groups="subject")
    assert "The evidence rests on 40 groups." in repr(result)
    assert list(result.data)[-2:] == ["y", "subject"]


def test_splits_keep_groups_disjoint_and_train_before_the_test_period():
    rng, frame = np.random.default_rng(0), make_panel_table(0).sample(frac=1, random_state=0)
    grouped = prepare_dataset(frame, "y", resolve_options({"groups": "subject"})).problem
    for train, test in [make_holdout_split(grouped, rng), *make_cv_splits(grouped, 3, 0)]:
        assert not set(grouped.groups[train]) & set(grouped.groups[test])
    temporal = prepare_dataset(frame, "y", resolve_options({"time": "t"})).problem
    for train, test in [make_holdout_split(temporal, rng), *make_cv_splits(temporal, 3, 0)]:
        assert temporal.time[train].max() < temporal.time[test].min()
    assert len(make_holdout_split(temporal, rng)[0]) != len(make_holdout_split(temporal, rng)[0])


def test_time_is_parsed_from_text():
    frame = make_random_walk_table(0, row_count=200).iloc[:, -6:]
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.t, "D")
    expected = select(frame.assign(t=days), "y", time="t").table
    for date_format in ("%Y-%m-%d", "%d/%m/%Y"):
        as_text = frame.assign(t=days.dt.strftime(date_format))
        assert select(as_text, "y", time="t").table.equals(expected)
    ambiguous_dates = [f"{1 + row % 12:02}/{1 + row % 11:02}/2020" for row in frame.t]
    with pytest.raises(InputError, match=r"time column 't'.*pd\.to_datetime"):
        select(frame.assign(t=ambiguous_dates), "y", time="t")


def test_oversampled_rows_are_deduplicated_but_discrete_ties_are_not():
    assert "duplicate_rows" in get_codes(select(make_oversampled_table(0), "y"))
    discrete = (make_signal_table(row_count=2000, noise_count=3) > 0).astype(int)
    result = select(discrete, "y")
    assert "2,000 rows" in repr(result)
    assert result.confirmed == SIGNAL_COLUMNS


def test_rows_of_zero_weight_are_ignored():
    frame = make_signal_table(row_count=800, task="regression")
    frame["w"] = np.where(frame.index < 400, 0, 1 + frame.index % 3)
    frame["y"] += 5 * frame.n0 * (frame.w == 0)
    assert select(frame, "y", weights="w").confirmed == SIGNAL_COLUMNS
    with pytest.raises(InputError, match="KNeighborsClassifier takes no weights"):
        select(make_signal_table(), "y", weights=np.ones(400), model=KNeighborsClassifier())


@pytest.mark.parametrize("options", [{}, {"importance": "shap"}, {"method": "tree-importance"}])
def test_effect_in_rows_of_tiny_weight_is_not_confirmed(options):
    frame = make_signal_table(row_count=800, task="regression")
    weights = np.where(frame.index < 400, 1e-4, 1)
    frame["y"] += 3 * frame.n0 * (weights < 1)
    assert select(frame, "y", weights=weights, **options).confirmed == SIGNAL_COLUMNS


def test_seasonal_predictors_are_confirmed_and_random_walks_are_not(public_table):
    frame = public_table("bike_sharing_hourly").drop(columns=["casual", "registered"])
    rng = np.random.default_rng(0)
    walks = {f"walk{i}": rng.normal(size=len(frame)).cumsum() for i in range(10)}
    result = select(frame.assign(**walks), "cnt", time="instant")
    assert {"hr", "workingday", "weathersit"} <= set(result.confirmed)
    assert len(walks.keys() & set(result.confirmed)) <= 1

    def compute_forward_r2(X):
        return cross_val_score(
            lightgbm.LGBMRegressor(verbose=-1, n_jobs=1), X, frame.cnt, cv=TimeSeriesSplit()
        ).mean()

    original_labels = [label for label in frame if label not in ("cnt", "instant")]
    assert compute_forward_r2(result.X) >= 0.95 * compute_forward_r2(
        result.choose(keep=original_labels, drop=walks).X
    )
