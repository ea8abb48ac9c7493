"""The samples of every stored format load with their contents unchanged."""

import json
import pickle
from io import StringIO
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest
from figure_inspection import assert_importance_is_plotted

import nbboruta
from nbboruta.results.serialization.json_values import decode_json_value
from nbboruta.results.serialization.versions import decode_document

FORMAT_1 = Path(__file__).parent / "stored" / "format_1"
FORMAT_3 = FORMAT_1.with_name("format_3")
FORMAT_4 = FORMAT_1.with_name("format_4")
FORMAT_5 = FORMAT_1.with_name("format_5")


def load_pickle(name, directory=FORMAT_1):
    return pickle.loads((directory / f"{name}.pkl").read_bytes())


@pytest.fixture
def table():
    return pd.read_csv(FORMAT_1 / "table.csv")


@pytest.fixture
def expected():
    return json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_selectors_of_format_1_load(table, expected):
    boruta, X = load_pickle("boruta_selector"), table.drop(columns="y")
    encoded = pd.read_csv(StringIO(boruta.transform(X).to_csv(index=False)))
    pd.testing.assert_frame_equal(encoded, pd.read_csv(FORMAT_1 / "encoded.csv"))
    assert list(load_pickle("powershap_selector").transform(X)) == expected["powershap"]
    assert boruta.get_params()["encoded"]
    assert "encoded=True" in repr(boruta)
    assert "confirmed" in repr(boruta.result_)


def test_result_of_format_1_loads(table, expected):
    result = load_pickle("result")
    for name in ("confirmed", "tentative", "rejected", "skipped", "selected", "notes"):
        assert getattr(result, name) == expected[name], name
    assert result.table.hits.to_dict() == expected["hits"]
    assert len(result.history) == expected["rounds"]
    assert result.data.equals(table[[*expected["selected"], "y"]])
    assert result.y.tolist() == table.y.tolist()
    assert len(result.X) == len(table)
    assert "paid: total" in result._repr_html_()
    assert_importance_is_plotted(result)
    assert result.resume().confirmed == expected["confirmed"]
    assert pickle.loads(pickle.dumps(result)).table.equals(result.table)


def load_expected(directory):
    return json.loads((directory / "expected.json").read_text())


def assert_matches_sample(result, directory):
    expected = load_expected(directory)
    for name in ("confirmed", "tentative", "rejected", "skipped", "selected"):
        assert getattr(result, name) == expected[name], name
    assert {diagnostic.message for diagnostic in result.schema.diagnostics} == set(
        expected["notes"]
    )
    assert result.table.importance.dropna().to_dict() == expected["importance"]
    assert len(result.history) == expected["rounds"]
    assert result.curve.score.tolist() == expected["curve"]
    encoded = result.transform(pd.read_csv(directory / "table.csv"), encoded=True)
    expected_csv = (directory / "encoded.csv").read_text()
    assert encoded.to_csv(index=False, lineterminator="\n") == expected_csv
    assert "paid: total" in result._repr_html_()
    assert len(result.plot("effects").axes) == len(result.reasons.effect_plot_data) > 0


@pytest.mark.parametrize("directory", [FORMAT_3, FORMAT_4, FORMAT_5], ids=attrgetter("name"))
def test_json_sample_loads(directory):
    assert_matches_sample(nbboruta.load(directory / "result.json"), directory)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("directory", [FORMAT_3, FORMAT_4, FORMAT_5], ids=attrgetter("name"))
def test_pickled_samples_load(directory):
    result, selector = load_pickle("result", directory), load_pickle("selector", directory)
    assert_matches_sample(result, directory)
    assert_matches_sample(selector.result_, directory)
    table = pd.read_csv(directory / "table.csv")
    assert selector.transform(table.drop(columns="y")).equals(result.X)
    assert result.y.tolist() == table.y.tolist()
    assert result.resume().confirmed == result.confirmed


@pytest.mark.parametrize("directory", [FORMAT_4, FORMAT_5], ids=attrgetter("name"))
def test_evaluation_and_comparison_load(directory):
    expected = load_expected(directory)
    assert load_pickle("evaluation", directory).score_all == expected["score_all"]
    assert load_pickle("comparison", directory).votes.to_dict() == expected["votes"]


def test_unconfirmed_columns_of_format_4_stay_selected():
    path = FORMAT_4 / "unconfirmed.json"
    expected = json.loads(path.read_text())["selected"]
    for result in (nbboruta.load(path), load_pickle("unconfirmed", FORMAT_4)):
        assert result.selected == expected
        assert len(result.confirmed) < len(expected)


def test_notes_of_format_3_become_diagnostics_and_are_redacted(tmp_path):
    result = nbboruta.load(FORMAT_3 / "result.json")
    assert {(diagnostic.code, diagnostic.columns) for diagnostic in result.schema.diagnostics} == {
        ("parsed_text", ("paid: total",)),
        ("parsed_text", ("joined",)),
        ("parsed_text", ("level",)),
        ("merged_levels", ("plan",)),
        ("identifier", ("name",)),
    }
    cell_value = "$5,113.16"
    result.to_html(tmp_path / "report.html")
    assert cell_value in result._repr_html_()
    assert cell_value not in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "expected_selected"),
    [
        ({"drop": ["plan"]}, ["paid: total", "joined", "level"]),
        ({"compact": False, "k": 2, "keep": ["level", "noise"]}, ["plan", "noise", "level"]),
        ({"compact": False, "k": 2, "drop": ["plan"]}, ["level"]),
    ],
)
def test_format_3_applies_keep_and_drop_last(options, expected_selected):
    document = json.loads((FORMAT_3 / "result.json").read_text())
    document["state"]["settings"] |= options
    result = decode_document(nbboruta.Result, document, decode_json_value, "The sample")
    assert set(result.selected) == set(expected_selected)
    assert pickle.loads(pickle.dumps(result)).selected == result.selected


def test_leak_of_format_3_is_a_warning():
    document = json.loads((FORMAT_3 / "result.json").read_text())
    del document["sha256"]
    document["state"]["known_findings"]["leaks"] = [0]
    result = decode_document(nbboruta.Result, document, decode_json_value, "The sample")
    leak = result.diagnostics[0]
    assert (leak.code, leak.severity, leak.columns) == (
        "leak",
        "warning",
        (result.feature_labels[0],),
    )
