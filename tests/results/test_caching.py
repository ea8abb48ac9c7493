"""Each analysis of the rows runs only when it is read, and once for a snapshot."""

from dataclasses import replace
from unittest.mock import Mock

import pytest
from synthetic_tables import make_signal_table

from nbboruta import select
from nbboruta.results import selection
from nbboruta.results.notes import collect_warnings
from nbboruta.views.plot_images import render_plot_image

ANALYSES = ("detect_leaks", "find_redundant_features", "explain_decisions")


@pytest.fixture
def get_call_counts(monkeypatch):
    spies = [Mock(wraps=getattr(selection, name)) for name in ANALYSES]
    for name, spy in zip(ANALYSES, spies, strict=True):
        monkeypatch.setattr(selection, name, spy)
    return lambda: [spy.call_count for spy in spies]


def test_select_runs_only_the_leak_check(get_call_counts):
    select(make_signal_table(), "y", progress="off")
    assert get_call_counts() == [1, 0, 0]


@pytest.mark.parametrize("method", ["boruta", "powershap"])
def test_derived_results_reuse_the_analyses(get_call_counts, method):
    result = select(make_signal_table(), "y", method=method, progress="off")
    for derived in (result, result.top(1), result.compact(), result.choose(keep=["n0"])):
        assert derived.table.reason["a"] == result.table.reason["a"] != ""
    assert get_call_counts() == [1, 1, 1]


def test_new_snapshot_invalidates_the_cache():
    result = select(make_signal_table(), "y", progress="off")
    image = render_plot_image(result, "importance")
    assert render_plot_image(result.choose(drop=["a"]), "importance") is image
    resumed = result.resume()
    assert resumed.reasons is not result.reasons
    assert render_plot_image(resumed, "importance") is not image


def test_pruning_is_recomputed_for_new_choices():
    frame = make_signal_table().assign(a_copy=lambda frame: frame.a)
    result = select(frame, "y", prune=0.9, progress="off")
    [[representative, duplicate]] = result.redundant
    assert result.choose(keep=[duplicate]).redundant == [[representative, duplicate]]
    assert set(result.choose(keep=[duplicate]).selected) == {duplicate, "b"}
    assert set(result.choose(drop=[representative]).selected) == {duplicate, "b"}


def test_copy_without_rows_does_not_share_the_cache():
    result = select(make_signal_table(), "y", progress="off")
    assert replace(result, seconds=1.0).snapshot_cache is result.snapshot_cache
    assert result.copy_without_rows().snapshot_cache is not result.snapshot_cache


@pytest.mark.filterwarnings("ignore::nbboruta.DataWarning")
@pytest.mark.parametrize("max_rounds", [1, 100])
def test_collect_warnings_matches_the_diagnostics(max_rounds):
    frame = make_signal_table().assign(leak=lambda frame: frame.y + 0.01 * frame.n0, constant=1)
    frame["mass"] = [f"{row}.5 {'kg' if row % 2 else 'lb'}" for row in range(len(frame))]
    result = select(frame, "y", max_rounds=max_rounds)
    expected = [diagnostic for diagnostic in result.diagnostics if diagnostic.is_warning]
    assert len(expected) == (3 if max_rounds == 1 else 2)
    assert collect_warnings(result) == expected
