"""Parsing, validation and task inference for the target."""

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import SIGNAL_COLUMNS, get_decisions_and_hits, make_signal_table

from nbboruta import InputError, select

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "encode_labels",
    [
        lambda y: y.map({0: "no", 1: "yes"}),
        lambda y: y.map({0: "no", 1: "yes"}).astype("category"),
        lambda y: y.astype(bool),
        lambda y: y.astype("boolean"),
        lambda y: 2 * y - 1,
        lambda y: y.astype(float),
        lambda y: y + 2 * (np.arange(len(y)) % 2),
    ],
)
def test_class_labels_of_any_dtype_are_preserved(encode_labels):
    frame = make_signal_table()
    result = select(frame.assign(y=encode_labels(frame.y)), "y")
    assert (result.task, result.confirmed) == ("classification", SIGNAL_COLUMNS)
    assert result.y.tolist() == encode_labels(frame.y).tolist()


def test_prices_and_counts_default_to_regression():
    frame = make_signal_table(task="regression")
    counts = np.random.default_rng(0).poisson(np.exp(frame.y / 3))
    assert select(frame.assign(y=(frame.y * 1000).astype(int)), "y").task == "regression"
    assert "regression" in repr(select(frame.assign(y=counts), "y"))
    assert select(frame.assign(y=counts), "y", task="classification").task == "classification"


def test_unlabeled_rows_are_excluded_but_remain_in_data():
    frame = make_signal_table()
    frame["y"] = frame.y.mask(frame.index % 10 == 0)
    result = select(frame, "y")
    assert get_decisions_and_hits(result) == get_decisions_and_hits(select(frame.dropna(), "y"))
    assert (len(result.data), len(result.X), len(result.y)) == (400, 360, 360)
    assert any("40 rows with a missing target" in note for note in result.notes)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (1, "constant"),
        (np.nan, "missing in every row"),
        (np.r_[np.inf, np.arange(399.0)], "infinite"),
        ([f"row {index}" for index in range(400)], "identifier"),
        ([f"{'$€'[index % 2]}{index}" for index in range(400)], "more than one unit"),
    ],
)
def test_unusable_target_raises_input_error(y, message):
    with pytest.raises(InputError, match=f"target 'y'.*{message}"):
        select(make_signal_table().assign(y=y), "y")


def test_case_variants_of_a_class_are_merged():
    frame = make_signal_table()
    result = select(
        frame.assign(y=np.where(frame.y, np.where(frame.index % 3, "Yes", "yes "), "no")), "y"
    )
    assert result.y.tolist() == frame.y.map({0: "no", 1: "Yes"}).tolist()
    assert any("letter case" in note and "'Yes' and 'yes'" in note for note in result.notes)
    genotypes = pd.cut(frame.a, 3, labels=["AA", "Aa", "aa"]).astype(str)
    assert select(frame.assign(y=genotypes), "y").y.nunique() == 3


def test_target_with_unit_is_parsed():
    frame = make_signal_table(task="regression")
    prices = select(frame.assign(y=(frame.y * 1000).map("${:,.2f}".format)), "y")
    np.testing.assert_allclose(prices.y, frame.y * 1000, atol=0.01)
    terms = np.where(frame.y > 0, "60 months", "36 months")
    assert select(frame.assign(y=terms), "y").y.tolist() == terms.tolist()


def test_list_of_labels_names_the_targets():
    frame = make_signal_table()
    for targets in (["y", "a"], ("y", "a"), frame[["y", "a"]]):
        result = select(frame, targets)
        assert list(result.y) == ["y", "a"]
        assert len(result.table) == frame.shape[1] - 2
    assert select(frame, ["y"]).confirmed == SIGNAL_COLUMNS


@pytest.mark.parametrize(("importance", "run_count"), [("auto", 3), ("shap", 1)])
def test_signal_is_confirmed_with_100_classes(importance, run_count):
    confirmed = []
    for seed in range(run_count):
        frame = make_signal_table(seed, row_count=2000, task="regression")
        frame["y"] = pd.qcut(frame.y, 100).astype(str)
        confirmed += select(frame, "y", importance=importance).confirmed
    assert [label for label in confirmed if label in SIGNAL_COLUMNS] == SIGNAL_COLUMNS * run_count
    assert len(confirmed) <= len(SIGNAL_COLUMNS) * run_count + 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "frequencies", [np.ones(60), 1 / np.arange(1, 61) ** 2], ids=["even", "skewed"]
)
def test_signal_is_confirmed_with_many_unordered_classes(frequencies, seed):
    rng = np.random.default_rng(seed)
    classes = rng.choice(60, 2000, p=frequencies / frequencies.sum())
    frame = make_signal_table(seed, row_count=2000).assign(
        y=[f"kind {class_index}" for class_index in classes]
    )
    frame[SIGNAL_COLUMNS] += np.c_[rng.permutation(60) / 15, np.arange(60) % 2][classes]
    assert set(SIGNAL_COLUMNS) <= set(select(frame, "y").confirmed)


def test_derived_target_drops_the_name_of_its_source_column():
    frame = make_signal_table().drop(columns="y")
    result = select(frame, frame.a + np.random.default_rng(1).normal(size=400))
    assert result.confirmed == ["a"]
    assert result.y.name is None


def test_signal_is_confirmed_with_one_percent_positives():
    frame = make_signal_table(row_count=4000, task="regression")
    assert select(frame.assign(y=frame.y > frame.y.quantile(0.99)), "y").confirmed == SIGNAL_COLUMNS


@pytest.mark.parametrize(
    "options", [{}, {"importance": "shap"}, {"method": "forward", "k": 2}, {"method": "lasso"}]
)
def test_singleton_class_is_accepted(options):
    frame = make_signal_table(noise_count=2)
    frame.loc[5, "y"] = 2
    assert set(SIGNAL_COLUMNS) <= set(select(frame, "y", **options).confirmed)


@pytest.mark.parametrize("misspelled_label", ["chrun", "CHURN"])
def test_misspelled_target_error_suggests_a_close_match(misspelled_label):
    with pytest.raises(InputError, match="Did you mean 'churn'"):
        select(make_signal_table().rename(columns={"y": "churn"}), misspelled_label)


def test_target_series_is_aligned_by_index():
    frame = make_signal_table()
    y = frame.pop("y")
    result = select(frame, y.sample(frac=1, random_state=0))
    assert get_decisions_and_hits(result) == get_decisions_and_hits(select(frame, y))
    for mismatched in (y[1:], y.set_axis(y.index + 1), y.to_numpy()[1:]):
        with pytest.raises(InputError, match="do not line up"):
            select(frame, mismatched)


def test_source_column_of_target_series_is_not_a_candidate():
    frame = make_signal_table(task="regression")
    for y in (frame.y, np.exp(frame.y)):
        result = select(frame, y)
        assert "y" not in result.table.index
        assert list(result.data) == [*SIGNAL_COLUMNS, "y"]
    assert "a" in select(frame.drop(columns="y"), frame.a + frame.b.to_numpy()).confirmed


@pytest.mark.parametrize(
    "options", [{}, {"importance": "shap"}, {"method": "lasso"}, {"method": "f-test", "k": 2}]
)
def test_result_is_invariant_to_target_scale(options):
    frame = make_signal_table(task="regression")
    expected = select(frame, "y", **options).confirmed
    for y in (frame.y * 1e-9, frame.y * 1e12, frame.y + 1e9):
        assert select(frame.assign(y=y), "y", **options).confirmed == expected
