from contextlib import suppress
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from synthetic_tables import make_signal_table

from nbboruta import compare, evaluate, load, select


def mutate_container(value):
    """Modify a container in place, at every depth."""
    if isinstance(value, pd.DataFrame | pd.Series):
        value.iloc[:] = value.iloc[::-1].to_numpy()
        value.index.name = "changed"
        del value[value.keys()[0]]
    elif isinstance(value, np.ndarray):
        with suppress(ValueError):  # a read-only array is safe too
            value[:] = value[::-1].copy()
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            mutate_container(item)
        value.clear()


def assert_reads_are_independent(owner, names):
    for name in names.split():
        expected = deepcopy(getattr(owner, name))
        mutate_container(getattr(owner, name))
        actual = getattr(owner, name)
        if isinstance(expected, pd.DataFrame | pd.Series):
            assert actual.equals(expected), name
            assert actual.index.name == expected.index.name, name
        else:
            np.testing.assert_equal(actual, expected, err_msg=name)


def test_result_returns_copies():
    options = {"families": {"pair": ["n0", "n1"]}, "weights": np.arange(400) % 3 + 1}
    result = select(
        make_signal_table().assign(a_copy=lambda frame: frame.a + frame.n5 / 10),
        "y",
        k=2,
        cv=2,
        **options,
    )
    assert_reads_are_independent(result, "confirmed tentative rejected skipped selected redundant")
    assert_reads_are_independent(result, "notes diagnostics supported_indices ranked_indices")
    assert_reads_are_independent(result, "table data X y curve history options")


def test_evaluation_returns_copies():
    evaluation = evaluate(make_signal_table(), "y", method="f-test", k=2, cv=3)
    assert_reads_are_independent(evaluation, "folds by_size stability spread notes diagnostics")


def test_comparison_returns_copies():
    comparison = compare(make_signal_table(), "y", ["f-test", "variance"], k=2)
    comparison.results.clear()
    assert list(comparison.results) == ["f-test", "variance"]
    assert_reads_are_independent(comparison, "table votes seconds notes diagnostics")


@pytest.mark.parametrize("method", ["boruta", "powershap"])
def test_search_does_not_change_the_source_result(method):
    table = make_signal_table(row_count=200, noise_count=2, task="regression").assign(
        a_copy=lambda frame: frame.a + frame.n0 / 10, y=lambda frame: frame.y + frame.a
    )
    result = select(table, "y", method=method)
    expected = result.top(2).selected
    curve, plotted_line = result.compact().curve, result.plot("size").axes[0].lines[0]
    assert plotted_line.get_xdata().tolist() == curve.index.tolist()
    assert plotted_line.get_ydata() == pytest.approx(curve.score.to_numpy())
    assert (result.curve, result.top(2).selected) == (None, expected)


@pytest.mark.parametrize("container", [pd.Index, pd.Series, np.array, set, iter, dict.fromkeys])
def test_family_members_are_copied_from_any_collection(container, tmp_path):
    families = {"pair": container(["a", "n0"])}
    result = select(make_signal_table(), "y", families=families)
    families.clear()
    result.save(tmp_path / "result.json")
    loaded = load(tmp_path / "result.json")
    assert loaded.selected == ["a", "b", "n0"]
    assert sorted(loaded.options.families["pair"]) == ["a", "n0"]
