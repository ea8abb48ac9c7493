"""Resamples, `assess_stability` and `min_frequency`."""

import pickle
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import nbboruta
from nbboruta.methods.stability.resamples import RESAMPLE_COUNT, generate_resamples
from nbboruta.options.validation import resolve_options
from nbboruta.workflows.runner import build_dataset, create_initial_selection, iter_selections

FILTER = {"method": "f-test", "k": 3}  # fast, and its third column is noise


def make_table(row_count=300, noise_count=12):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(row_count, noise_count))).add_prefix("noise")
    table[["a", "b"]] = rng.normal(size=(row_count, 2))
    return table.assign(y=(2 * table.a - 2 * table.b + rng.logistic(size=row_count) > 0) * 1)


def make_problem(table, **options):
    return build_dataset(table, "y", resolve_options(options)).problem


def get_codes(result):
    return {diagnostic.code for diagnostic in result.diagnostics}


@pytest.fixture(scope="module")
def weak_table():
    """`weak` is confirmed on all rows, and in about half of the half-samples."""
    table = make_table(400, noise_count=3).drop(columns="y")
    table["weak"] = np.random.default_rng(1).normal(size=400)
    noise = np.random.default_rng(2).normal(size=400)
    return table.assign(y=table.a - table.b + 0.18 * table.weak + noise)


def test_row_resamples_are_stratified_complementary_halves():
    problem = make_problem(make_table().assign(y=(np.arange(300) % 50 == 0) * 1))
    resamples = generate_resamples(problem, seed=0)
    assert len(resamples) == RESAMPLE_COUNT
    assert {problem.y[rows].sum() for rows in resamples} == {3}
    assert sorted([*resamples[0], *resamples[1]]) == list(range(300))


def test_group_resamples_keep_groups_whole():
    problem = make_problem(make_table().assign(subject=np.arange(300) % 30), groups="subject")
    for rows in generate_resamples(problem, seed=0):
        assert np.unique(problem.groups[rows], return_counts=True)[1].tolist() == [10] * 15


def test_time_resamples_are_windows_of_whole_time_points():
    problem = make_problem(make_table().assign(day=np.arange(300) % 60), time="day")
    resamples = generate_resamples(problem, seed=0)
    for rows in resamples:
        assert (np.diff(rows) == 1).all()
        assert set(np.unique(problem.time[rows], return_counts=True)[1]) == {5}
    assert (resamples[0][0], resamples[-1][-1]) == (0, 299)


def test_too_few_rows_raise():
    with pytest.raises(nbboruta.InputError, match="at least 10 rows; got 8 rows"):
        nbboruta.select(make_table(8), "y", min_frequency=0.5, **FILTER)


def test_assessment_separates_signal_from_noise():
    stability = nbboruta.select(make_table(), "y", **FILTER).assess_stability()
    frequency = stability.table.frequency
    assert frequency[["a", "b"]].tolist() == [1, 1]
    assert frequency.filter(like="noise").sum() == pytest.approx(1)
    assert frequency.filter(like="noise").max() < 0.8
    assert "2 of 3 selected columns" in repr(stability)
    assert "data:image/png" in stability._repr_html_()
    assert pickle.loads(pickle.dumps(stability)).table.equals(stability.table)
    with pytest.raises(nbboruta.InputError, match="with time"):
        stability.plot("drift")


def test_interrupted_assessment_keeps_completed_resamples():
    class InterruptingModel(LogisticRegression):
        remaining_fits = 10**6

        def fit(self, X, y):
            InterruptingModel.remaining_fits -= 1
            if not InterruptingModel.remaining_fits:
                raise KeyboardInterrupt
            return super().fit(X, y)

    options = {"method": "tree-importance", "model": InterruptingModel(), "k": 2, "n_jobs": 1}
    result = nbboruta.select(make_table(), "y", **options)
    InterruptingModel.remaining_fits = 5
    with pytest.raises(KeyboardInterrupt):
        result.assess_stability()
    assert 0 < nbboruta.partial_result().stability.resample_count < RESAMPLE_COUNT


def test_min_frequency_removes_a_marginal_column(weak_table, tmp_path):
    result = nbboruta.select(weak_table, "y", min_frequency=0.9, k=3)
    assert (result.confirmed, result.selected) == (["a", "b", "weak"], ["a", "b"])
    [diagnostic] = [item for item in result.diagnostics if item.code == "low_frequency"]
    assert diagnostic.columns == ("weak",)
    assert result.compact().selected == ["a", "b"]
    assert result.choose(keep=["weak"]).selected == ["a", "b", "weak"]
    result.save(tmp_path / "result.json")
    loaded = nbboruta.load(tmp_path / "result.json")
    assert loaded.selected == ["a", "b"]
    assert loaded.assess_stability().table.frequency["weak"] == result.table.frequency["weak"]


def test_top_k_prefers_frequent_columns():
    result = nbboruta.select(make_table(), "y", min_frequency=0.05, **FILTER)
    counts = result.snapshot.resample_counts
    best_index = result.ranked_indices[0]
    lowered = np.where(np.arange(counts.counts.shape[1]) == best_index, 1, counts.counts)
    snapshot = replace(result.snapshot, resample_counts=replace(counts, counts=lowered))
    assert {*result.top(1).selected, *replace(result, snapshot=snapshot).top(1).selected} == {*"ab"}


def test_min_frequency_agrees_with_the_assessment():
    assessed = nbboruta.select(make_table(), "y", **FILTER).assess_stability().table.frequency
    result = nbboruta.select(make_table(), "y", min_frequency=0.8, **FILTER)
    assert result.table.frequency.to_dict() == assessed.to_dict()


def test_stopped_resampling_resumes_to_the_same_frequencies():
    options, stop = resolve_options(FILTER | {"min_frequency": 0.8}), threading.Event()
    dataset = build_dataset(make_table(), "y", options)
    for result in iter_selections(
        create_initial_selection(nbboruta.Result, dataset, options), stop
    ):
        if result.snapshot.completed_resamples == 5:
            stop.set()
    assert result.status == "stopped"
    assert "resampling_incomplete" in get_codes(result)
    expected = nbboruta.select(make_table(), "y", min_frequency=0.8, **FILTER)
    assert result.resume().table.frequency.equals(expected.table.frequency)


def test_min_frequency_in_evaluate_and_selector():
    table = make_table()
    evaluation = nbboruta.evaluate(table, "y", min_frequency=1, cv=2, **FILTER)
    assert evaluation.stability[lambda values: values > 0].to_dict() == {"a": 1, "b": 1}
    selector = nbboruta.Selector(min_frequency=1, **FILTER).fit(table.drop(columns="y"), table.y)
    assert list(selector.get_feature_names_out()) == ["a", "b"]


def test_magic_attaches_the_assessment(shell):
    shell.push({"table": make_table()})
    flags = "--target y --method f-test --k 3 --min-frequency 0.9 --stability --result result"
    shell.run_line_magic("boruta", f"table {flags}")
    result = shell.user_ns["result"]
    assert result.stability.table.selected.sum() == 2
    assert result.top(1).stability is None


def test_panel_assesses_stability():
    panel = nbboruta.panel(make_table(), "y", background=False, **FILTER)
    panel.run()
    panel._result_tabs["Stability"]._buttons[0].click()
    assert panel.wait().stability.table.frequency["a"] == 1
    panel.close()
