"""Invariants of `select` on generated frames of arbitrary dtypes, labels and values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbboruta import InputError, select

pytestmark = pytest.mark.filterwarnings("error")

METHODS = ("boruta", "variance", "chi2", "f-test", "mutual-info", "correlation", "lasso")
SHORT_TEXT = st.text(max_size=3)
VALUES_BY_DTYPE = {
    "float64": st.floats(-1e30, 1e30) | st.sampled_from([np.nan, np.inf, -np.inf]),
    "int64": st.integers(-(2**63), 2**63 - 1),
    "Int8": st.none() | st.integers(-128, 127),
    "bool": st.booleans(),
    "boolean": st.none() | st.booleans(),
    "string": st.none() | SHORT_TEXT | st.sampled_from(["1", "2.5", "?", "2020-01-31", "1,5"]),
    "category": st.sampled_from(["x", "y", " x", None]),
    "datetime64[us]": st.none() | st.datetimes(),
    "timedelta64[ns]": st.none() | st.integers(-(10**15), 10**15).map(pd.Timedelta),
    "object": st.one_of(
        st.none(), st.integers(0, 3), SHORT_TEXT, st.dates(), st.just([1]), st.binary(max_size=1)
    ),
}


@st.composite
def generate_frames(draw, row_counts):
    row_count = draw(st.sampled_from(row_counts))
    labels = draw(st.lists(SHORT_TEXT | st.integers(0, 5), min_size=1, max_size=5, unique=True))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    columns = []
    for _ in labels:
        dtype = draw(st.sampled_from(list(VALUES_BY_DTYPE)))
        values = draw(st.lists(VALUES_BY_DTYPE[dtype], min_size=2, max_size=8))
        rows = rng.integers(len(values), size=row_count)
        columns.append(pd.Series(values, dtype=dtype).take(rows).reset_index(drop=True))
    return pd.concat(columns, axis=1).set_axis(pd.Index(labels, dtype=object), axis=1)


def add_signal_and_target(frame):
    """Append a binary column `target`, and a column `signal` that separates its classes."""
    rng = np.random.default_rng(0)
    y = rng.permutation(len(frame)) % 2
    return frame.assign(signal=10 * y + rng.random(len(frame)), target=y)


def assert_result_is_consistent(result, frame, target):
    decided_labels = [*result.confirmed, *result.tentative, *result.rejected, *result.skipped]
    candidate_labels = [label for label in frame.columns if label != target]
    assert sorted(map(repr, decided_labels)) == sorted(map(repr, candidate_labels))
    is_retained = [label in (*result.selected, target) for label in frame.columns]
    pd.testing.assert_frame_equal(result.data, frame.loc[:, is_retained])
    assert len(result.X) == len(result.y)
    assert list(result.X) == list(result.transform(frame, encoded=True))
    assert result.X.shape[1] >= len(result.selected)  # a timestamp adds its calendar parts
    assert "selected" in repr(result)


@settings(max_examples=50)
@given(generate_frames([40, 120]), st.sampled_from(["boruta", "f-test", "mutual-info", "lasso"]))
def test_signal_is_selected_beside_arbitrary_columns(frame, method):
    frame = add_signal_and_target(frame)
    original = frame.copy(deep=True)
    options = {"cv": 2} if method == "lasso" else {}
    result = select(frame, "target", method=method, **options)
    assert "signal" in result.confirmed
    assert result.y.tolist() == frame["target"].tolist()
    assert_result_is_consistent(result, frame, "target")
    pd.testing.assert_frame_equal(frame, original)


@settings(max_examples=25)
@given(generate_frames([0, 3]), st.sampled_from(METHODS))
def test_too_few_rows_raise_input_error(frame, method):
    with pytest.raises(InputError, match=r"no rows|Too few rows"):
        select(add_signal_and_target(frame), "target", method=method)


def test_arbitrary_target_gives_consistent_result_or_input_error():
    successful_methods = set()

    @settings(max_examples=100)
    @given(generate_frames([40, 120, 12]), st.sampled_from(METHODS))
    def check_frame(frame, method):
        original = frame.copy(deep=True)
        target = frame.columns[0]
        try:
            result = select(frame, target, method=method)
        except InputError:
            pass
        else:
            assert_result_is_consistent(result, frame, target)
            successful_methods.add(method)
        pd.testing.assert_frame_equal(frame, original)

    check_frame()
    # Many generated targets are invalid, but rejecting all of them must fail this test.
    assert len(successful_methods) > len(METHODS) / 2
