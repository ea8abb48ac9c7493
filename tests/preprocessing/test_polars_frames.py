"""Polars input keeps its rows and dtypes, and gives polars output."""

import datetime

import pandas as pd
import polars as pl
import pytest
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import Selector, select
from nbboruta.data.frames import convert_to_pandas


class CustomFrame(pl.DataFrame):
    pass


class CustomSeries(pl.Series):
    pass


def test_subclasses_are_accepted():
    table = make_signal_table()
    X, y = CustomFrame(table.drop(columns="y")), CustomSeries("y", table.y.to_numpy())
    assert select(X, y).transform(X).equals(X.select(SIGNAL_COLUMNS))
    assert Selector().fit(X, y).transform(X).equals(X.select(SIGNAL_COLUMNS))


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("encoded", [False, True])
def test_empty_selection_keeps_row_count(encoded):
    table = pl.from_pandas(make_signal_table())
    X = table.drop("y")
    selector = Selector(method="f-test", threshold=1e9, encoded=encoded).fit(X, table["y"])
    assert selector.transform(X).shape == (len(X), 0)


def test_conversion_keeps_time_zones_categories_and_nullable_integers():
    expected = pd.DataFrame(
        {
            # The second and third are the same local time, before and after the clocks change.
            "time": pd.to_datetime(
                [None, "2024-10-27 00:30", "2024-10-27 01:30"], utc=True
            ).tz_convert("Europe/Berlin"),
            "category": pd.Categorical(["1", None, "2"]),
            "grade": pd.Categorical(["low", "high", None], ["low", "high"], ordered=True),
            "count": pd.array([2**60 + 1, None, 3]),
        }
    )
    table = pl.from_pandas(expected).cast({"grade": pl.Enum(["low", "high"])})
    pd.testing.assert_frame_equal(convert_to_pandas(table), expected)


def test_conversion_accepts_dates_and_times():
    table = pl.DataFrame(
        {"day": [datetime.date(2024, 1, 2), None], "clock": [datetime.time(3)] * 2}
    )
    assert convert_to_pandas(table).iloc[0].tolist() == [
        pd.Timestamp("2024-01-02"),
        datetime.time(3),
    ]
