"""The JSON files and pickles of the last release in format 3 load unchanged.

They were written with Python 3.14, pandas 3.1 and scikit-learn 1.9. Never regenerate them.
"""

import json
import pickle
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from figure_inspection import assert_importance_is_plotted

import nbboruta

SAMPLE_DIRECTORY = Path(__file__).parent / "stored" / "0e186e5"

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture
def table():
    return pd.read_csv(SAMPLE_DIRECTORY / "table.csv")


@pytest.fixture
def expected():
    return json.loads((SAMPLE_DIRECTORY / "expected.json").read_text())


def load_pickle(name):
    return pickle.loads((SAMPLE_DIRECTORY / f"{name}.pkl").read_bytes())


def assert_matches_csv(frame, name):
    actual = pd.read_csv(StringIO(frame.to_csv(index=False)))
    pd.testing.assert_frame_equal(actual, pd.read_csv(SAMPLE_DIRECTORY / f"{name}.csv"))


def assert_matches_result(result, expected):
    for name in ("confirmed", "tentative", "rejected", "skipped", "selected"):
        assert getattr(result, name) == expected[name], name
    assert result.table.importance.fillna(0).round(4).to_dict() == expected["importance"]
    assert result.table.reason.str.len().min() > 0
    assert len(result.notes) > 0
    assert result._repr_html_()
    assert_importance_is_plotted(result)


@pytest.mark.parametrize("name", ["compact", "given", "survival", "powershap", "forward"])
def test_json_result_loads_and_transforms(name, table, expected):
    result = nbboruta.load(SAMPLE_DIRECTORY / f"{name}.json")
    assert_matches_result(result, expected[name])
    assert_matches_csv(result.transform(table, encoded=True), name)


def test_pickled_result_keeps_curve_and_data(table, expected):
    result = load_pickle("result")
    assert_matches_result(result, expected["compact"])
    assert np.allclose(result.curve.score, expected["curve"])
    assert result.data.equals(table[[*result.selected, "y"]])


def test_pickled_selector_transforms(table):
    features = table.drop(columns=["y", "days", "died"])
    assert_matches_csv(load_pickle("selector").transform(features), "selector")


def test_pickled_evaluation_keeps_score(expected):
    evaluation = load_pickle("evaluation")
    assert evaluation.score_all == expected["score_all"]
    assert evaluation.summary


def test_pickled_comparison_keeps_votes(expected):
    assert load_pickle("comparison").votes.to_dict() == expected["votes"]
