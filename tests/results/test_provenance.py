"""Reports and saved files record what is needed to reproduce them."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from synthetic_tables import make_signal_table

import nbboruta
from nbboruta import Selector, compare, select
from nbboruta.results import selection


def make_mixed_table():
    frame = make_signal_table(row_count=60)
    return frame.assign(
        text=list("abc") * 20,
        level=pd.Categorical(list("uv") * 30),
        date=pd.date_range("2024-01-01", periods=60, tz="Europe/Paris"),
        count=pd.array([1, None, 3] * 20, dtype="Int64"),
        vector=list(np.arange(180.0).reshape(60, 3)),
    )


def get_fingerprint(table, target="y", **options):
    return select(table, target, method="variance", **options).provenance.fingerprint


def test_fingerprint_ignores_the_options_and_the_index():
    frame = make_mixed_table()
    assert get_fingerprint(frame) == get_fingerprint(frame.set_axis(frame.index + 5), exclude=["a"])


@pytest.mark.parametrize("label", ["a", "y", "text", "level", "date", "count", "vector"])
def test_fingerprint_changes_with_any_column(label):
    frame = make_mixed_table()
    changed = frame.assign(**{label: frame[label].array[np.roll(frame.index, 1)]})
    assert get_fingerprint(frame) != get_fingerprint(changed)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, pl.DataFrame])
def test_fingerprint_covers_an_array_target_and_every_container(convert):
    frame = make_signal_table(row_count=60)
    y, X = frame.pop("y").to_numpy(), frame.to_numpy()
    assert get_fingerprint(convert(X), y) == get_fingerprint(convert(X.copy()), y.copy())
    assert get_fingerprint(convert(X), y) != get_fingerprint(convert(X), y[::-1])
    assert get_fingerprint(convert(X), y) != get_fingerprint(convert(X[::-1]), y)


def test_table_is_hashed_once_and_only_for_a_file(monkeypatch, tmp_path):
    spy = Mock(wraps=selection.record_provenance)
    monkeypatch.setattr(selection, "record_provenance", spy)
    result = select(make_signal_table(), "y")
    repr(result)
    assert spy.call_count == 0
    result.save(tmp_path / "result.json")
    result.choose(drop=["a"]).save(tmp_path / "result.json")
    assert spy.call_count == 1


def test_provenance_survives_save_and_load(tmp_path):
    frame, path = make_signal_table(), tmp_path / "result.json"
    result = select(frame, "y")
    original = replace(result.provenance, version="0.0.1", date="2020-02-02")
    replace(result, stored_provenance=original).save(path)
    nbboruta.load(path).choose(drop=["a"]).save(path)
    assert nbboruta.load(path).provenance == original
    assert json.loads(path.read_text())["state"]["provenance"]["table_shape"] == list(frame.shape)


@pytest.mark.parametrize("source", ["result", "comparison", "selector"])
def test_report_records_provenance_and_options(source, tmp_path):
    frame = make_signal_table().rename(columns={"y": "defaulted"})
    table, target = frame, "defaulted"
    earliest_date = datetime.now(UTC).date()
    if source == "selector":
        table, target = frame.drop(columns=target), frame[target].to_numpy()
        reported = Selector(method="f-test", random_state=4321).fit(table, target).result_
    elif source == "comparison":
        reported = compare(frame, target, ["f-test", "variance"], random_state=4321)
    else:
        reported = select(frame, target, method="f-test", random_state=4321)
    reported.to_html(tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text()
    expected_values = [
        nbboruta.__version__,
        "an array" if source == "selector" else "defaulted",
        "4321",
        f"{len(table)} rows and {table.shape[1]} columns",
        get_fingerprint(table, target),
    ]
    assert [value for value in expected_values if value not in page] == []
    assert any(str(date) in page for date in (earliest_date, datetime.now(UTC).date()))
