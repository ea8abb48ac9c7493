"""Column labels, dtypes, missing values and skipped columns."""

from decimal import Decimal

import lightgbm
import numpy as np
import pandas as pd
import pyarrow
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from synthetic_tables import SIGNAL_COLUMNS, get_columns, get_decisions_and_hits, make_signal_table

from nbboruta import InputError, select
from nbboruta.options.methods import METHODS

pytestmark = pytest.mark.filterwarnings("error")
LABELS = ["a[0]", "distance, km", "x:y", "", "a b", "a_b", "shadow_age", "größe"]


def fit_boosters(result):
    lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(result.X, result.y)
    HistGradientBoostingClassifier(max_iter=2).fit(result.X, result.y)


@pytest.mark.parametrize(
    "labels",
    [LABELS, list(range(8)), [("g", index) for index in range(8)], [1, "1", (1, 2), 2.5, *"wxyz"]],
)
def test_any_label_gives_the_same_decisions(labels):
    frame = make_signal_table()
    y = frame.pop("y")
    result = select(frame.set_axis(pd.Index(labels), axis=1), y, keep=labels)
    assert get_decisions_and_hits(result) == get_decisions_and_hits(select(frame, y))
    assert result.confirmed == labels[:2]
    assert list(result.data.columns) == labels
    fit_boosters(result)


def test_duplicate_labels_raise_input_error():
    with pytest.raises(InputError, match="More than one column is labelled 'a'"):
        select(make_signal_table().rename(columns={"n0": "a"}), "y")


@pytest.mark.parametrize("method", ["boruta", "tree-importance", "mutual-info", "powershap"])
def test_result_is_invariant_to_column_order(method):
    frame = make_signal_table()
    assert select(frame.iloc[:, ::-1], "y", method=method).table.equals(
        select(frame, "y", method=method).table
    )


def convert_to_arrow(column):
    array = pyarrow.array(column)
    return pd.Series(array, dtype=pd.ArrowDtype(array.type))


def make_integer_table():
    frame = make_signal_table()
    return frame.assign(a=(frame.a * 3).round().astype(int))


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: values.astype("Int64"),
        lambda values: values.astype("int64[pyarrow]"),
        lambda values: values.astype("float16"),
        lambda values: values.astype(pd.SparseDtype(int, 0)),
        lambda values: values.astype(object),
        lambda values: values.map(Decimal),
        lambda values: values.astype(str),
        lambda values: " " + values.astype(str),
        lambda values: values.astype(pd.CategoricalDtype(sorted(values.unique()), ordered=True)),
        lambda values: pd.cut(values, np.arange(-20, 20)),
        lambda values: values + 10**18,
        lambda values: (values + 10**18).astype("UInt64"),
        lambda values: (values + 10**18).astype(str),
        lambda values: (values + 10**18).map("{:,}".format),
        lambda values: values.astype(object) - 10**30,
        lambda values: (values.astype(object) + 2**100).astype(str),
        lambda values: convert_to_arrow(
            pd.cut(values, np.arange(-20, 20), labels=[f"v{index}" for index in range(39)])
        ),
        lambda values: pd.Timestamp("2024-05-01") + pd.to_timedelta(values, "s"),
        lambda values: pd.Timestamp("2024-05-01", tz="Asia/Tokyo") + pd.to_timedelta(values, "s"),
        lambda values: (pd.Timestamp("2024-05-01") + pd.to_timedelta(values, "s")).astype(
            "timestamp[us][pyarrow]"
        ),
        lambda values: (pd.Timestamp("2024-05-01") + pd.to_timedelta(values, "D")).dt.date,
        lambda values: (pd.Timestamp("2024-05-01") + pd.to_timedelta(values, "D")).astype(str),
        lambda values: (pd.Timestamp("2024-05-01") + pd.to_timedelta(values, "D")).dt.to_period(
            "D"
        ),
        lambda values: pd.to_timedelta(values, "h"),
    ],
)
def test_ordered_dtypes_give_the_decisions_of_plain_integers(convert):
    frame = make_integer_table()
    result = select(frame.assign(a=convert(frame.a)), "y")
    assert get_decisions_and_hits(result) == get_decisions_and_hits(select(frame, "y"))
    assert result.X["a"].rank().equals(frame.a.rank())
    fit_boosters(result)


@pytest.mark.parametrize(
    "dtype", ["string", "category", "string[pyarrow]", "large_string[pyarrow]", "dictionary"]
)
def test_text_dtypes_are_encoded_as_one_category(dtype):
    frame = make_signal_table()
    text = pd.cut(frame.a, [-9, -0.5, 0.5, 9], labels=["mid", "low", "top"]).astype(object)
    column = (
        convert_to_arrow(text.astype("category")) if dtype == "dictionary" else text.astype(dtype)
    )
    result = select(frame.assign(a=column), "y")
    expected = select(frame.assign(a=text), "y")
    assert get_decisions_and_hits(result) == get_decisions_and_hits(expected)
    assert result.confirmed == SIGNAL_COLUMNS
    assert result.X["a"].tolist() == text.tolist()
    fit_boosters(result)


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]", object])
def test_boolean_dtypes_give_equal_decisions(dtype):
    frame = make_signal_table().assign(a=lambda table: table.a > 0)
    result = select(frame.astype({"a": dtype}), "y")
    assert get_decisions_and_hits(result) == get_decisions_and_hits(select(frame, "y"))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_accepts_missing_and_infinite_values(method):
    frame = (
        make_signal_table(row_count=200, noise_count=3)
        .abs()
        .assign(y=lambda table: table.a + table.b > 1.5)
    )
    frame.loc[::17, "a"], frame.loc[::23, "b"], frame.loc[::5, "n0"] = np.nan, np.inf, np.nan
    frame["n1"] = frame.n1.astype(object).mask(frame.index % 7 == 0, None)
    frame["n2"] = frame.n2.astype("Float64").mask(frame.index % 9 == 0, pd.NA)
    options = {"cv": 2} if METHODS[method].has_option("cv") else {}
    result = select(frame, "y", method=method, **options)
    assert set(SIGNAL_COLUMNS) <= set(result.selected)
    fit_boosters(result)


@pytest.mark.parametrize("options", [{}, {"model": "extra-trees"}, {"method": "f-test", "k": 1}])
def test_informative_missingness_is_confirmed(options):
    frame = make_signal_table()
    frame = frame.drop(columns=SIGNAL_COLUMNS).assign(n0=frame.n0.mask(frame.a > 0))
    assert select(frame, "y", **options).confirmed == ["n0"]


def test_numeric_text_with_missing_markers_is_parsed():
    frame = make_signal_table()
    text = frame.a.astype(str)
    text[:6] = ["", " ", "?", "n/a", "?", "N/A"]
    result = select(frame.assign(a=text), "y")
    assert result.confirmed == SIGNAL_COLUMNS
    np.testing.assert_allclose(result.X.a, frame.a.mask(frame.index < 6))
    assert any("'a': numbers held as text; 6 values" in note for note in result.notes)


def test_rare_invalid_iso_dates_become_missing():
    frame = make_signal_table()
    dates = (pd.Timestamp("2021-04-03") + pd.to_timedelta(frame.a * 90, "D")).dt.strftime("%F %T")
    result = select(frame.assign(a=dates.mask(frame.index < 2, "12")), "y")
    assert result.confirmed == SIGNAL_COLUMNS
    assert "2 values ('12') taken as missing" in result.table.note["a"]


@pytest.mark.parametrize("row_count", [400, 2800])
def test_unusable_columns_are_skipped_with_a_reason(row_count):
    frame = make_signal_table(row_count=row_count).assign(
        same=1 / 3,
        empty=np.nan,
        none=None,
        name=[f"person {index}" for index in range(row_count)],
        nested=[[index] * (index % 3) for index in range(row_count)],
        maps=[{}] * row_count,
    )
    result = select(frame, "y")
    reasons = {
        "same": "constant",
        "empty": "missing",
        "none": "missing",
        "name": "identifier",
        "nested": "lists",
        "maps": "dicts",
    }
    assert result.skipped == list(reasons)
    assert all(reason in result.table.note[label] for label, reason in reasons.items())


@pytest.mark.parametrize("label", ["Unnamed: 0", "n"])
def test_row_counter_in_sorted_table_is_skipped(label):
    frame = make_signal_table().sort_values("y").assign(**{label: range(1, 401)})
    assert select(frame, "y").skipped == [label]


def test_counter_is_skipped_unless_kept_or_offset():
    frame = make_signal_table(row_count=100).assign(dose=range(1, 101), height=range(150, 250))
    frame["y"] = np.log(frame.dose)
    result = select(frame, "y")
    assert (result.skipped, result.confirmed) == (["dose"], ["height"])
    assert select(frame, "y", keep=["dose"]).confirmed == ["dose", "height"]
    assert select(frame.assign(y=frame.y.mask(frame.dose < 5)), "y").skipped == ["dose"]


def test_distinct_integers_in_row_order_may_be_a_feature():
    frame = make_signal_table(task="regression").assign(day=range(400))
    frame["y"] += frame.day / 100
    inferred = select(frame, "y")
    assert "day" in inferred.selected
    assert get_columns(inferred, "row_dependence") == {"day"}
    result = select(frame, "y", rows="independent")
    assert "day" in result.confirmed
    assert any("'day': distinct integers in row order" in note for note in result.notes)


def test_high_cardinality_category_is_confirmed_only_with_signal():
    rng = np.random.default_rng(1)
    frame = make_signal_table(row_count=3000, task="regression")
    noise, shop = rng.integers(500, size=(2, 3000))
    frame = frame.assign(
        noise=[f"c{index}" for index in noise], shop=[f"s{index}" for index in shop]
    )
    result = select(frame.assign(y=frame.y + rng.normal(size=500)[shop] > 0), "y")
    assert result.confirmed == [*SIGNAL_COLUMNS, "shop"]
    assert "noise" in result.rejected
    fit_boosters(result)


def test_codes_are_categories_when_declared():
    frame = make_signal_table().assign(a=lambda table: (table.a * 2).round().astype(int))
    assert select(frame, "y", categorical=["a"]).X.a.dtype == "category"


def test_duplicate_columns_are_confirmed_and_reported_as_redundant():
    frame = make_signal_table()
    copies = [f"copy{index}" for index in range(4)]
    result = select(frame.assign(**dict.fromkeys(copies, frame.a)), "y")
    assert result.confirmed == [*SIGNAL_COLUMNS, *copies]
    assert [set(group) for group in result.redundant] == [{"a", *copies}]
    assert any("redundant" in note for note in result.notes)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_leak_is_reported_and_masks_no_feature(task):
    frame = make_signal_table(task=task)
    result = select(frame.assign(leak=frame.y + frame.n0 / 100).drop(columns="n0"), "y")
    assert result.confirmed == [*SIGNAL_COLUMNS, "leak"]
    assert "Possible leak" in result.notes[0]
    assert "'leak'" in result.notes[0]


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "bool"])
def test_numeric_block_equals_separately_stored_columns(dtype):
    frame = make_signal_table(noise_count=18)
    block = pd.DataFrame((frame.drop(columns="y").to_numpy() * 2).round().astype(dtype))
    if dtype == "int64":
        block += 10**18
    separate_columns = pd.concat([block[label].copy() for label in block], axis=1)
    options = {"exclude": [3], "categorical": [5], "method": "f-test"}
    block_result = select(block, frame.y, **options)
    assert block_result.table.equals(select(separate_columns, frame.y, **options).table)
    assert block_result.top(19).X.equals(select(separate_columns, frame.y, **options).top(19).X)
