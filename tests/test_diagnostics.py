"""Diagnostic codes, and the single `DataWarning` of each call."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import get_codes, get_columns, make_signal_table

import nbboruta
from nbboruta import DataWarning, Selector, compare, evaluate, select

CALLS = {
    "select": lambda frame: select(frame, "y"),
    "select_without_progress": lambda frame: select(frame, "y", progress="off", compact=True),
    "evaluate": lambda frame: evaluate(frame, "y", cv=3),
    "compare": lambda frame: compare(frame, "y", ["boruta", "f-test"]),
    "fit": lambda frame: Selector().fit(frame.drop(columns="y"), frame.y),
}


def record_warnings(call):
    with warnings.catch_warnings(record=True, action="always") as records:
        call()
    return [record for record in records if record.category is DataWarning]


def make_leaky_table():
    return make_signal_table().assign(status=lambda frame: frame.y.map({0: "open", 1: "closed"}))


@pytest.mark.parametrize("name", CALLS)
def test_one_warning_for_each_call(name):
    frame = make_leaky_table()
    frame["mass"] = [f"{row}.5 {'kg' if row % 2 else 'lb'}" for row in range(len(frame))]
    [record] = record_warnings(lambda: CALLS[name](frame))
    assert "'status'" in str(record.message)
    assert "'mass'" in str(record.message)
    assert record.filename == __file__


@pytest.mark.parametrize("name", CALLS)
def test_info_diagnostics_emit_no_warning(name):
    assert record_warnings(lambda: CALLS[name](make_signal_table().assign(constant=1))) == []


@pytest.mark.parametrize(("flags", "warning_count"), [("", 0), ("--progress off", 1)])
def test_magic_warns_only_without_output(shell, flags, warning_count):
    shell.push({"frame": make_leaky_table()})
    records = record_warnings(lambda: shell.run_line_magic("boruta", f"frame --target y {flags}"))
    assert len(records) == warning_count


@pytest.mark.parametrize(
    ("name", "target"),
    [("telco_churn", "Churn"), ("lending_club", "Class"), ("titanic", "Survived")],
)
def test_clean_public_table_emits_no_warning(public_table, name, target):
    assert record_warnings(lambda: select(public_table(name), target)) == []


def test_warnings_come_first_and_notes_are_the_messages():
    result = select(make_leaky_table().assign(constant=1, empty=np.nan), "y")
    leak = result.diagnostics[0]
    assert (leak.code, leak.severity, leak.columns) == ("leak", "warning", ("status",))
    assert get_columns(result, "constant") == {"constant"}
    assert get_columns(result, "all_missing") == {"empty"}
    assert result.notes == [diagnostic.message for diagnostic in result.diagnostics]
    assert repr(result).startswith(f"Warning: {leak.message}")


def test_duplicate_rows_are_info():
    frame = make_signal_table()
    result = select(pd.concat([frame, frame, frame], ignore_index=True), "y")
    severities = {diagnostic.code: diagnostic.severity for diagnostic in result.diagnostics}
    assert severities["duplicate_rows"] == "info"


@pytest.mark.parametrize("options", [{}, {"fdr": 0.1}, {"rule": "classic", "model": "lightgbm"}])
def test_round_limit_is_not_reported_as_missing_signal(options):
    codes = get_codes(select(make_signal_table(), "y", max_rounds=1, **options))
    assert "max_rounds_reached" in codes
    assert "nothing_confirmed" not in codes


def test_unrelated_target_is_reported_as_missing_signal():
    codes = get_codes(select(make_signal_table()[["n0", "n1", "y"]], "y"))
    assert codes == {"nothing_confirmed", "detectable_effect"}


def test_repeated_integer_target_is_reported_unless_task_is_set():
    frame = make_signal_table().assign(y=1000 + 7 * np.random.default_rng(1).integers(50, size=400))
    assert get_columns(select(frame, "y"), "integer_target") == {"y"}
    assert "integer_target" not in get_codes(select(frame, "y", task="regression"))
    assert "integer_target" not in get_codes(select(make_signal_table(task="regression"), "y"))


def test_documented_codes_include_those_in_the_source():
    package = Path(nbboruta.__file__).parent
    paths = [path for path in package.rglob("*.py") if path.parent.name != "serialization"]
    source = "".join(path.read_text("utf-8") for path in paths)
    pattern = r'(?:Diagnostic\(|ColumnIssue\(|_diagnostic\(|note_code=)\s*"(\w+)"'
    codes = set(re.findall(pattern, source))
    page = (Path(__file__).parents[1] / "docs" / "diagnostics.md").read_text("utf-8")
    assert "leak" in codes
    assert codes <= set(re.findall(r"`(\w+)`", page))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a higher error_rate"),
        ({"fdr": 0.01}, "a higher fdr"),
        ({"method": "lasso", "penalty": 10}, "a lower penalty"),
    ],
)
def test_nothing_confirmed_advises_an_option_of_the_method(options, expected):
    noise = np.random.default_rng(0).normal(size=(200, 4))
    result = select(noise[:, 1:], noise[:, 0], **options)
    [diagnostic] = [item for item in result.diagnostics if item.code == "nothing_confirmed"]
    assert diagnostic.message.endswith(f"or {expected}.")


def test_scorer_without_positive_class_advises_boolean_target():
    frame = make_signal_table()
    is_positive = frame.pop("y") > 0
    with pytest.raises(nbboruta.InputError, match="Pass a boolean target"):
        evaluate(frame, is_positive.map({True: "bad", False: "good"}), scoring="f1", cv=2)
    assert evaluate(frame, is_positive, scoring="f1", cv=2).score_selected > 0.5
