"""Codes and dates whose dtype is lost in a CSV round trip."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import SIGNAL_COLUMNS, make_signal_table

from nbboruta import InputError, select
from nbboruta.data.encoders import POOLED_LEVEL, ColumnEncoder
from nbboruta.preprocessing.parsing.row_metadata import parse_time


@pytest.mark.parametrize(
    "codes",
    [
        ["01234", "10001", "94110"],
        ["01234", "00501", None],  # the reader returns floats
        ["1.50", "2.0", "3.25"],
        [f"{code:05}" for code in range(300)],  # the rare ones are pooled
    ],
)
def test_transform_matches_codes_read_as_numbers(codes):
    frame = make_signal_table(row_count=900).assign(
        code=np.resize(np.array(codes, dtype=object), 900)
    )
    result = select(frame, "y", method="f-test", categorical=["code"], keep=["code"])
    reloaded = pd.read_csv(StringIO(frame.to_csv(index=False)))
    assert reloaded.code.dtype.kind in "if"
    actual, expected = (result.transform(table, encoded=True).code for table in (reloaded, frame))
    pd.testing.assert_series_equal(actual, expected)


@pytest.mark.parametrize(
    ("levels", "value", "expected"),
    [
        (("1234", "10001"), "01234", 0),  # the training table lost the zeros
        (("01", "001", "2"), 1, np.nan),  # ambiguous
        (("01", "02"), "1", np.nan),  # both are text, so they differ
        (("01", "02", POOLED_LEVEL), 3, 2),
    ],
)
def test_numeric_match_requires_one_candidate(levels, value, expected):
    encoder = ColumnEncoder("category", levels, has_pooled_level=POOLED_LEVEL in levels)
    np.testing.assert_equal(encoder.encode_column(pd.Series([value])), [expected])


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("date_format", ["%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%m/%d/%y %I:%M %p"])
def test_time_in_local_format_equals_parsed_time(date_format, dtype):
    days = pd.Series(pd.date_range("2020-11-01", periods=100).repeat(3))
    text = days.dt.strftime(date_format).astype(dtype)
    np.testing.assert_array_equal(parse_time(text), parse_time(days))


def test_select_accepts_time_in_local_format():
    frame = make_signal_table().assign(day=pd.date_range("2020", periods=400).strftime("%d/%m/%Y"))
    assert set(SIGNAL_COLUMNS) <= set(select(frame, "y", time="day").confirmed)


def test_time_with_ambiguous_day_and_month_raises_input_error():
    months = pd.date_range("1990", periods=400, freq="MS").strftime("%d/%m/%Y")
    with pytest.raises(InputError, match=r"time column 'day'.*pd\.to_datetime"):
        select(make_signal_table().assign(day=months), "y", time="day")
