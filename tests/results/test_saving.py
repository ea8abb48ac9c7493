import datetime
import json
import os
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from figure_inspection import assert_importance_is_plotted
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from synthetic_tables import SIGNAL_COLUMNS, make_grouped_table, make_signal_table

import nbboruta
from nbboruta import InputError, load, select
from nbboruta.results.serialization.files import compute_checksum

pytestmark = pytest.mark.filterwarnings("error")
AMBIGUOUS_TEXT_LABELS = ["$", "nan", "1", "<b>", "shadow_max"]
TYPED_LABELS = [
    pd.Timestamp("2024-03-31 01:02:03.000000004"),
    pd.Timestamp("2024-07-01", tz="Europe/Paris"),
    datetime.date(2024, 2, 29),
    datetime.time(9, 30),
    pd.Timedelta(-90, "s"),
    pd.Period("2024Q2"),
    pd.Interval(0, 2.5),
    Decimal("1.10"),
    np.int16(77),
    b"\xff",
]
LABELS = (
    st.text(st.characters(codec="utf-8"), max_size=4)
    | st.sampled_from(AMBIGUOUS_TEXT_LABELS)
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False)
    | st.tuples(st.text(max_size=2), st.integers(0, 3))
    | st.sampled_from(TYPED_LABELS)
)
COLUMN_CONVERTERS = [
    lambda values: values,
    lambda values: values.mask(values > 1, np.inf).mask(values < -1),
    lambda values: (values * 3).round().astype("Int64") + 10**18,
    lambda values: values > 0,
    lambda values: (values * 4000).map("{:,.2f} €".format).str.translate(str.maketrans(",.", ".,")),
    lambda values: values.round(3).astype(str).mask(values < -1, "LOW"),
    lambda values: pd.Timestamp("2021-06-01", tz="Asia/Tokyo") + pd.to_timedelta(values * 200, "D"),
    lambda values: (pd.Timestamp("2021-06-01") + pd.to_timedelta(values * 200, "D")).dt.strftime(
        "%d.%m.%Y"
    ),
    lambda values: pd.to_timedelta(values, "h"),
    lambda values: pd.cut(values, [-9, -0.5, 0.5, 9]),
    lambda values: pd.Series(np.select([values > 1, values > 0], ["YES", "yes"], 'n"ö\\')),
    lambda values: values.map(lambda value: [round(value)]),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.json"


def assert_results_equal(loaded, result):
    for name in ("selected", "confirmed", "tentative", "rejected", "skipped", "notes", "status"):
        assert getattr(loaded, name) == getattr(result, name), name
    pd.testing.assert_frame_equal(loaded.table, result.table, check_exact=True)
    pd.testing.assert_frame_equal(loaded.history, result.history, check_exact=True)
    assert repr(loaded) == repr(result)


@settings(max_examples=8)
@example(list(enumerate(COLUMN_CONVERTERS[:6])), "boruta")
@example(list(enumerate(COLUMN_CONVERTERS[6:])), "f-test")
@example([(label, COLUMN_CONVERTERS[0]) for label in TYPED_LABELS[:5]], "f-test")
@example([(label, COLUMN_CONVERTERS[0]) for label in TYPED_LABELS[5:]], "correlation")
@example([(label, COLUMN_CONVERTERS[0]) for label in [*AMBIGUOUS_TEXT_LABELS, 1]], "f-test")
@example([(label, COLUMN_CONVERTERS[0]) for label in (2**70, 0.1, np.inf, ("a", 1))], "boruta")
@given(
    st.lists(
        st.tuples(LABELS, st.sampled_from(COLUMN_CONVERTERS)),
        min_size=1,
        max_size=5,
        unique_by=lambda column: column[0],
    ),
    st.sampled_from(["boruta", "f-test", "f-test", "correlation"]),
)
def test_round_trip_preserves_transform_for_any_label_and_dtype(tmp_path_factory, columns, method):
    labels = [label for label, _ in columns]

    def make_table(seed):
        frame = make_signal_table(seed, row_count=80)
        converted = [convert(frame.iloc[:, index]) for index, (_, convert) in enumerate(columns)]
        names = pd.Index([*labels, "plain", "target"], dtype=object, tupleize_cols=False)
        return pd.concat([*converted, frame.n5, frame.y], axis=1).set_axis(names, axis=1)

    result = select(make_table(0), "target", method=method, keep=labels)
    path = tmp_path_factory.mktemp("saved") / "result.json"
    result.save(path)
    new_table = make_table(1)
    expected_by_encoding = {
        encoded: result.transform(new_table, encoded) for encoded in (False, True)
    }
    for loaded in (load(path), pickle.loads(pickle.dumps(result))):
        assert_results_equal(loaded, result)
        assert loaded.options == result.options
        for encoded, expected in expected_by_encoding.items():
            pd.testing.assert_frame_equal(loaded.transform(new_table, encoded), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"compact": True, "cv": 2},
        {"max_rounds": 2, "rule": "classic", "model": "lightgbm"},
        {"method": "powershap"},
        {"method": "forward", "k": 2, "cv": 2},
        {"method": "lasso"},
    ],
)
def test_round_trip_preserves_the_result_of_each_method(options, path):
    result = select(make_signal_table(row_count=150, noise_count=2), "y", **options)
    result.save(path)
    loaded = load(path)
    assert_results_equal(loaded, result)
    if options.get("compact"):
        pd.testing.assert_frame_equal(loaded.curve, result.curve, check_exact=True)
    else:
        assert loaded.curve is None
    assert_importance_is_plotted(loaded)
    saved_content = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == saved_content
    assert set(re.findall(rb"nbboruta[\w.]+", pickle.dumps(result, 0))) == {
        b"nbboruta.results.serialization.pickles"
    }


def test_loaded_result_supports_choose_and_reports_without_rows(path):
    select(make_signal_table(), "y").save(path)
    loaded = load(path)
    assert loaded.choose(keep=["n0"], drop=["b"]).selected == ["a", "n0"]
    assert loaded.top(1).selected[0] in SIGNAL_COLUMNS
    loaded.to_html(path.with_suffix(".html"))
    for read_rows in (lambda: loaded.X, lambda: loaded.data, loaded.resume):
        with pytest.raises(InputError, match="no rows"):
            read_rows()


def test_file_size_is_independent_of_row_count(path):
    sizes = []
    for row_count in (100, 10_000):
        splits = list(KFold(2).split(range(row_count)))
        options = {"method": "lasso", "weights": [1.5] * row_count, "cv": splits}
        select(make_signal_table(row_count=row_count), "y", **options).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def test_user_objects_are_named_in_json_and_preserved_in_pickles(path):
    def get_coefficients(model, X, y):
        return np.abs(model.coef_[0])

    frame = make_grouped_table(0, sizes=(10,) * 10).iloc[:, -5:]
    options = {"model": LogisticRegression(tol=0.01), "max_rounds": 2, "groups": "subject"}
    select(frame, "y", importance=get_coefficients, cv=KFold(2), **options).save(path)
    loaded = load(path).options
    assert (loaded.model, loaded.importance, loaded.cv) == (
        "LogisticRegression",
        "get_coefficients",
        "KFold",
    )
    assert loaded.groups == "subject"
    assert pickle.loads(pickle.dumps(select(frame, "y", **options))).options.model.tol == 0.01


def test_label_without_json_encoding_raises(path):
    with pytest.raises(InputError, match="JSON cannot hold 2j"):
        select(make_signal_table().rename(columns={"a": 2j}), "y").save(path)


def test_failed_save_preserves_the_existing_file(path, monkeypatch):
    result = select(make_signal_table(), "y")
    result.save(path)

    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        result.choose(drop=["a"]).save(path)
    assert (load(path).selected, list(path.parent.iterdir())) == (SIGNAL_COLUMNS, [path])


def test_corrupt_file_raises(path):
    result = select(make_signal_table(), "y")
    result.save(path)
    original = path.read_bytes()
    edited = original.replace(b'"row_count": 400', b'"row_count": 401')
    for content in (b"", b"[]", b"{}", b"[" * 10**5, original[:-40], edited, pickle.dumps(result)):
        path.write_bytes(content)
        with pytest.raises(InputError, match="is damaged"):
            load(path)
    path.write_text(json.dumps(json.loads(original), indent=2, sort_keys=True))
    assert load(path).selected == SIGNAL_COLUMNS


@pytest.mark.parametrize(
    "edit_document",
    [
        lambda document: document.update(format=99),
        lambda document: document["state"]["schema"].update(novelty=1),
        lambda document: document["state"].update(
            sanity_check={"$": "os.system", "parts": ["true"]}
        ),
    ],
)
def test_document_from_a_newer_version_raises(edit_document, path):
    result = select(make_signal_table(), "y", method="f-test")
    result.save(path)
    document, state = json.loads(path.read_text()), result.__getstate__()
    assert document["nbboruta"] == nbboruta.__version__
    del document["sha256"]
    edit_document(document)
    path.write_text(json.dumps(document | {"sha256": compute_checksum(document)}))
    with pytest.raises(InputError, match="newer version"):
        load(path)
    edit_document(state)
    with pytest.raises(InputError, match="newer version"):
        object.__new__(nbboruta.Result).__setstate__(state)
